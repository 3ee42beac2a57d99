/* Each enables the common extensions, since the disassembler rejects the instructions of others. */
#include "descriptor.h"

#define RISCV_FEATURES "+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbs,+zcb"

const LlvmTarget llvm_aarch64 = {"AArch64", {"aarch64"}, .cpu = "", .features = "+all"};
const LlvmTarget llvm_arm = {
    "ARM", {"armv8a", "armebv8a"}, {"thumbv8a", "thumbebv8a"}, "", "+neon,+crypto"};
const LlvmTarget llvm_ppc64 = {
    "PowerPC", {"powerpc64le", "powerpc64"}, .cpu = "pwr10", .features = ""};
const LlvmTarget llvm_ppc = {"PowerPC", {"powerpcle", "powerpc"}, .cpu = "", .features = ""};
const LlvmTarget llvm_riscv32 = {"RISCV", {"riscv32"}, .cpu = "", .features = RISCV_FEATURES};
const LlvmTarget llvm_riscv64 = {"RISCV", {"riscv64"}, .cpu = "", .features = RISCV_FEATURES};
const LlvmTarget llvm_s390x = {"SystemZ", {nullptr, "s390x"}, .cpu = "z16", .features = ""};
const LlvmTarget llvm_mips = {"Mips", {"mipsel", "mips"}, .cpu = "mips32r2", .features = ""};
const LlvmTarget llvm_mips64 = {"Mips", {"mips64el", "mips64"}, .cpu = "mips64r2", .features = ""};
const LlvmTarget llvm_loongarch64 = {"LoongArch", {"loongarch64"}, .cpu = "", .features = "+d"};
