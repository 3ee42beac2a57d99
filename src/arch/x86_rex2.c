/*
 * The REX2 prefix of Intel APX, which Zydis 4.0 does not support (APX Architecture Specification,
 * 3.1.2). Its registers r16 to r31 are all caller-saved, and are not tracked.
 */
#include "x86.h"

constexpr uint8_t REX2 = 0xd5;

/* Skips the legacy prefixes and returns the next byte. */
static uint8_t read_escape(Cursor *cursor)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                       0x66, 0x67, 0xf0, 0xf2, 0xf3};
    uint8_t byte;
    do
        byte = cursor_read_u8(cursor);
    while (memchr(prefixes, byte, sizeof prefixes));
    return byte;
}

bool x86_reencode_rex2(const Code *code, uint32_t offset, LegacyEncoding *legacy)
{
    Cursor cursor = x86_make_instruction_cursor(code, offset), start = cursor;
    const bool is_rex2 = read_escape(&cursor) == REX2;
    const uint8_t payload = cursor_read_u8(&cursor);
    if (!is_rex2 || cursor.error)
        return false;
    const Bytes bytes = cursor_read_bytes(&start, cursor_get_remaining(&start));
    *legacy = (LegacyEncoding){.size = bytes.size,
                               .has_high_reg = get_bit(payload, 6),
                               .has_high_index = get_bit(payload, 5),
                               .has_high_base = get_bit(payload, 4)};
    memcpy(legacy->bytes, bytes.data, bytes.size);
    /* Of two REX prefixes, the first is ignored. */
    uint8_t *prefix = legacy->bytes + cursor_get_offset(&cursor) - 2;
    prefix[0] = (uint8_t)(0x40 | get_bits(payload, 3, 0));
    prefix[1] = get_bit(payload, 7) ? 0x0f : prefix[0];
    return true;
}

bool x86_64_decode_jmpabs(const Code *code, uint32_t offset, Instruction *instruction)
{
    Cursor cursor = x86_make_instruction_cursor(code, offset);
    if (read_escape(&cursor) != REX2 || cursor_read_u16(&cursor) != 0xa100)
        return false;
    const uint64_t target = cursor_read_u64(&cursor);
    if (cursor.error)
        return false;
    begin_instruction(code, offset, (unsigned)cursor_get_offset(&cursor), instruction);
    set_flow(instruction, FLOW_JUMP, TARGET_DIRECT, target);
    return true;
}
