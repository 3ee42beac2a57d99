#include "report/source_patch.h"

#include "input/source_file.h"
#include "io/escape.h"
#include "patch_outcome.h"
#include "report/paths.h"
#include "text_common.h"
#include "unified_diff.h"

constexpr size_t MAX_OMISSIONS_PER_FILE = 10;

/* A fix whose steps have source locations. */
typedef struct {
    Fix *fix;
    char *path; /* without symbolic links; absolute if it is outside the current directory */
    uint32_t first_line, last_line;
} SourceEdit;

typedef VEC(SourceEdit) SourceEdits;

static SourceEdit make_edit(Fix *fix)
{
    /* patch refuses to follow a symbolic link. */
    AUTO_FREE char *resolved = realpath(fix->steps[0].source.file, nullptr);
    SourceEdit edit = {fix, path_shorten(resolved ? resolved : fix->steps[0].source.file),
                       UINT32_MAX, 0};
    for (size_t i = 0; i < fix->count; i++) {
        const uint32_t line = fix->steps[i].source.line;
        edit.first_line = line < edit.first_line ? line : edit.first_line;
        edit.last_line = line > edit.last_line ? line : edit.last_line;
    }
    return edit;
}

static int compare_edits(const void *left, const void *right)
{
    const SourceEdit *a = left, *b = right;
    const int order = strcmp(a->path, b->path);
    return order ? order : (a->first_line > b->first_line) - (a->first_line < b->first_line);
}

/* Returns the edits by path, then by line. */
static SourceEdits collect_edits(const Report *report)
{
    SourceEdits edits = {};
    vec_each (file, &report->files)
        vec_each (entry, &(*file)->entries)
            if (entry->disposition == DISPOSITION_REPORTED && fix_is_patch(&entry->finding->fix))
                vec_push(&edits, make_edit(&entry->finding->fix));
    if (edits.count)
        qsort(edits.items, edits.count, sizeof *edits.items, compare_edits);
    return edits;
}

static void free_edits(SourceEdits *edits)
{
    vec_each (edit, edits)
        free(edit->path);
    vec_free(edits);
}

static bool have_same_steps(const Fix *a, const Fix *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++) {
        const FixStep *left = &a->steps[i], *right = &b->steps[i];
        if (left->source.line != right->source.line || left->column != right->column ||
            left->is_after != right->is_after || strcmp(left->directives, right->directives) != 0)
            return false;
    }
    return a->count == b->count;
}

static bool has_ascending_lines(const Fix *fix)
{
    for (size_t i = 1; i < fix->count; i++)
        if (fix->steps[i].source.line < fix->steps[i - 1].source.line)
            return false;
    return true;
}

/* Returns the index after the edits whose lines overlap those of edit `first`, transitively. */
static size_t find_overlap_end(const SourceEdits *edits, size_t first)
{
    uint32_t last_line = edits->items[first].last_line;
    size_t end = first + 1;
    for (; end < edits->count && edits->items[end].first_line <= last_line &&
           strcmp(edits->items[end].path, edits->items[first].path) == 0;
         end++)
        if (edits->items[end].last_line > last_line)
            last_line = edits->items[end].last_line;
    return end;
}

/* Several inputs may come from one source, as an object and the library that contains it do. */
static const char *validate_overlapping_edits(const SourceEdit *edits, size_t count, Arena *text)
{
    if (edits->path[0] == '/')
        return arena_printf(text, "%s is outside the current directory", edits->path);
    if (!has_ascending_lines(edits->fix))
        return "its lines are not in address order";
    for (size_t i = 1; i < count; i++)
        if (!have_same_steps(edits->fix, edits[i].fix))
            return arena_printf(text, "other code from %s:%u needs different directives",
                                edits->path, edits->first_line);
    return nullptr;
}

void source_patch_validate(Report *report)
{
    report->has_source_patch = true;
    SourceEdits edits = collect_edits(report);
    for (size_t first = 0; first < edits.count;) {
        const size_t end = find_overlap_end(&edits, first);
        const char *error =
            validate_overlapping_edits(&edits.items[first], end - first, &report->arena);
        for (; first < end; first++)
            edits.items[first].fix->patch_error = error;
    }
    free_edits(&edits);
}

static bool write_file_patch(FILE *out, const char *path, const FixStepList *steps)
{
    AUTO_FREE char *text = source_file_read_text(path);
    if (text && write_unified_diff(out, path, text, steps))
        return true;
    print_error("%s changed while the patch was computed", path);
    return false;
}

bool write_source_patch(FILE *out, const Report *report)
{
    SourceEdits edits = collect_edits(report);
    FixStepList steps = {};
    bool is_written = true;
    for (size_t next = 0; next < edits.count;) {
        const SourceEdit *edit = &edits.items[next];
        for (size_t i = 0; i < edit->fix->count; i++)
            vec_push(&steps, &edit->fix->steps[i]);
        next = find_overlap_end(&edits, next);
        if (next == edits.count || strcmp(edits.items[next].path, edit->path) != 0) {
            is_written &= write_file_patch(out, edit->path, &steps);
            steps.count = 0;
        }
    }
    vec_free(&steps);
    free_edits(&edits);
    return is_written;
}

void source_patch_print_omissions(const Report *report, bool all)
{
    vec_each (file, &report->files) {
        const char *path = (*file)->lint.path;
        PatchOutcome outcome = compute_patch_outcome(*file);
        const size_t count = outcome.omissions.count;
        const size_t shown_count =
            all || count < MAX_OMISSIONS_PER_FILE ? count : MAX_OMISSIONS_PER_FILE;
        for (size_t i = 0; i < shown_count; i++) {
            const Finding *finding = outcome.omissions.items[i].finding;
            AUTO_FREE char *address = format_finding_address(finding);
            print_error("%s: no patch for %s: %s", path,
                        finding->function ? finding->function : address,
                        outcome.omissions.items[i].reason);
        }
        if (shown_count < count)
            print_error("%s: no patch for %zu more (--all lists them)", path, count - shown_count);
        if (count)
            print_error("%s: --fix repairs the tables of a linked file without its source", path);
        vec_free(&outcome.omissions);
    }
}
