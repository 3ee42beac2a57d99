/* The calling convention of i386, and the idioms of its code. */
#include "x86.h"

/* lea 0(%esi),%esi in its lengths, and the like: padding for processors that have no long no-op. */
static bool is_no_op(const Instruction *instruction)
{
    const Operation *operation = &instruction->operations[0];
    return instruction->operation_count == 1 && operation->kind == OP_ADD &&
           operation->offset == 0 && operation->reg == operation->base &&
           (operation->reg == RSI || operation->reg == RDI);
}

/* Returns 0 if `offset` is outside `code`. */
static uint64_t read_code_uint(const Code *code, uint32_t offset, unsigned size)
{
    Cursor cursor = make_code_cursor(code, offset);
    return cursor_read_uint(&cursor, size);
}

/* `call *%gs:0x10` calls __kernel_vsyscall, which preserves all registers except eax. */
static bool is_system_call(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset;
    return (instruction->size == 2 && read_code_uint(code, offset, 2) == 0x80cd) || /* int $0x80 */
           (instruction->size == 7 && read_code_uint(code, offset, 7) == 0x1015ff65);
}

/* A table of relative entries ends in `add %base,%reg` or `add table(%base,%index,4),%reg`. */
static bool follows_table_add(const Code *code, uint32_t offset)
{
    return (offset >= 2 && (read_code_uint(code, offset - 2, 2) & 0xc0fd) == 0xc001) ||
           (offset >= 7 && (read_code_uint(code, offset - 7, 3) & 0xc0c7ff) == 0x808403);
}

/* With a text relocation the displacement holds only the addend, -4, and so points at itself. */
static bool is_bound_at_load_time(const Code *code, const Instruction *instruction)
{
    return instruction->target_kind == TARGET_DIRECT && instruction->size >= 5 &&
           read_code_uint(code, instruction_get_end(instruction) - 4, 4) == (uint32_t)-4;
}

void i386_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    i386_decode_zydis(code, offset, instruction);
    if (is_no_op(instruction)) {
        begin_instruction(code, offset, instruction->size, instruction);
        instruction->flow = FLOW_PADDING;
    } else if (is_system_call(code, instruction)) {
        set_flow(instruction, FLOW_SYSTEM_CALL, TARGET_NONE, 0);
        instruction->clobbers = REGISTER_BIT(RAX);
    } else if (is_bound_at_load_time(code, instruction)) {
        set_flow(instruction, instruction->flow, TARGET_INDIRECT, 0);
    } else if (instruction->flow == FLOW_JUMP && instruction->target_kind == TARGET_INDIRECT &&
               follows_table_add(code, offset)) {
        instruction->target_kind = TARGET_TABLE;
    }
}

/* mov (%esp),%reg; ret */
static Register read_pc_thunk(const Code *callee)
{
    const uint32_t word = (uint32_t)read_code_uint(callee, 0, 4);
    return (word & 0xffffc7ff) == 0xc324048b ? x86_map_register(get_bits(word, 13, 11))
                                             : NO_REGISTER;
}

static bool is_address_column(uint32_t column)
{
    return column < 8;
}

const Abi i386_abi = {
    .is_address_column = is_address_column,
    .system_calls = {.number_register = RAX,
                     .clone = 120,
                     .clone3 = 435,
                     .sigreturn = 119,
                     .rt_sigreturn = 173},
    .registers = {[RAX] = {"eax", 0},
                  [RCX] = {"ecx", 1},
                  [RDX] = {"edx", 2},
                  [RBX] = {"ebx", 3},
                  [RSP] = {"esp", 4},
                  [RBP] = {"ebp", 5},
                  [RSI] = {"esi", 6},
                  [RDI] = {"edi", 7},
                  [RIP] = {"eip", 8}},
    .stack_pointer = RSP,
    .word_size = 4,
    .return_address = RIP,
    .frame_pointer = RBP,
    .frame_records = {{{RBP, 0, 4}}, 1},
    .pushed_by_call = 4,
    .entry_cfa_offset = 4,
    .result_registers = REGISTER_BIT(RAX) | REGISTER_BIT(RDX),
    .callee_saved = REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(RSI) | REGISTER_BIT(RDI),
    .exception_column_gap = 1, /* eax and edx */
    .callee_cleanup_alignment = 16,
    .read_pc_thunk = read_pc_thunk,
};
