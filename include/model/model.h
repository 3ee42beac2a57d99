/* The parsed debug, symbol and unwind tables of one binary. Read-only once built. */
#pragma once

#include "base/bitmap.h"
#include "model/function.h"
#include "model/layout.h"
#include "model/scopes.h"
#include "model/unwind.h"
#include "toolchain/producer.h"

typedef struct {
    const Binary *binary;
    Layout layout;
    Unwind *unwind;
    /* By start, and disjoint: from DIEs, else from symbols, else from FDEs, else from the code. */
    Functions functions;
    Ranges gaps; /* executable bytes that are no function, stub, padding or known data */
    struct DebugModel *debug;   /* nullptr if there is no DWARF */
    Bitmap row_starts;          /* indexed by offset in the concatenated ranges of `layout.code` */
    VEC(uint64_t) code_offsets; /* that offset for each range of `layout.code` */
} Model;

/* Receives the live scopes, which the model does not retain, in batches of complete functions, on
 * any thread. */
typedef struct {
    void (*on_batch)(void *context, const Unit *unit, const LiveScopes *scopes);
    void (*on_restart)(void *context); /* the scan restarts and delivers all scopes again */
    void *context;
} ScopeObserver;

/*
 * Reads all of the binary's tables on up to `jobs` threads. It cannot fail: unreadable data becomes
 * a ParseError in the corresponding part of the model. `binary` must outlive `model`, which must
 * not move. `observer` is called before the model is complete, and may use only its layout. A
 * compressed .debug_info of at least `min_streamed_size` bytes is read through a UnitStream if
 * possible.
 */
void model_build(Model *model, const Binary *binary, unsigned jobs, uint64_t min_streamed_size,
                 ScopeObserver observer);
/* Like model_build, but from symbols, unwind tables and code only, which is much faster. */
void model_build_without_units(Model *model, const Binary *binary);
void model_deinit(Model *model);

/* The function that contains `address`, or nullptr. */
const Function *model_find_function(const Model *model, uint64_t address);

/* The first function that overlaps `range`, or nullptr. */
const Function *model_find_overlapping_function(const Model *model, Range range);

/* The symbol at the address or else the name in its function's DIE, not demangled; or nullptr. */
const char *model_find_symbol_name(const Model *model, uint64_t address);

bool model_is_thumb(const Model *model, const Function *function);

/* Whether a line table row starts at `address`, which proves an instruction boundary. */
bool model_is_row_start(const Model *model, uint64_t address);

const char *unit_get_name(const Unit *unit);          /* or nullptr */
const char *unit_get_producer_text(const Unit *unit); /* its DW_AT_producer, or nullptr */
const Producer *unit_get_producer(const Unit *unit);
/* Identified by the function's symbol, else by its unit; nullptr if neither identifies it. */
const Producer *function_get_producer(const Function *function);
bool unit_has_trait(const Unit *unit, Trait trait); /* false for nullptr */
