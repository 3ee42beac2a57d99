#include "rpm_header.h"

constexpr uint64_t INDEX_ENTRY_SIZE = 16;

RpmHeader rpm_header_read(Cursor *cursor)
{
    if (cursor_read_u32(cursor) != 0x8eade801)
        cursor_fail(cursor, "invalid RPM header magic");
    cursor_skip(cursor, sizeof(uint32_t));
    const uint64_t entry_count = cursor_read_u32(cursor);
    const uint64_t data_size = cursor_read_u32(cursor);
    const Bytes index = cursor_read_bytes(cursor, entry_count * INDEX_ENTRY_SIZE);
    return (RpmHeader){index, cursor_read_bytes(cursor, data_size)};
}

uint32_t rpm_header_find_tag(RpmHeader header, uint32_t tag, Cursor *value)
{
    for (Cursor index = cursor_create(header.index, 0, true); !cursor_is_done(&index);) {
        Cursor entry = cursor_read_slice(&index, INDEX_ENTRY_SIZE);
        if (cursor_read_u32(&entry) != tag)
            continue;
        cursor_skip(&entry, sizeof(uint32_t)); /* the type */
        *value = cursor_create(header.data, cursor_read_u32(&entry), true);
        return cursor_read_u32(&entry);
    }
    *value = cursor_create(header.data, header.data.size, true);
    return 0;
}
