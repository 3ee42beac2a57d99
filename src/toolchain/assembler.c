#include "toolchain/assembler.h"

#include "toolchain/producer.h"

AssemblerKind unit_get_assembler_kind(const DwarfUnit *unit)
{
    static const char *const gnu_producers[] = {"GNU AS", "clang", "llvm-mc"};
    if (!producer_has_trait(producer_get_for_unit(unit), TRAIT_HAND_WRITTEN))
        return ASSEMBLER_NONE;
    for (size_t i = 0; unit->producer && i < COUNT_OF(gnu_producers); i++)
        if (strstr(unit->producer, gnu_producers[i]))
            return ASSEMBLER_GNU;
    return ASSEMBLER_OTHER;
}
