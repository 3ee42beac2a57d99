#include "fix_locations.h"

#include "../debug/sources.h"
#include "base/sort.h"
#include "input/source_file.h"
#include "statement_layout.h"

#include <ctype.h>
#include <sys/stat.h>

typedef struct {
    const char *table_path; /* as in the line table */
    const char *path;       /* after the source map */
    char *text;
    AssemblySource parsed;
    const char *error; /* why the file cannot be patched; or nullptr */
} LoadedSource;

typedef struct {
    const Model *model;
    const LintOptions *options;
    Arena *text;
    LineSpans spans;
    LoadedSource source; /* the last one used, since the findings of a rule are in address order */
    StatementLayout layout;
} Locator;

static void unload_source(LoadedSource *source)
{
    free(source->text);
    assembly_source_deinit(&source->parsed);
    *source = (LoadedSource){};
}

/* For the member of an archive, "libfoo.a(member.o)", the archive's time counts. */
static bool is_newer_than_binary(const char *path, const Image *image)
{
    AUTO_FREE char *archive = mem_printf("%.*s", (int)strcspn(image->path, "("), image->path);
    struct stat source, binary;
    if (stat(path, &source) != 0 ||
        (stat(image->path, &binary) != 0 && stat(archive, &binary) != 0))
        return true;
    return source.st_mtim.tv_sec != binary.st_mtim.tv_sec
               ? source.st_mtim.tv_sec > binary.st_mtim.tv_sec
               : source.st_mtim.tv_nsec > binary.st_mtim.tv_nsec;
}

static bool has_md5(const char *path, const uint8_t *md5)
{
    SourceFile file;
    return md5 && source_file_read(path, &file) == EXCUSE_NONE &&
           memcmp(file.md5, md5, sizeof file.md5) == 0;
}

static const char *load_source(Locator *locator, const LineSpan *span)
{
    LoadedSource *source = &locator->source;
    if (source->table_path == span->path)
        return source->error;
    unload_source(source);
    const Image *image = locator->model->binary->image;
    AUTO_FREE char *path = source_apply_map(locator->options, span->path);
    source->table_path = span->path;
    source->path = arena_strdup(locator->text, path);
    source->text = source_file_read_text(path);
    const char *suffix = strrchr(path, '.');
    if (!source->text)
        source->error = arena_printf(locator->text, "%s is not a readable text file", path);
    else if (is_newer_than_binary(path, image) && !has_md5(path, span->md5))
        source->error = arena_printf(locator->text, "%s is newer than the binary", path);
    else
        assembly_source_parse(&source->parsed, source->text, !suffix || strcmp(suffix, ".s") != 0,
                              image->arch);
    return source->error;
}

/* Lays out the statements of `code` that are in the file of `first`, its first span. */
static const char *build_layout(Locator *locator, Range code, const LineSpan *first)
{
    const Model *model = locator->model;
    const Arch *arch = model->binary->image->arch;
    const Function *function = model_find_function(model, code.start);
    StatementLayout *layout = &locator->layout;
    layout->source = &locator->source.parsed;
    layout->decode =
        function && model_is_thumb(model, function) ? arch->decode_thumb : arch->decode;
    layout->code = image_get_code(model->binary->image, code);
    layout->ranges.count = 0;
    if (layout->code.bytes.size != range_get_size(code))
        return "the file does not contain all of its code";
    statement_layout_add_leading_data(layout, first);
    const LineSpan *end =
        locator->spans.items + vec_lower_bound(&locator->spans, code.start, code.end);
    for (const LineSpan *span = first; span < end; span++) {
        const LineSpan *next = span + 1 < end && span[1].path == first->path ? span + 1 : nullptr;
        if (span->path == first->path && !statement_layout_add_span(layout, span, next))
            return arena_printf(locator->text, "%s:%u does not match the line table",
                                locator->source.path, span->line);
    }
    return nullptr;
}

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static bool contains_name(const char *text, size_t length, const char *name)
{
    const size_t name_length = strlen(name);
    for (size_t i = 0; i + name_length <= length; i++)
        if ((i == 0 || !is_name_character(text[i - 1])) &&
            strncmp(text + i, name, name_length) == 0 && !is_name_character(text[i + name_length]))
            return true;
    return false;
}

/*
 * Whether the function's label, or a macro without code that names it, precedes `statement`.
 * Otherwise `statement` may be a macro that aligns and labels the function, or opens its FDE.
 */
static bool follows_function_label(const LoadedSource *source, const Statement *statement,
                                   const char *symbol)
{
    if (statement->kind != STATEMENT_MACRO && !source->parsed.has_includes)
        return true;
    while (symbol && statement > source->parsed.statements.items) {
        statement--;
        if (statement->kind == STATEMENT_DECLARATION || statement->kind == STATEMENT_SIZE)
            continue;
        if (contains_name(source->text + statement->offset, statement->length, symbol))
            return true;
        if (statement->kind >= STATEMENT_INSTRUCTION && statement->kind != STATEMENT_MACRO)
            break;
    }
    return false;
}

/* A macro may begin with directives, or with bytes that have no row. */
static bool can_insert_before(const Locator *locator, const Finding *finding,
                              const StatementRange *range)
{
    const Statement *statement = range->statement;
    const bool is_macro = statement->kind == STATEMENT_MACRO;
    if (is_macro && !finding->fix.adds_fde)
        return false;
    if (range->start == finding->fix.code.start)
        return follows_function_label(&locator->source, statement, finding->symbol);
    const bool has_previous = range > locator->layout.ranges.items;
    if (is_macro)
        return has_previous && range[-1].end == range->start;
    /* If nothing else can hold the existing directives, this is a macro of an included file. */
    return finding->fix.adds_fde || !locator->source.parsed.has_includes || !has_previous ||
           statement[-1].kind != STATEMENT_INSTRUCTION;
}

static void set_step_location(FixStep *step, const Statement *statement, const char *path)
{
    step->source = (SourceLine){path, (uint32_t)statement->line};
    if (step->is_after ? !statement->ends_line : !statement->starts_line)
        step->column = statement->column + (step->is_after ? statement->length : 0);
}

/* Returns the statement that `step` is adjacent to, or null. */
static const Statement *locate_step(const Locator *locator, const Finding *finding, FixStep *step)
{
    const StatementLayout *layout = &locator->layout;
    const size_t next = vec_upper_bound(&layout->ranges, start, step->address);
    const StatementRange *range = next > 0 ? &layout->ranges.items[next - 1] : nullptr;
    if (step->is_after) {
        const uint64_t end = statement_layout_skip_instruction(layout, step->address);
        if (!range || range->end != end) {
            /* The source has no directive at `end`, so the step may precede the next statement. */
            range = next < layout->ranges.count ? &layout->ranges.items[next] : nullptr;
            while (range && range->start < end && range < vec_last(&layout->ranges))
                range++;
            if (!range || range->start != end || range->statement->kind == STATEMENT_MACRO)
                return nullptr;
            *step = (FixStep){.directives = step->directives, .address = end};
        }
    } else if (!range || range->start != step->address ||
               !can_insert_before(locator, finding, range)) {
        return nullptr;
    }
    set_step_location(step, range->statement, locator->source.path);
    return range->statement;
}

/* `first` and `last` are the statements that the new FDE starts and ends with. */
static const char *validate_new_fde(const Statement *first, const Statement *last)
{
    if (first > last || first->branch_id != last->branch_id)
        return "it starts and ends in different parts of a conditional";
    for (const Statement *statement = first; statement < last; statement++)
        if (statement->kind == STATEMENT_CFI)
            return "its source has CFI directives that are not in the binary";
    return nullptr;
}

static const char *locate_steps(Locator *locator, const Finding *finding, FixStep *steps)
{
    const Statement *first = nullptr, *last = nullptr;
    for (size_t i = 0; i < finding->fix.count; i++) {
        last = locate_step(locator, finding, &steps[i]);
        if (!last) {
            const size_t next = vec_upper_bound(&locator->spans, code.start, steps[i].address);
            const LineSpan *span = &locator->spans.items[next - (next > 0)];
            return arena_printf(
                locator->text,
                "a directive belongs within a macro, a repetition or data near %s:%u", span->path,
                span->line);
        }
        first = first ? first : last;
    }
    if (!finding->fix.adds_fde || !first)
        return nullptr;
    const Statement *statements = locator->source.parsed.statements.items;
    while (first > statements && first[-1].kind == STATEMENT_CFI)
        first--;
    return validate_new_fde(first, last);
}

/* Returns why the fix of `finding` cannot become a patch, or null. */
static const char *resolve_fix(Locator *locator, Finding *finding)
{
    Fix *fix = &finding->fix;
    const size_t index = vec_lower_bound(&locator->spans, code.start, fix->code.start);
    if (index == locator->spans.count || locator->spans.items[index].code.start >= fix->code.end)
        return "it has no line table of an assembly source";
    const LineSpan *span = &locator->spans.items[index];
    if (span->assembler != ASSEMBLER_GNU) {
        fix->count = 0;
        return "its assembler has no CFI directives";
    }
    const char *error = load_source(locator, span);
    if (!error)
        error = build_layout(locator, fix->code, span);
    if (error)
        return error;
    AUTO_FREE FixStep *steps = mem_alloc(fix->count, sizeof *steps);
    memcpy(steps, fix->steps, fix->count * sizeof *steps);
    error = locate_steps(locator, finding, steps);
    if (!error)
        memcpy(fix->steps, steps, fix->count * sizeof *steps);
    return error;
}

void fix_resolve_locations(const Model *model, const LintOptions *options, Finding *const *findings,
                           size_t count, Arena *text)
{
    Locator locator = {.model = model, .options = options, .text = text};
    Arena paths = {};
    bool has_spans = false;
    for (size_t i = 0; i < count; i++) {
        if (!findings[i]->fix.count)
            continue;
        if (!has_spans)
            locator.spans = collect_assembly_line_spans(model, &paths);
        has_spans = true;
        findings[i]->fix.patch_error = resolve_fix(&locator, findings[i]);
    }
    unload_source(&locator.source);
    vec_free(&locator.layout.ranges);
    vec_free(&locator.spans);
    arena_deinit(&paths);
}
