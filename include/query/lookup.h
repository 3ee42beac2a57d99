/* --at: resolves a query to addresses, and looks each up in all tables. */
#pragma once

#include "findings/finding.h"
#include "process/modules.h"
#include "query/describe.h"

/* Plain data that outlives the model. */
typedef struct {
    const char *query; /* the item of `queries` that matched; not copied */
    Range range;       /* in model addresses: one byte, or the named function */
    uint64_t address;  /* this and the next as in a Finding */
    const char *address_section;
    AddressDescription description;
} LookupResult;

typedef VEC(LookupResult) LookupResults;

/* Fills the empty `results` with each address that one of the null-terminated `queries` matches. A
 * query is an address as nm prints it, or a symbol or a section with an optional +OFFSET. */
void query_lookup(const char *const *queries, const Model *model, LookupResults *results);

/* Like query_lookup for one module of a core, with addresses in the process's address space.
 * `module` is null for memory outside all modules, and `model` is null if no file could be read. */
void query_lookup_in_core(const char *const *queries, const Modules *modules, const Module *module,
                          const Model *model, LookupResults *results);

/* Whether `finding`, which must be from the same file, applies to `result`. */
bool lookup_result_matches_finding(const LookupResult *result, const Finding *finding);

void lookup_results_free(LookupResults *results);
