/* Stacks come from the copies that were made with the registers. Other memory is read on demand. */
#include "process/live.h"

#include "base/sort.h"
#include "elf/reader.h"
#include "live_threads.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <unistd.h>

constexpr size_t CACHED_PAGE_SIZE = 4096;

/* Each page is read once, so that it is the same whenever the analysis needs it. */
typedef struct {
    uint64_t address;
    size_t size; /* 0 if it is unreadable */
    uint8_t bytes[CACHED_PAGE_SIZE];
} CachedPage;

typedef struct {
    uint32_t tid;       /* a thread that has the address space; the first may have exited */
    StackCopies stacks; /* by address */
    void *pages;        /* a tsearch tree of CachedPage */
} LiveProcess;

static int compare_pages(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* If the process exits during the analysis, such a page is read from its module's file instead. */
static bool is_file_code(const Target *target, uint64_t address)
{
    const FileMapping *mapping = target_find_mapping(target, address);
    return mapping && target_find_segment(target, address)->is_executable &&
           (mapping->file_offset != 0 || address != mapping->memory.start);
}

static const CachedPage *get_page(Target *target, uint64_t address)
{
    LiveProcess *process = target->source;
    CachedPage *const *cached = tfind(&address, &process->pages, compare_pages);
    if (cached)
        return *cached;
    CachedPage *page = mem_alloc(1, sizeof *page);
    page->address = address;
    page->size = proc_read_memory(process->tid, address, page->bytes, sizeof page->bytes);
    if (page->size == 0 && errno != EFAULT && !target->read_error && !is_file_code(target, address))
        target->read_error =
            errno == ESRCH ? "the process exited while it was read" : strerror(errno);
    if (!tsearch(page, &process->pages, compare_pages))
        mem_exit_out_of_memory();
    return page;
}

/* Returns the bytes from `address` to the end of its stack copy or page. */
static Bytes get_bytes(Target *target, uint64_t address)
{
    const LiveProcess *process = target->source;
    const size_t after = vec_upper_bound(&process->stacks, memory.start, address);
    const StackCopy *stack = after ? &process->stacks.items[after - 1] : nullptr;
    if (stack && range_contains(stack->memory, address))
        return (Bytes){stack->bytes + (address - stack->memory.start),
                       (size_t)(stack->memory.end - address)};
    if (!target_find_segment(target, address))
        return (Bytes){};
    const size_t offset = address % CACHED_PAGE_SIZE;
    const CachedPage *page = get_page(target, address - offset);
    return offset < page->size ? (Bytes){page->bytes + offset, page->size - offset} : (Bytes){};
}

static size_t read_memory(Target *target, uint64_t address, void *buffer, size_t size)
{
    size_t bytes_read = 0;
    while (bytes_read < size) {
        const Bytes bytes = get_bytes(target, address + bytes_read);
        const size_t count = bytes.size < size - bytes_read ? bytes.size : size - bytes_read;
        if (count == 0)
            break;
        memcpy((char *)buffer + bytes_read, bytes.data, count);
        bytes_read += count;
    }
    return bytes_read;
}

static bool is_address_truncated(const Target *, uint64_t)
{
    return false;
}

static void close_process(Target *target)
{
    LiveProcess *process = target->source;
    tdestroy(process->pages, free);
    vec_free(&process->stacks);
    free(process);
}

/* Returns 0 or an errno value. */
static int read_architecture(Target *target)
{
    AUTO_FREE char *path = mem_printf("%s/exe", target->proc_directory);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    uint8_t bytes[sizeof(Elf64_Ehdr)];
    const ssize_t size = read(descriptor, bytes, sizeof bytes);
    close(descriptor);
    ElfHeader header;
    if (size < 0 || !elf_read_header((Bytes){bytes, (size_t)size}, &header))
        return ENOEXEC;
    target->machine = header.fields.e_machine;
    target->address_size = header.address_size;
    target->big_endian = header.big_endian;
    target->arch = arch_find(target->machine, target->address_size);
    return 0;
}

/* The thread that started the process may have exited, and then has no address space. */
static uint32_t find_live_thread(const ThreadIds *tids, uint32_t pid)
{
    ThreadStatus status;
    vec_each (tid, tids)
        if (proc_read_status(*tid, &status) == 0 && status.state != 'Z' && status.state != 'X')
            return *tid;
    return pid;
}

/* These return a malloc'ed error message, or null. */

static char *identify_process(Target *target, uint32_t tid, ThreadIds *tids)
{
    LiveProcess *process = target->source;
    ThreadStatus status;
    int error = proc_read_status(tid, &status);
    if (error || (error = proc_list_threads(status.pid, tids)))
        return proc_describe_error(tid, error);
    if (status.pid == (uint32_t)getpid())
        return mem_strdup("this is the process of dwlint itself");
    target->pid = status.pid;
    target->namespace_pid = status.namespace_pid;
    target->uid = status.uid;
    target->has_uid = true;
    process->tid = find_live_thread(tids, status.pid);
    target->proc_directory = arena_printf(&target->arena, "/proc/%" PRIu32, process->tid);
    if ((error = read_architecture(target)))
        return proc_describe_error(process->tid, error);
    if (!target->arch->core)
        return mem_printf("cannot unwind a process of this architecture (%s)", target->arch->name);
    target->code_address_mask = target->arch->core->code_address_mask;
    return nullptr;
}

static char *capture_process(Target *target, const ThreadIds *tids)
{
    LiveProcess *process = target->source;
    Ranges stacks = {};
    int error = proc_read_auxv(target);
    error = error ? error : proc_read_mappings(target, &stacks);
    char *message = error ? proc_describe_error(process->tid, error)
                          : live_capture_threads(target, tids, &stacks, &process->stacks);
    vec_free(&stacks);
    if (message)
        return message;
    /* A frame may be in code that was mapped in the meantime. */
    if (proc_read_mappings(target, nullptr) != 0 || target->threads.count == 0)
        return mem_strdup("the process exited while it was read");
    vec_sort_by(&process->stacks, memory.start);
    vec_each (segment, &target->segments)
        target->size += range_get_size(segment->memory);
    target->declared_size = target->size;
    return nullptr;
}

Target *live_open(uint32_t pid, char **error)
{
    static const TargetCallbacks callbacks = {read_memory, is_address_truncated, close_process};
    AUTO_FREE char *path = mem_printf("/proc/%" PRIu32, pid);
    Target *target = target_new(path, &callbacks, mem_alloc(1, sizeof(LiveProcess)));
    ThreadIds tids = {};
    *error = identify_process(target, pid, &tids);
    if (!*error)
        *error = capture_process(target, &tids);
    vec_free(&tids);
    if (!*error)
        return target;
    target_close(target);
    return nullptr;
}
