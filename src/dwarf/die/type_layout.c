#include "dwarf/type_layout.h"

const TypeField standard_type_fields[UINT8_MAX + 1] = {
    [DW_AT_name] = TYPE_FIELD_NAME,
    [DW_AT_type] = TYPE_FIELD_TYPE,
    [DW_AT_abstract_origin] = TYPE_FIELD_LINK,
    [DW_AT_specification] = TYPE_FIELD_LINK,
    [DW_AT_signature] = TYPE_FIELD_LINK,
    [DW_AT_call_origin] = TYPE_FIELD_LINK,
    [DW_AT_byte_size] = TYPE_FIELD_BYTE_SIZE,
    [DW_AT_bit_size] = TYPE_FIELD_BIT_SIZE,
    [DW_AT_encoding] = TYPE_FIELD_ENCODING,
    [DW_AT_data_member_location] = TYPE_FIELD_MEMBER_LOCATION,
    [DW_AT_data_bit_offset] = TYPE_FIELD_DATA_BIT_OFFSET,
    [DW_AT_bit_offset] = TYPE_FIELD_BIT_OFFSET,
    [DW_AT_count] = TYPE_FIELD_COUNT,
    [DW_AT_lower_bound] = TYPE_FIELD_LOWER_BOUND,
    [DW_AT_upper_bound] = TYPE_FIELD_UPPER_BOUND,
    [DW_AT_bit_stride] = TYPE_FIELD_IRREGULAR,
    [DW_AT_byte_stride] = TYPE_FIELD_IRREGULAR,
    [DW_AT_data_location] = TYPE_FIELD_IRREGULAR,
    [DW_AT_location] = TYPE_FIELD_LOCATION,
    [DW_AT_const_value] = TYPE_FIELD_CONST_VALUE,
    [DW_AT_variable_parameter] = TYPE_FIELD_VARIABLE_PARAMETER,
    [DW_AT_calling_convention] = TYPE_FIELD_CALLING_CONVENTION,
    [DW_AT_external] = TYPE_FIELD_EXTERNAL,
    [DW_AT_artificial] = TYPE_FIELD_ARTIFICIAL,
    [DW_AT_entry_pc] = TYPE_FIELD_ENTRY_PC,
};

static void swap_entries(TypeLayout *layout, size_t a, size_t b)
{
    const TypeLayoutEntry entry = layout->entries[a];
    layout->entries[a] = layout->entries[b];
    layout->entries[b] = entry;
}

static void mark_plain_member(TypeLayout *layout)
{
    if ((layout->fields & ~(1U << TYPE_FIELD_NAME | 1U << TYPE_FIELD_ARTIFICIAL)) !=
        (1U << TYPE_FIELD_TYPE | 1U << TYPE_FIELD_MEMBER_LOCATION))
        return;
    for (size_t i = 1; i < layout->entry_count; i++)
        if (layout->entries[i].field == TYPE_FIELD_TYPE)
            swap_entries(layout, 0, i);
    for (size_t i = 2; i < layout->entry_count; i++)
        if (layout->entries[i].field == TYPE_FIELD_MEMBER_LOCATION)
            swap_entries(layout, 1, i);
    layout->is_plain_member = layout->entries[1].kind == VALUE_CONSTANT;
}

void type_layout_build(TypeLayout *layout, uint16_t tag, const Attribute *attributes, size_t count)
{
    unsigned size = 0;
    for (const Attribute *attribute = attributes; attribute < attributes + count; attribute++) {
        const TypeField field = attribute_get_type_field(attribute);
        const Form form = attribute->form;
        if (field == TYPE_FIELD_NONE && form.encoding <= ENCODING_16) {
            size += form.encoding;
            continue;
        }
        const uint64_t implicit = form.encoding == ENCODING_IMPLICIT ? attribute->implicit : 0;
        if (layout->fields >> field & 1)
            return;
        if (field == TYPE_FIELD_NAME && form.encoding == ENCODING_STRING && size == 0)
            layout->has_inline_name = true;
        else if (form.encoding <= ENCODING_8 && implicit <= UINT32_MAX &&
                 layout->entry_count < MAX_TYPE_LAYOUT_ENTRIES)
            layout->entries[layout->entry_count++] = (TypeLayoutEntry){
                field, form.kind, (uint8_t)size, form.encoding, (uint32_t)implicit};
        else
            return;
        layout->fields |= 1U << field;
        size += form.encoding <= ENCODING_8 ? form.encoding : 0;
    }
    layout->size = (uint8_t)size;
    layout->is_usable = size <= UINT8_MAX;
    if (layout->is_usable && (tag == DW_TAG_member || tag == DW_TAG_inheritance))
        mark_plain_member(layout);
}
