#include "pointers.h"

#include "elf/dynamic.h"
#include "toolchain/routines.h"

static uint64_t read_word(const Image *image, uint64_t address)
{
    Cursor cursor = cursor_create(image_get_bytes(image, address), 0, image->big_endian);
    return cursor_read_uint(&cursor, image->address_size);
}

static Cursor make_range_cursor(const Image *image, Range range)
{
    Bytes bytes = image_get_bytes(image, range.start);
    if (bytes.size > range_get_size(range))
        bytes.size = (size_t)range_get_size(range);
    return cursor_create(bytes, 0, image->big_endian);
}

static Range get_dynamic_range(const Image *image, uint64_t start_tag, uint64_t size_tag)
{
    return range_from_size(dynamic_get_value(image, start_tag), dynamic_get_value(image, size_tag));
}

typedef struct {
    uint64_t address, value;
} RelativeRelocation;

/* Reads the next RELA entry without a symbol. REL and RELR store the value at the relocated
 * address. */
static bool read_relative_relocation(const Image *image, Cursor *table,
                                     RelativeRelocation *relative)
{
    while (!cursor_is_done(table)) {
        relative->address = cursor_read_uint(table, image->address_size);
        const uint64_t info = cursor_read_uint(table, image->address_size);
        relative->value = cursor_read_uint(table, image->address_size);
        if (!table->error && info >> (image->address_size == 8 ? 32 : 8) == 0)
            return true;
    }
    return false;
}

CodeEntry pointer_resolve_code_entry(const Image *image, uint64_t pointer)
{
    const char *descriptors = image->arch->descriptor_section;
    const Section *section = descriptors ? image_find_section_by_address(image, pointer) : nullptr;
    if (section && strcmp(section->name, descriptors) == 0)
        pointer = read_word(image, pointer);
    const bool is_thumb = image->arch->decode_thumb && pointer & 1;
    return (CodeEntry){pointer - is_thumb, is_thumb};
}

static CodeEntries read_function_array(const Image *image, const char *name, Range range)
{
    const Section *section = image_find_section(image, name);
    if (section)
        range = section->memory;
    CodeEntries entries = {};
    for (Cursor cursor = make_range_cursor(image, range); !cursor_is_done(&cursor);)
        vec_push(&entries,
                 pointer_resolve_code_entry(image, cursor_read_uint(&cursor, image->address_size)));
    /* The loader overwrites these words, so linkers may leave them zero, and BOLT leaves them
     * stale. */
    Cursor table = make_range_cursor(image, get_dynamic_range(image, DT_RELA, DT_RELASZ));
    for (RelativeRelocation relative;
         entries.count > 0 && read_relative_relocation(image, &table, &relative);) {
        const uint64_t index = (relative.address - range.start) / image->address_size;
        if (index < entries.count)
            entries.items[index] = pointer_resolve_code_entry(image, relative.value);
    }
    return entries;
}

static void add_hook(CodeEntries *hooks, const Image *image, const char *name, uint64_t tag)
{
    const Section *section = image_find_section(image, name);
    const uint64_t pointer = dynamic_get_value(image, tag);
    if (section && section->memory.start)
        vec_push(hooks, pointer_resolve_code_entry(image, section->memory.start));
    if (pointer && (!section || pointer != section->memory.start))
        vec_push(hooks, pointer_resolve_code_entry(image, pointer));
}

StartupEntries startup_entries_read(const Image *image)
{
    StartupEntries startup = {
        .constructors = read_function_array(
            image, ".init_array", get_dynamic_range(image, DT_INIT_ARRAY, DT_INIT_ARRAYSZ)),
        .destructors = read_function_array(
            image, ".fini_array", get_dynamic_range(image, DT_FINI_ARRAY, DT_FINI_ARRAYSZ)),
    };
    add_hook(&startup.hooks, image, ".init", DT_INIT);
    add_hook(&startup.hooks, image, ".fini", DT_FINI);
    return startup;
}

void startup_entries_free(StartupEntries *startup)
{
    vec_free(&startup->hooks);
    vec_free(&startup->constructors);
    vec_free(&startup->destructors);
}

static void add_pointer(const Image *image, const Ranges *set, uint64_t value,
                        CodeReferences *references)
{
    if (value >= set->items[0].start && value < vec_last(set)->end && ranges_find(set, value))
        vec_push(references, {pointer_resolve_code_entry(image, value), CODE_REF_POINTER});
}

/* In a position-independent file, only writable sections contain addresses. */
static bool may_contain_pointers(const Image *image, const Section *section)
{
    return section->type == SHT_PROGBITS && section->flags & SHF_ALLOC &&
           !(section->flags & SHF_EXECINSTR) && !section_is_image_heap(section->name) &&
           (section->flags & SHF_WRITE || image->type != ET_DYN);
}

void pointers_collect_references(const Image *image, const Ranges *set, CodeReferences *references)
{
    if (set->count == 0)
        return;
    Cursor table = make_range_cursor(image, get_dynamic_range(image, DT_RELA, DT_RELASZ));
    for (RelativeRelocation relative; read_relative_relocation(image, &table, &relative);)
        add_pointer(image, set, relative.value, references);
    uint64_t budget = image->file_size; /* sections may overlap */
    vec_each (section, &image->sections) {
        if (!may_contain_pointers(image, section) || section->bytes.size > budget)
            continue;
        budget -= section->bytes.size;
        for (Cursor cursor = cursor_create(section->bytes, 0, image->big_endian);
             !cursor_is_done(&cursor);)
            add_pointer(image, set, cursor_read_uint(&cursor, image->address_size), references);
    }
}
