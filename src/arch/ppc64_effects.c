/* What PowerPC instructions write, by the opcode maps of the Power ISA, version 3.1. */
#include "ppc64.h"

/* The three register fields. The first is the source in stores and logical instructions. */
static Register get_rt(uint32_t word)
{
    return (Register)get_bits(word, 25, 21);
}

static Register get_ra(uint32_t word)
{
    return (Register)get_bits(word, 20, 16);
}

static Register get_rb(uint32_t word)
{
    return (Register)get_bits(word, 15, 11);
}

/* In an address, r0 reads as zero. */
static Register get_base_register(uint32_t word)
{
    return get_ra(word) ? get_ra(word) : NO_REGISTER;
}

/* The floating-point registers are halves of the first 32 of the 64 vector-scalar ones. */
static Register map_float_register(uint32_t number)
{
    return number >= 14 && number < 32 ? (Register)(PPC64_F14 + number - 14) : NO_REGISTER;
}

static void clobber_register(Instruction *instruction, uint32_t reg)
{
    instruction->clobbers |= REGISTER_BIT(reg) & ~REGISTER_BIT(NO_REGISTER);
}

static void clobber_floating_pair(Instruction *instruction, uint32_t number)
{
    clobber_register(instruction, map_float_register(number));
    clobber_register(instruction, map_float_register(number + 1));
}

/* A copy into an untracked register is modelled as a store to an unknown address. */
static void move_register(Instruction *instruction, Register destination, Register source)
{
    if (destination != NO_REGISTER)
        add_operation(instruction, OP_ADD, destination, source, 0);
    else if (source != NO_REGISTER)
        add_operation(instruction, OP_STORE, source, NO_REGISTER, 0);
}

/* Loads and stores */

typedef struct {
    Register reg;
    bool is_store;
    bool is_full_width; /* all 64 bits are transferred unchanged */
    bool updates_base;  /* the base register gets the address */
} Access;

static void add_transfer(Instruction *instruction, Access access, Register base, int64_t offset)
{
    if (access.is_store)
        add_operation(instruction, OP_STORE, access.is_full_width ? access.reg : NO_REGISTER, base,
                      offset);
    else if (access.is_full_width && access.reg != NO_REGISTER)
        add_operation(instruction, OP_LOAD, access.reg, base, offset);
    else
        clobber_register(instruction, access.reg);
}

static void add_offset_access(Instruction *instruction, Access access, Register base,
                              int64_t offset)
{
    add_transfer(instruction, access, base, offset);
    if (access.updates_base && base != NO_REGISTER)
        add_operation(instruction, OP_ADD, base, base, offset);
}

static void add_indexed_access(Instruction *instruction, Access access, uint32_t word)
{
    if (!get_ra(word)) {
        add_transfer(instruction, access, get_rb(word), 0);
    } else if (access.updates_base) {
        /* `stdux r1, r1, r0` stores the old stack pointer where the new one points. */
        if (access.is_store && access.reg == get_ra(word)) {
            move_register(instruction, SCRATCH_REGISTER, access.reg);
            access.reg = SCRATCH_REGISTER;
        }
        add_register_operation(instruction, OP_ADD_REGISTER, get_ra(word), get_ra(word),
                               get_rb(word));
        add_transfer(instruction, access, get_ra(word), 0);
    } else {
        add_register_operation(instruction, OP_ADD_REGISTER, SCRATCH_REGISTER, get_ra(word),
                               get_rb(word));
        add_transfer(instruction, access, SCRATCH_REGISTER, 0);
    }
}

enum {
    LWZ = 32,
    LMW = 46,
    STMW = 47,
    LFS = 48,
    STFDU = 55,
};

/* The primary opcodes from lwz to stfdu. Their indexed forms come in the same order. */
static Access decode_d_form_access(uint32_t opcode, uint32_t word)
{
    const bool is_floating = opcode >= LFS;
    return (Access){.reg = is_floating ? map_float_register(get_rt(word)) : get_rt(word),
                    .is_store = get_bit(opcode, 2),
                    .is_full_width = is_floating && get_bit(opcode, 1),
                    .updates_base = get_bit(opcode, 0)};
}

static void add_pair_access(Instruction *instruction, bool is_store, Register first,
                            Register second, Register base, int64_t offset)
{
    if (is_store) {
        /* Which register goes to which half depends on the byte order. */
        add_operation(instruction, OP_STORE, NO_REGISTER, base, offset);
        move_register(instruction, NO_REGISTER, first);
        move_register(instruction, NO_REGISTER, second);
    } else {
        clobber_register(instruction, first);
        clobber_register(instruction, second);
    }
}

static void add_vector_access(Instruction *instruction, bool is_store, uint32_t number,
                              Register base, int64_t offset)
{
    add_pair_access(instruction, is_store, map_float_register(number), NO_REGISTER, base, offset);
    if (is_store)
        add_operation(instruction, OP_STORE, NO_REGISTER, base, offset + 8);
}

/* The first of the two vector-scalar registers of lxvp. */
static uint32_t get_vector_pair(uint32_t word)
{
    return 32 * get_bit(word, 21) + 2 * get_bits(word, 25, 22);
}

/* The primary opcodes from 56 to 62, whose low offset bits extend the opcode. */
static void add_wide_access(uint32_t word, Instruction *instruction)
{
    const uint32_t opcode = get_bits(word, 31, 26), form = get_bits(word, 1, 0);
    const Register reg = get_rt(word), base = get_base_register(word);
    const int64_t offset = sign_extend(word & 0xfffc, 16);
    const bool is_store = opcode > 60;
    if (opcode == 56 || (opcode == 62 && form == 2)) /* lq, stq */
        add_pair_access(instruction, is_store, reg, reg | 1, base, offset);
    else if (opcode == 58 || opcode == 62) /* ld, ldu, lwa, std, stdu */
        add_offset_access(instruction, (Access){reg, is_store, form < 2, form == 1}, base, offset);
    else if (form == 0) /* lfdp, stfdp */
        add_pair_access(instruction, is_store, map_float_register(reg), map_float_register(reg | 1),
                        base, offset);
    else if (form == 1) /* lxv, stxv */
        add_vector_access(instruction, get_bit(word, 2), 32 * get_bit(word, 3) + reg, base,
                          offset & ~15);
    else if (is_store) /* stxsd, stxssp */
        add_operation(instruction, OP_STORE, NO_REGISTER, base, offset);
}

/* Primary opcode 31 */

static Register get_special_register(uint32_t word)
{
    const uint32_t number = (uint32_t)get_rb(word) << 5 | get_ra(word);
    return number == 8 ? PPC64_LR : number == 9 ? PPC64_CTR : NO_REGISTER;
}

static void add_special_move(uint32_t word, Instruction *instruction)
{
    const Register scalar = map_float_register(32 * get_bit(word, 0) + get_rt(word));
    switch (get_bits(word, 10, 1)) {
    case 339: /* mfspr */
        move_register(instruction, get_rt(word), get_special_register(word));
        break;
    case 467: /* mtspr */
        move_register(instruction, get_special_register(word), get_rt(word));
        break;
    case 51: /* mfvsrd */
        move_register(instruction, get_ra(word), scalar);
        break;
    case 179: /* mtvsrd */
        move_register(instruction, scalar, get_ra(word));
        break;
    case 115: /* mfvsrwz, mfvsrld */
    case 307:
        clobber_register(instruction, get_ra(word));
        break;
    case 211: /* mtvsrwa, mtvsrwz, mtvsrws, mtvsrdd */
    case 243:
    case 403:
    case 435:
        clobber_register(instruction, scalar);
        break;
    default:
        clobber_register(instruction, get_rt(word));
    }
}

static void add_arithmetic(uint32_t word, Instruction *instruction)
{
    enum {
        SUBF = 40,
        ADD = 266
    };
    const uint32_t opcode = get_bits(word, 10, 1);
    if (opcode == SUBF)
        add_register_operation(instruction, OP_SUBTRACT_REGISTER, get_rt(word), get_rb(word),
                               get_ra(word));
    else if (opcode == ADD && get_rb(word) == PPC64_SP)
        add_register_operation(instruction, OP_ADD_REGISTER, get_rt(word), get_rb(word),
                               get_ra(word));
    else if (opcode == ADD)
        add_register_operation(instruction, OP_ADD_REGISTER, get_rt(word), get_ra(word),
                               get_rb(word));
    else
        clobber_register(instruction, get_rt(word));
}

static void add_comparison(uint32_t word, Instruction *instruction)
{
    if (get_ra(word) == PPC64_SP || get_rb(word) == PPC64_SP)
        add_register_operation(instruction, OP_COMPARE, NO_REGISTER, NO_REGISTER,
                               get_ra(word) == PPC64_SP ? get_rb(word) : get_ra(word));
}

static void add_doubleword_access(uint32_t word, uint32_t row, Instruction *instruction)
{
    if (row == 16 || row == 18) /* lswx and lswi fill any number of registers */
        instruction->flow = FLOW_INVALID;
    else
        add_indexed_access(instruction,
                           (Access){get_rt(word), get_bit(row, 2), row < 8, row < 16 && row % 2},
                           word);
}

static void add_x_form_access(uint32_t word, uint32_t row, Instruction *instruction)
{
    if (LWZ + row <= STFDU)
        add_indexed_access(instruction, decode_d_form_access(LWZ + row, word), word);
    else if (row == 24) /* lfdpx */
        clobber_floating_pair(instruction, get_rt(word));
    else /* lfiwax, lfiwzx, stfdpx, stfiwx */
        add_indexed_access(instruction,
                           (Access){.reg = map_float_register(get_rt(word)), .is_store = row > 27},
                           word);
}

static void add_vector_indexed(uint32_t word, uint32_t row, Instruction *instruction)
{
    constexpr uint32_t LXVPX = 333;
    const Access access = {map_float_register(32 * get_bit(word, 0) + get_rt(word)),
                           .is_store = get_bit(row, 2),
                           .is_full_width = row == 18 || row == 22 /* lxsdx, stxsdx */};
    if (get_bits(word, 10, 1) == LXVPX)
        clobber_floating_pair(instruction, get_vector_pair(word));
    else
        add_indexed_access(instruction, access, word);
}

/* The extended opcode map groups similar instructions by column. */
static void add_extended(uint32_t word, Instruction *instruction)
{
    const uint32_t row = get_bits(word, 10, 6);
    switch (get_bits(word, 5, 1)) {
    case 0:
        if (row < 2)
            add_comparison(word, instruction);
        else if (row == 4 || (row >= 12 && row < 16)) /* setb, setbc and the like */
            clobber_register(instruction, get_rt(word));
        break;
    case 4:  /* traps */
    case 7:  /* vector loads and stores */
    case 16: /* mtcrf */
    case 18: /* mtmsr, hashst and the like */
        break;
    case 6:
        if (row == 18 || row == 19) /* lwat, ldat */
            clobber_register(instruction, get_rt(word));
        break;
    case 8:
    case 9:
    case 10:
    case 11:
    case 15:
        add_arithmetic(word, instruction);
        break;
    case 12:
    case 13:
        add_vector_indexed(word, row, instruction);
        break;
    case 14:
        if (row == 9) /* mfbhrbe; the others are for messages and transactions */
            clobber_register(instruction, get_rt(word));
        break;
    case 17: /* an accumulator overlays four vector-scalar registers */
        clobber_floating_pair(instruction, get_rt(word) & ~3U);
        clobber_floating_pair(instruction, (get_rt(word) & ~3U) + 2);
        break;
    case 19:
        add_special_move(word, instruction);
        break;
    case 20: /* reservations, ldbrx and stdbrx */
        add_indexed_access(instruction, (Access){.reg = get_rt(word), .is_store = row == 20}, word);
        if (row == 8) /* lqarx */
            clobber_register(instruction, get_rt(word) | 1);
        break;
    case 21:
        add_doubleword_access(word, row, instruction);
        break;
    case 22:
        if (row == 16 || row == 24) /* lwbrx, lhbrx; the others store, or control caches */
            clobber_register(instruction, get_rt(word));
        break;
    case 23:
        add_x_form_access(word, row, instruction);
        break;
    case 24:
    case 26:
    case 27:
    case 28:
        if (get_bits(word, 10, 1) == 444 && get_rt(word) == get_rb(word)) /* mr */
            move_register(instruction, get_ra(word), get_rt(word));
        else
            clobber_register(instruction, get_ra(word));
        break;
    case 30: /* wait */
        break;
    default:
        instruction->flow = FLOW_INVALID;
    }
}

/* Vectors and floating point */

static bool vector_writes_general(uint32_t word)
{
    const uint32_t opcode = get_bits(word, 10, 0);
    if (get_bits(word, 5, 2) == 12) /* maddhd, maddhdu, maddld */
        return true;
    if (opcode == 1538) /* vclzlsbb, vctzlsbb */
        return get_ra(word) < 2;
    if (opcode == 1602) /* vextract*m, vcntmb* */
        return get_bit(word, 19);
    return opcode == 1228 || (opcode > 1536 && opcode % 64 == 13); /* vgnb, vextu*x */
}

static bool contains_opcode(uint32_t opcode, const uint16_t *opcodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (opcodes[i] == opcode)
            return true;
    return false;
}

static void add_vector_scalar(uint32_t word, Instruction *instruction)
{
    enum {
        XXLOR = 146,
        XSCPSGNDP = 176
    };
    static const uint16_t binary_test_opcodes[] = {35, 43, 59, 61, 93, 125};
    static const uint16_t unary_test_opcodes[] = {106, 170, 234, 298, 362};
    const uint32_t opcode = get_bits(word, 10, 3), source = 32 * get_bit(word, 2) + get_ra(word);
    const Register target = map_float_register(32 * get_bit(word, 0) + get_rt(word));
    if ((opcode == XXLOR || opcode == XSCPSGNDP) && source == 32 * get_bit(word, 1) + get_rb(word))
        move_register(instruction, target, map_float_register(source));
    else if (get_bits(word, 10, 2) == 347 && get_ra(word) < 2) /* xsxexpdp, xsxsigdp */
        clobber_register(instruction, get_rt(word));
    else if (!contains_opcode(opcode, binary_test_opcodes, COUNT_OF(binary_test_opcodes)) &&
             !contains_opcode(get_bits(word, 10, 2), unary_test_opcodes,
                              COUNT_OF(unary_test_opcodes)))
        clobber_register(instruction, target);
}

static void add_floating(uint32_t word, Instruction *instruction)
{
    constexpr uint32_t FMR = 72;
    /* Comparisons, tests, and moves to the status register. */
    static const uint16_t flag_only_opcodes[] = {0,   32,  38,  64,  70,  128, 130, 134,
                                                 160, 162, 194, 226, 642, 674, 675, 711};
    const uint32_t opcode = get_bits(word, 10, 1), column = get_bits(word, 5, 1);
    const bool is_double = get_bits(word, 31, 26) == 63;
    const bool is_quad = is_double && (column == 4 || column == 5); /* in vector registers */
    if (is_quad || contains_opcode(opcode, flag_only_opcodes, COUNT_OF(flag_only_opcodes)))
        return;
    if (is_double && opcode == FMR)
        move_register(instruction, map_float_register(get_rt(word)),
                      map_float_register(get_rb(word)));
    else if (is_double && (column == 2 || column == 3)) /* decimal, in a pair */
        clobber_floating_pair(instruction, get_rt(word));
    else
        clobber_register(instruction, map_float_register(get_rt(word)));
}

/* Primary opcodes */

constexpr int ADDI = 14;

static void add_immediate(uint32_t word, int64_t immediate, Instruction *instruction)
{
    add_operation(instruction, get_ra(word) ? OP_ADD : OP_CONSTANT, get_rt(word),
                  get_base_register(word), immediate);
}

void ppc64_add_effects(uint32_t word, Instruction *instruction)
{
    const uint32_t opcode = get_bits(word, 31, 26);
    const int64_t immediate = sign_extend(word & 0xffff, 16);
    switch (opcode) {
    case 2: /* traps and comparisons */
    case 3:
    case 10:
    case 11:
    case STMW:
        break;
    case 4:
        if (vector_writes_general(word))
            clobber_register(instruction, get_rt(word));
        break;
    case 6:
        if (!get_bit(word, 0)) /* lxvp */
            clobber_floating_pair(instruction, get_vector_pair(word));
        break;
    case 7: /* mulli, subfic */
    case 8:
        clobber_register(instruction, get_rt(word));
        break;
    case 12: /* addic */
    case 13:
        add_operation(instruction, OP_ADD, get_rt(word), get_ra(word), immediate);
        break;
    case ADDI:
        add_immediate(word, immediate, instruction);
        break;
    case 15: /* addis */
        add_immediate(word, immediate * 0x10000, instruction);
        break;
    case 19:
        if (get_bits(word, 5, 1) == 2) /* addpcis */
            clobber_register(instruction, get_rt(word));
        break;
    case 24: /* ori */
        add_operation(instruction, word & 0xffff ? OP_SET_BITS : OP_ADD, get_ra(word), get_rt(word),
                      word & 0xffff);
        break;
    case 31:
        add_extended(word, instruction);
        break;
    case LMW:
        instruction->clobbers = REGISTER_BIT(32) - REGISTER_BIT(get_rt(word));
        break;
    case 59:
    case 63:
        add_floating(word, instruction);
        break;
    case 60:
        add_vector_scalar(word, instruction);
        break;
    default:
        if (opcode > STFDU)
            add_wide_access(word, instruction);
        else if (opcode >= LWZ)
            add_offset_access(instruction, decode_d_form_access(opcode, word),
                              get_base_register(word), immediate);
        else if (opcode >= 20 && opcode != 22) /* rotations and logic */
            clobber_register(instruction, get_ra(word));
        else
            instruction->flow = FLOW_INVALID;
    }
}

/* The loads and stores whose prefixed opcodes differ from their unprefixed ones. */
static void add_eight_byte_access(uint32_t suffix, Register base, int64_t offset,
                                  Instruction *instruction)
{
    const uint32_t opcode = get_bits(suffix, 31, 26);
    const Register reg = get_rt(suffix);
    const bool is_store = get_bit(opcode, 2);
    if (opcode == 41 || opcode == 57 || opcode == 61) /* plwa, pld, pstd */
        add_transfer(instruction, (Access){reg, is_store, .is_full_width = opcode != 41}, base,
                     offset);
    else if (opcode == 56 || opcode == 60) /* plq, pstq */
        add_pair_access(instruction, is_store, reg, reg | 1, base, offset);
    else if (opcode == 58) /* plxvp */
        clobber_floating_pair(instruction, get_vector_pair(suffix));
    else if (opcode >= 50 && opcode <= 55) /* plxv, pstxv */
        add_vector_access(instruction, is_store, 32 * get_bit(opcode, 0) + reg, base, offset);
    else if (is_store)
        add_operation(instruction, OP_STORE, NO_REGISTER, base, offset);
}

void ppc64_add_prefixed_effects(uint32_t prefix, uint32_t suffix, Instruction *instruction)
{
    enum {
        EIGHT_BYTE_ACCESS,
        EIGHT_BYTE_VECTOR,
        MODIFIED_ACCESS,
    };
    const uint32_t form = get_bits(prefix, 25, 24), opcode = get_bits(suffix, 31, 26);
    const int64_t offset =
        sign_extend((uint64_t)get_bits(prefix, 17, 0) << 16 | (suffix & 0xffff), 34);
    const bool is_tracked = !get_bit(prefix, 20) && offset == (int32_t)offset; /* not from the PC */
    const Register base = is_tracked ? get_base_register(suffix) : NO_REGISTER;
    if (form == EIGHT_BYTE_ACCESS)
        add_eight_byte_access(suffix, base, is_tracked ? offset : 0, instruction);
    else if (form == EIGHT_BYTE_VECTOR)
        clobber_register(
            instruction,
            map_float_register(32 * get_bit(suffix, opcode == 32 ? 16 : 0) + get_rt(suffix)));
    else if (form != MODIFIED_ACCESS) /* a no-op, or work on an accumulator */
        return;
    else if (opcode == ADDI && is_tracked)
        add_immediate(suffix, offset, instruction);
    else if (opcode == ADDI)
        clobber_register(instruction, get_rt(suffix));
    else if (opcode >= LWZ && opcode <= STFDU)
        add_transfer(instruction, decode_d_form_access(opcode, suffix), base, offset);
    else
        instruction->flow = FLOW_INVALID;
}
