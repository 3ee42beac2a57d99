/* A fast control-flow traversal from one address: detects valid code and stack frame use. */
#pragma once

#include "model/layout.h"

constexpr uint64_t MAX_PROBE_SIZE = 1 << 20; /* limits ProbeRequest.bounds, in bytes */

/* A candidate code address. */
typedef struct {
    uint64_t address;
    bool is_thumb;
} CodeEntry;

typedef enum {
    CODE_REF_CALL,
    CODE_REF_JUMP,
    CODE_REF_ADDRESS, /* an instruction computes the address, of code or of data */
    CODE_REF_POINTER, /* a word of data, or a label */
} CodeReferenceKind;

typedef struct {
    CodeEntry target;
    CodeReferenceKind kind;
} CodeReference;

typedef VEC(CodeReference) CodeReferences;

typedef struct {
    CodeEntry entry;
    Range bounds;            /* the traversal stays inside */
    Range frame_use_range;   /* the range searched for `frame_use` */
    bool is_single_function; /* `bounds` is one function, so no jump within it is a tail call */
    bool stops_at_frame_use; /* at any one; if there is one, the other results are incomplete */
} ProbeRequest;

typedef struct {
    uint64_t end;         /* of the last instruction that was reached */
    uint64_t step_count;  /* instructions */
    Range frame_use;      /* the first call or stack adjustment in `frame_use_range`; or empty */
    bool is_invalid;      /* an invalid instruction or branch target was reached */
    bool overruns_bounds; /* it falls through the end of `bounds` */
    bool ends_in_call;    /* likewise, but after a call or system call, which need not return */
    bool adjusts_stack;
    bool has_direct_call;   /* a call has a valid target or slot, which is rare in decoded data */
    bool has_exit;          /* by a return or a jump */
    bool is_unbalanced;     /* the stack pointer at an exit differs from that at the entry */
    bool has_indirect_jump; /* it has a jump with unknown targets */
} ProbeResult;

/* The architecture must have a decoder. Appends referenced addresses to `references`, which may be
 * null. */
ProbeResult probe_code(const Layout *layout, ProbeRequest request, CodeReferences *references);

typedef struct {
    bool falls_through; /* its last instruction, other than a call */
    bool ends_in_call;
    bool is_invalid; /* it has an invalid instruction or branch target */
    bool has_return, has_indirect_jump;
} SweepResult;

/* Linear sweep of `range` that appends to `references`. */
SweepResult probe_sweep_range(const Layout *layout, Range range, bool is_thumb,
                              CodeReferences *references);

/* Whether each branch of `references` into `range` targets an instruction of its linear sweep. */
bool probe_branches_hit_instructions(const Layout *layout, Range range,
                                     const CodeReferences *references);

/* The first address of `range` that is not padding, or `range.end`. */
uint64_t probe_skip_padding(const Layout *layout, Range range);

/* Whether `range` makes a system call in its first instructions, before any call or stack
 * adjustment. */
bool probe_starts_with_system_call(const Layout *layout, Range range);
