/* The functions and calls of an LLVM IR or bitcode file, as plain data. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/location.h"
#include "base/vec.h"
#include "ir/library.h"

typedef enum {
    IR_LOCATION_NONE, /* no !dbg */
    IR_LOCATION_LINE_ZERO,
    IR_LOCATION_LINE,
} IrLocation;

constexpr uint64_t IR_UNKNOWN_LENGTH = UINT64_MAX;

/* A call or an invoke. Inline assembly is neither. */
typedef struct {
    const char *callee; /* nullptr if it is indirect */
    IrLocation location;
    uint64_t length;   /* the length operand of a memory intrinsic, or IR_UNKNOWN_LENGTH */
    bool is_inlinable; /* the callee has debug info and a non-interposable definition here */
    /* Without !dbg: the nearest preceding line, or else the function's line. */
    SourceLine preceding_line;
} IrCall;

/* A function definition. */
typedef struct {
    const char *name;
    const char *unit; /* the source file of its module */
    bool has_subprogram;
    bool is_emitted; /* false for available_externally linkage */
    VEC(IrCall) calls;
} IrFunction;

typedef struct {
    const char *target_triple; /* may be null */
    bool has_debug_info;       /* debug info that will be emitted as DWARF */
    /* Why LLVM would discard the debug info, and the IR that the verifier prints; or null. */
    const char *verifier_error, *invalid_ir;
    bool is_partial; /* traversing the invalid debug info failed, so functions are missing */
    VEC(IrFunction) functions;
    Arena strings;
} IrModule;

/*
 * Reads IR text or bitcode in a child process. `llvm` must have loaded without error. The modules
 * of a multi-module file are merged. Returns a malloc'ed error message, or null on success; call
 * ir_module_deinit in both cases. Thread-safe.
 */
[[nodiscard]] char *ir_module_read(IrModule *module, const IrLibrary *llvm, Bytes bytes);
void ir_module_deinit(IrModule *module);
