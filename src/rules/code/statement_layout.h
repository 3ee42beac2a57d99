/* Assigns addresses to the statements of an assembly source, from its line table and its code. */
#pragma once

#include "assembly_lines.h"
#include "input/assembly_source.h"

typedef struct {
    const Statement *statement;
    uint64_t start;
    uint64_t end; /* equal to `start` if it is unknown */
} StatementRange;

typedef struct {
    const AssemblySource *source;
    Decoder *decode;
    Code code;                  /* of the functions to lay out */
    VEC(StatementRange) ranges; /* by address; omits each statement whose address is uncertain */
} StatementLayout;

/*
 * Appends the statements of `span`, which must start within `layout->code`. `next` is the span that
 * follows in the same file and code, or null. Returns false if the source contradicts the line
 * table.
 */
bool statement_layout_add_span(StatementLayout *layout, const LineSpan *span, const LineSpan *next);

/* Appends the data directives between the start of the code and its first span, which comes next.
 */
void statement_layout_add_leading_data(StatementLayout *layout, const LineSpan *first_span);

/* Returns the address after the instruction at `address`, which must be within `layout->code`. */
uint64_t statement_layout_skip_instruction(const StatementLayout *layout, uint64_t address);
