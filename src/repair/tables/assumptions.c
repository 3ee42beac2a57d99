#include "assumptions.h"

#include "model/probe.h"
#include "toolchain/routines.h"

constexpr uint64_t NATIVE_METHOD_ALIGNMENT = 16;

void function_usages_record(FunctionUsage *usages, const Model *model,
                            const Disassembly *disassembly)
{
    vec_each (call, &disassembly->calls) {
        const Function *callee =
            call->kind == CALL_DIRECT ? model_find_function(model, call->target) : nullptr;
        if (callee && callee->code.start == call->target)
            usages[callee - model->functions.items].is_called = true;
    }
    usages[disassembly->region->functions - model->functions.items].is_leaf =
        disassembly->calls.count == 0 && !disassembly->has_indirect_jump && disassembly->has_return;
}

bool function_is_native_method(const Model *model, const Function *function)
{
    if (!function->is_discovered || function->code.start % NATIVE_METHOD_ALIGNMENT)
        return false;
    vec_each (section, &model->binary->image->sections)
        if (section_is_image_heap(section->name))
            return true;
    return false;
}

StackFact make_call_fact(const Model *model, uint64_t address)
{
    const Abi *abi = model->binary->image->arch->abi;
    return (StackFact){address, {VALUE_BASE_CFA, -abi->entry_cfa_offset}, NO_ASSUMPTION};
}

/* A function symbol or a DIE declares that the code is called. */
static bool is_declared_function(const Model *model, const Function *function)
{
    return !function->is_fragment &&
           !(function->symbol && routine_is_fragment(function->symbol->name)) &&
           (function->unit || layout_find_aliases(&model->layout, function->code.start).count ||
            function_is_native_method(model, function));
}

/*
 * A label is reached with the frame of the code that takes its address. A leaf that returns cannot
 * jump there, so the address is a function pointer, as in the dispatch table of a codec.
 */
static void add_function_pointers(const Model *model, const Function *leaf, StackFacts *facts)
{
    CodeReferences references = {};
    probe_sweep_range(&model->layout, leaf->code, model_is_thumb(model, leaf), &references);
    vec_each (reference, &references)
        if (reference->kind == CODE_REF_ADDRESS &&
            !range_contains(leaf->code, reference->target.address))
            vec_push(facts, make_call_fact(model, reference->target.address));
    vec_free(&references);
}

/*
 * Consecutive words that point to code are either a table of functions or a jump table. So each is
 * a function pointer if one is, which the address of the first word names as an assumption.
 */
static void add_pointer_tables(const Model *model, const Section *section, StackFacts *facts)
{
    const Image *image = model->binary->image;
    uint64_t table_address = section->memory.start;
    Cursor cursor = cursor_create(section->bytes, 0, image->big_endian);
    while (cursor_get_remaining(&cursor) >= image->address_size) {
        const uint64_t target = cursor_read_uint(&cursor, image->address_size);
        if (!ranges_find(&model->layout.code, target)) {
            table_address = section->memory.start + cursor_get_offset(&cursor);
            continue;
        }
        vec_push(facts, make_call_fact(model, target));
        vec_last(facts)->assumption = table_address;
    }
}

static size_t find_root(const Assumptions *nodes, uint64_t address)
{
    size_t index = vec_lower_bound(nodes, address, address);
    while (nodes->items[index].parent != index) {
        AssumptionNode *node = &nodes->items[index];
        index = node->parent = nodes->items[node->parent].parent;
    }
    return index;
}

static void join_agreeing_facts(const Assumptions *nodes, const StackFacts *facts)
{
    VEC(struct {
        uint64_t address;
        uint64_t stack_pointer;
        uint64_t assumption;
    })
    keys = {};
    vec_each (fact, facts)
        vec_push(&keys,
                 {fact->address,
                  (uint64_t)fact->stack_pointer.base << 32 | (uint32_t)fact->stack_pointer.offset,
                  fact->assumption});
    vec_sort_by(&keys, stack_pointer);
    vec_sort_by(&keys, address);
    for (size_t i = 1; i < keys.count; i++)
        if (keys.items[i - 1].address == keys.items[i].address &&
            keys.items[i - 1].stack_pointer == keys.items[i].stack_pointer) {
            const size_t root = find_root(nodes, keys.items[i - 1].assumption);
            nodes->items[find_root(nodes, keys.items[i].assumption)].parent = root;
        }
    vec_free(&keys);
}

Assumptions assumptions_solve(const Model *model, const FunctionUsage *usages, StackFacts *facts)
{
    bool has_assumption = false;
    vec_each (fact, facts)
        has_assumption |= fact->assumption != NO_ASSUMPTION;
    vec_each (section, &model->binary->image->sections)
        if (has_assumption && section->type == SHT_PROGBITS &&
            (section->flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_WRITE) &&
            !section_is_image_heap(section->name))
            add_pointer_tables(model, section, facts);

    Assumptions nodes = {};
    vec_each (fact, facts)
        if (fact->assumption != NO_ASSUMPTION)
            vec_push(&nodes, {.address = fact->assumption});
    vec_push(&nodes, {.address = NO_ASSUMPTION});
    vec_sort_by(&nodes, address);
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i].parent = i;
    if (!has_assumption)
        return nodes;

    vec_each (function, &model->functions) {
        const FunctionUsage *usage = &usages[function - model->functions.items];
        if (usage->is_called || is_declared_function(model, function))
            vec_push(facts, make_call_fact(model, function->code.start));
        if (usage->is_leaf)
            add_function_pointers(model, function, facts);
    }
    join_agreeing_facts(&nodes, facts);
    return nodes;
}

bool assumptions_is_confirmed(const Assumptions *assumptions, uint64_t address)
{
    return assumptions->items[vec_lower_bound(assumptions, address, address)].address == address &&
           find_root(assumptions, address) == find_root(assumptions, NO_ASSUMPTION);
}
