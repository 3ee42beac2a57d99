#include "dwarf/exidx.h"

#include "dwarf/encoded_pointer.h"

constexpr uint32_t CANNOT_UNWIND = 1;
/* The top byte of an inline entry: only personality 0 fits in one word. */
constexpr uint32_t INLINE_TAG = 0x80;

void exidx_read(const FrameSection *section, ExidxEntries *entries)
{
    Cursor cursor = frame_open_cursor(section, 0);
    while (cursor_get_remaining(&cursor) >= EXIDX_ENTRY_SIZE) {
        ExidxEntry entry = {.position = {section->name, cursor_get_offset(&cursor)}};
        const uint64_t entry_address = section->address + entry.position.offset;
        const uint32_t function = cursor_read_u32(&cursor);
        Cursor inline_entry = cursor;
        const uint32_t content = cursor_read_u32(&cursor);
        /* Without the Thumb bit. */
        entry.start = ehabi_decode_prel31(entry_address, function) & ~(uint64_t)1;
        if (function >> 31 || content >> 24 > INLINE_TAG) {
            entry.kind = EXIDX_MALFORMED;
        } else if (content == CANNOT_UNWIND) {
            entry.kind = EXIDX_CANNOT_UNWIND;
        } else if (content >> 31) {
            entry.kind = EXIDX_INLINE;
            entry.content = ehabi_read_entry(cursor_read_bytes(&inline_entry, 4), entry_address + 4,
                                             section->big_endian);
        } else {
            entry.kind = EXIDX_EXTERNAL;
            entry.extab = ehabi_decode_prel31(entry_address + 4, content);
        }
        vec_push(entries, entry);
    }
}

const ExidxEntry *exidx_search(const ExidxEntries *entries, uint64_t address)
{
    size_t low = 0, high = entries->count;
    while (low < high) {
        const size_t probe = (low + high - 1) / 2;
        if (address < entries->items[probe].start)
            high = probe;
        else if (probe + 1 == entries->count || address < entries->items[probe + 1].start)
            return &entries->items[probe];
        else
            low = probe + 1;
    }
    return nullptr;
}
