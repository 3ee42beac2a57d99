/* What z/Architecture instructions write, by the opcodes of the Principles of Operation. */
#include "s390x.h"

#include <string.h>

/* Whether `opcode` is one of the bytes of the string literal `list`. */
#define IS_ONE_OF(opcode, list) (memchr(list, (int)(opcode), sizeof(list) - 1) != nullptr)

/* `index` counts nibbles from the start of the instruction. */
static Register get_nibble(uint64_t code, unsigned index)
{
    return (Register)(code >> (44 - 4 * index) & 15);
}

static uint32_t get_byte(uint64_t code, unsigned index)
{
    return code >> (40 - 8 * index) & 0xff;
}

static Register map_float_register(uint32_t number)
{
    return (Register)(S390X_F0 + number % 16);
}

static void clobber_register(Instruction *instruction, Register reg)
{
    instruction->clobbers |= REGISTER_BIT(reg);
}

static void clobber_pair(Instruction *instruction, Register reg)
{
    instruction->clobbers |= REGISTER_BIT(reg) | REGISTER_BIT(reg | 1);
}

/* Returns the registers from `first` to `last`, wrapping around after 15. */
static RegisterSet get_register_range(Register first, Register last)
{
    const RegisterSet from = 0x10000 - REGISTER_BIT(first), to = REGISTER_BIT(last + 1) - 1;
    return first <= last ? from & to : from | to;
}

/* Addresses */

typedef struct {
    Register base, index; /* 0 for none */
    int32_t offset;
} Address;

static Address decode_short_address(uint64_t code)
{
    return (Address){get_nibble(code, 4), get_nibble(code, 3), (int32_t)(code >> 16 & 0xfff)};
}

static Address decode_long_address(uint64_t code)
{
    Address address = decode_short_address(code);
    address.offset += (int32_t)sign_extend(get_byte(code, 4), 8) * 0x1000;
    return address;
}

/* `kind` is OP_LOAD, OP_STORE, or OP_ADD for the address itself. */
static void add_address_operation(Instruction *instruction, OperationKind kind, Register reg,
                                  Address address)
{
    Register base = address.base ? address.base : address.index ? address.index : NO_REGISTER;
    if (address.base && address.index) {
        const bool swaps = address.index == S390X_SP;
        add_register_operation(instruction, OP_ADD_REGISTER, SCRATCH_REGISTER,
                               swaps ? address.index : address.base,
                               swaps ? address.base : address.index);
        base = SCRATCH_REGISTER;
    }
    add_operation(instruction, kind == OP_ADD && base == NO_REGISTER ? OP_CONSTANT : kind, reg,
                  base, address.offset);
}

/* The bytes of a vector store from `start` up to `end`. An indexed address is not tracked. */
static void add_vector_overwrite(Instruction *instruction, Address address, unsigned start,
                                 unsigned end)
{
    if (address.base && !address.index)
        add_overwrite(instruction, address.base, (int64_t)address.offset + start, end - start);
}

/* stmg and lmg. */
static void transfer_register_range(Instruction *instruction, OperationKind kind, uint64_t code)
{
    const Register first = get_nibble(code, 2), last = get_nibble(code, 3);
    Address address = decode_long_address(code);
    address.index = 0;
    add_address_operation(instruction, OP_ADD, SCRATCH_REGISTER, address);
    if (first <= last) {
        add_operation(instruction, kind, NO_REGISTER, SCRATCH_REGISTER,
                      (int64_t)get_register_range(first, last));
    } else {
        add_operation(instruction, OP_UNTRACKED_COPY, 0, NO_REGISTER,
                      (int64_t)get_register_range(first, last));
        if (kind == OP_LOAD_SET)
            add_operation(instruction, OP_UNMODELLED, S390X_SP, NO_REGISTER, 0);
        if (kind == OP_LOAD_SET)
            instruction->clobbers |= get_register_range(first, last) & ~REGISTER_BIT(S390X_SP);
    }
}

/* Opcodes of one byte */

static void add_one_byte_opcode(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 0);
    const Register first = get_nibble(code, 2), second = get_nibble(code, 3);
    if ((opcode == 0x12 || opcode == 0x18) && first == second)
        return; /* ltr only tests, and lr marks a request to Valgrind */

    if (opcode == 0x41) { /* la */
        add_address_operation(instruction, OP_ADD, first, decode_short_address(code));
    } else if (opcode == 0x60 || opcode == 0x68) { /* std, ld */
        add_address_operation(instruction, opcode == 0x60 ? OP_STORE : OP_LOAD,
                              map_float_register(first), decode_short_address(code));
    } else if (IS_ONE_OF(opcode, "\x40\x42\x4e\x50\x70")) { /* narrower stores */
        add_address_operation(instruction, OP_STORE, NO_REGISTER, decode_short_address(code));
    } else if (opcode == 0x28) { /* ldr */
        add_operation(instruction, OP_ADD, map_float_register(first), map_float_register(second),
                      0);
    } else if (opcode == 0x98) { /* lm */
        instruction->clobbers |= get_register_range(first, second);
    } else if (opcode == 0xd0 || opcode == 0xdd || opcode == 0xdf) { /* trtr, trt, edmk */
        instruction->clobbers |= get_register_range(1, 2);
    } else if (IS_ONE_OF(opcode, "\x0e\x0f\xa8\xa9\xee\xef")) { /* long moves and comparisons */
        clobber_pair(instruction, first);
        clobber_pair(instruction, second);
    } else if (IS_ONE_OF(opcode, "\x1c\x1d\x5c\x5d\x8c\x8d\x8e\x8f\xbb")) {
        clobber_pair(instruction, first);
    } else if (opcode >= 0xc0 || opcode >> 4 == 9 ||
               IS_ONE_OF(opcode,
                         "\x01\x04\x07\x15\x19\x29\x39\x44\x47\x49\x55\x59\x69\x79\xaf\xbd\xbe")) {
        return; /* they compare, branch, or work on memory */
    } else if (opcode >> 5 == 1 || (opcode >> 5 == 3 && opcode != 0x71)) {
        clobber_register(instruction, map_float_register(first));
    } else {
        clobber_register(instruction, first);
    }
}

/* Opcodes that continue in the fourth nibble */

static void add_immediate(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 0) << 4 | get_nibble(code, 3);
    const Register reg = get_nibble(code, 2);
    const int64_t immediate =
        opcode >> 4 == 0xa7 ? sign_extend(code >> 16, 16) : sign_extend(code, 32);
    if (opcode == 0xa79 || opcode == 0xc01) /* lghi, lgfi */
        add_operation(instruction, OP_CONSTANT, reg, NO_REGISTER, immediate);
    else if (opcode == 0xa7b || opcode == 0xc28 || (opcode == 0xc2a && immediate >= 0))
        add_operation(instruction, OP_ADD, reg, reg, immediate); /* aghi, agfi, algfi */
    else if (opcode == 0xc24 && immediate >= 0)                  /* slgfi */
        add_operation(instruction, OP_ADD, reg, reg, -immediate);
    else if (opcode == 0xc84 || opcode == 0xc85) /* lpd, lpdg */
        clobber_pair(instruction, reg);
    else if (opcode >> 4 == 0xa5 ||
             (opcode < 0xa80
                  ? opcode > 0xa75 && opcode < 0xa7e
                  : IS_ONE_OF(opcode & 0xff, "\x00\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f"
                                             "\x20\x21\x24\x25\x29\x2a\x2b\x42\x44\x45\x46"
                                             "\x48\x4c\x4d\x4e\xc6\xc8\xca\xcb")))
        clobber_register(instruction, reg);
}

/* Opcodes of two bytes, with the registers in the fourth */

static void add_b2(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 1);
    if (IS_ONE_OF(opcode, "\x22\x4f\x52\xec")) /* ipm, ear, msr, etnd */
        clobber_register(instruction, get_nibble(code, 6));
    if (IS_ONE_OF(opcode, "\x41\x55\x57\x5d\x5e\x63\xa5\xa6\xa7")) /* strings */
        instruction->clobbers |=
            REGISTER_BIT(get_nibble(code, 6)) | REGISTER_BIT(get_nibble(code, 7));
    if (IS_ONE_OF(opcode, "\x57\x63\xa5\xa6\xa7"))
        clobber_register(instruction, get_nibble(code, 6) | 1);
    if (IS_ONE_OF(opcode, "\x41\x57\x63\xa6\xa7"))
        clobber_register(instruction, get_nibble(code, 7) | 1);
    if (opcode == 0xb0) /* stfle */
        clobber_register(instruction, 0);
}

/* Multiply-and-add names its target in another field. */
static bool is_fused(uint32_t opcode)
{
    return IS_ONE_OF(opcode, "\x0e\x0f\x1e\x1f\x2e\x2f") || (opcode >= 0x38 && opcode <= 0x3f);
}

static void add_b3(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 1);
    const Register first = get_nibble(code, is_fused(opcode) ? 4 : 6), second = get_nibble(code, 7);
    if (opcode == 0xc1) { /* ldgr */
        add_operation(instruction, OP_ADD, map_float_register(first), second, 0);
    } else if (opcode == 0xcd) { /* lgdr */
        add_operation(instruction, OP_ADD, first, map_float_register(second), 0);
    } else if (IS_ONE_OF(opcode, "\x8c\x98\x99\x9a\x9c\x9d\x9e\xa8\xa9\xaa\xac\xad\xae\xb8\xb9\xba"
                                 "\xc8\xc9\xca\xe1\xe2\xe3\xe5\xe7\xe9\xed\xef")) {
        clobber_register(instruction, first); /* conversions to integers */
    } else if (opcode == 0xea || opcode == 0xeb) {
        clobber_pair(instruction, first);
    } else if (!IS_ONE_OF(opcode, "\x08\x09\x18\x19\x48\x49\x69\x84\x85\xe0\xe4\xe8\xec\xf4\xfc")) {
        clobber_register(instruction, map_float_register(first));
        if (IS_ONE_OF(opcode,
                      "\x05\x06\x07\x16\x25\x26\x36\x40\x41\x42\x43\x44\x45\x46\x47\x4a\x4b\x4c"
                      "\x4d\x60\x61\x62\x63\x65\x67\x76\x92\x96\xa2\xa6\xb6\xc6\xd8\xd9\xda"
                      "\xdb\xdc\xdd\xde\xdf\xf9\xfa\xfb\xfd\xfe\xff"))
            clobber_register(instruction,
                             map_float_register(first | 2)); /* extended precision takes a pair */
    }
}

static void add_comparison(Register first, Register second, Instruction *instruction)
{
    if (first == S390X_SP || second == S390X_SP)
        add_register_operation(instruction, OP_COMPARE, NO_REGISTER, NO_REGISTER,
                               first == S390X_SP ? second : first);
}

static void add_b9(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 1);
    const Register first = get_nibble(code, 6), second = get_nibble(code, 7);
    const OperationKind sum = opcode % 2 ? OP_SUBTRACT_REGISTER : OP_ADD_REGISTER;
    if (opcode == 0x02 || opcode == 0x04) { /* ltgr, lgr */
        add_operation(instruction, OP_ADD, first, second, 0);
    } else if (opcode >= 0x08 && opcode <= 0x0b) { /* agr, sgr, algr, slgr */
        add_register_operation(instruction, sum, first, first, second);
    } else if (opcode >= 0xe8 && opcode <= 0xeb) { /* the same with three registers */
        add_register_operation(instruction, sum, first, second, get_nibble(code, 4));
    } else if (opcode == 0x20 || opcode == 0x21) {
        add_comparison(first, second, instruction);
    } else if (IS_ONE_OF(opcode, "\x0d\x1d\x83\x86\x87\x96\x97\xec")) {
        clobber_pair(instruction, first);
    } else if (IS_ONE_OF(opcode, "\x1e\x3e\x3f")) { /* digests */
        clobber_pair(instruction, second);
    } else if (IS_ONE_OF(opcode, "\x29\x2a\x2b\x2d\x2e\x2f\x38\x39\x3c\x90\x91\x92\x93\xb0\xb1\xb2"
                                 "\xb3\xbd\xbe\xbf")) { /* ciphers and conversions of strings */
        clobber_pair(instruction, first);
        clobber_pair(instruction, second);
        if (IS_ONE_OF(opcode, "\x29\x2d"))
            clobber_pair(instruction, get_nibble(code, 4));
    } else if (!IS_ONE_OF(opcode, "\x28\x2c\x30\x31\x3a\x60\x61\x72\x73\xcd\xcf\xdd\xdf")) {
        clobber_register(instruction, first);
    }
}

/* Opcodes that continue in the last byte */

static void add_e3(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 5);
    const Register reg = get_nibble(code, 2);
    if (opcode == 0x02 || opcode == 0x04) /* ltg, lg */
        add_address_operation(instruction, OP_LOAD, reg, decode_long_address(code));
    else if (opcode == 0x24) /* stg */
        add_address_operation(instruction, OP_STORE, reg, decode_long_address(code));
    else if (opcode == 0x71) /* lay */
        add_address_operation(instruction, OP_ADD, reg, decode_long_address(code));
    else if (IS_ONE_OF(opcode, "\x25\x26\x2e\x2f\x3e\x3f\x49\x50\x70\x72\x8e\xc3\xc7\xcb"))
        add_address_operation(instruction, OP_STORE, NO_REGISTER, decode_long_address(code));
    else if (IS_ONE_OF(opcode, "\x0d\x1d\x5c\x84\x86\x87\x8f\x96\x97"))
        clobber_pair(instruction, reg);
    else if (!IS_ONE_OF(opcode, "\x20\x21\x30\x31\x34\x36\x4d\x55\x59\x79\xcd\xcf"))
        clobber_register(instruction, reg);
}

/* The floating-point registers are halves of the first 16 of the 32 vector registers. */
static void add_vector(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 5), high_bits = get_nibble(code, 9);
    const bool is_e7 = get_byte(code, 0) == 0xe7, is_low = !get_bit(high_bits, 3);
    const Register first = get_nibble(code, 2), second = get_nibble(code, 3);
    if (is_e7 ? opcode == 0x21 || opcode == 0x27 : opcode == 0x50 || opcode == 0x52) {
        clobber_register(instruction, first);                                 /* vlgv, lcbb, vcvb */
    } else if (is_e7 && opcode == 0x56 && is_low && !get_bit(high_bits, 2)) { /* vlr */
        add_operation(instruction, OP_ADD, map_float_register(first), map_float_register(second),
                      0);
    } else if (is_e7 && opcode == 0x36) { /* vlm */
        if (is_low)
            instruction->clobbers |= get_register_range(first, get_bit(high_bits, 2) ? 15 : second)
                                     << S390X_F0;
    } else if (is_e7 && opcode == 0x3e) { /* vstm */
        Address address = decode_short_address(code);
        address.index = 0;
        const unsigned first_vector = 16 * get_bit(high_bits, 3) + first,
                       last_vector = 16 * get_bit(high_bits, 2) + second;
        if (first_vector <= last_vector)
            add_vector_overwrite(instruction, address, 0, 16 * (last_vector - first_vector + 1));
        if (is_low)
            add_operation(instruction, OP_UNTRACKED_COPY, S390X_F0, NO_REGISTER,
                          (int64_t)get_register_range(first, get_bit(high_bits, 2) ? 15 : second));
    } else if (opcode >= 0x08 && opcode <= 0x0f) { /* stores; vst has the whole register */
        add_address_operation(instruction, OP_STORE,
                              is_e7 && opcode == 0x0e && is_low ? map_float_register(first)
                                                                : NO_REGISTER,
                              decode_short_address(code));
        if (is_e7 && opcode == 0x0e)
            add_vector_overwrite(instruction, decode_short_address(code), 8, 16);
    } else if (!is_e7 && IS_ONE_OF(opcode, "\x34\x35\x37")) { /* the target is in another field */
        if (!get_bit(high_bits, 0))
            clobber_register(instruction, map_float_register(get_nibble(code, 8)));
    } else if (is_low && !(is_e7 ? IS_ONE_OF(opcode, "\x1a\x1b\x3f\xca\xcb\xd8\xd9\xdb")
                                 : IS_ONE_OF(opcode, "\x3c\x3d\x3f\x5f\x77"))) {
        clobber_register(instruction, map_float_register(first));
    }
}

static void add_eb(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 5);
    const Register first = get_nibble(code, 2), second = get_nibble(code, 3);
    if (opcode == 0x04 || opcode == 0x24) {
        transfer_register_range(instruction, opcode == 0x04 ? OP_LOAD_SET : OP_STORE_SET, code);
    } else if (opcode == 0x96 || opcode == 0x98) { /* lmh, lmy */
        instruction->clobbers |= get_register_range(first, second);
    } else if (IS_ONE_OF(opcode, "\x31\x3e\x8e\x8f")) {
        clobber_pair(instruction, first);
        if (opcode >= 0x8e)
            clobber_pair(instruction, second);
    } else if (!IS_ONE_OF(opcode, "\x20\x21\x23\x25\x26\x2b\x2c\x2d\x2f\x51\x52\x54\x55\x56\x57\x6a"
                                  "\x6e\x7a\x7e\x90\x9a\x9b\xc0\xe1\xe3\xf3")) {
        clobber_register(instruction, first);
    }
}

static void add_ec(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 5);
    if (opcode == 0xd9) /* aghik */
        add_operation(instruction, OP_ADD, get_nibble(code, 2), get_nibble(code, 3),
                      sign_extend(code >> 16, 16));
    else if (opcode == 0x64 || opcode == 0x65) /* cgrj, clgrj */
        add_comparison(get_nibble(code, 2), get_nibble(code, 3), instruction);
    else if (opcode < 0x60 || opcode >> 4 == 0xd) /* the others compare */
        clobber_register(instruction, get_nibble(code, 2));
}

static void add_ed(uint64_t code, Instruction *instruction)
{
    const uint32_t opcode = get_byte(code, 5);
    const bool has_target_in_nibble_8 = is_fused(opcode) || IS_ONE_OF(opcode, "\x40\x41\x48\x49");
    const Register reg = get_nibble(code, has_target_in_nibble_8 || opcode >= 0xa8 ? 8 : 2);
    if (opcode == 0x65 || opcode == 0x67) { /* ldy, stdy */
        add_address_operation(instruction, opcode == 0x65 ? OP_LOAD : OP_STORE,
                              map_float_register(reg), decode_long_address(code));
    } else if (!IS_ONE_OF(opcode, "\x08\x09\x10\x11\x12\x18\x19\x50\x51\x54\x55\x58\x59\x66\xa8\xa9"
                                  "\xac\xad")) {
        clobber_register(instruction, map_float_register(reg));
        if (IS_ONE_OF(opcode, "\x05\x06\x07\x25\x26\x48\x49\xab\xaf"))
            clobber_register(instruction, map_float_register(reg | 2));
    }
}

void s390x_add_effects(uint64_t code, Instruction *instruction)
{
    static void (*const groups[256])(uint64_t, Instruction *) = {
        [0xa5] = add_immediate, [0xa7] = add_immediate, [0xb2] = add_b2,
        [0xb3] = add_b3,        [0xb9] = add_b9,        [0xc0] = add_immediate,
        [0xc2] = add_immediate, [0xc4] = add_immediate, [0xc8] = add_immediate,
        [0xcc] = add_immediate, [0xe3] = add_e3,        [0xe6] = add_vector,
        [0xe7] = add_vector,    [0xeb] = add_eb,        [0xec] = add_ec,
        [0xed] = add_ed,
    };
    const uint32_t opcode = get_byte(code, 0);
    (groups[opcode] ? groups[opcode] : add_one_byte_opcode)(code, instruction);
}
