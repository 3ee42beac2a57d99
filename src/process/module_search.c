/* Finds the exact file that was loaded. A different build would produce wrong findings and frames.
 */
#include "module_info.h"

#include "elf/spool.h"
#include "input/candidate.h"
#include "input/remote.h"
#include "input/roots.h"

#include <inttypes.h>
#include <unistd.h>

typedef enum {
    PATH_EXPECTED, /* a different build at this path is a finding */
    PATH_GUESSED,
    PATH_BY_BUILD_ID, /* the path does not name the module */
    PATH_MAPPED,      /* the very file that a running process maps */
} CandidatePathKind;

typedef struct {
    Modules *modules;
    const LoadedModuleInfo *info;
    Module module;
    const char *detail; /* describes a malformed file or a debuginfod miss */
    char *io_error;     /* see candidate.h */
} ModuleSearch;

/* Without a build ID, as in a core from qemu, the file must match the layout in memory. */
static bool has_same_layout(const LoadedModuleInfo *info, const Target *target, const Image *image)
{
    LoadedModuleInfo file = *info;
    module_info_fill_from_image(&file, target, image);
    if (info->has_headers)
        return range_equals(file.extent, info->extent) && file.dynamic == info->dynamic &&
               file.entry == info->entry;
    if (info->dynamic)
        return file.dynamic == info->dynamic;
    if (info->kind != MODULE_EXECUTABLE || !target->auxv.entry)
        return true;
    const Segment *headers = image_find_segment(image, PT_PHDR);
    return file.entry == target->auxv.entry && (image->type == ET_DYN || file.bias == 0) &&
           (!headers || headers->memory.start + file.bias == target->auxv.program_headers);
}

/* The core may contain the build ID note without the program headers, or only a Go build ID. */
static MemoryMatch compare_id_notes(const ModuleSearch *search, const Image *image)
{
    static const char *const names[] = {".note.gnu.build-id", ".note.go.buildid"};
    Target *target = search->modules->target;
    LoadedModuleInfo file = *search->info;
    module_info_fill_from_image(&file, target, image);
    MemoryMatch match = MEMORY_ABSENT;
    for (size_t i = 0; i < COUNT_OF(names) && match == MEMORY_ABSENT; i++) {
        const Section *note = image_find_section(image, names[i]);
        if (note && !range_is_empty(note->memory))
            match = target_compare_memory(target, note->memory.start + file.bias, note->bytes);
    }
    return match;
}

/* Returns a malloc'ed description of how `image` differs from the loaded file, or null if it
 * matches. */
static char *describe_mismatch(const ModuleSearch *search, const Image *image)
{
    const Target *target = search->modules->target;
    const Bytes id = module_info_get_build_id(search->info);
    if (image->machine != target->machine || image->address_size != target->address_size ||
        image->big_endian != target->big_endian || image->type == ET_REL)
        return mem_printf("is %s for %s", image->type == ET_REL ? "an object file" : "built",
                          image->arch->name);
    if (id.size == 0 && !has_same_layout(search->info, target, image))
        return mem_strdup("has a different segment layout than the file that ran");
    if (id.size == 0)
        return compare_id_notes(search, image) == MEMORY_DIFFERS
                   ? mem_strdup("has a different build id than the file that ran")
                   : nullptr;
    if (build_id_equals(id, image->build_id))
        return nullptr;
    AUTO_FREE char *expected = build_id_format(id);
    AUTO_FREE char *found = build_id_format(image->build_id);
    return mem_printf("has the build id %s, but the one that ran has %s", *found ? found : "(none)",
                      expected);
}

static void accept_candidate(ModuleSearch *search, CandidatePathKind kind, const char *path)
{
    Module *module = &search->module;
    Modules *modules = search->modules;
    SearchOptions options = modules->search;
    if (module->kind != MODULE_EXECUTABLE)
        options.debug_file = nullptr;
    const char *name = spool_get_display_path(path);
    if (kind == PATH_MAPPED && strcmp(path, name = search->info->path) != 0) {
        /* Its debug files are in the mount namespace of the process. */
        const char *root =
            arena_printf(&modules->arena, "%s/root", modules->target->proc_directory);
        options.sysroot = options.sysroot ? options.sysroot : root;
        options.original_path = arena_printf(&modules->arena, "%s%s", root, name);
    }
    AUTO_FREE char *error = nullptr;
    Binary *binary =
        inputs_open_slice(modules->inputs, name, path, (Range){0, WHOLE_FILE}, &options, &error);
    if (binary && !binary->has_code) {
        if (search->info->build_id_size && !module->debug_only)
            module->debug_only = binary;
        else
            binary_close(binary);
        return;
    }
    module_close(module);
    module->state = LOOKUP_FOUND;
    module->binary = binary;
    module->is_unverified = binary && kind != PATH_MAPPED && !search->info->build_id_size &&
                            compare_id_notes(search, binary->image) != MEMORY_EQUALS;
    module->error_message = arena_strdup(&modules->arena, error);
    if (kind < PATH_BY_BUILD_ID || !search->info->path) {
        module->path = arena_strdup(&modules->arena, spool_get_display_path(path));
        module->member_offsets = spool_get_member_offsets(path);
    }
}

PRINTF(3, 4)
static void try_candidate(ModuleSearch *search, CandidatePathKind kind, const char *format, ...)
{
    if (search->module.state == LOOKUP_FOUND)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *unresolved_path = mem_vprintf(format, args);
    va_end(args);
    AUTO_FREE char *path = root_resolve_path(unresolved_path, search->modules->search.sysroot);
    FileId id;
    AUTO_FREE char *ignored = nullptr;
    if (!candidate_exists(path, &id, kind == PATH_GUESSED ? &ignored : &search->io_error))
        return;

    Arena *arena = &search->modules->arena;
    AUTO_FREE char *parse_error = nullptr;
    Image *image = candidate_open(path, &parse_error, &search->io_error);
    if (!image) {
        if (parse_error && kind == PATH_EXPECTED && !search->detail)
            search->detail = arena_printf(arena, "%s: %s", path, parse_error);
        return;
    }
    AUTO_FREE char *mismatch = describe_mismatch(search, image);
    image_close(image);
    if (!mismatch) {
        accept_candidate(search, kind, path);
    } else if (kind == PATH_EXPECTED && search->module.state != LOOKUP_MISMATCH) {
        search->module.state = LOOKUP_MISMATCH;
        search->module.error_message = arena_printf(arena, "%s %s", path, mismatch);
    }
}

/* Tries each suffix of `path`, which covers /lib for /usr/lib, and a flat directory of copies. */
static void try_directory(ModuleSearch *search, CandidatePathKind kind, const char *directory,
                          const char *path)
{
    for (const char *suffix = path; suffix; suffix = strchr(suffix, '/')) {
        suffix += strspn(suffix, "/");
        try_candidate(search, kind, "%s/%s", directory, suffix);
    }
}

static void try_path(ModuleSearch *search, CandidatePathKind kind, const char *path)
{
    const SearchOptions *options = &search->modules->search;
    if (options->sysroot)
        try_directory(search, kind, options->sysroot, path);
    /* Only under qemu, which lists no mappings, does a program use files outside its sysroot. */
    const bool ran_on_other_host = options->sysroot && search->modules->target->mappings.count;
    try_candidate(search, ran_on_other_host ? PATH_GUESSED : kind, "%s", path);

    const char *target = search->modules->target->path;
    const char *slash = strrchr(target, '/');
    AUTO_FREE char *core_directory =
        slash ? mem_printf("%.*s", (int)(slash - target), target) : mem_strdup(".");
    if (path[0] != '/')
        try_candidate(search, kind, "%s/%s", core_directory, path);
    try_directory(search, PATH_GUESSED, core_directory, path);
    vec_each (directory, &options->debug_dirs)
        try_directory(search, PATH_GUESSED, *directory, path);
}

/* Compares only the inode: on overlayfs and Btrfs, stat gives another device than the mapping. */
static void try_mapped_path(ModuleSearch *search, const FileMapping *mapping, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_ino == mapping->inode)
        try_candidate(search, PATH_MAPPED, "%s", path);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The kernel opens a mapped file even if it was deleted, or is in another mount namespace. */
static void try_running_process(ModuleSearch *search, const FileMapping *mapping)
{
    const char *directory = search->modules->target->proc_directory;
    AUTO_FREE char *in_root = mem_printf("%s/root%s", directory, mapping->path);
    AUTO_FREE char *executable = mem_printf("%s/exe", directory);
    AUTO_FREE char *link = mem_printf("%s/map_files/%" PRIx64 "-%" PRIx64, directory,
                                      mapping->memory.start, mapping->memory.end);
    try_mapped_path(search, mapping,
                    is_same_file(in_root, mapping->path) ? mapping->path : in_root);
    if (search->info->kind == MODULE_EXECUTABLE)
        try_mapped_path(search, mapping, executable);
    if (access(link, R_OK) == 0)
        try_candidate(search, PATH_MAPPED, "%s", link);
    else if (mapping->is_deleted)
        search->detail = "reading a deleted library through /proc/PID/map_files requires "
                         "CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN";
}

static void try_inputs(ModuleSearch *search, ModuleKeyKind key_kind, const char *text)
{
    const char *path;
    for (size_t i = 0; (path = inputs_find_module(search->modules->inputs, key_kind, text, i)); i++)
        try_candidate(search, PATH_GUESSED, "%s", path);
}

static void try_build_id_directory(ModuleSearch *search, const char *root, const char *directory,
                                   const char *id)
{
    try_candidate(search, PATH_BY_BUILD_ID, "%s%s/.build-id/%.2s/%s", root, directory, id, id + 2);
    /* Some pipelines install the unstripped binary as the debug file. */
    try_candidate(search, PATH_BY_BUILD_ID, "%s%s/.build-id/%.2s/%s.debug", root, directory, id,
                  id + 2);
}

static void try_build_id(ModuleSearch *search, Bytes id)
{
    const SearchOptions *options = &search->modules->search;
    AUTO_FREE char *text = build_id_format(id);
    vec_each (directory, &options->debug_dirs)
        try_build_id_directory(search, "", *directory, text);
    if (options->sysroot)
        try_build_id_directory(search, options->sysroot, "/usr/lib/debug", text);
    try_build_id_directory(search, "", "/usr/lib/debug", text);
    if (search->info->cache_entry)
        try_candidate(search, PATH_BY_BUILD_ID, "%s/%s", search->info->cache_entry,
                      search->info->kind == MODULE_VDSO ? "vdso" : "elf");
    if (!options->debuginfod || search->module.state == LOOKUP_FOUND)
        return;
    const char *not_found_reason = nullptr;
    AUTO_FREE char *path =
        remote_fetch(REMOTE_EXECUTABLE, id, &not_found_reason, &search->io_error);
    if (path)
        try_candidate(search, PATH_BY_BUILD_ID, "%s", path);
    else if (not_found_reason && !search->detail)
        search->detail = arena_printf(&search->modules->arena, "debuginfod: %s", not_found_reason);
}

/* try_build_id has already searched the .build-id directories. */
static void try_debug_file(ModuleSearch *search, Bytes id)
{
    const SearchOptions *options = &search->modules->search;
    if (options->debug_file)
        try_candidate(search, PATH_GUESSED, "%s", options->debug_file);
    if (search->info->path) {
        AUTO_FREE char *path = mem_printf("%s.debug", search->info->path);
        try_path(search, PATH_GUESSED, path);
    }
    if (!options->debuginfod || search->module.state == LOOKUP_FOUND || search->module.debug_only)
        return;
    const char *not_found_reason = nullptr;
    AUTO_FREE char *path =
        remote_fetch(REMOTE_DEBUG_FILE, id, &not_found_reason, &search->io_error);
    if (path)
        try_candidate(search, PATH_BY_BUILD_ID, "%s", path);
}

static const char *describe_missing_module(const ModuleSearch *search)
{
    const Bytes id = module_info_get_build_id(search->info);
    AUTO_FREE char *id_text = build_id_format(id);
    return arena_printf(&search->modules->arena, "%s%s%s%s%s",
                        search->info->is_deleted
                            ? "this module was deleted while the program ran, and no copy was found"
                            : "this module's file was not found",
                        id.size ? "; its build id is " : "", id_text, search->detail ? "; " : "",
                        search->detail ? search->detail : "");
}

Module module_find_file(Modules *modules, const LoadedModuleInfo *info)
{
    ModuleSearch search = {
        modules, info, {.kind = info->kind, .state = LOOKUP_MISSING}, nullptr, nullptr};
    const Bytes id = module_info_get_build_id(info);
    search.module.path = info->path                        ? info->path
                         : info->kind == MODULE_EXECUTABLE ? "[executable]"
                                                           : "[library]";
    search.module.mapped_path = info->path;
    AUTO_FREE char *id_text = build_id_format(id);
    if (id.size)
        try_inputs(&search, MODULE_KEY_BUILD_ID, id_text);
    if (info->mapping && modules->target->proc_directory)
        try_running_process(&search, info->mapping);
    if (info->has_inode_at_path)
        try_candidate(&search, PATH_EXPECTED, "%s", info->path);
    if (!id.size && info->path)
        try_inputs(&search, MODULE_KEY_NAME, info->path);
    if (info->path)
        try_path(&search, PATH_EXPECTED, info->path);
    if (id.size) {
        try_build_id(&search, id);
        try_debug_file(&search, id);
        search.module.build_id = (Bytes){memcpy(mem_alloc(id.size, 1), id.data, id.size), id.size};
    }
    AUTO_FREE char *io_error = search.io_error;
    if (io_error && search.module.state != LOOKUP_FOUND) {
        /* Treat it as found but unreadable, so that it is not a finding. */
        search.module.state = LOOKUP_FOUND;
        search.module.error_message = arena_strdup(&modules->arena, io_error);
    }
    if (search.module.state == LOOKUP_MISSING)
        search.module.error_message = describe_missing_module(&search);
    if (search.module.state != LOOKUP_FOUND && search.module.debug_only)
        search.module.error_message =
            arena_printf(&modules->arena, "%s; names and lines are from its debug file, %s",
                         search.module.error_message, search.module.debug_only->image->path);
    return search.module;
}
