/* The DWARF of a binary, restricted to live code. */
#pragma once

#include "dwarf/aranges.h"
#include "dwarf/debug_info.h"
#include "dwarf/scan.h"
#include "model/inline_tree.h"
#include "model/model.h"
#include "model/variables.h"

/* One live range of a DW_TAG_subprogram. */
typedef struct {
    Range code;
    const Unit *unit;
    uint64_t die, die_end;
    DieNames names;
    bool is_fragment;
    ScopeMetrics metrics; /* the first live range has the metrics of the entire function */
} SubprogramRange;

typedef VEC(SubprogramRange) SubprogramRanges;

typedef struct {
    uint64_t return_address;
    uint64_t die;
} CallSite;

/* A call site whose return address is outside its parent scope. */
typedef struct {
    CallSite site;
    Range scope; /* the first range of the parent scope */
} OutOfScopeCallSite;

/* An address range, and the section offset of the table entry that encodes it. */
typedef struct {
    Range code;
    SectionOffset at;
} LocatedRange;

typedef VEC(LocatedRange) LocatedRanges;

typedef struct {
    uint64_t file;
    uint64_t address;
    uint32_t max_line; /* the highest line number of a non-empty row */
    uint64_t max_line_address;
} LineFileUsage;

/* A displacement of all rows of a line table against the functions of its unit. */
typedef struct {
    Range function;        /* the first that is affected; empty if the rows are not displaced */
    int64_t distance;      /* from its entry to its first row */
    size_t function_count; /* those that are affected */
    bool is_constant;      /* `distance` applies to all rows */
} LineShift;

typedef struct {
    const LineHeader *header;
    VEC(const Unit *) units; /* the referencing units that can have code, in order */
    bool is_complete;        /* all live sequences were read */
    LocatedRanges sequences; /* the live ones */
    Ranges covered;          /* a set: code that has a row */
    Ranges line_zero;        /* a set: code whose row has line 0 */
    Ranges negative_lines;   /* a set: code whose row has a negative line */
    VEC(struct { uint64_t address; }) prologue_ends; /* sorted */
    LocatedRanges foreign_rows; /* the first row in each function that belongs to none of `units` */
    VEC(LineFileUsage) file_usages; /* one per file that has a live row */
    LocatedRange dead_overlap; /* the dead sequence with the highest end that overlaps live code */
    LineShift shift;
    ParseErrors errors;
} LineTable;

struct Unit {
    DwarfUnit *main_unit;
    DwarfUnit
        *die_unit; /* the split unit, else `main_unit`; null if the split unit is unavailable */
    FileLookup split;
    bool can_have_code; /* a compile or partial unit of the binary itself */
    bool is_scanned;    /* all DIEs were parsed */

    Ranges ranges; /* the live ranges of the unit DIE, as encoded */
    Ranges code;   /* the same, as a set */
    Ranges dead;   /* a set: its discarded ranges */
    const Unit
        *range_owner; /* an earlier unit with the same range list, which owns these vectors */
    bool has_invalid_ranges;
    uint64_t zero_range_end; /* end of this unit's live range at address 0 (firmware); else 0 */

    SubprogramRanges subprograms; /* in DIE order */
    /* Outside executable memory, but without a linker tombstone. */
    SubprogramRanges out_of_range_subprograms;
    Ranges subprogram_code;        /* the code of `subprograms`, as a set */
    VEC(uint64_t) empty_functions; /* addresses of subprograms of size 0 */
    VEC(CallSite) call_sites;      /* by return address, without tail calls */
    VEC(OutOfScopeCallSite) out_of_scope_call_sites;
    LocationRanges locations;    /* by start */
    bool has_unsorted_locations; /* only during the scan */
    VEC(VariableInfo) variables; /* by DIE; a partial cache, for streamed units */
    VEC(StaticVariable) static_variables;
    LocatedRange dead_overlap; /* the dead range with the highest end that overlaps live code */
    LineTable *lines;          /* or nullptr */
    /* DW_AT_stmt_list names another unit's table, which has no row for this unit. */
    bool has_foreign_lines;
    InlineTree inline_tree;
    References references;
    ParseErrors errors;
};

typedef struct DebugModel {
    Budget budget;
    DebugInfo main;
    DebugInfo supplement;
    VEC(DebugInfo *) splits;
    VEC(Unit) units; /* first those of `main`, in its order */

    /* The error message if a table is entirely unreadable, or nullptr. */
    const char *units_error, *lines_error, *aranges_error, *macros_error;

    VEC(const SubprogramRange *) subprograms; /* by start, and then in the order of the units */
    VEC(struct { uint64_t start; }) subprogram_starts; /* search keys, parallel to `subprograms` */
    Ranges subprogram_code;                            /* the code of `subprograms`, as a set */
    VEC(struct { uint64_t address; }) empty_functions; /* sorted */
    VEC(LineTable) line_tables;
    Aranges aranges;
    ParseErrors errors; /* errors that belong to no single unit or line table */
} DebugModel;

typedef struct {
    const SubprogramRange *const *items;
    size_t count;
} SubprogramSpan;

/* The subprogram ranges that start exactly at `address`. */
SubprogramSpan debug_find_subprograms(const DebugModel *debug, uint64_t address);

/* The subprogram range that `function` was built from. `function` must have a unit. */
const SubprogramRange *debug_get_subprogram(const DebugModel *debug, const Function *function);

/* The unit of the main file that starts at this offset in .debug_info, or nullptr. */
const Unit *debug_find_unit(const DebugModel *debug, uint64_t offset);

/* Whether a range that covers several functions, such as a sequence or an arange, is live. */
bool unit_span_is_live(const Unit *unit, const Layout *layout, Range range);

/* The size and names of the variable of `location`. Slow: it may have to read DIEs. */
VariableInfo unit_get_variable_info(const Unit *unit, const LocationRange *location);

SectionOffset unit_get_offset(const Unit *unit);
/* For messages: the unit's name, or a placeholder if it has none. */
const char *unit_get_label(const Unit *unit);

/* Replaces `dead_overlap` with `dead` if that overlaps live code and has a higher end. */
void dead_overlap_update(LocatedRange *dead_overlap, const Layout *layout, LocatedRange dead);
