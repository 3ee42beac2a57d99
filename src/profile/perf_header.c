#include "perf_header.h"

#include <inttypes.h>
#include <search.h>

constexpr size_t PIPE_HEADER_SIZE = 16;
constexpr size_t FILE_HEADER_SIZE = 104;
constexpr size_t SECTION_ENTRY_SIZE = 16; /* of a perf_file_section */
constexpr uint64_t MAX_METADATA_SIZE = 64 << 20;
constexpr unsigned DEFAULT_MAX_STACK = 127; /* of the sysctl kernel.perf_event_max_stack */

/* The indexes of two bit-fields of perf_event_attr. */
constexpr unsigned SAMPLE_ID_ALL_BIT = 18;
constexpr unsigned EXCLUDE_CALLCHAIN_USER_BIT = 22;

typedef struct {
    uint64_t id;
    size_t event_index;
} PerfEventId;

typedef struct {
    const char *path;
    PerfBuildId id;
} PerfFileBuildId;

static int compare_event_ids(const void *left, const void *right)
{
    const uint64_t a = ((const PerfEventId *)left)->id, b = ((const PerfEventId *)right)->id;
    return (a > b) - (a < b);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const PerfFileBuildId *)left)->path, ((const PerfFileBuildId *)right)->path);
}

PRINTF(2, 3) static bool set_error(PerfHeader *header, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!header->error)
        header->error = arena_vprintf(&header->arena, format, args);
    va_end(args);
    return false;
}

/* A field that an older, shorter perf_event_attr lacks is 0. */
static uint64_t read_attr_field(const PerfHeader *header, Bytes attr, size_t offset, unsigned size)
{
    uint64_t value;
    return bytes_read_uint(attr, offset, size, header->big_endian, &value) ? value : 0;
}

#define READ_ATTR_FIELD(name)                                                                      \
    read_attr_field(header, attr, offsetof(struct perf_event_attr, name),                          \
                    sizeof((struct perf_event_attr){}.name))

/* Big-endian ABIs allocate bit-fields from the most significant bit. */
static bool read_attr_flag(const PerfHeader *header, Bytes attr, unsigned bit)
{
    const size_t offset = offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t);
    return read_attr_field(header, attr, offset, 8) >> (header->big_endian ? 63 - bit : bit) & 1;
}

static void add_event(PerfHeader *header, Bytes attr, Bytes ids)
{
    const uint16_t max_stack = (uint16_t)READ_ATTR_FIELD(sample_max_stack);
    vec_push(&header->events,
             {.sample_type = READ_ATTR_FIELD(sample_type),
              .read_format = READ_ATTR_FIELD(read_format),
              .branch_sample_type = READ_ATTR_FIELD(branch_sample_type),
              .sample_regs_user = READ_ATTR_FIELD(sample_regs_user),
              .sample_stack_user = (uint32_t)READ_ATTR_FIELD(sample_stack_user),
              .sample_max_stack = max_stack ? max_stack : DEFAULT_MAX_STACK,
              .sample_id_all = read_attr_flag(header, attr, SAMPLE_ID_ALL_BIT),
              .exclude_callchain_user = read_attr_flag(header, attr, EXCLUDE_CALLCHAIN_USER_BIT)});
    for (Cursor cursor = cursor_create(ids, 0, header->big_endian); !cursor_is_done(&cursor);) {
        const PerfEventId entry = {cursor_read_u64(&cursor), header->events.count - 1};
        if (!tsearch(arena_copy(&header->arena, &entry, sizeof entry), &header->event_ids,
                     compare_event_ids))
            mem_exit_out_of_memory();
    }
}

static bool add_build_id(PerfHeader *header, uint16_t misc, Bytes body)
{
    Cursor cursor = cursor_create(body, sizeof(uint32_t), header->big_endian); /* after `pid` */
    PerfFileBuildId entry = {};
    cursor_copy_bytes(&cursor, entry.id.bytes, sizeof entry.id.bytes);
    entry.id.size = cursor_read_u8(&cursor);
    cursor_skip(&cursor, 3);
    entry.path = cursor_read_string(&cursor);
    if (!(misc & MISC_BUILD_ID_SIZE)) {
        /* perf before 5.10 pads a short id with zeros. */
        entry.id.size = sizeof entry.id.bytes;
        while (entry.id.size && memcmp(entry.id.bytes + entry.id.size - 4, "\0\0\0", 4) == 0)
            entry.id.size -= 4;
    }
    if (cursor.error || entry.id.size > sizeof entry.id.bytes)
        return false;
    if ((misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_GUEST_USER ||
        tfind(&entry, &header->build_ids, compare_paths))
        return true;
    entry.path = arena_strdup(&header->arena, entry.path);
    if (!tsearch(arena_copy(&header->arena, &entry, sizeof entry), &header->build_ids,
                 compare_paths))
        mem_exit_out_of_memory();
    return true;
}

/* Returns false if the feature is malformed. */
static bool add_feature(PerfHeader *header, uint64_t feature, Cursor cursor)
{
    if (feature == FEATURE_ARCH || feature == FEATURE_OSRELEASE) {
        Cursor string = cursor_read_slice(&cursor, cursor_read_u32(&cursor));
        const char *text = cursor_read_string(&string);
        if (string.error)
            return false;
        *(feature == FEATURE_ARCH ? &header->machine_name : &header->os_release) =
            arena_strdup(&header->arena, text);
    }
    while (feature == FEATURE_BUILD_ID && !cursor_is_done(&cursor)) {
        cursor_skip(&cursor, sizeof(uint32_t));
        const uint16_t misc = cursor_read_u16(&cursor);
        const uint64_t size = cursor_read_u16(&cursor);
        if (!add_build_id(header, misc, cursor_read_bytes(&cursor, size - RECORD_HEADER_SIZE)))
            return false;
    }
    return !cursor.error;
}

bool perf_header_add_record(PerfHeader *header, const PerfRecord *record)
{
    Cursor cursor = cursor_create(record->body, 0, header->big_endian);
    if (record->type == RECORD_HEADER_BUILD_ID)
        return add_build_id(header, record->misc, record->body);
    if (record->type == RECORD_HEADER_FEATURE) {
        const uint64_t feature = cursor_read_u64(&cursor);
        return add_feature(header, feature, cursor);
    }
    if (record->type != RECORD_HEADER_ATTR)
        return true;
    const Bytes attr = cursor_read_bytes(
        &cursor, cursor_peek_uint(&cursor, offsetof(struct perf_event_attr, size), 4));
    if (attr.size < PERF_ATTR_SIZE_VER0)
        return false;
    add_event(header, attr, cursor_read_bytes(&cursor, cursor_get_remaining(&cursor)));
    return true;
}

static Range read_section_entry(Cursor *cursor)
{
    const uint64_t offset = cursor_read_u64(cursor);
    return range_from_size(offset, cursor_read_u64(cursor));
}

typedef struct {
    PerfHeader *header;
    RecordStream *stream;
    uint64_t loaded_size; /* of all sections so far, which may overlap */
} HeaderParser;

static bool check_section(const HeaderParser *parser, Range section, const char *name)
{
    return section.end <= parser->stream->file_size ||
           set_error(parser->header,
                     "truncated profile: the file has %" PRIu64
                     " bytes, and its %s ends at offset %" PRIu64,
                     parser->stream->file_size, name, section.end);
}

/* Returns the malloc'ed contents of `section`, also in `*bytes`; or null after an error. */
static uint8_t *load_section(HeaderParser *parser, Range section, const char *name, Bytes *bytes)
{
    if (!check_section(parser, section, name))
        return nullptr;
    const size_t size = (size_t)range_get_size(section);
    parser->loaded_size += range_get_size(section);
    if (parser->loaded_size > MAX_METADATA_SIZE) {
        set_error(parser->header, "the profile's header sections exceed the limit of 64 MiB");
        return nullptr;
    }
    uint8_t *data = mem_alloc(size + 1, 1);
    *bytes = (Bytes){data, record_stream_read_bytes(parser->stream, section.start, data, size)};
    return data;
}

static bool read_events(HeaderParser *parser, Range section, uint64_t entry_size)
{
    PerfHeader *header = parser->header;
    const uint64_t size = range_get_size(section);
    if (entry_size < PERF_ATTR_SIZE_VER0 + SECTION_ENTRY_SIZE || size == 0 || size % entry_size)
        return set_error(header,
                         "malformed profile: invalid attr_size %" PRIu64
                         " for an attrs section of %" PRIu64 " bytes",
                         entry_size, size);
    Bytes bytes;
    AUTO_FREE uint8_t *entries = load_section(parser, section, "attrs section", &bytes);
    if (!entries)
        return false;
    for (Cursor cursor = cursor_create(bytes, 0, header->big_endian); !cursor_is_done(&cursor);) {
        const Bytes attr = cursor_read_bytes(&cursor, entry_size - SECTION_ENTRY_SIZE);
        Bytes ids = {};
        AUTO_FREE uint8_t *id_data =
            load_section(parser, read_section_entry(&cursor), "array of event ids", &ids);
        add_event(header, attr, id_data ? ids : (Bytes){});
    }
    return true;
}

/* A table after the data section has an entry for each bit that is set in `flags`. */
static void read_features(HeaderParser *parser, const uint64_t *flags, uint64_t table_offset)
{
    PerfHeader *header = parser->header;
    for (unsigned feature = 0; feature < FEATURE_BIT_COUNT; feature++) {
        if (!(flags[feature / 64] >> feature % 64 & 1))
            continue;
        Bytes bytes;
        AUTO_FREE uint8_t *entry = load_section(
            parser, range_from_size(table_offset, SECTION_ENTRY_SIZE), "feature table", &bytes);
        if (!entry)
            return;
        table_offset += SECTION_ENTRY_SIZE;
        Cursor cursor = cursor_create(bytes, 0, header->big_endian);
        const Range section = read_section_entry(&cursor);
        if (!check_section(parser, section, "feature section") ||
            (feature != FEATURE_BUILD_ID && feature != FEATURE_OSRELEASE &&
             feature != FEATURE_ARCH))
            continue;
        AUTO_FREE uint8_t *data = load_section(parser, section, "feature section", &bytes);
        if (data && !add_feature(header, feature, cursor_create(bytes, 0, header->big_endian)))
            set_error(header, "malformed profile: invalid feature section %u at offset 0x%" PRIx64,
                      feature, section.start);
    }
}

bool perf_header_read(PerfHeader *header, RecordStream *stream)
{
    uint8_t data[FILE_HEADER_SIZE] = {};
    const Bytes bytes = {data, record_stream_read_bytes(stream, 0, data, sizeof data)};
    /* The magic is a 64-bit number, which reads PERFILE2 in little-endian order. */
    *header = (PerfHeader){.big_endian = data[0] == '2'};
    stream->big_endian = header->big_endian;
    Cursor cursor = cursor_create(bytes, sizeof(uint64_t), header->big_endian);
    const uint64_t header_size = cursor_read_u64(&cursor);
    if (header_size == PIPE_HEADER_SIZE) {
        stream->unbuffered.start = PIPE_HEADER_SIZE;
        return true;
    }
    const uint64_t attr_size = cursor_read_u64(&cursor);
    const Range attrs = read_section_entry(&cursor), records = read_section_entry(&cursor);
    cursor_skip(&cursor, SECTION_ENTRY_SIZE); /* event_types */
    uint64_t flags[FEATURE_BIT_COUNT / 64];
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        flags[i] = cursor_read_u64(&cursor);
    if (cursor.error)
        return set_error(header, "truncated profile: the header has %zu of %zu bytes", bytes.size,
                         FILE_HEADER_SIZE);
    if (header_size < FILE_HEADER_SIZE)
        return set_error(header,
                         "malformed profile: the header's size is %" PRIu64 ", expected %zu or %zu",
                         header_size, FILE_HEADER_SIZE, PIPE_HEADER_SIZE);

    HeaderParser parser = {header, stream, 0};
    if (!read_events(&parser, attrs, attr_size))
        return false;
    header->is_directory = flags[0] >> FEATURE_DIR_FORMAT & 1;
    stream->unbuffered.start = records.start;
    if (range_is_empty(records)) {
        /* perf writes the size, and the features, when it exits. */
        set_error(header, "truncated profile: the data section's size is 0, so perf record was "
                          "killed or is still running");
        return true;
    }
    stream->unbuffered = records;
    if (check_section(&parser, records, "data section"))
        read_features(&parser, flags, records.end);
    return true;
}

static void keep_arena_node(void *node)
{
    (void)node;
}

void perf_header_deinit(PerfHeader *header)
{
    tdestroy(header->event_ids, keep_arena_node);
    tdestroy(header->build_ids, keep_arena_node);
    vec_free(&header->events);
    arena_deinit(&header->arena);
}

/* perf requires that the id has the same offset in the records of all events. */
const PerfEvent *perf_header_find_event(const PerfHeader *header, const PerfRecord *record)
{
    const PerfEvent *first = header->events.items;
    const bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (header->events.count <= 1 || (!is_sample && !first->sample_id_all) ||
        !(first->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return first;
    uint64_t offset = is_sample ? 0 : record->body.size - sizeof(uint64_t);
    if (!(first->sample_type & PERF_SAMPLE_IDENTIFIER))
        offset = is_sample
                     ? perf_event_get_field_size(first, PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                            PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
                     : offset - perf_event_get_field_size(first,
                                                          PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    PerfEventId key = {};
    if (!bytes_read_uint(record->body, offset, sizeof key.id, header->big_endian, &key.id))
        return nullptr;
    if (key.id == 0) /* perf synthesized the record */
        return first;
    PerfEventId *const *found = tfind(&key, &header->event_ids, compare_event_ids);
    return found ? &header->events.items[(*found)->event_index] : nullptr;
}

PerfBuildId perf_header_find_build_id(const PerfHeader *header, const char *path)
{
    PerfFileBuildId *const *found =
        tfind(&(PerfFileBuildId){.path = path}, &header->build_ids, compare_paths);
    return found ? (*found)->id : (PerfBuildId){};
}
