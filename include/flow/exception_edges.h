/* Where the run-time unwinder resumes a region when a callee throws. */
#pragma once

#include "base/sort.h"
#include "dwarf/lsda.h"

/* From `address` on, the unwinder pops `size` bytes before it enters a landing pad. */
typedef struct {
    uint64_t address;
    int32_t size; /* DW_CFA_GNU_args_size */
} ArgumentSize;

/* Both vectors are sorted by address. */
typedef struct {
    LsdaCallSites call_sites; /* only those with a landing pad */
    VEC(ArgumentSize) argument_sizes;
} ExceptionEdges;

/* `address` is the last byte of a call, which is what the unwinder looks up. May return nullptr. */
static inline const LsdaCallSite *exception_edges_find_call_site(const ExceptionEdges *edges,
                                                                 uint64_t address)
{
    const size_t after = vec_upper_bound(&edges->call_sites, code.start, address);
    const LsdaCallSite *call_site = after ? &edges->call_sites.items[after - 1] : nullptr;
    return call_site && range_contains(call_site->code, address) ? call_site : nullptr;
}

static inline int32_t exception_edges_get_argument_size(const ExceptionEdges *edges,
                                                        uint64_t address)
{
    const size_t after = vec_upper_bound(&edges->argument_sizes, address, address);
    return after ? edges->argument_sizes.items[after - 1].size : 0;
}
