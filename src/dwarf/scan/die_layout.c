#include "dwarf/die_layout.h"

#include "dwarf/file.h"

static bool has_fixed_size(const Attribute *attribute)
{
    return attribute->form.encoding <= ENCODING_16;
}

/* Returns BOUND_COUNT if `attribute` needs a check other than a bounds check. */
static Bound get_bound(const Attribute *attribute)
{
    switch (attribute->check) {
    case CHECK_NOTHING:
        return BOUND_NONE;
    case CHECK_STRING:
        return attribute->form.kind == VALUE_STRING_OFFSET  ? BOUND_STRING_OFFSET
               : attribute->form.kind == VALUE_STRING_INDEX ? BOUND_STRING_INDEX
                                                            : BOUND_COUNT;
    case CHECK_ADDRESS_INDEX:
        return BOUND_ADDRESS_INDEX;
    case CHECK_FILE:
        return BOUND_FILE;
    case CHECK_RANGE_LIST:
    case CHECK_REFERENCE:
    case CHECK_EXPRESSION:
    case CHECK_LOCATION_LIST:
    case CHECK_LINE_OFFSET:
    case CHECK_INVALID_FORM:
        break;
    }
    return BOUND_COUNT;
}

/* The DW_FORM_string name at the start of the DIE, or nullptr. */
static const Attribute *find_leading_name(const Attribute *attributes, size_t count)
{
    const Attribute *first = attributes, *const end = attributes + count;
    while (first < end && first->form.encoding == ENCODING_IMPLICIT)
        first++;
    return first < end && first->form.encoding == ENCODING_STRING && first->slot == SLOT_NAME
               ? first
               : nullptr;
}

/* Returns false if `field` is already in use, or `encoding` is not 1 to 4 bytes. */
static bool set_fixed_field(FixedDieLayout *layout, FixedDieField field, uint8_t offset,
                            Encoding encoding)
{
    if (layout->masks[field] != 0 || encoding < ENCODING_1 || encoding > ENCODING_4)
        return false;
    layout->offsets[field] = offset;
    layout->masks[field] = (uint32_t)get_address_mask(encoding);
    return true;
}

static bool set_string_field(FixedDieLayout *layout, const Attribute *attribute, uint8_t offset)
{
    const bool is_first = layout->masks[FIELD_STRING] == 0;
    const Bound bound = get_bound(attribute);
    if (bound == BOUND_COUNT || (!is_first && bound != layout->string_bound))
        return false;
    layout->string_bound = bound;
    return set_fixed_field(layout, is_first ? FIELD_STRING : FIELD_SECOND_STRING, offset,
                           attribute->form.encoding);
}

static bool add_layout_attribute(FixedDieLayout *layout, uint8_t *size, const Attribute *attribute)
{
    const Form form = attribute->form;
    if (!has_fixed_size(attribute) || *size + form.encoding > UINT8_MAX)
        return false;
    const uint8_t offset = *size;
    *size += form.encoding;
    if (attribute->check == CHECK_NOTHING && attribute->slot != SLOT_SIBLING)
        return true;

    switch (attribute->check) {
    case CHECK_NOTHING:
        layout->has_sibling = true;
        return form.kind == VALUE_UNIT_REFERENCE &&
               set_fixed_field(layout, FIELD_SIBLING, offset, form.encoding);
    case CHECK_STRING:
        return set_string_field(layout, attribute, offset);
    case CHECK_FILE:
        if (form.encoding == ENCODING_IMPLICIT) {
            const bool is_first = layout->implicit_file == 0;
            layout->implicit_file = (uint16_t)attribute->implicit;
            return is_first && attribute->implicit <= UINT16_MAX;
        }
        return set_fixed_field(layout, FIELD_FILE, offset, form.encoding);
    case CHECK_REFERENCE:
        if (form.kind != VALUE_UNIT_REFERENCE ||
            layout->reference_count == COUNT_OF(layout->classes))
            return false;
        layout->classes[layout->reference_count] = attribute_get_reference_class(attribute);
        return set_fixed_field(layout, FIELD_REFERENCE + layout->reference_count++, offset,
                               form.encoding);
    default:
        return false;
    }
}

FixedDieSize fixed_die_layout_build(FixedDieLayout *layout, const Attribute *attributes,
                                    size_t count)
{
    const Attribute *name = find_leading_name(attributes, count);
    uint8_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (&attributes[i] != name && !add_layout_attribute(layout, &size, &attributes[i]))
            return (FixedDieSize){LAYOUT_NONE, 0};
    const bool is_reference_only = layout->reference_count == 1 && !layout->has_children &&
                                   !(layout->masks[FIELD_STRING] | layout->masks[FIELD_FILE]) &&
                                   !layout->implicit_file;
    return (FixedDieSize){name                  ? LAYOUT_INLINE_NAME
                          : layout->is_recorded ? LAYOUT_RECORDED
                          : is_reference_only   ? LAYOUT_REFERENCE_ONLY
                                                : LAYOUT_FULL,
                          size};
}

static bool is_retained_by_scan(DieSlot slot)
{
    return (slot >= SLOT_LOW_PC && slot <= SLOT_TAIL_CALL) || slot == SLOT_LOCATION ||
           slot == SLOT_FRAME_BASE;
}

static bool is_primary(const Attribute *attribute)
{
    return attribute->slot == SLOT_LOW_PC || attribute->slot == SLOT_RANGES ||
           attribute->slot == SLOT_RETURN_PC || attribute->slot == SLOT_LOCATION;
}

static bool set_primary(CodeDieLayout *layout, const Attribute *attribute)
{
    const bool is_first = layout->primary_kind == VALUE_NONE;
    layout->primary_kind = attribute->form.kind;
    layout->primary_bound =
        attribute->check == CHECK_ADDRESS_INDEX ? BOUND_ADDRESS_INDEX : BOUND_NONE;
    return is_first;
}

static bool add_varying_attribute(CodeDieLayout *layout, const Attribute *attribute)
{
    const Encoding encoding = attribute->form.encoding;
    /* A length below MAX_CODE_DIE_PART_SIZE is one byte in both encodings. */
    const bool is_expression = attribute->check == CHECK_EXPRESSION &&
                               (encoding == ENCODING_BLOCK_ULEB || encoding == ENCODING_BLOCK_1);
    if (layout->varying != VARYING_NONE)
        return layout->has_trailing_expression = is_expression && attribute->slot == SLOT_OTHER;
    layout->varying = is_expression ? VARYING_EXPRESSION : VARYING_LEB;
    layout->varying_offset = layout->size;
    if (is_primary(attribute))
        return (is_expression || encoding == ENCODING_ULEB) && set_primary(layout, attribute);
    if (attribute->slot == SLOT_CALL_LINE)
        return layout->varying_is_line = encoding == ENCODING_ULEB && layout->line.size == 0 &&
                                         layout->implicit_line == 0;
    return (encoding == ENCODING_ULEB || encoding == ENCODING_SLEB) &&
           attribute->check == CHECK_NOTHING && !is_retained_by_scan(attribute->slot);
}

static bool set_field(CodeDieField *field, CodeDieField value, unsigned max_size)
{
    const bool is_first = field->size == 0;
    *field = value;
    return is_first && value.size > 0 && value.size <= max_size;
}

static bool set_number(CodeDieField *field, uint16_t *implicit, CodeDieField value,
                       const Attribute *attribute)
{
    if (field->size > 0 || *implicit > 0)
        return false;
    if (value.size > 0)
        return set_field(field, value, sizeof(uint32_t));
    *implicit = (uint16_t)attribute->implicit;
    return attribute->implicit > 0 && attribute->implicit <= UINT16_MAX;
}

static bool add_fixed_attribute(CodeDieLayout *layout, const Attribute *attribute)
{
    const Form form = attribute->form;
    const CodeDieField field = {layout->size, form.encoding,
                                layout->varying == VARYING_NONE ? 0 : UINT8_MAX};
    layout->size += form.encoding;
    if (is_primary(attribute))
        return set_primary(layout, attribute) &&
               set_field(&layout->primary, field, sizeof(uint64_t));
    if (attribute->check == CHECK_FILE)
        return set_number(&layout->file, &layout->implicit_file, field, attribute);
    if (attribute->check == CHECK_STRING) {
        layout->string_bound = get_bound(attribute);
        return layout->string_bound != BOUND_COUNT &&
               set_field(&layout->string, field, sizeof(uint64_t));
    }
    if (attribute->check == CHECK_REFERENCE) {
        layout->reference_class = attribute_get_reference_class(attribute);
        return set_field(&layout->reference, field, sizeof(uint64_t));
    }
    switch (attribute->check == CHECK_NOTHING ? attribute->slot : SLOT_COUNT) {
    case SLOT_HIGH_PC:
        layout->length_is_end = form.kind == VALUE_ADDRESS;
        return (form.kind == VALUE_CONSTANT || layout->length_is_end) &&
               set_field(&layout->length, field, sizeof(uint64_t));
    case SLOT_CALL_LINE:
        return !layout->varying_is_line &&
               set_number(&layout->line, &layout->implicit_line, field, attribute);
    case SLOT_SIBLING:
        return form.kind == VALUE_UNIT_REFERENCE &&
               set_field(&layout->sibling, field, sizeof(uint32_t));
    case SLOT_TAIL_CALL:
        layout->is_tail_call = attribute->implicit != 0;
        return form.encoding == ENCODING_IMPLICIT;
    default:
        return attribute->check == CHECK_NOTHING && !is_retained_by_scan(attribute->slot);
    }
}

bool code_die_layout_build(CodeDieLayout *layout, const Attribute *attributes, size_t count)
{
    const Attribute *name = find_leading_name(attributes, count);
    for (size_t i = 0; i < count; i++) {
        const Attribute *attribute = &attributes[i];
        if (attribute == name)
            continue;
        if (layout->has_trailing_expression || attribute->check == CHECK_INVALID_FORM ||
            !(has_fixed_size(attribute) ? add_fixed_attribute : add_varying_attribute)(layout,
                                                                                       attribute) ||
            layout->size > MAX_CODE_DIE_PART_SIZE)
            return false;
    }
    layout->has_inline_name = name != nullptr;
    layout->has_bounds = layout->file.size || layout->implicit_file || layout->string.size ||
                         layout->primary_bound != BOUND_NONE;
    return true;
}

static DieStepAction select_step_action(const Attribute *attribute)
{
    const Encoding encoding = attribute->form.encoding;
    const bool is_word = encoding >= ENCODING_1 && encoding <= ENCODING_8;
    if (attribute->check == CHECK_REFERENCE && is_word)
        return DIE_STEP_REFERENCE;
    if (attribute->check == CHECK_EXPRESSION && encoding == ENCODING_BLOCK_ULEB)
        return DIE_STEP_EXPRESSION;
    if (get_bound(attribute) == BOUND_COUNT)
        return DIE_STEP_OTHER;
    return is_word                         ? DIE_STEP_NUMBER
           : encoding == ENCODING_IMPLICIT ? DIE_STEP_IMPLICIT
           : encoding == ENCODING_ULEB     ? DIE_STEP_ULEB
                                           : DIE_STEP_OTHER;
}

void die_steps_add(DieSteps *steps, const Attribute *attributes, size_t count)
{
    unsigned offset = 0;
    for (size_t i = 0; i < count; i++) {
        const Attribute *attribute = &attributes[i];
        const Form form = attribute->form;
        const bool offset_fits = has_fixed_size(attribute) && offset + form.encoding <= UINT8_MAX;
        if (offset_fits && attribute->check == CHECK_NOTHING &&
            !is_retained_by_scan(attribute->slot)) {
            offset += form.encoding;
            continue;
        }
        const DieStepAction action = has_fixed_size(attribute) && !offset_fits
                                         ? DIE_STEP_OTHER
                                         : select_step_action(attribute);
        vec_push(steps, {action, (uint8_t)offset, form.encoding, form.kind, attribute->slot,
                         get_bound(attribute), (uint8_t)i});
        offset = action < DIE_STEP_ULEB ? offset + form.encoding : 0;
    }
    vec_push(steps, {.action = DIE_STEP_END, .offset = (uint8_t)offset});
}
