/* Describes one address by its entries in each table. */
#pragma once

#include "base/location.h"
#include "model/model.h"

typedef enum {
    LOOKUP_TABLE_SYMBOLS,
    LOOKUP_TABLE_ARANGES,
    LOOKUP_TABLE_UNITS,
    LOOKUP_TABLE_DIES,
    LOOKUP_TABLE_VARIABLES,
    LOOKUP_TABLE_LINES,
    LOOKUP_TABLE_UNWIND,
    LOOKUP_TABLE_LIBDW, /* not a table: libdw's lookup results */
    LOOKUP_TABLE_COUNT,
} LookupTable;

typedef struct {
    const char *text; /* such as a demangled name, a unit's name, or "a.c:12" */
    const char *code; /* what the entry covers, such as "0x1139..0x1150"; or nullptr */
    SectionOffset at; /* the location of the entry */
} LookupEntry;

/* Plain data that outlives the model. A table that does not cover the address has no entries. */
typedef struct {
    VEC(LookupEntry) entries[LOOKUP_TABLE_COUNT];
    uint64_t address; /* in the model */
    Arena text;
} AddressDescription;

/* Overwrites `description`; free it with address_description_deinit. `address` is a model address.
 */
void query_describe_address(AddressDescription *description, const Model *model, uint64_t address);
/* Adds the entries of LOOKUP_TABLE_LIBDW. One call serves many addresses, since it starts a
 * process. */
void query_describe_with_libdw(AddressDescription *const *descriptions, size_t count,
                               const Model *model);
void address_description_deinit(AddressDescription *description);

typedef VEC(uint64_t) FunctionStarts;

/*
 * Appends the start of each function that has this name: a symbol, with or without its version, a
 * demangled symbol, with or without its parameters, or the name in a DIE.
 */
void query_find_functions(const Model *model, const char *name, FunctionStarts *addresses);
