/* The scan's inner loop for the scopes, variables and call sites inside functions. */
#include "base/unchecked_cursor.h"
#include "dwarf/ranges.h"
#include "scanner.h"

#include <dwarf.h>

/* A DIE that has passed the checks of its CodeDieLayout. */
typedef struct {
    const Abbrev *abbrev;
    UncheckedCursor cursor;
    uint32_t unit_offset;
    CodeDieRole role; /* this and `varying` repeat the layout's, as compile-time constants */
    VaryingFieldKind varying;
    uint8_t varying_size;
    uint8_t size;
    uint64_t leb;        /* the varying field, for VARYING_LEB */
    uint64_t primary;    /* the value of `CodeDieLayout.primary` */
    Bytes expression;    /* the varying field, for VARYING_EXPRESSION */
    uint64_t piece_size; /* of `expression` */
    uint64_t reference, file;
} DecodedDie;

CURSOR_INLINE uint64_t read_field(const DecodedDie *die, const CodeDieField *field)
{
    return unchecked_peek_uint(die->cursor,
                               (uint8_t)(field->offset + (die->varying_size & field->shift_mask)),
                               field->size);
}

/* Returns false if the expression is too long for the unchecked cursor, or needs a full check. */
CURSOR_INLINE bool read_expression(UncheckedCursor cursor, uint8_t offset, Bytes *expression,
                                   uint64_t *piece_size)
{
    const uint8_t size = (uint8_t)unchecked_peek_uint(cursor, offset, 1);
    if (size >= MAX_CODE_DIE_PART_SIZE)
        return false;
    *expression = unchecked_peek_bytes(cursor, (uint8_t)(offset + 1), size);
    return expression_measure_simple(*expression, piece_size);
}

/* Returns false to fall back to the generic reader, which also reports errors. */
CURSOR_INLINE bool decode_die(DecodedDie *die, const uint64_t *bounds)
{
    const CodeDieLayout *layout = &die->abbrev->code_layout;
    if (die->varying == VARYING_EXPRESSION) {
        if (!read_expression(die->cursor, layout->varying_offset, &die->expression,
                             &die->piece_size))
            return false;
        die->varying_size = (uint8_t)(die->expression.size + 1);
    } else if (die->varying == VARYING_LEB) {
        die->varying_size = unchecked_peek_leb(die->cursor, layout->varying_offset, &die->leb);
        die->primary = die->leb;
        if (die->varying_size == 0)
            return false;
    }
    if (die->varying == VARYING_NONE || (die->varying == VARYING_LEB && layout->primary.size > 0))
        die->primary = read_field(die, &layout->primary);
    die->size = (uint8_t)(layout->size + die->varying_size);
    if (die->varying != VARYING_NONE && layout->has_trailing_expression) {
        Bytes trailing_expression;
        uint64_t piece_size;
        if (!read_expression(die->cursor, die->size, &trailing_expression, &piece_size))
            return false;
        die->size = (uint8_t)(die->size + trailing_expression.size + 1);
    }
    if (!layout->has_bounds)
        return true;
    die->file = read_field(die, &layout->file) + layout->implicit_file;
    return die->file < bounds[BOUND_FILE] && die->primary < bounds[layout->primary_bound] &&
           (layout->string.size == 0 ||
            read_field(die, &layout->string) < bounds[layout->string_bound]);
}

CURSOR_INLINE void process_variable(DieScanner *scanner, const DecodedDie *die)
{
    DieScan *scan = scanner->scan;
    const Abbrev *abbrev = die->abbrev;
    const FormValueKind kind = abbrev->code_layout.primary_kind;
    const uint32_t first = (uint32_t)scan->locations.count;
    if (die->varying == VARYING_EXPRESSION) {
        if (die->expression.size > 0)
            vec_push(&scan->locations,
                     {ALL_ADDRESSES, die->expression, false, (uint32_t)die->piece_size});
    } else if (kind != VALUE_NONE) {
        LocationValidator *check = &scanner->values.context;
        check->die = scanner->unit->header.offset + die->unit_offset;
        check->attribute = DW_AT_location;
        check->locations = &scan->locations;
        location_list_check(check, (FormValue){kind, .number = die->primary});
        check->locations = nullptr;
    }
    *vec_add(&scan->variables) =
        (Variable){die->unit_offset,
                   scanner->scope,
                   first,
                   (uint32_t)scan->locations.count - first,
                   abbrev->tag == DW_TAG_formal_parameter,
                   abbrev_has_slot(abbrev, SLOT_CONST_VALUE),
                   .has_location_list = die->varying != VARYING_EXPRESSION && kind != VALUE_NONE,
                   .reference_kind = abbrev->code_layout.reference_class.kind,
                   .reference = die->reference};
}

CURSOR_INLINE void process_scope_ranges(DieScanner *scanner, const DecodedDie *die, Scope *scope)
{
    const CodeDieLayout *layout = &die->abbrev->code_layout;
    const FormValue primary = {layout->primary_kind, .number = die->primary};
    Ranges *ranges = &scanner->scan->ranges;
    uint64_t start;
    if (die->role == CODE_RANGES) {
        scope->is_readable =
            ranges_read(scanner->unit, scope->die, &(CodeAttributes){.ranges = primary}, ranges,
                        scanner->errors);
    } else if ((scope->is_readable = dwarf_unit_get_address(scanner->unit, primary, &start))) {
        vec_push(ranges,
                 {start, (layout->length_is_end ? 0 : start) + read_field(die, &layout->length)});
    }
    scope->range_count = (uint32_t)ranges->count - scope->first_range;
    if (layout->reference_class.is_link)
        scanner_set_origin(scanner, scope,
                           (FormValue){layout->reference_class.kind, .number = die->reference});
}

CURSOR_INLINE void process_scope(DieScanner *scanner, const DecodedDie *die, uint64_t end)
{
    const CodeDieLayout *layout = &die->abbrev->code_layout;
    parse_errors_extend_quota(scanner->errors);
    Scope *scope = scanner_add_scope(scanner, die->abbrev,
                                     scanner->unit->header.offset + die->unit_offset, end);
    scope->call_line = layout->varying_is_line
                           ? (uint32_t)die->leb
                           : (uint32_t)read_field(die, &layout->line) + layout->implicit_line;
    if (scope->has_call_file)
        scope->call_file = (uint32_t)die->file;
    if (die->role == CODE_CALL_SITE) {
        scope->is_in_function = true;
        scope->is_tail_call = layout->is_tail_call;
        scope->is_readable = dwarf_unit_get_address(
            scanner->unit, (FormValue){layout->primary_kind, .number = die->primary},
            &scope->return_address);
    } else {
        process_scope_ranges(scanner, die, scope);
    }
    scanner_enter_scope(scanner, die->abbrev);
}

/* Returns false at the end of the outermost scope, and if DW_AT_sibling does not match `end`. */
CURSOR_INLINE bool close_die(DieScanner *scanner, uint32_t end)
{
    const OpenDie *die = vec_last(&scanner->scan->open_dies);
    if (die->outer_scope == NO_SCOPE || has_sibling_mismatch(*die, end))
        return false;
    scanner_leave_die(scanner, die->outer_scope, end);
    scanner->scan->open_dies.count--;
    return true;
}

/* Returns false to fall back to the generic reader. */
CURSOR_INLINE bool scan_die(DieScanner *scanner, RecordIterator *run, DecodedDie die)
{
    DieScan *scan = scanner->scan;
    const CodeDieLayout *layout = &die.abbrev->code_layout;
    const uint32_t outer_scope = scanner->scope;
    if (!decode_die(&die, scanner->values.bounds) ||
        (die.role == CODE_VARIABLE && vec_last(&scan->open_dies)->outer_scope == outer_scope))
        return false;
    record_iterator_advance(run, die.cursor, die.size);
    scanner->die_flags[die.unit_offset] = die.abbrev->die_flags;
    if (layout->reference.size > 0) {
        die.reference = read_field(&die, &layout->reference);
        *vec_add(&scan->references) =
            (Reference){die.reference, die.unit_offset, layout->reference_class};
    }
    if (die.role == CODE_VARIABLE)
        process_variable(scanner, &die);
    else if (die.role != CODE_IGNORED)
        process_scope(scanner, &die, record_iterator_get_offset(run));
    if (die.abbrev->has_children)
        *vec_add(&scan->open_dies) =
            (OpenDie){layout->sibling.size > 0 ? read_field(&die, &layout->sibling) + 1 : 0,
                      die.unit_offset, outer_scope};
    return true;
}

/* Specializes scan_die for each common kind of DIE, which removes the branches that it does not
 * need. */
CURSOR_INLINE bool dispatch_die(DieScanner *scanner, RecordIterator *run, const Abbrev *abbrev,
                                UncheckedCursor cursor, uint32_t unit_offset)
{
#define KIND(role, middle) ((unsigned)(role) * VARYING_COUNT + (unsigned)(middle))
#define SPECIALIZE(role, middle)                                                                   \
    case KIND(role, middle):                                                                       \
        return scan_die(                                                                           \
            scanner, run,                                                                          \
            (DecodedDie){abbrev, cursor, unit_offset, role, middle, .varying_size = 0})
    switch (KIND(abbrev->code_layout.role, abbrev->code_layout.varying)) {
        SPECIALIZE(CODE_IGNORED, VARYING_NONE);
        SPECIALIZE(CODE_IGNORED, VARYING_LEB);
        SPECIALIZE(CODE_IGNORED, VARYING_EXPRESSION);
        SPECIALIZE(CODE_VARIABLE, VARYING_NONE);
        SPECIALIZE(CODE_VARIABLE, VARYING_LEB);
        SPECIALIZE(CODE_VARIABLE, VARYING_EXPRESSION);
        SPECIALIZE(CODE_PC_RANGE, VARYING_NONE);
        SPECIALIZE(CODE_PC_RANGE, VARYING_LEB);
        SPECIALIZE(CODE_RANGES, VARYING_NONE);
        SPECIALIZE(CODE_RANGES, VARYING_LEB);
        SPECIALIZE(CODE_CALL_SITE, VARYING_NONE);
        SPECIALIZE(CODE_CALL_SITE, VARYING_LEB);
    default:
        return false;
    }
#undef SPECIALIZE
#undef KIND
}

void scanner_scan_code_dies(DieScanner *scanner, Cursor *position)
{
    const Abbrev *const abbrevs = scanner->unit->abbrevs->abbrevs.items;
    const size_t abbrev_count = scanner->unit->abbrevs->dense_count;
    const uint64_t start = scanner->unit->header.offset;
    RecordIterator run = record_iterator_create(position, scanner_get_max_run_size(scanner));
    for (UncheckedCursor cursor; record_iterator_next(&run, &cursor);) {
        const uint32_t unit_offset = (uint32_t)(record_iterator_get_offset(&run) - start);
        const uint64_t code = unchecked_read_short_uleb(&cursor);
        if (code == 0) {
            if (!close_die(scanner,
                           (uint32_t)(record_iterator_get_record_offset(&run, cursor) - start)))
                break;
            record_iterator_advance(&run, cursor, 0);
            continue;
        }
        if (code > abbrev_count)
            break;
        const Abbrev *abbrev = &abbrevs[code - 1];
        if ((abbrev->code_layout.has_inline_name && !unchecked_skip_string(&cursor)) ||
            !dispatch_die(scanner, &run, abbrev, cursor, unit_offset))
            break;
    }
    cursor_skip(position, record_iterator_get_offset(&run) - cursor_get_offset(position));
}
