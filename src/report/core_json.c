#include "core_messages.h"

#include "core_groups.h"
#include "json_common.h"

#include <inttypes.h>

static void put_function(JsonWriter *json, const CoreFunction *function)
{
    jw_write_string(json, "symbol", function->symbol);
    jw_write_string(json, "function", function->demangled_name);
}

/* As for a finding, `symbol` is the ELF symbol's and `source` the line table's. */
static void put_functions(JsonWriter *json, const SymbolizedPc *symbolized)
{
    const CoreFunction unknown = {};
    const size_t count = symbolized->functions.count;
    put_function(json, count ? vec_last(&symbolized->functions) : &unknown);
    jw_write_source(json, "source", count ? symbolized->functions.items[0].source : unknown.source);
    jw_begin_array(json, "inlined");
    for (size_t i = 0; i + 1 < count; i++) {
        jw_begin_object(json, nullptr);
        put_function(json, &symbolized->functions.items[i]);
        jw_write_source(json, "source", symbolized->functions.items[i].source);
        jw_write_source(json, "called_at", symbolized->functions.items[i + 1].source);
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void put_signal(JsonWriter *json, const char *key, int signal)
{
    jw_write_string(json, key, signal ? format_signal_name(signal).text : nullptr);
}

static void put_tail_calls(JsonWriter *json, const CheckedCore *core, const StackFrame *frame)
{
    const TailCalls calls = core_get_tail_calls(&core->report, frame);
    jw_begin_array(json, "tail_calls");
    vec_each (call, &calls) {
        jw_begin_object(json, nullptr);
        jw_write_string(json, "module", get_file_for_pc(core, call)->lint.path);
        jw_write_address(json, "address", call->address);
        put_functions(json, call);
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void put_frame(JsonWriter *json, const CheckedCore *core, const StackFrame *frame)
{
    const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
    const FileReport *file = &get_file_for_pc(core, symbolized)->lint;
    jw_begin_inline_object(json, nullptr);
    jw_write_number(json, "number", frame->number);
    jw_write_address(json, "pc", frame->pc);
    if (symbolized->module == NO_MODULE) {
        jw_write_null(json, "module");
        jw_write_null(json, "address");
    } else {
        jw_write_string(json, "module", file->path);
        jw_write_address(json, "address", get_module_address(frame, symbolized));
    }
    jw_write_string(json, "address_section", symbolized->address_section);
    put_functions(json, symbolized);
    put_tail_calls(json, core, frame);
    jw_write_string(json, "lacks",
                    frame->is_trampoline ? nullptr : missing_info_messages[symbolized->missing].id);
    jw_write_string(json, "found_by", unwind_method_messages[frame->origin].id);
    jw_write_bool(json, "guessed", stack_frame_is_guessed(frame));
    jw_write_bool(json, "signal_frame", frame->is_trampoline);
    put_signal(json, "handles", frame->handled_signal);
    jw_begin_array(json, "findings");
    vec_each (index, &symbolized->findings)
        jw_write_string(json, nullptr, rule_table[file->findings.items[*index].rule].name);
    jw_end_array(json);
    jw_end_object(json);
}

/* `view` is what a debugger shows, or nullptr. */
static void put_unwind_error(JsonWriter *json, const char *key, UnwindError cause,
                             size_t frame_index, const char *view)
{
    if (cause == UNWIND_ERROR_NONE) {
        jw_write_null(json, key);
        return;
    }
    jw_begin_inline_object(json, key);
    jw_write_number(json, "frame", frame_index);
    jw_write_string(json, "cause", unwind_error_messages[cause].id);
    jw_write_string(json, "message", unwind_error_messages[cause].text);
    if (view)
        jw_write_string(json, "debugger", view);
    jw_end_object(json);
}

static void put_recursion_cycles(JsonWriter *json, const Stack *stack)
{
    jw_begin_array(json, "folds");
    vec_each (cycle, &stack->cycles) {
        jw_begin_inline_object(json, nullptr);
        jw_write_number(json, "frame", cycle->first);
        jw_write_number(json, "length", cycle->length);
        jw_write_number(json, "rounds", cycle->repeat_count);
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void put_thread(JsonWriter *json, const CheckedCore *core, const Stack *stack)
{
    AUTO_FREE char *view =
        stack->cfi_error ? core_describe_debugger_result(&core->report, stack) : nullptr;
    jw_begin_object(json, nullptr);
    jw_write_number(json, "tid", stack->tid);
    jw_write_bool(json, "complete", stack->cfi_error == UNWIND_ERROR_NONE);
    jw_write_bool(json, "repaired",
                  stack->cfi_error != UNWIND_ERROR_NONE && stack_is_complete(stack));
    put_unwind_error(json, "broken", stack->cfi_error, stack->cfi_error_frame, view);
    put_unwind_error(json, "lost", stack->unrecovered_error, stack->unrecovered_frame, nullptr);
    jw_write_bool(json, "kernel_worker", stack->is_kernel_worker);
    jw_write_bool(json, "stack_overflow", stack->is_overflow);
    put_recursion_cycles(json, stack);
    jw_begin_array(json, "frames");
    vec_each (frame, &stack->frames)
        put_frame(json, core, frame);
    jw_end_array(json);
    jw_end_object(json);
}

void json_write_core(JsonWriter *json, const CheckedCore *core)
{
    static const char *const senders[] = {
        [SENDER_ABORT] = "abort", [SENDER_SELF] = "itself", [SENDER_OTHER] = "another-process"};
    const CoreReport *report = &core->report;
    const CrashInfo *crash = &report->crash;
    jw_begin_object(json, nullptr);
    jw_write_string(json, "path", core->file->lint.path);
    if (report->pid)
        jw_write_number(json, "pid", report->pid);
    else
        jw_write_null(json, "pid");
    AUTO_FREE char *stack_id = mem_printf("%016" PRIx64, compute_stack_id(core));
    jw_write_string(json, "stack_id", stack_id);
    put_signal(json, "signal", crash->signal);
    jw_write_string(json, "sent_by", senders[crash->sender]);
    put_signal(json, "handled_signal", crash->handled_signal.number);
    if (crash->is_fault)
        jw_write_address(json, "fault_address", crash->fault_address);
    else
        jw_write_null(json, "fault_address");
    jw_begin_array(json, "modules");
    vec_each (module, &core->modules)
        jw_write_string(json, nullptr, (*module)->lint.path);
    jw_end_array(json);
    jw_begin_array(json, "threads");
    vec_each (stack, &report->stacks)
        put_thread(json, core, stack);
    jw_end_array(json);
    jw_end_object(json);
}
