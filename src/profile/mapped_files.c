#include "mapped_files.h"

#include "elf/reader.h"
#include "process/sample_unwinder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/fs.h>
#include <search.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

static int compare_files(const void *left, const void *right)
{
    const MappedFile *a = left, *b = right;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    if (a->is_compat_vdso != b->is_compat_vdso)
        return a->is_compat_vdso - b->is_compat_vdso;
    const int order = memcmp(&a->build_id, &b->build_id, sizeof a->build_id);
    return order ? order : strcmp(a->path, b->path);
}

MappedFile *mapped_files_intern(MappedFiles *files, const MappedFile *file)
{
    MappedFile *const *found = tfind(file, &files->tree, compare_files);
    if (found)
        return *found;
    MappedFile *copy = mem_alloc(1, sizeof *copy);
    *copy = *file;
    copy->path = arena_strdup(&files->modules.arena, file->path);
    copy->is_interpreter = fnmatch("ld?(64)?(-*).so*", basename(file->path), FNM_EXTMATCH) == 0;
    if (!tsearch(copy, &files->tree, compare_files))
        mem_exit_out_of_memory();
    return copy;
}

void mapped_files_deinit(MappedFiles *files)
{
    tdestroy(files->tree, free);
    files->modules.mappings = (typeof(files->modules.mappings)){}; /* the caller's */
    modules_deinit(&files->modules);
}

/* Returns the malloc'ed entry for `id` in perf's build-id cache, or null. */
static char *get_cache_entry(Bytes id)
{
    const char *directory = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (id.size == 0 || (!directory && !home))
        return nullptr;
    AUTO_FREE char *text = build_id_format(id);
    return mem_printf("%s%s/.build-id/%.2s/%s", directory ? directory : home,
                      directory ? "" : "/.debug", text, text + 2);
}

static Bytes get_own_vdso(void)
{
    constexpr size_t MIN_PAGE_SIZE = 4096;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval returns addresses as integers */
    const uint8_t *data = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
    ElfHeader header;
    if (!data || !elf_read_header((Bytes){data, MIN_PAGE_SIZE}, &header))
        return (Bytes){};
    return (Bytes){data, (size_t)header.fields.e_shoff +
                             (size_t)header.fields.e_shnum * header.section_header_size};
}

/* A profile does not contain the vDSO. That of this process is the same if the kernel is. */
static void try_own_vdso(MappedFiles *files, const ProfileSample *sample, Module *module)
{
    const char *release = files->header->os_release;
    struct utsname host;
    if (module->build_id.size == 0 &&
        (uname(&host) != 0 || (release && strcmp(release, host.release) != 0)))
        return;
    SearchOptions search = files->modules.search;
    search.debug_file = nullptr;
    AUTO_FREE char *error = nullptr;
    Binary *binary = binary_open_memory(module->path, get_own_vdso(), &search, &error);
    if (!binary || binary->image->machine != sample->machine ||
        binary->image->address_size != sample->address_size ||
        (module->build_id.size && !build_id_equals(module->build_id, binary->image->build_id))) {
        binary_close(binary);
        return;
    }
    module_close(module);
    module->binary = binary;
    module->state = LOOKUP_FOUND;
    module->error_message = nullptr;
}

/* perf records build ids only for files that contain a sampled pc. The inode identifies the others,
 * with its generation, since a linker's new output often reuses the number. */
static bool is_same_inode(const MappedFile *file, const char *path)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    struct stat status;
    uint32_t generation[2] = {}; /* declared as a long, but file systems write an int */
    const bool is_same =
        fstat(descriptor, &status) == 0 && status.st_ino == file->inode &&
        (file->generation == 0 || ioctl(descriptor, FS_IOC_GETVERSION, generation) != 0 ||
         generation[0] == file->generation);
    close(descriptor);
    return is_same;
}

static size_t read_no_memory(Target *, uint64_t, void *, size_t)
{
    return 0;
}

static void find_module(MappedFiles *files, MappedFile *file, FileMapping mapping,
                        const ProfileSample *sample)
{
    Modules *modules = &files->modules;
    file->is_resolved = true;
    file->module_index = NOT_A_MODULE;
    if (modules->list.count == MAX_SAMPLED_MODULES) {
        modules->limit_error = "the profile exceeds the limit of 8,192 modules";
        return;
    }
    const char *name = file->is_compat_vdso ? "[vdso32]" : file->path;
    const PerfBuildId recorded_id =
        file->build_id.size ? file->build_id : perf_header_find_build_id(files->header, name);
    const Bytes id = {recorded_id.bytes, recorded_id.size};
    AUTO_FREE char *cache_entry = get_cache_entry(id);
    /* The file that ran takes precedence over an input of the same name. */
    if (id.size == 0 && file->kind != MODULE_VDSO && !modules->search.sysroot &&
        is_same_inode(file, file->path))
        mapping.inode = file->inode; /* otherwise it stays 0 */

    static const TargetCallbacks callbacks = {.read_memory = read_no_memory};
    Target target = {.callbacks = &callbacks,
                     .path = files->profile_path,
                     .machine = sample->machine,
                     .arch = sample->arch,
                     .address_size = sample->address_size,
                     .big_endian = sample->big_endian,
                     .mappings = {&mapping, 1, 1}};
    Target *const sample_target = modules->target;
    modules->target = &target;
    Module module;
    const bool is_module =
        module_find_mapped_file(modules, &mapping, file->kind, id, cache_entry, &module);
    modules->target = sample_target;
    if (!is_module)
        return;
    if (file->kind == MODULE_VDSO) {
        module.path = name;
        if (!module.binary)
            try_own_vdso(files, sample, &module);
    }
    module.is_unverified = module.is_unverified && !is_same_inode(file, module.path);
    file->module_index = modules->list.count;
    vec_push(&modules->list, module);
}

/* Segments may share a page of the file, so prefer the executable one with the most bytes there. */
static const Segment *find_mapped_segment(const Image *image, Range offsets)
{
    const Segment *best = nullptr;
    uint64_t best_score = 0;
    vec_each (segment, &image->segments) {
        const uint64_t size = range_get_size(
            range_intersect(offsets, range_from_size(segment->file_offset, segment->bytes.size)));
        const uint64_t score = size | (segment->flags & PF_X ? UINT64_C(1) << 63 : 0);
        if (segment->type == PT_LOAD && size && score > best_score) {
            best = segment;
            best_score = score;
        }
    }
    return best;
}

bool mapped_files_resolve(MappedFiles *files, MappedFile *file, const FileMapping *mapping,
                          const ProfileSample *sample, ModuleMapping *result)
{
    if (!file->is_resolved)
        find_module(files, file, *mapping, sample);
    if (file->module_index == NOT_A_MODULE)
        return false;
    /* Without program headers, addresses are file offsets. */
    *result = (ModuleMapping){.memory = mapping->memory,
                              .bias = mapping->memory.start - mapping->file_offset,
                              .module_index = file->module_index};
    const Module *module = &files->modules.list.items[file->module_index];
    if (!module->binary || module->binary->image->segments.count == 0)
        return true;
    const Segment *segment =
        find_mapped_segment(module->binary->image,
                            range_from_size(mapping->file_offset, range_get_size(mapping->memory)));
    if (segment)
        result->bias += segment->file_offset - segment->memory.start;
    return segment != nullptr;
}
