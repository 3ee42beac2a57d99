#include "llvm.h"

#include "base/memory.h"

#include <dlfcn.h>

#define INSTALL_HINT "install libLLVM 17 or later, or specify one with --libllvm"

constexpr unsigned MIN_SUPPORTED_VERSION = 17; /* older readers always drop invalid debug info */
constexpr unsigned MIN_PROBED_VERSION = 10; /* so that the error can report an outdated library */
constexpr unsigned MAX_PROBED_VERSION = 40;

static void *open_library(const char *name)
{
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

/* A newer LLVM reads the bitcode of all older ones. *name is malloc'ed. */
static void *open_newest_library(char **name)
{
    static const struct {
        const char *prefix, *suffix;
    } name_patterns[] = {{".so.", ".1"}, {"-", ".so.1"}, {"-", ".so"}};
    for (unsigned version = MAX_PROBED_VERSION; version >= MIN_PROBED_VERSION; version--) {
        for (size_t i = 0; i < COUNT_OF(name_patterns); i++) {
            *name = mem_printf("libLLVM%s%u%s", name_patterns[i].prefix, version,
                               name_patterns[i].suffix);
            void *handle = open_library(*name);
            if (handle)
                return handle;
            free(*name);
        }
    }
    *name = mem_strdup("libLLVM.so");
    return open_library(*name);
}

static void *resolve_symbol(void *handle, const char *name, const char **missing_symbol)
{
    void *function = dlsym(handle, name);
    if (!function)
        *missing_symbol = name;
    return function;
}

/* Returns a malloc'ed error message, or null on success. */
static char *bind_functions(IrLibrary *llvm, void *handle, const char *name)
{
    const char *missing_symbol = nullptr;
#define BIND(Result, member, ...)                                                                  \
    llvm->member = (typeof(llvm->member))resolve_symbol(handle, "LLVM" #member, &missing_symbol);
    LLVM_FUNCTIONS(BIND)
#undef BIND
    if (!llvm->ContextCreate)
        return mem_printf("%s is not libLLVM: " INSTALL_HINT, name);
    if (llvm->GetVersion)
        llvm->GetVersion(&llvm->version, nullptr, nullptr);
    if (llvm->version < MIN_SUPPORTED_VERSION)
        return mem_printf("%s is too old to read LLVM IR: " INSTALL_HINT, name);
    if (missing_symbol)
        return mem_printf("%s does not export %s: specify another libLLVM with --libllvm", name,
                          missing_symbol);
    static const char *const arguments[] = {"dwlint", "-disable-auto-upgrade-debug-info"};
    llvm->ParseCommandLineOptions(COUNT_OF(arguments), arguments, "");
    return nullptr;
}

IrLibrary *ir_library_load(const char *name)
{
    IrLibrary *llvm = mem_alloc(1, sizeof *llvm);
    AUTO_FREE char *found_name = nullptr;
    /* Never closed: LLVM does not expect to be unloaded. */
    void *handle = name ? open_library(name) : open_newest_library(&found_name);
    llvm->handle = handle;
    if (handle)
        llvm->error_message = bind_functions(llvm, handle, name ? name : found_name);
    else if (name)
        llvm->error_message =
            mem_printf("LLVM IR needs libLLVM, which cannot be loaded: %s", dlerror());
    else
        llvm->error_message =
            mem_strdup("LLVM IR needs libLLVM, and none was found: " INSTALL_HINT);
    return llvm;
}

const char *ir_library_get_error(const IrLibrary *library)
{
    return library->error_message;
}

void ir_library_free(IrLibrary *library)
{
    if (library)
        free(library->error_message);
    free(library);
}
