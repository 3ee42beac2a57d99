/* Finds location ranges that keep a variable in a register across a call that clobbers it. */
#include "flow/location_check.h"

#include "../solver/analysis_internal.h"
#include "flow/calls.h"
#include "flow/summaries.h"
#include "toolchain/routines.h"

/* Bytes past the call, for producers that end ranges late. */
constexpr uint64_t MAX_RANGE_OVERRUN = 24;
EXCUSE_STATES_VALUE(MAX_RANGE_OVERRUN, 24, EXCUSE_LATE_RANGE_END);
constexpr unsigned MAX_CANDIDATES = 64; /* per function; each may require a callee scan */
/* Instructions from the descriptor's address load to its call. */
constexpr unsigned MAX_TLS_DESCRIPTOR_DISTANCE = 8;
/* Instructions after a call that show which registers it preserves. */
constexpr int MAX_INPUT_LOOKAHEAD = 24;

/* Code after a noreturn call belongs to another path, on which the location is valid. */
static bool is_known_to_return(const Disassembly *disassembly, const Instruction *instruction,
                               const Call *call)
{
    const uint32_t end = instruction_get_end(instruction);
    const Instruction *next = instruction + 1;
    while (next <= vec_last(&disassembly->instructions) && next->flow == FLOW_PADDING &&
           !(disassembly->byte_flags.items[next->offset] & CODE_BYTE_LABEL))
        next++;
    return next <= vec_last(&disassembly->instructions) && instruction[1].offset == end &&
           next->flow < FLOW_TRAP &&
           !(disassembly->byte_flags.items[next->offset] & CODE_BYTE_LABEL) &&
           disassembly->program->may_return(disassembly->program->context, call);
}

/* A TLS descriptor call receives a fixed address in the first result register and preserves all
 * other registers. */
static bool may_call_tls_descriptor(const Disassembly *disassembly, const Instruction *call)
{
    const RegisterSet results = disassembly->arch->abi->result_registers;
    const RegisterSet first = results & -results;
    const Instruction *current = call;
    for (unsigned i = 0;
         i < MAX_TLS_DESCRIPTOR_DISTANCE && current > disassembly->instructions.items; i++) {
        const Operation *operation = &(--current)->operations[0];
        if (current->clobbers & first)
            return true;
        if (current->operation_count && operation->kind != OP_STORE &&
            REGISTER_BIT(operation->reg) & first)
            return operation->kind == OP_ADD && operation->base == operation->reg;
    }
    return false;
}

static RegisterSet get_written_registers(const Instruction *instruction)
{
    RegisterSet written = instruction->clobbers;
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].kind != OP_STORE)
            written |= REGISTER_BIT(instruction->operations[i].reg);
    return written;
}

/* Whether the code after `call` reads a register that the psABI does not preserve, as with ms_abi.
 */
static bool reads_scratch_after_call(const Disassembly *disassembly, const Instruction *call)
{
    const Arch *arch = disassembly->arch;
    RegisterSet clobbered =
        arch->read_inputs ? abi_get_scratch_registers(arch->abi) & ~arch->abi->result_registers : 0;
    for (const Instruction *current = call + 1;
         clobbered && current <= vec_last(&disassembly->instructions) &&
         current - call <= MAX_INPUT_LOOKAHEAD &&
         current->offset == instruction_get_end(current - 1) && instruction_falls_through(current);
         current++) {
        if (arch->read_inputs(&disassembly->code, current) & clobbered)
            return true;
        clobbered &= ~get_written_registers(current);
    }
    return false;
}

/* With -fipa-ra, a callee that is known to preserve some scratch registers may still write `reg`.
 */
static bool has_custom_convention(const LocationCheckContext *context, const Instruction *call,
                                  RegisterSet reg)
{
    const Disassembly *disassembly = context->analysis->disassembly;
    if (unit_has_trait(context->function->unit, TRAIT_NO_CALLEE_SAVES) ||
        !reads_scratch_after_call(disassembly, call))
        return false;
    const RegisterSet unclobbered = callee_get_unclobbered(disassembly, call);
    return !unclobbered || unclobbered & reg;
}

/* Searches only the function's own blocks, since many functions may share the disassembly. */
static bool is_written_in(const LocationCheckContext *context, Range code, Register reg)
{
    const Disassembly *disassembly = context->analysis->disassembly;
    const Cfg *cfg = &context->analysis->cfg;
    const Range function = context->function->code;
    for (uint64_t address = function.start;
         address < function.end && disassembly_contains(disassembly, address); address++) {
        const uint32_t index = cfg_find_block(cfg, disassembly, address);
        if (index == NO_BLOCK)
            continue;
        const BasicBlock *block = &cfg->blocks.items[index];
        for (const Instruction *current =
                 &disassembly->instructions.items[block->first_instruction];
             current <= block_get_last(block, disassembly); current++)
            if (range_contains(code, disassembly->code.address + current->offset) &&
                get_written_registers(current) & REGISTER_BIT(reg))
                return true;
    }
    return false;
}

/* A local variable with a single location has it before its first assignment too, as at -O0. */
static bool is_assigned_later(const LocationCheckContext *context, const LocationRange *location,
                              const Call *call)
{
    if (location->is_from_list || location->uses_frame_base)
        return false;
    const Abbrev *abbrev = die_get_abbrev(location_get_die(context->function, location));
    if (!abbrev || abbrev->tag != DW_TAG_variable)
        return false;
    const Range code = location_range_get_code(location);
    return !is_written_in(context, (Range){code.start, call->code.start}, location->base) &&
           is_written_in(context, (Range){call->code.start, code.end}, location->base);
}

/* Whether the callee is compiled in another unit, so the compiler could assume only the psABI. */
static bool is_in_other_unit(const LocationCheckContext *context, const Call *call)
{
    const Function *callee = model_find_function(context->model, call->target);
    const Program *program = context->analysis->disassembly->program;
    return callee && callee->code.start == call->target && callee->unit &&
           callee->unit != context->function->unit &&
           program->get_source_kind(program->context, callee) == CODE_SOURCE_COMPILER;
}

static ExcuseId find_excuse(const LocationCheckContext *context, const LocationRange *location,
                            const Call *call)
{
    const Disassembly *disassembly = context->analysis->disassembly;
    const Instruction *instruction =
        cfg_find_instruction(&context->analysis->cfg, disassembly, call->code.start);
    const RegisterSet reg = REGISTER_BIT(location->base);
    if (!instruction || !is_known_to_return(disassembly, instruction, call))
        return EXCUSE_CALL_MAY_NOT_RETURN;
    if (disassembly->arch->abi->result_registers & reg)
        return EXCUSE_CALL_RESULT_REGISTER;
    if (unit_has_trait(context->function->unit, TRAIT_LATE_RANGE_ENDS) &&
        location_range_get_code(location).end - call->code.end <= MAX_RANGE_OVERRUN)
        return EXCUSE_LATE_RANGE_END;
    const ExcuseId excuse = location_find_excuse(context, location);
    if (excuse)
        return excuse;
    if (is_assigned_later(context, location, call))
        return EXCUSE_ASSIGNED_AFTER_CALL;
    const char *name = call_get_target_name(context->model, call);
    if (disassembly_is_local_call(disassembly, instruction) ||
        routine_has_role(name, ROLE_ENTRY_HOOK | ROLE_PRESERVES_SCRATCH) ||
        (call->kind == CALL_INDIRECT && may_call_tls_descriptor(disassembly, instruction)) ||
        has_custom_convention(context, instruction, reg))
        return EXCUSE_CUSTOM_CALLING_CONVENTION;
    if (call->kind != CALL_DIRECT)
        return EXCUSE_NONE;
    const CalleeEffects callee = callee_get_effects(disassembly, instruction);
    if (callee.restored & reg ||
        !(is_in_other_unit(context, call) || callee.escapes || callee.written & reg))
        return EXCUSE_NO_CLOBBER_FOUND;
    return EXCUSE_NONE;
}

LocationCheckResult locations_verify_registers(const LocationCheckContext *context)
{
    const Calls *calls = &context->analysis->disassembly->calls;
    const unsigned tail = context->analysis->disassembly->arch->call_tail_size;
    LocationCheckResult best = {};
    unsigned candidate_count = 0;
    size_t first = vec_lower_bound(calls, code.start, context->function->code.start);
    vec_each (location, &context->locations) {
        while (first < calls->count && calls->items[first].code.start < location->start)
            first++;
        if (location->kind != STORAGE_REGISTER)
            continue;
        /* LLVM ends a range at the return address, and gcc a byte before it. Both are correct. */
        for (size_t i = first; i < calls->count && calls->items[i].code.end + tail <
                                                       location_range_get_code(location).end;
             i++) {
            const Call *call = &calls->items[i];
            const LocationCheckResult check = {location, find_excuse(context, location, call),
                                               call->code, .error = LOCATION_CLOBBERED};
            if (location_result_merge(&best, check) || ++candidate_count == MAX_CANDIDATES)
                return best;
        }
    }
    return best;
}
