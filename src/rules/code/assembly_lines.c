#include "assembly_lines.h"

#include "base/sort.h"
#include "model/debug.h"

/* FNV-1a. A collision only marks a line as repeated. */
static uint64_t hash_path(const char *path)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *path; path++)
        hash = (hash ^ (uint8_t)*path) * 0x100000001b3;
    return hash;
}

/* `templates` has, for each file number, a span without `code` and `line`. */
static void add_sequence_spans(LineSpans *spans, const LineSequence *sequence,
                               const LineSpans *templates)
{
    const size_t first = spans->count;
    for (size_t i = 0; i + 1 < sequence->rows.count; i++) {
        const LineRow *row = &sequence->rows.items[i];
        if (row->address >= row[1].address || row->file >= templates->count ||
            !templates->items[row->file].path)
            continue;
        LineSpan span = templates->items[row->file];
        span.code = (Range){row->address, row[1].address};
        span.line = (uint32_t)row->line;
        span.line_hash += span.line;
        if (spans->count > first && vec_last(spans)->line_hash == span.line_hash)
            vec_last(spans)->code.end = span.code.end;
        else
            vec_push(spans, span);
    }
}

static void add_table_spans(LineSpans *spans, const LineTable *table, AssemblerKind assembler,
                            Arena *paths)
{
    LineFiles files = {};
    line_header_read_files(table->header, &files);
    LineSpans templates = {};
    vec_each (file, &files) {
        AUTO_FREE char *path =
            file->name ? line_file_build_path(file, table->header->unit->comp_dir) : nullptr;
        vec_push(&templates, {.path = arena_strdup(paths, path),
                              .md5 = file->md5,
                              .line_hash = path ? hash_path(path) : 0,
                              .assembler = assembler});
    }
    LineProgram program;
    LineSequence sequence = {};
    line_program_init(&program, table->header);
    vec_each (live, &table->sequences) {
        line_program_seek(&program, live->at.offset);
        if (line_program_next_sequence(&program, &sequence))
            add_sequence_spans(spans, &sequence, &templates);
    }
    vec_free(&sequence.rows);
    vec_free(&templates);
    vec_free(&files);
}

LineSpans collect_assembly_line_spans(const Model *model, Arena *paths)
{
    LineSpans spans = {};
    if (!model->debug)
        return spans;
    vec_each (table, &model->debug->line_tables) {
        const AssemblerKind assembler =
            table->sequences.count ? unit_get_assembler_kind(table->header->unit) : ASSEMBLER_NONE;
        if (assembler != ASSEMBLER_NONE)
            add_table_spans(&spans, table, assembler, paths);
    }
    vec_sort_by(&spans, line_hash);
    for (size_t i = 1; i < spans.count; i++)
        if (spans.items[i].line_hash == spans.items[i - 1].line_hash)
            spans.items[i].is_repeated = spans.items[i - 1].is_repeated = true;
    vec_sort_by(&spans, code.start);
    return spans;
}
