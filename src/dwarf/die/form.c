#include "dwarf/form.h"

#include <dwarf.h>

constexpr int FORM_LLVM_ADDRX_OFFSET = 0x2001;

Form form_describe(uint64_t form, UnitFormat format)
{
    const Encoding address = (Encoding)format.address_size;
    const Encoding offset = (Encoding)format.offset_size;
    switch (form) {
    case DW_FORM_addr:
        return (Form){address, VALUE_ADDRESS};
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
        return (Form){ENCODING_ULEB, VALUE_ADDRESS_INDEX};
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return (Form){(Encoding)(form - DW_FORM_addrx1 + 1), VALUE_ADDRESS_INDEX};
    case FORM_LLVM_ADDRX_OFFSET:
        return (Form){ENCODING_LLVM_ADDRX_OFFSET, VALUE_ADDRESS_INDEX};

    case DW_FORM_data1:
        return (Form){ENCODING_1, VALUE_CONSTANT};
    case DW_FORM_data2:
        return (Form){ENCODING_2, VALUE_CONSTANT};
    case DW_FORM_data4:
        return (Form){ENCODING_4, VALUE_CONSTANT};
    case DW_FORM_data8:
        return (Form){ENCODING_8, VALUE_CONSTANT};
    case DW_FORM_data16:
        return (Form){ENCODING_16, VALUE_CONSTANT};
    case DW_FORM_udata:
        return (Form){ENCODING_ULEB, VALUE_CONSTANT};
    case DW_FORM_sdata:
        return (Form){ENCODING_SLEB, VALUE_CONSTANT};
    case DW_FORM_implicit_const:
        return (Form){ENCODING_IMPLICIT, VALUE_CONSTANT};
    case DW_FORM_flag:
        return (Form){ENCODING_1, VALUE_FLAG};
    case DW_FORM_flag_present:
        return (Form){ENCODING_IMPLICIT, VALUE_FLAG};

    case DW_FORM_block1:
        return (Form){ENCODING_BLOCK_1, VALUE_BLOCK};
    case DW_FORM_block2:
        return (Form){ENCODING_BLOCK_2, VALUE_BLOCK};
    case DW_FORM_block4:
        return (Form){ENCODING_BLOCK_4, VALUE_BLOCK};
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return (Form){ENCODING_BLOCK_ULEB, VALUE_BLOCK};

    case DW_FORM_string:
        return (Form){ENCODING_STRING, VALUE_STRING};
    case DW_FORM_strp:
        return (Form){offset, VALUE_STRING_OFFSET};
    case DW_FORM_line_strp:
        return (Form){offset, VALUE_LINE_STRING_OFFSET};
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return (Form){offset, VALUE_SUPPLEMENT_STRING_OFFSET};
    case DW_FORM_strx:
    case DW_FORM_GNU_str_index:
        return (Form){ENCODING_ULEB, VALUE_STRING_INDEX};
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return (Form){(Encoding)(form - DW_FORM_strx1 + 1), VALUE_STRING_INDEX};

    case DW_FORM_ref1 ... DW_FORM_ref8:
        return (Form){(Encoding)(1 << (form - DW_FORM_ref1)), VALUE_UNIT_REFERENCE};
    case DW_FORM_ref_udata:
        return (Form){ENCODING_ULEB, VALUE_UNIT_REFERENCE};
    case DW_FORM_ref_addr:
        return (Form){format.version == 2 ? address : offset, VALUE_SECTION_REFERENCE};
    case DW_FORM_ref_sup4:
        return (Form){ENCODING_4, VALUE_SUPPLEMENT_REFERENCE};
    case DW_FORM_ref_sup8:
        return (Form){ENCODING_8, VALUE_SUPPLEMENT_REFERENCE};
    case DW_FORM_GNU_ref_alt:
        return (Form){offset, VALUE_SUPPLEMENT_REFERENCE};
    case DW_FORM_ref_sig8:
        return (Form){ENCODING_8, VALUE_SIGNATURE};

    case DW_FORM_sec_offset:
        return (Form){offset, VALUE_SECTION_OFFSET};
    case DW_FORM_loclistx:
        return (Form){ENCODING_ULEB, VALUE_LOCATION_LIST_INDEX};
    case DW_FORM_rnglistx:
        return (Form){ENCODING_ULEB, VALUE_RANGE_LIST_INDEX};
    case DW_FORM_indirect:
        return (Form){ENCODING_INDIRECT, VALUE_NONE};
    default:
        return (Form){ENCODING_UNKNOWN, VALUE_NONE};
    }
}
