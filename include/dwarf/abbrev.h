/* Abbreviation tables (DWARF 5, 7.5.3), compiled once for all the units that share them. */
#pragma once

#include "base/sort.h"
#include "dwarf/die_layout.h"
#include "dwarf/file.h"
#include "dwarf/type_layout.h"

/* The scan records a flags byte for each DIE: its TagSet and these bits. References are checked
 * against it. */
enum {
    DIE_FLAG_HAS_LINK = 1 << 6,
    DIE_FLAG_START = 1 << 7,
};

typedef struct {
    uint16_t tag;
    TagSet category;
    uint8_t die_flags;
    bool has_children;
    bool is_scope;    /* its DIEs describe code: a range of it, an inlined call or a call site */
    bool is_variable; /* a variable or parameter without DW_AT_declaration */
    bool is_recorded; /* see DieScan.recorded_dies */
    uint8_t attribute_count;
    CodeDieLayout code_layout;
    uint32_t slots;        /* a bit for each DieSlot that it may fill */
    uint32_t direct_slots; /* those that it always fills: an indirect form may turn out invalid */
    union {
        size_t first_step; /* while the table is read */
        const DieStep *steps;
    };
    union {
        size_t first_attribute; /* likewise */
        const Attribute *attributes;
    };
    uint64_t code;
} Abbrev;

typedef struct {
    uint64_t offset;
    bool is_usable;
    VEC(Abbrev) abbrevs; /* by code */
    size_t dense_count;  /* the number of leading entries with consecutive codes from 1 */
    VEC(FixedDieLayout) fixed_layouts; /* `dense_count` entries, indexed by code - 1 */
    VEC(FixedDieSize) fixed_sizes;     /* likewise */
    VEC(TypeLayout) type_layouts;      /* likewise; empty in a big-endian file */
    VEC(Attribute) attributes;
    DieSteps steps;
} AbbrevTable;

/* Reads the table at `offset` in .debug_abbrev. Use it only if `is_usable` is then set. */
void abbrev_table_read(AbbrevTable *table, const DwarfFile *file, uint64_t offset,
                       UnitFormat format, ParseErrors *errors);
void abbrev_table_deinit(AbbrevTable *table);

static inline bool abbrev_has_slot(const Abbrev *abbrev, DieSlot slot)
{
    return abbrev->slots >> slot & 1;
}

/* Returns nullptr if `table` does not define `code`. */
static inline const Abbrev *abbrev_find(const AbbrevTable *table, uint64_t code)
{
    const size_t count = table->abbrevs.count;
    if (__builtin_expect(code - 1 < table->dense_count, 1))
        return &table->abbrevs.items[code - 1];
    const size_t index = vec_lower_bound(&table->abbrevs, code, code);
    return index < count && table->abbrevs.items[index].code == code ? &table->abbrevs.items[index]
                                                                     : nullptr;
}
