#include "reference_index.h"

#include "base/sort.h"
#include "model/unwind_tables.h"

#include <pthread.h>

constexpr uint8_t FIXED_INSTRUCTION_SIZE = 4;

typedef struct {
    uint64_t address;
} ReferencedAddress;

struct ReferenceIndex {
    const Model *model;
    pthread_mutex_t lock; /* guards the members below until `is_built` is set */
    bool is_built;
    VEC(ReferencedAddress) references; /* sorted */
};

ReferenceIndex *reference_index_new(const Model *model)
{
    ReferenceIndex *index = mem_alloc(1, sizeof *index);
    index->model = model;
    pthread_mutex_init(&index->lock, nullptr);
    return index;
}

void reference_index_free(ReferenceIndex *index)
{
    pthread_mutex_destroy(&index->lock);
    vec_free(&index->references);
    free(index);
}

static void add_code_references(ReferenceIndex *index, Range range)
{
    const Image *image = index->model->binary->image;
    const Code code = image_get_code(image, range);
    for (Instruction instruction = {.size = FIXED_INSTRUCTION_SIZE};
         instruction_get_end(&instruction) <= code.bytes.size;
         instruction.offset += FIXED_INSTRUCTION_SIZE) {
        const uint64_t address = image->arch->read_hints(&code, &instruction).address;
        if (address)
            vec_push(&index->references, {address});
    }
}

static void build_index(ReferenceIndex *index)
{
    const Model *model = index->model;
    uint64_t scanned_end = 0; /* functions may overlap */
    vec_each (function, &model->functions) {
        const Range code = range_intersect(function->code, (Range){scanned_end, UINT64_MAX});
        if (range_is_empty(code))
            continue;
        add_code_references(index, code);
        scanned_end = code.end;
    }
    vec_each (relocation, &model->unwind->relocations)
        if (!relocation->symbol)
            vec_push(&index->references, {relocation->value});
    vec_sort_by(&index->references, address);
    index->is_built = true;
}

uint64_t reference_index_find_next(ReferenceIndex *index, uint64_t address)
{
    /* Other instruction sets cannot be scanned without a disassembly. */
    const Arch *arch = index->model->binary->image->arch;
    if (arch->alignment != FIXED_INSTRUCTION_SIZE)
        return UINT64_MAX;
    pthread_mutex_lock(&index->lock);
    if (!index->is_built)
        build_index(index);
    pthread_mutex_unlock(&index->lock);
    const size_t next = vec_upper_bound(&index->references, address, address);
    return next < index->references.count ? index->references.items[next].address : UINT64_MAX;
}
