/* RPM packages: LSB, "Package File Format", and rpm's docs/manual/format_v6.md. */
#pragma once

#include "elf/file_buffer.h"
#include "members.h"

/* Verifies the payload's digest and reads it. Returns a malloc'ed error message, or null. */
[[nodiscard]] char *rpm_read_members(MemberList *members, const FileBuffer *buffer);
