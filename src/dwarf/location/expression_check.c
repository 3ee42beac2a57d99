#include "dwarf/location.h"

#include "dwarf/names.h"
#include "dwarf/pieces.h"
#include "stack_check.h"

#include <inttypes.h>

/* Of DW_OP_entry_value; compilers need one level. */
constexpr int MAX_NESTING = 8;

static bool is_branch(const DwarfOp *op)
{
    return op->code == DW_OP_skip || op->code == DW_OP_bra;
}

/* GNU, HP, Intel, LLVM, PGI or WebAssembly use every other opcode from DW_OP_lo_user on. */
static bool is_vendor_opcode(uint8_t opcode)
{
    return opcode >= DW_OP_lo_user && opcode != 0xef && opcode < 0xfe;
}

/* A debugger needs such a value only for an entry value, so a wrong size in it is a lesser defect.
 */
static bool is_call_value(uint16_t attribute)
{
    return attribute == DW_AT_call_value || attribute == DW_AT_GNU_call_site_value;
}

/* Returns an error message in `message`, or nullptr. */
static inline const char *check_operand(const LocationValidator *check, const DwarfOp *op,
                                        MessageBuffer *message)
{
    const DwarfUnit *unit = check->unit;
    const Arch *arch = unit->file->image->arch;
    switch (op->code) {
    case DW_OP_deref_size:
    case DW_OP_xderef_size:
        if (op->number > 0 && op->number <= unit->header.format.address_size)
            return nullptr;
        message_buffer_format(message, "%s is %" PRIu64 " (expected 1 to the address size, %u)",
                              dwarf_format_operation(op->code).text, op->number,
                              unit->header.format.address_size);
        if (!is_call_value(check->attribute))
            return message->text;
        if (parse_errors_try_reserve(check->errors, PARSE_ERROR_LOCATION_SIZE))
            parse_errors_add(check->errors, PARSE_ERROR_LOCATION_SIZE,
                             dwarf_unit_get_position(unit, check->die), "in %s, %s",
                             dwarf_format_attribute(check->attribute).text, message->text);
        return nullptr;
    case DW_OP_regx:
    case DW_OP_bregx:
    case DW_OP_regval_type:
        if (arch->column_count == 0 || op->number < arch->column_count)
            return nullptr;
        return message_buffer_format(message, "%s has no DWARF register %" PRIu64, arch->name,
                                     op->number);
    default:
        return nullptr;
    }
}

/* Only an expression that branches is read a second time, to learn where its operations start. */
static const char *check_branches(const DwarfUnit *unit, Bytes expression)
{
    Bitmap starts = bitmap_new(expression.size + 1);
    VEC(uint64_t) targets = {};
    OpReader reader = location_open_reader(unit, expression);
    bitmap_add(&starts, 0);
    for (DwarfOp op; op_read_next(&reader, &op) == OP_READ;) {
        bitmap_add(&starts, cursor_get_offset(&reader.cursor));
        if (is_branch(&op))
            vec_push(&targets, op_get_branch_target(&reader, &op));
    }
    const char *error_message = nullptr;
    vec_each (target, &targets) {
        if (!bitmap_has(&starts, *target))
            error_message = *target > expression.size
                                ? "DW_OP_skip or DW_OP_bra target is outside the expression"
                                : "DW_OP_skip or DW_OP_bra target is in the middle of an operation";
    }
    bitmap_free(&starts);
    vec_free(&targets);
    return error_message;
}

/* A procedure finds its arguments on the stack (2.5.1.5), and a generic subrange its dimension
 * (5.13). */
static bool has_stack_arguments(const LocationValidator *check)
{
    const Abbrev *abbrev = die_get_abbrev((DieRef){check->unit, check->die});
    return abbrev &&
           (abbrev->tag == DW_TAG_dwarf_procedure || abbrev->tag == DW_TAG_generic_subrange);
}

/* gcc writes the two operations of a thread-local address in the wrong order in some lists. */
static bool is_reversed_tls_address(Bytes expression)
{
    return expression.size > 1 && (expression.data[0] == DW_OP_form_tls_address ||
                                   expression.data[0] == DW_OP_GNU_push_tls_address);
}

/* Queues the references of `expression`. Returns an error message, which may be in `message`, or
 * nullptr. */
static const char *check_nested_expression(const LocationValidator *check, Bytes expression,
                                           unsigned depth, MessageBuffer *message)
{
    if (depth > MAX_NESTING)
        return message_buffer_format(message, "DW_OP_entry_value is nested more than %d deep",
                                     MAX_NESTING);
    const DwarfUnit *unit = check->unit;
    OpReader reader = location_open_reader(unit, expression);
    bool has_branch = false;
    StackState stack = stack_state_create(depth == 0 ? check->attribute : 0);
    const char *stack_error = nullptr;
    DwarfOp op;
    OpStatus status;
    while ((status = op_read_next(&reader, &op)) == OP_READ) {
        if (!stack_error && check_operand(check, &op, message))
            return message->text;
        if (!has_branch && !stack_error)
            stack_error = stack_apply_operation(&stack, &op, message);
        /* Offset 0 denotes the generic type, or a DIE that was optimized out. */
        if (op.die.number != 0) {
            vec_push(check->references,
                     reference_make(unit, check->die, op.die, op.die_is_type ? TAGS_TYPE : TAGS_ANY,
                                    false));
        } else if (op.code == DW_OP_addrx || op.code == DW_OP_constx) {
            if (op.number >= unit->addresses.count)
                return dwarf_bad_address_index;
        } else if (op.code == DW_OP_entry_value) {
            const char *error_message =
                depth < MAX_NESTING && expression_is_simple(op.block)
                    ? nullptr
                    : check_nested_expression(check, op.block, depth + 1, message);
            if (error_message)
                return error_message;
        } else {
            has_branch |= is_branch(&op);
        }
    }
    if (status == OP_TRUNCATED)
        return reader.cursor.error;
    /* A vendor opcode is not an error, but the operations after it cannot be decoded. */
    if (status == OP_UNKNOWN)
        return is_vendor_opcode(op.code)
                   ? nullptr
                   : message_buffer_format(message, "unknown DW_OP opcode 0x%02x", op.code);
    if (has_branch) {
        const char *error_message = check_branches(unit, expression);
        if (error_message)
            return error_message;
        stack_error =
            stack_check_paths(location_open_reader(unit, expression),
                              stack_state_create(depth == 0 ? check->attribute : 0), message);
    } else if (!stack_error) {
        stack_error = stack_check_result(stack);
    }
    return stack_error && !has_stack_arguments(check) ? stack_error : nullptr;
}

/* The value that one of the first 32 registers had at the entry, which is always valid. */
static bool is_entry_value_of_register(Bytes expression)
{
    Cursor cursor = cursor_create(expression, 0, false);
    const uint8_t opcode = cursor_read_u8(&cursor);
    return (opcode == DW_OP_entry_value || opcode == DW_OP_GNU_entry_value) &&
           cursor_read_u8(&cursor) == 1 &&
           op_encodings[cursor_read_u8(&cursor)].canonical_code == DW_OP_regx &&
           (cursor_is_done(&cursor) ||
            (cursor_read_u8(&cursor) == DW_OP_stack_value && cursor_is_done(&cursor)));
}

bool expression_check_fully(const LocationValidator *check, Bytes expression)
{
    if (is_entry_value_of_register(expression))
        return true;
    const size_t previous_reference_count = check->references->count;
    MessageBuffer message;
    const char *error_message = check_nested_expression(check, expression, 0, &message);
    if (!error_message)
        return true;
    check->references->count = previous_reference_count;
    const ParseErrorKind kind = error_message == dwarf_bad_address_index ? PARSE_ERROR_OFFSET
                                : is_reversed_tls_address(expression) ? PARSE_ERROR_LOCATION_ADDRESS
                                                                      : PARSE_ERROR_LOCATION;
    if (parse_errors_try_reserve(check->errors, kind))
        parse_errors_add(check->errors, kind, dwarf_unit_get_position(check->unit, check->die),
                         "malformed expression in %s: %s",
                         dwarf_format_attribute(check->attribute).text, error_message);
    return false;
}
