/* Runs every decoder at every offset of the input and checks the contract in arch.h. */
#include "arch/arch.h"
#include "check_bytes.h"

static void decode_at_every_offset(Decoder *decode, const Code *code)
{
    for (uint32_t offset = 0; decode && offset < code->bytes.size; offset++) {
        Instruction instruction;
        decode(code, offset, &instruction);
        if (instruction.size == 0 || instruction.size > code->bytes.size - offset)
            abort();
    }
}

static void decode_blocks(const Arch *arch, const Code *code)
{
    AUTO_FREE uint8_t *byte_flags = mem_alloc(code->bytes.size + 1, 1);
    byte_flags[code->bytes.size] = CODE_BYTE_DATA;
    for (uint32_t offset = 0; arch->decode_block && offset < code->bytes.size;) {
        Instruction block[4], single;
        const Instruction *end =
            arch->decode_block(code, byte_flags, offset, block, block + COUNT_OF(block));
        for (const Instruction *instruction = block; instruction < end;
             offset += instruction++->size) {
            arch->decode(code, offset, &single);
            if (instruction->size != single.size || instruction->flow != single.flow ||
                instruction->target != single.target || instruction->clobbers != single.clobbers)
                abort();
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const Image architectures[] = {
        {.machine = EM_X86_64, .address_size = 8},
        {.machine = EM_386, .address_size = 4},
        {.machine = EM_AARCH64, .address_size = 8},
        {.machine = EM_ARM, .address_size = 4},
        {.machine = EM_RISCV, .address_size = 8},
        {.machine = EM_RISCV, .address_size = 4},
        {.machine = EM_PPC64, .address_size = 8},
        {.machine = EM_S390, .address_size = 8, .big_endian = true},
    };
    for (const Image *image = architectures; image < architectures + COUNT_OF(architectures);
         image++) {
        const Arch *arch = arch_find(image->machine, image->address_size);
        /* At the top of the address space, branch targets wrap around. */
        const Code code = {.bytes = {data, size},
                           .address = size % 2 ? 0 : UINT64_MAX - size,
                           .big_endian = image->big_endian};
        decode_at_every_offset(arch->decode, &code);
        decode_at_every_offset(arch->decode_thumb, &code);
        decode_blocks(arch, &code);
    }
    return 0;
}
