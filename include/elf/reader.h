/*
 * Bounds-checked decoding of ELF headers, symbols and notes. Unlike libelf, it accepts truncated
 * tables and parts of a file, such as those in a core dump. Both classes are decoded into the
 * ELFCLASS64 structures, in host byte order.
 */
#pragma once

#include "base/cursor.h"

#include <elf.h>

typedef struct {
    Elf64_Ehdr fields;
    uint8_t address_size;
    bool big_endian;
    /* The sizes that the class requires, whatever e_ehsize, e_phentsize and e_shentsize say. */
    uint8_t file_header_size, program_header_size, section_header_size;
} ElfHeader;

/*
 * Returns false if `bytes` is shorter than `header->file_header_size`, which is always set. Does
 * not validate e_ident: an invalid class is decoded as ELFCLASS32, and an invalid byte order as
 * little-endian.
 */
[[nodiscard]] bool elf_decode_header(Bytes bytes, ElfHeader *header);
/* Whether the magic number, EI_CLASS and EI_DATA are valid. */
bool elf_has_valid_ident(const ElfHeader *header);
/* Returns false unless `bytes` starts with a complete header that has a valid e_ident. */
[[nodiscard]] bool elf_read_header(Bytes bytes, ElfHeader *header);

/* These return zeros if the entry is truncated. */
Elf64_Phdr elf_read_program_header(Cursor *cursor, uint8_t address_size);
Elf64_Sym elf_read_symbol(Cursor *cursor, uint8_t address_size);

/* If the entry is truncated, sets `cursor->error`; only the missing fields are zero. */
Elf64_Shdr elf_read_section_header(Cursor *cursor, uint8_t address_size);
/* Returns entry `index` of the table at e_shoff, or zeros if outside `file`. Ignores e_shnum. */
Elf64_Shdr elf_get_section_header(Bytes file, const ElfHeader *header, uint64_t index);

typedef struct {
    uint32_t type;
    Bytes owner;
    Bytes content;
} ElfNote;

/* Returns false at the end of the data, and at a truncated note. */
[[nodiscard]] bool elf_read_note(Cursor *cursor, uint64_t alignment, ElfNote *note);
bool elf_note_matches(const ElfNote *note, const char *owner, uint32_t type);
