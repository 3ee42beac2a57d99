/* The state of a scan. scan.c reads any DIE; fixed_dies.c and code_dies.c are fast paths for common
 * DIEs, and fall back to it for unusual or invalid ones. */
#pragma once

#include "dwarf/scan.h"
#include "value_check.h"

typedef struct {
    DieScan *scan;
    const DwarfUnit *unit;
    ParseErrors *errors;
    ScopeBatchCallback callback;
    ValueCheck values;
    uint32_t scope;     /* the innermost open one */
    uint8_t *die_flags; /* nullptr if it only collects scopes, and checks no references */
    size_t batch_end;   /* the count of references at which the next batch is checked */
    bool has_sibling_error;
} DieScanner;

static inline bool has_sibling_mismatch(OpenDie die, uint32_t end)
{
    return (die.sibling != 0) & (die.sibling - 1 != end);
}

/* Initializes the scope from `abbrev`. `end` is the offset after the DIE's attributes. */
static inline Scope *scanner_add_scope(DieScanner *scanner, const Abbrev *abbrev, uint64_t offset,
                                       uint64_t end)
{
    DieScan *scan = scanner->scan;
    vec_reserve(&scan->scopes, scan->scopes.count + 1);
    Scope *scope = &scan->scopes.items[scan->scopes.count++];
    *scope = (Scope){
        .die = offset,
        .end = abbrev->has_children ? scanner->unit->header.end : end,
        .parent = scanner->scope,
        .first_range = (uint32_t)scan->ranges.count,
        .tag = abbrev->tag,
        .has_name =
            abbrev_has_slot(abbrev, SLOT_NAME) || abbrev_has_slot(abbrev, SLOT_LINKAGE_NAME),
        .has_call_file = abbrev_has_slot(abbrev, SLOT_CALL_FILE),
    };
    return scope;
}

static inline void scanner_set_origin(const DieScanner *scanner, Scope *scope, FormValue origin)
{
    scope->origin_kind = origin.kind;
    scope->origin = origin.number;
    const UnitHeader *header = &scanner->unit->header;
    if (origin.kind == VALUE_UNIT_REFERENCE && origin.number < header->end - header->offset)
        __builtin_prefetch(scanner->unit->bytes + origin.number); /* the batch callback reads it */
}

/* Completes the latest scope. */
static inline void scanner_enter_scope(DieScanner *scanner, const Abbrev *abbrev)
{
    parse_errors_extend_quota(scanner->errors);
    if (abbrev->has_children)
        scanner->scope = (uint32_t)scanner->scan->scopes.count - 1;
}

/* At the end of a DIE's children. True if that DIE is a scope. */
static inline bool scanner_leave_die(DieScanner *scanner, uint32_t outer_scope, uint32_t end)
{
    if (outer_scope == scanner->scope)
        return false;
    scanner->scan->scopes.items[scanner->scope].end = scanner->unit->header.offset + end;
    scanner->scope = outer_scope;
    parse_errors_extend_quota(scanner->errors);
    return true;
}

/* In bytes, for the two loops below. It bounds the references and the depth that they can add. */
static inline size_t scanner_get_max_run_size(const DieScanner *scanner)
{
    constexpr size_t MAX_RUN_SIZE = 8192;
    const size_t remaining_depth = MAX_DIE_DEPTH - scanner->scan->open_dies.count;
    return remaining_depth < MAX_RUN_SIZE ? remaining_depth : MAX_RUN_SIZE;
}

/*
 * Scans the valid DIEs at `position` that have a FixedDieLayout, and their null terminators. It may
 * stop at any DIE. `scanner` must have `die_flags`, and be inside the root DIE but in no scope.
 */
void scanner_scan_fixed_dies(DieScanner *scanner, Cursor *position);
/* Likewise inside a scope, by CodeDieLayout. */
void scanner_scan_code_dies(DieScanner *scanner, Cursor *position);
