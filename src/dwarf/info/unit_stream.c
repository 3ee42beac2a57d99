#include "dwarf/unit_stream.h"

#include "base/parallel.h"
#include "unit_group.h"

#include <dwarf.h>

/* Each group costs a copy of the inflater's state. */
constexpr size_t MIN_GROUP_SIZE = 1 << 20;
/* unit_length is untrusted, so the buffer grows only as data is inflated. */
constexpr uint32_t INFLATE_CHUNK_SIZE = 1 << 20;
constexpr uint32_t LENGTH_BYTES = 4;
constexpr size_t BASE_UNIT_LIMIT = 16;
constexpr size_t MIN_MEAN_UNIT_SIZE = 2048;

typedef struct {
    const UnitStream *stream;
    DebugInfo *info;
    UnitVisitor *visit;
    void *context;
    size_t queue_depth; /* the number of inflated groups to keep queued */

    pthread_mutex_t lock; /* guards the members below, and the count of the groups of `info` */
    pthread_cond_t work_available;
    size_t next_group; /* the first that no thread has taken */
    VEC(GroupBytes) free_buffers;
    bool is_inflating; /* only the inflating thread may use the inflater and add units */
    bool is_inflated;
    bool has_failed;
} Pipeline;

static bool is_cross_unit_attribute(uint64_t name, uint64_t form)
{
    return form == DW_FORM_indirect || form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 ||
           form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8 || form == DW_FORM_GNU_ref_alt ||
           name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name;
}

/* Returns 0 if any attribute can reference data outside its unit. */
static size_t count_self_contained_tables(Cursor abbrevs)
{
    size_t count = 0;
    while (!cursor_is_done(&abbrevs)) {
        if (cursor_read_uleb(&abbrevs) == 0) {
            count++;
            continue;
        }
        cursor_read_uleb(&abbrevs);
        cursor_skip(&abbrevs, 1);
        for (uint64_t name, form;
             name = cursor_read_uleb(&abbrevs), form = cursor_read_uleb(&abbrevs), name || form;) {
            if (form == DW_FORM_implicit_const)
                cursor_read_sleb(&abbrevs);
            else if (is_cross_unit_attribute(name, form))
                return 0;
        }
    }
    return count;
}

UnitStream unit_stream_open(const Image *image, uint64_t min_size)
{
    /* The checks of these read DIEs of every unit. */
    static const DebugSectionId unsupported_sections[] = {DEBUG_TYPES,        DEBUG_NAMES,
                                                          DEBUG_PUBNAMES,     DEBUG_PUBTYPES,
                                                          DEBUG_GNU_PUBNAMES, DEBUG_GNU_PUBTYPES};
    for (size_t i = 0; i < COUNT_OF(unsupported_sections); i++)
        if (image_has_debug_section(image, unsupported_sections[i], VARIANT_MAIN))
            return (UnitStream){};
    InflateStream *inflater = inflate_stream_open(image, DEBUG_INFO, min_size);
    if (!inflater)
        return (UnitStream){};
    const Bytes abbrevs = image_load_debug_section(image, DEBUG_ABBREV, VARIANT_MAIN)->bytes;
    const size_t tables = count_self_contained_tables(cursor_create(abbrevs, 0, false));
    /* One unit is preallocated for each table, and that memory must not exceed the section's size.
     */
    if (tables > 0 &&
        tables <= BASE_UNIT_LIMIT + inflate_stream_get_remaining(inflater) / MIN_MEAN_UNIT_SIZE)
        return (UnitStream){inflater, tables};
    free(inflater);
    return (UnitStream){};
}

static bool inflate_bytes(InflateStream *inflater, GroupBytes *bytes, uint32_t size)
{
    if (size >
        inflate_stream_get_remaining(inflater)) /* also rejects the 64-bit DWARF escape value */
        return false;
    for (uint32_t step; size > 0; size -= step) {
        step = size < INFLATE_CHUNK_SIZE ? size : INFLATE_CHUNK_SIZE;
        vec_reserve(bytes, bytes->count + step);
        /* These cache lines belong to the thread that scanned them last. Acquiring them in one
         * memset is faster than one at a time between the inflater's reads. */
        memset(bytes->items + bytes->count, 0, step);
        if (!inflate_stream_read(inflater, bytes->items + bytes->count, step))
            return false;
        bytes->count += step;
    }
    return true;
}

static bool inflate_unit(const Pipeline *pipeline, UnitGroup *group)
{
    DebugInfo *info = pipeline->info;
    InflateStream *inflater = pipeline->stream->inflater;
    GroupBytes *bytes = &group->bytes;
    const size_t start = bytes->count;
    if (info->units.count == pipeline->stream->max_units ||
        !inflate_bytes(inflater, bytes, LENGTH_BYTES))
        return false;
    Cursor length =
        cursor_create((Bytes){bytes->items, bytes->count}, start, info->file.big_endian);
    if (!inflate_bytes(inflater, bytes, cursor_read_u32(&length)))
        return false;

    UnitHeader header;
    const Cursor cursor =
        cursor_create_partial((Bytes){bytes->items + start, bytes->count - start},
                              group->extent.end, group->extent.end, info->file.big_endian);
    if (!unit_header_read(&header, &info->file, cursor) || header.type != DW_UT_compile ||
        (info->units.count > 0 &&
         header.abbrev_offset <= vec_last(&info->units)->header.abbrev_offset))
        return false;
    info->abbrev_tables.items[info->abbrev_tables.count++] = (AbbrevTable){};
    info->line_headers.items[info->line_headers.count++] = (LineHeader){};
    info->units.items[info->units.count++] =
        (DwarfUnit){.info = info, .file = &info->file, .header = header, .group = group};
    group->extent.end = header.end;
    group->unit_count++;
    return true;
}

static bool inflate_group(const Pipeline *pipeline, UnitGroup *group, GroupBytes buffer)
{
    DebugInfo *info = pipeline->info;
    InflateStream *inflater = pipeline->stream->inflater;
    const uint64_t start =
        dwarf_get_section_size(&info->file, DEBUG_INFO) - inflate_stream_get_remaining(inflater);
    *group = (UnitGroup){.extent = {start, start},
                         .units = info->units.items + info->units.count,
                         .tables = info->abbrev_tables.items + info->units.count,
                         .source = inflate_stream_copy(inflater),
                         .bytes = {buffer.items, 0, buffer.capacity},
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    do {
        if (!inflate_unit(pipeline, group))
            return false;
    } while (inflate_stream_get_remaining(inflater) > 0 && group->bytes.count < MIN_GROUP_SIZE);
    return inflate_stream_get_remaining(inflater) > 0 || inflate_stream_verify_end(inflater);
}

static bool open_unit(DebugInfo *info, DwarfUnit *unit, AbbrevTable *table)
{
    ParseErrors errors = {};
    abbrev_table_read(table, unit->file, unit->header.abbrev_offset, unit->header.format, &errors);
    unit->abbrevs = table;
    if (table->is_usable)
        dwarf_unit_read_root(unit, &errors);
    const uint64_t lines = unit->lines_attribute.number;
    const bool has_lines = unit->lines_attribute.kind != VALUE_NONE;
    if (has_lines && lines < dwarf_get_section_size(unit->file, DEBUG_LINE)) {
        LineHeader *header = &info->line_headers.items[unit - info->units.items];
        line_header_read(header, unit, lines, &errors);
        unit->lines = header;
    }
    const bool is_valid = unit->has_root && has_lines == (unit->lines != nullptr) &&
                          errors.list.count + errors.excused.count == 0;
    parse_errors_deinit(&errors);
    return is_valid;
}

static bool visit_group(const Pipeline *pipeline, UnitGroup *group, unsigned worker)
{
    for (size_t i = 0; i < group->unit_count; i++) {
        DwarfUnit *unit = &group->units[i];
        unit->bytes = group->bytes.items + (unit->header.offset - group->extent.start);
        if (!open_unit(pipeline->info, unit, &group->tables[i]) ||
            !pipeline->visit(pipeline->context, unit, worker))
            return false;
        abbrev_table_deinit(&group->tables[i]);
    }
    return true;
}

/* These two are called with the lock held, and release it while they work. */
static void produce_group(Pipeline *pipeline)
{
    const GroupBytes buffer = pipeline->free_buffers.count
                                  ? pipeline->free_buffers.items[--pipeline->free_buffers.count]
                                  : (GroupBytes){};
    pipeline->is_inflating = true;
    pthread_mutex_unlock(&pipeline->lock);
    UnitGroup *group = mem_alloc(1, sizeof *group);
    const bool is_valid = inflate_group(pipeline, group, buffer);
    pthread_mutex_lock(&pipeline->lock);
    vec_push(&pipeline->info->groups, group);
    pipeline->is_inflating = false;
    pipeline->is_inflated = inflate_stream_get_remaining(pipeline->stream->inflater) == 0;
    pipeline->has_failed |= !is_valid;
    pthread_cond_broadcast(&pipeline->work_available);
}

static void consume_group(Pipeline *pipeline, unsigned worker)
{
    UnitGroup *group = pipeline->info->groups.items[pipeline->next_group++];
    pthread_mutex_unlock(&pipeline->lock);
    const bool is_valid = visit_group(pipeline, group, worker);
    const GroupBytes buffer = unit_group_evict(group);
    pthread_mutex_lock(&pipeline->lock);
    if (buffer.items)
        vec_push(&pipeline->free_buffers, buffer);
    pipeline->has_failed |= !is_valid;
}

/* Only one thread can inflate, so inflating has priority while the queue is below `queue_depth`. */
static void run_worker(void *context, size_t index, unsigned worker)
{
    (void)index;
    Pipeline *pipeline = context;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->has_failed) {
        const size_t queued_count = pipeline->info->groups.count - pipeline->next_group;
        if (!pipeline->is_inflating && !pipeline->is_inflated &&
            queued_count < pipeline->queue_depth)
            produce_group(pipeline);
        else if (queued_count > 0)
            consume_group(pipeline, worker);
        else if (pipeline->is_inflating)
            pthread_cond_wait(&pipeline->work_available, &pipeline->lock);
        else
            break;
    }
    pthread_mutex_unlock(&pipeline->lock);
}

/* Leaves the headers as debug_info_read does. False if units share one. */
static bool compact_line_headers(DebugInfo *info)
{
    uint64_t min_offset = 0;
    vec_each (unit, &info->units) {
        if (unit->lines && unit->lines_attribute.number < min_offset)
            return false;
        min_offset = unit->lines ? unit->lines_attribute.number + 1 : min_offset;
    }
    info->line_headers.count = 0;
    vec_each (unit, &info->units) {
        if (!unit->lines)
            continue;
        LineHeader *header = &info->line_headers.items[info->line_headers.count++];
        *header = *unit->lines;
        unit->lines = header;
    }
    return true;
}

bool unit_stream_read(const UnitStream *stream, DebugInfo *info, unsigned jobs, UnitVisitor *visit,
                      void *context)
{
    vec_reserve(&info->units, stream->max_units);
    vec_reserve(&info->abbrev_tables, stream->max_units);
    vec_reserve(&info->line_headers, stream->max_units);
    Pipeline pipeline = {stream,
                         info,
                         visit,
                         context,
                         .queue_depth = jobs > 1 ? 4 : 1,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .work_available = PTHREAD_COND_INITIALIZER};
    parallel_for(jobs, jobs, run_worker, &pipeline);
    vec_each (buffer, &pipeline.free_buffers)
        vec_free(buffer);
    vec_free(&pipeline.free_buffers);
    if (pipeline.has_failed || !compact_line_headers(info))
        return false;
    vec_each (unit, &info->units)
        vec_push(&info->by_offset, {unit->header.offset, unit});
    return info->is_complete = true;
}
