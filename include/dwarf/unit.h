/* One unit, with the tables needed to resolve its attribute values. */
#pragma once

#include "base/bitmap.h"
#include "dwarf/abbrev.h"
#include "dwarf/line.h"
#include "dwarf/unit_header.h"

/* A unit's contribution to .debug_str_offsets or .debug_addr, or the offset array of its lists. */
typedef struct {
    uint64_t base;
    uint64_t count;
    uint8_t entry_size;
    Bytes entries; /* the section from the base on */
} IndexTable;

CURSOR_INLINE bool index_table_read(const IndexTable *table, uint64_t index, bool big_endian,
                                    uint64_t *entry)
{
    return index < table->count && bytes_read_uint(table->entries, index * table->entry_size,
                                                   table->entry_size, big_endian, entry);
}

/* The attributes that define a DIE's address ranges. */
typedef struct {
    FormValue low_pc, high_pc, ranges;
} CodeAttributes;

/* Deviations from the standard that the readers tolerate in a unit. All are off when zeroed. */
typedef struct {
    bool zero_frame_base; /* DW_AT_frame_base may be offset 0 where there is no location list */
} ProducerQuirks;

typedef struct UnitGroup UnitGroup;

typedef struct DwarfUnit {
    const struct DebugInfo *info;
    const DwarfFile *file; /* in a package, only this unit's part of each section */
    UnitHeader header;
    /* Call dwarf_unit_ensure_loaded before using these two. */
    const uint8_t *bytes; /* from its header on */
    const AbbrevTable *abbrevs;
    atomic_bool is_evicted;
    UnitGroup *group; /* nullptr unless it comes from a UnitStream */
    bool has_root;    /* its header, abbreviations and root DIE were read */

    const char *name, *comp_dir, *producer, *dwo_name; /* each may be nullptr */
    uint16_t tag;
    uint16_t language;
    CodeAttributes code;
    FormValue macros, macinfo; /* where its lists start in the two macro sections */
    FormValue lines_attribute;
    const LineHeader *lines; /* nullptr without DW_AT_stmt_list, or if that is out of bounds */

    uint64_t base_address;
    IndexTable strings, addresses, range_lists, location_lists;
    /* A split unit's addresses, lines and version 4 ranges are in its skeleton's file. */
    const struct DwarfUnit *skeleton;

    ProducerQuirks quirks; /* the caller sets them before the scan */
    Bitmap dies; /* where its DIEs start, from `header.offset`; empty unless all were read */
} DwarfUnit;

/* Reads the root DIE of a unit whose `info`, `file`, `header` and `abbrevs` are set. On failure it
 * reports an error and leaves `has_root` false. */
void dwarf_unit_read_root(DwarfUnit *unit, ParseErrors *errors);

/* Gives a split unit the addresses and lines of its skeleton, which must outlive it. */
void dwarf_unit_attach_skeleton(DwarfUnit *split, const DwarfUnit *skeleton);

static inline SectionOffset dwarf_unit_get_position(const DwarfUnit *unit, uint64_t offset)
{
    return dwarf_get_position(unit->file, unit->header.section, offset);
}

/* The slow path of dwarf_unit_ensure_loaded. */
void dwarf_unit_reload(const DwarfUnit *unit);

/* Reloads `unit` permanently if a stream has evicted it. Thread-safe. */
static inline void dwarf_unit_ensure_loaded(const DwarfUnit *unit)
{
    if (__builtin_expect(atomic_load_explicit(&unit->is_evicted, memory_order_acquire), 0))
        dwarf_unit_reload(unit);
}

/* During the scan: returns `string`, or a copy if it points into bytes that a stream will evict. */
const char *dwarf_unit_retain_string(const DwarfUnit *unit, const char *string);

/* A cursor that ends at the end of `unit`. Reloads the unit if it was evicted. */
static inline Cursor dwarf_unit_open_cursor(const DwarfUnit *unit, uint64_t offset)
{
    dwarf_unit_ensure_loaded(unit);
    const Bytes bytes = {unit->bytes, (size_t)(unit->header.end - unit->header.offset)};
    return cursor_create_partial(bytes, unit->header.offset, offset, unit->file->big_endian);
}

/* These return false or nullptr for a value of another kind, or one that is out of bounds. */
const char *dwarf_unit_get_string(const DwarfUnit *unit, FormValue value);

CURSOR_INLINE bool dwarf_unit_get_indexed_address(const DwarfUnit *unit, uint64_t index,
                                                  uint64_t *address)
{
    return index_table_read(&unit->addresses, index, unit->file->big_endian, address);
}

CURSOR_INLINE bool dwarf_unit_get_address(const DwarfUnit *unit, FormValue value, uint64_t *address)
{
    if (value.kind == VALUE_ADDRESS) {
        *address = value.number;
        return true;
    }
    if (value.kind != VALUE_ADDRESS_INDEX ||
        !dwarf_unit_get_indexed_address(unit, value.number, address))
        return false;
    *address += value.addend;
    return true;
}

/* The cursor error for an out-of-bounds .debug_addr index. Compare by pointer. */
extern const char dwarf_bad_address_index[];

/* A cursor at the range list or location list that a value names; failed if out of bounds. */
typedef struct {
    Cursor cursor;
    SectionOffset position;
} ListStart;

ListStart dwarf_unit_find_range_list(const DwarfUnit *unit, FormValue value);
ListStart dwarf_unit_find_location_list(const DwarfUnit *unit, FormValue value);
