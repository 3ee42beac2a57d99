/*
 * The interface through which the analysis queries the program outside a region. model_program.h
 * implements it for a binary; unit tests use a stub.
 */
#pragma once

#include "arch/arch.h"
#include "model/function.h"

typedef enum {
    CALL_DIRECT,       /* `target` is the callee, or its PLT entry */
    CALL_THROUGH_SLOT, /* `target` is the address of a pointer to the callee */
    CALL_INDIRECT,
} CallKind;

typedef struct {
    Range code; /* the instruction; its end is the return address */
    CallKind kind;
    uint64_t target;
} Call;

typedef VEC(Call) Calls;

typedef enum {
    CODE_SOURCE_UNKNOWN,
    CODE_SOURCE_COMPILER,
    CODE_SOURCE_ASSEMBLY,
} CodeSourceKind;

typedef struct SummaryCache SummaryCache;
typedef struct ReferenceIndex ReferenceIndex;

typedef struct {
    uint64_t value;
    bool is_read_only; /* the program cannot change it after loading */
} DataWord;

/* Each callback receives `context`, and must be thread-safe. */
typedef struct {
    const void *context;
    const Function *functions; /* every function that `find_function` returns */
    SummaryCache *summaries;
    uint32_t elf_flags;
    const Symbols *labels; /* non-function symbols, sorted by address */
    bool starts_in_thumb;  /* default mode for functions without a symbol */

    /* Returns the function that contains `address`, or nullptr. */
    const Function *(*find_function)(const void *context, uint64_t address);
    /* Returns the bytes of `range`, clipped to the section that contains its start; empty if none
     * does. */
    Code (*get_code)(const void *context, Range range);
    /* Whether an instruction is known to start at `address`, for example from a line table row. */
    bool (*is_instruction_start)(const void *context, uint64_t address);
    /* Whether `address` is a valid jump or call target: executable memory or an import. */
    bool (*is_branch_target)(const void *context, uint64_t address);
    /* Returns the name of the undefined symbol at `address` in an object file, or nullptr. */
    const char *(*find_import)(const void *context, uint64_t address);
    /* False only if the callee is known never to return. */
    bool (*may_return)(const void *context, const Call *call);
    /* Whether the callee is in this program but is selected at load time (IFUNC). */
    bool (*is_resolved_locally)(const void *context, const Call *call);
    CodeSourceKind (*get_source_kind)(const void *context, const Function *function);
    /* Whether the DIE or the names show that `fragment` was split off, like `f.cold`. */
    bool (*is_fragment_of)(const void *context, const Function *fragment, const Function *parent);
    /* Reads `size` (1 to 8) bytes with dynamic relocations applied. Returns false if they are
     * unmapped or bound to a symbol. If this is null, no jump table is read. */
    bool (*read_data)(const void *context, uint64_t address, unsigned size, DataWord *word);
    uint64_t toc_pointer; /* the value of EXPRESSION_TOC */
    /* Returns the lowest address above `address` that code or data is known to refer to, or
     * UINT64_MAX. Receives `references`, and may be null. */
    uint64_t (*find_next_reference)(ReferenceIndex *references, uint64_t address);
    ReferenceIndex *references;
} Program;
