/* The one pass over a unit's DIEs: it checks each, and keeps only those that describe code. */
#pragma once

#include "dwarf/location.h"

constexpr int MAX_DIE_DEPTH = 10000;

constexpr uint32_t NO_SCOPE = UINT32_MAX;

/* A function, an inlined call or a block that has ranges, or a call site. */
typedef struct {
    uint64_t die;
    uint64_t end;    /* the offset after its last child */
    uint32_t parent; /* the index of the innermost enclosing scope, or NO_SCOPE */
    uint32_t first_range, range_count;
    uint16_t tag;
    bool is_readable; /* false if its ranges or its return address could not be read */
    bool has_name;
    bool has_call_file;
    bool is_tail_call;
    bool is_in_function; /* of a call site: it is inside a subprogram, possibly an abstract one */
    FormValueKind origin_kind;
    uint8_t frame_base; /* its only opcode, if DW_AT_frame_base is one byte long; or 0 */
    uint32_t call_file, call_line;
    union {
        uint64_t origin;         /* the value of SLOT_LINK */
        uint64_t return_address; /* of a call site; 0 if it has none */
    };
} Scope;

static inline FormValue scope_get_origin(const Scope *scope)
{
    return (FormValue){.kind = scope->origin_kind, .number = scope->origin};
}

/* A variable or a parameter of a scope. */
typedef struct {
    uint32_t unit_offset; /* from the start of the unit */
    uint32_t scope;
    uint32_t first_location, location_count;
    bool is_parameter;
    bool is_constant;
    bool has_location_list;
    /* The DIE's only reference, which leads to its type; VALUE_NONE if the DIE must be read. */
    FormValueKind reference_kind;
    uint64_t reference;
} Variable;

/* Both are offsets from the start of the unit. */
typedef struct {
    uint64_t parent;
    uint32_t unit_offset;
} RecordedDie;

typedef VEC(RecordedDie) RecordedDies;

typedef struct {
    uint64_t sibling;     /* the unit offset in DW_AT_sibling, plus 1; or 0 */
    uint32_t unit_offset; /* from the start of the unit */
    uint32_t outer_scope;
} OpenDie;

/* The results of a scan. Reuse it for the next one, so that its memory is allocated once. */
typedef struct {
    VEC(Scope) scopes; /* in the order of the DIEs */
    Ranges ranges;
    VEC(Variable) variables; /* likewise */
    VariableLocations locations;
    /* Of the whole unit, in order: data members, base classes, and base, array and enumeration
     * types. */
    RecordedDies recorded_dies;
    VEC(uint32_t) static_variables; /* likewise, the unit offsets of those with a fixed address */
    References references;          /* those that leave the unit, and are still to be checked */
    Bitmap dies;                    /* the caller may take ownership */
    VEC(OpenDie) open_dies;
    VEC(uint8_t) die_flags; /* see references_check_local */
    Ranges scratch;
} DieScan;

/*
 * Consumes the scopes, ranges, variables and locations of a batch of complete functions. The scan
 * then discards them, so the working set fits the CPU cache however large the unit is.
 */
typedef struct {
    void (*consume)(void *context); /* if nullptr, the scan keeps all */
    void *context;
} ScopeBatchCallback;

/*
 * The last batch is left in the scan. Returns false if the tree could not be read to its end. It
 * then reports only that error, and has the scopes before it. `errors` must be empty.
 */
bool die_scan_unit(DieScan *scan, const DwarfUnit *unit, ScopeBatchCallback callback,
                   ParseErrors *errors);

/* Collects only the scopes of `top` and its children. A scan of the unit must have found `top`. */
void die_scan_subtree(DieScan *scan, DieRef top);

/* The innermost scope that contains `address`, or nullptr. */
const Scope *die_scan_find_scope(const DieScan *scan, uint64_t address);

void die_scan_deinit(DieScan *scan);
