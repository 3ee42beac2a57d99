/* The formats are those of jit-interface.txt and jitdump-specification.txt in perf's manual. */
#include "process/jit_map.h"

#include "base/sort.h"

#include <ctype.h>
#include <inttypes.h>

constexpr uint32_t JITDUMP_MAGIC = 0x4a695444;
constexpr uint32_t JITDUMP_HEADER_SIZE = 40;
constexpr uint32_t JITDUMP_HEADER_SIZE_OFFSET = 8;
constexpr uint32_t JITDUMP_PID_OFFSET = 20;
constexpr uint32_t RECORD_HEADER_SIZE = 16; /* id, total_size and timestamp */
constexpr uint32_t JIT_CODE_LOAD = 0;
constexpr uint32_t JIT_CODE_MOVE = 1;
constexpr size_t MAX_NAME_LENGTH = 4096;

static const char *copy_name(JitMap *map, const void *text, size_t length)
{
    return arena_printf(&map->names, "%.*s",
                        (int)(length < MAX_NAME_LENGTH ? length : MAX_NAME_LENGTH),
                        (const char *)text);
}

/* Perf maps */

static void skip_blanks(Cursor *line)
{
    while (isblank((int)cursor_peek_uint(line, 0, 1)))
        cursor_skip(line, 1);
}

/* Reads a number with an optional 0x, as the JVM writes it, and the blanks that must follow. */
static uint64_t read_hex_field(Cursor *line)
{
    if (cursor_peek_uint(line, 0, 1) == '0' && tolower((int)cursor_peek_uint(line, 1, 1)) == 'x')
        cursor_skip(line, 2);
    uint64_t value = 0;
    size_t digit_count = 0;
    for (; isxdigit((int)cursor_peek_uint(line, 0, 1)) && value >> 60 == 0; digit_count++) {
        const int digit = tolower(cursor_read_u8(line));
        value = value << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    if (digit_count == 0 || !isblank(cursor_read_u8(line)))
        cursor_fail(line, "invalid hexadecimal number");
    skip_blanks(line);
    return value;
}

static bool parse_line(JitMap *map, Cursor line)
{
    skip_blanks(&line);
    const uint64_t start = read_hex_field(&line), size = read_hex_field(&line);
    Bytes name = cursor_read_bytes(&line, cursor_get_remaining(&line));
    while (name.size > 0 && isspace(name.data[name.size - 1]))
        name.size--;
    if (line.error || name.size == 0)
        return false;
    vec_push(&map->symbols, {range_from_size(start, size), copy_name(map, name.data, name.size)});
    return true;
}

/* Node writes a name with a line break as it is, so invalid lines among valid ones are skipped. */
static char *parse_perf_map(JitMap *map, Bytes contents)
{
    bool has_valid_line = false;
    for (Cursor cursor = cursor_create(contents, 0, false); !cursor_is_done(&cursor);) {
        const size_t remaining = (size_t)cursor_get_remaining(&cursor);
        const uint8_t *newline = memchr(cursor.position, '\n', remaining);
        const size_t length = newline ? (size_t)(newline + 1 - cursor.position) : remaining;
        has_valid_line |= parse_line(map, cursor_read_slice(&cursor, length));
    }
    return has_valid_line || contents.size == 0
               ? nullptr
               : mem_strdup("neither a jitdump file nor a perf map: no line has the form "
                            "'START SIZE NAME', with hexadecimal numbers");
}

/* Jitdump */

/* Returns a cursor at `offset` in the file's byte order; it has failed unless the magic matches. */
static Cursor open_jitdump(Bytes contents, uint64_t offset)
{
    Cursor magic = cursor_create(contents, 0, false);
    const uint32_t value = cursor_read_u32(&magic);
    Cursor cursor = cursor_create(contents, offset, value != JITDUMP_MAGIC);
    if (value != JITDUMP_MAGIC && value != __builtin_bswap32(JITDUMP_MAGIC))
        cursor_fail(&cursor, "not a jitdump file");
    return cursor;
}

uint32_t jitdump_get_pid(Bytes contents)
{
    Cursor cursor = open_jitdump(contents, JITDUMP_PID_OFFSET);
    return cursor_read_u32(&cursor);
}

/* A JIT_CODE_MOVE has no name: its code_index refers to the JIT_CODE_LOAD that has. */
typedef struct {
    uint64_t code_index;
    size_t symbol_index;
} CodeRecord;

typedef VEC(CodeRecord) CodeRecords;

static void read_code_record(JitMap *map, uint32_t id, Cursor *record, CodeRecords *records)
{
    cursor_skip(record, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and vma */
    if (id == JIT_CODE_MOVE)
        cursor_skip(record, sizeof(uint64_t)); /* old_code_addr */
    const uint64_t address = cursor_read_u64(record), size = cursor_read_u64(record);
    const uint64_t code_index = cursor_read_u64(record);
    const char *name = id == JIT_CODE_LOAD ? cursor_read_string(record) : "";
    if (record->error)
        return;
    vec_push(records, {code_index, map->symbols.count});
    vec_push(&map->symbols, {range_from_size(address, size),
                             *name ? copy_name(map, name, strlen(name)) : nullptr});
}

static void name_moved_code(JitMap *map, CodeRecords *records)
{
    vec_sort_by(records, code_index);
    for (size_t i = 1; i < records->count; i++) {
        const CodeRecord *record = &records->items[i];
        JitSymbol *symbol = &map->symbols.items[record->symbol_index];
        if (!symbol->name && record[-1].code_index == record->code_index)
            symbol->name = map->symbols.items[record[-1].symbol_index].name;
    }
}

static char *parse_jitdump(JitMap *map, Bytes contents)
{
    Cursor cursor = open_jitdump(contents, JITDUMP_HEADER_SIZE_OFFSET);
    const uint32_t header_size = cursor_read_u32(&cursor);
    if (header_size < JITDUMP_HEADER_SIZE || header_size > contents.size)
        return mem_printf("malformed jitdump header: total_size is %" PRIu32 ", expected at least "
                          "%" PRIu32 " and at most the file size, %zu",
                          header_size, JITDUMP_HEADER_SIZE, contents.size);
    CodeRecords records = {};
    char *error = nullptr;
    for (cursor = open_jitdump(contents, header_size); !error;) {
        const uint64_t offset = cursor_get_offset(&cursor);
        const uint32_t id = cursor_read_u32(&cursor), size = cursor_read_u32(&cursor);
        cursor_skip(&cursor, sizeof(uint64_t));
        Cursor record =
            cursor_read_slice(&cursor, size < RECORD_HEADER_SIZE ? 0 : size - RECORD_HEADER_SIZE);
        if (cursor.error || (id == 0 && size == 0)) /* a writer may preallocate zeroed pages */
            break;
        if (id == JIT_CODE_LOAD || id == JIT_CODE_MOVE)
            read_code_record(map, id, &record, &records);
        if (record.error || size < RECORD_HEADER_SIZE)
            error = mem_printf("malformed jitdump record at offset 0x%" PRIx64 ": total_size "
                               "%" PRIu32 " is too small for a record with id %" PRIu32,
                               offset, size, id);
    }
    name_moved_code(map, &records);
    vec_free(&records);
    return error;
}

char *jit_map_parse(JitMap *map, Bytes contents)
{
    return open_jitdump(contents, 0).error ? parse_perf_map(map, contents)
                                           : parse_jitdump(map, contents);
}

/* Lookup */

/* The addresses from `start` to the next interval's. `next_free` is a union-find link to the first
 * interval, from this one on, that no symbol has claimed. */
typedef struct {
    uint64_t start;
    size_t next_free;
    const char *name;
} Interval;

static size_t find_free_interval(Interval *intervals, size_t index)
{
    while (intervals[index].next_free != index)
        index = intervals[index].next_free = intervals[intervals[index].next_free].next_free;
    return index;
}

void jit_map_finish(JitMap *map)
{
    VEC(Interval) intervals = {};
    vec_each (symbol, &map->symbols) {
        vec_push(&intervals, {.start = symbol->code.start});
        vec_push(&intervals, {.start = symbol->code.end});
    }
    if (intervals.count == 0)
        return;
    vec_sort_by(&intervals, start);
    for (size_t i = 0; i < intervals.count; i++)
        intervals.items[i].next_free = i;
    while (map->symbols.count > 0) {
        const JitSymbol symbol = map->symbols.items[--map->symbols.count];
        size_t i = vec_upper_bound(&intervals, start, symbol.code.start) - 1;
        while (intervals.items[i = find_free_interval(intervals.items, i)].start <
               symbol.code.end) {
            intervals.items[i].name = symbol.name;
            intervals.items[i].next_free = i + 1;
        }
    }
    for (size_t i = 0; i + 1 < intervals.count; i++) {
        const Range code = {intervals.items[i].start, intervals.items[i + 1].start};
        if (intervals.items[i].name && !range_is_empty(code))
            vec_push(&map->symbols, {code, intervals.items[i].name});
    }
    vec_free(&intervals);
}

const char *jit_map_find_name(const JitMap *map, uint64_t address)
{
    const size_t after = vec_upper_bound(&map->symbols, code.start, address);
    const JitSymbol *symbol = after ? &map->symbols.items[after - 1] : nullptr;
    return symbol && range_contains(symbol->code, address) ? symbol->name : nullptr;
}

void jit_map_deinit(JitMap *map)
{
    vec_free(&map->symbols);
    arena_deinit(&map->names);
}
