/* Reads call site DIEs that the scan has validated. Inline, as there is one for most calls. */
#pragma once

#include "dwarf/type.h"

#include <dwarf.h>

typedef struct {
    FormValue origin;     /* DW_AT_call_origin, or the GNU form's DW_AT_abstract_origin */
    uint64_t first_child; /* its offset; 0 if there is none */
} CallSiteDie;

CURSOR_INLINE CallSiteDie call_site_read(DieRef ref)
{
    Cursor cursor = dwarf_unit_open_cursor(ref.unit, ref.offset);
    const Abbrev *abbrev = abbrev_find(ref.unit->abbrevs, cursor_read_uleb(&cursor));
    if (!abbrev)
        return (CallSiteDie){};
    const CodeDieLayout *layout = &abbrev->code_layout;
    if (layout->role != CODE_CALL_SITE || layout->has_inline_name ||
        layout->has_trailing_expression || layout->varying == VARYING_EXPRESSION) {
        TypeDie die;
        if (!type_die_read(ref, &die))
            return (CallSiteDie){};
        return (CallSiteDie){type_die_get_value(&die, TYPE_FIELD_LINK),
                             abbrev->has_children ? die.end : 0};
    }
    const uint64_t start = cursor_get_offset(&cursor);
    uint64_t varying_size = 0;
    if (layout->varying == VARYING_LEB) {
        Cursor varying = cursor;
        cursor_skip(&varying, layout->varying_offset);
        cursor_read_uleb(&varying);
        varying_size = cursor_get_offset(&varying) - start - layout->varying_offset;
    }
    CallSiteDie site = {.first_child =
                            abbrev->has_children ? start + layout->size + varying_size : 0};
    if (layout->reference.size > 0) {
        cursor_skip(&cursor,
                    layout->reference.offset + (varying_size & layout->reference.shift_mask));
        site.origin = (FormValue){layout->reference_class.kind,
                                  .number = cursor_read_uint(&cursor, layout->reference.size)};
    }
    return site;
}

/* Reads the DW_AT_location of the childless DIE at `cursor`, and advances past it. Else false. */
CURSOR_INLINE bool call_site_next_parameter(const DwarfUnit *unit, Cursor *cursor, Bytes *location)
{
    const uint64_t offset = cursor_get_offset(cursor), code = cursor_read_uleb(cursor);
    const Abbrev *abbrev = code ? abbrev_find(unit->abbrevs, code) : nullptr;
    if (!abbrev || abbrev->has_children)
        return false;
    const Attribute *attributes = abbrev->attributes;
    if (abbrev->attribute_count == 2 && attributes[0].name == DW_AT_location &&
        attributes[0].form_code == DW_FORM_exprloc && attributes[1].form_code == DW_FORM_exprloc) {
        *location = cursor_read_bytes(cursor, cursor_read_uleb(cursor));
        cursor_skip(cursor, cursor_read_uleb(cursor));
        return !cursor->error;
    }
    TypeDie die;
    if (!type_die_read((DieRef){unit, offset}, &die))
        return false;
    const FormValue value = type_die_get_value(&die, TYPE_FIELD_LOCATION);
    *location = value.kind == VALUE_BLOCK ? value_get_block(value) : (Bytes){};
    cursor_skip(cursor, die.end - cursor_get_offset(cursor));
    return true;
}
