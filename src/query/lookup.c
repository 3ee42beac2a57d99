#include "query/lookup.h"

#include <errno.h>
#include <stdckdint.h>

static bool parse_hex(const char *text, uint64_t *value)
{
    const char *digits = text + (text[0] == '0' && (text[1] | 0x20) == 'x' ? 2 : 0);
    if (!*digits || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return false;
    errno = 0;
    *value = strtoull(digits, nullptr, 16);
    return errno == 0;
}

/* Requires a leading digit, which no symbol has: `add` is both valid hex and a valid symbol. */
static bool parse_unambiguous_address(const char *query, uint64_t *address)
{
    return query[0] >= '0' && query[0] <= '9' && parse_hex(query, address);
}

/* `model` is nullptr for memory that no file describes. */
static void add_result(LookupResults *results, const Model *model, Range range)
{
    LookupResult result = {.range = range, .address = range.start};
    if (model) {
        query_describe_address(&result.description, model, range.start);
        const Image *image = model->binary->image;
        const Section *section =
            image->type == ET_REL ? image_find_section_by_address(image, range.start) : nullptr;
        if (section) {
            result.address -= section->memory.start;
            result.address_section = arena_strdup(&result.description.text, section->name);
        }
    }
    vec_push(results, result);
}

static bool is_loaded(const Image *image, uint64_t address)
{
    return image_find_section_by_address(image, address) ||
           image_find_segment_by_address(image, address);
}

/* In an object file nm prints section offsets, so `address` can match in each code section. */
static void lookup_address(LookupResults *results, const Model *model, uint64_t address)
{
    const Image *image = model->binary->image;
    if (image->type != ET_REL) {
        if (is_loaded(image, address))
            add_result(results, model, range_from_size(address, 1));
        return;
    }
    vec_each (section, &image->sections)
        if (section->flags & SHF_EXECINSTR && address < range_get_size(section->memory))
            add_result(results, model, range_from_size(section->memory.start + address, 1));
}

static void lookup_name_with_offset(LookupResults *results, const Model *model, const char *query)
{
    const char *plus = strrchr(query, '+');
    uint64_t offset;
    if (!plus || !parse_hex(plus + 1, &offset))
        return;
    /* gdb and objdump write "main+12" for a decimal offset and "main+0xc" for a hex one. */
    if (!plus[1 + strspn(plus + 1, "0123456789")])
        offset = strtoull(plus + 1, nullptr, 10);

    AUTO_FREE char *name = mem_printf("%.*s", (int)(plus - query), query);
    const Image *image = model->binary->image;
    const Section *section = image_find_section(image, name);
    FunctionStarts starts = {};
    if (section && offset < range_get_size(section->memory))
        vec_push(&starts, section->memory.start);
    else
        query_find_functions(model, name, &starts);
    vec_each (start, &starts) {
        uint64_t address;
        if (!ckd_add(&address, *start, offset) && is_loaded(image, address))
            add_result(results, model, range_from_size(address, 1));
    }
    vec_free(&starts);
}

static void lookup_name(LookupResults *results, const Model *model, const char *query)
{
    FunctionStarts starts = {};
    query_find_functions(model, query, &starts);
    vec_each (start, &starts) {
        const Function *function = model_find_function(model, *start);
        add_result(results, model,
                   function ? (Range){*start, function->code.end} : range_from_size(*start, 1));
    }
    vec_free(&starts);
    if (results->count == 0)
        lookup_name_with_offset(results, model, query);
}

static void lookup_in_file(const char *query, const Model *model, LookupResults *results)
{
    uint64_t address;
    if (!parse_unambiguous_address(query, &address))
        lookup_name(results, model, query);
    if (results->count == 0 && parse_hex(query, &address))
        lookup_address(results, model, address);
}

static void lookup_in_core(const char *query, const Modules *modules, const Module *module,
                           const Model *model, LookupResults *results)
{
    uint64_t address;
    if (parse_unambiguous_address(query, &address)) {
        const ModuleMapping *mapping = modules_find_mapping(modules, address);
        if (module == (mapping ? &modules->list.items[mapping->module_index] : nullptr))
            add_result(results, model, range_from_size(address - (mapping ? mapping->bias : 0), 1));
    } else if (model) {
        lookup_name(results, model, query);
    }
}

static void move_results(LookupResults *results, LookupResults *matches, const char *query)
{
    vec_each (match, matches)
        match->query = query;
    vec_append(results, matches);
    vec_free(matches);
}

static void add_libdw_entries(const Model *model, const LookupResults *results)
{
    VEC(AddressDescription *) descriptions = {};
    vec_each (result, results)
        vec_push(&descriptions, &result->description);
    query_describe_with_libdw(descriptions.items, descriptions.count, model);
    vec_free(&descriptions);
}

void query_lookup(const char *const *queries, const Model *model, LookupResults *results)
{
    for (; *queries; queries++) {
        LookupResults matches = {};
        lookup_in_file(*queries, model, &matches);
        move_results(results, &matches, *queries);
    }
    add_libdw_entries(model, results);
}

void query_lookup_in_core(const char *const *queries, const Modules *modules, const Module *module,
                          const Model *model, LookupResults *results)
{
    for (; *queries; queries++) {
        LookupResults matches = {};
        lookup_in_core(*queries, modules, module, model, &matches);
        move_results(results, &matches, *queries);
    }
    if (model)
        add_libdw_entries(model, results);
}

bool lookup_result_matches_finding(const LookupResult *result, const Finding *finding)
{
    if (!range_is_empty(finding->code))
        return range_overlaps(finding->code, result->range);
    /* An error without a code range, such as a missing debug file, applies to its entire unit or
     * file. */
    if (finding->severity != SEVERITY_ERROR)
        return false;
    vec_each (unit, &result->description.entries[LOOKUP_TABLE_UNITS])
        if (finding->unit && unit->text && strcmp(unit->text, finding->unit) == 0)
            return true;
    return !finding->unit || result->description.entries[LOOKUP_TABLE_UNITS].count == 0;
}

void lookup_results_free(LookupResults *results)
{
    vec_each (result, results)
        address_description_deinit(&result->description);
    vec_free(results);
}
