/* A status line on standard error, once a run on a terminal has taken a second. */
#pragma once

#include <stddef.h>

typedef struct Progress Progress;

/* Returns null if stderr is not a terminal. The other functions accept a null `progress`. */
[[nodiscard]] Progress *progress_start(void);
void progress_set_total(Progress *progress, size_t file_count);
/* These two are thread-safe. `path` must stay valid until progress_stop. */
void progress_begin_file(Progress *progress, const char *path);
void progress_end_file(Progress *progress);
/* Clears the line. */
void progress_stop(Progress *progress);
