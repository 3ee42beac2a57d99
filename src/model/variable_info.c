/* Caches the variable attributes that the rules need, since reloading an evicted unit is slow. */
#include "build.h"

#include "dwarf/variable.h"

static VariableInfo read_variable_info(const Unit *unit, uint64_t unit_offset)
{
    const DieRef die = {unit->die_unit, unit->die_unit->header.offset + unit_offset};
    return (VariableInfo){unit_offset, variable_get_size(die), die_get_names(die)};
}

VariableInfo unit_get_variable_info(const Unit *unit, const LocationRange *location)
{
    const size_t index = vec_lower_bound(&unit->variables, die, location->die);
    return index < unit->variables.count && unit->variables.items[index].die == location->die
               ? unit->variables.items[index]
               : read_variable_info(unit, location->die);
}

/* The rules always need the size of a function's highest stack slot, and otherwise only variables
 * in a register across a call. `next_return` is the return address of the first call site after
 * `location->start`. */
static bool is_likely_needed(const LocationRange *location, uint64_t next_return)
{
    return location->kind == STORAGE_STACK_SLOT
               ? location->is_entire_variable && !location->is_from_list
               : next_return < location_range_get_code(location).end;
}

void unit_cache_variable_info(Unit *unit)
{
    VEC(struct { uint64_t die; }) needed = {};
    size_t site = 0;
    vec_each (location, &unit->locations) {
        while (site < unit->call_sites.count &&
               unit->call_sites.items[site].return_address <= location->start)
            site++;
        if (is_likely_needed(location, site < unit->call_sites.count
                                           ? unit->call_sites.items[site].return_address
                                           : UINT64_MAX))
            vec_push(&needed, {location->die});
    }
    vec_sort_by(&needed, die);
    vec_each (entry, &needed) {
        if (entry > needed.items && entry[-1].die == entry->die)
            continue;
        VariableInfo info = read_variable_info(unit, entry->die);
        info.names = dwarf_unit_retain_names(unit->die_unit, info.names);
        vec_push(&unit->variables, info);
    }
    vec_free(&needed);
}
