/* Constructors for ValueEffects, shared by the value decoders. */
#pragma once

#include "arch/value_effects.h"
#include "decoder.h"

ValueDecoder x86_64_decode_values, i386_decode_values, aarch64_decode_values, arm_decode_values,
    thumb_decode_values, riscv32_decode_values, riscv64_decode_values, ppc64_decode_values,
    s390x_decode_values;

/* These return the new expression, or 0 if `effects` is full. */
ExpressionId make_constant(ValueEffects *effects, int64_t value);
ExpressionId make_address(ValueEffects *effects, uint64_t address);
ExpressionId make_toc_pointer(ValueEffects *effects);
ExpressionId make_register(ValueEffects *effects, unsigned reg);
ExpressionId make_sum(ValueEffects *effects, ExpressionId left, ExpressionId right);
ExpressionId make_difference(ValueEffects *effects, ExpressionId left, ExpressionId right);
ExpressionId make_offset(ValueEffects *effects, ExpressionId base, int64_t offset);
ExpressionId make_selection(ValueEffects *effects, ExpressionId left, ExpressionId right);
ExpressionId make_product(ValueEffects *effects, ExpressionId value, int64_t factor);
ExpressionId make_left_shift(ValueEffects *effects, ExpressionId value, unsigned bit_count);
ExpressionId make_right_shift(ValueEffects *effects, ExpressionId value, unsigned bit_count);
ExpressionId make_mask(ValueEffects *effects, ExpressionId value, uint64_t mask);
/* `value`, of `width` bits, rotated left by `rotation` bits and then masked. */
ExpressionId make_rotation(ValueEffects *effects, ExpressionId value, unsigned width,
                           unsigned rotation, uint64_t mask);
/* `size` is in bytes. */
ExpressionId make_extension(ValueEffects *effects, ExpressionId value, unsigned size,
                            bool is_signed);
ExpressionId make_load(ValueEffects *effects, ExpressionId address, unsigned size, bool is_signed);

void add_assignment(ValueEffects *effects, unsigned reg, ExpressionId value);
void add_store(ValueEffects *effects, ExpressionId address, unsigned size, ExpressionId value);
/* Also sets bit 0 of `written_flags`. */
void set_comparison(ValueEffects *effects, ExpressionId left, ExpressionId right);
/* Sets the condition from its 4-bit encoding, which ARM and AArch64 share. */
void set_arm_condition(ValueEffects *effects, unsigned condition);

/* A mask of bits `high` down to `low`; 0 if `high` < `low`. */
static inline uint64_t get_bit_mask(unsigned high, unsigned low)
{
    return UINT64_MAX >> (63 - high) & UINT64_MAX << low;
}
