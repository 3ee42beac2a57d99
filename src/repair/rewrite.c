#include "repair/rewrite.h"

#include "elf/file.h"
#include "model/unwind_tables.h"
#include "segment_layout.h"

typedef struct {
    const Model *model;
    const TableRepair *repair;
    ElfEditor editor;
    TableAddresses addresses;
    ByteBuffer encoded; /* the last section that was encoded */
} Rewriter;

const char *repaired_section_get_name(RepairedSection section)
{
    static const char *const names[REPAIRED_SECTION_COUNT] = {
        [REPAIRED_EH_FRAME] = ".eh_frame",       [REPAIRED_EH_FRAME_HDR] = ".eh_frame_hdr",
        [REPAIRED_DEBUG_FRAME] = ".debug_frame", [REPAIRED_DEBUG_ARANGES] = ".debug_aranges",
        [REPAIRED_SFRAME] = ".sframe",
    };
    return names[section];
}

static const char *encode_section(Rewriter *rewriter, RepairedSection section)
{
    const char *error =
        table_repair_encode(rewriter->repair, section, rewriter->addresses, &rewriter->encoded);
    if (!error && rewriter->encoded.count != table_repair_get_size(rewriter->repair, section))
        return "internal error: a table changed its size when it was encoded";
    return error;
}

/* The old header stays under another name, so that its symbols stay valid and strip keeps the
 * layout of its segment. */
static const char *add_loaded_section(Rewriter *rewriter, RepairedSection id, uint64_t address,
                                      uint64_t offset, uint64_t alignment)
{
    ElfEditor *editor = &rewriter->editor;
    const char *error = encode_section(rewriter, id);
    if (error)
        return error;
    const char *name = repaired_section_get_name(id);
    AUTO_FREE char *old_name = mem_printf(".old%s", name);
    for (GElf_Shdr *old_section; (old_section = elf_editor_find_section(editor, name));)
        elf_editor_rename_section(editor, old_section, old_name);
    elf_editor_write_bytes(editor, offset, rewriter->encoded.items, rewriter->encoded.count);
    elf_editor_add_section(editor, name,
                           (GElf_Shdr){.sh_type = SHT_PROGBITS,
                                       .sh_flags = SHF_ALLOC,
                                       .sh_addr = address,
                                       .sh_offset = offset,
                                       .sh_size = rewriter->encoded.count,
                                       .sh_addralign = alignment});
    return nullptr;
}

/*
 * crtbeginT.o passes an address in the old .eh_frame to __register_frame_info, and libgcc searches
 * registered tables first. It ignores one that starts with a terminator, and uses PT_GNU_EH_FRAME.
 */
static void clear_registered_table(Rewriter *rewriter)
{
    ElfEditor *editor = &rewriter->editor;
    const Unwind *unwind = rewriter->model->unwind;
    const GElf_Shdr *section = elf_editor_find_section(editor, ".eh_frame");
    const bool may_be_registered = !elf_editor_find_segment(editor, PT_DYNAMIC) ||
                                   unwind_is_linked_with(unwind, "__register_frame_info") ||
                                   unwind_is_linked_with(unwind, "__register_frame_info_bases");
    if (may_be_registered && section && section->sh_type != SHT_NOBITS &&
        range_fits(section->sh_offset, section->sh_size, editor->tail.start))
        memset(editor->bytes.items + section->sh_offset, 0, section->sh_size);
}

static const char *write_runtime_tables(Rewriter *rewriter, RewrittenFile *output)
{
    constexpr uint64_t HEADER_ALIGNMENT = 4;
    ElfEditor *editor = &rewriter->editor;
    const TableRepair *repair = rewriter->repair;
    const uint64_t word_size = elf_editor_get_word_size(editor);
    const bool has_new_frames = table_repair_changes_section(repair, REPAIRED_EH_FRAME);
    const uint64_t header_size = table_repair_get_size(repair, REPAIRED_EH_FRAME_HDR);
    const uint64_t frame_size =
        has_new_frames ? table_repair_get_size(repair, REPAIRED_EH_FRAME) : 0;
    /* Both are distances from the end of the segment. */
    const uint64_t header_distance = align_up(header_size, HEADER_ALIGNMENT);
    const uint64_t frame_distance = align_up(header_distance + frame_size, word_size);

    const uint64_t old_table_offset = editor->header.e_phoff;
    NewSegment segment;
    const char *error = segment_layout_add_tables(editor, frame_distance, &segment);
    if (error)
        return error;
    output->moves_program_headers = editor->header.e_phoff != old_table_offset;
    output->is_loader_dependent = segment.is_loader_dependent;
    TableAddresses *addresses = &rewriter->addresses;
    addresses->eh_frame_hdr = segment.end_address - header_distance;
    if (has_new_frames) {
        addresses->eh_frame = segment.end_address - frame_distance;
        clear_registered_table(rewriter);
        error = add_loaded_section(rewriter, REPAIRED_EH_FRAME, addresses->eh_frame,
                                   segment.end_offset - frame_distance, word_size);
    }
    const uint64_t header_offset = segment.end_offset - header_distance;
    *elf_editor_find_segment(editor, PT_GNU_EH_FRAME) =
        (GElf_Phdr){.p_type = PT_GNU_EH_FRAME,
                    .p_flags = PF_R,
                    .p_offset = header_offset,
                    .p_vaddr = addresses->eh_frame_hdr,
                    .p_paddr = addresses->eh_frame_hdr,
                    .p_filesz = header_size,
                    .p_memsz = header_size,
                    .p_align = HEADER_ALIGNMENT};
    return error ? error
                 : add_loaded_section(rewriter, REPAIRED_EH_FRAME_HDR, addresses->eh_frame_hdr,
                                      header_offset, HEADER_ALIGNMENT);
}

static const char *overwrite_sframe(Rewriter *rewriter)
{
    ElfEditor *editor = &rewriter->editor;
    const GElf_Shdr *section = elf_editor_find_section(editor, ".sframe");
    const char *error = encode_section(rewriter, REPAIRED_SFRAME);
    if (error)
        return error;
    if (!section || section->sh_type == SHT_NOBITS || section->sh_size != rewriter->encoded.count ||
        !range_fits(section->sh_offset, section->sh_size, editor->tail.start))
        return "its SFrame table is not a loaded .sframe section";
    elf_editor_write_bytes(editor, section->sh_offset, rewriter->encoded.items, section->sh_size);
    return nullptr;
}

/* The new section is not compressed. */
static const char *replace_debug_section(Rewriter *rewriter, RepairedSection id)
{
    ElfEditor *editor = &rewriter->editor;
    const char *error = encode_section(rewriter, id);
    if (error)
        return error;
    const char *name = repaired_section_get_name(id);
    AUTO_FREE char *compressed_name = mem_printf(".z%s", name + 1);
    GElf_Shdr *section = elf_editor_find_section(editor, name);
    if (!section && (section = elf_editor_find_section(editor, compressed_name)))
        elf_editor_rename_section(editor, section, name);
    if (!section)
        section = elf_editor_add_section(editor, name, (GElf_Shdr){});
    if (section->sh_flags & SHF_ALLOC)
        return "a debug section to be replaced has SHF_ALLOC, so the program may read it";
    const uint64_t alignment = elf_editor_get_word_size(editor);
    *section =
        (GElf_Shdr){.sh_name = section->sh_name,
                    .sh_type = SHT_PROGBITS,
                    .sh_offset = elf_editor_append_bytes(editor, &rewriter->encoded, alignment),
                    .sh_size = rewriter->encoded.count,
                    .sh_addralign = alignment};
    return nullptr;
}

static const char *write_sections(Rewriter *rewriter, RewrittenFile *output)
{
    const TableRepair *repair = rewriter->repair;
    const char *error = nullptr;
    if (table_repair_changes_section(repair, REPAIRED_EH_FRAME_HDR))
        error = write_runtime_tables(rewriter, output);
    if (!error && table_repair_changes_section(repair, REPAIRED_SFRAME))
        error = overwrite_sframe(rewriter);
    if (error)
        return error;
    elf_editor_append_tail(&rewriter->editor);
    if (table_repair_changes_section(repair, REPAIRED_DEBUG_FRAME))
        error = replace_debug_section(rewriter, REPAIRED_DEBUG_FRAME);
    if (!error && table_repair_changes_section(repair, REPAIRED_DEBUG_ARANGES))
        error = replace_debug_section(rewriter, REPAIRED_DEBUG_ARANGES);
    return error ? error : elf_editor_write_headers(&rewriter->editor);
}

/* The sections of a malformed file can overlap its headers or its unwind tables. */
static const char *check_loaded_sections(const Image *image, const ByteBuffer *output)
{
    vec_each (section, &image->sections) {
        if (!(section->flags & SHF_ALLOC) || section->bytes.size == 0 ||
            strcmp(section->name, ".eh_frame") == 0 || strcmp(section->name, ".sframe") == 0 ||
            (section->type == SHT_SHLIB && strcmp(section->name, PROGRAM_HEADER_SECTION_NAME) == 0))
            continue;
        if (!range_fits(section->file_offset, section->bytes.size, output->count) ||
            memcmp(output->items + section->file_offset, section->bytes.data,
                   section->bytes.size) != 0)
            return "a section of code or data overlaps the headers or tables to be rewritten";
    }
    return nullptr;
}

const char *rewrite_file(const Model *model, const TableRepair *repair, RewrittenFile *output)
{
    *output = (RewrittenFile){};
    Rewriter rewriter = {.model = model, .repair = repair};
    if (model->unwind->runtime_table)
        rewriter.addresses.eh_frame = model->unwind->runtime_table->section.address;
    const char *error =
        elf_editor_init(&rewriter.editor, image_get_file_bytes(model->binary->image));
    if (!error)
        error = write_sections(&rewriter, output);
    if (!error)
        error = check_loaded_sections(model->binary->image, &rewriter.editor.bytes);
    if (!error) {
        output->bytes = rewriter.editor.bytes;
        rewriter.editor.bytes = (ByteBuffer){};
    }
    vec_free(&rewriter.encoded);
    elf_editor_deinit(&rewriter.editor);
    return error;
}
