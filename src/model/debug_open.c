#include "build.h"

#include "dwarf/string_offsets.h"

#include <dwarf.h>

static ParseErrorKind get_error_kind(DebugSectionId id)
{
    switch (id) {
    case DEBUG_ABBREV:
        return PARSE_ERROR_ABBREV;
    case DEBUG_LINE:
        return PARSE_ERROR_LINE;
    case DEBUG_ARANGES:
        return PARSE_ERROR_ARANGES;
    case DEBUG_LOC:
    case DEBUG_LOCLISTS:
        return PARSE_ERROR_LOCATION;
    case DEBUG_MACRO:
    case DEBUG_MACINFO:
        return PARSE_ERROR_MACRO;
    case DEBUG_NAMES ... DEBUG_GDB_INDEX:
        return PARSE_ERROR_INDEX;
    default:
        return PARSE_ERROR_UNIT;
    }
}

/* Reports the unreadable sections. Returns false if the units depend on one of them. */
static bool check_sections(DebugModel *debug, const DwarfFile *file, const char **error_message)
{
    bool units_are_readable = true;
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++) {
        const DebugSection *section = &file->sections[id];
        if (section->state == SECTION_ABSENT || section->state == SECTION_READY)
            continue;
        const ParseErrorKind kind =
            section->state == SECTION_TOO_LARGE ? PARSE_ERROR_LIMIT : get_error_kind(id);
        const char *message = arena_printf(&debug->errors.text, "%s cannot be read: %s",
                                           section->name, section->error_message);
        if (section->state != SECTION_UNRELOCATED)
            parse_errors_add(&debug->errors, kind, (SectionOffset){section->name, NO_OFFSET}, "%s",
                             message);
        if (id == DEBUG_LINE) {
            debug->lines_error = message;
        } else if (id == DEBUG_ARANGES) {
            debug->aranges_error = message;
        } else if (get_error_kind(id) == PARSE_ERROR_MACRO) {
            debug->macros_error = message;
        } else if (get_error_kind(id) == PARSE_ERROR_INDEX) {
            if (section->state == SECTION_UNRELOCATED)
                parse_errors_excuse(&debug->errors, PARSE_ERROR_INDEX, (Range){},
                                    EXCUSE_INDEX_UNKNOWN_RELOCATION);
        } else {
            *error_message = message;
            units_are_readable = false;
        }
    }
    return units_are_readable;
}

static void open_file(DebugModel *debug, DebugInfo *info, const Image *image,
                      DebugSectionVariant variant, unsigned jobs, const char **error_message)
{
    dwarf_file_init(&info->file, image, variant, nullptr, &debug->budget);
    if (check_sections(debug, &info->file, error_message))
        debug_info_read(info, jobs);
}

/* The search for one skeleton's split unit. */
typedef struct {
    DebugModel *debug;
    uint64_t id;
    DebugInfo *found;
} SplitSearch;

static DebugInfo *open_split(DebugModel *debug, const Image *image, unsigned jobs)
{
    DebugInfo *info = mem_alloc(1, sizeof *info);
    const char *error_message = nullptr;
    open_file(debug, info, image, VARIANT_DWO, jobs, &error_message);
    return info;
}

/* Accepts a `candidate` too corrupt to yield its DWO id, so that the corruption is reported. */
static bool has_split_unit(void *context, const Image *candidate)
{
    SplitSearch *search = context;
    DebugInfo *info = open_split(search->debug, candidate, 1);
    if (debug_info_find_split_unit(info, search->id) || !info->is_complete) {
        search->found = info;
        return true;
    }
    debug_info_deinit(info);
    free(info);
    return false;
}

static bool attach_split_unit(Unit *unit, const DebugInfo *info)
{
    DwarfUnit *split =
        info ? debug_info_find_split_unit(info, unit->main_unit->header.id) : nullptr;
    if (!split || split->skeleton)
        return false;
    dwarf_unit_attach_skeleton(split, unit->main_unit);
    unit->die_unit = split;
    unit->split = (FileLookup){.state = LOOKUP_FOUND, .image = info->file.image};
    return true;
}

static void find_split_unit(DebugModel *debug, const Binary *binary, Unit *unit, FileLookup package)
{
    const DebugInfo *package_info =
        package.state == LOOKUP_FOUND ? debug->splits.items[0] : nullptr;
    /* After link-time optimisation one .dwo contains many units. */
    if (attach_split_unit(unit, package_info) ||
        (debug->splits.count > 0 && attach_split_unit(unit, *vec_last(&debug->splits))))
        return;

    SplitSearch search = {debug, unit->main_unit->header.id, nullptr};
    unit->split = binary_open_dwo(binary, unit->main_unit->dwo_name, unit->main_unit->comp_dir,
                                  has_split_unit, &search);
    const bool is_missing = unit->split.state == LOOKUP_MISSING;
    const bool is_package_at_fault =
        package_info
            ? !package_info->is_complete || debug_info_find_split_unit(package_info, search.id)
            : package.state == LOOKUP_MISMATCH && is_missing;
    if (search.found) {
        vec_push(&debug->splits, search.found);
        attach_split_unit(unit, search.found);
    } else if (is_package_at_fault) {
        unit->split = package;
    } else if (package_info && is_missing) {
        unit->split.state = LOOKUP_MISMATCH;
        unit->split.error_message =
            arena_printf(&debug->errors.text, "%s has no unit with the DWO id of %s",
                         package.image->path, unit->main_unit->dwo_name);
    }
}

/* A skeleton without addresses refers to a precompiled module, which has no code. */
static bool is_skeleton(const DwarfUnit *unit)
{
    return unit->has_root && unit->dwo_name &&
           (unit->lines_attribute.kind != VALUE_NONE || unit->addresses.count > 0 ||
            unit->code.low_pc.kind != VALUE_NONE);
}

static void find_split_units(DebugModel *debug, const Binary *binary, unsigned jobs)
{
    FileLookup package = {.state = LOOKUP_NOT_REFERENCED};
    vec_each (unit, &debug->units) {
        if (!is_skeleton(unit->main_unit))
            continue;
        if (package.state == LOOKUP_NOT_REFERENCED) {
            package = binary_open_dwp(binary);
            if (package.state == LOOKUP_FOUND)
                vec_push(&debug->splits, open_split(debug, package.image, jobs));
        }
        unit->die_unit = nullptr;
        find_split_unit(debug, binary, unit, package);
    }
}

Unit debug_make_unit(const DebugModel *debug, DwarfUnit *unit)
{
    unit->quirks.zero_frame_base =
        producer_has_trait(producer_get_for_unit(unit), TRAIT_DUMMY_FRAME_BASE);
    return (Unit){.main_unit = unit,
                  .die_unit = unit,
                  .can_have_code =
                      unit->info == &debug->main && !unit_header_is_type(&unit->header)};
}

/* Split compile units are scanned with their skeletons. */
static void add_units(DebugModel *debug, DebugInfo *info)
{
    string_offsets_check(info, &info->errors);
    vec_each (dwarf_unit, &info->units) {
        const Unit unit = debug_make_unit(debug, dwarf_unit);
        if (unit_header_is_type(&dwarf_unit->header) || !info->file.is_split)
            vec_push(&debug->units, unit);
    }
}

bool debug_open_for_stream(DebugModel *debug, const Binary *binary, const UnitStream *stream)
{
    debug->budget.remaining = BUDGET_BASE;
    dwarf_file_init(&debug->main.file, binary->dwarf, VARIANT_MAIN, stream->inflater,
                    &debug->budget);
    if (!check_sections(debug, &debug->main.file, &debug->units_error) || debug->lines_error)
        return false;
    aranges_read(&debug->aranges, &debug->main.file, &debug->errors);
    return true;
}

void debug_open(DebugModel *debug, const Binary *binary, unsigned jobs)
{
    debug->budget.remaining = BUDGET_BASE;
    const char *supplement_error = nullptr;
    if (binary->supplement.state == LOOKUP_FOUND)
        open_file(debug, &debug->supplement, binary->supplement.image, VARIANT_MAIN, jobs,
                  &supplement_error);
    if (binary->supplement.state == LOOKUP_FOUND && !supplement_error)
        debug->main.supplement = &debug->supplement;
    else
        debug->main.supplement_is_missing = binary->supplement.state != LOOKUP_NOT_REFERENCED;
    open_file(debug, &debug->main, binary->dwarf, VARIANT_MAIN, jobs, &debug->units_error);

    add_units(debug, &debug->main);
    find_split_units(debug, binary, jobs);
    add_units(debug, &debug->supplement);
    vec_each (split, &debug->splits)
        add_units(debug, *split);
    if (!debug->units_error)
        aranges_read(&debug->aranges, &debug->main.file, &debug->errors);
}

static void unit_deinit(Unit *unit)
{
    if (!unit->range_owner) {
        vec_free(&unit->ranges);
        vec_free(&unit->code);
        vec_free(&unit->dead);
    }
    vec_free(&unit->subprograms);
    unit_free_scopes(unit);
    vec_free(&unit->references);
    parse_errors_deinit(&unit->errors);
}

void debug_deinit(DebugModel *debug)
{
    vec_each (unit, &debug->units)
        unit_deinit(unit);
    vec_each (table, &debug->line_tables)
        line_table_deinit(table);
    vec_each (split, &debug->splits) {
        debug_info_deinit(*split);
        free(*split);
    }
    debug_info_deinit(&debug->main);
    debug_info_deinit(&debug->supplement);
    vec_free(&debug->splits);
    vec_free(&debug->units);
    vec_free(&debug->subprograms);
    vec_free(&debug->subprogram_starts);
    vec_free(&debug->subprogram_code);
    vec_free(&debug->empty_functions);
    vec_free(&debug->line_tables);
    aranges_deinit(&debug->aranges);
    parse_errors_deinit(&debug->errors);
}
