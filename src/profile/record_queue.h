/* Sorts records by time. perf writes the buffer of one CPU after that of another. */
#pragma once

#include "base/vec.h"
#include "perf_format.h"

typedef struct {
    uint64_t time, sequence_number;
    PerfRecord record; /* its body is malloc'ed */
} QueuedRecord;

/* A zeroed queue is empty. */
typedef struct {
    VEC(QueuedRecord) heap;
    QueuedRecord current; /* the last result of record_queue_pop */
    uint64_t pushed_count, memory_size;
    uint64_t max_time, previous_round_time;
    uint64_t complete_time; /* no record before this time can still arrive */
} RecordQueue;

/* Copies `record`. Records with equal `time` keep their order. */
void record_queue_push(RecordQueue *queue, const PerfRecord *record, uint64_t time);
/* Call it for each PERF_RECORD_FINISHED_ROUND. */
void record_queue_finish_round(RecordQueue *queue);
/* Returns the earliest record, or null if an earlier one may still arrive. It is valid until the
 * next call. */
const PerfRecord *record_queue_pop(RecordQueue *queue, bool is_end_of_input);
void record_queue_deinit(RecordQueue *queue);
