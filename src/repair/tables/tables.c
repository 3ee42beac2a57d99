#include "repair/tables.h"

#include "aranges.h"
#include "assumptions.h"
#include "frame_section.h"
#include "model/probe.h"
#include "model/unwind_tables.h"
#include "region_repair.h"

static const char withdrawn_reason[] =
    "its derived rows contradict the frame with which other code enters it";
static const char undiscovered_reason[] =
    "no symbol or reference shows whether these executable bytes are code or data";

typedef struct {
    const Model *model; /* nullptr if no code was analyzed */
    size_t region_count;
    unsigned worker_count;
    RegionRepair *regions; /* indexed like the first function of each region */
    FunctionUsage *usages; /* for each function */
    PlanProof *proofs;     /* for each worker */
} CodeRepair;

struct TableRepair {
    const Model *model;
    CodeRepair code; /* until table_repair_finish */
    bool is_changed[REPAIRED_SECTION_COUNT];
    EncodedFrames frames[FRAME_KIND_COUNT];
    ByteBuffer aranges, sframe;
    UnfixedFunctions unfixed;
    TableRepair *first; /* the repair of the original file; itself in the first pass */
    Ranges withdrawn;   /* a set: the code whose added FDE a later pass found wrong */
    Arena symbols;      /* of `unfixed`, if they come from another model */
};

static void start_code_repair(void *context, const Model *model)
{
    CodeRepair *code = context;
    code->model = model;
    code->region_count = model->functions.count;
    code->regions = mem_alloc(code->region_count, sizeof *code->regions);
    code->usages = mem_alloc(code->region_count, sizeof *code->usages);
    code->proofs = mem_alloc(code->worker_count, sizeof *code->proofs);
}

static void deinit_code_repair(CodeRepair *code)
{
    for (size_t i = 0; i < code->region_count; i++)
        region_repair_deinit(&code->regions[i]);
    for (unsigned i = 0; code->proofs && i < code->worker_count; i++)
        plan_proof_deinit(&code->proofs[i]);
    free(code->regions);
    free(code->usages);
    free(code->proofs);
    *code = (CodeRepair){};
}

static void record_usage(void *context, const Disassembly *disassembly)
{
    const CodeRepair *code = context;
    function_usages_record(code->usages, code->model, disassembly);
}

static void repair_region(void *context, RegionCheck *check, unsigned worker_index)
{
    const CodeRepair *code = context;
    if (code->model->unwind->unavailable_reason)
        return;
    const ptrdiff_t index = check->disassembly.region->functions - code->model->functions.items;
    region_repair_build(&code->regions[index], code->model, check, &code->proofs[worker_index]);
}

/* What the other regions say about the code of one. */
typedef struct {
    Ranges unconfirmed, contradicted; /* sets */
} RegionDefects;

/* Such a jump is in a function that was taken for the continuation of a noreturn call. */
static bool enters_callee_with_frame(const CodeRepair *code, const RegionExit *exit)
{
    const Function *target = model_find_function(code->model, exit->target);
    return target && target->code.start == exit->target &&
           code->usages[target - code->model->functions.items].is_called &&
           exit->stack_pointer.base == VALUE_BASE_CFA &&
           !value_equals(exit->stack_pointer,
                         make_call_fact(code->model, exit->target).stack_pointer);
}

static const char *find_defect(const RegionDefects *defects, Range code, bool is_new)
{
    if (!range_is_empty(ranges_find_first_overlap(&defects->unconfirmed, code)))
        return "no symbol, call, return or join confirms the stack depth at an entry point or at "
               "the target of an indirect jump";
    if (is_new && !range_is_empty(ranges_find_first_overlap(&defects->contradicted, code)))
        return "it jumps with a frame to a function that is entered without one";
    return nullptr;
}

/* An added FDE can reveal a jump that contradicts it. Then neither reading is proved. */
static void withdraw_added_entries(TableRepair *repair, const RegionRepair *region,
                                   DerivedEntries entries[FRAME_KIND_COUNT])
{
    TableRepair *first = repair->first;
    vec_each (removal, &region->removals) {
        if (!range_is_empty(ranges_find_first_overlap(
                &first->model->unwind->index[removal->kind].covered, removal->code)))
            continue;
        vec_push(&entries[removal->kind], *removal);
        vec_push(&first->withdrawn, removal->code);
    }
}

/* `entries` borrows the instructions of `region`. */
static void collect_region(TableRepair *repair, const RegionRepair *region,
                           const Assumptions *assumptions, const CodeRepair *code,
                           DerivedEntries entries[FRAME_KIND_COUNT])
{
    RegionDefects defects = {};
    vec_each (assumption, &region->assumptions)
        if (!assumptions_is_confirmed(assumptions, assumption->address))
            vec_push(&defects.unconfirmed, assumption->code);
    vec_each (exit, &region->exits)
        if (enters_callee_with_frame(code, exit))
            vec_push(&defects.contradicted, exit->code);
    ranges_normalize(&defects.unconfirmed);
    ranges_normalize(&defects.contradicted);
    vec_append(&repair->unfixed, &region->unfixed);
    vec_each (patch, &region->sframe_patches) {
        const char *reason = find_defect(&defects, patch->entry->code, false);
        if (reason)
            unfixed_add(&repair->unfixed, repair->model, patch->entry->code.start, reason);
        else
            sframe_patch_apply(patch, &repair->sframe);
    }
    vec_each (entry, &region->entries) {
        const char *reason =
            entry->is_outermost ? nullptr : find_defect(&defects, entry->code, !entry->original);
        if (!range_is_empty(ranges_find_first_overlap(&repair->first->withdrawn, entry->code)))
            reason = withdrawn_reason;
        if (!reason)
            vec_push(&entries[entry->kind], *entry);
        else if (!entry->is_optional)
            unfixed_add(&repair->unfixed, repair->model, entry->code.start, reason);
    }
    vec_free(&defects.unconfirmed);
    vec_free(&defects.contradicted);
}

static void collect_entries(TableRepair *repair, const CodeRepair *code,
                            DerivedEntries entries[FRAME_KIND_COUNT])
{
    const size_t count = code->model->functions.count;
    StackFacts facts = {};
    for (size_t i = 0; i < count; i++)
        vec_append(&facts, &code->regions[i].facts);
    Assumptions assumptions = assumptions_solve(code->model, code->usages, &facts);
    for (size_t i = 0; repair != repair->first && i < count; i++)
        withdraw_added_entries(repair, &code->regions[i], entries);
    ranges_normalize(&repair->first->withdrawn);
    for (size_t i = 0; i < count; i++)
        collect_region(repair, &code->regions[i], &assumptions, code, entries);
    vec_free(&assumptions);
    vec_free(&facts);
}

static bool is_listed(const Unwind *unwind, const Fde *fde, uint64_t address)
{
    const SearchEntry *entry = frame_header_search_libunwind(&unwind->header, address);
    const Fde *found = entry ? unwind_find_fde_by_entry_address(unwind, entry->fde) : nullptr;
    return found && entry->start == fde->code.start && range_equals(found->code, fde->code);
}

/* Whether an unwinder cannot find every FDE of .eh_frame, or needs a linear scan for it. */
static bool has_broken_lookup(const Model *model)
{
    const Unwind *unwind = model->unwind;
    const FrameHeader *header = &unwind->header;
    const FrameTable *table = unwind->runtime_table;
    const Fdes *fdes = unwind_get_fdes(unwind, FRAME_EH);
    if (!table || fdes->count == 0 || unwind->exidx.count)
        return false;
    /* A static executable registers the section itself, and is read up to the first terminator. */
    if (!unwind->header_section.name)
        return image_find_segment(model->binary->image, PT_DYNAMIC) ||
               (table->terminators.count && table->fdes.count &&
                table->terminators.items->offset < vec_last(&table->fdes)->offset);
    if (header->error || !header->libgcc_uses_table || header->first_unsorted ||
        header->eh_frame_address - table->section.address >= table->section.bytes.size)
        return true;
    vec_each (fde, fdes)
        if (!unwind_fde_has_overlap(unwind, fde) && (!is_listed(unwind, fde, fde->code.start) ||
                                                     !is_listed(unwind, fde, fde->code.end - 1)))
            return true;
    return false;
}

static bool needs_rewrite(const Model *model, FrameKind kind, const DerivedEntries *entries)
{
    vec_each (entry, entries)
        if (!entry->is_optional)
            return true;
    if (kind == FRAME_DEBUG && model->binary->dwarf && model->binary->dwarf != model->binary->image)
        return false;
    vec_each (table, &model->unwind->tables)
        if ((*table)->section.kind == kind && (*table)->invalid_entries.count)
            return true;
    return kind == FRAME_EH && has_broken_lookup(model);
}

/* Literal pools are gaps too, so there only the bytes that decode as a function count. */
static bool may_be_code(const Model *model, Range gap)
{
    if (!model->binary->image->arch->find_data)
        return true;
    const ProbeRequest request = {.entry = {gap.start, layout_is_thumb(&model->layout, gap.start)},
                                  .bounds = gap};
    const ProbeResult probe = probe_code(&model->layout, request, nullptr);
    return !probe.is_invalid && !probe.overruns_bounds && probe.has_exit && probe.adjusts_stack;
}

static void list_undiscovered_code(TableRepair *repair)
{
    const Model *model = repair->model;
    const FrameKind kind = get_new_entry_kind(model);
    if (image_has_own_unwinder(model->binary->image))
        return;
    vec_each (gap, &model->gaps)
        if (!range_is_empty(ranges_find_first_gap(&model->unwind->index[kind].covered, *gap)) &&
            may_be_code(model, *gap))
            unfixed_add(&repair->unfixed, model, gap->start, undiscovered_reason);
}

/* Sorts `unfixed`, and keeps the first reason of each function. */
static void deduplicate_unfixed(UnfixedFunctions *unfixed)
{
    vec_sort_by(unfixed, address);
    size_t count = 0;
    vec_each (function, unfixed)
        if (count == 0 || unfixed->items[count - 1].address != function->address)
            unfixed->items[count++] = *function;
    unfixed->count = count;
}

static void repair_frames(TableRepair *repair)
{
    const Model *model = repair->model;
    DerivedEntries entries[FRAME_KIND_COUNT] = {};
    if (repair->code.model)
        collect_entries(repair, &repair->code, entries);
    if (model->binary->image->arch->abi)
        list_undiscovered_code(repair);
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        vec_sort_by(&entries[kind], code.start);
        if (needs_rewrite(model, kind, &entries[kind])) {
            repair->is_changed[kind == FRAME_EH ? REPAIRED_EH_FRAME : REPAIRED_DEBUG_FRAME] = true;
            frames_encode(&repair->frames[kind], model, kind, &entries[kind]);
        }
        vec_free(&entries[kind]);
    }
    repair->is_changed[REPAIRED_EH_FRAME_HDR] = repair->is_changed[REPAIRED_EH_FRAME];
    repair->is_changed[REPAIRED_SFRAME] = repair->sframe.count > 0;
    deduplicate_unfixed(&repair->unfixed);
}

TableRepair *table_repair_new(unsigned jobs)
{
    TableRepair *repair = mem_alloc(1, sizeof *repair);
    repair->code.worker_count = jobs;
    repair->first = repair;
    return repair;
}

void table_repair_set_first_pass(TableRepair *later, TableRepair *first)
{
    later->first = first;
}

bool table_repair_has_withdrawals(const TableRepair *first)
{
    return first->withdrawn.count > 0;
}

CodeObserver table_repair_get_observer(TableRepair *repair)
{
    return (CodeObserver){start_code_repair, record_usage, repair_region, &repair->code};
}

void table_repair_finish(TableRepair *repair, const Model *model)
{
    repair->model = model;
    if (model->binary->has_code && !model->unwind->unavailable_reason)
        repair_frames(repair);
    deinit_code_repair(&repair->code);
    repair->is_changed[REPAIRED_DEBUG_ARANGES] = aranges_rebuild(model, &repair->aranges);
}

void table_repair_free(TableRepair *repair)
{
    if (!repair)
        return;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        frames_deinit(&repair->frames[kind]);
    deinit_code_repair(&repair->code);
    vec_free(&repair->aranges);
    vec_free(&repair->sframe);
    vec_free(&repair->unfixed);
    vec_free(&repair->withdrawn);
    arena_deinit(&repair->symbols);
    free(repair);
}

bool table_repair_extend(TableRepair *repair, TableRepair *later)
{
    bool is_extended = false;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        const RepairedSection section = kind == FRAME_EH ? REPAIRED_EH_FRAME : REPAIRED_DEBUG_FRAME;
        if (!later->is_changed[section])
            continue;
        frames_deinit(&repair->frames[kind]);
        repair->frames[kind] = later->frames[kind];
        later->frames[kind] = (EncodedFrames){};
        is_extended = repair->is_changed[section] = true;
    }
    repair->is_changed[REPAIRED_EH_FRAME_HDR] = repair->is_changed[REPAIRED_EH_FRAME];
    /* A function without an FDE may be lost once its neighbors have one. Its reason still holds. */
    vec_each (function, &later->unfixed) {
        const size_t earlier = vec_lower_bound(&repair->unfixed, address, function->address);
        if (function->reason == undiscovered_reason && earlier < repair->unfixed.count &&
            repair->unfixed.items[earlier].address == function->address)
            function->reason = repair->unfixed.items[earlier].reason;
    }
    repair->unfixed.count = 0;
    vec_each (function, &later->unfixed)
        vec_push(&repair->unfixed,
                 {function->address, arena_strdup(&repair->symbols, function->symbol),
                  function->reason});
    return is_extended;
}

bool table_repair_changes_section(const TableRepair *repair, RepairedSection section)
{
    return repair->is_changed[section];
}

const UnfixedFunctions *table_repair_get_unfixed(const TableRepair *repair)
{
    return &repair->unfixed;
}

uint64_t table_repair_get_size(const TableRepair *repair, RepairedSection section)
{
    switch (section) {
    case REPAIRED_EH_FRAME:
        return repair->frames[FRAME_EH].bytes.count;
    case REPAIRED_EH_FRAME_HDR:
        return frames_get_header_size(&repair->frames[FRAME_EH]);
    case REPAIRED_DEBUG_FRAME:
        return repair->frames[FRAME_DEBUG].bytes.count;
    case REPAIRED_SFRAME:
        return repair->sframe.count;
    default:
        return repair->aranges.count;
    }
}

const char *table_repair_encode(const TableRepair *repair, RepairedSection section,
                                TableAddresses addresses, ByteBuffer *output)
{
    const Image *image = repair->model->binary->image;
    assert(repair->is_changed[section]);
    output->count = 0;
    switch (section) {
    case REPAIRED_EH_FRAME:
        return frames_relocate(&repair->frames[FRAME_EH], image, addresses.eh_frame, output);
    case REPAIRED_EH_FRAME_HDR:
        return frames_encode_header(&repair->frames[FRAME_EH], image, addresses, output);
    case REPAIRED_DEBUG_FRAME:
        return frames_relocate(&repair->frames[FRAME_DEBUG], image, 0, output);
    case REPAIRED_SFRAME:
        vec_append(output, &repair->sframe);
        return nullptr;
    default:
        vec_append(output, &repair->aranges);
        return nullptr;
    }
}
