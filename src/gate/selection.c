#include "gate/selection.h"

static bool is_same_group(const Finding *a, const Finding *b)
{
    return finding_has_same_cause(a, b) && rule_has_trait(a->rule, TRAIT_PER_CALL) && a->symbol &&
           b->symbol && (a->symbol == b->symbol || strcmp(a->symbol, b->symbol) == 0);
}

size_t get_group_size(const FindingList *findings, size_t first)
{
    size_t end = first + 1;
    while (end < findings->count && is_same_group(findings->items[first], findings->items[end]))
        end++;
    return end - first;
}

size_t get_group_limit(Severity severity, size_t limit)
{
    return severity == SEVERITY_NOTE ? MAX_NOTE_GROUPS : limit;
}

/* Moves the findings with the cause of the first one from `remaining` to `cause`. */
static void extract_cause(FindingList *remaining, FindingList *cause)
{
    const Finding *first = remaining->items[0];
    size_t count = cause->count = 0;
    vec_each (finding, remaining) {
        if (finding_has_same_cause(first, *finding))
            vec_push(cause, *finding);
        else
            remaining->items[count++] = *finding;
    }
    remaining->count = count;
}

static void select_excerpt(FindingList *reported, FindingList *shown)
{
    FindingList cause = {};
    while (reported->count) {
        extract_cause(reported, &cause);
        size_t remaining = get_group_limit(cause.items[0]->severity, MAX_GROUPS_PER_FILE);
        for (size_t first = 0, size; first < cause.count && remaining; first += size, remaining--) {
            size = get_group_size(&cause, first);
            for (size_t i = 0; i < size && i < MAX_CALLS_PER_GROUP; i++)
                vec_push(shown, cause.items[first + i]);
        }
    }
    vec_free(&cause);
}

void select_findings(const CheckedFile *file, FindingSelection selection, FindingList *shown)
{
    FindingList reported = {};
    vec_each (entry, &file->entries)
        if (entry->disposition == DISPOSITION_REPORTED)
            vec_push(selection == SELECT_EXCERPT ? &reported : shown, entry->finding);
    select_excerpt(&reported, shown);
    vec_free(&reported);
}
