/* The file system that results from extracting archives in order, and its entries in the spool. */
#pragma once

#include "members.h"
#include "overlay.h"

/* A package that is being read. */
typedef struct {
    const char *path;
    const char *display_path;
    MemberOffsets member_offsets; /* in `display_path` */
    PackageQuota *quota;
    struct InputFileIndex *file_index; /* receives the source files among the members; or null */
    VEC(const SpoolEntry *) members;   /* the files that may need checking, each under one name */
    size_t skipped_count;
    bool accepts_recording; /* decompress a core or a profile instead of skipping it */
} Package;

/* Empty when zero-initialized. */
typedef struct {
    void *nodes_by_name; /* a tsearch tree */
    VEC(struct FileNode *) nodes;
    Overlay *overlay; /* if the archives are the layers of a container image */
} FileTree;

/* Extracts `members`, which are displayed under `archive_path`. Both must outlive `tree`. */
void file_tree_add_archive(FileTree *tree, const MemberList *members, const char *archive_path,
                           MemberOffsets member_offsets);
/*
 * Creates the spool entries below `root_path`, and frees `tree`. Adds to package->members the
 * candidates that are not in the file set *listed_files, and extends that set.
 */
void file_tree_finish(FileTree *tree, const char *root_path, Package *package, void **listed_files);
