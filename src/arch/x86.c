/* The descriptors of x86-64, x32 and i386. */
#include "x86.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

/* Position-independent i386 code keeps the address of the GOT in ebx. */
static StubTarget get_i386_got_slot(const StubReaderContext *context, uint32_t displacement)
{
    uint64_t got;
    if (!context->find_section(context->file, ".got.plt", &got) &&
        !context->find_section(context->file, ".got", &got))
        return (StubTarget){TARGET_NONE, 0};
    return (StubTarget){TARGET_SLOT, (uint32_t)(got + displacement)};
}

static StubTarget read_stub(const StubReaderContext *context, const Code *code, bool is_64_bit)
{
    Cursor cursor = make_code_cursor(code, 0);
    Cursor lookahead = cursor;
    if ((cursor_read_u32(&lookahead) & 0xfeffffff) == 0xfa1e0ff3) /* endbr64, endbr32 */
        cursor = lookahead;
    /* mold first loads the index of the entry into r11d or ecx. */
    lookahead = cursor;
    if (is_64_bit ? cursor_read_u16(&lookahead) == 0xbb41 : cursor_read_u8(&lookahead) == 0xb9)
        cursor_skip(&cursor, is_64_bit ? 6 : 5);
    lookahead = cursor;
    if (cursor_read_u8(&lookahead) == 0xf2) /* bnd */
        cursor = lookahead;

    const uint16_t opcode = cursor_read_u16(&cursor);
    const uint32_t operand = cursor_read_u32(&cursor);
    if (!cursor.error && opcode == 0x25ff) {
        const uint64_t next = code->address + cursor_get_offset(&cursor);
        return (StubTarget){TARGET_SLOT, is_64_bit ? add_displacement(next, operand, 32) : operand};
    }
    if (!cursor.error && opcode == 0xa3ff && !is_64_bit)
        return get_i386_got_slot(context, operand);
    return (StubTarget){TARGET_NONE, 0};
}

static StubTarget read_stub_32(const StubReaderContext *context, const Code *code)
{
    return read_stub(context, code, false);
}

static StubTarget read_stub_64(const StubReaderContext *context, const Code *code)
{
    return read_stub(context, code, true);
}

/* The general registers, and r16 to r31 of APX. */
static bool is_address_column(uint32_t column)
{
    return column <= R15 || (column >= 130 && column <= 145);
}

/* __attribute__((ms_abi)). xmm0 is DWARF register 17. */
static const ParameterConvention microsoft_parameters = {
    .integers = {4, {RCX, RDX, R8, R9}},
    .floats = {4, {17, 18, 19, 20}},
    .float_skips_integer = true,
    .integer_skips_float = true,
};

static const ParameterConvention parameters = {
    .integers = {6, {RDI, RSI, RDX, RCX, R8, R9}},
    .floats = {8, {17, 18, 19, 20, 21, 22, 23, 24}},
    .general_column_count = 16,
    .hidden_columns = 1U << RAX | 1U << R10,
    .alternative = &microsoft_parameters,
};

#define SYSTEM_V                                                                                   \
    .parameters = &parameters, .is_address_column = is_address_column,                             \
    .frame_records = {{{RBP, 0, 8}}, 1},                                                           \
    .registers = {{"rax", RAX}, {"rdx", RDX}, {"rcx", RCX}, {"rbx", RBX}, {"rsi", RSI},            \
                  {"rdi", RDI}, {"rbp", RBP}, {"rsp", RSP}, {"r8", R8},   {"r9", R9},              \
                  {"r10", R10}, {"r11", R11}, {"r12", R12}, {"r13", R13}, {"r14", R14},            \
                  {"r15", R15}, {"rip", RIP}},                                                     \
    .stack_pointer = RSP, .word_size = 8, .return_address = RIP, .frame_pointer = RBP,             \
    .pushed_by_call = 8, .entry_cfa_offset = 8,                                                    \
    .result_registers = REGISTER_BIT(RAX) | REGISTER_BIT(RDX),                                     \
    .callee_saved = REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) |                    \
                    REGISTER_BIT(R13) | REGISTER_BIT(R14) | REGISTER_BIT(R15)

constexpr int32_t X32_SYSCALL_BIT = 1 << 30; /* __X32_SYSCALL_BIT */

static const Abi x86_64_abi = {
    SYSTEM_V,
    .system_calls = {.number_register = RAX, .clone = 56, .clone3 = 435, .rt_sigreturn = 15},
};
static const Abi x32_abi = {
    SYSTEM_V,
    .system_calls = {.number_register = RAX,
                     .clone = X32_SYSCALL_BIT + 56,
                     .clone3 = X32_SYSCALL_BIT + 435,
                     .rt_sigreturn = X32_SYSCALL_BIT + 513},
};

/* Newer than the elf.h of glibc 2.36. */
enum {
    X86_64_CODE_4_GOTPCRELX = 43,
    X86_64_MAX_RELOCATION = 51,
};

static const RelocationType x86_64_types[] = {
    WORD(R_X86_64_32, ABSOLUTE, 4),
    WORD(R_X86_64_64, ABSOLUTE, 8),
    WORD(R_X86_64_PC32, RELATIVE, 4),
    WORD(R_X86_64_PLT32, RELATIVE, 4),
    WORD(R_X86_64_32S, ABSOLUTE, 4),
    WORD(R_X86_64_16, ABSOLUTE, 2),
    WORD(R_X86_64_8, ABSOLUTE, 1),
    WORD(R_X86_64_PC64, RELATIVE, 8),
    WORD(R_X86_64_PC16, RELATIVE, 2),
    WORD(R_X86_64_PC8, BRANCH, 1),
    WORD(R_X86_64_GOTPCREL, SLOT_RELATIVE, 4),
    WORD(R_X86_64_GOTPCRELX, SLOT_RELATIVE, 4),
    WORD(R_X86_64_REX_GOTPCRELX, SLOT_RELATIVE, 4),
    WORD(X86_64_CODE_4_GOTPCRELX, SLOT_RELATIVE, 4),
    WORD(R_X86_64_GOTPCREL64, SLOT_RELATIVE, 8),
    WORD(R_X86_64_GOTOFF64, FROM_GOT, 8),
    WORD(R_X86_64_PLTOFF64, FROM_GOT, 8),
    WORD(R_X86_64_GOTPC32, GOT_RELATIVE, 4),
    WORD(R_X86_64_GOTPC64, GOT_RELATIVE, 8),
    WORD(R_X86_64_DTPOFF32, ABSOLUTE, 4),
    WORD(R_X86_64_DTPOFF64, ABSOLUTE, 8),
};

static const RelocationSet x86_64_relocations = {X86_64_MAX_RELOCATION, x86_64_types,
                                                 COUNT_OF(x86_64_types)};

static const RelocationType i386_types[] = {
    WORD(R_386_32, ABSOLUTE, 4),          WORD(R_386_PC32, RELATIVE, 4),
    WORD(R_386_PLT32, RELATIVE, 4),       WORD(R_386_GOTOFF, FROM_GOT, 4),
    WORD(R_386_GOTPC, GOT_RELATIVE, 4),   WORD(R_386_GOT32, SLOT_FROM_GOT, 4),
    WORD(R_386_GOT32X, SLOT_FROM_GOT, 4), WORD(R_386_16, ABSOLUTE, 2),
    WORD(R_386_8, ABSOLUTE, 1),           WORD(R_386_PC16, RELATIVE, 2),
    WORD(R_386_PC8, BRANCH, 1),           WORD(R_386_TLS_LDO_32, ABSOLUTE, 4),
};

static const RelocationSet i386_relocations = {R_386_GOT32X, i386_types, COUNT_OF(i386_types)};

/* The bytes of int3 and of the no-ops of every length. */
static const uint8_t padding[] = {0x00, 0x0f, 0x1f, 0x2e, 0x40, 0x44, 0x66, 0x80, 0x84, 0x90, 0xcc};
static const uint8_t vzeroupper[] = {0xc5, 0xf8, 0x77};

#define X86_COMMON_FIELDS                                                                          \
    .alignment = 1, .has_unpacked_displacements = true, .unwinds_by_default = true,                \
    .padding_bytes = {padding, sizeof padding}, .pseudo_call = {vzeroupper, sizeof vzeroupper}
#define X86_64_COMMON_FIELDS                                                                       \
    X86_COMMON_FIELDS, .read_stub = read_stub_64, .read_hints = x86_64_read_hints,                 \
        .read_inputs = x86_64_read_inputs, .relocations = &x86_64_relocations,                     \
        .decode_values = x86_64_decode_values, .column_count = 146,                                \
        .format_instruction = x86_64_format_instruction

const Arch arch_x86_64 = {.name = "x86_64",
                          .sframe_abi = {3, 0},
                          X86_64_COMMON_FIELDS,
                          .decode = x86_64_decode,
                          .decode_block = x86_64_decode_block,
                          .abi = &x86_64_abi,
                          .core = &core_x86_64};
const Arch arch_x32 = {
    .name = "x32", X86_64_COMMON_FIELDS, .decode = x32_decode, .abi = &x32_abi, .core = &core_x32};

const Arch arch_i386 = {
    .name = "i386",
    .column_count = 101,
    X86_COMMON_FIELDS,
    .decode = i386_decode,
    .decode_values = i386_decode_values,
    .format_instruction = i386_format_instruction,
    .read_stub = read_stub_32,
    .read_hints = i386_read_hints,
    .abi = &i386_abi,
    .core = &core_i386,
    .relocations = &i386_relocations,
    .data_base_section = ".got.plt",
};
