/* Recognizes the outermost frame of a thread in code that has no FDE to mark it. */
#pragma once

#include "process.h"

/* Whether the link-time `address` is in the call that a thread makes first after clone. */
bool is_clone_child_call(const ModuleTables *tables, uint64_t address);

/* Whether `address` is just behind the system call of a clone wrapper whose FDE ends before that
 * call, since the new thread must not be unwound with its parent's rules. */
bool is_after_clone_fde(const ModuleTables *tables, uint64_t address);
