/*
 * Depth-first traversal of machine code. The caller's loop visits each instruction, and selects the
 * edges to follow by setting `falls_through` and calling walker_add_path.
 */
#pragma once

#include "arch/arch.h"
#include "base/bitmap.h"
#include "base/vec.h"

typedef struct {
    const Arch *arch;
    bool is_thumb;
    /* Without `get_code`, paths stay inside `code` and each instruction is visited once. With it,
     * paths may lead anywhere and overlap, and each label is visited once. */
    Code code;
    Code (*get_code)(void *context, uint64_t address);
    void *context;
    void *path; /* the current path: the uint64_t address of its next instruction, then a payload */
    size_t path_size;
    bool falls_through; /* `path` continues */
    uint64_t step_count, max_step_count;
    Bitmap visited; /* offsets in `code` */
    VEC(uint64_t) labels;
    VEC(uint8_t) worklist;
} Walker;

static inline Decoder *arch_get_decoder(const Arch *arch, bool is_thumb)
{
    return is_thumb && arch->decode_thumb ? arch->decode_thumb : arch->decode;
}

static inline Walker walker_create(const Arch *arch, void *path, size_t path_size,
                                   uint64_t max_step_count)
{
    return (Walker){.arch = arch,
                    .path = path,
                    .path_size = path_size,
                    .falls_through = true,
                    .max_step_count = max_step_count,
                    .visited = bitmap_new(2048)};
}

/* Returns false if `offset` was visited. The set grows on demand, since most walks are short. */
static inline bool walker_mark_visited(Walker *walker, uint64_t offset)
{
    constexpr uint64_t BYTES_PER_STEP = 4096; /* clearing their bits costs one instruction */
    if (offset >= walker->visited.size) {
        bitmap_grow(&walker->visited, 2 * offset);
        walker->step_count += walker->visited.size / BYTES_PER_STEP;
    } else if (bitmap_has(&walker->visited, offset)) {
        return false;
    }
    bitmap_add(&walker->visited, offset);
    walker->step_count++;
    return true;
}

/* Schedules a copy of `path`, which has the type of `walker->path`, to start at `address`. */
static inline void walker_add_path(Walker *walker, uint64_t address, const void *path)
{
    constexpr size_t MAX_LABELS = 128;
    vec_each (label, &walker->labels)
        if (*label == address || walker->labels.count == MAX_LABELS)
            return;
    if (walker->get_code)
        vec_push(&walker->labels, address);
    vec_reserve(&walker->worklist, walker->worklist.count + walker->path_size);
    memcpy(memcpy(walker->worklist.items + walker->worklist.count, path, walker->path_size),
           &address, sizeof address);
    walker->worklist.count += walker->path_size;
}

/* Returns false if no path or no step remains, and then frees the walker's memory. */
static inline bool walker_decode_next(Walker *walker, Instruction *instruction)
{
    uint64_t *const address = walker->path;
    for (; walker->step_count < walker->max_step_count &&
           (walker->falls_through || walker->worklist.count);
         walker->falls_through = false) {
        if (!walker->falls_through) {
            walker->worklist.count -= walker->path_size;
            memcpy(address, walker->worklist.items + walker->worklist.count, walker->path_size);
        }
        if (walker->get_code)
            walker->code = walker->get_code(walker->context, *address);
        const uint64_t offset = *address - walker->code.address;
        if (offset >= walker->code.bytes.size ||
            (!walker->get_code && !walker_mark_visited(walker, offset)))
            continue;
        walker->step_count += walker->get_code != nullptr;
        arch_get_decoder(walker->arch, walker->is_thumb)(&walker->code, (uint32_t)offset,
                                                         instruction);
        *address += instruction->size;
        return true;
    }
    bitmap_free(&walker->visited);
    vec_free(&walker->labels);
    vec_free(&walker->worklist);
    return false;
}
