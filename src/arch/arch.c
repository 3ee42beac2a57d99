/* The table of architectures. */
#include "descriptor.h"

#include <assert.h>

#define NAMED(text) (&(const Arch){.name = (text)})

static const struct {
    uint16_t machine;
    const Arch *class32, *class64; /* for ELFCLASS32 and ELFCLASS64 */
} architectures[] = {
    {EM_X86_64, &arch_x32, &arch_x86_64},
    {EM_386, &arch_i386, &arch_i386},
    {EM_AARCH64, &arch_aarch64_ilp32, &arch_aarch64},
    {EM_ARM, &arch_arm, &arch_arm},
    {EM_RISCV, &arch_riscv32, &arch_riscv64},
    {EM_PPC, &arch_ppc, &arch_ppc},
    {EM_PPC64, &arch_ppc64, &arch_ppc64},
    {EM_S390, &arch_s390, &arch_s390x},
    {EM_MIPS, &arch_mips, &arch_mips64},
    {EM_LOONGARCH, &arch_loongarch32, &arch_loongarch64},
    {EM_SPARC, &arch_sparc, &arch_sparc},
    {EM_SPARC32PLUS, &arch_sparc, &arch_sparc},
    {EM_SPARCV9, &arch_sparc64, &arch_sparc64},
    {EM_BPF, &arch_bpf, &arch_bpf},
    {EM_AVR, &arch_avr, &arch_avr},
    {EM_MSP430, &arch_msp430, &arch_msp430},
    {EM_68K, NAMED("m68k"), NAMED("m68k")},
    {EM_SH, NAMED("sh"), NAMED("sh")},
    {EM_PARISC, NAMED("hppa"), NAMED("hppa64")},
    {EM_ALPHA, NAMED("alpha"), NAMED("alpha")},
    {EM_IA_64, NAMED("ia64"), NAMED("ia64")},
    {EM_XTENSA, NAMED("xtensa"), NAMED("xtensa")},
    {EM_QDSP6, NAMED("hexagon"), NAMED("hexagon")},
    {EM_AMDGPU, NAMED("amdgpu"), NAMED("amdgpu")},
    {EM_CUDA, NAMED("cuda"), NAMED("cuda")},
};

const Arch *arch_find(uint16_t machine, uint8_t address_size)
{
    static const Arch unknown = {.name = "unknown"};
    assert(address_size == 4 || address_size == 8);
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (architectures[i].machine == machine)
            return address_size == 8 ? architectures[i].class64 : architectures[i].class32;
    return &unknown;
}

bool arch_is_padding(const Arch *arch, Bytes bytes)
{
    const Bytes allowed = arch->padding_bytes;
    int previous_byte = -1;
    for (Cursor cursor = cursor_create(bytes, 0, false); !cursor_is_done(&cursor);) {
        if (allowed.size) {
            const uint8_t byte = cursor_read_u8(&cursor);
            if (byte != previous_byte && !memchr(allowed.data, byte, allowed.size))
                return false;
            previous_byte = byte;
        } else {
            const uint32_t word = cursor_read_u32(&cursor);
            if (word != 0 && word != arch->padding_word)
                return false;
        }
    }
    return true;
}

VendorCfaEffect arch_get_vendor_cfa_effect(const Arch *arch, uint8_t opcode)
{
    for (size_t i = 0; i < COUNT_OF(arch->vendor_cfa); i++)
        if (arch->vendor_cfa[i].opcode == opcode)
            return arch->vendor_cfa[i].effect;
    return VENDOR_CFA_UNKNOWN;
}
