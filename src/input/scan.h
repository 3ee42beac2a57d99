/*
 * Scans paths for inputs. Each visited file or member is added as an input, rejected, or counted as
 * skipped. The bool functions return whether the item produced an input or a rejection, in this
 * call or an earlier one.
 */
#pragma once

#include "origin.h"
#include "package.h"

#include <sys/stat.h>

typedef struct {
    InputList *inputs;
    void *explicit_files; /* the files on the command line */
    void *skipped_files;
    void *image_layouts; /* their marker files */
    void *image_layers;  /* the layers of those layouts, which are not checked as packages */
    const SearchOptions *search;
    PackageQuota *quota;     /* of the outermost package that is being read, or null */
    size_t split_file_count; /* .dwo and .dwp files registered for use by other inputs */
    bool accepts_recordings; /* the directory has nothing else to check */
    size_t skipped_recording_count;
    bool is_single_file;
    bool has_read_standard_input;
} InputScanner;

/* A file, or a slice of one, that the scanner visits. */
typedef struct {
    const char *path;             /* as reports show it */
    const char *name;             /* the basename */
    const char *file_path;        /* the path to open */
    MemberOffsets member_offsets; /* in `path` */
    FileId id;
    bool is_explicit; /* on the command line, or a member of an archive that is */
    bool is_executable;
    bool is_test_data; /* below a test directory, so it may be damaged on purpose */
    unsigned depth;    /* the nesting depth in archives and packages */
} ScanItem;

/* Whether `relative_path` has a directory named "test", "tests" or "testdata". */
bool is_test_data_path(const char *relative_path);
/* Whether `item` is named like a library, an object file or a package, and is not documentation. */
bool scan_has_binary_name(const ScanItem *item);

bool scan_reject_input(InputScanner *scanner, const char *path, const char *error_message);
/* Rejects `item` for its contents. Returns false instead if it is test data. */
bool scan_reject_damaged(InputScanner *scanner, const ScanItem *item, const char *error_message);
bool scan_skip_file(InputScanner *scanner);
/* The returned pointer is valid until the next input is added. */
Input *scan_add_input(InputScanner *scanner, InputKind kind, const ScanItem *item, uint64_t size);
/* Without libLLVM, IR is skipped unless `item` is explicit or --libllvm is given. */
bool scan_add_ir(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                 Bytes bytes);
/* Also adds the file's appended images and embedded bitcode. */
bool scan_add_elf(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                  Bytes bytes);

/* Adds a file of any format, including its members. */
bool scan_add_file(InputScanner *scanner, ScanItem item, const struct stat *status);
/* Adds the files of the container images in `directory`, and marks their layers as visited. */
bool scan_add_image_layout(InputScanner *scanner, const ScanItem *directory);
bool scan_add_spooled(InputScanner *scanner, ScanItem item, const SpoolEntry *file);
/* Adds the shared libraries that the inputs so far load. */
void scan_add_dependencies(InputScanner *scanner);
