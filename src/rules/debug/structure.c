#include "debug_checks.h"

#include "base/sort.h"
#include "dwarf/macros.h"

#include <inttypes.h>

/* Appends the file's path to errors in a split or supplementary file. */
static void emit_file_errors(Lint *lint, const ParseErrors *errors, const DebugInfo *info,
                             const Unit *unit)
{
    if (info == &lint_get_model(lint)->debug->main) {
        lint_emit_parse_errors(lint, errors, unit);
        return;
    }
    ParseErrors with_path = {};
    vec_each (error, &errors->list) {
        parse_errors_add(&with_path, error->kind, error->position, "%s (in %s)", error->message,
                         info->file.image->path)
            ->code = error->code;
    }
    parse_errors_copy_excused(&with_path, errors);
    lint_emit_parse_errors(lint, &with_path, unit);
    parse_errors_deinit(&with_path);
}

static void check_file(Lint *lint, const DebugInfo *info)
{
    emit_file_errors(lint, &info->errors, info, nullptr);
    if (info->units.count == 0)
        return;
    ParseErrors errors = {};
    macros_check(info, &errors);
    emit_file_errors(lint, &errors, info, nullptr);
    parse_errors_deinit(&errors);
}

static void excuse_unread_sections(Lint *lint, const Image *image)
{
    static const struct {
        const char *name;
        RuleId rule;
        ExcuseId excuse;
    } unread_sections[] = {
        {".apple_names", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_APPLE_NAMES},
        {".apple_types", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_APPLE_TYPES},
        {".apple_namespaces", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_APPLE_NAMESPACES},
        {".apple_objc", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_APPLE_OBJC},
        {".debug_funcnames", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_DEBUG_FUNCNAMES},
        {".debug_typenames", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_DEBUG_TYPENAMES},
        {".debug_varnames", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_DEBUG_VARNAMES},
        {".debug_weaknames", RULE_INDEX_MISMATCH, EXCUSE_UNREAD_DEBUG_WEAKNAMES},
        {".debug", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_DWARF1},
        {".debug_gdb_scripts", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_DEBUG_GDB_SCRIPTS},
        {".gnu.debuglto_.debug_info", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_LTO_DEBUG_INFO},
        {".stab", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_STAB},
        {".ctf", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_CTF},
        {".BTF", RULE_UNIT_MALFORMED, EXCUSE_UNREAD_BTF},
    };
    vec_each (section, &image->sections) {
        for (size_t i = 0; i < COUNT_OF(unread_sections); i++) {
            if (strcmp(section->name, unread_sections[i].name) == 0)
                lint_excuse(lint, unread_sections[i].rule, (Range){}, unread_sections[i].excuse);
        }
    }
}

static void check_comp_dir(Lint *lint, const Unit *unit)
{
    const DwarfUnit *header_unit = unit->main_unit;
    if (!unit->can_have_code || unit->ranges.count == 0 || header_unit->comp_dir ||
        (unit->die_unit && unit->die_unit->comp_dir) || header_unit->info->supplement_is_missing)
        return;
    /* DWARF 5 repeats the compilation directory in the line table, where tools also find it. */
    const char *name = unit_get_name(unit);
    if (header_unit->lines ? header_unit->lines->has_relative_path : name && name[0] != '/')
        lint_emit(lint,
                  &(FindingSpec){.rule = RULE_UNIT_NO_COMP_DIR,
                                 .code = unit->ranges.items[0],
                                 .section_offset = unit_get_offset(unit),
                                 .unit = unit},
                  "%s uses relative paths, but has no DW_AT_comp_dir", unit_get_label(unit));
}

static void check_split_unit(Lint *lint, const Unit *unit)
{
    if (unit->split.state != LOOKUP_MISSING && unit->split.state != LOOKUP_MISMATCH)
        return;
    const FindingSpec spec = {
        .rule = unit->split.state == LOOKUP_MISSING ? RULE_DWO_MISSING : RULE_DEBUG_FILE_MISMATCH,
        .code = unit->ranges.count ? unit->ranges.items[0] : (Range){},
        .section_offset = unit_get_offset(unit),
        .unit = unit,
    };
    lint_emit(lint, &spec, "%s", unit->split.error_message);
}

/* Skeletons without code may repeat an id: each user of a clang module has one for it. */
static void check_dwo_ids(Lint *lint, const DebugModel *debug)
{
    VEC(struct {
        uint64_t id;
        const Unit *unit;
    })
    skeletons = {};
    vec_each (unit, &debug->units)
        if (unit->main_unit->dwo_name && unit->main_unit->header.id && unit->ranges.count > 0)
            vec_push(&skeletons, {unit->main_unit->header.id, unit});
    vec_sort_by(&skeletons, id);
    for (size_t i = 1; i < skeletons.count; i++) {
        if (skeletons.items[i].id != skeletons.items[i - 1].id)
            continue;
        const Unit *unit = skeletons.items[i].unit, *other = skeletons.items[i - 1].unit;
        const FindingSpec spec = {
            .rule = RULE_DWO_DUPLICATE_ID,
            .code = unit->ranges.items[0],
            .section_offset = unit_get_offset(unit),
            .unit = unit,
            .related_locations = {{"this unit", unit->ranges.items[0], unit_get_offset(unit)},
                                  {"other unit", other->ranges.items[0], unit_get_offset(other)}}};
        lint_emit(lint, &spec, "the skeleton units of %s and %s both have dwo_id 0x%016" PRIx64,
                  other->main_unit->dwo_name, unit->main_unit->dwo_name, skeletons.items[i].id);
    }
    vec_free(&skeletons);
}

static void skip_unavailable_rules(Lint *lint, const DebugModel *debug)
{
    size_t unread_count = 0, missing_count = 0;
    vec_each (unit, &debug->units) {
        unread_count += !unit->is_scanned && unit->die_unit;
        missing_count += !unit->die_unit;
    }
    if (debug->units_error)
        lint_skip_rules(lint, NEEDS_UNITS | NEEDS_ALL_DIES, "%s", debug->units_error);
    if (debug->macros_error)
        lint_skip_rules(lint, NEEDS_MACROS, "%s", debug->macros_error);
    if (unread_count > 0)
        lint_skip_rules(lint, NEEDS_ALL_DIES, "%zu of %zu units cannot be read", unread_count,
                        debug->units.count);
    if (missing_count > 0)
        lint_skip_rules(lint, NEEDS_ALL_DIES, "the split DWARF of %zu unit%s is unavailable",
                        missing_count, missing_count == 1 ? "" : "s");
    if (debug->main.supplement_is_missing)
        lint_skip_rules(lint, NEEDS_ALL_DIES, "the dwz supplementary file is unavailable");
}

void check_structure(Lint *lint)
{
    const DebugModel *debug = lint_get_model(lint)->debug;
    lint_emit_parse_errors(lint, &debug->errors, nullptr);
    check_file(lint, &debug->main);
    check_file(lint, &debug->supplement);
    vec_each (split, &debug->splits)
        check_file(lint, *split);
    vec_each (unit, &debug->units) {
        emit_file_errors(lint, &unit->errors,
                         (unit->die_unit ? unit->die_unit : unit->main_unit)->info, unit);
        check_comp_dir(lint, unit);
        check_split_unit(lint, unit);
    }
    check_dwo_ids(lint, debug);
    skip_unavailable_rules(lint, debug);
    excuse_unread_sections(lint, debug->main.file.image);
}
