/*
 * The stripped cpio payload of RPM 6, and of RPM 4 with a file above 4 GiB. A member's header is
 * only an index into the file list of the RPM header.
 */
#pragma once

#include "input/stream.h"
#include "members.h"
#include "rpm_header.h"

#define RPM_STRIPPED_MAGIC "07070X"

/* Returns a malloc'ed error message, or null on success. */
[[nodiscard]] char *rpm_payload_read_stripped(MemberList *members, RpmHeader header,
                                              DecompressionStream *stream);
