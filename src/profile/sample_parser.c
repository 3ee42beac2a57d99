#include "sample_parser.h"

constexpr uint64_t WORD_SIZE = sizeof(uint64_t);

RecordOrigin record_get_origin(const PerfEvent *event, const PerfRecord *record, bool big_endian)
{
    RecordOrigin origin = {};
    if (record->type != PERF_RECORD_SAMPLE && !event->sample_id_all)
        return origin;
    constexpr uint64_t SAMPLE_ID_FIELDS = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                          PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                                          PERF_SAMPLE_IDENTIFIER;
    const uint64_t offset =
        record->type == PERF_RECORD_SAMPLE
            ? perf_event_get_field_size(event, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP)
            : record->body.size - perf_event_get_field_size(event, SAMPLE_ID_FIELDS);
    Cursor cursor = cursor_create(record->body, offset, big_endian);
    if (event->sample_type & PERF_SAMPLE_TID) {
        origin.pid = cursor_read_u32(&cursor);
        origin.tid = cursor_read_u32(&cursor);
    }
    if (event->sample_type & PERF_SAMPLE_TIME)
        origin.time = cursor_read_u64(&cursor);
    return origin;
}

/* No record has UINT16_MAX words, so a larger `count` fails without overflow. */
static Cursor read_array(Cursor *cursor, uint64_t count, uint64_t words_per_item)
{
    return cursor_read_slice(cursor, (count < UINT16_MAX ? count : UINT16_MAX) * words_per_item *
                                         WORD_SIZE);
}

static void skip_counter_values(Cursor *cursor, uint64_t format)
{
    const uint64_t count = format & PERF_FORMAT_GROUP ? cursor_read_u64(cursor) : 1;
    read_array(cursor, 1,
               (uint64_t)__builtin_popcountll(
                   format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
    read_array(cursor, count,
               1 + (uint64_t)__builtin_popcountll(format & (PERF_FORMAT_ID | READ_FORMAT_LOST)));
}

static void skip_branch_stack(Cursor *cursor, uint64_t branch_sample_type)
{
    const uint64_t count = cursor_read_u64(cursor);
    if (branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
        cursor_skip(cursor, WORD_SIZE);
    read_array(cursor, count, branch_sample_type & BRANCH_SAMPLE_COUNTERS ? 4 : 3);
}

/* `context` applies up to the first PERF_CONTEXT_* marker. */
static void read_callchain(Cursor *cursor, uint64_t context, const PerfEvent *event,
                           ProfileSample *sample, SampleDetails *details)
{
    details->callchain.count = 0;
    size_t frame_count = 0;
    for (Cursor entries = read_array(cursor, cursor_read_u64(cursor), 1);
         !cursor_is_done(&entries);) {
        const uint64_t entry = cursor_read_u64(&entries);
        if (entry == CONTEXT_USER_DEFERRED) {
            details->is_deferred = true;
            details->cookie = cursor_read_u64(&entries);
        } else if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
            context = entry;
        } else {
            frame_count++;
            if (context == (uint64_t)PERF_CONTEXT_USER)
                vec_push(&details->callchain, entry);
        }
    }
    sample->has_callchain = !event->exclude_callchain_user;
    sample->callchain = details->callchain.items;
    sample->callchain_length = details->callchain.count;
    sample->is_callchain_truncated = frame_count >= event->sample_max_stack;
}

static void read_stack(Cursor *cursor, const PerfEvent *event, ProfileSample *sample)
{
    const uint64_t size = cursor_read_u64(cursor);
    /* The kernel reduces the size so that the record stays below 64 KiB. */
    sample->requested_stack_size = size ? (uint32_t)size : event->sample_stack_user;
    if (size == 0)
        return;
    sample->stack = cursor_read_bytes(cursor, size);
    const uint64_t dynamic_size = cursor_read_u64(cursor);
    if (dynamic_size > sample->stack.size)
        cursor_fail(cursor, "dyn_size exceeds size");
    else
        sample->stack.size = (size_t)dynamic_size;
}

static void reset_sample(ProfileSample *sample, SampleDetails *details, const PerfEvent *event,
                         const PerfRecord *record)
{
    const RecordOrigin origin = record_get_origin(event, record, sample->big_endian);
    *sample =
        (ProfileSample){.pid = origin.pid, .tid = origin.tid, .big_endian = sample->big_endian};
    *details = (SampleDetails){.callchain = details->callchain};
}

bool sample_parse(ProfileSample *sample, SampleDetails *details, const PerfEvent *event,
                  const PerfRecord *record)
{
    reset_sample(sample, details, event, record);
    const uint64_t type = event->sample_type;
    sample->is_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    Cursor cursor = cursor_create(
        record->body, perf_event_get_field_size(event, PERF_SAMPLE_IDENTIFIER), sample->big_endian);
    if (type & PERF_SAMPLE_IP)
        sample->ip = cursor_read_u64(&cursor);
    cursor_skip(&cursor,
                perf_event_get_field_size(
                    event, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                               PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD));
    if (type & PERF_SAMPLE_READ)
        skip_counter_values(&cursor, event->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        read_callchain(&cursor,
                       (uint64_t)(sample->is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER),
                       event, sample, details);
    if (type & PERF_SAMPLE_RAW)
        cursor_skip(&cursor, cursor_read_u32(&cursor));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branch_stack(&cursor, event->branch_sample_type);
    if (type & PERF_SAMPLE_REGS_USER)
        details->register_abi = cursor_read_u64(&cursor);
    if (details->register_abi != PERF_SAMPLE_REGS_ABI_NONE)
        details->registers = cursor_read_bytes(
            &cursor, WORD_SIZE * (uint64_t)__builtin_popcountll(event->sample_regs_user));
    if (type & PERF_SAMPLE_STACK_USER)
        read_stack(&cursor, event, sample);
    return !cursor.error && details->register_abi <= PERF_SAMPLE_REGS_ABI_64;
}

bool sample_parse_deferred_callchain(ProfileSample *sample, SampleDetails *details,
                                     const PerfEvent *event, const PerfRecord *record)
{
    reset_sample(sample, details, event, record);
    sample->is_kernel = true; /* the callchain was read on the return to user code */
    Cursor cursor = cursor_create(record->body, 0, sample->big_endian);
    details->cookie = cursor_read_u64(&cursor);
    read_callchain(&cursor, (uint64_t)PERF_CONTEXT_USER, event, sample, details);
    return !cursor.error;
}

void sample_decode_registers(ProfileSample *sample, const SampleDetails *details,
                             const PerfEvent *event)
{
    const CoreAbi *abi = sample->arch->core;
    const uint64_t value_mask = abi->word_size == 4 ? UINT32_MAX : UINT64_MAX;
    Cursor cursor = cursor_create(details->registers, 0, sample->big_endian);
    bool has_pc = false;
    for (unsigned bit = 0; bit < abi->perf_registers.count && !cursor_is_done(&cursor); bit++) {
        if (!(event->sample_regs_user >> bit & 1))
            continue;
        const uint8_t column = abi->perf_registers.columns[bit];
        register_restore(&sample->registers, column, cursor_read_u64(&cursor) & value_mask);
        has_pc |= column == COLUMN_PC;
    }
    sample->has_registers = has_pc && register_is_known(&sample->registers, abi->stack_pointer);
}
