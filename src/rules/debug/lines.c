#include "debug_checks.h"

constexpr uint64_t MAX_FRAGMENT_PREAMBLE_SIZE = 32; /* bytes */
EXCUSE_STATES_VALUE(MAX_FRAGMENT_PREAMBLE_SIZE, 32, EXCUSE_COLD_FRAGMENT_PREAMBLE);

static void check_line_table_exists(Lint *lint, const Unit *unit)
{
    const Ranges *code = unit->subprogram_code.count ? &unit->subprogram_code : &unit->code;
    const DwarfUnit *header_unit = unit->main_unit;
    const bool has_stmt_list = header_unit->lines_attribute.kind != VALUE_NONE;
    const char *error_message = has_stmt_list ? "there is no .debug_line" : "no DW_AT_stmt_list";
    if (unit->has_foreign_lines)
        error_message = "its DW_AT_stmt_list refers to the line table of another unit";
    else if (code->count == 0 || unit->lines)
        return;
    else if (has_stmt_list && dwarf_get_section_size(header_unit->file, DEBUG_LINE) > 0) {
        if (lint_can_defer_to_rule(lint, RULE_LINE_MISSING, RULE_DIE_BAD_OFFSET))
            return;
        error_message = "its DW_AT_stmt_list refers to no line table in .debug_line";
    }
    lint_emit(lint,
              &(FindingSpec){.rule = RULE_LINE_MISSING,
                             .code = code->items[0],
                             .section_offset = unit_get_offset(unit),
                             .unit = unit},
              "%s has code, but %s", unit_get_label(unit), error_message);
}

bool can_defer_to_line_shift(const Lint *lint, RuleId rule, const LineTable *table)
{
    return table && table->shift.function_count > 0 &&
           lint_can_defer_to_rule(lint, rule, RULE_LINE_ROWS_SHIFTED);
}

static void check_row_shift(Lint *lint, const LineTable *table, const Unit *unit)
{
    const LineShift *shift = &table->shift;
    if (shift->function_count == 0)
        return;
    const FindingSpec spec = {.rule = RULE_LINE_ROWS_SHIFTED,
                              .code = shift->function,
                              .section_offset =
                                  line_header_get_position(table->header, table->header->offset),
                              .unit = unit};
    if (shift->is_constant)
        lint_emit(lint, &spec, "the address of every line table row of %s is off by %+jd bytes",
                  unit_get_label(unit), (intmax_t)shift->distance);
    else
        lint_emit(lint, &spec,
                  "the line table rows of %s are late in %zu functions: the row for this "
                  "function's opening line is at entry+%jd, expected entry+0",
                  unit_get_label(unit), shift->function_count, (intmax_t)shift->distance);
}

static void check_rows_outside_unit(Lint *lint, const LineTable *table, const Unit *unit)
{
    /* Without valid ranges, the extent of the unit's code is unknown. */
    if ((unit && (unit->has_invalid_ranges || !unit->is_scanned)) ||
        can_defer_to_line_shift(lint, RULE_LINE_OUTSIDE_CU, table))
        return;
    vec_each (row, &table->foreign_rows) {
        const Function *function = model_find_function(lint_get_model(lint), row->code.start);
        const FindingSpec spec = {.rule = RULE_LINE_OUTSIDE_CU,
                                  .code = row->code,
                                  .section_offset = row->at,
                                  .unit = unit};
        const char *owner = unit ? unit_get_label(unit) : "a unit without code";
        if (!function)
            lint_emit(lint, &spec, "a line table row of %s starts outside executable memory",
                      owner);
        else
            lint_emit(lint, &spec, "a line table row of %s starts in a function %s%s", owner,
                      function->unit ? "of " : "that no unit covers",
                      function->unit ? unit_get_label(function->unit) : "");
    }
}

/* Whether the code neither calls, traps nor returns, so that no backtrace has a frame in it. */
static bool has_no_call_or_exit(const Model *model, const Function *function, Range range)
{
    const Image *image = model->binary->image;
    Decoder *decode =
        model_is_thumb(model, function) ? image->arch->decode_thumb : image->arch->decode;
    const Code code = image_get_code(image, range);
    if (!decode || code.bytes.size < range_get_size(range))
        return false;
    Instruction instruction;
    for (uint32_t offset = 0; offset < range_get_size(range); offset += instruction.size) {
        decode(&code, offset, &instruction);
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_PADDING &&
            instruction.target_kind != TARGET_DIRECT)
            return false;
        if (instruction.flow == FLOW_CALL || instruction.flow == FLOW_INVALID)
            return false;
    }
    return true;
}

/* gcc emits no row for the moves and jumps that it generates at the start of a cold fragment. */
static bool is_fragment_preamble(const Model *model, const Function *function, Range gap)
{
    return function->is_fragment && gap.start == function->code.start &&
           range_get_size(gap) <= MAX_FRAGMENT_PREAMBLE_SIZE &&
           has_no_call_or_exit(model, function, gap);
}

static void check_gaps(Lint *lint, const Function *function, Coverage *coverage)
{
    const LineTable *table = function->unit->lines;
    coverage->total += range_get_size(function->code);
    if (!table)
        return;
    const uint64_t bytes_with_row = ranges_count_covered(&table->covered, function->code);
    const uint64_t bytes_without_line =
        ranges_count_covered(&table->line_zero, function->code) +
        ranges_count_covered(&table->negative_lines, function->code);
    /* Where sequences overlap, a byte can be in both sets. */
    coverage->covered +=
        bytes_with_row > bytes_without_line ? bytes_with_row - bytes_without_line : 0;
    if (bytes_with_row == range_get_size(function->code) || !table->is_complete ||
        can_defer_to_line_shift(lint, RULE_LINE_GAP, table))
        return;
    const FindingSpec spec = {.rule = RULE_LINE_GAP,
                              .code = ranges_find_first_gap(&table->covered, function->code),
                              .section_offset =
                                  line_header_get_position(table->header, table->header->offset)};
    if (bytes_with_row + range_get_size(spec.code) == range_get_size(function->code) &&
        is_fragment_preamble(lint_get_model(lint), function, spec.code))
        lint_excuse(lint, RULE_LINE_GAP, spec.code, EXCUSE_COLD_FRAGMENT_PREAMBLE);
    else if (bytes_with_row == 0)
        lint_emit(lint, &spec, "the line table has no row for this function");
    else
        lint_emit(lint, &spec, "the line table has no row for %ju of this function's %ju bytes",
                  (uintmax_t)(range_get_size(function->code) - bytes_with_row),
                  (uintmax_t)range_get_size(function->code));
}

void check_lines(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    const DebugModel *debug = model->debug;
    if (debug->lines_error) {
        lint_skip_rules(lint, NEEDS_LINES, "%s", debug->lines_error);
        return;
    }
    vec_each (unit, &debug->units)
        check_line_table_exists(lint, unit);

    AttributedRanges ranges = {};
    size_t incomplete_count = 0;
    vec_each (table, &debug->line_tables) {
        const Unit *unit = table->units.count ? table->units.items[0] : nullptr;
        lint_emit_parse_errors(lint, &table->errors, unit);
        check_row_shift(lint, table, unit);
        check_rows_outside_unit(lint, table, unit);
        incomplete_count += !table->is_complete;
        vec_each (sequence, &table->sequences)
            vec_push(&ranges, {*sequence, unit});
    }
    if (incomplete_count > 0)
        lint_skip_rules(lint, NEEDS_LINES, "%zu of %zu line tables cannot be read in full",
                        incomplete_count, debug->line_tables.count);
    check_overlaps(
        lint, (OverlapRule){RULE_LINE_OVERLAP, "the line table of ", .within_unit = true}, &ranges);
    vec_free(&ranges);

    vec_each (function, &model->functions) {
        if (!function->unit)
            continue;
        Coverage coverage = {};
        check_gaps(lint, function, &coverage);
        lint_add_function_metric(lint, COVERAGE_LINES, function, coverage);
    }
}
