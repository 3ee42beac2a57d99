/* The entries of .eh_frame and .debug_frame, as they are written. */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "dwarf/parse_error.h"

typedef enum {
    FRAME_EH,
    FRAME_DEBUG,
    FRAME_KIND_COUNT,
} FrameKind;

/* A section that may contain encoded pointers, with the context needed to decode them. */
typedef struct {
    const char *name;
    FrameKind kind;
    Bytes bytes;
    uint64_t address;   /* of the first byte */
    uint64_t data_base; /* the base of DW_EH_PE_datarel */
    const Arch *arch;   /* needed only to read rows */
    uint8_t address_size;
    bool big_endian;
} FrameSection;

typedef struct {
    const FrameSection *section;
    uint64_t offset;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint64_t personality; /* the routine, or the slot that holds its address; 0 if there is none */
    bool has_personality; /* `personality` may still be 0 before a dynamic relocation */
    bool personality_is_indirect;
    bool is_signal_frame;
    bool signs_with_key_b; /* AArch64's return addresses */
    bool is_ehabi;         /* synthesized for an entry of .ARM.extab; it has only a personality */
    bool has_augmentation_data;
    bool has_unknown_augmentation; /* the rest of the augmentation was skipped */
    uint8_t address_size;
    uint8_t segment_size;
    uint8_t fde_encoding, lsda_encoding; /* DW_EH_PE_* */
    struct CfiInitial *initial;          /* the row that its instructions set up */
} Cie;

typedef struct {
    Range code;
    const Cie *cie;
    uint64_t offset; /* in the CIE's section */
    Bytes instructions;
    uint64_t lsda; /* 0 if there is none */
} Fde;

typedef VEC(Fde) Fdes;

static inline SectionOffset fde_get_position(const Fde *fde)
{
    return (SectionOffset){fde->cie->section->name, fde->offset};
}

/* An entry that could not be read. */
typedef struct {
    Range bytes;               /* offsets in the section, up to the next entry that was found */
    Range code;                /* a best guess at its address range; empty if unknown */
    const char *error_message; /* nullptr for an FDE that is invalid only because its CIE is */
    uint64_t error_offset;
    bool is_cie;
} InvalidFrameEntry;

/* One section. Its entries point into it, so it must not move. */
typedef struct {
    FrameSection section;
    VEC(Cie) cies; /* these three are by offset */
    Fdes fdes;     /* the empty ones and those of dead code too */
    VEC(InvalidFrameEntry) invalid_entries;
    VEC(struct { uint64_t offset; }) terminators; /* the first zero word of each run */
} FrameTable;

/* Continues after invalid entries and terminators. See cfi.h for an FDE's instructions. */
void frame_table_read(FrameTable *table, const FrameSection *section);
void frame_table_deinit(FrameTable *table);

/* The FDE that starts at this offset, or nullptr. */
const Fde *frame_table_find_fde(const FrameTable *table, uint64_t offset);
/* The invalid entry that contains `offset`, or nullptr. */
const InvalidFrameEntry *frame_table_find_invalid_entry(const FrameTable *table, uint64_t offset);

/* The end offset of the entry at `offset`, according to its length field. */
uint64_t frame_get_entry_end(const FrameSection *section, uint64_t offset);
