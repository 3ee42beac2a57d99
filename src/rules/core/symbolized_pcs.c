/* Symbolizes the PCs of stack frames and attaches the module's findings to them. */
#include "symbolized_pcs.h"

#include "../debug/sources.h"
#include "base/demangle.h"
#include "base/sort.h"
#include "model/source.h"
#include "process/jit_map.h"
#include "rules/emit.h"

#include <assert.h>

typedef struct {
    uint64_t address;
    RowVerification row_status;
    bool is_stub;
} FramePc;

static SymbolizedPc make_pc_info(const Modules *modules, const FramePc *frame_pc, Arena *text)
{
    const uint64_t runtime_address = frame_pc->address;
    SymbolizedPc pc_info = {.runtime_address = runtime_address,
                            .module = NO_MODULE,
                            .model_address = runtime_address,
                            .is_stub = frame_pc->is_stub};
    const ModuleMapping *mapping = modules_find_mapping(modules, runtime_address);
    const TargetSegment *segment = target_find_segment(modules->target, runtime_address);
    if (mapping) {
        pc_info.module = mapping->module_index;
        pc_info.is_embedded = modules->list.items[pc_info.module].is_appended;
        pc_info.model_address = pc_info.address = runtime_address - mapping->bias;
    }
    const FileMapping *non_elf_mapping = modules_find_foreign_code(modules, runtime_address);
    if (non_elf_mapping) {
        pc_info.missing = MISSING_ELF;
        pc_info.non_elf_path = arena_strdup(text, non_elf_mapping->path);
    } else if (segment ? !segment->is_executable : !mapping) {
        pc_info.missing = MISSING_CODE;
    } else {
        pc_info.missing = mapping ? MISSING_MODULE_FILE : MISSING_MODULE;
    }
    return pc_info;
}

/* The maps are read only if a frame needs them. Their names are not mangled. */
static void name_generated_code(CoreReport *report, const Modules *modules)
{
    JitMap map = {};
    bool is_loaded = false;
    vec_each (pc_info, &report->pcs) {
        if (pc_info->missing != MISSING_MODULE && pc_info->missing != MISSING_ELF)
            continue;
        if (!is_loaded)
            jit_map_load(&map, &modules->search, modules->target->pid, modules->target);
        is_loaded = true;
        const char *name =
            arena_strdup(&report->text, jit_map_find_name(&map, pc_info->runtime_address));
        if (name)
            vec_push(&pc_info->functions, {.symbol = name, .demangled_name = name});
    }
    jit_map_deinit(&map);
}

void core_collect_pcs(CoreReport *report, const Modules *modules)
{
    VEC(FramePc) frame_pcs = {};
    vec_each (stack, &report->stacks) {
        vec_each (frame, &stack->frames)
            vec_push(&frame_pcs, {stack_frame_get_address(frame), frame->row_verification,
                                  frame->is_trampoline || frame->is_start_code});
        if (stack->cfi_result == CFI_UNWIND_WRONG_PC)
            vec_push(&frame_pcs, {.address = stack->wrong_pc - 1});
    }
    vec_sort_by(&frame_pcs, address);
    vec_each (frame_pc, &frame_pcs) {
        if (frame_pc == frame_pcs.items || frame_pc[-1].address != frame_pc->address)
            vec_push(&report->pcs, make_pc_info(modules, frame_pc, &report->text));
        SymbolizedPc *pc_info = vec_last(&report->pcs);
        pc_info->row_status =
            frame_pc->row_status > pc_info->row_status ? frame_pc->row_status : pc_info->row_status;
    }
    vec_free(&frame_pcs);
    name_generated_code(report, modules);

    vec_each (pc_info, &report->pcs)
        vec_push(&report->keys, {pc_info->module, pc_info->model_address, pc_info});
    vec_sort_by(&report->keys, model_address);
    vec_sort_by(&report->keys, module);
}

/* Returns the index range of the PCs of `module` in `report->keys`. */
static Range find_module_pcs(const CoreReport *report, size_t module)
{
    return (Range){vec_lower_bound(&report->keys, module, module),
                   vec_upper_bound(&report->keys, module, module)};
}

bool core_has_frames_in_module(const CoreReport *report, size_t module)
{
    return !range_is_empty(find_module_pcs(report, module));
}

const SymbolizedPc *core_get_pc_info(const CoreReport *report, const StackFrame *frame)
{
    const size_t after =
        vec_upper_bound(&report->pcs, runtime_address, stack_frame_get_address(frame));
    assert(after > 0);
    return &report->pcs.items[after - 1];
}

static void add_function(SymbolizedPc *pc_info, const char *symbol, SourceLine source, Arena *text)
{
    AUTO_FREE char *demangled = symbol ? demangle_symbol(symbol) : nullptr;
    source.file = arena_strdup(text, source.file);
    vec_push(&pc_info->functions,
             {arena_strdup(text, symbol), arena_strdup(text, demangled), source});
}

static MissingInfo get_missing_info(const Lint *lint, const SymbolizedPc *pc_info,
                                    const Function *function)
{
    const SourceLine source = pc_info->functions.items[0].source;
    if (source.file && source.line)
        return source_is_on_disk(lint_get_options(lint), source.file) ? MISSING_NOTHING
                                                                      : MISSING_SOURCE_FILE;
    if (!lint_get_model(lint)->debug)
        return MISSING_MODULE_DEBUG_INFO;
    return function && function->unit ? MISSING_LINE : MISSING_FUNCTION_DEBUG_INFO;
}

static void symbolize_pc(SymbolizedPc *pc_info, const Lint *lint, SourceLine line, Arena *text)
{
    const Model *model = lint_get_model(lint);
    const Section *section =
        image_find_section_by_address(model->binary->image, pc_info->model_address);
    if (model->binary->image->type == ET_REL && section) {
        pc_info->address_section = arena_strdup(text, section->name);
        pc_info->address -= section->memory.start;
    }
    if (pc_info->missing == MISSING_CODE)
        return;

    SourceFrames frames = {};
    model_get_frames_with_line(model, pc_info->model_address, line, text, &frames);
    const char *symbol = model_find_symbol_name(model, pc_info->model_address);
    vec_each (frame, &frames) {
        const bool is_outermost = frame == vec_last(&frames);
        add_function(pc_info, is_outermost && symbol ? symbol : frame->symbol, frame->source, text);
    }
    if (frames.count == 0)
        add_function(pc_info, symbol, (SourceLine){}, text);
    vec_free(&frames);

    const Function *function = model_find_function(model, pc_info->model_address);
    pc_info->is_stub |= function && !function->unit && function->is_stub;
    pc_info->missing = get_missing_info(lint, pc_info, function);
}

static void symbolize_pcs(const ModulePcKey *keys, size_t count, const Lint *lint, Arena *text)
{
    AUTO_FREE SourceLine *lines = mem_alloc(count, sizeof *lines);
    SourceQueries queries = {};
    for (size_t i = 0; i < count; i++)
        vec_push(&queries, {.address = keys[i].model_address, .result = &lines[i]});
    model_resolve_source_lines(lint_get_model(lint), &queries, lint_get_options(lint)->jobs, text);
    vec_free(&queries);
    for (size_t i = 0; i < count; i++)
        symbolize_pc(keys[i].pc_info, lint, lines[i], text);
}

void core_symbolize_tail_calls(CoreReport *report, LintedModule *const *modules)
{
    VEC(ModulePcKey) keys = {};
    vec_each (pc_info, &report->tail_call_pcs)
        vec_push(&keys, {pc_info->module, pc_info->model_address, pc_info});
    vec_sort_by(&keys, module);
    for (size_t first = 0, end; first < keys.count; first = end) {
        const uint64_t module = keys.items[first].module;
        end = vec_upper_bound(&keys, module, module);
        symbolize_pcs(keys.items + first, end - first, modules[module]->lint, &report->text);
    }
    vec_free(&keys);
}

typedef struct {
    SourceLine source;
    SymbolizedPc *pc_info;
} SourceReference;

static int compare_source_references(const void *left, const void *right)
{
    return strcmp(((const SourceReference *)left)->source.file,
                  ((const SourceReference *)right)->source.file);
}

/* Reads each source file once. */
static void check_source_line_counts(const ModulePcKey *keys, size_t count,
                                     const LintOptions *options)
{
    VEC(SourceReference) references = {};
    for (size_t i = 0; i < count; i++)
        vec_each (function, &keys[i].pc_info->functions)
            if (function->source.file)
                vec_push(&references, {function->source, keys[i].pc_info});
    if (references.count > 1)
        qsort(references.items, references.count, sizeof(SourceReference),
              compare_source_references);
    uint32_t line_count = 0;
    vec_each (reference, &references) {
        if (reference == references.items ||
            compare_source_references(reference - 1, reference) != 0)
            line_count = source_count_lines(options, reference->source.file);
        reference->pc_info->has_line_past_eof |= reference->source.line > line_count;
    }
    vec_free(&references);
}

/* Returns the address range of the frames that `finding` may affect. */
static Range get_affected_range(const Finding *finding, const Lint *lint)
{
    if (rule_has_trait(finding->rule, TRAIT_AFFECTS_FILE))
        return (Range){0, UINT64_MAX};
    if (finding->rule == RULE_CORE_STACK_BROKEN)
        return (Range){};
    if (!rule_has_trait(finding->rule, TRAIT_AFFECTS_REST_OF_FUNCTION) &&
        finding->rule != RULE_LINE_OUTSIDE_SCOPE)
        return finding->code;
    const Function *function = model_find_function(lint_get_model(lint), finding->code.start);
    if (!function)
        return finding->code;
    return (Range){function->code.start,
                   function->code.end > finding->code.end ? function->code.end : finding->code.end};
}

/* A finding has only the first wrong address of its function. Other PCs need the unwinder's result.
 */
static bool finding_applies_to_pc(const Finding *finding, const SymbolizedPc *pc_info)
{
    if (finding->rule == RULE_CORE_JIT_NO_UNWIND)
        return pc_info->is_jit_code;
    if (rule_has_trait(finding->rule, TRAIT_AFFECTS_FILE) ||
        range_contains(finding->code, pc_info->model_address))
        return true;
    switch (finding->rule) {
    case RULE_CFI_WRONG_AT_CALL:
    case RULE_CFI_WRONG_BETWEEN_CALLS:
        return pc_info->row_status == ROW_VERIFICATION_FAILED;
    case RULE_CFI_UNDECIDED:
        return pc_info->row_status == ROW_VERIFICATION_UNDECIDED;
    default:
        return false;
    }
}

/* Whether `finding` refutes the CFI at `address`, in the table that the unwinder used. */
static bool refutes_cfi(const Finding *finding, const Lint *lint, uint64_t address)
{
    if (finding->rule != RULE_CFI_WRONG_AT_CALL || !range_contains(finding->code, address))
        return false;
    const Fde *preferred = unwind_find_fde(lint_get_model(lint)->unwind, FRAME_DEBUG, address);
    return !preferred ||
           strcmp(finding->section_offset.section, preferred->cie->section->name) == 0;
}

static void attach_findings(const ModulePcKey *items, size_t count, Lint *lint, FileReport *file)
{
    const struct {
        const ModulePcKey *items;
        size_t count;
    } keys = {items, count};
    for (size_t index = 0; index < file->findings.count; index++) {
        Finding *finding = &file->findings.items[index];
        const Range affected = get_affected_range(finding, lint);
        bool is_attached = false;
        for (size_t i = vec_lower_bound(&keys, model_address, affected.start);
             i < count && items[i].model_address < affected.end; i++) {
            SymbolizedPc *pc_info = items[i].pc_info;
            pc_info->has_out_of_scope_lines |= finding->rule == RULE_LINE_OUTSIDE_SCOPE;
            if (!finding_applies_to_pc(finding, pc_info))
                continue;
            pc_info->has_wrong_cfi |= refutes_cfi(finding, lint, pc_info->model_address);
            /* Keep one finding per rule and PC. Findings are sorted by rule. */
            if (pc_info->findings.count &&
                file->findings.items[*vec_last(&pc_info->findings)].rule == finding->rule)
                continue;
            vec_push(&pc_info->findings, index);
            is_attached = true;
        }
        if (is_attached && lint)
            lint_symbolize_findings(lint, &finding, 1);
    }
}

void core_symbolize_pcs(CoreReport *report, size_t module, Lint *lint, FileReport *file)
{
    const Range key_range = find_module_pcs(report, module);
    if (range_is_empty(key_range))
        return;
    const ModulePcKey *keys = report->keys.items + key_range.start;
    const size_t count = (size_t)range_get_size(key_range);
    if (lint && !file->error) {
        symbolize_pcs(keys, count, lint, &report->text);
        check_source_line_counts(keys, count, lint_get_options(lint));
    }
    attach_findings(keys, count, lint, file);
}
