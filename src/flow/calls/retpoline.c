#include "retpoline.h"

/* Returns false if `address` is not mapped. */
static bool decode_at_address(const Disassembly *disassembly, uint64_t address,
                              Instruction *instruction)
{
    constexpr uint64_t MAX_INSTRUCTION_SIZE = 15;
    const Program *program = disassembly->program;
    const Code code =
        program->get_code(program->context, range_from_size(address, MAX_INSTRUCTION_SIZE));
    if (code.bytes.size)
        disassembly->arch->decode(&code, 0, instruction);
    return code.bytes.size > 0;
}

/* Matches a call to `mov %reg,(%rsp); ret`. */
static Register match_call(const Disassembly *disassembly, const Instruction *call)
{
    Instruction store, next;
    if (call->flow != FLOW_CALL || call->target_kind != TARGET_DIRECT ||
        !decode_at_address(disassembly, call->target, &store))
        return NO_REGISTER;
    const Operation *operation = &store.operations[0];
    return store.operation_count == 1 && operation->kind == OP_STORE && operation->offset == 0 &&
                   operation->base == disassembly->arch->abi->stack_pointer &&
                   decode_at_address(disassembly, call->target + store.size, &next) &&
                   next.flow == FLOW_RETURN && next.target == 0
               ? operation->reg
               : NO_REGISTER;
}

/* With -mindirect-branch=thunk-extern, an object file has only the name of the thunk. */
static Register match_import(const Abi *abi, const char *name)
{
    constexpr char PREFIX[] = "__x86_indirect_thunk_";
    if (!name || strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return NO_REGISTER;
    for (Register reg = 0; reg < abi->return_address; reg++)
        if (strcmp(name + strlen(PREFIX), abi->registers[reg].name) == 0)
            return reg;
    return NO_REGISTER;
}

Register retpoline_find_register(const Disassembly *disassembly, const Instruction *instruction)
{
    const Abi *abi = disassembly->arch->abi;
    const Program *program = disassembly->program;
    if (!abi || !abi->pushed_by_call)
        return NO_REGISTER;
    if (instruction->flow != FLOW_JUMP)
        return match_call(disassembly, instruction);
    Instruction first;
    return decode_at_address(disassembly, instruction->target, &first)
               ? match_call(disassembly, &first)
               : match_import(abi, program->find_import(program->context, instruction->target));
}
