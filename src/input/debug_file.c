/* Searches gdb's locations for the separate debug file, and validates it against the binary. */
#include "file_search.h"

#include <inttypes.h>
#include <libdeflate.h>

typedef struct {
    const Image *image;
    const char *link_name; /* the name in .gnu_debuglink, or nullptr */
    uint32_t crc;
    bool needs_build_id, needs_crc;
} DebugFileQuery;

static DebugFileQuery make_query(const Image *image)
{
    DebugFileQuery query = {.image = image};
    const Section *section = image_find_section(image, ".gnu_debuglink");
    if (!section)
        return query;
    Cursor cursor = cursor_create(section->bytes, 0, image->big_endian);
    const char *name = cursor_read_string(&cursor);
    cursor_skip(&cursor, -cursor_get_offset(&cursor) % 4);
    query.crc = cursor_read_u32(&cursor);
    query.link_name = cursor.error || !*name ? nullptr : name;
    return query;
}

char *debug_link_make_key(const char *name, uint32_t crc)
{
    return mem_printf("%s/%08" PRIx32, name, crc);
}

uint32_t debug_file_compute_crc(const Image *image)
{
    constexpr uint64_t CHUNK_SIZE = 4 << 20;
    uint32_t crc = 0;
    for (Cursor cursor = cursor_create(image_get_file_bytes(image), 0, false);
         !cursor_is_done(&cursor);) {
        const Bytes chunk = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor) < CHUNK_SIZE
                                                           ? cursor_get_remaining(&cursor)
                                                           : CHUNK_SIZE);
        crc = libdeflate_crc32(crc, chunk.data, chunk.size);
        image_evict_pages(image, chunk);
    }
    return crc;
}

static bool is_loaded_as_code(const Image *image, Range code)
{
    const Segment *segment = image_find_segment_by_address(image, code.start);
    return segment && segment->flags & PF_X && range_encloses(segment->memory, code);
}

/* DWARF refers to these sections. Tools such as patchelf move other sections after linking. */
static bool is_layout_significant(const Image *image, const Section *section)
{
    if (section->flags & SHF_EXECINSTR)
        return true;
    return image->type != ET_REL && image->sections.count > 1 &&
           (strcmp(section->name, ".data") == 0 || strcmp(section->name, ".rodata") == 0 ||
            strcmp(section->name, ".bss") == 0);
}

static bool has_same_layout(const Section *binary_section, const Section *debug_section)
{
    return debug_section->is_size_inferred
               ? binary_section->memory.start == debug_section->memory.start
               : range_equals(binary_section->memory, debug_section->memory);
}

static char *validate_layout(const Image *image, const Image *candidate)
{
    const bool has_sections = image->sections.count > 1;
    LoadedSection loaded;
    for (size_t i = 0; image_get_loaded_section(candidate, i, &loaded); i++) {
        const Section *debug_section = loaded.section;
        if (!is_layout_significant(image, debug_section))
            continue;
        const Section *binary_section = image_find_section_by_address(image, loaded.start);
        if (has_sections ? binary_section && has_same_layout(binary_section, debug_section)
                         : is_loaded_as_code(image, debug_section->memory))
            continue;
        if (image->type == ET_REL)
            return mem_printf("has a different section layout: the binary has no %s of %" PRIu64
                              " bytes",
                              debug_section->name, range_get_size(debug_section->memory));
        return mem_printf("has a different section layout: its %s is at %#" PRIx64 "..%#" PRIx64
                          ", where the binary has no such section",
                          debug_section->name, debug_section->memory.start,
                          debug_section->memory.end);
    }
    return nullptr;
}

static char *validate_candidate(const void *context, const Image *candidate)
{
    const DebugFileQuery *query = context;
    const Image *image = query->image;
    if (candidate->machine != image->machine || candidate->address_size != image->address_size ||
        candidate->big_endian != image->big_endian)
        return mem_printf("is for a different architecture: %s, expected %s", candidate->arch->name,
                          image->arch->name);
    if ((query->needs_build_id || (image->build_id.size && candidate->build_id.size)) &&
        !build_id_equals(image->build_id, candidate->build_id)) {
        AUTO_FREE char *expected_id = build_id_format(image->build_id);
        AUTO_FREE char *actual_id = build_id_format(candidate->build_id);
        return mem_printf("has the build id %s, but the binary has %s",
                          *actual_id ? actual_id : "(none)", expected_id);
    }
    if (query->needs_crc) {
        const uint32_t crc = debug_file_compute_crc(candidate);
        if (crc != query->crc)
            return mem_printf(
                "has the CRC %08" PRIx32 ", but .gnu_debuglink expects %08" PRIx32
                ": it was modified after the link was added, or is from another build",
                crc, query->crc);
    }
    return validate_layout(image, candidate);
}

/*
 * gdb appends the binary's absolute directory to `debug_dir`. Each suffix of `directory` is tried
 * as well, which covers a sysroot, a staged install and a flat directory of debug files.
 */
static void try_debug_dir(FileSearch *search, const char *debug_dir, const char *directory,
                          const char *link_name)
{
    for (const char *suffix = directory; suffix;
         suffix = *suffix ? strchrnul(suffix + 1, '/') : nullptr)
        search_try_path(search, "%s%s/%s", debug_dir, suffix, link_name);
}

static void try_debuglink(FileSearch *search, const char *link_name)
{
    const struct BinaryStore *store = search->binary->store;
    vec_each (name, &store->binary_paths) {
        AUTO_FREE char *directory = path_get_directory(*name);
        search_try_path(search, "%s/%s", directory, link_name);
        search_try_path(search, "%s/.debug/%s", directory, link_name);
    }
    vec_each (debug_dir, &store->debug_dirs)
        vec_each (directory, &store->binary_directories)
            try_debug_dir(search, *debug_dir, *directory, link_name);
}

FileLookup debug_file_find(const Binary *binary)
{
    const Bytes id = binary->image->build_id;
    AUTO_FREE char *id_text = build_id_format(id);
    DebugFileQuery by_id = make_query(binary->image);
    DebugFileQuery by_link = by_id;
    by_id.needs_build_id = true;
    /* gdb rejects a .gnu_debuglink target with a different CRC even if its build id matches. */
    by_link.needs_crc = true;

    FileSearch search = {.binary = binary, .validate = validate_candidate, .query = &by_id};
    search_try_build_id(&search, id);
    if (by_link.link_name) {
        search.query = &by_link;
        try_debuglink(&search, by_link.link_name);
        search.is_speculative = true;
        search_try_inputs(&search, by_link.link_name);
        AUTO_FREE char *key = debug_link_make_key(by_link.link_name, by_link.crc);
        search_try_inputs(&search, key);
        search.is_speculative = false;
    }
    search.query = &by_id;
    if (id.size > 0 && !search.mismatch)
        search_try_inputs(&search, id_text);
    search_try_remote(&search, id);

    if (by_link.link_name && id.size > 0)
        return search_finish(&search,
                             "its debug file was found neither as %s nor by the build id %s",
                             by_link.link_name, id_text);
    if (by_link.link_name)
        return search_finish(&search, "its debug file %s was not found", by_link.link_name);
    if (id.size > 0)
        return search_finish(&search, "no debug file was found for the build id %s", id_text);
    return search_finish(&search, "it has no build id or .gnu_debuglink to find a debug file by");
}

FileLookup debug_file_validate(const Binary *binary, const Image *debug_file)
{
    DebugFileQuery query = make_query(binary->image);
    query.needs_crc =
        query.link_name && (!binary->image->build_id.size || !debug_file->build_id.size);
    AUTO_FREE char *error_message = validate_candidate(&query, debug_file);
    if (!error_message)
        return (FileLookup){.state = LOOKUP_FOUND, .image = debug_file};
    return (FileLookup){.state = LOOKUP_MISMATCH,
                        .error_message = arena_printf(&binary->store->strings, "%s %s",
                                                      debug_file->path, error_message)};
}
