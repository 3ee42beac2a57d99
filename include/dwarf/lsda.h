/* The exception tables of the C++, C and Rust personalities. */
#pragma once

#include "dwarf/frame.h"
#include "findings/excuse.h"

/* An exception thrown by a call in `code` resumes at `landing_pad`, or propagates if that is 0. */
typedef struct {
    Range code;
    uint64_t landing_pad;
} LsdaCallSite;

typedef VEC(LsdaCallSite) LsdaCallSites;

typedef struct {
    const char *error_message; /* nullptr if the table is valid */
    uint64_t offset;           /* of the invalid bytes */
    LsdaCallSite site;         /* the invalid call site; zero if the error is not in one */
    ExcuseId excuse;           /* without an error: what was not checked, or EXCUSE_NONE */
} LsdaError;

/* Validates the type at `address`, or the pointer to it if `is_slot`. Returns an error message that
 * continues "a call site ...", or nullptr. */
typedef const char *LsdaTypeCheck(const void *context, uint64_t address, bool is_slot);

/* The position of an LSDA, and the data that it is checked against. */
typedef struct {
    const FrameSection *section;
    uint64_t offset;
    Range function;            /* its FDE's code */
    const Ranges *code;        /* executable memory, for landing pads with an explicit LPStart */
    LsdaTypeCheck *check_type; /* if nullptr, types are not checked and `excuse` is set */
    const void *context;
    bool is_ehabi; /* each type is a word with R_ARM_TARGET2, whatever the encoding says */
} LsdaInput;

/* Appends the non-empty call sites, up to the first error. */
[[nodiscard]] LsdaError lsda_read(const LsdaInput *input, LsdaCallSites *sites);
