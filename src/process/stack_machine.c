/* The DWARF stack machine, as far as CFI may use it: DWARF 5 sections 2.5.1 and 6.4.2. */
#include "process.h"

#include "dwarf/operation.h"

constexpr size_t STACK_SIZE = 64; /* as in libgcc */
constexpr int MAX_STEPS = 1000;

typedef struct {
    Process *process;
    const Registers *registers;
    Bytes expression;
    OpReader reader;
    uint64_t stack[STACK_SIZE];
    size_t depth;
    UnwindError error;
} StackMachine;

static void set_error(StackMachine *machine, UnwindError error)
{
    if (!machine->error)
        machine->error = error;
}

/* Values have the width of the target's registers, as in libgcc. */
static unsigned get_unused_bits(const StackMachine *machine)
{
    return 64 - 8U * machine->process->abi->word_size;
}

static int64_t extend_sign(const StackMachine *machine, uint64_t value)
{
    return (int64_t)(value << get_unused_bits(machine)) >> get_unused_bits(machine);
}

static void push_value(StackMachine *machine, uint64_t value)
{
    if (machine->depth < STACK_SIZE)
        machine->stack[machine->depth++] = value & UINT64_MAX >> get_unused_bits(machine);
    else
        set_error(machine, UNWIND_ERROR_MALFORMED_CFI);
}

static uint64_t peek_value(StackMachine *machine, size_t below_top)
{
    if (below_top < machine->depth)
        return machine->stack[machine->depth - 1 - below_top];
    set_error(machine, UNWIND_ERROR_MALFORMED_CFI);
    return 0;
}

static uint64_t pop_value(StackMachine *machine)
{
    const uint64_t value = peek_value(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static void push_result(StackMachine *machine, UnwindValue result, int64_t offset)
{
    set_error(machine, result.error);
    push_value(machine, result.value + (uint64_t)offset);
}

static uint64_t evaluate_division(StackMachine *machine, uint8_t opcode, uint64_t a, uint64_t b)
{
    if (b == 0) {
        set_error(machine, UNWIND_ERROR_MALFORMED_CFI);
        return 0;
    }
    if (opcode == DW_OP_mod)
        return a % b;
    const int64_t divisor = extend_sign(machine, b);
    return divisor == -1 ? -a : (uint64_t)(extend_sign(machine, a) / divisor);
}

static uint64_t evaluate_binary_op(StackMachine *machine, uint8_t opcode, uint64_t a, uint64_t b)
{
    switch (opcode) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_div:
    case DW_OP_mod:
        return evaluate_division(machine, opcode, a, b);
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)(extend_sign(machine, a) >> (b < 64 ? b : 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_lt:
        return extend_sign(machine, a) < extend_sign(machine, b);
    case DW_OP_le:
        return extend_sign(machine, a) <= extend_sign(machine, b);
    case DW_OP_gt:
        return extend_sign(machine, a) > extend_sign(machine, b);
    case DW_OP_ge:
        return extend_sign(machine, a) >= extend_sign(machine, b);
    default:
        set_error(machine, UNWIND_ERROR_MALFORMED_CFI);
        return 0;
    }
}

static void take_branch(StackMachine *machine, const DwarfOp *op)
{
    OpReader *reader = &machine->reader;
    if (!reader->cursor.error)
        reader->cursor = cursor_create(machine->expression, op_get_branch_target(reader, op),
                                       reader->cursor.big_endian);
}

/* Moves the top entry below the next `count` - 1 entries. */
static void rotate_stack(StackMachine *machine, size_t count)
{
    const uint64_t top = peek_value(machine, 0);
    peek_value(machine, count - 1);
    if (machine->error)
        return;
    uint64_t *bottom = &machine->stack[machine->depth - count];
    memmove(bottom + 1, bottom, (count - 1) * sizeof *bottom);
    *bottom = top;
}

static void execute_op(StackMachine *machine, const DwarfOp *op)
{
    const uint8_t opcode = op->code;
    switch (opcode) {
    case DW_OP_constu:
    case DW_OP_consts:
        push_value(machine, op->number);
        break;
    case DW_OP_regx:
    case DW_OP_bregx:
        push_result(machine, process_get_register(machine->process, machine->registers, op->number),
                    op->offset);
        break;
    case DW_OP_nop:
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push_value(machine, peek_value(machine, opcode == DW_OP_over));
        break;
    case DW_OP_pick:
        push_value(machine, peek_value(machine, op->number));
        break;
    case DW_OP_drop:
        pop_value(machine);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate_stack(machine, opcode == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_deref:
    case DW_OP_deref_size: {
        const unsigned size =
            opcode == DW_OP_deref ? machine->process->target->address_size : (unsigned)op->number;
        push_result(machine, process_load_value(machine->process, pop_value(machine), size), 0);
        break;
    }
    case DW_OP_abs: {
        const uint64_t value = pop_value(machine);
        push_value(machine, extend_sign(machine, value) < 0 ? -value : value);
        break;
    }
    case DW_OP_neg:
        push_value(machine, -pop_value(machine));
        break;
    case DW_OP_not:
        push_value(machine, ~pop_value(machine));
        break;
    case DW_OP_plus_uconst:
        push_value(machine, pop_value(machine) + op->number);
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        if (opcode == DW_OP_skip || pop_value(machine) != 0)
            take_branch(machine, op);
        break;
    default: {
        const uint64_t second = pop_value(machine), first = pop_value(machine);
        push_value(machine, evaluate_binary_op(machine, opcode, first, second));
    }
    }
}

UnwindValue process_evaluate_expression(Process *process, const Registers *registers,
                                        Bytes expression, const uint64_t *initial)
{
    StackMachine machine = {.process = process,
                            .registers = registers,
                            .expression = expression,
                            .reader = op_reader_open_cfi(expression, process->target->address_size,
                                                         process->target->big_endian)};
    if (initial)
        push_value(&machine, *initial);
    for (unsigned step = 0; !machine.error; step++) {
        DwarfOp op;
        const OpStatus status = op_read_next(&machine.reader, &op);
        if (status == OP_END)
            break;
        execute_op(&machine, &op);
        /* The cursor also fails at a branch that leaves the expression. */
        if (status != OP_READ || machine.reader.cursor.error || step == MAX_STEPS)
            set_error(&machine, UNWIND_ERROR_MALFORMED_CFI);
    }
    const uint64_t value = peek_value(&machine, 0);
    return (UnwindValue){machine.error, value};
}
