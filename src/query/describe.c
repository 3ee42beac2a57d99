#include "query/describe.h"

#include "arch/arch.h"
#include "base/demangle.h"
#include "dwarf/cfi.h"
#include "dwarf/names.h"
#include "exidx_text.h"
#include "model/debug.h"
#include "model/source.h"
#include "model/unwind_tables.h"
#include "query/libdw.h"
#include "query/variables.h"

#include <dwarf.h>
#include <inttypes.h>

typedef struct {
    AddressDescription *description;
    const Model *model;
    uint64_t address;
} DescribeContext;

PRINTF(4, 5)
static void add_entry(const DescribeContext *context, LookupTable table, LocatedRange located,
                      const char *format, ...)
{
    Arena *arena = &context->description->text;
    const Layout *layout = &context->model->layout;
    va_list args;
    va_start(args, format);
    const LookupEntry entry = {
        .text = arena_vprintf(arena, format, args),
        .code = table == LOOKUP_TABLE_LIBDW
                    ? nullptr
                    : arena_printf(arena, "%s..%s",
                                   layout_format_address(layout, located.code.start).text,
                                   layout_format_address(layout, located.code.end).text),
        .at = {arena_strdup(arena, located.at.section),
               located.at.section ? located.at.offset : NO_OFFSET},
    };
    va_end(args);
    vec_push(&context->description->entries[table], entry);
}

static void describe_symbols(const DescribeContext *context)
{
    const Function *function = model_find_function(context->model, context->address);
    vec_each (symbol, &context->model->layout.functions) {
        const Range code = range_from_size(symbol->address, symbol->size);
        if (!range_contains(code, context->address) && !(function && function->symbol == symbol))
            continue;
        AUTO_FREE char *name = demangle_symbol(symbol->name);
        add_entry(context, LOOKUP_TABLE_SYMBOLS, (LocatedRange){.code = code}, "%s+0x%" PRIx64,
                  name, context->address - symbol->address);
    }
}

static void describe_aranges(const DescribeContext *context, const DebugModel *debug)
{
    vec_each (set, &debug->aranges.sets) {
        const Unit *unit = debug_find_unit(debug, set->unit_offset);
        for (size_t i = 0; i < set->tuple_count; i++) {
            const ArangeTuple *tuple = &debug->aranges.tuples.items[set->first_tuple + i];
            if (!range_contains(tuple->code, context->address))
                continue;
            const bool is_dead =
                unit && !unit_span_is_live(unit, &context->model->layout, tuple->code);
            add_entry(context, LOOKUP_TABLE_ARANGES,
                      (LocatedRange){tuple->code, dwarf_get_position(&debug->main.file,
                                                                     DEBUG_ARANGES, tuple->offset)},
                      "%s%s", unit ? unit_get_label(unit) : "no unit",
                      is_dead ? " (discarded code)" : "");
        }
    }
}

static void describe_units(const DescribeContext *context, const DebugModel *debug)
{
    vec_each (unit, &debug->units) {
        const Range *live = ranges_find(&unit->code, context->address);
        const Range *range = live ? live : ranges_find(&unit->dead, context->address);
        if (range)
            add_entry(context, LOOKUP_TABLE_UNITS, (LocatedRange){*range, unit_get_offset(unit)},
                      "%s%s", unit_get_label(unit), live ? "" : " (discarded code)");
    }
}

/* The range of `scope` that contains `address`, or an empty range. */
static Range find_enclosing_range(const DieScan *scan, const Scope *scope, uint64_t address)
{
    for (uint32_t i = 0; i < scope->range_count; i++)
        if (range_contains(scan->ranges.items[scope->first_range + i], address))
            return scan->ranges.items[scope->first_range + i];
    return (Range){};
}

static void add_variables(const DescribeContext *context, const DwarfUnit *unit,
                          const DieScan *scan)
{
    const Abi *abi = context->model->binary->image->arch->abi;
    AUTO_FREE Range *enclosing = mem_alloc(scan->scopes.count, sizeof *enclosing);
    for (size_t i = 0; i < scan->scopes.count; i++)
        enclosing[i] = find_enclosing_range(scan, &scan->scopes.items[i], context->address);
    vec_each (variable, &scan->variables) {
        if (range_is_empty(enclosing[variable->scope]))
            continue;
        const VariableDescription variable_text = variable_describe(
            unit, abi, scan, variable, enclosing[variable->scope], context->address);
        add_entry(context, LOOKUP_TABLE_VARIABLES,
                  (LocatedRange){
                      variable_text.code,
                      dwarf_unit_get_position(unit, unit->header.offset + variable->unit_offset)},
                  "%s", variable_text.text);
        free(variable_text.text);
    }
}

static void add_scope(const DescribeContext *context, const Unit *unit, const DieScan *scan,
                      const Scope *scope)
{
    const LocatedRange located = {find_enclosing_range(scan, scope, context->address),
                                  dwarf_unit_get_position(unit->die_unit, scope->die)};
    if (range_is_empty(located.code))
        return;
    const DieNames names = die_get_names((DieRef){unit->die_unit, scope->die});
    const char *symbol = names.linkage_name ? names.linkage_name : names.name;
    if (tag_get_category(scope->tag) != TAGS_FUNCTION) {
        add_entry(context, LOOKUP_TABLE_DIES, located, "a lexical block");
        return;
    }
    AUTO_FREE char *name = demangle_symbol(symbol ? symbol : "an unnamed function");
    if (scope->tag == DW_TAG_inlined_subroutine)
        add_entry(context, LOOKUP_TABLE_DIES, located, "%s, inlined at line %" PRIu32, name,
                  scope->call_line);
    else
        add_entry(context, LOOKUP_TABLE_DIES, located, "%s", name);
}

static void describe_dies(const DescribeContext *context, const DebugModel *debug)
{
    DieScan scan = {};
    vec_each (entry, &debug->subprograms) {
        const SubprogramRange *subprogram = *entry;
        if (!range_contains(subprogram->code, context->address))
            continue;
        die_scan_subtree(&scan, (DieRef){subprogram->unit->die_unit, subprogram->die});
        vec_each (scope, &scan.scopes)
            add_scope(context, subprogram->unit, &scan, scope);
        add_variables(context, subprogram->unit->die_unit, &scan);
    }
    die_scan_deinit(&scan);
}

static void add_row(const DescribeContext *context, const LineTable *table,
                    const LocatedRange *located)
{
    LineProgram program;
    LineSequence sequence = {};
    LineFiles files = {};
    line_program_init(&program, table->header);
    line_program_seek(&program, located->at.offset);
    line_program_next_sequence(&program, &sequence);
    line_header_read_files(table->header, &files);

    const size_t next = vec_upper_bound(&sequence.rows, address, context->address);
    if (next > 0 && next < sequence.rows.count) {
        const LineRow *row = &sequence.rows.items[next - 1];
        AUTO_FREE char *path =
            row->file < files.count && files.items[row->file].name
                ? line_file_build_path(&files.items[row->file], table->header->unit->comp_dir)
                : mem_printf("(invalid file index %u)", row->file);
        add_entry(context, LOOKUP_TABLE_LINES,
                  (LocatedRange){{row->address, row[1].address}, located->at}, "%s:%" PRId32, path,
                  row->line);
    }
    vec_free(&files);
    vec_free(&sequence.rows);
}

static void describe_lines(const DescribeContext *context, const DebugModel *debug)
{
    vec_each (table, &debug->line_tables) {
        vec_each (sequence, &table->sequences) {
            if (range_contains(sequence->code, context->address))
                add_row(context, table, sequence);
        }
    }
}

static void add_cfa(const DescribeContext *context, LookupTable table, LocatedRange located,
                    CfiRule cfa)
{
    const Arch *arch = context->model->binary->image->arch;
    for (size_t i = 0; arch->abi && i < COUNT_OF(arch->abi->registers); i++) {
        const RegisterInfo *register_info = &arch->abi->registers[i];
        if (register_info->name && register_info->column == cfa.reg) {
            add_entry(context, table, located, "CFA = %s%+" PRId64, register_info->name,
                      cfa.offset);
            return;
        }
    }
    add_entry(context, table, located, "CFA = r%" PRIu32 "%+" PRId64, cfa.reg, cfa.offset);
}

static void add_fde(const DescribeContext *context, const Fde *fde)
{
    CfiReader reader = {};
    cfi_start_fde(&reader, fde);
    const CfiRow *row = cfi_seek_row(&reader, context->address);
    const LocatedRange located = {fde->code, fde_get_position(fde)};
    if (!row)
        add_entry(context, LOOKUP_TABLE_UNWIND, located, "its CFI cannot be read");
    else if (cfi_get_rule(row, fde->cie->return_column).kind == CFI_UNDEFINED)
        add_entry(context, LOOKUP_TABLE_UNWIND, located, "the outermost frame");
    else if (row->cfa.kind == CFI_REGISTER)
        add_cfa(context, LOOKUP_TABLE_UNWIND, located, row->cfa);
    else
        add_entry(context, LOOKUP_TABLE_UNWIND, located,
                  row->cfa.kind == CFI_UNSET ? "no rule for the CFA" : "CFA from an expression");
    cfi_deinit(&reader);
}

static void add_sframe(const DescribeContext *context, const SframeEntry *entry)
{
    const LocatedRange located = {entry->code,
                                  {entry->sframe->section.name, entry->function->offset}};
    const SframeRow *row =
        sframe_find_row(&entry->sframe->table, entry->function, context->address);
    if (!row)
        add_entry(context, LOOKUP_TABLE_UNWIND, located, "no row");
    else if (row->is_outermost)
        add_entry(context, LOOKUP_TABLE_UNWIND, located, "the outermost frame");
    else if (row->cfa.is_in_memory)
        add_entry(context, LOOKUP_TABLE_UNWIND, located, "CFA from memory");
    else
        add_cfa(context, LOOKUP_TABLE_UNWIND, located,
                (CfiRule){.reg = row->cfa.column, .offset = row->cfa.offset});
}

static void describe_unwind(const DescribeContext *context)
{
    const Unwind *unwind = context->model->unwind;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        vec_each (fde, unwind_get_fdes(unwind, kind)) {
            if (range_contains(fde->code, context->address))
                add_fde(context, fde);
        }
    }
    const SframeEntry *sframe_entry = unwind_find_next_sframe(unwind, context->address);
    if (sframe_entry && range_contains(sframe_entry->code, context->address))
        add_sframe(context, sframe_entry);
    const ExidxEntry *entry = unwind_find_exidx_entry(unwind, context->address);
    const Function *function = model_find_function(context->model, context->address);
    if (entry && function) {
        AUTO_FREE char *text = exidx_format_entry(entry);
        add_entry(context, LOOKUP_TABLE_UNWIND,
                  (LocatedRange){{entry->start, function->code.end}, entry->position}, "%s", text);
    }
}

static void add_libdw_result(const DescribeContext *context, const LibdwLookup *result)
{
    const DebugModel *debug = context->model->debug;
    const Unit *unit =
        debug && result->has_unit ? debug_find_unit(debug, result->unit_offset) : nullptr;
    const LocatedRange no_range = {};
    if (result->has_unit)
        add_entry(context, LOOKUP_TABLE_LIBDW,
                  (LocatedRange){.at = {".debug_info", result->unit_offset}}, "unit %s",
                  unit ? unit_get_label(unit) : "that cannot be read");
    else
        add_entry(context, LOOKUP_TABLE_LIBDW, no_range, "no unit");
    if (result->has_line)
        add_entry(context, LOOKUP_TABLE_LIBDW, no_range, "%s:%" PRIu32, result->file, result->line);
    else
        add_entry(context, LOOKUP_TABLE_LIBDW, no_range, "no line");
    if (result->cfa.kind == CFI_REGISTER)
        add_cfa(context, LOOKUP_TABLE_LIBDW, no_range, result->cfa);
    else
        add_entry(context, LOOKUP_TABLE_LIBDW, no_range,
                  result->cfa.kind == CFI_UNSET ? "no CFA rule" : "CFA from an expression");
}

void query_describe_with_libdw(AddressDescription *const *descriptions, size_t count,
                               const Model *model)
{
    LibdwLookups lookups = {};
    for (size_t i = 0; i < count; i++)
        vec_push(&lookups, {.address = descriptions[i]->address});
    const bool is_object = model->binary->image->type == ET_REL;
    const LibdwStatus status =
        is_object ? (LibdwStatus){} : libdw_lookup_addresses(model->binary, &lookups);
    for (size_t i = 0; i < count; i++) {
        const DescribeContext context = {descriptions[i], model, descriptions[i]->address};
        if (i < status.completed_count)
            add_libdw_result(&context, &lookups.items[i]);
        else if (is_object || status.error)
            add_entry(&context, LOOKUP_TABLE_LIBDW, (LocatedRange){}, "skipped: %s",
                      is_object ? "an object file is not linked yet" : strerror(status.error));
        else
            add_entry(&context, LOOKUP_TABLE_LIBDW, (LocatedRange){}, "crashed or timed out");
    }
    vec_free(&lookups);
}

void query_describe_address(AddressDescription *description, const Model *model, uint64_t address)
{
    *description = (AddressDescription){.address = address};
    const DescribeContext context = {description, model, address};
    describe_symbols(&context);
    if (model->debug) {
        describe_aranges(&context, model->debug);
        describe_units(&context, model->debug);
        describe_dies(&context, model->debug);
        describe_lines(&context, model->debug);
    }
    describe_unwind(&context);
}

void address_description_deinit(AddressDescription *description)
{
    for (LookupTable table = 0; table < LOOKUP_TABLE_COUNT; table++)
        vec_free(&description->entries[table]);
    arena_deinit(&description->text);
}

static bool matches_name(const char *symbol, const char *name, const char *terminators)
{
    const size_t length = strlen(name);
    return symbol && strncmp(symbol, name, length) == 0 && strchr(terminators, symbol[length]);
}

static bool function_matches_name(const Model *model, const Function *function, const char *name,
                                  bool demangled)
{
    const SymbolAliases aliases = layout_find_aliases(&model->layout, function->code.start);
    for (size_t i = 0; i < aliases.count; i++) {
        AUTO_FREE char *demangled_name =
            demangled ? demangle_symbol(aliases.items[i].name) : nullptr;
        if (demangled ? matches_name(demangled_name, name, "(@")
                      : matches_name(aliases.items[i].name, name, "@"))
            return true;
    }
    if (!demangled)
        return function->symbol && strcmp(function->symbol->name, name) == 0;
    const DieNames names =
        function->unit ? debug_get_subprogram(model->debug, function)->names : (DieNames){};
    return matches_name(names.name, name, "") || matches_name(names.linkage_name, name, "");
}

void query_find_functions(const Model *model, const char *name, FunctionStarts *addresses)
{
    const size_t initial_count = addresses->count;
    /* Demangling is slow, and an exact symbol match takes precedence. */
    for (int demangled = 0; demangled <= 1 && addresses->count == initial_count; demangled++) {
        vec_each (function, &model->functions) {
            if (function_matches_name(model, function, name, demangled))
                vec_push(addresses, function->code.start);
        }
    }
}
