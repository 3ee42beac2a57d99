/*
 * Where Linux saves each architecture's registers: elf_gregset_t in a core, and the frames of
 * arch/NAME/kernel/signal.c on a stack. Registers are identified by DWARF number.
 */
#include "descriptor.h"

#include <fnmatch.h>

#define LIST(array) {array, COUNT_OF(array)}
#define SAVED(offset, columns) {offset, COUNT_OF(columns), columns}
#define PATTERNS(...)                                                                              \
    {(const CodePattern[]){__VA_ARGS__},                                                           \
     sizeof((const CodePattern[]){__VA_ARGS__}) / sizeof(CodePattern)}
#define EXACT_PATTERN(offset, size, value) {offset, size, UINT64_MAX >> (64 - 8 * (size)), value}

#define PC COLUMN_PC
#define NONE COLUMN_NONE
#define FROM_1_TO_15 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define FROM_1_TO_31 FROM_1_TO_15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

constexpr int PR_REG_OFFSET_32 = 72; /* of pr_reg in the elf_prstatus of a 32-bit process */
constexpr int PR_REG_OFFSET_64 = 112;
constexpr int SIGINFO_SIZE = 128; /* sizeof(siginfo_t) */

/* x86 */

static const uint8_t x86_64_status[] = {15, 14, 13, 12, 6, 3,    11, 10,   9,    8,
                                        0,  2,  1,  4,  5, NONE, PC, NONE, NONE, 7};
static const uint8_t x86_64_context[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC};
static const uint8_t i386_status[] = {3,    1,    2,    6,    7,  5,    0,    NONE,
                                      NONE, NONE, NONE, NONE, PC, NONE, NONE, 4};
static const uint8_t i386_context[] = {NONE, NONE, NONE, NONE, 7,    6,    5, 4,
                                       3,    2,    1,    0,    NONE, NONE, PC};
static const uint8_t x86_64_perf[] = {0,    3,    2,    1,    4, 5, 6,  7,  PC, NONE, NONE, NONE,
                                      NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13,   14,   15};
static const uint8_t i386_perf[] = {0, 3, 1, 2, 6, 7, 5, 4, PC};

/* mov $number, %rax; syscall */
static const SignalFrame x86_64_signals[] = {
    {PATTERNS(EXACT_PATTERN(0, 8, 0x0f0000000fc0c748), EXACT_PATTERN(8, 1, 0x05)),
     SAVED(40, x86_64_context)}};
static const SignalFrame x32_signals[] = {
    {PATTERNS(EXACT_PATTERN(0, 8, 0x0f40000201c0c748), EXACT_PATTERN(8, 1, 0x05)),
     SAVED(24, x86_64_context)}};

/* #DE, #UD, #GP and #PF, for which Linux sends SIGFPE, SIGILL and SIGSEGV. */
static const CpuTrap x86_traps[] = {{0, 8, false}, {6, 4, false}, {13, 11, false}, {14, 11, true}};

static const SignalFrameLayout x86_64_signal_layout = {
    .siginfo_offset = 304,
    .sigmask_offset = 296,
    .flags_offset = 40 + 17 * 8,
    .trap_offset = 40 + 20 * 8,
    .fault_address_offset = 40 + 22 * 8,
    .fault_flag = 1 << 16, /* RF */
    .traps = {x86_traps, COUNT_OF(x86_traps)},
};

static const SignalFrame i386_signals[] = {
    /* pop %eax; mov $119, %eax; int $0x80 */
    {PATTERNS(EXACT_PATTERN(0, 8, 0x80cd00000077b858)), SAVED(4, i386_context)},
    /* mov $173, %eax; int $0x80. The handler's three arguments come first. */
    {PATTERNS(EXACT_PATTERN(0, 7, 0x80cd000000adb8)), SAVED(12 + SIGINFO_SIZE + 20, i386_context)},
};

/* FF /2 in each of its lengths, and E8 with a 32-bit displacement. */
static const CodePattern x86_calls[] = {
    {-2, 2, 0x38ff, 0x10ff}, {-3, 2, 0x38ff, 0x10ff}, {-4, 2, 0x38ff, 0x10ff},
    {-5, 2, 0x38ff, 0x10ff}, {-6, 2, 0x38ff, 0x10ff}, {-7, 2, 0x38ff, 0x10ff},
    {-5, 2, 0x00ff, 0x00e8},
};

#define X86_64_CORE                                                                                \
    .word_size = 8, .stack_pointer = 7, .frame_pointer = 6, .link_register = NONE,                 \
    .pc_column = 16, .record_ends_frame = true, .code_address_mask = UINT64_MAX,                   \
    .call_patterns = LIST(x86_calls), .perf_registers = SAVED(0, x86_64_perf)

const CoreAbi core_x86_64 = {X86_64_CORE, .signal_layout = &x86_64_signal_layout,
                             .thread_status = SAVED(PR_REG_OFFSET_64, x86_64_status),
                             .signal_frames = LIST(x86_64_signals), .has_fixed_signal_frame = true};
const CoreAbi core_x32 = {X86_64_CORE, .thread_status = SAVED(PR_REG_OFFSET_32, x86_64_status),
                          .signal_frames = LIST(x32_signals), .has_fixed_signal_frame = true};

const CoreAbi core_i386 = {
    .word_size = 4,
    .has_packed_int64 = true,
    .stack_pointer = 4,
    .frame_pointer = 5,
    .link_register = NONE,
    .pc_column = 8,
    .record_ends_frame = true,
    .code_address_mask = UINT32_MAX,
    .thread_status = SAVED(PR_REG_OFFSET_32, i386_status),
    .perf_registers = SAVED(0, i386_perf),
    .signal_frames = LIST(i386_signals),
    .call_patterns = LIST(x86_calls),
};

/* AArch64 */

static const uint8_t aarch64_saved[] = {0, FROM_1_TO_31, PC};

/* mov x8, #139; svc #0. The registers follow the start of the ucontext and the fault address. */
static const SignalFrame aarch64_signals[] = {{PATTERNS(EXACT_PATTERN(0, 8, 0xd4000001d2801168)),
                                               SAVED(SIGINFO_SIZE + 176 + 8, aarch64_saved)}};

static const CodePattern aarch64_calls[] = {
    {-4, 4, 0xfc000000, 0x94000000}, /* bl */
    {-4, 4, 0xfeff0000, 0xd63f0000}, /* blr, with or without authentication */
};

/* The frame starts with the siginfo and the ucontext, as on RISC-V. */
static const SignalFrameLayout siginfo_first_layout = {.siginfo_offset = 0,
                                                       .sigmask_offset = SIGINFO_SIZE + 40};

const CoreAbi core_aarch64 = {
    .signal_layout = &siginfo_first_layout,
    .word_size = 8,
    .stack_pointer = 31,
    .frame_pointer = 29,
    .link_register = 30,
    .pc_column = NONE,
    .code_address_mask = (UINT64_C(1) << 48) - 1,
    .code_mask_note = NT_ARM_PAC_MASK,
    .thread_status = SAVED(PR_REG_OFFSET_64, aarch64_saved),
    .perf_registers = SAVED(0, aarch64_saved),
    .signal_frames = LIST(aarch64_signals),
    .has_fixed_signal_frame = true,
    .call_patterns = LIST(aarch64_calls),
};

/* ARM */

static const uint8_t arm_saved[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, PC};

/* mov r7, #number; svc: in ARM code, and with either of Thumb's two moves. */
#define ARM_SIGNALS(number, offset)                                                                \
    {PATTERNS(EXACT_PATTERN(0, 4, 0xe3a07000 | (number)), {4, 4, 0xff000000, 0xef000000}),         \
     SAVED(offset, arm_saved)},                                                                    \
        {PATTERNS(EXACT_PATTERN(0, 4, 0xdf002700 | (number))), SAVED(offset, arm_saved)},          \
    {                                                                                              \
        PATTERNS(EXACT_PATTERN(0, 6, 0xdf000700f04f | (number) << 16)), SAVED(offset, arm_saved)   \
    }

static const SignalFrame arm_signals[] = {ARM_SIGNALS(119, 32),
                                          ARM_SIGNALS(173, SIGINFO_SIZE + 32)};

static const CodePattern arm_calls[] = {
    {-4, 4, 0x0f000000, 0x0b000000}, /* bl */
    {-4, 4, 0xfe000000, 0xfa000000}, /* blx to a label */
    {-4, 4, 0x0ffffff0, 0x012fff30}, /* blx to a register */
    {-4, 4, 0xc000f800, 0xc000f000}, /* Thumb's bl and blx */
    {-2, 2, 0xff87, 0x4780},         /* Thumb's blx to a register */
};

const CoreAbi core_arm = {
    .word_size = 4,
    .stack_pointer = 13,
    .frame_pointer = 11,
    .link_register = 14,
    .pc_column = 15,
    .code_address_mask = UINT32_MAX - 1, /* bit 0 selects Thumb */
    .thread_status = SAVED(PR_REG_OFFSET_32, arm_saved),
    .perf_registers = SAVED(0, arm_saved),
    .signal_frames = LIST(arm_signals),
    .call_patterns = LIST(arm_calls),
};

/* RISC-V */

static const uint8_t riscv_saved[] = {PC, FROM_1_TO_31};

/* li a7, 139; ecall */
static const SignalFrame riscv32_signals[] = {
    {PATTERNS(EXACT_PATTERN(0, 8, 0x0000007308b00893)), SAVED(SIGINFO_SIZE + 160, riscv_saved)}};
static const SignalFrame riscv64_signals[] = {
    {PATTERNS(EXACT_PATTERN(0, 8, 0x0000007308b00893)), SAVED(SIGINFO_SIZE + 176, riscv_saved)}};

static const CodePattern riscv_calls[] = {
    {-4, 4, 0x0fff, 0x00ef}, /* jal ra */
    {-4, 4, 0x7fff, 0x00e7}, /* jalr ra */
    {-2, 2, 0xf07f, 0x9002}, /* c.jalr */
    {-2, 2, 0xe003, 0x2001}, /* c.jal, which only RV32 has */
};

#define RISCV_CORE(word)                                                                           \
    .word_size = (word), .stack_pointer = 2, .frame_pointer = 8, .link_register = 1,               \
    .pc_column = NONE, .record_offset = -2 * (word), .record_ends_frame = true,                    \
    .code_address_mask = UINT64_MAX, .perf_registers = SAVED(0, riscv_saved)

const CoreAbi core_riscv32 = {RISCV_CORE(4), .thread_status = SAVED(PR_REG_OFFSET_32, riscv_saved),
                              .signal_frames = LIST(riscv32_signals),
                              .call_patterns = LIST(riscv_calls)};
const CoreAbi core_riscv64 = {RISCV_CORE(8), .signal_layout = &siginfo_first_layout,
                              .thread_status = SAVED(PR_REG_OFFSET_64, riscv_saved),
                              .signal_frames = LIST(riscv64_signals),
                              .call_patterns = {riscv_calls, COUNT_OF(riscv_calls) - 1}};

/* PowerPC */

/* The general registers, nip, msr, orig_gpr3, ctr and lr. */
static const uint8_t ppc64_saved[] = {0, FROM_1_TO_31, PC, NONE, NONE, NONE, 65};

static const SignalFrame ppc64_signals[] = {
    /* addi r1, r1, 128; li r0, 172; sc */
    {PATTERNS(EXACT_PATTERN(0, 4, 0x38210080), EXACT_PATTERN(4, 4, 0x380000ac),
              EXACT_PATTERN(8, 4, 0x44000002)),
     SAVED(128 + 232, ppc64_saved)},
    /* qemu's has no addi, and a larger frame. */
    {PATTERNS(EXACT_PATTERN(0, 4, 0x380000ac), EXACT_PATTERN(4, 4, 0x44000002)),
     SAVED(144 + 232, ppc64_saved)},
};

static const CodePattern ppc64_calls[] = {
    {-4, 4, 0xfc000001, 0x48000001}, /* bl */
    {-4, 4, 0xfc0003ff, 0x4c000021}, /* bctrl and blrl */
};

const CoreAbi core_ppc64 = {
    .word_size = 8,
    .stack_pointer = 1,
    .frame_pointer = 1,
    .link_register = 65,
    .pc_column = NONE,
    .back_chain_return_offset = 16,
    .code_address_mask = UINT64_MAX,
    .thread_status = SAVED(PR_REG_OFFSET_64, ppc64_saved),
    .perf_registers = SAVED(0, ppc64_saved),
    .signal_frames = LIST(ppc64_signals),
    .call_patterns = LIST(ppc64_calls),
};

/* IBM Z */

/* The two halves of the PSW come first. */
static const uint8_t s390x_saved[] = {NONE, PC, 0, FROM_1_TO_15};
static const uint8_t s390x_floats[] = {16, 20, 17, 21, 18, 22, 19, 23,
                                       24, 28, 25, 29, 26, 30, 27, 31};
static const uint8_t s390x_perf[] = {0,  FROM_1_TO_15, 16, 20, 17, 21, 18, 22, 19,   23,
                                     24, 28,           25, 29, 26, 30, 27, 31, NONE, PC};

/* svc 119 and svc 173. The handler's register save area comes first. */
static const SignalFrame s390x_signals[] = {
    {PATTERNS(EXACT_PATTERN(0, 2, 0x0a77)), SAVED(160 + 16, s390x_saved)},
    {PATTERNS(EXACT_PATTERN(0, 2, 0x0aad)), SAVED(160 + 8 + SIGINFO_SIZE + 40, s390x_saved)},
};

static const CodePattern s390x_calls[] = {
    {-6, 2, 0xffff, 0xc0e5}, /* brasl %r14 */
    {-4, 2, 0xffff, 0xa7e5}, /* bras %r14 */
    {-2, 2, 0xfff0, 0x0de0}, /* basr %r14 */
};

const CoreAbi core_s390x = {
    .word_size = 8,
    .stack_pointer = 15,
    .frame_pointer = 15,
    .link_register = 14,
    .pc_column = NONE,
    .cfa_sp_offset = 160,
    .back_chain_return_offset = 112,
    .code_address_mask = UINT64_MAX,
    .thread_status = SAVED(PR_REG_OFFSET_64, s390x_saved),
    .perf_registers = SAVED(0, s390x_perf),
    .float_status = SAVED(8, s390x_floats),
    .signal_frames = LIST(s390x_signals),
    .call_patterns = LIST(s390x_calls),
};

const KernelMachine *arch_find_kernel_machine(const char *name)
{
    static const KernelMachine machines[] = {
        {"x86_64", EM_X86_64, EM_386, 8},    {"i?86", EM_386, EM_386, 4},
        {"aarch64*", EM_AARCH64, EM_ARM, 8}, {"armv*", EM_ARM, EM_ARM, 4},
        {"riscv64", EM_RISCV, EM_RISCV, 8},  {"riscv32", EM_RISCV, EM_RISCV, 4},
        {"ppc64*", EM_PPC64, EM_PPC, 8},     {"s390x", EM_S390, EM_S390, 8},
    };
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (fnmatch(machines[i].name_pattern, name, 0) == 0)
            return &machines[i];
    return nullptr;
}
