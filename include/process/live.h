/* A running process as a Target. */
#pragma once

#include "process/target.h"

/*
 * Copies the registers and the stack of each thread of process `pid`, which continues before this
 * returns. On failure returns null, with a malloc'ed message in `*error`.
 */
[[nodiscard]] Target *live_open(uint32_t pid, char **error);
