/* The size and layout of types (DWARF 5, chapter 5). Parse errors are reported by the scan. */
#pragma once

#include "base/unchecked_cursor.h"
#include "dwarf/die.h"

constexpr uint64_t UNKNOWN_SIZE = UINT64_MAX;

typedef struct {
    DieRef ref;
    const Abbrev *abbrev;
    uint64_t end;    /* the offset after its attributes */
    uint32_t fields; /* a bit for each value that is set */
    FormValue values[TYPE_FIELD_LIMIT];
} TypeDie;

/* A DIE whose abbreviation has a TypeLayout. */
typedef struct {
    const Abbrev *abbrev;
    const TypeLayout *layout;
    const uint8_t *name;    /* the inline name, if it has one */
    UncheckedCursor cursor; /* after that name */
} FixedTypeDie;

/* False if the DIE at `unit_offset` has no usable layout, or is too close to the unit's end. `unit`
 * must have abbreviations. */
CURSOR_INLINE bool type_die_open_fixed(const DwarfUnit *unit, uint64_t unit_offset,
                                       FixedTypeDie *die)
{
    dwarf_unit_ensure_loaded(unit);
    const Bytes bytes = {unit->bytes, (size_t)(unit->header.end - unit->header.offset)};
    if (!unchecked_cursor_open(bytes, unit_offset, &die->cursor))
        return false;
    const AbbrevTable *table = unit->abbrevs;
    const uint64_t index = unchecked_read_short_uleb(&die->cursor) - 1;
    if (index >= table->type_layouts.count)
        return false;
    die->abbrev = &table->abbrevs.items[index];
    die->layout = &table->type_layouts.items[index];
    die->name = die->cursor.position;
    return die->layout->is_usable &&
           (!die->layout->has_inline_name || unchecked_skip_string(&die->cursor));
}

CURSOR_INLINE FormValue type_die_read_entry(const FixedTypeDie *die, const TypeLayoutEntry *entry)
{
    return (FormValue){entry->kind,
                       .number = unchecked_peek_uint(die->cursor, entry->offset, entry->size) +
                                 entry->implicit};
}

/* False at a null entry, and if no DIE can be read at `ref`. */
bool type_die_read(DieRef ref, TypeDie *die);
/* These return false if there is no such DIE. `die` is then invalid. */
bool type_die_read_first_child(const TypeDie *parent, TypeDie *die);
bool type_die_read_next_sibling(TypeDie *die);

static inline bool type_die_has(const TypeDie *die, TypeField field)
{
    return die->fields >> field & 1;
}

/* Of kind VALUE_NONE, and zero, if the DIE lacks the attribute. */
static inline FormValue type_die_get_value(const TypeDie *die, TypeField field)
{
    return type_die_has(die, field) ? die->values[field] : (FormValue){};
}

/* UNKNOWN_SIZE if the attribute is absent or not a constant. */
static inline uint64_t type_die_get_constant(const TypeDie *die, TypeField field)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `fields` says it is set */
    return type_die_has(die, field) && die->values[field].kind == VALUE_CONSTANT
               ? die->values[field].number
               : UNKNOWN_SIZE;
}

/* A type without its typedefs and qualifiers. */
typedef struct {
    DieRef die;       /* its unit is nullptr if the type cannot be read, and for void */
    uint64_t size;    /* in bytes; 0 also for an array without bounds; or UNKNOWN_SIZE */
    uint16_t tag;     /* or 0 */
    uint8_t encoding; /* DW_ATE_* of a base type; or 0 */
} TypeInfo;

constexpr int TYPE_CACHE_BITS = 12;

typedef struct {
    DieRef key;
    TypeInfo info;
} TypeCacheEntry;

/* Zero it before use. Not thread-safe. */
typedef struct {
    TypeCacheEntry entries[1 << TYPE_CACHE_BITS];
} TypeCache;

/* `ref` is a type, or a DIE that has one, possibly through its origin. `cache` may be nullptr. */
TypeInfo type_resolve(DieRef ref, TypeCache *cache);

static inline TypeCacheEntry *type_cache_get_entry(TypeCache *cache, DieRef ref)
{
    return &cache->entries[(uint32_t)ref.offset * 0x9e3779b1U >> (32 - TYPE_CACHE_BITS)];
}

/* As type_resolve, without a call if `ref` is cached. */
static inline TypeInfo type_resolve_cached(DieRef ref, TypeCache *cache)
{
    const TypeCacheEntry *entry = type_cache_get_entry(cache, ref);
    return ref.unit && entry->key.offset == ref.offset && entry->key.unit == ref.unit
               ? entry->info
               : type_resolve(ref, cache);
}

/* As type_resolve_cached, for a `reference` in `unit`. A cached type needs no search for its unit.
 */
CURSOR_INLINE TypeInfo type_resolve_reference(const DwarfUnit *unit, FormValue reference,
                                              TypeCache *cache)
{
    if (reference.kind == VALUE_UNIT_REFERENCE)
        return type_resolve_cached((DieRef){unit, unit->header.offset + reference.number}, cache);
    const TypeCacheEntry *entry = type_cache_get_entry(cache, (DieRef){unit, reference.number});
    const DwarfUnit *cached_unit = entry->key.unit;
    if (reference.kind == VALUE_SECTION_REFERENCE && entry->key.offset == reference.number &&
        cached_unit && cached_unit->info == unit->info && cached_unit->header.section == DEBUG_INFO)
        return entry->info;
    return type_resolve(die_resolve_reference(unit, reference), cache);
}

/* The size that the bounds and element type of `array` give, regardless of DW_AT_byte_size. */
uint64_t type_compute_array_size(const TypeDie *array, TypeCache *cache);

/* The offset of a DW_TAG_member or DW_TAG_inheritance in bits; UNKNOWN_SIZE if it is computed. */
uint64_t type_get_member_bit_offset(const TypeDie *member, TypeCache *cache);

/* Whether `tag` is that of a structure, class or union. */
static inline bool type_tag_is_record(uint16_t tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* Whether `tag` is that of a base, enumeration, pointer or reference type. */
bool type_tag_is_scalar(uint16_t tag);
