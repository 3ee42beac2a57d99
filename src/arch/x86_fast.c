/*
 * The x86-64 instructions that make up nearly all compiled code, decoded from two tables. The rest
 * go to Zydis, which is several times slower. A unit test checks that both produce the same result.
 */
#include "x86.h"

/* What an opcode does with its operands. E is the ModRM operand, G the register one. */
typedef enum {
    UNSUPPORTED, /* decoded by Zydis */
    PREFIX,

    /* Without a ModRM byte */
    NO_EFFECT,
    WRITES_RAX,
    WRITES_RDX,
    ADD_SUB_RAX,
    PUSH,
    POP,
    PUSH_IMMEDIATE,
    MOVE_IMMEDIATE,
    WRITES_OPCODE_REGISTER,
    NOP,
    LEAVE,
    RETURN,
    TRAP,
    BRANCH,
    JUMP,
    CALL,

    /* With a ModRM byte */
    READS,
    WRITES_E,
    WRITES_G,
    ADD_SUB_INTO_E,
    ADD_SUB_INTO_G,
    COMPARE,
    MOVE_INTO_E,
    MOVE_INTO_G,
    MOVE_IMMEDIATE_INTO_E,
    LOAD_ADDRESS,
    GROUP_1,
    GROUP_3,
    GROUP_5,
    LONG_NOP,
    VECTOR,
    VECTOR_STORE,
} OpcodeForm;

enum {
    IMM_8 = 1 << 0,
    IMM_32 = 1 << 2, /* 16 bits after an operand-size prefix */
    BYTE = 1 << 3,   /* the destination operand is a byte */
};

/* Which of the prefixes that select a vector instruction are valid. */
enum {
    P_NONE = 1 << 4,
    P_66 = 1 << 5,
    P_F3 = 1 << 6,
    P_F2 = 1 << 7
};
enum {
    PACKED = P_NONE | P_66,
    ANY = PACKED | P_F3 | P_F2
};

typedef struct {
    uint8_t form, flags;
} Opcode;

/* The six opcodes of one of add, or, adc, sbb, and, sub and xor. */
#define ARITHMETIC(first, into_e, into_g, into_rax)                                                \
    [first] = {WRITES_E, BYTE}, {into_e, 0}, {WRITES_G, BYTE}, {into_g, 0}, {WRITES_RAX, IMM_8},   \
    {                                                                                              \
        into_rax, IMM_32                                                                           \
    }
#define LOGIC(first) ARITHMETIC(first, WRITES_E, WRITES_G, WRITES_RAX)
#define ADD_SUB(first) ARITHMETIC(first, ADD_SUB_INTO_E, ADD_SUB_INTO_G, ADD_SUB_RAX)

/* clang-format off */
static const Opcode one_byte[256] = {
    ADD_SUB(0x00), LOGIC(0x08), LOGIC(0x10), LOGIC(0x18), LOGIC(0x20), ADD_SUB(0x28), LOGIC(0x30),
    [0x2e] = {PREFIX, 0},
    [0x38] = {READS, 0}, {COMPARE, 0}, {READS, 0}, {COMPARE, 0}, {NO_EFFECT, IMM_8}, {NO_EFFECT, IMM_32},
    [0x3e] = {PREFIX, 0},
    [0x50 ... 0x57] = {PUSH, 0},
    [0x58 ... 0x5f] = {POP, 0},
    [0x63] = {WRITES_G, 0}, {PREFIX, 0}, {PREFIX, 0}, {PREFIX, 0},
    [0x68] = {PUSH_IMMEDIATE, IMM_32}, {WRITES_G, IMM_32}, {PUSH_IMMEDIATE, IMM_8}, {WRITES_G, IMM_8},
    [0x70 ... 0x7f] = {BRANCH, IMM_8},
    [0x80] = {GROUP_1, BYTE | IMM_8}, {GROUP_1, IMM_32},
    [0x83] = {GROUP_1, IMM_8}, {READS, 0}, {READS, 0},
    [0x88] = {MOVE_INTO_E, BYTE}, {MOVE_INTO_E, 0}, {WRITES_G, BYTE}, {MOVE_INTO_G, 0},
    [0x8d] = {LOAD_ADDRESS, 0},
    [0x90] = {NOP, 0},
    [0x98] = {WRITES_RAX, 0}, {WRITES_RDX, 0},
    [0xa8] = {NO_EFFECT, IMM_8}, {NO_EFFECT, IMM_32},
    [0xb0 ... 0xb7] = {WRITES_OPCODE_REGISTER, BYTE | IMM_8},
    [0xb8 ... 0xbf] = {MOVE_IMMEDIATE, IMM_32},
    [0xc0] = {WRITES_E, BYTE | IMM_8}, {WRITES_E, IMM_8},
    [0xc3] = {RETURN, 0},
    [0xc6] = {MOVE_IMMEDIATE_INTO_E, BYTE | IMM_8}, {MOVE_IMMEDIATE_INTO_E, IMM_32},
    [0xc9] = {LEAVE, 0},
    [0xcc] = {TRAP, 0},
    [0xd0] = {WRITES_E, BYTE}, {WRITES_E, 0}, {WRITES_E, BYTE}, {WRITES_E, 0},
    [0xe8] = {CALL, IMM_32}, {JUMP, IMM_32},
    [0xeb] = {JUMP, IMM_8},
    [0xf2] = {PREFIX, 0}, {PREFIX, 0},
    [0xf6] = {GROUP_3, BYTE}, {GROUP_3, 0},
    [0xfe] = {GROUP_5, BYTE}, {GROUP_5, 0},
};

static const Opcode two_byte[256] = {
    [0x0b] = {TRAP, 0},
    [0x10] = {VECTOR, ANY}, {VECTOR_STORE, ANY},
    [0x14 ... 0x15] = {VECTOR, PACKED},
    [0x16] = {VECTOR, P_NONE},
    [0x1f] = {LONG_NOP, 0},
    [0x28] = {VECTOR, PACKED}, {VECTOR_STORE, PACKED},
    [0x2a] = {VECTOR, ANY},
    [0x2e ... 0x2f] = {VECTOR, PACKED},
    [0x40 ... 0x4f] = {WRITES_G, 0},
    [0x51] = {VECTOR, ANY},
    [0x54 ... 0x57] = {VECTOR, PACKED},
    [0x58 ... 0x5a] = {VECTOR, ANY},
    [0x5c ... 0x5f] = {VECTOR, ANY},
    [0x60 ... 0x6b] = {VECTOR, PACKED},
    [0x6c ... 0x6d] = {VECTOR, P_66},
    [0x6e] = {VECTOR, PACKED}, {VECTOR, PACKED | P_F3}, {VECTOR, ANY | IMM_8},
    [0x74 ... 0x76] = {VECTOR, PACKED},
    [0x7e] = {VECTOR, P_F3}, {VECTOR_STORE, PACKED | P_F3},
    [0x80 ... 0x8f] = {BRANCH, IMM_32},
    [0x90 ... 0x9f] = {WRITES_E, BYTE},
    [0xa3] = {READS, 0},
    [0xaf] = {WRITES_G, 0},
    [0xb6 ... 0xb7] = {WRITES_G, 0},
    [0xbe ... 0xbf] = {WRITES_G, 0},
    [0xc6] = {VECTOR, PACKED | IMM_8},
    [0xc8 ... 0xcf] = {WRITES_OPCODE_REGISTER, 0},
    [0xd1 ... 0xd5] = {VECTOR, PACKED},
    [0xd6] = {VECTOR_STORE, P_66},
    [0xd8 ... 0xe5] = {VECTOR, PACKED},
    [0xe8 ... 0xef] = {VECTOR, PACKED},
    [0xf1 ... 0xf6] = {VECTOR, PACKED},
    [0xf8 ... 0xfe] = {VECTOR, PACKED},
};
/* clang-format on */

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};

constexpr int MAX_PREFIXES = 2;
/* Bytes that may be read per instruction: prefixes, REX, opcode, ModRM, SIB, displacement and
 * immediate. */
constexpr int MAX_READ_SIZE = 24;
constexpr int MAX_INSTRUCTION_LENGTH = 15;

typedef struct {
    const uint8_t *position;
    unsigned rex;      /* 0 if there is none */
    unsigned selector; /* P_66, P_F3 or P_F2; 0 if there is none */
    bool is_thread_local;
    bool is_16_bit;
    unsigned opcode, flags;
    int64_t immediate;

    unsigned g, e;  /* encoded register numbers */
    bool is_memory; /* E is a memory operand */
    Register base;  /* NO_REGISTER unless E is at a constant offset from a register */
    bool is_indexed, is_rip_relative, is_absolute;
    int32_t displacement;
} Fields;

#define INLINE [[gnu::always_inline]] static inline

INLINE int32_t peek_32(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return (int32_t)le32toh(value);
}

/* Returns false for an unsupported combination of prefixes. */
INLINE bool read_prefixes(Fields *fields)
{
    for (unsigned count = 0; one_byte[*fields->position].form == PREFIX; count++) {
        const unsigned prefix = *fields->position++;
        const unsigned selector = prefix == 0x66   ? P_66
                                  : prefix == 0xf3 ? P_F3
                                  : prefix == 0xf2 ? P_F2
                                                   : 0;
        if (count == MAX_PREFIXES || (selector && fields->selector && selector != fields->selector))
            return false;
        fields->selector |= selector;
        fields->is_thread_local |= prefix == 0x64 || prefix == 0x65;
    }
    return true;
}

INLINE void read_modrm(Fields *fields)
{
    const unsigned modrm = *fields->position++;
    unsigned low = modrm & 7;
    fields->g = (modrm >> 3 & 7) | (fields->rex & REX_R) << 1;
    fields->is_memory = modrm < 0xc0;
    fields->base = NO_REGISTER;
    const bool has_sib = fields->is_memory && low == 4;
    if (has_sib) {
        const unsigned sib = *fields->position++;
        low = sib & 7;
        fields->is_indexed = ((sib & 0x38) | (fields->rex & REX_X)) != 0x20;
    }
    fields->e = low | (fields->rex & REX_B) << 3;
    if (!fields->is_memory)
        return;

    const bool has_no_base = modrm < 0x40 && low == 5;
    if (has_no_base || modrm >= 0x80) {
        fields->displacement = peek_32(fields->position);
        fields->position += 4;
    } else if (modrm >= 0x40) {
        fields->displacement = (int32_t)sign_extend(*fields->position++, 8);
    }
    fields->is_rip_relative = has_no_base & !has_sib;
    fields->is_absolute = has_no_base & has_sib;
    if (!(has_no_base | fields->is_indexed | fields->is_thread_local))
        fields->base = x86_map_register(fields->e);
}

INLINE bool is_wide(const Fields *fields)
{
    return fields->rex & REX_W && !(fields->flags & BYTE);
}

INLINE void read_immediate(Fields *fields, unsigned flags)
{
    const int32_t wide = peek_32(fields->position);
    fields->immediate = flags & IMM_8 ? (int8_t)wide : wide;
    fields->position += (flags & IMM_8) + ((flags & IMM_32) >> fields->is_16_bit);
}

/* Without a REX prefix, byte registers 4 to 7 are ah, ch, dh and bh. */
INLINE RegisterSet get_register_writes(const Fields *fields, unsigned encoded)
{
    const bool is_legacy_byte = !!(fields->flags & BYTE) & !fields->rex;
    return REGISTER_BIT(x86_map_register(is_legacy_byte ? encoded & 3 : encoded));
}

INLINE RegisterSet get_e_writes(const Fields *fields)
{
    return fields->is_memory ? 0 : get_register_writes(fields, fields->e);
}

INLINE unsigned get_opcode_register(const Fields *fields)
{
    return (fields->opcode & 7) | (fields->rex & REX_B) << 3;
}

INLINE void describe_constant(const Fields *fields, unsigned encoded, uint64_t value,
                              Instruction *instruction)
{
    if (value <= INT32_MAX && !(fields->flags & BYTE) && !fields->is_16_bit)
        add_operation(instruction, OP_CONSTANT, x86_map_register(encoded), NO_REGISTER,
                      (int64_t)value);
    else
        instruction->clobbers = get_register_writes(fields, encoded);
}

INLINE void describe_move_immediate(Fields *fields, Instruction *instruction)
{
    uint64_t value = (uint32_t)fields->immediate;
    if (fields->rex & REX_W) {
        value |= (uint64_t)peek_32(fields->position) << 32;
        fields->position += 4;
    }
    describe_constant(fields, get_opcode_register(fields), value, instruction);
}

INLINE void describe_add_sub(const Fields *fields, unsigned destination, unsigned source,
                             Instruction *instruction)
{
    if (x86_map_register(destination) == RSP && is_wide(fields) && !fields->is_memory)
        add_register_operation(instruction,
                               fields->opcode & 8 ? OP_SUBTRACT_REGISTER : OP_ADD_REGISTER, RSP,
                               RSP, x86_map_register(source));
    else
        instruction->clobbers = get_register_writes(fields, destination);
}

INLINE void describe_immediate_add_sub(const Fields *fields, unsigned destination, bool subtracts,
                                       Instruction *instruction)
{
    if (is_wide(fields))
        add_operation(instruction, OP_ADD, x86_map_register(destination),
                      x86_map_register(destination),
                      subtracts ? -fields->immediate : fields->immediate);
    else
        instruction->clobbers = get_register_writes(fields, destination);
}

INLINE void describe_move_into_e(const Fields *fields, Instruction *instruction)
{
    const Register source = is_wide(fields) ? x86_map_register(fields->g) : NO_REGISTER;
    if (fields->base != NO_REGISTER)
        add_operation(instruction, OP_STORE, source, fields->base, fields->displacement);
    else if (source == NO_REGISTER)
        instruction->clobbers = get_e_writes(fields);
    else if (fields->is_memory)
        add_operation(instruction, OP_STORE, source, NO_REGISTER, 0);
    else
        add_operation(instruction, OP_ADD, x86_map_register(fields->e), source, 0);
}

INLINE void describe_move_into_g(const Fields *fields, Instruction *instruction)
{
    const Register target = x86_map_register(fields->g);
    if (!is_wide(fields))
        instruction->clobbers = REGISTER_BIT(target);
    else if (fields->is_memory)
        add_operation(instruction, OP_LOAD, target, fields->base,
                      fields->base == NO_REGISTER ? 0 : fields->displacement);
    else
        add_operation(instruction, OP_ADD, target, x86_map_register(fields->e), 0);
}

INLINE void describe_compare(const Fields *fields, Instruction *instruction)
{
    const Register g = x86_map_register(fields->g), e = x86_map_register(fields->e);
    if ((g == RSP || e == RSP) && is_wide(fields) && !fields->is_memory)
        add_register_operation(instruction, OP_COMPARE, NO_REGISTER, RSP, g == RSP ? e : g);
}

INLINE unsigned get_vector_store_size(const Fields *fields)
{
    if (fields->opcode == 0x11 && fields->selector & (P_F3 | P_F2)) /* movss, movsd */
        return fields->selector == P_F3 ? 4 : 8;
    const bool is_movq = fields->opcode == 0xd6 || (fields->opcode == 0x7f && !fields->selector);
    return is_movq ? 8 : 16;
}

/* test, test, not, neg, mul, imul, div, idiv */
INLINE void describe_group_3(Fields *fields, Instruction *instruction)
{
    const bool is_byte = fields->flags & BYTE;
    if ((fields->g & 7) < 2)
        read_immediate(fields, is_byte ? IMM_8 : IMM_32);
    else if ((fields->g & 7) < 4)
        instruction->clobbers = get_e_writes(fields);
    else
        instruction->clobbers = REGISTER_BIT(RAX) | (is_byte ? 0 : REGISTER_BIT(RDX));
}

/* inc, dec, call, far call, jmp, far jmp, push. `end` is the address of the next instruction. */
INLINE bool describe_group_5(const Code *code, const Fields *fields, uint64_t end,
                             Instruction *instruction)
{
    enum {
        CALL_E = 2,
        JUMP_E = 4,
        PUSH_E = 6
    };
    const unsigned operation = fields->g & 7;
    if (operation < CALL_E) {
        instruction->clobbers = get_e_writes(fields);
        return true;
    }
    if ((fields->flags & BYTE) | (operation & 1) | fields->selector | fields->is_absolute |
        fields->is_thread_local)
        return false;
    const Flow flow = operation == CALL_E ? FLOW_CALL : FLOW_JUMP;
    if (operation == PUSH_E && fields->base != NO_REGISTER) {
        add_operation(instruction, OP_LOAD, SCRATCH_REGISTER, fields->base, fields->displacement);
        x86_add_push(instruction, SCRATCH_REGISTER, 8);
    } else if (operation == PUSH_E) {
        x86_add_push(instruction, fields->is_memory ? NO_REGISTER : x86_map_register(fields->e), 8);
    } else if (fields->is_rip_relative) {
        set_flow(instruction, flow, TARGET_SLOT, end + (uint64_t)fields->displacement);
    } else if (operation == JUMP_E && !fields->is_memory) {
        set_flow(instruction, flow, x86_classify_register_jump(code, instruction->offset), 0);
    } else {
        set_flow(instruction, flow,
                 operation == JUMP_E && fields->is_indexed ? TARGET_TABLE : TARGET_INDIRECT, 0);
    }
    return true;
}

INLINE bool describe_with_modrm(const Code *code, OpcodeForm form, Fields *fields, uint64_t end,
                                Instruction *instruction)
{
    enum {
        ADD = 0,
        AND = 4,
        SUB = 5,
        CMP = 7
    };
    switch (form) {
    case WRITES_E:
        instruction->clobbers = get_e_writes(fields);
        return true;
    case WRITES_G:
        instruction->clobbers = get_register_writes(fields, fields->g);
        return true;
    case ADD_SUB_INTO_E:
        if (!fields->is_memory)
            describe_add_sub(fields, fields->e, fields->g, instruction);
        return true;
    case ADD_SUB_INTO_G:
        describe_add_sub(fields, fields->g, fields->e, instruction);
        return true;
    case COMPARE:
        describe_compare(fields, instruction);
        return true;
    case MOVE_INTO_E:
        describe_move_into_e(fields, instruction);
        return true;
    case MOVE_INTO_G:
        describe_move_into_g(fields, instruction);
        return true;
    case MOVE_IMMEDIATE_INTO_E:
        if (!fields->is_memory)
            describe_constant(fields, fields->e, (uint64_t)fields->immediate, instruction);
        else if (fields->base != NO_REGISTER)
            add_operation(instruction, OP_STORE, NO_REGISTER, fields->base, fields->displacement);
        return (fields->g & 7) == 0;
    case LOAD_ADDRESS:
        if (is_wide(fields) && fields->base != NO_REGISTER)
            add_operation(instruction, OP_ADD, x86_map_register(fields->g), fields->base,
                          fields->displacement);
        else
            instruction->clobbers = get_register_writes(fields, fields->g);
        return fields->is_memory & !fields->is_thread_local;
    case GROUP_1:
        if (!fields->is_memory && ((fields->g & 7) == ADD || (fields->g & 7) == SUB))
            describe_immediate_add_sub(fields, fields->e, (fields->g & 7) == SUB, instruction);
        else if ((fields->g & 7) == AND && !fields->is_memory && is_wide(fields) &&
                 x86_map_register(fields->e) == RSP)
            add_operation(instruction, OP_ALIGN, RSP, RSP, fields->immediate);
        else if ((fields->g & 7) != CMP)
            instruction->clobbers = get_e_writes(fields);
        return true;
    case GROUP_3:
        describe_group_3(fields, instruction);
        return true;
    case GROUP_5:
        return describe_group_5(code, fields, end, instruction);
    case LONG_NOP:
        instruction->flow = FLOW_PADDING;
        return true;
    case VECTOR_STORE:
        add_overwrite(instruction, fields->base, fields->displacement,
                      get_vector_store_size(fields));
        [[fallthrough]];
    case VECTOR:
        return fields->flags & (fields->selector ? fields->selector : P_NONE);
    default:
        return true;
    }
}

INLINE Flow get_branch_flow(unsigned opcode)
{
    const unsigned condition = opcode & 15;
    return condition == 4   ? FLOW_BRANCH_IF_EQUAL
           : condition == 5 ? FLOW_BRANCH_IF_NOT_EQUAL
                            : FLOW_BRANCH;
}

INLINE bool describe_without_modrm(OpcodeForm form, Fields *fields, uint64_t end,
                                   Instruction *instruction)
{
    const uint64_t target = end + (uint64_t)fields->immediate;
    switch (form) {
    case NO_EFFECT:
        return true;
    case WRITES_RAX:
    case WRITES_RDX:
        instruction->clobbers = REGISTER_BIT(form == WRITES_RAX ? RAX : RDX);
        return true;
    case ADD_SUB_RAX:
        describe_immediate_add_sub(fields, 0, fields->opcode & 8, instruction);
        return true;
    case MOVE_IMMEDIATE:
        describe_move_immediate(fields, instruction);
        return true;
    case WRITES_OPCODE_REGISTER:
        instruction->clobbers = get_register_writes(fields, get_opcode_register(fields));
        return true;
    case NOP:
        instruction->flow = FLOW_PADDING;
        return !(fields->rex & REX_B) & (fields->selector != P_F3);
    case PUSH:
        x86_add_push(instruction, x86_map_register(get_opcode_register(fields)), 8);
        break;
    case PUSH_IMMEDIATE:
        x86_add_push(instruction, NO_REGISTER, 8);
        break;
    case POP:
        x86_add_pop(instruction, x86_map_register(get_opcode_register(fields)), 8);
        break;
    case LEAVE:
        x86_add_leave(instruction, 8);
        break;
    case RETURN:
    case TRAP:
        instruction->flow = form == RETURN ? FLOW_RETURN : FLOW_TRAP;
        break;
    case BRANCH:
        set_flow(instruction, get_branch_flow(fields->opcode), TARGET_DIRECT, target);
        break;
    case JUMP:
    case CALL:
        set_flow(instruction, form == JUMP ? FLOW_JUMP : FLOW_CALL, TARGET_DIRECT, target);
        break;
    default:
        return false;
    }
    return fields->selector != P_66;
}

/* Decodes what follows the opcode. */
INLINE bool decode_operands(OpcodeForm form, const Code *code, const uint8_t *start, Fields *fields,
                            Instruction *instruction)
{
    if (form >= READS)
        read_modrm(fields);
    if (form != MOVE_INTO_E && form != MOVE_INTO_G && form != LOAD_ADDRESS)
        read_immediate(fields, fields->flags);
    const uint64_t end = code->address + instruction->offset + (uint64_t)(fields->position - start);
    const bool is_common = form >= READS ? describe_with_modrm(code, form, fields, end, instruction)
                                         : describe_without_modrm(form, fields, end, instruction);
    instruction->size = (uint8_t)(fields->position - start);
    return is_common;
}

/* At least MAX_READ_SIZE bytes must be readable at `start`. */
INLINE bool decode_after_prefixes(const Code *code, const uint8_t *start, Fields *fields,
                                  Instruction *instruction)
{
    /* Both bytes are read at once, so that a branch misprediction on the form resolves sooner. */
    const unsigned first_bytes = (unsigned)peek_32(fields->position),
                   has_rex = (first_bytes & 0xf0) == 0x40;
    fields->rex = first_bytes & 0xff & -has_rex;
    fields->opcode = (has_rex ? first_bytes >> 8 : first_bytes) & 0xff;
    fields->position += has_rex + 1;
    fields->is_16_bit = (fields->selector | (fields->rex & REX_W)) == P_66;

    Opcode opcode = one_byte[fields->opcode];
    if (fields->opcode == 0x0f)
        opcode = two_byte[fields->opcode = *fields->position++];
    fields->flags = opcode.flags;

    /* Frequent forms are specialized, so that each reads only the fields that it needs. */
#define SPECIALIZE(form)                                                                           \
    case form:                                                                                     \
        return decode_operands(form, code, start, fields, instruction)
    switch (opcode.form) {
        SPECIALIZE(MOVE_INTO_E);
        SPECIALIZE(MOVE_INTO_G);
        SPECIALIZE(MOVE_IMMEDIATE);
        SPECIALIZE(MOVE_IMMEDIATE_INTO_E);
        SPECIALIZE(LOAD_ADDRESS);
        SPECIALIZE(READS);
        SPECIALIZE(WRITES_E);
        SPECIALIZE(WRITES_G);
        SPECIALIZE(COMPARE);
        SPECIALIZE(GROUP_1);
        SPECIALIZE(VECTOR);
        SPECIALIZE(VECTOR_STORE);
        SPECIALIZE(PUSH);
        SPECIALIZE(POP);
        SPECIALIZE(BRANCH);
        SPECIALIZE(JUMP);
        SPECIALIZE(CALL);
        SPECIALIZE(RETURN);
        SPECIALIZE(NOP);
        SPECIALIZE(LONG_NOP);
    default:
        return decode_operands(opcode.form, code, start, fields, instruction);
    }
}

bool x86_64_decode_common(const Code *code, uint32_t offset, Instruction *instruction)
{
    const size_t readable = code->bytes.size + code->readable_padding - offset;
    const uint8_t *start = code->bytes.data + offset;
    uint8_t last_bytes[MAX_READ_SIZE] = {};
    if (readable < MAX_READ_SIZE)
        start = memcpy(last_bytes, start, readable);
    begin_instruction(code, offset, 1, instruction);
    Fields fields = {.position = start};
    return read_prefixes(&fields) && decode_after_prefixes(code, start, &fields, instruction) &&
           instruction->size <= MAX_INSTRUCTION_LENGTH &&
           instruction->size <= code->bytes.size - offset;
}

[[gnu::noinline]] void x86_64_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    if (x86_64_decode_common(code, offset, instruction))
        return;
    if (!begin_instruction(code, offset, sizeof endbr64, instruction) ||
        memcmp(code->bytes.data + offset, endbr64, sizeof endbr64) != 0)
        x86_64_decode_zydis(code, offset, instruction);
}

/* Assumes no prefix, which halves the work. A prefixed instruction falls back to x86_64_decode. */
Instruction *x86_64_decode_block(const Code *code, uint8_t *byte_flags, uint32_t start,
                                 Instruction *first, const Instruction *end)
{
    const uint8_t *const bytes = code->bytes.data;
    const size_t size = code->bytes.size, readable = size + code->readable_padding;
    const size_t fast_path_end = readable < MAX_READ_SIZE ? 0 : readable - MAX_READ_SIZE;
    size_t offset = start;
    for (Instruction *instruction = first;; instruction++) {
        byte_flags[offset] |= CODE_BYTE_INSTRUCTION;
        begin_instruction_unchecked((uint32_t)offset, 1, instruction);
        if (offset >= fast_path_end ||
            !decode_after_prefixes(code, bytes + offset, &(Fields){.position = bytes + offset},
                                   instruction) ||
            offset + instruction->size > size)
            x86_64_decode(code, (uint32_t)offset, instruction);
        offset += instruction->size;
        if (instruction->flow >= FLOW_CALL || instruction + 1 == end ||
            byte_flags[offset] & ~CODE_BYTE_LABEL)
            return instruction + 1;
    }
}

/* x86_64_decode_common emits no operations for 32-bit arithmetic, which x32 uses for addresses. */
void x32_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    if (!x86_64_decode_common(code, offset, instruction) ||
        (instruction->flow == FLOW_NEXT && instruction->operation_count == 0))
        x32_decode_zydis(code, offset, instruction);
}
