/* The subset of LLVM's C API in use, declared here so that the build needs no LLVM headers. */
#pragma once

#include "ir/library.h"

#include <stddef.h>
#include <stdint.h>

typedef struct LlvmContext LlvmContext;
typedef struct LlvmBuffer LlvmBuffer;
typedef struct LlvmModule LlvmModule;
typedef struct LlvmBlock LlvmBlock;
typedef struct LlvmValue LlvmValue;
typedef struct LlvmMetadata LlvmMetadata;
typedef struct LlvmDisassembler LlvmDisassembler;

constexpr int LLVM_RETURN_STATUS = 2; /* LLVMVerifierFailureAction */

/* LLVMLinkage */
enum {
    LLVM_AVAILABLE_EXTERNALLY = 1,
    LLVM_LINK_ONCE_ANY = 2,
    LLVM_WEAK_ANY = 5,
};

/* X(return type, name without the "LLVM" prefix, parameter types...) */
/* clang-format off */
#define LLVM_FUNCTIONS(X) \
    X(void, GetVersion, unsigned *, unsigned *, unsigned *) \
    X(void, ParseCommandLineOptions, int, const char *const *, const char *) \
    X(LlvmDisassembler *, CreateDisasmCPUFeatures, const char *, const char *, const char *, void *, int, void *, void *) \
    X(size_t, DisasmInstruction, LlvmDisassembler *, const uint8_t *, uint64_t, uint64_t, char *, size_t) \
    X(LlvmContext *, ContextCreate, void) \
    X(LlvmBuffer *, CreateMemoryBufferWithMemoryRangeCopy, const char *, size_t, const char *) \
    X(int, ParseIRInContext, LlvmContext *, LlvmBuffer *, LlvmModule **, char **) \
    X(int, VerifyModule, LlvmModule *, int, char **) \
    X(int, StripModuleDebugInfo, LlvmModule *) \
    X(unsigned, DebugMetadataVersion, void) \
    X(unsigned, GetModuleDebugMetadataVersion, LlvmModule *) \
    X(const char *, GetTarget, LlvmModule *) \
    X(const char *, GetSourceFileName, LlvmModule *, size_t *) \
    X(unsigned, GetNamedMetadataNumOperands, LlvmModule *, const char *) \
    X(void, GetNamedMetadataOperands, LlvmModule *, const char *, LlvmValue **) \
    X(char *, PrintValueToString, LlvmValue *) \
    X(LlvmValue *, GetFirstFunction, LlvmModule *) \
    X(LlvmValue *, GetNextFunction, LlvmValue *) \
    X(LlvmBlock *, GetFirstBasicBlock, LlvmValue *) \
    X(LlvmBlock *, GetNextBasicBlock, LlvmBlock *) \
    X(LlvmValue *, GetFirstInstruction, LlvmBlock *) \
    X(LlvmValue *, GetNextInstruction, LlvmValue *) \
    X(LlvmValue *, IsACallInst, LlvmValue *) \
    X(LlvmValue *, IsAInvokeInst, LlvmValue *) \
    X(LlvmValue *, IsAMemIntrinsic, LlvmValue *) \
    X(LlvmValue *, IsAInlineAsm, LlvmValue *) \
    X(LlvmValue *, IsAGlobalValue, LlvmValue *) \
    X(LlvmValue *, IsAFunction, LlvmValue *) \
    X(LlvmValue *, IsAConstantInt, LlvmValue *) \
    X(int, IsDeclaration, LlvmValue *) \
    X(int, GetLinkage, LlvmValue *) \
    X(LlvmValue *, GetCalledValue, LlvmValue *) \
    X(LlvmValue *, GetOperand, LlvmValue *, unsigned) \
    X(unsigned long long, ConstIntGetZExtValue, LlvmValue *) \
    X(const char *, GetValueName2, LlvmValue *, size_t *) \
    X(LlvmMetadata *, GetSubprogram, LlvmValue *) \
    X(LlvmMetadata *, InstructionGetDebugLoc, LlvmValue *) \
    X(unsigned, GetDebugLocLine, LlvmValue *) \
    X(const char *, GetDebugLocDirectory, LlvmValue *, unsigned *) \
    X(const char *, GetDebugLocFilename, LlvmValue *, unsigned *)
/* clang-format on */

struct IrLibrary {
    char *error_message; /* if set, the other fields are invalid */
    void *handle;
    unsigned version;
#define MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__);
    LLVM_FUNCTIONS(MEMBER)
#undef MEMBER
};
