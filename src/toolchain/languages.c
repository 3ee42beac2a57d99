#include "toolchain/languages.h"

#include <dwarf.h>

/* DW_LANG_* codes added after DWARF 5. */
constexpr uint16_t LANG_CXX17 = 0x2a;
constexpr uint16_t LANG_CXX20 = 0x2b;
constexpr uint16_t LANG_C17 = 0x2c;

LineScopePolicy source_get_line_policy(const DwarfUnit *unit)
{
    switch (unit->language) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case LANG_C17:
        return LINES_IN_BODY;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case LANG_CXX17:
    case LANG_CXX20:
        return LINES_IN_BODY_OR_DECLARATION;
    default:
        return LINES_ANYWHERE;
    }
}

/* Itanium C++ ABI, 5.1.4.3: C and a digit, then the end of the name, or a template's arguments. */
static bool may_be_constructor(const char *symbol)
{
    for (const char *c = symbol; (c = strchr(c, 'C')); c++) {
        if (c[1] >= '1' && c[1] <= '5' && c[2] && strchr("EIB", c[2]))
            return true;
    }
    return false;
}

const char *source_get_nesting_name(LineScopePolicy line_policy, const DieDeclaration *function)
{
    if (line_policy == LINES_ANYWHERE || function->is_artificial)
        return nullptr;
    return line_policy == LINES_IN_BODY ? function->name : function->linkage_name;
}

bool source_is_top_level(LineScopePolicy line_policy, const char *name)
{
    if (!name)
        return false;
    /* Itanium C++ ABI, 5.1.6: the name of a function-local entity starts with _ZZ. */
    if (line_policy == LINES_IN_BODY_OR_DECLARATION)
        return strncmp(name, "_Z", 2) == 0 && name[2] != 'Z' && !may_be_constructor(name);
    /* OpenMP's regions and clang's blocks are outlined under such names. */
    return !strchr(name, '.') && !strstr(name, "_block_invoke");
}
