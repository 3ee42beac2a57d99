/* All the units of one file, read as far as their root DIEs and line table headers. */
#pragma once

#include "dwarf/unit.h"

typedef struct {
    uint64_t key;
    DwarfUnit *unit;
} UnitKey;

typedef VEC(UnitKey) UnitKeys;

/* The first unit with this key, or nullptr. `keys` is sorted. */
DwarfUnit *unit_keys_find(const UnitKeys *keys, uint64_t key);

typedef struct DebugInfo {
    DwarfFile file;
    const struct DebugInfo *supplement; /* its dwz file, or nullptr */
    bool supplement_is_missing;         /* references into it cannot be checked */
    bool is_complete;                   /* every unit was found and has a root */

    VEC(DwarfUnit) units; /* those of .debug_info, then those of .debug_types */
    UnitKeys by_offset;   /* .debug_info only */
    UnitKeys by_signature;
    UnitKeys by_id; /* split compile units */
    VEC(AbbrevTable) abbrev_tables;
    VEC(LineHeader) line_headers; /* each table once, however many units share it */
    VEC(DwarfFile) package_views;
    VEC(UnitGroup *) groups; /* if a UnitStream has read it */
    ParseErrors errors;
} DebugInfo;

/*
 * The caller zeroes `info` and sets the members up to `supplement_is_missing`. Parse errors go to
 * `info->errors`. The units point at `info`, so it must not move afterwards.
 */
void debug_info_read(DebugInfo *info, unsigned jobs);
void debug_info_deinit(DebugInfo *info);

/* Each returns nullptr if there is no such unit. */
const DwarfUnit *debug_info_find_unit(const DebugInfo *info, uint64_t offset);
const DwarfUnit *debug_info_find_type_unit(const DebugInfo *info, uint64_t signature);
DwarfUnit *debug_info_find_split_unit(const DebugInfo *info, uint64_t id);
