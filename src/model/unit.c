#include "model/debug.h"

static const DwarfUnit *get_full_unit(const Unit *unit)
{
    return unit->die_unit ? unit->die_unit : unit->main_unit;
}

const char *unit_get_name(const Unit *unit)
{
    if (get_full_unit(unit)->name)
        return get_full_unit(unit)->name;
    return unit->main_unit->name ? unit->main_unit->name : unit->main_unit->dwo_name;
}

const char *unit_get_label(const Unit *unit)
{
    const char *name = unit_get_name(unit);
    return name && *name ? name : "an unnamed unit";
}

const char *unit_get_producer_text(const Unit *unit)
{
    return get_full_unit(unit)->producer;
}

const Producer *unit_get_producer(const Unit *unit)
{
    return producer_get_for_unit(get_full_unit(unit));
}

const Producer *function_get_producer(const Function *function)
{
    const Producer *symbol_producer =
        function->symbol ? producer_find_for_symbol(function->symbol->name) : nullptr;
    return symbol_producer || !function->unit ? symbol_producer : unit_get_producer(function->unit);
}

bool unit_has_trait(const Unit *unit, Trait trait)
{
    return unit && producer_has_trait(unit_get_producer(unit), trait);
}

SectionOffset unit_get_offset(const Unit *unit)
{
    return dwarf_unit_get_position(unit->main_unit, unit->main_unit->header.offset);
}

const Unit *debug_find_unit(const DebugModel *debug, uint64_t offset)
{
    const DwarfUnit *unit = debug_info_find_unit(&debug->main, offset);
    if (!unit || unit->header.offset != offset)
        return nullptr;
    return &debug->units.items[unit - debug->main.units.items];
}

SubprogramSpan debug_find_subprograms(const DebugModel *debug, uint64_t address)
{
    const size_t first = vec_lower_bound(&debug->subprogram_starts, start, address);
    const size_t count = vec_upper_bound(&debug->subprogram_starts, start, address) - first;
    return (SubprogramSpan){count ? debug->subprograms.items + first : nullptr, count};
}

const SubprogramRange *debug_get_subprogram(const DebugModel *debug, const Function *function)
{
    return debug->subprograms
        .items[vec_lower_bound(&debug->subprogram_starts, start, function->code.start)];
}
