/* Locations in a section and in a source file. */
#pragma once

#include <stdint.h>

constexpr uint64_t NO_OFFSET = UINT64_MAX;

typedef struct {
    const char *section; /* nullptr if unknown */
    uint64_t offset;     /* or NO_OFFSET */
} SectionOffset;

typedef struct {
    const char *file; /* nullptr if unknown */
    uint32_t line;    /* 0 if unknown */
} SourceLine;
