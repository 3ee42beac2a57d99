/* Tries candidate paths in order to find a file that belongs to a binary. */
#pragma once

#include "binary_store.h"

#define SELF_CONTAINED_NOTE " (--self-contained: only the inputs and --debug-dir are searched)"

/* Returns a malloc'ed description of the mismatch, or null if `candidate` matches `query`. */
typedef char *CandidateValidator(const void *query, const Image *candidate);

typedef struct {
    const Binary *binary;
    CandidateValidator *validate;
    const void *query;
    bool is_speculative; /* while set, mismatching files are skipped silently */
    const Image *found;
    char *mismatch; /* the first rejected file and the reason */
    char *io_error; /* see candidate.h */
    const char *remote_not_found_reason;
} FileSearch;

/*
 * Returns the malloc'ed resolved path if `candidate_path` exists and is in the search scope of
 * `store`, or else null. Sets *id and *io_error like candidate_exists. Thread-safe.
 */
[[nodiscard]] char *search_resolve_candidate(const struct BinaryStore *store,
                                             const char *candidate_path, FileId *id,
                                             char **io_error);

/* These do nothing once the file is found. */
PRINTF(2, 3) void search_try_path(FileSearch *search, const char *format, ...);
/* Searches .build-id/ in each debug directory. */
void search_try_build_id(FileSearch *search, Bytes id);
/* Searches the other inputs. */
void search_try_inputs(FileSearch *search, const char *key);
/* Under --debuginfod only. */
void search_try_remote(FileSearch *search, Bytes id);

/*
 * Ends the search. `format` is the error message if no candidate exists. An I/O error is stored in
 * the binary, unless the file was found at another path.
 */
PRINTF(2, 3) FileLookup search_finish(FileSearch *search, const char *format, ...);

/* Each runs once, while the binary is opened. */
FileLookup debug_file_find(const Binary *binary);
FileLookup debug_file_validate(const Binary *binary, const Image *debug_file);
FileLookup supplement_find(const Binary *binary);

/* Computes the CRC-32 that .gnu_debuglink records. */
uint32_t debug_file_compute_crc(const Image *image);
/* Returns a malloc'ed index key that distinguishes debug files with the same `name`. */
[[nodiscard]] char *debug_link_make_key(const char *name, uint32_t crc);

bool supplement_is_needed(const Image *image);
/* The id by which other files refer to this one. */
Bytes supplement_get_id(const Image *image);

/* Closes the files that binary_open_dwo and binary_open_dwp opened. */
void split_files_close(struct BinaryStore *store);

/* Returns a malloc'ed copy of `path` up to its last slash, or ".". */
[[nodiscard]] char *path_get_directory(const char *path);
/* Returns the part of `path` after its last slash. */
const char *path_get_basename(const char *path);
