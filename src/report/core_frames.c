#include "core_frames.h"

#include "columns.h"
#include "core_messages.h"
#include "io/escape.h"

#include <inttypes.h>

/* Limits without --all. A key frame has an unwind error, ends a recursion cycle or is a signal
 * trampoline. */
constexpr size_t FIRST_FRAMES = 12;
constexpr size_t LAST_FRAMES = 5;
constexpr size_t FRAMES_AFTER_KEY_FRAME = 3;
constexpr size_t MAX_KEY_FRAMES = 4;
constexpr size_t MIN_HIDDEN_FRAMES = 3;
constexpr size_t MAX_INLINED_CALLS = 3;
constexpr size_t MIN_NAME_WIDTH = 40;

#define INDENT "         "
#define INLINED_PREFIX INDENT "inlined into "

FrameWriter frame_writer_new(FILE *out, const CheckedCore *core, TextStyle style)
{
    return (FrameWriter){out, core, style, mem_alloc(core->modules.count + 1, sizeof(unsigned))};
}

void frame_writer_free(FrameWriter *writer)
{
    free(writer->reported_masks);
}

static unsigned *get_reported_mask(const FrameWriter *writer, const SymbolizedPc *symbolized)
{
    return &writer->reported_masks[symbolized->module == NO_MODULE ? writer->core->modules.count
                                                                   : symbolized->module];
}

static bool is_tag_shown(const FrameWriter *writer, const SymbolizedPc *symbolized,
                         const Finding *finding)
{
    const bool is_general = rule_has_trait(finding->rule, TRAIT_AFFECTS_FILE | TRAIT_CORE_ONLY);
    const bool is_repeated = writer->style.all && finding->rule != RULE_CORE_MODULE_UNVERIFIED;
    return is_shown_for_core(finding, writer->style) &&
           (is_repeated || !is_general || !*get_reported_mask(writer, symbolized));
}

/* Returns the width of the tags in columns. If `out` is null, writes nothing. */
static size_t put_tags(FILE *out, const FrameWriter *writer, const SymbolizedPc *symbolized)
{
    const FileReport *file = &get_file_for_pc(writer->core, symbolized)->lint;
    const bool color = writer->style.color;
    size_t width = 0;
    vec_each (index, &symbolized->findings) {
        const Finding *finding = &file->findings.items[*index];
        if (!is_tag_shown(writer, symbolized, finding))
            continue;
        width += strlen(rule_table[finding->rule].name) + strlen(" []");
        if (out)
            fprintf(out, " %s[%s]%s", color ? get_severity_color(finding->severity) : "",
                    rule_table[finding->rule].name, color ? COLOR_RESET : "");
    }
    return width;
}

static char *format_module_location(const CheckedCore *core, const StackFrame *frame,
                                    const SymbolizedPc *symbolized)
{
    if (symbolized->module == NO_MODULE)
        return symbolized->non_elf_path ? mem_printf("  (%s)", get_module_name(core, symbolized))
                                        : mem_strdup("");
    AUTO_FREE char *address =
        format_section_address(symbolized->address_section, get_module_address(frame, symbolized));
    return mem_printf("  (%s:%s)", get_module_name(core, symbolized), address);
}

static void put_inlined_calls(const FrameWriter *writer, const SymbolizedPc *symbolized)
{
    const size_t count = symbolized->functions.count;
    for (size_t i = 1; i < count; i++) {
        if (!writer->style.all && i == MAX_INLINED_CALLS && count - i > 2) {
            fprintf(writer->out, INDENT "... %zu more inlined calls\n", count - 1 - i);
            i = count - 1;
        }
        fputs(INLINED_PREFIX, writer->out);
        put_core_function(writer->out, &symbolized->functions.items[i],
                          TEXT_COLUMNS - strlen(INLINED_PREFIX), writer->style);
        fputc('\n', writer->out);
    }
}

static bool has_previous_unwind_method(const FrameWriter *writer, const StackFrame *frame)
{
    return !writer->style.all && frame->number > 0 && frame[-1].origin == frame->origin;
}

static void put_remarks(const FrameWriter *writer, const StackFrame *frame,
                        const SymbolizedPc *symbolized)
{
    const char *method = unwind_method_messages[frame->origin].text;
    if (method && !has_previous_unwind_method(writer, frame))
        fprintf(writer->out, INDENT "%s\n", method);
    unsigned *reported_mask = get_reported_mask(writer, symbolized);
    if (symbolized->is_stub) {
        *reported_mask |= 1U << MISSING_NOTHING;
        return;
    }
    const bool is_unreported =
        !(*reported_mask >> symbolized->missing & 1) ||
        (writer->style.all && symbolized->missing < MISSING_MODULE_DEBUG_INFO);
    if (symbolized->missing > MISSING_SOURCE_FILE && is_unreported)
        fprintf(writer->out, INDENT "%s\n", missing_info_messages[symbolized->missing].text);
    *reported_mask |= 1U << symbolized->missing;
}

static size_t get_name_width(size_t used_width)
{
    return used_width + MIN_NAME_WIDTH < TEXT_COLUMNS ? TEXT_COLUMNS - used_width : MIN_NAME_WIDTH;
}

/* A tail call has no frame on the stack, and so no number. */
static void put_tail_calls(const FrameWriter *writer, const StackFrame *frame)
{
    static const char prefix[] = "       <tail call>    ";
    const TailCalls calls = core_get_tail_calls(&writer->core->report, frame);
    vec_each (call, &calls) {
        AUTO_FREE char *location = format_module_location(writer->core, &(StackFrame){}, call);
        const size_t used_width = strlen(prefix) + strlen(location);
        fputs(prefix, writer->out);
        put_core_function(writer->out, call->functions.items, get_name_width(used_width),
                          writer->style);
        print_escaped(writer->out, "%s", location);
        fputc('\n', writer->out);
        put_inlined_calls(writer, call);
    }
}

static void put_frame(const FrameWriter *writer, const StackFrame *frame)
{
    FILE *out = writer->out;
    const SymbolizedPc *symbolized = core_get_pc_info(&writer->core->report, frame);
    AUTO_FREE char *start =
        mem_printf("  #%-3" PRIu64 " 0x%012" PRIx64 " ", frame->number, frame->pc);
    AUTO_FREE char *location = format_module_location(writer->core, frame, symbolized);
    const char *guess_suffix =
        stack_frame_is_guessed(frame) && has_previous_unwind_method(writer, frame) ? " guessed"
                                                                                   : "";
    const size_t used_width = strlen(start) + strlen(location) + strlen(guess_suffix) +
                              put_tags(nullptr, writer, symbolized);
    fputs(start, out);
    if (frame->is_trampoline) {
        fputs("<signal handler called>", out);
        if (frame->handled_signal)
            fprintf(out, " for %s", format_signal_name(frame->handled_signal).text);
    } else {
        put_core_function(
            out, symbolized->functions.count ? symbolized->functions.items : &(CoreFunction){},
            get_name_width(used_width), writer->style);
        if (symbolized->missing == MISSING_SOURCE_FILE && writer->style.all)
            fputs(", not on disk", out);
    }
    print_escaped(out, "%s%s", location, guess_suffix);
    put_tags(out, writer, symbolized);
    fputc('\n', out);
    put_inlined_calls(writer, symbolized);
    put_remarks(writer, frame, symbolized);
}

static bool is_unwind_error_frame(const Stack *stack, size_t index)
{
    return (stack->cfi_error && index == stack->cfi_error_frame) ||
           (stack->unrecovered_error && index == stack->unrecovered_frame);
}

static bool is_unnamed(const SymbolizedPc *symbolized)
{
    return symbolized->functions.count == 0 || !symbolized->functions.items->demangled_name;
}

/* In a run of ?? frames from one module, only the first is informative. */
static bool is_redundant_frame(const CoreReport *report, const Stack *stack, size_t index)
{
    const StackFrame *frame = &stack->frames.items[index];
    if (index == 0 || frame->is_trampoline || frame[-1].is_trampoline)
        return false;
    const SymbolizedPc *symbolized = core_get_pc_info(report, frame),
                       *previous = core_get_pc_info(report, frame - 1);
    return is_unnamed(symbolized) && is_unnamed(previous) &&
           symbolized->module == previous->module && symbolized->missing == previous->missing;
}

static void select_frames(const CoreReport *report, const Stack *stack, bool *is_shown)
{
    const size_t count = stack->frames.count;
    const RecursionCycle *cycles = stack->cycles.items;
    for (size_t i = 0, remaining = FIRST_FRAMES, key_frame_count = 0, cycle_index = 0; i < count;
         i++) {
        const bool ends_cycle = cycle_index < stack->cycles.count &&
                                i + 1 == cycles[cycle_index].first + cycles[cycle_index].length;
        cycle_index += ends_cycle;
        const bool is_key_frame = is_unwind_error_frame(stack, i) ||
                                  ((ends_cycle || stack->frames.items[i].is_trampoline) &&
                                   key_frame_count++ < MAX_KEY_FRAMES);
        if (is_key_frame && remaining <= FRAMES_AFTER_KEY_FRAME)
            remaining = FRAMES_AFTER_KEY_FRAME + 1;
        is_shown[i] = is_key_frame || ((remaining > 0 || count - i <= LAST_FRAMES) &&
                                       !is_redundant_frame(report, stack, i));
        remaining -= remaining > 0 && is_shown[i];
    }
}

static void put_recursion_cycle(FILE *out, const Stack *stack, const RecursionCycle *cycle)
{
    const uint64_t first = stack->frames.items[cycle->first].number;
    fprintf(out, "  ... #%" PRIu64 " to #%" PRIu64 " repeat the ", first + cycle->length,
            first + cycle->length * cycle->repeat_count - 1);
    if (cycle->length == 1)
        fputs("frame above\n", out);
    else
        fprintf(out, "%zu frames above\n", cycle->length);
}

static void put_omitted_frames(FILE *out, uint64_t count, const char *remark)
{
    fputs("  ... ", out);
    text_write_count(out, count, "more frame");
    fprintf(out, " (%s)\n", remark);
}

size_t put_frames(const FrameWriter *writer, const Stack *stack)
{
    const size_t count = stack->frames.count;
    AUTO_FREE bool *is_shown = mem_alloc(count, sizeof *is_shown);
    select_frames(&writer->core->report, stack, is_shown);
    size_t shown = 0, cycle_index = 0;
    uint64_t next = 0; /* the number of the first frame that the output does not account for yet */
    for (size_t i = 0; i < count; i++) {
        size_t end = i;
        while (!writer->style.all && end + 1 < count && !is_shown[end])
            end++;
        const bool is_hidden = end - i >= MIN_HIDDEN_FRAMES;
        i = is_hidden ? end : i;
        const StackFrame *frame = &stack->frames.items[i];
        if (frame->number > next)
            put_omitted_frames(writer->out, frame->number - next,
                               is_hidden ? "--all lists them" : "frame limit exceeded");
        if (!is_hidden)
            put_tail_calls(writer, frame);
        put_frame(writer, frame);
        shown++;
        next = frame->number + 1;
        if (is_unwind_error_frame(stack, i))
            fputs(i == stack->cfi_error_frame ? INDENT "^ the stack breaks here\n"
                                              : INDENT
                      "^ machine code analysis cannot unwind further\n",
                  writer->out);
        for (; cycle_index < stack->cycles.count; cycle_index++) {
            const RecursionCycle *cycle = &stack->cycles.items[cycle_index];
            if (cycle->first + cycle->length > i + 1)
                break;
            if (cycle->first + cycle->length == i + 1) {
                put_recursion_cycle(writer->out, stack, cycle);
                next += cycle->length * (cycle->repeat_count - 1);
            }
        }
    }
    return shown;
}
