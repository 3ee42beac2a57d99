#include "statement_layout.h"

#include "base/sort.h"

static Instruction decode_instruction(const StatementLayout *layout, uint64_t address)
{
    Instruction instruction = {};
    layout->decode(&layout->code, (uint32_t)(address - layout->code.address), &instruction);
    return instruction;
}

uint64_t statement_layout_skip_instruction(const StatementLayout *layout, uint64_t address)
{
    return address + decode_instruction(layout, address).size;
}

static uint64_t skip_padding(const StatementLayout *layout, uint64_t address, uint64_t end)
{
    while (address < end && decode_instruction(layout, address).flow == FLOW_PADDING)
        address = statement_layout_skip_instruction(layout, address);
    return address;
}

static bool may_emit_bytes(const Statement *statement)
{
    return statement->kind >= STATEMENT_INSTRUCTION;
}

/* Returns the index of the first statement on `line` that may emit bytes, or the statement count.
 */
static size_t find_first_statement(const AssemblySource *source, uint64_t line)
{
    for (size_t i = vec_lower_bound(&source->statements, line, line);
         i < source->statements.count && source->statements.items[i].line == line; i++)
        if (may_emit_bytes(&source->statements.items[i]))
            return i;
    return source->statements.count;
}

void statement_layout_add_leading_data(StatementLayout *layout, const LineSpan *first_span)
{
    const Statement *statements = layout->source->statements.items;
    const size_t end = find_first_statement(layout->source, first_span->line);
    uint64_t size = 0;
    size_t index = end;
    while (index > 0 && size < first_span->code.start - layout->code.address &&
           statements[index - 1].kind == STATEMENT_DATA)
        size += statements[--index].data_size;
    if (size != first_span->code.start - layout->code.address)
        return;
    for (uint64_t address = layout->code.address; index < end; index++) {
        vec_push(&layout->ranges,
                 {&statements[index], address, address + statements[index].data_size});
        address += statements[index].data_size;
    }
}

/* The outcome of assigning one instruction to each statement on the line of a span. */
typedef struct {
    uint64_t address;      /* after the last statement that was laid out */
    const Statement *stop; /* the first statement that was not; null at the end of the file */
    size_t emitting_count;
    bool has_macro;
} SpanScan;

static bool is_scan_end(const Statement *statement, const LineSpan *span, bool is_complete)
{
    if (statement->line == span->line)
        return statement->kind == STATEMENT_OPAQUE || (is_complete && may_emit_bytes(statement));
    if (statement->kind == STATEMENT_DATA || statement->kind == STATEMENT_ALIGNMENT)
        return is_complete;
    return statement->kind >= STATEMENT_SIZE;
}

static SpanScan scan_span(StatementLayout *layout, const LineSpan *span, size_t index, uint64_t end)
{
    SpanScan scan = {.address = span->code.start};
    for (; index < layout->source->statements.count; index++) {
        const Statement *statement = &layout->source->statements.items[index];
        if (is_scan_end(statement, span, scan.address >= end)) {
            scan.stop = statement;
            break;
        }
        if (!may_emit_bytes(statement))
            continue;
        scan.emitting_count++;
        scan.has_macro |= statement->kind == STATEMENT_MACRO;
        const uint64_t start = scan.address;
        if (statement->kind == STATEMENT_ALIGNMENT) {
            scan.address = skip_padding(layout, start, end);
            continue;
        }
        scan.address = statement->kind == STATEMENT_DATA
                           ? start + statement->data_size
                           : statement_layout_skip_instruction(layout, start);
        vec_push(&layout->ranges, {statement, start, scan.address});
    }
    return scan;
}

bool statement_layout_add_span(StatementLayout *layout, const LineSpan *span, const LineSpan *next)
{
    const AssemblySource *source = layout->source;
    const size_t index = find_first_statement(source, span->line);
    if (index == source->statements.count)
        return false;
    if (span->is_repeated)
        return true;
    const uint64_t code_end = layout->code.address + layout->code.bytes.size;
    const uint64_t end = span->code.end < code_end ? span->code.end : code_end;
    const size_t first = layout->ranges.count;
    const SpanScan scan = scan_span(layout, span, index, end);
    const Statement *stop = scan.stop;
    const bool stops_on_line = stop && stop->line == span->line;
    const bool stops_at_next_span =
        next ? stop && stop->line == next->line
             : end == code_end && (!stop || stop->kind == STATEMENT_SIZE);
    /* Every instruction has a row, so the next one must be on the line of the next span. */
    if (next && stop && stop->kind == STATEMENT_INSTRUCTION && !source->has_includes &&
        !stops_at_next_span)
        return false;
    if (layout->ranges.count == first)
        return true;

    StatementRange *range = &layout->ranges.items[first];
    if (scan.emitting_count == 1 && stops_at_next_span && scan.address <= end &&
        range->statement->kind != STATEMENT_DATA) {
        range->end = end; /* a macro or a pseudo-instruction may expand to several instructions */
        return true;
    }
    /* An alignment macro has no row, and leaves padding at the end of the span. */
    const bool is_exact = scan.has_macro ? scan.emitting_count == 1 && scan.address == end
                                         : skip_padding(layout, scan.address, end) == end;
    if (!is_exact || stops_on_line) {
        range->end = range->start;
        layout->ranges.count = first + (range->start == span->code.start);
    }
    return true;
}
