/* Decodes RISC-V, by the opcode maps in the unprivileged volume of its Instruction Set Manual. */
#include "riscv.h"

/* The major opcodes of the instructions that are 32 bits long. */
enum {
    LOAD = 0x03,
    LOAD_FP = 0x07,
    MISC_MEM = 0x0f,
    OP_IMM = 0x13,
    AUIPC = 0x17,
    OP_IMM_32 = 0x1b,
    STORE = 0x23,
    STORE_FP = 0x27,
    AMO = 0x2f,
    OP = 0x33,
    LUI = 0x37,
    OP_32 = 0x3b,
    MADD = 0x43,
    MSUB = 0x47,
    NMSUB = 0x4b,
    NMADD = 0x4f,
    OP_FP = 0x53,
    OP_V = 0x57,
    BRANCH = 0x63,
    JALR = 0x67,
    JAL = 0x6f,
    SYSTEM = 0x73,
    OP_VE = 0x77,
};

typedef struct {
    const Code *code;
    Instruction *instruction;
    uint64_t address;
    unsigned word_size;
} DecodeContext;

/* Effects */

static Register map_integer_register(uint32_t number)
{
    return number == RV_ZERO ? NO_REGISTER : (Register)number;
}

/* Only the callee-saved floating-point registers are tracked. */
static Register map_float_register(uint32_t number)
{
    if (number == 8 || number == 9)
        return (Register)(RV_FS0 + number - 8);
    return number >= 18 && number <= 27 ? (Register)(RV_FS0 + number - 16) : NO_REGISTER;
}

static void clobber_register(const DecodeContext *d, Register reg)
{
    d->instruction->clobbers |= REGISTER_BIT(reg) & ~REGISTER_BIT(NO_REGISTER);
}

static void assign_register(const DecodeContext *d, OperationKind kind, Register reg, Register base,
                            int64_t offset)
{
    if (reg != NO_REGISTER)
        add_operation(d->instruction, kind, reg, base, offset);
}

/* `kind` is OP_ADD or OP_ADD_INTEGER. */
static void add_immediate(const DecodeContext *d, OperationKind kind, uint32_t rd, uint32_t rs,
                          int64_t immediate)
{
    assign_register(d, rs == RV_ZERO ? OP_CONSTANT : kind, map_integer_register(rd),
                    map_integer_register(rs), immediate);
}

static void shift_left(const DecodeContext *d, uint32_t rd, uint32_t rs, uint32_t count)
{
    assign_register(d, OP_SCALE_INTEGER, map_integer_register(rd), map_integer_register(rs),
                    count < 31 ? 1 << count : 0);
}

static void add_registers(const DecodeContext *d, uint32_t rd, uint32_t first, uint32_t second)
{
    if (first == RV_ZERO || second == RV_ZERO)
        add_immediate(d, OP_ADD, rd, first | second, 0);
    else if (rd != RV_ZERO &&
             (second == RV_SP || (second == RV_S0 && first != RV_SP))) /* the frame's base */
        add_register_operation(d->instruction, OP_ADD_REGISTER, rd, second, first);
    else if (rd != RV_ZERO)
        add_register_operation(d->instruction, OP_ADD_REGISTER, rd, first, second);
}

static void subtract_registers(const DecodeContext *d, uint32_t rd, uint32_t first, uint32_t second)
{
    if (first == RV_ZERO)
        assign_register(d, OP_SCALE_INTEGER, map_integer_register(rd), map_integer_register(second),
                        -1);
    else if (rd != RV_ZERO)
        add_register_operation(d->instruction, OP_SUBTRACT_REGISTER, rd, first,
                               map_integer_register(second));
}

/* `is_full_width`: the access covers all bits that the callee must preserve. */
static void add_transfer(const DecodeContext *d, bool is_store, bool is_full_width, Register reg,
                         uint32_t base, int64_t offset)
{
    if (is_store)
        add_operation(d->instruction, OP_STORE, is_full_width ? reg : NO_REGISTER,
                      map_integer_register(base), offset);
    else if (is_full_width)
        assign_register(d, OP_LOAD, reg, map_integer_register(base), offset);
    else
        clobber_register(d, reg);
}

/* A vendor's instruction may save or load any register, as T-Head's th.sdd and th.ldd do. */
static void add_unknown_effects(const DecodeContext *d, uint32_t rd)
{
    add_operation(d->instruction, OP_UNTRACKED_COPY, RV_ZERO, NO_REGISTER, -1);
    if (rd == RV_SP)
        assign_register(d, OP_UNMODELLED, RV_SP, NO_REGISTER, 0);
    else
        clobber_register(d, map_integer_register(rd));
}

/* Control flow */

/* t0 is the link register of calls to millicode, such as __riscv_save_0, and to outlined code. */
static void set_jump(const DecodeContext *d, uint32_t rd, TargetKind kind, uint64_t target)
{
    set_flow(d->instruction, rd == RV_ZERO ? FLOW_JUMP : FLOW_CALL, kind, target);
    if (rd == RV_T0 && kind == TARGET_DIRECT)
        assign_register(d, OP_MILLICODE, RV_T0, NO_REGISTER, 0);
    else if (rd != RV_RA)
        clobber_register(d, map_integer_register(rd));
}

static void set_register_jump(const DecodeContext *d, uint32_t rd, uint32_t rs)
{
    if (rd == RV_ZERO && (rs == RV_RA || rs == RV_T0))
        d->instruction->flow = FLOW_RETURN;
    else
        set_jump(d, rd, TARGET_INDIRECT, 0);
    if (rd == RV_ZERO && rs == RV_T0) /* records which link register the return reads */
        assign_register(d, OP_ADD, SCRATCH_REGISTER, RV_T0, 0);
}

static void decode_jalr(const DecodeContext *d, uint32_t word)
{
    Cursor previous = make_code_cursor(d->code, d->instruction->offset - 4);
    uint64_t target;
    if (get_bits(word, 14, 12) != 0)
        d->instruction->flow = FLOW_INVALID;
    else if (riscv_get_pair_target(d->address - 4, cursor_read_u32(&previous), word, &target))
        set_jump(d, get_bits(word, 11, 7), TARGET_DIRECT, target);
    else
        set_register_jump(d, get_bits(word, 11, 7), get_bits(word, 19, 15));
}

/* Equality matters only in a probe loop, and in the test of a system call's result. */
static void set_branch(const DecodeContext *d, uint32_t condition, uint32_t first, uint32_t second,
                       uint64_t target)
{
    const bool tests_stack = first == RV_SP || second == RV_SP;
    const bool tests_equality = condition <= 1 && (tests_stack || second == RV_ZERO);
    const Flow equality = condition == 0 ? FLOW_BRANCH_IF_EQUAL : FLOW_BRANCH_IF_NOT_EQUAL;
    set_flow(d->instruction, tests_equality ? equality : FLOW_BRANCH, TARGET_DIRECT, target);
    if (tests_equality && tests_stack)
        add_register_operation(d->instruction, OP_COMPARE, NO_REGISTER, RV_SP,
                               map_integer_register(first == RV_SP ? second : first));
}

/* Instructions of 32 bits */

static void decode_system(const DecodeContext *d, uint32_t word)
{
    enum {
        ECALL = 0x00000073,
        EBREAK = 0x00100073,
        SRET = 0x10200073,
        MRET = 0x30200073,
        SEMIHOSTING_END = 0x40705013, /* srai zero, zero, 7 */
        CSR_VLENB = 0xc22,
    };
    Cursor next = make_code_cursor(d->code, instruction_get_end(d->instruction));
    if (word == ECALL) {
        d->instruction->flow = FLOW_SYSTEM_CALL;
        clobber_register(d, RV_A0);
    } else if (word == EBREAK && cursor_read_u32(&next) == SEMIHOSTING_END) {
        clobber_register(d, RV_A0);
    } else if (word == EBREAK || word == 0xc0001073) { /* unimp */
        d->instruction->flow = FLOW_TRAP;
    } else if (word == MRET || word == SRET) {
        d->instruction->flow = FLOW_RETURN;
    } else if (get_bits(word, 31, 20) == CSR_VLENB) { /* frames that hold vectors are sized by it */
        assign_register(d, OP_UNMODELLED, map_integer_register(get_bits(word, 11, 7)), NO_REGISTER,
                        0);
    } else {
        clobber_register(d, map_integer_register(get_bits(word, 11, 7)));
    }
}

/* The width is that of the floating-point ABI, which may be less than the registers'. */
static void decode_transfer(const DecodeContext *d, uint32_t word)
{
    const bool is_store = get_bit(word, 5), is_floating = get_bit(word, 2);
    const uint32_t width = get_bits(word, 14, 12), base = get_bits(word, 19, 15);
    const uint32_t reg = is_store ? get_bits(word, 24, 20) : get_bits(word, 11, 7);
    const int64_t offset = sign_extend(
        get_bits(word, 31, 25) << 5 | (is_store ? get_bits(word, 11, 7) : get_bits(word, 24, 20)),
        12);
    if (is_floating) {
        if (width >= 1 && width <= 4) /* the others move vectors */
            add_transfer(d, is_store, width >= 2, map_float_register(reg), base, offset);
    } else if (width == 3 && d->word_size == 4 && reg != RV_ZERO) { /* a pair, from Zilsd */
        const uint32_t first = reg == base, second = !first; /* a load into the base comes last */
        add_transfer(d, is_store, true, map_integer_register(reg ^ first), base,
                     offset + 4 * (int64_t)first);
        add_transfer(d, is_store, true, map_integer_register(reg ^ second), base,
                     offset + 4 * (int64_t)second);
    } else {
        add_transfer(d, is_store, 1U << width == d->word_size, map_integer_register(reg), base,
                     offset);
    }
}

static void decode_immediate(const DecodeContext *d, uint32_t word)
{
    const uint32_t rd = get_bits(word, 11, 7), rs = get_bits(word, 19, 15),
                   function = get_bits(word, 14, 12);
    const bool is_narrow = get_bits(word, 6, 0) == OP_IMM_32;
    if (word == OP_IMM)
        d->instruction->flow = FLOW_PADDING;
    else if (function == 0)
        add_immediate(d, is_narrow ? OP_ADD_INTEGER : OP_ADD, rd, rs,
                      sign_extend(get_bits(word, 31, 20), 12));
    else if (function == 1 && get_bits(word, 31, 26) == 0 && !is_narrow)
        shift_left(d, rd, rs, get_bits(word, 25, 20));
    else if (function == 1 && get_bits(word, 31, 26) == 0x0a && rs == RV_ZERO &&
             get_bits(word, 25, 20) < 31)
        assign_register(d, OP_CONSTANT, map_integer_register(rd), NO_REGISTER,
                        1 << get_bits(word, 25, 20)); /* bseti */
    else
        clobber_register(d, map_integer_register(rd));
}

static void decode_register(const DecodeContext *d, uint32_t word)
{
    const uint32_t rd = get_bits(word, 11, 7), first = get_bits(word, 19, 15),
                   second = get_bits(word, 24, 20);
    switch (get_bits(word, 31, 25) << 4 | get_bits(word, 14, 12)) {
    case 0x000:
        add_registers(d, rd, first, second);
        break;
    case 0x200:
        subtract_registers(d, rd, first, second);
        break;
    case 0x010: /* mul */
        assign_register(d, OP_SCALE_INTEGER, map_integer_register(rd), map_integer_register(first),
                        0);
        break;
    case 0x102: /* sh1add, sh2add and sh3add */
    case 0x104:
    case 0x106:
        if (rd == RV_ZERO)
            break;
        assign_register(d, OP_SCALE_INTEGER, SCRATCH_REGISTER, map_integer_register(first),
                        1 << get_bits(word, 14, 13));
        add_register_operation(d->instruction, OP_ADD_REGISTER, rd, map_integer_register(second),
                               SCRATCH_REGISTER);
        break;
    default:
        clobber_register(d, map_integer_register(rd));
    }
}

static void decode_floating(const DecodeContext *d, uint32_t word)
{
    enum {
        SIGN_INJECTION = 0x04,
        COMPARISON = 0x14,
        TO_INTEGER = 0x18,
        MOVE_TO_INTEGER = 0x1c,
    };
    const uint32_t rd = get_bits(word, 11, 7), rs = get_bits(word, 19, 15),
                   function = get_bits(word, 31, 27);
    if (function == COMPARISON || function == TO_INTEGER || function == MOVE_TO_INTEGER)
        clobber_register(d, map_integer_register(rd));
    else if (function == SIGN_INJECTION && get_bits(word, 14, 12) == 0 &&
             rs == get_bits(word, 24, 20))
        assign_register(d, OP_ADD, map_float_register(rd), map_float_register(rs), 0); /* fmv */
    else
        clobber_register(d, map_float_register(rd));
}

/* Only vsetvl and its variants, and the groups VWXUNARY0 and VWFUNARY0, write a scalar. */
static void decode_vector(const DecodeContext *d, uint32_t word)
{
    const uint32_t rd = get_bits(word, 11, 7), category = get_bits(word, 14, 12);
    const bool is_unary = get_bits(word, 31, 26) == 0x10;
    if (category == 7 || (category == 2 && is_unary))
        clobber_register(d, map_integer_register(rd));
    else if (category == 1 && is_unary)
        clobber_register(d, map_float_register(rd));
}

static void decode_word(const DecodeContext *d, uint32_t word)
{
    const uint32_t rd = get_bits(word, 11, 7);
    switch (get_bits(word, 6, 0)) {
    case LOAD:
    case LOAD_FP:
    case STORE:
    case STORE_FP:
        decode_transfer(d, word);
        break;
    case OP_IMM:
    case OP_IMM_32:
        decode_immediate(d, word);
        break;
    case OP:
        decode_register(d, word);
        break;
    case LUI:
        assign_register(d, OP_CONSTANT, map_integer_register(rd), NO_REGISTER,
                        sign_extend(word & 0xfffff000, 32));
        break;
    case AUIPC:
    case AMO:
    case OP_32:
        clobber_register(d, map_integer_register(rd));
        break;
    case MADD:
    case MSUB:
    case NMSUB:
    case NMADD:
        clobber_register(d, map_float_register(rd));
        break;
    case OP_FP:
        decode_floating(d, word);
        break;
    case OP_V:
        decode_vector(d, word);
        break;
    case MISC_MEM:
    case OP_VE:
        break;
    case BRANCH: {
        const uint32_t displacement = get_bit(word, 31) << 12 | get_bit(word, 7) << 11 |
                                      get_bits(word, 30, 25) << 5 | get_bits(word, 11, 8) << 1;
        set_branch(d, get_bits(word, 14, 12), get_bits(word, 19, 15), get_bits(word, 24, 20),
                   add_displacement(d->address, displacement, 13));
        break;
    }
    case JAL: {
        const uint32_t displacement = get_bit(word, 31) << 20 | get_bits(word, 19, 12) << 12 |
                                      get_bit(word, 20) << 11 | get_bits(word, 30, 21) << 1;
        set_jump(d, rd, TARGET_DIRECT, add_displacement(d->address, displacement, 21));
        break;
    }
    case JALR:
        decode_jalr(d, word);
        break;
    case SYSTEM:
        decode_system(d, word);
        break;
    default:
        if (get_bits(word, 4, 0) == 0x1f) /* longer than 32 bits */
            d->instruction->flow = FLOW_INVALID;
        else
            add_unknown_effects(d, rd);
    }
}

/* Compressed instructions */

/* A field of three bits names x8 to x15. */
static uint32_t get_compressed_register(uint32_t halfword, unsigned low)
{
    return 8 + get_bits(halfword, low + 2, low);
}

static int64_t get_compressed_immediate(uint32_t halfword)
{
    return sign_extend(get_bit(halfword, 12) << 5 | get_bits(halfword, 6, 2), 6);
}

static uint32_t get_compressed_offset(uint32_t halfword, bool is_double)
{
    const bool is_from_sp = get_bit(halfword, 1), is_store = get_bit(halfword, 15);
    if (!is_from_sp)
        return get_bits(halfword, 12, 10) << 3 |
               (is_double ? get_bits(halfword, 6, 5) << 6
                          : get_bit(halfword, 5) << 6 | get_bit(halfword, 6) << 2);
    if (is_store)
        return is_double ? get_bits(halfword, 9, 7) << 6 | get_bits(halfword, 12, 10) << 3
                         : get_bits(halfword, 8, 7) << 6 | get_bits(halfword, 12, 9) << 2;
    return get_bit(halfword, 12) << 5 |
           (is_double ? get_bits(halfword, 4, 2) << 6 | get_bits(halfword, 6, 5) << 3
                      : get_bits(halfword, 3, 2) << 6 | get_bits(halfword, 6, 4) << 2);
}

static void decode_compressed_transfer(const DecodeContext *d, uint32_t halfword)
{
    const bool is_from_sp = get_bit(halfword, 1), is_store = get_bit(halfword, 15);
    const uint32_t form = get_bits(halfword, 14, 13); /* fld; lw; ld, or flw on RV32 */
    const bool is_floating = form == 1 || (form == 3 && d->word_size == 4);
    const bool is_double = form == 1 || (form == 3 && d->word_size == 8);
    const uint32_t reg = !is_from_sp ? get_compressed_register(halfword, 2)
                         : is_store  ? get_bits(halfword, 6, 2)
                                     : get_bits(halfword, 11, 7);
    add_transfer(d, is_store, is_double || d->word_size == 4,
                 is_floating ? map_float_register(reg) : map_integer_register(reg),
                 is_from_sp ? RV_SP : get_compressed_register(halfword, 7),
                 get_compressed_offset(halfword, is_double));
}

static void decode_compressed_jump(const DecodeContext *d, uint32_t halfword, uint32_t rd)
{
    const uint32_t displacement = get_bit(halfword, 12) << 11 | get_bit(halfword, 8) << 10 |
                                  get_bits(halfword, 10, 9) << 8 | get_bit(halfword, 6) << 7 |
                                  get_bit(halfword, 7) << 6 | get_bit(halfword, 2) << 5 |
                                  get_bit(halfword, 11) << 4 | get_bits(halfword, 5, 3) << 1;
    set_jump(d, rd, TARGET_DIRECT, add_displacement(d->address, displacement, 12));
}

static void decode_compressed_branch(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t displacement = get_bit(halfword, 12) << 8 | get_bits(halfword, 6, 5) << 6 |
                                  get_bit(halfword, 2) << 5 | get_bits(halfword, 11, 10) << 3 |
                                  get_bits(halfword, 4, 3) << 1;
    set_branch(d, get_bit(halfword, 13), get_compressed_register(halfword, 7), RV_ZERO,
               add_displacement(d->address, displacement, 9));
}

static void decode_compressed_lui(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t rd = get_bits(halfword, 11, 7);
    const uint32_t immediate = get_bit(halfword, 12) << 9 | get_bits(halfword, 4, 3) << 7 |
                               get_bit(halfword, 5) << 6 | get_bit(halfword, 2) << 5 |
                               get_bit(halfword, 6) << 4;
    if (rd == RV_SP) /* c.addi16sp */
        assign_register(d, OP_ADD, RV_SP, RV_SP, sign_extend(immediate, 10));
    else if (get_compressed_immediate(halfword) != 0) /* else it is c.mop, which writes nothing */
        assign_register(d, OP_CONSTANT, map_integer_register(rd), NO_REGISTER,
                        get_compressed_immediate(halfword) * 4096);
}

static void decode_compressed_arithmetic(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t rd = get_compressed_register(halfword, 7);
    if ((halfword & 0x1c60) == 0x0c00)
        subtract_registers(d, rd, rd, get_compressed_register(halfword, 2));
    else if ((halfword & 0x1c60) == 0x1c40) /* c.mul */
        assign_register(d, OP_SCALE_INTEGER, map_integer_register(rd), map_integer_register(rd), 0);
    else
        clobber_register(d, map_integer_register(rd));
}

static void decode_compressed_register(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t rd = get_bits(halfword, 11, 7), rs = get_bits(halfword, 6, 2);
    if (rs != RV_ZERO) /* c.add, c.mv */
        add_registers(d, rd, get_bit(halfword, 12) ? rd : RV_ZERO, rs);
    else if (rd != RV_ZERO) /* c.jalr, c.jr */
        set_register_jump(d, get_bit(halfword, 12) ? RV_RA : RV_ZERO, rd);
    else
        d->instruction->flow = get_bit(halfword, 12) ? FLOW_TRAP : FLOW_INVALID; /* c.ebreak */
}

#define RVC_OPCODE(quadrant, function) ((quadrant) << 3 | (function))

static void decode_compressed(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t rd = get_bits(halfword, 11, 7);
    switch (RVC_OPCODE(get_bits(halfword, 1, 0), get_bits(halfword, 15, 13))) {
    case RVC_OPCODE(0, 0): /* c.addi4spn */
        if (halfword == 0)
            d->instruction->flow = FLOW_TRAP;
        else
            add_immediate(d, OP_ADD, get_compressed_register(halfword, 2), RV_SP,
                          get_bits(halfword, 10, 7) << 6 | get_bits(halfword, 12, 11) << 4 |
                              get_bit(halfword, 5) << 3 | get_bit(halfword, 6) << 2);
        break;
    case RVC_OPCODE(0, 4): /* Zcb's loads and stores of bytes and halfwords */
        add_transfer(d, get_bit(halfword, 11), false,
                     map_integer_register(get_compressed_register(halfword, 2)),
                     get_compressed_register(halfword, 7),
                     get_bit(halfword, 5) << 1 | (get_bit(halfword, 6) & ~get_bit(halfword, 10)));
        break;
    case RVC_OPCODE(1, 0): /* c.addi */
        if (halfword == 1)
            d->instruction->flow = FLOW_PADDING;
        else
            add_immediate(d, OP_ADD, rd, rd, get_compressed_immediate(halfword));
        break;
    case RVC_OPCODE(1, 1): /* c.jal, or c.addiw */
        if (d->word_size == 4)
            decode_compressed_jump(d, halfword, RV_RA);
        else
            add_immediate(d, OP_ADD_INTEGER, rd, rd, get_compressed_immediate(halfword));
        break;
    case RVC_OPCODE(1, 2): /* c.li */
        add_immediate(d, OP_ADD, rd, RV_ZERO, get_compressed_immediate(halfword));
        break;
    case RVC_OPCODE(1, 3):
        decode_compressed_lui(d, halfword);
        break;
    case RVC_OPCODE(1, 4):
        decode_compressed_arithmetic(d, halfword);
        break;
    case RVC_OPCODE(1, 5):
        decode_compressed_jump(d, halfword, RV_ZERO);
        break;
    case RVC_OPCODE(1, 6):
    case RVC_OPCODE(1, 7):
        decode_compressed_branch(d, halfword);
        break;
    case RVC_OPCODE(2, 0):
        shift_left(d, rd, rd, get_bit(halfword, 12) << 5 | get_bits(halfword, 6, 2));
        break;
    case RVC_OPCODE(2, 4):
        decode_compressed_register(d, halfword);
        break;
    default:
        decode_compressed_transfer(d, halfword);
    }
}

/* Zcmp and Zcmt */

static Register get_saved_register(uint32_t index)
{
    return (Register)(index < 2 ? RV_S0 + index : RV_S2 + index - 2);
}

/* cm.push, cm.pop, cm.popretz and cm.popret keep ra lowest, and s0 onwards above it. */
static void decode_push_or_pop(const DecodeContext *d, uint32_t halfword)
{
    const uint32_t list = get_bits(halfword, 7, 4), saved_count = list == 15 ? 12 : list - 4;
    int64_t set = 1 << RV_RA;
    for (uint32_t i = 0; i < saved_count; i++)
        set |= 1 << get_saved_register(i);
    const int64_t size = (int64_t)(saved_count + 1) * d->word_size;
    const int64_t frame = (size + 15) / 16 * 16 + 16 * (int64_t)get_bits(halfword, 3, 2);
    const bool is_push = get_bits(halfword, 10, 9) == 0;
    assign_register(d, OP_ADD, SCRATCH_REGISTER, RV_SP, is_push ? -size : frame - size);
    add_operation(d->instruction, is_push ? OP_STORE_SET : OP_LOAD_SET, NO_REGISTER,
                  SCRATCH_REGISTER, set);
    assign_register(d, OP_ADD, RV_SP, RV_SP, is_push ? -frame : frame);
    if (get_bits(halfword, 10, 9) == 2)
        clobber_register(d, RV_A0);
    if (get_bit(halfword, 10))
        d->instruction->flow = FLOW_RETURN;
}

static void decode_zcm(const DecodeContext *d, uint32_t halfword)
{
    const Register first = get_saved_register(get_bits(halfword, 9, 7));
    const Register second = get_saved_register(get_bits(halfword, 4, 2));
    if ((halfword & 0x1900) == 0x1800 && get_bits(halfword, 7, 4) >= 4) {
        decode_push_or_pop(d, halfword);
    } else if ((halfword & 0x1c60) == 0x0c20) { /* cm.mvsa01 */
        assign_register(d, OP_ADD, first, RV_A0, 0);
        assign_register(d, OP_ADD, second, RV_A1, 0);
    } else if ((halfword & 0x1c60) == 0x0c60) { /* cm.mva01s */
        assign_register(d, OP_ADD, RV_A0, first, 0);
        assign_register(d, OP_ADD, RV_A1, second, 0);
    } else if (get_bits(halfword, 12, 10) == 0) { /* cm.jt, cm.jalt */
        set_jump(d, get_bits(halfword, 9, 2) < 32 ? RV_ZERO : RV_RA, TARGET_INDIRECT, 0);
    } else {
        d->instruction->flow = FLOW_INVALID;
    }
}

static void decode_instruction(const Code *code, uint32_t offset, unsigned word_size, bool has_zcm,
                               Instruction *instruction)
{
    const DecodeContext d = {code, instruction, code->address + offset, word_size};
    Cursor cursor = make_code_cursor(code, offset);
    const uint32_t low = cursor_read_u16(&cursor);
    const bool is_compressed = (low & 3) != 3;
    if (!begin_instruction(code, offset, is_compressed ? 2 : 4, instruction))
        return;
    if (!is_compressed)
        decode_word(&d, low | (uint32_t)cursor_read_u16(&cursor) << 16);
    else if (has_zcm && (low & 0xe003) == 0xa002)
        decode_zcm(&d, low);
    else
        decode_compressed(&d, low);
    if (word_size == 4)
        instruction->target = (uint32_t)instruction->target;
}

void riscv32_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, 4, false, instruction);
}

void riscv64_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, 8, false, instruction);
}

void riscv32_zcm_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, 4, true, instruction);
}

void riscv64_zcm_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_instruction(code, offset, 8, true, instruction);
}
