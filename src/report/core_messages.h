/* What the text and the JSON of a core have in common. */
#pragma once

#include "core.h"

extern const MessageEntry missing_info_messages[MISSING_INFO_COUNT];
extern const MessageEntry unwind_method_messages[FRAME_ORIGIN_COUNT];

/* Returns the file that has the findings of `symbolized`: its module, or else the core. */
const CheckedFile *get_file_for_pc(const CheckedCore *core, const SymbolizedPc *symbolized);

/* Returns `frame->pc` in the module's address space. */
uint64_t get_module_address(const StackFrame *frame, const SymbolizedPc *symbolized);

/* Returns the base name of the module or other mapped file at `symbolized`, or nullptr. */
const char *get_module_name(const CheckedCore *core, const SymbolizedPc *symbolized);

typedef struct {
    char text[16];
} SignalName;

/* Such as "SIGSEGV". */
SignalName format_signal_name(int signal);

/* Why a debugger's view of a frame may be incomplete or wrong. `text` is nullptr if it is valid. */
typedef struct {
    const char *text;
    const Finding *finding; /* or nullptr */
} FrameWarning;

FrameWarning get_frame_warning(const CheckedCore *core, const StackFrame *frame);

/* Writes "NAME at FILE:LINE". Without --all, it is truncated to about `width` columns. */
void put_core_function(FILE *out, const CoreFunction *function, size_t width, TextStyle style);

/* Writes why `entry` does not fail the run, unless it has DISPOSITION_REPORTED. */
void put_disposition(FILE *out, const ReportEntry *entry);

/* Notes do not break backtraces, and a cu-unsorted note covers most frames. */
static inline bool is_shown_for_core(const Finding *finding, TextStyle style)
{
    return style.all || finding->severity > SEVERITY_NOTE ||
           rule_table[finding->rule].severity > SEVERITY_NOTE;
}
