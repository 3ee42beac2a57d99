#include "jump_resolver.h"

#include "table_reader.h"

constexpr unsigned MAX_PASSES = 8;
/* The step limit of a pass is linear in the size of the region. */
constexpr int64_t BASE_STEPS = 1 << 18;
constexpr int64_t STEPS_PER_BYTE = 32;
/* One jump may use this fraction of it. */
constexpr int64_t JUMP_STEPS_DIVISOR = 4;
constexpr uint32_t NO_TARGET_SET = UINT32_MAX;

/* A slice of Disassembly.jump_targets. */
typedef struct {
    uint32_t first, count;
} TargetSet;

typedef struct {
    SliceNode node;
    Register target_register;
    uint32_t target_set;               /* an index into `target_sets`, or NO_TARGET_SET */
    uint32_t first_value, value_count; /* a slice of `values` */
    /* The bounded table that `target_set` was read from, if later passes need not read it again. */
    Progression final_table;
} IndirectJump;

struct JumpResolver {
    JumpCallbacks callbacks;
    Disassembly *disassembly;
    Evaluator evaluator;
    TableReader reader;
    VEC(IndirectJump) jumps;
    VEC(TargetSet) target_sets;
    VEC(Progression) values;
    IndexMap jumps_by_values; /* by hash: 1 + the index of a jump that this pass has read */
    size_t tried_count;
    int64_t remaining_steps;
    unsigned pass_count;
    bool has_candidate; /* some jump evaluates to addresses */
    bool is_stable;
    bool may_unblock_jump; /* an optimistic pass added edges, and left a jump unresolved */
};

JumpResolver *jump_resolver_new(JumpCallbacks callbacks)
{
    JumpResolver *resolver = mem_resize(nullptr, 1, sizeof *resolver);
    *resolver = (JumpResolver){.callbacks = callbacks};
    resolver->reader.slicer = &resolver->evaluator.slicer;
    return resolver;
}

void jump_resolver_free(JumpResolver *resolver)
{
    if (!resolver)
        return;
    evaluator_deinit(&resolver->evaluator);
    table_reader_deinit(&resolver->reader);
    vec_free(&resolver->jumps);
    vec_free(&resolver->target_sets);
    vec_free(&resolver->values);
    index_map_clear(&resolver->jumps_by_values);
    free(resolver);
}

static int64_t get_step_limit(const JumpResolver *resolver)
{
    return BASE_STEPS + STEPS_PER_BYTE * (int64_t)resolver->disassembly->code.bytes.size;
}

static void begin_pass(JumpResolver *resolver)
{
    evaluator_clear_cache(&resolver->evaluator);
    index_map_clear(&resolver->jumps_by_values);
    resolver->values.count = resolver->reader.table_starts.count = 0;
    resolver->remaining_steps = get_step_limit(resolver);
    /* Complete passes are optimistic while a jump may depend on the targets that the last one
     * found. The next pass confirms them. */
    resolver->evaluator.ignores_unreached_code =
        resolver->pass_count == 1 || (resolver->pass_count && resolver->may_unblock_jump);
    resolver->evaluator.has_ignored_code = false;
}

void jump_resolver_reset(JumpResolver *resolver, Disassembly *disassembly,
                         const CodeAddresses *entries)
{
    resolver->disassembly = disassembly;
    resolver->evaluator.slicer.entries = entries;
    resolver->jumps.count = resolver->target_sets.count = resolver->tried_count = 0;
    resolver->pass_count = 0;
    resolver->has_candidate = resolver->is_stable = resolver->reader.is_code_complete = false;
}

void jump_resolver_add_jump(JumpResolver *resolver, const Instruction *jump,
                            Register target_register)
{
    const Disassembly *disassembly = resolver->disassembly;
    if (!disassembly->arch->decode_values || !disassembly->program->read_data ||
        (jump->target_kind == TARGET_SLOT && disassembly->region->functions->is_stub))
        return;
    if (resolver->jumps.count == 0) { /* most regions have no indirect jump */
        slicer_reset(&resolver->evaluator.slicer, disassembly, resolver->evaluator.slicer.entries);
        begin_pass(resolver);
    }
    vec_push(&resolver->jumps, {.node = (SliceNode)(jump - disassembly->instructions.items),
                                .target_register = target_register,
                                .target_set = NO_TARGET_SET});
}

/* Moves the steps for one jump to the slicer. */
static void allocate_steps(JumpResolver *resolver)
{
    const int64_t limit = get_step_limit(resolver) / JUMP_STEPS_DIVISOR;
    const int64_t steps = resolver->remaining_steps < limit ? resolver->remaining_steps : limit;
    resolver->evaluator.slicer.remaining_steps = steps;
    resolver->remaining_steps -= steps;
}

static void release_steps(JumpResolver *resolver)
{
    resolver->remaining_steps += resolver->evaluator.slicer.remaining_steps;
}

static void evaluate_values(JumpResolver *resolver, IndirectJump *jump)
{
    ValueSet values;
    allocate_steps(resolver);
    Evaluator *evaluator = &resolver->evaluator;
    evaluator->finds_lower_bounds = false;
    bool is_known = evaluate_jump(evaluator, jump->node, jump->target_register, &values);
    for (size_t i = 0; is_known && i < values.count; i++)
        evaluator->finds_lower_bounds |=
            table_reader_may_be_biased(&resolver->reader, &values.items[i]);
    if (evaluator->finds_lower_bounds)
        is_known = evaluate_jump(evaluator, jump->node, jump->target_register, &values);
    if (!is_known)
        values.count = 0;
    release_steps(resolver);
    jump->first_value = (uint32_t)resolver->values.count;
    jump->value_count = (uint32_t)values.count;
    for (size_t i = 0; i < values.count; i++)
        vec_push(&resolver->values, values.items[i]);
    resolver->has_candidate |= values.count > 0;
}

/* All members of a Progression, without padding. */
typedef struct {
    uint64_t words[6];
} ProgressionKey;

static ProgressionKey get_progression_key(const Progression *item)
{
    const unsigned flags = (unsigned)item->is_signed | (unsigned)item->is_relative << 1U |
                           (unsigned)item->is_truncated << 2U |
                           (unsigned)item->adds_entry_address << 3U;
    return (ProgressionKey){{item->start, item->stride, item->count, item->scale, item->addend,
                             flags | (unsigned)item->bound << 8U | (unsigned)item->coverage << 16U |
                                 (uint64_t)item->entry_size << 24 |
                                 (uint64_t)item->min_index << 32}};
}

/* Returns an earlier jump of this pass with the same values, or else records `jump`. */
static const IndirectJump *find_equal_jump(JumpResolver *resolver, const IndirectJump *jump)
{
    const Progression *values = resolver->values.items;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < jump->value_count; i++) {
        const ProgressionKey key = get_progression_key(&values[jump->first_value + i]);
        for (size_t word = 0; word < COUNT_OF(key.words); word++)
            hash = (hash ^ key.words[word]) * UINT64_C(0x100000001b3);
    }
    const uint32_t index = index_map_get(&resolver->jumps_by_values, hash);
    index_map_set(&resolver->jumps_by_values, hash, (uint32_t)(jump - resolver->jumps.items) + 1);
    const IndirectJump *other = index ? &resolver->jumps.items[index - 1] : nullptr;
    if (!other || other->value_count != jump->value_count)
        return nullptr;
    for (uint32_t i = 0; i < jump->value_count; i++) {
        const ProgressionKey a = get_progression_key(&values[jump->first_value + i]),
                             b = get_progression_key(&values[other->first_value + i]);
        if (memcmp(&a, &b, sizeof a) != 0)
            return nullptr;
    }
    return other;
}

static bool matches_final_table(const JumpResolver *resolver, const IndirectJump *jump)
{
    const ProgressionKey a = get_progression_key(&resolver->values.items[jump->first_value]),
                         b = get_progression_key(&jump->final_table);
    return jump->value_count == 1 && jump->target_set != NO_TARGET_SET &&
           memcmp(&a, &b, sizeof a) == 0;
}

static bool matches_read_targets(const JumpResolver *resolver, uint32_t target_set)
{
    const SortedAddresses *targets = &resolver->reader.targets;
    if (target_set == NO_TARGET_SET ||
        resolver->target_sets.items[target_set].count != targets->count)
        return false;
    const uint32_t first = resolver->target_sets.items[target_set].first;
    for (size_t i = 0; i < targets->count; i++)
        if (resolver->disassembly->jump_targets.items[first + i] != targets->items[i].address)
            return false;
    return true;
}

static uint32_t add_target_set(JumpResolver *resolver)
{
    Disassembly *disassembly = resolver->disassembly;
    const uint32_t index = (uint32_t)resolver->target_sets.count;
    vec_push(&resolver->target_sets,
             {(uint32_t)disassembly->jump_targets.count, (uint32_t)resolver->reader.targets.count});
    vec_each (table, &resolver->reader.tables)
        resolver->callbacks.add_data(disassembly, *table);
    vec_each (target, &resolver->reader.targets) {
        vec_push(&disassembly->jump_targets, target->address);
        resolver->callbacks.add_target(disassembly, target->address);
        if (disassembly_contains(disassembly, target->address))
            slicer_add_edge(&resolver->evaluator.slicer, FIRST_TABLE_NODE + index,
                            disassembly_get_offset(disassembly, target->address));
    }
    return index;
}

static uint32_t read_target_set(JumpResolver *resolver, IndirectJump *jump)
{
    if (jump->value_count == 0)
        return NO_TARGET_SET;
    const IndirectJump *equal = find_equal_jump(resolver, jump);
    if (equal) {
        jump->final_table = equal->final_table;
        return equal->target_set;
    }
    if (matches_final_table(resolver, jump))
        return jump->target_set;
    ValueSet values = {.count = jump->value_count};
    memcpy(values.items, resolver->values.items + jump->first_value,
           values.count * sizeof *values.items);
    allocate_steps(resolver);
    const bool is_complete = table_reader_read_targets(&resolver->reader, &values);
    release_steps(resolver);
    jump->final_table = resolver->reader.is_final ? values.items[0] : (Progression){};
    if (!is_complete)
        return NO_TARGET_SET;
    return matches_read_targets(resolver, jump->target_set) ? jump->target_set
                                                            : add_target_set(resolver);
}

/* Returns whether the graph has gained edges. Edges are never removed, which is conservative. */
static bool update_jump(JumpResolver *resolver, IndirectJump *jump)
{
    const uint32_t previous = jump->target_set;
    jump->target_set = read_target_set(resolver, jump);
    if (jump->target_set == previous || jump->target_set == NO_TARGET_SET)
        return false;
    slicer_add_edge(&resolver->evaluator.slicer, jump->node, FIRST_TABLE_NODE + jump->target_set);
    return true;
}

bool jump_resolver_try_next(JumpResolver *resolver)
{
    if (resolver->tried_count == resolver->jumps.count || resolver->pass_count)
        return false;
    IndirectJump *jump = &resolver->jumps.items[resolver->tried_count++];
    evaluate_values(resolver, jump);
    update_jump(resolver, jump);
    return true;
}

bool jump_resolver_run_pass(JumpResolver *resolver)
{
    if (!resolver->has_candidate || resolver->pass_count++ == MAX_PASSES)
        return false;
    begin_pass(resolver);
    resolver->reader.is_code_complete = true;
    vec_each (jump, &resolver->jumps)
        evaluate_values(resolver, jump);
    vec_each (item, &resolver->values)
        if (item->entry_size)
            vec_push(&resolver->reader.table_starts, {item->start});
    vec_sort_by(&resolver->reader.table_starts, address);
    bool has_new_edges = false, has_unresolved_jump = false;
    vec_each (jump, &resolver->jumps) {
        has_new_edges |= update_jump(resolver, jump);
        has_unresolved_jump |= jump->target_set == NO_TARGET_SET;
    }
    resolver->may_unblock_jump =
        resolver->evaluator.has_ignored_code && has_new_edges && has_unresolved_jump;
    resolver->is_stable = !resolver->evaluator.has_ignored_code && !has_new_edges;
    return !resolver->is_stable;
}

void jump_resolver_publish(const JumpResolver *resolver)
{
    Disassembly *disassembly = resolver->disassembly;
    vec_each (jump, &resolver->jumps) {
        if (!resolver->is_stable || jump->target_set == NO_TARGET_SET)
            continue;
        const TargetSet set = resolver->target_sets.items[jump->target_set];
        vec_push(&disassembly->jump_tables,
                 {disassembly->instructions.items[jump->node].offset, set.first, set.count});
    }
}
