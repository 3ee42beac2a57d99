/* A contiguous range of live code that is a function, or a fragment such as `main.cold`. */
#pragma once

#include "input/symbols.h"

typedef struct Unit Unit;

typedef struct {
    Range code;
    const Symbol *symbol;  /* the preferred symbol at its start, or nullptr */
    const Unit *unit;      /* nullptr if it has no debug info */
    uint64_t die;          /* the offset of its DW_TAG_subprogram */
    bool is_merged;        /* several DIEs describe exactly this code */
    bool is_fragment;      /* its DIE has several ranges, and this is not the one with the entry */
    bool is_stub;          /* startup code or a linker stub: a PLT, a veneer, a thunk */
    bool has_inferred_end; /* no table gives its size */
    bool is_discovered;    /* in no table: found through other code, a pointer or a label */
    bool
        continues_group; /* it and its predecessor are discovered, and in code that shares frames */
    bool is_extended;    /* its code continues past the end of its symbol or FDE */
    bool is_thumb;       /* if it is discovered; else see model_is_thumb */
} Function;

typedef VEC(Function) Functions;
