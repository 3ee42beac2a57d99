/* A binary's code ranges and symbols: everything that is known without DWARF. */
#pragma once

#include "input/symbols.h"

typedef struct {
    const Binary *binary;
    Ranges code;           /* executable memory, as a set */
    Ranges empty_sections; /* the addresses of an object's empty code sections */
    SymbolSource symbol_source;
    Symbols functions;     /* by address; the preferred alias at each address comes first */
    Symbols other_symbols; /* labels, data and mapping symbols in executable sections, by address */
} Layout;

void layout_init(Layout *layout, const Binary *binary);
void layout_deinit(Layout *layout);

/* Whether a function's `range` describes code that the linker retained. Linkers relocate discarded
 * code to address 0, so if firmware also has code there, the symbols decide. */
bool layout_is_live(const Layout *layout, Range range);

/* Free Pascal bounds a unit by labels in empty sections, which the linker puts around its code. */
Range layout_resolve_empty_sections(const Layout *layout, Range range);

/* Whether a range that starts in executable memory also ends there. */
bool layout_contains_end(const Layout *layout, Range range);

/* Bounds linear searches among the symbols or DIEs at one address, which may be queried often. */
constexpr int MAX_ALIAS_CANDIDATES = 64;

/* The function symbols that start exactly at `address`. */
SymbolAliases layout_find_aliases(const Layout *layout, uint64_t address);

/* The preferred function symbol that starts at `address`, else a label there; or nullptr. */
const Symbol *layout_find_symbol(const Layout *layout, uint64_t address);

/* The nearest function symbol at or below the address, if its size reaches it; or nullptr. */
const Symbol *layout_find_enclosing_function(const Layout *layout, uint64_t address);

/* Decided by the last mapping symbol at or before `address`, else by bit 0 of e_entry. */
bool layout_is_thumb(const Layout *layout, uint64_t address);

typedef struct {
    char text[160];
} AddressText;

/* An address for a message: "0x1139", or ".text.main+0x9" in an object file. */
AddressText layout_format_address(const Layout *layout, uint64_t address);

typedef struct {
    char text[2 * sizeof(AddressText) + 2];
} RangeText;

/* "START..END". In an object file, an end outside all sections is relative to the start's section.
 */
RangeText layout_format_range(const Layout *layout, Range range);
