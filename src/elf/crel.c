#include "crel.h"

constexpr int HEADER_SHIFT_MASK = 3;
constexpr int HEADER_HAS_ADDENDS = 4;
constexpr int HEADER_FLAG_BITS = 3;

/* An entry starts with a ULEB128 of up to 67 bits: these flags, then the offset delta. */
enum {
    HAS_SYMBOL_DELTA = 1,
    HAS_TYPE_DELTA = 2,
    HAS_ADDEND_DELTA = 4,
    CONTINUATION_BIT = 0x80,
};

CrelReader crel_create_reader(const Image *image, const Section *table)
{
    Cursor cursor = cursor_create(table->bytes, 0, image->big_endian);
    const uint64_t header = cursor_read_uleb(&cursor);
    return (CrelReader){.cursor = cursor,
                        .remaining = header >> HEADER_FLAG_BITS,
                        .offset_shift = header & HEADER_SHIFT_MASK,
                        .has_addends = header & HEADER_HAS_ADDENDS,
                        .is_64_bit = image->address_size == 8};
}

bool crel_read_next(CrelReader *reader, RelocationRecord *record)
{
    if (reader->remaining == 0)
        return false;
    reader->remaining--;
    Cursor *cursor = &reader->cursor;
    const unsigned flag_bits = reader->has_addends ? 3 : 2;
    const unsigned first = cursor_read_u8(cursor);
    reader->offset += (first % CONTINUATION_BIT) >> flag_bits;
    if (first & CONTINUATION_BIT)
        reader->offset += cursor_read_uleb(cursor) << (7 - flag_bits);
    if (first & HAS_SYMBOL_DELTA)
        reader->symbol += (uint32_t)cursor_read_sleb(cursor);
    if (first & HAS_TYPE_DELTA)
        reader->type += (uint32_t)cursor_read_sleb(cursor);
    if (first & HAS_ADDEND_DELTA && reader->has_addends)
        reader->addend += (uint64_t)cursor_read_sleb(cursor);

    const uint64_t offset = reader->offset << reader->offset_shift;
    *record = (RelocationRecord){
        .offset = reader->is_64_bit ? offset : (uint32_t)offset,
        .type = reader->type,
        .symbol = reader->symbol,
        .addend = reader->is_64_bit ? (int64_t)reader->addend : (int32_t)reader->addend,
        .has_addend = reader->has_addends,
    };
    return !cursor->error;
}
