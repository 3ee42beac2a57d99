#include "input/symbols.h"

#include "base/sort.h"
#include "binary_store.h"
#include "elf/records.h"

/* Returns 0 if `address` is not mapped. */
static uint64_t read_pointer(const Image *image, uint64_t address)
{
    Cursor cursor = cursor_create(image_get_bytes(image, address), 0, image->big_endian);
    return cursor_read_uint(&cursor, image->address_size);
}

/* Under some ABIs a function's symbol names a descriptor, which points to the code. */
static const Section *find_descriptor_section(const Image *image)
{
    const char *name = image->arch->descriptor_section;
    return name ? image_find_section(image, name) : nullptr;
}

static void follow_descriptor(const Image *code, SymbolRecord *record)
{
    record->value = read_pointer(code, record->value);
    record->section = image_find_section_by_address(code, record->value);
}

static void append_table(const Binary *binary, const Image *image, SymbolTableKind table,
                         Symbols *symbols)
{
    const Section *descriptors = find_descriptor_section(image);
    const SymbolLowBit low_bit = image->arch->symbol_low_bit;
    SymbolRecord record;
    uint32_t file_symbol_index = 0;
    for (size_t i = 1; image_read_symbol(image, table, i, &record); i++) {
        const uint8_t type = ELF64_ST_TYPE(record.info);
        if (type == STT_FILE)
            file_symbol_index = *record.name ? (uint32_t)i : 0;
        const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
        if (is_function && descriptors && record.section == descriptors)
            follow_descriptor(binary->image, &record);
        if (!record.section || !(record.section->flags & SHF_EXECINSTR) ||
            !(record.section->flags & SHF_ALLOC) || type == STT_SECTION || !*record.name)
            continue;
        const bool has_mode_bit = low_bit != LOW_BIT_IS_ADDRESS && is_function && record.value & 1;
        vec_push(symbols,
                 (Symbol){.address = record.value - has_mode_bit,
                          .size = record.size,
                          .name = record.name,
                          .type = type,
                          .binding = ELF64_ST_BIND(record.info),
                          .other = record.other,
                          .is_thumb = has_mode_bit && low_bit == LOW_BIT_MARKS_THUMB,
                          .file_symbol_index =
                              ELF64_ST_BIND(record.info) == STB_LOCAL ? file_symbol_index : 0});
    }
    /* gold lists the symbols that it made local after those of the last file, with no STT_FILE
     * between. */
    if (image_find_section(image, ".note.gnu.gold-version"))
        vec_each (symbol, symbols)
            symbol->file_symbol_index =
                symbol->file_symbol_index == file_symbol_index ? 0 : symbol->file_symbol_index;
    image_evict_symbol_table(image, table);
}

/* Prefers the debug file: `strip --discard-all` leaves a partial .symtab in the binary. */
static const Image *get_symtab_image(const Binary *binary)
{
    const Image *debug = binary->debug_file.image;
    return debug && image_count_symbols(debug, TABLE_SYMTAB) > 0 ? debug : binary->image;
}

const char *symbol_get_source_file(const Binary *binary, const Symbol *symbol)
{
    SymbolRecord record;
    if (!symbol->file_symbol_index || !image_read_symbol(get_symtab_image(binary), TABLE_SYMTAB,
                                                         symbol->file_symbol_index, &record))
        return nullptr;
    return record.name;
}

SymbolSource symbols_read(const Binary *binary, Symbols *symbols)
{
    const Image *image = get_symtab_image(binary);
    if (image_count_symbols(image, TABLE_SYMTAB) > 0) {
        append_table(binary, image, TABLE_SYMTAB, symbols);
        /* A debug file alone lacks the bytes of the descriptors. */
        return !binary->has_code && find_descriptor_section(image) ? SYMBOLS_PARTIAL : SYMBOLS_FULL;
    }
    const Image *mini_debug = binary->store->mini_debug;
    append_table(binary, binary->image, TABLE_DYNSYM, symbols);
    if (mini_debug)
        append_table(binary, mini_debug, TABLE_SYMTAB, symbols);
    return image_count_symbols(binary->image, TABLE_DYNSYM) > 0 || mini_debug ? SYMBOLS_PARTIAL
                                                                              : SYMBOLS_NONE;
}

void symbols_read_data(const Binary *binary, Symbols *symbols)
{
    const Image *image = get_symtab_image(binary);
    const SymbolTableKind table =
        image_count_symbols(image, TABLE_SYMTAB) > 0 ? TABLE_SYMTAB : TABLE_DYNSYM;
    SymbolRecord record;
    for (size_t i = 1; image_read_symbol(image, table, i, &record); i++) {
        const uint8_t type = ELF64_ST_TYPE(record.info);
        if ((type == STT_OBJECT || type == STT_TLS) && record.section && *record.name)
            vec_push(symbols, {record.value, record.size, record.name, type,
                               .binding = ELF64_ST_BIND(record.info)});
    }
    image_evict_symbol_table(image, table);
}

static void read_imports(const Image *image, struct BinaryStore *store)
{
    for (size_t section = 0; section < image->sections.count; section++) {
        const uint32_t type = image->sections.items[section].type;
        if (type != SHT_REL && type != SHT_RELA)
            continue;
        RelocationRecord relocation;
        SymbolRecord symbol;
        for (size_t i = 0; image_read_relocation(image, section, i, &relocation); i++)
            if (relocation.symbol != 0 && relocation.addend == 0 &&
                image_read_symbol(image, TABLE_DYNSYM, relocation.symbol, &symbol) && *symbol.name)
                vec_push(&store->imports, (Import){relocation.offset, symbol.name});
        image_evict_pages(image, image->sections.items[section].bytes);
    }
    vec_sort_by(&store->imports, slot);
}

const char *symbols_find_import(const Binary *binary, uint64_t address)
{
    const Image *image = binary->image;
    if (image->type == ET_REL) {
        /* A pointer in data, such as DW.ref.__gxx_personality_v0, serves as a slot too. */
        const Section *section = image_find_section_by_address(image, address);
        if (section && section->flags & SHF_EXECINSTR)
            return nullptr;
        return object_find_import(image, section ? read_pointer(image, address) : address);
    }
    struct BinaryStore *store = binary->store;
    if (!atomic_load_explicit(&store->has_imports, memory_order_acquire)) {
        pthread_mutex_lock(&store->lock);
        if (!store->has_imports)
            read_imports(image, store);
        store->has_imports = true;
        pthread_mutex_unlock(&store->lock);
    }
    const size_t end_index = vec_upper_bound(&store->imports, slot, address);
    const Import *import = end_index > 0 ? &store->imports.items[end_index - 1] : nullptr;
    return import && import->slot == address ? import->name : nullptr;
}
