/* The threads and processes of a profile, as its records create, change and end them. */
#pragma once

#include "mapped_files.h"

/* An executable mapping. */
typedef struct {
    Range memory;
    uint64_t file_offset;
    MappedFile *file; /* null for anonymous memory */
} CodeMapping;

typedef struct {
    uint32_t pid;
    size_t thread_count;
    VEC(CodeMapping) mappings; /* sorted by address, and disjoint */
    bool has_executable;       /* a file was mapped since the last exec */
    bool is_32_bit;            /* its vDSO lies below 4 GiB */
    AddressSpace space;        /* its version is 0 if `mappings` changed since it was built */
} ProfiledProcess;

typedef struct {
    uint32_t tid;
    ProfiledProcess *process;
    char command[16]; /* TASK_COMM_LEN */
    bool has_exited;
    /* The samples that wait for the RECORD_CALLCHAIN_DEFERRED with this cookie. */
    uint64_t deferred_count, deferred_cookie;
} ProfiledThread;

/* A zeroed table is empty. */
typedef struct {
    void *threads, *processes; /* tsearch trees */
    /* A ring of tids. The kernel still samples a thread after its PERF_RECORD_EXIT. */
    uint32_t exited_tids[1024];
    uint64_t exit_count, last_version;
    uint64_t mapping_count;        /* in all processes */
    uint64_t copied_mapping_count; /* measures the work done, which the caller limits */
} TaskTable;

void task_table_deinit(TaskTable *table);

/* Creates the thread, and its process, if necessary. */
ProfiledThread *task_table_get_thread(TaskTable *table, uint32_t pid, uint32_t tid);
void task_table_exit_thread(TaskTable *table, ProfiledThread *thread);

/* Gives `process` the mappings of `parent`, or none if that is null. */
void task_table_reset_process(TaskTable *table, ProfiledProcess *process,
                              const ProfiledProcess *parent);
/* Removes what overlaps `mapping`, and adds it if it `is_executable`. */
void task_table_map(TaskTable *table, ProfiledProcess *process, CodeMapping mapping,
                    bool is_executable);

/* Searches for the modules that `process` maps, as ones of the architecture of `sample`. */
const AddressSpace *task_table_get_address_space(TaskTable *table, ProfiledProcess *process,
                                                 MappedFiles *files, const ProfileSample *sample);
