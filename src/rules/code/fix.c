#include "fix.h"

#include "base/sort.h"
#include "dwarf/cfi.h"
#include "flow/model_program.h"

#include <inttypes.h>

/* A return address pushed by the call has no assembler register name, so its column is used. */
static const char *get_register_name(Register reg, const Abi *abi, Arena *text)
{
    if (reg == abi->return_address && abi->pushed_by_call)
        return arena_printf(text, "%u", abi->registers[reg].column);
    return reg < SCRATCH_REGISTER ? abi->registers[reg].name : "";
}

static const char *format_directive(const CfiDirective *directive, const Abi *abi, Arena *text)
{
    const char *reg = get_register_name(directive->reg, abi, text);
    switch (directive->kind) {
    case DIRECTIVE_STARTPROC:
        return ".cfi_startproc";
    case DIRECTIVE_KEY_B:
        return ".cfi_b_key_frame";
    case DIRECTIVE_DEF_CFA:
        return arena_printf(text, ".cfi_def_cfa %s, %" PRId64, reg, directive->offset);
    case DIRECTIVE_DEF_CFA_OFFSET:
        return arena_printf(text, ".cfi_def_cfa_offset %" PRId64, directive->offset);
    case DIRECTIVE_ADJUST_CFA_OFFSET:
        return arena_printf(text, ".cfi_adjust_cfa_offset %" PRId64, directive->offset);
    case DIRECTIVE_OFFSET:
        return arena_printf(text, ".cfi_offset %s, %" PRId64, reg, directive->offset);
    case DIRECTIVE_VAL_OFFSET:
        return arena_printf(text, ".cfi_val_offset %s, %" PRId64, reg, directive->offset);
    case DIRECTIVE_REGISTER:
        return arena_printf(text, ".cfi_register %s, %s", reg,
                            get_register_name(directive->saved_in, abi, text));
    case DIRECTIVE_RESTORE:
        return arena_printf(text, ".cfi_restore %s", reg);
    case DIRECTIVE_NEGATE_RA_STATE:
        return ".cfi_negate_ra_state";
    default:
        return ".cfi_endproc";
    }
}

static Fix build_fix(TableCheck *check, const RuleUpdates *updates, Range code, const Abi *abi,
                     Arena *text)
{
    CfiDirectives directives = {};
    table_check_suggest_directives(check, updates, &directives);
    Arena scratch = {};
    VEC(FixStep) steps = {};
    Fix fix = {.code = code};
    vec_each (directive, &directives) {
        if (directive->kind == DIRECTIVE_UNAVAILABLE) {
            steps.count = 0;
            break;
        }
        fix.adds_fde |= directive->kind == DIRECTIVE_STARTPROC;
        const char *directive_text = format_directive(directive, abi, &scratch);
        FixStep *last = steps.count ? vec_last(&steps) : nullptr;
        if (last && last->address == directive->address && last->is_after == directive->is_after)
            last->directives = arena_printf(&scratch, "%s; %s", last->directives, directive_text);
        else
            vec_push(&steps, {.directives = directive_text,
                              .address = directive->address,
                              .is_after = directive->is_after});
    }
    fix.steps = steps.items;
    fix.count = steps.count;
    fix = fix_copy(fix, text);
    vec_free(&steps);
    arena_deinit(&scratch);
    vec_free(&directives);
    return fix;
}

static void append_rule_updates(RuleUpdates *updates, const Fde *fde, const Abi *abi)
{
    CfiReader reader = {};
    bool has_remembered_state = false;
    for (cfi_start_fde(&reader, fde); cfi_next_row(&reader);) {
        RuleUpdate update = {reader.row.code.start, .may_restore_state = has_remembered_state};
        for (unsigned column = 0; column < CFI_COLUMNS; column++) {
            const Register reg = cfi_has_column(&reader.row.changed, column)
                                     ? abi_find_register(abi, column)
                                     : NO_REGISTER;
            update.registers |= reg == NO_REGISTER ? 0 : REGISTER_BIT(reg);
        }
        vec_push(updates, update);
        has_remembered_state = reader.undo_log.count > 0;
    }
    cfi_deinit(&reader);
}

Fix fix_build_for_fdes(const Model *model, TableCheck *check, FrameKind kind, Range code,
                       Arena *text)
{
    const Abi *abi = model->binary->image->arch->abi;
    const Fdes *fdes = unwind_get_fdes(model->unwind, kind);
    size_t index = vec_upper_bound(fdes, code.start, code.start);
    index -= index > 0 && range_contains(fdes->items[index - 1].code, code.start);
    RuleUpdates updates = {};
    for (uint64_t end = 0; index < fdes->count && fdes->items[index].code.start < code.end;
         index++) {
        if (fdes->items[index].code.start < end)
            continue;
        append_rule_updates(&updates, &fdes->items[index], abi);
        end = fdes->items[index].code.end;
    }
    const Fix fix = build_fix(check, &updates, code, abi, text);
    vec_free(&updates);
    return fix;
}

/* Returns the function of `finding` if CFI directives are the way to give it an FDE, or null. */
static const Function *find_function_without_fde(const Program *program, const Finding *finding)
{
    if ((finding->rule != RULE_FDE_MISSING && finding->rule != RULE_FDE_MISSING_NODEBUG) ||
        finding->related_locations[0] || range_is_empty(finding->code))
        return nullptr;
    const Function *function = program->find_function(program->context, finding->code.start);
    const bool covers_function = function && function->code.start == finding->code.start &&
                                 function->code.end == finding->code.end;
    /* Unnamed code, or a fragment such as `f.cold`, may run in the frame of another function. */
    return covers_function && function->symbol && !strchr(function->symbol->name, '.') &&
                   program->get_source_kind(program->context, function) != CODE_SOURCE_COMPILER
               ? function
               : nullptr;
}

void fix_add_for_missing_fdes(const Model *model, Finding *const *findings, size_t count,
                              Arena *text)
{
    const Image *image = model->binary->image;
    if (!image->arch->abi || image->arch->has_exidx || !model->binary->has_code)
        return;
    Program program = program_from_model(model);
    Disassembly disassembly = {.program = &program, .arch = image->arch};
    FrameAnalysis *analysis = analysis_new();
    TableCheck *check = table_check_new();
    UnwindPlan plan = {};
    for (size_t i = 0; i < count; i++) {
        const Function *function = find_function_without_fde(&program, findings[i]);
        if (!function)
            continue;
        const Region region = {function->code, function, 1};
        if (!disassembly_decode(&disassembly, &region, image_get_code(image, region.code),
                                &(CodeAddresses){}))
            continue;
        plan_build_empty(&plan, image->arch->abi, (CallingConvention){});
        analysis_run(analysis, &disassembly,
                     &(AnalysisInput){.entry = ENTRY_CALLED, .is_exhaustive = true});
        table_check_run(check, analysis, &plan);
        findings[i]->fix = build_fix(check, &(RuleUpdates){}, region.code, image->arch->abi, text);
    }
    plan_deinit(&plan);
    table_check_free(check);
    analysis_free(analysis);
    disassembly_deinit(&disassembly);
    program_deinit(&program);
}
