#include "loadable_file.h"

#include "elf/dynamic.h"
#include "input/candidate.h"

#include <limits.h>
#include <search.h>

constexpr size_t MAX_NEEDED = 4096;
constexpr size_t MAX_PATH_LIST_LENGTH = 1 << 16;

static const char *read_string(LoadableFile *file, Arena *arena, Bytes table, uint64_t offset,
                               size_t max_length)
{
    Cursor cursor = cursor_create(table, offset, false);
    const char *text = cursor_read_string(&cursor);
    if (cursor.error || strlen(text) > max_length)
        file->error = "a name in its dynamic section lies outside DT_STRTAB, or is too long";
    return file->error ? "" : arena_strdup(arena, text);
}

static void read_dynamic_section(LoadableFile *file, Arena *arena, const Image *image)
{
    const Bytes strings = image_get_bytes(image, dynamic_get_value(image, DT_STRTAB));
    Cursor cursor = dynamic_open_cursor(image);
    for (DynamicEntry entry; !file->error && dynamic_read_entry(image, &cursor, &entry);) {
        if (entry.tag == DT_NEEDED || entry.tag == DT_FILTER)
            vec_push(&file->needed, read_string(file, arena, strings, entry.value, PATH_MAX));
        else if (entry.tag == DT_SONAME && !file->soname)
            file->soname = read_string(file, arena, strings, entry.value, PATH_MAX);
        else if (entry.tag == DT_RPATH && !file->rpath)
            file->rpath = read_string(file, arena, strings, entry.value, MAX_PATH_LIST_LENGTH);
        else if (entry.tag == DT_RUNPATH && !file->runpath)
            file->runpath = read_string(file, arena, strings, entry.value, MAX_PATH_LIST_LENGTH);
        else if (entry.tag == DT_FLAGS_1)
            file->ignores_default_paths = entry.value & DF_1_NODEFLIB;
        if (file->needed.count > MAX_NEEDED)
            file->error = "it exceeds the limit of 4,096 DT_NEEDED entries";
    }
}

static void read_image(LoadableFile *file, Arena *arena, const char *path)
{
    AUTO_FREE char *parse_error = nullptr;
    AUTO_FREE char *io_error = nullptr;
    Image *image = candidate_open(path, &parse_error, &io_error);
    if (!image) {
        file->error = arena_strdup(arena, io_error ? io_error : parse_error);
        return;
    }
    file->machine = image->machine;
    file->address_size = image->address_size;
    file->big_endian = image->big_endian;
    const Segment *interpreter = image_find_segment(image, PT_INTERP);
    if (!image_is_debug_only(image)) {
        if (interpreter)
            file->interpreter = read_string(file, arena, interpreter->bytes, 0, PATH_MAX);
        read_dynamic_section(file, arena, image);
    }
    image_close(image);
}

const LoadableFile *loadable_file_read(LoadableFileCache *cache, const char *path)
{
    static_assert(offsetof(LoadableFile, id) == 0);
    AUTO_FREE char *io_error = nullptr;
    FileId id;
    if (!candidate_exists(path, &id, &io_error))
        return nullptr;
    LoadableFile *const *known = (LoadableFile *const *)tfind(&id, &cache->tree, file_id_compare);
    if (known)
        return *known;
    LoadableFile *file = mem_alloc(1, sizeof *file);
    file->id = id;
    read_image(file, &cache->arena, path);
    if (!tsearch(file, &cache->tree, file_id_compare))
        mem_exit_out_of_memory();
    return file;
}

static void free_file(void *item)
{
    LoadableFile *file = item;
    vec_free(&file->needed);
    free(file);
}

void loadable_file_cache_deinit(LoadableFileCache *cache)
{
    tdestroy(cache->tree, free_file);
    arena_deinit(&cache->arena);
}
