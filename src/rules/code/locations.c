/* Checks the locations of variables against the machine code. */
#include "code_checks.h"

#include "model/debug.h"

#include <inttypes.h>

static LocationRanges get_location_ranges(const Function *function)
{
    const LocationRanges *all = &function->unit->locations;
    const size_t first = vec_lower_bound(all, start, function->code.start);
    size_t end = first;
    while (end < all->count && all->items[end].start < function->code.end)
        end++;
    return first < end ? (LocationRanges){all->items + first, end - first, 0} : (LocationRanges){};
}

/* Finds the prologue_end row, where a debugger sets a function breakpoint. False if there is none.
 */
static bool find_prologue_end(const Function *function, uint64_t *address)
{
    const LineTable *lines = function->unit->lines;
    if (!lines || function->is_fragment)
        return false;
    const size_t index = vec_lower_bound(&lines->prologue_ends, address, function->code.start);
    if (index == lines->prologue_ends.count)
        return false;
    *address = lines->prologue_ends.items[index].address;
    return *address < function->code.end;
}

static FunctionLocationResults check_function_locations(const LocationCheckContext *context,
                                                        const CfiOutcome *cfi)
{
    FunctionLocationResults results = {locations_verify_registers(context),
                                       .slots = locations_verify_slots(context)};
    if (cfi->excuses_slots && results.slots.location)
        results.slots.excuse = EXCUSE_SLOT_WITH_WRONG_CFI;
    uint64_t prologue_end;
    if (find_prologue_end(context->function, &prologue_end))
        results.prologue = locations_verify_prologue(context, prologue_end);
    return results;
}

void check_locations(Lint *lint, const RegionCheck *region_check, const UnwindPlan *plan,
                     const CfiOutcome *outcomes, FunctionLocationResults **results)
{
    const Disassembly *disassembly = &region_check->disassembly;
    for (size_t i = 0; i < disassembly->region->function_count; i++) {
        const Function *function = &disassembly->region->functions[i];
        if (!function->unit)
            continue;
        const LocationCheckContext context = {lint_get_model(lint), region_check->analysis, plan,
                                              function, get_location_ranges(function)};
        if (context.locations.count == 0)
            continue;
        const FunctionLocationResults found = check_function_locations(&context, &outcomes[i]);
        if (!results[i] &&
            (found.registers.location || found.slots.location || found.prologue.location))
            results[i] = mem_alloc(1, sizeof found);
        if (results[i])
            *results[i] = found;
    }
}

static char *describe_save(const Abi *abi, const LocationCheckResult *result, const char *relation)
{
    const bool is_return = result->saved_register == abi->return_address;
    return mem_printf("is CFA%+" PRId32 ", %s the %s%s", result->cfa_offset, relation,
                      is_return ? "return address" : "caller's ",
                      is_return ? "" : abi->registers[result->saved_register].name);
}

static char *describe_error(const Model *model, const Function *function,
                            const LocationCheckResult *result)
{
    const Abi *abi = model->binary->image->arch->abi;
    uint64_t prologue_end = 0;
    switch (result->error) {
    case LOCATION_CLOBBERED:
        return mem_printf(
            "uses caller-saved %s across this call (range ends at %s)",
            abi->registers[result->location->base].name,
            layout_format_address(&model->layout, location_range_get_code(result->location).end)
                .text);
    case LOCATION_IN_SAVE_SLOT:
        return describe_save(abi, result, "which holds");
    case LOCATION_OVERLAPS_SAVE_SLOT:
        return describe_save(abi, result, "and the variable extends into the save slot of");
    case LOCATION_FRAME_BASE_UNSET:
        return mem_printf("uses frame base %s, which still has the caller's value at this call",
                          abi->registers[result->location->base].name);
    case LOCATION_BELOW_STACK:
        return mem_printf("is CFA%+" PRId32 ", which is below the stack pointer at this call",
                          result->cfa_offset);
    case LOCATION_ABOVE_FRAME:
        return mem_printf("is CFA%+" PRId32 ", which is in the caller's frame", result->cfa_offset);
    case LOCATION_STORED_AFTER_PROLOGUE:
    case LOCATION_CHECK_OK:
        break;
    }
    find_prologue_end(function, &prologue_end);
    return mem_printf("is a stack slot that is first written here, after prologue_end at %s",
                      layout_format_address(&model->layout, prologue_end).text);
}

static void report_location_error(Lint *lint, RuleId rule, const Function *function,
                                  const LocationCheckResult *result)
{
    if (!result->location)
        return;
    if (result->excuse) {
        lint_excuse(lint, rule, result->code, result->excuse);
        return;
    }
    const DieRef die = location_get_die(function, result->location);
    const char *name = unit_get_variable_info(function->unit, result->location).names.name;
    AUTO_FREE char *description = describe_error(lint_get_model(lint), function, result);
    lint_emit(lint,
              &(FindingSpec){.rule = rule,
                             .code = result->code,
                             .section_offset = dwarf_unit_get_position(die.unit, die.offset)},
              "DW_AT_location of %s%s%s %s", name ? "'" : "", name ? name : "an unnamed variable",
              name ? "'" : "", description);
}

void report_locations(Lint *lint, FunctionLocationResults **results)
{
    const Functions *functions = &lint_get_model(lint)->functions;
    for (size_t i = 0; i < functions->count; i++) {
        if (!results[i])
            continue;
        report_location_error(lint, RULE_LOCATION_CLOBBERED, &functions->items[i],
                              &results[i]->registers);
        report_location_error(lint, RULE_LOCATION_WRONG_SLOT, &functions->items[i],
                              &results[i]->slots);
        report_location_error(lint, RULE_LINE_PROLOGUE_EARLY, &functions->items[i],
                              &results[i]->prologue);
        free(results[i]);
    }
}
