/* Splits a source file of the GNU assembler into statements. It expands no macro. */
#pragma once

#include "arch/arch.h"
#include "base/vec.h"

typedef enum {
    STATEMENT_LABEL,
    STATEMENT_CFI,         /* a .cfi_* directive */
    STATEMENT_DECLARATION, /* emits no bytes, such as .globl or an assignment */
    STATEMENT_SIZE,        /* .size */
    STATEMENT_CONDITIONAL, /* .if, #if and their other clauses */
    STATEMENT_INSTRUCTION, /* this and the following kinds may emit bytes */
    STATEMENT_MACRO,       /* an invocation */
    STATEMENT_DATA,        /* .byte and similar, which may encode instructions */
    STATEMENT_ALIGNMENT,
    /* Any other directive, a statement of several lines, or the body of .macro, .rept or .irp. */
    STATEMENT_OPAQUE,
} StatementKind;

typedef struct {
    uint64_t line;      /* from 1 */
    uint32_t column;    /* in bytes, from 1 */
    uint32_t offset;    /* in the file */
    uint32_t length;    /* without comments; for a label, without the colon */
    uint32_t data_size; /* in bytes, for STATEMENT_DATA */
    uint32_t branch_id; /* identifies the innermost clause of a conditional; 0 outside of any */
    StatementKind kind;
    bool starts_line; /* a line inserted above comes directly before it, apart from labels */
    bool ends_line;   /* a line inserted below comes directly after it */
} Statement;

typedef struct {
    VEC(Statement) statements;
    bool has_includes; /* so a STATEMENT_INSTRUCTION may invoke a macro from another file */
} AssemblySource;

/* Fills the zeroed `source` from the null-terminated `text`, which must be below 4 GiB. */
void assembly_source_parse(AssemblySource *source, const char *text, bool is_preprocessed,
                           const Arch *arch);
void assembly_source_deinit(AssemblySource *source);
