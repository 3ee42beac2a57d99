/* The names of DWARF constants, for messages. */
#pragma once

#include <stdint.h>

typedef struct {
    char text[56];
} ConstantName;

/* Such as "DW_TAG_subprogram", or "DW_TAG_0x4711" for one that is not known. */
ConstantName dwarf_format_tag(uint64_t tag);
ConstantName dwarf_format_attribute(uint64_t attribute);
ConstantName dwarf_format_form(uint64_t form);
ConstantName dwarf_format_operation(uint64_t opcode);
ConstantName dwarf_format_encoding(uint64_t encoding);
