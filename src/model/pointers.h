/* Code addresses stored in a binary's headers and data. */
#pragma once

#include "model/probe.h"

typedef VEC(CodeEntry) CodeEntries;

/* The functions that the loader and the C library call at startup and exit. */
typedef struct {
    CodeEntries hooks;        /* DT_INIT and DT_FINI, or the sections .init and .fini */
    CodeEntries constructors; /* .init_array, in its order */
    CodeEntries destructors;  /* .fini_array */
} StartupEntries;

[[nodiscard]] StartupEntries startup_entries_read(const Image *image);
void startup_entries_free(StartupEntries *startup);

/* Resolves a function pointer: reads its function descriptor and strips its Thumb bit. */
CodeEntry pointer_resolve_code_entry(const Image *image, uint64_t pointer);

/* Appends each relocation's value and each word of data that points into the set. */
void pointers_collect_references(const Image *image, const Ranges *set, CodeReferences *references);
