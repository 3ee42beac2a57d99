#include "dwarf/line.h"

#include <dwarf.h>

constexpr uint32_t MAX_FILE = INT32_MAX;
constexpr unsigned FILE_ENTRY_NUMBER_COUNT = 3; /* directory index, modification time, size */

typedef struct {
    uint64_t address;
    uint64_t operation; /* op_index, which only VLIW machines use */
    uint32_t line;
    uint32_t file;
    uint32_t is_prologue_end; /* gcc would store a bool as a byte, and stall on loading a word */
} LineRegisters;

void line_program_init(LineProgram *program, const LineHeader *header)
{
    program->header = header;
    program->cursor = header->program;
    program->file_limit = header->file_limit;
    program->unknown.offset = 0;
    program->has_vendor_opcode = false;
    for (unsigned opcode = header->opcode_base; opcode < COUNT_OF(program->special); opcode++) {
        const unsigned adjusted = opcode - header->opcode_base;
        program->special[opcode].operations = (uint8_t)(adjusted / header->line_range);
        program->special[opcode].lines =
            (uint32_t)(header->line_base + (int)(adjusted % header->line_range));
    }
}

void line_program_seek(LineProgram *program, uint64_t offset)
{
    program->cursor = program->header->program;
    cursor_skip(&program->cursor, offset - cursor_get_offset(&program->cursor));
}

CURSOR_INLINE void advance_address(LineRegisters *registers, const LineHeader *header,
                                   uint64_t operations)
{
    if (__builtin_expect(header->operations_per_instruction > 1, 0)) {
        const uint64_t total = registers->operation + operations;
        registers->operation = total % header->operations_per_instruction;
        operations = total / header->operations_per_instruction;
    }
    registers->address += operations * header->instruction_size;
}

CURSOR_INLINE void add_row(LineSequence *sequence, LineRegisters *registers, uint64_t mask)
{
    *vec_add(&sequence->rows) =
        (LineRow){registers->address & mask, (int32_t)registers->line, registers->file & MAX_FILE,
                  registers->is_prologue_end & 1};
    registers->is_prologue_end = false;
}

[[gnu::cold]] static void record_unknown_opcode(LineProgram *program, uint8_t opcode,
                                                uint64_t offset, uint64_t address)
{
    if (opcode >= DW_LNE_lo_user) {
        program->has_vendor_opcode = true;
    } else if (program->unknown.offset == 0) {
        program->unknown.offset = offset;
        program->unknown.address = address;
        program->unknown.opcode = opcode;
    }
}

/* Returns true for DW_LNE_end_sequence. Opcodes that are not known are skipped by their length. */
CURSOR_INLINE bool execute_extended_opcode(LineProgram *program, Cursor *cursor,
                                           LineRegisters *registers)
{
    Cursor operands = cursor_read_slice(cursor, cursor_read_uleb(cursor));
    const uint8_t opcode = cursor_read_u8(&operands);
    switch (opcode) {
    case DW_LNE_end_sequence:
        if (cursor_is_done(&operands))
            return true;
        cursor_fail(cursor, "DW_LNE_end_sequence has a length above 1");
        break;
    case DW_LNE_set_address:
        if (cursor_get_remaining(&operands) != program->header->format.address_size)
            cursor_fail(cursor, "DW_LNE_set_address operand size differs from address_size");
        registers->address = cursor_read_uint(&operands, program->header->format.address_size);
        registers->operation = 0;
        break;
    case DW_LNE_define_file:
        if (program->header->format.version >= 5)
            break;
        program->file_limit++;
        cursor_read_string(&operands);
        for (unsigned i = 0; i < FILE_ENTRY_NUMBER_COUNT; i++)
            cursor_read_uleb(&operands);
        if (operands.error || !cursor_is_done(&operands))
            cursor_fail(cursor, "the length of DW_LNE_define_file differs from its operands");
        break;
    case DW_LNE_set_discriminator:
        cursor_read_uleb(&operands);
        if (operands.error || !cursor_is_done(&operands))
            cursor_fail(cursor, "the length of DW_LNE_set_discriminator differs from its operand");
        break;
    default:
        /* A length of 0 is how linkers that work in place pad a table. */
        if (!operands.error)
            record_unknown_opcode(program, opcode, cursor_get_offset(&operands) - 1,
                                  registers->address);
    }
    return false;
}

CURSOR_INLINE void skip_operands(const LineHeader *header, Cursor *cursor, uint8_t opcode)
{
    Cursor counts = cursor_create(header->operand_counts, opcode - 1U, false);
    for (uint8_t count = cursor_read_u8(&counts); count > 0; count--)
        cursor_read_uleb(cursor);
}

bool line_program_next_sequence(LineProgram *program, LineSequence *sequence)
{
    const LineHeader *header = program->header;
    const uint8_t opcode_base = header->opcode_base;
    const uint64_t mask = get_address_mask(header->format.address_size);
    Cursor cursor = program->cursor;
    LineRegisters registers = {.line = 1, .file = 1};
    bool is_terminated = false;
    sequence->offset = cursor_get_offset(&cursor);
    sequence->rows.count = 0;

    while (!is_terminated && !cursor_is_done(&cursor)) {
        const uint8_t opcode = cursor_read_u8(&cursor);
        if (opcode >= opcode_base) {
            advance_address(&registers, header, program->special[opcode].operations);
            registers.line += program->special[opcode].lines;
            add_row(sequence, &registers, mask);
            continue;
        }
        switch (opcode) {
        case 0:
            if ((is_terminated = execute_extended_opcode(program, &cursor, &registers)))
                add_row(sequence, &registers, mask);
            break;
        case DW_LNS_copy:
            add_row(sequence, &registers, mask);
            break;
        case DW_LNS_advance_pc:
            advance_address(&registers, header, cursor_read_uleb(&cursor));
            break;
        case DW_LNS_advance_line:
            registers.line += (uint32_t)cursor_read_sleb(&cursor);
            break;
        case DW_LNS_set_file: {
            const uint64_t file = cursor_read_uleb(&cursor);
            registers.file = file > MAX_FILE ? MAX_FILE : (uint32_t)file;
            break;
        }
        case DW_LNS_set_column:
            cursor_read_uleb(&cursor);
            break;
        case DW_LNS_negate_stmt:
            break;
        case DW_LNS_const_add_pc:
            advance_address(&registers, header, program->special[UINT8_MAX].operations);
            break;
        case DW_LNS_fixed_advance_pc:
            registers.address += cursor_read_u16(&cursor);
            registers.operation = 0;
            break;
        case DW_LNS_set_prologue_end:
            registers.is_prologue_end = true;
            break;
        default:
            skip_operands(header, &cursor, opcode);
        }
    }
    program->cursor = cursor;
    sequence->is_terminated = is_terminated;
    sequence->file_limit = program->file_limit;
    return sequence->rows.count > 0;
}
