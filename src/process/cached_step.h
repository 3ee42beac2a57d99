#pragma once

#include "unwinder.h"

/* Like unwinder_find_caller, but uses and fills the process's `rule_cache`, if it has one. */
UnwindStep unwinder_find_caller_cached(ThreadUnwinder *unwinder);
