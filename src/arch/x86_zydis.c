/* x86-64, x32 and i386, decoded by Zydis. */
#include "x86.h"

#include <Zydis/Zydis.h>

typedef ZydisDecodedOperand Operand;

typedef struct {
    ZydisDecodedInstruction info;
    Operand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

/* The sizes, in bytes, of a general register and of an address. */
typedef struct {
    uint8_t word_size, pointer_size;
} Mode;

/* The 64-bit register that a general register of any width is part of. */
static Register get_enclosing_register(ZydisRegister reg)
{
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    return x86_map_register(reg - ZYDIS_REGISTER_RAX);
}

/* Returns NO_REGISTER unless `operand` is a general register of `size` bytes. */
static Register get_sized_register(const Operand *operand, unsigned size)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || operand->size != 8 * size)
        return NO_REGISTER;
    return get_enclosing_register(operand->reg.value);
}

static bool is_memory(const Operand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
}

static bool is_thread_local(const Operand *operand)
{
    return operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS;
}

/* Returns NO_REGISTER unless `operand` is in memory at a constant offset from a register. */
static Register get_memory_base(const Operand *operand, Mode mode)
{
    if (!is_memory(operand) || operand->mem.index != ZYDIS_REGISTER_NONE ||
        is_thread_local(operand) ||
        ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, operand->mem.base) <
            8 * mode.pointer_size)
        return NO_REGISTER;
    return get_enclosing_register(operand->mem.base);
}

static bool describe_move(const Operand *to, const Operand *from, Mode mode,
                          Instruction *instruction)
{
    const Register target = get_sized_register(to, mode.word_size),
                   source = get_sized_register(from, mode.word_size);
    if (target != NO_REGISTER && source != NO_REGISTER)
        add_operation(instruction, OP_ADD, target, source, 0);
    else if (target != NO_REGISTER && get_memory_base(from, mode) != NO_REGISTER)
        add_operation(instruction, OP_LOAD, target, get_memory_base(from, mode),
                      from->mem.disp.value);
    else if (target != NO_REGISTER && is_memory(from))
        add_operation(instruction, OP_LOAD, target, NO_REGISTER, 0);
    else if (get_memory_base(to, mode) != NO_REGISTER)
        add_operation(instruction, OP_STORE, source, get_memory_base(to, mode), to->mem.disp.value);
    else if (is_memory(to) && source != NO_REGISTER)
        add_operation(instruction, OP_STORE, source, NO_REGISTER, 0);
    else if (!is_memory(to) && to->size >= 32 && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
             from->imm.value.u <= INT32_MAX)
        add_operation(instruction, OP_CONSTANT, get_enclosing_register(to->reg.value), NO_REGISTER,
                      from->imm.value.s);
    return instruction->operation_count > 0;
}

/*
 * An addition narrower than its registers is exact for an address, but does not copy a caller's
 * full value. Adding 1 and then -1 models this: the analysis preserves only addresses across it.
 */
static bool describe_offset(Register target, Register base, int64_t offset, bool is_narrow,
                            Instruction *instruction)
{
    if (target == NO_REGISTER || base == NO_REGISTER)
        return false;
    if (is_narrow && offset == 0 && target != RSP && base != RSP) {
        add_operation(instruction, OP_ADD, target, base, 1);
        add_operation(instruction, OP_ADD, target, target, -1);
    } else {
        add_operation(instruction, OP_ADD, target, base, offset);
    }
    return true;
}

/* The instructions that compute addresses, in operands that are wide enough for one. */
static bool describe_arithmetic(const Decoded *decoded, Mode mode, Instruction *instruction)
{
    const Operand *second = &decoded->operands[1];
    const unsigned size = decoded->info.operand_width / 8;
    if (decoded->info.operand_count_visible != 2 || size < mode.pointer_size)
        return false;
    const Register a = get_sized_register(&decoded->operands[0], size);
    const Register b = get_sized_register(second, size);
    const bool is_narrow = size < mode.word_size;
    const bool subtracts = decoded->info.mnemonic == ZYDIS_MNEMONIC_SUB;
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return describe_offset(a, b, 0, is_narrow, instruction);
    case ZYDIS_MNEMONIC_LEA:
        return describe_offset(a, get_memory_base(second, mode), second->mem.disp.value, is_narrow,
                               instruction);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return describe_offset(a, a, subtracts ? -second->imm.value.s : second->imm.value.s,
                                   is_narrow, instruction);
        if (a != RSP || b == NO_REGISTER)
            return false;
        add_register_operation(instruction, subtracts ? OP_SUBTRACT_REGISTER : OP_ADD_REGISTER, RSP,
                               RSP, b);
        return true;
    case ZYDIS_MNEMONIC_AND:
        if (a != RSP || size != 8 || second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        add_operation(instruction, OP_ALIGN, RSP, RSP, second->imm.value.s);
        return true;
    case ZYDIS_MNEMONIC_CMP:
        if ((a == RSP || b == RSP) && a != NO_REGISTER && b != NO_REGISTER)
            add_register_operation(instruction, OP_COMPARE, NO_REGISTER, RSP, a == RSP ? b : a);
        return true;
    default:
        return false;
    }
}

static bool describe_exchange(Register a, Register b, Instruction *instruction)
{
    if (a == NO_REGISTER || b == NO_REGISTER)
        return false;
    add_operation(instruction, OP_ADD, SCRATCH_REGISTER, a, 0);
    add_operation(instruction, OP_ADD, a, b, 0);
    add_operation(instruction, OP_ADD, b, SCRATCH_REGISTER, 0);
    return true;
}

static void describe_push(const Operand *operand, Mode mode, Instruction *instruction)
{
    const Register base = get_memory_base(operand, mode);
    if (base == NO_REGISTER) {
        x86_add_push(instruction, get_sized_register(operand, mode.word_size), mode.word_size);
        return;
    }
    add_operation(instruction, OP_LOAD, SCRATCH_REGISTER, base, operand->mem.disp.value);
    x86_add_push(instruction, SCRATCH_REGISTER, mode.word_size);
}

static void describe_pop(const Operand *operand, Mode mode, Instruction *instruction)
{
    const Register base = get_memory_base(operand, mode);
    if (base == NO_REGISTER) {
        x86_add_pop(instruction, get_sized_register(operand, mode.word_size), mode.word_size);
        return;
    }
    x86_add_pop(instruction, SCRATCH_REGISTER, mode.word_size);
    add_operation(instruction, OP_STORE, SCRATCH_REGISTER, base, operand->mem.disp.value);
}

/* pusha and popa move more registers than an instruction has operations for. */
static void describe_all_registers(bool pops, Instruction *instruction)
{
    const RegisterSet all = REGISTER_BIT(RSP) - 1;
    add_operation(instruction, OP_ADD, RSP, RSP, pops ? 32 : -32);
    add_operation(instruction, OP_UNTRACKED_COPY, RAX, NO_REGISTER, (int64_t)all);
    instruction->clobbers = pops ? all : 0;
}

/*
 * Vector and x87 stores. A masked store, a state save such as fxsave, and a read-modify-write such
 * as the fence `lock or $0, (%rsp)` may leave the memory unchanged.
 */
static void describe_overwrite(const Decoded *decoded, Mode mode, Instruction *instruction)
{
    constexpr unsigned MAX_VECTOR_BITS = 512;
    const Operand *target = &decoded->operands[0];
    const bool is_vmaskmov = decoded->info.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX &&
                             decoded->info.operand_count_visible == 3 &&
                             decoded->operands[2].type == ZYDIS_OPERAND_TYPE_REGISTER;
    const bool is_masked = is_vmaskmov || decoded->info.avx.mask.reg > ZYDIS_REGISTER_K0;
    if (decoded->info.operand_count_visible && target->actions == ZYDIS_OPERAND_ACTION_WRITE &&
        target->size <= MAX_VECTOR_BITS && !is_masked && is_memory(target))
        add_overwrite(instruction, get_memory_base(target, mode), target->mem.disp.value,
                      target->size / 8);
}

/* Returns false if the instruction can only be described by the registers that it clobbers. */
static bool describe_operations(const Decoded *decoded, Mode mode, Instruction *instruction)
{
    const Operand *first = &decoded->operands[0], *second = &decoded->operands[1];
    const ZydisMnemonic mnemonic = decoded->info.mnemonic;
    if (describe_arithmetic(decoded, mode, instruction))
        return true;
    if (mnemonic == ZYDIS_MNEMONIC_MOV)
        return describe_move(first, second, mode, instruction);
    if (decoded->info.operand_width != 8 * mode.word_size)
        return false;

    switch (mnemonic) {
    case ZYDIS_MNEMONIC_XCHG:
        return describe_exchange(get_sized_register(first, mode.word_size),
                                 get_sized_register(second, mode.word_size), instruction);
    case ZYDIS_MNEMONIC_PUSH:
        describe_push(first, mode, instruction);
        return true;
    case ZYDIS_MNEMONIC_POP:
        describe_pop(first, mode, instruction);
        return true;
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        x86_add_push(instruction, NO_REGISTER, mode.word_size);
        return true;
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        x86_add_pop(instruction, NO_REGISTER, mode.word_size);
        return true;
    case ZYDIS_MNEMONIC_PUSHAD:
    case ZYDIS_MNEMONIC_POPAD:
        describe_all_registers(mnemonic == ZYDIS_MNEMONIC_POPAD, instruction);
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        x86_add_leave(instruction, mode.word_size);
        return true;
    case ZYDIS_MNEMONIC_ENTER:
        if (second->imm.value.u != 0)
            return false;
        add_operation(instruction, OP_STORE, RBP, RSP, -mode.word_size);
        add_operation(instruction, OP_ADD, RBP, RSP, -mode.word_size);
        add_operation(instruction, OP_ADD, RSP, RBP, -(int64_t)first->imm.value.u);
        return true;
    default:
        return false;
    }
}

static RegisterSet get_written_registers(const Decoded *decoded)
{
    RegisterSet written = 0;
    for (unsigned i = 0; i < decoded->info.operand_count; i++) {
        const Operand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            written |= REGISTER_BIT(get_enclosing_register(operand->reg.value));
    }
    return written & ~REGISTER_BIT(NO_REGISTER);
}

static Flow get_flow(const ZydisDecodedInstruction *info)
{
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return FLOW_PADDING;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_JZ:
        return FLOW_BRANCH_IF_EQUAL;
    case ZYDIS_MNEMONIC_JNZ:
        return FLOW_BRANCH_IF_NOT_EQUAL;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_TRAP;
    default:
        if (info->meta.category == ZYDIS_CATEGORY_RET ||
            info->meta.category == ZYDIS_CATEGORY_SYSRET)
            return FLOW_RETURN;
        return info->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
    }
}

static void describe_target(const Code *code, const Decoded *decoded, Instruction *instruction)
{
    const Operand *operand = &decoded->operands[0];
    const bool is_jump = instruction->flow == FLOW_JUMP;
    ZyanU64 target = 0;
    TargetKind kind = TARGET_INDIRECT;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        if (is_jump)
            kind = x86_classify_register_jump(code, instruction->offset);
    } else if (is_memory(operand) && operand->mem.index != ZYDIS_REGISTER_NONE) {
        if (is_jump)
            kind = TARGET_TABLE;
    } else if (!(is_memory(operand) && is_thread_local(operand)) &&
               ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(
                   &decoded->info, operand, code->address + instruction->offset, &target))) {
        kind = is_memory(operand) ? TARGET_SLOT : TARGET_DIRECT;
    }
    if (decoded->info.machine_mode != ZYDIS_MACHINE_MODE_LONG_64)
        target = (uint32_t)target;
    set_flow(instruction, instruction->flow, kind, target);
}

/* Substitutes an untracked register wherever `legacy` encodes a low register for r16 to r31. */
static void hide_high_registers(const LegacyEncoding *legacy, Decoded *decoded)
{
    const ZydisRegister untracked = ZYDIS_REGISTER_MM0;
    for (Operand *operand = decoded->operands;
         operand < decoded->operands + decoded->info.operand_count_visible; operand++) {
        const bool is_reg_field = operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_REG;
        const bool is_base_field = operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM ||
                                   operand->encoding == ZYDIS_OPERAND_ENCODING_OPCODE;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            ((is_reg_field && legacy->has_high_reg) || (is_base_field && legacy->has_high_base)))
            operand->reg.value = untracked;
        if (is_memory(operand) && legacy->has_high_base &&
            get_enclosing_register(operand->mem.base) != NO_REGISTER)
            operand->mem.base = untracked;
        if (is_memory(operand) && legacy->has_high_index &&
            decoded->info.attributes & ZYDIS_ATTRIB_HAS_SIB)
            operand->mem.index = untracked;
    }
}

/* Returns false if `instruction` is already complete or is invalid. */
static bool decode_flow(const Code *code, uint32_t offset, bool is_64_bit, Decoded *decoded,
                        Instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderContext context;
    ZydisDecoderInit(&decoder,
                     is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    bool is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
        &decoder, &context, code->bytes.data + offset, code->bytes.size - offset, &decoded->info));
    /* APX gives the encoding of Knights Corner's MVEX to EVEX with an index of r16 to r31. */
    is_valid = is_valid && decoded->info.encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX;
    LegacyEncoding legacy = {};
    if (!is_valid && (x86_decode_vex(code, offset, is_64_bit, instruction) ||
                      (is_64_bit && x86_64_decode_jmpabs(code, offset, instruction))))
        return false;
    if (!is_valid && is_64_bit && x86_reencode_rex2(code, offset, &legacy))
        is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, legacy.bytes,
                                                              legacy.size, &decoded->info));
    begin_instruction(code, offset, is_valid ? decoded->info.length : 1, instruction);
    instruction->flow = (uint8_t)(is_valid ? get_flow(&decoded->info) : FLOW_INVALID);

    const bool has_target = instruction->flow >= FLOW_CALL && instruction->flow <= FLOW_JUMP;
    if (has_target || instruction->flow == FLOW_NEXT) {
        ZydisDecoderDecodeOperands(&decoder, &context, &decoded->info, decoded->operands,
                                   decoded->info.operand_count);
        hide_high_registers(&legacy, decoded);
    }
    if (has_target)
        describe_target(code, decoded, instruction);
    else if (instruction->flow == FLOW_RETURN)
        instruction->target = decoded->info.raw.imm[0].value.u;
    return is_valid;
}

static void decode_instruction(const Code *code, uint32_t offset, Mode mode,
                               Instruction *instruction)
{
    Decoded decoded;
    if (!decode_flow(code, offset, mode.word_size == 8, &decoded, instruction))
        return;
    if (instruction->flow == FLOW_SYSTEM_CALL)
        instruction->clobbers = REGISTER_BIT(RAX) | REGISTER_BIT(RCX) | REGISTER_BIT(R11);
    else if (instruction->flow == FLOW_BRANCH ||
             (instruction->flow == FLOW_NEXT &&
              !describe_operations(&decoded, mode, instruction))) {
        instruction->clobbers = get_written_registers(&decoded);
        describe_overwrite(&decoded, mode, instruction);
    }
}

void x86_64_decode_zydis(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, (Mode){.word_size = 8, .pointer_size = 8}, instruction);
}

void x32_decode_zydis(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, (Mode){.word_size = 8, .pointer_size = 4}, instruction);
}

void i386_decode_zydis(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, (Mode){.word_size = 4, .pointer_size = 4}, instruction);
}

RegisterSet x86_64_read_inputs(const Code *code, const Instruction *instruction)
{
    Decoded decoded;
    Instruction redecoded;
    /* A push may only align the stack. */
    if (!decode_flow(code, instruction->offset, true, &decoded, &redecoded) ||
        redecoded.flow != FLOW_NEXT || decoded.info.mnemonic == ZYDIS_MNEMONIC_PUSH)
        return 0;
    RegisterSet inputs = 0;
    for (unsigned i = 0; i < decoded.info.operand_count_visible; i++) {
        const Operand *operand = &decoded.operands[i];
        if (is_memory(operand))
            inputs |= REGISTER_BIT(get_enclosing_register(operand->mem.base)) |
                      REGISTER_BIT(get_enclosing_register(operand->mem.index));
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            /* Not in `xor r, r`. */
            inputs ^= REGISTER_BIT(get_enclosing_register(operand->reg.value));
    }
    return inputs & ~REGISTER_BIT(NO_REGISTER);
}
