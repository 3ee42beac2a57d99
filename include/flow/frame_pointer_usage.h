/* How a function uses the frame pointer, which profilers follow instead of an unwind table. */
#pragma once

#include "flow/analysis.h"
#include "flow/unwind_plan.h"
#include "model/model.h"

/* A hook that a prologue calls, such as __fentry__ or Go's morestack, does not count as a call. */
typedef enum : uint8_t {
    FRAME_RECORD_NOT_NEEDED, /* the function makes no call */
    FRAME_RECORD_UNKNOWN,    /* none of its calls was reached on a known path */
    FRAME_RECORD_PRESENT,    /* it has a frame record at every call */
    FRAME_RECORD_MISSING,
} FrameRecordStatus;

/* The zero value describes a leaf function that does not modify the frame pointer. */
typedef struct {
    uint64_t clobber_address; /* the first instruction that clobbers the frame pointer */
    uint8_t clobber_size;     /* size of that instruction; 0 if there is none */
    FrameRecordStatus record_status;
    bool clobber_is_return; /* that instruction returns with the frame pointer modified */
    /* Sp changes by an unknown amount, so every compiler sets up a frame pointer. */
    bool has_dynamic_stack;
    /* Another register points to the frame record, such as r7 in Thumb code. */
    bool uses_alternate_register;
} FramePointerUsage;

/* Overwrites `usages`, which has one element per function of the last analyzed region. `plan` tells
 * which frames are outermost. */
void analysis_find_frame_pointer_usage(FrameAnalysis *analysis, const UnwindPlan *plan,
                                       const Model *model, FramePointerUsage *usages);
