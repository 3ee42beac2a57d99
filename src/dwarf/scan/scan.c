#include "dwarf/scan.h"

#include "dwarf/names.h"
#include "dwarf/ranges.h"
#include "scanner.h"

#include <dwarf.h>
#include <inttypes.h>

/* References are checked in batches, while their targets are still in the CPU cache. */
constexpr size_t REFERENCE_BATCH = 1 << 14;
/* Counts scopes and locations. */
constexpr size_t SCOPE_BATCH = 1024;
constexpr int MAX_ANCESTOR_DEPTH = 32;

/* Discards the unit's earlier errors, which probably result from the same corruption. */
PRINTF(4, 5)
[[gnu::cold]] static bool abort_scan(DieScanner *scanner, ParseErrorKind kind, uint64_t offset,
                                     const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = mem_vprintf(format, args);
    va_end(args);
    parse_errors_deinit(scanner->errors);
    parse_errors_add(scanner->errors, kind, dwarf_unit_get_position(scanner->unit, offset), "%s",
                     message);
    scanner->scan->references.count = 0;
    return false;
}

[[gnu::cold]] static void report_sibling(DieScanner *scanner, OpenDie die, uint32_t end)
{
    const uint64_t start = scanner->unit->header.offset;
    /* One DIE of the wrong size invalidates every enclosing DW_AT_sibling, so report only the
     * first. */
    if (!scanner->has_sibling_error)
        parse_errors_add(scanner->errors, PARSE_ERROR_REFERENCE,
                         dwarf_unit_get_position(scanner->unit, start + die.unit_offset),
                         "DW_AT_sibling is 0x%" PRIx64 ", but the DIE and its children end at "
                         "0x%" PRIx64,
                         start + die.sibling - 1, start + end);
    scanner->has_sibling_error = true;
}

static inline void check_sibling(DieScanner *scanner, OpenDie die, uint32_t end)
{
    if (__builtin_expect(has_sibling_mismatch(die, end), 0))
        report_sibling(scanner, die, end);
}

static uint32_t clamp_u32(FormValue value)
{
    return value.number > UINT32_MAX ? UINT32_MAX : (uint32_t)value.number;
}

static bool is_in_subprogram(const DieScanner *scanner)
{
    const DieScan *scan = scanner->scan;
    if (scanner->scope != NO_SCOPE || scan->open_dies.count > MAX_ANCESTOR_DEPTH)
        return true;
    vec_each (open, &scan->open_dies) {
        if (die_get_abbrev(
                (DieRef){scanner->unit, scanner->unit->header.offset + open->unit_offset})
                ->tag == DW_TAG_subprogram)
            return true;
    }
    return false;
}

static void add_scope(DieScanner *scanner, const Die *die, uint64_t offset, uint64_t end)
{
    DieScan *scan = scanner->scan;
    Scope *scope = scanner_add_scope(scanner, die->abbrev, offset, end);
    /* An indirect form may have turned out invalid, so test the DIE and not its abbreviation. */
    scope->has_name = die_has_slot(die, SLOT_NAME) || die_has_slot(die, SLOT_LINKAGE_NAME);
    scope->has_call_file = die_has_slot(die, SLOT_CALL_FILE);
    scope->call_file = clamp_u32(die_get_value(die, SLOT_CALL_FILE));
    scope->call_line = clamp_u32(die_get_value(die, SLOT_CALL_LINE));
    if (die->abbrev->category == TAGS_OTHER) {
        scope->is_in_function = is_in_subprogram(scanner);
        scope->is_tail_call = die_get_value(die, SLOT_TAIL_CALL).number != 0;
        scope->is_readable = dwarf_unit_get_address(
            scanner->unit, die_get_value(die, SLOT_RETURN_PC), &scope->return_address);
    } else {
        const CodeAttributes code = die_get_code_attributes(die);
        scope->is_readable =
            ranges_read(scanner->unit, offset, &code, &scan->ranges, scanner->errors);
        scope->range_count = (uint32_t)scan->ranges.count - scope->first_range;
        const FormValue base = die_get_value(die, SLOT_FRAME_BASE);
        scope->frame_base = base.kind == VALUE_BLOCK && base.size == 1 ? base.data[0] : 0;
        scanner_set_origin(scanner, scope, die_get_value(die, SLOT_LINK));
    }
    scanner_enter_scope(scanner, die->abbrev);
}

/* Whether the next DIE belongs to the innermost scope, as those of a block without code do. */
static inline bool is_child_of_scope(const DieScanner *scanner)
{
    if (scanner->scope == NO_SCOPE)
        return false;
    const OpenDie *parent = vec_last(&scanner->scan->open_dies);
    for (unsigned i = 0; parent->outer_scope == scanner->scope; i++, parent--) {
        const DieRef ref = {scanner->unit, scanner->unit->header.offset + parent->unit_offset};
        const uint16_t tag = die_get_abbrev(ref)->tag;
        if (i == MAX_ANCESTOR_DEPTH ||
            (tag != DW_TAG_lexical_block && tag != DW_TAG_GNU_formal_parameter_pack))
            return false;
    }
    return true;
}

/* The variable's locations are appended while its DIE is read. */
static inline void begin_variable(DieScanner *scanner, const Abbrev *abbrev, uint32_t unit_offset)
{
    DieScan *scan = scanner->scan;
    vec_push(&scan->variables, {unit_offset, scanner->scope, (uint32_t)scan->locations.count,
                                .is_parameter = abbrev->tag == DW_TAG_formal_parameter,
                                .is_constant = abbrev_has_slot(abbrev, SLOT_CONST_VALUE)});
    if (abbrev_has_slot(abbrev, SLOT_LOCATION))
        scanner->values.context.locations = &scan->locations;
}

static void end_variable(DieScanner *scanner, FormValue location)
{
    DieScan *scan = scanner->scan;
    Variable *variable = vec_last(&scan->variables);
    variable->has_location_list = location.kind != VALUE_BLOCK;
    if (!variable->has_location_list && location.size > 0)
        vec_push(&scan->locations,
                 {ALL_ADDRESSES, value_get_block(location), false, UNMEASURED_PIECES});
    variable->location_count = (uint32_t)scan->locations.count - variable->first_location;
    scanner->values.context.locations = nullptr;
}

/* For OpenDie.sibling. */
static uint64_t get_sibling_offset(const DieScanner *scanner, const Die *die)
{
    if (!die_has_slot(die, SLOT_SIBLING))
        return 0;
    const FormValue value = die->values[SLOT_SIBLING];
    const uint64_t unit_offset = value.kind == VALUE_UNIT_REFERENCE
                                     ? value.number
                                     : value.number - scanner->unit->header.offset;
    return unit_offset == UINT64_MAX ? unit_offset : unit_offset + 1;
}

[[gnu::noinline]] static void check_value(DieScanner *scanner, const Abbrev *abbrev,
                                          const DieStep *step, uint64_t number)
{
    value_check_attribute(&scanner->values, abbrev, &abbrev->attributes[step->attribute],
                          (FormValue){step->kind, .number = number});
}

CURSOR_INLINE void process_number(DieScanner *scanner, Die *die, const DieStep *step,
                                  uint64_t number)
{
    die->values[step->slot] = (FormValue){step->kind, .number = number};
    if (__builtin_expect(number >= scanner->values.bounds[step->bound], 0))
        check_value(scanner, die->abbrev, step, number);
}

CURSOR_INLINE void process_reference(DieScanner *scanner, Die *die, const DieStep *step,
                                     uint64_t target, uint32_t unit_offset)
{
    die->values[step->slot] = (FormValue){step->kind, .number = target};
    vec_push(&scanner->scan->references,
             {target, unit_offset,
              attribute_get_reference_class(&die->abbrev->attributes[step->attribute])});
}

CURSOR_INLINE void process_expression(DieScanner *scanner, Die *die, const DieStep *step,
                                      FormValue value)
{
    die->values[step->slot] = value;
    if (!expression_is_simple(value_get_block(value)))
        value_check_attribute(&scanner->values, die->abbrev,
                              &die->abbrev->attributes[step->attribute], value);
}

CURSOR_INLINE void process_other_attribute(DieScanner *scanner, Die *die, const DieStep *step,
                                           Cursor *cursor)
{
    Attribute actual;
    const Attribute *attribute =
        die_read_attribute(die, cursor, &scanner->unit->header.format,
                           &die->abbrev->attributes[step->attribute], &actual);
    if (attribute->check != CHECK_NOTHING)
        value_check_attribute(&scanner->values, die->abbrev, attribute,
                              die->values[attribute->slot]);
}

/* Sets only the slots that the scan retains. */
CURSOR_INLINE void execute_steps(DieScanner *scanner, Die *die, Cursor *cursor,
                                 uint32_t unit_offset)
{
    for (const DieStep *step = die->abbrev->steps;; step++) {
        switch (step->action) {
        case DIE_STEP_NUMBER:
            process_number(scanner, die, step, cursor_peek_uint(cursor, step->offset, step->size));
            break;
        case DIE_STEP_IMPLICIT:
            process_number(scanner, die, step, die->abbrev->attributes[step->attribute].implicit);
            break;
        case DIE_STEP_REFERENCE:
            process_reference(scanner, die, step,
                              cursor_peek_uint(cursor, step->offset, step->size), unit_offset);
            break;
        case DIE_STEP_ULEB:
            cursor_skip(cursor, step->offset);
            process_number(scanner, die, step, cursor_read_uleb(cursor));
            break;
        case DIE_STEP_EXPRESSION:
            cursor_skip(cursor, step->offset);
            process_expression(scanner, die, step,
                               form_read_block(cursor, cursor_read_uleb(cursor)));
            break;
        case DIE_STEP_OTHER:
            cursor_skip(cursor, step->offset);
            process_other_attribute(scanner, die, step, cursor);
            break;
        case DIE_STEP_END:
            cursor_skip(cursor, step->offset);
            return;
        }
    }
}

/* An address, or an offset in thread-local storage. The fast paths leave these to this file. */
static bool may_be_static_location(FormValue location)
{
    if (location.kind != VALUE_BLOCK || location.size == 0)
        return false;
    const uint8_t opcode = location.data[0];
    return op_encodings[opcode].operands == OPERANDS_ADDRESS_INDEX || opcode == DW_OP_addr ||
           opcode == DW_OP_const4u || opcode == DW_OP_const8u;
}

/* Returns the result of get_sibling_offset. */
CURSOR_INLINE uint64_t read_die(DieScanner *scanner, const Abbrev *abbrev, Cursor *cursor,
                                uint64_t offset, uint32_t unit_offset)
{
    Die die;
    die.abbrev = abbrev;
    die.slots = abbrev->direct_slots;
    scanner->values.context.die = offset;
    if (abbrev->is_scope)
        parse_errors_extend_quota(scanner->errors);
    else if (abbrev->is_variable && is_child_of_scope(scanner))
        begin_variable(scanner, abbrev, unit_offset);
    execute_steps(scanner, &die, cursor, unit_offset);
    if (abbrev->is_scope && !cursor->error)
        add_scope(scanner, &die, offset, cursor_get_offset(cursor));
    if (scanner->values.context.locations)
        end_variable(scanner, die_get_value(&die, SLOT_LOCATION));
    DieScan *scan = scanner->scan;
    if (abbrev->is_recorded && scan->open_dies.count > 0)
        vec_push(&scan->recorded_dies, {vec_last(&scan->open_dies)->unit_offset, unit_offset});
    else if (abbrev->tag == DW_TAG_variable &&
             may_be_static_location(die_get_value(&die, SLOT_LOCATION)))
        vec_push(&scan->static_variables, unit_offset);
    return get_sibling_offset(scanner, &die);
}

static void check_batch(DieScanner *scanner, uint32_t scanned)
{
    References *references = &scanner->scan->references;
    if (scanner->die_flags)
        references_check_local(scanner->unit, (Bytes){scanner->die_flags, scanned}, references,
                               scanner->errors);
    else
        references->count = 0;
    scanner->batch_end = references->count * 3 + REFERENCE_BATCH;
}

static void clear_scopes(DieScan *scan)
{
    scan->scopes.count = scan->ranges.count = scan->variables.count = scan->locations.count = 0;
}

static void flush_full_batch(const DieScanner *scanner)
{
    DieScan *scan = scanner->scan;
    if (!scanner->callback.consume || scan->scopes.count + scan->locations.count < SCOPE_BATCH)
        return;
    scanner->callback.consume(scanner->callback.context);
    clear_scopes(scan);
}

static inline void close_die(DieScanner *scanner, OpenDie die, uint32_t end)
{
    check_sibling(scanner, die, end);
    if (scanner_leave_die(scanner, die.outer_scope, end) && scanner->scope == NO_SCOPE)
        flush_full_batch(scanner);
}

[[gnu::cold]] static bool abort_on_abbrev_code(DieScanner *scanner, uint64_t offset, uint64_t code,
                                               bool is_past_end)
{
    const DieScan *scan = scanner->scan;
    if (!is_past_end)
        return abort_scan(scanner, PARSE_ERROR_DIE, offset,
                          "the DIE has undefined abbreviation code %" PRIu64, code);
    if (scan->open_dies.count > 0)
        offset = scanner->unit->header.offset + vec_last(&scan->open_dies)->unit_offset;
    return abort_scan(scanner, PARSE_ERROR_DIE, offset,
                      "the unit ends before the null entry that terminates this DIE's children");
}

/* Reads the DIE at the cursor and all its children. */
static bool scan_tree(DieScanner *scanner, Cursor *position)
{
    DieScan *scan = scanner->scan;
    const AbbrevTable abbrevs = *scanner->unit->abbrevs;
    const uint64_t start = scanner->unit->header.offset;
    Cursor cursor = *position;
    do {
        if (scanner->die_flags && scan->open_dies.count > 0) {
            *position = cursor;
            (scanner->scope == NO_SCOPE ? scanner_scan_fixed_dies
                                        : scanner_scan_code_dies)(scanner, position);
            cursor = *position;
        }
        const uint64_t offset = cursor_get_offset(&cursor);
        const uint64_t code = cursor_read_uleb(&cursor);
        if (code == 0 && !cursor.error && scan->open_dies.count > 0) {
            close_die(scanner, scan->open_dies.items[--scan->open_dies.count],
                      (uint32_t)(cursor_get_offset(&cursor) - start));
            continue;
        }
        const Abbrev *abbrev = abbrev_find(&abbrevs, code);
        if (!abbrev)
            return abort_on_abbrev_code(scanner, offset, code, cursor.error != nullptr);
        OpenDie die = {.unit_offset = (uint32_t)(offset - start), .outer_scope = scanner->scope};
        if (__builtin_expect(scan->references.count >= scanner->batch_end, 0))
            check_batch(scanner, die.unit_offset);
        if (abbrev->category == TAGS_UNIT && scan->open_dies.count > 0)
            return abort_scan(scanner, PARSE_ERROR_DIE, offset, "%s is nested inside another DIE",
                              dwarf_format_tag(abbrev->tag).text);
        die.sibling = read_die(scanner, abbrev, &cursor, offset, die.unit_offset);
        if (cursor.error)
            return abort_scan(scanner, PARSE_ERROR_DIE, offset, "cannot parse %s: %s",
                              dwarf_format_tag(abbrev->tag).text, cursor.error);
        if (scanner->die_flags)
            scanner->die_flags[die.unit_offset] = abbrev->die_flags;
        if (!abbrev->has_children)
            check_sibling(scanner, die, (uint32_t)(cursor_get_offset(&cursor) - start));
        else if (scan->open_dies.count < MAX_DIE_DEPTH)
            vec_push(&scan->open_dies, die);
        else
            return abort_scan(scanner, PARSE_ERROR_LIMIT, offset, "DIEs nest more than %d deep",
                              MAX_DIE_DEPTH);
    } while (scan->open_dies.count > 0);
    *position = cursor;
    return true;
}

static void scanner_init(DieScanner *scanner, DieScan *scan, const DwarfUnit *unit,
                         ParseErrors *errors)
{
    clear_scopes(scan);
    scan->references.count = scan->open_dies.count = 0;
    scan->recorded_dies.count = scan->static_variables.count = 0;
    bitmap_free(&scan->dies);
    *scanner = (DieScanner){.scan = scan, .unit = unit, .errors = errors, .scope = NO_SCOPE};
    value_check_init(&scanner->values, unit, &scan->references, &scan->scratch, errors);
}

/* Zeros may pad a unit. Consumers ignore any other bytes after the DIE tree. */
static bool check_trailing_bytes(DieScanner *scanner, Cursor cursor)
{
    const uint64_t end = cursor_get_offset(&cursor);
    while (!cursor_is_done(&cursor)) {
        if (cursor_read_u8(&cursor) != 0)
            return abort_scan(scanner, PARSE_ERROR_DIE, end - 1,
                              "the unit's DIE tree ends here, but %" PRIu64
                              " bytes follow; consumers ignore the DIEs in them",
                              cursor_get_end_offset(&cursor) - end);
    }
    return true;
}

static void check_unit_type(const DieScanner *scanner)
{
    const UnitHeader *header = &scanner->unit->header;
    if (unit_header_is_type(header) && !bitmap_has(&scanner->scan->dies, header->type_offset))
        parse_errors_add(scanner->errors, PARSE_ERROR_UNIT,
                         dwarf_unit_get_position(scanner->unit, header->offset),
                         "type_offset is 0x%" PRIx64 ", where no DIE starts", header->type_offset);
}

/* Gathers DIE_FLAG_START from eight bytes of `die_flags` at a time. */
static Bitmap build_die_bitmap(Bytes die_flags)
{
    const Bitmap starts = bitmap_new(die_flags.size);
    for (size_t word = 0; word * 64 < die_flags.size; word++) {
        uint64_t words[8], bits = 0;
        memcpy(words, die_flags.data + word * 64, sizeof words);
        for (unsigned i = 0; i < 8; i++)
            bits |= (le64toh(words[i]) & 0x8080808080808080) * 0x0002040810204081 >> 56 << 8 * i;
        starts.words[word] = bits;
    }
    return starts;
}

bool die_scan_unit(DieScan *scan, const DwarfUnit *unit, ScopeBatchCallback callback,
                   ParseErrors *errors)
{
    DieScanner scanner;
    scanner_init(&scanner, scan, unit, errors);
    scanner.callback = callback;
    const uint64_t size = unit->header.end - unit->header.offset;
    if (size > INT32_MAX)
        return abort_scan(&scanner, PARSE_ERROR_LIMIT, unit->header.offset,
                          "a unit has 2 GiB or more");
    const size_t padded_size = (size_t)size + 64;
    if (padded_size > scan->die_flags.capacity) {
        vec_free(&scan->die_flags);
        scan->die_flags.items = mem_alloc_prefaulted(scan->die_flags.capacity = padded_size, 1);
    }
    /* Unused capacity costs less than reallocating the queue as it grows. */
    if (size / 16 > scan->references.capacity) {
        vec_free(&scan->references);
        vec_reserve(&scan->references, (size_t)size / 16);
    }
    scanner.die_flags = memset(scan->die_flags.items, 0, padded_size);
    const Bytes die_flags = {scanner.die_flags, (size_t)size};

    Cursor cursor = dwarf_unit_open_cursor(unit, unit->header.root);
    const bool is_complete = scan_tree(&scanner, &cursor) && check_trailing_bytes(&scanner, cursor);
    if (is_complete) {
        if (!unit->group)
            scan->dies = build_die_bitmap(die_flags);
        references_check_local(unit, die_flags, &scan->references, errors);
        check_unit_type(&scanner);
    }
    value_check_deinit(&scanner.values);
    return is_complete;
}

void die_scan_subtree(DieScan *scan, DieRef top)
{
    ParseErrors ignored = {};
    DieScanner scanner;
    scanner_init(&scanner, scan, top.unit, &ignored);
    Cursor cursor = dwarf_unit_open_cursor(top.unit, top.offset);
    scan_tree(&scanner, &cursor);
    value_check_deinit(&scanner.values);
    parse_errors_deinit(&ignored);
}

const Scope *die_scan_find_scope(const DieScan *scan, uint64_t address)
{
    const Scope *found = nullptr;
    vec_each (scope, &scan->scopes) {
        for (uint32_t i = 0; i < scope->range_count; i++) {
            if (range_contains(scan->ranges.items[scope->first_range + i], address) &&
                (!found || scope->die < found->end))
                found = scope;
        }
    }
    return found;
}

void die_scan_deinit(DieScan *scan)
{
    vec_free(&scan->scopes);
    vec_free(&scan->ranges);
    vec_free(&scan->variables);
    vec_free(&scan->locations);
    vec_free(&scan->recorded_dies);
    vec_free(&scan->static_variables);
    vec_free(&scan->references);
    bitmap_free(&scan->dies);
    vec_free(&scan->open_dies);
    vec_free(&scan->die_flags);
    vec_free(&scan->scratch);
}
