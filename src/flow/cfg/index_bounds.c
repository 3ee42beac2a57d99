#include "index_bounds.h"

constexpr unsigned MAX_EXPRESSION_DEPTH = 6;
constexpr unsigned MAX_BRANCH_DISTANCE = 64;     /* instructions from a branch to the jump */
constexpr unsigned MAX_COMPARISON_DISTANCE = 32; /* and from a comparison to its branch */

static Definition get_left(Slicer *slicer, const Definition *definition)
{
    return slicer_resolve_expression(slicer, definition->node, definition->expression.left);
}

static Definition get_right(Slicer *slicer, const Definition *definition)
{
    return slicer_resolve_expression(slicer, definition->node, definition->expression.right);
}

static uint8_t get_min_size(uint8_t a, uint8_t b)
{
    return a < b ? a : b;
}

bool match_shift_pair(Slicer *slicer, const Definition *definition, Definition *operand,
                      uint8_t *size, uint64_t *scale)
{
    if (definition->expression.kind != EXPRESSION_SHIFT_RIGHT)
        return false;
    const Definition product = get_left(slicer, definition);
    const uint64_t factor = (uint64_t)product.expression.constant;
    if (product.expression.kind != EXPRESSION_MULTIPLY || __builtin_popcountll(factor) != 1)
        return false;
    const int kept_bits = 8 * slicer->disassembly->arch->abi->word_size - __builtin_ctzll(factor);
    *operand = get_left(slicer, &product);
    *size = (uint8_t)(kept_bits / 8);
    *scale = factor >> definition->expression.constant;
    return *scale && (kept_bits == 8 || kept_bits == 16 || kept_bits == 32);
}

static bool compare_values(Slicer *slicer, const Definition *a, const Definition *b, unsigned depth)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind != DEFINITION_EXPRESSION)
        return a->node == b->node && a->storage.reg == b->storage.reg &&
               a->storage.reg != NO_REGISTER && a->storage.offset == b->storage.offset &&
               !a->storage.size == !b->storage.size;
    if (a->node == b->node && a->id == b->id)
        return true;
    const Expression *x = &a->expression, *y = &b->expression;
    if (x->kind != y->kind || x->constant != y->constant || x->size != y->size ||
        x->kind == EXPRESSION_SELECT || depth == 0)
        return false;
    if (x->kind < EXPRESSION_ADD)
        return true;
    Definition first = get_left(slicer, a), second = get_left(slicer, b);
    if (!compare_values(slicer, &first, &second, depth - 1))
        return false;
    if (x->kind != EXPRESSION_ADD)
        return true;
    first = get_right(slicer, a);
    second = get_right(slicer, b);
    return compare_values(slicer, &first, &second, depth - 1);
}

bool is_same_value(Slicer *slicer, const Definition *a, const Definition *b)
{
    return compare_values(slicer, a, b, MAX_EXPRESSION_DEPTH);
}

static LinearForm decompose_value(Slicer *slicer, Definition definition, bool allows_scaling,
                                  unsigned depth)
{
    const Expression *expression = &definition.expression;
    LinearForm form = {definition, 1, 0, definition.size};
    Definition operand;
    uint8_t size = 8;
    uint64_t scale;
    if (expression->kind == EXPRESSION_LOAD) {
        size = expression->size;
    } else if (expression->kind == EXPRESSION_CONSTANT ||
               (allows_scaling && expression->kind == EXPRESSION_ADDRESS)) {
        form.scale = 0;
        form.offset = (uint64_t)expression->constant;
    } else if (depth == 0 || !slicer_take_step(slicer)) { // NOLINT(bugprone-branch-clone): a limit
        return form;
    } else if (expression->kind == EXPRESSION_EXTEND) {
        size = expression->size;
        if (!allows_scaling || size >= 4)
            form =
                decompose_value(slicer, get_left(slicer, &definition), allows_scaling, depth - 1);
    } else if (expression->kind == EXPRESSION_MULTIPLY && allows_scaling) {
        form = decompose_value(slicer, get_left(slicer, &definition), true, depth - 1);
        form.scale *= (uint64_t)expression->constant;
        form.offset *= (uint64_t)expression->constant;
    } else if (expression->kind == EXPRESSION_ADD) {
        operand = get_right(slicer, &definition);
        if (!allows_scaling && operand.expression.kind != EXPRESSION_CONSTANT)
            return form;
        const LinearForm right = decompose_value(slicer, operand, allows_scaling, depth - 1),
                         left = decompose_value(slicer, get_left(slicer, &definition),
                                                allows_scaling, depth - 1);
        if (!left.scale || !right.scale || is_same_value(slicer, &left.root, &right.root)) {
            form = left.scale ? left : right;
            form.scale = left.scale + right.scale;
            form.offset = left.offset + right.offset;
        }
    } else if (!allows_scaling && match_shift_pair(slicer, &definition, &operand, &size, &scale) &&
               scale == 1) {
        form = decompose_value(slicer, operand, false, depth - 1);
    } else {
        return form;
    }
    form.size = get_min_size(get_min_size(form.size, size), definition.size);
    return form;
}

LinearForm get_linear_form(Slicer *slicer, Definition definition, bool allows_scaling)
{
    return decompose_value(slicer, definition, allows_scaling, MAX_EXPRESSION_DEPTH);
}

static const Instruction *get_instruction(const Slicer *slicer, SliceNode node)
{
    return node < FIRST_TABLE_NODE ? &slicer->disassembly->instructions.items[node] : nullptr;
}

/* A conditional return is a FLOW_NEXT without effects. */
static bool may_be_conditional(const Instruction *instruction)
{
    return instruction->flow == FLOW_BRANCH ||
           (instruction->flow == FLOW_NEXT && !instruction->clobbers &&
            !instruction->operation_count);
}

/* Moves `*node` from a branch to the last instruction that writes `flags`. */
static bool find_flags_write(Slicer *slicer, SliceNode *node, uint8_t flags)
{
    SliceEdge edge;
    for (unsigned distance = 0;
         distance < MAX_COMPARISON_DISTANCE && slicer_get_unique_edge(slicer, *node, &edge);
         distance++) {
        *node = edge.source;
        const Instruction *instruction = get_instruction(slicer, *node);
        if (!instruction || instruction->flow == FLOW_CALL)
            return false;
        if (slicer_get_effects(slicer, *node)->written_flags & flags)
            return true;
    }
    return false;
}

static bool match_branch(Slicer *slicer, SliceEdge edge, const LinearForm *value, LimitKind kind,
                         BranchBound *bound)
{
    const ValueEffects *effects = slicer_get_effects(slicer, edge.source);
    const Order order = effects->taken_order;
    const bool has_signed_condition = effects->is_signed;
    SliceNode comparison = edge.source;
    if (order == ORDER_UNKNOWN ||
        (effects->tested_flags && !find_flags_write(slicer, &comparison, effects->tested_flags)))
        return false;
    effects = slicer_get_effects(slicer, comparison);
    const bool is_left_lower = (order <= ORDER_LESS_OR_EQUAL) == edge.is_taken;
    const bool is_left_index = is_left_lower == (kind == LIMIT_UPPER);
    const ExpressionId index = is_left_index ? effects->compared_left : effects->compared_right,
                       limit = is_left_index ? effects->compared_right : effects->compared_left;
    bound->is_signed = has_signed_condition || effects->is_signed;
    bound->is_strict = (order == ORDER_LESS || order == ORDER_GREATER) == edge.is_taken;

    const LinearForm compared =
        get_linear_form(slicer, slicer_resolve_expression(slicer, comparison, index), false);
    /* Compilers compare 4 bytes of an index if they know that the others are zero. */
    if (compared.scale != 1 || compared.size < get_min_size(value->size, 4) ||
        !is_same_value(slicer, &compared.root, &value->root))
        return false;
    bound->limit = slicer_resolve_expression(slicer, comparison, limit);
    bound->edge = edge;
    bound->offset = value->offset - compared.offset;
    return true;
}

bool find_bound_branch(Slicer *slicer, SliceEdge edge, Definition value, uint8_t size,
                       LimitKind kind, BranchBound *bound)
{
    LinearForm form = get_linear_form(slicer, value, false);
    form.size = get_min_size(form.size, size);
    for (unsigned distance = 0;
         form.scale == 1 && distance < MAX_BRANCH_DISTANCE && slicer_take_step(slicer);
         distance++) {
        const Instruction *instruction = get_instruction(slicer, edge.source);
        if (instruction && instruction->flow == FLOW_CALL &&
            (value.is_volatile || form.root.is_volatile ||
             form.root.expression.kind == EXPRESSION_LOAD))
            return false;
        if (instruction && may_be_conditional(instruction) &&
            match_branch(slicer, edge, &form, kind, bound))
            return true;
        if (!slicer_get_unique_edge(slicer, edge.source, &edge))
            return false;
    }
    return false;
}
