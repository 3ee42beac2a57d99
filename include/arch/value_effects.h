/*
 * What one instruction computes, as expression trees over the registers before it. Only the search
 * for jump targets needs this, so it is decoded on demand and covers only the instructions that
 * compute addresses and indexes. A register that is written but not assigned here is unknown.
 */
#pragma once

#include "arch/instruction.h"

typedef enum : uint8_t {
    EXPRESSION_UNKNOWN,
    EXPRESSION_CONSTANT,    /* `constant` */
    EXPRESSION_ADDRESS,     /* `constant`, which is derived from the PC */
    EXPRESSION_TOC,         /* the TOC pointer of ppc64 */
    EXPRESSION_REGISTER,    /* the register whose number is `constant` */
    EXPRESSION_ADD,         /* `left` + `right` */
    EXPRESSION_SELECT,      /* `left` or `right` */
    EXPRESSION_MULTIPLY,    /* `left` * `constant` */
    EXPRESSION_AND,         /* `left` & `constant` */
    EXPRESSION_SHIFT_RIGHT, /* `left` >> `constant`, unsigned */
    EXPRESSION_EXTEND,      /* the low `size` bytes of `left` */
    EXPRESSION_LOAD,        /* the `size` bytes at the address `left` */
} ExpressionKind;

/* An index into ValueEffects.expressions. Expression 0 is EXPRESSION_UNKNOWN. */
typedef uint8_t ExpressionId;

typedef struct {
    int64_t constant;
    ExpressionKind kind;
    ExpressionId left, right;
    uint8_t size;
    bool is_signed; /* how `size` bytes are extended */
} Expression;

/* The relation of a comparison's left operand to its right one. */
typedef enum : uint8_t {
    ORDER_UNKNOWN,
    ORDER_LESS,
    ORDER_LESS_OR_EQUAL,
    ORDER_GREATER,
    ORDER_GREATER_OR_EQUAL,
} Order;

constexpr int MAX_EXPRESSIONS = 16;

typedef struct ValueEffects {
    Expression expressions[MAX_EXPRESSIONS];
    struct {
        Register reg;
        ExpressionId value;
    } assignments[2];
    struct {
        ExpressionId address, value;
        uint8_t size;
    } stores[2];
    uint8_t expression_count, assignment_count, store_count;
    ExpressionId target; /* of an indirect jump */

    /* One bit for each condition register; only ppc64 has several. */
    uint8_t written_flags, tested_flags;
    /* The comparison that sets `written_flags`, or that a branch without `tested_flags` makes. */
    ExpressionId compared_left, compared_right;
    Order taken_order; /* holds if a conditional branch or return is taken */
    bool is_signed;    /* of the comparison or of the condition, whichever encodes it */
} ValueEffects;
