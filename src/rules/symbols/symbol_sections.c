/* Checks the section index of each symbol against the section headers. */
#include "../debug/debug_checks.h"

#include "elf/records.h"

#include <inttypes.h>

static bool is_function(const SymbolRecord *symbol)
{
    return ELF64_ST_TYPE(symbol->info) == STT_FUNC || ELF64_ST_TYPE(symbol->info) == STT_GNU_IFUNC;
}

/* Linkers attach markers such as _end and __ehdr_start to a nearby section, but give no size. */
static bool has_bad_section(const SymbolRecord *symbol)
{
    const Section *section = symbol->section;
    if (!section)
        return symbol->section_index != SHN_UNDEF;
    if (symbol->size == 0)
        return false;
    if (ELF64_ST_TYPE(symbol->info) == STT_TLS)
        return !(section->flags & SHF_TLS);
    if (!(section->flags & SHF_ALLOC))
        return is_function(symbol) && !(section->flags & SHF_EXECINSTR);
    return (is_function(symbol) || ELF64_ST_TYPE(symbol->info) == STT_OBJECT) &&
           !range_contains(section->memory, symbol->value);
}

static char *describe_bad_section(const Image *image, const SymbolRecord *symbol)
{
    if (!symbol->section)
        return mem_printf("the file has %zu sections", image->sections.count);
    if (ELF64_ST_TYPE(symbol->info) == STT_TLS)
        return mem_printf("%s is not thread-local", symbol->section->name);
    const Section *actual = image_find_section_by_address(image, symbol->value);
    return mem_printf("its address 0x%" PRIx64 " is in %s, not in %s", symbol->value,
                      actual ? actual->name : "no section", symbol->section->name);
}

static void check_table(Lint *lint, const Image *image, SymbolTableKind table, Ranges *code)
{
    SymbolRecord symbol, example = {};
    size_t bad_count = 0;
    for (size_t i = 1; image_read_symbol(image, table, i, &symbol); i++) {
        if (!has_bad_section(&symbol))
            continue;
        if (bad_count++ == 0 || (is_function(&symbol) && !is_function(&example)))
            example = symbol;
        if (is_function(&symbol))
            vec_push(code, range_from_size(symbol.value, symbol.size));
    }
    image_evict_symbol_table(image, table);
    if (bad_count == 0)
        return;
    const char *name = table == TABLE_SYMTAB ? ".symtab" : ".dynsym";
    AUTO_FREE char *description = describe_bad_section(image, &example);
    lint_emit(lint,
              &(FindingSpec){.rule = RULE_SYMBOL_BAD_SECTION,
                             .section_offset = {name, NO_OFFSET},
                             .related_symbol = *example.name ? example.name : "an unnamed symbol"},
              RELATED_SYMBOL_PLACEHOLDER " has st_shndx %" PRIu32
                                         ", but %s (%zu symbol%s in %s%s with a wrong section)",
              example.section_index, description, bad_count, bad_count == 1 ? "" : "s", name,
              image == lint_get_model(lint)->binary->image ? "" : " of the debug file");
}

Ranges check_symbol_sections(Lint *lint)
{
    const Binary *binary = lint_get_model(lint)->binary;
    Ranges code = {};
    if (!lint_is_rule_enabled(lint, RULE_SYMBOL_BAD_SECTION))
        return code;
    check_table(lint, binary->image, TABLE_SYMTAB, &code);
    check_table(lint, binary->image, TABLE_DYNSYM, &code);
    if (binary->debug_file.image)
        check_table(lint, binary->debug_file.image, TABLE_SYMTAB, &code);
    ranges_normalize(&code);
    return code;
}
