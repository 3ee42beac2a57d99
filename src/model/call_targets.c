#include "model/call_targets.h"

#include "base/sort.h"
#include "dwarf/die.h"
#include "model/debug.h"

#include <dwarf.h>

typedef struct {
    bool is_tail_call;
    uint64_t address; /* in the call instruction; 0 if unknown */
    DieRef origin;
} CallSiteEntry;

/* Reads the attributes at `cursor` of the DIE `ref`. GCC gives a tail call the address after the
 * jump, and Clang that of the jump. */
static CallSiteEntry read_call_site(DieRef ref, const Abbrev *abbrev, Cursor *cursor)
{
    CallSiteEntry site = {};
    Die die = {.abbrev = abbrev};
    for (uint32_t i = 0; i < abbrev->attribute_count; i++) {
        Attribute actual;
        const Attribute *attribute = die_read_attribute(&die, cursor, &ref.unit->header.format,
                                                        &abbrev->attributes[i], &actual);
        const FormValue value = die.values[attribute->slot];
        uint64_t address;
        if (attribute->name == DW_AT_call_origin || attribute->name == DW_AT_abstract_origin)
            site.origin = die_resolve_reference(ref.unit, value);
        else if (attribute->slot == SLOT_TAIL_CALL)
            site.is_tail_call = value.number != 0;
        else if ((attribute->slot == SLOT_RETURN_PC || attribute->name == DW_AT_call_pc) &&
                 dwarf_unit_get_address(ref.unit, value, &address))
            site.address = address - (attribute->slot == SLOT_RETURN_PC);
    }
    return site;
}

static const Function *find_described_function(const Model *model, const Unit *unit, DieRef ref,
                                               const Die *die)
{
    uint64_t entry;
    if (dwarf_unit_get_address(ref.unit, die_get_value(die, SLOT_LOW_PC), &entry)) {
        const Function *function = model_find_function(model, entry);
        return function && function->code.start == entry ? function : nullptr;
    }
    const size_t after = vec_upper_bound(&unit->subprograms, die, ref.offset);
    const SubprogramRange *range = after ? &unit->subprograms.items[after - 1] : nullptr;
    return ref.unit == unit->die_unit && range && range->die == ref.offset
               ? model_find_function(model, range->code.start)
               : nullptr;
}

static CallTarget resolve_target(const Model *model, const Unit *unit, const CallSiteEntry *site)
{
    CallTarget target = {.address = site->address};
    Die die;
    if (!site->origin.unit || !die_read(site->origin, &die) || die.abbrev->tag != DW_TAG_subprogram)
        return target;
    target.function = find_described_function(model, unit, site->origin, &die);
    if (!target.function) {
        const DieNames names = die_get_names(site->origin);
        target.name = names.linkage_name ? names.linkage_name : names.name;
        target.is_declaration = die_has_slot(&die, SLOT_DECLARATION);
    }
    return target;
}

bool model_find_call_target(const Model *model, uint64_t return_address, CallTarget *target)
{
    const Function *caller = model_find_function(model, return_address - 1);
    const Unit *unit = caller ? caller->unit : nullptr;
    const size_t after =
        unit ? vec_upper_bound(&unit->call_sites, return_address, return_address) : 0;
    if (after == 0 || unit->call_sites.items[after - 1].return_address != return_address)
        return false;
    const DieRef ref = {unit->die_unit, unit->call_sites.items[after - 1].die};
    const Abbrev *abbrev = die_get_abbrev(ref);
    if (!abbrev)
        return false;
    Cursor cursor = die_open_attributes(ref);
    const CallSiteEntry site = read_call_site(ref, abbrev, &cursor);
    *target = resolve_target(model, unit, &site);
    return !cursor.error;
}

void model_list_tail_calls(const Model *model, const Function *function, CallTargets *targets)
{
    const Unit *unit = function->unit;
    if (!unit)
        return;
    const uint64_t end = debug_get_subprogram(model->debug, function)->die_end;
    Cursor cursor = dwarf_unit_open_cursor(unit->die_unit, function->die);
    while (!cursor_is_done(&cursor) && cursor_get_offset(&cursor) < end) {
        const DieRef ref = {unit->die_unit, cursor_get_offset(&cursor)};
        const uint64_t code = cursor_read_uleb(&cursor);
        if (code == 0)
            continue;
        const Abbrev *abbrev = abbrev_find(ref.unit->abbrevs, code);
        if (!abbrev)
            return;
        const CallSiteEntry site = read_call_site(ref, abbrev, &cursor);
        /* A nested function has its own tail calls. */
        const Function *owner =
            site.is_tail_call && !cursor.error ? model_find_function(model, site.address) : nullptr;
        if (owner && owner->unit == unit && owner->die == function->die)
            vec_push(targets, resolve_target(model, unit, &site));
    }
}
