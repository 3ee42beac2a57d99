/*
 * Linux and gdb list the mapped files in NT_FILE. qemu writes no such note, and gdb's is the first
 * thing that a truncated core loses. The fallback is the dynamic loader's link map and the ELF
 * headers in memory.
 */
#include "module_info.h"

#include "appended_modules.h"
#include "base/sort.h"
#include "elf/format.h"
#include "input/candidate.h"
#include "jit.h"

constexpr size_t MAX_FILES = 8192;
constexpr size_t MAX_VDSO_SIZE = 1 << 20;

/* A file that was loaded twice, as dlmopen does, is one module. */
static bool find_duplicate_module(const Modules *modules, const Module *module, size_t *index)
{
    for (*index = 0; *index < modules->list.count; ++*index) {
        const Module *other = &modules->list.items[*index];
        if (build_id_equals(other->build_id, module->build_id) &&
            strcmp(other->path, module->path) == 0)
            return true;
    }
    return false;
}

static void module_deinit(Module *module)
{
    module_close(module);
    free((void *)module->build_id.data);
}

static void add_module(Modules *modules, Module module, const LoadedModuleInfo *info)
{
    size_t index;
    if (find_duplicate_module(modules, &module, &index))
        module_deinit(&module);
    else
        vec_push(&modules->list, module);
    vec_push(&modules->mappings, {info->extent, info->bias, .module_index = index});
    if (modules->mappings.count > MAX_FILES)
        modules->limit_error = "the core dump exceeds the limit of 8,192 libraries";
}

static void add_file(Modules *modules, LoadedModuleInfo *info)
{
    const Module module = module_find_file(modules, info);
    if (module.binary)
        module_info_fill_from_image(info, modules->target, module.binary->image);
    add_module(modules, module, info);
}

static void add_vdso(Modules *modules, uint64_t address)
{
    LoadedModuleInfo info = {.header_address = address};
    module_info_read_headers(&info, modules->target);
    if (!info.has_headers || info.file_size > MAX_VDSO_SIZE)
        return;
    const uint64_t size = info.file_size ? info.file_size : range_get_size(info.extent);
    if (size > MAX_VDSO_SIZE ||
        target_is_address_truncated(modules->target, address + size - sizeof(uint64_t)))
        return;
    const Module module = {.kind = MODULE_VDSO,
                           .path = "[vdso]",
                           .state = LOOKUP_FOUND,
                           .image_range = range_from_size(address, size)};
    add_module(modules, module, &info);
}

typedef struct {
    const FileMapping *first, *last;
    bool is_executable; /* some mapping has an executable segment */
    bool is_unknown;    /* some mapping has no segment: gdb omits those that it does not dump */
} MappingRun;

/* Returns the consecutive mappings of one file, within the extent of its PT_LOAD segments. */
static MappingRun find_mapping_run(const Target *target, const FileMapping *first,
                                   const LoadedModuleInfo *info)
{
    const uint64_t end = info->has_headers ? info->extent.end : UINT64_MAX;
    MappingRun run = {.first = first, .last = first};
    for (const FileMapping *next = first; next <= vec_last(&target->mappings); next++) {
        const bool is_other_file = strcmp(next->path, first->path) != 0;
        if (next > first && (next->memory.start >= end || (is_other_file && !info->data_mapping)))
            break;
        /* A copy of the text, a gap between segments, or something appended to the file. */
        if (is_other_file || (info->has_headers && next->file_offset >= info->loaded_size))
            continue;
        const TargetSegment *segment = target_find_segment(target, next->memory.start);
        run.last = next;
        run.is_executable |= segment && segment->is_executable;
        run.is_unknown |= !segment;
    }
    return run;
}

/* Also true for an unreadable file, so that the module search reports the I/O error. */
static bool may_be_elf_file(const char *path)
{
    AUTO_FREE char *parse_error = nullptr;
    AUTO_FREE char *io_error = nullptr;
    FileId id;
    Image *image = candidate_exists(path, &id, &io_error)
                       ? candidate_open(path, &parse_error, &io_error)
                       : nullptr;
    const bool is_elf = image != nullptr;
    image_close(image);
    return is_elf || io_error;
}

static bool is_foreign_program(const char *path)
{
    AUTO_FREE char *error = nullptr;
    FileBuffer *contents = file_buffer_open(path, &error);
    const bool is_foreign = contents && format_detect(contents->bytes).kind == FORMAT_FOREIGN_CODE;
    file_buffer_close(contents);
    return is_foreign;
}

/* coredump_filter decides this for all ELF files at once, so the executable shows it. */
static bool has_dumped_elf_headers(Target *target)
{
    const FileMapping *mapping = target_find_mapping(target, target->auxv.program_headers);
    LoadedModuleInfo executable = {.header_address = mapping ? mapping->memory.start : 0};
    module_info_read_headers(&executable, target);
    return executable.has_headers;
}

/* To run from huge pages, a program replaces its text with a copy in memory or in another file. */
static bool has_copied_text(const Target *target, const LoadedModuleInfo *info)
{
    const TargetSegment *text = target_find_segment(target, info->text_address);
    const FileMapping *mapping = target_find_mapping(target, info->text_address);
    return info->data_mapping && text && text->is_executable &&
           (!mapping || strcmp(mapping->path, info->data_mapping->path) != 0);
}

static void add_loaded_file(const Target *target, LoadedModuleInfo *info,
                            const FileMapping *mapping, LoadedModuleInfos *infos)
{
    info->kind =
        range_contains(info->extent, target->auxv.entry) ? MODULE_EXECUTABLE : MODULE_LIBRARY;
    info->mapping = mapping;
    info->path = mapping->path;
    info->is_deleted = mapping->is_deleted;
    vec_push(infos, *info);
}

/* If the text segment starts with the ELF header, then only the data still names the file. */
static void collect_copied_headers(Target *target, LoadedModuleInfos *infos)
{
    vec_each (segment, &target->segments) {
        if (!segment->is_executable || target_find_mapping(target, segment->memory.start) ||
            infos->count > MAX_FILES)
            continue;
        LoadedModuleInfo info = {.header_address = segment->memory.start};
        module_info_read_headers(&info, target);
        if (has_copied_text(target, &info))
            add_loaded_file(target, &info, info.data_mapping, infos);
    }
}

/* A process may also map an ELF file just to read it, or run code from a file that is not ELF. */
static bool is_loaded_elf(Target *target, const LoadedModuleInfo *info, const MappingRun *run)
{
    const bool has_multiple_mappings = run->last > run->first;
    if (has_copied_text(target, info))
        return true;
    if (info->has_headers)
        return info->has_data ? has_multiple_mappings && (run->is_executable || run->is_unknown)
                              : run->is_executable || run->is_unknown;
    if (info->has_distant_headers)
        return has_multiple_mappings && (run->is_executable || run->is_unknown);
    uint64_t magic;
    if (target_read_uint(target, info->header_address, SELFMAG, &magic) || !has_multiple_mappings ||
        is_memory_file(info->path))
        return false;
    if (run->is_executable && (target_is_address_truncated(target, info->header_address) ||
                               !has_dumped_elf_headers(target)))
        return !is_foreign_program(info->path);
    return (run->is_executable || run->is_unknown) && may_be_elf_file(info->path);
}

static void collect_mapped_files(Target *target, LoadedModuleInfos *infos)
{
    for (size_t i = 0; i < target->mappings.count && infos->count <= MAX_FILES; i++) {
        const FileMapping *mapping = &target->mappings.items[i];
        if (mapping->file_offset != 0)
            continue;
        LoadedModuleInfo info = {.path = mapping->path, .header_address = mapping->memory.start};
        module_info_read_headers(&info, target);
        if (info.is_mapped_as_data)
            continue;
        const MappingRun run = find_mapping_run(target, mapping, &info);
        i = (size_t)(run.last - target->mappings.items);
        if (!info.has_headers)
            info.extent = (Range){mapping->memory.start, run.last->memory.end};
        if (is_loaded_elf(target, &info, &run))
            add_loaded_file(target, &info,
                            has_copied_text(target, &info) ? info.data_mapping : mapping, infos);
    }
}

static void find_by_mappings(Modules *modules)
{
    LoadedModuleInfos infos = {};
    collect_mapped_files(modules->target, &infos);
    collect_copied_headers(modules->target, &infos);
    vec_sort_by(&infos, header_address);
    for (ModuleKind kind = MODULE_EXECUTABLE; kind <= MODULE_LIBRARY; kind++)
        vec_each (info, &infos)
            if (info->kind == kind && !modules->limit_error)
                add_file(modules, info);
    /* A debugger ignores NT_FILE. In a running process, the list may change while it is read. */
    LoadedModuleInfos libraries = {};
    vec_each (info, &infos) {
        if (info->kind == MODULE_EXECUTABLE && !modules->target->proc_directory) {
            modules->link_map_error =
                link_map_read(modules->target, info->dynamic, MAX_FILES, &libraries);
            break;
        }
    }
    vec_free(&libraries);
    vec_free(&infos);
}

/* The executable's dynamic section leads to the link map. */
static LoadedModuleInfo find_executable(Target *target)
{
    LoadedModuleInfo named = {.kind = MODULE_EXECUTABLE,
                              .path = target_read_path(target, target->auxv.execfn)};
    if (!named.path)
        named.path = target->command;
    vec_each (segment, &target->segments) {
        LoadedModuleInfo info = named;
        info.header_address = segment->memory.start;
        module_info_read_headers(&info, target);
        if (!info.has_headers)
            continue;
        if (target->auxv.entry ? range_contains(info.extent, target->auxv.entry)
                               : info.header_address != target->auxv.vdso)
            return info;
    }
    return named;
}

/* For a module without a file: from `start` to the end of its writable data. */
static Range estimate_extent(const Target *target, uint64_t start, uint64_t data_address)
{
    const TargetSegment *segment = target_find_segment(target, data_address);
    return (Range){start, segment ? segment->memory.end : data_address};
}

static void add_linked_library(Modules *modules, LoadedModuleInfo *library,
                               const Module *executable)
{
    Target *target = modules->target;
    LoadedModuleInfo with_headers = *library;
    with_headers.header_address = library->bias; /* nearly every library is linked to start at 0 */
    module_info_read_headers(&with_headers, target);
    if (with_headers.has_headers && with_headers.dynamic == library->dynamic)
        *library = with_headers;
    else
        library->extent = estimate_extent(target, library->bias, library->dynamic);

    /* The loader's path is in the executable's PT_INTERP, which may not be in the core. */
    const Segment *loader =
        executable->binary ? image_find_segment(executable->binary->image, PT_INTERP) : nullptr;
    if (!library->path && loader && library->bias == target->auxv.interpreter) {
        Cursor name = cursor_create(loader->bytes, 0, false);
        library->path = arena_strdup(&modules->arena, cursor_read_string(&name));
    }
    if (library->has_headers && !library->has_data &&
        !(library->path && strchr(library->path, '/')))
        target->auxv.vdso = library->header_address;
    else if (library->bias != target->auxv.vdso)
        add_file(modules, library);
}

static void find_by_link_map(Modules *modules)
{
    Target *target = modules->target;
    LoadedModuleInfo executable = find_executable(target);
    if (!executable.path && !executable.has_headers)
        return;
    const TargetSegment *text = target_find_segment(target, target->auxv.entry);
    if (!executable.has_headers && text)
        executable.extent = text->memory;
    add_file(modules, &executable);

    LoadedModuleInfos libraries = {};
    modules->link_map_error = link_map_read(target, executable.dynamic, MAX_FILES, &libraries);
    vec_sort_by(&libraries, dynamic);
    vec_each (library, &libraries)
        add_linked_library(modules, library, &modules->list.items[0]);
    vec_free(&libraries);
}

void modules_discover(Modules *modules, Target *target, const InputList *inputs,
                      const SearchOptions *search)
{
    *modules = (Modules){.target = target, .inputs = inputs, .search = *search};
    if (target->mappings.count)
        find_by_mappings(modules);
    else
        find_by_link_map(modules);
    modules_add_appended_images(modules);
    if (target->auxv.vdso)
        add_vdso(modules, target->auxv.vdso);
    if (!modules->limit_error)
        jit_find_objects(modules);
    vec_sort_by(&modules->mappings, memory.start);
}

bool module_find_mapped_file(Modules *modules, const FileMapping *mapping, ModuleKind kind,
                             Bytes build_id, const char *cache_entry, Module *module)
{
    LoadedModuleInfo info = {.kind = kind,
                             .path = kind == MODULE_VDSO ? nullptr : mapping->path,
                             .is_deleted = mapping->is_deleted,
                             .has_inode_at_path = mapping->inode != 0,
                             .cache_entry = cache_entry,
                             .build_id_size = build_id.size};
    assert(build_id.size <= sizeof info.build_id);
    memcpy(info.build_id, build_id.data, build_id.size);
    FileId id;
    AUTO_FREE char *io_error = nullptr;
    if (info.path && build_id.size == 0 &&
        (candidate_exists(info.path, &id, &io_error) ? !may_be_elf_file(info.path)
                                                     : is_memory_file(info.path)))
        return false;
    *module = module_find_file(modules, &info);
    return true;
}

void modules_deinit(Modules *modules)
{
    vec_each (module, &modules->list)
        module_deinit(module);
    vec_free(&modules->list);
    vec_free(&modules->mappings);
    arena_deinit(&modules->arena);
}
