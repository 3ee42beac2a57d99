/* Finds signal trampolines and stack switches, where the caller's frame is not adjacent. */
#pragma once

#include "flow/table_check.h"

/* `code` spans from the signal handler's return address to the end of the system call. */
typedef void TrampolineVisitor(void *context, Range code);

/* Visits the sigreturn trampolines in the last analyzed region. */
void analysis_visit_signal_trampolines(const FrameAnalysis *analysis, TrampolineVisitor *visit,
                                       void *context);

/* Makes the signal frame rows of `plan` opaque where the code makes a sigreturn system call. The
 * other entries that are marked as signal frames describe ordinary code. */
void plan_exclude_signal_trampolines(UnwindPlan *plan, const Disassembly *disassembly);

/* Visits the calls whose row is correct and whose stack pointer is not derived from the entry stack
 * pointer. */
void table_check_visit_stack_switches(TableCheck *check, CheckVisitor *visit, void *context);
