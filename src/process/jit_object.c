/* Patches the objects of JIT compilers so that they can be read as linked files. */
#include "jit.h"

#include "elf/reader.h"

static void store_uint(uint8_t *data, uint64_t value, size_t size, bool big_endian)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        data[big_endian ? size - 1 - i : i] = (uint8_t)value;
}

static Elf64_Shdr get_section_header(Bytes file, const ElfHeader *header, uint64_t index)
{
    return index < header->fields.e_shnum ? elf_get_section_header(file, header, index)
                                          : (Elf64_Shdr){};
}

/* Small JIT compilers write such objects themselves, and gdb reads them as they are. */
void jit_prepare_object(uint8_t *data, size_t size)
{
    const Bytes file = {data, size};
    ElfHeader header;
    if (!elf_read_header(file, &header) || header.fields.e_type != ET_REL)
        return;
    Elf64_Shdr symbols = {};
    bool has_addresses = false;
    for (unsigned i = 0; i < header.fields.e_shnum; i++) {
        const Elf64_Shdr section = get_section_header(file, &header, i);
        if (section.sh_type == SHT_RELA || section.sh_type == SHT_REL)
            return;
        if (section.sh_type == SHT_SYMTAB)
            symbols = section;
        has_addresses |= section.sh_addr != 0;
    }
    if (!has_addresses)
        return;
    store_uint(data + offsetof(Elf64_Ehdr, e_type), ET_EXEC, sizeof(Elf64_Half), header.big_endian);
    const size_t value_offset =
        header.address_size == 8 ? offsetof(Elf64_Sym, st_value) : offsetof(Elf32_Sym, st_value);
    Cursor cursor = cursor_create(file, symbols.sh_offset, header.big_endian);
    for (Cursor table = cursor_read_slice(&cursor, symbols.sh_size); !cursor_is_done(&table);) {
        const uint64_t offset = cursor_get_offset(&table) + value_offset;
        const Elf64_Sym symbol = elf_read_symbol(&table, header.address_size);
        const uint64_t base = get_section_header(file, &header, symbol.st_shndx).sh_addr;
        if (!table.error)
            store_uint(data + offset, base + symbol.st_value, header.address_size,
                       header.big_endian);
    }
}
