/* A core dump as a Target. */
#pragma once

#include "process/target.h"

/* On failure returns null, with a malloc'ed message in `*error`. */
[[nodiscard]] Target *core_open(const char *path, char **error);
