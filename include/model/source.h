/* Maps addresses to source locations, as a debugger does. Slow: use only for reported addresses. */
#pragma once

#include "base/arena.h"
#include "base/location.h"
#include "model/model.h"

/* A function, or a call that was inlined into the next frame of the list. */
typedef struct {
    const char *symbol; /* not demangled; nullptr if unknown */
    SourceLine source;
} SourceFrame;

typedef VEC(SourceFrame) SourceFrames;

/* Appends the innermost frame first, and nothing for code without debug info. */
void model_get_source_frames(const Model *model, uint64_t address, Arena *arena,
                             SourceFrames *frames);

/* Like model_get_source_frames, given the line `source`, which model_resolve_source_lines finds
 * faster for many addresses. */
void model_get_frames_with_line(const Model *model, uint64_t address, SourceLine source,
                                Arena *arena, SourceFrames *frames);

typedef struct {
    uint64_t address;
    SourceLine *result;
    bool use_nearby_line; /* replace line 0 with the line of the nearest preceding row */
} SourceQuery;

typedef VEC(SourceQuery) SourceQueries;

/* The line of each address, reading each line table once. */
void model_resolve_source_lines(const Model *model, const SourceQueries *queries, unsigned jobs,
                                Arena *arena);
