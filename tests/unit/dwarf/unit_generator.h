/* Generates a random DWARF 4 or 5 unit, with its abbreviations and the tables that it indexes. */
#pragma once

#include "../testing.h"
#include "builder.h"

#include <dwarf.h>

/* Selects an attribute's possible forms, and the range of its valid values. */
typedef enum {
    CLASS_NONE,
    CLASS_STRING,
    CLASS_FILE,
    CLASS_CONSTANT,
    CLASS_FLAG,
    CLASS_TYPE,   /* a reference to a DIE_BASE_TYPE */
    CLASS_ORIGIN, /* a reference to a DIE_DECLARATION */
    CLASS_SIBLING,
    CLASS_ADDRESS,
    CLASS_HIGH_PC,
    CLASS_RANGES,
    CLASS_LOCATION,
    CLASS_EXPRESSION,
    CLASS_COUNT,
} ValueClass;

constexpr int FORM_CHOICE_COUNT = 6;

/* For DWARF 4 and for DWARF 5. Each list ends at its first 0. Repetition adds weight. */
static const uint8_t form_choices[CLASS_COUNT][2][FORM_CHOICE_COUNT] = {
    [CLASS_STRING] = {{DW_FORM_strp, DW_FORM_string},
                      {DW_FORM_strp, DW_FORM_string, DW_FORM_strx1, DW_FORM_strx2, DW_FORM_strx}},
    [CLASS_FILE] = {{DW_FORM_data1, DW_FORM_data1, DW_FORM_data2, DW_FORM_udata},
                    {DW_FORM_data1, DW_FORM_data4, DW_FORM_implicit_const}},
    [CLASS_CONSTANT] = {{DW_FORM_data1, DW_FORM_data2, DW_FORM_data4, DW_FORM_data8, DW_FORM_udata},
                        {DW_FORM_data1, DW_FORM_data2, DW_FORM_implicit_const, DW_FORM_udata,
                         DW_FORM_sdata}},
    [CLASS_FLAG] = {{DW_FORM_flag_present, DW_FORM_flag}, {DW_FORM_flag_present}},
    [CLASS_TYPE] = {{DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref_addr, DW_FORM_ref_udata},
                    {DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref_sig8}},
    [CLASS_ORIGIN] = {{DW_FORM_ref4, DW_FORM_ref_addr}, {DW_FORM_ref4, DW_FORM_ref8}},
    [CLASS_SIBLING] = {{DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref4, DW_FORM_ref_addr},
                       {DW_FORM_ref4}},
    [CLASS_ADDRESS] = {{DW_FORM_addr}, {DW_FORM_addr, DW_FORM_addrx, DW_FORM_addrx2}},
    [CLASS_HIGH_PC] = {{DW_FORM_data4, DW_FORM_data8, DW_FORM_addr},
                       {DW_FORM_data4, DW_FORM_data8, DW_FORM_addr, DW_FORM_udata}},
    [CLASS_RANGES] = {{DW_FORM_sec_offset}, {DW_FORM_sec_offset, DW_FORM_rnglistx}},
    [CLASS_LOCATION] = {{DW_FORM_exprloc, DW_FORM_block1, DW_FORM_sec_offset},
                        {DW_FORM_exprloc, DW_FORM_sec_offset, DW_FORM_loclistx}},
    [CLASS_EXPRESSION] = {{DW_FORM_exprloc, DW_FORM_block1}, {DW_FORM_exprloc}},
};

typedef enum {
    DIE_BASE_TYPE,
    DIE_DECLARATION,
    DIE_TYPEDEF,
    DIE_STRUCTURE,
    DIE_MEMBER,
    DIE_FUNCTION,
    DIE_VARIABLE,
    /* These occur only inside functions. */
    DIE_PARAMETER,
    DIE_BLOCK,
    DIE_BLOCK_WITH_RANGES,
    DIE_BLOCK_WITHOUT_CODE,
    DIE_INLINED_CALL,
    DIE_INLINED_CALL_WITH_RANGES,
    DIE_CALL_SITE,
    DIE_GNU_CALL_SITE,
    DIE_CALL_SITE_PARAMETER,
    DIE_KIND_COUNT,
} DieKind;

constexpr int MAX_SPEC_ATTRIBUTES = 7;

typedef struct {
    uint16_t name;
    ValueClass class;
    bool is_required;
    uint8_t form; /* 0 in `die_templates` */
} AttributeSpec;

typedef struct {
    uint16_t tag;
    bool has_children;
    AttributeSpec attributes[MAX_SPEC_ATTRIBUTES]; /* entries with CLASS_NONE are unused */
} AbbrevSpec;

#define OPTIONAL(attribute, value_class) {.name = DW_AT_##attribute, .class = CLASS_##value_class}
#define REQUIRED(attribute, value_class)                                                           \
    {.name = DW_AT_##attribute, .class = CLASS_##value_class, .is_required = true}

static const AbbrevSpec die_templates[DIE_KIND_COUNT] = {
    [DIE_BASE_TYPE] = {DW_TAG_base_type,
                       false,
                       {OPTIONAL(name, STRING), OPTIONAL(byte_size, CONSTANT)}},
    [DIE_DECLARATION] = {DW_TAG_subprogram,
                         true,
                         {OPTIONAL(name, STRING), OPTIONAL(linkage_name, STRING),
                          OPTIONAL(decl_file, FILE), OPTIONAL(type, TYPE),
                          OPTIONAL(containing_type, TYPE), OPTIONAL(sibling, SIBLING)}},
    [DIE_TYPEDEF] = {DW_TAG_typedef,
                     false,
                     {OPTIONAL(name, STRING), OPTIONAL(decl_file, FILE), REQUIRED(type, TYPE)}},
    [DIE_STRUCTURE] = {DW_TAG_structure_type,
                       true,
                       {OPTIONAL(name, STRING), OPTIONAL(decl_file, FILE),
                        OPTIONAL(sibling, SIBLING)}},
    [DIE_MEMBER] = {DW_TAG_member,
                    false,
                    {OPTIONAL(name, STRING), REQUIRED(type, TYPE),
                     OPTIONAL(data_member_location, CONSTANT)}},
    [DIE_FUNCTION] = {DW_TAG_subprogram,
                      true,
                      {OPTIONAL(name, STRING), OPTIONAL(specification, ORIGIN),
                       REQUIRED(low_pc, ADDRESS), REQUIRED(high_pc, HIGH_PC),
                       OPTIONAL(frame_base, EXPRESSION), OPTIONAL(sibling, SIBLING)}},
    [DIE_VARIABLE] = {DW_TAG_variable,
                      false,
                      {OPTIONAL(name, STRING), OPTIONAL(decl_file, FILE), OPTIONAL(type, TYPE),
                       OPTIONAL(location, LOCATION), OPTIONAL(const_value, CONSTANT),
                       OPTIONAL(declaration, FLAG)}},
    [DIE_PARAMETER] = {DW_TAG_formal_parameter,
                       false,
                       {OPTIONAL(name, STRING), REQUIRED(location, LOCATION),
                        OPTIONAL(decl_file, FILE), OPTIONAL(type, TYPE)}},
    [DIE_BLOCK] = {DW_TAG_lexical_block,
                   true,
                   {REQUIRED(low_pc, ADDRESS), REQUIRED(high_pc, HIGH_PC),
                    OPTIONAL(sibling, SIBLING)}},
    [DIE_BLOCK_WITH_RANGES] = {DW_TAG_lexical_block,
                               true,
                               {OPTIONAL(abstract_origin, ORIGIN), REQUIRED(ranges, RANGES),
                                OPTIONAL(sibling, SIBLING)}},
    [DIE_BLOCK_WITHOUT_CODE] = {DW_TAG_lexical_block, true, {OPTIONAL(sibling, SIBLING)}},
    [DIE_INLINED_CALL] = {DW_TAG_inlined_subroutine,
                          true,
                          {REQUIRED(abstract_origin, ORIGIN), REQUIRED(low_pc, ADDRESS),
                           REQUIRED(high_pc, HIGH_PC), OPTIONAL(call_file, FILE),
                           OPTIONAL(call_line, CONSTANT), OPTIONAL(sibling, SIBLING)}},
    [DIE_INLINED_CALL_WITH_RANGES] = {DW_TAG_inlined_subroutine,
                                      true,
                                      {REQUIRED(abstract_origin, ORIGIN),
                                       OPTIONAL(entry_pc, ADDRESS), REQUIRED(ranges, RANGES),
                                       OPTIONAL(call_file, FILE), OPTIONAL(call_line, CONSTANT),
                                       OPTIONAL(call_column, CONSTANT),
                                       OPTIONAL(sibling, SIBLING)}},
    [DIE_CALL_SITE] = {DW_TAG_call_site,
                       true,
                       {REQUIRED(call_return_pc, ADDRESS), OPTIONAL(call_tail_call, FLAG),
                        OPTIONAL(call_origin, ORIGIN), OPTIONAL(sibling, SIBLING)}},
    [DIE_GNU_CALL_SITE] = {DW_TAG_GNU_call_site,
                           true,
                           {REQUIRED(low_pc, ADDRESS), OPTIONAL(GNU_tail_call, FLAG),
                            OPTIONAL(abstract_origin, ORIGIN),
                            OPTIONAL(GNU_call_site_target, EXPRESSION)}},
    [DIE_CALL_SITE_PARAMETER] = {DW_TAG_call_site_parameter,
                                 false,
                                 {REQUIRED(location, EXPRESSION),
                                  OPTIONAL(call_value, EXPRESSION)}},
};

#undef OPTIONAL
#undef REQUIRED

/* Abbreviation code i + 1 has kind i % DIE_KIND_COUNT. Codes above 127 take two bytes. */
constexpr unsigned VARIANT_COUNT = 9;
constexpr unsigned ABBREV_COUNT = VARIANT_COUNT * DIE_KIND_COUNT;
constexpr unsigned ROOT_CODE = ABBREV_COUNT + 1;
/* The number of entries in each table: strings, addresses, files, range lists, location lists. */
constexpr unsigned TABLE_SIZE = 4;
constexpr unsigned STRING_SECTION_SIZE = 16;
constexpr unsigned MAX_GENERATED_DEPTH = 6;
/* DW_FORM_ref_udata is padded to this size, so that it can be patched. */
constexpr unsigned PADDED_ULEB_SIZE = 3;

/* A reference that is patched once its target's offset is known. */
typedef struct {
    size_t offset;
    AttributeSpec attribute;
} Fixup;

typedef struct {
    Builder builder;
    uint64_t random_state;
    unsigned invalid_per_mille; /* the probability that an attribute value is invalid */
    AbbrevSpec abbrevs[ABBREV_COUNT];
    size_t unit_start;
    size_t range_lists[TABLE_SIZE], location_lists[TABLE_SIZE]; /* section offsets */
    VEC(size_t) die_offsets[DIE_KIND_COUNT];                    /* section offsets */
    VEC(Fixup) fixups;
} UnitGenerator;

static inline uint64_t generate_below(UnitGenerator *generator, uint64_t bound)
{
    return generate_random_below(&generator->random_state, bound);
}

static inline bool should_corrupt(UnitGenerator *generator)
{
    return generate_below(generator, 1000) < generator->invalid_per_mille;
}

/* A valid index is below `limit`. Most invalid ones equal `limit`, to detect off-by-one errors. */
static inline uint64_t generate_index(UnitGenerator *generator, uint64_t limit)
{
    if (!should_corrupt(generator))
        return generate_below(generator, limit);
    return generate_below(generator, 3) ? limit : UINT64_C(1) << generate_below(generator, 40);
}

/* Also a valid SLEB128, of a value that may be negative. */
static inline void put_uleb(Builder *builder, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_uint(builder, 1, value | 0x80);
    put_uint(builder, 1, value);
}

/* Returns 0 if `form` is a LEB128. */
static inline unsigned get_form_size(const Builder *builder, uint8_t form)
{
    switch (form) {
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_ref_udata:
        return PADDED_ULEB_SIZE;
    case DW_FORM_data4:
    case DW_FORM_ref4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_addr:
        return builder->format.address_size;
    case DW_FORM_strp:
    case DW_FORM_sec_offset:
    case DW_FORM_ref_addr:
        return builder->format.offset_size;
    default:
        return 0;
    }
}

static inline uint64_t generate_number(UnitGenerator *generator, AttributeSpec attribute)
{
    if (attribute.form == DW_FORM_strp)
        return generate_index(generator, STRING_SECTION_SIZE);
    if (attribute.form == DW_FORM_sec_offset) {
        const size_t *lists =
            attribute.class == CLASS_RANGES ? generator->range_lists : generator->location_lists;
        return should_corrupt(generator) ? generate_below(generator, 512)
                                         : lists[generate_below(generator, TABLE_SIZE)];
    }
    if (attribute.form == DW_FORM_addr || attribute.class == CLASS_CONSTANT ||
        attribute.class == CLASS_HIGH_PC)
        return generate_below(generator, UINT64_C(2) << generate_below(generator, 36));
    if (attribute.class == CLASS_FLAG)
        return generate_below(generator, 2);
    return generate_index(generator, TABLE_SIZE);
}

/* Omits optional attributes, selects forms, and in some abbreviations swaps two attributes. */
static inline AbbrevSpec generate_abbrev(UnitGenerator *generator, DieKind kind)
{
    AbbrevSpec abbrev = die_templates[kind];
    abbrev.has_children &= generate_below(generator, 6) != 0;
    for (unsigned i = 0; i < MAX_SPEC_ATTRIBUTES; i++) {
        AttributeSpec *attribute = &abbrev.attributes[i];
        if (!attribute->is_required && generate_below(generator, 5) < 2)
            attribute->class = CLASS_NONE;
        const uint8_t *forms =
            form_choices[attribute->class][generator->builder.format.version - 4];
        while (attribute->class != CLASS_NONE && attribute->form == 0)
            attribute->form = forms[generate_below(generator, FORM_CHOICE_COUNT)];
    }
    AttributeSpec *other = &abbrev.attributes[generate_below(generator, MAX_SPEC_ATTRIBUTES)];
    if (generate_below(generator, 2)) {
        const AttributeSpec first = abbrev.attributes[0];
        abbrev.attributes[0] = *other;
        *other = first;
    }
    return abbrev;
}

static inline void put_abbrevs(UnitGenerator *generator)
{
    Builder *builder = &generator->builder;
    builder->current = DEBUG_ABBREV;
    for (unsigned i = 0; i < ABBREV_COUNT; i++) {
        AbbrevSpec *abbrev = &generator->abbrevs[i];
        *abbrev = generate_abbrev(generator, i % DIE_KIND_COUNT);
        put_uleb(builder, i + 1);
        put_uleb(builder, abbrev->tag);
        PUT(builder, abbrev->has_children);
        for (unsigned j = 0; j < MAX_SPEC_ATTRIBUTES; j++) {
            const AttributeSpec attribute = abbrev->attributes[j];
            if (attribute.class == CLASS_NONE)
                continue;
            put_uleb(builder, attribute.name);
            PUT(builder, attribute.form);
            if (attribute.form == DW_FORM_implicit_const)
                put_uleb(builder, generate_number(generator, attribute));
        }
        PUT(builder, 0, 0);
    }
    put_uleb(builder, ROOT_CODE);
    PUT(builder, DW_TAG_compile_unit, DW_CHILDREN_yes, DW_AT_stmt_list, DW_FORM_sec_offset);
    if (builder->format.version >= 5) {
        const uint8_t bases[] = {DW_AT_str_offsets_base, DW_AT_addr_base, DW_AT_rnglists_base,
                                 DW_AT_loclists_base};
        for (size_t i = 0; i < COUNT_OF(bases); i++) {
            put_uleb(builder, bases[i]);
            PUT(builder, DW_FORM_sec_offset);
        }
    }
    PUT(builder, 0, 0, 0);
}

/* A version 4 header without a program. Its valid file indexes are below TABLE_SIZE. */
static inline void put_line_table(Builder *builder)
{
    const size_t start = begin_contribution(builder, DEBUG_LINE);
    put_uint(builder, 2, 4);
    const size_t fields = put_offset(builder, 0);
    PUT(builder, 1, 1, 1, (uint8_t)-5, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0);
    for (unsigned i = 1; i < TABLE_SIZE; i++)
        PUT(builder, (uint8_t)('a' + i), 0, 0, 0, 0);
    PUT(builder, 0);
    end_length(builder, fields);
    end_length(builder, start);
}

/* Writes DEBUG_STR_OFFSETS or DEBUG_ADDR, and returns the table's base offset. */
static inline size_t put_index_table(Builder *builder, DebugSectionId section)
{
    const UnitFormat format = builder->format;
    const size_t start = begin_contribution(builder, section);
    PUT(builder, 5, 0, section == DEBUG_ADDR ? format.address_size : 0, 0);
    const size_t base = get_offset(builder);
    for (unsigned i = 0; i < TABLE_SIZE; i++)
        put_uint(builder, section == DEBUG_ADDR ? format.address_size : format.offset_size, i + 1);
    end_length(builder, start);
    return base;
}

static inline void put_list(UnitGenerator *generator, unsigned entry_count, bool has_expressions)
{
    Builder *builder = &generator->builder;
    const bool is_version_5 = builder->format.version >= 5;
    const unsigned offset_size = is_version_5 ? 1 : builder->format.address_size;
    for (unsigned i = 0; i < entry_count; i++) {
        if (is_version_5)
            PUT(builder, has_expressions ? DW_LLE_offset_pair : DW_RLE_offset_pair);
        put_uint(builder, offset_size, 16 * i + 1);
        put_uint(builder, offset_size, 16 * i + 2 + generate_below(generator, 8));
        if (!has_expressions)
            continue;
        if (should_corrupt(generator)) {
            put_uint(builder, is_version_5 ? 1 : 2, 3);
            PUT(builder, DW_OP_call2, 1, 0); /* a reference into the unit header */
        } else {
            put_uint(builder, is_version_5 ? 1 : 2, 1);
            PUT(builder, (uint8_t)(DW_OP_reg0 + i));
        }
    }
    for (unsigned i = 0; i < (is_version_5 ? 1 : 2); i++)
        put_uint(builder, offset_size, 0);
}

/* Writes TABLE_SIZE range or location lists. Returns their base offset, or 0 in DWARF 4. */
static inline size_t put_lists(UnitGenerator *generator, bool has_expressions)
{
    Builder *builder = &generator->builder;
    size_t *offsets = has_expressions ? generator->location_lists : generator->range_lists;
    const uint8_t offset_size = builder->format.offset_size;
    size_t start = 0, base = 0;
    builder->current = has_expressions ? DEBUG_LOC : DEBUG_RANGES;
    if (builder->format.version >= 5) {
        start = begin_contribution(builder, has_expressions ? DEBUG_LOCLISTS : DEBUG_RNGLISTS);
        PUT(builder, 5, 0, builder->format.address_size, 0, TABLE_SIZE, 0, 0, 0);
        base = get_offset(builder);
        for (unsigned i = 0; i < TABLE_SIZE; i++)
            put_offset(builder, 0);
    }
    for (unsigned i = 0; i < TABLE_SIZE; i++) {
        offsets[i] = get_offset(builder);
        if (base > 0)
            patch_uint(builder, base + i * offset_size, offset_size, offsets[i] - base);
        put_list(generator, i, has_expressions);
    }
    if (base > 0)
        end_length(builder, start);
    return base;
}

/* Most sizes are small. The others are around the fast paths' limits of 80 and 128 bytes. */
static inline size_t generate_size(UnitGenerator *generator)
{
    return generate_below(generator, 24) ? generate_below(generator, 10)
                                         : 70 + generate_below(generator, 70);
}

static inline void put_expression(UnitGenerator *generator, uint8_t form)
{
    Builder *builder = &generator->builder;
    const size_t size = generate_size(generator);
    if (form == DW_FORM_block1)
        put_uint(builder, 1, size);
    else
        put_uleb(builder, size);
    const size_t end = get_offset(builder) + size;
    if (size == 1)
        PUT(builder, DW_OP_call_frame_cfa);
    else if (size > 1)
        PUT(builder, size == 3 ? DW_OP_const1u : DW_OP_breg0, 8);
    while (get_offset(builder) < end)
        PUT(builder, DW_OP_deref);
    if (size > 0 && should_corrupt(generator))
        patch_uint(builder, end - 1, 1, generate_below(generator, 256));
}

/* `target` is a section offset. */
static inline void patch_reference(UnitGenerator *generator, Fixup fixup, uint64_t target)
{
    const uint8_t form = fixup.attribute.form;
    uint64_t value = form == DW_FORM_ref_addr ? target : target - generator->unit_start;
    if (should_corrupt(generator))
        value = generate_below(generator, 2) ? value + 1 : generate_below(generator, 2 * value);
    if (form == DW_FORM_ref_udata)
        value = (value & 0x7f) | (value >> 7 & 0x7f) << 8 | (value >> 14 & 0x7f) << 16 | 0x8080;
    patch_uint(&generator->builder, fixup.offset, get_form_size(&generator->builder, form), value);
}

static inline void put_value(UnitGenerator *generator, AttributeSpec attribute, Fixup *sibling)
{
    Builder *builder = &generator->builder;
    const uint8_t form = attribute.form;
    if (attribute.class == CLASS_NONE || form == DW_FORM_implicit_const ||
        form == DW_FORM_flag_present)
        return;
    if (attribute.class == CLASS_SIBLING)
        *sibling = (Fixup){get_offset(builder), attribute};
    else if (attribute.class == CLASS_TYPE || attribute.class == CLASS_ORIGIN)
        vec_push(&generator->fixups, {get_offset(builder), attribute});

    const unsigned size = get_form_size(builder, form);
    if (form == DW_FORM_string) {
        for (size_t i = generate_size(generator); i > 0; i--)
            put_uint(builder, 1, 1 + generate_below(generator, 255));
        PUT(builder, 0);
    } else if (form == DW_FORM_exprloc || form == DW_FORM_block1) {
        put_expression(generator, form);
    } else if (size > 0) {
        put_uint(builder, size, generate_number(generator, attribute));
    } else {
        put_uleb(builder, generate_number(generator, attribute));
    }
}

static inline DieKind generate_kind(UnitGenerator *generator, bool is_in_function)
{
    return (DieKind)generate_below(generator, is_in_function ? DIE_KIND_COUNT : DIE_PARAMETER);
}

/* Writes a DIE and its children. */
static inline void put_die(UnitGenerator *generator, DieKind kind, unsigned depth,
                           bool is_in_function)
{
    Builder *builder = &generator->builder;
    const uint64_t index = generate_below(generator, VARIANT_COUNT) * DIE_KIND_COUNT + kind;
    const AbbrevSpec *abbrev = &generator->abbrevs[index];
    vec_push(&generator->die_offsets[kind], get_offset(builder));
    put_uleb(builder, index + 1);
    Fixup sibling = {};
    for (unsigned i = 0; i < MAX_SPEC_ATTRIBUTES; i++)
        put_value(generator, abbrev->attributes[i], &sibling);
    if (abbrev->has_children) {
        is_in_function |= kind == DIE_FUNCTION;
        const unsigned child_limit = kind == DIE_FUNCTION ? 12 : 4;
        for (uint64_t i = generate_below(generator, child_limit);
             i > 0 && depth < MAX_GENERATED_DEPTH; i--)
            put_die(generator, generate_kind(generator, is_in_function), depth + 1, is_in_function);
        if (generate_below(generator, 32) == 0)
            PUT(builder, 0x80); /* a null entry as a two-byte ULEB128 */
        PUT(builder, 0);
    }
    if (sibling.offset > 0)
        patch_reference(generator, sibling, get_offset(builder));
}

/* `bases` has the values of the root DIE's four DWARF 5 base attributes. */
static inline void put_unit(UnitGenerator *generator, const size_t bases[static 4], size_t min_size)
{
    Builder *builder = &generator->builder;
    const bool is_version_5 = builder->format.version >= 5;
    generator->unit_start = builder->sections[DEBUG_INFO].count;
    const size_t start = begin_contribution(builder, DEBUG_INFO);
    put_uint(builder, 2, builder->format.version);
    if (is_version_5)
        PUT(builder, DW_UT_compile, builder->format.address_size);
    put_offset(builder, 0);
    if (!is_version_5)
        PUT(builder, builder->format.address_size);
    put_uleb(builder, ROOT_CODE);
    put_offset(builder, 0);
    for (unsigned i = 0; is_version_5 && i < 4; i++)
        put_offset(builder, bases[i]);

    for (DieKind kind = 0; kind < DIE_KIND_COUNT; kind++)
        generator->die_offsets[kind].count = 0;
    generator->fixups.count = 0;
    put_die(generator, DIE_BASE_TYPE, 1, false);
    put_die(generator, DIE_DECLARATION, 1, false);
    while (get_offset(builder) - start < min_size)
        put_die(generator, generate_kind(generator, false), 1, false);
    PUT(builder, 0);
    end_length(builder, start);

    vec_each (fixup, &generator->fixups) {
        DieKind kind = fixup->attribute.class == CLASS_TYPE ? DIE_BASE_TYPE : DIE_DECLARATION;
        /* This gives targets with an invalid tag, and reference cycles. */
        if (should_corrupt(generator))
            kind = generate_below(generator, 2) ? DIE_TYPEDEF : DIE_FUNCTION;
        const size_t count = generator->die_offsets[kind].count;
        patch_reference(generator, *fixup,
                        count > 0
                            ? generator->die_offsets[kind].items[generate_below(generator, count)]
                            : start);
    }
}

/*
 * Writes all sections. The caller sets `random_state` and `invalid_per_mille` of a zeroed
 * `generator`. The second unit of .debug_info has at least `min_size` bytes; the first one only
 * makes its unit offsets differ from its section offsets.
 */
static inline void generate_sections(UnitGenerator *generator, uint16_t version, size_t min_size)
{
    Builder *builder = &generator->builder;
    builder->format.version = version;
    builder->format.address_size = generate_below(generator, 2) ? 8 : 4;
    builder->format.offset_size = generate_below(generator, 4) ? 4 : 8;
    builder->image.address_size = builder->format.address_size;
    builder->current = DEBUG_STR;
    for (unsigned i = 0; i < STRING_SECTION_SIZE / 2; i++)
        PUT(builder, 's', 0);
    put_line_table(builder);
    put_abbrevs(generator);
    size_t bases[4];
    bases[0] = put_index_table(builder, DEBUG_STR_OFFSETS);
    bases[1] = put_index_table(builder, DEBUG_ADDR);
    bases[2] = put_lists(generator, false);
    bases[3] = put_lists(generator, true);
    put_unit(generator, bases, 0);
    put_unit(generator, bases, min_size);
}

static inline void unit_generator_deinit(UnitGenerator *generator)
{
    builder_deinit(&generator->builder);
    for (DieKind kind = 0; kind < DIE_KIND_COUNT; kind++)
        vec_free(&generator->die_offsets[kind]);
    vec_free(&generator->fixups);
}
