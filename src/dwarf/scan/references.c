#include "dwarf/references.h"

#include "dwarf/debug_info.h"
#include "dwarf/names.h"

#include <inttypes.h>

static FormValue get_reference_value(const Reference *reference)
{
    return (FormValue){.kind = reference->class.kind, .number = reference->target};
}

static DieRef get_source_die(const DwarfUnit *unit, const Reference *reference)
{
    return (DieRef){unit, unit->header.offset + reference->source};
}

/* The attribute that holds the reference, for a message. */
static ConstantName get_source_attribute_name(const DwarfUnit *unit, const Reference *reference)
{
    const DieRef source = get_source_die(unit, reference);
    Die die = {.abbrev = die_get_abbrev(source)};
    Cursor cursor = die_open_attributes(source);
    for (uint32_t i = 0; die.abbrev && i < die.abbrev->attribute_count; i++) {
        Attribute actual;
        const Attribute *attribute = die_next_attribute(source, &die, &cursor, i, &actual);
        const FormValue value = die.values[attribute->slot];
        if (attribute->check == CHECK_REFERENCE && value.kind == reference->class.kind &&
            value.number == reference->target)
            return dwarf_format_attribute(attribute->name);
    }
    return (ConstantName){"an expression"};
}

[[gnu::cold]] static void report_invalid_reference(const DwarfUnit *unit,
                                                   const Reference *reference, const Abbrev *found,
                                                   ParseErrors *errors)
{
    if (!parse_errors_try_reserve(errors, PARSE_ERROR_REFERENCE))
        return;
    const SectionOffset position =
        dwarf_unit_get_position(unit, get_source_die(unit, reference).offset);
    const ConstantName source_name = get_source_attribute_name(unit, reference);
    const uint64_t target = die_resolve_reference(unit, get_reference_value(reference)).offset;
    const char *file =
        reference->class.kind == VALUE_SUPPLEMENT_REFERENCE ? " of the dwz file" : "";
    if (found)
        parse_errors_add(errors, PARSE_ERROR_REFERENCE, position,
                         "%s references 0x%" PRIx64 "%s, a %s, which is not a valid target",
                         source_name.text, target, file, dwarf_format_tag(found->tag).text);
    else if (reference->class.kind == VALUE_SIGNATURE)
        parse_errors_add(errors, PARSE_ERROR_REFERENCE, position,
                         "%s references type signature 0x%016" PRIx64
                         ", but no type unit has that type_signature and a valid type_offset",
                         source_name.text, reference->target);
    else
        parse_errors_add(errors, PARSE_ERROR_REFERENCE, position,
                         "%s references 0x%" PRIx64 "%s, where no DIE%s starts", source_name.text,
                         target, file,
                         reference->class.kind == VALUE_UNIT_REFERENCE ? " of this unit" : "");
}

/* An arbitrary total order on DIEs. */
static bool is_ordered_before(DieRef a, DieRef b)
{
    if (a.unit->info != b.unit->info)
        return b.unit->info == a.unit->info->supplement;
    return a.unit != b.unit ? a.unit < b.unit : a.offset < b.offset;
}

/* A cycle is reported at its first DIE, so the traversal stops at any DIE before `source`. */
static void check_for_cycle(DieRef source, DieRef next, ParseErrors *errors)
{
    Budget *budget = source.unit->file->budget;
    if (budget_is_exhausted(budget))
        return;
    const SectionOffset position = dwarf_unit_get_position(source.unit, source.offset);
    DieRef checkpoint = {};
    unsigned length = 1;
    for (; next.unit && is_ordered_before(source, next); next = die_follow_link(next), length++) {
        const Abbrev *abbrev = die_get_abbrev(next);
        /* Reaching `checkpoint` again shows a cycle that excludes `source` (Brent's algorithm). */
        if (!abbrev || !abbrev_has_slot(abbrev, SLOT_LINK) ||
            (next.unit == checkpoint.unit && next.offset == checkpoint.offset))
            break;
        if (__builtin_popcount(length) == 1)
            checkpoint = next;
        if (length > MAX_LINK_CHAIN) {
            parse_errors_add(errors, PARSE_ERROR_LIMIT, position,
                             "a chain of references is longer than %d DIEs", MAX_LINK_CHAIN);
            break;
        }
    }
    budget_charge(budget, length);
    if (next.unit == source.unit && next.offset == source.offset)
        parse_errors_add(errors, PARSE_ERROR_REFERENCE, position,
                         "reference cycle of length %u through DW_AT_abstract_origin, "
                         "DW_AT_specification or DW_AT_type",
                         length);
}

static void check_target(const DwarfUnit *unit, const Reference *reference, DieRef target,
                         bool exists, ParseErrors *errors)
{
    const DieRef source = get_source_die(unit, reference);
    const Abbrev *abbrev = exists ? die_get_abbrev(target) : nullptr;
    if (!abbrev || !(abbrev->category & reference->class.targets))
        report_invalid_reference(unit, reference, abbrev, errors);
    else if (reference->class.is_link && abbrev_has_slot(abbrev, SLOT_LINK) &&
             (target.unit != unit || target.offset >= source.offset))
        check_for_cycle(source, target, errors);
}

/* Whether the DIE at `unit_offset`, which has `flags`, is a valid target without further checks. */
static inline bool is_plain_target(const Reference *reference, uint64_t unit_offset, unsigned flags)
{
    /* Only a forward link to another link may close a cycle. No branch could predict that. */
    const unsigned is_forward_link = reference->class.is_link & (unit_offset >= reference->source);
    return flags & reference->class.targets && !(flags / DIE_FLAG_HAS_LINK & is_forward_link);
}

/* Returns the first reference that needs more checks, or `end`. Copies those to DIEs that are not
 * scanned yet to `*deferred`. A separate function, so that the loop stays in registers. */
[[gnu::noinline]] static const Reference *skip_plain_references(const Reference *reference,
                                                                const Reference *end,
                                                                Bytes die_flags,
                                                                Reference **deferred)
{
    Reference *output = *deferred;
#pragma GCC unroll 4
    for (; reference != end; reference++) {
        if (reference->class.kind != VALUE_UNIT_REFERENCE)
            break;
        if (__builtin_expect(reference->target >= die_flags.size, 0))
            *output++ = *reference;
        else if (!is_plain_target(reference, reference->target, die_flags.data[reference->target]))
            break;
    }
    *deferred = output;
    return reference;
}

void references_check_local(const DwarfUnit *unit, Bytes die_flags, References *references,
                            ParseErrors *errors)
{
    const uint64_t start = unit->header.offset;
    if (references->count == 0)
        return;
    const bool is_in_info = unit->header.section == DEBUG_INFO;
    const Reference *const end = references->items + references->count;
    Reference *output = references->items;
    for (const Reference *reference = references->items; reference < end; reference++) {
        if (reference->class.kind == VALUE_UNIT_REFERENCE)
            reference = skip_plain_references(reference, end, die_flags, &output);
        if (reference == end)
            break;
        uint64_t unit_offset = reference->target;
        if (reference->class.kind != VALUE_UNIT_REFERENCE)
            unit_offset = reference->class.kind == VALUE_SECTION_REFERENCE && is_in_info
                              ? unit_offset - start
                              : UINT64_MAX;
        if (unit_offset >= die_flags.size) {
            *output++ = *reference;
            continue;
        }
        const uint8_t flags = die_flags.data[unit_offset];
        if (!is_plain_target(reference, unit_offset, flags))
            check_target(unit, reference, (DieRef){unit, start + unit_offset}, flags != 0, errors);
    }
    references->count = (size_t)(output - references->items);
}

/* A reference into data that could not be read is not reported as a second error. */
static bool is_checkable(const DwarfUnit *unit, const Reference *reference, DieRef target)
{
    if (target.unit)
        return target.unit->dies.size > 0;
    if (reference->class.kind == VALUE_SUPPLEMENT_REFERENCE)
        return !unit->info->supplement_is_missing;
    return reference->class.kind != VALUE_SIGNATURE || unit->info->is_complete;
}

void references_check(const DwarfUnit *unit, const References *references, ParseErrors *errors)
{
    const DwarfUnit *last_unit = unit; /* most references target a few units */
    vec_each (reference, references) {
        const bool is_in_section = reference->class.kind == VALUE_SECTION_REFERENCE;
        const DieRef target =
            die_resolve_reference(is_in_section ? last_unit : unit, get_reference_value(reference));
        last_unit = is_in_section && target.unit ? target.unit : last_unit;
        if (is_checkable(unit, reference, target))
            check_target(unit, reference, target, die_exists(target), errors);
    }
}
