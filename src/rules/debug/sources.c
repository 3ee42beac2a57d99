#include "sources.h"

#include "debug_checks.h"

#include "input/shipped_sources.h"
#include "input/source_file.h"
#include "toolchain/naming.h"

#include <sys/stat.h>

typedef struct {
    char *path;
    uint64_t address;
    const LineTable *table;
    const LineFileUsage *rows;
    const uint8_t *md5; /* may be null */
} SourceUse;

typedef VEC(SourceUse) SourceUses;

char *source_apply_map(const LintOptions *options, const char *path)
{
    vec_each (mapping, &options->source_map) {
        size_t length = strlen(mapping->from);
        while (length > 0 && mapping->from[length - 1] == '/')
            length--;
        if (strncmp(path, mapping->from, length) == 0 && (path[length] == '/' || !path[length]))
            return mem_printf("%s%s", mapping->to, path + length);
    }
    return mem_strdup(path);
}

bool source_is_on_disk(const LintOptions *options, const char *path)
{
    AUTO_FREE char *mapped = source_apply_map(options, path);
    struct stat status;
    return stat(mapped, &status) == 0 && S_ISREG(status.st_mode);
}

uint32_t source_count_lines(const LintOptions *options, const char *path)
{
    AUTO_FREE char *mapped = source_apply_map(options, path);
    SourceFile file;
    return source_file_read(mapped, &file) ? UINT32_MAX : file.line_count;
}

static int compare_uses(const void *left, const void *right)
{
    const SourceUse *a = left, *b = right;
    const int order = strcmp(a->path, b->path);
    if (order != 0 || a->address == b->address)
        return order ? order : (a->table > b->table) - (a->table < b->table);
    return a->address < b->address ? -1 : 1;
}

static SourceUses collect_uses(const DebugModel *debug)
{
    SourceUses uses = {};
    vec_each (table, &debug->line_tables) {
        LineFiles files = {};
        if (table->file_usages.count > 0)
            line_header_read_files(table->header, &files);
        vec_each (use, &table->file_usages) {
            const LineFile *file = use->file < files.count ? &files.items[use->file] : nullptr;
            if (file && file->name && !file->is_embedded && !name_is_pseudo_file(file->name))
                vec_push(&uses, {line_file_build_path(file, table->header->unit->comp_dir),
                                 use->address, table, use, file->md5});
        }
        vec_free(&files);
    }
    if (uses.count > 1)
        qsort(uses.items, uses.count, sizeof *uses.items, compare_uses);
    return uses;
}

static FindingSpec make_spec(RuleId rule, const SourceUse *use, uint64_t address)
{
    const LineHeader *header = use->table->header;
    return (FindingSpec){.rule = rule,
                         .code = range_from_size(address, 1),
                         .section_offset = line_header_get_position(header, header->offset)};
}

/* A line table has an MD5 for all files or for none, so all zeros means unknown. */
static bool has_md5_mismatch(const SourceUse *use, const SourceFile *file)
{
    static const uint8_t unknown[MD5_BYTES];
    return use->md5 && memcmp(use->md5, unknown, MD5_BYTES) != 0 &&
           memcmp(use->md5, file->md5, MD5_BYTES) != 0;
}

/* All of `uses` have the same path. */
static void check_contents(Lint *lint, const SourceUses *uses)
{
    AUTO_FREE char *path = source_apply_map(lint_get_options(lint), uses->items->path);
    SourceFile file;
    const ExcuseId excuse = source_file_read(path, &file);
    if (excuse) {
        lint_excuse(lint, RULE_SOURCE_MISMATCH, range_from_size(uses->items->address, 1), excuse);
        return;
    }
    vec_each (use, uses) {
        if (has_md5_mismatch(use, &file)) {
            const FindingSpec spec = make_spec(RULE_SOURCE_MISMATCH, use, use->address);
            lint_emit(lint, &spec,
                      "the MD5 of source file %s differs from DW_LNCT_MD5 in the line table",
                      use->path);
            return;
        }
        if (use->rows->max_line > file.line_count) {
            const FindingSpec spec =
                make_spec(RULE_SOURCE_MISMATCH, use, use->rows->max_line_address);
            lint_emit(lint, &spec, "the line table refers to line %u of %s, which has %u line%s",
                      use->rows->max_line, use->path, file.line_count,
                      file.line_count == 1 ? "" : "s");
            return;
        }
    }
}

/* Returns whether the inputs ship the file, or are expected to. */
static bool check_shipped_file(Lint *lint, const SourceUse *use)
{
    AUTO_FREE char *path = source_apply_map(lint_get_options(lint), use->path);
    const ShippedSource source = binary_find_shipped_source(lint_get_model(lint)->binary, path,
                                                            use->table->header->unit->comp_dir);
    const FindingSpec spec = make_spec(RULE_SOURCE_MISSING, use, use->address);
    if (source.state == SHIPPED_SOURCE_ABSENT)
        lint_emit(lint, &spec, "the source file %s is not among the shipped sources", use->path);
    else if (source.state == SHIPPED_SOURCE_ELSEWHERE)
        lint_emit(lint, &spec, "the line table names the source file %s, but it is shipped as %s",
                  use->path, source.installed_path);
    return source.state != SHIPPED_SOURCE_UNRELATED;
}

static void check_file(Lint *lint, const SourceUses *uses)
{
    const SourceUse *first = uses->items;
    const LintOptions *options = lint_get_options(lint);
    const bool is_shipped = check_shipped_file(lint, first);
    const bool reports_host_files =
        lint_is_rule_enabled(lint, RULE_SOURCE_MISSING) && !options->checks_only_shipped_sources;
    if (!reports_host_files && !lint_is_rule_enabled(lint, RULE_SOURCE_MISMATCH))
        return;
    if (!source_is_on_disk(options, first->path)) {
        const FindingSpec spec = make_spec(RULE_SOURCE_MISSING, first, first->address);
        if (reports_host_files && !is_shipped)
            lint_emit(lint, &spec, "the source file %s is not on disk", first->path);
        lint_excuse(lint, RULE_SOURCE_MISMATCH, spec.code, EXCUSE_SOURCE_NOT_ON_DISK);
        if (is_shipped)
            lint_skip_rule(lint, RULE_SOURCE_MISMATCH,
                           "shipped sources are not compared; unpack them, and use --source-map");
        else if (!reports_host_files)
            lint_skip_rule(lint, RULE_SOURCE_MISMATCH,
                           "a source file is not on disk; --enable source-missing names it");
    } else if (lint_is_rule_enabled(lint, RULE_SOURCE_MISMATCH)) {
        check_contents(lint, uses);
    }
}

void check_sources(Lint *lint)
{
    if (!lint_is_rule_enabled(lint, RULE_SOURCE_MISSING) &&
        !lint_is_rule_enabled(lint, RULE_SOURCE_MISMATCH))
        return;
    SourceUses uses = collect_uses(lint_get_model(lint)->debug);
    for (size_t first = 0, end = 0; first < uses.count; first = end) {
        while (end < uses.count && strcmp(uses.items[end].path, uses.items[first].path) == 0)
            end++;
        check_file(lint, &(SourceUses){uses.items + first, end - first, 0});
    }
    vec_each (use, &uses)
        free(use->path);
    vec_free(&uses);
}
