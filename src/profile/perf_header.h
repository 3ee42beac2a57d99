/* The events and the features of a profile: from its header or, in pipe mode, from records. */
#pragma once

#include "base/arena.h"
#include "record_stream.h"

/* The fields of perf_event_attr that determine the layout of records. */
typedef struct {
    uint64_t sample_type, read_format, branch_sample_type, sample_regs_user;
    uint32_t sample_stack_user;
    uint16_t sample_max_stack;
    bool sample_id_all, exclude_callchain_user;
} PerfEvent;

typedef struct {
    bool big_endian;
    bool is_directory; /* of `perf record --threads`: the samples are in data.0, data.1 and so on */
    VEC(PerfEvent) events;
    void *event_ids, *build_ids;           /* tsearch trees */
    const char *machine_name, *os_release; /* `uname -m` and `uname -r`, or null */
    const char *error;                     /* the first defect that did not stop reading */
    Arena arena;
} PerfHeader;

/* Limits `stream` to the data section. Returns false and sets `error` if no record can be read. */
bool perf_header_read(PerfHeader *header, RecordStream *stream);
void perf_header_deinit(PerfHeader *header);

/* Takes a record of at least RECORD_USER_TYPE_START. Returns false if it is malformed. */
bool perf_header_add_record(PerfHeader *header, const PerfRecord *record);

/* Returns the event that wrote the kernel record `record`, or null if that is unknown. */
const PerfEvent *perf_header_find_event(const PerfHeader *header, const PerfRecord *record);

/* The result has size 0 if the profile has no build id for the user-space file `path`. */
PerfBuildId perf_header_find_build_id(const PerfHeader *header, const char *path);

/* The number of bytes that the 8-byte `fields` occupy in a record of `event`. */
static inline uint64_t perf_event_get_field_size(const PerfEvent *event, uint64_t fields)
{
    return sizeof(uint64_t) * (uint64_t)__builtin_popcountll(event->sample_type & fields);
}
