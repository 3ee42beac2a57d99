/*
 * Files that have no path on disk: package members, decompressed files and standard input. Their
 * bytes are stored in one unlinked temporary file, and file_buffer_open finds them by path.
 *
 * A package acts as a directory, so a member has a path such as dist/foo.deb/./usr/bin/foo. A
 * decompressed file takes the path of the compressed one. Lookups are thread-safe while no thread
 * adds entries.
 */
#pragma once

#include "base/cursor.h"
#include "base/member_offsets.h"
#include "elf/file_id.h"

typedef struct {
    char *path;
    char *display_path;           /* such as dist/foo.deb(usr/bin/foo) */
    char *link_target;            /* of a link, or nullptr; malloc'ed */
    MemberOffsets member_offsets; /* in `display_path` */
    bool is_package;
    bool has_contents;
    bool is_executable;
    FileId id;
    uint64_t offset, size; /* in spool_get_descriptor(); `offset` is page-aligned */
} SpoolEntry;

/* Reference counting: the last spool_release deletes all entries. */
void spool_retain(void);
void spool_release(void);

/* Returns the entry for `path`, creating an empty one if needed. Its address is stable. */
SpoolEntry *spool_get_or_add_entry(const char *path, const char *display_path);
/* Empties `file`, which need not have a path, and makes it the only valid argument of spool_append.
 */
void spool_begin_file(SpoolEntry *file);
/* Returns a malloc'ed error message, or null. */
[[nodiscard]] char *spool_append(SpoolEntry *file, Bytes bytes);
/* Makes `link` a hard link to `file`: it gets the same bytes and FileId. */
void spool_share_contents(SpoolEntry *link, const SpoolEntry *file);
/* Returns a path for file_buffer_open, owned by the spool, for a `file` that has none. */
const char *spool_add_anonymous_file(const SpoolEntry *file);

bool spool_is_empty(void);
/* These return null unless an entry has exactly this `path`; spool_find_file also if it has no
 * bytes. */
const SpoolEntry *spool_find(const char *path);
const SpoolEntry *spool_find_file(const char *path);
/* Calls `visit` for each entry, in the order of their paths. */
void spool_visit_entries(void (*visit)(void *context, const SpoolEntry *entry), void *context);
/* The path as reports show it. */
const char *spool_get_display_path(const char *path);
/* The members in that display path. */
MemberOffsets spool_get_member_offsets(const char *path);
int spool_get_descriptor(void);
