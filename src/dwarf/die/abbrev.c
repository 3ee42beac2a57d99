#include "dwarf/abbrev.h"

#include "dwarf/names.h"

#include <dwarf.h>
#include <inttypes.h>

/* Zero-size attributes would otherwise let a one-byte DIE cost unbounded time. */
constexpr int MAX_ATTRIBUTES = 255;
constexpr int CACHE_BITS = 9;
/* A bit for each code that only DWARF 1 used (DWARF 5, table 7.5). */
constexpr uint64_t RESERVED_ATTRIBUTES = 0x12b588010c5f0;

typedef struct {
    AbbrevTable *table;
    const DwarfFile *file;
    UnitFormat format;
    ParseErrors *errors;
    Cursor cursor;
    /* A table repeats a few hundred attributes, and describing one takes many branches. */
    uint64_t cache_keys[1 << CACHE_BITS]; /* 0 where `cache` is unset; no tag is 0 */
    Attribute *cache;
} AbbrevReader;

static Attribute describe_attribute_cached(AbbrevReader *reader, uint16_t tag, uint16_t name,
                                           uint64_t form)
{
    const uint64_t key = (form < UINT32_MAX ? form : UINT32_MAX) << 32 | (uint64_t)name << 16 | tag;
    const uint64_t index = key * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS);
    if (reader->cache_keys[index] != key) {
        reader->cache_keys[index] = key;
        reader->cache[index] = attribute_describe(tag, name, form, reader->format);
    }
    return reader->cache[index];
}

static bool is_scope(const Abbrev *abbrev)
{
    if (abbrev->category == TAGS_FUNCTION || abbrev->category == TAGS_BLOCK)
        return abbrev_has_slot(abbrev, SLOT_HIGH_PC) || abbrev_has_slot(abbrev, SLOT_RANGES);
    return abbrev->tag == DW_TAG_call_site || abbrev->tag == DW_TAG_GNU_call_site;
}

static bool describes_layout(const Abbrev *abbrev)
{
    switch (abbrev->tag) {
    case DW_TAG_member:
    case DW_TAG_inheritance:
    case DW_TAG_base_type:
    case DW_TAG_array_type:
    case DW_TAG_enumeration_type:
        return !abbrev_has_slot(abbrev, SLOT_DECLARATION) &&
               !abbrev_has_slot(abbrev, SLOT_EXTERNAL) &&
               !abbrev_has_slot(abbrev, SLOT_CONST_VALUE);
    default:
        return false;
    }
}

static void add_attribute(AbbrevReader *reader, Abbrev *abbrev, SectionOffset position,
                          Attribute attribute)
{
    AbbrevTable *table = reader->table;
    for (size_t i = abbrev->first_attribute; i < table->attributes.count; i++) {
        if (table->attributes.items[i].name == attribute.name) {
            parse_errors_add(reader->errors, PARSE_ERROR_ABBREV, position,
                             "abbreviation %" PRIu64 " has a duplicate %s", abbrev->code,
                             dwarf_format_attribute(attribute.name).text);
            break;
        }
    }
    if (attribute.name < 64 && RESERVED_ATTRIBUTES >> attribute.name & 1 &&
        parse_errors_try_reserve(reader->errors, PARSE_ERROR_ATTRIBUTE))
        parse_errors_add(reader->errors, PARSE_ERROR_ATTRIBUTE, position,
                         "abbreviation %" PRIu64 " has the reserved attribute code 0x%02x",
                         abbrev->code, attribute.name);
    vec_push(&table->attributes, attribute);
    abbrev->attribute_count++;
    abbrev->slots |= 1U << attribute.slot;
    abbrev->direct_slots |= (uint32_t)(attribute.form.encoding != ENCODING_INDIRECT)
                            << attribute.slot;
}

static bool read_attributes(AbbrevReader *reader, Abbrev *abbrev)
{
    Cursor *cursor = &reader->cursor;
    for (;;) {
        const SectionOffset position =
            dwarf_get_position(reader->file, DEBUG_ABBREV, cursor_get_offset(cursor));
        const uint64_t name = cursor_read_uleb(cursor);
        const uint64_t form = cursor_read_uleb(cursor);
        if (cursor->error || (name == 0 && form == 0))
            return true;

        Attribute attribute = describe_attribute_cached(reader, abbrev->tag, (uint16_t)name, form);
        if (form == DW_FORM_implicit_const)
            attribute.implicit = (uint64_t)cursor_read_sleb(cursor);
        if (name == 0 || name > UINT16_MAX || attribute.form.encoding == ENCODING_UNKNOWN) {
            parse_errors_add(
                reader->errors, PARSE_ERROR_ABBREV, position,
                "abbreviation %" PRIu64 " has an invalid attribute specification: %s, %s",
                abbrev->code, dwarf_format_attribute(name).text, dwarf_format_form(form).text);
            return false;
        }
        if (abbrev->attribute_count == MAX_ATTRIBUTES) {
            parse_errors_add(reader->errors, PARSE_ERROR_LIMIT, position,
                             "an abbreviation has more than %d attributes", MAX_ATTRIBUTES);
            return false;
        }
        add_attribute(reader, abbrev, position, attribute);
    }
}

/* Returns CODE_NO_LAYOUT unless the layout's `primary` field is the value that the role needs. */
static CodeDieRole get_code_role(const Abbrev *abbrev)
{
    const FormValueKind primary = abbrev->code_layout.primary_kind;
    if (abbrev->is_variable && (abbrev_has_slot(abbrev, SLOT_LOCATION) || primary == VALUE_NONE))
        return CODE_VARIABLE;
    if (abbrev_has_slot(abbrev, SLOT_LOCATION))
        return !abbrev->is_scope && primary == VALUE_BLOCK ? CODE_IGNORED : CODE_NO_LAYOUT;
    if (!abbrev->is_scope)
        return primary == VALUE_NONE ? CODE_IGNORED : CODE_NO_LAYOUT;
    if (abbrev->category == TAGS_OTHER)
        return abbrev_has_slot(abbrev, SLOT_RETURN_PC) ? CODE_CALL_SITE : CODE_NO_LAYOUT;
    if (abbrev_has_slot(abbrev, SLOT_HIGH_PC))
        return abbrev_has_slot(abbrev, SLOT_LOW_PC) ? CODE_PC_RANGE : CODE_NO_LAYOUT;
    return CODE_RANGES;
}

static bool can_have_layout(const Abbrev *abbrev, const DwarfFile *file)
{
    return !file->big_endian && abbrev->category != TAGS_UNIT &&
           (abbrev->has_children || !abbrev_has_slot(abbrev, SLOT_SIBLING));
}

static void compile_scan_plan(const AbbrevReader *reader, Abbrev *abbrev)
{
    AbbrevTable *table = reader->table;
    const Attribute *attributes = table->attributes.items + abbrev->first_attribute;
    abbrev->first_step = table->steps.count;
    die_steps_add(&table->steps, attributes, abbrev->attribute_count);
    if (can_have_layout(abbrev, reader->file) && !abbrev->is_recorded &&
        code_die_layout_build(&abbrev->code_layout, attributes, abbrev->attribute_count))
        abbrev->code_layout.role = get_code_role(abbrev);
}

static void add_fixed_layouts(AbbrevTable *table, const DwarfFile *file)
{
    vec_reserve(&table->fixed_layouts, table->dense_count);
    vec_reserve(&table->fixed_sizes, table->dense_count);
    for (size_t i = 0; i < table->dense_count; i++) {
        const Abbrev *abbrev = &table->abbrevs.items[i];
        FixedDieLayout *layout = vec_add(&table->fixed_layouts);
        *layout = (FixedDieLayout){abbrev->has_children, .die_flags = abbrev->die_flags,
                                   .is_recorded = abbrev->is_recorded};
        vec_push(&table->fixed_sizes,
                 can_have_layout(abbrev, file) && !abbrev->is_scope
                     ? fixed_die_layout_build(layout, abbrev->attributes, abbrev->attribute_count)
                     : (FixedDieSize){LAYOUT_NONE, 0});
    }
}

static void add_type_layouts(AbbrevTable *table, const DwarfFile *file)
{
    vec_reserve(&table->type_layouts, table->dense_count);
    for (size_t i = 0; i < table->dense_count && !file->big_endian; i++) {
        const Abbrev *abbrev = &table->abbrevs.items[i];
        TypeLayout *layout = vec_add(&table->type_layouts);
        *layout = (TypeLayout){};
        /* Functions have most of the abbreviations, but are rarely read as a TypeDie. */
        if (abbrev->category != TAGS_FUNCTION && !abbrev->is_scope)
            type_layout_build(layout, abbrev->tag, abbrev->attributes, abbrev->attribute_count);
    }
}

static bool read_abbrev(AbbrevReader *reader, uint64_t code, SectionOffset position)
{
    const uint64_t tag = cursor_read_uleb(&reader->cursor);
    const uint8_t children = cursor_read_u8(&reader->cursor);
    if (!reader->cursor.error && (tag == 0 || tag > DW_TAG_hi_user || children > DW_CHILDREN_yes)) {
        parse_errors_add(reader->errors, PARSE_ERROR_ABBREV, position,
                         "abbreviation %" PRIu64 " has an invalid tag 0x%" PRIx64
                         " or DW_CHILDREN value %u",
                         code, tag, children);
        return false;
    }
    Abbrev abbrev = {
        .code = code,
        .tag = (uint16_t)tag,
        .category = tag_get_category(tag),
        .has_children = children,
        .first_attribute = reader->table->attributes.count,
    };
    if (!read_attributes(reader, &abbrev))
        return false;
    if (reader->cursor.error) {
        parse_errors_add(reader->errors, PARSE_ERROR_ABBREV, position,
                         "abbreviation %" PRIu64 " is truncated at the end of the section", code);
        return false;
    }
    abbrev.is_scope = is_scope(&abbrev);
    abbrev.is_recorded = describes_layout(&abbrev);
    abbrev.is_variable = (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
                         !abbrev_has_slot(&abbrev, SLOT_DECLARATION);
    abbrev.die_flags = DIE_FLAG_START | abbrev.category |
                       (abbrev_has_slot(&abbrev, SLOT_LINK) ? DIE_FLAG_HAS_LINK : 0);
    compile_scan_plan(reader, &abbrev);
    vec_push(&reader->table->abbrevs, abbrev);
    return true;
}

static bool read_abbrevs(AbbrevReader *reader)
{
    for (;;) {
        const SectionOffset position =
            dwarf_get_position(reader->file, DEBUG_ABBREV, cursor_get_offset(&reader->cursor));
        const uint64_t code = cursor_read_uleb(&reader->cursor);
        if (reader->cursor.error)
            parse_errors_add(reader->errors, PARSE_ERROR_ABBREV, position,
                             "the abbreviation table has no null terminator");
        if (code == 0)
            return true;
        if (!read_abbrev(reader, code, position))
            return false;
    }
}

void abbrev_table_read(AbbrevTable *table, const DwarfFile *file, uint64_t offset,
                       UnitFormat format, ParseErrors *errors)
{
    *table = (AbbrevTable){.offset = offset};
    if (budget_is_exhausted(file->budget))
        return;
    Attribute cache[1 << CACHE_BITS];
    AbbrevReader reader = {
        table, file, format, errors, dwarf_open_cursor(file, DEBUG_ABBREV, offset), .cache = cache};
    vec_reserve(&table->attributes, 1);
    table->is_usable = read_abbrevs(&reader);
    budget_charge(file->budget, table->abbrevs.count + table->attributes.count);

    vec_sort_by(&table->abbrevs, code);
    vec_each (abbrev, &table->abbrevs) {
        abbrev->attributes = table->attributes.items + abbrev->first_attribute;
        abbrev->steps = table->steps.items + abbrev->first_step;
        table->dense_count += abbrev->code == table->dense_count + 1;
        if (table->is_usable && abbrev > table->abbrevs.items && abbrev[-1].code == abbrev->code) {
            parse_errors_add(errors, PARSE_ERROR_ABBREV,
                             dwarf_get_position(file, DEBUG_ABBREV, offset),
                             "duplicate abbreviation code %" PRIu64, abbrev->code);
            table->is_usable = false;
        }
    }
    add_fixed_layouts(table, file);
    add_type_layouts(table, file);
}

void abbrev_table_deinit(AbbrevTable *table)
{
    vec_free(&table->abbrevs);
    vec_free(&table->attributes);
    vec_free(&table->steps);
    vec_free(&table->fixed_layouts);
    vec_free(&table->fixed_sizes);
    vec_free(&table->type_layouts);
    table->dense_count = 0;
}
