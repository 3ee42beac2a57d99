/* --fix and --fix-output for one input: repair, rewrite, lint the result, replace. */
#pragma once

#include "findings/options.h"
#include "input/inputs.h"
#include "repair/tables.h"

typedef struct {
    const char *output_path; /* nullptr to replace the input */
    const char *const
        *input_paths; /* as on the command line; only files under these are replaced */
    size_t input_path_count;
    const SearchOptions *search;
    const LintOptions *lint;
} FixOptions;

typedef struct {
    size_t fixed_count; /* the findings of enabled rules that are gone */
    UnfixedFunctions unfixed;
    bool changed_sections[REPAIRED_SECTION_COUNT];
    const char *output_path; /* of --fix-output, or nullptr */
    VEC(const char *) notes; /* limits of the repair */
    Arena strings;
} FixResult;

/*
 * Repairs `input`, which `*binary` was opened from, and replaces `*binary` with the repaired file.
 * Returns the result of lint_run for that file, `options->lint` and `report`, and sets `*result`.
 * On failure returns nullptr and sets the error of `report`; no file has changed then.
 */
[[nodiscard]] Lint *fix_input(const Input *input, const FixOptions *options, Binary **binary,
                              FileReport *report, FixResult **result);
void fix_result_free(FixResult *result); /* `result` may be null */
