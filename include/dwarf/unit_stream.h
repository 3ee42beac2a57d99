/*
 * Reads the units of a large, compressed .debug_info while it inflates, in reused buffers. Each
 * unit is visited once and then evicted; a later read of its DIEs inflates it again.
 *
 * This supports only self-contained units, which share no tables and do not reference each other.
 * On any other input, and on a corrupt stream, header or root DIE, it fails, and the caller falls
 * back to debug_info_read.
 */
#pragma once

#include "dwarf/debug_info.h"
#include "elf/inflate_stream.h"

typedef struct {
    InflateStream *inflater;
    size_t max_units;
} UnitStream;

/* Returns a zeroed stream if the other sections of `image` rule out streaming. The caller frees
 * `inflater`. */
[[nodiscard]] UnitStream unit_stream_open(const Image *image, uint64_t min_size);

/* Called on any thread, with `worker` below `jobs`. Returning false aborts the stream. */
typedef bool UnitVisitor(void *context, DwarfUnit *unit, unsigned worker);

/*
 * As debug_info_read, for a file whose .debug_info has a size and no bytes. The units get no bitmap
 * of their DIEs. Returns false on failure; `info` may then only be passed to debug_info_deinit.
 */
[[nodiscard]] bool unit_stream_read(const UnitStream *stream, DebugInfo *info, unsigned jobs,
                                    UnitVisitor *visit, void *context);
