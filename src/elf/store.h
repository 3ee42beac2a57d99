/* The private state of an Image, shared by the files of this layer. */
#pragma once

#include "elf/file.h"

#include <gelf.h>
#include <pthread.h>

/* Per-section data that is not in the public Section. */
typedef struct {
    uint32_t link, info;
    uint64_t size, alignment;
    uint64_t base;             /* in an object file, what its symbols are relative to */
    uint32_t relocations;      /* in an object file, the first section that relocates it; or 0 */
    uint32_t next_relocations; /* the next section that relocates the same one; or 0 */
    Elf_Data *records;         /* of a symbol or relocation table */
} SectionDetail;

/* Addresses that belong to the section or segment at `index`. */
typedef struct {
    uint64_t start, end;
    size_t index;
} Span;

typedef VEC(Span) Spans;

typedef struct {
    pthread_mutex_t lock;
    bool is_loaded;
    DebugSection section;
    VEC(uint32_t) input_sections; /* the sections of this name */
    uint64_t size;                /* total decompressed size of `input_sections` */
    uint64_t stored_size;
    bool needs_copy;
    uint8_t *buffer;
    char *error_message;
} DebugSectionEntry;

typedef struct {
    size_t count;
    Elf_Data *records;
    Elf_Data *extended_indexes; /* SHT_SYMTAB_SHNDX, or nullptr */
    Bytes names;
} SymbolTable;

struct ImageStore {
    FileBuffer *buffer;
    Bytes bytes; /* the ELF file: the whole buffer, or an archive member */
    Elf *elf;    /* not thread-safe, so not used once the image is open */
    SectionDetail *details;
    Spans section_spans, segment_spans; /* sorted and disjoint */
    SymbolTable symtab, dynsym;
    DebugSectionEntry debug[2][DEBUG_SECTION_COUNT];
    VEC(void *) owned; /* freed with the image */
};

/* These build the indexes for lookups by address. */
void image_index_sections(Image *image);
void image_index_segments(Image *image);

/* Like image_get_bytes, but ignores sections. */
Bytes image_get_segment_bytes(const Image *image, uint64_t address);

/* Returns the bytes of `section` up to and including its last NUL. */
Bytes image_get_string_table(const Image *image, size_t section);

/* Returns "" if `offset` is outside `table`. */
static inline const char *string_table_get(Bytes table, uint64_t offset)
{
    return offset < table.size ? (const char *)table.data + offset : "";
}

/* Finds the DWARF sections, without reading them yet. */
void debug_slots_init(Image *image);
void debug_slots_deinit(Image *image);
