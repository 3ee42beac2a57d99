/* The rules for core dumps, and the symbolization of their stack frames. */
#pragma once

#include "process/signals.h"
#include "process/stack.h"
#include "rules/lint.h"

constexpr size_t NO_MODULE = SIZE_MAX;

/* What prevents a frame from being resolved to a function, a line and a source file. */
typedef enum {
    MISSING_NOTHING,
    MISSING_SOURCE_FILE,
    MISSING_LINE,
    MISSING_FUNCTION_DEBUG_INFO,
    MISSING_MODULE_DEBUG_INFO,
    MISSING_MODULE_FILE,
    MISSING_ELF,    /* the code is mapped from a file of another format, such as PE */
    MISSING_MODULE, /* JIT-compiled code without a JIT object */
    MISSING_CODE,   /* the address is not in executable memory */
    MISSING_INFO_COUNT,
} MissingInfo;

typedef struct {
    const char *symbol;         /* may be null */
    const char *demangled_name; /* demangled */
    SourceLine source;
} CoreFunction;

/* The PC of one or more frames. Each PC is symbolized once, regardless of recursion depth. */
typedef struct {
    uint64_t runtime_address; /* the result of stack_frame_get_address */
    size_t module;
    const char *non_elf_path; /* the path of the mapped file, for MISSING_ELF */
    uint64_t model_address;
    uint64_t address;            /* as nm prints it */
    const char *address_section; /* for ET_REL: the section that `address` is relative to */
    /* The inlined calls, innermost first, then the containing function. Empty if unknown. */
    VEC(CoreFunction) functions;
    MissingInfo missing;
    bool is_stub;                /* start-up code or a signal trampoline; no line is expected */
    bool is_embedded;            /* the module is an ELF image embedded in another file */
    bool is_jit_code;            /* a reliably unwound frame shows that this is JIT-compiled code */
    RowVerification row_status;  /* the worst result among the frames at this PC */
    bool has_wrong_cfi;          /* cfi-wrong-at-call was reported for this instruction */
    bool has_line_past_eof;      /* a line number exceeds the length of the source file on disk */
    bool has_out_of_scope_lines; /* line-outside-scope was reported for the function */
    /* The findings that apply, one per rule: indexes into the module's report, or the core's. */
    VEC(size_t) findings;
} SymbolizedPc;

typedef struct {
    uint64_t module, model_address;
    SymbolizedPc *pc_info;
} ModulePcKey;

/* The tail calls between the frames at two PCs: a range of CoreReport.tail_call_pcs. */
typedef struct {
    uint64_t pc_pair; /* combines the indexes of the caller's and the callee's PC */
    size_t first, count;
} TailCallChain;

typedef struct {
    const SymbolizedPc *items;
    size_t count;
} TailCalls;

/* The sender of a signal. */
typedef enum {
    SENDER_NONE, /* a hardware fault or the kernel, or not recorded in the core */
    SENDER_ABORT,
    SENDER_SELF,
    SENDER_OTHER,
} SignalSender;

/* Why the process terminated. The frames belong to the first stack. */
typedef struct {
    int signal; /* 0 if there was none */
    SignalSender sender;
    uint32_t sender_pid;
    bool is_fault;
    bool is_protection_fault; /* the fault address is in mapped anonymous memory */
    uint64_t fault_address;
    const StackFrame *faulting_frame;    /* received the signal, or called abort() */
    const StackFrame *interrupted_frame; /* interrupted by `handled`; may be null */
    const StackFrame
        *panicking_frame; /* the language runtime turned its fault into a panic; may be null */
    HandledSignal handled_signal;
} CrashInfo;

/* Plain data that outlives the core. */
typedef struct {
    uint32_t pid; /* of a running process; 0 for a core */
    bool is_link_map_missing;
    CrashInfo crash;
    Stacks stacks;                       /* the thread that received the signal comes first */
    VEC(SymbolizedPc) pcs;               /* sorted by `runtime_address` */
    VEC(ModulePcKey) keys;               /* `pcs`, sorted by module and then by `model_address` */
    VEC(TailCallChain) tail_call_chains; /* by `pc_pair` */
    VEC(SymbolizedPc) tail_call_pcs;     /* the jumps; without `runtime_address` and `findings` */
    Arena text;
} CoreReport;

/* `frame` must belong to one of the stacks of `report`. Never returns null. */
const SymbolizedPc *core_get_pc_info(const CoreReport *report, const StackFrame *frame);
/* Returns the tail calls that lead from `frame` to the frame before it, innermost first. */
TailCalls core_get_tail_calls(const CoreReport *report, const StackFrame *frame);
bool core_has_frames_in_module(const CoreReport *report, size_t module);
void core_report_deinit(CoreReport *report);

/* `id` is the stable machine-readable value; `text` is the human-readable message. */
typedef struct {
    const char *id, *text;
} MessageEntry;

extern const MessageEntry unwind_error_messages[UNWIND_ERROR_COUNT];

/* Whether `error` is a limit of dwlint, which a debugger does not have. */
static inline bool unwind_error_is_own_limit(UnwindError error)
{
    return error == UNWIND_ERROR_TOO_DEEP || error == UNWIND_ERROR_NOT_STOPPED;
}

/* Describe what a debugger shows for a broken `stack`, and what dwlint recovers. */
[[nodiscard]] char *core_describe_debugger_result(const CoreReport *report, const Stack *stack);
[[nodiscard]] char *core_describe_recovery(const Stack *stack);

/* Initialises `report` with the stack of each thread. Call it before the functions below. */
void core_unwind_threads(Modules *modules, CoreReport *report);

/*
 * Fills `file`, the initialised report of `module`. Returns null if the module cannot be
 * linted. `options` is adjusted for the module and must outlive the result.
 */
[[nodiscard]] Lint *core_lint_module(Modules *modules, Module *module, bool has_frame,
                                     LintOptions *options, FileReport *file);

/*
 * Symbolizes the PCs in `module` and attaches the findings of `file`, which must be final. For
 * NO_MODULE, `file` is the report of the core itself. `lint` may be null.
 */
void core_symbolize_pcs(CoreReport *report, size_t module, Lint *lint, FileReport *file);

typedef struct TailCallCache TailCallCache;

typedef struct {
    Lint *lint; /* may be null */
    bool is_jit_object;
    TailCallCache *tail_call_cache; /* null until it is needed; free it before `lint` */
} LintedModule;

/* Finds and symbolizes the tail calls between frames. `modules` has an item for each module. */
void core_add_tail_calls(CoreReport *report, LintedModule *const *modules, size_t module_count);
void tail_call_cache_free(TailCallCache *cache); /* `cache` may be null */

/* Adds the process-wide findings to `file`, the core's report. Module PCs must be symbolized. */
void core_lint_process(const Modules *modules, const LintOptions *options, CoreReport *report,
                       FileReport *file);
