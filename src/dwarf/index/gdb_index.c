#include "dwarf/gdb_index.h"

#include <inttypes.h>

constexpr uint64_t UNIT_SIZE = 16;
constexpr uint64_t TYPE_UNIT_SIZE = 24;
constexpr uint64_t ADDRESS_SIZE = 20;
constexpr uint64_t SLOT_SIZE = 8;
constexpr uint32_t UNIT_NUMBER_MASK = 0xffffff;

typedef struct {
    Cursor units, type_units, addresses, slots, pool;
} Areas;

static Cursor slice_area(Cursor *remaining, uint64_t end, uint64_t item_size)
{
    const uint64_t start = cursor_get_offset(remaining);
    if (end < start || (end - start) % item_size != 0)
        cursor_fail(remaining, "the header's offsets are out of order, or a table's size is not a "
                               "multiple of its entry size");
    return cursor_read_slice(remaining, end - start);
}

static Areas read_areas(Cursor *cursor, uint32_t version)
{
    uint32_t starts[6];
    const size_t count = version >= 9 ? 6 : 5;
    for (size_t i = 0; i < count; i++)
        starts[i] = cursor_read_u32(cursor);
    slice_area(cursor, starts[0], 1);
    Areas areas;
    areas.units = slice_area(cursor, starts[1], UNIT_SIZE);
    areas.type_units = slice_area(cursor, starts[2], TYPE_UNIT_SIZE);
    areas.addresses = slice_area(cursor, starts[3], ADDRESS_SIZE);
    areas.slots = slice_area(cursor, starts[4], SLOT_SIZE);
    slice_area(cursor, starts[count - 1], 1);
    areas.pool = *cursor;
    return areas;
}

static void read_addresses(GdbIndex *index, Cursor *cursor, MessageBuffer *message)
{
    while (!cursor_is_done(cursor)) {
        GdbIndexAddress address = {.offset = cursor_get_offset(cursor)};
        address.code.start = cursor_read_u64(cursor);
        address.code.end = cursor_read_u64(cursor);
        address.unit = cursor_read_u32(cursor);
        if (address.unit < index->units.count)
            vec_push(&index->addresses, address);
        else
            cursor_fail_formatted(cursor, message,
                                  "address entry has CU index %zu, but the CU count is %zu",
                                  address.unit, index->units.count);
    }
}

static void read_symbols(GdbIndex *index, Areas *areas, uint64_t unit_count, Budget *budget,
                         MessageBuffer *message)
{
    Cursor *slots = &areas->slots;
    index->has_symbol_table = !cursor_is_done(slots);
    if (__builtin_popcountll(cursor_get_remaining(slots)) > 1)
        cursor_fail_formatted(slots, message,
                              "symbol table slot count %" PRIu64 " is not a power of two",
                              cursor_get_remaining(slots) / SLOT_SIZE);
    while (!cursor_is_done(slots) && !budget_is_exhausted(budget)) {
        const uint32_t name = cursor_read_u32(slots), vector = cursor_read_u32(slots);
        if (name == 0 && vector == 0)
            continue;
        Cursor units = areas->pool;
        cursor_skip(&units, vector);
        units = cursor_read_slice(&units, (uint64_t)cursor_read_u32(&units) * 4);
        if (units.error || name >= cursor_get_remaining(&areas->pool))
            cursor_fail_formatted(slots, message,
                                  "symbol name offset 0x%" PRIx32 " or CU vector offset 0x%" PRIx32
                                  " is outside the constant pool",
                                  name, vector);
        budget_charge(budget, cursor_get_remaining(&units) / 16);
        while (!cursor_is_done(&units)) {
            const uint32_t number = cursor_read_u32(&units) & UNIT_NUMBER_MASK;
            if (number < index->units.count)
                index->units.items[number].has_names = true;
            else if (number >= unit_count)
                cursor_fail_formatted(slots, message,
                                      "symbol has CU index %" PRIu32
                                      ", but the unit count is %" PRIu64,
                                      number, unit_count);
        }
    }
}

bool gdb_index_read(GdbIndex *index, const DwarfFile *file, ParseErrors *errors)
{
    *index = (GdbIndex){};
    if (dwarf_get_section_size(file, DEBUG_GDB_INDEX) == 0)
        return false;
    Cursor cursor = cursor_create(file->sections[DEBUG_GDB_INDEX].bytes, 0, false);
    const uint32_t version = cursor_read_u32(&cursor);
    if (version >= 1 && version < 7) {
        parse_errors_excuse(errors, PARSE_ERROR_INDEX, (Range){}, EXCUSE_OLD_GDB_INDEX);
        return false;
    }
    MessageBuffer header_message, address_message, symbol_message;
    if (version < 7 || version > 9)
        cursor_fail_formatted(&cursor, &header_message,
                              "unsupported version %" PRIu32 " (expected 7 to 9)", version);
    Areas areas = read_areas(&cursor, version);
    while (!cursor.error && !cursor_is_done(&areas.units)) {
        const uint64_t offset = cursor_get_offset(&areas.units),
                       start = cursor_read_u64(&areas.units);
        vec_push(&index->units,
                 {range_from_size(start, cursor_read_u64(&areas.units)), offset, false});
    }
    if (!cursor.error) {
        read_addresses(index, &areas.addresses, &address_message);
        read_symbols(index, &areas,
                     index->units.count + cursor_get_remaining(&areas.type_units) / TYPE_UNIT_SIZE,
                     file->budget, &symbol_message);
        cursor = areas.addresses.error ? areas.addresses : areas.slots;
    }
    if (cursor.error)
        parse_errors_add(errors, PARSE_ERROR_INDEX,
                         dwarf_get_position(file, DEBUG_GDB_INDEX, cursor.error_offset),
                         "malformed .gdb_index: %s", cursor.error);
    return !cursor.error;
}

void gdb_index_deinit(GdbIndex *index)
{
    vec_free(&index->units);
    vec_free(&index->addresses);
}
