#include "dwarf/die.h"

#include "dwarf/debug_info.h"

#include <dwarf.h>

/* Stops once all `requested_slots` are filled. */
static bool read_slots(DieRef ref, Die *die, uint32_t requested_slots)
{
    die->slots = 0;
    die->abbrev = die_get_abbrev(ref);
    if (!die->abbrev)
        return false;
    Cursor cursor = die_open_attributes(ref);
    for (uint32_t i = 0; i < die->abbrev->attribute_count && requested_slots & ~die->slots; i++) {
        Attribute actual;
        die_next_attribute(ref, die, &cursor, i, &actual);
    }
    return !cursor.error;
}

bool die_read(DieRef ref, Die *die)
{
    return read_slots(ref, die, UINT32_MAX);
}

DieRef die_resolve_reference(const DwarfUnit *unit, FormValue reference)
{
    const UnitHeader *header = &unit->header;
    const DebugInfo *info = unit->info;
    uint64_t offset = reference.number;
    switch (reference.kind) {
    case VALUE_UNIT_REFERENCE:
        return (DieRef){offset < header->end - header->offset ? unit : nullptr,
                        header->offset + offset};
    case VALUE_SECTION_REFERENCE:
        if (header->section == DEBUG_INFO && offset >= header->offset && offset < header->end)
            return (DieRef){unit, offset};
        return (DieRef){debug_info_find_unit(info, offset), offset};
    case VALUE_SUPPLEMENT_REFERENCE:
        return (DieRef){info->supplement ? debug_info_find_unit(info->supplement, offset) : nullptr,
                        offset};
    case VALUE_SIGNATURE:
        unit = debug_info_find_type_unit(info, reference.number);
        return (DieRef){unit, unit ? unit->header.offset + unit->header.type_offset : 0};
    default:
        return (DieRef){};
    }
}

DieRef die_follow_link(DieRef ref)
{
    Die die;
    if (!read_slots(ref, &die, 1U << SLOT_LINK))
        return (DieRef){};
    return die_resolve_reference(ref.unit, die_get_value(&die, SLOT_LINK));
}

/* Enough for an abstract instance, its declaration, and the links that LTO adds. */
constexpr int MAX_NAME_LINKS = 16;

DieNames die_get_names(DieRef ref)
{
    const uint32_t requested_slots = 1U << SLOT_NAME | 1U << SLOT_LINKAGE_NAME | 1U << SLOT_LINK;
    DieNames names = {.state = NAME_UNREADABLE};
    TagSet category = TAGS_ANY;
    for (unsigned depth = 0; depth < MAX_NAME_LINKS; depth++) {
        const Abbrev *abbrev = die_get_abbrev(ref);
        Die die;
        if (!abbrev || !(abbrev->category & category) ||
            !read_slots(ref, &die, abbrev->slots & requested_slots))
            return names;
        category = abbrev->category;
        if (!names.name && die_has_slot(&die, SLOT_NAME) &&
            !(names.name = dwarf_unit_get_string(ref.unit, die.values[SLOT_NAME])))
            return names;
        if (!names.linkage_name && die_has_slot(&die, SLOT_LINKAGE_NAME) &&
            !(names.linkage_name = dwarf_unit_get_string(ref.unit, die.values[SLOT_LINKAGE_NAME])))
            return names;
        if ((names.name && names.linkage_name) || !die_has_slot(&die, SLOT_LINK) ||
            category == TAGS_TYPE) {
            names.state = names.name || names.linkage_name ? NAME_FOUND : NAME_ABSENT;
            return names;
        }
        ref = die_resolve_reference(ref.unit, die.values[SLOT_LINK]);
    }
    return names;
}

NameState die_get_name_state(DieRef ref)
{
    for (unsigned depth = 0; depth < MAX_NAME_LINKS; depth++) {
        const Abbrev *abbrev = die_get_abbrev(ref);
        if (!abbrev || !(abbrev->category & TAGS_FUNCTION))
            break;
        if (abbrev_has_slot(abbrev, SLOT_NAME) || abbrev_has_slot(abbrev, SLOT_LINKAGE_NAME))
            return NAME_FOUND;
        if (!abbrev_has_slot(abbrev, SLOT_LINK))
            return NAME_ABSENT;
        ref = die_follow_link(ref);
    }
    return NAME_UNREADABLE;
}

/* Fills the slots of `die`, and the members of `found` that are still unset. */
static bool read_declaration(DieRef ref, Die *die, DieDeclaration *found, bool *has_file)
{
    Cursor cursor = die_open_attributes(ref);
    for (uint32_t i = 0; i < die->abbrev->attribute_count; i++) {
        Attribute actual;
        const Attribute *attribute = die_next_attribute(ref, die, &cursor, i, &actual);
        if (attribute->check == CHECK_INVALID_FORM)
            continue;
        const FormValue *value = &die->values[attribute->slot];
        if (attribute->name == DW_AT_decl_file && !*has_file) {
            found->file = line_header_get_file_key(ref.unit->lines, value->number);
            *has_file = true;
        } else if (attribute->name == DW_AT_decl_line && found->line == 0) {
            found->line = value->number > INT32_MAX ? 0 : (uint32_t)value->number;
        } else if (attribute->name == DW_AT_artificial) {
            found->is_artificial |= value->number != 0;
        }
    }
    return !cursor.error;
}

DieDeclaration die_get_declaration(DieRef ref)
{
    DieDeclaration found = {};
    bool has_file = false;
    for (unsigned depth = 0; depth < MAX_NAME_LINKS; depth++) {
        Die die;
        die.slots = 0;
        die.abbrev = die_get_abbrev(ref);
        if (!die.abbrev || !(die.abbrev->category & TAGS_FUNCTION) ||
            !read_declaration(ref, &die, &found, &has_file))
            break;
        if (!found.name)
            found.name = dwarf_unit_get_string(ref.unit, die_get_value(&die, SLOT_NAME));
        if (!found.linkage_name)
            found.linkage_name =
                dwarf_unit_get_string(ref.unit, die_get_value(&die, SLOT_LINKAGE_NAME));
        if (!die_has_slot(&die, SLOT_LINK)) {
            found.last = ref;
            found.has_sibling = die_has_slot(&die, SLOT_SIBLING);
            found.origin_subtree_end = die.abbrev->has_children ? ref.unit->header.end : ref.offset;
            if (found.has_sibling)
                found.origin_subtree_end =
                    die_resolve_reference(ref.unit, die.values[SLOT_SIBLING]).offset;
            return found;
        }
        ref = die_resolve_reference(ref.unit, die.values[SLOT_LINK]);
    }
    return (DieDeclaration){};
}
