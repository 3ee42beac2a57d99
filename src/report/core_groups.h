/* Groups cores that show the same stack. */
#pragma once

#include "gate/result.h"

/*
 * Hashes the signal and the stack of the thread that received it; without a signal, the stacks of
 * all threads. Load addresses, thread ids and the depth of a collapsed recursion do not count.
 */
uint64_t compute_stack_id(const CheckedCore *core);

typedef struct {
    uint64_t key; /* equal within a group */
    uint64_t order;
    const CheckedCore *core;
} GroupedCore;

typedef VEC(GroupedCore) GroupedCores;

/*
 * Appends the cores of `report` by group, the largest group first. The cores of a group also have
 * the same failing modules and rules, and with `compares_all_threads` the same modules and stacks.
 */
void group_cores(const Report *report, bool compares_all_threads, GroupedCores *cores);
