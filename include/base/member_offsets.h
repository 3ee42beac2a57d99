/*
 * The structure of a display path such as dist/foo.deb(usr/lib/libfoo.a)(bar.o). Names may contain
 * parentheses, so it cannot be recovered from the text.
 */
#pragma once

#include <stdint.h>
#include <string.h>

/* Each of 8 nested packages may add a layer and a member; an embedded image adds one more. */
constexpr size_t MAX_MEMBER_DEPTH = 17;

/* The offset of each member's opening parenthesis, outermost first. Zero-initialized for a file. */
typedef struct {
    uint32_t items[MAX_MEMBER_DEPTH];
    uint32_t count;
} MemberOffsets;

/* Returns the offsets for a member of `container_path`, whose own offsets are `offsets`. */
static inline MemberOffsets member_offsets_append(MemberOffsets offsets, const char *container_path)
{
    if (offsets.count < MAX_MEMBER_DEPTH)
        offsets.items[offsets.count++] = (uint32_t)strlen(container_path);
    return offsets;
}
