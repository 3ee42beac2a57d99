/* What unwinding all samples of a profile yields: plain data that outlives the reader. */
#pragma once

#include "process/stack.h"
#include "profile/reader.h"

/* A function or, where no symbol is known, all such code of one module. */
typedef struct {
    const char *module_path; /* null outside any module */
    const char *symbol;      /* or null */
    const char *name;        /* `symbol`, demangled; or null */
} ProfileFunction;

typedef struct {
    uint32_t function_index; /* in ProfileSummary.functions */
    bool is_repaired;        /* an unwinder that obeys the tables does not find this frame */
} ProfileFrame;

typedef struct {
    const ProfileFrame *frames; /* innermost first; at least one */
    size_t frame_count;
    uint64_t sample_count;
} ProfileStack;

/* How a function makes a frame-pointer callchain wrong. */
typedef enum {
    CALLCHAIN_ERROR_NONE,
    CALLCHAIN_ERROR_SKIPS_CALLER,  /* it has no frame record there, so its caller is omitted */
    CALLCHAIN_ERROR_LOSES_CALLERS, /* it uses the frame pointer register for other values */
    CALLCHAIN_ERROR_COUNT,
} CallchainError;

/* The samples whose stacks first break in one function, for one cause. */
typedef struct {
    uint32_t function_index;
    uint64_t address; /* of one such frame: as nm prints it or, without a module, at run time */
    uint64_t unnamed_function_start; /* tells a module's functions without symbols apart; else 0 */
    UnwindError unwind_error;        /* exactly one of these two is set */
    CallchainError callchain_error;
    bool is_runtime_stub; /* toolchains ship this code without an FDE */
    uint64_t sample_count, repaired_count;
} ProfileBreak;

typedef struct {
    uint64_t address; /* as nm prints it */
    uint64_t sample_count;
} BreakAddress;

/* The addresses at which the unwind tables of one module break stacks. */
typedef struct {
    const char *path;
    const char *build_id;        /* or null */
    VEC(BreakAddress) addresses; /* sorted */
} ModuleBreaks;

typedef struct {
    /* Of the samples with a user stack. The repaired ones are among the broken ones. */
    uint64_t sample_count, broken_count, repaired_count, truncated_count;
    uint64_t stackless_count;     /* other samples: of kernel threads, or recorded without stacks */
    uint32_t recorded_stack_size; /* the largest that was requested; 0 for frame pointers */
    uint64_t required_stack_size; /* would have been enough for the truncated ones; 0 if unknown */
    VEC(ProfileFunction) functions;
    VEC(ProfileStack) stacks; /* distinct, in any order */
    VEC(ProfileBreak) breaks; /* the largest `sample_count` first */
    VEC(ModuleBreaks) module_breaks;
    /* For each of the reader's modules, the number of samples with a frame in it. */
    VEC(uint64_t) module_sample_counts;
    Arena arena;
} ProfileSummary;

/* Reads and unwinds all samples of `reader`. */
void profile_summarize(ProfileReader *reader, ProfileSummary *summary);
void profile_summary_deinit(ProfileSummary *summary);
