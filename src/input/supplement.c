/* Locates the supplementary file, into which dwz moves the DWARF that several binaries share. */
#include "file_search.h"

typedef struct {
    const char *path; /* nullptr if there is no link */
    Bytes id;
    bool is_standard; /* from .debug_sup, not from .gnu_debugaltlink */
    bool is_supplement;
    bool is_malformed;
} SupplementLink;

/* DWARF 5, section 7.3.6. */
static SupplementLink read_debug_sup(const Image *image)
{
    const DebugSection *section = image_load_debug_section(image, DEBUG_SUP, VARIANT_MAIN);
    if (section->state == SECTION_ABSENT)
        return (SupplementLink){};
    SupplementLink link = {.is_standard = true};
    Cursor cursor = cursor_create(section->bytes, sizeof(uint16_t), image->big_endian);
    link.is_supplement = cursor_read_u8(&cursor) != 0;
    link.path = cursor_read_string(&cursor);
    link.id = cursor_read_bytes(&cursor, cursor_read_uleb(&cursor));
    link.is_malformed = cursor.error != nullptr;
    return link;
}

static SupplementLink read_link(const Image *image)
{
    const Section *section = image_find_section(image, ".gnu_debugaltlink");
    if (!section || section->type == SHT_NOBITS)
        return read_debug_sup(image);
    Cursor cursor = cursor_create(section->bytes, 0, image->big_endian);
    SupplementLink link = {.path = cursor_read_string(&cursor)};
    link.id = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    link.is_malformed = link.id.size == 0;
    return link;
}

bool supplement_is_needed(const Image *image)
{
    const SupplementLink link = read_link(image);
    return link.path && !link.is_supplement;
}

Bytes supplement_get_id(const Image *image)
{
    const SupplementLink link = read_debug_sup(image);
    return link.is_supplement ? link.id : image->build_id;
}

static char *validate_candidate(const void *context, const Image *candidate)
{
    const SupplementLink *link = context;
    const Bytes id = link->is_standard ? supplement_get_id(candidate) : candidate->build_id;
    if (build_id_equals(id, link->id))
        return nullptr;
    AUTO_FREE char *expected_id = build_id_format(link->id);
    AUTO_FREE char *actual_id = build_id_format(id);
    return mem_printf("has the id %s, but %s expects the dwz file %s",
                      *actual_id ? actual_id : "(none)",
                      link->is_standard ? ".debug_sup" : ".gnu_debugaltlink", expected_id);
}

static void try_relative_to_file(FileSearch *search, const char *file, const char *path)
{
    if (!file)
        return;
    /* A debug file is often reached through a link in .build-id/. */
    AUTO_FREE char *resolved = realpath(file, nullptr);
    AUTO_FREE char *real_directory = path_get_directory(resolved ? resolved : file);
    AUTO_FREE char *directory = path_get_directory(file);
    search_try_path(search, "%s/%s", directory, path);
    search_try_path(search, "%s/%s", real_directory, path);
}

FileLookup supplement_find(const Binary *binary)
{
    const struct BinaryStore *store = binary->store;
    const SupplementLink link = read_link(binary->dwarf);
    if (link.is_malformed)
        return (FileLookup){.state = LOOKUP_MISSING,
                            .error_message =
                                link.is_standard
                                    ? "the link to its dwz file in .debug_sup is malformed"
                                    : "the link to its dwz file in .gnu_debugaltlink is malformed"};
    if (!link.path || link.is_supplement)
        return (FileLookup){.state = LOOKUP_NOT_REFERENCED};

    FileSearch search = {.binary = binary, .validate = validate_candidate, .query = &link};
    const char *file = image_get_file_buffer(binary->dwarf)->path;
    if (link.path[0] != '/') {
        try_relative_to_file(&search, file, link.path);
    } else {
        if (store->package_path)
            search_try_path(&search, "%s%s", store->package_path, link.path);
        if (store->search.sysroot)
            search_try_path(&search, "%s%s", store->search.sysroot, link.path);
        search_try_path(&search, "%s", link.path);
    }
    search_try_build_id(&search, link.id);
    const char *suffix = strstr(link.path, ".dwz/");
    if (suffix)
        vec_each (directory, &store->debug_dirs)
            search_try_path(&search, "%s/%s", *directory, suffix);

    search.is_speculative = true;
    try_relative_to_file(&search, file, path_get_basename(link.path));
    vec_each (directory, &store->debug_dirs)
        search_try_path(&search, "%s/%s", *directory, path_get_basename(link.path));
    AUTO_FREE char *id_text = build_id_format(link.id);
    search_try_inputs(&search, id_text);
    search.is_speculative = false;
    search_try_remote(&search, link.id);
    return search_finish(&search, "its dwz file %s, with the id %s, was not found", link.path,
                         id_text);
}
