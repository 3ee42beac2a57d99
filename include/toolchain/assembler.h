/* Identifies the assembler of a unit, which determines the syntax of its source. */
#pragma once

#include "dwarf/unit.h"

typedef enum {
    ASSEMBLER_NONE,  /* a compiler produced the unit */
    ASSEMBLER_GNU,   /* GNU as or LLVM's assembler, which accept .cfi_* directives */
    ASSEMBLER_OTHER, /* such as NASM or Yasm */
} AssemblerKind;

AssemblerKind unit_get_assembler_kind(const DwarfUnit *unit);
