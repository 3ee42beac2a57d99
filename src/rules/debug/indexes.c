/* Checks the accelerator tables (.debug_names, pubnames, .gdb_index) against the DIEs. */
#include "debug_checks.h"

#include "dwarf/gdb_index.h"
#include "dwarf/name_index.h"
#include "dwarf/names.h"
#include "dwarf/pubnames.h"
#include "toolchain/naming.h"

#include <dwarf.h>
#include <inttypes.h>

typedef VEC(const char *) Names;

/* A name in an index, with the names of the DIE that its entry refers to. */
typedef struct {
    const char *indexed_name;
    DieNames names;
    TagSet tag_group;
} IndexedDie;

typedef struct {
    Lint *lint;
    const DebugModel *debug;
    const DwarfFile *file;
    Bitmap indexed_units; /* by unit index in the model */
    Bitmap *indexed_dies; /* one per unit of the current name index */
    size_t unit_count;
    IndexedDie last_valid;
    Names type_unit_enumerators; /* of all type units, sorted; read lazily */
    bool has_read_enumerators;
} CheckContext;

/* Returns false to stop checking the table: a stale index would give a finding per entry. */
PRINTF(4, 5)
static bool report_mismatch(const CheckContext *check, LocatedRange location, const Unit *unit,
                            const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = mem_vprintf(format, args);
    va_end(args);
    lint_emit(check->lint,
              &(FindingSpec){.rule = RULE_INDEX_MISMATCH,
                             .code = location.code,
                             .section_offset = location.at,
                             .unit = unit},
              "%s", message);
    return false;
}

static LocatedRange make_location(const CheckContext *check, DebugSectionId section,
                                  uint64_t offset)
{
    return (LocatedRange){.at = dwarf_get_position(check->file, section, offset)};
}

/* False inside a unit with an invalid header, whose real start is unknown. */
static bool is_invalid_unit_offset(const CheckContext *check, uint64_t offset)
{
    const DwarfUnit *enclosing = debug_info_find_unit(&check->debug->main, offset);
    return !enclosing || (enclosing->header.is_usable && enclosing->header.offset != offset);
}

static DieRef make_die_ref(const Unit *unit, uint64_t unit_offset)
{
    return (DieRef){unit->die_unit, unit->die_unit->header.offset + unit_offset};
}

/* Charges the length of the name to the budget. The file is rejected once that is exhausted. */
static DieNames read_names_with_budget(DieRef die)
{
    const DieNames names = die_get_names(die);
    return budget_try_charge_name(die.unit->file->budget, names.name)
               ? names
               : (DieNames){.state = NAME_UNREADABLE};
}

static Range get_die_code_range(const Unit *unit, DieRef die)
{
    const size_t index = vec_lower_bound(&unit->subprograms, die, die.offset);
    return index < unit->subprograms.count && unit->subprograms.items[index].die == die.offset
               ? unit->subprograms.items[index].code
               : (Range){};
}

static void free_indexed_dies(CheckContext *check)
{
    for (size_t i = 0; i < check->unit_count; i++)
        bitmap_free(&check->indexed_dies[i]);
    free(check->indexed_dies);
    check->indexed_dies = nullptr;
    check->unit_count = 0;
}

static bool begin_name_index(void *context, const NameIndex *index)
{
    CheckContext *check = context;
    const LocatedRange location = make_location(check, DEBUG_NAMES, index->offset);
    if (index->is_from_gdb)
        lint_excuse(check->lint, RULE_INDEX_MISMATCH, (Range){}, EXCUSE_DEBUG_NAMES_FROM_GDB);
    free_indexed_dies(check);
    check->unit_count = index->compile_units.count;
    check->indexed_dies = mem_alloc(check->unit_count, sizeof *check->indexed_dies);
    vec_each (offset, &index->compile_units) {
        const Unit *unit = debug_find_unit(check->debug, *offset);
        if (index->is_from_gdb && check->debug->main.supplement)
            continue;
        if (is_invalid_unit_offset(check, *offset))
            return report_mismatch(check, location, nullptr,
                                   ".debug_names: no unit starts at compile unit offset 0x%" PRIx64,
                                   *offset);
        if (!unit)
            continue;
        const size_t unit_index = (size_t)(unit - check->debug->units.items);
        if (bitmap_has(&check->indexed_units, unit_index) && !index->is_from_gdb)
            return report_mismatch(check, location, unit,
                                   ".debug_names: %s is listed more than once",
                                   unit_get_label(unit));
        bitmap_add(&check->indexed_units, unit_index);
    }
    /* The offset of a type unit that the linker discarded is 0 or all ones. */
    vec_each (offset, &index->type_units) {
        if (!index->is_from_gdb && (uint32_t)*offset != UINT32_MAX &&
            is_invalid_unit_offset(check, *offset))
            return report_mismatch(check, location, nullptr,
                                   ".debug_names: no unit starts at type unit offset 0x%" PRIx64,
                                   *offset);
    }
    return true;
}

/* Each inlined call has an entry, so the last match is cached to compare a long name once. */
static bool has_matching_name(CheckContext *check, IndexedDie entry)
{
    const IndexedDie last = check->last_valid;
    const DieNames names = entry.names;
    if (entry.indexed_name == last.indexed_name && entry.tag_group == last.tag_group &&
        names.state == last.names.state && names.name == last.names.name &&
        names.linkage_name == last.names.linkage_name)
        return true;
    const bool is_shared =
        entry.indexed_name == names.name || entry.indexed_name == names.linkage_name;
    if (is_shared || !budget_try_charge_name(check->file->budget, entry.indexed_name))
        return true;
    if (!name_is_indexed_as(names, entry.tag_group, entry.indexed_name))
        return false;
    check->last_valid = entry;
    return true;
}

static bool check_name_entry(void *context, const NameIndex *index, const NameEntry *entry)
{
    CheckContext *check = context;
    const Unit *unit = debug_find_unit(check->debug, index->compile_units.items[entry->unit]);
    if (!unit || !unit->is_scanned || index->is_from_gdb)
        return true;
    const DieRef die = make_die_ref(unit, entry->die);
    LocatedRange location = make_location(check, DEBUG_NAMES, entry->offset);
    if (!die_exists(die))
        return report_mismatch(check, location, unit,
                               ".debug_names: the entry for %s refers to offset 0x%" PRIx64
                               ", where no DIE of %s starts",
                               entry->name, die.offset, unit_get_label(unit));
    const uint16_t tag = die_get_abbrev(die)->tag;
    if (tag != entry->tag || !has_matching_name(check, (IndexedDie){entry->name, die_get_names(die),
                                                                    tag_get_category(tag)})) {
        const DieNames names = read_names_with_budget(die);
        location.code = get_die_code_range(unit, die);
        return report_mismatch(
            check, location, unit, ".debug_names: the entry for the %s %s refers to the %s %s",
            dwarf_format_tag(entry->tag).text, entry->name, dwarf_format_tag(tag).text,
            names.name ? names.name : "without a name");
    }
    Bitmap *indexed = &check->indexed_dies[entry->unit];
    if (!indexed->words)
        *indexed = bitmap_new(unit->die_unit->dies.size);
    bitmap_add(indexed, entry->die);
    return true;
}

static bool has_static_address(DieRef ref)
{
    Die die;
    const FormValue location =
        die_read(ref, &die) ? die_get_value(&die, SLOT_LOCATION) : (FormValue){};
    if (location.kind != VALUE_BLOCK)
        return false;
    Cursor expression = cursor_create(value_get_block(location), 0, false);
    const uint8_t operation = cursor_read_u8(&expression);
    return operation == DW_OP_addr || operation == DW_OP_addrx;
}

/* DWARF 5, 6.1.1.1. */
static bool must_be_indexed(DieRef die)
{
    const Abbrev *abbrev = die_get_abbrev(die);
    if (abbrev_has_slot(abbrev, SLOT_DECLARATION))
        return false;
    switch (abbrev->tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
        return abbrev->is_scope && die_get_names(die).name;
    case DW_TAG_variable:
        return has_static_address(die) && die_get_names(die).name;
    case DW_TAG_namespace:
    case DW_TAG_base_type:
    case DW_TAG_typedef:
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return abbrev_has_slot(abbrev, SLOT_NAME) && die_get_names(die).name &&
               !name_is_internal_type(die_get_names(die).name);
    default:
        return false;
    }
}

static void check_completeness(void *context, const NameIndex *index)
{
    const CheckContext *check = context;
    for (size_t i = 0; i < index->compile_units.count && !index->is_from_gdb; i++) {
        const Unit *unit = debug_find_unit(check->debug, index->compile_units.items[i]);
        if (!unit || !unit->is_scanned)
            continue;
        const Bitmap *dies = &unit->die_unit->dies;
        for (uint64_t unit_offset = bitmap_find_next(dies, 0); unit_offset < dies->size;
             unit_offset = bitmap_find_next(dies, unit_offset + 1)) {
            const DieRef die = make_die_ref(unit, unit_offset);
            if (bitmap_has(&check->indexed_dies[i], unit_offset) || !must_be_indexed(die))
                continue;
            const char *name = read_names_with_budget(die).name;
            if (name)
                report_mismatch(check,
                                (LocatedRange){get_die_code_range(unit, die),
                                               dwarf_unit_get_position(die.unit, die.offset)},
                                unit, ".debug_names has no entry for the %s %s",
                                dwarf_format_tag(die_get_abbrev(die)->tag).text, name);
            break;
        }
    }
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void read_type_unit_enumerators(Names *names, const DebugModel *debug)
{
    vec_each (unit, &debug->units) {
        if (!unit->is_scanned || !unit_header_is_type(&unit->die_unit->header))
            continue;
        const Bitmap *dies = &unit->die_unit->dies;
        for (uint64_t unit_offset = bitmap_find_next(dies, 0); unit_offset < dies->size;
             unit_offset = bitmap_find_next(dies, unit_offset + 1)) {
            const DieRef die = make_die_ref(unit, unit_offset);
            const char *name = die_get_abbrev(die)->tag == DW_TAG_enumerator
                                   ? read_names_with_budget(die).name
                                   : nullptr;
            if (name)
                vec_push(names, name);
        }
    }
    if (names->count > 1)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

/* The linker may have kept another unit's copy of the type, so only the name can be compared. */
static bool is_type_unit_enumerator(CheckContext *check, const char *qualified_name)
{
    Names *names = &check->type_unit_enumerators;
    if (!check->has_read_enumerators)
        read_type_unit_enumerators(names, check->debug);
    check->has_read_enumerators = true;
    const char *colon = strrchr(qualified_name, ':');
    const char *name = colon ? colon + 1 : qualified_name;
    return names->count > 0 &&
           bsearch(&name, names->items, names->count, sizeof *names->items, compare_names);
}

/* gcc uses the unit's root DIE for an enumerator, or for a type that was moved to a type unit. */
static bool check_pubname(CheckContext *check, DebugSectionId id, const Unit *unit, Pubname entry)
{
    const DieRef die = make_die_ref(unit, entry.die);
    const bool exists = die_exists(die);
    const char *name =
        exists && die.offset != die.unit->header.root ? read_names_with_budget(die).name : nullptr;
    if (exists && name_is_published_as(name, die_get_abbrev(die)->category, entry.name))
        return true;
    if (is_type_unit_enumerator(check, entry.name)) {
        lint_excuse(check->lint, RULE_INDEX_MISMATCH, (Range){}, EXCUSE_TYPE_UNIT_ENUMERATOR);
        return true;
    }
    const LocatedRange location = make_location(check, id, entry.offset);
    if (!exists)
        return report_mismatch(check, location, unit,
                               "%s: the entry for %s refers to offset 0x%" PRIx64
                               ", where no DIE of %s starts",
                               location.at.section, entry.name, die.offset, unit_get_label(unit));
    return report_mismatch(check, (LocatedRange){get_die_code_range(unit, die), location.at}, unit,
                           "%s: the entry for %s refers to the DIE of %s", location.at.section,
                           entry.name, name);
}

static void check_pubnames(CheckContext *check, DebugSectionId id)
{
    Cursor section = dwarf_open_cursor(check->file, id, 0);
    while (!cursor_is_done(&section)) {
        PubnamesSet set = pubnames_set_read(&section, id);
        const Unit *unit = debug_find_unit(check->debug, set.unit_offset);
        Pubname entry;
        bool is_valid = unit && unit->is_scanned;
        while (pubnames_next(&set, &entry))
            is_valid = is_valid && check_pubname(check, id, unit, entry);
        if (set.entries.error) {
            const LocatedRange location = make_location(check, id, set.offset);
            report_mismatch(check, location, nullptr, "%s: cannot parse the set: %s",
                            location.at.section, set.entries.error);
            return;
        }
        if (is_invalid_unit_offset(check, set.unit_offset)) {
            const LocatedRange location = make_location(check, id, set.offset);
            report_mismatch(check, location, nullptr,
                            "%s: no unit starts at the set's debug_info_offset 0x%" PRIx64,
                            location.at.section, set.unit_offset);
        }
    }
}

static bool is_unit_extent(const DebugInfo *info, Range bytes)
{
    const DwarfUnit *unit = info ? debug_info_find_unit(info, bytes.start) : nullptr;
    return unit && (!unit->header.is_usable ||
                    range_equals(bytes, (Range){unit->header.offset, unit->header.end}));
}

static bool check_gdb_units(const CheckContext *check, const GdbIndex *index)
{
    const DebugInfo *main = &check->debug->main;
    vec_each (unit, &index->units) {
        if (!is_unit_extent(main, unit->bytes) && !is_unit_extent(main->supplement, unit->bytes) &&
            !main->supplement_is_missing)
            return report_mismatch(check, make_location(check, DEBUG_GDB_INDEX, unit->offset),
                                   nullptr,
                                   ".gdb_index: the CU list entry 0x%" PRIx64 "..0x%" PRIx64
                                   " matches no unit in .debug_info",
                                   unit->bytes.start, unit->bytes.end);
    }
    return true;
}

/* gdb finds a function only if the address table maps it to a unit that describes it. */
static void check_gdb_addresses(const CheckContext *check, const GdbIndex *index)
{
    Ranges found = {};
    vec_each (address, &index->addresses) {
        const Unit *unit =
            debug_find_unit(check->debug, index->units.items[address->unit].bytes.start);
        if (unit && !unit->is_scanned)
            vec_push(&found, address->code);
        size_t next = unit ? ranges_find_index(&unit->subprogram_code, address->code.start) : 0,
               visited_count = 0;
        for (; unit && next < unit->subprogram_code.count &&
               !budget_is_exhausted(check->file->budget) &&
               unit->subprogram_code.items[next].start < address->code.end;
             next++, visited_count++)
            vec_push(&found, range_intersect(unit->subprogram_code.items[next], address->code));
        budget_charge(check->file->budget, visited_count);
    }
    ranges_normalize(&found);
    vec_each (unit, &check->debug->units) {
        vec_each (subprogram, &unit->subprograms) {
            if (ranges_find(&found, subprogram->code.start) ||
                excuse_unlisted_function(check->lint, RULE_INDEX_MISMATCH, subprogram))
                continue;
            report_mismatch(check,
                            (LocatedRange){subprogram->code,
                                           make_location(check, DEBUG_GDB_INDEX, NO_OFFSET).at},
                            unit, ".gdb_index: the address table does not map this function to %s",
                            unit_get_label(unit));
            break;
        }
    }
    vec_free(&found);
}

/* After link-time optimisation or dwz, the name may be listed under the unit that declares it. */
static const SubprogramRange *find_first_local_subprogram(const Unit *unit)
{
    vec_each (subprogram, &unit->subprograms) {
        const DieRef origin = die_follow_link((DieRef){unit->die_unit, subprogram->die});
        if (subprogram->names.name && (!origin.unit || origin.unit == unit->die_unit))
            return subprogram;
    }
    return nullptr;
}

/* Linkers take the names from .debug_gnu_pubnames, and lld lists none for a unit without that. */
static void check_gdb_names(const CheckContext *check, const GdbIndex *index)
{
    Bitmap checked_units = bitmap_new(check->debug->units.count);
    vec_each (listed, &index->units) {
        const Unit *unit = debug_find_unit(check->debug, listed->bytes.start);
        if (unit && listed->has_names)
            bitmap_add(&checked_units, (size_t)(unit - check->debug->units.items));
    }
    vec_each (listed, &index->units) {
        const Unit *unit = debug_find_unit(check->debug, listed->bytes.start);
        if (!unit || bitmap_has(&checked_units, (size_t)(unit - check->debug->units.items)))
            continue;
        bitmap_add(&checked_units, (size_t)(unit - check->debug->units.items));
        const SubprogramRange *subprogram = find_first_local_subprogram(unit);
        if (subprogram && unit_has_trait(unit, TRAIT_HAND_WRITTEN))
            lint_excuse(check->lint, RULE_INDEX_MISMATCH, subprogram->code,
                        EXCUSE_ASSEMBLER_WITHOUT_INDEX_NAMES);
        else if (subprogram)
            report_mismatch(
                check,
                (LocatedRange){subprogram->code,
                               make_location(check, DEBUG_GDB_INDEX, listed->offset).at},
                unit,
                ".gdb_index: the symbol table has no names for %s; compile it with -ggnu-pubnames",
                unit_get_label(unit));
    }
    bitmap_free(&checked_units);
}

void check_indexes(Lint *lint)
{
    const DebugModel *debug = lint_get_model(lint)->debug;
    if (!lint_is_rule_enabled(lint, RULE_INDEX_MISMATCH) || debug->units_error)
        return;
    CheckContext check = {lint, debug, &debug->main.file,
                          .indexed_units = bitmap_new(debug->units.count)};
    ParseErrors errors = {};
    name_indexes_read(
        check.file,
        &(NameIndexVisitor){begin_name_index, check_name_entry, check_completeness, &check},
        &errors);
    free_indexed_dies(&check);
    bitmap_free(&check.indexed_units);

    for (DebugSectionId id = DEBUG_PUBNAMES; id <= DEBUG_GNU_PUBTYPES; id++)
        check_pubnames(&check, id);
    vec_free(&check.type_unit_enumerators);

    GdbIndex index;
    if (gdb_index_read(&index, check.file, &errors) && check_gdb_units(&check, &index)) {
        check_gdb_addresses(&check, &index);
        if (index.has_symbol_table)
            check_gdb_names(&check, &index);
    }
    gdb_index_deinit(&index);
    lint_emit_parse_errors(lint, &errors, nullptr);
    parse_errors_deinit(&errors);
}
