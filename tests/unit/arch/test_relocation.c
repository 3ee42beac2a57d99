/* The expected instructions are those that an assembler emits for the same displacement. */
#include "../testing.h"
#include "arch/arch.h"
#include "base/memory.h"

#include <elf.h>

constexpr int FIELD_ADDRESS = 0x10020000;

typedef struct {
    uint16_t machine;
    uint32_t type;
    int64_t displacement;
    const char *input, *expected;
} Case;

static const Case cases[] = {
    {EM_X86_64, R_X86_64_PLT32, -0x12344, "\0\0\0\0", "\xbc\xdc\xfe\xff"},
    {EM_AARCH64, R_AARCH64_CALL26, 0x12344, "\0\0\0\x94", "\xd1\x48\x00\x94"},
    {EM_AARCH64, R_AARCH64_CALL26, -0x12344, "\0\0\0\x94", "\x2f\xb7\xff\x97"},
    {EM_AARCH64, R_AARCH64_CONDBR19, -0x12344, "\1\0\0\x54", "\xe1\xe5\xf6\x54"},
    {EM_AARCH64, R_AARCH64_TSTBR14, -0x124, "\1\0\x18\x36", "\xe1\xf6\x1f\x36"},
    {EM_AARCH64, R_AARCH64_ADR_PREL_LO21, -0x12344, "\3\0\0\x10", "\xe3\xe5\xf6\x10"},
    {EM_AARCH64, R_AARCH64_ADR_PREL_PG_HI21, 0x12345678, "\3\0\0\x90", "\x23\x1a\x09\xb0"},
    {EM_ARM, R_ARM_CALL, -0x12344, "\0\0\0\xeb", "\x2f\xb7\xff\xeb"},
    {EM_ARM, R_ARM_CALL, 0x12346 | 1, "\0\0\0\xeb", "\xd1\x48\x00\xfb"},
    {EM_ARM, R_ARM_JUMP24, 0x12344, "\0\0\0\x1a", "\xd1\x48\x00\x1a"},
    {EM_ARM, R_ARM_THM_PC22, 0x12344, "\0\xf0\0\xf8", "\x12\xf0\xa2\xf9"},
    {EM_ARM, R_ARM_THM_PC22, -0x12344, "\0\xf0\0\xf8", "\xed\xf7\x5e\xfe"},
    {EM_ARM, R_ARM_THM_JUMP24, -0x12344, "\0\xf0\0\xb8", "\xed\xf7\x5e\xbe"},
    {EM_ARM, R_ARM_THM_JUMP19, 0x12344, "\x40\xf0\0\x80", "\x52\xf0\xa2\x81"},
    {EM_ARM, R_ARM_THM_JUMP19, -0x12344, "\x40\xf0\0\x80", "\x6d\xf4\x5e\xae"},
    {EM_RISCV, R_RISCV_JAL, 0x12344, "\xef\0\0\0", "\xef\x20\x41\x34"},
    {EM_RISCV, R_RISCV_JAL, -0x12344, "\xef\0\0\0", "\xef\xd0\xde\xcb"},
    {EM_RISCV, R_RISCV_BRANCH, 0xa56, "\x63\x10\xb5\0", "\xe3\x1b\xb5\x24"},
    {EM_RISCV, R_RISCV_BRANCH, -0xa56, "\x63\x10\xb5\0", "\x63\x15\xb5\xda"},
    {EM_RISCV, R_RISCV_RVC_JUMP, 0x556, "\x01\xa0", "\x99\xab"},
    {EM_RISCV, R_RISCV_RVC_JUMP, -0x556, "\x01\xa0", "\x6d\xb4"},
    {EM_RISCV, R_RISCV_RVC_BRANCH, 0xa6, "\x01\xe1", "\x5d\xe1"},
    {EM_RISCV, R_RISCV_RVC_BRANCH, -0xa6, "\x01\xe1", "\x29\xfd"},
    {EM_RISCV, R_RISCV_CALL_PLT, 0x12804, "\x97\0\0\0\xe7\x80\0\0",
     "\x97\x30\x01\0\xe7\x80\x40\x80"},
    {EM_PPC64, R_PPC64_REL24, -0x12344, "\x48\0\0\x01", "\x4b\xfe\xdc\xbd"},
    {EM_S390, R_390_PLT32DBL, -0x12344, "\0\0\0\0", "\xff\xff\x6e\x5e"},
};

static Relocation make_relocation(uint16_t machine, uint32_t number, uint8_t *data, uint64_t symbol)
{
    const RelocationType *type = relocation_find_type(arch_find(machine, 8)->relocations, number);
    assert_non_null(type);
    return (Relocation){.type = type,
                        .data = data,
                        .available_size = type->size,
                        .big_endian = machine == EM_PPC64 || machine == EM_S390,
                        .address = FIELD_ADDRESS,
                        .symbol = symbol,
                        .has_addend = machine != EM_ARM};
}

static void test_encodes_branch_targets(void **state)
{
    (void)state;
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        uint8_t data[8];
        const Relocation relocation =
            make_relocation(c->machine, c->type, data, FIELD_ADDRESS + c->displacement);
        memcpy(data, c->input, relocation.available_size);
        assert_true(relocation_apply(&relocation));
        assert_memory_equal(data, c->expected, relocation.available_size);
    }
}

static void test_reads_implicit_addend(void **state)
{
    (void)state;
    uint8_t data[] = {0xff, 0xf7, 0xfe, 0xff}; /* Thumb's BL, with an addend of -4 */
    const Relocation relocation =
        make_relocation(EM_ARM, R_ARM_THM_PC22, data, FIELD_ADDRESS + 0x12348);
    assert_true(relocation_apply(&relocation));
    assert_memory_equal(data, "\x12\xf0\xa2\xf9", 4);
}

static void test_rejects_out_of_range_branch(void **state)
{
    (void)state;
    uint8_t data[4] = {};
    Relocation relocation = make_relocation(EM_RISCV, R_RISCV_BRANCH, data, FIELD_ADDRESS + 0xffe);
    assert_true(relocation_apply(&relocation));
    relocation.symbol += 2;
    assert_false(relocation_apply(&relocation));
}

static void apply_pair(uint32_t first, uint32_t second, uint8_t *data, size_t size,
                       uint64_t displacement)
{
    Relocation relocation =
        make_relocation(EM_RISCV, first, data, FIELD_ADDRESS + 0x31 + displacement);
    relocation.available_size = size;
    assert_true(relocation_apply(&relocation));
    relocation = make_relocation(EM_RISCV, second, data, FIELD_ADDRESS + 0x31);
    relocation.available_size = size;
    assert_true(relocation_apply(&relocation));
}

static void test_pair_computes_difference(void **state)
{
    (void)state;
    uint8_t advance[] = {0x40}; /* DW_CFA_advance_loc keeps its opcode */
    apply_pair(R_RISCV_SET6, R_RISCV_SUB6, advance, sizeof advance, 0x2a);
    assert_int_equal(advance[0], 0x6a);

    uint8_t halfword[] = {1, 0};
    apply_pair(R_RISCV_ADD16, R_RISCV_SUB16, halfword, sizeof halfword, 0x1233);
    assert_memory_equal(halfword, "\x34\x12", 2);

    uint8_t padded[] = {0x80, 0x80, 0x00, 0x77};
    apply_pair(60, 61, padded, sizeof padded, 300); /* SET_ULEB128 and SUB_ULEB128 */
    assert_memory_equal(padded, "\xac\x82\x00\x77", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_encodes_branch_targets),
        cmocka_unit_test(test_reads_implicit_addend),
        cmocka_unit_test(test_rejects_out_of_range_branch),
        cmocka_unit_test(test_pair_computes_difference),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
