/*
 * After the magic, the top level is a sequence of blocks ("LLVM Bitcode File Format"). Each starts
 * with a word containing ENTER_SUBBLOCK and the block id, and a word with its length in words. A
 * module is an identification block and a module block; its names are in the next string table.
 */
#include "bitcode.h"

constexpr uint32_t BITCODE_MAGIC = 0xdec04342;
constexpr size_t BITCODE_WORD_SIZE = 4;
constexpr uint32_t ENTER_SUBBLOCK = 1;
constexpr uint32_t IDENTIFICATION_BLOCK = 13;
constexpr uint32_t STRING_TABLE_BLOCK = 23;

static void append_bytes(BitcodeBuffer *copy, const uint8_t *data, size_t size)
{
    vec_reserve(copy, copy->count + size);
    memcpy(copy->items + copy->count, data, size);
    copy->count += size;
}

bool bitcode_extract_module(Bytes file, size_t index, BitcodeBuffer *copy)
{
    Cursor cursor = cursor_create(file, 0, false);
    if (cursor_read_u32(&cursor) != BITCODE_MAGIC)
        return false;
    copy->count = 0;
    append_bytes(copy, file.data, BITCODE_WORD_SIZE);
    size_t module_count = 0;
    while (!cursor_is_done(&cursor)) {
        const size_t start = (size_t)cursor_get_offset(&cursor);
        const uint32_t header = cursor_read_u32(&cursor);
        cursor_read_bytes(&cursor, (uint64_t)cursor_read_u32(&cursor) * BITCODE_WORD_SIZE);
        if (cursor.error || (header & 3) != ENTER_SUBBLOCK)
            break;
        const uint32_t block_id = header >> 2 & 0xff;
        module_count += block_id == IDENTIFICATION_BLOCK;
        if (module_count == index + 1 || (module_count > index && block_id == STRING_TABLE_BLOCK))
            append_bytes(copy, file.data + start, (size_t)cursor_get_offset(&cursor) - start);
    }
    return module_count > 1 && index < module_count;
}
