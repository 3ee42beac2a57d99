/* The ValueEffects of z/Architecture instructions. A 32-bit result is taken to be extended. */
#include "s390x.h"
#include "value_builder.h"

#include "base/memory.h"

typedef enum : uint8_t {
    ACTION_LOAD, /* r1 = operand */
    ACTION_ADD,
    ACTION_AND,
    ACTION_COMPARE,
    ACTION_STORE,
    ACTION_SHIFT_LEFT, /* r1 = r3 shifted by the operand */
    ACTION_SHIFT_RIGHT,
} ValueAction;

/* The instruction formats, which give r1 and the second operand. */
typedef enum : uint8_t {
    FORMAT_RR,
    FORMAT_RRE,
    FORMAT_RI,  /* a 16-bit immediate */
    FORMAT_RIL, /* a 32-bit immediate */
    FORMAT_RX,
    FORMAT_RXY,
    FORMAT_RS,
    FORMAT_RSY,
} Format;

typedef struct {
    uint16_t opcode;
    Format format;
    ValueAction action;
    uint8_t size; /* of the operand; 0 for the address itself */
    bool is_signed;
} Opcode;

#define OPCODE(number, format, action, size, is_signed)                                            \
    {number, FORMAT_##format, ACTION_##action, size, is_signed}

static const Opcode opcodes[] = {
    OPCODE(0x15, RR, COMPARE, 4, false),        /* clr */
    OPCODE(0x18, RR, LOAD, 4, true),            /* lr */
    OPCODE(0x19, RR, COMPARE, 4, true),         /* cr */
    OPCODE(0x1a, RR, ADD, 4, true),             /* ar */
    OPCODE(0x41, RX, LOAD, 0, false),           /* la */
    OPCODE(0x43, RX, LOAD, 1, false),           /* ic */
    OPCODE(0x50, RX, STORE, 4, false),          /* st */
    OPCODE(0x55, RX, COMPARE, 4, false),        /* cl */
    OPCODE(0x58, RX, LOAD, 4, true),            /* l */
    OPCODE(0x88, RS, SHIFT_RIGHT, 4, false),    /* srl */
    OPCODE(0x89, RS, SHIFT_LEFT, 4, false),     /* sll */
    OPCODE(0xa708, RI, LOAD, 2, true),          /* lhi */
    OPCODE(0xa709, RI, LOAD, 2, true),          /* lghi */
    OPCODE(0xa70a, RI, ADD, 2, true),           /* ahi */
    OPCODE(0xa70b, RI, ADD, 2, true),           /* aghi */
    OPCODE(0xa70e, RI, COMPARE, 2, true),       /* chi */
    OPCODE(0xa70f, RI, COMPARE, 2, true),       /* cghi */
    OPCODE(0xb3c1, RRE, LOAD, 8, false),        /* ldgr */
    OPCODE(0xb3cd, RRE, LOAD, 8, false),        /* lgdr */
    OPCODE(0xb904, RRE, LOAD, 8, false),        /* lgr */
    OPCODE(0xb908, RRE, ADD, 8, false),         /* agr */
    OPCODE(0xb914, RRE, LOAD, 4, true),         /* lgfr */
    OPCODE(0xb916, RRE, LOAD, 4, false),        /* llgfr */
    OPCODE(0xb918, RRE, ADD, 4, true),          /* agfr */
    OPCODE(0xb921, RRE, COMPARE, 8, false),     /* clgr */
    OPCODE(0xb984, RRE, LOAD, 1, false),        /* llgcr */
    OPCODE(0xb985, RRE, LOAD, 2, false),        /* llghr */
    OPCODE(0xb994, RRE, LOAD, 1, false),        /* llcr */
    OPCODE(0xb995, RRE, LOAD, 2, false),        /* llhr */
    OPCODE(0xc00b, RIL, AND, 4, false),         /* nilf */
    OPCODE(0xc208, RIL, ADD, 4, true),          /* agfi */
    OPCODE(0xc209, RIL, ADD, 4, true),          /* afi */
    OPCODE(0xc20e, RIL, COMPARE, 4, false),     /* clgfi */
    OPCODE(0xc20f, RIL, COMPARE, 4, false),     /* clfi */
    OPCODE(0xe304, RXY, LOAD, 8, false),        /* lg */
    OPCODE(0xe308, RXY, ADD, 8, false),         /* ag */
    OPCODE(0xe314, RXY, LOAD, 4, true),         /* lgf */
    OPCODE(0xe316, RXY, LOAD, 4, false),        /* llgf */
    OPCODE(0xe318, RXY, ADD, 4, true),          /* agf */
    OPCODE(0xe321, RXY, COMPARE, 8, false),     /* clg */
    OPCODE(0xe324, RXY, STORE, 8, false),       /* stg */
    OPCODE(0xe350, RXY, STORE, 4, false),       /* sty */
    OPCODE(0xe358, RXY, LOAD, 4, true),         /* ly */
    OPCODE(0xe371, RXY, LOAD, 0, false),        /* lay */
    OPCODE(0xe390, RXY, LOAD, 1, false),        /* llgc */
    OPCODE(0xe391, RXY, LOAD, 2, false),        /* llgh */
    OPCODE(0xe394, RXY, LOAD, 1, false),        /* llc */
    OPCODE(0xe395, RXY, LOAD, 2, false),        /* llh */
    OPCODE(0xeb0c, RSY, SHIFT_RIGHT, 8, false), /* srlg */
    OPCODE(0xeb0d, RSY, SHIFT_LEFT, 8, false),  /* sllg */
    OPCODE(0xebde, RSY, SHIFT_RIGHT, 4, false), /* srlk */
    OPCODE(0xebdf, RSY, SHIFT_LEFT, 4, false),  /* sllk */
};

constexpr uint16_t OPCODE_LDGR = 0xb3c1;
constexpr uint16_t OPCODE_LGDR = 0xb3cd;

/* The instruction's bytes are in bits 47 to 0 of `code`. Nibble 0 is the most significant one. */
static uint32_t get_nibbles(uint64_t code, unsigned first, unsigned count)
{
    return (uint32_t)(code >> (48 - 4 * (first + count)) & get_bit_mask(4 * count - 1, 0));
}

static uint32_t get_opcode(uint64_t code)
{
    const uint32_t first = get_nibbles(code, 0, 2);
    if (first == 0xa7 || first == 0xc0 || first == 0xc2)
        return first << 8 | get_nibbles(code, 3, 1);
    if (first == 0xb3 || first == 0xb9)
        return get_nibbles(code, 0, 4);
    return first == 0xe3 || first == 0xeb || first == 0xec ? first << 8 | get_nibbles(code, 10, 2)
                                                           : first;
}

/* In an address, r0 means zero. */
static ExpressionId read_address_register(ValueEffects *effects, uint32_t reg)
{
    return reg ? make_register(effects, reg) : make_constant(effects, 0);
}

static ExpressionId decode_address(ValueEffects *effects, uint64_t code, bool is_long)
{
    const uint32_t high = is_long ? get_nibbles(code, 8, 2) : 0;
    return make_offset(effects,
                       make_sum(effects, read_address_register(effects, get_nibbles(code, 4, 1)),
                                read_address_register(effects, get_nibbles(code, 3, 1))),
                       sign_extend(high << 12 | get_nibbles(code, 5, 3), 20));
}

static ExpressionId decode_operand(ValueEffects *effects, uint64_t code, const Opcode *opcode)
{
    ExpressionId value;
    if (opcode->format <= FORMAT_RRE) {
        value = make_register(effects, get_nibbles(code, opcode->format == FORMAT_RR ? 3 : 7, 1) +
                                           (opcode->opcode == OPCODE_LGDR ? S390X_F0 : 0));
    } else if (opcode->format <= FORMAT_RIL) {
        value = make_constant(effects, get_nibbles(code, 4, 2U * opcode->size));
    } else if (opcode->format >= FORMAT_RS) {
        value = make_register(effects, get_nibbles(code, opcode->format == FORMAT_RS ? 2 : 3, 1));
    } else {
        value = decode_address(effects, code, opcode->format == FORMAT_RXY);
        return opcode->size && opcode->action != ACTION_STORE
                   ? make_load(effects, value, opcode->size, opcode->is_signed)
                   : value;
    }
    return make_extension(effects, value, opcode->size, opcode->is_signed);
}

static void decode_listed(ValueEffects *effects, uint64_t code, const Opcode *opcode)
{
    const uint32_t r1 = get_nibbles(code, opcode->format == FORMAT_RRE ? 6 : 2, 1) +
                        (opcode->opcode == OPCODE_LDGR ? S390X_F0 : 0);
    const ExpressionId first = make_register(effects, r1),
                       operand = decode_operand(effects, code, opcode);
    effects->written_flags = opcode->action == ACTION_ADD || opcode->action == ACTION_AND;
    switch (opcode->action) {
    case ACTION_LOAD:
        add_assignment(effects, r1, operand);
        break;
    case ACTION_ADD:
        add_assignment(effects, r1, make_sum(effects, first, operand));
        break;
    case ACTION_AND:
        add_assignment(effects, r1, make_mask(effects, first, get_nibbles(code, 4, 8)));
        break;
    case ACTION_COMPARE:
        set_comparison(effects, first, operand);
        effects->is_signed = opcode->is_signed;
        break;
    case ACTION_STORE:
        add_store(effects, operand, opcode->size, first);
        break;
    case ACTION_SHIFT_LEFT:
    case ACTION_SHIFT_RIGHT:
        if (get_nibbles(code, 4, 1) == 0)
            add_assignment(effects, r1,
                           (opcode->action == ACTION_SHIFT_LEFT
                                ? make_left_shift
                                : make_right_shift)(effects, operand, get_nibbles(code, 5, 3)));
        break;
    }
}

/* The bits of `mask` are equal, low, high and overflow, which no comparison sets. */
static Order get_order(uint32_t mask)
{
    static const Order orders[8] = {[1] = ORDER_GREATER,
                                    [2] = ORDER_LESS,
                                    [5] = ORDER_GREATER_OR_EQUAL,
                                    [6] = ORDER_LESS_OR_EQUAL};
    return orders[mask >> 1];
}

static void decode_compare_and_branch(ValueEffects *effects, uint64_t code, uint32_t opcode)
{
    const bool has_immediate = opcode >= 0xec7c;
    effects->is_signed = opcode % 2 == 0;
    const uint32_t immediate = get_nibbles(code, 8, 2);
    set_comparison(
        effects, make_register(effects, get_nibbles(code, 2, 1)),
        has_immediate
            ? make_constant(effects, effects->is_signed ? sign_extend(immediate, 8) : immediate)
            : make_register(effects, get_nibbles(code, 3, 1)));
    effects->taken_order = get_order(get_nibbles(code, has_immediate ? 3 : 8, 1));
    effects->written_flags = 0;
}

void s390x_decode_values(const Code *source, const Instruction *instruction, ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(source, instruction->offset);
    const uint64_t code = cursor_read_uint(&cursor, instruction->size)
                          << (48 - 8 * instruction->size),
                   pc = source->address + instruction->offset;
    const uint32_t opcode = get_opcode(code), r1 = get_nibbles(code, 2, 1),
                   r2 = get_nibbles(code, 3, 1);
    switch (opcode) {
    case 0x07:   /* bcr */
    case 0x47:   /* bc */
    case 0xa704: /* brc */
    case 0xc004: /* brcl */
        if (opcode <= 0x47)
            effects->target =
                opcode == 0x07 ? make_register(effects, r2) : decode_address(effects, code, false);
        effects->taken_order = get_order(r1);
        effects->tested_flags = 1;
        return;
    case 0xc000: /* larl */
        add_assignment(
            effects, r1,
            make_address(effects, add_displacement(pc, 2 * (uint64_t)get_nibbles(code, 4, 8), 33)));
        return;
    case 0xb9e8: /* agrk */
        add_assignment(effects, get_nibbles(code, 6, 1),
                       make_sum(effects, make_register(effects, get_nibbles(code, 7, 1)),
                                make_register(effects, get_nibbles(code, 4, 1))));
        break;
    case 0xec55: /* risbg and risbgn, if they zero the other bits */
    case 0xec59:
        if (get_nibbles(code, 6, 1) >= 8)
            add_assignment(effects, r1,
                           make_rotation(effects, make_register(effects, r2), 64,
                                         get_nibbles(code, 8, 2),
                                         get_bit_mask(63 - get_nibbles(code, 4, 2) % 64,
                                                      63 - get_nibbles(code, 6, 2) % 64)));
        break;
    case 0xec64: /* cgrj, clgrj, crj, clrj, cgij, clgij, cij, clij */
    case 0xec65:
    case 0xec76:
    case 0xec77:
    case 0xec7c:
    case 0xec7d:
    case 0xec7e:
    case 0xec7f:
        decode_compare_and_branch(effects, code, opcode);
        return;
    case 0xecd8: /* ahik, aghik */
    case 0xecd9:
        add_assignment(effects, r1,
                       make_offset(effects, make_register(effects, r2),
                                   sign_extend(get_nibbles(code, 4, 4), 16)));
        break;
    default:
        break;
    }
    effects->written_flags = 1;
    for (size_t i = 0; i < COUNT_OF(opcodes); i++)
        if (opcodes[i].opcode == opcode)
            decode_listed(effects, code, &opcodes[i]);
}
