#include "report/formats.h"

#include "folded.h"
#include "markdown.h"
#include "report/ci_formats.h"
#include "report/html.h"
#include "report/json.h"

const char *const format_names[FORMAT_COUNT] = {
    [FORMAT_TEXT] = "text",         [FORMAT_JSON] = "json",     [FORMAT_SARIF] = "sarif",
    [FORMAT_GITHUB] = "github",     [FORMAT_GITLAB] = "gitlab", [FORMAT_JUNIT] = "junit",
    [FORMAT_MARKDOWN] = "markdown", [FORMAT_HTML] = "html",     [FORMAT_FOLDED] = "folded",
};

bool format_is_machine_readable(ReportFormat format)
{
    return format != FORMAT_TEXT && format != FORMAT_MARKDOWN && format != FORMAT_FOLDED;
}

void write_report(FILE *out, ReportFormat format, const Report *report, ReportStyle style)
{
    switch (format) {
    case FORMAT_JSON:
        write_json(out, report);
        break;
    case FORMAT_SARIF:
        write_sarif(out, report);
        break;
    case FORMAT_GITHUB:
        write_github(out, report, style.text.fail_on);
        break;
    case FORMAT_GITLAB:
        write_gitlab(out, report);
        break;
    case FORMAT_JUNIT:
        write_junit(out, report, style.text.fail_on);
        break;
    case FORMAT_MARKDOWN:
        write_markdown(out, report, style.text, style.status);
        break;
    case FORMAT_HTML:
        write_html(out, report, style.text, style.status);
        break;
    case FORMAT_FOLDED:
        write_folded(out, report);
        break;
    default:
        write_text(out, report, style.text);
    }
}
