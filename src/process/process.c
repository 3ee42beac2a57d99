#include "process.h"

void process_init(Process *process, Modules *modules)
{
    *process = (Process){.modules = modules,
                         .target = modules->target,
                         .abi = modules->target->arch->core,
                         .tables = mem_alloc(modules->list.count, sizeof *process->tables)};
}

void process_deinit(Process *process)
{
    for (size_t i = 0; i < process->modules->list.count; i++) {
        if (process->tables[i].model.binary) {
            analysis_cache_free(process->tables[i].analysis_cache);
            model_deinit(&process->tables[i].model);
        }
    }
    free(process->tables);
    free(process->rule_cache);
    cfi_deinit(&process->reader);
}

static const Binary *get_binary(Process *process, const ModuleMapping *module_mapping)
{
    Modules *modules = process->modules;
    return module_mapping ? module_open(modules, &modules->list.items[module_mapping->module_index])
                          : nullptr;
}

const ModuleTables *process_get_tables(Process *process, const ModuleMapping *module_mapping)
{
    const Binary *binary = get_binary(process, module_mapping);
    if (!binary)
        return nullptr;
    ModuleTables *tables = &process->tables[module_mapping->module_index];
    if (!tables->model.binary) {
        model_build_without_units(&tables->model, binary);
        if (binary->has_code && binary->image->arch->abi &&
            binary->image->arch->abi == process->target->arch->abi)
            tables->analysis_cache = analysis_cache_new(&tables->model);
    }
    return tables;
}

/* gdb, too, prefers .debug_frame. */
const Fde *module_tables_find_fde(const ModuleTables *tables, uint64_t address)
{
    const Fde *fde = unwind_find_fde(tables->model.unwind, FRAME_DEBUG, address);
    return fde ? fde : unwind_find_fde(tables->model.unwind, FRAME_EH, address);
}

const FrameStateInfo *module_tables_get_facts(const ModuleTables *tables, uint64_t address)
{
    static const FrameStateInfo none = {.row_check = ROW_CHECK_UNDECIDED};
    return tables->analysis_cache ? analysis_cache_query(tables->analysis_cache, address) : &none;
}

const CfiRow *process_find_row(Process *process, const Fde *fde, uint64_t address)
{
    if (process->reader.fde != fde)
        cfi_start_fde(&process->reader, fde);
    return cfi_seek_row(&process->reader, address);
}

bool process_read_uint(Process *process, uint64_t address, unsigned size, uint64_t *number)
{
    if (target_read_uint(process->target, address, size, number))
        return true;
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, address);
    const Binary *binary = get_binary(process, module_mapping);
    if (!binary)
        return false;
    const Segment *segment =
        image_find_segment_by_address(binary->image, address - module_mapping->bias);
    if (segment && segment->flags & PF_W)
        return false; /* the file has only the initial value */
    Cursor cursor = cursor_create(image_get_bytes(binary->image, address - module_mapping->bias), 0,
                                  process->target->big_endian);
    *number = cursor_read_uint(&cursor, size);
    return !cursor.error;
}

bool process_is_code(Process *process, uint64_t address)
{
    const TargetSegment *dumped = target_find_segment(process->target, address);
    if (dumped)
        return dumped->is_executable;
    /* gdb writes no segment for a mapping that it does not dump. */
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, address);
    const Binary *binary = get_binary(process, module_mapping);
    if (!binary)
        return module_mapping || modules_find_foreign_code(process->modules, address);
    const Segment *segment =
        image_find_segment_by_address(binary->image, address - module_mapping->bias);
    return binary->image->segments.count == 0 || (segment && segment->flags & PF_X);
}

Code process_get_code(Process *process, uint64_t address, uint8_t *buffer, size_t size)
{
    if (!process_is_code(process, address))
        return (Code){};
    const Target *target = process->target;
    Code code = {.bytes = {buffer, target_read_memory(process->target, address, buffer, size)},
                 .big_endian = target->big_endian && !target->arch->has_little_endian_code};
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, address);
    const Binary *binary = code.bytes.size ? nullptr : get_binary(process, module_mapping);
    if (binary)
        code = image_get_code(binary->image, range_from_size(address - module_mapping->bias, size));
    code.address = address;
    return code;
}

UnwindValue process_load_value(Process *process, uint64_t address, unsigned size)
{
    UnwindValue result = {UNWIND_ERROR_NONE, 0};
    if (!process_read_uint(process, address, size, &result.value))
        result.error = target_is_address_truncated(process->target, address)
                           ? UNWIND_ERROR_TRUNCATED
                           : UNWIND_ERROR_UNREADABLE;
    return result;
}

UnwindValue process_get_register(const Process *process, const Registers *registers,
                                 uint64_t number)
{
    if (process->abi->pc_column != COLUMN_NONE && number == process->abi->pc_column)
        return (UnwindValue){UNWIND_ERROR_NONE, registers->pc};
    if (!register_is_known(registers, number))
        return (UnwindValue){UNWIND_ERROR_UNKNOWN_REGISTER, 0};
    return (UnwindValue){UNWIND_ERROR_NONE, registers->values[number]};
}
