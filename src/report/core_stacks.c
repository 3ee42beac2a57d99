#include "core_stacks.h"

#include "base/sort.h"
#include "core_frames.h"
#include "core_messages.h"

#include <inttypes.h>

/* Limits without --all. Once the frame budget is used up, each further stack gets one line. */
constexpr size_t MAX_THREAD_IDS = 3;
constexpr size_t CRASH_FRAME_BUDGET = 16;
constexpr size_t HANG_FRAME_BUDGET = 60;
constexpr size_t MAX_BRIEF_STACKS = 6;
constexpr size_t BRIEF_WIDTH = 48;

/* A thread, keyed so that those with one stack sort together and groups keep the core's order. */
typedef struct {
    uint64_t key;
    const Stack *stack;
} Thread;

typedef VEC(Thread) Threads;

static uint64_t hash_stack(const Stack *stack)
{
    uint64_t hash = stack->cfi_error;
    vec_each (frame, &stack->frames)
        hash = ((hash << 5 | hash >> 59) ^ frame->pc) * 0x9e3779b97f4a7c15;
    return hash;
}

static bool is_same_stack(const Stack *a, const Stack *b)
{
    bool is_same = a->frames.count == b->frames.count && a->cfi_error == b->cfi_error;
    for (size_t i = 0; is_same && i < a->frames.count; i++)
        is_same = a->frames.items[i].pc == b->frames.items[i].pc;
    return is_same;
}

static void group_threads(const Stacks *stacks, Threads *threads)
{
    vec_each (stack, stacks)
        vec_push(threads, {hash_stack(stack), stack});
    vec_sort_by(threads, key);
    const Stack *leader = nullptr;
    vec_each (thread, threads) {
        if (!leader || !is_same_stack(leader, thread->stack))
            leader = thread->stack;
        thread->key = (uint64_t)(leader - stacks->items);
    }
    vec_sort_by(threads, key);
}

static void put_heading(const FrameWriter *writer, const Thread *group, size_t count)
{
    FILE *out = writer->out;
    const CoreReport *report = &writer->core->report;
    const size_t id_count = writer->style.all || count < MAX_THREAD_IDS ? count : MAX_THREAD_IDS;
    fputs(count == 1 ? "Thread" : "Threads", out);
    for (size_t i = 0; i < id_count; i++) {
        fprintf(out, "%s %" PRIu32, i ? "," : "", group[i].stack->tid);
        if (group[i].stack == report->stacks.items && report->crash.signal)
            fputs(" (got the signal)", out);
    }
    if (id_count < count)
        fprintf(out, " and %s more", format_thousands(count - id_count).text);
    fputs(count == 1 ? ":" : ", with the same stack:", out);
}

/* A thread usually blocks in the C library, so the first function outside the innermost module is
 * more informative. */
static const CoreFunction *find_representative_function(const CoreReport *report,
                                                        const Stack *stack)
{
    static const CoreFunction unknown;
    const SymbolizedPc *innermost = core_get_pc_info(report, stack->frames.items);
    vec_each (frame, &stack->frames) {
        const SymbolizedPc *symbolized = core_get_pc_info(report, frame);
        if (symbolized->module != innermost->module && symbolized->functions.count &&
            vec_last(&symbolized->functions)->demangled_name)
            return vec_last(&symbolized->functions);
    }
    return innermost->functions.count ? vec_last(&innermost->functions) : &unknown;
}

static void put_brief_stack(const FrameWriter *writer, const Stack *stack)
{
    FILE *out = writer->out;
    const char *name = find_representative_function(&writer->core->report, stack)->demangled_name;
    fputs(" in ", out);
    put_core_function(out, &(CoreFunction){.demangled_name = name}, BRIEF_WIDTH, writer->style);
    if (stack->cfi_error == UNWIND_ERROR_NONE)
        fputs("; complete\n", out);
    else
        fprintf(out, "; breaks at #%" PRIu64 " (%s)\n",
                stack->frames.items[stack->cfi_error_frame].number,
                unwind_error_messages[stack->cfi_error].id);
}

/* The diagnosis already reports the errors of the first stack. */
static size_t put_full_stack(const FrameWriter *writer, const Stack *stack)
{
    fputc('\n', writer->out);
    const size_t shown = put_frames(writer, stack);
    if (stack != writer->core->report.stacks.items) {
        if (stack->is_overflow)
            fputs("  This is a stack overflow.\n", writer->out);
        if (stack->cfi_error != UNWIND_ERROR_NONE)
            fprintf(writer->out, "  The stack breaks at frame #%" PRIu64 ": %s.\n",
                    stack->frames.items[stack->cfi_error_frame].number,
                    unwind_error_messages[stack->cfi_error].text);
    }
    fputc('\n', writer->out);
    return shown;
}

void text_write_stacks(FILE *out, const CheckedCore *core, TextStyle style)
{
    FrameWriter writer = frame_writer_new(out, core, style);
    Threads threads = {};
    group_threads(&core->report.stacks, &threads);
    const CrashInfo *crash = &core->report.crash;
    const bool is_crash = crash->signal && crash->sender != SENDER_OTHER;
    const size_t budget = is_crash ? CRASH_FRAME_BUDGET : HANG_FRAME_BUDGET;
    size_t first = 0, frame_count = 0, brief_count = 0;
    while (first < threads.count && brief_count < MAX_BRIEF_STACKS) {
        const Thread *group = &threads.items[first];
        const size_t end = vec_upper_bound(&threads, key, group->key);
        put_heading(&writer, group, end - first);
        if (group->stack->is_kernel_worker) {
            fputs(" of the kernel, with no stack in the process\n", out);
            brief_count += !style.all;
        } else if (style.all || first == 0 ||
                   (brief_count == 0 && frame_count + group->stack->frames.count <= budget)) {
            frame_count += put_full_stack(&writer, group->stack);
        } else {
            put_brief_stack(&writer, group->stack);
            brief_count++;
        }
        first = end;
    }
    if (first < threads.count) {
        fputs("... ", out);
        text_write_count(out, threads.count - first, "more thread");
        fputs(" (--all lists them)\n", out);
    }
    fputs(brief_count ? "\n" : "", out);
    vec_free(&threads);
    frame_writer_free(&writer);
}
