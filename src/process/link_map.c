/* The dynamic loader's list of libraries: r_debug and link_map of <link.h>. */
#include "module_info.h"

#include <elf.h>

constexpr size_t MAX_DYNAMIC_ENTRIES = 4096;

typedef struct {
    Target *target;
    LinkMapError error; /* the first one */
} LinkMapReader;

/* Returns word `index` of the `structure` at `address`, or 0 if it is not in the core. */
static uint64_t read_word(LinkMapReader *reader, const char *structure, uint64_t address,
                          uint64_t index)
{
    const unsigned size = reader->target->address_size;
    uint64_t word;
    if (target_read_uint(reader->target, address + index * size, size, &word))
        return word;
    if (!reader->error.structure)
        reader->error = (LinkMapError){structure, address + index * size, .is_corrupt = false};
    return 0;
}

/* Returns r_debug.r_map, or 0. DT_DEBUG is 0 until the loader has run. */
static uint64_t find_first_entry(LinkMapReader *reader, uint64_t dynamic)
{
    static const char section[] = "the executable's dynamic section";
    for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
        const uint64_t tag = read_word(reader, section, dynamic, 2 * i);
        if (tag == DT_NULL)
            break;
        if (tag == DT_DEBUG) {
            const uint64_t debug = read_word(reader, section, dynamic, 2 * i + 1);
            return debug ? read_word(reader, "r_debug", debug, 1) : 0;
        }
    }
    return 0;
}

LinkMapError link_map_read(Target *target, uint64_t dynamic, size_t max_count,
                           LoadedModuleInfos *libraries)
{
    enum {
        BIAS,
        NAME,
        DYNAMIC,
        NEXT,
        PREVIOUS
    };
    static const char entry[] = "a link_map entry";
    LinkMapReader reader = {.target = target};
    for (uint64_t previous = 0, link = find_first_entry(&reader, dynamic);
         link && libraries->count < max_count;
         previous = link, link = read_word(&reader, entry, link, NEXT)) {
        /* Each entry must point back at the one before it, which rules out a cycle. */
        if (read_word(&reader, entry, link, PREVIOUS) != previous)
            return reader.error.structure ? reader.error
                                          : (LinkMapError){entry, link, .is_corrupt = true};
        const LoadedModuleInfo library = {
            .kind = MODULE_LIBRARY,
            .path = target_read_path(target, read_word(&reader, entry, link, NAME)),
            .dynamic = read_word(&reader, entry, link, DYNAMIC),
            .has_bias = true,
            .bias = read_word(&reader, entry, link, BIAS)};
        if (library.dynamic && library.dynamic != dynamic)
            vec_push(libraries, library);
    }
    return reader.error;
}
