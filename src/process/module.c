/* Opens in-memory modules (the vDSO and JIT objects) on demand. */
#include "jit.h"

const Binary *module_open(Modules *modules, Module *module)
{
    if (module->binary || module->error_message)
        return module->binary;
    const size_t size = (size_t)range_get_size(module->image_range);
    AUTO_FREE uint8_t *bytes = mem_alloc(size, 1);
    const size_t count =
        target_read_memory(modules->target, module->image_range.start, bytes, size);
    if (module->kind == MODULE_JIT)
        jit_prepare_object(bytes, count);
    SearchOptions search = modules->search;
    search.debug_file = nullptr;
    AUTO_FREE char *error = nullptr;
    module->binary = binary_open_memory(module->path, (Bytes){bytes, count}, &search, &error);
    module->error_message = arena_strdup(&modules->arena, error);
    return module->binary;
}

void module_close(Module *module)
{
    binary_close(module->binary);
    binary_close(module->debug_only);
    module->binary = module->debug_only = nullptr;
}
