/* GDB's JIT interface: a list of ELF files in memory, each section marked with its address. */
#include "jit.h"

#include "base/sort.h"
#include "elf/reader.h"

#define DESCRIPTOR_SYMBOL "__jit_debug_descriptor"

constexpr int DESCRIPTOR_VERSION = 1;
constexpr int RELEVANT_ENTRY_OFFSET = 8; /* offset of relevant_entry; first_entry follows it */
constexpr size_t MAX_OBJECTS = 65536;
constexpr size_t MAX_OBJECT_SIZE = 256 << 20;

typedef struct {
    Range bytes;
    uint64_t registration_order; /* 0 for the first that was registered */
} JitObject;

typedef VEC(JitObject) JitObjects;

static uint64_t find_descriptor_symbol(const Image *image, const char *symbols_name,
                                       const char *names_name)
{
    const Section *symbols = image ? image_find_section(image, symbols_name) : nullptr;
    const Section *names = image ? image_find_section(image, names_name) : nullptr;
    if (!symbols || !names || names->bytes.size < sizeof DESCRIPTOR_SYMBOL ||
        !memmem(names->bytes.data, names->bytes.size, DESCRIPTOR_SYMBOL, sizeof DESCRIPTOR_SYMBOL))
        return 0;
    for (Cursor cursor = cursor_create(symbols->bytes, 0, image->big_endian);
         !cursor_is_done(&cursor);) {
        const Elf64_Sym symbol = elf_read_symbol(&cursor, image->address_size);
        Cursor name = cursor_create(names->bytes, symbol.st_name, false);
        const Bytes text = cursor_read_bytes(&name, sizeof DESCRIPTOR_SYMBOL);
        if (symbol.st_shndx != SHN_UNDEF && !name.error &&
            memcmp(text.data, DESCRIPTOR_SYMBOL, text.size) == 0)
            return symbol.st_value;
    }
    return 0;
}

/* Returns the link-time address of __jit_debug_descriptor, or 0. */
static uint64_t find_descriptor(const Binary *binary)
{
    uint64_t address = find_descriptor_symbol(binary->image, ".dynsym", ".dynstr");
    if (!address)
        address = find_descriptor_symbol(binary->image, ".symtab", ".strtab");
    return address ? address
                   : find_descriptor_symbol(binary->debug_file.image, ".symtab", ".strtab");
}

static void list_objects(Target *target, uint64_t descriptor, JitObjects *objects)
{
    /* An entry has three pointers (next, previous, object) and a size of 64 bits. */
    const uint64_t word_size = target->address_size;
    const uint64_t size_offset =
        word_size == 4 && !target->arch->core->has_packed_int64 ? 16 : 3 * word_size;
    uint64_t version, entry;
    if (!target_read_uint(target, descriptor, 4, &version) || version != DESCRIPTOR_VERSION ||
        !target_read_uint(target, descriptor + RELEVANT_ENTRY_OFFSET + word_size,
                          target->address_size, &entry))
        return;
    uint64_t checkpoint = 0; /* Brent's cycle detection */
    for (uint64_t step = 1; entry && entry != checkpoint && objects->count <= MAX_OBJECTS; step++) {
        if ((step & (step - 1)) == 0)
            checkpoint = entry;
        uint64_t address, size;
        if (!target_read_uint(target, entry + 2 * word_size, target->address_size, &address) ||
            !target_read_uint(target, entry + size_offset, 8, &size) ||
            !target_read_uint(target, entry, target->address_size, &entry))
            return;
        vec_push(objects, {range_from_size(address, size), MAX_OBJECTS - objects->count});
    }
}

/* Retains the ELF files that are completely in the core, without duplicates, oldest first. */
static void filter_readable_objects(Target *target, JitObjects *objects)
{
    vec_sort_by(objects, bytes.start);
    size_t retained_count = 0;
    vec_each (object, objects) {
        uint8_t bytes[sizeof(Elf64_Ehdr)];
        const size_t size = target_read_memory(target, object->bytes.start, bytes, sizeof bytes);
        ElfHeader header;
        uint64_t last;
        if ((retained_count == 0 ||
             object->bytes.start >= objects->items[retained_count - 1].bytes.end) &&
            elf_read_header((Bytes){bytes, size}, &header) &&
            range_get_size(object->bytes) <= target->size &&
            target_read_uint(target, object->bytes.end - 1, 1, &last))
            objects->items[retained_count++] = *object;
    }
    objects->count = retained_count;
    vec_sort_by(objects, registration_order);
}

/* An object's sections have synthetic addresses, so each has its own bias. */
static void add_section_mappings(Modules *modules, size_t index, const Image *image)
{
    Target *target = modules->target;
    const uint64_t start = modules->list.items[index].image_range.start;
    uint8_t bytes[sizeof(Elf64_Ehdr)];
    static_assert(sizeof bytes >= sizeof(Elf64_Shdr), "it holds either header");
    ElfHeader elf;
    if (!elf_read_header((Bytes){bytes, target_read_memory(target, start, bytes, sizeof bytes)},
                         &elf))
        return;
    for (size_t i = 0; i < image->sections.count; i++) {
        const Section *section = &image->sections.items[i];
        if (!(section->flags & SHF_EXECINSTR) || range_is_empty(section->memory))
            continue;
        const uint64_t header = start + elf.fields.e_shoff + i * elf.section_header_size;
        const size_t size = target_read_memory(target, header, bytes, elf.section_header_size);
        Cursor cursor = cursor_create((Bytes){bytes, size}, 0, elf.big_endian);
        const uint64_t address = elf_read_section_header(&cursor, elf.address_size).sh_addr;
        if (address && !cursor.error)
            vec_push(&modules->mappings,
                     {range_from_size(address, range_get_size(section->memory)),
                      address - section->memory.start, index, .is_code_only = true});
    }
}

static void add_object(Modules *modules, Range bytes, size_t number)
{
    vec_push(&modules->list, {.kind = MODULE_JIT,
                              .path = arena_printf(&modules->arena, JIT_PREFIX "%zu]", number),
                              .state = LOOKUP_FOUND,
                              .image_range = bytes});
    Module *module = vec_last(&modules->list);
    if (range_get_size(bytes) > MAX_OBJECT_SIZE)
        module->error_message = "this JIT object exceeds the limit of 256 MiB";
    if (module_open(modules, module))
        add_section_mappings(modules, modules->list.count - 1, module->binary->image);
    module_close(module); /* only one object is in memory at a time */
}

void jit_find_objects(Modules *modules)
{
    JitObjects objects = {};
    vec_each (module_mapping, &modules->mappings) {
        const Binary *binary = modules->list.items[module_mapping->module_index].binary;
        const uint64_t descriptor =
            binary && !module_mapping->is_code_only ? find_descriptor(binary) : 0;
        if (descriptor)
            list_objects(modules->target, descriptor + module_mapping->bias, &objects);
    }
    if (objects.count > MAX_OBJECTS) {
        modules->limit_error = "the core dump exceeds the limit of 65,536 JIT objects";
    } else {
        filter_readable_objects(modules->target, &objects);
        for (size_t i = 0; i < objects.count; i++)
            add_object(modules, objects.items[i].bytes, i + 1);
    }
    vec_free(&objects);
}
