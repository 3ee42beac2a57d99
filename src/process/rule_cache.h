/* The outcome of unwinding at an address, in a form that is quick to apply to another stack. */
#pragma once

#include "step.h"

constexpr int MAX_REGISTER_RULES = 24;

typedef struct {
    uint8_t column;
    bool is_saved; /* at the CFA plus `offset`; otherwise the caller's value is unknown */
    int32_t offset;
} RegisterRule;

/* The CFA is a register plus an offset. Registers without a rule keep their values. */
typedef struct {
    uint8_t cfa_column, return_column, register_count;
    int32_t cfa_offset, stack_pointer_offset; /* the latter is relative to the CFA */
    /* The return address is saved at the CFA plus `return_offset`, or is in `return_column`. */
    bool is_return_saved;
    int32_t return_offset;
    RegisterRule registers[MAX_REGISTER_RULES];
} StepRule;

struct RuleCacheEntry {
    uint64_t address; /* at link time */
    size_t module_index;
    bool is_used, is_return_address;
    bool is_valid_return; /* a caller may return to the address after this one */
    bool has_rule;
    FrameOrigin origin; /* FOUND_IN_CODE if the address has no FDE */
    RowVerification row_verification;
    StepRule rule;
};

/* Returns a malloc'ed, empty cache of constant size. */
[[nodiscard]] RuleCacheEntry *rule_cache_new(void);

/* Returns the entry for the frame at `pc`, which may evict another one; or null if `process` has no
 * cache or `pc` is in no module. The entry is valid until the next call. */
RuleCacheEntry *rule_cache_get_entry(Process *process, uint64_t pc, bool is_return_address);

/* These return false if a StepRule cannot express the step. */
bool step_rule_from_cfi(Process *process, const Fde *fde, uint64_t address, StepRule *rule);
bool step_rule_from_state(const Process *process, const AbstractState *state, StepRule *rule);

/* Sets `step->caller`. Returns false if a register or a stack slot of `rule` is unavailable. */
bool step_rule_apply(Process *process, const Registers *registers, const StepRule *rule,
                     UnwindStep *step);
