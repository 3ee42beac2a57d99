#include "original_entry.h"

#include "dwarf/encoded_pointer.h"
#include "dwarf/operation.h"

constexpr int PRIMARY_OPCODE = 0xc0;
constexpr int CFA_LLVM_DEF_ASPACE_CFA = 0x30;
constexpr int CFA_LLVM_DEF_ASPACE_CFA_SF = 0x31;

static bool is_absolute(uint8_t encoding)
{
    return encoding != DW_EH_PE_omit && ((encoding & POINTER_BASE) == DW_EH_PE_absptr ||
                                         (encoding & POINTER_BASE) == DW_EH_PE_aligned);
}

/* Returns the encoding of the personality pointer, or DW_EH_PE_omit. */
static uint8_t skip_augmentation_data(const Cie *cie, const char *augmentation, Cursor *cursor)
{
    Cursor slice = cie->has_augmentation_data ? cursor_read_slice(cursor, cursor_read_uleb(cursor))
                                              : (Cursor){};
    Cursor *data = cie->has_augmentation_data ? &slice : cursor;
    uint8_t encoding = DW_EH_PE_omit;
    for (; *augmentation; augmentation++) {
        if (*augmentation == 'R' || *augmentation == 'L')
            cursor_skip(data, 1);
        else if (*augmentation == 'P' && (encoding = cursor_read_u8(data)) != DW_EH_PE_omit)
            pointer_read(data, cie->section, encoding, 0);
    }
    return encoding;
}

CieDetails cie_read_details(const Cie *cie, bool is_position_independent)
{
    const FrameSection *section = cie->section;
    Cursor header = frame_open_cursor(section, cie->offset);
    uint64_t length = cursor_read_u32(&header);
    const bool is_dwarf64 = length == UINT32_MAX;
    if (is_dwarf64)
        length = cursor_read_u64(&header);
    Cursor cursor = cursor_read_slice(&header, length);
    cursor_skip(&cursor, is_dwarf64 && section->kind == FRAME_DEBUG ? 8 : 4);
    const uint8_t version = cursor_read_u8(&cursor);
    const char *augmentation = cursor_read_string(&cursor);
    cursor_skip(&cursor, version == 4 ? 2 : 0);
    cursor_read_uleb(&cursor);
    cursor_read_sleb(&cursor);
    if (version == 1)
        cursor_skip(&cursor, 1);
    else
        cursor_read_uleb(&cursor);
    if (cursor.error || augmentation[strspn(augmentation, "zRLPSBG")] != '\0')
        return (CieDetails){.error_message = "a CIE has an unknown augmentation string"};
    const uint8_t personality_encoding = skip_augmentation_data(cie, augmentation, &cursor);

    CieDetails details = {cursor_read_bytes(&cursor, cursor_get_remaining(&cursor)),
                          strchr(augmentation, 'G') != nullptr, nullptr};
    if (section->kind == FRAME_EH &&
        ((cie->has_personality && !cie->personality) ||
         (is_position_independent &&
          (is_absolute(personality_encoding) || is_absolute(cie->lsda_encoding) ||
           is_absolute(cie->fde_encoding)))))
        details.error_message = "a pointer in .eh_frame is set by a dynamic relocation";
    return details;
}

/* One character for each operand: 'l' for LEB128, 'e' for an expression, or its size in bytes. */
static const char *get_operand_formats(const Arch *arch, uint8_t opcode)
{
    static const char *const formats[] = {
        [DW_CFA_advance_loc1] = "1",
        [DW_CFA_advance_loc2] = "2",
        [DW_CFA_advance_loc4] = "4",
        [DW_CFA_offset_extended] = "ll",
        [DW_CFA_restore_extended] = "l",
        [DW_CFA_undefined] = "l",
        [DW_CFA_same_value] = "l",
        [DW_CFA_register] = "ll",
        [DW_CFA_def_cfa] = "ll",
        [DW_CFA_def_cfa_register] = "l",
        [DW_CFA_def_cfa_offset] = "l",
        [DW_CFA_def_cfa_expression] = "e",
        [DW_CFA_expression] = "le",
        [DW_CFA_offset_extended_sf] = "ll",
        [DW_CFA_def_cfa_sf] = "ll",
        [DW_CFA_def_cfa_offset_sf] = "l",
        [DW_CFA_val_offset] = "ll",
        [DW_CFA_val_offset_sf] = "ll",
        [DW_CFA_val_expression] = "le",
        [DW_CFA_GNU_args_size] = "l",
        [DW_CFA_GNU_negative_offset_extended] = "ll",
        [CFA_LLVM_DEF_ASPACE_CFA] = "lll",
        [CFA_LLVM_DEF_ASPACE_CFA_SF] = "lll",
    };
    if (opcode & PRIMARY_OPCODE)
        return (opcode & PRIMARY_OPCODE) == DW_CFA_offset ? "l" : "";
    if (opcode < COUNT_OF(formats) && formats[opcode])
        return formats[opcode];
    const VendorCfaEffect effect = arch_get_vendor_cfa_effect(arch, opcode);
    if (effect == VENDOR_CFA_SET_SIGNING)
        return "ll";
    return effect == VENDOR_CFA_ADVANCE_8 ? "8" : "";
}

static bool has_encoded_address(const Cie *cie, Bytes expression)
{
    OpReader reader = op_reader_open_cfi(expression, cie->address_size, cie->section->big_endian);
    DwarfOp op;
    OpStatus status;
    while ((status = op_read_next(&reader, &op)) == OP_READ)
        continue;
    return status == OP_UNKNOWN && op.code == DW_OP_GNU_encoded_addr;
}

InstructionRun cfi_read_instruction_run(const Cie *cie, Bytes *instructions)
{
    InstructionRun run = {.prefix = *instructions};
    const FrameSection *section = cie->section;
    const uint64_t start = (uint64_t)(instructions->data - section->bytes.data);
    Cursor whole = frame_open_cursor(section, start);
    Cursor cursor = cursor_read_slice(&whole, instructions->size);
    *instructions = (Bytes){};
    while (!cursor_is_done(&cursor)) {
        const uint64_t offset = cursor_get_offset(&cursor);
        const uint8_t opcode = cursor_read_u8(&cursor);
        if (opcode == DW_CFA_set_loc) {
            run.location = pointer_read_code(&cursor, cie);
            if (cursor.error)
                break;
            run.has_location = true;
            run.prefix.size = offset - start;
            *instructions = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
            break;
        }
        for (const char *format = get_operand_formats(section->arch, opcode); *format; format++) {
            if (*format == 'e')
                run.has_encoded_address |=
                    has_encoded_address(cie, cursor_read_bytes(&cursor, cursor_read_uleb(&cursor)));
            else if (*format == 'l')
                cursor_read_sleb(&cursor);
            else
                cursor_skip(&cursor, (uint64_t)(*format - '0'));
        }
    }
    return run;
}
