/* .sframe, versions 1 to 3: the CFA, the return address and the frame pointer, for profilers. */
#pragma once

#include "dwarf/frame.h"

typedef enum {
    SFRAME_UNCHANGED, /* the register still holds the caller's value */
    SFRAME_FROM_CFA,
    SFRAME_FROM_REGISTER,
} SframeBase;

/* A value is base + offset, or lies in memory there. */
typedef struct {
    SframeBase base;
    bool is_in_memory;
    uint32_t column; /* the DWARF number of a base register */
    int32_t offset;
} SframeRule;

typedef struct {
    uint64_t start;    /* an offset in the function, or in each of its blocks */
    bool is_outermost; /* it has no rules */
    bool ra_is_signed;
    SframeRule cfa, return_address, frame_pointer;
} SframeRow;

typedef struct {
    Range code;
    uint64_t offset;               /* of its descriptor, which begins with its start address */
    uint32_t first_row, row_count; /* in SframeTable.rows, by start */
    uint8_t block_size;            /* the rows repeat at this distance, as in a PLT; or 0 */
    bool is_signal_frame;
    bool signs_with_b_key;
    const char *error; /* why it has no rows, or nullptr */
} SframeFunction;

typedef struct {
    const char *error;   /* why the table has no functions, or nullptr */
    bool is_sorted;      /* SFRAME_F_FDE_SORTED */
    bool is_pc_relative; /* start addresses are relative to their field, not to the section */
    uint64_t size;       /* of the table that the header describes */
    bool has_next_table; /* another header follows the table */
    VEC(SframeFunction) functions; /* as written */
    VEC(SframeRow) rows;
    Arena messages; /* owns `error` */
} SframeTable;

/* Overwrites `table`. If `is_object`, relocations make each start address relative to its field. */
void sframe_read(SframeTable *table, const FrameSection *section, bool is_object);
void sframe_deinit(SframeTable *table);

/* The function that a binary search finds for `address`, or nullptr. `table` may be unsorted. */
const SframeFunction *sframe_search(const SframeTable *table, uint64_t address);

/* The row of `function` that applies at `address`, or nullptr. */
const SframeRow *sframe_find_row(const SframeTable *table, const SframeFunction *function,
                                 uint64_t address);
