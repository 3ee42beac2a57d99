#include "elf/file_buffer.h"

#include "base/memory.h"
#include "base/range.h"
#include "elf/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

constexpr size_t MAX_PREAD_SIZE = 64 * 1024; /* up to this size, pread is faster than mmap */
/* Below vm.max_map_count (65,530); further files use pread. */
constexpr size_t MAX_MAPPED_FILES = 60000;

/* Signals that can result when mapped bytes change after they were validated. */
static const int crash_signals[] = {SIGBUS, SIGSEGV, SIGABRT, SIGFPE};

#define FILE_CHANGED_MESSAGE "the file changed while it was read"
#define FILE_SHRANK_MESSAGE "the file shrank while it was read"

/* Global because a signal handler needs it. No mapped byte is touched while the lock is held. */
static struct {
    pthread_mutex_t lock;
    FileBuffer *first;
    atomic_size_t count;
    pid_t handler_pid; /* 0 until the handler is installed */
    struct sigaction previous_actions[COUNT_OF(crash_signals)];
} mapped_files = {.lock = PTHREAD_MUTEX_INITIALIZER};

int file_id_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(FileId));
}

static bool contains_address(const FileBuffer *buffer, const void *address)
{
    return (uintptr_t)address - (uintptr_t)buffer->bytes.data < buffer->bytes.size;
}

/* Returns FILE_SHRANK_MESSAGE, FILE_CHANGED_MESSAGE or null. Replacing the file does not affect the
 * mapping. */
static const char *detect_modification(const FileBuffer *buffer)
{
    struct stat status;
    if (stat(buffer->path, &status) != 0 || status.st_dev != buffer->id.device ||
        status.st_ino != buffer->id.inode)
        return nullptr;
    if ((uint64_t)status.st_size < buffer->bytes.size)
        return FILE_SHRANK_MESSAGE;
    const bool is_same = status.st_mtim.tv_sec == buffer->mtime.tv_sec &&
                         status.st_mtim.tv_nsec == buffer->mtime.tv_nsec;
    return is_same ? nullptr : FILE_CHANGED_MESSAGE;
}

[[noreturn]] static void exit_on_modification(FileBuffer *buffer, const char *message)
{
    for (char *c = buffer->path; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    const char *const input_sections[] = {"dwlint: ", buffer->path, ": ", message, "\n"};
    struct iovec line[COUNT_OF(input_sections)];
    for (size_t i = 0; i < COUNT_OF(input_sections); i++)
        line[i] = (struct iovec){(void *)input_sections[i], strlen(input_sections[i])};
    (void)!writev(STDERR_FILENO, line, COUNT_OF(line));
    _exit(2);
}

/* Returns only if no mapped file was modified. `fault_address` is that of a SIGBUS, or null. */
static void check_mapped_files(const void *fault_address)
{
    pthread_mutex_lock(&mapped_files.lock);
    for (FileBuffer *buffer = mapped_files.first; buffer; buffer = buffer->next) {
        const char *message = contains_address(buffer, fault_address) ? FILE_SHRANK_MESSAGE
                                                                      : detect_modification(buffer);
        if (message)
            exit_on_modification(buffer, message);
    }
    pthread_mutex_unlock(&mapped_files.lock);
}

static void on_crash(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    /* A child may have been forked with the lock held. Its parent will see the change. */
    if (getpid() == mapped_files.handler_pid)
        check_mapped_files(signal_number == SIGBUS ? info->si_addr : nullptr);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &mapped_files.previous_actions[i], nullptr);
    /* A hardware fault recurs when the handler returns, with its si_addr. */
    if (info->si_code <= 0)
        raise(signal_number);
}

static void register_mapping(FileBuffer *buffer)
{
    pthread_mutex_lock(&mapped_files.lock);
    if (!mapped_files.handler_pid) {
        const struct sigaction action = {.sa_sigaction = on_crash,
                                         .sa_flags = SA_SIGINFO | SA_ONSTACK};
        mapped_files.handler_pid = getpid();
        for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
            sigaction(crash_signals[i], &action, &mapped_files.previous_actions[i]);
    }
    mapped_files.count++;
    buffer->next = mapped_files.first;
    if (buffer->next)
        buffer->next->previous = buffer;
    mapped_files.first = buffer;
    pthread_mutex_unlock(&mapped_files.lock);
}

static void unregister_mapping(FileBuffer *buffer)
{
    /* Most modifications raise no signal, but the findings could mix two versions of the file. */
    const char *message = detect_modification(buffer);
    pthread_mutex_lock(&mapped_files.lock);
    if (message)
        exit_on_modification(buffer, message);
    mapped_files.count--;
    *(buffer->previous ? &buffer->previous->next : &mapped_files.first) = buffer->next;
    if (buffer->next)
        buffer->next->previous = buffer->previous;
    pthread_mutex_unlock(&mapped_files.lock);
}

/* The functions below return an error message, or null. */

static const char *read_part(FileBuffer *buffer, int descriptor, uint64_t offset, size_t size)
{
    uint8_t *data = mem_resize(nullptr, size, 1);
    buffer->bytes = (Bytes){data, size};
    for (size_t bytes_read = 0; bytes_read < size;) {
        const ssize_t count =
            pread(descriptor, data + bytes_read, size - bytes_read, (off_t)(offset + bytes_read));
        if (count <= 0)
            return count == 0 ? FILE_SHRANK_MESSAGE : strerror(errno);
        bytes_read += (size_t)count;
    }
    return nullptr;
}

static const char *map_file(FileBuffer *buffer, int descriptor, uint64_t start, size_t size)
{
    const void *data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, (off_t)start);
    if (data == MAP_FAILED) {
        if (errno == ENOMEM)
            mem_exit_out_of_memory();
        return strerror(errno);
    }
    buffer->bytes = (Bytes){data, size};
    buffer->is_mapped = true;
    register_mapping(buffer);
    return nullptr;
}

/* The file is `file_size` bytes from `start` on. */
typedef struct {
    int descriptor;
    uint64_t start, file_size;
} FileSource;

static const char *load_from_source(FileBuffer *buffer, FileSource source, uint64_t offset,
                                    uint64_t size, Bytes *part)
{
    if (source.file_size > PTRDIFF_MAX)
        return strerror(EFBIG);
    if (size == WHOLE_FILE)
        size = source.file_size;
    if (!range_fits(offset, size, source.file_size))
        return FILE_SHRANK_MESSAGE;
    const char *message =
        size <= MAX_PREAD_SIZE || mapped_files.count >= MAX_MAPPED_FILES
            ? read_part(buffer, source.descriptor, source.start + offset, (size_t)size)
            : map_file(buffer, source.descriptor, source.start, (size_t)source.file_size);
    *part = buffer->is_mapped ? (Bytes){buffer->bytes.data + offset, (size_t)size} : buffer->bytes;
    return message;
}

static const char *load_file(FileBuffer *buffer, uint64_t offset, uint64_t size, Bytes *part)
{
    const SpoolEntry *spooled = spool_find_file(buffer->path);
    if (spooled) {
        buffer->id = spooled->id;
        return load_from_source(
            buffer, (FileSource){spool_get_descriptor(), spooled->offset, spooled->size}, offset,
            size, part);
    }

    /* Opening a device can have effects, and opening a FIFO can block. */
    struct stat status;
    if (stat(buffer->path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? strerror(EISDIR) : "not a regular file";
    const int descriptor = open(buffer->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return strerror(errno);
    buffer->id = file_id_from_stat(&status);
    buffer->mtime = status.st_mtim;
    const char *message = load_from_source(
        buffer, (FileSource){descriptor, 0, (uint64_t)status.st_size}, offset, size, part);
    close(descriptor);
    return message;
}

FileBuffer *file_buffer_open_part(const char *path, uint64_t offset, uint64_t size, Bytes *part,
                                  char **error)
{
    FileBuffer *buffer = mem_alloc(1, sizeof *buffer);
    buffer->path = mem_strdup(path);
    const char *message = load_file(buffer, offset, size, part);
    if (!message)
        return buffer;
    *error = mem_strdup(message);
    file_buffer_close(buffer);
    return nullptr;
}

FileBuffer *file_buffer_open(const char *path, char **error)
{
    Bytes bytes;
    return file_buffer_open_part(path, 0, WHOLE_FILE, &bytes, error);
}

FileBuffer *file_buffer_copy_bytes(Bytes bytes)
{
    uint8_t *data = mem_resize(nullptr, bytes.size, 1);
    if (bytes.size)
        memcpy(data, bytes.data, bytes.size);
    FileBuffer *buffer = mem_alloc(1, sizeof *buffer);
    buffer->bytes = (Bytes){data, bytes.size};
    return buffer;
}

void file_buffer_close(FileBuffer *buffer)
{
    if (!buffer)
        return;
    if (buffer->is_mapped) {
        unregister_mapping(buffer);
        munmap((void *)buffer->bytes.data, buffer->bytes.size);
    } else {
        free((void *)buffer->bytes.data);
    }
    free(buffer->path);
    free(buffer);
}

void file_buffer_evict_pages(const FileBuffer *buffer, Bytes part)
{
    if (!buffer->is_mapped || part.size == 0 || !contains_address(buffer, part.data) ||
        !contains_address(buffer, part.data + part.size - 1))
        return;
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const size_t offset = (size_t)(part.data - buffer->bytes.data);
    const size_t start = (offset + page_size - 1) / page_size * page_size;
    const size_t end = (offset + part.size) / page_size * page_size;
    if (start < end)
        madvise((void *)(buffer->bytes.data + start), end - start, MADV_DONTNEED);
}
