#include "elf/reader.h"

#include <stdckdint.h>

bool elf_decode_header(Bytes bytes, ElfHeader *header)
{
    const bool is_64_bit = bytes.size > EI_CLASS && bytes.data[EI_CLASS] == ELFCLASS64;
    *header = (ElfHeader){
        .address_size = is_64_bit ? 8 : 4,
        .big_endian = bytes.size > EI_DATA && bytes.data[EI_DATA] == ELFDATA2MSB,
        .file_header_size = is_64_bit ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr),
        .program_header_size = is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr),
        .section_header_size = is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr),
    };
    Cursor cursor = cursor_create(bytes, 0, header->big_endian);
    Elf64_Ehdr *fields = &header->fields;
    cursor_copy_bytes(&cursor, fields->e_ident, EI_NIDENT);
    fields->e_type = cursor_read_u16(&cursor);
    fields->e_machine = cursor_read_u16(&cursor);
    fields->e_version = cursor_read_u32(&cursor);
    fields->e_entry = cursor_read_uint(&cursor, header->address_size);
    fields->e_phoff = cursor_read_uint(&cursor, header->address_size);
    fields->e_shoff = cursor_read_uint(&cursor, header->address_size);
    fields->e_flags = cursor_read_u32(&cursor);
    fields->e_ehsize = cursor_read_u16(&cursor);
    fields->e_phentsize = cursor_read_u16(&cursor);
    fields->e_phnum = cursor_read_u16(&cursor);
    fields->e_shentsize = cursor_read_u16(&cursor);
    fields->e_shnum = cursor_read_u16(&cursor);
    fields->e_shstrndx = cursor_read_u16(&cursor);
    return !cursor.error;
}

bool elf_has_valid_ident(const ElfHeader *header)
{
    const uint8_t *ident = header->fields.e_ident;
    return memcmp(ident, ELFMAG, SELFMAG) == 0 &&
           (ident[EI_CLASS] == ELFCLASS32 || ident[EI_CLASS] == ELFCLASS64) &&
           (ident[EI_DATA] == ELFDATA2LSB || ident[EI_DATA] == ELFDATA2MSB);
}

bool elf_read_header(Bytes bytes, ElfHeader *header)
{
    return elf_decode_header(bytes, header) && elf_has_valid_ident(header);
}

Elf64_Phdr elf_read_program_header(Cursor *cursor, uint8_t address_size)
{
    Elf64_Phdr header = {.p_type = cursor_read_u32(cursor)};
    if (address_size == 8)
        header.p_flags = cursor_read_u32(cursor);
    header.p_offset = cursor_read_uint(cursor, address_size);
    header.p_vaddr = cursor_read_uint(cursor, address_size);
    header.p_paddr = cursor_read_uint(cursor, address_size);
    header.p_filesz = cursor_read_uint(cursor, address_size);
    header.p_memsz = cursor_read_uint(cursor, address_size);
    if (address_size == 4)
        header.p_flags = cursor_read_u32(cursor);
    header.p_align = cursor_read_uint(cursor, address_size);
    return cursor->error ? (Elf64_Phdr){} : header;
}

Elf64_Shdr elf_read_section_header(Cursor *cursor, uint8_t address_size)
{
    Elf64_Shdr header;
    header.sh_name = cursor_read_u32(cursor);
    header.sh_type = cursor_read_u32(cursor);
    header.sh_flags = cursor_read_uint(cursor, address_size);
    header.sh_addr = cursor_read_uint(cursor, address_size);
    header.sh_offset = cursor_read_uint(cursor, address_size);
    header.sh_size = cursor_read_uint(cursor, address_size);
    header.sh_link = cursor_read_u32(cursor);
    header.sh_info = cursor_read_u32(cursor);
    header.sh_addralign = cursor_read_uint(cursor, address_size);
    header.sh_entsize = cursor_read_uint(cursor, address_size);
    return header;
}

Elf64_Shdr elf_get_section_header(Bytes file, const ElfHeader *header, uint64_t index)
{
    uint64_t offset;
    if (ckd_mul(&offset, index, header->section_header_size) ||
        ckd_add(&offset, offset, header->fields.e_shoff))
        return (Elf64_Shdr){};
    Cursor cursor = cursor_create(file, offset, header->big_endian);
    const Elf64_Shdr section = elf_read_section_header(&cursor, header->address_size);
    return cursor.error ? (Elf64_Shdr){} : section;
}

Elf64_Sym elf_read_symbol(Cursor *cursor, uint8_t address_size)
{
    Elf64_Sym symbol = {.st_name = cursor_read_u32(cursor)};
    if (address_size == 4) {
        symbol.st_value = cursor_read_u32(cursor);
        symbol.st_size = cursor_read_u32(cursor);
    }
    symbol.st_info = cursor_read_u8(cursor);
    symbol.st_other = cursor_read_u8(cursor);
    symbol.st_shndx = cursor_read_u16(cursor);
    if (address_size == 8) {
        symbol.st_value = cursor_read_u64(cursor);
        symbol.st_size = cursor_read_u64(cursor);
    }
    return cursor->error ? (Elf64_Sym){} : symbol;
}

static void skip_padding(Cursor *cursor, uint64_t alignment)
{
    const uint64_t padding = -cursor_get_offset(cursor) % alignment;
    cursor_skip(cursor,
                padding < cursor_get_remaining(cursor) ? padding : cursor_get_remaining(cursor));
}

bool elf_read_note(Cursor *cursor, uint64_t alignment, ElfNote *note)
{
    alignment = alignment == 8 ? 8 : 4;
    const uint32_t owner_size = cursor_read_u32(cursor);
    const uint32_t content_size = cursor_read_u32(cursor);
    note->type = cursor_read_u32(cursor);
    note->owner = cursor_read_bytes(cursor, owner_size);
    skip_padding(cursor, alignment);
    note->content = cursor_read_bytes(cursor, content_size);
    skip_padding(cursor, alignment);
    return !cursor->error;
}

bool elf_note_matches(const ElfNote *note, const char *owner, uint32_t type)
{
    return note->type == type && note->owner.size == strlen(owner) + 1 &&
           memcmp(note->owner.data, owner, note->owner.size) == 0;
}
