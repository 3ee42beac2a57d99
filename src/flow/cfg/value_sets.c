#include "value_sets.h"

#include "index_bounds.h"

constexpr unsigned MAX_DEPTH = 24;
/* A constant of at least this value is taken for an address, as in code that is not PIC. */
constexpr int64_t MIN_ABSOLUTE_ADDRESS = 0x10000;
/* The search for a bound looks at this many edges into merges; that for a base has no limit. */
constexpr unsigned MAX_BOUNDED_EDGES = 48;

/* How a value is used, which decides how much of its slice is worth evaluating. */
typedef struct {
    SliceEdge edge; /* conditions that hold on this edge apply */
    uint8_t depth;
    uint8_t load_depth; /* the number of enclosing loads */
    uint8_t size;       /* the number of bytes that are used */
    bool is_addend;     /* it is added to a variable, so it may be the base of a table */
    bool is_scaled;
    bool ignores_bounds;
} Query;

static void evaluate(Evaluator *evaluator, Definition definition, Query query, ValueSet *result);

uint64_t truncate_to_word(const Disassembly *disassembly, uint64_t value)
{
    return disassembly->arch->abi->word_size == 4 ? (uint32_t)value : value;
}

/* Merges */

static uint64_t get_merge_key(const Definition *merge)
{
    const Storage storage = merge->storage;
    return (uint64_t)merge->node << 34 | (uint64_t)storage.reg << 28 |
           (uint64_t)storage.size << 24 | ((uint32_t)storage.offset & 0xffffff);
}

/* The state of a search for the definitions that reach a merge. */
typedef struct MergeSearch {
    const struct MergeSearch *enclosing;
    Query query;
    uint32_t id;
    unsigned edge_count;
    PathCoverage coverage;
    bool may_be_base;
    ValueSet addresses, integers;
} MergeSearch;

static void add_reaching_value(MergeSearch *search, Progression item)
{
    if (item.is_address)
        value_set_insert(&search->addresses, item);
    else
        value_set_insert(&search->integers, item);
}

static bool has_failed(const MergeSearch *search)
{
    if (search->addresses.count && !search->addresses.items[0].is_address)
        return true;
    return !search->may_be_base && search->integers.count &&
           search->integers.items[0].bound == INDEX_BOUND_NONE;
}

static bool is_enclosing_search(const MergeSearch *search, uint32_t id)
{
    while ((search = search->enclosing))
        if (search->id == id)
            return true;
    return false;
}

static void enqueue_merge(Evaluator *evaluator, MergeSearch *search, Definition merge)
{
    const uint64_t key = get_merge_key(&merge);
    const uint32_t base = search->may_be_base ? index_map_get(&evaluator->base_indexes, key) : 0;
    const uint32_t last_id = index_map_get(&evaluator->search_ids, key);
    if (base) {
        add_reaching_value(search, evaluator->bases.items[base - 1]);
    } else if (is_enclosing_search(search, last_id)) {
        add_reaching_value(search,
                           UNKNOWN_PROGRESSION); /* it depends on itself, like a loop counter */
    } else if (last_id != search->id) {
        index_map_set(&evaluator->search_ids, key, search->id);
        vec_push(&evaluator->pending_merges, merge);
    }
}

static bool find_bound(Evaluator *evaluator, Definition definition, Query query,
                       Progression *result);

static void visit_edge(Evaluator *evaluator, MergeSearch *search, const Definition *merge,
                       SliceEdge edge)
{
    if (edge.source >= NODE_EXTERNAL) {
        if (edge.source == NODE_CALLER)
            add_reaching_value(search, UNKNOWN_PROGRESSION);
        else
            search->coverage = PATHS_EXTERNAL;
        return;
    }
    Definition definition =
        slicer_resolve_storage_after(&evaluator->slicer, edge.source, merge->storage);
    definition.is_volatile |= merge->is_volatile;
    Query query = search->query;
    query.edge = edge;
    query.ignores_bounds |= ++search->edge_count > MAX_BOUNDED_EDGES;
    ValueSet values;
    if (definition.kind != DEFINITION_MERGE) {
        evaluate(evaluator, definition, query, &values);
        for (size_t i = 0; i < values.count; i++)
            add_reaching_value(search, values.items[i]);
    } else if (find_bound(evaluator, definition, query, values.items)) {
        add_reaching_value(search, values.items[0]);
    } else if (query.is_scaled && query.ignores_bounds) {
        add_reaching_value(search, UNKNOWN_PROGRESSION);
    } else {
        enqueue_merge(evaluator, search, definition);
    }
}

static void finish_search(const MergeSearch *search, ValueSet *result)
{
    const PathCoverage coverage = search->integers.count ? PATHS_CONFLICTING : search->coverage;
    *result = search->addresses.count ? search->addresses : search->integers;
    /* An address that varies is no base, so it is one more conflicting value. */
    if (coverage == PATHS_CONFLICTING && search->may_be_base && search->addresses.count)
        value_set_keep_constants(result);
    if (coverage != PATHS_COMPLETE && search->may_be_base &&
        value_set_has_only_constant_addresses(result)) {
        for (size_t i = 0; i < result->count; i++)
            if (result->items[i].coverage < coverage)
                result->items[i].coverage = coverage;
    } else if (search->coverage != PATHS_COMPLETE ||
               (search->addresses.count && search->integers.count) ||
               /* The cases of a state machine assign further constants. */
               (result->count && result->items[0].bound == INDEX_BOUND_CONSTANT &&
                result->items[0].count > 1)) {
        value_set_assign(result, UNKNOWN_PROGRESSION);
    }
}

static void evaluate_merge(Evaluator *evaluator, Definition start, Query query, ValueSet *result)
{
    Slicer *slicer = &evaluator->slicer;
    MergeSearch search = {.enclosing = evaluator->active_search,
                          .query = query,
                          .id = ++evaluator->search_count,
                          .may_be_base = query.is_addend && !query.is_scaled};
    const size_t first = evaluator->pending_merges.count;
    evaluator->active_search = &search;
    enqueue_merge(evaluator, &search, start);
    for (size_t i = first; i < evaluator->pending_merges.count && !has_failed(&search); i++) {
        const Definition merge = evaluator->pending_merges.items[i];
        SliceEdge edge;
        bool has_edge = slicer_get_first_edge(slicer, merge.node, &edge);
        if (!has_edge && evaluator->ignores_unreached_code)
            evaluator->has_ignored_code = true;
        else if (!has_edge)
            search.coverage = PATHS_EXTERNAL;
        for (; has_edge && !has_failed(&search) && slicer_take_step(slicer);
             has_edge = slicer_get_next_edge(slicer, merge.node, &edge))
            visit_edge(evaluator, &search, &merge, edge);
    }
    evaluator->active_search = search.enclosing;
    finish_search(&search, result);

    /* Many jumps may share one base, which is then searched for only once. */
    if (search.may_be_base && result->count == 1 && value_set_has_only_constant_addresses(result) &&
        slicer->remaining_steps >= 0) {
        vec_push(&evaluator->bases, result->items[0]);
        for (size_t i = first; i < evaluator->pending_merges.count; i++)
            index_map_set(&evaluator->base_indexes,
                          get_merge_key(&evaluator->pending_merges.items[i]),
                          (uint32_t)evaluator->bases.count);
    }
    evaluator->pending_merges.count = first;
}

/* Expressions */

static void evaluate_operand(Evaluator *evaluator, const Definition *parent, ExpressionId id,
                             Query query, ValueSet *result)
{
    evaluate(evaluator, slicer_resolve_expression(&evaluator->slicer, parent->node, id), query,
             result);
}

/* Returns false unless a branch compares `definition` with a small constant. */
static bool find_limit(Evaluator *evaluator, Definition definition, Query query, LimitKind kind,
                       BranchBound *bound, uint64_t *limit)
{
    if (!find_bound_branch(&evaluator->slicer, query.edge, definition, query.size, kind, bound))
        return false;
    ValueSet limits;
    evaluate(evaluator, bound->limit,
             (Query){bound->edge, query.depth, .load_depth = 1, .size = 8, .ignores_bounds = true},
             &limits);
    if (limits.count != 1 || !progression_is_constant(&limits.items[0]))
        return false;
    *limit = limits.items[0].start;
    return *limit < MAX_PROGRESSION_LENGTH;
}

static bool find_bound(Evaluator *evaluator, Definition definition, Query query,
                       Progression *result)
{
    BranchBound bound, lower_bound;
    uint64_t limit;
    if (query.ignores_bounds || !(query.is_scaled || (query.is_addend && query.load_depth)) ||
        !find_limit(evaluator, definition, query, LIMIT_UPPER, &bound, &limit))
        return false;
    *result =
        progression_make_interval(bound.offset, limit + !bound.is_strict,
                                  bound.is_signed ? INDEX_BOUND_MASK : INDEX_BOUND_COMPARISON);
    result->is_address = (int64_t)result->start >= MIN_ABSOLUTE_ADDRESS;
    if (result->bound == INDEX_BOUND_NONE)
        return false;
    if (evaluator->finds_lower_bounds &&
        find_limit(evaluator, definition, query, LIMIT_LOWER, &lower_bound, &limit) &&
        lower_bound.offset == bound.offset)
        result->min_index = (uint32_t)limit + lower_bound.is_strict;
    return true;
}

static void evaluate_scaled(Evaluator *evaluator, Definition operand, uint64_t factor, Query query,
                            ValueSet *result)
{
    query.is_scaled = true;
    evaluate(evaluator, operand, query, result);
    for (size_t i = 0; i < result->count; i++)
        result->items[i] = scale_progression(result->items[i], factor);
}

static bool is_literal(const Definition *definition)
{
    return definition->expression.kind == EXPRESSION_CONSTANT;
}

/* Matches the sum of a table entry and its own address. `entries` are the values of `entry`. */
static bool add_entry_address(Slicer *slicer, Definition entry, const ValueSet *entries,
                              Definition other, ValueSet *result)
{
    if (entries->count != 1 || !entries->items[0].entry_size)
        return false;
    while (entry.expression.kind == EXPRESSION_EXTEND && slicer_take_step(slicer))
        entry = slicer_resolve_expression(slicer, entry.node, entry.expression.left);
    if (entry.expression.kind != EXPRESSION_LOAD)
        return false;
    const LinearForm addend = get_linear_form(slicer, other, true),
                     address = get_linear_form(
                         slicer,
                         slicer_resolve_expression(slicer, entry.node, entry.expression.left),
                         true);
    if (address.scale != addend.scale || !is_same_value(slicer, &address.root, &addend.root))
        return false;
    value_set_assign(result, entries->items[0]);
    result->items[0].addend = addend.offset - address.offset;
    result->items[0].adds_entry_address = true;
    return true;
}

static void evaluate_sum(Evaluator *evaluator, const Definition *sum, Query query, ValueSet *result)
{
    Slicer *slicer = &evaluator->slicer;
    const Definition left = slicer_resolve_expression(slicer, sum->node, sum->expression.left),
                     right = slicer_resolve_expression(slicer, sum->node, sum->expression.right);
    query.is_addend |= !is_literal(&right) || right.expression.constant >= MIN_ABSOLUTE_ADDRESS;
    ValueSet left_values, right_values;
    evaluate(evaluator, left, query, &left_values);
    /* What is added to a table entry is a base. On a path that is never taken, its register may
     * hold any load, which must not be evaluated as a further table. */
    Query base_query = query;
    base_query.load_depth = 1;
    base_query.ignores_bounds = true;
    const bool is_right_base =
        value_set_has_only_tables(&left_values) && right.expression.kind != EXPRESSION_LOAD;
    evaluate(evaluator, right, is_right_base ? base_query : query, &right_values);
    if (value_set_has_only_tables(&right_values) &&
        !value_set_has_only_constant_addresses(&left_values))
        evaluate(evaluator, left, base_query, &left_values);
    add_value_sets(&left_values, &right_values, result);
    if (left_values.count != 1 || right_values.count != 1 ||
        progression_is_constant(left_values.items) || progression_is_constant(right_values.items) ||
        add_entry_address(slicer, left, &left_values, right, result) ||
        add_entry_address(slicer, right, &right_values, left, result) ||
        left_values.items[0].bound == INDEX_BOUND_NONE)
        return;

    /* Both operands vary, as in `lea (%rax,%rax,4)`. */
    const LinearForm form = get_linear_form(slicer, *sum, true);
    if (is_same_value(slicer, &form.root, sum))
        return;
    evaluate_scaled(evaluator, form.root, form.scale, query, result);
    const bool is_address = left_values.items[0].is_address || right_values.items[0].is_address;
    for (size_t i = 0; i < result->count; i++)
        result->items[i] =
            add_progressions(result->items[i], progression_make_constant(form.offset, is_address));
}

static Progression load_progression(const Disassembly *disassembly, Progression address,
                                    const Expression *load, bool allows_table)
{
    const Program *program = disassembly->program;
    DataWord word;
    address.start = truncate_to_word(disassembly, address.start);
    if (progression_is_constant(&address) && address.coverage == PATHS_COMPLETE &&
        program->read_data(program->context, address.start, load->size, &word) && word.is_read_only)
        return progression_make_constant(
            load->is_signed ? (uint64_t)sign_extend(word.value, 8U * load->size) : word.value,
            load->size >= 4);
    if (!allows_table || progression_is_constant(&address) || address.entry_size ||
        !(address.is_address || (address.start && address.stride > 1)))
        return progression_make_unknown(load->size, load->is_signed);
    address.entry_size = load->size;
    address.is_signed = load->is_signed;
    address.is_address = true;
    address.scale = 1;
    return address;
}

static void evaluate_load(Evaluator *evaluator, const Definition *load, Query query,
                          ValueSet *result)
{
    /* Within an address only a base is worth loading, as from a literal pool or the GOT. */
    if (query.load_depth > (query.is_addend && !query.is_scaled ? 1 : 0)) {
        value_set_assign(
            result, progression_make_unknown(load->expression.size, load->expression.is_signed));
        return;
    }
    ValueSet addresses;
    evaluate_operand(evaluator, load, load->expression.left,
                     (Query){query.edge, query.depth, (uint8_t)(query.load_depth + 1), .size = 8,
                             .ignores_bounds = query.load_depth > 0},
                     &addresses);
    for (size_t i = 0; i < addresses.count; i++)
        value_set_insert(result, load_progression(evaluator->slicer.disassembly, addresses.items[i],
                                                  &load->expression, query.load_depth == 0));
}

static void evaluate_extension(Evaluator *evaluator, Definition operand, uint8_t size,
                               bool is_signed, Query query, ValueSet *result)
{
    ValueSet values;
    query.size = size < query.size ? size : query.size;
    evaluate(evaluator, operand, query, &values);
    for (size_t i = 0; i < values.count; i++)
        value_set_insert(result, extend_progression(values.items[i], size, is_signed));
}

static Progression evaluate_mask(Evaluator *evaluator, Definition operand, uint64_t mask,
                                 Query query)
{
    Progression bounded;
    if ((mask & (mask + 1)) == 0 && find_bound(evaluator, operand, query, &bounded) &&
        bounded.start <= mask && progression_get_last(&bounded) <= mask)
        return bounded;
    if (mask == 0)
        return progression_make_constant(0, false);
    const uint64_t stride = mask & -mask;
    const Progression multiples = progression_make_interval(0, mask / stride + 1, INDEX_BOUND_MASK);
    return multiples.bound == INDEX_BOUND_NONE ? UNKNOWN_PROGRESSION
                                               : scale_progression(multiples, stride);
}

static void evaluate_right_shift(Evaluator *evaluator, const Definition *shift, Query query,
                                 ValueSet *result)
{
    Slicer *slicer = &evaluator->slicer;
    Definition operand;
    uint8_t size;
    uint64_t scale;
    if (match_shift_pair(slicer, shift, &operand, &size, &scale)) {
        query.is_scaled |= scale > 1;
        evaluate_extension(evaluator, operand, size, false, query, result);
        for (size_t i = 0; i < result->count; i++)
            result->items[i] = scale_progression(result->items[i], scale);
        return;
    }
    operand = slicer_resolve_expression(slicer, shift->node, shift->expression.left);
    const Expression *inner = &operand.expression;
    if (inner->kind == EXPRESSION_LOAD && inner->size == 8 && shift->expression.constant == 32) {
        /* An entry of GraalVM's hash tables has the key in its low half. */
        evaluate_load(evaluator, &operand, query, result);
        if (result->count != 1 || !result->items[0].entry_size) {
            value_set_assign(result, UNKNOWN_PROGRESSION);
            return;
        }
        result->items[0].start += slicer->disassembly->code.big_endian ? 0 : 4;
        result->items[0].entry_size = 4;
        return;
    }
    size = (inner->kind == EXPRESSION_EXTEND || inner->kind == EXPRESSION_LOAD) && !inner->is_signed
               ? inner->size
               : slicer->disassembly->arch->abi->word_size;
    const uint64_t max = UINT64_MAX >> (64 - 8 * size) >> shift->expression.constant;
    value_set_assign(result, progression_make_interval(0, max + 1, INDEX_BOUND_MASK));
}

static void evaluate_expression(Evaluator *evaluator, const Definition *definition, Query query,
                                ValueSet *result)
{
    Slicer *slicer = &evaluator->slicer;
    const Expression *expression = &definition->expression;
    const uint64_t constant = (uint64_t)expression->constant;
    ValueSet others;
    switch (expression->kind) {
    case EXPRESSION_CONSTANT:
    case EXPRESSION_ADDRESS:
        value_set_assign(result, progression_make_constant(
                                     constant, expression->kind == EXPRESSION_ADDRESS ||
                                                   expression->constant >= MIN_ABSOLUTE_ADDRESS));
        break;
    case EXPRESSION_TOC:
        value_set_assign(
            result, progression_make_constant(slicer->disassembly->program->toc_pointer, true));
        break;
    case EXPRESSION_ADD:
        evaluate_sum(evaluator, definition, query, result);
        break;
    case EXPRESSION_SELECT:
        evaluate_operand(evaluator, definition, expression->left, query, result);
        evaluate_operand(evaluator, definition, expression->right, query, &others);
        for (size_t i = 0; i < others.count; i++)
            value_set_insert(result, others.items[i]);
        break;
    case EXPRESSION_MULTIPLY:
        evaluate_scaled(evaluator,
                        slicer_resolve_expression(slicer, definition->node, expression->left),
                        constant, query, result);
        break;
    case EXPRESSION_AND:
        value_set_assign(result, evaluate_mask(evaluator,
                                               slicer_resolve_expression(slicer, definition->node,
                                                                         expression->left),
                                               constant, query));
        break;
    case EXPRESSION_SHIFT_RIGHT:
        evaluate_right_shift(evaluator, definition, query, result);
        break;
    case EXPRESSION_EXTEND:
        evaluate_extension(evaluator,
                           slicer_resolve_expression(slicer, definition->node, expression->left),
                           expression->size, expression->is_signed, query, result);
        break;
    case EXPRESSION_LOAD:
        evaluate_load(evaluator, definition, query, result);
        break;
    default:
        value_set_assign(result, UNKNOWN_PROGRESSION);
    }
}

/* `result` is empty if no path reaches `definition`. */
static void evaluate(Evaluator *evaluator, Definition definition, Query query, ValueSet *result)
{
    const ExpressionKind kind = definition.expression.kind;
    result->count = 0;
    if (definition.kind == DEFINITION_DEAD)
        return;
    if (++query.depth > MAX_DEPTH || !slicer_take_step(&evaluator->slicer)) {
        value_set_assign(result, UNKNOWN_PROGRESSION);
        return;
    }
    if ((kind == EXPRESSION_UNKNOWN || kind >= EXPRESSION_ADD) &&
        find_bound(evaluator, definition, query, result->items)) {
        result->count = 1;
        return;
    }
    if (definition.kind == DEFINITION_MERGE)
        evaluate_merge(evaluator, definition, query, result);
    else
        evaluate_expression(evaluator, &definition, query, result);

    /* A variable whose address is taken may have been overwritten through a pointer. */
    Progression *first = result->items;
    if (definition.is_volatile && result->count && !first->is_address &&
        first->bound != INDEX_BOUND_COMPARISON)
        *first = UNKNOWN_PROGRESSION;
}

bool evaluate_jump(Evaluator *evaluator, SliceNode jump, Register target_register,
                   ValueSet *targets)
{
    Slicer *slicer = &evaluator->slicer;
    const Definition target =
        target_register == NO_REGISTER
            ? slicer_resolve_expression(slicer, jump, slicer_get_effects(slicer, jump)->target)
            : slicer_resolve_register_before(slicer, jump, target_register);
    evaluate(evaluator, target, (Query){.edge = {.source = jump, .is_taken = true}, .size = 8},
             targets);
    for (size_t i = 0; i < targets->count; i++)
        if (!targets->items[i].is_address)
            return false;
    return targets->count && slicer->remaining_steps >= 0;
}

void evaluator_clear_cache(Evaluator *evaluator)
{
    index_map_clear(&evaluator->search_ids);
    index_map_clear(&evaluator->base_indexes);
    evaluator->bases.count = evaluator->search_count = 0;
}

void evaluator_deinit(Evaluator *evaluator)
{
    evaluator_clear_cache(evaluator);
    slicer_deinit(&evaluator->slicer);
    vec_free(&evaluator->pending_merges);
    vec_free(&evaluator->bases);
}
