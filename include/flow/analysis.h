/*
 * Abstract interpreter for one region: derives the state at each instruction from the code alone.
 * It reads no unwind row. The work per instruction is bounded by a constant.
 *
 * docs/interpreter.md explains states, origins and inter-region edges with an example.
 */
#pragma once

#include "flow/cfg.h"
#include "flow/region_edges.h"

typedef struct FrameAnalysis FrameAnalysis;

/* Never returns nullptr. The result reuses its buffers across regions, and is not thread-safe. */
[[nodiscard]] FrameAnalysis *analysis_new(void);
void analysis_free(FrameAnalysis *analysis);

/* What other code shows about the start of a region. */
typedef enum : uint8_t {
    ENTRY_UNKNOWN, /* it is assumed to be called */
    ENTRY_CALLED,
    ENTRY_FRAGMENT, /* it continues the frame of another region, as `f.cold` does */
} EntryKind;

typedef struct {
    CallingConvention convention;
    const ExceptionEdges *exception_edges; /* may be null */
    RegionEdgeSpan incoming_edges;
    RegisterSet extra_registers; /* scratch registers whose entry values are tracked too */
    EntryKind entry;
    /* Read the summary of every callee, and retry if the code contradicts itself. Otherwise a call
     * is assumed to return and to pop nothing wherever the other paths allow it. */
    bool is_exhaustive;
    bool inlines_subroutines; /* a call into the function's own body continues its frame */
    /* Of two strong edges with different stack depths, the later one is followed by default. */
    bool prefers_later_edges;
    bool infers_no_cleanup; /* a callee with unknown code pops nothing */
} AnalysisInput;

/* Discards the previous run. What the arguments point to must stay valid during the queries. */
void analysis_run(FrameAnalysis *analysis, const Disassembly *disassembly,
                  const AnalysisInput *input);

/* Whether the code returns with the stack pointer of its entry, and never with another. */
bool analysis_has_balanced_returns(const FrameAnalysis *analysis);

/* The same, unless a cleanup was inferred: that can balance a return from any entry state. */
bool analysis_confirms_entry(const FrameAnalysis *analysis);
/* Whether a jump with a frame to the region's start was taken for a call, and so not checked. */
bool analysis_assumes_explicit_call(const FrameAnalysis *analysis);

/* Appends to `edges` the jumps into other functions, except tail calls, with copies of their
 * states. Appends those to imports and retpolines to `unchecked`, which may be null. */
void analysis_add_outgoing_edges(FrameAnalysis *analysis, RegionEdgeSet *edges,
                                 UncheckedExits *unchecked);

/* An instruction and the state before it. For a call, the state on entry to the callee. */
typedef struct {
    const Instruction *instruction;
    const AbstractState *state;
    uint64_t address;
} InstructionState;

/* `step` and the data it points to are valid only during the callback. */
typedef void InstructionVisitor(void *context, const InstructionState *step);

/* Visits every instruction that has a state, except padding. */
void analysis_visit_all(FrameAnalysis *analysis, InstructionVisitor *visit, void *context);
