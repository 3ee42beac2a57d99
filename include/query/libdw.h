/* Address lookups through libdw, the reader used by perf, drgn and systemd-coredump. */
#pragma once

#include "dwarf/cfi.h"
#include "input/binary.h"

typedef struct {
    uint64_t address; /* input; all other fields are output */
    bool has_unit, has_line, has_frame;
    uint64_t unit_offset; /* of its header in .debug_info */
    uint32_t line;
    char file[80]; /* base name, truncated to fit */
    CfiRule cfa;   /* without the bytes of an expression */
} LibdwLookup;

typedef VEC(LibdwLookup) LibdwLookups;

typedef struct {
    size_t completed_count; /* if less than requested, libdw crashed or timed out at this index */
    int error;              /* an errno if libdw could not be run */
} LibdwStatus;

/* Fills in `lookups`, in order, for a linked file. libdw runs in a child process, since it is
 * neither thread-safe nor robust against corrupt input, and opens no file. Thread-safe. */
[[nodiscard]] LibdwStatus libdw_lookup_addresses(const Binary *binary, LibdwLookups *lookups);
