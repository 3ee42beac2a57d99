/* The raw symbols of a binary. */
#pragma once

#include "input/binary.h"

typedef struct {
    uint64_t address; /* the code address: Thumb bit cleared, ppc64 descriptor dereferenced */
    uint64_t size;
    const char *name; /* lives as long as the binary */
    uint8_t type;     /* STT_* */
    uint8_t binding;  /* STB_* */
    uint8_t other;    /* st_other */
    bool is_thumb;
    /* The index of the STT_FILE symbol that a local one belongs to, or 0. */
    uint32_t file_symbol_index;
} Symbol;

typedef VEC(Symbol) Symbols;

/* The symbols at one address. */
typedef struct {
    const Symbol *items;
    size_t count;
} SymbolAliases;

typedef enum {
    SYMBOLS_NONE,
    SYMBOLS_PARTIAL, /* .dynsym, with .gnu_debugdata if there is one */
    SYMBOLS_FULL,    /* .symtab, of the binary or of its debug file */
} SymbolSource;

/* Appends every named symbol that is defined in an executable section, mapping symbols too. */
SymbolSource symbols_read(const Binary *binary, Symbols *symbols);

/* Appends every named STT_OBJECT and STT_TLS symbol that .symtab, or else .dynsym, defines. */
void symbols_read_data(const Binary *binary, Symbols *symbols);

/* Returns the name of the STT_FILE symbol that `symbol` belongs to, or null. `binary` owns it. */
const char *symbol_get_source_file(const Binary *binary, const Symbol *symbol);

/*
 * The symbol whose address the loader writes into the GOT slot at `address`; in an object file,
 * also the undefined symbol that was given this address. nullptr if there is none. Thread-safe.
 */
const char *symbols_find_import(const Binary *binary, uint64_t address);
