/* Internals of FrameAnalysis. entry_states.c and hypotheses.c seed states, solver.c propagates
 * them, and joins.c merges them. */
#pragma once

#include "../calls/callee_cleanup.h"
#include "flow/analysis.h"
#include "worklist.h"

typedef enum : uint8_t {
    EXIT_OTHER,
    EXIT_BALANCED,     /* returns with the entry stack pointer */
    EXIT_UNBALANCED,   /* returns with a stack pointer that is known to differ */
    EXIT_INVALID,      /* its last instruction cannot be decoded */
    EXIT_TAIL_JUMP,    /* an indirect jump with unknown targets, without a frame */
    EXIT_UNKNOWN_JUMP, /* the same with a frame, or in a function with blocks that it may reach */
} BlockExitKind;

/* Properties of the calls in a block. */
typedef enum {
    CALLS_WITH_RECORD = 1 << 0, /* the frame pointer points to the function's frame record */
    CALLS_WITHOUT_RECORD = 1 << 1,
    CALLS_WITH_FRAME = 1 << 2,
    CALLS_ON_DYNAMIC_STACK = 1 << 3,        /* the stack pointer has no known offset from the CFA */
    CALLS_WITH_ALTERNATE_REGISTER = 1 << 4, /* the record is not that of Abi.frame_pointer */
} CallFlag;

constexpr uint32_t NO_INSTRUCTION = UINT32_MAX;

/* Analysis results for one basic block. */
typedef struct {
    RegisterSet unmodified; /* the registers that hold their entry value throughout the block */
    uint32_t frame_id;      /* StateSummary.frame_id if it is constant in the block, else 0 */
    StateId state;
    StateId exit_state;    /* only if it leaves the region, or has a successor that is not linked */
    uint32_t origin;       /* index into FrameAnalysis.origins */
    uint32_t first_source; /* the predecessor that provided the first state, or NO_BLOCK */
    uint32_t rejected_source;       /* a predecessor whose edge is never taken; survives restarts */
    uint32_t frame_pointer_clobber; /* index of the first such instruction, or NO_INSTRUCTION */
    uint8_t call_flags;             /* CallFlag bits */
    BlockExitKind exit;
    bool is_queued;
    bool is_first_edge_weak;
    bool has_stack_mismatch;       /* paths with different stack depths meet, and are not merged */
    bool merges_stack_depths;      /* they are merged, since the code has a frame pointer */
    bool has_varying_depth;        /* that, or a loop changes the stack pointer */
    bool has_dropped_edge;         /* a weak edge into it contradicts its state */
    bool has_conditional_epilogue; /* see is_conditional_epilogue */
} BlockInfo;

/* Whether `instruction` is part of a conditional epilogue: a no-op on the analyzed path, but it
 * changes the frame on the path that returns. */
static inline bool is_conditional_epilogue(const Instruction *instruction)
{
    return instruction->flow == FLOW_PADDING && instruction->operations[0].kind == OP_UNMODELLED;
}

/* A block whose state is not derived from a predecessor, and the evidence for that state. */
typedef struct {
    uint32_t block;
    OriginKind kind;
    bool is_confirmed; /* a path from it returns, or joins other code, at the right stack depth */
    bool is_refuted;   /* a path does so at another depth */
    /* Set by table checks, and read only by origin_is_trusted. They never affect a state. */
    bool matches_row, contradicts_row;
    bool is_doubted; /* a row contradicts it, and its confirmation rests on an inferred cleanup */
} StateOrigin;

/* A state that reaches `block`, but that the block's own state does not represent. */
typedef struct {
    uint32_t block;
    uint32_t origin;
    StateId state;
    bool is_feasible; /* the path can run, so the rows must be correct for it too */
} SideEntry;

/* A weak edge that is applied once no other path to `block` is left. */
typedef struct {
    uint32_t block, source, origin;
    StateId state;
} DeferredEdge;

/* The joined state of the jumps through one table. */
typedef struct {
    StateId state;
    uint32_t origin;
} TableState;

struct FrameAnalysis {
    const Disassembly *disassembly;
    AnalysisInput input;
    ExecutionContext context;
    Cfg cfg;
    CalleeCleanups cleanups;
    bool has_inferred_cleanup;
    VEC(BlockInfo) block_info; /* one for each block */
    VEC(StateOrigin) origins;  /* the first is ORIGIN_PROVEN */
    VEC(SideEntry) side_entries;

    Worklist worklist;
    VEC(DeferredEdge) deferred_edges;
    VEC(TableState) table_states; /* indexed by JumpTable.first_target */
    StatePool pool;
    AbstractState state; /* the current state */
    StateId state_id;    /* the id under which `state` was last saved or loaded; avoids copies */
    uint32_t origin;     /* of `state` */
    AbstractState other_state; /* the other operand of a join */

    /* While an origin is on trial, its states are not merged into those of other origins. */
    bool is_trial;
    IndexVector trial_blocks; /* the blocks that got their state in the trial */

    int32_t popped_bytes;         /* by the last callee that was executed */
    uint32_t call_flags_frame_id; /* the frame for which `call_flags` is cached, or 0 */
    unsigned call_flags;
    /* The last callee, in any run, with the name of an entry hook; or 0. */
    uint64_t cached_entry_hook;

    int64_t budget; /* instructions that may still be interpreted; if negative, nothing is proven */
    bool is_millicode;        /* see disassembly_is_millicode */
    bool prefers_later_edges; /* where stack depths differ, the first edge is the infeasible one */
    bool must_restart;        /* an edge was rejected, so the states after it are invalid */
};

/*
 * Whether a row that contradicts a state from `origin` is wrong. That holds also for an assumed
 * state if the row at the origin agrees with it, since the table then contradicts itself.
 */
static inline bool origin_is_trusted(const StateOrigin *origin)
{
    if (origin->kind == ORIGIN_PROVEN || origin->kind == ORIGIN_RESUMPTION)
        return origin->kind == ORIGIN_PROVEN;
    return origin->matches_row ||
           (!origin->is_refuted &&
            ((origin->is_confirmed && !origin->is_doubted) || !origin->contradicts_row));
}

static inline bool block_is_proven(const FrameAnalysis *analysis, const BlockInfo *info)
{
    return analysis->budget >= 0 && info->state != NO_STATE &&
           origin_is_trusted(&analysis->origins.items[info->origin]);
}

/* Returns the bytes that the callee pops, if `call` is made in analysis->state. */
int32_t analysis_get_popped_bytes(const FrameAnalysis *analysis, const Instruction *call);

/* Loads the saved state `id` into analysis->state. */
void analysis_load_state(FrameAnalysis *analysis, StateId id);
StateId analysis_save_state(FrameAnalysis *analysis);

/* Must be called after analysis->state is set by anything but analysis_load_state. */
static inline void analysis_invalidate_state_id(FrameAnalysis *analysis)
{
    analysis->state_id = NO_STATE;
}

/* A weak edge may never be taken, so it is dropped if it contradicts another path. */
typedef enum {
    EDGE_STRONG,
    EDGE_WEAK,
    EDGE_WEAK_DEFERRED, /* and it provides the first state only if no other path does */
} EdgeKind;

/* Propagates analysis->state to `block`. `source` is the predecessor, or NO_BLOCK. */
void analysis_propagate(FrameAnalysis *analysis, uint32_t block, uint32_t source, EdgeKind kind);
/* Records analysis->state as a SideEntry of `block`. */
void analysis_add_side_entry(FrameAnalysis *analysis, uint32_t block, bool is_feasible);
/* Iterates to a fixed point. Returns false if the run must restart or the budget is exhausted. */
bool analysis_solve(FrameAnalysis *analysis);

/* Applies to analysis->state what happens before the first instruction of `block`. */
void analysis_enter_block(FrameAnalysis *analysis, const BasicBlock *block);
/* Applies `instruction`, and for a call the callee, to analysis->state. Returns the extra cost. */
unsigned analysis_execute(FrameAnalysis *analysis, const Instruction *instruction);
/* Interprets `block` from its saved state and calls `visit`, without propagating the result. */
void analysis_replay_block(FrameAnalysis *analysis, uint32_t index, InstructionVisitor *visit,
                           void *context);
/* Sets `order` to the indexes of all blocks, in address order. */
void analysis_sort_blocks(const FrameAnalysis *analysis, IndexVector *order);

/* Returns the first call or instruction that may change the state, or that is at or after
 * `end_offset`; at most `limit`. */
static inline const Instruction *skip_irrelevant_instructions(const FrameAnalysis *analysis,
                                                              const Instruction *instruction,
                                                              const Instruction *limit,
                                                              uint32_t end_offset)
{
    while (instruction < limit && instruction->flow != FLOW_CALL &&
           (end_offset == UINT32_MAX || instruction->offset < end_offset) &&
           !state_is_affected(&analysis->state, instruction, &analysis->context))
        instruction++;
    return instruction;
}
