#include "unsorted_summary.h"

#include <inttypes.h>

void unsorted_summary_add(UnsortedSummary *summary, Lint *lint, const FindingSpec *spec,
                          const char *format, ...)
{
    const RuleSetting setting = lint_get_options(lint)->rules[spec->rule];
    const bool reports_each = setting.is_explicit || setting.severity != SEVERITY_NOTE;
    if (!reports_each && summary->count++ > 0)
        return;
    va_list args;
    va_start(args, format);
    char *message = mem_vprintf(format, args);
    va_end(args);
    if (reports_each) {
        lint_emit(lint, spec, "%s", message);
        free(message);
    } else {
        summary->first = *spec;
        summary->first_message = message;
    }
}

void unsorted_summary_emit(UnsortedSummary *summary, Lint *lint, const char *entry_kind)
{
    summary->first.is_summary = true;
    if (summary->count == 1)
        lint_emit(lint, &summary->first, "1 %s is out of order: %s", entry_kind,
                  summary->first_message);
    else if (summary->count > 1)
        lint_emit(lint, &summary->first, "%" PRIu64 " %ss are out of order; first, %s",
                  summary->count, entry_kind, summary->first_message);
    free(summary->first_message);
    *summary = (UnsortedSummary){};
}
