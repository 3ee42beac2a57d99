/*
 * A format-neutral unwind table for one region. A loader, such as plan_loader.h, builds it with the
 * functions below; table_check.h checks it against the states that the code gives.
 */
#pragma once

#include "flow/convention.h"
#include "flow/exception_edges.h"

#include <assert.h>

/* How an unwinder gets a value: the CFA, or the caller's value of a register. */
typedef enum {
    ROW_RULE_NONE,          /* the table has no rule */
    ROW_RULE_UNDEFINED,     /* it cannot be recovered */
    ROW_RULE_AT_CFA,        /* it is in memory at CFA + offset */
    ROW_RULE_CFA_PLUS,      /* it is CFA + offset */
    ROW_RULE_REGISTER,      /* it is in `base`; the CFA is base + offset */
    ROW_RULE_AT_EXPRESSION, /* it is in memory at the address that a DWARF expression yields */
    ROW_RULE_EXPRESSION,    /* it is what a DWARF expression yields */
} RowRuleKind;

typedef struct {
    uint8_t kind;   /* RowRuleKind */
    Register reg;   /* the register that the rule recovers; NO_REGISTER for the CFA */
    Register base;  /* for ROW_RULE_REGISTER; NO_REGISTER if the register is not tracked */
    int32_t offset; /* for an expression, the index that plan_add_expression returned */
} RowRule;

/* An entry of an unwind table, such as an FDE. */
typedef struct {
    Range code;             /* may extend beyond the region */
    SectionOffset position; /* of the entry in its section */
    uint8_t address_size;   /* this and `big_endian` give the encoding of its expressions */
    bool big_endian;
} UnwindEntry;

constexpr uint32_t NO_UNWIND_ENTRY = UINT32_MAX;

typedef enum {
    ROW_OPAQUE,    /* no entry, a signal trampoline, or rules that cannot be read */
    ROW_OUTERMOST, /* the return address is undefined, so unwinding ends here */
    ROW_FRAME,
} RowKind;

typedef struct {
    RegisterSet has_rule;     /* the registers that have a rule */
    RegisterSet dependencies; /* a verified row stays correct until one of these changes */
    uint32_t entry;           /* index into UnwindPlan.entries, or NO_UNWIND_ENTRY */
    uint32_t start;           /* offset in the region; the row ends where the next starts */
    uint32_t first_save;      /* index into UnwindPlan.saves */
    RowRule cfa;
    uint8_t save_count;
    uint8_t scratch_save_count; /* rules for scratch registers, which follow the others */
    uint8_t kind;               /* RowKind */
    bool ra_is_signed;
    uint8_t signing;       /* Signing flags, if the table specifies them */
    bool is_signal_frame;  /* its entry is marked as one */
    bool may_need_scratch; /* a rule may read a register that calls need not preserve */
    bool switches_stack;   /* the caller's stack pointer is not the CFA, as in longjmp */
} Row;

/* The zero value is ready for plan_begin. Reuses its buffers across regions. */
typedef struct {
    const Abi *abi;
    VEC(Row) rows; /* contiguous from offset 0; a sentinel row starts at UINT32_MAX */
    VEC(RowRule) saves;
    VEC(Bytes) expressions;
    Arena synthetic_expressions; /* for formats without DWARF expressions */
    VEC(UnwindEntry) entries;
    ExceptionEdges exception_edges;
    RegisterSet preserved;         /* the callee-saved registers and the return address */
    RegisterSet described_scratch; /* the scratch registers that some row has a rule for */
    bool has_table;
    bool is_valid_only_at_calls; /* at other instructions a row only describes the complete frame */
    bool has_signal_frame;
} UnwindPlan;

/*
 * To build a plan, call plan_begin. For each table entry, in address order, call plan_add_entry and
 * add its rows and call sites. Then call plan_end. Code before the first row is ROW_OPAQUE.
 */
void plan_begin(UnwindPlan *plan, const Abi *abi, CallingConvention convention);
/* Subsequent plan_draft_row calls refer to `entry`. */
void plan_add_entry(UnwindPlan *plan, UnwindEntry entry);
/* `expression` must outlive `plan`. Returns the index to store in RowRule.offset. */
int32_t plan_add_expression(UnwindPlan *plan, Bytes expression);
/* Marks the code from `start` on as having no unwind information. */
void plan_add_gap(UnwindPlan *plan, uint32_t start);
/* Like plan_add_gap, for a signal frame whose rules are not available. */
void plan_add_signal_frame(UnwindPlan *plan, uint32_t start);
void plan_end(UnwindPlan *plan);

/* Builds a plan without rows, for code that has no unwind table. */
void plan_build_empty(UnwindPlan *plan, const Abi *abi, CallingConvention convention);
void plan_deinit(UnwindPlan *plan);

/* Returns a row without rules. Rows added from the same draft share its saves. */
static inline Row plan_draft_row(const UnwindPlan *plan, RowKind kind)
{
    assert(plan->entries.count > 0);
    return (Row){.entry = (uint32_t)plan->entries.count - 1,
                 .first_save = (uint32_t)plan->saves.count,
                 .kind = (uint8_t)kind};
}

static inline bool row_rule_is_expression(RowRule rule)
{
    return rule.kind == ROW_RULE_AT_EXPRESSION || rule.kind == ROW_RULE_EXPRESSION;
}

/* Returns the registers, or STACK_BIT, on which the result of `rule` depends. */
static inline RegisterSet row_rule_get_inputs(RowRule rule)
{
    if (row_rule_is_expression(rule))
        return ~(RegisterSet)0;
    return rule.kind == ROW_RULE_REGISTER ? REGISTER_BIT(rule.base) : STACK_BIT;
}

/* Adds `save` to `draft`, which must be the latest draft. The return address rule, if any, must
 * come first. */
static inline void plan_add_save(UnwindPlan *plan, Row *draft, RowRule save)
{
    vec_push(&plan->saves, save);
    draft->has_rule |= REGISTER_BIT(save.reg);
    draft->dependencies |= row_rule_get_inputs(save);
    draft->may_need_scratch |=
        (row_rule_get_inputs(save) & abi_get_scratch_registers(plan->abi)) != 0;
    draft->save_count++;
}

/* Helper for plan_add_row and plan_add_gap. Replaces the last row if it has the same `start`. */
static inline Row *plan_append_row(UnwindPlan *plan, const Row *row, uint32_t start)
{
    if (plan->rows.count && vec_last(&plan->rows)->start == start)
        plan->rows.count--;
    vec_push(&plan->rows, *row);
    vec_last(&plan->rows)->start = start;
    return vec_last(&plan->rows);
}

/* Appends a copy of `draft` at offset `start`. The returned pointer is valid until the next row is
 * added. */
static inline Row *plan_add_row(UnwindPlan *plan, const Row *draft, uint32_t start, RowRule cfa)
{
    Row *row = plan_append_row(plan, draft, start);
    row->cfa = cfa;
    row->may_need_scratch |= (row_rule_get_inputs(cfa) & abi_get_scratch_registers(plan->abi)) != 0;
    row->dependencies |= row_rule_get_inputs(cfa) | STACK_BIT | (plan->preserved & ~row->has_rule);
    const bool is_modelled = cfa.kind == ROW_RULE_EXPRESSION ||
                             (cfa.kind == ROW_RULE_REGISTER && cfa.base != NO_REGISTER);
    if (!is_modelled && row->kind == ROW_FRAME)
        row->kind = ROW_OPAQUE;
    return row;
}

/* Returns the entry that contains `row`, or nullptr for a gap. */
static inline const UnwindEntry *plan_get_entry(const UnwindPlan *plan, const Row *row)
{
    return row->entry == NO_UNWIND_ENTRY ? nullptr : &plan->entries.items[row->entry];
}

/* Returns the index of the row that contains `offset`. Tries `hint` and `hint + 1` first. */
static inline uint32_t plan_find_row(const UnwindPlan *plan, uint32_t offset, uint32_t hint)
{
    const Row *rows = plan->rows.items;
    if (rows[hint].start <= offset && offset < rows[hint + 1].start)
        return hint;
    if (rows[hint + 1].start <= offset && offset < rows[hint + 2].start)
        return hint + 1;
    uint32_t low = 0;
    for (uint32_t count = (uint32_t)plan->rows.count; count > 1; count -= count / 2)
        low += rows[low + count / 2].start <= offset ? count / 2 : 0;
    return low;
}

/* Returns the first row of the function that starts at `offset`, which `row` contains. That is the
 * next row if the unwind entry starts a few bytes late, for example after an endbr64. */
uint32_t plan_find_first_declared_row(const UnwindPlan *plan, uint32_t row, uint32_t offset);

/* Maps a DWARF column to a Register, or to NO_REGISTER if the architecture does not track it. */
Register abi_find_register(const Abi *abi, uint64_t column);
