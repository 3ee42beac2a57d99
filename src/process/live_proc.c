#include "live_proc.h"

#include "notes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

constexpr size_t READ_SIZE = 4096;

typedef VEC(char) FileText;

/* Reads a file into `text`, followed by a NUL that `count` excludes. Returns 0 or an errno value.
 */
PRINTF(2, 3) static int read_text(FileText *text, const char *path_format, ...)
{
    va_list args;
    va_start(args, path_format);
    AUTO_FREE char *path = mem_vprintf(path_format, args);
    va_end(args);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    int error = descriptor < 0 ? errno : 0;
    vec_reserve(text, READ_SIZE + 1);
    for (ssize_t count = 1; !error && count > 0;) {
        vec_reserve(text, text->count + READ_SIZE + 1);
        count = read(descriptor, text->items + text->count, READ_SIZE);
        if (count < 0)
            error = errno;
        else
            text->count += (size_t)count;
    }
    text->items[text->count] = '\0';
    if (descriptor >= 0)
        close(descriptor);
    return error;
}

/* Returns the text after `key`, or "". The kernel escapes line breaks in a thread's name. */
static const char *find_field(const FileText *text, const char *key)
{
    const char *field = strstr(text->items, key);
    return field ? field + strlen(key) : "";
}

static uint32_t read_id_field(const FileText *text, const char *key)
{
    return (uint32_t)strtoul(find_field(text, key), nullptr, 10);
}

int proc_read_status(uint32_t tid, ThreadStatus *status)
{
    FileText text = {};
    const int error = read_text(&text, "/proc/%" PRIu32 "/status", tid);
    *status = (ThreadStatus){
        .state = *find_field(&text, "\nState:\t"),
        .pid = read_id_field(&text, "\nTgid:"),
        .tracer_pid = read_id_field(&text, "\nTracerPid:"),
        .uid = read_id_field(&text, "\nUid:"),
        .blocked_signals = strtoull(find_field(&text, "\nSigBlk:"), nullptr, 16),
        .sleep_count = strtoull(find_field(&text, "\nvoluntary_ctxt_switches:"), nullptr, 10)};
    status->namespace_pid = status->pid;
    char *end;
    for (const char *id = find_field(&text, "\nNStgid:"); *id == '\t'; id = end)
        status->namespace_pid = (uint32_t)strtoul(id + 1, &end, 10);
    vec_free(&text);
    return error;
}

/* The line is "running", or the number, six arguments unless it is -1, the stack pointer and the
 * pc. */
int proc_read_system_call(uint32_t tid, SystemCall *call)
{
    FileText text = {};
    const int error = read_text(&text, "/proc/%" PRIu32 "/syscall", tid);
    char *next;
    *call = (SystemCall){.number = strtol(text.items, &next, 10)};
    call->is_running = next == text.items;
    call->first_argument = strtoull(next, nullptr, 16);
    while (*next == ' ') {
        call->stack_pointer = call->pc;
        call->pc = strtoull(next + 1, &next, 16);
    }
    vec_free(&text);
    return error;
}

int proc_list_threads(uint32_t pid, ThreadIds *tids)
{
    AUTO_FREE char *path = mem_printf("/proc/%" PRIu32 "/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return errno;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            vec_push(tids, (uint32_t)strtoul(entry->d_name, nullptr, 10));
    closedir(directory);
    return 0;
}

/* One line of /proc/PID/maps. */
typedef struct {
    FileMapping mapping;
    const char *permissions;
} MapsLine;

static MapsLine parse_maps_line(char *text)
{
    MapsLine line = {};
    const char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = text ? strsep(&text, " ") : "";
    char *end;
    line.mapping.memory.start = strtoull(fields[0], &end, 16);
    line.mapping.memory.end = strtoull(end + (*end == '-'), nullptr, 16);
    line.permissions = fields[1];
    line.mapping.file_offset = strtoull(fields[2], nullptr, 16);
    line.mapping.inode = strtoull(fields[4], nullptr, 10);
    line.mapping.path = text ? text + strspn(text, " ") : "";
    return line;
}

int proc_read_mappings(Target *target, Ranges *stacks)
{
    FileText text = {};
    int error = read_text(&text, "%s/maps", target->proc_directory);
    if (!error && text.count == 0)
        error = ESRCH;
    if (!error)
        target->segments.count = target->mappings.count = 0;
    uint64_t previous_end = 0, guard_end = 0;
    for (char *remaining = text.items; !error && remaining && *remaining;) {
        const MapsLine line = parse_maps_line(strsep(&remaining, "\n"));
        const Range memory = line.mapping.memory;
        if (memory.start < previous_end)
            continue; /* the mappings changed between two reads */
        previous_end = memory.end;
        vec_push(&target->segments,
                 {.memory = memory, .is_executable = strchr(line.permissions, 'x') != nullptr});
        if (line.mapping.path[0] == '/')
            target_add_mapping(target, line.mapping);
        else if (stacks && (memory.start == guard_end || strcmp(line.mapping.path, "[stack]") == 0))
            vec_push(stacks, memory);
        guard_end = strcmp(line.permissions, "---p") == 0 ? memory.end : 0;
    }
    vec_free(&text);
    return error;
}

int proc_read_auxv(Target *target)
{
    FileText text = {};
    const int error = read_text(&text, "%s/auxv", target->proc_directory);
    notes_read_auxv(target, (Bytes){(const uint8_t *)text.items, text.count});
    vec_free(&text);
    return error;
}

bool proc_is_pipe(uint32_t tid, uint64_t descriptor)
{
    AUTO_FREE char *path = mem_printf("/proc/%" PRIu32 "/fd/%" PRIu32, tid, (uint32_t)descriptor);
    char name[sizeof "pipe:"] = {};
    return readlink(path, name, sizeof name - 1) > 0 && strcmp(name, "pipe:") == 0;
}

static unsigned long read_ptrace_scope(void)
{
    FileText text = {};
    read_text(&text, "/proc/sys/kernel/yama/ptrace_scope");
    const unsigned long scope = strtoul(text.items, nullptr, 10);
    vec_free(&text);
    return scope;
}

/* The checks are those of "Ptrace access mode checking" in ptrace(2). */
static char *describe_denial(uint32_t tid, const ThreadStatus *status)
{
    enum {
        YAMA_SCOPE_NO_ATTACH = 3
    };
    const unsigned long scope = read_ptrace_scope();
    if (scope == YAMA_SCOPE_NO_ATTACH)
        return mem_strdup("kernel.yama.ptrace_scope is 3, which disables ptrace until a reboot");
    if (status->uid != getuid())
        return mem_printf("the process belongs to user %" PRIu32 ", and dwlint runs as user %u "
                          "without CAP_SYS_PTRACE; run it as that user or as root",
                          status->uid, getuid());
    AUTO_FREE char *path = mem_printf("/proc/%" PRIu32 "/mem", tid);
    struct stat file;
    if (stat(path, &file) == 0 && file.st_uid != status->uid)
        return mem_strdup("the process is not dumpable (set-user-ID, or PR_SET_DUMPABLE 0), so "
                          "reading it requires CAP_SYS_PTRACE; run dwlint as root");
    if (status->tracer_pid)
        return mem_printf("process %" PRIu32 " is already tracing it; detach that debugger first",
                          status->tracer_pid);
    if (scope)
        return mem_printf("kernel.yama.ptrace_scope is %lu; run dwlint with CAP_SYS_PTRACE, or set "
                          "that sysctl to 0",
                          scope);
    return mem_strdup("the process has a group or capabilities that dwlint lacks, or seccomp or a "
                      "security module forbids ptrace; in a container, add CAP_SYS_PTRACE");
}

char *proc_describe_error(uint32_t tid, int error_number)
{
    ThreadStatus status;
    if (proc_read_status(tid, &status) != 0)
        return mem_strdup("no such process");
    if (status.state == 'Z' || status.state == 'X')
        return mem_strdup("the process has exited, and is a zombie");
    if (error_number == ENOENT || error_number == ESRCH)
        return mem_strdup("the process has no address space: it is a kernel thread, or is exiting");
    if (error_number != EPERM && error_number != EACCES)
        return mem_printf("cannot read the process: %s", strerror(error_number));
    AUTO_FREE char *cause = describe_denial(tid, &status);
    return mem_printf("permission denied: %s", cause);
}

size_t proc_read_memory(uint32_t tid, uint64_t address, void *buffer, size_t size)
{
    const struct iovec local = {buffer, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    const ssize_t count = process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0);
    return count > 0 ? (size_t)count : 0;
}
