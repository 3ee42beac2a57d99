#include "slicer.h"

/* The cost of decoding an instruction's values, in steps. */
constexpr int DECODE_STEPS = 2;
constexpr int64_t MAX_SLOT_OFFSET = 1 << 22;

void slicer_reset(Slicer *slicer, const Disassembly *disassembly, const CodeAddresses *entries)
{
    slicer->disassembly = disassembly;
    slicer->entries = entries;
    slicer->indexed_count = slicer->edges.count = slicer->effects.count = 0;
    index_map_clear(&slicer->first_edges);
    index_map_clear(&slicer->effect_indexes);
}

void slicer_deinit(Slicer *slicer)
{
    slicer_reset(slicer, nullptr, nullptr);
    vec_free(&slicer->edges);
    vec_free(&slicer->effects);
}

/* Predecessors */

static void add_edge(Slicer *slicer, SliceNode source, uint32_t destination, bool is_taken)
{
    vec_push(&slicer->edges, {source, is_taken, index_map_get(&slicer->first_edges, destination)});
    index_map_set(&slicer->first_edges, destination, (uint32_t)slicer->edges.count);
}

void slicer_add_edge(Slicer *slicer, SliceNode source, uint32_t destination)
{
    add_edge(slicer, source, destination, true);
}

static void add_edge_to_address(Slicer *slicer, SliceNode source, uint64_t address)
{
    if (disassembly_contains(slicer->disassembly, address))
        slicer_add_edge(slicer, source, disassembly_get_offset(slicer->disassembly, address));
}

/* Whether the instruction before `node` in the vector falls through to it. */
static bool follows_previous(const Disassembly *disassembly, SliceNode node)
{
    if (node == 0 || node >= disassembly->instructions.count)
        return false;
    const Instruction *instruction = &disassembly->instructions.items[node];
    return instruction_falls_through(instruction - 1) &&
           instruction_get_end(instruction - 1) == instruction->offset;
}

static void index_new_instructions(Slicer *slicer)
{
    const Disassembly *disassembly = slicer->disassembly;
    if (slicer->indexed_count == 0) {
        for (size_t i = 0; i < disassembly->region->function_count; i++) {
            const Function *function = &disassembly->region->functions[i];
            add_edge_to_address(slicer, function->is_fragment ? NODE_EXTERNAL : NODE_CALLER,
                                function->code.start);
        }
        vec_each (entry, slicer->entries)
            add_edge_to_address(slicer, NODE_EXTERNAL, *entry);
    }
    for (; slicer->indexed_count < disassembly->instructions.count; slicer->indexed_count++) {
        const SliceNode node = (SliceNode)slicer->indexed_count;
        const Instruction *instruction = &disassembly->instructions.items[node];
        if (instruction->target_kind == TARGET_DIRECT)
            add_edge_to_address(slicer, instruction->flow == FLOW_CALL ? NODE_EXTERNAL : node,
                                instruction->target);
        if (instruction_falls_through(instruction) && !follows_previous(disassembly, node + 1))
            add_edge(slicer, node, instruction_get_end(instruction), false);
    }
}

bool slicer_get_next_edge(const Slicer *slicer, SliceNode node, SliceEdge *edge)
{
    while (edge->next) {
        *edge = slicer->edges.items[edge->next - 1];
        if (edge->is_taken || edge->source + 1 != node)
            return true;
    }
    return false;
}

bool slicer_get_first_edge(Slicer *slicer, SliceNode node, SliceEdge *edge)
{
    const Disassembly *disassembly = slicer->disassembly;
    const bool is_table = node >= FIRST_TABLE_NODE;
    const uint32_t destination = is_table ? node : disassembly->instructions.items[node].offset;
    *edge = (SliceEdge){.source = node - 1};
    if (is_table || disassembly->byte_flags.items[destination] & CODE_BYTE_LABEL) {
        index_new_instructions(slicer);
        edge->next = index_map_get(&slicer->first_edges, destination);
    }
    return follows_previous(disassembly, node) || slicer_get_next_edge(slicer, node, edge);
}

bool slicer_get_unique_edge(Slicer *slicer, SliceNode node, SliceEdge *edge)
{
    if (!slicer_get_first_edge(slicer, node, edge) || edge->source >= NODE_EXTERNAL)
        return false;
    SliceEdge second = *edge;
    return !slicer_get_next_edge(slicer, node, &second);
}

/* Definitions */

const ValueEffects *slicer_get_effects(Slicer *slicer, SliceNode node)
{
    const uint32_t index = index_map_get(&slicer->effect_indexes, node);
    if (index)
        return &slicer->effects.items[index - 1];
    const Disassembly *disassembly = slicer->disassembly;
    const Instruction *instruction = &disassembly->instructions.items[node];
    const bool is_thumb = disassembly->byte_flags.items[instruction->offset] & CODE_BYTE_THUMB;
    Code code = disassembly->code;
    code.lookback_limit = 0;
    ValueEffects *effects = vec_add(&slicer->effects);
    *effects = (ValueEffects){.expression_count = 1};
    (is_thumb ? disassembly->arch->decode_thumb_values
              : disassembly->arch->decode_values)(&code, instruction, effects);
    index_map_set(&slicer->effect_indexes, node, (uint32_t)slicer->effects.count);
    slicer->remaining_steps -= DECODE_STEPS;
    return effects;
}

static RegisterSet get_operation_writes(const Operation *operation)
{
    switch (operation->kind) {
    case OP_STORE:
    case OP_STORE_SET:
    case OP_COMPARE:
    case OP_UNTRACKED_COPY:
        return 0;
    case OP_LOAD_SET:
        return (uint32_t)operation->offset;
    default:
        return REGISTER_BIT(operation->reg);
    }
}

static bool writes_register(const Instruction *instruction, Register reg)
{
    RegisterSet written = instruction->clobbers;
    for (unsigned i = 0; i < instruction->operation_count; i++)
        written |= get_operation_writes(&instruction->operations[i]);
    return written & REGISTER_BIT(reg);
}

/* Returns false unless `address` is a register plus a constant. */
static bool get_memory_storage(const ValueEffects *effects, ExpressionId address, uint8_t size,
                               Storage *storage)
{
    const Expression *base = &effects->expressions[address];
    int64_t offset = 0;
    if (base->kind == EXPRESSION_ADD &&
        effects->expressions[base->right].kind == EXPRESSION_CONSTANT) {
        offset = effects->expressions[base->right].constant;
        base = &effects->expressions[base->left];
    }
    *storage = (Storage){(Register)base->constant, size, (int32_t)offset};
    return base->kind == EXPRESSION_REGISTER && offset > -MAX_SLOT_OFFSET &&
           offset < MAX_SLOT_OFFSET;
}

static bool is_frame_register(const Abi *abi, Register reg)
{
    for (unsigned i = 0; i < abi->frame_records.count; i++)
        if (abi->frame_records.items[i].pointer == reg)
            return true;
    return reg == abi->stack_pointer || reg == abi->frame_pointer;
}

/* Expresses `slot` by the registers before `instruction`. Returns false if that is impossible. */
static bool rebase_slot(const Instruction *instruction, Storage *slot)
{
    if (instruction->clobbers & REGISTER_BIT(slot->reg))
        return false;
    for (unsigned i = instruction->operation_count; i-- > 0;) {
        const Operation *operation = &instruction->operations[i];
        if (!(get_operation_writes(operation) & REGISTER_BIT(slot->reg)))
            continue;
        const int64_t offset = (int64_t)slot->offset + operation->offset;
        if (operation->kind != OP_ADD || operation->base == NO_REGISTER ||
            offset <= -MAX_SLOT_OFFSET || offset >= MAX_SLOT_OFFSET)
            return false;
        *slot = (Storage){operation->base, slot->size, (int32_t)offset};
    }
    return true;
}

/* These return whether `definition->node` writes the storage, and if so set `definition->id`. */
static bool find_slot_write(Slicer *slicer, Definition *definition)
{
    Storage *slot = &definition->storage;
    if (!rebase_slot(&slicer->disassembly->instructions.items[definition->node], slot))
        return true;
    const ValueEffects *effects = slicer_get_effects(slicer, definition->node);
    for (unsigned i = 0; i < effects->store_count; i++) {
        Storage stored;
        if (!get_memory_storage(effects, effects->stores[i].address, effects->stores[i].size,
                                &stored) ||
            stored.reg != slot->reg || stored.offset >= slot->offset + slot->size ||
            slot->offset >= stored.offset + stored.size)
            continue;
        const int32_t low_part_offset =
            slicer->disassembly->code.big_endian ? stored.size - slot->size : 0;
        if (stored.size >= slot->size && stored.offset + low_part_offset == slot->offset)
            definition->id = effects->stores[i].value;
        return true;
    }
    return false;
}

static bool find_register_write(Slicer *slicer, Definition *definition)
{
    const Instruction *instruction = &slicer->disassembly->instructions.items[definition->node];
    const Abi *abi = slicer->disassembly->arch->abi;
    const Register reg = definition->storage.reg;
    if (instruction->flow == FLOW_CALL && !(abi->callee_saved & REGISTER_BIT(reg))) {
        /* With -fipa-ra, gcc keeps values in the registers that a callee does not write. */
        definition->is_volatile = true;
        return (abi->result_registers | REGISTER_BIT(abi->return_address)) & REGISTER_BIT(reg);
    }
    if (!writes_register(instruction, reg))
        return false;
    const ValueEffects *effects = slicer_get_effects(slicer, definition->node);
    for (unsigned i = 0; i < effects->assignment_count; i++)
        if (effects->assignments[i].reg == reg)
            definition->id = effects->assignments[i].value;
    return true;
}

static bool is_noreturn_call(const Disassembly *disassembly, const Instruction *instruction)
{
    if (instruction->flow != FLOW_CALL)
        return false;
    const Call call = disassembly_get_call(disassembly, instruction);
    return !disassembly->program->may_return(disassembly->program->context, &call);
}

/* Moves `definition` back to the last write of its storage, at or before its node. */
static void find_write(Slicer *slicer, Definition *definition, bool includes_node)
{
    const Disassembly *disassembly = slicer->disassembly;
    definition->kind = DEFINITION_OPAQUE;
    definition->id = 0;
    definition->expression = (Expression){};
    for (; slicer_take_step(slicer); includes_node = false) {
        SliceEdge edge = {.source = definition->node};
        if (!includes_node && !slicer_get_unique_edge(slicer, definition->node, &edge)) {
            definition->kind = DEFINITION_MERGE;
            return;
        }
        definition->node = edge.source;
        if (edge.source >= FIRST_TABLE_NODE)
            continue;
        if (is_noreturn_call(disassembly, &disassembly->instructions.items[edge.source])) {
            definition->kind = DEFINITION_DEAD;
            return;
        }
        if ((definition->storage.size ? find_slot_write : find_register_write)(slicer, definition))
            return;
    }
}

/* Whether the search for a slot ended where its base register is computed. Without a frame pointer,
 * that register may hold any address. */
static bool has_computed_base(const Slicer *slicer, const Definition *slot)
{
    const Disassembly *disassembly = slicer->disassembly;
    Storage storage = slot->storage;
    return slot->kind == DEFINITION_OPAQUE && !slot->id && slot->node < FIRST_TABLE_NODE &&
           storage.reg != disassembly->arch->abi->stack_pointer &&
           !rebase_slot(&disassembly->instructions.items[slot->node], &storage);
}

static Definition follow_copies(Slicer *slicer, Definition definition)
{
    while (definition.id) {
        const ValueEffects *effects = slicer_get_effects(slicer, definition.node);
        const Expression expression = effects->expressions[definition.id];
        if (expression.kind == EXPRESSION_REGISTER) {
            definition.storage = (Storage){.reg = (Register)expression.constant};
            find_write(slicer, &definition, false);
            continue;
        }
        Definition slot = definition;
        if (expression.kind == EXPRESSION_LOAD &&
            get_memory_storage(effects, expression.left, expression.size, &slot.storage) &&
            is_frame_register(slicer->disassembly->arch->abi, slot.storage.reg)) {
            slot.is_volatile = true;
            slot.size = expression.size < slot.size ? expression.size : slot.size;
            find_write(slicer, &slot, false);
            if (!has_computed_base(slicer, &slot)) {
                definition = slot;
                continue;
            }
        }
        definition.kind = DEFINITION_EXPRESSION;
        definition.expression = expression;
        break;
    }
    return definition;
}

Definition slicer_resolve_expression(Slicer *slicer, SliceNode instruction, ExpressionId id)
{
    return follow_copies(slicer, (Definition){.kind = DEFINITION_OPAQUE,
                                              .size = 8,
                                              .id = id,
                                              .node = instruction,
                                              .storage = {.reg = NO_REGISTER}});
}

Definition slicer_resolve_register_before(Slicer *slicer, SliceNode instruction, Register reg)
{
    Definition definition = {.size = 8, .node = instruction, .storage = {.reg = reg}};
    find_write(slicer, &definition, false);
    return follow_copies(slicer, definition);
}

Definition slicer_resolve_storage_after(Slicer *slicer, SliceNode node, Storage storage)
{
    Definition definition = {.is_volatile = storage.size != 0,
                             .size = storage.size ? storage.size : 8,
                             .node = node,
                             .storage = storage};
    find_write(slicer, &definition, true);
    return follow_copies(slicer, definition);
}
