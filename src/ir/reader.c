#include "reader.h"

#include "bitcode.h"
#include "llvm.h"

#include <stdio.h>
#include <unistd.h>

constexpr size_t MAX_CALLEE_NAME_LENGTH = 4096; /* each call record has a copy of the name */

typedef struct {
    const IrLibrary *llvm;
    FILE *out;
} IrReader;

/* LLVM's strings are not necessarily NUL-terminated. */
typedef struct {
    const char *data;
    size_t size;
} IrStringView;

typedef struct {
    IrRecordHeader header;
    IrStringView strings[IR_RECORD_STRING_COUNT];
} IrRecord;

static void write_record(const IrReader *reader, const IrRecord *record)
{
    fwrite(&record->header, sizeof record->header, 1, reader->out);
    for (size_t i = 0; i < IR_RECORD_STRING_COUNT; i++) {
        const IrStringView text = record->strings[i];
        if (text.data)
            fwrite(text.data, 1, strnlen(text.data, text.size), reader->out);
        fputc(0, reader->out);
    }
    /* Flush module-level records so that they survive a crash while reading the functions. */
    if (record->header.kind != IR_RECORD_CALL && record->header.kind != IR_RECORD_FUNCTION &&
        (fflush(reader->out) != 0 || ferror(reader->out))) {
        perror("cannot write the IR records");
        _exit(EXIT_FAILURE);
    }
}

static IrStringView get_first_line(const char *text)
{
    text += strspn(text, " \n");
    return (IrStringView){text, strcspn(text, "\n")};
}

static void write_diagnostic(const IrReader *reader, IrRecordKind kind, const char *diagnostic)
{
    const IrStringView first = get_first_line(diagnostic);
    write_record(reader, &(IrRecord){{.kind = (uint8_t)kind},
                                     {first, get_first_line(first.data + first.size)}});
}

static IrStringView get_value_name(const IrLibrary *llvm, LlvmValue *value)
{
    IrStringView name = {};
    name.data = llvm->GetValueName2(value, &name.size);
    /* A leading \1 only tells the code generator to add no prefix. */
    return name.size && name.data[0] == '\1' ? (IrStringView){name.data + 1, name.size - 1} : name;
}

static bool is_inlinable(const IrLibrary *llvm, LlvmValue *callee)
{
    if (!llvm->IsAFunction(callee) || llvm->IsDeclaration(callee) || !llvm->GetSubprogram(callee))
        return false;
    const int linkage = llvm->GetLinkage(callee);
    return linkage != LLVM_LINK_ONCE_ANY && linkage != LLVM_WEAK_ANY;
}

static uint64_t get_mem_intrinsic_length(const IrLibrary *llvm, LlvmValue *call)
{
    LlvmValue *length = llvm->IsAMemIntrinsic(call) ? llvm->GetOperand(call, 2) : nullptr;
    return length && llvm->IsAConstantInt(length) ? llvm->ConstIntGetZExtValue(length)
                                                  : IR_UNKNOWN_LENGTH;
}

/* `last_value_with_line` is the last instruction with a nonzero line, or else the function. */
static void write_call(const IrReader *reader, LlvmValue *call, LlvmValue *last_value_with_line)
{
    const IrLibrary *llvm = reader->llvm;
    LlvmValue *callee = llvm->GetCalledValue(call);
    if (llvm->IsAInlineAsm(callee))
        return;
    IrRecord record = {.header = {.kind = IR_RECORD_CALL,
                                  .length = get_mem_intrinsic_length(llvm, call),
                                  .is_inlinable = is_inlinable(llvm, callee)}};
    if (llvm->IsAGlobalValue(callee))
        record.strings[0] = get_value_name(llvm, callee);
    if (record.strings[0].size > MAX_CALLEE_NAME_LENGTH)
        record.strings[0].size = MAX_CALLEE_NAME_LENGTH;
    if (llvm->InstructionGetDebugLoc(call)) {
        record.header.location =
            last_value_with_line == call ? IR_LOCATION_LINE : IR_LOCATION_LINE_ZERO;
    } else {
        unsigned directory_size = 0, file_size = 0;
        const char *directory = llvm->GetDebugLocDirectory(last_value_with_line, &directory_size);
        const char *file = llvm->GetDebugLocFilename(last_value_with_line, &file_size);
        record.header.location = IR_LOCATION_NONE;
        record.header.line = llvm->GetDebugLocLine(last_value_with_line);
        record.strings[1] = (IrStringView){directory, directory_size};
        record.strings[2] = (IrStringView){file, file_size};
    }
    write_record(reader, &record);
}

static void write_function(const IrReader *reader, LlvmValue *function)
{
    const IrLibrary *llvm = reader->llvm;
    const IrRecordHeader header = {.kind = IR_RECORD_FUNCTION,
                                   .has_subprogram = llvm->GetSubprogram(function) != nullptr,
                                   .is_emitted =
                                       llvm->GetLinkage(function) != LLVM_AVAILABLE_EXTERNALLY};
    write_record(reader, &(IrRecord){header, {get_value_name(llvm, function)}});
    LlvmValue *last_value_with_line = function;
    for (LlvmBlock *block = llvm->GetFirstBasicBlock(function); block;
         block = llvm->GetNextBasicBlock(block)) {
        for (LlvmValue *instruction = llvm->GetFirstInstruction(block); instruction;
             instruction = llvm->GetNextInstruction(instruction)) {
            if (llvm->GetDebugLocLine(instruction) != 0)
                last_value_with_line = instruction;
            if (llvm->IsACallInst(instruction) || llvm->IsAInvokeInst(instruction))
                write_call(reader, instruction, last_value_with_line);
        }
    }
}

/* Without -g, remarks and profiles still create a NoDebug unit. The C API has no emissionKind
 * getter. */
static bool has_debug_compile_unit(const IrLibrary *llvm, LlvmModule *module)
{
    const unsigned count = llvm->GetNamedMetadataNumOperands(module, "llvm.dbg.cu");
    AUTO_FREE LlvmValue **units = mem_alloc(count, sizeof(LlvmValue *));
    llvm->GetNamedMetadataOperands(module, "llvm.dbg.cu", units);
    for (unsigned i = 0; i < count; i++)
        if (!strstr(llvm->PrintValueToString(units[i]), "emissionKind: NoDebug"))
            return true;
    return false;
}

static LlvmModule *parse_module(const IrReader *reader, Bytes bytes)
{
    const IrLibrary *llvm = reader->llvm;
    LlvmBuffer *buffer =
        llvm->CreateMemoryBufferWithMemoryRangeCopy((const char *)bytes.data, bytes.size, "input");
    LlvmModule *module = nullptr;
    char *diagnostic = nullptr;
    if (!llvm->ParseIRInContext(llvm->ContextCreate(), buffer, &module, &diagnostic))
        return module;
    write_diagnostic(reader, IR_RECORD_PARSE_ERROR, diagnostic);
    return nullptr;
}

/* Returns true if the error is in the debug info, that is, if a stripped copy passes the verifier.
 */
static bool write_verifier_error(const IrReader *reader, Bytes bytes, const char *diagnostic)
{
    LlvmModule *copy = parse_module(reader, bytes);
    if (!copy)
        return false;
    reader->llvm->StripModuleDebugInfo(copy);
    char *stripped_diagnostic = nullptr;
    const bool is_valid =
        !reader->llvm->VerifyModule(copy, LLVM_RETURN_STATUS, &stripped_diagnostic);
    write_diagnostic(reader, is_valid ? IR_RECORD_INVALID_DEBUG_INFO : IR_RECORD_INVALID_MODULE,
                     is_valid ? diagnostic : stripped_diagnostic);
    return is_valid;
}

static bool write_module(const IrReader *reader, Bytes bytes)
{
    const IrLibrary *llvm = reader->llvm;
    LlvmModule *module = parse_module(reader, bytes);
    if (!module)
        return false;
    char *diagnostic = nullptr;
    const bool is_invalid = llvm->VerifyModule(module, LLVM_RETURN_STATUS, &diagnostic);
    if (is_invalid && !write_verifier_error(reader, bytes, diagnostic))
        return false;

    const bool has_debug_info = is_invalid || has_debug_compile_unit(llvm, module);
    IrStringView source = {};
    source.data = llvm->GetSourceFileName(module, &source.size);
    write_record(reader, &(IrRecord){{.kind = IR_RECORD_MODULE, .has_debug_info = has_debug_info},
                                     {get_first_line(llvm->GetTarget(module)), source}});
    const unsigned version = llvm->GetModuleDebugMetadataVersion(module);
    if (has_debug_info && version != llvm->DebugMetadataVersion()) {
        AUTO_FREE char *message =
            mem_printf("the module flag \"Debug Info Version\" is %u (0 if missing), expected %u",
                       version, llvm->DebugMetadataVersion());
        write_diagnostic(reader, IR_RECORD_INVALID_DEBUG_INFO, message);
    }
    for (LlvmValue *function = llvm->GetFirstFunction(module); function;
         function = llvm->GetNextFunction(function))
        if (!llvm->IsDeclaration(function))
            write_function(reader, function);
    write_record(reader, &(IrRecord){.header.kind = IR_RECORD_MODULE_END});
    return true;
}

void ir_reader_write_records(void *request)
{
    const IrRequest *ir_request = request;
    const IrReader reader = {ir_request->llvm, fdopen(ir_request->records_fd, "w")};
    if (!reader.out)
        return;
    BitcodeBuffer copy = {};
    size_t module_count = 0;
    bool succeeded = true;
    while (succeeded && bitcode_extract_module(ir_request->bytes, module_count, &copy)) {
        succeeded = write_module(&reader, (Bytes){copy.items, copy.count});
        module_count++;
    }
    vec_free(&copy);
    if (module_count == 0)
        write_module(&reader, ir_request->bytes);
    write_record(&reader, &(IrRecord){.header.kind = IR_RECORD_END});
    fclose(reader.out);
}
