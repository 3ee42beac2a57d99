/* Where the source lines of a function's code can be, by language. */
#pragma once

#include "dwarf/die.h"

typedef enum {
    /* Macros retain their own lines, and closures are indistinguishable from functions. */
    LINES_ANYWHERE,
    /* In its body, or in a declaration: a default argument, or the initialiser of a member. */
    LINES_IN_BODY_OR_DECLARATION,
    /* Only between the first and last line of its definition. */
    LINES_IN_BODY,
} LineScopePolicy;

LineScopePolicy source_get_line_policy(const DwarfUnit *unit);

bool source_is_c(const DwarfUnit *unit);
bool source_is_cxx(const DwarfUnit *unit);

/* Whether the alternatives of a variant record or an anonymous union are written as plain members
 * of the enclosing record. */
bool source_flattens_variants(const DwarfUnit *unit);

/* Whether the last member of a struct may stand for any number of elements, and lie past its size.
 */
bool source_has_unsized_tails(const DwarfUnit *unit);

/* Whether the exported functions of `unit` follow the platform's C calling convention. */
bool source_uses_c_convention(const DwarfUnit *unit);

/* Whether a function that a macro defines may start on the line of an argument of the macro. */
bool source_keeps_macro_argument_lines(const DwarfUnit *unit);

/* Whether a function of `unit` may be exported as `symbol`, and keep its own name in its DIE. */
bool source_may_export_as(const DwarfUnit *unit, const char *symbol);

/* Whether `path` stands for code that the compiler generated from lines of other files. */
bool source_is_generated_file(const char *path);

/* Whether `nesting_name` proves that the function is not nested in another, and shares no lines
 * with others, as constructors share member initialisers. */
bool source_is_top_level(LineScopePolicy line_policy, const char *nesting_name);
/* The name to pass to source_is_top_level; may be null. */
const char *source_get_nesting_name(LineScopePolicy line_policy, const DieDeclaration *function);
