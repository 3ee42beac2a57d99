/* The parts of a finding's evidence. */
#pragma once

#include "flow/region_check.h"
#include "ir/disassembler.h"
#include "model/debug.h"
#include "query/evidence.h"

/* The lines of one finding, in `arena`. */
typedef struct {
    VEC(const char *) lines;
    Arena *arena;
} EvidenceText;

#define evidence_add_line(text, ...)                                                               \
    vec_push(&(text)->lines, arena_printf((text)->arena, __VA_ARGS__))

constexpr size_t MAX_ROW_TEXT_SIZE = 96;

typedef struct {
    char text[MAX_ROW_TEXT_SIZE];
} RowText;

/* The rows of two plans at one instruction. */
typedef struct {
    RowText declared, derived;
    /* The characters of `declared` that state the first rule which differs; or an empty range. */
    Range difference;
} RowPair;

/* Returns the registers whose rules differ at `offset`. */
RegisterSet plans_find_different_saves(const UnwindPlan *declared, const UnwindPlan *derived,
                                       uint32_t offset);
/* Formats the CFA rule and those of `registers`. */
RowPair plans_format_rows(const UnwindPlan *declared, const UnwindPlan *derived, uint32_t offset,
                          RegisterSet registers);

/* The line table that was decoded for the previous finding. It starts zeroed. */
typedef struct {
    const LineTable *table;
    LineFiles files;                   /* of `table` */
    LocatedRanges sequences;           /* of `table`, sorted by address */
    const LocatedRange *decoded_range; /* an item of `sequences`, or nullptr */
    LineSequence decoded_sequence;
} LineRowCache;

void line_row_cache_deinit(LineRowCache *cache);

/* Lists the line table rows around `code`. */
void evidence_add_line_rows(EvidenceText *text, LineRowCache *cache, const Model *model,
                            Range code);
/* Lists the locations of the variable whose DIE is at `position`, in the function at `address`. */
void evidence_add_locations(EvidenceText *text, const Model *model, uint64_t address,
                            SectionOffset position);
