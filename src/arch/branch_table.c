#include "arch/branch_table.h"

#include "decoder.h"

BranchTableReader branch_table_open(const Code *code, uint32_t start_offset, uint8_t entry_size)
{
    return (BranchTableReader){.cursor = make_data_cursor(code, start_offset),
                               .start_offset = start_offset,
                               .next_offset = start_offset,
                               .end_offset = code->bytes.size,
                               .code_size = code->bytes.size,
                               .entry_size = entry_size};
}

bool branch_table_read_entry(BranchTableReader *reader, BranchTableEntry *entry)
{
    const uint64_t entry_end = reader->next_offset + reader->entry_size;
    if (entry_end > reader->end_offset)
        return false;
    const uint64_t target_offset =
        reader->start_offset + 2 * cursor_read_uint(&reader->cursor, reader->entry_size);
    if (target_offset < entry_end || target_offset >= reader->code_size) {
        reader->end_offset = reader->next_offset;
        return false;
    }
    *entry = (BranchTableEntry){(uint32_t)reader->next_offset, (uint32_t)target_offset};
    reader->next_offset = entry_end;
    if (target_offset < reader->end_offset)
        reader->end_offset = target_offset;
    return true;
}
