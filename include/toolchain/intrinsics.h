/* How LLVM's code generators lower its intrinsics. */
#pragma once

#include <stdint.h>

typedef enum {
    LOWERED_TO_CALL,  /* on common architectures; also any function that is not an intrinsic */
    LOWERED_TO_MOVES, /* a copy or fill that is short enough to be expanded inline */
    LOWERED_TO_NO_CALL,
} IntrinsicLowering;

/* `callee` may be nullptr. `length` is that of a memory intrinsic, or UINT64_MAX if it is not
 * known.
 */
IntrinsicLowering intrinsic_get_lowering(const char *callee, uint64_t length);
