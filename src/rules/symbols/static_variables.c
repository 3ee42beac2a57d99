/* Checks the location and size of each static variable against its symbol. */
#include "../debug/debug_checks.h"

#include "dwarf/type.h"

#include <inttypes.h>

typedef struct {
    const Unit *unit;
    const StaticVariable *variable;
} UnitVariable;

typedef struct {
    uint64_t hash;
    const Symbol *symbol;
} HashedSymbol;

typedef struct {
    UnitVariable entry;
    size_t symbol_index;
} OversizedVariable;

typedef struct {
    Lint *lint;
    const Image *image;
    Symbols symbols;  /* by address */
    Bitmap described; /* the indexes of the symbols that have a variable at their address */
    Bitmap defined;   /* those whose variable has exactly their size */
    VEC(OversizedVariable) oversized;
    VEC(UnitVariable) unmatched; /* the variables without a symbol at their address */
} StaticCheck;

static const char *get_symbol_name(const StaticVariable *variable)
{
    return variable->names.linkage_name ? variable->names.linkage_name : variable->names.name;
}

static FindingSpec make_spec(UnitVariable entry)
{
    return (FindingSpec){.rule = RULE_LOCATION_WRONG_ADDRESS,
                         .section_offset =
                             dwarf_unit_get_position(entry.unit->die_unit, entry.variable->die),
                         .unit = entry.unit};
}

/* A symbol may be larger than its type: it includes a flexible array member, or a red zone. */
static void check_size(StaticCheck *check, UnitVariable entry, const Symbol *symbol)
{
    const uint64_t size = entry.variable->size;
    const size_t symbol_index = (size_t)(symbol - check->symbols.items);
    if (size == symbol->size)
        bitmap_add(&check->defined, symbol_index);
    else if (size != UNKNOWN_SIZE && symbol->size > 0 && size > symbol->size)
        vec_push(&check->oversized, {entry, symbol_index});
}

/* The DIE of a weak definition has the address of the one that overrides it, which has its own. */
static void report_oversized_variables(const StaticCheck *check)
{
    vec_each (oversized, &check->oversized) {
        if (bitmap_has(&check->defined, oversized->symbol_index))
            continue;
        const StaticVariable *variable = oversized->entry.variable;
        const FindingSpec spec = make_spec(oversized->entry);
        lint_emit(check->lint, &spec,
                  "the type of '%s' has %" PRIu64 " bytes, but its symbol has st_size %" PRIu64,
                  get_symbol_name(variable), variable->size,
                  check->symbols.items[oversized->symbol_index].size);
    }
}

/* Compilers decorate the names of local statics, so the symbol need only contain the name. */
static void match_by_address(StaticCheck *check, UnitVariable entry)
{
    const StaticVariable *variable = entry.variable;
    const Symbols *symbols = &check->symbols;
    const size_t first = vec_lower_bound(symbols, address, variable->address);
    const Symbol *largest = nullptr;
    size_t i = first;
    for (; i < symbols->count && i - first < MAX_ALIAS_CANDIDATES &&
           symbols->items[i].address == variable->address;
         i++) {
        const Symbol *symbol = &symbols->items[i];
        if ((symbol->type == STT_TLS) != variable->is_thread_local ||
            !strstr(symbol->name, get_symbol_name(variable)))
            continue;
        bitmap_add(&check->described, i);
        largest = !largest || symbol->size > largest->size ? symbol : largest;
    }
    if (i - first == MAX_ALIAS_CANDIDATES)
        return;
    if (largest)
        check_size(check, entry, largest);
    else
        vec_push(&check->unmatched, entry);
}

/* The name of a symbol's variable. A local static is `count.0` with gcc, and `main.count` with
 * clang. */
static Bytes get_variable_name(const Symbol *symbol)
{
    const char *start = symbol->name, *end = start + strlen(start);
    for (const char *dot; symbol->binding == STB_LOCAL && (dot = strchr(start, '.'));
         start = dot + 1) {
        if (dot[1] >= '0' && dot[1] <= '9') {
            end = dot;
            break;
        }
    }
    return (Bytes){(const uint8_t *)start, (size_t)(end - start)};
}

/* A word at a time, as mangled names are long. */
static uint64_t hash_name(Bytes name)
{
    Cursor cursor = cursor_create(name, 0, false);
    uint64_t hash = name.size;
    while (!cursor_is_done(&cursor)) {
        hash ^=
            cursor_get_remaining(&cursor) >= 8 ? cursor_read_u64(&cursor) : cursor_read_u8(&cursor);
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    }
    return hash;
}

/* Linkers relocate a discarded variable to 0, to 0 plus its offset in its section, or to -1 or -2.
 */
static bool may_be_discarded(const StaticCheck *check, const StaticVariable *variable)
{
    if (variable->address == 0 ||
        variable->address >= get_address_mask(check->image->address_size) - 1)
        return true;
    if (variable->is_thread_local)
        return false;
    const Section *section = image_find_section_by_address(check->image, variable->address);
    return image_find_section(check->image, ".note.gnu.gold-version") &&
           !(section && section->flags & SHF_WRITE);
}

static void report_mismatch(const StaticCheck *check, UnitVariable entry, const Symbol *symbol)
{
    const StaticVariable *variable = entry.variable;
    const FindingSpec spec = make_spec(entry);
    const Layout *layout = &lint_get_model(check->lint)->layout;
    const bool is_tls_symbol = symbol->type == STT_TLS;
    if (is_tls_symbol != variable->is_thread_local)
        lint_emit(check->lint, &spec,
                  "DW_AT_location of '%s' %s DW_OP_form_tls_address, but its symbol is %s",
                  get_symbol_name(variable), is_tls_symbol ? "has no" : "has",
                  is_tls_symbol ? "STT_TLS" : "STT_OBJECT");
    /* In an object file, an offset in thread-local storage is not known yet. */
    else if (!is_tls_symbol || check->image->type != ET_REL)
        lint_emit(check->lint, &spec, "DW_AT_location of '%s' is %s%s, but its symbol is at %s",
                  get_symbol_name(variable), is_tls_symbol ? "TLS offset " : "",
                  layout_format_address(layout, variable->address).text,
                  layout_format_address(layout, symbol->address).text);
}

/* Another symbol at the address may be the variable's, under an assembler name or merged with it.
 */
static bool has_undescribed_symbol(const StaticCheck *check, const StaticVariable *variable)
{
    const size_t index = vec_lower_bound(&check->symbols, address, variable->address);
    return index < check->symbols.count &&
           check->symbols.items[index].address == variable->address &&
           !bitmap_has(&check->described, index);
}

/* Several units may have a static of one name, so only symbols without a variable are candidates.
 */
static void match_by_name(const StaticCheck *check)
{
    VEC(HashedSymbol) names = {};
    for (size_t i = 0; i < check->symbols.count; i++) {
        const Symbol *symbol = &check->symbols.items[i];
        if (!bitmap_has(&check->described, i))
            vec_push(&names, {hash_name(get_variable_name(symbol)), symbol});
    }
    vec_sort_by(&names, hash);
    vec_each (entry, &check->unmatched) {
        const char *name = get_symbol_name(entry->variable);
        const size_t length = strlen(name);
        const uint64_t hash = hash_name((Bytes){(const uint8_t *)name, length});
        const size_t index = vec_lower_bound(&names, hash, hash);
        const Symbol *symbol = index < names.count ? names.items[index].symbol : nullptr;
        if (symbol && get_variable_name(symbol).size == length &&
            memcmp(get_variable_name(symbol).data, name, length) == 0 &&
            !may_be_discarded(check, entry->variable) &&
            (symbol->binding != STB_LOCAL || !has_undescribed_symbol(check, entry->variable)))
            report_mismatch(check, *entry, symbol);
    }
    vec_free(&names);
}

void check_static_variables(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    size_t variable_count = 0;
    vec_each (unit, &model->debug->units)
        variable_count += unit->static_variables.count;
    if (variable_count == 0 || !lint_is_rule_enabled(lint, RULE_LOCATION_WRONG_ADDRESS))
        return;
    StaticCheck check = {lint, .image = model->binary->image};
    symbols_read_data(model->binary, &check.symbols);
    vec_sort_by(&check.symbols, address);
    check.described = bitmap_new(check.symbols.count);
    check.defined = bitmap_new(check.symbols.count);
    vec_each (unit, &model->debug->units) {
        vec_each (variable, &unit->static_variables)
            match_by_address(&check, (UnitVariable){unit, variable});
    }
    report_oversized_variables(&check);
    bool has_candidate = false;
    vec_each (entry, &check.unmatched)
        has_candidate |= entry->variable->address != 0;
    if (has_candidate)
        match_by_name(&check);
    vec_free(&check.symbols);
    vec_free(&check.unmatched);
    vec_free(&check.oversized);
    bitmap_free(&check.described);
    bitmap_free(&check.defined);
}
