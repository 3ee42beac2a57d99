#include "core_diagnosis.h"

#include "columns.h"
#include "core_messages.h"
#include "io/escape.h"

#include <inttypes.h>

constexpr uint64_t NULL_PAGE_SIZE = 4096;
constexpr size_t LOCATION_WIDTH = 56;

static void put_frame_location(FILE *out, const CheckedCore *core, const StackFrame *frame,
                               TextStyle style)
{
    const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
    CoreFunction function =
        symbolized->functions.count ? *symbolized->functions.items : (CoreFunction){};
    function.source.file =
        function.source.file ? get_path_suffix(function.source.file, 0) : nullptr;
    if (function.demangled_name)
        put_core_function(out, &function, LOCATION_WIDTH, style);
    else if (get_module_name(core, symbolized))
        print_escaped(out, "%s", get_module_name(core, symbolized));
    else
        fputs(symbolized->missing == MISSING_CODE ? "no code" : "unknown code", out);
}

static void put_fault_address(FILE *out, uint64_t address)
{
    fprintf(out, " at address 0x%" PRIx64 "%s", address,
            address < NULL_PAGE_SIZE ? " (a null pointer)" : "");
}

static void put_signal(FILE *out, const CheckedCore *core, TextStyle style)
{
    const CrashInfo *crash = &core->report.crash;
    fputs(format_signal_name(crash->signal).text, out);
    if (crash->is_fault)
        put_fault_address(out, crash->fault_address);
    if (crash->sender == SENDER_SELF) {
        fputs(", raised by the process itself\n", out);
        return;
    }
    if (crash->sender == SENDER_OTHER) {
        fputs(", sent by another process", out);
        if (crash->sender_pid)
            fprintf(out, " (pid %" PRIu32 ")", crash->sender_pid);
        fputc('\n', out);
        return;
    }
    fputs(crash->sender == SENDER_ABORT ? " from abort(), called in " : ", in ", out);
    put_frame_location(out, core, crash->faulting_frame, style);
    fputc('\n', out);
}

static void put_handled_signal(FILE *out, const CheckedCore *core, TextStyle style)
{
    const CrashInfo *crash = &core->report.crash;
    fprintf(out, "  A handler was handling %s",
            crash->handled_signal.number ? format_signal_name(crash->handled_signal.number).text
                                         : "a signal");
    if (crash->handled_signal.is_fault)
        put_fault_address(out, crash->handled_signal.fault_address);
    fputs(", which occurred in ", out);
    put_frame_location(out, core, crash->interrupted_frame, style);
    fputs(".\n", out);
}

static void put_panic(FILE *out, const CheckedCore *core, TextStyle style)
{
    fputs("  The runtime was handling a fault, which occurred in ", out);
    put_frame_location(out, core, core->report.crash.panicking_frame, style);
    fputs(".\n", out);
}

static void put_appended_image(FILE *out, const CheckedCore *core, const Stack *stack)
{
    vec_each (frame, &stack->frames) {
        const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
        if (!symbolized->is_embedded)
            continue;
        print_escaped(out,
                      "  Frame #%" PRIu64
                      " is in %s, an image inside a file. gdb shows ?? there until you add it.",
                      frame->number, get_module_name(core, symbolized));
        fputc('\n', out);
        return;
    }
}

static void put_stack_overflow(FILE *out, const CheckedCore *core, const Stack *stack,
                               TextStyle style)
{
    const RecursionCycle *deepest = nullptr;
    vec_each (cycle, &stack->cycles)
        if (!deepest ||
            cycle->repeat_count * cycle->length > deepest->repeat_count * deepest->length)
            deepest = cycle;
    fputs("  This is a stack overflow", out);
    if (deepest) {
        fputs(": ", out);
        put_frame_location(out, core, &stack->frames.items[deepest->first], style);
        fprintf(out, " recurses %s times", format_thousands(deepest->repeat_count).text);
    }
    fputs(".\n", out);
}

const ReportEntry *find_diagnosis_entry(const CheckedCore *core)
{
    const Stack *stack = core->report.stacks.items;
    if (core->report.stacks.count == 0 || stack->cfi_error == UNWIND_ERROR_NONE)
        return nullptr;
    const uint64_t address = stack_frame_get_address(&stack->frames.items[stack->cfi_error_frame]);
    vec_each (entry, &core->file->entries)
        if (entry->finding->rule == RULE_CORE_STACK_BROKEN && entry->finding->address == address &&
            strstr(entry->finding->message, unwind_error_messages[stack->cfi_error].text))
            return entry;
    return nullptr;
}

static void put_unwind_error(FILE *out, const CheckedCore *core, const Stack *stack,
                             TextStyle style)
{
    const ReportEntry *entry = find_diagnosis_entry(core);
    const Severity severity = entry ? entry->finding->severity : SEVERITY_ERROR;
    const StackFrame *frame = &stack->frames.items[stack->cfi_error_frame];
    fprintf(out, "  %sThe stack breaks at frame #%" PRIu64 "%s, in ",
            style.color ? get_severity_color(severity) : "", frame->number,
            style.color ? COLOR_RESET : "");
    put_frame_location(out, core, frame, style);
    fprintf(out, "%s\n    %s\n", entry ? " [core-stack-broken]" : "",
            unwind_error_messages[stack->cfi_error].text);
    AUTO_FREE char *view = core_describe_debugger_result(&core->report, stack);
    AUTO_FREE char *outcome = core_describe_recovery(stack);
    if (!unwind_error_is_own_limit(stack->cfi_error)) {
        print_escaped(out, "    %s", view);
        fprintf(out, "\n    %s\n", outcome);
    }
    if (entry)
        put_disposition(out, entry);
}

static void put_frame_warning(FILE *out, const CheckedCore *core, const StackFrame *frame,
                              FrameWarning warning)
{
    const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
    fprintf(out, "  The stack is complete, but at frame #%" PRIu64, frame->number);
    if (symbolized->module != NO_MODULE)
        print_escaped(out, ", in %s,", get_module_name(core, symbolized));
    if (warning.finding)
        fprintf(out, " a finding may make the frame wrong. [%s]\n",
                rule_table[warning.finding->rule].name);
    else
        fprintf(out, " %s.\n", warning.text);
}

static void put_complete_stack(FILE *out, const CheckedCore *core, const Stack *stack)
{
    if (core->report.is_link_map_missing) {
        fputs("  The stack is complete, but gdb cannot find the libraries, and shows ?? for their "
              "frames.\n",
              out);
        return;
    }
    vec_each (frame, &stack->frames) {
        const FrameWarning warning = get_frame_warning(core, frame);
        if (warning.text) {
            put_frame_warning(out, core, frame, warning);
            return;
        }
    }
    fputs("  The stack is complete and every frame has a line: the debug info is sufficient.\n",
          out);
    if (core->report.crash.is_protection_fault)
        fputs("  The page is mapped but protected. If the program survives this outside a "
              "debugger, a runtime such as\n  the Boehm collector caused the fault on purpose: "
              "tell gdb `handle "
              "SIGSEGV nostop noprint pass`.\n",
              out);
}

void text_write_diagnosis(FILE *out, const CheckedCore *core, TextStyle style)
{
    const CoreReport *report = &core->report;
    text_write_path(out, core->file->lint.path, style.color);
    if (report->stacks.count == 0) {
        fputs("the signal and the threads are missing from the core\n\n", out);
        return;
    }
    const Stack *stack = report->stacks.items;
    if (report->crash.signal)
        put_signal(out, core, style);
    else if (report->pid)
        fputs("a running process\n", out);
    else
        fputs("a running process, dumped without a signal\n", out);
    if (report->crash.panicking_frame)
        put_panic(out, core, style);
    else if (report->crash.interrupted_frame)
        put_handled_signal(out, core, style);
    if (stack->is_overflow)
        put_stack_overflow(out, core, stack, style);
    if (stack->cfi_error == UNWIND_ERROR_NONE)
        put_complete_stack(out, core, stack);
    else
        put_unwind_error(out, core, stack, style);
    put_appended_image(out, core, stack);

    size_t broken_count = 0;
    vec_each (other, &report->stacks)
        broken_count += other != stack && other->cfi_error != UNWIND_ERROR_NONE;
    if (broken_count) {
        fputs("  The stack breaks in ", out);
        text_write_count(out, broken_count, "other thread");
        fputs(".\n", out);
    }
    fputc('\n', out);
}
