/* The descriptor of z/Architecture, and the control flow of its instructions. */
#include "s390x.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

enum {
    MASK_NEVER = 0,
    MASK_HIGH = 2,
    MASK_NOT_EQUAL = 6, /* without the bit for overflow */
    MASK_EQUAL = 8,
    MASK_ALWAYS = 15,
};

static Flow get_branch_flow(uint32_t mask)
{
    return mask == MASK_EQUAL               ? FLOW_BRANCH_IF_EQUAL
           : (mask & ~1U) == MASK_NOT_EQUAL ? FLOW_BRANCH_IF_NOT_EQUAL
                                            : FLOW_BRANCH;
}

static void set_branch(Instruction *instruction, uint32_t mask, TargetKind kind, uint64_t target)
{
    if (mask == MASK_NEVER)
        instruction->flow = FLOW_PADDING;
    else
        set_flow(instruction, mask == MASK_ALWAYS ? FLOW_JUMP : get_branch_flow(mask), kind,
                 target);
}

/* brc, bras and brct have the opcode a7; their long forms c0 or cc. */
static void decode_relative(uint32_t first, uint64_t target, Instruction *instruction)
{
    const uint32_t opcode = get_bits(first, 15, 8) << 4 | get_bits(first, 3, 0);
    if (opcode == 0xa74 || opcode == 0xc04)
        set_branch(instruction, get_bits(first, 7, 4), TARGET_DIRECT, target);
    else if (opcode == 0xa75 || opcode == 0xc05)
        set_flow(instruction, FLOW_CALL, TARGET_DIRECT, target);
    else if (opcode == 0xa76 || opcode == 0xa77 || opcode == 0xcc6)
        set_flow(instruction, FLOW_BRANCH, TARGET_DIRECT, target);
}

static bool is_compare_and_branch(uint32_t opcode)
{
    return opcode == 0x44 || opcode == 0x45 || opcode == 0x64 || opcode == 0x65 || opcode == 0x76 ||
           opcode == 0x77 || (opcode >= 0x7c && opcode <= 0x7f);
}

/*
 * clang's probe loop is "aghi; cg; clgrjh %r15, limit". It takes a whole number of steps to its
 * limit, so there "high" means "not equal".
 */
static Flow get_stack_comparison_flow(uint32_t first, uint32_t mask, uint64_t backward_distance)
{
    const bool is_probe_loop =
        get_bits(first, 7, 4) == S390X_SP && mask == MASK_HIGH && backward_distance == 10;
    return get_branch_flow(is_probe_loop ? MASK_NOT_EQUAL : mask);
}

/* A callee that returns through another register, like __fentry__, preserves r14. */
static void apply_alternate_link(Register link, Instruction *instruction)
{
    if (instruction->target_kind != TARGET_DIRECT)
        return;
    if (instruction->size == 4) { /* bras jumps over a pool of literals, for its address */
        instruction->flow = FLOW_JUMP;
        instruction->clobbers = REGISTER_BIT(link);
    } else {
        add_operation(instruction, OP_MILLICODE, link, NO_REGISTER, 0);
    }
}

/* clang may compute the target of a switch in r14, by lg or agf with an index register. */
static bool follows_table_load(const Code *code, uint32_t offset)
{
    constexpr uint32_t LOAD_SIZE = 6;
    if (offset < LOAD_SIZE)
        return false;
    Cursor cursor = make_code_cursor(code, offset - LOAD_SIZE);
    const uint32_t first = cursor_read_u16(&cursor), opcode = cursor_read_u32(&cursor) & 0xff;
    return first >> 4 == (0xe30 | S390X_LINK) && get_bits(first, 3, 0) != 0 &&
           (opcode == 0x04 || opcode == 0x18);
}

static void decode_instruction(const Code *code, uint32_t offset, Instruction *instruction)
{
    static const uint8_t sizes[4] = {2, 4, 4, 6};
    Cursor cursor = make_code_cursor(code, offset);
    const uint32_t first = cursor_read_u16(&cursor);
    if (!begin_instruction(code, offset, sizes[first >> 14], instruction))
        return;
    const uint64_t second = cursor_read_u16(&cursor), third = cursor_read_u16(&cursor);
    const uint64_t address = code->address + offset,
                   short_target = add_displacement(address, second << 1, 17);
    const uint32_t mask = get_bits(first, 7, 4), reg = get_bits(first, 3, 0);

    s390x_add_effects((uint64_t)first << 32 | second << 16 | third, instruction);
    switch (first >> 8) {
    case 0x00:
        instruction->flow = FLOW_INVALID;
        break;
    case 0x07: /* bcr; register 0 makes it a no-op or a barrier */
        if (reg == S390X_LINK && mask == MASK_ALWAYS && !follows_table_load(code, offset))
            instruction->flow = FLOW_RETURN;
        else if (mask == MASK_NEVER || (reg != 0 && (reg != S390X_LINK || mask == MASK_ALWAYS)))
            set_branch(instruction, mask, TARGET_INDIRECT, 0);
        break;
    case 0x0a: /* svc; with 0, the number is in r1 */
        set_flow(instruction, FLOW_SYSTEM_CALL, TARGET_NONE, get_bits(first, 7, 0));
        instruction->clobbers = REGISTER_BIT(2);
        break;
    case 0x0d: /* basr; with register 0 it only gets the PC */
        if (reg != 0)
            set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
        break;
    case 0x47: /* bc */
        set_branch(instruction, mask, TARGET_INDIRECT, 0);
        break;
    case 0x4d: /* bas */
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
        break;
    case 0x84: /* brxh, brxle */
    case 0x85:
        set_flow(instruction, FLOW_BRANCH, TARGET_DIRECT, short_target);
        break;
    case 0xa7:
        decode_relative(first, short_target, instruction);
        break;
    case 0xc0:
    case 0xcc:
        decode_relative(first, add_displacement(address, second << 17 | third << 1, 33),
                        instruction);
        break;
    case 0xec:
        if (is_compare_and_branch(third & 0xff))
            set_flow(instruction,
                     instruction->operation_count
                         ? get_stack_comparison_flow(first, (uint32_t)third >> 12,
                                                     address - short_target)
                         : FLOW_BRANCH,
                     TARGET_DIRECT, short_target);
        break;
    }
    if (instruction->flow == FLOW_CALL && mask != S390X_LINK)
        apply_alternate_link((Register)mask, instruction);
    /* A branch into its own operand is the customary trap. */
    if (instruction->target_kind == TARGET_DIRECT && instruction->target == address + 2)
        set_flow(instruction, instruction->flow == FLOW_JUMP ? FLOW_TRAP : FLOW_NEXT, TARGET_NONE,
                 0);
}

/* larl %r1, slot; lg %r1, 0(%r1) */
static StubTarget read_stub(const StubReaderContext *context, const Code *code)
{
    (void)context;
    Cursor cursor = make_code_cursor(code, 0);
    const uint16_t opcode = cursor_read_u16(&cursor);
    const uint64_t halfwords = cursor_read_u32(&cursor);
    if (opcode == 0xc010 && cursor_read_u64(&cursor) == 0xe3101000000407f1)
        return (StubTarget){TARGET_SLOT, add_displacement(code->address, halfwords << 1, 33)};
    return (StubTarget){TARGET_NONE, 0};
}

#define R(number) {"r" #number, number}

static bool is_address_column(uint32_t column)
{
    return column <= S390X_SP;
}

static const ParameterConvention parameters = {
    .integers = {5, {2, 3, 4, 5, 6}},
    .floats = {4, {16, 17, 18, 19}}, /* f0, f2, f4 and f6 */
    .general_column_count = 16,
    .hidden_columns = 1U << 0 | 1U << 12,
};

static const Abi abi = {
    .is_address_column = is_address_column,
    .parameters = &parameters,
    .system_calls = {.number_register = 1,
                     .clone = 120,
                     .clone3 = 435,
                     .sigreturn = 119,
                     .rt_sigreturn = 173,
                     .may_be_immediate = true},
    .registers = {R(0),        R(1),       R(2),        R(3),        R(4),        R(5),
                  R(6),        R(7),       R(8),        R(9),        R(10),       R(11),
                  R(12),       R(13),      R(14),       R(15),       {"f0", 16},  {"f1", 20},
                  {"f2", 17},  {"f3", 21}, {"f4", 18},  {"f5", 22},  {"f6", 19},  {"f7", 23},
                  {"f8", 24},  {"f9", 28}, {"f10", 25}, {"f11", 29}, {"f12", 26}, {"f13", 30},
                  {"f14", 27}, {"f15", 31}},
    .stack_pointer = S390X_SP,
    .frame_pointer = 11,
    .return_address = S390X_LINK,
    .word_size = 8,
    .entry_cfa_offset = 160, /* the area in which a callee saves registers */
    .result_registers = REGISTER_BIT(2),
    .callee_saved_arguments = REGISTER_BIT(6),
    .exception_column = 6,
    .landing_pad_registers = REGISTER_BIT(6) | REGISTER_BIT(7),
    .callee_saved = (REGISTER_BIT(14) - REGISTER_BIT(6)) | (RegisterSet)0xff00 << S390X_F0,
};

/* Newer than the elf.h of glibc 2.36. */
constexpr uint32_t S390_MAX_RELOCATION = 65;

static const RelocationType s390_types[] = {
    WORD(R_390_32, ABSOLUTE, 4),
    WORD(R_390_64, ABSOLUTE, 8),
    WORD(R_390_16, ABSOLUTE, 2),
    WORD(R_390_8, ABSOLUTE, 1),
    WORD(R_390_PC32, RELATIVE, 4),
    WORD(R_390_PC64, RELATIVE, 8),
    WORD(R_390_TLS_LDO32, ABSOLUTE, 4),
    WORD(R_390_TLS_LDO64, ABSOLUTE, 8),
    BITS(R_390_PC32DBL, RELATIVE, DATA, 4, 1, 32, 0),
    BITS(R_390_PLT32DBL, RELATIVE, DATA, 4, 1, 32, 0),
    BITS(R_390_GOTENT, SLOT_RELATIVE, DATA, 4, 1, 32, 0),
    BITS(R_390_PC16DBL, BRANCH, DATA, 2, 1, 16, 0),
    BITS(R_390_PLT16DBL, BRANCH, DATA, 2, 1, 16, 0),
};

static const RelocationSet s390_relocations = {S390_MAX_RELOCATION, s390_types,
                                               COUNT_OF(s390_types)};

const Arch arch_s390x = {
    .name = "s390x",
    .column_count = 84,
    .llvm_target = &llvm_s390x,
    .sframe_abi = {0, 4},
    .decode = decode_instruction,
    .decode_values = s390x_decode_values,
    .abi = &abi,
    .core = &core_s390x,
    .read_stub = read_stub,
    .read_hints = s390x_read_hints,
    .unwinds_by_default = true,
    .alignment = 2,
    .relocations = &s390_relocations,
};

const Arch arch_s390 = {.name = "s390", .relocations = &s390_relocations};
