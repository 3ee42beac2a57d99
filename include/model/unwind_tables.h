/* The definition of Unwind, for the rules that check the tables themselves. */
#pragma once

#include "base/bitmap.h"
#include "dwarf/exidx.h"
#include "dwarf/frame_header.h"
#include "dwarf/sframe.h"
#include "model/unwind.h"

constexpr uint32_t SEGMENT_TYPE_SFRAME = 0x6474e554; /* PT_GNU_SFRAME */

typedef struct {
    Fdes fdes;
    size_t *max_end_index; /* [i]: the index of the FDE with the highest end among fdes[0..i] */
    Bitmap overlapping;    /* by index */
    Ranges covered;        /* a set */
} FdeIndex;

/* A distinct personality pointer among the CIEs. */
typedef struct {
    uint64_t key; /* the pointer, and whether it is indirect */
    const Fde *first_fde;
    ExcuseId excuse; /* why its LSDAs are not read, or EXCUSE_NONE */
    bool is_cxx;
} Personality;

/* A dynamic relocation. */
typedef struct {
    uint64_t address;
    const char *symbol;      /* or nullptr */
    uint64_t value;          /* the symbol's size; without one, the address that is written */
    uint64_t symbol_address; /* where this file defines the symbol, with the addend; or 0 */
    uint8_t symbol_type;     /* STT_* */
} DynamicRelocation;

typedef VEC(DynamicRelocation) DynamicRelocations;

/* The personality routine and LSDA of an entry in .ARM.extab, in the form that FDEs give them. */
typedef struct {
    FrameSection section;
    Cie cie;
    Fde fde; /* synthetic, without instructions */
} ExtabHandler;

typedef struct {
    FrameSection section;
    SframeTable table;
    /* Its start addresses are not relative to the base that its header declares. */
    bool has_wrong_base;
} Sframe;

typedef struct {
    Range code;
    const SframeFunction *function;
    const Sframe *sframe;
} SframeEntry;

typedef VEC(SframeEntry) SframeEntries;

struct Unwind {
    const Layout *layout;
    VEC(FrameTable *) tables; /* an object file may have several of a kind */
    FdeIndex index[FRAME_KIND_COUNT];
    Ranges fde_ranges;

    const FrameTable *runtime_table; /* the .eh_frame that unwinders use at run time, or nullptr */
    /* The target of PT_GNU_EH_FRAME; `name` is null if there is none. */
    FrameSection header_section;
    FrameHeader header;

    ExidxEntries exidx;         /* by start */
    VEC(ExtabHandler) handlers; /* by start */

    VEC(Sframe) sframes;          /* an object file may have several */
    SframeEntries sframe_entries; /* those with rows for live code; by start, without overlaps */
    bool has_unrelocated_sframe;  /* a relocation of .sframe could not be applied */

    VEC(Personality) personalities; /* by key */
    DynamicRelocations relocations,
        copy_relocations; /* by address; read only if there is a personality */
    /* Some dynamic relocations are in a format that is not read. */
    bool has_unsupported_relocations;

    Ranges malformed_code; /* a set: code whose entry is malformed, which is reported separately */
    bool has_orc;          /* has .orc_unwind, which the Linux kernel uses instead of CFI */
    bool has_unattributed_entries; /* there are malformed entries whose code range is unknown */
    const char
        *unavailable_reason; /* why a table is unavailable without being malformed; or nullptr */
    ParseErrors errors;      /* of whole sections, and of .ARM.exidx */
};

/* The error message for an FDE with a 64-bit CIE pointer after a 32-bit length. */
extern const char unwind_wide_pointer_error[];

/* The bytes from `address` to the end of their section, for the readers. */
FrameSection unwind_find_section(const Unwind *unwind, uint64_t address, const char *default_name);

/* The FDE stored at `address` in `runtime_table`, even if empty or dead; or nullptr. */
const Fde *unwind_find_fde_by_entry_address(const Unwind *unwind, uint64_t address);

/* The .ARM.exidx entry that covers `address`, or nullptr. */
const ExidxEntry *unwind_find_exidx_entry(const Unwind *unwind, uint64_t address);

/* The range that `entry` covers: up to the next entry, or to the end of its code range. */
Range unwind_get_exidx_range(const Unwind *unwind, const ExidxEntry *entry);

/* The `fde` of the entry's ExtabHandler, or nullptr if `entry` uses a compact model. */
const Fde *unwind_find_extab_handler(const Unwind *unwind, const ExidxEntry *entry);

/* The first of `sframe_entries` that ends after the address, or nullptr. */
const SframeEntry *unwind_find_next_sframe(const Unwind *unwind, uint64_t address);

typedef struct {
    bool is_standard; /* false for an unknown personality; `error` then has the skip reason */
    const char *section;
    LsdaError error;
} LsdaCheckResult;

/* The personality routine of a live FDE's `cie`, or nullptr if it has none. */
const Personality *unwind_find_personality(const Unwind *unwind, const Cie *cie);

/* Appends the call sites of an FDE that has an LSDA, and checks the types that they catch. */
LsdaCheckResult unwind_check_lsda(const Unwind *unwind, const Fde *fde, LsdaCallSites *sites);

/* Returns an error message if the personality pointer in the CIE of `fde` is invalid, else nullptr.
 */
const char *unwind_check_personality(const Unwind *unwind, const Fde *fde);

/* Whether the binary defines a function of this name, or its dynamic symbols name it. */
bool unwind_is_linked_with(const Unwind *unwind, const char *name);
