#include "elf/dynamic.h"

Cursor dynamic_open_cursor(const Image *image)
{
    const Segment *dynamic = image_find_segment(image, PT_DYNAMIC);
    return cursor_create(dynamic ? dynamic->bytes : (Bytes){}, 0, image->big_endian);
}

bool dynamic_read_entry(const Image *image, Cursor *cursor, DynamicEntry *entry)
{
    entry->tag = cursor_read_uint(cursor, image->address_size);
    entry->value = cursor_read_uint(cursor, image->address_size);
    return entry->tag != DT_NULL && !cursor->error;
}

uint64_t dynamic_get_value(const Image *image, uint64_t tag)
{
    Cursor cursor = dynamic_open_cursor(image);
    for (DynamicEntry entry; dynamic_read_entry(image, &cursor, &entry);)
        if (entry.tag == tag)
            return entry.value;
    return 0;
}
