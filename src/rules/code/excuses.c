/* Excuses for wrong CFI rows that are harmless, or in runtime code that the user cannot fix. */
#include "code_checks.h"

#include "flow/plan_loader.h"
#include "model/debug.h"
#include "model/source.h"
#include "model/unwind_tables.h"
#include "toolchain/routines.h"
#include "toolchain/signatures.h"

constexpr int MAX_EPILOGUE_LENGTH = 16; /* instructions before a function exit */

static bool has_role(const Function *function, Role role)
{
    return function->symbol && routine_has_role(function->symbol->name, role);
}

bool is_in_go_library(const Function *function)
{
    return unit_has_trait(function->unit, TRAIT_OWN_UNWINDER) &&
           package_is_go_standard(function->unit->main_unit->name);
}

/* Only __builtin_eh_return makes a compiler save the EH data registers but not the next register.
 */
static bool saves_exception_registers(const Model *model, FrameKind table, uint64_t address)
{
    constexpr unsigned MAX_PROLOGUE_ROWS = 32;
    constexpr unsigned MAX_EXCEPTION_REGISTERS = 4;
    const Fde *fde = unwind_find_fde(model->unwind, table, address);
    if (!fde)
        return false;
    const Abi *abi = model->binary->image->arch->abi;
    const unsigned first = abi->exception_column, second = first + 1 + abi->exception_column_gap;
    CfiReader reader = {};
    bool saves_eh_registers = false, saves_next_register = false;
    cfi_start_fde(&reader, fde);
    for (unsigned i = 0; i < MAX_PROLOGUE_ROWS && cfi_next_row(&reader); i++) {
        saves_eh_registers |= cfi_get_rule(&reader.row, first).kind == CFI_OFFSET &&
                              cfi_get_rule(&reader.row, second).kind == CFI_OFFSET;
        saves_next_register |=
            cfi_get_rule(&reader.row, first + MAX_EXCEPTION_REGISTERS).kind == CFI_OFFSET;
    }
    cfi_deinit(&reader);
    return saves_eh_registers && !saves_next_register;
}

/* Whether a return or an indirect jump follows `instruction` within MAX_EPILOGUE_LENGTH. */
static bool is_near_exit(const Disassembly *disassembly, const Instruction *instruction)
{
    const Instruction *last = vec_last(&disassembly->instructions);
    for (unsigned i = 0;
         i < MAX_EPILOGUE_LENGTH && instruction < last && instruction->flow < FLOW_CALL; i++)
        instruction++;
    return instruction->flow == FLOW_RETURN ||
           (instruction->flow == FLOW_JUMP && instruction->target_kind >= TARGET_INDIRECT);
}

static bool enters_exception_handler(const Model *model, const Disassembly *disassembly,
                                     const Function *function, FrameKind table,
                                     const CheckedInstruction *step)
{
    const bool is_unnamed = !function->symbol && !function->unit;
    return (is_unnamed || has_role(function, ROLE_UNWINDER)) &&
           is_near_exit(disassembly, step->instruction) &&
           saves_exception_registers(model, table, step->point->address);
}

static bool source_has_suffix(const Model *model, uint64_t address, const char *expected)
{
    Arena text = {};
    SourceFrames frames = {};
    model_get_source_frames(model, address, &text, &frames);
    const char *file = frames.count ? frames.items[0].source.file : nullptr;
    const char *suffix = file ? strrchr(file, '.') : nullptr;
    const bool matches = suffix && strcmp(suffix, expected) == 0;
    vec_free(&frames);
    arena_deinit(&text);
    return matches;
}

/* Whether the code returns soon after `call` without restoring the link register. */
static bool returns_via_scratch_register(const Disassembly *disassembly, const Instruction *call)
{
    const Abi *abi = disassembly->arch->abi;
    const Instruction *last = vec_last(&disassembly->instructions);
    for (const Instruction *instruction = call + 1;
         instruction <= last && instruction - call < MAX_EPILOGUE_LENGTH; instruction++) {
        if (instruction->flow >= FLOW_CALL)
            return instruction->flow == FLOW_RETURN && !abi->pushed_by_call;
        for (unsigned i = 0; i < instruction->operation_count; i++)
            if (instruction->operations[i].reg == abi->return_address)
                return false;
    }
    return false;
}

/*
 * Whether the row's CFA is wrong but lies above a copy of the return address and saved registers.
 * That suffices for the callers, because one frame-pointer-based row covers all the code.
 */
static bool uses_copied_frame_record(const Disassembly *disassembly, const CheckedInstruction *step)
{
    const UnwindPlan *plan = step->point->plan;
    const Row *row = step->point->row;
    const bool has_one_row = plan->rows.count == 2; /* plus the sentinel row */
    if (!has_one_row || disassembly->region->function_count == 1 || row->save_count == 0 ||
        row->cfa.kind != ROW_RULE_REGISTER || !(plan->abi->callee_saved >> row->cfa.base & 1))
        return false;
    const AbstractValue cfa =
        value_add(state_get_register(step->state, row->cfa.base), row->cfa.offset);
    for (unsigned i = 0; i < row->save_count; i++) {
        const RowRule *save = &plan->saves.items[row->first_save + i];
        if (save->kind != ROW_RULE_AT_CFA ||
            !value_equals(state_read_slot(step->state, value_add(cfa, save->offset)),
                          value_make_entry(save->reg)))
            return false;
    }
    return row->has_rule >> plan->abi->return_address & 1;
}

static bool is_split_stack_routine(const Model *model, const Function *function)
{
    if (function->symbol || function->unit)
        return has_role(function, ROLE_SPLIT_STACK);
    return code_is_split_stack_routine(image_get_code(model->binary->image, function->code).bytes);
}

/* Without -funwind-tables, clang for ARM saves no registers in a noreturn nounwind function. No
 * row can then be correct. */
static bool discards_return_address(const Disassembly *disassembly, const Function *function,
                                    const CheckedInstruction *step)
{
    if (step->check.kind != ROW_CHECK_WRONG_RETURN || !disassembly->arch->has_exidx ||
        disassembly->program->get_source_kind(disassembly->program->context, function) !=
            CODE_SOURCE_COMPILER ||
        step->point->row->has_rule & REGISTER_BIT(step->check.reg))
        return false;
    return state_get_actual_location(step->check, step->state, step->point).kind ==
               VALUE_LOC_NONE &&
           !disassembly->has_return;
}

/* The plan of .eh_frame lacks the rule, since libgcc ignores DW_CFA_undefined. */
static bool declares_frame_pointer_lost(const Model *model, FrameKind table,
                                        const CheckedInstruction *step)
{
    const Abi *abi = step->point->plan->abi;
    const Fde *fde = unwind_find_fde(model->unwind, table, step->point->address);
    if (!fde || step->check.kind != ROW_CHECK_WRONG_SAVE || step->check.reg != abi->frame_pointer ||
        state_get_actual_location(step->check, step->state, step->point).kind != VALUE_LOC_NONE)
        return false;
    CfiReader reader = {};
    cfi_start_fde(&reader, fde);
    const CfiRow *row = cfi_seek_row(&reader, step->point->address);
    const bool is_undefined =
        row && cfi_get_rule(row, abi->registers[abi->frame_pointer].column).kind == CFI_UNDEFINED;
    cfi_deinit(&reader);
    return is_undefined;
}

/*
 * An interpreter in assembly has one .ARM.extab entry and jumps to its handlers with the frame set
 * up. Without symbols, the handlers are mistaken for functions. A real function would not make a
 * call without a frame.
 */
static bool may_run_in_shared_frame(const Model *model, const Function *function,
                                    const CheckedInstruction *step)
{
    if (!step->point->plan->is_valid_only_at_calls || !function->is_discovered)
        return false;
    const ExidxEntry *entry = unwind_find_exidx_entry(model->unwind, function->code.start);
    return entry && entry->kind == EXIDX_EXTERNAL &&
           (entry->start != function->code.start ||
            value_equals(state_get_register(step->state, step->point->plan->abi->stack_pointer),
                         (AbstractValue){VALUE_BASE_CFA, 0}));
}

ExcuseId find_cfi_excuse(const Model *model, const Disassembly *disassembly, FrameKind table,
                         const CheckedInstruction *step, RuleId rule)
{
    const Function *function = region_find_function(disassembly->region, step->point->address);
    const bool is_call = step->instruction->flow == FLOW_CALL;
    if (may_run_in_shared_frame(model, function, step))
        return EXCUSE_SHARED_EXTAB_FRAME;
    if (table == FRAME_DEBUG && model->unwind->has_orc)
        return EXCUSE_KERNEL_ORC;
    if (is_split_stack_routine(model, function))
        return EXCUSE_SPLIT_STACK_ROUTINE;

    const char *assembly_suffix =
        cfi_get_producer(model, disassembly->region, table)->no_cfi_source_suffix;
    if (assembly_suffix && is_in_go_library(function) &&
        (rule == RULE_CFI_WRONG_AT_CALL || has_role(function, ROLE_GO_RUNTIME)) &&
        source_has_suffix(model, step->point->address, assembly_suffix))
        return EXCUSE_GO_ASSEMBLY;

    if (step->check.depends_on_callee && step->check.kind == ROW_CHECK_WRONG_RETURN &&
        model->binary->image->type == ET_REL &&
        returns_via_scratch_register(disassembly, step->instruction))
        return EXCUSE_RETURN_VIA_SCRATCH_REGISTER;
    if (rule == RULE_CFI_WRONG_SAVE && declares_frame_pointer_lost(model, table, step))
        return EXCUSE_UNDEFINED_FRAME_POINTER;
    if (table == FRAME_DEBUG && discards_return_address(disassembly, function, step))
        return EXCUSE_NORETURN_WITHOUT_SAVES;
    if (step->check.kind == ROW_CHECK_WRONG_CFA && uses_copied_frame_record(disassembly, step))
        return EXCUSE_COPIED_FRAME_RECORD;

    if (rule == RULE_CFI_UNKNOWN_BASE && !is_call) {
        if (enters_exception_handler(model, disassembly, function, table, step))
            return EXCUSE_UNWINDER_EPILOGUE;
        if (has_role(function, ROLE_CONTEXT_SWITCH))
            return EXCUSE_CONTEXT_SWITCH_ROUTINE;
    }
    if (rule == RULE_CFI_WRONG_SAVE && has_role(function, ROLE_CONTEXT_SWITCH) &&
        state_get_actual_location(step->check, step->state, step->point).kind == VALUE_LOC_NONE)
        return EXCUSE_CONTEXT_SWITCH_ROUTINE;
    if (rule != RULE_CFI_WRONG_AT_CALL && has_role(function, ROLE_FRAME_HELPER))
        return EXCUSE_FRAME_HELPER_ROUTINE;
    if (model->binary->image->type == ET_EXEC && !function->unit &&
        has_role(function, ROLE_LAZY_RESOLVER))
        return EXCUSE_STATIC_LAZY_RESOLVER;
    if (rule == RULE_CFI_WRONG_BETWEEN_CALLS && !function->unit &&
        has_role(function, ROLE_IMPRECISE_CFI))
        return EXCUSE_LIBC_IMPRECISE_CFI;
    return EXCUSE_NONE;
}

ExcuseId find_sframe_excuse(const Model *model, const CheckedInstruction *step,
                            bool repeats_warning)
{
    const Section *section =
        image_find_section_by_address(model->binary->image, step->point->address);
    if (section && strncmp(section->name, ".plt", strlen(".plt")) == 0)
        return EXCUSE_SFRAME_PLT;
    return repeats_warning ? EXCUSE_SFRAME_REPEATS_CFI : EXCUSE_NONE;
}
