/* The child side of reading IR, and the records that it writes for the parent. */
#pragma once

#include "ir/module.h"

typedef enum {
    IR_RECORD_MODULE,             /* the triple, the source file; `has_debug_info` */
    IR_RECORD_INVALID_DEBUG_INFO, /* the verifier's diagnostic, the IR that it prints */
    IR_RECORD_FUNCTION,           /* the name; `has_subprogram` */
    IR_RECORD_CALL,               /* the callee, the directory and file of `line`; `is_inlinable` */
    IR_RECORD_PARSE_ERROR,        /* the parser's diagnostic */
    IR_RECORD_INVALID_MODULE,     /* the verifier's diagnostic for the module without debug info */
    IR_RECORD_MODULE_END,
    IR_RECORD_END,
} IrRecordKind;

constexpr size_t IR_RECORD_STRING_COUNT = 3;

/* Followed by IR_RECORD_STRING_COUNT NUL-terminated strings; those that `kind` does not use are
 * empty. */
typedef struct {
    uint64_t length;
    uint32_t line;
    uint8_t kind;     /* IrRecordKind */
    uint8_t location; /* IrLocation */
    union {
        uint8_t has_debug_info, has_subprogram, is_inlinable;
    };
    uint8_t is_emitted;
} IrRecordHeader;

typedef struct {
    const IrLibrary *llvm;
    Bytes bytes;
    int records_fd;
} IrRequest;

/* `request` is an IrRequest. Call only in a child process: it frees nothing, and LLVM may crash or
 * exit. */
void ir_reader_write_records(void *request);
