/*
 * Conditional execution. The instructions of a conditional epilogue, such as
 * `addeq sp, #8; popeq {r4, pc}`, are reached with two different frames, and no CFI row can
 * describe both. The analysis follows the path that stays in the function, while gcc describes the
 * other. Where the two differ, an instruction is treated as a no-op and its row is left undecided.
 */
#include "arm_effects.h"

constexpr uint32_t MAX_SCAN_INSTRUCTIONS = 12; /* limit of the search for a function exit */

static RegisterSet get_operation_writes(const Operation *operation)
{
    if (operation->kind == OP_LOAD_SET)
        return (uint32_t)operation->offset;
    if (operation->kind == OP_STORE || operation->kind == OP_UNTRACKED_COPY)
        return 0;
    return REGISTER_BIT(operation->reg) & (REGISTER_BIT(SCRATCH_REGISTER) - 1);
}

static RegisterSet get_instruction_writes(const Instruction *instruction)
{
    RegisterSet written = instruction->clobbers;
    for (unsigned i = 0; i < instruction->operation_count; i++)
        written |= get_operation_writes(&instruction->operations[i]);
    return written;
}

typedef enum {
    IN_BODY,
    IN_EPILOGUE, /* the remaining instructions with this condition exit the function */
    /* likewise, and an earlier one has already changed the stack pointer. */
    IN_EPILOGUE_AFTER_SP_CHANGE,
} EpiloguePosition;

static bool exits_function(const Code *code, const Instruction *jump)
{
    return jump->target_kind != TARGET_DIRECT || jump->target == code->address ||
           jump->target - code->address >= code->bytes.size;
}

static EpiloguePosition get_epilogue_position(const Code *code, uint32_t offset, unsigned condition,
                                              uint32_t first, UnconditionalDecoder *decode)
{
    bool adjusts_stack = false;
    EpiloguePosition position = IN_EPILOGUE;
    Instruction instruction;
    for (uint32_t scan_offset = first, count = 0;
         scan_offset < code->bytes.size && count < MAX_SCAN_INSTRUCTIONS;
         scan_offset += instruction.size, count++) {
        const unsigned scanned_condition = decode(code, scan_offset, &instruction);
        if (scanned_condition == CONDITION_AL ||
            (scan_offset >= offset && scanned_condition != condition &&
             instruction.flow >= FLOW_CALL))
            break;
        if (scanned_condition != condition)
            continue;
        if (scan_offset == offset && adjusts_stack)
            position = IN_EPILOGUE_AFTER_SP_CHANGE;
        adjusts_stack |= (get_instruction_writes(&instruction) & REGISTER_BIT(ARM_SP)) != 0;
        if (instruction.flow < FLOW_CALL)
            continue;
        if (scan_offset >= offset) {
            const bool is_tail_call = instruction.flow == FLOW_JUMP && adjusts_stack &&
                                      exits_function(code, &instruction);
            return instruction.flow == FLOW_RETURN || is_tail_call ? position : IN_BODY;
        }
        adjusts_stack = false;
    }
    return IN_BODY;
}

static void clear_effects(Instruction *instruction)
{
    instruction->clobbers = 0;
    instruction->operation_count = 0;
    instruction->operations[0] = (Operation){OP_ADD, NO_REGISTER, NO_REGISTER, NO_REGISTER, 0};
}

/* Marks every register that `instruction` may write as unknown. */
static void convert_effects_to_clobbers(Instruction *instruction)
{
    const RegisterSet written = get_instruction_writes(instruction);
    const Operation first = instruction->operations[0];
    clear_effects(instruction);
    instruction->clobbers = written & ~REGISTER_BIT(ARM_SP);
    if (written & REGISTER_BIT(ARM_SP))
        add_operation(instruction, OP_UNMODELLED, ARM_SP, NO_REGISTER, 0);
    else if (first.kind == OP_STORE)
        add_operation(instruction, OP_STORE, NO_REGISTER, first.base, first.offset);
}

void arm_apply_condition(Instruction *instruction, unsigned condition, const Code *code,
                         uint32_t first, UnconditionalDecoder *decode)
{
    if (instruction->flow == FLOW_INVALID || instruction->flow == FLOW_PADDING)
        return;
    const EpiloguePosition position =
        get_epilogue_position(code, instruction->offset, condition, first, decode);
    if (position != IN_BODY || instruction->flow == FLOW_RETURN || instruction->flow == FLOW_TRAP) {
        clear_effects(instruction);
        set_flow(instruction, position == IN_EPILOGUE_AFTER_SP_CHANGE ? FLOW_PADDING : FLOW_NEXT,
                 TARGET_NONE, 0);
        if (position == IN_EPILOGUE_AFTER_SP_CHANGE)
            add_operation(instruction, OP_UNMODELLED, NO_REGISTER, NO_REGISTER, 0);
        return;
    }
    convert_effects_to_clobbers(instruction);
    if (instruction->flow == FLOW_JUMP)
        instruction->flow = condition == CONDITION_EQ   ? FLOW_BRANCH_IF_EQUAL
                            : condition == CONDITION_NE ? FLOW_BRANCH_IF_NOT_EQUAL
                                                        : FLOW_BRANCH;
}
