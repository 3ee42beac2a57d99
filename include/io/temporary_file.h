/* A file that replaces its target atomically, once it is complete. Thread-safe. */
#pragma once

typedef struct {
    int descriptor;
    char *path;
    /* An O_TMPFILE gets `path` only when it is complete, so a kill leaves nothing. */
    bool is_linked;
} TemporaryFile;

/* Creates a file with mode 0600 in the directory of `target_path`. On failure, sets errno, and
 * `file` need not be closed. */
[[nodiscard]] bool temporary_file_open(TemporaryFile *file, const char *target_path);
/* Renames `file`, which the caller has synced, to `target_path`. On failure, sets errno. */
[[nodiscard]] bool temporary_file_commit(TemporaryFile *file, const char *target_path);
/* Deletes `file` unless it was committed. */
void temporary_file_close(TemporaryFile *file);
