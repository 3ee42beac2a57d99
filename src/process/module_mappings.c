/* Lookups by run-time address. */
#include "process/modules.h"

#include "base/sort.h"
#include "module_info.h"

const ModuleMapping *modules_find_mapping(const Modules *modules, uint64_t address)
{
    const size_t after = vec_upper_bound(&modules->mappings, memory.start, address);
    const ModuleMapping *module_mapping = after ? &modules->mappings.items[after - 1] : nullptr;
    return module_mapping && range_contains(module_mapping->memory, address) ? module_mapping
                                                                             : nullptr;
}

/* gdb writes no segment for a mapping that it does not dump, so its permissions are unknown. */
static bool may_be_code(const Target *target, const FileMapping *mapping)
{
    const TargetSegment *segment = target_find_segment(target, mapping->memory.start);
    return !segment || segment->is_executable;
}

const FileMapping *modules_find_foreign_code(const Modules *modules, uint64_t address)
{
    const FileMapping *mapping = target_find_mapping(modules->target, address);
    return mapping && may_be_code(modules->target, mapping) && !is_memory_file(mapping->path) &&
                   !modules_find_mapping(modules, address)
               ? mapping
               : nullptr;
}
