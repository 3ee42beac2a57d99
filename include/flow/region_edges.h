/* Jumps between regions, such as to and from a `.cold` fragment, with the state at each jump. */
#pragma once

#include "flow/state.h"

/* Where the states of a part of the CFG come from, from the most reliable to the least. */
typedef enum : uint8_t {
    ORIGIN_PROVEN,     /* the entry of a function that is known to be called */
    ORIGIN_ENTRY,      /* a block that is assumed to be called */
    ORIGIN_JUMP,       /* a block that an indirect jump with unknown targets is assumed to reach */
    ORIGIN_RESUMPTION, /* a block that is dead, or at which a runtime resumes a call's frame */
} OriginKind;

typedef struct {
    uint64_t target; /* address of the jump target */
    uint64_t source; /* address of the jump instruction */
    uint64_t state_hash;
    StateId state;
    OriginKind origin;
    bool matches_row;      /* a table agrees with the origin; it never affects a state */
    bool is_same_function; /* the DIE or the names show that both ends are in one function */
    bool has_frame;        /* the state differs from that at a function's entry */
    bool is_feasible;      /* it is not of a kind that compilers emit on paths that never run */
    bool may_be_call;      /* the source has set up a return address for the target */
} InterRegionEdge;

/* A zeroed set is empty. */
typedef struct {
    VEC(InterRegionEdge) list;
    StatePool pool;
    VEC(uint64_t) tail_calls; /* the functions without a symbol that proven code tail-calls */
} RegionEdgeSet;

typedef struct {
    const InterRegionEdge *items;
    size_t count;
    const StatePool *pool;
} RegionEdgeSpan;

/* A jump with a frame to code whose rows are not known. */
typedef struct {
    uint64_t target;    /* valid if `is_import` */
    Range code;         /* the jump */
    bool is_import;     /* else it is indirect: through a retpoline or a pointer */
    bool may_be_call;   /* see InterRegionEdge */
    int32_t frame_size; /* in bytes, or 0 if it is not constant */
} UncheckedExit;

typedef VEC(UncheckedExit) UncheckedExits;

/* Moves all edges of `source` to `destination`. */
void edges_merge(RegionEdgeSet *destination, RegionEdgeSet *source);
/* Sorts by target, then by source, so the order does not depend on thread scheduling. */
void edges_sort(RegionEdgeSet *edges);
/* Returns the edges whose target is in `code`. `edges` must be sorted, and must not change while
 * the span is in use. */
RegionEdgeSpan edges_find_incoming(const RegionEdgeSet *edges, Range code);
void edges_deinit(RegionEdgeSet *edges);
