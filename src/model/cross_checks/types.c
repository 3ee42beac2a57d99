/* Checks members against their record, and a type's size and encoding against its other attributes.
 */
#include "cross_checks.h"

#include "dwarf/names.h"
#include "toolchain/base_types.h"
#include "toolchain/languages.h"

#include <dwarf.h>
#include <inttypes.h>

constexpr int MAX_NESTING_DEPTH = 16;
constexpr uint8_t LAST_STANDARD_ENCODING = 0x20; /* leaves room for those of DWARF 6 */

typedef struct {
    Range bits;
    DieRef die;
    DieRef record; /* its type, if that is a struct, class or union */
} MemberExtent;

/* Consecutive entries of DieScan.recorded_dies that have the same parent. */
typedef struct {
    uint64_t parent;
    uint32_t first, end;
} SiblingRun;

typedef struct {
    const CrossCheck *check;
    bool is_c;
    const RecordedDies *dies;
    VEC(SiblingRun) runs; /* by parent */
    VEC(MemberExtent) members;
    ScopedNames names;
    uint64_t visited_count; /* the members that get_data_bit_size has read */
} TypeCheck;

/* False if the offset or the size of `die` is not a known constant. */
static bool read_member(const CrossCheck *check, const TypeDie *die, MemberExtent *member)
{
    const TypeInfo type =
        type_resolve_reference(check->unit, type_die_get_value(die, TYPE_FIELD_TYPE), check->types);
    const uint64_t start = type_get_member_bit_offset(die, check->types);
    const bool is_bit_field = type_die_has(die, TYPE_FIELD_BIT_SIZE);
    const uint64_t size = is_bit_field ? type_die_get_constant(die, TYPE_FIELD_BIT_SIZE)
                          : type_die_has(die, TYPE_FIELD_BYTE_SIZE)
                              ? type_die_get_constant(die, TYPE_FIELD_BYTE_SIZE)
                              : type.size;
    *member = (MemberExtent){range_from_size(start, is_bit_field ? size : size * 8), die->ref,
                             type_tag_is_record(type.tag) && !is_bit_field ? type.die : (DieRef){}};
    /* Zig leaves the width of a bit field to its type, whose DW_AT_byte_size is rounded up. */
    if (!is_bit_field && type_die_has(die, TYPE_FIELD_DATA_BIT_OFFSET))
        member->bits = range_from_size(start, 1);
    return start != UNKNOWN_SIZE && size <= UINT32_MAX && size > 0;
}

static bool is_member(const TypeDie *die)
{
    return die->abbrev->tag == DW_TAG_member || die->abbrev->tag == DW_TAG_inheritance;
}

/* The size of `member` without tail padding, which C++ may reuse; 0 for an empty class. It is a
 * lower bound: only the members in this unit are known. */
static uint64_t get_data_bit_size(TypeCheck *types, const MemberExtent *member, unsigned depth)
{
    const CrossCheck *check = types->check;
    if (!member->record.unit)
        return range_get_size(member->bits);
    if (member->record.unit != check->unit || depth == MAX_NESTING_DEPTH ||
        types->visited_count > types->dies->count)
        return 0;
    const uint64_t parent = member->record.offset - check->unit->header.offset;
    uint64_t end = 0;
    for (size_t i = vec_upper_bound(&types->runs, parent, parent);
         end == 0 && i > 0 && types->runs.items[i - 1].parent == parent; i--) {
        const SiblingRun run = types->runs.items[i - 1];
        for (uint32_t index = run.end; end == 0 && index > run.first; index--) {
            TypeDie die;
            MemberExtent last;
            types->visited_count++;
            if (!type_die_read(
                    cross_check_get_die(check, types->dies->items[index - 1].unit_offset), &die) ||
                !is_member(&die) || !read_member(check, &die, &last))
                continue;
            const uint64_t size = get_data_bit_size(types, &last, depth + 1);
            end = size > 0 ? last.bits.start + size : 0;
        }
    }
    return end < range_get_size(member->bits) ? end : range_get_size(member->bits);
}

static void remove_tail_padding(TypeCheck *types, MemberExtent *member)
{
    if (!member->record.unit || types->is_c)
        return;
    types->visited_count = 0;
    member->bits.end = member->bits.start + get_data_bit_size(types, member, 0);
    member->record = (DieRef){};
    budget_charge(types->check->unit->file->budget, types->visited_count);
}

/* Such as "'total' (bytes 4..12)". */
static const char *describe_member(const MemberExtent *member, MessageBuffer *buffer)
{
    const bool is_base = die_get_abbrev(member->die)->tag == DW_TAG_inheritance;
    const unsigned scale = (member->bits.start | member->bits.end) % 8 ? 1 : 8;
    return message_buffer_format(
        buffer, "%s '%.80s' (%s %" PRIu64 "..%" PRIu64 ")", is_base ? "base class" : "member",
        cross_check_get_name(is_base ? type_resolve(member->die, nullptr).die : member->die),
        scale == 1 ? "bits" : "bytes", member->bits.start / scale, member->bits.end / scale);
}

/* The last member of a dynamically sized type of Rust has the type of one element. */
static bool is_unsized_tail(const TypeCheck *types, const MemberExtent *member)
{
    return source_has_unsized_tails(types->check->unit) && member == vec_last(&types->members);
}

/* Reports at most one error for `record`. */
static void check_members(TypeCheck *types, const TypeDie *record)
{
    const CrossCheck *check = types->check;
    const uint64_t size = type_die_get_constant(record, TYPE_FIELD_BYTE_SIZE);
    const uint64_t bit_size = size <= UINT32_MAX ? size * 8 : UINT64_MAX;
    MessageBuffer first, second;
    MemberExtent *previous = nullptr; /* the one that ends last */
    vec_each (member, &types->members) {
        if (member->bits.end > bit_size)
            remove_tail_padding(types, member);
        const bool is_past_end = member->bits.end > bit_size && !range_is_empty(member->bits);
        if (is_past_end && is_unsized_tail(types, member)) {
            parse_errors_excuse(check->errors, PARSE_ERROR_TYPE_MEMBER, (Range){},
                                EXCUSE_UNSIZED_TAIL);
        } else if (is_past_end) {
            CROSS_CHECK_REPORT(check, PARSE_ERROR_TYPE_MEMBER, member->die,
                               "%s ends past DW_AT_byte_size %" PRIu64 " of '%s'",
                               describe_member(member, &first), size,
                               cross_check_get_name(record->ref));
            return;
        }
        if (record->abbrev->tag == DW_TAG_union_type)
            continue;
        if (previous && range_overlaps(previous->bits, member->bits))
            remove_tail_padding(types, previous);
        if (previous && range_overlaps(previous->bits, member->bits))
            remove_tail_padding(types, member);
        if (!previous || !range_overlaps(previous->bits, member->bits)) {
            previous = range_is_empty(member->bits) ? previous : member;
        } else if (source_flattens_variants(check->unit)) {
            parse_errors_excuse(check->errors, PARSE_ERROR_TYPE_MEMBER, (Range){},
                                EXCUSE_FLATTENED_VARIANTS);
        } else {
            CROSS_CHECK_REPORT(check, PARSE_ERROR_TYPE_MEMBER, member->die,
                               "%s overlaps %s in '%s'", describe_member(member, &first),
                               describe_member(previous, &second),
                               cross_check_get_name(record->ref));
            return;
        }
    }
}

static void check_base_type(const CrossCheck *check, const TypeDie *die)
{
    const uint64_t encoding = type_die_get_constant(die, TYPE_FIELD_ENCODING);
    const uint64_t size = type_die_get_constant(die, TYPE_FIELD_BYTE_SIZE);
    const char *name = dwarf_unit_get_string(check->unit, type_die_get_value(die, TYPE_FIELD_NAME));
    if (encoding == UNKNOWN_SIZE)
        return;
    const BaseTypeSpec *spec = name ? base_type_find(check->unit, name) : nullptr;
    if (encoding == 0 || (encoding > LAST_STANDARD_ENCODING && encoding < DW_ATE_lo_user))
        CROSS_CHECK_REPORT(check, PARSE_ERROR_TYPE_ENCODING, die->ref,
                           "DW_AT_encoding of '%s' is 0x%" PRIx64 ", which is undefined",
                           cross_check_get_name(die->ref), encoding);
    else if (spec && !base_type_allows_encoding(spec, encoding))
        CROSS_CHECK_REPORT(check, PARSE_ERROR_TYPE_ENCODING, die->ref,
                           "DW_AT_encoding of '%s' is %s (expected %s)", name,
                           dwarf_format_encoding(encoding).text,
                           dwarf_format_encoding(spec->encoding).text);
    if (spec && size != UNKNOWN_SIZE && !base_type_allows_size(spec, check->unit, size))
        CROSS_CHECK_REPORT(
            check, PARSE_ERROR_TYPE_SIZE, die->ref,
            "DW_AT_byte_size of '%s' is %" PRIu64 ", which is not a size of that type", name, size);
}

/* An array may be padded by less than an element, a vector by more, and an enumeration may be
 * packed. */
static void check_derived_size(const CrossCheck *check, const TypeDie *die)
{
    const uint64_t size = type_die_get_constant(die, TYPE_FIELD_BYTE_SIZE);
    if (size == UNKNOWN_SIZE || type_die_has(die, TYPE_FIELD_VECTOR))
        return;
    const bool is_array = die->abbrev->tag == DW_TAG_array_type;
    const DieRef underlying =
        die_resolve_reference(check->unit, type_die_get_value(die, TYPE_FIELD_TYPE));
    const uint64_t underlying_size = type_resolve_cached(underlying, check->types).size;
    const uint64_t expected =
        is_array ? type_compute_array_size(die, check->types) : underlying_size;
    if (expected == UNKNOWN_SIZE || expected == 0 || size == expected ||
        (is_array ? size > expected && size - expected < underlying_size : size < expected))
        return;
    CROSS_CHECK_REPORT(check, PARSE_ERROR_TYPE_SIZE, die->ref,
                       "DW_AT_byte_size of %s '%s' is %" PRIu64 ", but its %s %" PRIu64,
                       dwarf_format_tag(die->abbrev->tag).text, cross_check_get_name(die->ref),
                       size, is_array ? "bounds and element type give" : "underlying type has",
                       expected);
}

static void add_member(TypeCheck *types, const TypeDie *die, uint64_t parent)
{
    if (types->is_c)
        cross_check_name(types->check, die, parent, &types->names);
    MemberExtent member;
    if (read_member(types->check, die, &member))
        vec_push(&types->members, member);
}

/* A fast path for add_member, without the check of the name. False if it does not apply. */
CURSOR_INLINE bool try_add_plain_member(TypeCheck *types, uint32_t unit_offset)
{
    const CrossCheck *check = types->check;
    FixedTypeDie die;
    if (!type_die_open_fixed(check->unit, unit_offset, &die) || !die.layout->is_plain_member)
        return false;
    const TypeLayoutEntry *entries = die.layout->entries;
    const TypeInfo type =
        type_resolve_reference(check->unit, type_die_read_entry(&die, &entries[0]), check->types);
    const uint64_t offset = type_die_read_entry(&die, &entries[1]).number;
    if (offset <= UINT64_MAX / 8 && type.size <= UINT32_MAX && type.size > 0)
        *vec_add(&types->members) = (MemberExtent){
            range_from_size(offset * 8, type.size * 8), cross_check_get_die(check, unit_offset),
            type_tag_is_record(type.tag) ? type.die : (DieRef){}};
    return true;
}

static void check_run(TypeCheck *types, SiblingRun run)
{
    const CrossCheck *check = types->check;
    for (uint32_t i = run.first; i < run.end; i++) {
        const uint32_t unit_offset = types->dies->items[i].unit_offset;
        TypeDie die;
        if ((!types->is_c && try_add_plain_member(types, unit_offset)) ||
            !type_die_read(cross_check_get_die(check, unit_offset), &die))
            continue;
        if (die.abbrev->tag == DW_TAG_base_type)
            check_base_type(check, &die);
        else if (!is_member(&die))
            check_derived_size(check, &die);
        else
            add_member(types, &die, run.parent);
    }
}

/* Checks the recorded children of one DIE, from the run at index `first`. Returns the index after
 * them. */
static size_t check_children(TypeCheck *types, size_t first)
{
    const CrossCheck *check = types->check;
    const uint64_t parent = types->runs.items[first].parent;
    types->members.count = 0;
    size_t i = first;
    for (; i < types->runs.count && types->runs.items[i].parent == parent; i++)
        check_run(types, types->runs.items[i]);
    if (types->is_c)
        cross_check_duplicate_names(check, &types->names);
    TypeDie record;
    if (types->members.count > 0 && type_die_read(cross_check_get_die(check, parent), &record) &&
        type_tag_is_record(record.abbrev->tag)) {
        if (types->members.count > 1)
            vec_sort_by(&types->members, bits.start);
        check_members(types, &record);
    }
    return i;
}

void cross_check_types(const CrossCheck *check)
{
    const RecordedDies *dies = &check->scan->recorded_dies;
    TypeCheck types = {check, .is_c = source_is_c(check->unit), .dies = dies};
    for (uint32_t first = 0, end = 0; first < dies->count; first = end) {
        const uint64_t parent = dies->items[first].parent;
        while (end < dies->count && dies->items[end].parent == parent)
            end++;
        vec_push(&types.runs, {parent, first, end});
    }
    vec_sort_by(&types.runs, parent);
    for (size_t i = 0; i < types.runs.count;)
        i = check_children(&types, i);
    vec_free(&types.names);
    vec_free(&types.runs);
    vec_free(&types.members);
}
