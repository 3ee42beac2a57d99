/* A precomputed plan for reading a TypeDie, for the abbreviations that have a fixed size. */
#pragma once

#include "dwarf/attribute.h"

#include <dwarf.h>

/* The attributes that describe a type, a member or an object. */
typedef enum : uint8_t {
    TYPE_FIELD_NONE,
    TYPE_FIELD_NAME,
    TYPE_FIELD_TYPE,
    TYPE_FIELD_LINK, /* DW_AT_abstract_origin, DW_AT_specification, DW_AT_signature,
                        DW_AT_call_origin */
    TYPE_FIELD_BYTE_SIZE,
    TYPE_FIELD_BIT_SIZE,
    TYPE_FIELD_ENCODING,
    TYPE_FIELD_MEMBER_LOCATION,
    TYPE_FIELD_DATA_BIT_OFFSET,
    TYPE_FIELD_BIT_OFFSET,
    TYPE_FIELD_COUNT,
    TYPE_FIELD_LOWER_BOUND,
    TYPE_FIELD_UPPER_BOUND,
    TYPE_FIELD_IRREGULAR, /* a stride or DW_AT_data_location */
    TYPE_FIELD_VECTOR,
    TYPE_FIELD_LOCATION,
    TYPE_FIELD_CONST_VALUE,
    TYPE_FIELD_VARIABLE_PARAMETER,
    TYPE_FIELD_CALLING_CONVENTION,
    TYPE_FIELD_EXTERNAL,
    TYPE_FIELD_ARTIFICIAL,
    TYPE_FIELD_ENTRY_PC,
    TYPE_FIELD_LIMIT,
} TypeField;

extern const TypeField standard_type_fields[UINT8_MAX + 1];

static inline TypeField attribute_get_type_field(const Attribute *attribute)
{
    return attribute->name <= UINT8_MAX          ? standard_type_fields[attribute->name]
           : attribute->name == DW_AT_GNU_vector ? TYPE_FIELD_VECTOR
                                                 : TYPE_FIELD_NONE;
}

/* Its value is `implicit` plus the `size` bytes at `offset`. */
typedef struct {
    TypeField field;
    FormValueKind kind;
    uint8_t offset, size;
    uint32_t implicit;
} TypeLayoutEntry;

constexpr int MAX_TYPE_LAYOUT_ENTRIES = 5;

typedef struct {
    uint32_t fields; /* as in TypeDie */
    bool is_usable;
    bool has_inline_name; /* all entries follow a DW_FORM_string name */
    /* A member or base class with no bit or size attribute. Its type is in the first entry, and its
     * constant DW_AT_data_member_location in the second. */
    bool is_plain_member;
    uint8_t size; /* without the inline name */
    uint8_t entry_count;
    TypeLayoutEntry entries[MAX_TYPE_LAYOUT_ENTRIES];
} TypeLayout;

/* Little-endian only. Fills a zeroed `layout`, and sets `is_usable` if `attributes` fit one. */
void type_layout_build(TypeLayout *layout, uint16_t tag, const Attribute *attributes, size_t count);
