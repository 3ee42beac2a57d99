/* The samples of a perf.data file, each with the address space that its process had then. */
#pragma once

#include "process/modules.h"

/* The executable mappings of one process. Each vector is sorted by address, and disjoint. */
typedef struct {
    typeof((Target){}.segments) segments;         /* all of them, anonymous ones included */
    typeof((Target){}.mappings) file_mappings;    /* those with a path */
    typeof((Modules){}.mappings) module_mappings; /* those of an ELF file or the vDSO */
    uint64_t interpreter_address;                 /* in the dynamic loader's code, or 0 */
    uint64_t version; /* equal versions imply equal contents, also between processes */
} AddressSpace;

/* Its pointers are valid until the next call of profile_read_sample. */
typedef struct {
    uint32_t pid, tid;
    const char *command; /* the thread's name, or null */
    const AddressSpace *address_space;

    /* Of the user code: a 32-bit process differs from its 64-bit kernel. */
    const Arch *arch; /* it has a CoreAbi */
    uint16_t machine; /* e_machine */
    uint8_t address_size;
    bool big_endian;

    uint64_t ip;    /* PERF_SAMPLE_IP, or 0 */
    bool is_kernel; /* `ip` is not in user code */

    bool has_registers; /* PERF_SAMPLE_REGS_USER with the pc and the stack pointer */
    Registers registers;
    Bytes stack; /* the dyn_size bytes of PERF_SAMPLE_STACK_USER, from the stack pointer up */
    /* The size that was requested, or 0 without PERF_SAMPLE_STACK_USER. If `stack` is smaller, the
     * kernel reached memory that it could not read. */
    uint32_t requested_stack_size;

    /* The PERF_CONTEXT_USER part of PERF_SAMPLE_CALLCHAIN: the pc, then return addresses. */
    bool has_callchain; /* the event records that part; it is empty for a kernel thread */
    const uint64_t *callchain;
    size_t callchain_length;
    bool is_callchain_truncated; /* it has as many entries as the kernel records at most */
} ProfileSample;

typedef struct ProfileReader ProfileReader;

/* `inputs` must outlive the reader. On failure returns null, with a malloc'ed message in `*error`.
 */
[[nodiscard]] ProfileReader *profile_open(const char *path, const InputList *inputs,
                                          const SearchOptions *search, char **error);
void profile_close(ProfileReader *reader); /* `reader` may be null */

/* Returns the next sample in time order, or null after the last one. */
const ProfileSample *profile_read_sample(ProfileReader *reader);

/* The modules of all processes, which ModuleMapping.module_index refers to. profile_read_sample
 * appends to `list`, so indexes and binaries are stable and Module pointers are not. Every module
 * has its `binary` or an `error_message`. The caller may point `target` and `mappings` at its own
 * view of a sample: the reader neither reads nor frees them. */
Modules *profile_get_modules(ProfileReader *reader);

/* Returns the first reason why a part of the file could not be read, or null. */
const char *profile_get_error(const ProfileReader *reader);

/* The number of samples that the kernel dropped, from PERF_RECORD_LOST and _LOST_SAMPLES. */
uint64_t profile_get_lost_count(const ProfileReader *reader);
