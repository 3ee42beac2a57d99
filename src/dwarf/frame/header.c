#include "dwarf/frame_header.h"

#include "dwarf/encoded_pointer.h"

#include <dwarf.h>
#include <inttypes.h>

static void read_table(FrameHeader *header, const FrameSection *section, Cursor *cursor,
                       uint8_t encoding, uint64_t count, MessageBuffer *message)
{
    header->table_offset = cursor_get_offset(cursor);
    header->entry_size = 2 * (uint64_t)pointer_get_size(encoding, section->address_size);
    if (!pointer_encoding_is_valid(encoding) || header->entry_size == 0)
        cursor_fail_formatted(cursor, message,
                              "table_enc 0x%02x is not a fixed-size pointer encoding", encoding);
    else if (count > cursor_get_remaining(cursor) / header->entry_size)
        cursor_fail_formatted(cursor, message,
                              "fde_count is %" PRIu64 ", but the table's capacity is %" PRIu64,
                              count, cursor_get_remaining(cursor) / header->entry_size);
    if (cursor->error)
        return;

    header->has_table = true;
    header->libgcc_uses_table = encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
                                (section->address + header->table_offset) % 4 == 0;
    vec_reserve(&header->table, (size_t)count);
    for (size_t i = 0; i < count; i++) {
        SearchEntry entry;
        entry.start = pointer_read(cursor, section, encoding, 0);
        entry.fde = pointer_read(cursor, section, encoding, 0);
        if (i > 0 && !header->first_unsorted && entry.start < vec_last(&header->table)->start)
            header->first_unsorted = i;
        vec_push(&header->table, entry);
    }
}

void frame_header_read(FrameHeader *header, const FrameSection *section)
{
    *header = (FrameHeader){};
    FrameSection header_section = *section;
    header_section.data_base = header_section.address;

    Cursor cursor = frame_open_cursor(&header_section, 0);
    MessageBuffer message;
    const uint8_t version = cursor_read_u8(&cursor);
    if (version != 1) {
        header->error = arena_strdup(
            &header->messages,
            message_buffer_format(&message, "unsupported version %u (expected 1)", version));
        return;
    }
    const uint8_t eh_frame_ptr_encoding = cursor_read_u8(&cursor);
    const uint8_t count_encoding = cursor_read_u8(&cursor);
    const uint8_t table_encoding = cursor_read_u8(&cursor);
    header->eh_frame_address = pointer_read(&cursor, &header_section, eh_frame_ptr_encoding, 0);
    if (count_encoding != DW_EH_PE_omit && table_encoding != DW_EH_PE_omit) {
        const uint64_t count = pointer_read(&cursor, &header_section, count_encoding, 0);
        read_table(header, &header_section, &cursor, table_encoding, count, &message);
    }
    header->error = cursor.error ? arena_strdup(&header->messages, cursor.error) : nullptr;
    header->error_offset = cursor.error_offset;
}

void frame_header_deinit(FrameHeader *header)
{
    vec_free(&header->table);
    arena_deinit(&header->messages);
}

/* libgcc tries both ends first, then stops at any entry whose successor starts past the address. */
const SearchEntry *frame_header_search_libgcc(const FrameHeader *header, uint64_t address)
{
    const SearchEntry *table = header->table.items;
    if (header->table.count == 0 || address < table[0].start)
        return nullptr;
    size_t low = 0, high = header->table.count - 1;
    if (address >= table[high].start)
        return &table[high];
    while (low < high) {
        const size_t probe = (low + high) / 2;
        if (address < table[probe].start)
            high = probe;
        else if (address < table[probe + 1].start)
            return &table[probe];
        else
            low = probe + 1;
    }
    return nullptr;
}

/* libunwind looks for the first entry past the address, and takes the one before it. */
const SearchEntry *frame_header_search_libunwind(const FrameHeader *header, uint64_t address)
{
    size_t low = 0, high = header->table.count;
    while (low < high) {
        const size_t probe = (low + high) / 2;
        if (address < header->table.items[probe].start)
            high = probe;
        else
            low = probe + 1;
    }
    return high ? &header->table.items[high - 1] : nullptr;
}
