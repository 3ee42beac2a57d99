#include "report/text.h"

#include "comparison.h"
#include "core.h"
#include "fix_result.h"
#include "lookup_results.h"
#include "profile.h"
#include "text_findings.h"
#include "text_summary.h"
#include "units.h"

void write_text(FILE *out, const Report *report, TextStyle style)
{
    if (!report->lookup_query)
        text_write_cores(out, report, style);
    vec_each (profile, &report->profiles)
        text_write_profile(out, *profile, style);

    vec_each (file, &report->files)
        if (text_is_file_listed(report, *file, style))
            text_write_lookup_results(out, *file, style);

    Causes causes = text_select_causes(report, style);
    vec_each (cause, &causes)
        text_write_cause(out, cause, style);
    causes_free(&causes);

    if (report->by_unit)
        vec_each (file, &report->files)
            if (text_is_file_listed(report, *file, style))
                text_write_units(out, *file, style);
    if (!style.quiet)
        text_write_comparison(out, report, style);
    vec_each (file, &report->files)
        text_write_fix_result(out, *file, style);
    write_text_summary(out, report, style);
    text_write_notices(out, report, style);
}
