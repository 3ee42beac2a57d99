/*
 * Precomputed plans for reading the DIEs of one abbreviation: FixedDieLayout, CodeDieLayout and
 * DieStep. All skip the attributes that the scan neither checks nor stores, and locate fixed-size
 * ones by offset.
 */
#pragma once

#include "base/vec.h"
#include "dwarf/attribute.h"

/* Selects the exclusive upper limit of an attribute value. Each unit has its own limits. */
typedef enum : uint8_t {
    BOUND_NONE,
    BOUND_STRING_OFFSET,
    BOUND_STRING_INDEX,
    BOUND_ADDRESS_INDEX,
    BOUND_FILE,
    BOUND_COUNT,
} Bound;

/* A reference's properties from the abbreviation. It is aligned so that it is copied as one word.
 */
typedef struct [[gnu::aligned(4)]] {
    FormValueKind kind;
    TagSet targets;
    bool is_link; /* it must not be part of a cycle */
} ReferenceClass;

static inline ReferenceClass attribute_get_reference_class(const Attribute *reference)
{
    return (ReferenceClass){reference->form.kind, reference->targets, reference->slot == SLOT_LINK};
}

/* The fields of a FixedDieLayout. */
typedef enum {
    FIELD_STRING,
    FIELD_SECOND_STRING,
    FIELD_FILE,
    FIELD_REFERENCE,
    FIELD_SECOND_REFERENCE,
    FIELD_SIBLING,
    FIELD_COUNT,
} FixedDieField;

/*
 * Outside functions, most DIEs have a fixed size and hold only strings, a file number and
 * references. Their layout lets the scan check them without a branch for each attribute.
 */
typedef struct {
    bool has_children; /* this and `die_flags` are copied from the abbreviation */
    uint8_t die_flags;
    uint8_t offsets[FIELD_COUNT];
    uint16_t implicit_file;
    Bound string_bound;
    uint8_t reference_count;
    bool has_sibling;
    bool is_recorded; /* copied from the abbreviation */
    ReferenceClass classes[2];
    uint32_t masks[FIELD_COUNT]; /* 0 for a field that is not used */
} FixedDieLayout;

typedef enum : uint8_t {
    LAYOUT_REFERENCE_ONLY, /* it has one reference, and neither children nor another field */
    LAYOUT_FULL,
    LAYOUT_INLINE_NAME, /* LAYOUT_FULL, after a DW_FORM_string name */
    LAYOUT_RECORDED,    /* LAYOUT_FULL with `is_recorded`, so that other DIEs need not test that */
    LAYOUT_NONE,
} FixedDieKind;

/* The next DIE's offset depends on this, so it is stored apart from the layout to stay in the L1
 * cache. */
typedef struct {
    FixedDieKind kind;
    uint8_t size;
} FixedDieSize;

/* Little-endian only. `layout` must be zeroed, except for the members from the abbreviation. */
FixedDieSize fixed_die_layout_build(FixedDieLayout *layout, const Attribute *attributes,
                                    size_t count);

/* An integer at a fixed offset from the start of a DIE, or from the end of its varying field. */
typedef struct {
    uint8_t offset;     /* as if the varying field were empty */
    uint8_t size;       /* 0 if it is not used */
    uint8_t shift_mask; /* all ones if it follows the varying field */
} CodeDieField;

typedef enum : uint8_t {
    VARYING_NONE,
    VARYING_LEB,
    VARYING_EXPRESSION,
    VARYING_COUNT,
} VaryingFieldKind;

/* What the scan records for a DIE. */
typedef enum : uint8_t {
    CODE_NO_LAYOUT,
    CODE_IGNORED, /* nothing */
    CODE_VARIABLE,
    CODE_PC_RANGE, /* a scope with a start and a length */
    CODE_RANGES,   /* one with a list */
    CODE_CALL_SITE,
} CodeDieRole;

/* In bytes, for each of: the fixed fields together, the varying field, the trailing expression. */
constexpr int MAX_CODE_DIE_PART_SIZE = 80;

/*
 * Inside functions, most DIEs have at most one variable-length value, the varying field. A call
 * site parameter ends with a second expression, the trailing expression.
 *
 *     DW_TAG_inlined_subroutine
 *         DW_AT_abstract_origin  ref4    reference
 *         DW_AT_low_pc           addrx   primary, which is the varying field
 *         DW_AT_high_pc          data4   length
 *         DW_AT_call_file        data1   file
 *         DW_AT_call_line        data2   line
 */
typedef struct {
    CodeDieRole role;
    bool has_inline_name; /* all other fields follow a DW_FORM_string name */
    uint8_t size;         /* without the name, the varying field and the trailing expression */
    VaryingFieldKind varying;
    uint8_t varying_offset;
    bool has_trailing_expression;
    /* A variable's location, a call's return address, or the start or ranges of a scope. If its
     * `size` is 0, the varying field is that value. */
    CodeDieField primary;
    FormValueKind primary_kind;
    Bound primary_bound;
    CodeDieField length, file, line, string, reference, sibling;
    Bound string_bound;
    bool has_bounds; /* any field needs a bounds check */
    ReferenceClass reference_class;
    bool is_tail_call;
    bool length_is_end; /* DW_AT_high_pc is an address */
    bool varying_is_line;
    uint16_t implicit_file, implicit_line;
} CodeDieLayout;

/* Fills a zeroed `layout`; the caller then sets its `role`. Returns false if `attributes` do not
 * fit one. */
bool code_die_layout_build(CodeDieLayout *layout, const Attribute *attributes, size_t count);

typedef enum : uint8_t {
    /* These do not advance the cursor. */
    DIE_STEP_NUMBER,    /* of a fixed size, and below its bound */
    DIE_STEP_IMPLICIT,  /* likewise, but in the abbreviation */
    DIE_STEP_REFERENCE, /* of a fixed size */
    /* These advance it by `offset`, and then past their value. */
    DIE_STEP_ULEB, /* below its bound */
    DIE_STEP_EXPRESSION,
    DIE_STEP_OTHER,
    DIE_STEP_END,
} DieStepAction;

/* Any DIE can be read by a list of these. */
typedef struct {
    DieStepAction action;
    uint8_t offset; /* from the cursor */
    uint8_t size;
    FormValueKind kind;
    DieSlot slot;
    Bound bound;
    uint8_t attribute; /* its index in the abbreviation */
} DieStep;

typedef VEC(DieStep) DieSteps;

/* Adds the steps for up to 256 attributes, and a DIE_STEP_END. */
void die_steps_add(DieSteps *steps, const Attribute *attributes, size_t count);
