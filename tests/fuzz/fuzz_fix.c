/* Repairs arbitrary bytes in memory, and checks that the rewrite changes no code or data. */
#include "elf/file.h"
#include "repair/rewrite.h"

static bool is_repaired_table(const Section *section)
{
    return strcmp(section->name, ".eh_frame") == 0 || strcmp(section->name, ".sframe") == 0 ||
           (section->type == SHT_SHLIB && strcmp(section->name, ".phdr") == 0);
}

static void assert_sections_preserved(const Image *original, Bytes contents)
{
    AUTO_FREE char *error = nullptr;
    Image *repaired = image_open_memory("repaired", contents, &error);
    if (!repaired || repaired->sections.count < original->sections.count)
        abort();
    for (size_t i = 1; i < original->sections.count; i++) {
        const Section *before = &original->sections.items[i];
        const Section *after = &repaired->sections.items[i];
        if (!(before->flags & SHF_ALLOC) || before->bytes.size == 0 || is_repaired_table(before))
            continue;
        if (!range_equals(before->memory, after->memory) ||
            before->file_offset != after->file_offset || before->bytes.size != after->bytes.size ||
            memcmp(before->bytes.data, after->bytes.data, before->bytes.size) != 0)
            abort();
    }
    image_close(repaired);
}

static void repair_binary(const Binary *binary)
{
    const LintOptions options = {.jobs = 1};
    FileReport report;
    file_report_init(&report, "input");
    TableRepair *repair = table_repair_new(options.jobs);
    Lint *lint = lint_run_observed(binary, &options, &report, table_repair_get_observer(repair));
    RewrittenFile output = {};
    if (!report.error) {
        table_repair_finish(repair, lint_get_model(lint));
        if (!rewrite_file(lint_get_model(lint), repair, &output))
            assert_sections_preserved(binary->image,
                                      (Bytes){output.bytes.items, output.bytes.count});
    }
    vec_free(&output.bytes);
    table_repair_free(repair);
    lint_free(lint);
    file_report_deinit(&report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *error = nullptr;
    const SearchOptions search = {.self_contained = true};
    Binary *binary = binary_open_memory("input", (Bytes){data, size}, &search, &error);
    if (binary && binary->has_code && binary->image->type != ET_REL)
        repair_binary(binary);
    binary_close(binary);
    return 0;
}
