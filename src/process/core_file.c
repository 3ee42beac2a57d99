#include "process/core_file.h"

#include "base/sort.h"
#include "elf/reader.h"
#include "elf/spool.h"
#include "notes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

constexpr size_t MAX_NOTE_BYTES = 256 << 20;
constexpr size_t HEADERS_PER_READ = 256;

typedef struct {
    int descriptor;
    uint64_t offset; /* of the core in `descriptor` */
} CoreFile;

/* Reads up to `size` bytes at `offset`, and returns the number read. */
static size_t read_file(Target *target, uint64_t offset, void *buffer, size_t size)
{
    const CoreFile *file = target->source;
    if (offset >= target->size)
        return 0;
    if (size > target->size - offset)
        size = (size_t)(target->size - offset);
    size_t bytes_read = 0;
    while (bytes_read < size && !target->read_error) {
        const ssize_t count = pread(file->descriptor, (char *)buffer + bytes_read,
                                    size - bytes_read, (off_t)(file->offset + offset + bytes_read));
        if (count > 0)
            bytes_read += (size_t)count;
        else
            target->read_error = count ? strerror(errno)
                                       : "unexpected end of file: it was truncated during the read";
    }
    return bytes_read;
}

static void extend_declared_size(Target *target, uint64_t offset, uint64_t size)
{
    const uint64_t end = range_from_size(offset, size).end;
    if (size && end > target->declared_size)
        target->declared_size = end;
}

/* With PN_XNUM the count is sh_info of section 0, which Linux writes at the end of the core. */
static uint64_t count_segments(Target *target, const ElfHeader *header)
{
    if (header->fields.e_phnum != PN_XNUM)
        return header->fields.e_phnum;
    uint8_t bytes[sizeof(Elf64_Shdr)];
    Cursor cursor = cursor_create(
        (Bytes){bytes, read_file(target, header->fields.e_shoff, bytes, sizeof bytes)}, 0,
        target->big_endian);
    const uint64_t count = elf_read_section_header(&cursor, target->address_size).sh_info;
    return cursor.error ? PN_XNUM : count;
}

/* Returns false if the notes exceed MAX_NOTE_BYTES. */
static bool add_segment(Target *target, const Elf64_Phdr *header, uint64_t *note_bytes)
{
    if (header->p_type != PT_LOAD && header->p_type != PT_NOTE)
        return true;
    extend_declared_size(target, header->p_offset, header->p_filesz);
    if (header->p_type == PT_LOAD) {
        vec_push(&target->segments, {range_from_size(header->p_vaddr, header->p_memsz),
                                     header->p_offset, header->p_filesz, header->p_flags & PF_X});
        return true;
    }
    const Range present = range_intersect(range_from_size(header->p_offset, header->p_filesz),
                                          (Range){0, target->size});
    *note_bytes += range_get_size(present);
    if (*note_bytes > MAX_NOTE_BYTES)
        return false;
    const size_t size = (size_t)range_get_size(present);
    AUTO_FREE uint8_t *notes = mem_alloc(size, 1);
    core_read_notes(target, (Bytes){notes, read_file(target, present.start, notes, size)});
    return true;
}

static const char *read_segments(Target *target, const ElfHeader *header)
{
    if (header->fields.e_phentsize != header->program_header_size)
        return arena_printf(&target->arena, "malformed core dump: e_phentsize is %u, expected %u",
                            header->fields.e_phentsize, header->program_header_size);
    const uint64_t table_size = count_segments(target, header) * header->program_header_size;
    extend_declared_size(target, header->fields.e_phoff, table_size);
    extend_declared_size(
        target, header->fields.e_shoff,
        header->fields.e_shoff ? header->fields.e_shnum * header->section_header_size : 0);

    uint64_t note_bytes = 0;
    uint8_t bytes[HEADERS_PER_READ * sizeof(Elf64_Phdr)];
    const size_t batch = (size_t)HEADERS_PER_READ * header->program_header_size;
    for (uint64_t bytes_read = 0; bytes_read < table_size; bytes_read += batch) {
        const size_t requested_size =
            table_size - bytes_read < batch ? (size_t)(table_size - bytes_read) : batch;
        const size_t size =
            read_file(target, header->fields.e_phoff + bytes_read, bytes, requested_size);
        for (Cursor cursor = cursor_create((Bytes){bytes, size}, 0, target->big_endian);
             !cursor_is_done(&cursor);) {
            const Elf64_Phdr segment = elf_read_program_header(&cursor, target->address_size);
            if (!add_segment(target, &segment, &note_bytes))
                return "the PT_NOTE segments exceed the limit of 256 MiB";
        }
        if (size < requested_size)
            break;
    }
    vec_sort_by(&target->segments, memory.start);
    vec_sort_by(&target->mappings, memory.start);
    return nullptr;
}

/* open_file and load_core return an error message, or null. */
static const char *open_file(Target *target)
{
    CoreFile *file = target->source;
    const SpoolEntry *spooled = spool_find_file(target->path);
    if (spooled) {
        file->offset = spooled->offset;
        target->size = target->declared_size = spooled->size;
        file->descriptor = fcntl(spool_get_descriptor(), F_DUPFD_CLOEXEC, 0);
        return file->descriptor < 0 ? strerror(errno) : nullptr;
    }
    struct stat status;
    if (stat(target->path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "not a regular file";
    file->descriptor = open(target->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0)
        return strerror(errno);
    target->size = target->declared_size = (uint64_t)status.st_size;
    return nullptr;
}

static const char *load_core(Target *target)
{
    uint8_t bytes[sizeof(Elf64_Ehdr)];
    const size_t size = read_file(target, 0, bytes, sizeof bytes);
    if (size < sizeof bytes)
        return target->read_error ? target->read_error
                                  : "truncated core dump: the ELF header is incomplete";
    ElfHeader header;
    if (!elf_read_header((Bytes){bytes, size}, &header))
        return arena_printf(&target->arena,
                            "malformed core dump: invalid e_ident: EI_CLASS %u, EI_DATA %u",
                            bytes[EI_CLASS], bytes[EI_DATA]);
    target->machine = header.fields.e_machine;
    target->address_size = header.address_size;
    target->big_endian = header.big_endian;
    target->arch = arch_find(target->machine, target->address_size);
    if (!target->arch->core)
        return arena_printf(&target->arena,
                            "cannot unwind a core dump of this architecture (%s): check the "
                            "executable and its libraries instead",
                            target->arch->name);
    target->code_address_mask = target->arch->core->code_address_mask;

    const char *message = read_segments(target, &header);
    if (!message && target->threads.count == 0 && target->declared_size == target->size)
        message = "malformed core dump: no NT_PRSTATUS note with the registers of a thread";
    return target->read_error ? target->read_error : message;
}

/* Returns the file range that holds the memory from `address` to the end of its segment. */
static Range get_file_range(const Target *target, uint64_t address)
{
    const TargetSegment *segment = target_find_segment(target, address);
    if (!segment)
        return (Range){};
    const uint64_t size = segment->file_size < range_get_size(segment->memory)
                              ? segment->file_size
                              : range_get_size(segment->memory);
    return (Range){range_from_size(segment->file_offset, address - segment->memory.start).end,
                   range_from_size(segment->file_offset, size).end};
}

static size_t read_memory(Target *target, uint64_t address, void *buffer, size_t size)
{
    size_t bytes_read = 0;
    while (bytes_read < size) {
        const Range stored = get_file_range(target, address + bytes_read);
        const size_t requested_size = range_get_size(stored) < size - bytes_read
                                          ? (size_t)range_get_size(stored)
                                          : size - bytes_read;
        const size_t count =
            read_file(target, stored.start, (char *)buffer + bytes_read, requested_size);
        if (count == 0)
            break;
        bytes_read += count;
    }
    return bytes_read;
}

static bool is_address_truncated(const Target *target, uint64_t address)
{
    const Range stored = get_file_range(target, address);
    return !range_is_empty(stored) &&
           range_from_size(stored.start, target->address_size).end > target->size;
}

static void close_file(Target *target)
{
    CoreFile *file = target->source;
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file);
}

Target *core_open(const char *path, char **error)
{
    static const TargetCallbacks callbacks = {read_memory, is_address_truncated, close_file};
    CoreFile *file = mem_alloc(1, sizeof *file);
    file->descriptor = -1;
    Target *target = target_new(path, &callbacks, file);
    const char *message = open_file(target);
    message = message ? message : load_core(target);
    if (!message)
        return target;
    *error = mem_strdup(message);
    target_close(target);
    return nullptr;
}
