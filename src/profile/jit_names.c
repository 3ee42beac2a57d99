#include "jit_names.h"

#include "process/jit_map.h"

#include <search.h>

constexpr size_t MAX_PROCESSES = 4096;
constexpr size_t MAX_SYMBOLS = 4'000'000; /* in all processes */

typedef struct {
    uint32_t pid;
    JitMap map;
} ProcessNames;

static int compare_processes(const void *left, const void *right)
{
    const ProcessNames *a = left, *b = right;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

static void free_process(void *node)
{
    jit_map_deinit(&((ProcessNames *)node)->map);
    free(node);
}

void jit_names_deinit(JitNames *names)
{
    tdestroy(names->processes, free_process);
}

const char *jit_names_find(JitNames *names, const SearchOptions *search, const Target *target,
                           uint64_t address)
{
    ProcessNames *const *found =
        tfind(&(ProcessNames){.pid = target->pid}, &names->processes, compare_processes);
    if (found)
        return jit_map_find_name(&(*found)->map, address);
    if (names->process_count == MAX_PROCESSES || names->symbol_count >= MAX_SYMBOLS)
        return nullptr;
    ProcessNames *process = mem_alloc(1, sizeof *process);
    process->pid = target->pid;
    jit_map_load(&process->map, search, target->pid, target);
    if (!tsearch(process, &names->processes, compare_processes))
        mem_exit_out_of_memory();
    names->process_count++;
    names->symbol_count += process->map.symbols.count;
    return jit_map_find_name(&process->map, address);
}
