#include "toolchain/base_types.h"

#include "toolchain/languages.h"

#include <dwarf.h>
#include <string.h>

#define SIZE(bytes) (1U << (bytes))

/* With the spellings of both gcc and clang. */
static const BaseTypeSpec specs[] = {
    {"char", DW_ATE_signed_char, DW_ATE_unsigned_char, SIZE(1)},
    {"signed char", DW_ATE_signed_char, DW_ATE_signed, SIZE(1)},
    {"unsigned char", DW_ATE_unsigned_char, DW_ATE_unsigned, SIZE(1)},
    {"short", DW_ATE_signed, 0, SIZE(2)},
    {"short int", DW_ATE_signed, 0, SIZE(2)},
    {"unsigned short", DW_ATE_unsigned, 0, SIZE(2)},
    {"short unsigned int", DW_ATE_unsigned, 0, SIZE(2)},
    {"int", DW_ATE_signed, 0, SIZE(4)},
    {"unsigned int", DW_ATE_unsigned, 0, SIZE(4)},
    {"long", DW_ATE_signed, 0, SIZE(4) | SIZE(8)},
    {"long int", DW_ATE_signed, 0, SIZE(4) | SIZE(8)},
    {"unsigned long", DW_ATE_unsigned, 0, SIZE(4) | SIZE(8)},
    {"long unsigned int", DW_ATE_unsigned, 0, SIZE(4) | SIZE(8)},
    {"long long", DW_ATE_signed, 0, SIZE(8)},
    {"long long int", DW_ATE_signed, 0, SIZE(8)},
    {"unsigned long long", DW_ATE_unsigned, 0, SIZE(8)},
    {"long long unsigned int", DW_ATE_unsigned, 0, SIZE(8)},
    {"float", DW_ATE_float, 0, SIZE(4)},
    {"double", DW_ATE_float, 0, SIZE(8)},
    {"long double", DW_ATE_float, 0, SIZE(8) | SIZE(12) | SIZE(16)},
    {"_Bool", DW_ATE_boolean, 0, SIZE(1)},
    {"bool", DW_ATE_boolean, 0, SIZE(1)},
};

const BaseTypeSpec *base_type_find(const DwarfUnit *unit, const char *name)
{
    if (!source_is_c(unit) && !source_is_cxx(unit))
        return nullptr;
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (specs[i].name[0] == name[0] && strcmp(specs[i].name, name) == 0)
            return &specs[i];
    return nullptr;
}

/* The sizes in the table are those of the architectures that have an Abi. */
bool base_type_allows_size(const BaseTypeSpec *spec, const DwarfUnit *unit, uint64_t size)
{
    return !unit->file->image->arch->abi || (size < 32 && spec->sizes & SIZE(size));
}
