/* The names of generated code, from perf maps and jitdump files. */
#pragma once

#include "input/binary.h"
#include "process/target.h"

typedef struct {
    Range code;
    const char *name;
} JitSymbol;

/* Empty when zero-initialized. */
typedef struct {
    VEC(JitSymbol) symbols; /* in file order; after jit_map_finish, by address and disjoint */
    Arena names;
} JitMap;

/*
 * Initializes `map` for process `pid`: from the files of --jit-map, from /tmp/perf-PID.map, and
 * from a jitdump file among the mappings of `target`. `target` may be null; otherwise it also gives
 * the process's user and root directory. A file that cannot be used is skipped.
 */
void jit_map_load(JitMap *map, const SearchOptions *search, uint32_t pid, const Target *target);
void jit_map_deinit(JitMap *map);

/* Returns the name of the code at `address`, which `map` owns; or null. */
const char *jit_map_find_name(const JitMap *map, uint64_t address);

/* Returns a malloc'ed message if `path` is unreadable or in neither format; otherwise null. */
[[nodiscard]] char *jit_map_validate_file(const char *path);

/*
 * Appends the symbols in `contents`, a file of either format. An incomplete last record is ignored,
 * since the process may still be writing it. Returns a malloc'ed error message, or null.
 */
[[nodiscard]] char *jit_map_parse(JitMap *map, Bytes contents);
/* Returns the process id in the header of a jitdump file, or 0 for other `contents`. */
uint32_t jitdump_get_pid(Bytes contents);
/* Resolves overlaps: a JIT compiler reuses memory, so the last symbol for an address wins. */
void jit_map_finish(JitMap *map);
