/* The invariants that the other layers assume of every descriptor. */
#include "../testing.h"
#include "arch/arch.h"
#include "process/target.h"

#include <elf.h>

static void check_saved_registers(const SavedRegisters *saved, const CoreAbi *core)
{
    unsigned occurrences[UINT8_MAX + 1] = {};
    for (size_t i = 0; i < saved->count; i++) {
        const uint8_t column = saved->columns[i];
        if (column == COLUMN_NONE)
            continue;
        assert_true(column < TARGET_REGISTER_COUNT || column == COLUMN_PC);
        assert_int_equal(++occurrences[column], 1);
    }
    assert_true(occurrences[COLUMN_PC] && occurrences[core->stack_pointer] &&
                occurrences[core->frame_pointer]);
    assert_true(core->link_register == COLUMN_NONE || occurrences[core->link_register]);
}

static void check_patterns(const CodePatterns *patterns)
{
    assert_true(patterns->count > 0);
    vec_each (pattern, patterns) {
        assert_in_range(pattern->size, 1, 8);
        assert_int_equal(pattern->value & ~pattern->mask, 0);
    }
}

static void check_descriptor(const Arch *arch)
{
    assert_non_null(arch->name);
    assert_true(!arch->decode || (arch->read_stub && arch->alignment));
    assert_true(!arch->abi || arch->decode);
    assert_true(arch->symbol_low_bit != LOW_BIT_MARKS_THUMB || arch->decode_thumb);
    for (size_t i = 0; arch->relocations && i < arch->relocations->count; i++) {
        const RelocationType *type = &arch->relocations->types[i];
        assert_ptr_equal(relocation_find_type(arch->relocations, type->number), type);
    }
    if (arch->core) {
        check_saved_registers(&arch->core->thread_status, arch->core);
        vec_each (frame, &arch->core->signal_frames) {
            check_saved_registers(&frame->context, arch->core);
            check_patterns(&frame->trampoline);
        }
        check_patterns(&arch->core->call_patterns);
    }
}

static void test_all_descriptors_are_consistent(void **state)
{
    (void)state;
    for (unsigned machine = 0; machine <= UINT16_MAX; machine++) {
        check_descriptor(arch_find((uint16_t)machine, 4));
        check_descriptor(arch_find((uint16_t)machine, 8));
    }
}

static void test_elf_class_selects_descriptor(void **state)
{
    (void)state;
    assert_string_equal(arch_find(EM_X86_64, 4)->name, "x32");
    assert_string_equal(arch_find(EM_PARISC, 8)->name, "hppa64");
    assert_string_equal(arch_find(EM_NONE, 8)->name, "unknown");
    assert_null(arch_find(EM_S390, 4)->decode);
    assert_non_null(arch_find(EM_S390, 8)->decode);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_descriptors_are_consistent),
        cmocka_unit_test(test_elf_class_selects_descriptor),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
