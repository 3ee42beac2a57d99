#include "model/source.h"

#include "base/parallel.h"
#include "model/debug.h"

#include <dwarf.h>

constexpr unsigned MAX_LOOKBACK_ROWS = 64;

static const char *get_file_path(const LineTable *table, const LineFiles *files,
                                 uint32_t file_index, Arena *arena)
{
    if (file_index >= files->count || !files->items[file_index].name)
        return nullptr;
    AUTO_FREE char *path =
        line_file_build_path(&files->items[file_index], table->header->unit->comp_dir);
    return arena_strdup(arena, path);
}

typedef struct {
    uint64_t address;
    uint64_t table; /* index in DebugModel.line_tables */
    SourceLine *result;
    LineRow row;
    bool has_row;
    bool use_nearby_line;
} RowQuery;

typedef VEC(RowQuery) RowQueries;

static void resolve_from_sequence(const LineSequence *sequence, const RowQueries *row_queries)
{
    const uint64_t start = sequence->rows.items[0].address,
                   end = vec_last(&sequence->rows)->address;
    for (size_t i = vec_lower_bound(row_queries, address, start);
         i < row_queries->count && row_queries->items[i].address < end &&
         !row_queries->items[i].has_row;
         i++) {
        RowQuery *row_query = &row_queries->items[i];
        size_t row = vec_upper_bound(&sequence->rows, address, row_query->address) - 1;
        for (unsigned steps = row_query->use_nearby_line ? MAX_LOOKBACK_ROWS : 0;
             steps > 0 && row > 0 && sequence->rows.items[row].line == 0; steps--)
            row--;
        row_query->row = sequence->rows.items[row];
        row_query->has_row = true;
    }
}

/* `row_queries` must be sorted by address. */
static void find_rows(const LineTable *table, const RowQueries *row_queries)
{
    LineProgram program;
    LineSequence sequence = {};
    line_program_init(&program, table->header);
    vec_each (live, &table->sequences) {
        const size_t next = vec_lower_bound(row_queries, address, live->code.start);
        if (next == row_queries->count || row_queries->items[next].address >= live->code.end)
            continue;
        line_program_seek(&program, live->at.offset);
        if (line_program_next_sequence(&program, &sequence))
            resolve_from_sequence(&sequence, row_queries);
    }
    vec_free(&sequence.rows);
}

static void store_results(const LineTable *table, const RowQueries *row_queries, Arena *arena)
{
    LineFiles files = {};
    line_header_read_files(table->header, &files);
    AUTO_FREE const char **paths = mem_alloc(files.count, sizeof *paths);
    vec_each (row_query, row_queries) {
        const uint32_t file_index = row_query->row.file;
        if (!row_query->has_row || file_index >= files.count)
            continue;
        if (!paths[file_index])
            paths[file_index] = get_file_path(table, &files, file_index, arena);
        const int32_t line = row_query->row.line;
        *row_query->result = (SourceLine){paths[file_index], line < 0 ? 0 : (uint32_t)line};
    }
    vec_free(&files);
}

typedef struct {
    const DebugModel *debug;
    VEC(RowQueries) groups; /* one for each table */
} RowJob;

static const LineTable *get_group_table(const RowJob *job, const RowQueries *group)
{
    return &job->debug->line_tables.items[group->items[0].table];
}

static void find_rows_task(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const RowJob *job = context;
    find_rows(get_group_table(job, &job->groups.items[index]), &job->groups.items[index]);
}

/* The first unassigned query at or after `index`. Compresses the paths in `skip_to`. */
static size_t find_next_unassigned(size_t *skip_to, size_t index)
{
    while (skip_to[index] != index)
        index = skip_to[index] = skip_to[skip_to[index]];
    return index;
}

/* Code without a DIE is assigned to the first table that has rows for it. */
static void assign_tables_by_address(const DebugModel *debug, RowQueries *unassigned,
                                     RowQueries *assigned)
{
    if (unassigned->count == 0)
        return;
    vec_sort_by(unassigned, address);
    AUTO_FREE size_t *skip_to = mem_alloc(unassigned->count + 1, sizeof *skip_to);
    for (size_t i = 0; i <= unassigned->count; i++)
        skip_to[i] = i;
    const Range address_span = {unassigned->items[0].address, vec_last(unassigned)->address};
    vec_each (table, &debug->line_tables) {
        for (size_t r = vec_upper_bound(&table->covered, end, address_span.start);
             r < table->covered.count && table->covered.items[r].start <= address_span.end; r++) {
            const Range range = table->covered.items[r];
            for (size_t i = find_next_unassigned(skip_to,
                                                 vec_lower_bound(unassigned, address, range.start));
                 i < unassigned->count && unassigned->items[i].address < range.end;
                 i = find_next_unassigned(skip_to, i)) {
                skip_to[i] = i + 1;
                unassigned->items[i].table = (uint64_t)(table - debug->line_tables.items);
                if (table->sequences.count > 0)
                    vec_push(assigned, unassigned->items[i]);
            }
        }
    }
}

static RowQueries make_row_queries(const Model *model, const SourceQueries *queries)
{
    const DebugModel *debug = model->debug;
    RowQueries row_queries = {}, without_unit = {};
    vec_each (query, queries) {
        RowQuery row_query = {query->address, .result = query->result,
                              .use_nearby_line = query->use_nearby_line};
        const Function *function = model_find_function(model, query->address);
        if (!function || !function->unit) {
            vec_push(&without_unit, row_query);
        } else if (function->unit->lines && function->unit->lines->sequences.count > 0) {
            row_query.table = (uint64_t)(function->unit->lines - debug->line_tables.items);
            vec_push(&row_queries, row_query);
        }
    }
    assign_tables_by_address(debug, &without_unit, &row_queries);
    vec_free(&without_unit);
    vec_sort_by(&row_queries, address);
    vec_sort_by(&row_queries, table);
    return row_queries;
}

void model_resolve_source_lines(const Model *model, const SourceQueries *queries, unsigned jobs,
                                Arena *arena)
{
    if (!model->debug)
        return;
    RowQueries row_queries = make_row_queries(model, queries);
    RowJob job = {.debug = model->debug};
    vec_each (row_query, &row_queries) {
        if (row_query == row_queries.items || row_query[-1].table != row_query->table)
            vec_push(&job.groups, {.items = row_query});
        vec_last(&job.groups)->count++;
    }
    parallel_for(jobs, job.groups.count, find_rows_task, &job);
    vec_each (group, &job.groups)
        store_results(get_group_table(&job, group), group, arena);
    vec_free(&job.groups);
    vec_free(&row_queries);
}

static const char *get_scope_symbol(const Unit *unit, const Scope *scope, Arena *arena)
{
    const DieNames names = die_get_names((DieRef){unit->die_unit, scope->die});
    return arena_strdup(arena, names.linkage_name ? names.linkage_name : names.name);
}

void model_get_source_frames(const Model *model, uint64_t address, Arena *arena,
                             SourceFrames *frames)
{
    SourceLine source = {};
    model_resolve_source_lines(
        model, &(SourceQueries){&(SourceQuery){address, &source, false}, 1, 1}, 1, arena);
    model_get_frames_with_line(model, address, source, arena, frames);
}

void model_get_frames_with_line(const Model *model, uint64_t address, SourceLine source,
                                Arena *arena, SourceFrames *frames)
{
    const Function *function = model_find_function(model, address);
    if (!function || !function->unit) {
        if (source.file)
            vec_push(frames, {arena_strdup(arena, model_find_symbol_name(model, address)), source});
        return;
    }
    const Unit *unit = function->unit;
    DieScan scan = {};
    LineFiles files = {};
    die_scan_subtree(&scan, (DieRef){unit->die_unit, function->die});

    for (const Scope *scope = die_scan_find_scope(&scan, address); scope;) {
        if (scope->tag == DW_TAG_subprogram || scope->tag == DW_TAG_inlined_subroutine) {
            vec_push(frames, {get_scope_symbol(unit, scope, arena), source});
            if (scope->has_call_file && !files.count && unit->lines &&
                unit->lines->header->is_usable)
                line_header_read_files(unit->lines->header, &files);
            source = (SourceLine){scope->has_call_file
                                      ? get_file_path(unit->lines, &files, scope->call_file, arena)
                                      : nullptr,
                                  scope->call_line};
        }
        const bool is_last = scope->tag == DW_TAG_subprogram || scope->parent == NO_SCOPE;
        scope = is_last ? nullptr : &scan.scopes.items[scope->parent];
    }
    vec_free(&files);
    die_scan_deinit(&scan);
}
