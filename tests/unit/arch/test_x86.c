/* Compares the table-driven x86-64 decoder with Zydis. */
#include "../testing.h"

#include "../../../src/arch/x86.h"

#include <link.h>
#include <stdio.h>

static bool are_equal(const Instruction *a, const Instruction *b)
{
    return a->size == b->size && a->flow == b->flow && a->target_kind == b->target_kind &&
           a->target == b->target && a->clobbers == b->clobbers &&
           a->operation_count == b->operation_count &&
           memcmp(a->operations, b->operations, a->operation_count * sizeof(Operation)) == 0;
}

/* Decodes a block of one instruction. `byte_flags` covers only nearby bytes, since `code` may be
 * large. */
static Instruction decode_as_block(const Code *code, uint32_t offset)
{
    const uint32_t prefix_size = offset < 16 ? offset : 16;
    Code slice = *code;
    slice.bytes =
        (Bytes){code->bytes.data + offset - prefix_size, code->bytes.size - offset + prefix_size};
    slice.address += offset - prefix_size;
    uint8_t byte_flags[32] = {};
    Instruction instruction;
    assert_ptr_equal(
        x86_64_decode_block(&slice, byte_flags, prefix_size, &instruction, &instruction + 1),
        &instruction + 1);
    assert_int_equal(byte_flags[prefix_size], CODE_BYTE_INSTRUCTION);
    return instruction;
}

/* Returns the size of the instruction at `offset`. */
static unsigned compare_decoders(const Code *code, uint32_t offset)
{
    Instruction fast, expected;
    x86_64_decode(code, offset, &fast);
    x86_64_decode_zydis(code, offset, &expected);
    const Instruction from_block = decode_as_block(code, offset);
    if (!are_equal(&fast, &expected) || !are_equal(&from_block, &expected)) {
        for (size_t i = offset; i < code->bytes.size && i < offset + 15; i++)
            print_error("%02x ", code->bytes.data[i]);
        fail_msg("the table-driven decoder differs from Zydis at offset %u", offset);
    }
    return expected.size;
}

static void test_every_opcode_and_modrm(void **state)
{
    (void)state;
    static const char *const prefixes[] = {"",         "\x41",     "\x44",    "\x48",
                                           "\x4f",     "\x66",     "\xf2",    "\xf3",
                                           "\x66\x48", "\x64\x48", "\x3e\x42"};
    uint64_t seed = 1;
    for (size_t prefix = 0; prefix < COUNT_OF(prefixes); prefix++) {
        for (unsigned choice = 0; choice < 2 << 16; choice++) {
            uint8_t bytes[32];
            for (size_t i = 0; i < sizeof bytes; i++)
                bytes[i] = (uint8_t)generate_random_below(&seed, 256);
            uint8_t *position = mempcpy(bytes, prefixes[prefix], strlen(prefixes[prefix]));
            if (choice >> 16)
                *position++ = 0x0f;
            position[0] = (uint8_t)(choice >> 8);
            position[1] = (uint8_t)choice;
            compare_decoders(&(Code){.bytes = {bytes, sizeof bytes}, .address = 0x1000}, 0);
        }
    }
}

/* Biased towards prefixes and zeros, and truncated at every length. */
static void test_random_bytes(void **state)
{
    (void)state;
    static const uint8_t frequent_bytes[] = {0x00, 0x0f, 0x24, 0x2e, 0x3e, 0x40, 0x48, 0x4c,
                                             0x64, 0x66, 0x67, 0xf0, 0xf2, 0xf3, 0xff};
    uint64_t seed = 2;
    for (unsigned iteration = 0; iteration < 30000; iteration++) {
        const size_t size = 1 + generate_random_below(&seed, 30);
        AUTO_FREE uint8_t *bytes = mem_alloc(size, 1);
        for (size_t i = 0; i < size; i++)
            bytes[i] = generate_random_below(&seed, 2)
                           ? frequent_bytes[generate_random_below(&seed, sizeof frequent_bytes)]
                           : (uint8_t)generate_random_below(&seed, 256);
        for (uint32_t offset = 0; offset < size; offset++)
            compare_decoders(&(Code){.bytes = {bytes, size}, .address = 0x1000}, offset);
    }
}

typedef struct {
    uint64_t instruction_count, fast_path_count;
} DecodeCounts;

static int compare_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    DecodeCounts *counts = context;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || segment->p_flags != (PF_R | PF_X))
            continue;
        const uint64_t address = module->dlpi_addr + segment->p_vaddr;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        const Code code = {.bytes = {(const uint8_t *)address, segment->p_filesz},
                           .address = address};
        for (uint32_t offset = 0; offset < code.bytes.size;
             offset += compare_decoders(&code, offset)) {
            Instruction instruction;
            counts->instruction_count++;
            counts->fast_path_count += x86_64_decode_common(&code, offset, &instruction);
        }
    }
    return 0;
}

/* This program, with libc and the other libraries that it has loaded. */
static void test_loaded_modules(void **state)
{
    (void)state;
#ifndef __x86_64__
    skip();
#endif
    DecodeCounts counts = {0, 0};
    dl_iterate_phdr(compare_module, &counts);
    assert_true(counts.instruction_count > 100000);
    assert_true(counts.fast_path_count > counts.instruction_count / 10 * 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_opcode_and_modrm),
        cmocka_unit_test(test_random_bytes),
        cmocka_unit_test(test_loaded_modules),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
