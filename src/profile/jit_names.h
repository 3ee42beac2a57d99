/* The names of generated code in the processes of a profile. */
#pragma once

#include "input/binary.h"
#include "process/target.h"

/* Empty when zero-initialized. */
typedef struct {
    void *processes; /* a tsearch tree */
    size_t process_count, symbol_count;
} JitNames;

void jit_names_deinit(JitNames *names);

/* Returns the name at `address` in process `target->pid`, which `names` owns; or null. Reads that
 * process's maps on first use. */
const char *jit_names_find(JitNames *names, const SearchOptions *search, const Target *target,
                           uint64_t address);
