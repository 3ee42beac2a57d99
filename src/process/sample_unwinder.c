#include "process/sample_unwinder.h"

#include "rule_cache.h"
#include "start_code.h"
#include "toolchain/routines.h"
#include "unwinder.h"

/* A sample has less than 64 KiB of stack. */
constexpr uint64_t MAX_SAMPLE_FRAMES = 16 << 10;

struct SampleUnwinder {
    Process process;
};

SampleUnwinder *sample_unwinder_new(Modules *modules)
{
    SampleUnwinder *unwinder = mem_alloc(1, sizeof *unwinder);
    /* An analysis cache points at its model, so the tables cannot be reallocated. */
    unwinder->process = (Process){.modules = modules,
                                  .rule_cache = rule_cache_new(),
                                  .tables = mem_alloc(MAX_SAMPLED_MODULES, sizeof(ModuleTables))};
    return unwinder;
}

void sample_unwinder_free(SampleUnwinder *unwinder)
{
    process_deinit(&unwinder->process);
    free(unwinder);
}

static Process *get_process(SampleUnwinder *unwinder)
{
    Process *process = &unwinder->process;
    process->target = process->modules->target;
    process->abi = process->target->arch->core;
    process->emulated_instruction_count = 0;
    return process;
}

void sample_unwinder_unwind(SampleUnwinder *unwinder, const TargetThread *thread, Stack *stack)
{
    *stack = (Stack){.tid = thread->tid, .frames = stack->frames};
    stack->frames.count = 0;
    unwind_thread(get_process(unwinder), thread, MAX_SAMPLE_FRAMES, false, stack);
}

/* Whether the function at the run-time `address` replaces its own return address and stack. */
static bool is_in_stack_switch(Process *process, uint64_t address)
{
    const ModuleMapping *mapping = modules_find_mapping(process->modules, address);
    const ModuleTables *tables = process_get_tables(process, mapping);
    return tables &&
           routine_has_role(model_find_symbol_name(&tables->model, address - mapping->bias),
                            ROLE_CONTEXT_SWITCH | ROLE_UNWINDER);
}

size_t sample_unwinder_find_stack_switch(SampleUnwinder *unwinder, const Stack *stack,
                                         Range recorded)
{
    const UnwindError error = stack->cfi_error;
    if (error != UNWIND_ERROR_UNREADABLE && error != UNWIND_ERROR_STACK_SWITCH &&
        error != UNWIND_ERROR_OVERWRITTEN && error != UNWIND_ERROR_INVALID_RETURN)
        return SIZE_MAX;
    for (size_t i = 0; i <= stack->cfi_error_frame; i++) {
        const StackFrame *frame = &stack->frames.items[i];
        if (error == UNWIND_ERROR_UNREADABLE && frame->origin == FOUND_IN_SIGNAL_CONTEXT &&
            !range_contains(recorded, frame->stack_pointer))
            return i;
        if (is_in_stack_switch(get_process(unwinder), stack_frame_get_address(frame)))
            return i;
    }
    return SIZE_MAX;
}

bool sample_unwinder_is_runtime_stub(SampleUnwinder *unwinder, const StackFrame *frame)
{
    Process *process = get_process(unwinder);
    const ModuleMapping *mapping =
        modules_find_mapping(process->modules, stack_frame_get_address(frame));
    const ModuleTables *tables = process_get_tables(process, mapping);
    if (!tables)
        return false;
    const uint64_t address = stack_frame_get_address(frame) - mapping->bias;
    return frame->is_trampoline || is_in_stub(tables, address) ||
           is_after_clone_fde(tables, address);
}

/* Returns the import that the PLT entry containing `address` jumps to, or null. */
static const char *find_plt_target(const Binary *binary, uint64_t address)
{
    constexpr uint64_t ENTRY_ALIGNMENT = 4;
    constexpr uint64_t MAX_ENTRY_SIZE = 32;
    const Section *section = image_find_section_by_address(binary->image, address);
    if (!section || strncmp(section->name, ".plt", strlen(".plt")) != 0)
        return nullptr;
    for (uint64_t start = address & -ENTRY_ALIGNMENT;
         address - start < MAX_ENTRY_SIZE && range_contains(section->memory, start);
         start -= ENTRY_ALIGNMENT) {
        const StubTarget target = image_read_stub(binary->image, start);
        if (target.kind == TARGET_SLOT)
            return symbols_find_import(binary, target.address);
    }
    return nullptr;
}

/* perf's order of aliases, so that its stacks and ours can be merged. It breaks a tie by the order
 * of the symbol table, which the string table follows. */
static bool is_preferred_by_perf(const Symbol *a, const Symbol *b)
{
    const uint64_t keys[][2] = {{a->size > 0, b->size > 0},
                                {a->binding != STB_WEAK, b->binding != STB_WEAK},
                                {a->binding == STB_GLOBAL, b->binding == STB_GLOBAL},
                                {strspn(b->name, "_"), strspn(a->name, "_")},
                                {strlen(a->name), strlen(b->name)}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1];
    return (uintptr_t)a->name < (uintptr_t)b->name;
}

static const char *find_preferred_name(const Model *model, uint64_t address)
{
    const Symbol *best = layout_find_enclosing_function(&model->layout, address);
    if (!best || best->size == 0)
        return model_find_symbol_name(model, address);
    const SymbolAliases aliases = layout_find_aliases(&model->layout, best->address);
    for (size_t i = 0; i < aliases.count && i < MAX_ALIAS_CANDIDATES; i++)
        if (is_preferred_by_perf(&aliases.items[i], best))
            best = &aliases.items[i];
    return best->name;
}

SampleSymbol sample_unwinder_find_symbol(SampleUnwinder *unwinder, uint64_t address)
{
    Process *process = get_process(unwinder);
    const ModuleMapping *mapping = modules_find_mapping(process->modules, address);
    const ModuleTables *tables = process_get_tables(process, mapping);
    if (!tables)
        return (SampleSymbol){};
    address -= mapping->bias;
    const char *import = find_plt_target(tables->model.binary, address);
    return (SampleSymbol){import ? import : find_preferred_name(&tables->model, address),
                          import != nullptr};
}

uint64_t sample_unwinder_find_function_start(SampleUnwinder *unwinder, uint64_t address)
{
    Process *process = get_process(unwinder);
    const ModuleMapping *mapping = modules_find_mapping(process->modules, address);
    const ModuleTables *tables = process_get_tables(process, mapping);
    const Function *function =
        tables ? model_find_function(&tables->model, address - mapping->bias) : nullptr;
    return function ? function->code.start : 0;
}

/* Whether the function at `address`, which never returns, may be where the C library starts a
 * thread. A callchain that ends there lacks no frame of the program. */
static bool may_start_thread(Process *process, const ModuleTables *tables, uint64_t address)
{
    static const char *const names[] = {"__libc_start_call_main", "start_thread",
                                        "libc_start_main_stage2", "start", "_start_c"};
    const char *name = model_find_symbol_name(&tables->model, address);
    if (!name || is_in_stub(tables, address) ||
        routine_has_role(name,
                         ROLE_CALLS_MAIN | ROLE_STACK_ROOT | ROLE_CONTEXT_START | ROLE_STARTUP))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    const Fde *fde = module_tables_find_fde(tables, address);
    return fde && step_by_cfi(process, &(Registers){}, fde, address).is_outermost;
}

FramePointerUse sample_unwinder_check_frame_pointer(SampleUnwinder *unwinder, uint64_t address)
{
    Process *process = get_process(unwinder);
    const ModuleMapping *mapping = modules_find_mapping(process->modules, address);
    const ModuleTables *tables = process_get_tables(process, mapping);
    if (!tables || !tables->analysis_cache || process->abi->back_chain_return_offset)
        return FRAME_POINTER_VALID;
    const FrameStateInfo *facts =
        analysis_cache_query(tables->analysis_cache, address - mapping->bias);
    const Register reg = process->target->arch->abi->frame_pointer;
    const AbstractValue pointer = state_get_register(&facts->state, reg);
    const AbstractValue link = value_add(pointer, process->abi->record_offset);
    if (facts->confidence != STATE_PROVEN ||
        value_equals(state_read_slot(&facts->state, link), value_make_entry(reg)))
        return FRAME_POINTER_VALID;
    if (!facts->function_returns && may_start_thread(process, tables, address - mapping->bias))
        return FRAME_POINTER_UNNEEDED;
    return value_equals(pointer, value_make_entry(reg)) ? FRAME_POINTER_INHERITED
                                                        : FRAME_POINTER_CLOBBERED;
}
