/* Tracks the frame pointer while a block is interpreted. frame_pointer_usage.c reads the results.
 */
#pragma once

#include "analysis_internal.h"

/* Covers one basic block. */
typedef struct {
    Register pointer; /* NO_REGISTER on an architecture without frame records */
    AbstractValue value;
    const Instruction *clobbering_instruction; /* the first in the block, or nullptr */
    unsigned call_flags;                       /* CallFlag bits */
} FramePointerTracker;

/* Returns CallFlag bits. `state` is the state while the callee runs. */
unsigned get_call_flags(const AbstractState *state, const ExecutionContext *context);

/* Whether the frame pointer neither has the caller's value nor points to the slot that saves it. */
bool frame_pointer_is_clobbered(const AbstractState *state, const Instruction *writer,
                                const ExecutionContext *context);

/* With a link register, Go's frame record is just below the stack pointer, so a leaf function
 * computes the address of its caller's record. */
static inline bool is_callers_record(AbstractValue pointer, const ExecutionContext *context)
{
    return context->convention.saves_fp_below_sp && !context->abi->pushed_by_call &&
           value_equals(pointer, (AbstractValue){VALUE_BASE_CFA, -context->abi->word_size});
}

static inline FramePointerTracker fp_tracker_start(const AbstractState *state, const Abi *abi)
{
    const Register pointer = abi->frame_records.count ? abi->frame_pointer : NO_REGISTER;
    return (FramePointerTracker){.pointer = pointer, .value = state_get_register(state, pointer)};
}

/* If a function's end is not known, a noreturn call may fall through into the next prologue. */
static inline bool may_start_function(AbstractValue old, AbstractValue pointer,
                                      const FrameAnalysis *analysis)
{
    const Function *function = analysis->disassembly->region->functions;
    return (function->has_inferred_end || function->is_discovered) && value_is_on_stack(old) &&
           value_equals(pointer,
                        state_get_register(&analysis->state, analysis->context.abi->stack_pointer));
}

/* To be called after each instruction that changes the state. */
static inline void fp_tracker_update(FramePointerTracker *tracker, const FrameAnalysis *analysis,
                                     const Instruction *instruction)
{
    const AbstractState *state = &analysis->state;
    if (!(state->dirty & REGISTER_BIT(tracker->pointer)) || tracker->clobbering_instruction)
        return;
    const AbstractValue value = state_get_register(state, tracker->pointer);
    if (!value_equals(value, tracker->value) &&
        !may_start_function(tracker->value, value, analysis) &&
        frame_pointer_is_clobbered(state, instruction, &analysis->context))
        tracker->clobbering_instruction = instruction;
    tracker->value = value;
}

/* Stores the results in the BlockInfo of `block`. analysis->state must be the state at the end of
 * the block. */
static inline void fp_tracker_finish(const FramePointerTracker *tracker, FrameAnalysis *analysis,
                                     uint32_t block)
{
    const Instruction *clobbering_instruction = tracker->clobbering_instruction;
    const Instruction *last =
        block_get_last(&analysis->cfg.blocks.items[block], analysis->disassembly);
    if (!clobbering_instruction && last->flow == FLOW_RETURN &&
        tracker->value.base == VALUE_BASE_CFA &&
        !state_has_frame(&analysis->state, analysis->context.abi) &&
        !is_callers_record(tracker->value, &analysis->context))
        clobbering_instruction = last;
    BlockInfo *info = &analysis->block_info.items[block];
    info->call_flags = (uint8_t)tracker->call_flags;
    info->frame_pointer_clobber =
        clobbering_instruction
            ? (uint32_t)(clobbering_instruction - analysis->disassembly->instructions.items)
            : NO_INSTRUCTION;
}
