#include "task_table.h"

#include "base/sort.h"

#include <search.h>

/* Threads and processes start with their id. */
static int compare_ids(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void *get_or_add_node(void **tree, uint32_t id, size_t size)
{
    void *const *found = tfind(&id, tree, compare_ids);
    if (found)
        return *found;
    void *node = memcpy(mem_alloc(1, size), &id, sizeof id);
    if (!tsearch(node, tree, compare_ids))
        mem_exit_out_of_memory();
    return node;
}

static void free_process(void *node)
{
    ProfiledProcess *process = node;
    vec_free(&process->mappings);
    vec_free(&process->space.segments);
    vec_free(&process->space.file_mappings);
    vec_free(&process->space.module_mappings);
    free(process);
}

void task_table_deinit(TaskTable *table)
{
    tdestroy(table->threads, free);
    tdestroy(table->processes, free_process);
}

static void release_process(TaskTable *table, ProfiledProcess *process)
{
    if (!process || --process->thread_count > 0)
        return;
    table->mapping_count -= process->mappings.count;
    tdelete(process, &table->processes, compare_ids);
    free_process(process);
}

ProfiledThread *task_table_get_thread(TaskTable *table, uint32_t pid, uint32_t tid)
{
    ProfiledThread *thread = get_or_add_node(&table->threads, tid, sizeof *thread);
    if (!thread->process || thread->process->pid != pid) {
        release_process(table, thread->process);
        thread->process = get_or_add_node(&table->processes, pid, sizeof *thread->process);
        thread->process->thread_count++;
    }
    return thread;
}

void task_table_exit_thread(TaskTable *table, ProfiledThread *thread)
{
    uint32_t *slot = &table->exited_tids[table->exit_count++ % COUNT_OF(table->exited_tids)];
    ProfiledThread *const *found = tfind(slot, &table->threads, compare_ids);
    ProfiledThread *oldest = found ? *found : nullptr;
    if (oldest && oldest != thread && oldest->has_exited) {
        release_process(table, oldest->process);
        tdelete(oldest, &table->threads, compare_ids);
        free(oldest);
    }
    *slot = thread->tid;
    thread->has_exited = true;
}

void task_table_reset_process(TaskTable *table, ProfiledProcess *process,
                              const ProfiledProcess *parent)
{
    table->mapping_count -= process->mappings.count;
    vec_free(&process->mappings);
    process->space.version = 0;
    process->has_executable = parent && parent->has_executable;
    process->is_32_bit = parent && parent->is_32_bit;
    if (parent)
        vec_append(&process->mappings, &parent->mappings);
    table->mapping_count += process->mappings.count;
    table->copied_mapping_count += process->mappings.count;
}

void task_table_map(TaskTable *table, ProfiledProcess *process, CodeMapping mapping,
                    bool is_executable)
{
    auto mappings = &process->mappings;
    const Range memory = mapping.memory;
    if (range_is_empty(memory))
        return;
    /* The mappings from index `first` up to `end` overlap it. */
    const size_t first = vec_upper_bound(mappings, memory.end, memory.start);
    const size_t end = vec_upper_bound(mappings, memory.start, memory.end - 1);
    if (first == end && !is_executable)
        return;

    CodeMapping pieces[3];
    size_t piece_count = 0;
    if (first < end && mappings->items[first].memory.start < memory.start) {
        pieces[piece_count] = mappings->items[first];
        pieces[piece_count++].memory.end = memory.start;
    }
    if (is_executable)
        pieces[piece_count++] = mapping;
    if (first < end && mappings->items[end - 1].memory.end > memory.end) {
        CodeMapping tail = mappings->items[end - 1];
        tail.file_offset += memory.end - tail.memory.start;
        tail.memory.start = memory.end;
        pieces[piece_count++] = tail;
    }

    const size_t moved_count = mappings->count - end;
    vec_reserve(mappings, first + piece_count + moved_count + 1);
    memmove(mappings->items + first + piece_count, mappings->items + end,
            moved_count * sizeof mapping);
    memcpy(mappings->items + first, pieces, piece_count * sizeof mapping);
    table->mapping_count += piece_count - (end - first);
    table->copied_mapping_count += moved_count;
    mappings->count = first + piece_count + moved_count;
    process->space.version = 0;
}

const AddressSpace *task_table_get_address_space(TaskTable *table, ProfiledProcess *process,
                                                 MappedFiles *files, const ProfileSample *sample)
{
    AddressSpace *space = &process->space;
    if (space->version)
        return space;
    space->version = ++table->last_version;
    space->segments.count = space->file_mappings.count = space->module_mappings.count = 0;
    space->interpreter_address = 0;
    table->copied_mapping_count += process->mappings.count;
    vec_each (mapping, &process->mappings) {
        vec_push(&space->segments, {.memory = mapping->memory, .is_executable = true});
        if (!mapping->file)
            continue;
        vec_push(&space->file_mappings, {.memory = mapping->memory,
                                         .file_offset = mapping->file_offset,
                                         .path = mapping->file->path,
                                         .is_deleted = mapping->file->is_deleted});
        if (mapping->file->is_interpreter)
            space->interpreter_address = mapping->memory.start;
        ModuleMapping module_mapping;
        if (mapped_files_resolve(files, mapping->file, vec_last(&space->file_mappings), sample,
                                 &module_mapping))
            vec_push(&space->module_mappings, module_mapping);
    }
    return space;
}
