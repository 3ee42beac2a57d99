/* The DWARF sections of one ELF file, and what their readers have in common. */
#pragma once

#include "base/parallel.h"
#include "dwarf/parse_error.h"
#include "elf/inflate_stream.h"

#include <stdatomic.h>

/*
 * Lists, tables and names may be shared, so a small file can cause quadratic work. Readers charge
 * the entries that they read to one budget, which grows with the input. Thread-safe.
 */
typedef struct {
    atomic_int_least64_t remaining;
    CacheLinePadding padding; /* avoids false sharing with the members that follow a Budget */
} Budget;

constexpr int BUDGET_BASE = 1 << 20;
constexpr int BUDGET_PER_BYTE = 2;
/* This many bytes of a name count as one entry. */
constexpr int BUDGET_TEXT_BYTES = 256;
/* Lists up to this length cost no more than the attribute that references them. */
constexpr int BUDGET_FREE_ENTRIES = 16;

static inline bool budget_is_exhausted(const Budget *budget)
{
    return atomic_load_explicit(&budget->remaining, memory_order_relaxed) < 0;
}

static inline void budget_charge(Budget *budget, uint64_t entries)
{
    if (entries > BUDGET_FREE_ENTRIES)
        atomic_fetch_sub_explicit(&budget->remaining, (int64_t)entries, memory_order_relaxed);
}

/* Call before reading all of `name`, which may be null. Returns false if the budget is exhausted.
 */
static inline bool budget_try_charge_name(Budget *budget, const char *name)
{
    if (budget_is_exhausted(budget))
        return false;
    budget_charge(budget, name ? strlen(name) / BUDGET_TEXT_BYTES : 0);
    return true;
}

typedef struct {
    const Image *image;
    bool big_endian;
    bool is_split; /* a .dwo or a .dwp */
    Budget *budget;
    DebugSection sections[DEBUG_SECTION_COUNT];
    /* A string at an offset below these is terminated inside its section. */
    uint64_t string_limit, line_string_limit;
} DwarfFile;

/* Increases `budget` in proportion to the section sizes. Does not load .debug_frame. If
 * `info_stream` is not null, .debug_info gets only its size, and is read from that stream. */
void dwarf_file_init(DwarfFile *file, const Image *image, DebugSectionVariant variant,
                     const InflateStream *info_stream, Budget *budget);

static inline uint64_t dwarf_get_section_size(const DwarfFile *file, DebugSectionId id)
{
    return file->sections[id].bytes.size;
}

static inline Cursor dwarf_open_cursor(const DwarfFile *file, DebugSectionId id, uint64_t offset)
{
    return cursor_create(file->sections[id].bytes, offset, file->big_endian);
}

static inline SectionOffset dwarf_get_position(const DwarfFile *file, DebugSectionId id,
                                               uint64_t offset)
{
    return (SectionOffset){file->sections[id].name, offset};
}

/* The string at an offset in .debug_str or .debug_line_str, or nullptr. */
const char *dwarf_get_string(const DwarfFile *file, DebugSectionId id, uint64_t offset);

/* Reports an error and returns false if `path` is too long to repeat in findings. `path` may be
 * null. */
[[nodiscard]] bool dwarf_check_path_length(const char *path, SectionOffset position,
                                           ParseErrors *errors);

/* The bytes that an initial length covers (DWARF 5, 7.4). */
typedef struct {
    Cursor bytes;
    uint8_t offset_size;
} Contribution;

/* Advances `section` past the contribution. Both cursors fail if the length is reserved or too
 * large. */
Contribution contribution_read(Cursor *section);

/* All ones: the highest address of this size. */
static inline uint64_t get_address_mask(uint8_t address_size)
{
    return address_size >= 8 ? UINT64_MAX : ((uint64_t)1 << address_size * 8) - 1;
}
