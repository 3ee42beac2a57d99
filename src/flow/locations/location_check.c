#include "flow/location_check.h"

#include "model/debug.h"

DieRef location_get_die(const Function *function, const LocationRange *location)
{
    const DwarfUnit *unit = function->unit->die_unit;
    return (DieRef){unit, unit->header.offset + location->die};
}

ExcuseId location_find_excuse(const LocationCheckContext *context, const LocationRange *location)
{
    if (location->is_uninitialised)
        return EXCUSE_UNINITIALIZED_VARIABLE;
    const VariableInfo variable = unit_get_variable_info(context->function->unit, location);
    if (variable.names.state == NAME_ABSENT)
        return EXCUSE_UNNAMED_VARIABLE;
    return variable.size == 0 ? EXCUSE_ZERO_SIZE_VARIABLE : EXCUSE_NONE;
}
