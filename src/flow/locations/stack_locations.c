/* Finds stack locations that the function does not own, or that are stored after prologue_end. */
#include "flow/location_check.h"

#include "../solver/analysis_internal.h"
#include "dwarf/variable.h"
#include "flow/calls.h"
#include "model/debug.h"
#include "toolchain/routines.h"

constexpr uint32_t MAX_CHECKED_ROWS = 32;
constexpr size_t MAX_CHECKED_CALLS = 8;
constexpr unsigned MAX_PROLOGUE_INSTRUCTIONS = 48;
constexpr int64_t SCAN_BUDGET_PER_BYTE = 16;
constexpr unsigned MAX_PROLOGUE_BLOCKS = 8;
constexpr unsigned MAX_PROLOGUE_STORES = 128;

typedef struct {
    const LocationCheckContext *context;
    const Disassembly *disassembly;
    const UnwindPlan *plan;
    int64_t budget;          /* bytes that may still be scanned */
    uint64_t cached_address; /* the instruction that `registers` describes, or 0 */
    bool is_proven;
    uint32_t row; /* the last row looked up; a hint for plan_find_row */
    AbstractValue registers[SCRATCH_REGISTER];
} SlotSearch;

static const AbstractValue unknown = {VALUE_BASE_UNKNOWN, 0};

static void copy_registers(void *data, const InstructionState *step)
{
    SlotSearch *search = data;
    if (step->address != search->cached_address)
        return;
    search->is_proven = true;
    for (unsigned reg = 0; reg < SCRATCH_REGISTER; reg++)
        search->registers[reg] = state_get_register(step->state, (Register)reg);
}

[[gnu::noinline]] static void load_registers(SlotSearch *search, uint64_t address)
{
    FrameAnalysis *analysis = search->context->analysis;
    search->cached_address = address;
    search->is_proven = false;
    uint32_t block = NO_BLOCK;
    for (; block == NO_BLOCK && disassembly_contains(search->disassembly, address) &&
           search->budget-- > 0;
         address--)
        block = cfg_find_block(&analysis->cfg, search->disassembly, address);
    if (block == NO_BLOCK || !block_is_proven(analysis, &analysis->block_info.items[block]))
        return;
    search->budget -= analysis->cfg.blocks.items[block].instruction_count;
    analysis_replay_block(analysis, block, copy_registers, search);
}

/* `row` usually gives the value, which avoids a block replay. NO_REGISTER stands for the CFA. */
static inline AbstractValue get_register_value(SlotSearch *search, const Row *row, uint64_t address,
                                               Register reg)
{
    if (reg == NO_REGISTER)
        return (AbstractValue){VALUE_BASE_CFA, 0};
    if (row->cfa.kind == ROW_RULE_REGISTER && row->cfa.base == reg && row->cfa.offset != INT32_MIN)
        return (AbstractValue){VALUE_BASE_CFA, -row->cfa.offset};
    if (search->cached_address != address)
        load_registers(search, address);
    return search->is_proven ? search->registers[reg] : unknown;
}

/* Returns the rule of `row` whose save slot overlaps `size` bytes at CFA + `slot`, or nullptr. */
static const RowRule *find_overlapping_save(const UnwindPlan *plan, const Row *row, int64_t slot,
                                            uint32_t size)
{
    const Abi *abi = plan->abi;
    const RegisterSet preserved = abi->callee_saved | REGISTER_BIT(abi->return_address);
    for (unsigned i = 0; i < row->save_count; i++) {
        const RowRule *save = &plan->saves.items[row->first_save + i];
        if (save->offset < slot + size && slot - abi->word_size < save->offset &&
            save->kind == ROW_RULE_AT_CFA && preserved & REGISTER_BIT(save->reg))
            return save;
    }
    return nullptr;
}

[[gnu::always_inline]] static inline LocationCheckResult
verify_slot_at(SlotSearch *search, const LocationRange *location, Range code, bool is_call)
{
    const UnwindPlan *plan = search->plan;
    const Register sp = plan->abi->stack_pointer;
    search->row =
        plan_find_row(plan, disassembly_get_offset(search->disassembly, code.start), search->row);
    const Row *row = &plan->rows.items[search->row];
    /* Unless it is the frame base or the CFA base, the frame pointer is an ordinary pointer. */
    if (!location->uses_frame_base && location->base != sp && location->base != row->cfa.base)
        return (LocationCheckResult){};
    const AbstractValue base = get_register_value(search, row, code.start, location->base);
    if (is_call && location->uses_frame_base &&
        value_equals(base, value_make_entry(location->base)))
        return (LocationCheckResult){location, EXCUSE_NONE, code,
                                     .error = LOCATION_FRAME_BASE_UNSET};
    const AbstractValue slot = value_add(base, location->offset);
    if (row->kind != ROW_FRAME || slot.base != VALUE_BASE_CFA)
        return (LocationCheckResult){location, EXCUSE_UNKNOWN_SLOT_OFFSET, .code = code};

    LocationCheckResult check = {location, EXCUSE_NONE, code, slot.offset,
                                 .error = LOCATION_CHECK_OK};
    const RowRule *save = find_overlapping_save(plan, row, slot.offset, 1);
    const RegisterSet arguments =
        location->is_parameter || location->is_from_list ? plan->abi->callee_saved_arguments : 0;
    if (save && !(arguments & REGISTER_BIT(save->reg))) {
        check.error = LOCATION_IN_SAVE_SLOT;
        check.saved_register = save->reg;
    } else if (is_call) {
        const AbstractValue stack = get_register_value(search, row, code.start, sp);
        if (stack.base == VALUE_BASE_CFA && slot.offset < stack.offset)
            check.error = LOCATION_BELOW_STACK;
    }
    return check;
}

/* Returns the first byte in the range of `location` that has the most saves and the deepest frame.
 */
static Range find_deepest_frame(const SlotSearch *search, const LocationRange *location)
{
    const Row *rows = search->plan->rows.items;
    const uint32_t start = disassembly_get_offset(search->disassembly, location->start);
    const uint32_t first = plan_find_row(search->plan, start, search->row);
    uint32_t best = first;
    for (uint32_t i = first + 1; i < first + MAX_CHECKED_ROWS && rows[i].start != UINT32_MAX &&
                                 rows[i].start - start < location->size;
         i++) {
        const bool is_deeper = rows[i].cfa.base == rows[best].cfa.base
                                   ? rows[i].cfa.offset > rows[best].cfa.offset
                                   : rows[i].cfa.base != search->plan->abi->stack_pointer;
        if (rows[i].save_count > rows[best].save_count ||
            (rows[i].save_count == rows[best].save_count && is_deeper))
            best = i;
    }
    return range_from_size(location->start + (best == first ? 0 : rows[best].start - start), 1);
}

/* Once the CFA is relative to the frame pointer, no row shows where the prologue allocates stack.
 */
static Range skip_stack_allocation(const FrameAnalysis *analysis, const LocationRange *location,
                                   Range code)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Register sp = disassembly->arch->abi->stack_pointer;
    const Instruction *current = cfg_find_instruction(&analysis->cfg, disassembly, code.start);
    for (unsigned i = 0;
         current && i < MAX_PROLOGUE_INSTRUCTIONS && instruction_falls_through(current) &&
         current < vec_last(&disassembly->instructions) &&
         current[1].offset == instruction_get_end(current);
         i++, current++) {
        const uint64_t next = disassembly->code.address + current[1].offset;
        if (instruction_get_stack_delta(current, sp) < 0 &&
            range_contains(location_range_get_code(location), next))
            code = range_from_size(next, 1);
    }
    return code;
}

static bool is_entry_hook(const SlotSearch *search, const Call *call)
{
    return routine_has_role(call_get_target_name(search->context->model, call), ROLE_ENTRY_HOOK);
}

/* A location need not be valid in the prologue, which may contain calls. So the check passes if the
 * location is valid at any one call. */
static LocationCheckResult verify_slot(SlotSearch *search, const LocationRange *location,
                                       size_t first_call)
{
    const Calls *calls = &search->disassembly->calls;
    LocationCheckResult first = {};
    for (size_t i = first_call; i < calls->count && i < first_call + MAX_CHECKED_CALLS &&
                                calls->items[i].code.end <= location_range_get_code(location).end;
         i++) {
        const LocationCheckResult check =
            verify_slot_at(search, location, calls->items[i].code, true);
        if (check.error == LOCATION_CHECK_OK)
            return check;
        if (!first.location && !is_entry_hook(search, &calls->items[i]))
            first = check;
    }
    if (first.location)
        return first;
    /* A range may extend over the literal pool after a function, where execution never stops. */
    const Range code = find_deepest_frame(search, location);
    const uint32_t offset = disassembly_get_offset(search->disassembly, code.start);
    const bool is_code = disassembly_contains(search->disassembly, code.start) &&
                         search->disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION;
    if (!is_code)
        return first;
    const LocationCheckResult check = verify_slot_at(search, location, code, false);
    if (location->base != search->plan->abi->stack_pointer ||
        (check.error == LOCATION_CHECK_OK && check.cfa_offset < 0))
        return check;
    search->budget -= (int64_t)search->disassembly->instructions.count;
    if (search->budget < 0)
        return (LocationCheckResult){location, EXCUSE_UNKNOWN_SLOT_OFFSET, .code = code};
    return verify_slot_at(search, location,
                          skip_stack_allocation(search->context->analysis, location, code), false);
}

/* Size lookup is slow, so only the variable at the highest address is checked. A wrong frame base
 * shifts all variables equally. */
static LocationCheckResult verify_extent(const SlotSearch *search, LocationCheckResult check)
{
    const UnwindPlan *plan = search->plan;
    const uint64_t size =
        unit_get_variable_info(search->context->function->unit, check.location).size;
    const uint32_t offset = disassembly_get_offset(search->disassembly, check.code.start);
    const RowRule *save =
        size > INT32_MAX
            ? nullptr
            : find_overlapping_save(plan, &plan->rows.items[plan_find_row(plan, offset, 0)],
                                    check.cfa_offset, (uint32_t)size);
    if (!save || plan->abi->callee_saved_arguments & REGISTER_BIT(save->reg))
        return (LocationCheckResult){};
    check.error = LOCATION_OVERLAPS_SAVE_SLOT;
    check.saved_register = save->reg;
    check.excuse = location_find_excuse(search->context, check.location);
    return check;
}

static bool is_outside_frame(const LocationCheckContext *context, LocationCheckResult check)
{
    const UnwindPlan *plan = context->plan;
    const uint32_t offset =
        disassembly_get_offset(context->analysis->disassembly, check.code.start);
    const RowRule cfa = plan->rows.items[plan_find_row(plan, offset, 0)].cfa;
    return cfa.base == plan->abi->stack_pointer && cfa.offset == plan->abi->entry_cfa_offset;
}

static ExcuseId find_excuse(const LocationCheckContext *context, LocationCheckResult check)
{
    const Abi *abi = context->plan->abi;
    if (check.error == LOCATION_STORED_AFTER_PROLOGUE &&
        variable_is_result(location_get_die(context->function, check.location)))
        return EXCUSE_RESULT_PARAMETER;
    if (check.error != LOCATION_STORED_AFTER_PROLOGUE && check.location->is_from_list &&
        unit_has_trait(context->function->unit, TRAIT_GROWS_STACK) &&
        is_outside_frame(context, check))
        return EXCUSE_STACK_GROWTH_CODE;
    if (check.error == LOCATION_IN_SAVE_SLOT && check.location->is_from_list &&
        !check.location->is_parameter &&
        (check.saved_register == abi->return_address || check.saved_register == abi->frame_pointer))
        return EXCUSE_VARIABLE_IN_FRAME_RECORD;
    return location_find_excuse(context, check.location);
}

LocationCheckResult locations_verify_slots(const LocationCheckContext *context)
{
    const Disassembly *disassembly = context->analysis->disassembly;
    const Calls *calls = &disassembly->calls;
    SlotSearch search = {context, disassembly, context->plan,
                         .budget = (int64_t)range_get_size(context->function->code) *
                                   SCAN_BUDGET_PER_BYTE};
    LocationCheckResult best = {}, above = {}, highest = {};
    bool has_stack_argument = context->function->is_fragment;
    size_t first_call = vec_lower_bound(calls, code.start, context->function->code.start);
    vec_each (location, &context->locations) {
        while (first_call < calls->count && calls->items[first_call].code.start < location->start)
            first_call++;
        if (location->kind != STORAGE_STACK_SLOT)
            continue;
        LocationCheckResult check = verify_slot(&search, location, first_call);
        if (check.error != LOCATION_CHECK_OK) {
            check.excuse = find_excuse(context, check);
        } else if (check.location && !check.excuse) {
            has_stack_argument |=
                check.cfa_offset >= 0 && (location->is_parameter || location->is_from_list);
            if (check.cfa_offset >= 0 && !above.location)
                above = check;
            if (check.cfa_offset < 0 && location->is_entire_variable && !location->is_from_list &&
                (!highest.location || check.cfa_offset > highest.cfa_offset))
                highest = check;
            continue;
        }
        if (location_result_merge(&best, check))
            return best;
    }
    if (above.location && !has_stack_argument) {
        above.error = LOCATION_ABOVE_FRAME;
        above.excuse = find_excuse(context, above);
        location_result_merge(&best, above);
    }
    if (highest.location)
        location_result_merge(&best, verify_extent(&search, highest));
    return best;
}

typedef struct {
    const LocationCheckContext *context;
    uint64_t prologue_end;
    const LocationRange *parameters[MAX_PROLOGUE_STORES];
    AbstractValue stored[MAX_PROLOGUE_STORES];
    unsigned parameter_count, stored_count;
    bool is_done;
    LocationCheckResult check;
} PrologueSearch;

static bool was_stored(const PrologueSearch *search, AbstractValue slot)
{
    for (unsigned i = 0; i < search->stored_count; i++)
        if (value_equals(search->stored[i], slot))
            return true;
    return false;
}

static void check_late_store(PrologueSearch *search, const InstructionState *step,
                             AbstractValue slot)
{
    for (unsigned i = 0; i < search->parameter_count && !search->is_done; i++) {
        const LocationRange *location = search->parameters[i];
        const AbstractValue base = location->base == NO_REGISTER
                                       ? (AbstractValue){VALUE_BASE_CFA, 0}
                                       : state_get_register(step->state, location->base);
        if (!value_equals(value_add(base, location->offset), slot) || was_stored(search, slot))
            continue;
        search->check = (LocationCheckResult){
            location, EXCUSE_NONE, range_from_size(step->address, step->instruction->size),
            slot.offset, .error = LOCATION_STORED_AFTER_PROLOGUE};
        search->check.excuse = find_excuse(search->context, search->check);
        search->is_done = true;
    }
}

static void record_stores(void *data, const InstructionState *step)
{
    PrologueSearch *search = data;
    const Instruction *instruction = step->instruction;
    const bool is_after_prologue = step->address >= search->prologue_end;
    const int32_t arguments = -search->context->plan->abi->entry_cfa_offset;
    search->is_done |= is_after_prologue && instruction->flow == FLOW_CALL;
    assert(instruction->operation_count <= COUNT_OF(instruction->operations));
    for (unsigned i = 0; i < instruction->operation_count && !search->is_done; i++) {
        const Operation *operation = &instruction->operations[i];
        const AbstractValue slot =
            value_add(state_get_register(step->state, operation->base), operation->offset);
        /* The caller has already stored the arguments that it passes on the stack. */
        if (operation->kind != OP_STORE || !value_is_on_stack(slot) ||
            (slot.base == VALUE_BASE_CFA && slot.offset >= arguments))
            continue;
        if (is_after_prologue)
            check_late_store(search, step, slot);
        else if (search->stored_count < MAX_PROLOGUE_STORES)
            search->stored[search->stored_count++] = slot;
        else
            search->is_done = true;
    }
}

LocationCheckResult locations_verify_prologue(const LocationCheckContext *context,
                                              uint64_t prologue_end)
{
    FrameAnalysis *analysis = context->analysis;
    PrologueSearch search = {context, .prologue_end = prologue_end};
    vec_each (location, &context->locations) {
        if (location->start > prologue_end || search.parameter_count == MAX_PROLOGUE_STORES)
            break;
        if (location->kind == STORAGE_STACK_SLOT && location->is_parameter &&
            range_contains(location_range_get_code(location), prologue_end))
            search.parameters[search.parameter_count++] = location;
    }
    uint32_t block =
        cfg_find_block(&analysis->cfg, analysis->disassembly, context->function->code.start);
    for (unsigned i = 0;
         search.parameter_count && i < MAX_PROLOGUE_BLOCKS && !search.is_done &&
         block != NO_BLOCK && block_is_proven(analysis, &analysis->block_info.items[block]);
         i++) {
        analysis_replay_block(analysis, block, record_stores, &search);
        block = analysis->cfg.blocks.items[block].fallthrough;
    }
    return search.check;
}
