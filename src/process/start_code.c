/*
 * A stripped clone wrapper without CFI, such as musl's, is recognized by its shape:
 *
 *         syscall            # clone
 *         test %eax, %eax
 *         jne  parent
 *         ...
 *         call *%r9          # the thread's function
 *         ...
 *         syscall            # exit
 */
#include "start_code.h"

constexpr size_t MAX_DISTANCE = 10; /* in instructions, from the call to each system call */

static bool follows_tested_system_call(const Instruction *call, size_t preceding_count)
{
    bool has_branch = false;
    for (size_t i = 1; i <= preceding_count && i <= MAX_DISTANCE; i++) {
        const Flow flow = (call - i)->flow;
        if (flow == FLOW_SYSTEM_CALL || flow == FLOW_CALL)
            return flow == FLOW_SYSTEM_CALL && has_branch;
        /* A conditional return counts as a branch too. */
        has_branch |= flow >= FLOW_BRANCH && flow <= FLOW_RETURN;
    }
    return false;
}

/* Whether straight-line code leads to a system call, and then to a trap or the function's end. */
static bool precedes_final_system_call(const Instruction *call, size_t following_count)
{
    bool has_system_call = false;
    for (size_t i = 1; i <= following_count; i++) {
        const Flow flow = call[i].flow;
        if (i > MAX_DISTANCE || flow > FLOW_SYSTEM_CALL)
            return has_system_call && flow == FLOW_TRAP;
        has_system_call |= flow == FLOW_SYSTEM_CALL;
    }
    return has_system_call;
}

bool is_clone_child_call(const ModuleTables *tables, uint64_t address)
{
    const RegionCheck *check = tables->analysis_cache
                                   ? analysis_cache_get_check(tables->analysis_cache, address)
                                   : nullptr;
    if (!check)
        return false;
    const Disassembly *disassembly = &check->disassembly;
    const uint32_t code_offset = disassembly_get_offset(disassembly, address);
    const size_t count = disassembly->instructions.count;
    size_t after = 0;
    while (after < count && disassembly->instructions.items[after].offset <= code_offset)
        after++;
    const Instruction *call = after ? &disassembly->instructions.items[after - 1] : nullptr;
    return call && call->flow == FLOW_CALL && call->target_kind != TARGET_DIRECT &&
           follows_tested_system_call(call, after - 1) &&
           precedes_final_system_call(call, count - after);
}

bool is_after_clone_fde(const ModuleTables *tables, uint64_t address)
{
    constexpr uint64_t MAX_GAP_SIZE = 16;
    const char *name = model_find_symbol_name(&tables->model, address);
    if (name && !strstr(name, "clone"))
        return false;
    const Fde *fde = nullptr;
    for (uint64_t distance = 1; !fde && distance <= MAX_GAP_SIZE; distance++)
        fde = module_tables_find_fde(tables, address - distance);
    const RegionCheck *check = fde && tables->analysis_cache
                                   ? analysis_cache_get_check(tables->analysis_cache, fde->code.end)
                                   : nullptr;
    if (!check)
        return false;
    const uint32_t code_offset = disassembly_get_offset(&check->disassembly, fde->code.end);
    vec_each (instruction, &check->disassembly.instructions)
        if (instruction->offset == code_offset)
            return instruction->flow == FLOW_SYSTEM_CALL;
    return false;
}
