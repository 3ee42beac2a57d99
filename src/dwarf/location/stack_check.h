/*
 * Evaluates an expression abstractly: only the depth of its stack, and the order of its locations
 * and pieces (DWARF 5, 2.5.1 and 2.6.1). Each check returns an error message, which may be in
 * `message`, or nullptr.
 */
#pragma once

#include "dwarf/names.h"
#include "dwarf/operation.h"
#include "dwarf/parse_error.h"

#include <inttypes.h>

/* After a call, whose effect is unknown: more entries than any expression can pop. */
constexpr int64_t UNKNOWN_STACK_DEPTH = INT64_C(1) << 40;

typedef struct {
    int64_t depth;
    uint8_t final_code; /* the operation that ended the current location, or 0 */
    bool has_operation; /* since the last piece */
    bool has_piece;
} StackState;

/* The consumer pushes an object's address for some attributes (5.7.6, 5.7.8 and 5.14). */
static inline StackState stack_state_create(uint16_t attribute)
{
    return (StackState){.depth = attribute == DW_AT_use_location
                                     ? 2
                                     : attribute == DW_AT_data_member_location ||
                                           attribute == DW_AT_vtable_elem_location};
}

CURSOR_INLINE const char *stack_apply_operation(StackState *stack, const DwarfOp *op,
                                                MessageBuffer *message)
{
    if (op->code == DW_OP_GNU_uninit || op->code == DW_OP_nop)
        return nullptr;
    if (op->code == DW_OP_piece || op->code == DW_OP_bit_piece) {
        const bool is_empty = stack->has_operation && stack->depth == 0;
        *stack = (StackState){.has_piece = true};
        return is_empty ? "the stack is empty at the end of a piece" : nullptr;
    }
    if (stack->final_code)
        return message_buffer_format(message, "%s follows %s (expected a piece or the end)",
                                     dwarf_format_operation(op->code).text,
                                     stack->final_code == DW_OP_regx
                                         ? "a register location"
                                         : dwarf_format_operation(stack->final_code).text);
    const OpEffect effect = op_effects[op->code];
    const int64_t input_count =
        effect.input_count + (op->code == DW_OP_pick ? (int64_t)op->number : 0);
    if (stack->depth < input_count)
        return message_buffer_format(
            message, "stack underflow: %s needs depth %" PRId64 ", found %" PRId64,
            dwarf_format_operation(op->code).text, input_count, stack->depth);
    const bool is_call = op->code >= DW_OP_call2 && op->code <= DW_OP_call_ref;
    stack->depth = is_call ? UNKNOWN_STACK_DEPTH : stack->depth + effect.depth_change;
    stack->final_code = effect.ends_location ? op->code : 0;
    stack->has_operation = true;
    return nullptr;
}

static inline const char *stack_check_result(StackState stack)
{
    return !stack.has_operation ? nullptr
           : stack.has_piece    ? "the last location of a composite has no DW_OP_piece"
           : stack.depth == 0   ? "the stack is empty at the end"
                                : nullptr;
}

/* For an expression that decodes and has valid branches. `reader` is at its start. */
const char *stack_check_paths(OpReader reader, StackState stack, MessageBuffer *message);
