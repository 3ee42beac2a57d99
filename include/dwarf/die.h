/* Random access to single DIEs. Parse errors are reported by the scan, not here. */
#pragma once

#include "dwarf/unit.h"

constexpr int MAX_LINK_CHAIN = 4096;

typedef struct {
    const DwarfUnit *unit; /* nullptr for an unresolved reference */
    uint64_t offset;       /* in the unit's section */
} DieRef;

typedef struct {
    const Abbrev *abbrev;
    uint32_t slots; /* a bit for each value that is set */
    FormValue values[SLOT_COUNT];
} Die;

static inline bool die_has_slot(const Die *die, DieSlot slot)
{
    return die->slots >> slot & 1;
}

/* Of kind VALUE_NONE, and zero, if the DIE lacks the attribute. */
static inline FormValue die_get_value(const Die *die, DieSlot slot)
{
    return die_has_slot(die, slot) ? die->values[slot] : (FormValue){};
}

static inline CodeAttributes die_get_code_attributes(const Die *die)
{
    return (CodeAttributes){die_get_value(die, SLOT_LOW_PC), die_get_value(die, SLOT_HIGH_PC),
                            die_get_value(die, SLOT_RANGES)};
}

/* Reads one attribute into its slot. Returns `attribute`, or `actual` for DW_FORM_indirect. */
CURSOR_INLINE const Attribute *die_read_attribute(Die *die, Cursor *cursor,
                                                  const UnitFormat *format,
                                                  const Attribute *attribute, Attribute *actual)
{
    const Form form = attribute->form;
    if (__builtin_expect(form.encoding >= ENCODING_1 && form.encoding <= ENCODING_8, 1)) {
        die->values[attribute->slot] =
            (FormValue){form.kind, .number = cursor_read_uint(cursor, form.encoding)};
    } else {
        if (form.encoding == ENCODING_INDIRECT) {
            *actual = attribute_describe(die->abbrev->tag, attribute->name,
                                         cursor_read_uleb(cursor), *format);
            attribute = actual;
        }
        die->values[attribute->slot] = form_read(cursor, attribute->form, attribute->implicit);
    }
    die->slots |= 1U << attribute->slot;
    return attribute;
}

/* Returns nullptr if no DIE can be read at `ref`. */
static inline const Abbrev *die_get_abbrev(DieRef ref)
{
    if (!ref.unit || !ref.unit->abbrevs || ref.offset < ref.unit->header.root)
        return nullptr;
    Cursor cursor = dwarf_unit_open_cursor(ref.unit, ref.offset);
    return abbrev_find(ref.unit->abbrevs, cursor_read_uleb(&cursor));
}

/* A cursor at the attributes of a DIE that has an abbreviation; failed if the budget is exhausted.
 */
CURSOR_INLINE Cursor die_open_attributes(DieRef ref)
{
    Cursor cursor = dwarf_unit_open_cursor(ref.unit, ref.offset);
    if (budget_is_exhausted(ref.unit->file->budget))
        cursor_fail(&cursor, "work budget exhausted");
    cursor_read_uleb(&cursor);
    return cursor;
}

/* As die_read_attribute, by `index`. Many DIEs can reference this one, so inline strings are
 * charged to the budget. */
CURSOR_INLINE const Attribute *die_next_attribute(DieRef ref, Die *die, Cursor *cursor,
                                                  uint32_t index, Attribute *actual)
{
    const uint64_t start = cursor_get_offset(cursor);
    const Attribute *attribute = die_read_attribute(die, cursor, &ref.unit->header.format,
                                                    &die->abbrev->attributes[index], actual);
    if (attribute->form.encoding == ENCODING_STRING)
        budget_charge(ref.unit->file->budget,
                      (cursor_get_offset(cursor) - start) / BUDGET_TEXT_BYTES);
    return attribute;
}

/* Whether the scan found a DIE here. */
static inline bool die_exists(DieRef ref)
{
    return ref.unit && bitmap_has(&ref.unit->dies, ref.offset - ref.unit->header.offset);
}

/* Fills the slots of `die`. False if it has no abbreviation, or runs past the end of its unit. */
bool die_read(DieRef ref, Die *die);

/* Resolves a `reference` of any form. */
DieRef die_resolve_reference(const DwarfUnit *unit, FormValue reference);

/* Resolves the DIE's SLOT_LINK. */
DieRef die_follow_link(DieRef ref);

typedef enum {
    NAME_FOUND,
    NAME_ABSENT,
    NAME_UNREADABLE, /* a reference or string in the chain is invalid, or in a missing file */
} NameState;

typedef struct {
    NameState state;
    const char *name; /* either may be nullptr */
    const char *linkage_name;
} DieNames;

/* The names of a DIE, its origin or its declaration, whichever has them first. */
DieNames die_get_names(DieRef ref);

/* Applies dwarf_unit_retain_string to both names. */
static inline DieNames dwarf_unit_retain_names(const DwarfUnit *unit, DieNames names)
{
    return (DieNames){names.state, dwarf_unit_retain_string(unit, names.name),
                      dwarf_unit_retain_string(unit, names.linkage_name)};
}

/* As die_get_names(ref).state, without reading the names. */
NameState die_get_name_state(DieRef ref);

typedef struct {
    FileKey file;
    uint32_t line;    /* 0 if it is not known */
    const char *name; /* either may be nullptr */
    const char *linkage_name;
    bool is_artificial;
    DieRef last;                 /* the DIE at the end of the SLOT_LINK chain */
    bool has_sibling;            /* `last` has a DW_AT_sibling */
    uint64_t origin_subtree_end; /* an upper bound on the end offset of its children */
} DieDeclaration;

/* Where a function is declared. Each member comes from the first DIE in the SLOT_LINK chain that
 * has it. */
DieDeclaration die_get_declaration(DieRef ref);
