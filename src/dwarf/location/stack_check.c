#include "stack_check.h"

#include "base/memory.h"

typedef struct {
    StackState stack;
    bool is_reached;
} PathState;

/* A branch may never be taken, so only an error on the deepest path is certain. */
static PathState merge_paths(PathState a, PathState b)
{
    return !a.is_reached || (b.is_reached && b.stack.depth > a.stack.depth) ? b : a;
}

const char *stack_check_paths(OpReader reader, StackState stack, MessageBuffer *message)
{
    AUTO_FREE PathState *targets =
        mem_alloc((size_t)cursor_get_remaining(&reader.cursor) + 1, sizeof *targets);
    PathState path = {stack, true};
    for (DwarfOp op; op_read_next(&reader, &op) == OP_READ;) {
        const uint64_t next = cursor_get_offset(&reader.cursor);
        const char *error_message =
            path.is_reached ? stack_apply_operation(&path.stack, &op, message) : nullptr;
        if (error_message)
            return error_message;
        if (op.code == DW_OP_skip || op.code == DW_OP_bra) {
            PathState *target = &targets[op_get_branch_target(&reader, &op)];
            if (op.offset < 0) /* a loop may push any number of entries */
                return nullptr;
            *target = merge_paths(*target, path);
            path.is_reached &= op.code == DW_OP_bra;
        }
        path = merge_paths(path, targets[next]);
    }
    return stack_check_result(path.stack);
}
