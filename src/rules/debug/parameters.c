/* Checks the registers of parameters and of call site parameters against the calling convention. */
#include "debug_checks.h"

#include "dwarf/call_site.h"
#include "dwarf/signature.h"
#include "toolchain/languages.h"

#include <dwarf.h>
#include <stdio.h>

/* These stand in for a DWARF register number. */
constexpr int NO_COLUMN = -1;    /* the location is absent, or is not a single register */
constexpr int STACK_COLUMN = -2; /* the convention has no register left */

typedef struct {
    Lint *lint;
    const Unit *unit;
    const DieScan *scan;
    const Abi *abi;
    size_t next_variable; /* the index of the first that follows the latest function's DIE */
} CheckContext;

/* The leading parameters of one function, at its entry. */
typedef struct {
    const Scope *function;
    uint64_t entry;
    const Variable *variables;
    unsigned count;
    int columns[MAX_SIGNATURE_PARAMETERS];
} EntryLocations;

/* The registers that one convention assigns to the leading parameters. */
typedef struct {
    const ParameterConvention *convention;
    unsigned count;
    bool is_complete; /* no other argument is passed */
    int columns[MAX_SIGNATURE_PARAMETERS];
} Assignment;

typedef struct {
    char text[32];
} RegisterText;

static RegisterText format_register(const Abi *abi, int column)
{
    RegisterText result;
    snprintf(result.text, sizeof result.text, "DWARF register %d", column);
    for (unsigned reg = 0; reg < SCRATCH_REGISTER; reg++)
        if (abi->registers[reg].name && abi->registers[reg].column == column)
            snprintf(result.text, sizeof result.text, "%s", abi->registers[reg].name);
    return result;
}

CURSOR_INLINE int get_register_column(Bytes expression)
{
    Cursor cursor = cursor_create(expression, 0, false);
    const uint8_t opcode = cursor_read_u8(&cursor);
    if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31)
        return cursor_is_done(&cursor) ? opcode - DW_OP_reg0 : NO_COLUMN;
    if (opcode != DW_OP_regx)
        return NO_COLUMN;
    const uint64_t column = cursor_read_uleb(&cursor);
    return !cursor.error && cursor_is_done(&cursor) && column <= INT16_MAX ? (int)column
                                                                           : NO_COLUMN;
}

static int find_entry_column(const DieScan *scan, const Variable *variable, uint64_t entry)
{
    for (uint32_t i = 0; i < variable->location_count; i++) {
        const VariableLocation *location = &scan->locations.items[variable->first_location + i];
        if (range_contains(location->code, entry) && !location->is_default)
            return get_register_column(location->expression);
    }
    return NO_COLUMN;
}

static int get_argument_column(const ArgumentRegisters *registers, unsigned index)
{
    return index < registers->count ? registers->columns[index] : STACK_COLUMN;
}

static bool has_column(const ArgumentRegisters *registers, int column)
{
    for (unsigned i = 0; i < registers->count; i++)
        if (registers->columns[i] == column)
            return true;
    return false;
}

static bool is_argument_column(const ParameterConvention *convention, int column)
{
    return has_column(&convention->integers, column) || has_column(&convention->floats, column);
}

/* Most functions take only integers and pointers, so they are accepted without reading a type. */
static bool has_consecutive_integer_registers(const Abi *abi, const EntryLocations *found)
{
    for (unsigned i = 0; i < found->count; i++)
        if (found->columns[i] != NO_COLUMN &&
            found->columns[i] != get_argument_column(&abi->parameters->integers, i))
            return false;
    return true;
}

static Assignment assign_registers(const ParameterConvention *convention,
                                   const Signature *signature, bool has_result_address)
{
    Assignment assignment = {.convention = convention};
    unsigned integer_count = has_result_address,
             float_count = has_result_address && convention->integer_skips_float;
    for (; assignment.count < signature->parameter_count; assignment.count++) {
        const bool is_float =
            signature->parameters[assignment.count].argument_class == ARGUMENT_FLOAT;
        if (is_float && convention->floats.count == 0)
            return assignment;
        assignment.columns[assignment.count] =
            is_float ? get_argument_column(&convention->floats, float_count)
                     : get_argument_column(&convention->integers, integer_count);
        integer_count += !is_float || convention->float_skips_integer;
        float_count += is_float || convention->integer_skips_float;
    }
    assignment.is_complete = signature->is_complete && !has_result_address;
    return assignment;
}

/* Returns the index of the parameter that `column` passes, or `expected->count`. */
static unsigned find_column_owner(const Assignment *expected, int column)
{
    unsigned index = 0;
    while (index < expected->count && expected->columns[index] != column)
        index++;
    return index;
}

static bool is_mismatch(const EntryLocations *found, const Assignment *expected, unsigned index)
{
    return found->columns[index] != NO_COLUMN && found->columns[index] != expected->columns[index];
}

/* Whether neither an assignment without code nor the prologue explains the mismatch at `index`. */
static bool is_contradiction(const EntryLocations *found, const Assignment *expected,
                             unsigned index)
{
    const int column = found->columns[index];
    const bool applies_at_entry = found->variables[index].has_location_list;
    const unsigned owner = find_column_owner(expected, column);
    if (owner == expected->count)
        return applies_at_entry &&
               (expected->is_complete || !is_argument_column(expected->convention, column));
    return is_mismatch(found, expected, owner) &&
           (applies_at_entry ||
            find_column_owner(expected, found->columns[owner]) < expected->count);
}

typedef enum {
    MATCH_WRONG,
    MATCH_EXCUSED,
    MATCH_EXACT,
} MatchQuality;

typedef struct {
    MatchQuality quality;
    unsigned index; /* of the wrong parameter */
    int expected_column;
} MatchResult;

static MatchResult match_assignment(const EntryLocations *found, const Assignment *expected)
{
    MatchResult result = {.quality = MATCH_EXACT};
    for (unsigned i = 0; i < expected->count; i++) {
        if (!is_mismatch(found, expected, i))
            continue;
        if (is_contradiction(found, expected, i))
            return (MatchResult){MATCH_WRONG, i, expected->columns[i]};
        result.quality = MATCH_EXCUSED;
    }
    return result;
}

/* The DWARF does not say whether a result is returned in memory, so the better match counts. */
static MatchResult match_convention(const ParameterConvention *convention,
                                    const EntryLocations *found, const Signature *signature)
{
    Assignment expected = assign_registers(convention, signature, false);
    const MatchResult direct = match_assignment(found, &expected);
    if (!signature->may_return_in_memory || convention->has_result_register)
        return direct;
    expected = assign_registers(convention, signature, true);
    const MatchResult displaced = match_assignment(found, &expected);
    return displaced.quality > direct.quality ||
                   (displaced.quality == direct.quality && displaced.index > direct.index)
               ? displaced
               : direct;
}

/* LLVM changes the signature of a local function in place; gcc makes a clone, such as f.isra.0. */
static bool may_have_private_convention(const CheckContext *check, const EntryLocations *found)
{
    const DwarfUnit *unit = check->unit->die_unit;
    const Symbol *symbol = layout_find_symbol(&lint_get_model(check->lint)->layout, found->entry);
    return !symbol || strchr(symbol->name, '.') ||
           (symbol->binding == STB_LOCAL && !unit_renames_changed_functions(unit)) ||
           function_read_linkage((DieRef){unit, found->function->die}).has_custom_convention;
}

static void emit_wrong_register(const CheckContext *check, const EntryLocations *found,
                                MatchResult result)
{
    const DwarfUnit *unit = check->unit->die_unit;
    const uint64_t die = unit->header.offset + found->variables[result.index].unit_offset;
    const char *name = die_get_names((DieRef){unit, die}).name;
    const FindingSpec spec = {.rule = RULE_LOCATION_WRONG_REGISTER,
                              .code = range_from_size(found->entry, 1),
                              .section_offset = dwarf_unit_get_position(unit, die),
                              .unit = check->unit};
    const bool is_on_stack = result.expected_column == STACK_COLUMN;
    lint_emit(check->lint, &spec,
              "DW_AT_location of parameter %u, '%s', is %s at the entry, but the calling "
              "convention passes it %s%s",
              result.index + 1, name ? name : "",
              format_register(check->abi, found->columns[result.index]).text,
              is_on_stack ? "on the stack" : "in ",
              is_on_stack ? "" : format_register(check->abi, result.expected_column).text);
}

[[gnu::noinline]] static void check_against_signature(const CheckContext *check,
                                                      const EntryLocations *found)
{
    const DwarfUnit *unit = check->unit->die_unit;
    Signature signature =
        signature_read((DieRef){unit, found->function->die}, check->abi->word_size);
    for (unsigned i = 0; i < signature.parameter_count; i++) {
        if (i == found->count ||
            signature.parameters[i].die != unit->header.offset + found->variables[i].unit_offset) {
            signature.parameter_count = i;
            signature.is_complete = false;
        }
    }
    const ParameterConvention *convention = check->abi->parameters;
    const MatchResult result = match_convention(convention, found, &signature);
    if (result.quality == MATCH_EXACT ||
        (convention->alternative &&
         match_convention(convention->alternative, found, &signature).quality == MATCH_EXACT))
        return;
    const Range entry = range_from_size(found->entry, 1);
    if (may_have_private_convention(check, found))
        lint_excuse(check->lint, RULE_LOCATION_WRONG_REGISTER, entry,
                    EXCUSE_PRIVATE_CALLING_CONVENTION);
    else if (result.quality == MATCH_EXCUSED)
        lint_excuse(check->lint, RULE_LOCATION_WRONG_REGISTER, entry,
                    EXCUSE_PARAMETER_MAY_BE_REASSIGNED);
    else
        emit_wrong_register(check, found, result);
}

static void check_function(CheckContext *check, const LiveScopes *live, uint32_t scope_index)
{
    const DieScan *scan = check->scan;
    const LiveScope *scope = &live->list.items[scope_index];
    const Range entry_range = scan->ranges.items[scope->raw->first_range];
    if (scope->has_dead_range || range_is_empty(entry_range))
        return;
    const uint64_t unit_offset = scope->raw->die - check->unit->die_unit->header.offset;
    size_t first = check->next_variable;
    for (size_t end = scan->variables.count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (scan->variables.items[middle].unit_offset < unit_offset)
            first = middle + 1;
        else
            end = middle;
    }
    check->next_variable = first;
    if (first == scan->variables.count)
        return;
    EntryLocations found;
    found.function = scope->raw;
    found.entry = entry_range.start;
    found.variables = &scan->variables.items[first];
    for (found.count = 0;
         found.count < MAX_SIGNATURE_PARAMETERS && first + found.count < scan->variables.count;
         found.count++) {
        const Variable *variable = &found.variables[found.count];
        if (variable->scope != scope_index || !variable->is_parameter)
            break;
        found.columns[found.count] = find_entry_column(scan, variable, found.entry);
    }
    if (!has_consecutive_integer_registers(check->abi, &found))
        check_against_signature(check, &found);
}

[[gnu::cold]] static void report_call_site_register(const CheckContext *check, const Scope *site,
                                                    uint64_t die, int column, bool is_duplicate)
{
    const DwarfUnit *unit = check->unit->die_unit;
    const Range call = range_from_size(site->return_address - 1, 1);
    const FunctionLinkage callee = function_read_linkage(
        die_resolve_reference(unit, call_site_read((DieRef){unit, site->die}).origin));
    if (!is_duplicate && (callee.has_custom_convention ||
                          (!callee.is_external && !unit_renames_changed_functions(unit)))) {
        lint_excuse(check->lint, RULE_CALL_SITE_MISMATCH, call, EXCUSE_PRIVATE_CALLING_CONVENTION);
        return;
    }
    const FindingSpec spec = {.rule = RULE_CALL_SITE_MISMATCH,
                              .code = call,
                              .section_offset = dwarf_unit_get_position(unit, die),
                              .unit = check->unit};
    lint_emit(check->lint, &spec, "DW_AT_location of a call site parameter is %s, which %s",
              format_register(check->abi, column).text,
              is_duplicate ? "another parameter of the call has too"
                           : "passes no argument in the calling convention");
}

static void check_call_site(const CheckContext *check, const Scope *site)
{
    const ParameterConvention *convention = check->abi->parameters;
    const DwarfUnit *unit = check->unit->die_unit;
    uint64_t die = call_site_read((DieRef){unit, site->die}).first_child;
    if (die == 0)
        return;
    Cursor cursor = dwarf_unit_open_cursor(unit, die);
    uint32_t used_columns = 0;
    for (Bytes location; call_site_next_parameter(unit, &cursor, &location);
         die = cursor_get_offset(&cursor)) {
        const int column = get_register_column(location);
        if (column == NO_COLUMN || column >= convention->general_column_count)
            continue;
        const bool is_duplicate = used_columns >> column & 1;
        if (is_duplicate || !(has_column(&convention->integers, column) ||
                              convention->hidden_columns >> column & 1)) {
            report_call_site_register(check, site, die, column, is_duplicate);
            return;
        }
        used_columns |= 1U << column;
    }
}

void check_parameters(Lint *lint, const Unit *unit, const LiveScopes *live)
{
    CheckContext check = {lint, unit, live->scan, lint_get_model(lint)->binary->image->arch->abi,
                          0};
    if (!check.abi || !check.abi->parameters || !source_uses_c_convention(unit->die_unit))
        return;
    if (live->list.count == 0)
        return;
    const Scope *const scopes = live->scan->scopes.items, *const end = scopes + live->list.count;
    for (const Scope *scope = scopes; scope < end; scope++)
        if (scope->tag == DW_TAG_subprogram && live->list.items[scope - scopes].range_count > 0)
            check_function(&check, live, (uint32_t)(scope - scopes));
    if (!lint_is_rule_enabled(lint, RULE_CALL_SITE_MISMATCH))
        return;
    vec_each (scope, &live->list) {
        const uint16_t tag = scope->raw->tag;
        if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) && !scope->has_dead_range &&
            scope->raw->is_readable)
            check_call_site(&check, scope->raw);
    }
}
