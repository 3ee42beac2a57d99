/* Callees that pop their arguments: struct return and stdcall on i386, and LLVM's tailcc. */
#pragma once

#include "flow/cfg.h"

/* How to find the byte count for a callee whose code is not available. */
typedef enum {
    CLEANUP_NONE,
    CLEANUP_BY_ALIGNMENT,    /* the stack is aligned again at the next such call, or at a return */
    CLEANUP_BY_REALLOCATION, /* the caller reallocates the bytes directly after the call */
    CLEANUP_INFERENCE_COUNT,
} CleanupInference;

typedef struct {
    uint64_t offset; /* of the call */
    int32_t popped_bytes;
    bool requires_alignment; /* the count holds only if the stack is aligned at the call */
} CalleeCleanup;

typedef VEC(CalleeCleanup) CalleeCleanups;

/* A compiler may omit the stack alignment only for a callee that reaches no unknown code. */
bool call_requires_alignment(const Disassembly *disassembly, const Instruction *call);

/*
 * Sets `cleanups` to the calls that pop bytes, sorted by offset. Returns true if `inference` gave
 * one of them. A wrong count unbalances the returns and joins after it, so the solver validates it.
 */
bool find_callee_cleanups(const Cfg *cfg, const Disassembly *disassembly,
                          CleanupInference inference, CalleeCleanups *cleanups);
