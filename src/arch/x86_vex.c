/*
 * VEX and EVEX instructions that Zydis 4.0 lacks (Intel SDM volume 2, 2.3 and 2.7; APX Architecture
 * Specification, 3.1.2). The prefix, the opcode map and ModRM determine the length, and only a few
 * opcodes write a general register. r16 to r31 are caller-saved, and are not tracked.
 */
#include "x86.h"

enum {
    VEX_ESCAPE = 0xc4,
    EVEX_ESCAPE = 0x62,
    PROMOTED_MAP = 4, /* the legacy instructions, with a new destination or without flags */
    MSR_MAP = 7,
    PREFIX_66 = 1,
    PREFIX_F3 = 2,
    PREFIX_F2 = 3,
};

/* The general registers that an opcode writes. */
enum {
    UNASSIGNED = '.',
    WRITES_NONE = '-',
    WRITES_REG = 'r',
    WRITES_RM = 'm',
    WRITES_V = 'v',
    WRITES_REG_AND_V = 'b',
    WRITES_REG_IF_SCALAR = 's', /* a conversion with prefix F3 or F2 */
    WRITES_RM_IF_66 = 'd',      /* vmovd, vmovq, vmovw */
    WRITES_RM_IF_F2 = 'u',      /* rdmsr, urdmsr */
    PROMOTED = 'p',             /* see describe_promoted */
};

/* Indexed by map and opcode, with 16 opcodes in each literal. VEX and EVEX share the table. */
/* clang-format off */
static const char opcode_effects[8][256 + 1] = {
    [1] = "................" "--------........" "........----rr--" "................"
          "................" ".-..------------" "----------------" "-------.ss--..d-"
          "................" "---r............" "................" "................"
          "..-.-r-........." ".------.--------" "----------------" ".------.-------.",
    [2] = "----------------" "----------------" "----------------" "----------------"
          "----------------" "------..-----.--" "..-------..-----" "----------------"
          "...-....--------" "----..----------" "----..----------" "--..------------"
          "....-.---.----.-" "..--......------" "rrrrrrrrrrrrrrrr" "..rv.rbr........",
    [3] = "----------------" "....mmmm----.---" "----.---........" "----....----..--"
          "-----.-.-----..." "--------........" "......--........" "----...-........"
          "................" "................" "................" "................"
          "..-...........--" "..............--" "................" "r...............",
    [4] = "pppp....pppp...." "pppp....pppp...." "ppppp...ppppp..." "pppp....----...."
          "pppppppppppppppp" "................" "pp...-p..p.p...." "................"
          "pp.p--..p.pp...p" "................" ".....p.......p.p" "................"
          "pp.............." "pppp............" "................" "pp-.ppppu-..-.pp",
    [5] = "................" "--......-..-.--." "..........-.rr--" "................"
          "................" ".-......--------" "........----ss--" "....-...ss----d."
          "................" "................" "................" "................"
          "................" "................" "................" "........--...-..",
    [6] = "................" "...-............" "............--.." "................"
          "..--........----" "......--........" "................" "................"
          "--.............." "......----------" "......----------" "......----------"
          "................" "......--........" "................" "................",
    [7] = "................" "................" "................" "................"
          "................" "................" "................" "................"
          "................" "................" "................" "................"
          "................" "................" "................" "......u.u.......",
};
/* clang-format on */

typedef struct {
    uint8_t map, opcode, prefix;
    uint8_t modrm;
    uint8_t extension; /* ModRM.reg, for the opcodes that it is a part of */
    bool is_wide, has_new_destination, has_no_flags;
    Register reg, rm, v; /* `rm` is NO_REGISTER also for memory */
    int64_t immediate;
} VexFields;

static bool is_one_of(uint8_t opcode, const char *opcodes)
{
    return opcode != 0 && strchr(opcodes, opcode);
}

static bool is_test(const VexFields *fields)
{
    return is_one_of(fields->opcode, "\xf6\xf7") && fields->extension < 2;
}

static bool is_immediate_group(const VexFields *fields)
{
    return is_one_of(fields->opcode, "\x80\x81\x83");
}

/* ccmp and ctest. */
static bool is_comparison(const VexFields *fields)
{
    return is_one_of(fields->opcode, "\x38\x39\x3a\x3b\x84\x85") || is_test(fields) ||
           (is_immediate_group(fields) && fields->extension == 7);
}

/* Encoding */

static Register map_tracked_register(unsigned number, bool is_64_bit)
{
    return !is_64_bit    ? x86_map_register(number & 7)
           : number < 16 ? x86_map_register(number)
                         : NO_REGISTER;
}

/* `payload` is the EVEX bytes P0 to P2, in which most bits of a register's number are inverted. */
static VexFields read_fields(Cursor *cursor, uint32_t payload, bool is_64_bit)
{
    const uint32_t inverse = ~payload;
    const uint8_t opcode = cursor_read_u8(cursor), modrm = cursor_read_u8(cursor);
    const unsigned reg =
        get_bit(inverse, 4) << 4 | get_bit(inverse, 7) << 3 | get_bits(modrm, 5, 3);
    const unsigned rm = get_bit(payload, 3) << 4 | get_bit(inverse, 5) << 3 | get_bits(modrm, 2, 0);
    const unsigned v = get_bit(inverse, 19) << 4 | get_bits(inverse, 14, 11);
    return (VexFields){
        .map = (uint8_t)get_bits(payload, 2, 0),
        .opcode = opcode,
        .prefix = (uint8_t)get_bits(payload, 9, 8),
        .modrm = modrm,
        .extension = (uint8_t)get_bits(modrm, 5, 3),
        .is_wide = get_bit(payload, 15),
        .has_new_destination = get_bit(payload, 20),
        .has_no_flags = get_bit(payload, 18),
        .reg = map_tracked_register(reg, is_64_bit),
        .rm = get_bits(modrm, 7, 6) == 3 ? map_tracked_register(rm, is_64_bit) : NO_REGISTER,
        .v = map_tracked_register(v, is_64_bit),
    };
}

/*
 * Reads the payload of a 3-byte VEX prefix, and returns the equivalent EVEX payload, or 0 if its
 * map is rejected. Zydis has every VEX instruction of map 1, the only map of the 2-byte prefix, so
 * what it rejects there is data.
 */
static uint32_t read_vex_payload(Cursor *cursor)
{
    constexpr uint32_t EVEX_ONLY_BITS = 1 << 4 | 1 << 10 | 1 << 19; /* R4, X4 and V4, inverted */
    const uint32_t payload = cursor_read_u16(cursor), map = get_bits(payload, 4, 0);
    return map < 2 || map == PROMOTED_MAP || map > MSR_MAP ? 0 : payload | EVEX_ONLY_BITS;
}

/* Checks the reserved bits and combinations, which rejects most data. */
static bool is_valid_payload(uint32_t payload, const VexFields *fields, bool is_64_bit)
{
    const bool has_memory = get_bits(fields->modrm, 7, 6) != 3;
    const bool has_rounding = !has_memory && get_bit(payload, 20) && fields->map != PROMOTED_MAP;
    /* In 32-bit mode, other values of R and X encode les and bound, and there is no APX. */
    if (!is_64_bit && (get_bits(payload, 7, 6) != 3 || get_bit(payload, 3) ||
                       fields->map == PROMOTED_MAP || fields->map == MSR_MAP))
        return false;
    if (fields->map == 0 || (!get_bit(payload, 10) && !(has_memory && is_64_bit)))
        return false;
    if (fields->map == PROMOTED_MAP)
        return get_bits(payload, 23, 21) == 0 &&
               (get_bits(payload, 17, 16) == 0 || is_comparison(fields));
    const bool zeroes_without_mask = get_bit(payload, 23) && get_bits(payload, 18, 16) == 0;
    return !zeroes_without_mask && (get_bits(payload, 22, 21) != 3 || has_rounding);
}

static void skip_address(Cursor *cursor, uint8_t modrm, bool is_16_bit)
{
    const unsigned mode = get_bits(modrm, 7, 6);
    unsigned base = get_bits(modrm, 2, 0);
    if (mode != 3 && base == 4 && !is_16_bit)
        base = get_bits(cursor_read_u8(cursor), 2, 0);
    if (mode == 1)
        cursor_skip(cursor, 1);
    else if (mode == 2 || (mode == 0 && base == (is_16_bit ? 6 : 5)))
        cursor_skip(cursor, is_16_bit ? 2 : 4);
}

static unsigned get_immediate_size(const VexFields *fields)
{
    if (fields->map == 1)
        return is_one_of(fields->opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6");
    if (fields->map != PROMOTED_MAP)
        return fields->map == 3 ? 1 : fields->map == MSR_MAP ? 4 : 0;
    if (is_one_of(fields->opcode, "\x69\x81") || (fields->opcode == 0xf7 && is_test(fields)))
        return fields->prefix == PREFIX_66 && !fields->is_wide ? 2 : 4;
    return is_one_of(fields->opcode, "\x24\x2c\x6b\x80\x83\xc0\xc1") || is_test(fields);
}

/* Effects */

static Register get_promoted_destination(const VexFields *fields)
{
    const uint8_t opcode = fields->opcode;
    const bool is_conditional = opcode >> 4 == 4;
    const bool is_wrss = opcode == 0x66 && fields->prefix == 0;
    const bool is_invalidation = is_one_of(opcode, "\xf0\xf1") && fields->prefix == PREFIX_F3;
    if (is_comparison(fields) || is_wrss || is_invalidation)
        return NO_REGISTER;
    /* For setcc and imul, the ND bit zeroes the upper bits instead (ZU). */
    if (is_conditional && fields->prefix == PREFIX_F2)
        return fields->rm;
    if (fields->has_new_destination && !is_one_of(opcode, "\x69\x6b"))
        return fields->v;
    const bool writes_rm =
        opcode < 0x38 ? !get_bit(opcode, 1)
        : is_conditional
            ? fields->has_no_flags
            : is_immediate_group(fields) ||
                  is_one_of(opcode, "\x61\xa5\xad\xc0\xc1\xd0\xd1\xd2\xd3\xf6\xf7\xfe\xff");
    return writes_rm ? fields->rm : fields->reg;
}

/* The 64-bit add, sub and `and` that compute a stack address. Returns false for any other. */
static bool describe_arithmetic(const VexFields *fields, Register destination,
                                Instruction *instruction)
{
    enum {
        ADD = 0,
        AND = 4,
        SUB = 5
    };
    const bool has_immediate = is_one_of(fields->opcode, "\x81\x83");
    if (!fields->is_wide || !(has_immediate || is_one_of(fields->opcode, "\x01\x03\x29\x2b")))
        return false;
    const unsigned operation = has_immediate ? fields->extension : fields->opcode >> 3;
    const bool is_reg_first = !has_immediate && get_bit(fields->opcode, 1);
    const Register first = is_reg_first ? fields->reg : fields->rm,
                   second = is_reg_first ? fields->rm : fields->reg;
    const bool adjusts_stack = destination == RSP && first == RSP;
    if (has_immediate && (operation == ADD || operation == SUB))
        add_operation(instruction, OP_ADD, destination, first,
                      operation == ADD ? fields->immediate : -fields->immediate);
    else if (has_immediate && operation == AND && adjusts_stack)
        add_operation(instruction, OP_ALIGN, RSP, RSP, fields->immediate);
    else if (!has_immediate && adjusts_stack && second != NO_REGISTER)
        add_register_operation(instruction,
                               operation == ADD ? OP_ADD_REGISTER : OP_SUBTRACT_REGISTER, RSP, RSP,
                               second);
    return instruction->operation_count > 0;
}

static void describe_promoted(const VexFields *fields, Instruction *instruction)
{
    const Register destination = get_promoted_destination(fields);
    if (fields->opcode == 0xff && fields->extension == 6) { /* push2 */
        add_operation(instruction, OP_STORE, fields->v, RSP, -8);
        add_operation(instruction, OP_STORE, fields->rm, RSP, -16);
        add_operation(instruction, OP_ADD, RSP, RSP, -16);
    } else if (fields->opcode == 0x8f) { /* pop2 */
        add_operation(instruction, OP_ADD, RSP, RSP, 16);
        add_operation(instruction, OP_LOAD, fields->v, RSP, -16);
        add_operation(instruction, OP_LOAD, fields->rm, RSP, -8);
    } else if (is_one_of(fields->opcode, "\xf6\xf7") && fields->extension >= 4) { /* mul, div */
        instruction->clobbers = REGISTER_BIT(RAX) | (fields->opcode == 0xf7) * REGISTER_BIT(RDX);
    } else if (!describe_arithmetic(fields, destination, instruction)) {
        instruction->clobbers = REGISTER_BIT(destination);
    }
}

/* Each field may be a destination. A check that depends on one is undecided, not wrong. */
static void describe_unassigned(const VexFields *fields, Instruction *instruction)
{
    const Register candidates[] = {fields->reg, fields->rm, fields->v};
    for (size_t i = 0; i < sizeof candidates; i++)
        if (candidates[i] != NO_REGISTER)
            add_operation(instruction, OP_UNMODELLED, candidates[i], NO_REGISTER, 0);
}

static RegisterSet get_written_registers(const VexFields *fields, char effect)
{
    switch (effect) {
    case WRITES_REG:
        return REGISTER_BIT(fields->reg);
    case WRITES_RM:
        return REGISTER_BIT(fields->rm);
    case WRITES_V:
        return REGISTER_BIT(fields->v);
    case WRITES_REG_AND_V:
        return REGISTER_BIT(fields->reg) | REGISTER_BIT(fields->v);
    case WRITES_REG_IF_SCALAR:
        return fields->prefix >= PREFIX_F3 ? REGISTER_BIT(fields->reg) : 0;
    case WRITES_RM_IF_66:
        return fields->prefix == PREFIX_66 ? REGISTER_BIT(fields->rm) : 0;
    case WRITES_RM_IF_F2:
        return fields->prefix == PREFIX_F2 ? REGISTER_BIT(fields->rm) : 0;
    case WRITES_NONE:
    default:
        return 0;
    }
}

bool x86_decode_vex(const Code *code, uint32_t offset, bool is_64_bit, Instruction *instruction)
{
    Cursor cursor = x86_make_instruction_cursor(code, offset);
    bool has_16_bit_address = false;
    uint8_t escape;
    /* Any prefix other than a segment or address size override raises #UD. */
    while (is_one_of(escape = cursor_read_u8(&cursor), "\x26\x2e\x36\x3e\x64\x65\x67"))
        has_16_bit_address |= escape == 0x67 && !is_64_bit;
    if (escape != VEX_ESCAPE && escape != EVEX_ESCAPE)
        return false;
    const uint32_t payload =
        escape == VEX_ESCAPE ? read_vex_payload(&cursor) : (uint32_t)cursor_read_uint(&cursor, 3);
    VexFields fields = read_fields(&cursor, payload, is_64_bit);
    skip_address(&cursor, fields.modrm, has_16_bit_address);
    fields.immediate = cursor_read_int(&cursor, get_immediate_size(&fields));
    if (cursor.error || !is_valid_payload(payload, &fields, is_64_bit))
        return false;

    begin_instruction(code, offset, (unsigned)cursor_get_offset(&cursor), instruction);
    const char effect = opcode_effects[fields.map][fields.opcode];
    if (effect == PROMOTED)
        describe_promoted(&fields, instruction);
    else if (effect == UNASSIGNED)
        describe_unassigned(&fields, instruction);
    else
        instruction->clobbers = get_written_registers(&fields, effect);
    instruction->clobbers &= ~REGISTER_BIT(NO_REGISTER);
    return true;
}
