#include "dwarf/unit.h"

#include "dwarf/debug_info.h"

const char dwarf_bad_address_index[] = "an index into .debug_addr is out of bounds";

void dwarf_unit_attach_skeleton(DwarfUnit *split, const DwarfUnit *skeleton)
{
    split->skeleton = skeleton;
    split->base_address = skeleton->base_address;
    split->addresses = skeleton->addresses;
    if (!unit_header_is_type(&split->header))
        split->lines = skeleton->lines;
}

const char *dwarf_unit_get_string(const DwarfUnit *unit, FormValue value)
{
    const DebugInfo *supplement = unit->info->supplement;
    uint64_t offset;
    switch (value.kind) {
    case VALUE_STRING:
        return (const char *)value.data;
    case VALUE_STRING_OFFSET:
        return dwarf_get_string(unit->file, DEBUG_STR, value.number);
    case VALUE_LINE_STRING_OFFSET:
        return dwarf_get_string(unit->file, DEBUG_LINE_STR, value.number);
    case VALUE_SUPPLEMENT_STRING_OFFSET:
        return supplement ? dwarf_get_string(&supplement->file, DEBUG_STR, value.number) : nullptr;
    case VALUE_STRING_INDEX:
        if (!index_table_read(&unit->strings, value.number, unit->file->big_endian, &offset))
            return nullptr;
        return dwarf_get_string(unit->file, DEBUG_STR, offset);
    default:
        return nullptr;
    }
}

static ListStart open_list(const DwarfFile *file, DebugSectionId section, uint64_t offset)
{
    ListStart list = {dwarf_open_cursor(file, section, offset),
                      dwarf_get_position(file, section, offset)};
    cursor_require_bytes(&list.cursor, 1);
    return list;
}

static ListStart open_indexed_list(const DwarfUnit *unit, DebugSectionId section,
                                   const IndexTable *table, FormValue value)
{
    uint64_t offset = value.number;
    if (value.kind != VALUE_SECTION_OFFSET)
        offset = index_table_read(table, value.number, unit->file->big_endian, &offset)
                     ? table->base + offset
                     : NO_OFFSET;
    return open_list(unit->file, section, offset);
}

ListStart dwarf_unit_find_range_list(const DwarfUnit *unit, FormValue value)
{
    if (unit->header.format.version >= 5)
        return open_indexed_list(unit, DEBUG_RNGLISTS, &unit->range_lists, value);
    const DwarfUnit *skeleton = unit->skeleton;
    if (skeleton)
        return open_list(skeleton->file, DEBUG_RANGES, skeleton->range_lists.base + value.number);
    return open_list(unit->file, DEBUG_RANGES, value.number);
}

ListStart dwarf_unit_find_location_list(const DwarfUnit *unit, FormValue value)
{
    if (unit->header.format.version >= 5)
        return open_indexed_list(unit, DEBUG_LOCLISTS, &unit->location_lists, value);
    return open_list(unit->file, DEBUG_LOC, value.number);
}
