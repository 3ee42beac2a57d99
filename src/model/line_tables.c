/* Runs each line program once, and retains only the row data that the rules need. */
#include "build.h"

#include "base/parallel.h"

#include <inttypes.h>

typedef struct {
    Model *model;
    LineTable *table;
    Ranges owned;            /* a set: the code and the functions of the table's units */
    uint32_t *usage_by_file; /* by file index: 1 + its index in `file_usages`, or 0 */
    uint64_t bad_file_end;   /* end of the function with the last reported invalid file index */
    uint64_t negative_end;
    uint64_t foreign_end;
} LineTableReader;

static const Unit *get_first_unit(const LineTable *table)
{
    return table->units.count ? table->units.items[0] : nullptr;
}

static bool sequence_is_live(const LineTableReader *reader, Range code)
{
    const Layout *layout = &reader->model->layout;
    const LineTable *table = reader->table;
    if (table->units.count == 1)
        return unit_span_is_live(get_first_unit(table), layout, code);
    if (code.start != 0)
        return layout_is_live(layout, code);
    const Range *owned = ranges_find(&reader->owned, 0);
    return owned && code.end <= owned->end && !ranges_find(&table->covered, 0);
}

/* The end of the function at the address or, between functions, the address after it. */
static uint64_t get_function_end(const LineTableReader *reader, uint64_t address)
{
    const Function *function = model_find_function(reader->model, address);
    return function ? function->code.end : address + 1;
}

PRINTF(5, 6)
static void report_error(LineTableReader *reader, uint64_t offset, ParseErrorKind kind,
                         uint64_t address, const char *format, ...)
{
    LineTable *table = reader->table;
    if (!parse_errors_try_reserve(&table->errors, kind))
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = mem_vprintf(format, args);
    va_end(args);
    ParseError *error = parse_errors_add(
        &table->errors, kind, line_header_get_position(table->header, offset), "%s", message);
    if (address != 0 && ranges_find(&reader->model->layout.code, address))
        error->code = range_from_size(address, 1);
}

/* Reports an error and returns false if the rows are out of order. */
static bool rows_are_sorted(LineTableReader *reader, const LineSequence *sequence)
{
    const Layout *layout = &reader->model->layout;
    const LineRow *rows = sequence->rows.items;
    for (size_t i = 1; i < sequence->rows.count; i++) {
        if (__builtin_expect(rows[i].address >= rows[i - 1].address, 1))
            continue;
        report_error(reader, sequence->offset, PARSE_ERROR_LINE, rows[i - 1].address,
                     "the address decreases within a line sequence, from %s to %s",
                     layout_format_address(layout, rows[i - 1].address).text,
                     layout_format_address(layout, rows[i].address).text);
        return false;
    }
    return true;
}

static void record_negative_line(LineTableReader *reader, const LineSequence *sequence,
                                 const LineRow *row)
{
    vec_push(&reader->table->negative_lines, {row->address, row[1].address});
    if (row->address < reader->negative_end)
        return;
    reader->negative_end = get_function_end(reader, row->address);
    report_error(reader, sequence->offset, PARSE_ERROR_LINE_NEGATIVE, row->address,
                 "a line table row has the negative line number %" PRId32, row->line);
}

static void record_file_usage(LineTableReader *reader, const LineSequence *sequence,
                              const LineRow *row)
{
    LineTable *table = reader->table;
    if (row->file >= table->header->first_file && row->file < sequence->file_limit) {
        if (row->line != 0 && row->file < table->header->file_limit) {
            vec_push(&table->file_usages, {row->file, .address = row->address});
            reader->usage_by_file[row->file] = (uint32_t)table->file_usages.count;
        }
    } else if (row->address >= reader->bad_file_end) {
        reader->bad_file_end = get_function_end(reader, row->address);
        report_error(reader, sequence->offset, PARSE_ERROR_FILE_INDEX, row->address,
                     "a line table row has file index %u, but the line table has %" PRIu64
                     " file%s",
                     row->file, sequence->file_limit - table->header->first_file,
                     sequence->file_limit - table->header->first_file == 1 ? "" : "s");
    }
}

/* The linker has folded the function into one that another unit owns. */
static bool is_folded(const LineTableReader *reader, Range sequence)
{
    const Function *first = model_find_function(reader->model, sequence.start);
    const Function *last = model_find_function(reader->model, sequence.end - 1);
    return first && first->code.start == sequence.start &&
           (!last || last->code.end == sequence.end);
}

static void find_foreign_rows(LineTableReader *reader, const LineSequence *sequence,
                              LocatedRange located)
{
    const Model *model = reader->model;
    const Range gap = ranges_find_first_gap(&reader->owned, located.code);
    if (range_is_empty(gap) || (gap.start == located.code.start && is_folded(reader, located.code)))
        return;
    const LineRow *rows = sequence->rows.items;
    reader->foreign_end = gap.start;
    for (size_t i = 0; i + 1 < sequence->rows.count; i++) {
        const uint64_t address = rows[i].address;
        if (address < reader->foreign_end || address == rows[i + 1].address ||
            ranges_find(&reader->owned, address))
            continue;
        const Function *function = model_find_function(model, address);
        const bool is_outside_code = !ranges_find(&model->layout.code, address);
        if (function || is_outside_code) {
            reader->foreign_end = function ? function->code.end : UINT64_MAX;
            vec_push(&reader->table->foreign_rows, {{address, rows[i + 1].address}, located.at});
        }
    }
}

static void mark_row_starts(Model *model, const LineSequence *sequence)
{
    const size_t index = ranges_find_index(&model->layout.code, sequence->rows.items[0].address);
    const Range code = model->layout.code.items[index];
    const uint64_t bias = model->code_offsets.items[index] - code.start;
    BitmapWriter writer = {.bitmap = &model->row_starts};
    const uint64_t last = vec_last(&sequence->rows)->address,
                   end = last < code.end ? last : code.end;
    for (const LineRow *row = sequence->rows.items; row->address < end; row++)
        bitmap_writer_add(&writer, row->address + bias);
    bitmap_writer_flush(&writer);
}

static LineFileUsage *find_file_usage(const LineTableReader *reader, const LineRow *row)
{
    const LineTable *table = reader->table;
    const uint32_t usage =
        row->file < table->header->file_limit ? reader->usage_by_file[row->file] : 0;
    return usage ? &table->file_usages.items[usage - 1] : nullptr;
}

static void collect_rows(LineTableReader *reader, const LineSequence *sequence)
{
    LineTable *table = reader->table;
    reader->bad_file_end = reader->negative_end = 0;
    LineFileUsage *usage = nullptr;
    for (const LineRow *row = sequence->rows.items, *last = vec_last(&sequence->rows); row < last;
         row++) {
        if (!usage || usage->file != row->file) {
            if (!find_file_usage(reader, row))
                record_file_usage(reader, sequence, row);
            usage = find_file_usage(reader, row);
        }
        if (usage && row->line > (int32_t)usage->max_line && row->address != row[1].address) {
            usage->max_line = (uint32_t)row->line;
            usage->max_line_address = row->address;
        }
        if (row->line == 0)
            vec_push(&table->line_zero, {row->address, row[1].address});
        else if (__builtin_expect(row->line < 0, 0))
            record_negative_line(reader, sequence, row);
        if (row->is_prologue_end)
            vec_push(&table->prologue_ends, {row->address});
    }
}

static void process_sequence(LineTableReader *reader, const LineSequence *sequence)
{
    LineTable *table = reader->table;
    const LocatedRange located = {
        {sequence->rows.items[0].address, vec_last(&sequence->rows)->address},
        line_header_get_position(table->header, sequence->offset)};
    if (!sequence_is_live(reader, located.code)) {
        dead_overlap_update(&table->dead_overlap, &reader->model->layout, located);
    } else if (!rows_are_sorted(reader, sequence)) {
        table->is_complete = false;
    } else if (!range_is_empty(located.code)) {
        vec_push(&table->sequences, located);
        vec_push(&table->covered, located.code);
        collect_rows(reader, sequence);
        inline_trees_add_rows(reader->model, table, sequence);
        find_foreign_rows(reader, sequence, located);
        mark_row_starts(reader->model, sequence);
    }
}

/* Opcodes are checked in dead sequences too, since consumers lose the rest of the program. */
static void report_opcodes(LineTableReader *reader, const LineProgram *program)
{
    if (program->unknown.offset != 0)
        report_error(
            reader, program->unknown.offset, PARSE_ERROR_LINE_OPCODE, program->unknown.address,
            "the line program has the unknown extended opcode 0x%02x", program->unknown.opcode);
    if (program->has_vendor_opcode)
        parse_errors_excuse(&reader->table->errors, PARSE_ERROR_LINE_OPCODE, (Range){},
                            EXCUSE_VENDOR_LINE_OPCODE);
}

static void read_program(LineTableReader *reader)
{
    LineTable *table = reader->table;
    LineProgram program;
    LineSequence sequence = {};
    line_program_init(&program, table->header);
    table->is_complete = true;
    while (line_program_next_sequence(&program, &sequence) && sequence.is_terminated)
        process_sequence(reader, &sequence);

    const uint64_t last = sequence.rows.count ? vec_last(&sequence.rows)->address : 0;
    if (program.cursor.error)
        report_error(reader, sequence.offset, PARSE_ERROR_LINE, last,
                     "the line program cannot be read at offset 0x%" PRIx64 ": %s",
                     program.cursor.error_offset, program.cursor.error);
    else if (sequence.rows.count > 0)
        report_error(reader, sequence.offset, PARSE_ERROR_LINE, last,
                     "a line sequence has no DW_LNE_end_sequence");
    table->is_complete &= !program.cursor.error && sequence.rows.count == 0;
    if (!program.cursor.error)
        report_opcodes(reader, &program);
    vec_free(&sequence.rows);

    Cursor program_cursor = table->header->program;
    image_evict_pages(table->header->unit->file->image,
                      cursor_read_bytes(&program_cursor, cursor_get_remaining(&program_cursor)));
}

static void read_table(void *context, size_t index, unsigned worker)
{
    (void)worker;
    Model *model = context;
    LineTable *table = &model->debug->line_tables.items[index];
    if (!table->header->is_usable)
        return;
    AUTO_FREE uint32_t *usage_by_file =
        mem_alloc(table->header->file_limit + 1, sizeof *usage_by_file);
    LineTableReader reader = {model, table, .usage_by_file = usage_by_file};
    vec_each (entry, &table->units) {
        const Unit *unit = *entry;
        if (!unit->range_owner || unit->range_owner->lines != table) {
            budget_charge(&model->debug->budget, unit->range_owner ? unit->code.count : 0);
            if (!budget_is_exhausted(&model->debug->budget))
                vec_append(&reader.owned, &unit->code);
        }
        vec_append(&reader.owned, &unit->subprogram_code);
    }
    ranges_normalize(&reader.owned);

    read_program(&reader);
    ranges_normalize(&table->covered);
    ranges_normalize(&table->line_zero);
    ranges_normalize(&table->negative_lines);
    vec_sort_by(&table->prologue_ends, address);
    vec_free(&reader.owned);
    table->shift = line_table_find_shift(model, table);
}

/* Units may share a table. If it has no row for `unit`, DW_AT_stmt_list was not relocated. */
static bool has_foreign_lines(const Unit *unit)
{
    if (!unit->lines || !unit->lines->is_complete || unit->lines->units.count < 2)
        return false;
    vec_each (range, &unit->subprogram_code) {
        if (!range_is_empty(ranges_find_first_overlap(&unit->lines->covered, *range)))
            return false;
    }
    return unit->subprogram_code.count > 0;
}

void line_tables_read(Model *model, unsigned jobs)
{
    DebugModel *debug = model->debug;
    vec_each (header, &debug->main.line_headers)
        vec_push(&debug->line_tables, {.header = header});
    vec_each (unit, &debug->units) {
        if (!unit->can_have_code || !unit->main_unit->lines)
            continue;
        unit->lines =
            &debug->line_tables.items[unit->main_unit->lines - debug->main.line_headers.items];
        if (unit->ranges.count > 0 || unit->dead.count > 0 || unit->subprograms.count > 0 ||
            !unit->is_scanned)
            vec_push(&unit->lines->units, unit);
    }
    parallel_for(jobs, debug->line_tables.count, read_table, model);
    vec_each (unit, &debug->units) {
        inline_tree_finish(&unit->inline_tree);
        if ((unit->has_foreign_lines = has_foreign_lines(unit)))
            unit->lines = nullptr;
    }
}

void line_table_deinit(LineTable *table)
{
    vec_free(&table->units);
    vec_free(&table->sequences);
    vec_free(&table->covered);
    vec_free(&table->line_zero);
    vec_free(&table->negative_lines);
    vec_free(&table->prologue_ends);
    vec_free(&table->foreign_rows);
    vec_free(&table->file_usages);
    parse_errors_deinit(&table->errors);
}
