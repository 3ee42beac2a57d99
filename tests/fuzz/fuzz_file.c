/* Checks arbitrary bytes as an input file and writes the report in each format. */
#include "check_bytes.h"
#include "gate/identity.h"
#include "report/formats.h"

#include <jansson.h>

static void assert_valid_report(const Report *report, ReportFormat format)
{
    AUTO_FREE char *text = nullptr;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    write_report(out, format, report,
                 (ReportStyle){.text = {.all = true, .with_all_notices = true}});
    fclose(out);
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)text[i] < ' ' && text[i] != '\n')
            abort();
    if (format == FORMAT_JSON || format == FORMAT_SARIF || format == FORMAT_GITLAB) {
        json_t *parsed = json_loadb(text, size, JSON_DECODE_INT_AS_REAL, nullptr);
        if (!parsed)
            abort();
        json_decref(parsed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Report report;
    check_bytes((Bytes){data, size}, &report);
    report_assign_fingerprints(&report);
    for (ReportFormat format = 0; format < FORMAT_COUNT; format++)
        assert_valid_report(&report, format);
    report_deinit(&report);
    return 0;
}
