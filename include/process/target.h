/* The memory, threads and mappings of a Linux process, whatever recorded them. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/cursor.h"
#include "base/range.h"

#include <assert.h>
#include <sys/stat.h>

constexpr int TARGET_REGISTER_COUNT = 66; /* ppc64's link register is the last */

/* The general registers, by their DWARF numbers. */
typedef struct {
    uint64_t values[TARGET_REGISTER_COUNT];
    bool known[TARGET_REGISTER_COUNT];
    uint64_t pc;
} Registers;

static inline bool register_is_known(const Registers *registers, uint64_t number)
{
    return number < TARGET_REGISTER_COUNT && registers->known[number];
}

static inline void register_set(Registers *registers, unsigned number, uint64_t value)
{
    assert(number < TARGET_REGISTER_COUNT);
    registers->values[number] = value;
    registers->known[number] = true;
}

static inline void register_invalidate(Registers *registers, unsigned number)
{
    assert(number < TARGET_REGISTER_COUNT);
    registers->known[number] = false;
}

/* Stores one word of a SavedRegisters. `column` may be COLUMN_PC or COLUMN_NONE. */
static inline void register_restore(Registers *registers, uint8_t column, uint64_t value)
{
    if (column == COLUMN_PC)
        registers->pc = value;
    else if (column != COLUMN_NONE)
        register_set(registers, column, value);
}

typedef struct {
    uint32_t tid;
    uint64_t blocked_signals; /* bit 0 is signal 1. Only the kernel writes it */
    Registers registers;
    /* A running process's thread that was not stopped: only the pc and stack pointer are known. */
    bool has_partial_registers;
} TargetThread;

typedef struct {
    Range memory;
    uint64_t file_offset, file_size; /* a core's p_offset and p_filesz, unchecked */
    bool is_executable;
} TargetSegment;

typedef struct {
    Range memory;
    uint64_t file_offset;
    const char *path;
    bool is_deleted;
    uint64_t inode; /* known only for a running process */
} FileMapping;

/* AT_PHDR, AT_ENTRY, AT_BASE, AT_SYSINFO_EHDR and AT_EXECFN. Each is 0 if unknown. */
typedef struct {
    uint64_t program_headers, entry, interpreter, vdso, execfn;
} AuxVector;

typedef struct Target Target;

/* Reads memory on demand, so that a large target is cheap to open. */
typedef struct {
    /* Copies up to `size` bytes at `address`, and returns the number copied. */
    size_t (*read_memory)(Target *target, uint64_t address, void *buffer, size_t size);
    /* Whether the word at `address` is missing because the recording ends before it. */
    bool (*is_address_truncated)(const Target *target, uint64_t address);
    void (*close)(Target *target); /* frees Target.source */
} TargetCallbacks;

struct Target {
    const TargetCallbacks *callbacks;
    void *source; /* private to `callbacks` */
    const char *path;
    uint16_t machine; /* e_machine */
    const Arch *arch; /* it has a CoreAbi */
    uint8_t address_size;
    bool big_endian;
    uint64_t size, declared_size; /* the latter is larger if the core is truncated */
    VEC(TargetSegment) segments;  /* sorted by address, as is `mappings` */
    VEC(FileMapping) mappings;
    VEC(TargetThread) threads; /* the first one received the signal */
    AuxVector auxv;
    const char *command; /* argv[0], possibly truncated; or null */
    uint32_t pid;        /* 0 if unknown */
    uint32_t uid;
    bool has_uid;

    const char *proc_directory; /* of a running process, such as /proc/1570; otherwise null */
    uint32_t namespace_pid;     /* of a running process, in its own PID namespace */

    int signal;          /* 0 if there was none */
    bool is_fault;       /* a hardware fault at `fault_address` raised the signal */
    bool is_sent;        /* a process sent the signal */
    uint32_t sender_pid; /* 0 if the sender is outside the PID namespace */
    uint64_t fault_address;
    uint64_t code_address_mask; /* clears what pointer authentication adds */

    const char *read_error; /* the first I/O error; truncation of the core is not one */
    Arena arena;
};

/* Whether si_addr is a fault address for this `signal` and si_code. */
bool signal_has_address(int signal, int code);

/* Returns an empty target that owns `source`. */
Target *target_new(const char *path, const TargetCallbacks *callbacks, void *source);
void target_close(Target *target); /* `target` may be null */

/* Appends `mapping` with a copy of its path, without the suffix " (deleted)". */
void target_add_mapping(Target *target, FileMapping mapping);

/* These return null if nothing contains `address`. */
const TargetSegment *target_find_segment(const Target *target, uint64_t address);
const FileMapping *target_find_mapping(const Target *target, uint64_t address);

/* Copies up to `size` bytes of dumped memory at `address`, and returns the number copied. */
size_t target_read_memory(Target *target, uint64_t address, void *buffer, size_t size);
/* Reads an integer of `size` (1 to 8) bytes, in the core's byte order. */
bool target_read_uint(Target *target, uint64_t address, unsigned size, uint64_t *number);
/* Returns the string at `address`, or null if it is empty or exceeds PATH_MAX. `target` owns it. */
const char *target_read_path(Target *target, uint64_t address);

typedef enum {
    MEMORY_ABSENT,
    MEMORY_EQUALS,
    MEMORY_DIFFERS,
} MemoryMatch;

/* Compares the memory at `address` with `bytes`. MEMORY_ABSENT unless all of it was dumped. */
MemoryMatch target_compare_memory(Target *target, uint64_t address, Bytes bytes);

/* See TargetCallbacks. */
bool target_is_address_truncated(const Target *target, uint64_t address);
