#include "dwarf/encoded_pointer.h"

#include <dwarf.h>

uint64_t pointer_read(Cursor *cursor, const FrameSection *section, uint8_t encoding,
                      uint64_t function)
{
    const uint64_t field_address = section->address + cursor_get_offset(cursor);
    uint64_t base = 0;
    switch (encoding & POINTER_BASE) {
    case DW_EH_PE_pcrel:
        base = field_address;
        break;
    case DW_EH_PE_datarel:
        base = section->data_base;
        break;
    case DW_EH_PE_funcrel:
        base = function;
        break;
    case DW_EH_PE_aligned:
        cursor_skip(cursor, -field_address % section->address_size);
        break;
    }
    const uint64_t number = pointer_read_number(cursor, encoding, section->address_size);
    return number ? address_wrap(base + number, section->address_size) : 0;
}

uint64_t pointer_read_code(Cursor *cursor, const Cie *cie)
{
    cursor_skip(cursor, cie->segment_size);
    if (cie->fde_encoding == DW_EH_PE_absptr)
        return cursor_read_uint(cursor, cie->address_size);
    return pointer_read(cursor, cie->section, cie->fde_encoding, 0);
}
