/*
 * The entries of a location list: DWARF 5, 2.6.2, the address pairs of versions 2 to 4, and GNU's
 * split version 4. The reader is inline, so that a user who needs no addresses does not pay for
 * them.
 */
#pragma once

#include "dwarf/ranges.h"

#include <dwarf.h>

typedef struct {
    Range code;      /* as written: it may be empty, inverted or dead */
    bool is_default; /* it applies wherever no other entry does, and `code` is empty */
    Bytes expression;
} LocationEntry;

typedef struct {
    const DwarfUnit *unit;
    Cursor cursor; /* its `error` says why the list ended early */
    uint64_t base;
    uint64_t mask; /* of an address */
    UnitFormat format;
    bool has_pairs;
} LocationList;

typedef enum {
    LOCATION_LIST_END,
    LOCATION_LIST_CONTROL, /* a base address or a pair of views, which has no expression */
    LOCATION_LIST_ENTRY,
} LocationListItem;

constexpr int LLE_GNU_VIEW_PAIR = 9;

/* `start` comes from dwarf_unit_find_location_list. If it has failed, so has the list. */
CURSOR_INLINE LocationList location_list_open(const DwarfUnit *unit, Cursor start)
{
    const UnitFormat format = unit->header.format;
    return (LocationList){.unit = unit,
                          .cursor = start,
                          .base = unit->base_address,
                          .mask = get_address_mask(format.address_size),
                          .format = format,
                          .has_pairs = format.version < 5 && !unit->file->is_split};
}

CURSOR_INLINE uint64_t location_list_read_index(LocationList *list)
{
    uint64_t address = 0;
    if (!dwarf_unit_get_indexed_address(list->unit, cursor_read_uleb(&list->cursor), &address))
        cursor_fail(&list->cursor, dwarf_bad_address_index);
    return address;
}

CURSOR_INLINE LocationListItem location_list_read_pair(LocationList *list, LocationEntry *entry)
{
    const uint8_t size = list->format.address_size;
    const uint64_t start = cursor_read_uint(&list->cursor, size);
    const uint64_t end = cursor_read_uint(&list->cursor, size);
    if (start == 0 && end == 0)
        return LOCATION_LIST_END;
    if (start == list->mask) {
        list->base = end;
        return LOCATION_LIST_CONTROL;
    }
    entry->code = range_from_base(list->base, start, end, list->mask);
    return LOCATION_LIST_ENTRY;
}

/* GNU's split version 4 has the first of these kinds too, with a length of fixed size. */
CURSOR_INLINE LocationListItem location_list_read_kind(LocationList *list, LocationEntry *entry)
{
    const UnitFormat format = list->format;
    Cursor *cursor = &list->cursor;
    Range *code = &entry->code;
    switch (cursor_read_u8(cursor)) {
    case DW_LLE_end_of_list:
        return LOCATION_LIST_END;
    case DW_LLE_base_addressx:
        list->base = location_list_read_index(list);
        return LOCATION_LIST_CONTROL;
    case DW_LLE_base_address:
        list->base = cursor_read_uint(cursor, format.address_size);
        return LOCATION_LIST_CONTROL;
    case LLE_GNU_VIEW_PAIR:
        cursor_read_uleb(cursor);
        cursor_read_uleb(cursor);
        return LOCATION_LIST_CONTROL;
    case DW_LLE_startx_endx:
        code->start = location_list_read_index(list);
        code->end = location_list_read_index(list);
        break;
    case DW_LLE_startx_length:
        code->start = location_list_read_index(list);
        code->end = code->start +
                    (format.version >= 5 ? cursor_read_uleb(cursor) : cursor_read_u32(cursor));
        break;
    case DW_LLE_offset_pair: {
        const uint64_t start = cursor_read_uleb_branchless(cursor);
        const uint64_t end = cursor_read_uleb_branchless(cursor);
        *code = range_from_base(list->base, start, end, list->mask);
        break;
    }
    case DW_LLE_default_location:
        entry->is_default = true;
        break;
    case DW_LLE_start_end:
        code->start = cursor_read_uint(cursor, format.address_size);
        code->end = cursor_read_uint(cursor, format.address_size);
        break;
    case DW_LLE_start_length:
        code->start = cursor_read_uint(cursor, format.address_size);
        code->end = code->start + cursor_read_uleb(cursor);
        break;
    default:
        cursor_fail(cursor, "unknown DW_LLE entry kind");
    }
    return LOCATION_LIST_ENTRY;
}

/*
 * Yields the next entry that has an expression. False at the end of the list and where it cannot
 * be read; do not call it again then. Lists may be shared, so the caller charges the file's budget.
 */
CURSOR_INLINE bool location_list_next(LocationList *list, LocationEntry *entry)
{
    *entry = (LocationEntry){};
    LocationListItem item;
    do {
        item = list->has_pairs ? location_list_read_pair(list, entry)
                               : location_list_read_kind(list, entry);
    } while (item == LOCATION_LIST_CONTROL);
    if (item == LOCATION_LIST_END)
        return false;
    const uint64_t size = list->format.version >= 5 ? cursor_read_uleb(&list->cursor)
                                                    : cursor_read_u16(&list->cursor);
    entry->expression = cursor_read_bytes(&list->cursor, size);
    return !list->cursor.error;
}
