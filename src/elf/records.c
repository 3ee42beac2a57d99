#include "elf/records.h"

#include "store.h"

#include <assert.h>
#include <limits.h>

static const SymbolTable *get_symbol_table(const Image *image, SymbolTableKind kind)
{
    return kind == TABLE_SYMTAB ? &image->store->symtab : &image->store->dynsym;
}

size_t image_count_symbols(const Image *image, SymbolTableKind kind)
{
    return get_symbol_table(image, kind)->count;
}

void image_evict_symbol_table(const Image *image, SymbolTableKind kind)
{
    const Elf_Data *records = get_symbol_table(image, kind)->records;
    if (records)
        image_evict_pages(image, (Bytes){records->d_buf, records->d_size});
}

bool image_read_symbol(const Image *image, SymbolTableKind kind, size_t index, SymbolRecord *symbol)
{
    const SymbolTable *table = get_symbol_table(image, kind);
    GElf_Sym raw;
    Elf32_Word extended_index = 0;
    if (index >= table->count || !gelf_getsymshndx(table->records, table->extended_indexes,
                                                   (int)index, &raw, &extended_index))
        return false;
    *symbol = (SymbolRecord){
        .name = string_table_get(table->names, raw.st_name),
        .value = raw.st_value,
        .size = raw.st_size,
        .is_absolute = raw.st_shndx == SHN_ABS,
        .info = raw.st_info,
        .other = raw.st_other,
    };
    const size_t section = raw.st_shndx == SHN_XINDEX     ? extended_index
                           : raw.st_shndx < SHN_LORESERVE ? raw.st_shndx
                                                          : SHN_UNDEF;
    symbol->section_index = (uint32_t)section;
    if (section != SHN_UNDEF && section < image->sections.count) {
        symbol->section = &image->sections.items[section];
        symbol->value += image->store->details[section].base;
    }
    return true;
}

bool image_read_relocation(const Image *image, size_t section, size_t index,
                           RelocationRecord *relocation)
{
    assert(section < image->sections.count);
    Elf_Data *records = image->store->details[section].records;
    const bool has_addend = image->sections.items[section].type == SHT_RELA;
    GElf_Rela raw;
    if (index > INT_MAX)
        return false;
    if (has_addend) {
        if (!gelf_getrela(records, (int)index, &raw))
            return false;
    } else {
        GElf_Rel rel;
        if (!gelf_getrel(records, (int)index, &rel))
            return false;
        raw = (GElf_Rela){rel.r_offset, rel.r_info, 0};
    }
    *relocation = (RelocationRecord){
        .offset = raw.r_offset,
        .type = (uint32_t)GELF_R_TYPE(raw.r_info),
        .symbol = (uint32_t)GELF_R_SYM(raw.r_info),
        .addend = raw.r_addend,
        .has_addend = has_addend,
    };
    if (image->arch->read_relocation_info)
        image->arch->read_relocation_info(raw.r_info, image->big_endian, &relocation->symbol,
                                          &relocation->type);
    return true;
}
