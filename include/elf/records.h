/* The entries of symbol and relocation tables. Thread-safe. */
#pragma once

#include "elf/image.h"

constexpr uint32_t SECTION_TYPE_CREL = 0x40000014; /* LLVM's compact relocations */

typedef enum {
    TABLE_SYMTAB,
    TABLE_DYNSYM,
} SymbolTableKind;

typedef struct {
    const char *name; /* lives as long as the image; "" if it has none */
    uint64_t value;   /* in an object file, with the address of its section added */
    uint64_t size;
    const Section *section; /* nullptr if it is undefined, common or absolute */
    uint32_t section_index; /* SHN_UNDEF for those too; else it may be out of range */
    bool is_absolute;
    uint8_t info, other;
} SymbolRecord;

typedef struct {
    uint64_t offset;
    uint32_t type;
    uint32_t symbol;
    int64_t addend;
    bool has_addend;
} RelocationRecord;

/* Returns 0 if `image` has no such table. */
size_t image_count_symbols(const Image *image, SymbolTableKind kind);
/* Returns false if `index` is out of range. */
bool image_read_symbol(const Image *image, SymbolTableKind kind, size_t index,
                       SymbolRecord *symbol);
/* Like image_evict_pages, for a symbol table. */
void image_evict_symbol_table(const Image *image, SymbolTableKind kind);

/* `section` is the index of an SHT_REL or SHT_RELA section. Returns false if `index` is out of
 * range. */
bool image_read_relocation(const Image *image, size_t section, size_t index,
                           RelocationRecord *relocation);

/* The synthetic address of the GOT of an object file. */
uint64_t object_get_got_address(void);

/* In an object file, returns the name of the symbol whose synthetic address (if undefined) or GOT
 * slot is `address`; or null. */
const char *object_find_import(const Image *image, uint64_t address);
