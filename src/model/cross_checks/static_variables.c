/* Retains the variables that have a fixed address, for the comparison with their symbols. */
#include "cross_checks.h"

#include "dwarf/pieces.h"
#include "toolchain/languages.h"

/* False unless `expression` is exactly an address, or an offset in thread-local storage. */
static bool read_static_location(const DwarfUnit *unit, Bytes expression, StaticVariable *variable)
{
    OpReader reader = location_open_reader(unit, expression);
    DwarfOp first, second;
    if (op_read_next(&reader, &first) != OP_READ)
        return false;
    variable->address = first.number;
    if ((first.code == DW_OP_addrx || first.code == DW_OP_constx) &&
        !dwarf_unit_get_indexed_address(unit, first.number, &variable->address))
        return false;
    const OpStatus status = op_read_next(&reader, &second);
    if (status == OP_END)
        return first.code == DW_OP_addr || first.code == DW_OP_addrx;
    variable->is_thread_local = true;
    return second.code == DW_OP_form_tls_address && cursor_is_done(&reader.cursor);
}

void unit_collect_static_variables(Unit *unit, const CrossCheck *check)
{
    vec_each (unit_offset, &check->scan->static_variables) {
        const DieRef ref = cross_check_get_die(check, *unit_offset);
        StaticVariable variable = {.die = ref.offset};
        TypeDie die;
        if (!type_die_read(ref, &die) ||
            (!type_die_has(&die, TYPE_FIELD_NAME) && !type_die_has(&die, TYPE_FIELD_LINK)))
            continue;
        const FormValue location = type_die_get_value(&die, TYPE_FIELD_LOCATION);
        if (location.kind != VALUE_BLOCK ||
            !read_static_location(check->unit, value_get_block(location), &variable))
            continue;
        if (source_is_c(check->unit))
            cross_check_name(check, &die, 0, nullptr);
        variable.names = dwarf_unit_retain_names(check->unit, die_get_names(ref));
        const TypeInfo type = type_resolve(ref, check->types);
        variable.size = type.size;
        variable.is_scalar = type_tag_is_scalar(type.tag);
        if (variable.names.state == NAME_FOUND)
            vec_push(&unit->static_variables, variable);
    }
}
