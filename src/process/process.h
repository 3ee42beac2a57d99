/* A dumped process as the unwinder sees it: the core's memory, and the files for the rest. */
#pragma once

#include "dwarf/cfi.h"
#include "flow/analysis_cache.h"
#include "process/stack.h"

typedef struct {
    Model model;                        /* without its units */
    FrameAnalysisCache *analysis_cache; /* null if the code cannot be analyzed */
} ModuleTables;

typedef struct RuleCacheEntry RuleCacheEntry;

typedef struct {
    Modules *modules;
    Target *target;
    const CoreAbi *abi;
    ModuleTables *tables; /* for each module; read when a frame first needs them */
    CfiReader reader;
    RuleCacheEntry *rule_cache;          /* malloc'ed; null unless many stacks are unwound */
    uint64_t emulated_instruction_count; /* total for step_by_emulation */
} Process;

void process_init(Process *process, Modules *modules);
void process_deinit(Process *process);

/* Returns null if the module's file is unavailable. */
const ModuleTables *process_get_tables(Process *process, const ModuleMapping *module_mapping);

/* These take a link-time `address`. The facts are valid until the next call. */
const Fde *module_tables_find_fde(const ModuleTables *tables, uint64_t address);
const FrameStateInfo *module_tables_get_facts(const ModuleTables *tables, uint64_t address);

/* Returns the row of `fde` at the link-time `address`, valid until the next call; or null. */
const CfiRow *process_find_row(Process *process, const Fde *fde, uint64_t address);

/* Reads an integer of `size` (1 to 8) bytes. Code is usually not dumped, and is read from its
 * module. */
bool process_read_uint(Process *process, uint64_t address, unsigned size, uint64_t *number);
/* Returns up to `size` bytes of code, possibly copied to `buffer`. Empty if `address` is not code.
 */
Code process_get_code(Process *process, uint64_t address, uint8_t *buffer, size_t size);
bool process_is_code(Process *process, uint64_t address);

static inline bool process_has_link_register(const Process *process)
{
    return process->abi->link_register != COLUMN_NONE;
}

/* `value` is valid if `error` is UNWIND_ERROR_NONE. */
typedef struct {
    UnwindError error;
    uint64_t value;
} UnwindValue;

UnwindValue process_load_value(Process *process, uint64_t address, unsigned size);
UnwindValue process_get_register(const Process *process, const Registers *registers,
                                 uint64_t number);

/* Evaluates a DWARF expression of CFI. `*initial` is pushed first, unless `initial` is null. */
UnwindValue process_evaluate_expression(Process *process, const Registers *registers,
                                        Bytes expression, const uint64_t *initial);
