/* Formats x86 instructions for people, with Zydis. */
#include "x86.h"

#include <Zydis/Zydis.h>

static InstructionText format_instruction(Bytes bytes, uint64_t address, ZydisMachineMode mode,
                                          ZydisStackWidth stack_width)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, mode, stack_width);
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    static const ZydisFormatterProperty disabled[] = {
        ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
        ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING};
    for (size_t i = 0; i < sizeof disabled / sizeof *disabled; i++)
        ZydisFormatterSetProperty(&formatter, disabled[i], 0);

    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    InstructionText text = {};
    const bool is_formatted =
        ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes.data, bytes.size, &instruction, operands)) &&
        instruction.length == bytes.size &&
        ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
                                                     instruction.operand_count_visible, text.text,
                                                     sizeof text.text, address, nullptr));
    return is_formatted ? text : (InstructionText){};
}

InstructionText x86_64_format_instruction(Bytes bytes, uint64_t address)
{
    return format_instruction(bytes, address, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

InstructionText i386_format_instruction(Bytes bytes, uint64_t address)
{
    return format_instruction(bytes, address, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
}
