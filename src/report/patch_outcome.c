#include "patch_outcome.h"

#include "base/sort.h"

typedef VEC(Fix) Fixes;

static const Fix *find_fix(const Fixes *fixes, uint64_t address)
{
    const size_t next = vec_upper_bound(fixes, code.start, address);
    return next > 0 && range_contains(fixes->items[next - 1].code, address)
               ? &fixes->items[next - 1]
               : nullptr;
}

static void remove_duplicate_functions(PatchOutcome *outcome)
{
    vec_sort_by(&outcome->omissions, address);
    size_t count = 0;
    vec_each (omission, &outcome->omissions) {
        const char *symbol = omission->finding->symbol;
        const char *previous =
            count ? outcome->omissions.items[count - 1].finding->symbol : nullptr;
        if (!symbol || !previous || strcmp(symbol, previous) != 0)
            outcome->omissions.items[count++] = *omission;
    }
    outcome->omissions.count = count;
}

PatchOutcome compute_patch_outcome(const CheckedFile *file)
{
    /* Only the first finding of a function has its fix. */
    Fixes fixes = {};
    vec_each (entry, &file->entries)
        if (entry->disposition == DISPOSITION_REPORTED && !range_is_empty(entry->finding->fix.code))
            vec_push(&fixes, entry->finding->fix);
    vec_sort_by(&fixes, code.start);

    PatchOutcome outcome = {};
    vec_each (entry, &file->entries) {
        const Finding *finding = entry->finding;
        if (entry->disposition != DISPOSITION_REPORTED || range_is_empty(finding->code) ||
            rule_get_repair_kind(finding->rule) != REPAIR_FROM_CODE)
            continue;
        const Fix *fix = find_fix(&fixes, finding->code.start);
        if (fix && fix_is_patch(fix))
            outcome.fixed_count++;
        else
            vec_push(&outcome.omissions,
                     {finding,
                      fix && fix->patch_error
                          ? fix->patch_error
                          : "no plain CFI directives in an assembly source can be derived for it",
                      finding->code.start});
    }
    remove_duplicate_functions(&outcome);
    vec_free(&fixes);
    return outcome;
}
