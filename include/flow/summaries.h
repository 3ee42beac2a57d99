/*
 * What a callee does, as far as its callers' frames depend on it. A function is decoded for its
 * summary at most once, on the first query. All queries are thread-safe and deterministic.
 */
#pragma once

#include "flow/disassembly.h"

/* `function_count` is the size of Program.functions. Never returns nullptr. */
[[nodiscard]] SummaryCache *summary_cache_new(size_t function_count);
void summary_cache_free(SummaryCache *cache);

typedef enum : uint8_t {
    RETURN_NEVER,
    RETURN_UNKNOWN, /* it is imported, called indirectly, or ends in such a tail call */
    RETURN_KNOWN,   /* it has a return instruction */
} ReturnKind;

typedef struct {
    ReturnKind kind;
    int32_t popped_bytes; /* of arguments; only for RETURN_KNOWN */
} CalleeReturn;

/* The effects of a callee and its transitive callees. */
typedef struct {
    RegisterSet written, stored;
    RegisterSet restored; /* the callee itself stores these before it writes them, and loads them */
    bool escapes;         /* to unknown code, such as an import */
    bool is_subroutine;   /* these are the effects of the whole function that contains it */
    bool is_incomplete;   /* some of the known code was not read */
} CalleeEffects;

/* `call` is an instruction of `caller`. */
CalleeReturn callee_get_return(const Disassembly *caller, const Instruction *call);
CalleeEffects callee_get_effects(const Disassembly *caller, const Instruction *call);

/* Returns the registers that neither the callee nor its transitive callees write. */
static inline RegisterSet callee_get_unclobbered(const Disassembly *caller, const Instruction *call)
{
    const CalleeEffects effects = callee_get_effects(caller, call);
    return effects.escapes || effects.is_incomplete ? 0 : ~effects.written;
}
