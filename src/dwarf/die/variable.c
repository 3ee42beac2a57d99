#include "dwarf/variable.h"

uint64_t variable_get_size(DieRef variable)
{
    return type_resolve(variable, nullptr).size;
}

static bool is_variable_parameter(DieRef ref)
{
    TypeDie die;
    return type_die_read(ref, &die) &&
           type_die_get_value(&die, TYPE_FIELD_VARIABLE_PARAMETER).number != 0;
}

bool variable_is_result(DieRef variable)
{
    return is_variable_parameter(variable) || is_variable_parameter(die_follow_link(variable));
}
