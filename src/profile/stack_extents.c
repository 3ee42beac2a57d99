#include "stack_extents.h"

#include "base/memory.h"

#include <search.h>

constexpr uint64_t MAX_THREADS = 1 << 16;
/* The default of RLIMIT_STACK. A more distant address belongs to another stack, as after an exec.
 */
constexpr uint64_t MAX_STACK_SIZE = 8 << 20;

typedef struct {
    uint32_t tid;
    uint64_t stack_top;     /* of the latest complete sample, or 0 */
    uint64_t pending_sp;    /* the lowest of the truncated samples that no top covers, or 0 */
    uint64_t required_size; /* for the other truncated samples */
} ThreadExtent;

static int compare_threads(const void *left, const void *right)
{
    const ThreadExtent *a = left, *b = right;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

/* Returns null beyond the limit on threads. */
static ThreadExtent *get_thread(StackExtents *extents, uint32_t tid)
{
    const ThreadExtent key = {.tid = tid};
    ThreadExtent *const *found = tfind(&key, &extents->threads, compare_threads);
    if (found || extents->thread_count == MAX_THREADS)
        return found ? *found : nullptr;
    ThreadExtent *thread = mem_alloc(1, sizeof *thread);
    *thread = key;
    if (!tsearch(thread, &extents->threads, compare_threads))
        mem_exit_out_of_memory();
    extents->thread_count++;
    return thread;
}

/* Returns false unless `stack_pointer` is in the stack that ends at `thread->stack_top`. */
static bool cover_address(ThreadExtent *thread, uint64_t stack_pointer)
{
    const uint64_t size = thread->stack_top - stack_pointer;
    if (thread->stack_top <= stack_pointer || size > MAX_STACK_SIZE)
        return false;
    if (size > thread->required_size)
        thread->required_size = size;
    return true;
}

void stack_extents_add_complete(StackExtents *extents, uint32_t tid, uint64_t stack_top)
{
    ThreadExtent *thread = get_thread(extents, tid);
    if (!thread)
        return;
    thread->stack_top = stack_top;
    if (thread->pending_sp && cover_address(thread, thread->pending_sp))
        thread->pending_sp = 0;
}

void stack_extents_add_truncated(StackExtents *extents, uint32_t tid, uint64_t stack_pointer)
{
    ThreadExtent *thread = get_thread(extents, tid);
    if (!thread) {
        extents->is_incomplete = true;
    } else if (!cover_address(thread, stack_pointer)) {
        const uint64_t pending_sp = thread->pending_sp ? thread->pending_sp : stack_pointer;
        const uint64_t lower = pending_sp < stack_pointer ? pending_sp : stack_pointer;
        extents->is_incomplete |= (pending_sp - lower) + (stack_pointer - lower) > MAX_STACK_SIZE;
        thread->pending_sp = lower;
    }
}

static void raise_required_size(const void *node, VISIT, void *context)
{
    const ThreadExtent *thread = *(ThreadExtent *const *)node;
    uint64_t *size = context;
    const uint64_t required_size = thread->pending_sp ? UINT64_MAX : thread->required_size;
    if (required_size > *size)
        *size = required_size;
}

uint64_t stack_extents_finish(StackExtents *extents)
{
    uint64_t size = extents->is_incomplete ? UINT64_MAX : 0;
    twalk_r(extents->threads, raise_required_size, &size);
    tdestroy(extents->threads, free);
    *extents = (StackExtents){};
    return size == UINT64_MAX ? 0 : size;
}
