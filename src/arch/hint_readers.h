/* The HintReader of each architecture. */
#pragma once

#include "arch/arch.h"

HintReader x86_64_read_hints, i386_read_hints, aarch64_read_hints, arm_read_hints, thumb_read_hints,
    riscv_read_hints, ppc64_read_hints, s390x_read_hints;
