/* An index of the line table rows of all units that an assembler produced. */
#pragma once

#include "base/arena.h"
#include "model/model.h"
#include "toolchain/assembler.h"

/* Consecutive rows with the same file and line. Bytes without a row of their own, as from .byte or
 * .p2align, belong to the preceding span. */
typedef struct {
    Range code;
    const char *path;
    const uint8_t *md5; /* of the file; may be null */
    uint64_t line_hash; /* of `path` and `line` */
    uint32_t line;
    AssemblerKind assembler;
    bool is_repeated; /* another span has the same path and line */
} LineSpan;

typedef VEC(LineSpan) LineSpans;

/* Returns the spans by address. Their paths are allocated in `paths`. */
LineSpans collect_assembly_line_spans(const Model *model, Arena *paths);
