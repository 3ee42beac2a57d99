/* What the abbreviation alone determines about an attribute: its slot and its check. */
#pragma once

#include "dwarf/form.h"

/* A set of tag categories: a reference may target only some of them. */
typedef enum : uint8_t {
    TAGS_UNIT = 1 << 0,
    TAGS_TYPE = 1 << 1,
    TAGS_FUNCTION = 1 << 2,
    TAGS_BLOCK = 1 << 3,
    TAGS_DATA = 1 << 4,
    TAGS_OTHER = 1 << 5,
    TAGS_ANY = (1 << 6) - 1, /* also what a vendor's tag counts as */
} TagSet;

TagSet tag_get_category(uint64_t tag);

/* The attributes whose values are stored when a DIE is read. */
typedef enum : uint8_t {
    SLOT_OTHER,
    SLOT_NAME,
    SLOT_LINKAGE_NAME,
    SLOT_LOW_PC,
    SLOT_HIGH_PC,
    SLOT_RANGES,
    SLOT_LINK, /* DW_AT_abstract_origin, DW_AT_specification, or the DW_AT_type of a derived type */
    SLOT_SIBLING,
    SLOT_CALL_FILE,
    SLOT_CALL_LINE,
    SLOT_RETURN_PC,
    SLOT_TAIL_CALL,
    SLOT_DECLARATION,
    SLOT_EXTERNAL,
    SLOT_LOCATION,
    SLOT_CONST_VALUE,
    SLOT_FRAME_BASE,
    SLOT_LINES,
    SLOT_MACROS,
    SLOT_MACINFO,
    SLOT_COMP_DIR,
    SLOT_PRODUCER,
    SLOT_LANGUAGE,
    SLOT_DWO_NAME,
    SLOT_DWO_ID,
    SLOT_STRINGS_BASE,
    SLOT_ADDRESSES_BASE,
    SLOT_RANGES_BASE,
    SLOT_LOCATIONS_BASE,
    SLOT_COUNT,
} DieSlot;

typedef enum : uint8_t {
    CHECK_NOTHING,
    CHECK_STRING,
    CHECK_ADDRESS_INDEX,
    CHECK_FILE,
    CHECK_REFERENCE,
    CHECK_EXPRESSION,
    CHECK_LOCATION_LIST,
    CHECK_RANGE_LIST,
    CHECK_LINE_OFFSET,
    CHECK_INVALID_FORM, /* the attribute's class does not allow the form; the value is not stored */
} AttributeCheck;

typedef struct {
    union {
        uint64_t implicit; /* the value of a form that occupies no bytes in the DIE */
        TagSet targets;    /* for a reference */
    };
    uint16_t name;      /* DW_AT_* */
    uint16_t form_code; /* DW_FORM_* */
    Form form;
    DieSlot slot;
    AttributeCheck check;
} Attribute;

/* The result's `form.encoding` is ENCODING_UNKNOWN if `form` is not known. */
Attribute attribute_describe(uint16_t tag, uint16_t name, uint64_t form, UnitFormat format);
