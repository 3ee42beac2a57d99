#include "model/layout.h"

#include "base/sort.h"
#include "toolchain/routines.h"

#include <inttypes.h>
#include <stdio.h>

constexpr uint64_t MAX_PADDING = 15;

static void find_code_sections(Ranges *code, const Image *image)
{
    vec_each (section, &image->sections) {
        if (section->flags & SHF_EXECINSTR)
            vec_push(code, section->memory);
    }
}

static void find_code_segments(Ranges *code, const Image *image)
{
    vec_each (segment, &image->segments) {
        if (segment->type == PT_LOAD && segment->flags & PF_X)
            vec_push(code, segment->memory);
    }
}

static void find_empty_sections(Layout *layout)
{
    vec_each (section, &layout->code) {
        if (range_is_empty(*section))
            vec_push(&layout->empty_sections, range_from_size(section->start, 1));
    }
    ranges_normalize(&layout->empty_sections);
}

/* Prefers symbols that have a size, then global ones, then fewer leading underscores. */
static bool is_preferred_name(const Symbol *a, const Symbol *b)
{
    if ((a->size > 0) != (b->size > 0))
        return a->size > 0;
    if ((a->binding == STB_LOCAL) != (b->binding == STB_LOCAL))
        return b->binding == STB_LOCAL;
    const size_t a_prefix = strspn(a->name, "_"), b_prefix = strspn(b->name, "_");
    return a_prefix != b_prefix ? a_prefix < b_prefix : strcmp(a->name, b->name) < 0;
}

static void move_preferred_aliases_first(Symbols *symbols)
{
    Symbol *first = nullptr;
    vec_each (symbol, symbols) {
        if (!first || first->address != symbol->address) {
            first = symbol;
        } else if (is_preferred_name(symbol, first)) {
            const Symbol better = *symbol;
            *symbol = *first;
            *first = better;
        }
    }
}

/* Such as $d or $x.12, which mark the type of the following bytes and are not names. */
static bool is_mapping_symbol(const Symbol *symbol)
{
    return symbol->type == STT_NOTYPE && symbol->name[0] == '$';
}

/* Compilers give each fragment a size, so this symbol does not name the code that follows it. */
static bool is_empty_fragment(const Symbol *symbol)
{
    return symbol->type == STT_FUNC && symbol->size == 0 && routine_is_fragment(symbol->name);
}

void layout_init(Layout *layout, const Binary *binary)
{
    *layout = (Layout){.binary = binary};
    find_code_sections(&layout->code, binary->image);
    if (layout->code.count == 0 && binary->dwarf)
        find_code_sections(&layout->code, binary->dwarf);
    if (layout->code.count == 0)
        find_code_segments(&layout->code, binary->image);
    if (binary->image->type == ET_REL)
        find_empty_sections(layout);
    ranges_normalize(&layout->code);

    layout->symbol_source = symbols_read(binary, &layout->functions);
    size_t retained_count = 0;
    vec_each (symbol, &layout->functions) {
        if (is_empty_fragment(symbol))
            continue;
        if (routine_has_role(symbol->name, ROLE_MARKER))
            symbol->type = STT_OBJECT;
        if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC)
            layout->functions.items[retained_count++] = *symbol;
        else
            vec_push(&layout->other_symbols, *symbol);
    }
    layout->functions.count = retained_count;
    vec_sort_by(&layout->functions, address);
    vec_sort_by(&layout->other_symbols, address);
    move_preferred_aliases_first(&layout->functions);
}

void layout_deinit(Layout *layout)
{
    vec_free(&layout->code);
    vec_free(&layout->empty_sections);
    vec_free(&layout->functions);
    vec_free(&layout->other_symbols);
}

static SymbolAliases find_symbols(const Symbols *symbols, uint64_t address)
{
    const size_t first = vec_lower_bound(symbols, address, address);
    if (first == symbols->count || symbols->items[first].address != address)
        return (SymbolAliases){};
    const bool is_single =
        first + 1 == symbols->count || symbols->items[first + 1].address != address;
    const size_t end = is_single ? first + 1 : vec_upper_bound(symbols, address, address);
    return (SymbolAliases){symbols->items + first, end - first};
}

SymbolAliases layout_find_aliases(const Layout *layout, uint64_t address)
{
    return find_symbols(&layout->functions, address);
}

const Symbol *layout_find_symbol(const Layout *layout, uint64_t address)
{
    const SymbolAliases functions = layout_find_aliases(layout, address);
    if (functions.count > 0)
        return functions.items;
    const SymbolAliases others = find_symbols(&layout->other_symbols, address);
    const Symbol *label = nullptr;
    for (size_t i = 0; i < others.count && i < MAX_ALIAS_CANDIDATES; i++) {
        const Symbol *other = &others.items[i];
        if (other->type == STT_OBJECT || (is_mapping_symbol(other) && other->name[1] == 'd'))
            return nullptr;
        if (!is_mapping_symbol(other) && (!label || is_preferred_name(other, label)))
            label = other;
    }
    return label;
}

const Symbol *layout_find_enclosing_function(const Layout *layout, uint64_t address)
{
    const size_t next = vec_upper_bound(&layout->functions, address, address);
    if (next == 0)
        return nullptr;
    const Symbols *functions = &layout->functions;
    const Symbol *symbol =
        &functions->items[vec_lower_bound(functions, address, functions->items[next - 1].address)];
    return address == symbol->address || address - symbol->address < symbol->size ? symbol
                                                                                  : nullptr;
}

bool layout_is_thumb(const Layout *layout, uint64_t address)
{
    const Image *image = layout->binary->image;
    if (!image->arch->decode_thumb)
        return false;
    const size_t after = vec_upper_bound(&layout->other_symbols, address, address);
    for (size_t distance = 1; distance <= after && distance <= MAX_ALIAS_CANDIDATES; distance++) {
        const Symbol *symbol = &layout->other_symbols.items[after - distance];
        if (is_mapping_symbol(symbol) && symbol->name[1] != 'd')
            return symbol->name[1] == 't';
    }
    return image->entry & 1;
}

static bool has_symbol_after(const Symbols *symbols, uint64_t address)
{
    const size_t next = vec_lower_bound(symbols, address, address);
    return next < symbols->count && symbols->items[next].address - address <= MAX_PADDING;
}

static bool is_function_at_zero(const Layout *layout, uint64_t end)
{
    if (layout->symbol_source != SYMBOLS_FULL)
        return true;
    const Symbol *symbol = layout_find_symbol(layout, 0);
    if (!symbol || symbol->size > 0)
        return symbol && symbol->size == end;
    const size_t next = vec_upper_bound(&layout->functions, address, 0);
    if (next < layout->functions.count && layout->functions.items[next].address < end)
        return false;
    return has_symbol_after(&layout->functions, end) ||
           has_symbol_after(&layout->other_symbols, end) || end == layout->code.items[0].end;
}

bool layout_is_live(const Layout *layout, Range range)
{
    return ranges_find(&layout->code, range.start) &&
           (range.start != 0 || is_function_at_zero(layout, range.end));
}

Range layout_resolve_empty_sections(const Layout *layout, Range range)
{
    const Ranges inside = ranges_get_overlapping(&layout->code, range);
    if (inside.count > 0 && ranges_find(&layout->empty_sections, range.start))
        range.start = inside.items[0].start;
    if (inside.count > 0 && ranges_find(&layout->empty_sections, range.end))
        range.end = vec_last(&inside)->end;
    return range;
}

bool layout_contains_end(const Layout *layout, Range range)
{
    return ranges_find(&layout->code, range.end - 1) != nullptr;
}

/* In an object file, the section relative to which `address` is printed; else nullptr. */
static const Section *find_base_section(const Layout *layout, uint64_t address)
{
    const Image *image = layout->binary->image;
    if (image->type != ET_REL)
        return nullptr;
    const Section *section = image_find_section_by_address(image, address);
    return section ? section : image_find_section_by_address(image, address - 1);
}

static AddressText format_address(const Section *section, uint64_t address)
{
    AddressText text;
    if (!section)
        snprintf(text.text, sizeof text.text, "0x%" PRIx64, address);
    else if (address < section->memory.start)
        snprintf(text.text, sizeof text.text, "%.130s-0x%" PRIx64, section->name,
                 section->memory.start - address);
    else
        snprintf(text.text, sizeof text.text, "%.130s+0x%" PRIx64, section->name,
                 address - section->memory.start);
    return text;
}

AddressText layout_format_address(const Layout *layout, uint64_t address)
{
    return format_address(find_base_section(layout, address), address);
}

RangeText layout_format_range(const Layout *layout, Range range)
{
    const Section *first = find_base_section(layout, range.start);
    const Section *last = find_base_section(layout, range.end);
    /* An end that overruns into a data section is printed relative to the start's section. */
    if (!last || (first && !(last->flags & SHF_EXECINSTR)))
        last = first;
    RangeText text;
    snprintf(text.text, sizeof text.text, "%s..%s", format_address(first, range.start).text,
             format_address(last, range.end).text);
    return text;
}
