/* Checks each variable's locations against the size of its type and the ranges of its function. */
#include "cross_checks.h"

#include "dwarf/pieces.h"

#include <inttypes.h>

constexpr int MAX_MEMBER_DEPTH = 8;
constexpr uint64_t MAX_SCALAR_PIECE_SIZE = 8;
constexpr uint64_t X87_VALUE_SIZE = 10; /* without the padding that its type has */
constexpr uint64_t MAX_RANGE_OVERRUN = 16;
EXCUSE_STATES_VALUE(MAX_RANGE_OVERRUN, 16, EXCUSE_RANGE_END_AFTER_FUNCTION);
/* No variable is this close to address 0, on either side. */
constexpr uint64_t NULL_PAGE_SIZE = 4096;

typedef struct {
    const CrossCheck *check;
    DieRef die;
    TypeInfo type; /* its size is neither 0 nor unknown */
} TypedVariable;

/* The scalar member of `type` that contains the byte at `offset`; or an empty range. */
static Range find_scalar_member(const CrossCheck *check, TypeInfo type, uint64_t offset)
{
    uint64_t base = 0;
    for (unsigned depth = 0; depth < MAX_MEMBER_DEPTH; depth++) {
        if (type_tag_is_scalar(type.tag))
            return range_from_size(base, type.size);
        TypeDie record, member;
        if ((type.tag != DW_TAG_structure_type && type.tag != DW_TAG_class_type) ||
            !type_die_read(type.die, &record))
            break;
        bool is_found = false;
        uint64_t child_count = 0;
        for (bool has_next = type_die_read_first_child(&record, &member); has_next && !is_found;
             has_next = type_die_read_next_sibling(&member), child_count++) {
            if (!type_die_has(&member, TYPE_FIELD_MEMBER_LOCATION) ||
                type_die_has(&member, TYPE_FIELD_BIT_SIZE))
                continue;
            const uint64_t start = type_get_member_bit_offset(&member, check->types) / 8;
            type = type_resolve(member.ref, check->types);
            is_found = type.size != UNKNOWN_SIZE &&
                       range_contains(range_from_size(start, type.size), offset - base);
            base += is_found ? start : 0;
        }
        budget_charge(check->unit->file->budget, child_count);
        if (!is_found)
            break;
    }
    return (Range){};
}

/* LLVM omits the pieces at the end, so a total that is too small needs more evidence. */
[[gnu::cold]] static bool check_misaligned_piece(const TypedVariable *variable, Range piece,
                                                 uint64_t total_size)
{
    const Range member = find_scalar_member(variable->check, variable->type, piece.end);
    if (member.start <= piece.start || member.start >= piece.end)
        return true;
    CROSS_CHECK_REPORT(variable->check, PARSE_ERROR_LOCATION_SIZE, variable->die,
                       "the pieces of '%s' total %" PRIu64 " bytes, but its type has %" PRIu64
                       "; the piece at offset %" PRIu64
                       " ends inside the member at offset %" PRIu64,
                       cross_check_get_name(variable->die), total_size, variable->type.size,
                       piece.start, member.start);
    return false;
}

/* Reads the size of the next piece, in bits. False at the end of the expression. */
CURSOR_INLINE bool read_piece_size(OpReader *reader, uint64_t *bit_size, bool *has_location)
{
    Cursor *cursor = &reader->cursor;
    for (*has_location = false; !cursor_is_done(cursor); *has_location = true) {
        const uint8_t opcode = cursor_read_u8(cursor);
        if (opcode == DW_OP_piece) {
            *bit_size = (cursor_read_uleb(cursor) & UINT32_MAX) * 8;
            return true;
        }
        const OpOperands operands = op_encodings[opcode].operands;
        if (operands == OPERANDS_NONE)
            continue;
        if (operands == OPERANDS_UNKNOWN)
            break;
        DwarfOp op = {};
        op_read_operands(reader, opcode, &op);
        if (opcode == DW_OP_bit_piece) {
            *bit_size = op.number & UINT32_MAX;
            return true;
        }
    }
    return false;
}

/* This and the following checks return false after an error. */
static bool check_pieces(const TypedVariable *variable, Bytes expression)
{
    OpReader reader = location_open_reader(variable->check->unit, expression);
    uint64_t total_bits = 0, bit_size;
    Range misaligned = {};
    for (bool has_location; read_piece_size(&reader, &bit_size, &has_location);
         total_bits += bit_size) {
        if (total_bits & (bit_size - 1) && has_location && bit_size <= MAX_SCALAR_PIECE_SIZE * 8 &&
            !(bit_size & (bit_size - 1)) && range_is_empty(misaligned))
            misaligned = range_from_size(total_bits / 8, bit_size / 8);
    }
    const uint64_t total_size = (total_bits + 7) / 8;
    if (total_size <= variable->type.size)
        return total_size == variable->type.size || range_is_empty(misaligned) ||
               check_misaligned_piece(variable, misaligned, total_size);
    CROSS_CHECK_REPORT(variable->check, PARSE_ERROR_LOCATION_SIZE, variable->die,
                       "the pieces of '%s' total %" PRIu64 " bytes, but its type has %" PRIu64,
                       cross_check_get_name(variable->die), total_size, variable->type.size);
    return false;
}

static bool check_register(const TypedVariable *variable, uint32_t column)
{
    const Abi *abi = variable->check->unit->file->image->arch->abi;
    if (!abi || variable->type.size <= abi->word_size || !abi->is_address_column(column))
        return true;
    CROSS_CHECK_REPORT(
        variable->check, PARSE_ERROR_LOCATION_SIZE, variable->die,
        "DW_AT_location of '%s' is DW_OP_reg%" PRIu32 ", which has %u bytes, but its "
        "type has %" PRIu64,
        cross_check_get_name(variable->die), column, abi->word_size, variable->type.size);
    return false;
}

/* A constant may omit the padding of a scalar: of x87's 80 bits, or after its DW_AT_bit_size. */
static bool omits_only_padding(TypeInfo type, uint64_t size)
{
    TypeDie die;
    return (size == X87_VALUE_SIZE && type.encoding == DW_ATE_float) ||
           (type_die_read(type.die, &die) &&
            type_die_get_constant(&die, TYPE_FIELD_BIT_SIZE) <= size * 8);
}

static bool check_block_size(const TypedVariable *variable, const char *source, uint64_t size)
{
    if (size >= variable->type.size || omits_only_padding(variable->type, size))
        return true;
    CROSS_CHECK_REPORT(variable->check, PARSE_ERROR_LOCATION_SIZE, variable->die,
                       "%s of '%s' has %" PRIu64 " bytes, but its type has %" PRIu64, source,
                       cross_check_get_name(variable->die), size, variable->type.size);
    return false;
}

/* Whether the location may state its size, by pieces, a register or a block. */
static inline bool may_have_size(const VariableLocation *location)
{
    const Bytes expression = location->expression;
    if (location->piece_size != UNMEASURED_PIECES)
        return location->piece_size != 0 || expression.size == 1;
    /* A composite ends with a piece, whose operands take at most three bytes in practice. */
    const uint8_t *end = expression.data + expression.size;
    return expression.size == 1 || expression.data[0] == DW_OP_implicit_value ||
           end[-2] == DW_OP_piece ||
           (expression.size >= 3 && (end[-3] == DW_OP_piece || end[-3] == DW_OP_bit_piece)) ||
           (expression.size >= 4 && (end[-4] == DW_OP_piece || end[-4] == DW_OP_bit_piece));
}

static inline bool check_expression_size(const TypedVariable *variable, Bytes expression)
{
    const uint32_t column = expression.data[0] - (uint32_t)DW_OP_reg0;
    if (expression.size == 1)
        return column > DW_OP_reg31 - DW_OP_reg0 || check_register(variable, column);
    if (expression.data[0] == DW_OP_implicit_value && expression.data[1] + 2U == expression.size)
        return check_block_size(variable, "DW_OP_implicit_value", expression.data[1]);
    return check_pieces(variable, expression);
}

static void check_constant(const TypedVariable *variable)
{
    TypeDie die;
    if (!type_die_read(variable->die, &die))
        return;
    const FormValue value = type_die_get_value(&die, TYPE_FIELD_CONST_VALUE);
    if (value.kind == VALUE_BLOCK)
        check_block_size(variable, "DW_AT_const_value", value.size);
    if (value.kind != VALUE_CONSTANT || variable->type.size >= sizeof value.number)
        return;
    /* Producers extend a value to the size of its form with either sign. */
    const unsigned bit_size = (unsigned)variable->type.size * 8;
    const uint64_t high_bits = value.number >> bit_size;
    if (high_bits != 0 && high_bits != UINT64_MAX >> bit_size &&
        high_bits != (uint64_t)UINT32_MAX >> bit_size)
        CROSS_CHECK_REPORT(variable->check, PARSE_ERROR_LOCATION_SIZE, variable->die,
                           "DW_AT_const_value of '%s' is 0x%" PRIx64 ", but its type has %u bits",
                           cross_check_get_name(variable->die), value.number, bit_size);
}

static void check_sizes(const CrossCheck *check, const Variable *variable)
{
    const VariableLocation *locations = check->scan->locations.items;
    size_t index = variable->first_location;
    const size_t end = index + variable->location_count;
    while (index < end && !may_have_size(&locations[index]))
        index++;
    if (index == end && !variable->is_constant)
        return;
    const TypedVariable typed = {check, cross_check_get_die(check, variable->unit_offset),
                                 cross_check_get_type(check, variable)};
    if (typed.type.size == 0 || typed.type.size == UNKNOWN_SIZE)
        return;
    if (variable->is_constant)
        check_constant(&typed);
    for (; index < end; index++) {
        const VariableLocation *location = &locations[index];
        if (location->piece_size != typed.type.size && may_have_size(location) &&
            !check_expression_size(&typed, location->expression))
            break;
    }
}

/* The end of the range that contains `address`, or else of the one before it; or 0. */
static uint64_t find_range_end(const Ranges *sorted, uint64_t address)
{
    const size_t next = vec_upper_bound(sorted, start, address);
    return next > 0 ? sorted->items[next - 1].end : 0;
}

static bool is_in_function(const CrossCheck *check, const Ranges *function,
                           const VariableLocation *entry)
{
    const Range code = entry->code;
    if (code.start >= find_range_end(function, code.start))
        return false;
    const uint64_t end = find_range_end(function, code.end - 1);
    if (code.end > end && code.end - end <= MAX_RANGE_OVERRUN)
        parse_errors_excuse(check->errors, PARSE_ERROR_LOCATION_RANGE, code,
                            EXCUSE_RANGE_END_AFTER_FUNCTION);
    return code.end <= end || code.end - end <= MAX_RANGE_OVERRUN;
}

/* An object may be in two locations at once (2.6.2), but producers then repeat the range. */
static bool is_conflicting(const VariableLocation *a, const VariableLocation *b)
{
    return range_overlaps(a->code, b->code) && !a->is_default && !range_equals(a->code, b->code) &&
           (a->expression.size != b->expression.size ||
            memcmp(a->expression.data, b->expression.data, a->expression.size) != 0);
}

void cross_check_location_ranges(const CrossCheck *check, const Variable *variable,
                                 const Ranges *function)
{
    const VariableLocation *first = &check->scan->locations.items[variable->first_location];
    const Range primary = function->items[0];
    const DieRef die = cross_check_get_die(check, variable->unit_offset);
    uint64_t previous_end = 0;
    for (const VariableLocation *entry = first; entry < first + variable->location_count; entry++) {
        const Range code = entry->code;
        const char *problem = nullptr;
        if (!range_encloses(primary, code) && !is_in_function(check, function, entry))
            problem = "is not inside the function";
        else if (code.start < previous_end && is_conflicting(entry - 1, entry))
            problem = "overlaps the previous entry";
        previous_end = code.end;
        if (problem && !entry->is_default) {
            CROSS_CHECK_REPORT(check, PARSE_ERROR_LOCATION_RANGE, die,
                               "in DW_AT_location of '%s', the entry for 0x%" PRIx64 "..0x%" PRIx64
                               " %s",
                               cross_check_get_name(die), code.start, code.end, problem);
            return;
        }
    }
}

/* Without DW_OP_stack_value, a constant is the variable's address (2.6.1.1.2). */
static void check_constant_address(const CrossCheck *check, const Variable *variable)
{
    const Bytes expression = check->scan->locations.items[variable->first_location].expression;
    const uint8_t opcode = expression.data[0];
    if (opcode < DW_OP_const1u || opcode > DW_OP_lit31 || !check->unit->file->image->arch->abi)
        return;
    OpReader reader = location_open_reader(check->unit, expression);
    DwarfOp op;
    const DieRef die = cross_check_get_die(check, variable->unit_offset);
    /* Optimized code may refer to an object through a null pointer, on a path that never runs. */
    if (op_read_next(&reader, &op) == OP_READ &&
        (op.code == DW_OP_constu || op.code == DW_OP_consts) && cursor_is_done(&reader.cursor) &&
        op.number != 0 && op.number + NULL_PAGE_SIZE < 2 * NULL_PAGE_SIZE)
        CROSS_CHECK_REPORT(check, PARSE_ERROR_LOCATION_ADDRESS, die,
                           "DW_AT_location of '%s' is the address %" PRId64
                           " (a value needs DW_OP_stack_value)",
                           cross_check_get_name(die), (int64_t)op.number);
}

void cross_check_location_sizes(const CrossCheck *check, const Variable *variable)
{
    check_sizes(check, variable);
    if (variable->location_count > 0 && !variable->has_location_list)
        check_constant_address(check, variable);
}
