#include "recursion.h"

constexpr int MIN_COLLAPSED_FRAMES = 32; /* a shorter recursion is not collapsed */
constexpr size_t INNER_FRAMES = 2048;
constexpr size_t OUTER_FRAMES = 1024;

static bool are_frames_equal(const StackFrame *a, const StackFrame *b)
{
    return a->pc == b->pc && a->origin == b->origin && a->is_return_address == b->is_return_address;
}

static void erase_frames(Stack *stack, size_t start, size_t end)
{
    StackFrame *frames = stack->frames.items;
    memmove(frames + start, frames + end, (stack->frames.count - end) * sizeof *frames);
    stack->frames.count -= end - start;
}

/* The last `length` + `matches` frames are periodic. An incomplete repetition stays after the
 * cycle. */
static void start_cycle(RecursionCollapser *collapser, Stack *stack, size_t length, size_t matches)
{
    const RecursionCycle cycle = {stack->frames.count - matches - length, length,
                                  1 + matches / length};
    erase_frames(stack, cycle.first + length, stack->frames.count - matches % length);
    vec_push(&stack->cycles, cycle);
    *collapser = (RecursionCollapser){.min_index = cycle.first + length, .is_in_cycle = true};
}

static void detect_cycle(RecursionCollapser *collapser, Stack *stack)
{
    const StackFrame *last = vec_last(&stack->frames);
    for (size_t length = 1;
         length <= MAX_CYCLE_LENGTH && collapser->min_index + length < stack->frames.count;
         length++) {
        uint32_t *matches = &collapser->matches[length];
        *matches = are_frames_equal(last, last - length) ? *matches + 1 : 0;
        if (*matches >= MIN_COLLAPSED_FRAMES && *matches >= 2 * length) {
            start_cycle(collapser, stack, length, *matches);
            return;
        }
    }
}

static void extend_cycle(RecursionCollapser *collapser, Stack *stack)
{
    RecursionCycle *cycle = vec_last(&stack->cycles);
    const StackFrame *last = vec_last(&stack->frames);
    collapser->is_in_cycle = are_frames_equal(last, last - cycle->length);
    if (collapser->is_in_cycle && stack->frames.count == cycle->first + 2 * cycle->length) {
        stack->frames.count -= cycle->length;
        cycle->repeat_count++;
    }
}

/* Returns the first index >= `index` that does not split a cycle. */
static size_t find_cycle_boundary(const Stack *stack, size_t index)
{
    vec_each (cycle, &stack->cycles)
        if (cycle->first < index && index < cycle->first + cycle->length)
            return cycle->first + cycle->length;
    return index;
}

/* Returns the index of the last frame with an unwind error, or 0. */
static size_t get_last_error_frame(const Stack *stack)
{
    return stack->unrecovered_error ? stack->unrecovered_frame : stack->cfi_error_frame;
}

static void drop_middle_frames(RecursionCollapser *collapser, Stack *stack)
{
    const size_t retained_count =
        get_last_error_frame(stack) < INNER_FRAMES ? INNER_FRAMES : get_last_error_frame(stack) + 1;
    if (stack->frames.count < retained_count + (size_t)2 * OUTER_FRAMES)
        return;
    const size_t start = find_cycle_boundary(stack, retained_count);
    const size_t end = find_cycle_boundary(stack, stack->frames.count - OUTER_FRAMES);
    erase_frames(stack, start, end);
    size_t count = 0;
    vec_each (cycle, &stack->cycles) {
        if (cycle->first >= start && cycle->first < end)
            continue;
        cycle->first -= cycle->first >= end ? end - start : 0;
        stack->cycles.items[count++] = *cycle;
    }
    stack->cycles.count = count;
    collapser->min_index =
        collapser->min_index >= end ? collapser->min_index - (end - start) : start;
}

void collapser_add_frame(RecursionCollapser *collapser, Stack *stack)
{
    if (stack->cfi_error && get_last_error_frame(stack) == stack->frames.count - 1)
        *collapser = (RecursionCollapser){.min_index = collapser->min_index};
    else if (collapser->is_in_cycle)
        extend_cycle(collapser, stack);
    else
        detect_cycle(collapser, stack);
    drop_middle_frames(collapser, stack);
}
