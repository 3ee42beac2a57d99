/* The parent side of reading IR: starts the child and parses its records as untrusted input. */
#include "llvm.h"
#include "reader.h"

#include "base/child.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr int MIB = 1 << 20;
constexpr unsigned MIN_CPU_SECONDS = 20; /* plus one second per MiB of input */
constexpr uint64_t MIN_MEMORY_LIMIT = 1024 * MIB;
constexpr uint64_t MEMORY_PER_BYTE = 100;
constexpr int MAX_DIAGNOSTIC_LENGTH = 300;

typedef struct {
    IrModule *module;
    const IrLibrary *llvm;
    const char *format_name; /* "IR" or "bitcode" */
    const char *unit;
    char *error;
    bool is_in_invalid_module, has_end_record;
} IrModuleBuilder;

static const char *copy_string(IrModule *module, const char *text)
{
    return *text ? arena_strdup(&module->strings, text) : nullptr;
}

static const char *copy_path(IrModule *module, const char *directory, const char *file)
{
    if (!*directory || !*file || *file == '/')
        return copy_string(module, file);
    return arena_printf(&module->strings, "%s/%s", directory, file);
}

static void add_call(IrModule *module, IrRecordHeader header, const char *const *strings)
{
    if (module->functions.count == 0)
        return;
    vec_push(&vec_last(&module->functions)->calls,
             {.callee = copy_string(module, strings[0]),
              .location = header.location,
              .length = header.length,
              .is_inlinable = header.is_inlinable,
              .preceding_line = {copy_path(module, strings[1], strings[2]), header.line}});
}

static void set_verifier_error(IrModule *module, const char *const *strings)
{
    if (module->verifier_error)
        return;
    module->verifier_error =
        arena_printf(&module->strings, "%.*s", MAX_DIAGNOSTIC_LENGTH, strings[0]);
    if (*strings[1])
        module->invalid_ir =
            arena_printf(&module->strings, "%.*s", MAX_DIAGNOSTIC_LENGTH, strings[1]);
}

static void add_record(IrModuleBuilder *builder, IrRecordHeader header, const char *const *strings)
{
    IrModule *module = builder->module;
    switch ((IrRecordKind)header.kind) {
    case IR_RECORD_MODULE:
        module->target_triple = copy_string(module, strings[0]);
        module->has_debug_info |= header.has_debug_info != 0;
        builder->unit = copy_string(module, strings[1]);
        break;
    case IR_RECORD_INVALID_DEBUG_INFO:
        set_verifier_error(module, strings);
        module->has_debug_info = builder->is_in_invalid_module = true;
        break;
    case IR_RECORD_FUNCTION:
        vec_push(&module->functions, {.name = copy_string(module, strings[0]),
                                      .unit = builder->unit,
                                      .has_subprogram = header.has_subprogram,
                                      .is_emitted = header.is_emitted});
        break;
    case IR_RECORD_CALL:
        add_call(module, header, strings);
        break;
    case IR_RECORD_PARSE_ERROR:
        builder->error = mem_printf(
            "LLVM %s is corrupt or has a version that libLLVM %u does not support: %.*s",
            builder->format_name, builder->llvm->version, MAX_DIAGNOSTIC_LENGTH, strings[0]);
        break;
    case IR_RECORD_INVALID_MODULE:
        builder->error = mem_printf("LLVM %s is invalid, even without its debug info: %.*s",
                                    builder->format_name, MAX_DIAGNOSTIC_LENGTH, strings[0]);
        break;
    case IR_RECORD_MODULE_END:
        builder->is_in_invalid_module = false;
        break;
    case IR_RECORD_END:
        builder->has_end_record = true;
        break;
    }
}

static void read_records(IrModuleBuilder *builder, int descriptor)
{
    const off_t size = lseek(descriptor, 0, SEEK_END);
    if (size <= 0)
        return;
    void *data = mmap(nullptr, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        mem_exit_out_of_memory();
    Cursor cursor = cursor_create((Bytes){data, (size_t)size}, 0, false);
    while (!cursor_is_done(&cursor) && !builder->error) {
        IrRecordHeader header;
        const Bytes header_bytes = cursor_read_bytes(&cursor, sizeof header);
        const char *strings[IR_RECORD_STRING_COUNT];
        for (size_t i = 0; i < IR_RECORD_STRING_COUNT; i++)
            strings[i] = cursor_read_string(&cursor);
        if (cursor.error)
            break;
        memcpy(&header, header_bytes.data, sizeof header);
        add_record(builder, header, strings);
    }
    munmap(data, (size_t)size);
}

static char *format_child_error(const IrModuleBuilder *builder, ChildStatus exit_status,
                                ChildLimits limits)
{
    if (exit_status.signal == SIGXCPU)
        return mem_printf("limit exceeded: libLLVM did not read this %s in %u seconds of CPU time",
                          builder->format_name, limits.cpu_seconds);
    char log_text[MAX_DIAGNOSTIC_LENGTH] = "";
    (void)!pread(limits.log_descriptor, log_text, sizeof log_text - 1, 0);
    if (strstr(log_text, "out of memory") || strstr(log_text, "bad_alloc"))
        return mem_printf("limit exceeded: libLLVM needs more than %" PRIu64
                          " MiB for this %s, which may be corrupt",
                          limits.max_bytes / MIB, builder->format_name);
    log_text[strcspn(log_text, "\n")] = '\0';
    const char *reason = exit_status.signal ? sigdescr_np(exit_status.signal) : nullptr;
    if (*log_text || !reason)
        reason = *log_text ? log_text : "no error message";
    return mem_printf("libLLVM %u failed on this %s, which is probably corrupt: %s",
                      builder->llvm->version, builder->format_name, reason);
}

static char *format_start_error(int error)
{
    return mem_printf("cannot start the libLLVM child process: %s", strerror(error));
}

static char *read_in_child(IrModule *module, IrRequest request, int log_fd)
{
    const Bytes bytes = request.bytes;
    const ChildLimits limits = {.cpu_seconds = MIN_CPU_SECONDS + (unsigned)(bytes.size / MIB),
                                .max_bytes =
                                    MIN_MEMORY_LIMIT + (uint64_t)bytes.size * MEMORY_PER_BYTE,
                                .log_descriptor = log_fd};
    const ChildStatus exit_status = child_run(ir_reader_write_records, &request, limits);
    if (exit_status.error)
        return format_start_error(exit_status.error);
    const bool is_bitcode = bytes.size > 0 && (bytes.data[0] == 'B' || bytes.data[0] == 0xde);
    IrModuleBuilder builder = {
        .module = module, .llvm = request.llvm, .format_name = is_bitcode ? "bitcode" : "IR"};
    read_records(&builder, request.records_fd);
    if (builder.error || builder.has_end_record)
        return builder.error;
    module->is_partial = builder.is_in_invalid_module && exit_status.signal != SIGXCPU;
    return module->is_partial ? nullptr : format_child_error(&builder, exit_status, limits);
}

char *ir_module_read(IrModule *module, const IrLibrary *llvm, Bytes bytes)
{
    *module = (IrModule){};
    const int log_fd = memfd_create("llvm-log", MFD_CLOEXEC);
    if (log_fd < 0)
        return format_start_error(errno);
    const int records_fd = memfd_create("llvm-records", MFD_CLOEXEC);
    char *error = records_fd < 0
                      ? format_start_error(errno)
                      : read_in_child(module, (IrRequest){llvm, bytes, records_fd}, log_fd);
    if (records_fd >= 0)
        close(records_fd);
    close(log_fd);
    return error;
}

void ir_module_deinit(IrModule *module)
{
    vec_each (function, &module->functions)
        vec_free(&function->calls);
    vec_free(&module->functions);
    arena_deinit(&module->strings);
}
