/* Traits of compilers and assemblers. Other layers test for a trait, never for a producer name. */
#pragma once

#include "dwarf/unit.h"

typedef enum {
    /* Hand-written code: it may nest entry points, and call into a function's body. */
    TRAIT_HAND_WRITTEN = 1 << 0,
    /* A callee preserves no register for its caller. */
    TRAIT_NO_CALLEE_SAVES = 1 << 1,
    /* Its runtime unwinds with its own tables, so it needs no .eh_frame. */
    TRAIT_OWN_UNWINDER = 1 << 2,
    /* A prologue passes the link register to the routine that grows the stack, and gets it back. */
    TRAIT_GROWS_STACK = 1 << 3,
    /* It may emit DW_AT_frame_base 0 without a location list at that offset; no variable uses it.
     */
    TRAIT_DUMMY_FRAME_BASE = 1 << 4,
    /*
     * It makes a function's DIE from its symbol, and the unit's ranges from the line rows. So a DIE
     * has the symbol's Thumb bit, follows the symbol to another unit, and may be left out.
     */
    TRAIT_DIES_FROM_SYMBOLS = 1 << 5,
    /* It saves the frame pointer just below the stack pointer, where its callees write nothing. */
    TRAIT_SAVES_FP_BELOW_SP = 1 << 6,
    /* It emits an unreachable jump to itself between a function and its literal pool. */
    TRAIT_GUARDS_LITERAL_POOLS = 1 << 7,
    /* It ends a location range after the instructions that restore its registers after a call. */
    TRAIT_LATE_RANGE_ENDS = 1 << 8,
} Trait;

typedef struct {
    const char *name;
    uint16_t language; /* matches units with this DW_LANG_* */
    const char
        *producer_prefix; /* if not null, a unit's DW_AT_producer, if any, must start with it */
    const char *marker_section; /* in a file with this section, it produced all of .debug_frame */
    unsigned traits;            /* a set of Traits */
    /* With TRAIT_GROWS_STACK: the DWARF register that passes the link register. */
    uint8_t link_copy_column;
    /* Sources with this suffix are assembly that cannot express CFI; or nullptr. */
    const char *no_cfi_source_suffix;
    /* A register that is callee-saved in the ABI, but that it uses for an argument; or nullptr. */
    const char *argument_register;
} Producer;

/* These two never return nullptr: an unknown compiler has no traits. */
const Producer *producer_get_for_unit(const DwarfUnit *unit);
/* For a function without a unit. `is_in_debug_frame`: whether its FDE is in .debug_frame. */
const Producer *producer_get_without_unit(const Image *image, bool is_in_debug_frame);
/* The producer whose naming scheme `symbol` follows, regardless of its unit; or nullptr. */
const Producer *producer_find_for_symbol(const char *symbol);

/* Whether the compiler of `unit` renames each local function whose signature it changes. */
bool unit_renames_changed_functions(const DwarfUnit *unit);

/* Whether `unit` belongs to libgcc, which a GCC may ship with debug info. */
bool unit_is_compiler_runtime(const DwarfUnit *unit);

static inline bool producer_has_trait(const Producer *producer, Trait trait)
{
    return producer->traits & trait;
}
