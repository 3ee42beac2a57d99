#include "dwarf/name_index.h"

#include "base/sort.h"
#include "dwarf/form.h"

#include <ctype.h>
#include <dwarf.h>
#include <inttypes.h>

/* DWARF 5, table 7.23. */
enum {
    IDX_COMPILE_UNIT = 1,
    IDX_TYPE_UNIT = 2,
    IDX_DIE_OFFSET = 3,
    IDX_PARENT = 4,
    IDX_TYPE_HASH = 5,
};

constexpr int MAX_COLUMNS = 16;

typedef struct {
    uint64_t code;
    uint64_t tag;
    unsigned count;
    struct {
        uint64_t index;
        Form form;
    } columns[MAX_COLUMNS];
} NameIndexAbbrev;

typedef struct {
    const DwarfFile *file;
    const NameIndexVisitor *visitor;
    NameIndex index;
    UnitFormat format;
    uint32_t foreign_count, bucket_count, name_count;
    Cursor buckets, hashes, strings, entry_offsets, abbreviations, pool;
    VEC(NameIndexAbbrev) abbrevs; /* by code */
    const char *error_message;
    uint64_t error_offset;
    MessageBuffer *message; /* for the first error, which ends the index */
} NameIndexReader;

static bool set_error(NameIndexReader *reader, uint64_t offset, const char *error_message)
{
    reader->error_message = error_message;
    reader->error_offset = offset;
    return false;
}

static bool read_header(NameIndexReader *reader, Cursor cursor)
{
    const uint8_t size = reader->format.offset_size;
    const uint16_t version = cursor_read_u16(&cursor);
    if (version != 5)
        cursor_fail_formatted(&cursor, reader->message, "unsupported version %u (expected 5)",
                              version);
    cursor_skip(&cursor, 2);
    const uint32_t unit_count = cursor_read_u32(&cursor), type_count = cursor_read_u32(&cursor);
    reader->foreign_count = cursor_read_u32(&cursor);
    reader->bucket_count = cursor_read_u32(&cursor);
    reader->name_count = cursor_read_u32(&cursor);
    const uint32_t abbreviations_size = cursor_read_u32(&cursor);
    const Bytes producer =
        cursor_read_bytes(&cursor, ((uint64_t)cursor_read_u32(&cursor) + 3) / 4 * 4);
    reader->index.is_from_gdb = producer.size >= 3 && memcmp(producer.data, "GDB", 3) == 0;

    for (uint32_t i = 0; i < unit_count && !cursor.error; i++)
        vec_push(&reader->index.compile_units, cursor_read_uint(&cursor, size));
    for (uint32_t i = 0; i < type_count && !cursor.error; i++)
        vec_push(&reader->index.type_units, cursor_read_uint(&cursor, size));
    cursor_skip(&cursor, (uint64_t)reader->foreign_count * 8);
    reader->buckets = cursor_read_slice(&cursor, (uint64_t)reader->bucket_count * 4);
    reader->hashes =
        cursor_read_slice(&cursor, reader->bucket_count ? (uint64_t)reader->name_count * 4 : 0);
    reader->strings = cursor_read_slice(&cursor, (uint64_t)reader->name_count * size);
    reader->entry_offsets = cursor_read_slice(&cursor, (uint64_t)reader->name_count * size);
    reader->abbreviations = cursor_read_slice(&cursor, abbreviations_size);
    reader->pool = cursor;
    if (cursor.error)
        return set_error(reader, reader->index.offset, cursor.error);
    return unit_count > 0 || set_error(reader, reader->index.offset, "comp_unit_count is 0");
}

static bool is_valid_form(uint64_t index, Form form)
{
    switch (index) {
    case IDX_COMPILE_UNIT:
    case IDX_TYPE_UNIT:
        return form.kind == VALUE_CONSTANT;
    case IDX_DIE_OFFSET:
        return form.kind == VALUE_UNIT_REFERENCE || form.kind == VALUE_SECTION_REFERENCE;
    case IDX_PARENT:
        return form.kind == VALUE_UNIT_REFERENCE || form.kind == VALUE_FLAG ||
               form.kind == VALUE_CONSTANT;
    case IDX_TYPE_HASH:
        return form.encoding == ENCODING_8;
    default:
        return form.encoding < ENCODING_INDIRECT;
    }
}

static bool has_index_attribute(const NameIndexAbbrev *abbrev, uint64_t index)
{
    for (unsigned i = 0; i < abbrev->count; i++) {
        if (abbrev->columns[i].index == index)
            return true;
    }
    return false;
}

static void read_abbrev(const NameIndexReader *reader, Cursor *cursor, NameIndexAbbrev *abbrev)
{
    abbrev->tag = cursor_read_uleb(cursor);
    for (;;) {
        const uint64_t index = cursor_read_uleb(cursor), form_code = cursor_read_uleb(cursor);
        if (index == 0 && form_code == 0)
            break;
        const Form form = form_describe(form_code, reader->format);
        if (!is_valid_form(index, form))
            cursor_fail_formatted(cursor, reader->message,
                                  "abbreviation %" PRIu64 " has invalid form 0x%" PRIx64
                                  " for DW_IDX attribute %" PRIu64,
                                  abbrev->code, form_code, index);
        else if (has_index_attribute(abbrev, index) || abbrev->count == MAX_COLUMNS)
            cursor_fail_formatted(cursor, reader->message,
                                  "abbreviation %" PRIu64
                                  " has a duplicate DW_IDX attribute, or more than %d",
                                  abbrev->code, MAX_COLUMNS);
        else
            abbrev->columns[abbrev->count++] = (typeof(abbrev->columns[0])){index, form};
    }
    if (!reader->index.is_from_gdb && !has_index_attribute(abbrev, IDX_DIE_OFFSET))
        cursor_fail_formatted(cursor, reader->message,
                              "abbreviation %" PRIu64 " has no DW_IDX_die_offset", abbrev->code);
    if (reader->index.compile_units.count > 1 && !has_index_attribute(abbrev, IDX_COMPILE_UNIT) &&
        !has_index_attribute(abbrev, IDX_TYPE_UNIT))
        cursor_fail_formatted(cursor, reader->message,
                              "abbreviation %" PRIu64
                              " has neither DW_IDX_compile_unit nor DW_IDX_type_unit",
                              abbrev->code);
}

static bool read_abbrevs(NameIndexReader *reader)
{
    Cursor *cursor = &reader->abbreviations;
    for (NameIndexAbbrev abbrev = {}; (abbrev.code = cursor_read_uleb(cursor)) != 0;
         abbrev = (NameIndexAbbrev){}) {
        read_abbrev(reader, cursor, &abbrev);
        vec_push(&reader->abbrevs, abbrev);
    }
    vec_sort_by(&reader->abbrevs, code);
    for (size_t i = 1; i < reader->abbrevs.count; i++) {
        if (reader->abbrevs.items[i - 1].code == reader->abbrevs.items[i].code)
            cursor_fail_formatted(cursor, reader->message, "duplicate abbreviation code %" PRIu64,
                                  reader->abbrevs.items[i].code);
    }
    return !cursor->error || set_error(reader, cursor->error_offset, cursor->error);
}

/* The DJB hash of the folded name (6.1.1.4.5). Folding is known here only for ASCII. */
static bool is_valid_hash(const char *name, uint32_t stored_hash)
{
    uint32_t hash = 5381;
    for (; *name; name++) {
        if (!isascii(*name))
            return true;
        hash = hash * 33 + (uint32_t)tolower((unsigned char)*name);
    }
    return hash == stored_hash;
}

static uint32_t read_word(Cursor table, uint64_t index)
{
    cursor_skip(&table, index * 4);
    return cursor_read_u32(&table);
}

/* A lookup starts at its bucket's first hash, and continues while the hashes belong to that bucket.
 */
static bool check_buckets(NameIndexReader *reader)
{
    for (uint32_t bucket = 0; bucket < reader->bucket_count; bucket++) {
        const uint32_t first = read_word(reader->buckets, bucket);
        if (first > reader->name_count ||
            (first > 0 && read_word(reader->hashes, first - 1) % reader->bucket_count != bucket))
            return set_error(
                reader, cursor_get_offset(&reader->buckets) + (uint64_t)bucket * 4,
                message_buffer_format(reader->message,
                                      "bucket %" PRIu32 " has name index %" PRIu32
                                      ", which is out of range or hashes to another bucket",
                                      bucket, first));
    }
    uint64_t previous = UINT64_MAX;
    for (uint32_t name = 0; reader->bucket_count > 0 && name < reader->name_count; name++) {
        const uint32_t bucket = read_word(reader->hashes, name) % reader->bucket_count;
        if (bucket != previous && read_word(reader->buckets, bucket) != name + 1)
            return set_error(reader, cursor_get_offset(&reader->hashes) + (uint64_t)name * 4,
                             message_buffer_format(
                                 reader->message,
                                 "name %" PRIu32 " is not reachable from its hash bucket %" PRIu32,
                                 name + 1, bucket));
        previous = bucket;
    }
    return true;
}

static bool read_entry(NameIndexReader *reader, Cursor *cursor, const NameIndexAbbrev *abbrev,
                       NameEntry *entry)
{
    const NameIndex *index = &reader->index;
    bool is_in_type_unit = false, has_die = false;
    for (unsigned i = 0; i < abbrev->count; i++) {
        const FormValue value = form_read(cursor, abbrev->columns[i].form, 0);
        if (abbrev->columns[i].index == IDX_COMPILE_UNIT) {
            if (value.number >= index->compile_units.count)
                cursor_fail_formatted(cursor, reader->message,
                                      "DW_IDX_compile_unit is %" PRIu64
                                      ", but comp_unit_count is %zu",
                                      value.number, index->compile_units.count);
            entry->unit = (size_t)value.number;
        } else if (abbrev->columns[i].index == IDX_TYPE_UNIT) {
            if (value.number >= index->type_units.count + reader->foreign_count)
                cursor_fail_formatted(
                    cursor, reader->message,
                    "DW_IDX_type_unit is %" PRIu64 ", but the type unit count is %zu", value.number,
                    index->type_units.count + reader->foreign_count);
            is_in_type_unit = true;
        } else if (abbrev->columns[i].index == IDX_DIE_OFFSET) {
            entry->die = value.number;
            has_die = value.kind == VALUE_UNIT_REFERENCE;
        }
    }
    if (cursor->error)
        return set_error(reader, entry->offset, cursor->error);
    /* The linker keeps one copy of a type unit, which need not be the one that was indexed. */
    return is_in_type_unit || !has_die ||
           reader->visitor->entry(reader->visitor->context, index, entry);
}

static bool read_entries(NameIndexReader *reader, const char *name, Cursor cursor)
{
    for (uint64_t count = 0;; count++) {
        NameEntry entry = {.offset = cursor_get_offset(&cursor), .name = name};
        const uint64_t code = cursor_read_uleb(&cursor);
        if (cursor.error)
            return set_error(reader, entry.offset,
                             "a name's entry list extends past the end of the entry pool");
        if (code == 0) {
            budget_charge(reader->file->budget, count);
            return count > 0 || set_error(reader, entry.offset, "a name has an empty entry list");
        }
        const size_t found = vec_lower_bound(&reader->abbrevs, code, code);
        if (found == reader->abbrevs.count || reader->abbrevs.items[found].code != code)
            return set_error(
                reader, entry.offset,
                message_buffer_format(reader->message,
                                      "an entry has undefined abbreviation code %" PRIu64, code));
        entry.tag = reader->abbrevs.items[found].tag;
        if (!read_entry(reader, &cursor, &reader->abbrevs.items[found], &entry))
            return false;
    }
}

static bool read_names(NameIndexReader *reader)
{
    const uint8_t size = reader->format.offset_size;
    for (uint32_t i = 0; i < reader->name_count; i++) {
        const uint64_t offset = cursor_get_offset(&reader->strings);
        const char *name =
            dwarf_get_string(reader->file, DEBUG_STR, cursor_read_uint(&reader->strings, size));
        if (!name)
            return set_error(reader, offset,
                             message_buffer_format(reader->message,
                                                   "the string offset of name %" PRIu32
                                                   " is past the end of .debug_str",
                                                   i + 1));
        if (!budget_try_charge_name(reader->file->budget, name))
            return false;
        if (reader->bucket_count > 0 && !is_valid_hash(name, read_word(reader->hashes, i)))
            return set_error(reader, offset,
                             message_buffer_format(reader->message,
                                                   "name %" PRIu32
                                                   " has the wrong hash 0x%08" PRIx32,
                                                   i + 1, read_word(reader->hashes, i)));
        Cursor entries = reader->pool;
        cursor_skip(&entries, cursor_read_uint(&reader->entry_offsets, size));
        if (!read_entries(reader, name, entries))
            return false;
    }
    return true;
}

void name_indexes_read(const DwarfFile *file, const NameIndexVisitor *visitor, ParseErrors *errors)
{
    Cursor section = dwarf_open_cursor(file, DEBUG_NAMES, 0);
    while (!cursor_is_done(&section) && errors->list.count < MAX_ERRORS_PER_KIND) {
        MessageBuffer message;
        NameIndexReader reader = {file, visitor, .index.offset = cursor_get_offset(&section),
                                  .message = &message};
        /* Linkers align each object's index to four bytes. */
        if (reader.index.offset % 4 != 0 && cursor_peek_uint(&section, 0, 1) == 0) {
            cursor_skip(&section, 1);
            continue;
        }
        const Contribution index = contribution_read(&section);
        reader.format = (UnitFormat){5, file->image->address_size, index.offset_size};
        if (read_header(&reader, index.bytes) && read_abbrevs(&reader) && check_buckets(&reader) &&
            visitor->begin(visitor->context, &reader.index) && read_names(&reader))
            visitor->end(visitor->context, &reader.index);
        if (reader.error_message)
            parse_errors_add(errors, PARSE_ERROR_INDEX,
                             dwarf_get_position(file, DEBUG_NAMES, reader.error_offset),
                             "malformed .debug_names index: %s", reader.error_message);
        vec_free(&reader.index.compile_units);
        vec_free(&reader.index.type_units);
        vec_free(&reader.abbrevs);
    }
}
