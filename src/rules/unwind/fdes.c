/* Validates each CIE, FDE and LSDA, and checks the FDEs of each section for overlaps. */
#include "unwind_checks.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "dwarf/cfi.h"

#include <inttypes.h>

constexpr size_t BATCH_SIZE = 2048;
/* More entries than this with the same error come from one tool, and share one finding. */
constexpr size_t MAX_SEPARATE_FINDINGS = 8;

typedef struct {
    const char *message;
    Range code;
    SectionOffset at;
    bool is_cie;
} EntryError;

typedef VEC(EntryError) EntryErrors;

static bool is_same_error(const EntryError *a, const EntryError *b)
{
    return a->is_cie == b->is_cie && strcmp(a->message, b->message) == 0 &&
           strcmp(a->at.section, b->at.section) == 0;
}

static void emit_entry_error(Lint *lint, const EntryError *error, size_t other_count)
{
    const FindingSpec spec = {
        .rule = RULE_FRAME_MALFORMED, .code = error->code, .section_offset = error->at};
    const char *entry = error->is_cie                 ? "a CIE"
                        : range_is_empty(error->code) ? "an FDE"
                                                      : "this function's FDE";
    if (other_count)
        lint_emit(lint, &spec, "%s in %s is malformed: %s (and %zu more with the same error)",
                  entry, error->at.section, error->message, other_count);
    else
        lint_emit(lint, &spec, "%s in %s is malformed: %s", entry, error->at.section,
                  error->message);
}

/* There are only a few distinct messages, so one pass per message is linear overall. */
static void emit_entry_errors(Lint *lint, EntryErrors *errors)
{
    while (errors->count) {
        const EntryError first = errors->items[0];
        size_t same_count = 0, remaining_count = 0;
        vec_each (error, errors)
            same_count += is_same_error(error, &first);
        const bool has_common_cause =
            same_count > MAX_SEPARATE_FINDINGS || first.message == unwind_wide_pointer_error;
        if (has_common_cause)
            emit_entry_error(lint, &first, same_count - 1);
        vec_each (error, errors) {
            if (!is_same_error(error, &first))
                errors->items[remaining_count++] = *error;
            else if (!has_common_cause)
                emit_entry_error(lint, error, 0);
        }
        errors->count = remaining_count;
    }
}

typedef struct {
    Lint *lint;
    const Model *model;
    const Fdes *fdes;
    EntryErrors *errors; /* for each batch */
} FdeScan;

static void scan_batch(void *context, size_t batch, unsigned worker)
{
    (void)worker;
    const FdeScan *scan = context;
    CfiReader reader = {};
    LsdaCallSites sites = {};
    for (size_t i = batch * BATCH_SIZE; i < scan->fdes->count && i / BATCH_SIZE == batch; i++) {
        const Fde *fde = &scan->fdes->items[i];
        cfi_start_fde(&reader, fde);
        while (cfi_next_row(&reader))
            continue;
        EntryError error = {reader.cursor.error, fde->code, fde_get_position(fde), false};
        if (error.message)
            error.at.offset = reader.cursor.error_offset;
        else if (!layout_contains_end(&scan->model->layout, fde->code) &&
                 !unwind_fde_has_overlap(scan->model->unwind, fde))
            error.message = "its address range extends outside executable memory";
        if (error.message)
            vec_push(&scan->errors[batch], error);

        if (fde->cie->has_unknown_augmentation)
            lint_excuse(scan->lint, RULE_FRAME_MALFORMED, fde->code,
                        EXCUSE_UNKNOWN_CIE_AUGMENTATION);

        const bool is_repeat =
            i > 0 && fde[-1].lsda == fde->lsda && range_overlaps(fde[-1].code, fde->code);
        if (fde->lsda && !is_repeat && lint_is_rule_enabled(scan->lint, RULE_LSDA_INVALID))
            check_lsda(scan->lint, scan->model, fde, &sites);
    }
    cfi_deinit(&reader);
    vec_free(&sites);
}

static void scan_fdes(Lint *lint, const Model *model, FrameKind kind, EntryErrors *errors)
{
    FdeScan scan = {lint, model, unwind_get_fdes(model->unwind, kind), nullptr};
    const size_t batches = (scan.fdes->count + BATCH_SIZE - 1) / BATCH_SIZE;
    scan.errors = mem_alloc(batches, sizeof *scan.errors);
    parallel_for(lint_get_options(lint)->jobs, batches, scan_batch, &scan);
    for (size_t batch = 0; batch < batches; batch++) {
        vec_append(errors, &scan.errors[batch]);
        vec_free(&scan.errors[batch]);
    }
    free(scan.errors);
}

/* Whether a symbol or a DIE confirms the range of `fde`. */
static bool matches_function_range(const Model *model, const Fde *fde)
{
    const Function *function = model_find_function(model, fde->code.start);
    return function && (function->symbol || function->unit) &&
           range_equals(function->code, fde->code);
}

static void emit_overlap(Lint *lint, const Model *model, const Fde *offender, const Fde *other)
{
    const char *section = offender->cie->section->name;
    FindingSpec spec = {
        .rule = RULE_FDE_OVERLAP,
        .code = offender->code,
        .section_offset = fde_get_position(offender),
        .related_symbol = model_find_symbol_name(model, other->code.start),
        .related_locations = {{"this FDE", offender->code, fde_get_position(offender)},
                              {"other FDE", other->code, fde_get_position(other)}}};
    if (spec.related_symbol)
        lint_emit(lint, &spec, "an FDE in %s overlaps the FDE of " RELATED_SYMBOL_PLACEHOLDER,
                  section);
    else
        lint_emit(lint, &spec, "an FDE in %s overlaps another FDE", section);
}

static void check_overlaps(Lint *lint, const Model *model, const FdeIndex *index)
{
    Bitmap reported = bitmap_new(index->fdes.count);
    for (size_t i = 1; i < index->fdes.count; i++) {
        const size_t before = index->max_end_index[i - 1];
        const Fde *earlier = &index->fdes.items[before], *later = &index->fdes.items[i];
        if (!range_overlaps(earlier->code, later->code) ||
            range_equals(earlier->code, later->code) || bitmap_has(&reported, before))
            continue;
        if (matches_function_range(model, earlier) && !matches_function_range(model, later)) {
            emit_overlap(lint, model, later, earlier);
            bitmap_add(&reported, i);
        } else {
            emit_overlap(lint, model, earlier, later);
            bitmap_add(&reported, before);
        }
    }
    bitmap_free(&reported);
}

static void excuse_dead_fdes(Lint *lint, const Unwind *unwind)
{
    size_t dead_count = 0;
    vec_each (table, &unwind->tables)
        dead_count += (*table)->fdes.count;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        dead_count -= unwind_get_fdes(unwind, kind)->count;
    lint_excuse_many(lint, RULE_FRAME_MALFORMED, (Range){}, dead_count, EXCUSE_DEAD_FDE);
}

void check_frame_entries(Lint *lint, const Model *model)
{
    EntryErrors errors = {};
    vec_each (table, &model->unwind->tables)
        vec_each (malformed, &(*table)->invalid_entries)
            if (malformed->error_message)
                vec_push(&errors, {malformed->error_message,
                                   malformed->code,
                                   {(*table)->section.name, malformed->error_offset},
                                   malformed->is_cie});
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        scan_fdes(lint, model, kind, &errors);
        check_overlaps(lint, model, &model->unwind->index[kind]);
    }
    emit_entry_errors(lint, &errors);
    excuse_dead_fdes(lint, model->unwind);
    vec_free(&errors);
}
