#include "steps.h"

Unwind *unwind_load(const Layout *layout)
{
    Unwind *unwind = mem_alloc(1, sizeof *unwind);
    unwind->layout = layout;
    unwind_read_tables(unwind);
    unwind_read_extab(unwind);
    unwind_index_fdes(unwind);
    unwind_read_sframes(unwind);
    unwind_find_personalities(unwind);
    return unwind;
}

void unwind_free(Unwind *unwind)
{
    if (!unwind)
        return;
    vec_each (table, &unwind->tables) {
        frame_table_deinit(*table);
        free(*table);
    }
    vec_free(&unwind->tables);
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        FdeIndex *index = &unwind->index[kind];
        vec_free(&index->fdes);
        free(index->max_end_index);
        bitmap_free(&index->overlapping);
        vec_free(&index->covered);
    }
    vec_free(&unwind->fde_ranges);
    frame_header_deinit(&unwind->header);
    vec_free(&unwind->exidx);
    vec_free(&unwind->handlers);
    vec_each (sframe, &unwind->sframes)
        sframe_deinit(&sframe->table);
    vec_free(&unwind->sframes);
    vec_free(&unwind->sframe_entries);
    vec_free(&unwind->personalities);
    vec_free(&unwind->relocations);
    vec_free(&unwind->copy_relocations);
    vec_free(&unwind->malformed_code);
    parse_errors_deinit(&unwind->errors);
    free(unwind);
}
