#include "value_check.h"

#include "dwarf/debug_info.h"
#include "dwarf/names.h"
#include "dwarf/ranges.h"
#include "dwarf/string_offsets.h"

#include <dwarf.h>
#include <inttypes.h>

/* A unit without a valid line table is reported once, and not for each file index in it. */
static uint64_t get_file_limit(const DwarfUnit *unit)
{
    if (unit->lines && unit->lines->is_usable)
        return unit->lines->file_limit ? unit->lines->file_limit : 1;
    const bool has_code =
        unit->code.ranges.kind != VALUE_NONE || unit->code.high_pc.kind != VALUE_NONE;
    const bool lacks_table = unit->lines_attribute.kind == VALUE_NONE && !unit->file->is_split;
    return lacks_table && !has_code ? 1 : UINT64_MAX;
}

void value_check_init(ValueCheck *check, const DwarfUnit *unit, References *references,
                      Ranges *scratch, ParseErrors *errors)
{
    *check = (ValueCheck){
        .context = {.unit = unit, .references = references, .errors = errors},
        .bounds =
            {
                [BOUND_NONE] = UINT64_MAX,
                [BOUND_STRING_OFFSET] = unit->file->string_limit,
                [BOUND_STRING_INDEX] = unit->strings.count,
                [BOUND_ADDRESS_INDEX] = unit->addresses.count,
                [BOUND_FILE] = get_file_limit(unit),
            },
        .scratch = scratch,
    };
}

void value_check_deinit(ValueCheck *check)
{
    bitmap_free(&check->reported_attributes);
}

[[gnu::cold]] static void report_out_of_bounds(const ValueCheck *check, const Attribute *attribute,
                                               FormValue value, const char *table)
{
    const LocationValidator *context = &check->context;
    if (parse_errors_try_reserve(context->errors, PARSE_ERROR_OFFSET))
        parse_errors_add(context->errors, PARSE_ERROR_OFFSET,
                         dwarf_unit_get_position(context->unit, context->die),
                         "%s is 0x%" PRIx64 ", which is past the end of %s",
                         dwarf_format_attribute(attribute->name).text, value.number, table);
}

/* A unit_length that is too small is one error in the table's header, whichever DIEs it affects. */
[[gnu::cold]] static void report_string_index(ValueCheck *check, const Attribute *attribute,
                                              FormValue value)
{
    const DwarfUnit *unit = check->context.unit;
    const IndexTable *table = &unit->strings;
    if (!string_offsets_is_cut_off(unit, value.number)) {
        report_out_of_bounds(check, attribute, value, "the unit's .debug_str_offsets table");
        return;
    }
    if (check->has_reported_short_table ||
        !parse_errors_try_reserve(check->context.errors, PARSE_ERROR_OFFSET))
        return;
    check->has_reported_short_table = true;
    /* DWARF 5, 7.26: the initial length, then 2 bytes of version and 2 of padding. */
    const uint64_t header_size = 2 * (uint64_t)table->entry_size;
    parse_errors_add(check->context.errors, PARSE_ERROR_OFFSET,
                     dwarf_get_position(unit->file, DEBUG_STR_OFFSETS, table->base - header_size),
                     "unit_length in the header of %s is too small for string index %" PRIu64
                     " (expected at least 0x%" PRIx64 ", with 4 bytes for version and padding)",
                     unit->file->sections[DEBUG_STR_OFFSETS].name, value.number,
                     4 + (value.number + 1) * table->entry_size);
}

static void check_string(ValueCheck *check, const Attribute *attribute, FormValue value)
{
    const DwarfUnit *unit = check->context.unit;
    const DebugSection *sections = unit->file->sections;
    /* The entries of .debug_str_offsets are checked once, with their section. */
    if (value.kind == VALUE_STRING_INDEX) {
        if (value.number >= unit->strings.count)
            report_string_index(check, attribute, value);
    } else if (dwarf_unit_get_string(unit, value)) {
        return;
    } else if (value.kind != VALUE_SUPPLEMENT_STRING_OFFSET) {
        report_out_of_bounds(
            check, attribute, value,
            sections[value.kind == VALUE_STRING_OFFSET ? DEBUG_STR : DEBUG_LINE_STR].name);
    } else if (!unit->info->supplement_is_missing) {
        report_out_of_bounds(check, attribute, value, "the dwz file's .debug_str");
    }
}

[[gnu::cold]] static void report_invalid_file(const ValueCheck *check, const Attribute *attribute,
                                              FormValue value)
{
    const LocationValidator *context = &check->context;
    if (parse_errors_try_reserve(context->errors, PARSE_ERROR_FILE_INDEX))
        parse_errors_add(context->errors, PARSE_ERROR_FILE_INDEX,
                         dwarf_unit_get_position(context->unit, context->die),
                         "%s is file %" PRIu64 ", but %s",
                         dwarf_format_attribute(attribute->name).text, value.number,
                         context->unit->lines ? "the line table has no such file"
                                              : "the unit has no line table");
}

/* The error is in the abbreviation, so it is reported once for all the DIEs that use it. */
[[gnu::cold]] static void report_invalid_form(ValueCheck *check, const Abbrev *abbrev,
                                              const Attribute *attribute)
{
    const LocationValidator *context = &check->context;
    if (!check->reported_attributes.words)
        check->reported_attributes = bitmap_new(UINT16_MAX + 1);
    if (bitmap_has(&check->reported_attributes, attribute->name) ||
        !parse_errors_try_reserve(context->errors, PARSE_ERROR_ATTRIBUTE))
        return;
    bitmap_add(&check->reported_attributes, attribute->name);
    parse_errors_add(context->errors, PARSE_ERROR_ATTRIBUTE,
                     dwarf_unit_get_position(context->unit, context->die),
                     "%s of a %s has %s, which its class does not allow",
                     dwarf_format_attribute(attribute->name).text,
                     dwarf_format_tag(abbrev->tag).text,
                     dwarf_format_form(attribute->form_code).text);
}

/* The lists of units and scopes are read for the model. */
static void check_range_list(const ValueCheck *check, const Abbrev *abbrev,
                             const Attribute *attribute, FormValue value)
{
    const LocationValidator *context = &check->context;
    if (attribute->slot == SLOT_RANGES && (abbrev->category == TAGS_UNIT || abbrev->is_scope))
        return;
    check->scratch->count = 0;
    ranges_read(context->unit, context->die, &(CodeAttributes){.ranges = value}, check->scratch,
                context->errors);
}

/* Linkers and compilers write an all-ones tombstone for the sequence of a dead or empty function.
 */
static void check_line_offset(const ValueCheck *check, FormValue value)
{
    const DwarfUnit *unit = check->context.unit;
    const bool is_known = unit->lines
                              ? unit->lines->is_usable
                              : unit->lines_attribute.kind == VALUE_NONE && !unit->file->is_split;
    if (is_known && value.number != get_address_mask(unit->header.format.offset_size) &&
        !(unit->lines && line_header_has_sequence(unit->lines, value.number)) &&
        parse_errors_try_reserve(check->context.errors, PARSE_ERROR_OFFSET))
        parse_errors_add(check->context.errors, PARSE_ERROR_OFFSET,
                         dwarf_unit_get_position(unit, check->context.die),
                         "DW_AT_LLVM_stmt_sequence is 0x%" PRIx64
                         ", where no sequence of the unit starts",
                         value.number);
}

void value_check_attribute(ValueCheck *check, const Abbrev *abbrev, const Attribute *attribute,
                           FormValue value)
{
    LocationValidator *context = &check->context;
    context->attribute = attribute->name;
    switch (attribute->check) {
    case CHECK_NOTHING:
        break;
    case CHECK_STRING:
        check_string(check, attribute, value);
        break;
    case CHECK_ADDRESS_INDEX:
        if (value.number >= context->unit->addresses.count)
            report_out_of_bounds(check, attribute, value, "the unit's .debug_addr table");
        break;
    case CHECK_FILE:
        if (value.number >= check->bounds[BOUND_FILE])
            report_invalid_file(check, attribute, value);
        break;
    case CHECK_REFERENCE:
        vec_push(context->references,
                 reference_make(context->unit, context->die, value, attribute->targets,
                                attribute->slot == SLOT_LINK));
        break;
    case CHECK_EXPRESSION:
        expression_check(context, value_get_block(value));
        break;
    case CHECK_LOCATION_LIST:
        location_list_check(context, value);
        break;
    case CHECK_RANGE_LIST:
        check_range_list(check, abbrev, attribute, value);
        break;
    case CHECK_LINE_OFFSET:
        check_line_offset(check, value);
        break;
    case CHECK_INVALID_FORM:
        report_invalid_form(check, abbrev, attribute);
        break;
    }
}
