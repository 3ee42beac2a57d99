/* Replays the records of a profile in time order. */
#include "profile/reader.h"

#include "record_queue.h"
#include "sample_parser.h"
#include "task_table.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

constexpr size_t MAX_DATA_FILES = 1024;
constexpr uint64_t MAX_MAPPINGS = 2'000'000;
/* Mappings that may be copied or moved: a constant, plus a number for each byte of the records. */
constexpr uint64_t MAPPING_COPY_BUDGET = 1 << 26;
constexpr uint64_t MAPPING_COPIES_PER_BYTE = 64;

typedef struct {
    RecordStream stream;
    uint64_t last_time;
    bool is_finished;
} DataFile;

struct ProfileReader {
    VEC(DataFile) data_files; /* the first one has the header */
    PerfHeader header;
    RecordQueue queue;
    bool is_input_finished, is_stopped;
    uint64_t record_bytes;

    TaskTable tasks;
    MappedFiles files;
    const KernelMachine *machine; /* null until it is needed */

    ProfileSample sample;
    SampleDetails details;
    uint64_t repeat_count; /* of `sample`, which may stand for several deferred ones */
    uint64_t lost_count, deferred_count;
    char *error;
};

PRINTF(2, 3) static void set_error(ProfileReader *reader, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!reader->error)
        reader->error = mem_vprintf(format, args);
    va_end(args);
}

static void report_malformed_record(ProfileReader *reader, const PerfRecord *record,
                                    const char *defect)
{
    set_error(reader,
              "malformed profile: the record at offset 0x%" PRIx64 " (type %" PRIu32
              ", size %zu) %s",
              record->offset, record->type, record->body.size + RECORD_HEADER_SIZE, defect);
}

static DataFile *open_data_file(ProfileReader *reader, const char *path)
{
    vec_push(&reader->data_files, {});
    DataFile *file = vec_last(&reader->data_files);
    record_stream_open(&file->stream, path);
    file->stream.big_endian = reader->header.big_endian;
    return file;
}

static void open_thread_files(ProfileReader *reader, const char *path)
{
    for (size_t i = 0; i < MAX_DATA_FILES; i++) {
        AUTO_FREE char *data_path = mem_printf("%s.%zu", path, i);
        if (access(data_path, F_OK) == 0) {
            open_data_file(reader, data_path);
            continue;
        }
        if (i == 0)
            set_error(reader, "the profile is from perf record --threads, and %s is missing",
                      data_path);
        return;
    }
    set_error(reader, "the profile exceeds the limit of 1,023 data files");
}

ProfileReader *profile_open(const char *path, const InputList *inputs, const SearchOptions *search,
                            char **error)
{
    ProfileReader *reader = mem_alloc(1, sizeof *reader);
    reader->files =
        (MappedFiles){.header = &reader->header, .modules = {.inputs = inputs, .search = *search}};
    reader->files.profile_path = arena_strdup(&reader->files.modules.arena, path);
    RecordStream *stream = &open_data_file(reader, path)->stream;
    if (stream->error || !perf_header_read(&reader->header, stream)) {
        *error = mem_strdup(stream->error ? stream->error : reader->header.error);
        profile_close(reader);
        return nullptr;
    }
    if (reader->header.error)
        set_error(reader, "%s", reader->header.error);
    if (reader->header.is_directory)
        open_thread_files(reader, path);
    reader->sample.big_endian = reader->header.big_endian;
    return reader;
}

void profile_close(ProfileReader *reader)
{
    if (!reader)
        return;
    vec_each (file, &reader->data_files)
        record_stream_close(&file->stream);
    vec_free(&reader->data_files);
    record_queue_deinit(&reader->queue);
    task_table_deinit(&reader->tasks);
    mapped_files_deinit(&reader->files);
    perf_header_deinit(&reader->header);
    vec_free(&reader->details.callchain);
    free(reader->error);
    free(reader);
}

static bool is_replayed(uint32_t type)
{
    return type == PERF_RECORD_SAMPLE || type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2 ||
           type == PERF_RECORD_COMM || type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT ||
           type == RECORD_CALLCHAIN_DEFERRED;
}

/* perf also sums the lost samples of each event at its end, which PERF_RECORD_LOST has counted. */
static void count_lost_samples(ProfileReader *reader, const PerfRecord *record)
{
    const PerfEvent *event = perf_header_find_event(&reader->header, record);
    const bool is_sum = record->type == PERF_RECORD_LOST_SAMPLES && event &&
                        record_get_origin(event, record, reader->header.big_endian).time == 0;
    Cursor cursor = cursor_create(record->body, record->type == PERF_RECORD_LOST ? 8 : 0,
                                  reader->header.big_endian);
    reader->lost_count += is_sum ? 0 : cursor_read_u64(&cursor);
}

static void accept_record(ProfileReader *reader, DataFile *file, const PerfRecord *record)
{
    reader->record_bytes += RECORD_HEADER_SIZE + record->body.size;
    if (is_replayed(record->type)) {
        const PerfEvent *event = perf_header_find_event(&reader->header, record);
        if (!event) {
            report_malformed_record(reader, record, "belongs to no event of the header");
            return;
        }
        file->last_time = record_get_origin(event, record, reader->header.big_endian).time;
        record_queue_push(&reader->queue, record, file->last_time);
    } else if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES) {
        count_lost_samples(reader, record);
    } else if (record->type == RECORD_FINISHED_ROUND) {
        if (!reader->header.is_directory)
            record_queue_finish_round(&reader->queue);
    } else if (record->type >= RECORD_USER_TYPE_START &&
               !perf_header_add_record(&reader->header, record)) {
        report_malformed_record(reader, record, "has a field that exceeds its size");
    }
}

/* Reads from the file that is furthest behind in time. */
static void read_record(ProfileReader *reader)
{
    DataFile *earliest = nullptr;
    vec_each (file, &reader->data_files)
        if (!file->is_finished && (!earliest || file->last_time < earliest->last_time))
            earliest = file;
    PerfRecord record;
    if (!earliest) {
        reader->is_input_finished = true;
    } else if (record_stream_read(&earliest->stream, &record)) {
        accept_record(reader, earliest, &record);
    } else {
        earliest->is_finished = true;
        if (earliest->stream.error)
            set_error(reader, "%s", earliest->stream.error);
    }
}

/* A truncated file has lost HEADER_ARCH, and most likely comes from this host. */
static const KernelMachine *get_machine(ProfileReader *reader)
{
    if (reader->machine)
        return reader->machine;
    struct utsname host = {};
    const char *name = reader->header.machine_name;
    if (!name && uname(&host) == 0)
        name = host.machine;
    reader->machine = arch_find_kernel_machine(name ? name : "");
    if (!reader->machine) {
        set_error(reader,
                  "cannot unwind a profile of this architecture (%s): check the executable and its "
                  "libraries instead",
                  name ? name : "unknown");
        reader->is_stopped = true;
    }
    return reader->machine;
}

/* Reads what PERF_RECORD_MMAP2 adds to PERF_RECORD_MMAP. Returns whether the memory is executable.
 */
static bool read_mmap2_fields(Cursor *cursor, uint16_t misc, MappedFile *file)
{
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        const uint8_t size = cursor_read_u8(cursor);
        cursor_skip(cursor, 3);
        Cursor id = cursor_read_slice(cursor, sizeof file->build_id.bytes);
        cursor_copy_bytes(&id, file->build_id.bytes, size);
        if (id.error)
            cursor_fail(cursor, "build_id_size exceeds 20");
        file->build_id.size = size;
    } else {
        cursor_skip(cursor, 2 * sizeof(uint32_t)); /* maj and min */
        file->inode = cursor_read_u64(cursor);
        file->generation = cursor_read_u64(cursor);
    }
    const uint32_t protection = cursor_read_u32(cursor);
    cursor_skip(cursor, sizeof(uint32_t)); /* flags */
    return protection & PROT_EXEC;
}

/* Returns null if the file name `name` of an mmap record stands for anonymous memory. */
static MappedFile *intern_file(ProfileReader *reader, ProfiledProcess *process, MappedFile file,
                               const char *name, Range memory)
{
    static const char DELETED[] = " (deleted)";
    size_t length = strlen(name);
    file.is_deleted =
        length > strlen(DELETED) && strcmp(name + length - strlen(DELETED), DELETED) == 0;
    length -= file.is_deleted ? strlen(DELETED) : 0;
    AUTO_FREE char *path = mem_printf("%.*s", (int)length, name);
    file.path = path;
    if (strcmp(path, "[vdso]") == 0) {
        const KernelMachine *machine = get_machine(reader);
        process->is_32_bit = memory.end <= UINT32_MAX;
        file.kind = MODULE_VDSO;
        file.is_compat_vdso = process->is_32_bit && machine && machine->address_size == 8;
    } else if (path[0] == '/' && path[1] != '/') { /* not //anon */
        file.kind = process->has_executable ? MODULE_LIBRARY : MODULE_EXECUTABLE;
        process->has_executable = true;
    } else {
        return nullptr;
    }
    return mapped_files_intern(&reader->files, &file);
}

static void replay_mmap(ProfileReader *reader, const PerfRecord *record, Cursor *cursor)
{
    const uint32_t pid = cursor_read_u32(cursor), tid = cursor_read_u32(cursor);
    const uint64_t start = cursor_read_u64(cursor), size = cursor_read_u64(cursor);
    CodeMapping mapping = {range_from_size(start, size), cursor_read_u64(cursor), nullptr};
    MappedFile file = {};
    const bool is_executable = record->type == PERF_RECORD_MMAP2
                                   ? read_mmap2_fields(cursor, record->misc, &file)
                                   : !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    const char *name = cursor_read_string(cursor);
    if (cursor->error || (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
        return;
    ProfiledProcess *process = task_table_get_thread(&reader->tasks, pid, tid)->process;
    if (is_executable)
        mapping.file = intern_file(reader, process, file, name, mapping.memory);
    if (mapping.file && mapping.file->kind == MODULE_VDSO)
        mapping.file_offset = 0; /* old kernels give its address */
    task_table_map(&reader->tasks, process, mapping, is_executable);
}

static void replay_comm(ProfileReader *reader, const PerfRecord *record, Cursor *cursor)
{
    const uint32_t pid = cursor_read_u32(cursor), tid = cursor_read_u32(cursor);
    const char *command = cursor_read_string(cursor);
    if (cursor->error)
        return;
    ProfiledThread *thread = task_table_get_thread(&reader->tasks, pid, tid);
    const size_t length = strnlen(command, sizeof thread->command - 1);
    *(char *)mempcpy(thread->command, command, length) = '\0';
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        thread->has_exited = false; /* another thread that calls exec takes the leader's tid */
        task_table_reset_process(&reader->tasks, thread->process, nullptr);
    }
}

static void replay_fork_or_exit(ProfileReader *reader, const PerfRecord *record, Cursor *cursor)
{
    TaskTable *tasks = &reader->tasks;
    const uint32_t pid = cursor_read_u32(cursor), parent_pid = cursor_read_u32(cursor);
    const uint32_t tid = cursor_read_u32(cursor), parent_tid = cursor_read_u32(cursor);
    if (cursor->error)
        return;
    ProfiledThread *thread = task_table_get_thread(tasks, pid, tid);
    if (record->type == PERF_RECORD_EXIT) {
        task_table_exit_thread(tasks, thread);
        return;
    }
    /* perf synthesizes a fork with PERF_RECORD_MISC_FORK_EXEC for each existing thread. */
    if (tid == parent_tid || record->misc & PERF_RECORD_MISC_FORK_EXEC)
        return;
    const ProfiledThread *parent = task_table_get_thread(tasks, parent_pid, parent_tid);
    thread->has_exited = false;
    memcpy(thread->command, parent->command, sizeof thread->command);
    if (pid != parent_pid)
        task_table_reset_process(tasks, thread->process, parent->process);
}

/* Returns false if the sample's architecture is not supported. */
static bool set_architecture(ProfileReader *reader, const ProfiledProcess *process)
{
    const KernelMachine *machine = get_machine(reader);
    if (!machine)
        return false;
    ProfileSample *sample = &reader->sample;
    const uint64_t abi = reader->details.register_abi;
    const bool is_compat =
        abi == PERF_SAMPLE_REGS_ABI_NONE ? process->is_32_bit : abi == PERF_SAMPLE_REGS_ABI_32;
    const uint16_t elf_machine = is_compat ? machine->machine_32 : machine->machine;
    const uint8_t address_size = is_compat || process->is_32_bit ? 4 : machine->address_size;
    sample->machine = elf_machine;
    sample->address_size = address_size;
    sample->arch = arch_find(elf_machine, address_size);
    if (!sample->arch->core)
        set_error(reader,
                  "cannot unwind the samples of process %" PRIu32 ": its architecture is %s",
                  sample->pid, sample->arch->name);
    return sample->arch->core != nullptr;
}

/* Returns how many samples the parsed `record` completes. */
static uint64_t match_deferred_samples(ProfileReader *reader, ProfiledThread *thread,
                                       const PerfRecord *record)
{
    const bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (is_sample && !reader->details.is_deferred)
        return 1;
    const uint64_t count =
        thread->deferred_cookie == reader->details.cookie ? thread->deferred_count : 0;
    thread->deferred_cookie = reader->details.cookie;
    thread->deferred_count = is_sample ? count + 1 : 0;
    reader->deferred_count += is_sample ? 1 : -count;
    return is_sample ? 0 : count;
}

static void replay_sample(ProfileReader *reader, const PerfRecord *record)
{
    const PerfEvent *event = perf_header_find_event(&reader->header, record);
    ProfileSample *sample = &reader->sample;
    auto parse =
        record->type == PERF_RECORD_SAMPLE ? sample_parse : sample_parse_deferred_callchain;
    if (!event || !parse(sample, &reader->details, event, record)) {
        report_malformed_record(reader, record, "does not match the sample_type of its event");
        return;
    }
    ProfiledThread *thread = task_table_get_thread(&reader->tasks, sample->pid, sample->tid);
    const uint64_t count = match_deferred_samples(reader, thread, record);
    if (count == 0 || !set_architecture(reader, thread->process))
        return;
    sample_decode_registers(sample, &reader->details, event);
    sample->command = *thread->command ? thread->command : nullptr;
    sample->address_space =
        task_table_get_address_space(&reader->tasks, thread->process, &reader->files, sample);
    reader->repeat_count = count;
}

static void check_limits(ProfileReader *reader)
{
    const char *error = reader->files.modules.limit_error;
    if (reader->tasks.mapping_count > MAX_MAPPINGS)
        error = "the profile exceeds the limit of 2,000,000 executable mappings";
    if (reader->tasks.copied_mapping_count >
        MAPPING_COPY_BUDGET + reader->record_bytes * MAPPING_COPIES_PER_BYTE)
        error = "the profile exceeds the limit on changes to large address spaces";
    if (error) {
        set_error(reader, "%s", error);
        reader->is_stopped = true;
    }
}

static void replay_record(ProfileReader *reader, const PerfRecord *record)
{
    Cursor cursor = cursor_create(record->body, 0, reader->header.big_endian);
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
        replay_mmap(reader, record, &cursor);
    else if (record->type == PERF_RECORD_COMM)
        replay_comm(reader, record, &cursor);
    else if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        replay_fork_or_exit(reader, record, &cursor);
    else
        replay_sample(reader, record);
    if (cursor.error)
        report_malformed_record(reader, record, "has a field that exceeds its size");
    check_limits(reader);
}

const ProfileSample *profile_read_sample(ProfileReader *reader)
{
    while (reader->repeat_count == 0) {
        if (reader->is_stopped)
            return nullptr;
        const PerfRecord *record = record_queue_pop(&reader->queue, reader->is_input_finished);
        if (record)
            replay_record(reader, record);
        else if (reader->is_input_finished)
            reader->is_stopped = true;
        else
            read_record(reader);
    }
    reader->repeat_count--;
    return &reader->sample;
}

Modules *profile_get_modules(ProfileReader *reader)
{
    return &reader->files.modules;
}

const char *profile_get_error(const ProfileReader *reader)
{
    return reader->error;
}

uint64_t profile_get_lost_count(const ProfileReader *reader)
{
    return reader->lost_count + reader->deferred_count;
}
