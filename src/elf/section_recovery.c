/* Rebuilds the sections of a file that lost its section headers, from its debug file. */
#include "store.h"

#include <assert.h>

/* These tables name the imports. Their sh_type is not preserved in a debug file. */
static void recover_dynamic_tables(Image *image)
{
    static const struct {
        const char *name;
        uint32_t type;
        Elf_Type record;
    } tables[] = {
        {".dynsym", SHT_DYNSYM, ELF_T_SYM},  {".rela.dyn", SHT_RELA, ELF_T_RELA},
        {".rela.plt", SHT_RELA, ELF_T_RELA}, {".rel.dyn", SHT_REL, ELF_T_REL},
        {".rel.plt", SHT_REL, ELF_T_REL},
    };
    struct ImageStore *store = image->store;
    const Section *names = image_find_section(image, ".dynstr");
    for (size_t i = 0; names && i < COUNT_OF(tables); i++) {
        const Section *section = image_find_section(image, tables[i].name);
        if (!section || section->bytes.size == 0)
            continue;
        const size_t index = (size_t)(section - image->sections.items);
        Elf_Data *records = elf_getdata_rawchunk(store->elf, (int64_t)section->file_offset,
                                                 section->bytes.size, tables[i].record);
        image->sections.items[index].type = tables[i].type;
        store->details[index].records = records;
        if (records && tables[i].type == SHT_DYNSYM)
            store->dynsym = (SymbolTable){
                .count = records->d_size / gelf_fsize(store->elf, ELF_T_SYM, 1, EV_CURRENT),
                .records = records,
                .names = image_get_string_table(image, (size_t)(names - image->sections.items))};
    }
}

void image_recover_sections(Image *image, const Image *debug_file)
{
    assert(image->type != ET_REL && image->sections.count <= 1);
    image->sections.count = 0;
    vec_push(&image->sections, (Section){.name = ""});
    vec_each (source, &debug_file->sections) {
        if (range_is_empty(source->memory) || source->flags & SHF_TLS)
            continue;
        Section section = {.name = source->name,
                           .type = SHT_NOBITS,
                           .flags = source->flags,
                           .memory = source->memory};
        const Bytes loaded = image_get_segment_bytes(image, source->memory.start);
        if (loaded.size >= range_get_size(source->memory)) {
            section.type = source->type == SHT_NOTE ? SHT_NOTE : SHT_PROGBITS;
            section.bytes = (Bytes){loaded.data, (size_t)range_get_size(source->memory)};
            section.file_offset = (uint64_t)(loaded.data - image->store->bytes.data);
        }
        vec_push(&image->sections, section);
    }
    free(image->store->details);
    image->store->details = mem_alloc(image->sections.count, sizeof(SectionDetail));
    image_index_sections(image);
    recover_dynamic_tables(image);
}
