#include "region_repair.h"

#include "assumptions.h"
#include "flow/model_program.h"
#include "model/exidx.h"
#include "rules/cfi_excuses.h"
#include "toolchain/routines.h"

/* The routines that no call enters, or whose caller is not at the CFA. */
constexpr unsigned SPECIAL_ENTRY_ROLES = ROLE_SPLIT_STACK | ROLE_CONTEXT_START | ROLE_STACK_ROOT |
                                         ROLE_NAMED_TRAMPOLINE | ROLE_FRAME_HELPER |
                                         ROLE_LAZY_RESOLVER | ROLE_SIGNAL_RETURN | ROLE_MARKER;

typedef struct {
    uint64_t address;
    Register reg; /* whose rule is wrong, or NO_REGISTER */
    bool is_outermost, is_excused;
} RowError;

typedef VEC(RowError) RowErrors;

typedef struct {
    RegionRepair *repair;
    const Model *model;
    RegionCheck *check;
    const Region *region;
    PlanProof *proof;
    bool has_proof;
    UnwindTable table;                    /* whose errors are being collected */
    RowErrors errors[UNWIND_TABLE_COUNT]; /* by address */
} RegionContext;

void unfixed_add(UnfixedFunctions *unfixed, const Model *model, uint64_t address,
                 const char *reason)
{
    const Function *function = model_find_function(model, address);
    const uint64_t start = function ? function->code.start : address;
    vec_push(unfixed, {start, model_find_symbol_name(model, start), reason});
}

static void report_unfixed(const RegionContext *context, uint64_t address, const char *reason)
{
    unfixed_add(&context->repair->unfixed, context->model, address, reason);
}

static void collect_error(void *argument, const CheckedInstruction *step)
{
    RegionContext *context = argument;
    vec_push(
        &context->errors[context->table],
        {step->point->address, step->check.reg, step->point->row->kind == ROW_OUTERMOST,
         cfi_error_is_excused(context->model, &context->check->disassembly, context->table, step)});
}

/* Returns a view of the errors of `table` in `code`. */
static RowErrors get_errors(const RegionContext *context, UnwindTable table, Range code)
{
    const RowErrors *errors = &context->errors[table];
    const size_t first = vec_lower_bound(errors, address, code.start),
                 end = vec_lower_bound(errors, address, code.end);
    return end > first ? (RowErrors){errors->items + first, end - first, 0} : (RowErrors){};
}

static bool has_reported_error(const RowErrors *errors)
{
    vec_each (error, errors)
        if (!error->is_excused)
            return true;
    return false;
}

/* Most regions need no new entry, so the plan is derived on demand. */
static const PlanProof *get_proof(RegionContext *context)
{
    if (!context->has_proof) {
        const Function *function = context->region->functions;
        region_check_make_exhaustive(context->check);
        analysis_prove_plan(context->check->derived,
                            !function->has_inferred_end ||
                                function_is_native_method(context->model, function),
                            context->proof);
        vec_append(&context->repair->assumptions, &context->proof->assumptions);
        vec_append(&context->repair->facts, &context->proof->facts);
        vec_append(&context->repair->exits, &context->proof->exits);
    }
    context->has_proof = true;
    return context->proof;
}

/* Returns why the table of `kind` cannot be rewritten, or nullptr. */
static const char *find_table_defect(const Model *model, FrameKind kind)
{
    const Binary *binary = model->binary;
    return kind == FRAME_DEBUG && binary->dwarf && binary->dwarf != binary->image &&
                   image_has_debug_section(binary->dwarf, DEBUG_FRAME, VARIANT_MAIN)
               ? ".debug_frame is in a separate debug file, which --fix does not rewrite"
               : nullptr;
}

/* Returns nullptr, or why `entry` cannot be written. */
static const char *add_entry(RegionContext *context, DerivedEntry entry, OriginalRows rows)
{
    bool is_changed = false;
    const char *reason = find_table_defect(context->model, entry.kind);
    if (!reason)
        reason = derived_entry_encode(&entry, context->model->binary->image, get_proof(context),
                                      rows, &is_changed);
    /* Malformed instructions may follow the last row. */
    const bool is_malformed = !rows.has_usable_rows && entry.original &&
                              !fde_has_invalid_range(context->model, entry.original);
    if (!reason && (is_changed || is_malformed))
        vec_push(&context->repair->entries, entry);
    else
        vec_free(&entry.instructions);
    return reason;
}

/* The kernel or the dynamic loader jumps to an executable's entry point, so it has no caller. */
static bool try_add_outermost_entry(const RegionContext *context, DerivedEntry entry)
{
    const Image *image = context->model->binary->image;
    if ((image->type != ET_EXEC && !image_find_segment(image, PT_INTERP)) ||
        entry.code.start != image->entry || !range_equals(entry.code, context->region->code) ||
        context->check->disassembly.has_return || entry.kind != FRAME_EH)
        return false;
    entry.is_outermost = true;
    encode_outermost_row(image, &entry.instructions);
    vec_push(&context->repair->entries, entry);
    return true;
}

/* Existing entries */

bool fde_has_invalid_range(const Model *model, const Fde *fde)
{
    return unwind_fde_has_overlap(model->unwind, fde) ||
           !layout_contains_end(&model->layout, fde->code);
}

static bool has_malformed_instructions(const Fde *fde)
{
    CfiReader reader = {};
    cfi_start_fde(&reader, fde);
    while (cfi_next_row(&reader))
        continue;
    cfi_deinit(&reader);
    return reader.cursor.error != nullptr;
}

static void repair_rows(RegionContext *context, FrameKind kind, const Fde *fde)
{
    const RowErrors errors =
        get_errors(context, kind == FRAME_EH ? UNWIND_EH_FRAME : UNWIND_DEBUG_FRAME, fde->code);
    OriginalRows rows = {.has_usable_rows = !has_malformed_instructions(fde)};
    const DerivedEntry entry = {fde->code, fde, .kind = kind};
    if ((rows.has_usable_rows && !has_reported_error(&errors)) ||
        try_add_outermost_entry(context, entry))
        return;
    vec_push(&context->repair->removals, {fde->code, fde, .kind = kind, .is_removal = true});
    const char *reason = nullptr;
    vec_each (error, &errors) {
        rows.is_falsely_outermost |= error->is_outermost;
        rows.wrong_registers |= REGISTER_BIT(error->reg);
        if (error->is_excused)
            reason = "the FDE of this runtime routine differs from its code on purpose";
    }
    if (!rows.has_usable_rows && fde->cie->is_signal_frame)
        reason = "the rules of a signal frame cannot be derived from the code";
    vec_each (error, &errors)
        if (!reason)
            reason = proof_find_defect(get_proof(context), range_from_size(error->address, 1));
    if (!reason)
        reason = add_entry(context, entry, rows);
    if (reason)
        report_unfixed(context, errors.count ? errors.items->address : fde->code.start, reason);
}

/* Gives `fde` the range of its function. The rows of such an FDE are not checked. */
static void repair_range(RegionContext *context, FrameKind kind, const Fde *fde)
{
    const Function *function = model_find_function(context->model, fde->code.start);
    const char *reason = nullptr;
    if (!function || function->code.start != fde->code.start)
        reason = "an FDE with an invalid address range starts inside the function";
    else if (!(function->symbol || function->unit) || function->has_inferred_end)
        reason = "the address range of the FDE is invalid, and no symbol gives the right one";
    else if (!fde->cie->is_signal_frame)
        reason =
            add_entry(context, (DerivedEntry){function->code, fde, .kind = kind}, (OriginalRows){});
    /* An FDE with the right range is repaired with the one that overlaps it. */
    if (reason && !(function && range_equals(function->code, fde->code) &&
                    (function->symbol || function->unit)))
        report_unfixed(context, fde->code.start, reason);
}

static void repair_existing_entries(RegionContext *context, FrameKind kind)
{
    const Fdes *fdes = unwind_get_fdes(context->model->unwind, kind);
    const Range code = context->region->code;
    for (size_t i = vec_lower_bound(fdes, code.start, code.start);
         i < fdes->count && fdes->items[i].code.start < code.end; i++) {
        const Fde *fde = &fdes->items[i];
        if (i > 0 && range_equals(fde[-1].code, fde->code))
            continue;
        if (fde_has_invalid_range(context->model, fde))
            repair_range(context, kind, fde);
        else
            repair_rows(context, kind, fde);
    }
}

static void repair_sframe_entries(RegionContext *context)
{
    const Unwind *unwind = context->model->unwind;
    uint64_t end = 0; /* of the last entry that was handled */
    vec_each (error, &context->errors[UNWIND_SFRAME]) {
        SframePatch patch = {.entry = unwind_find_next_sframe(unwind, error->address)};
        if (error->is_excused || error->address < end || !patch.entry)
            continue;
        end = patch.entry->code.end;
        const char *reason = unwind->sframes.count == 1
                                 ? sframe_patch_encode(&patch, get_proof(context))
                                 : "its .sframe rows are wrong, and the file has several tables";
        if (reason) {
            vec_free(&patch.rows);
            report_unfixed(context, error->address, reason);
        } else {
            vec_push(&context->repair->sframe_patches, patch);
        }
    }
}

/* Missing entries */

FrameKind get_new_entry_kind(const Model *model)
{
    return model->binary->image->arch->has_exidx ? FRAME_DEBUG : FRAME_EH;
}

bool image_has_own_unwinder(const Image *image)
{
    vec_each (section, &image->sections)
        if (section_implies_own_unwinder(section->name))
            return true;
    return false;
}

/* Go's runtime unwinds with its own tables, and moves the stacks that an FDE would describe. */
static bool has_own_unwinder(const Model *model, const Function *function)
{
    return function->unit ? unit_has_trait(function->unit, TRAIT_OWN_UNWINDER)
                          : image_has_own_unwinder(model->binary->image);
}

static bool is_stack_root(const RegionContext *context, const Function *function)
{
    const Image *image = context->model->binary->image;
    const uint64_t mode_bit = image->arch->symbol_low_bit == LOW_BIT_MARKS_THUMB;
    return (function->code.start == (image->entry & ~mode_bit) ||
            (function->symbol && strcmp(function->symbol->name, "_start") == 0)) &&
           !analysis_has_balanced_returns(context->check->derived);
}

/* Whether the unreadable FDE of `function` may have had an LSDA, which a new one would lack. */
static bool may_lose_lsda(const RegionContext *context, const Function *function)
{
    const Unwind *unwind = context->model->unwind;
    return unwind->runtime_table && unwind->runtime_table->invalid_entries.count &&
           context->check->disassembly.calls.count &&
           (unwind->has_unattributed_entries ||
            !range_is_empty(ranges_find_first_overlap(&unwind->malformed_code, function->code))) &&
           image_find_section(context->model->binary->image, ".gcc_except_table");
}

static const char *find_function_defect(const RegionContext *context, const Function *function)
{
    if (is_stack_root(context, function))
        return "it is the entry point of the program, which has no caller";
    if (function->symbol && routine_has_role(function->symbol->name, SPECIAL_ENTRY_ROLES))
        return "this runtime routine is not entered by an ordinary call";
    /* An FDE would replace the reference that identifies the instruction set. */
    if (context->model->binary->image->arch->decode_thumb && function->is_discovered &&
        !function->symbol &&
        function->is_thumb != layout_is_thumb(&context->model->layout, function->code.start))
        return "no symbol says whether the code is ARM or Thumb, and an FDE cannot";
    if (may_lose_lsda(context, function))
        return "its FDE cannot be read, and may have an LSDA that a new FDE would lack";
    return nullptr;
}

static bool contains_code(const PlanProof *proof, Range code)
{
    const size_t index = plan_proof_find_block(proof, code.start);
    return index < proof->blocks.count && proof->blocks.items[index].code.start < code.end;
}

/* The bounds of a discovered function are a guess, so each run of proved blocks gets an entry. */
static void add_partial_entries(RegionContext *context, DerivedEntry entry)
{
    const PlanProof *proof = get_proof(context);
    const Range code = entry.code;
    entry.code = (Range){};
    for (size_t i = plan_proof_find_block(proof, code.start);; i++) {
        const BlockProof *block =
            i < proof->blocks.count && proof->blocks.items[i].code.start < code.end
                ? &proof->blocks.items[i]
                : nullptr;
        if (block && !block->reason) {
            entry.code = range_intersect(
                code, (Range){range_is_empty(entry.code) ? block->code.start : entry.code.start,
                              block->code.end});
            continue;
        }
        if (!range_is_empty(entry.code))
            add_entry(context, entry, (OriginalRows){});
        entry.code = (Range){};
        if (!block)
            return;
    }
}

static void add_missing_entry(RegionContext *context, const Function *function, Range gap,
                              FrameKind kind)
{
    if (!contains_code(get_proof(context), gap))
        return;
    /* On ppc64, an FDE may start at the local entry point, after the setup of the TOC pointer. */
    constexpr uint64_t TOC_SETUP_BYTES = 8;
    const bool is_optional =
        function->is_stub || (context->model->binary->image->arch->descriptor_section &&
                              gap.start == function->code.start && gap.end < function->code.end &&
                              range_get_size(gap) == TOC_SETUP_BYTES);
    const DerivedEntry entry = {gap, .kind = kind, .is_optional = is_optional};
    if (try_add_outermost_entry(context, entry))
        return;
    const char *reason = find_function_defect(context, function);
    if (!reason) {
        reason = add_entry(context, entry, (OriginalRows){});
        if (reason && function->is_discovered &&
            !function_is_native_method(context->model, function))
            add_partial_entries(context, entry);
    }
    if (reason && !is_optional)
        report_unfixed(context, gap.start, reason);
}

/* Returns the first part of `code` that no FDE of `kind` covers, and the lookup would miss. */
static Range find_uncovered_range(const Model *model, FrameKind kind, Range code)
{
    const Range gap = ranges_find_first_gap(&model->unwind->index[kind].covered, code);
    return kind == FRAME_DEBUG && !range_is_empty(gap) &&
                   unwind_find_fde(model->unwind, FRAME_EH, gap.start)
               ? (Range){}
               : gap;
}

static void add_missing_entries(RegionContext *context, const Function *function)
{
    const Model *model = context->model;
    const FrameKind kind = get_new_entry_kind(model);
    const RowErrors exidx_errors = get_errors(context, UNWIND_EXIDX, function->code);
    if (has_reported_error(&exidx_errors))
        report_unfixed(context, function->code.start,
                       "its .ARM.exidx entry is wrong, and --fix writes only .debug_frame");
    else if (model_find_exidx_entry(model, function))
        return;
    for (Range rest = range_intersect(function->code, context->region->code), gap;
         !range_is_empty(rest) && !range_is_empty(gap = find_uncovered_range(model, kind, rest)) &&
         !has_own_unwinder(model, function);
         rest.start = gap.end)
        add_missing_entry(context, function, gap, kind);
}

void region_repair_build(RegionRepair *repair, const Model *model, RegionCheck *check,
                         PlanProof *proof)
{
    region_repair_deinit(repair);
    const Region *region = check->disassembly.region;
    RegionContext context = {repair, model, check, region, .proof = proof};
    for (; context.table < UNWIND_TABLE_COUNT; context.table++) {
        if (check->checks[context.table])
            table_check_visit_errors(check->checks[context.table], collect_error, &context);
        vec_sort_by(&context.errors[context.table], address);
    }
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        repair_existing_entries(&context, kind);
    for (size_t i = 0; i < region->function_count; i++)
        add_missing_entries(&context, &region->functions[i]);
    repair_sframe_entries(&context);
    if (!context.has_proof && analysis_has_balanced_returns(check->derived) &&
        !region_is_named_fragment(region))
        vec_push(&repair->facts, make_call_fact(model, region->code.start));
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        vec_free(&context.errors[table]);
}

void region_repair_deinit(RegionRepair *repair)
{
    vec_each (entry, &repair->entries)
        vec_free(&entry->instructions);
    vec_free(&repair->entries);
    vec_each (patch, &repair->sframe_patches)
        vec_free(&patch->rows);
    vec_free(&repair->sframe_patches);
    vec_free(&repair->unfixed);
    vec_free(&repair->assumptions);
    vec_free(&repair->facts);
    vec_free(&repair->exits);
    vec_free(&repair->removals);
}
