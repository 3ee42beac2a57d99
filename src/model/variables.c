/* Collects a unit's variables from its scan: their scope coverage and their location ranges. */
#include "build.h"

#include "arch/arch.h"
#include "base/sort.h"
#include "dwarf/pieces.h"

#include <assert.h>

/* A location that overlaps more ranges of its scope than this is charged to the budget. */
constexpr size_t MAX_UNCHARGED_OVERLAPS = 16;
constexpr unsigned MAX_PIECES = 16;
constexpr unsigned LOCATION_CACHE_SIZE = 128;
constexpr uint32_t MIN_CALL_SIZE = 2;
constexpr uint32_t TRACKED_COLUMN_COUNT = UINT8_MAX + 1;

/* Data shared by the variables of one scope. */
typedef struct {
    SubprogramRange *subprogram; /* the first range of its function; nullptr if the scope is dead */
    uint64_t size;
    uint32_t function; /* the index of that function's scope */
    bool is_inlined;
} ScopeInfo;

/* The fields of a LocationRange under construction. Unlike bit-fields, they stay in registers. */
typedef struct {
    uint32_t base; /* a Register; gcc would spill that as a byte, and stall on loading a word */
    StorageKind kind;
    int32_t offset;
    bool uses_frame_base;
} VariableStorage;

typedef struct {
    uint64_t key; /* 0 if the entry must not subsume other ranges */
    Range code;
} CachedLocation;

typedef struct {
    Unit *unit;
    const CrossCheck *check;
    const DieScan *scan;
    const LiveScopes *live;
    const ScopeInfo *scope_infos;
    const Abi *abi; /* if null, no location ranges are collected */
    Register registers[TRACKED_COLUMN_COUNT];
    RegisterSet preserved; /* across a call */
    CachedLocation *cache; /* LOCATION_CACHE_SIZE entries, hashed by base and offset */
} VariableCollector;

static void init_register_map(VariableCollector *collector)
{
    const Abi *abi = collector->abi;
    memset(collector->registers, NO_REGISTER, sizeof collector->registers);
    for (unsigned reg = 0; reg < SCRATCH_REGISTER; reg++)
        if (abi->registers[reg].name)
            collector->registers[abi->registers[reg].column] = (Register)reg;
    collector->preserved = REGISTER_BIT(abi->stack_pointer) | REGISTER_BIT(NO_REGISTER);
    if (!unit_has_trait(collector->unit, TRAIT_NO_CALLEE_SAVES))
        collector->preserved |= abi->callee_saved;
}

static Register get_column_register(const VariableCollector *collector, uint32_t column)
{
    return column < TRACKED_COLUMN_COUNT ? collector->registers[column] : NO_REGISTER;
}

static ScopeInfo make_scope_info(const VariableCollector *collector, uint32_t index)
{
    const LiveScope *scope = &collector->live->list.items[index];
    const Ranges ranges = live_scope_get_ranges(collector->live, scope);
    /* As in llvm-dwarfdump, variables of a scope without code are weighted by the parent's size. */
    if (ranges.count == 0) {
        const bool has_parent = scope->parent != NO_SCOPE && scope->raw->tag != DW_TAG_subprogram;
        return has_parent ? collector->scope_infos[scope->parent] : (ScopeInfo){};
    }
    uint64_t size = 0;
    for (size_t i = 0; i < ranges.count; i++)
        size += range_get_size(ranges.items[i]);
    if (scope->raw->tag == DW_TAG_subprogram) {
        const SubprogramRanges *bodies = &collector->unit->subprograms;
        assert(bodies->items); /* each live range of a function has an entry */
        SubprogramRange *subprogram = &bodies->items[vec_lower_bound(bodies, die, scope->raw->die)];
        subprogram->metrics.inlined.total = size;
        return (ScopeInfo){subprogram, size, index, false};
    }
    ScopeInfo info = collector->scope_infos[scope->parent];
    info.size = size;
    if (scope->raw->tag == DW_TAG_inlined_subroutine && !info.is_inlined) {
        Coverage *inlined = &info.subprogram->metrics.inlined;
        const uint64_t remaining = inlined->total - inlined->covered;
        inlined->covered += size < remaining ? size : remaining;
        info.is_inlined = true;
    }
    return info;
}

/* False if the function's frame base is a list, or more than a register or the CFA. */
CURSOR_INLINE bool resolve_frame_base(const VariableCollector *collector, const Variable *variable,
                                      VariableStorage *storage)
{
    const Scope *function =
        &collector->scan->scopes.items[collector->scope_infos[variable->scope].function];
    if (function->frame_base >= DW_OP_reg0 && function->frame_base <= DW_OP_reg31)
        storage->base = get_column_register(collector, function->frame_base - DW_OP_reg0);
    storage->uses_frame_base = true;
    return storage->base != NO_REGISTER || function->frame_base == DW_OP_call_frame_cfa;
}

/* Returns false if `piece` cannot be checked against the code. */
CURSOR_INLINE bool find_storage(const VariableCollector *collector, const Variable *variable,
                                LocationPiece piece, VariableStorage *storage)
{
    if (!piece_has_base(piece))
        return false;
    *storage = (VariableStorage){get_column_register(collector, piece.column), STORAGE_STACK_SLOT,
                                 (int32_t)piece.offset, false};
    const bool is_slot = (piece.kind == PIECE_MEMORY || piece.kind == PIECE_INDIRECT) &&
                         piece.offset == storage->offset;
    if (piece.column == COLUMN_FRAME_BASE) {
        if (!is_slot || !resolve_frame_base(collector, variable, storage))
            return false;
        if (!(collector->preserved & REGISTER_BIT(storage->base)) &&
            storage->base != collector->abi->frame_pointer)
            storage->kind = STORAGE_REGISTER;
        return true;
    }
    if (collector->preserved & REGISTER_BIT(storage->base))
        return is_slot && (storage->base == collector->abi->stack_pointer ||
                           storage->base == collector->abi->frame_pointer);
    storage->kind = STORAGE_REGISTER;
    return true;
}

/* Inlined calls pass one value down, so most ranges are subsumed by one with the same storage. */
CURSOR_INLINE void add_location_range(const VariableCollector *collector, const Variable *variable,
                                      LocationPiece piece, VariableStorage storage, Range code)
{
    const uint32_t size =
        range_get_size(code) < UINT32_MAX ? (uint32_t)range_get_size(code) : UINT32_MAX;
    if (storage.kind == STORAGE_REGISTER && size <= MIN_CALL_SIZE)
        return;
    const bool is_parameter = variable->is_parameter &&
                              collector->scope_infos[variable->scope].function == variable->scope;
    const uint64_t key = (uint64_t)(uint32_t)storage.offset << 32 | (uint64_t)storage.base << 8 |
                         (uint64_t)storage.kind << 2 | (uint64_t)variable->has_location_list << 1 |
                         1;
    CachedLocation *cached =
        &collector->cache[(storage.base + (uint32_t)storage.offset / 4 * 17) % LOCATION_CACHE_SIZE];
    if ((cached->key == key) & !is_parameter & (cached->code.start <= code.start) &
        (code.start + size <= cached->code.end))
        return;
    *cached = (CachedLocation){piece.is_uninitialised ? 0 : key, {code.start, code.start + size}};
    *vec_add(&collector->unit->locations) =
        (LocationRange){code.start,
                        size,
                        variable->unit_offset,
                        storage.offset,
                        (Register)storage.base,
                        storage.kind,
                        is_parameter,
                        variable->has_location_list,
                        storage.uses_frame_base,
                        piece.is_uninitialised,
                        .is_entire_variable = piece.kind == PIECE_MEMORY && !piece.is_partial};
}

[[gnu::noinline]] static void add_pieces(const VariableCollector *collector,
                                         const Variable *variable, Bytes expression,
                                         unsigned max_pieces, Range code)
{
    OpReader reader = location_open_reader(collector->unit->die_unit, expression);
    LocationPiece piece;
    for (unsigned i = 0; i < max_pieces && location_next_piece(&reader, &piece); i++) {
        VariableStorage storage;
        if (find_storage(collector, variable, piece, &storage))
            add_location_range(collector, variable, piece, storage, code);
    }
}

CURSOR_INLINE void add_location_ranges(const VariableCollector *collector, const Variable *variable,
                                       Bytes expression, Range code)
{
    for (unsigned remaining = MAX_PIECES; remaining > 0 && expression.size > 0; remaining--) {
        LocationPiece piece;
        VariableStorage storage;
        if (!location_read_simple_piece(&expression, &piece)) {
            add_pieces(collector, variable, expression, remaining, code);
            return;
        }
        if (find_storage(collector, variable, piece, &storage))
            add_location_range(collector, variable, piece, storage, code);
    }
}

/* Returns the number of bytes of `scope` that `location` covers. */
[[gnu::noinline]] static uint64_t collect_location_in_ranges(const VariableCollector *collector,
                                                             const Variable *variable,
                                                             const Ranges *scope,
                                                             const VariableLocation *location)
{
    Budget *budget = collector->unit->die_unit->file->budget;
    uint64_t covered = 0;
    const size_t first = vec_upper_bound(scope, end, location->code.start);
    for (size_t i = first; i < scope->count && scope->items[i].start < location->code.end; i++) {
        if (i - first >= MAX_UNCHARGED_OVERLAPS) {
            budget_charge(budget, 1);
            if (budget_is_exhausted(budget))
                break;
        }
        const Range code = range_intersect(scope->items[i], location->code);
        covered += range_get_size(code);
        if (collector->abi && !range_is_empty(code) && !location->is_default)
            add_location_ranges(collector, variable, location->expression, code);
    }
    return covered;
}

/* Like collect_location_in_ranges, with a fast path for a scope with one range. */
CURSOR_INLINE uint64_t collect_location(const VariableCollector *collector,
                                        const Variable *variable, const Ranges *scope,
                                        const VariableLocation *location)
{
    if (scope->count != 1)
        return collect_location_in_ranges(collector, variable, scope, location);
    const Range code = range_intersect(scope->items[0], location->code);
    if (range_is_empty(code))
        return 0;
    if (collector->abi && !location->is_default)
        add_location_ranges(collector, variable, location->expression, code);
    return code.end - code.start;
}

static void collect_variable(const VariableCollector *collector, const Variable *variable)
{
    const ScopeInfo *info = &collector->scope_infos[variable->scope];
    if (!info->subprogram)
        return;
    const Ranges scope =
        live_scope_get_ranges(collector->live, &collector->live->list.items[variable->scope]);
    const VariableLocation *locations = collector->scan->locations.items;
    uint64_t covered = variable->is_constant ? info->size : 0;
    /* Most variables belong to inlined calls. Looking up their types is slow, so that is done only
     * for those that may have pieces. */
    uint32_t needs_size_check = !info->is_inlined;
    if (variable->has_location_list) {
        bool is_ordered = true;
        uint64_t previous_end = info->subprogram->code.start;
        const uint32_t end = variable->first_location + variable->location_count;
        for (uint32_t i = variable->first_location; i < end; i++) {
            const VariableLocation *location = &locations[i];
            needs_size_check |= location->piece_size;
            is_ordered &= location->code.start >= previous_end;
            previous_end = location->code.end;
            covered += collect_location(collector, variable, &scope, location);
        }
        const LiveScope *function = &collector->live->list.items[info->function];
        if ((!is_ordered || previous_end > info->subprogram->code.end) &&
            !function->has_dead_range) {
            const Ranges ranges = live_scope_get_ranges(collector->live, function);
            cross_check_location_ranges(collector->check, variable, &ranges);
        }
    } else if (variable->location_count > 0) {
        needs_size_check |= locations[variable->first_location].piece_size;
        collect_location(collector, variable, &scope, &locations[variable->first_location]);
        covered = info->size;
    }
    if (needs_size_check) {
        cross_check_location_sizes(collector->check, variable);
        if (variable->is_parameter && info->function == variable->scope &&
            variable->location_count > 0) {
            const VariableLocation *first = &locations[variable->first_location];
            if (first->piece_size && range_contains(first->code, info->subprogram->code.start))
                cross_check_entry_pieces(collector->check, variable, first->expression);
        }
    }

    ScopeMetrics *metrics = &info->subprogram->metrics;
    Coverage *metric = variable->is_parameter ? &metrics->parameters : &metrics->variables;
    metric->covered += covered < info->size ? covered : info->size;
    metric->total += info->size;
}

void unit_collect_variables(Unit *unit, const Layout *layout, const CrossCheck *check,
                            const LiveScopes *live)
{
    const DieScan *scan = check->scan;
    AUTO_FREE ScopeInfo *scope_infos = mem_resize(nullptr, live->list.count, sizeof *scope_infos);
    CachedLocation cache[LOCATION_CACHE_SIZE] = {};
    VariableCollector collector = {
        unit,          check, scan, live, scope_infos, .abi = layout->binary->image->arch->abi,
        .cache = cache};
    if (collector.abi)
        init_register_map(&collector);
    for (uint32_t index = 0; index < live->list.count; index++)
        scope_infos[index] = make_scope_info(&collector, index);
    vec_reserve(&unit->locations, unit_estimate_scope_count(unit));
    const size_t previous_count = unit->locations.count;
    vec_each (variable, &scan->variables)
        collect_variable(&collector, variable);
    /* Sorting each batch is cache-friendly, and avoids a full sort if the batches are in order. */
    if (unit->has_unsorted_locations || previous_count == unit->locations.count)
        return;
    vec_sort_tail_by(&unit->locations, previous_count, start);
    const LocationRange *first = &unit->locations.items[previous_count];
    unit->has_unsorted_locations = previous_count > 0 && first[-1].start > first->start;
}
