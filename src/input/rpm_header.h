/* The tag store of an RPM package: rpm's docs/manual/format_header.md. */
#pragma once

#include "base/cursor.h"

typedef struct {
    Bytes index, data;
} RpmHeader;

RpmHeader rpm_header_read(Cursor *cursor);
/* Positions `value` at the data of `tag`. Returns its item count, or 0 if `header` lacks it. */
uint32_t rpm_header_find_tag(RpmHeader header, uint32_t tag, Cursor *value);
