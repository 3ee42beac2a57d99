/* Finds the comparison that bounds the index of a jump table. */
#pragma once

#include "slicer.h"

/* `root` * `scale` + `offset`, which passed through `size` bytes at the narrowest. */
typedef struct {
    Definition root;
    uint64_t scale, offset;
    uint8_t size;
} LinearForm;

/* Looks through extensions and constant addends, and if `allows_scaling` through factors. */
LinearForm get_linear_form(Slicer *slicer, Definition definition, bool allows_scaling);

/* Whether `a` and `b` certainly compute the same value, given that memory is unchanged. */
bool is_same_value(Slicer *slicer, const Definition *a, const Definition *b);

/* Matches `(x << a) >> b` with a >= b, a zero extension to `*size` bytes times `*scale`. */
bool match_shift_pair(Slicer *slicer, const Definition *definition, Definition *operand,
                      uint8_t *size, uint64_t *scale);

typedef enum {
    LIMIT_UPPER,
    LIMIT_LOWER
} LimitKind;

/* A conditional branch that implies `value` - `offset` <= `limit`, or < if `is_strict`. For
 * LIMIT_LOWER the relation is >= or >. */
typedef struct {
    Definition limit;
    SliceEdge edge;
    uint64_t offset;
    bool is_strict, is_signed;
} BranchBound;

/*
 * Finds the nearest bound on `value` that holds on `edge`, among its unique predecessors. Only the
 * low `size` bytes of `value` are used.
 */
bool find_bound_branch(Slicer *slicer, SliceEdge edge, Definition value, uint8_t size,
                       LimitKind kind, BranchBound *bound);
