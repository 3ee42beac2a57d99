/* Decodes AArch64, by the encoding groups of the Arm Architecture Reference Manual, chapter C4. */
#include "aarch64.h"

constexpr uint32_t PUSH_ON_SHADOW_STACK = 0xf800865e;  /* str x30, [x18], #8 */
constexpr uint32_t POP_FROM_SHADOW_STACK = 0xf85f8e5e; /* ldr x30, [x18, #-8]! */
constexpr uint32_t PACM = 0xd50324ff; /* makes the next hint sign with its own address too */

constexpr uint32_t SHADOW_STACK_POINTER = 18;

static void sign_pointer(Instruction *instruction, uint32_t reg, bool with_key_b, bool with_pc)
{
    assign_register(instruction, OP_SIGN, reg, NO_REGISTER,
                    (with_key_b ? SIGNING_KEY_B : SIGNING_KEY_A) | (with_pc ? SIGNING_WITH_PC : 0));
}

/* Authenticating a pointer leaves the same value as stripping it. */
static void strip_pointer(Instruction *instruction, uint32_t reg)
{
    assign_register(instruction, OP_SIGN, reg, NO_REGISTER, 0);
}

/* pac*, aut* and xpac*, except those encoded as hints. */
static void decode_authentication(uint32_t word, Instruction *instruction)
{
    const uint32_t opcode = get_bits(word, 15, 10);
    const bool is_pauth_lr = get_bit(word, 15);
    const bool is_for_x17 = is_pauth_lr && get_bit(word, 11);
    const Register reg = is_for_x17 ? 17 : map_general_register(get_bits(word, 4, 0));
    if (opcode & 0x14)
        strip_pointer(instruction, reg);
    else
        sign_pointer(instruction, reg, get_bit(word, 10), is_pauth_lr);
}

static void decode_move_wide(uint32_t word, Instruction *instruction)
{
    enum {
        MOVN = 0,
        MOVZ = 2,
        MOVK = 3
    };
    const Register rd = map_general_register(get_bits(word, 4, 0));
    const uint32_t opcode = get_bits(word, 30, 29), shift = 16 * get_bits(word, 22, 21);
    const uint64_t value = (uint64_t)get_bits(word, 20, 5) << shift;
    if (value <= INT32_MAX && opcode == MOVZ)
        assign_register(instruction, OP_CONSTANT, rd, NO_REGISTER, (int64_t)value);
    else if (value <= INT32_MAX && opcode == MOVN && get_bit(word, 31))
        assign_register(instruction, OP_CONSTANT, rd, NO_REGISTER, (int64_t)~value);
    else if (value <= INT32_MAX && opcode == MOVK && shift == 16)
        assign_register(instruction, OP_CONSTANT_HIGH, rd, NO_REGISTER, (int64_t)value);
    else
        clobber_register(instruction, rd);
}

static void decode_immediate(uint32_t word, Instruction *instruction)
{
    const uint32_t rd = get_bits(word, 4, 0), rn = get_bits(word, 9, 5);
    switch (get_bits(word, 25, 23)) {
    case 2: { /* add, sub */
        const int64_t immediate = (int64_t)get_bits(word, 21, 10) << 12 * get_bit(word, 22);
        const uint32_t target = get_bit(word, 29) ? map_general_register(rd) : rd;
        if (get_bit(word, 31))
            assign_register(instruction, OP_ADD, target, rn,
                            get_bit(word, 30) ? -immediate : immediate);
        else
            clobber_register(instruction, target);
        break;
    }
    case 4: /* and, orr and eor can write sp; ands cannot */
        clobber_register(instruction, get_bits(word, 30, 29) == 3 ? map_general_register(rd) : rd);
        break;
    case 5:
        decode_move_wide(word, instruction);
        break;
    default:
        if ((word & 0xffc0001f) == 0xf380001f) /* autiasppc, autibsppc */
            strip_pointer(instruction, A64_LR);
        else
            clobber_register(instruction, map_general_register(rd));
    }
}

static void decode_register(uint32_t word, Instruction *instruction)
{
    const uint32_t rd = get_bits(word, 4, 0), rn = get_bits(word, 9, 5);
    const Register rm = map_general_register(get_bits(word, 20, 16));
    const bool is_extended_add_sub = (word & 0x1fe00000) == 0x0b200000;
    const bool is_64_bit_add_sub =
        is_extended_add_sub && get_bit(word, 31) && get_bits(word, 15, 10) == 0x18;
    const bool sets_only_flags = (word & 0x1fe00000) == 0x1a400000 ||
                                 ((word & 0x1fe00000) == 0x1a000000 && get_bits(word, 15, 10) != 0);
    const bool signs_pointer = (word & 0xffff0000) == 0xdac10000;

    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        assign_register(instruction, OP_ADD, map_general_register(rd), rm, 0);
    else if (is_64_bit_add_sub && get_bits(word, 30, 29) == 3 && rd == 31 && rn == A64_SP)
        add_register_operation(instruction, OP_COMPARE, NO_REGISTER, A64_SP, rm);
    else if (is_64_bit_add_sub && !get_bit(word, 29))
        add_register_operation(
            instruction, get_bit(word, 30) ? OP_SUBTRACT_REGISTER : OP_ADD_REGISTER, rd, rn, rm);
    else if (is_extended_add_sub && !get_bit(word, 29))
        clobber_register(instruction, rd);
    else if (signs_pointer)
        decode_authentication(word, instruction);
    else if (!sets_only_flags)
        clobber_register(instruction, map_general_register(rd));
}

/* `is_full_width`: the access covers all 64 bits that the callee must preserve. */
static void add_transfer(Instruction *instruction, bool is_load, bool is_full_width, Register reg,
                         uint32_t base, int64_t offset)
{
    if (!is_load)
        add_operation(instruction, OP_STORE, is_full_width ? reg : NO_REGISTER, base, offset);
    else if (is_full_width)
        assign_register(instruction, OP_LOAD, reg, base, offset);
    else
        clobber_register(instruction, reg);
}

static Register map_data_register(uint32_t word, uint32_t number)
{
    return get_bit(word, 26) ? map_vector_register(number) : map_general_register(number);
}

static void decode_pair(uint32_t word, Instruction *instruction)
{
    const uint32_t rn = get_bits(word, 9, 5), opcode = get_bits(word, 31, 30),
                   mode = get_bits(word, 24, 23);
    const Register first = map_data_register(word, get_bits(word, 4, 0));
    const Register second = map_data_register(word, get_bits(word, 14, 10));
    const bool is_load = get_bit(word, 22), is_vector = get_bit(word, 26);
    const int64_t size = is_vector ? 4 << opcode : opcode == 2 ? 8 : 4;
    const bool stores_tag = !is_vector && !is_load && opcode == 1;
    const int64_t immediate = sign_extend(get_bits(word, 21, 15), 7) * (stores_tag ? 16 : size);
    const int64_t offset = mode == 1 ? 0 : immediate;

    /* With write-back, no operation is left for the upper halves of two vectors. */
    if (!is_load && size == 16 && !(mode & 1))
        add_overwrite(instruction, rn, offset + 8, 24);
    /* A load into the base comes last. */
    if (first != rn)
        add_transfer(instruction, is_load, size >= 8, first, rn, offset);
    add_transfer(instruction, is_load, size >= 8, second, rn, offset + size);
    if (first == rn)
        add_transfer(instruction, is_load, size >= 8, first, rn, offset);
    if (mode & 1)
        add_operation(instruction, OP_ADD, rn, rn, immediate);
}

/* `scale` is the binary logarithm of the size. */
static void add_single_transfer(Instruction *instruction, bool is_load, uint32_t scale,
                                Register reg, uint32_t base, int64_t offset)
{
    add_transfer(instruction, is_load, scale >= 3, reg, base, offset);
    if (!is_load && scale == 4)
        add_overwrite(instruction, base, offset + 8, 8);
}

static void decode_single(uint32_t word, Instruction *instruction)
{
    const uint32_t rn = get_bits(word, 9, 5), opcode = get_bits(word, 23, 22);
    const Register rt = map_data_register(word, get_bits(word, 4, 0));
    const bool is_vector = get_bit(word, 26), is_load = is_vector ? opcode & 1 : opcode != 0;
    const uint32_t scale = is_vector && opcode >= 2 ? 4 : get_bits(word, 31, 30);
    const bool is_prefetch = !is_vector && scale == 3 && opcode == 2;
    const bool is_atomic = !get_bit(word, 24) && get_bit(word, 21) && get_bits(word, 11, 10) != 2;

    if ((word & 0xff200c00) == 0xf8200c00) { /* ldraa and ldrab, with write-back */
        clobber_register(instruction, rt);
        add_operation(instruction, OP_UNMODELLED, rn, NO_REGISTER, 0);
    } else if (is_atomic) {
        clobber_register(instruction, rt);
    } else if (is_prefetch) {
        return;
    } else if (get_bit(word, 24)) {
        add_single_transfer(instruction, is_load, scale, rt, rn,
                            (int64_t)get_bits(word, 21, 10) << scale);
    } else if (get_bit(word, 21)) { /* the offset is in a register */
        add_single_transfer(instruction, is_load, scale, rt, NO_REGISTER, 0);
    } else {
        const int64_t immediate = sign_extend(get_bits(word, 20, 12), 9);
        add_single_transfer(instruction, is_load, scale, rt, rn,
                            get_bits(word, 11, 10) == 1 ? 0 : immediate);
        if (get_bit(word, 10))
            add_operation(instruction, OP_ADD, rn, rn, immediate);
    }
}

static void decode_exclusive(uint32_t word, Instruction *instruction)
{
    const bool is_ordered = get_bit(word, 23), is_load = get_bit(word, 22),
               is_pair = get_bit(word, 21);
    const bool is_compare_and_swap = is_pair && (is_ordered || !get_bit(word, 31));
    if (is_compare_and_swap || (!is_load && !is_ordered)) {
        clobber_register(instruction, map_general_register(get_bits(word, 20, 16)));
    } else if (is_load) {
        clobber_register(instruction, map_general_register(get_bits(word, 4, 0)));
        if (is_pair)
            clobber_register(instruction, map_general_register(get_bits(word, 14, 10)));
    }
}

/* ld1 to ld4 and st1 to st4. Assembly saves d8 to d15 with these, four at a time. */
static void decode_structures(uint32_t word, Instruction *instruction)
{
    static const uint8_t register_counts[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    const uint32_t rn = get_bits(word, 9, 5), rm = get_bits(word, 20, 16);
    const bool is_one_lane = get_bit(word, 24);
    const uint32_t count = is_one_lane ? (get_bit(word, 13) << 1 | get_bit(word, 21)) + 1
                                       : register_counts[get_bits(word, 15, 12)];
    int64_t register_mask = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Register reg = map_vector_register((get_bits(word, 4, 0) + i) % 32);
        register_mask |= reg == NO_REGISTER ? 0 : 1 << (reg - A64_D8);
        if (get_bit(word, 22))
            clobber_register(instruction, reg);
    }
    if (register_mask)
        add_operation(instruction, OP_UNTRACKED_COPY, A64_D8, NO_REGISTER, register_mask);
    if (!get_bit(word, 22) && !is_one_lane)
        add_overwrite(instruction, rn, 0, count * (8U << get_bit(word, 30)));
    if (!get_bit(word, 23))
        return;
    if (rm == 31 && !is_one_lane)
        add_operation(instruction, OP_ADD, rn, rn, count * (8U << get_bit(word, 30)));
    else
        add_operation(instruction, OP_UNMODELLED, rn, NO_REGISTER, 0);
}

static void decode_memory(uint32_t word, Instruction *instruction)
{
    const uint32_t rn = get_bits(word, 9, 5);
    if (word == PUSH_ON_SHADOW_STACK) {
        add_operation(instruction, OP_ADD, SHADOW_REGISTER, A64_LR, 0);
        clobber_register(instruction, SHADOW_STACK_POINTER);
    } else if (word == POP_FROM_SHADOW_STACK) {
        add_operation(instruction, OP_ADD, A64_LR, SHADOW_REGISTER, 0);
        clobber_register(instruction, SHADOW_REGISTER);
        clobber_register(instruction, SHADOW_STACK_POINTER);
    } else if (get_bits(word, 29, 28) == 2) {
        decode_pair(word, instruction);
    } else if (get_bits(word, 29, 28) == 3) {
        decode_single(word, instruction);
    } else if ((word & 0x3f000000) == 0x08000000) {
        decode_exclusive(word, instruction);
    } else if ((word & 0xbe000000) == 0x0c000000) {
        decode_structures(word, instruction);
    } else if ((word & 0xff200400) == 0xd9200400) { /* stg and its variants, with write-back */
        add_operation(instruction, OP_ADD, rn, rn, sign_extend(get_bits(word, 20, 12), 9) * 16);
    } else if ((word & 0xffe00c00) == 0xd9600000 ||                                  /* ldg */
               ((word & 0x3f200c00) == 0x19000000 && get_bits(word, 23, 22) != 0)) { /* ldapur */
        clobber_register(instruction, map_general_register(get_bits(word, 4, 0)));
    } else if ((word & 0x3b200c00) == 0x19000400) { /* cpy and set; the latter only reads Rs */
        clobber_register(instruction, map_general_register(get_bits(word, 4, 0)));
        clobber_register(instruction, map_general_register(rn));
        if (get_bits(word, 23, 22) != 3)
            clobber_register(instruction, map_general_register(get_bits(word, 20, 16)));
    } else if ((word & 0x3b000000) == 0x18000000 && get_bits(word, 31, 30) != 3) { /* a literal */
        clobber_register(instruction, map_data_register(word, get_bits(word, 4, 0)));
    }
}

static void decode_vector(uint32_t word, Instruction *instruction)
{
    const uint32_t rd = get_bits(word, 4, 0), rn = get_bits(word, 9, 5);
    const bool is_conversion =
        (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000;
    const bool converts_to_vector = get_bits(word, 18, 17) == 1 || get_bits(word, 18, 16) == 7;
    const bool extracts_lane = (word & 0xbfe0ec00) == 0x0e002c00;
    const bool compares = (word & 0x5f203c00) == 0x1e202000 || (word & 0x5f200c00) == 0x1e200400;

    if ((word & 0xfffffc00) == 0x9e660000) /* fmov x, d */
        assign_register(instruction, OP_ADD, map_general_register(rd), map_vector_register(rn), 0);
    else if ((word & 0xfffffc00) == 0x9e670000) /* fmov d, x */
        assign_register(instruction, OP_ADD, map_vector_register(rd), map_general_register(rn), 0);
    else if ((is_conversion && !converts_to_vector) || extracts_lane)
        clobber_register(instruction, map_general_register(rd));
    else if (!compares)
        clobber_register(instruction, map_vector_register(rd));
}

/* A table of offsets ends in `add xN, xBase, xOffset; br xN`. */
static TargetKind classify_register_jump(const Code *code, uint32_t offset)
{
    Cursor cursor = make_code_cursor(code, offset - 4);
    return get_bits(cursor_read_u32(&cursor), 31, 24) == 0x8b ? TARGET_TABLE : TARGET_INDIRECT;
}

static void decode_hint(const Code *code, uint32_t word, Instruction *instruction)
{
    const uint32_t number = get_bits(word, 11, 5);
    if (number == 0) {
        instruction->flow = FLOW_PADDING;
    } else if (number >= 24 && number < 28) { /* paciaz, paciasp, pacibz, pacibsp */
        Cursor previous = make_code_cursor(code, instruction->offset - 4);
        sign_pointer(instruction, A64_LR, number & 2,
                     number & 1 && cursor_read_u32(&previous) == PACM);
    } else if (number == 7 || (number >= 28 && number < 32)) { /* xpaclri, autiaz to autibsp */
        strip_pointer(instruction, A64_LR);
    } else if (number == 8 || number == 10) { /* pacia1716, pacib1716 */
        sign_pointer(instruction, 17, number & 2, false);
    } else if (number == 12 || number == 14) { /* autia1716, autib1716 */
        strip_pointer(instruction, 17);
    } else if (number == 40) { /* chkfeat */
        clobber_register(instruction, 16);
    }
}

static void decode_control(const Code *code, uint32_t word, Instruction *instruction)
{
    const uint64_t address = code->address + instruction->offset;
    const uint64_t near_target = add_displacement(address, get_bits(word, 23, 5) << 2, 21);
    if (get_bits(word, 30, 26) == 0x05) {
        set_flow(instruction, get_bit(word, 31) ? FLOW_CALL : FLOW_JUMP, TARGET_DIRECT,
                 add_displacement(address, get_bits(word, 25, 0) << 2, 28));
    } else if (get_bits(word, 31, 24) == 0x54) {
        const uint32_t condition = get_bits(word, 3, 0);
        const Flow flow = condition == 0    ? FLOW_BRANCH_IF_EQUAL
                          : condition == 1  ? FLOW_BRANCH_IF_NOT_EQUAL
                          : condition >= 14 ? FLOW_JUMP
                                            : FLOW_BRANCH;
        set_flow(instruction, flow, TARGET_DIRECT, near_target);
    } else if (get_bits(word, 30, 25) == 0x1a) { /* cbz */
        set_flow(instruction, FLOW_BRANCH, TARGET_DIRECT, near_target);
    } else if (get_bits(word, 30, 25) == 0x1b) { /* tbz */
        set_flow(instruction, FLOW_BRANCH, TARGET_DIRECT,
                 add_displacement(address, get_bits(word, 18, 5) << 2, 16));
    } else if (get_bits(word, 30, 25) == 0x3a) { /* cb<cc> */
        set_flow(instruction, FLOW_BRANCH, TARGET_DIRECT,
                 add_displacement(address, get_bits(word, 13, 5) << 2, 11));
    } else if ((word & 0xfeff0000) == 0xd63f0000) {
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
    } else if ((word & 0xfeff0000) == 0xd61f0000) {
        set_flow(instruction, FLOW_JUMP, classify_register_jump(code, instruction->offset), 0);
    } else if (get_bits(word, 31, 25) == 0x6b || get_bits(word, 31, 24) == 0x55) {
        instruction->flow = FLOW_RETURN;
    } else if (get_bits(word, 31, 21) == 0x6a0) { /* svc */
        instruction->flow = FLOW_SYSTEM_CALL;
        clobber_register(instruction, 0);
    } else if (get_bits(word, 31, 24) == 0xd4) { /* brk, hlt */
        instruction->flow = FLOW_TRAP;
    } else if ((word & 0xfffff01f) == 0xd503201f) {
        decode_hint(code, word, instruction);
    } else if (get_bits(word, 31, 21) == 0x6a9) { /* mrs */
        clobber_register(instruction, map_general_register(get_bits(word, 4, 0)));
    } else if (get_bits(word, 31, 24) != 0xd5) {
        instruction->flow = FLOW_INVALID;
    }
}

void aarch64_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    if (!begin_instruction(code, offset, 4, instruction))
        return;
    Cursor cursor = make_code_cursor(code, offset);
    const uint32_t word = cursor_read_u32(&cursor);
    switch (get_bits(word, 28, 25)) {
    case 0x0: /* udf, SME */
        instruction->flow = word >> 16 == 0     ? FLOW_TRAP
                            : get_bit(word, 31) ? FLOW_NEXT
                                                : FLOW_INVALID;
        aarch64_decode_sme(word, instruction);
        break;
    case 0x1:
    case 0x3:
        instruction->flow = FLOW_INVALID;
        break;
    case 0x2:
        aarch64_decode_sve(word, instruction);
        break;
    case 0x8:
    case 0x9:
        decode_immediate(word, instruction);
        break;
    case 0xa:
    case 0xb:
        decode_control(code, word, instruction);
        break;
    case 0x5:
    case 0xd:
        decode_register(word, instruction);
        break;
    case 0x7:
    case 0xf:
        decode_vector(word, instruction);
        break;
    default:
        decode_memory(word, instruction);
    }
}

RegisterSet aarch64_read_inputs(const Code *code, const Instruction *instruction)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    const uint32_t word = (uint32_t)cursor_read_uint(&cursor, 4);
    const bool has_two_sources = (word & 0x1e000000) == 0x0a000000 || /* add, sub, logical */
                                 (word & 0x1f000000) == 0x1b000000;   /* multiply */
    const bool has_one_source =
        (word & 0x1f800000) == 0x11000000 || /* add, sub with an immediate */
        (word & 0x3a000000) == 0x38000000;   /* loads and stores */
    const RegisterSet first = REGISTER_BIT(map_general_register(get_bits(word, 9, 5)));
    const RegisterSet second = REGISTER_BIT(map_general_register(get_bits(word, 20, 16)));
    return (has_two_sources  ? first | second
            : has_one_source ? first
                             : 0) &
           ~REGISTER_BIT(NO_REGISTER);
}
