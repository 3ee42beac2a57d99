/*
 * The program header table must grow, and the sections after it must not move. Four facts decide
 * where it goes:
 *
 * - qemu-user, Linux before 5.18 and users of __ehdr_start find it at the address of the ELF header
 *   plus e_phoff. Its segment must therefore have the same bias, p_vaddr - p_offset, as the first.
 * - GNU strip keeps a table only directly after the ELF header or at the start of a PT_LOAD.
 * - GNU strip puts such a PT_LOAD directly after the file bytes of the previous one, whatever its
 *   address. Every other PT_LOAD gets the lowest offset that p_align allows.
 * - eu-strip zeroes the bytes between sections, so a section must cover a moved table. GNU strip
 *   would put such a section after the table, unless its type is SHT_SHLIB, which it discards.
 *
 * The first of these locations that has room is used:
 *
 * 1. Its old offset, if it has PT_NULL entries or is followed by padding.
 * 2. A PT_LOAD of its own, in the padding after a read-only segment with the first one's bias.
 * 3. A PT_LOAD of its own, directly after the new segment. The file is padded to give both that
 *    bias. In an executable, a p_align larger than the padding prevents strip from removing it.
 */
#include "segment_layout.h"

constexpr uint64_t MIN_PAGE_SIZE = 4 << 10;
constexpr uint64_t MAX_PAGE_SIZE = 64 << 10;
/* The padding in the file that gives the new segment the first one's bias is as large as .bss. */
constexpr uint64_t MAX_OPTIONAL_PADDING = 256 << 10;
constexpr uint64_t MAX_REQUIRED_PADDING = 256 << 20;
/* The kernel aligns a PIE to its largest p_align, which reduces address randomization. */
constexpr uint64_t MAX_SEGMENT_ALIGNMENT = 2 << 20;
constexpr uint64_t MAX_ADDRESS = UINT64_C(1) << 56;

typedef struct {
    uint64_t bias; /* of the first PT_LOAD */
    uint64_t end_address;
    uint64_t page_size;
} LoadExtent;

/* eu-elflint adds st_size to a relocation's offset, and reports a read-only segment within that
 * range. */
static uint64_t get_max_symbol_size(const ElfEditor *editor)
{
    constexpr uint64_t MAX_SYMBOL_SIZE = 1 << 20;
    const GElf_Shdr *table = elf_editor_find_section(editor, ".dynsym");
    const Bytes bytes = {editor->bytes.items, editor->bytes.count};
    const unsigned word_size = (unsigned)elf_editor_get_word_size(editor);
    const uint64_t entry_size = word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    const uint64_t field_offset =
        word_size == 8 ? offsetof(Elf64_Sym, st_size) : offsetof(Elf32_Sym, st_size);
    const bool is_big_endian = editor->header.e_ident[EI_DATA] == ELFDATA2MSB;
    uint64_t max_size = 0, size;
    for (uint64_t offset = field_offset;
         table && offset < table->sh_size &&
         bytes_read_uint(bytes, table->sh_offset + offset, word_size, is_big_endian, &size);
         offset += entry_size)
        if (size > max_size && size <= MAX_SYMBOL_SIZE)
            max_size = size;
    return max_size;
}

static const char *measure_loads(const ElfEditor *editor, LoadExtent *extent)
{
    const GElf_Phdr *first = elf_editor_find_segment(editor, PT_LOAD);
    if (!first)
        return "it has no PT_LOAD segment";
    *extent = (LoadExtent){.bias = first->p_vaddr - first->p_offset, .page_size = MIN_PAGE_SIZE};
    vec_each (segment, &editor->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_vaddr < extent->end_address || segment->p_filesz > segment->p_memsz ||
            !range_fits(segment->p_vaddr, segment->p_memsz, MAX_ADDRESS) ||
            first->p_offset > first->p_vaddr)
            return "its PT_LOAD segments overlap, are unsorted or have invalid sizes";
        extent->end_address = segment->p_vaddr + segment->p_memsz;
        while (extent->page_size < segment->p_align && extent->page_size < MAX_PAGE_SIZE)
            extent->page_size *= 2;
    }
    return nullptr;
}

static GElf_Phdr make_segment(uint32_t type, uint64_t offset, uint64_t address, uint64_t size,
                              uint64_t alignment)
{
    return (GElf_Phdr){.p_type = type,
                       .p_flags = PF_R,
                       .p_offset = offset,
                       .p_vaddr = address,
                       .p_paddr = address,
                       .p_filesz = size,
                       .p_memsz = size,
                       .p_align = alignment};
}

/* The size of the table once `added_count` entries are added. */
static uint64_t get_table_size(const ElfEditor *editor, size_t added_count)
{
    return (editor->segments.count + added_count) * editor->header.e_phentsize;
}

/* With `includes_table`, also removes a PT_LOAD that an earlier rewrite made for the table. */
static void remove_unused_entries(ElfEditor *editor, bool includes_table)
{
    const GElf_Ehdr *header = &editor->header;
    size_t retained_count = 0;
    vec_each (segment, &editor->segments) {
        const bool is_table = segment->p_type == PT_LOAD && segment->p_offset == header->e_phoff &&
                              segment->p_memsz == (uint64_t)header->e_phnum * header->e_phentsize;
        if (segment->p_type != PT_NULL && !(includes_table && is_table))
            editor->segments.items[retained_count++] = *segment;
    }
    editor->segments.count = retained_count;
    GElf_Shdr *marker = includes_table ? elf_editor_find_section(editor, ".phdr_end") : nullptr;
    if (marker && marker->sh_size == 0) {
        marker->sh_flags = marker->sh_addr = 0;
        elf_editor_rename_section(editor, marker, ".old.phdr_end");
    }
}

static bool can_grow_in_place(const ElfEditor *editor)
{
    const GElf_Ehdr *header = &editor->header;
    const Range table = range_from_size(header->e_phoff, get_table_size(editor, 1));
    const uint64_t old_end = table.start + (uint64_t)header->e_phnum * header->e_phentsize;
    if (table.end <= old_end)
        return true;
    vec_each (segment, &editor->segments)
        if (segment->p_type == PT_LOAD &&
            range_encloses(range_from_size(segment->p_offset, segment->p_filesz), table))
            return elf_editor_is_range_unused(editor, (Range){old_end, table.end});
    return false;
}

/* Whether `offsets`, loaded with the first segment's bias, can directly follow `previous`. */
static bool is_gap_usable(const ElfEditor *editor, const LoadExtent *extent,
                          const GElf_Phdr *previous, Range offsets)
{
    if (previous->p_type != PT_LOAD || (previous->p_flags & (PF_R | PF_W)) != PF_R ||
        previous->p_vaddr - previous->p_offset != extent->bias ||
        previous->p_filesz != previous->p_memsz || previous->p_filesz == 0)
        return false;
    const uint64_t end_address = align_up(extent->bias + offsets.end, extent->page_size);
    vec_each (segment, &editor->segments) {
        if (segment->p_type != PT_PHDR && segment->p_filesz > 0 &&
            range_overlaps(range_from_size(segment->p_offset, segment->p_filesz), offsets))
            return false;
        if (segment->p_type == PT_LOAD && segment > previous && segment->p_vaddr < end_address)
            return false;
    }
    return end_address <= extent->end_address && elf_editor_is_range_unused(editor, offsets);
}

static void add_filler_section(ElfEditor *editor, const char *name, uint64_t flags, uint64_t bias,
                               Range offsets)
{
    elf_editor_add_section(editor, name,
                           (GElf_Shdr){.sh_type = SHT_PROGBITS,
                                       .sh_flags = SHF_ALLOC | flags,
                                       .sh_addr = bias + offsets.start,
                                       .sh_offset = offsets.start,
                                       .sh_size = range_get_size(offsets),
                                       .sh_addralign = 1});
}

static bool move_table_to_gap(ElfEditor *editor, const LoadExtent *extent)
{
    /* Loaders reject more; the limit also bounds the quadratic search. */
    constexpr size_t MAX_SEGMENT_COUNT = 256;
    const uint64_t size = get_table_size(editor, 2);
    for (size_t i = 0; i < editor->segments.count && i < MAX_SEGMENT_COUNT; i++) {
        GElf_Phdr *previous = &editor->segments.items[i];
        const uint64_t start = previous->p_offset + previous->p_filesz;
        const uint64_t offset = align_up(start + 1, elf_editor_get_word_size(editor));
        if (!is_gap_usable(editor, extent, previous, (Range){start, offset + size}))
            continue;
        /* strip ends a segment with its last section, so a section must align the table. */
        add_filler_section(editor, ".phdr_padding", 0, extent->bias, (Range){start, offset});
        /* eu-elflint requires an executable section in an executable segment. */
        if (previous->p_flags & PF_X)
            add_filler_section(editor, ".phdr_end", SHF_EXECINSTR, extent->bias,
                               (Range){offset + size, offset + size});
        previous->p_filesz = previous->p_memsz = offset - previous->p_offset;
        GElf_Phdr table =
            make_segment(PT_LOAD, offset, extent->bias + offset, size, previous->p_align);
        /* The two share a page, which gets the permissions of the later one. */
        table.p_flags = previous->p_flags;
        elf_editor_insert_segment(editor, i + 1, table);
        editor->header.e_phoff = offset;
        return true;
    }
    return false;
}

/* A library such as ld.so or libc.so.6 can also be executed. */
static bool is_executable(const ElfEditor *editor)
{
    if (editor->header.e_type == ET_EXEC || elf_editor_find_segment(editor, PT_INTERP))
        return true;
    return editor->header.e_entry != 0;
}

/* Sets the offset and the address of `segment`. Returns whether it has the first segment's bias. */
static bool choose_location(const ElfEditor *editor, const LoadExtent *extent, uint64_t max_padding,
                            GElf_Phdr *segment)
{
    const uint64_t offset = align_up(editor->bytes.count, elf_editor_get_word_size(editor));
    const uint64_t min_address =
        align_up(extent->end_address + get_max_symbol_size(editor), extent->page_size);
    const uint64_t min_offset = min_address - extent->bias;
    const uint64_t padding = min_offset > offset ? min_offset - offset : 0;
    const bool keeps_bias = padding <= max_padding && extent->bias % extent->page_size == 0;
    segment->p_offset = keeps_bias ? offset + padding : offset;
    segment->p_vaddr = segment->p_paddr =
        keeps_bias ? extent->bias + segment->p_offset : min_address + offset % extent->page_size;
    return keeps_bias;
}

/* Raises p_align of `segment` above the padding before it. Returns false if that is impossible. */
static bool protect_padding(const ElfEditor *editor, const LoadExtent *extent, GElf_Phdr *segment)
{
    /* The page is a margin for the bytes at the end of the previous segment that strip drops. */
    const uint64_t padding = segment->p_offset - editor->bytes.count + MIN_PAGE_SIZE;
    uint64_t alignment = segment->p_align;
    while (alignment <= padding)
        alignment *= 2;
    if (alignment > MAX_SEGMENT_ALIGNMENT || extent->bias % alignment != 0)
        return false;
    segment->p_align = alignment;
    return true;
}

static void insert_last_load(ElfEditor *editor, GElf_Phdr segment)
{
    size_t index = editor->segments.count;
    while (index > 0 && editor->segments.items[index - 1].p_type != PT_LOAD)
        index--;
    elf_editor_insert_segment(editor, index, segment);
}

/* Deactivates the section that an earlier rewrite made for the table. */
static void clear_table_section(const ElfEditor *editor)
{
    GElf_Shdr *section = elf_editor_find_section(editor, PROGRAM_HEADER_SECTION_NAME);
    if (section && section->sh_type == SHT_SHLIB)
        *section = (GElf_Shdr){.sh_name = section->sh_name, .sh_type = SHT_SHLIB};
}

static void cover_table_with_section(ElfEditor *editor, const GElf_Phdr *table)
{
    GElf_Shdr *section = elf_editor_find_section(editor, PROGRAM_HEADER_SECTION_NAME);
    if (!section || section->sh_type != SHT_SHLIB)
        section = elf_editor_add_section(editor, PROGRAM_HEADER_SECTION_NAME, (GElf_Shdr){});
    *section = (GElf_Shdr){.sh_name = section->sh_name,
                           .sh_type = SHT_SHLIB,
                           .sh_flags = SHF_ALLOC,
                           .sh_addr = table->p_vaddr,
                           .sh_offset = table->p_offset,
                           .sh_size = table->p_filesz,
                           .sh_addralign = table->p_align};
}

/* Updates PT_PHDR, and the section that covers a table in a PT_LOAD of its own. */
static void describe_table(ElfEditor *editor)
{
    GElf_Phdr *entry = elf_editor_find_segment(editor, PT_PHDR);
    const uint64_t offset = editor->header.e_phoff;
    vec_each (segment, &editor->segments) {
        if (segment->p_type != PT_LOAD ||
            !range_contains(range_from_size(segment->p_offset, segment->p_filesz), offset))
            continue;
        const GElf_Phdr table =
            make_segment(PT_PHDR, offset, segment->p_vaddr + offset - segment->p_offset,
                         get_table_size(editor, 0), elf_editor_get_word_size(editor));
        if (entry)
            *entry = table;
        if (segment->p_offset == offset)
            cover_table_with_section(editor, &table);
    }
}

const char *segment_layout_add_tables(ElfEditor *editor, uint64_t size, NewSegment *result)
{
    LoadExtent extent;
    const char *error = measure_loads(editor, &extent);
    if (error)
        return error;
    clear_table_section(editor);
    remove_unused_entries(editor, false);
    if (!elf_editor_find_segment(editor, PT_GNU_EH_FRAME))
        vec_push(&editor->segments, {.p_type = PT_GNU_EH_FRAME});
    bool appends_table = false;
    if (!can_grow_in_place(editor)) {
        remove_unused_entries(editor, true);
        appends_table = !move_table_to_gap(editor, &extent);
    }
    /* Without PT_PHDR, glibc may read a stripped library's table from a page that .bss clears. */
    if (appends_table && !elf_editor_find_segment(editor, PT_PHDR))
        elf_editor_insert_segment(editor, 0, (GElf_Phdr){.p_type = PT_PHDR});

    const bool needs_bias = appends_table && is_executable(editor);
    GElf_Phdr segment = make_segment(PT_LOAD, 0, 0, 0, extent.page_size);
    const bool keeps_bias = choose_location(
        editor, &extent, needs_bias ? MAX_REQUIRED_PADDING : MAX_OPTIONAL_PADDING, &segment);
    if (needs_bias && !keeps_bias)
        return "it has no room for another program header, and moving the table past .bss would "
               "add more than 256 MiB of padding";
    const bool is_loader_dependent = needs_bias && !protect_padding(editor, &extent, &segment);

    /* qemu-user starts the heap at the end of the last segment, which is not writable. */
    const uint64_t table_size = appends_table ? get_table_size(editor, 2) : 0;
    const uint64_t end_address =
        align_up(segment.p_vaddr + size + table_size, MIN_PAGE_SIZE) - table_size;
    segment.p_filesz = segment.p_memsz = end_address - segment.p_vaddr;
    *result = (NewSegment){.end_address = end_address,
                           .end_offset = segment.p_offset + segment.p_filesz,
                           .is_loader_dependent = is_loader_dependent};
    insert_last_load(editor, segment);
    if (appends_table) {
        editor->header.e_phoff = result->end_offset;
        insert_last_load(editor, make_segment(PT_LOAD, result->end_offset, end_address, table_size,
                                              extent.page_size));
    }
    elf_editor_write_bytes(editor, result->end_offset + table_size, nullptr, 0);
    describe_table(editor);
    return nullptr;
}
