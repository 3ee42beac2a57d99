/* The ValueEffects of x86-64, x32 and i386 instructions. */
#include "value_builder.h"
#include "x86.h"

#include <Zydis/Zydis.h>

typedef struct {
    ValueEffects *effects;
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t next_address;
    unsigned word_size;
} Decoded;

static bool is_high_byte(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

static Register map_register(ZydisRegister reg)
{
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? x86_map_register(reg - ZYDIS_REGISTER_RAX)
               : NO_REGISTER;
}

static ExpressionId decode_address(const Decoded *decoded, const ZydisDecodedOperand *operand)
{
    ValueEffects *effects = decoded->effects;
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS)
        return 0;
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP)
        return make_address(effects, decoded->next_address + (uint64_t)memory->disp.value);
    ExpressionId sum = memory->base ? make_register(effects, map_register(memory->base))
                                    : make_constant(effects, 0);
    if (memory->index)
        sum = make_sum(effects, sum,
                       make_product(effects, make_register(effects, map_register(memory->index)),
                                    memory->scale));
    return make_offset(effects, sum, memory->disp.value);
}

/* The bits above the size of a register operand are unspecified. */
static ExpressionId read_operand(const Decoded *decoded, unsigned index)
{
    ValueEffects *effects = decoded->effects;
    const ZydisDecodedOperand *operand = &decoded->operands[index];
    switch (operand->type) {
    case ZYDIS_OPERAND_TYPE_REGISTER:
        return make_right_shift(effects, make_register(effects, map_register(operand->reg.value)),
                                is_high_byte(operand->reg.value) ? 8 : 0);
    case ZYDIS_OPERAND_TYPE_MEMORY:
        return make_load(effects, decode_address(decoded, operand), operand->size / 8, false);
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
        return make_constant(effects, operand->imm.value.s);
    default:
        return 0;
    }
}

static ExpressionId truncate_value(const Decoded *decoded, ExpressionId value)
{
    const unsigned size = decoded->operands[0].size / 8;
    return size && size < decoded->word_size ? make_extension(decoded->effects, value, size, false)
                                             : value;
}

/* Returns the new value of operand 0. */
static ExpressionId decode_result(const Decoded *decoded)
{
    ValueEffects *effects = decoded->effects;
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
    const bool has_immediate = second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const ZydisMnemonic mnemonic = decoded->info.mnemonic;
    if (decoded->info.meta.category == ZYDIS_CATEGORY_CMOV)
        return make_selection(effects, read_operand(decoded, 0), read_operand(decoded, 1));
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return read_operand(decoded, 1);
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        return make_extension(effects, read_operand(decoded, 1), second->size / 8,
                              mnemonic != ZYDIS_MNEMONIC_MOVZX);
    case ZYDIS_MNEMONIC_LEA:
        return decode_address(decoded, second);
    case ZYDIS_MNEMONIC_ADD:
        return make_sum(effects, read_operand(decoded, 0), read_operand(decoded, 1));
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP: {
        const ExpressionId left = read_operand(decoded, 0), right = read_operand(decoded, 1);
        set_comparison(effects, truncate_value(decoded, left), truncate_value(decoded, right));
        return make_difference(effects, left, right);
    }
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return make_offset(effects, read_operand(decoded, 0),
                           mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1);
    case ZYDIS_MNEMONIC_NEG:
        return make_product(effects, read_operand(decoded, 0), -1);
    case ZYDIS_MNEMONIC_NOT:
        return make_offset(effects, make_product(effects, read_operand(decoded, 0), -1), -1);
    case ZYDIS_MNEMONIC_XOR:
        return first->type == ZYDIS_OPERAND_TYPE_REGISTER && second->type == first->type &&
                       first->reg.value == second->reg.value
                   ? make_constant(effects, 0)
                   : 0;
    case ZYDIS_MNEMONIC_AND:
        return has_immediate ? make_mask(effects, read_operand(decoded, 0), second->imm.value.u)
                             : 0;
    case ZYDIS_MNEMONIC_SHL:
        return has_immediate ? make_left_shift(effects, read_operand(decoded, 0),
                                               (unsigned)second->imm.value.u)
                             : 0;
    case ZYDIS_MNEMONIC_SHR:
        return has_immediate
                   ? make_right_shift(effects, truncate_value(decoded, read_operand(decoded, 0)),
                                      (unsigned)second->imm.value.u)
                   : 0;
    case ZYDIS_MNEMONIC_SAR:
        return has_immediate && second->imm.value.u == 32 && first->size == 64
                   ? make_extension(
                         effects, make_right_shift(effects, read_operand(decoded, 0), 32), 4, true)
                   : 0;
    case ZYDIS_MNEMONIC_IMUL:
        return decoded->info.operand_count_visible == 3
                   ? make_product(effects, read_operand(decoded, 1),
                                  decoded->operands[2].imm.value.s)
                   : 0;
    case ZYDIS_MNEMONIC_POP:
        return make_load(effects, make_register(effects, RSP), decoded->word_size, false);
    default:
        return 0;
    }
}

static void add_push(const Decoded *decoded, ExpressionId value)
{
    ValueEffects *effects = decoded->effects;
    add_store(effects,
              make_offset(effects, make_register(effects, RSP), -(int64_t)decoded->word_size),
              decoded->word_size, value);
}

static void decode_condition(const Decoded *decoded)
{
    /* By the low 4 bits of the opcode of jcc. */
    static const Order orders[16] = {[2] = ORDER_LESS,           [3] = ORDER_GREATER_OR_EQUAL,
                                     [6] = ORDER_LESS_OR_EQUAL,  [7] = ORDER_GREATER,
                                     [12] = ORDER_LESS,          [13] = ORDER_GREATER_OR_EQUAL,
                                     [14] = ORDER_LESS_OR_EQUAL, [15] = ORDER_GREATER};
    const unsigned opcode = decoded->info.opcode;
    if (opcode >> 4 != 7 && opcode >> 4 != 8)
        return;
    decoded->effects->taken_order = orders[opcode % 16];
    decoded->effects->is_signed = opcode % 16 >= 12;
    decoded->effects->tested_flags = 1;
}

static void decode_data_effects(const Decoded *decoded)
{
    ValueEffects *effects = decoded->effects;
    const ZydisDecodedOperand *first = &decoded->operands[0];
    const ExpressionId result = decode_result(decoded);
    if (!decoded->info.operand_count || !(first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return;
    if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
        add_store(effects, decode_address(decoded, first), first->size / 8, result);
    else if (result && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             !is_high_byte(first->reg.value))
        add_assignment(effects, map_register(first->reg.value), truncate_value(decoded, result));
}

static void decode_values(const Code *code, const Instruction *instruction, unsigned word_size,
                          ValueEffects *effects)
{
    Decoded decoded;
    decoded.effects = effects;
    decoded.next_address = code->address + instruction_get_end(instruction);
    decoded.word_size = word_size;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder,
                     word_size == 8 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     word_size == 8 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    effects->written_flags = 1;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code->bytes.data + instruction->offset,
                                             instruction->size, &decoded.info, decoded.operands)))
        return;
    const ZydisAccessedFlags *flags = decoded.info.cpu_flags;
    effects->written_flags =
        flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined);

    if (decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP) {
        effects->target = read_operand(&decoded, 0);
    } else if (decoded.info.meta.category == ZYDIS_CATEGORY_COND_BR) {
        decode_condition(&decoded);
    } else if (decoded.info.mnemonic == ZYDIS_MNEMONIC_PUSH) {
        add_push(&decoded, read_operand(&decoded, 0));
    } else if (decoded.info.mnemonic != ZYDIS_MNEMONIC_CALL) {
        decode_data_effects(&decoded);
    } else if (instruction->flow == FLOW_NEXT) { /* the call only obtains the PC */
        const ExpressionId pc = make_address(effects, decoded.next_address);
        if (instruction->clobbers)
            add_assignment(effects, (unsigned)__builtin_ctzll(instruction->clobbers), pc);
        else
            add_push(&decoded, pc);
    }
}

void x86_64_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    decode_values(code, instruction, 8, effects);
}

void i386_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    decode_values(code, instruction, 4, effects);
}
