/* Evaluates the backward slice of an indirect jump to a set of possible targets. */
#pragma once

#include "progressions.h"
#include "slicer.h"

typedef struct {
    Slicer slicer;
    VEC(Definition) pending_merges; /* a stack, shared by nested searches */
    uint32_t search_count;
    const struct MergeSearch *active_search; /* the innermost one, or nullptr */
    IndexMap search_ids;                     /* by merge: the last search that visited it */
    IndexMap base_indexes;                   /* by merge: 1 + an index into `bases` */
    VEC(Progression) bases;
    /* Whether code without predecessors is ignored. It may be a case of the jump in question. */
    bool ignores_unreached_code;
    bool has_ignored_code;
    bool finds_lower_bounds; /* else Progression.min_index is 0 */
} Evaluator;

/* Discards cached results, which new edges may have invalidated. */
void evaluator_clear_cache(Evaluator *evaluator);
void evaluator_deinit(Evaluator *evaluator);

/* Returns false unless `targets` is a non-empty set of addresses. If `target_register` is not
 * NO_REGISTER, it replaces the operand of `jump`. */
bool evaluate_jump(Evaluator *evaluator, SliceNode jump, Register target_register,
                   ValueSet *targets);

/* Reduces `value` to the width of a register. */
uint64_t truncate_to_word(const Disassembly *disassembly, uint64_t value);
