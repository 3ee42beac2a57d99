/* Edits the headers and the bytes of a linked ELF file in memory, for either class and byte order.
 */
#pragma once

#include "repair/tables.h"

#include <gelf.h>

#define NO_SECTION_HEADERS_REASON                                                                  \
    "it has no section headers, through which debuggers find the tables"

/*
 * `bytes` starts as the part of the file that is loaded, which keeps its file offsets. New segments
 * are appended to it. elf_editor_append_tail then appends the rest of the file, which may move.
 */
typedef struct {
    GElf_Ehdr header;
    VEC(GElf_Phdr) segments;
    VEC(GElf_Shdr) sections;
    ByteBuffer section_names;
    ByteBuffer bytes;
    Bytes original;
    Range tail;                    /* the offsets in `original` of the non-allocated sections */
    size_t original_section_count; /* later sections are never in `tail` */
} ElfEditor;

/* Returns nullptr, or why `file` cannot be rewritten. Call elf_editor_deinit in both cases. `file`
 * must outlive the editor. */
[[nodiscard]] const char *elf_editor_init(ElfEditor *editor, Bytes file);
void elf_editor_deinit(ElfEditor *editor);

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) / alignment * alignment;
}

static inline uint64_t elf_editor_get_word_size(const ElfEditor *editor)
{
    return editor->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

/* These return the first match, or nullptr. Adding an entry invalidates the result. */
GElf_Shdr *elf_editor_find_section(const ElfEditor *editor, const char *name);
GElf_Phdr *elf_editor_find_segment(const ElfEditor *editor, uint32_t type);

void elf_editor_rename_section(ElfEditor *editor, GElf_Shdr *section, const char *name);
/* Appends a section header, so that no section index changes. */
GElf_Shdr *elf_editor_add_section(ElfEditor *editor, const char *name, GElf_Shdr section);
void elf_editor_insert_segment(ElfEditor *editor, size_t index, GElf_Phdr segment);

/* Whether the loaded part has only zeros or the old header tables at `offsets`, and no section.
 */
bool elf_editor_is_range_unused(const ElfEditor *editor, Range offsets);

/* Copies `size` bytes to `offset`. The file is extended with zeros as needed. */
void elf_editor_write_bytes(ElfEditor *editor, uint64_t offset, const void *data, size_t size);
/* Writes at the next multiple of `alignment` after the end of the file, and returns that offset. */
uint64_t elf_editor_append_bytes(ElfEditor *editor, const ByteBuffer *data, uint64_t alignment);

/* Call once, after the last loaded byte is written and before any other is appended. */
void elf_editor_append_tail(ElfEditor *editor);
/* Writes the section names and all headers. Returns nullptr or an error message. */
[[nodiscard]] const char *elf_editor_write_headers(ElfEditor *editor);
