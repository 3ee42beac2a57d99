/* One ELF file, as sections, segments and bytes. Every function here is thread-safe. */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/range.h"
#include "base/vec.h"

#include <elf.h>

/*
 * In an object file each allocated section and each undefined symbol gets a synthetic address, far
 * from zero and from its neighbours. Relocations are applied with these addresses, so higher layers
 * treat an object as a linked file.
 */
typedef struct {
    const char *name;
    uint32_t type;  /* SHT_* */
    uint64_t flags; /* SHF_* */
    Range memory;   /* empty unless SHF_ALLOC */
    uint64_t file_offset;
    Bytes bytes; /* empty for SHT_NOBITS. Read DWARF through image_load_debug_section */
    const char *relocation_error; /* describes a relocation that could not be applied; or null */
    /* sh_size is 0 in a debug file, so `memory` extends to the next section. */
    bool is_size_inferred;
} Section;

typedef struct {
    uint32_t type;  /* PT_* */
    uint32_t flags; /* PF_* */
    Range memory;
    uint64_t file_offset;
    uint64_t alignment;
    Bytes bytes;
} Segment;

typedef struct {
    const char *path; /* as reports show it: an archive member is "libfoo.a(member.o)" */
    uint16_t type;    /* ET_* */
    uint16_t machine; /* e_machine, only for comparing files; otherwise use `arch` */
    const Arch *arch; /* never nullptr */
    uint32_t flags;   /* e_flags */
    uint8_t address_size;
    bool big_endian;
    uint64_t entry;
    uint64_t file_size;
    Bytes build_id;
    VEC(Section) sections; /* by ELF index */
    VEC(Segment) segments;
    struct ImageStore *store;
} Image;

/* Opens a regular, untruncated ELF file. On failure returns null, with a malloc'ed message in
 * `*error`. */
[[nodiscard]] Image *image_open(const char *path, char **error);
/* Like image_open, for a copy of `bytes`. */
[[nodiscard]] Image *image_open_memory(const char *name, Bytes bytes, char **error);
/* `image` may be null. Invalidates all pointers that the functions below have returned. */
void image_close(Image *image);

/* These return the first match for `name` or `type`, or null. */
const Section *image_find_section(const Image *image, const char *name);
const Segment *image_find_segment(const Image *image, uint32_t type);
/* Returns the allocated section that contains `address`, or null. */
const Section *image_find_section_by_address(const Image *image, uint64_t address);
/* Returns the PT_LOAD segment that contains `address`, or null. */
const Segment *image_find_segment_by_address(const Image *image, uint64_t address);
/* Returns the bytes from `address` to the end of its section, or of its segment if it is in no
 * section. */
Bytes image_get_bytes(const Image *image, uint64_t address);
/* Returns the longest available prefix of `range`, as input for a Decoder. */
Code image_get_code(const Image *image, Range range);
/* Returns the target of the PLT entry or veneer at `address`; TARGET_NONE if there is none. */
StubTarget image_read_stub(const Image *image, uint64_t address);

/* Whether `image` has an executable section or segment, even one without bytes as in a debug file.
 */
bool image_describes_code(const Image *image);

/* Lets the kernel evict the pages of `bytes`. They stay readable. */
void image_evict_pages(const Image *image, Bytes bytes);

typedef enum {
    DEBUG_INFO,
    DEBUG_TYPES,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LOC,
    DEBUG_LOCLISTS,
    DEBUG_MACRO,
    DEBUG_MACINFO,
    DEBUG_ARANGES,
    DEBUG_FRAME,
    DEBUG_NAMES,
    DEBUG_PUBNAMES,
    DEBUG_PUBTYPES,
    DEBUG_GNU_PUBNAMES,
    DEBUG_GNU_PUBTYPES,
    DEBUG_GDB_INDEX,
    DEBUG_CU_INDEX,
    DEBUG_TU_INDEX,
    DEBUG_SUP,
    DEBUG_SECTION_COUNT,
} DebugSectionId;

typedef enum {
    VARIANT_MAIN,
    VARIANT_DWO, /* the sections named *.dwo; the two package indexes are found under either */
} DebugSectionVariant;

typedef enum {
    SECTION_ABSENT,
    SECTION_READY,
    SECTION_CORRUPT,     /* decompression failed, which is a finding */
    SECTION_UNRELOCATED, /* it has an unsupported relocation, so its rules are skipped */
    SECTION_TOO_LARGE,   /* its declared size exceeds the limit, so the file is rejected */
} SectionState;

typedef struct {
    const char *name; /* such as ".debug_info.dwo"; set also when absent */
    SectionState state;
    Bytes bytes;               /* empty unless ready */
    const char *error_message; /* set unless `state` is SECTION_READY or SECTION_ABSENT */
} DebugSection;

/* Decompresses and relocates on first use. Sections with the same name are concatenated, as by a
 * linker. */
const DebugSection *image_load_debug_section(const Image *image, DebugSectionId id,
                                             DebugSectionVariant variant);
/* Does not load the section. */
bool image_has_debug_section(const Image *image, DebugSectionId id, DebugSectionVariant variant);
/* Loads the VARIANT_MAIN sections of `images` in parallel; .debug_info only if
 * `include_debug_info`. Null elements are skipped. */
void images_load_debug_sections(const Image *const images[], size_t count, bool include_debug_info,
                                unsigned jobs);

/* In hex, malloc'ed. */
[[nodiscard]] char *build_id_format(Bytes id);
bool build_id_equals(Bytes a, Bytes b);

/* Some architectures store instructions little-endian even in a big-endian file. */
bool image_has_big_endian_code(const Image *image);
