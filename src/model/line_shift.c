/* Detects a line table whose rows are all displaced against the functions of its unit. */
#include "build.h"

#include "base/sort.h"

/* In bytes: how far a function's first row may be from its entry if it is one instruction late. */
constexpr uint64_t MAX_INSTRUCTION_SIZE = 15;
constexpr size_t MAX_COMPARED_ROWS = 64; /* per function */

typedef VEC(LineRow) LineRows;

/* A compiler starts a sequence at a function's entry, or anywhere in a fragment. */
static bool has_sequence_off_entry(const Model *model, const LineTable *table)
{
    const Function *function = nullptr;
    vec_each (sequence, &table->sequences) {
        /* Sequences usually follow the order of the functions, which avoids the search. */
        function = function && function < vec_last(&model->functions) &&
                           function[1].code.start == sequence->code.start
                       ? function + 1
                       : model_find_function(model, sequence->code.start);
        if (!function || (function->code.start != sequence->code.start && !function->is_fragment))
            return true;
    }
    return false;
}

/* Returns the live rows by address, without those that end a sequence. */
static LineRows read_rows(const LineTable *table)
{
    LineRows rows = {};
    LineProgram program;
    LineSequence sequence = {};
    line_program_init(&program, table->header);
    vec_each (live, &table->sequences) {
        line_program_seek(&program, live->at.offset);
        if (!line_program_next_sequence(&program, &sequence))
            continue;
        sequence.rows.count--;
        vec_append(&rows, &sequence.rows);
    }
    vec_free(&sequence.rows);
    vec_sort_by(&rows, address);
    return rows;
}

static bool has_row(const LineRows *rows, uint64_t address)
{
    const size_t index = vec_lower_bound(rows, address, address);
    return index < rows->count && rows->items[index].address == address;
}

/* The rows span as many bytes as the functions, and one starts at each displaced entry. */
static LineShift find_constant_shift(const Unit *unit, const LineRows *rows)
{
    const Ranges *code = &unit->subprogram_code, *covered = &unit->lines->covered;
    const uint64_t distance = covered->items[0].start - code->items[0].start;
    if (distance == 0 || vec_last(covered)->end - vec_last(code)->end != distance)
        return (LineShift){};
    LineShift shift = {.distance = (int64_t)distance, .is_constant = true};
    vec_each (subprogram, &unit->subprograms) {
        if (subprogram->is_fragment)
            continue;
        if (!has_row(rows, subprogram->code.start + distance))
            return (LineShift){};
        if (shift.function_count++ == 0 || subprogram->code.start < shift.function.start)
            shift.function = subprogram->code;
    }
    return shift;
}

/* Among the rows near the entry, the first with the lowest line from DW_AT_decl_line on. */
static const LineRow *find_opening_row(const SubprogramRange *subprogram, const LineRows *rows)
{
    const Unit *unit = subprogram->unit;
    const DieDeclaration declaration =
        die_get_declaration((DieRef){unit->die_unit, subprogram->die});
    const Range code = subprogram->code;
    const size_t first = vec_lower_bound(rows, address, code.start);
    const LineRow *opening = nullptr;
    for (size_t i = first; declaration.line && i < rows->count && i - first < MAX_COMPARED_ROWS;
         i++) {
        const LineRow *row = &rows->items[i];
        if (row->address >= code.end || row->address - code.start > MAX_INSTRUCTION_SIZE)
            break;
        if (row->line >= (int64_t)declaration.line && (!opening || row->line < opening->line) &&
            files_may_be_same(declaration.file,
                              line_header_get_file_key(unit->lines->header, row->file)))
            opening = row;
    }
    return opening;
}

/* A late row in a function of one line is only a gap, as Go leaves in generated functions. */
static bool has_several_lines(const LineRows *rows, Range code)
{
    const size_t first = vec_lower_bound(rows, address, code.start);
    for (size_t i = first + 1;
         i < rows->count && i - first < MAX_COMPARED_ROWS && rows->items[i].address < code.end; i++)
        if (rows->items[i].line != rows->items[first].line)
            return true;
    return false;
}

static LineShift find_late_rows(const Unit *unit, const LineRows *rows)
{
    LineShift shift = {};
    size_t entry_count = 0;
    vec_each (subprogram, &unit->subprograms) {
        if (subprogram->is_fragment || !has_several_lines(rows, subprogram->code))
            continue;
        const LineRow *row = find_opening_row(subprogram, rows);
        entry_count++;
        if (!row || row->address == subprogram->code.start)
            continue;
        if (shift.function_count++ == 0 || subprogram->code.start < shift.function.start) {
            shift.function = subprogram->code;
            shift.distance = (int64_t)(row->address - subprogram->code.start);
        }
    }
    return shift.function_count >= 2 && shift.function_count * 4 >= entry_count * 3 ? shift
                                                                                    : (LineShift){};
}

LineShift line_table_find_shift(const Model *model, const LineTable *table)
{
    const Unit *unit = table->units.count == 1 ? table->units.items[0] : nullptr;
    if (!unit || !table->is_complete || !unit->is_scanned || unit->subprogram_code.count == 0 ||
        !has_sequence_off_entry(model, table))
        return (LineShift){};
    LineRows rows = read_rows(table);
    LineShift shift = find_constant_shift(unit, &rows);
    if (shift.function_count == 0)
        shift = find_late_rows(unit, &rows);
    vec_free(&rows);
    return shift;
}
