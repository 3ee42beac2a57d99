/* Files from the debuginfod servers in DEBUGINFOD_URLS. Only for use under --debuginfod. */
#pragma once

#include "base/cursor.h"

typedef enum {
    REMOTE_DEBUG_FILE,
    REMOTE_EXECUTABLE,
} RemoteKind;

/* Call before remote_fetch and before any thread starts, since it changes the environment. */
void remote_init(void);

/*
 * Returns the malloc'ed path of the cached download. Otherwise returns null and sets either
 * *not_found_reason or, if a server did not respond, *io_error (see candidate.h). Thread-safe.
 * A server that times out is not queried again.
 */
[[nodiscard]] char *remote_fetch(RemoteKind kind, Bytes build_id, const char **not_found_reason,
                                 char **io_error);
