#include "record_queue.h"

/* Two rounds of perf's default buffers on 64 CPUs. Beyond it, the earliest record is released. */
constexpr uint64_t MAX_QUEUE_SIZE = 64 << 20;

static bool is_earlier(const QueuedRecord *a, const QueuedRecord *b)
{
    return a->time != b->time ? a->time < b->time : a->sequence_number < b->sequence_number;
}

static uint64_t get_memory_size(const QueuedRecord *entry)
{
    return sizeof *entry + entry->record.body.size;
}

void record_queue_push(RecordQueue *queue, const PerfRecord *record, uint64_t time)
{
    QueuedRecord entry = {time, queue->pushed_count++, *record};
    entry.record.body.data =
        memcpy(mem_resize(nullptr, record->body.size + 1, 1), record->body.data, record->body.size);
    queue->memory_size += get_memory_size(&entry);
    queue->max_time = time > queue->max_time ? time : queue->max_time;

    vec_push(&queue->heap, entry);
    QueuedRecord *items = queue->heap.items;
    size_t index = queue->heap.count - 1;
    for (; index > 0 && is_earlier(&entry, &items[(index - 1) / 2]); index = (index - 1) / 2)
        items[index] = items[(index - 1) / 2];
    items[index] = entry;
}

/* A round reads each buffer once, and a buffer that was read first goes on filling meanwhile. So
 * a round completes only the times that the previous one had reached. */
void record_queue_finish_round(RecordQueue *queue)
{
    queue->complete_time = queue->previous_round_time;
    queue->previous_round_time = queue->max_time;
}

const PerfRecord *record_queue_pop(RecordQueue *queue, bool is_end_of_input)
{
    QueuedRecord *items = queue->heap.items;
    if (queue->heap.count == 0 || (!is_end_of_input && items[0].time > queue->complete_time &&
                                   queue->memory_size <= MAX_QUEUE_SIZE))
        return nullptr;
    free((void *)queue->current.record.body.data);
    queue->current = items[0];
    queue->memory_size -= get_memory_size(&queue->current);

    const size_t count = --queue->heap.count;
    size_t index = 0;
    for (size_t child = 1; child < count; index = child, child = 2 * child + 1) {
        child += child + 1 < count && is_earlier(&items[child + 1], &items[child]);
        if (!is_earlier(&items[child], &items[count]))
            break;
        items[index] = items[child];
    }
    items[index] = items[count];
    return &queue->current.record;
}

void record_queue_deinit(RecordQueue *queue)
{
    vec_each (entry, &queue->heap)
        free((void *)entry->record.body.data);
    free((void *)queue->current.record.body.data);
    vec_free(&queue->heap);
}
