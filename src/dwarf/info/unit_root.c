/* Reads a unit's root DIE, and locates the tables that it references. */
#include "dwarf/die.h"
#include "dwarf/names.h"
#include "dwarf/string_offsets.h"
#include "dwarf/unit.h"

#include <assert.h>
#include <dwarf.h>
#include <inttypes.h>

/* The bytes between the initial length and the base (DWARF 5, 7.26 to 7.29). */
constexpr uint64_t INDEX_HEADER_SIZE = 4;
constexpr uint64_t LIST_HEADER_SIZE = 8;

constexpr uint64_t NO_TABLE = UINT64_MAX;

static uint64_t get_initial_length_size(const DwarfUnit *unit)
{
    return unit->header.format.offset_size == 8 ? 12 : 4;
}

/*
 * Units may share one table of addresses, as Go's do, so that a base lies inside it and follows no
 * header. Returns the number of entries from the base on, or NO_TABLE if it is in no valid table.
 */
static uint64_t count_shared_addresses(const DwarfFile *file, const IndexTable *table)
{
    Cursor section = dwarf_open_cursor(file, DEBUG_ADDR, 0), entries;
    uint64_t table_count = 0;
    do {
        entries = contribution_read(&section).bytes;
        table_count++;
    } while (!section.error && cursor_get_offset(&section) < table->base &&
             !budget_is_exhausted(file->budget));
    budget_charge(file->budget, table_count);

    const uint16_t version = cursor_read_u16(&entries);
    const uint8_t address_size = cursor_read_u8(&entries);
    cursor_skip(&entries, 1);
    const uint64_t skipped = table->base - cursor_get_offset(&entries);
    cursor_skip(&entries, skipped);
    if (entries.error || version != 5 || address_size != table->entry_size ||
        skipped % address_size != 0)
        return NO_TABLE;
    return cursor_get_remaining(&entries) / address_size;
}

/* A table with an invalid header extends to the end of `section`, to avoid follow-on errors. */
static IndexTable read_index_table(const DwarfUnit *unit, DebugSectionId section, FormValue base,
                                   uint8_t entry_size, ParseErrors *errors)
{
    const DwarfFile *file = unit->file;
    const bool is_list = section == DEBUG_RNGLISTS || section == DEBUG_LOCLISTS;
    const bool has_header = unit->header.format.version >= 5;
    const uint64_t header_size =
        get_initial_length_size(unit) + (is_list ? LIST_HEADER_SIZE : INDEX_HEADER_SIZE);
    const uint64_t size = dwarf_get_section_size(file, section);

    IndexTable table = {.base = base.number, .entry_size = entry_size};
    if (base.kind == VALUE_NONE) {
        if (!file->is_split || size == 0)
            return table;
        table.base = has_header ? header_size : 0;
    }
    Cursor remaining = dwarf_open_cursor(file, section, table.base);
    table.entries = cursor_read_bytes(&remaining, cursor_get_remaining(&remaining));
    table.count = table.entries.size / entry_size;
    /* gcc gives a base also to units that have no table. */
    if (!has_header || size == 0)
        return table;

    Cursor cursor = dwarf_open_cursor(file, section, table.base - header_size);
    Contribution contribution = contribution_read(&cursor);
    const uint16_t version = cursor_read_u16(&contribution.bytes);
    cursor_skip(&contribution.bytes, 2);
    const uint64_t list_count = is_list ? cursor_read_u32(&contribution.bytes) : 0;
    const uint64_t capacity = cursor_get_remaining(&contribution.bytes) / entry_size;
    uint64_t count = is_list ? list_count : capacity;
    if (contribution.bytes.error || version != 5 || list_count > capacity)
        count = section == DEBUG_ADDR ? count_shared_addresses(file, &table) : NO_TABLE;
    if (count == NO_TABLE)
        parse_errors_add(
            errors, PARSE_ERROR_OFFSET, dwarf_unit_get_position(unit, unit->header.root),
            "the unit's base offset in %s, 0x%" PRIx64 ", does not follow a valid table header",
            file->sections[section].name, table.base);
    else
        table.count = count;
    return table;
}

static bool is_valid_root_tag(const UnitHeader *header, uint16_t tag)
{
    switch (header->type) {
    case DW_UT_compile:
        return tag == DW_TAG_compile_unit ||
               (tag == DW_TAG_partial_unit && header->format.version < 5);
    case DW_UT_split_compile:
        return tag == DW_TAG_compile_unit;
    case DW_UT_partial:
        return tag == DW_TAG_partial_unit;
    case DW_UT_skeleton:
        return tag == DW_TAG_skeleton_unit || tag == DW_TAG_compile_unit;
    default:
        return tag == DW_TAG_type_unit;
    }
}

static bool read_root_die(const DwarfUnit *unit, Die *root, ParseErrors *errors)
{
    const SectionOffset position = dwarf_unit_get_position(unit, unit->header.root);
    Cursor cursor = dwarf_unit_open_cursor(unit, unit->header.root);
    const uint64_t code = cursor_read_uleb(&cursor);
    const Abbrev *abbrev = abbrev_find(unit->abbrevs, code);
    if (code == 0)
        parse_errors_add(errors, PARSE_ERROR_UNIT, position, "the unit has no root DIE");
    else if (!abbrev)
        parse_errors_add(errors, PARSE_ERROR_DIE, position,
                         "the root DIE has undefined abbreviation code %" PRIu64, code);
    else if (!is_valid_root_tag(&unit->header, abbrev->tag))
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "unit_type %u does not allow %s as the root DIE", unit->header.type,
                         dwarf_format_tag(abbrev->tag).text);
    else if (!die_read((DieRef){unit, unit->header.root}, root))
        parse_errors_add(errors, PARSE_ERROR_DIE, position,
                         "the root DIE extends past the end of its unit");
    else
        return true;
    return false;
}

/* Reads past a unit_length that is too small, which the scan reports: a skeleton that lost its
 * DW_AT_dwo_name would be taken for a complete unit without DIEs. */
static const char *get_root_string(const DwarfUnit *unit, const Die *root, DieSlot slot)
{
    const FormValue value = die_get_value(root, slot);
    if (value.kind != VALUE_STRING_INDEX || !string_offsets_is_cut_off(unit, value.number))
        return dwarf_unit_retain_string(unit, dwarf_unit_get_string(unit, value));
    DwarfUnit extended = *unit;
    extended.strings.count = value.number + 1;
    return dwarf_unit_retain_string(unit, dwarf_unit_get_string(&extended, value));
}

static const char *get_root_path(const DwarfUnit *unit, const Die *root, DieSlot slot,
                                 ParseErrors *errors)
{
    const char *path = get_root_string(unit, root, slot);
    return dwarf_check_path_length(path, dwarf_unit_get_position(unit, unit->header.root), errors)
               ? path
               : "";
}

void dwarf_unit_read_root(DwarfUnit *unit, ParseErrors *errors)
{
    assert(unit->header.is_usable && unit->abbrevs);
    Die root;
    if (!read_root_die(unit, &root, errors))
        return;
    unit->has_root = true;
    unit->tag = root.abbrev->tag;

    const UnitFormat format = unit->header.format;
    unit->strings =
        read_index_table(unit, DEBUG_STR_OFFSETS, die_get_value(&root, SLOT_STRINGS_BASE),
                         format.offset_size, errors);
    unit->addresses = read_index_table(unit, DEBUG_ADDR, die_get_value(&root, SLOT_ADDRESSES_BASE),
                                       format.address_size, errors);
    unit->range_lists = read_index_table(
        unit, DEBUG_RNGLISTS, die_get_value(&root, SLOT_RANGES_BASE), format.offset_size, errors);
    unit->location_lists =
        read_index_table(unit, DEBUG_LOCLISTS, die_get_value(&root, SLOT_LOCATIONS_BASE),
                         format.offset_size, errors);

    unit->name = get_root_path(unit, &root, SLOT_NAME, errors);
    unit->comp_dir = get_root_path(unit, &root, SLOT_COMP_DIR, errors);
    if (!unit->comp_dir && die_has_slot(&root, SLOT_COMP_DIR))
        unit->comp_dir = "";
    unit->producer = get_root_string(unit, &root, SLOT_PRODUCER);
    unit->dwo_name = get_root_path(unit, &root, SLOT_DWO_NAME, errors);
    unit->language = (uint16_t)die_get_value(&root, SLOT_LANGUAGE).number;
    unit->code = die_get_code_attributes(&root);
    unit->macros = die_get_value(&root, SLOT_MACROS);
    unit->macinfo = die_get_value(&root, SLOT_MACINFO);
    unit->lines_attribute = die_get_value(&root, SLOT_LINES);
    dwarf_unit_get_address(unit, unit->code.low_pc, &unit->base_address);
    if (die_has_slot(&root, SLOT_DWO_ID))
        unit->header.id = die_get_value(&root, SLOT_DWO_ID).number;
}
