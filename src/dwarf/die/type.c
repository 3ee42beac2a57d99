#include "dwarf/type.h"

#include "dwarf/pieces.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

constexpr int MAX_TYPE_DEPTH = 32;
constexpr int MAX_DIMENSIONS = 16;

[[gnu::noinline]] static FormValue read_variable_length_value(DieRef ref, const Abbrev *abbrev,
                                                              uint32_t index, Cursor *cursor)
{
    Die die;
    die.abbrev = abbrev;
    die.slots = 0;
    Attribute actual;
    return die.values[die_next_attribute(ref, &die, cursor, index, &actual)->slot];
}

[[gnu::noinline]] static bool read_each_attribute(DieRef ref, TypeDie *die)
{
    Cursor cursor = dwarf_unit_open_cursor(ref.unit, ref.offset);
    const Abbrev *abbrev = abbrev_find(ref.unit->abbrevs, cursor_read_uleb(&cursor));
    if (!abbrev)
        return false;
    uint32_t fields = 0;
    uint64_t skipped_size = 0;
    const Attribute *const end = abbrev->attributes + abbrev->attribute_count;
    for (const Attribute *attribute = abbrev->attributes; attribute < end; attribute++) {
        const TypeField field = attribute_get_type_field(attribute);
        const Form form = attribute->form;
        if (field == TYPE_FIELD_NONE && form.encoding <= ENCODING_16) {
            skipped_size += form.encoding;
            continue;
        }
        cursor_skip(&cursor, skipped_size);
        skipped_size = 0;
        fields |= 1U << field;
        if (form.encoding <= ENCODING_8) {
            die->values[field] =
                (FormValue){form.kind, .number = form.encoding == ENCODING_IMPLICIT
                                                     ? attribute->implicit
                                                     : cursor_read_uint(&cursor, form.encoding)};
        } else {
            Cursor copy = cursor; /* so that `cursor` stays in registers */
            die->values[field] = read_variable_length_value(
                ref, abbrev, (uint32_t)(attribute - abbrev->attributes), &copy);
            cursor = copy;
        }
    }
    cursor_skip(&cursor, skipped_size);
    die->ref = ref;
    die->abbrev = abbrev;
    die->fields = fields;
    die->end = cursor_get_offset(&cursor);
    return !cursor.error;
}

bool type_die_read(DieRef ref, TypeDie *die)
{
    const DwarfUnit *unit = ref.unit;
    if (!unit || !unit->abbrevs || ref.offset < unit->header.root ||
        budget_is_exhausted(unit->file->budget))
        return false;
    FixedTypeDie fixed;
    if (!type_die_open_fixed(unit, ref.offset - unit->header.offset, &fixed))
        return read_each_attribute(ref, die);
    const TypeLayout *layout = fixed.layout;
    die->ref = ref;
    die->abbrev = fixed.abbrev;
    die->fields = layout->fields;
    die->end = unit->header.offset + (uint64_t)(fixed.cursor.position - unit->bytes) + layout->size;
    if (layout->has_inline_name)
        die->values[TYPE_FIELD_NAME] = (FormValue){VALUE_STRING, .data = fixed.name};
    const TypeLayoutEntry *const end = layout->entries + layout->entry_count;
    for (const TypeLayoutEntry *entry = layout->entries; entry < end; entry++)
        die->values[entry->field] = type_die_read_entry(&fixed, entry);
    return true;
}

bool type_die_read_first_child(const TypeDie *parent, TypeDie *die)
{
    return parent->abbrev->has_children &&
           type_die_read((DieRef){parent->ref.unit, parent->end}, die);
}

bool type_die_read_next_sibling(TypeDie *die)
{
    const DwarfUnit *unit = die->ref.unit;
    uint64_t offset = die->end;
    uint64_t skipped_count = 0;
    for (uint64_t depth = die->abbrev->has_children; depth > 0; skipped_count++) {
        Cursor cursor = dwarf_unit_open_cursor(unit, offset);
        if (cursor_read_uleb(&cursor) == 0 && !cursor.error) {
            offset = cursor_get_offset(&cursor);
            depth--;
        } else if (type_die_read((DieRef){unit, offset}, die)) {
            offset = die->end;
            depth += die->abbrev->has_children;
        } else {
            budget_charge(unit->file->budget, skipped_count);
            return false;
        }
    }
    budget_charge(unit->file->budget, skipped_count);
    return type_die_read((DieRef){unit, offset}, die);
}

static uint64_t multiply_sizes(uint64_t a, uint64_t b)
{
    return a && b && (a > UINT32_MAX || b > UINT32_MAX) ? UNKNOWN_SIZE : a * b;
}

static uint64_t get_dimension_length(const TypeDie *dimension)
{
    if (dimension->abbrev->tag != DW_TAG_subrange_type || dimension->abbrev->has_children ||
        type_die_has(dimension, TYPE_FIELD_IRREGULAR))
        return UNKNOWN_SIZE;
    if (type_die_has(dimension, TYPE_FIELD_COUNT))
        return type_die_get_constant(dimension, TYPE_FIELD_COUNT);
    if (!type_die_has(dimension, TYPE_FIELD_UPPER_BOUND))
        return 0;
    const uint64_t last = type_die_get_constant(dimension, TYPE_FIELD_UPPER_BOUND);
    Dwarf_Sword first = (Dwarf_Sword)type_die_get_constant(dimension, TYPE_FIELD_LOWER_BOUND);
    if (!type_die_has(dimension, TYPE_FIELD_LOWER_BOUND) &&
        dwarf_default_lower_bound((int)dimension->ref.unit->language, &first) != 0)
        return UNKNOWN_SIZE;
    /* DW_FORM_data1 does not say whether a lower bound is signed. */
    return last > INT32_MAX || first < 0 || first > INT8_MAX || (uint64_t)first > last + 1
               ? UNKNOWN_SIZE
               : last + 1 - (uint64_t)first;
}

static uint64_t count_elements(const TypeDie *array)
{
    TypeDie dimension;
    if (type_die_has(array, TYPE_FIELD_IRREGULAR) || !type_die_read_first_child(array, &dimension))
        return UNKNOWN_SIZE;
    uint64_t count = 1;
    for (unsigned i = 0; i < MAX_DIMENSIONS && count != UNKNOWN_SIZE; i++) {
        count = multiply_sizes(count, get_dimension_length(&dimension));
        if (!type_die_read((DieRef){array->ref.unit, dimension.end}, &dimension))
            return count;
    }
    return UNKNOWN_SIZE;
}

static bool is_pointer(uint16_t tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

bool type_tag_is_scalar(uint16_t tag)
{
    return tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type || is_pointer(tag);
}

/* Whether a DIE with `tag` and no size of its own has the size of its DW_AT_type. */
static bool has_size_of_type(uint16_t tag)
{
    return tag != DW_TAG_ptr_to_member_type && tag != DW_TAG_subroutine_type &&
           tag != DW_TAG_set_type && tag != DW_TAG_string_type && tag != DW_TAG_file_type;
}

static DieRef get_underlying_die(const TypeDie *die)
{
    const TypeField field = type_die_has(die, TYPE_FIELD_TYPE) ? TYPE_FIELD_TYPE : TYPE_FIELD_LINK;
    return die_resolve_reference(die->ref.unit, type_die_get_value(die, field));
}

/* A vector may pack elements that are narrower than their DW_AT_byte_size. */
static uint64_t get_element_size(const TypeDie *array, TypeInfo element)
{
    TypeDie die;
    return type_die_has(array, TYPE_FIELD_VECTOR) &&
                   (element.encoding == DW_ATE_boolean || !type_die_read(element.die, &die) ||
                    type_die_has(&die, TYPE_FIELD_BIT_SIZE))
               ? UNKNOWN_SIZE
               : element.size;
}

static TypeInfo resolve_at_depth(DieRef ref, TypeCache *cache, unsigned depth)
{
    TypeCacheEntry *entry = cache ? type_cache_get_entry(cache, ref) : nullptr;
    if (entry && ref.unit && entry->key.offset == ref.offset && entry->key.unit == ref.unit)
        return entry->info;
    TypeDie die;
    if (depth == MAX_TYPE_DEPTH || !type_die_read(ref, &die))
        return (TypeInfo){.size = UNKNOWN_SIZE};
    const uint16_t tag = die.abbrev->tag;
    TypeInfo info = {ref, type_die_get_constant(&die, TYPE_FIELD_BYTE_SIZE), tag,
                     (uint8_t)type_die_get_value(&die, TYPE_FIELD_ENCODING).number};
    const bool has_size = type_die_has(&die, TYPE_FIELD_BYTE_SIZE) && tag != DW_TAG_member;
    if (!has_size && is_pointer(tag))
        info.size = ref.unit->header.format.address_size;
    else if (!has_size && tag == DW_TAG_array_type)
        info.size = multiply_sizes(
            count_elements(&die),
            get_element_size(&die, resolve_at_depth(get_underlying_die(&die), cache, depth + 1)));
    else if (!has_size && has_size_of_type(tag))
        info = resolve_at_depth(get_underlying_die(&die), cache, depth + 1);
    if (entry)
        *entry = (TypeCacheEntry){ref, info};
    return info;
}

TypeInfo type_resolve(DieRef ref, TypeCache *cache)
{
    return resolve_at_depth(ref, cache, 0);
}

uint64_t type_compute_array_size(const TypeDie *array, TypeCache *cache)
{
    return multiply_sizes(count_elements(array),
                          type_resolve(get_underlying_die(array), cache).size);
}

/* Before version 3, a constant offset is written as DW_OP_plus_uconst. */
static uint64_t get_member_byte_offset(const TypeDie *member)
{
    const FormValue location = type_die_get_value(member, TYPE_FIELD_MEMBER_LOCATION);
    if (location.kind != VALUE_BLOCK)
        return location.kind == VALUE_CONSTANT || location.kind == VALUE_NONE ? location.number
                                                                              : UNKNOWN_SIZE;
    OpReader reader = location_open_reader(member->ref.unit, value_get_block(location));
    DwarfOp op;
    return op_read_next(&reader, &op) == OP_READ && op.code == DW_OP_plus_uconst &&
                   cursor_is_done(&reader.cursor)
               ? op.number
               : UNKNOWN_SIZE;
}

uint64_t type_get_member_bit_offset(const TypeDie *member, TypeCache *cache)
{
    if (type_die_has(member, TYPE_FIELD_DATA_BIT_OFFSET))
        return type_die_get_constant(member, TYPE_FIELD_DATA_BIT_OFFSET);
    const uint64_t byte_offset = get_member_byte_offset(member);
    const uint64_t start = byte_offset <= UINT64_MAX / 8 ? byte_offset * 8 : UNKNOWN_SIZE;
    if (start == UNKNOWN_SIZE || !type_die_has(member, TYPE_FIELD_BIT_OFFSET))
        return start;
    /* DW_AT_bit_offset counts from the most significant bit of the storage unit, and is negative
     * for a packed field that extends past it. */
    const uint64_t bit_offset = member->values[TYPE_FIELD_BIT_OFFSET].number;
    const uint64_t bit_size = type_die_get_constant(member, TYPE_FIELD_BIT_SIZE);
    const uint64_t storage_size = type_die_has(member, TYPE_FIELD_BYTE_SIZE)
                                      ? type_die_get_constant(member, TYPE_FIELD_BYTE_SIZE)
                                      : type_resolve(member->ref, cache).size;
    if (member->values[TYPE_FIELD_BIT_OFFSET].kind != VALUE_CONSTANT || bit_size == UNKNOWN_SIZE ||
        storage_size == UNKNOWN_SIZE)
        return UNKNOWN_SIZE;
    return member->ref.unit->file->big_endian ? start + bit_offset
                                              : start + storage_size * 8 - bit_offset - bit_size;
}
