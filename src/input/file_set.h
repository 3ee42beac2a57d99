/* Sets of files, keyed by FileId. A set is a tsearch tree; null is the empty set. */
#pragma once

#include "base/memory.h"
#include "elf/file_buffer.h"

#include <search.h>

static inline bool file_set_has(void *set, FileId id)
{
    return tfind(&id, &set, file_id_compare) != nullptr;
}

/* Returns false if `id` was already in the set. */
static inline bool file_set_add(void **set, FileId id)
{
    if (file_set_has(*set, id))
        return false;
    FileId *copy = mem_alloc(1, sizeof *copy);
    *copy = id;
    if (!tsearch(copy, set, file_id_compare))
        mem_exit_out_of_memory();
    return true;
}

/* `id` must be in the set. */
static inline void file_set_remove(void **set, FileId id)
{
    FileId *copy = *(FileId **)tfind(&id, set, file_id_compare);
    tdelete(&id, set, file_id_compare);
    free(copy);
}

static inline void file_set_free(void *set)
{
    tdestroy(set, free);
}
