/* Per-architecture layouts for reading Linux core dumps and unwinding their stacks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Registers are identified by DWARF number. These two values have no DWARF equivalent. */
constexpr int COLUMN_PC = 254;
constexpr int COLUMN_NONE = 255;

/* Consecutive words in which the kernel saves registers. */
typedef struct {
    uint16_t offset; /* of the first word */
    uint8_t count;
    const uint8_t *columns; /* the DWARF number of each word */
} SavedRegisters;

/* Matches at an address if the `size` bytes at `offset` from it, masked, are `value`. */
typedef struct {
    int8_t offset;
    uint8_t size; /* 1 to 8, read as a number in the byte order of code */
    uint64_t mask, value;
} CodePattern;

typedef struct {
    const CodePattern *items;
    size_t count;
} CodePatterns;

/* A signal return trampoline and the register context that it restores. */
typedef struct {
    CodePatterns trampoline; /* all of them match at its start */
    SavedRegisters context;  /* from the trampoline's stack pointer */
} SignalFrame;

/* A CPU exception and the signal that Linux sends for it. */
typedef struct {
    uint8_t number, signal;
    bool has_address;
} CpuTrap;

/* The fields that identify the signal in a 64-bit signal frame. Offsets are from the trampoline's
 * stack pointer. */
typedef struct {
    uint16_t siginfo_offset, sigmask_offset; /* siginfo_t and uc_sigmask */
    uint16_t flags_offset, trap_offset, fault_address_offset;
    /* Set in the flags register after a fault, when the trap number is valid; or 0. */
    uint32_t fault_flag;
    struct {
        const CpuTrap *items;
        size_t count;
    } traps;
} SignalFrameLayout;

typedef struct {
    uint8_t word_size;     /* of a saved register, which in x32 is more than that of an address */
    bool has_packed_int64; /* 64-bit structure members are aligned to only 4 bytes */
    uint8_t stack_pointer;
    uint8_t frame_pointer;  /* points at a record: the caller's value, then the return address */
    uint8_t link_register;  /* COLUMN_NONE where a call pushes the return address */
    uint8_t pc_column;      /* how CFI names the program counter, or COLUMN_NONE */
    bool record_ends_frame; /* so the caller's stack pointer is just above the frame record */
    int8_t record_offset;   /* of the frame record, relative to the frame pointer */
    /* Offset of the return address in the caller's record, or 0. */
    uint8_t back_chain_return_offset;
    uint8_t cfa_sp_offset; /* CFA minus the caller's stack pointer */

    uint64_t code_address_mask; /* clears what pointer authentication adds */
    uint32_t code_mask_note;    /* type of the note with the per-process mask, or 0 */

    SavedRegisters thread_status;  /* in an NT_PRSTATUS note */
    SavedRegisters float_status;   /* in NT_FPREGSET, if code spills general registers to these */
    SavedRegisters perf_registers; /* by their bits in sample_regs_user: see asm/perf_regs.h */
    struct {
        const SignalFrame *items;
        size_t count;
    } signal_frames;
    /* One stable layout, against which a trampoline's CFI is checked. */
    bool has_fixed_signal_frame;
    CodePatterns call_patterns;             /* one of them matches at a return address */
    const SignalFrameLayout *signal_layout; /* or nullptr */
} CoreAbi;

/* What the kernel that `uname -m` names can run. */
typedef struct {
    const char *name_pattern;     /* for fnmatch */
    uint16_t machine, machine_32; /* e_machine of its native and of its 32-bit processes */
    uint8_t address_size;
} KernelMachine;

/* Returns null if the stacks of that kernel's processes cannot be unwound. */
const KernelMachine *arch_find_kernel_machine(const char *name);
