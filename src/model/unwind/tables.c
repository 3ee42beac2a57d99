/* Locates and reads each unwind table. */
#include "steps.h"

#include "base/sort.h"

static FrameTable *add_table(Unwind *unwind, const FrameSection *section)
{
    FrameTable *table = mem_alloc(1, sizeof *table);
    frame_table_read(table, section);
    vec_push(&unwind->tables, table);
    return table;
}

static bool is_available(Unwind *unwind, const Section *section)
{
    Arena *arena = &unwind->errors.text;
    if (section->type == SHT_NOBITS)
        unwind->unavailable_reason =
            arena_printf(arena, "%s is SHT_NOBITS, as in a separate debug file", section->name);
    else if (section->relocation_error)
        unwind->unavailable_reason =
            arena_printf(arena, "%s: %s", section->name, section->relocation_error);
    return section->type != SHT_NOBITS && !section->relocation_error;
}

/* Unwinders use only the segment's address, and ignore its size and the section headers. */
static void read_header(Unwind *unwind, const Binary *binary)
{
    const Segment *segment = image_find_segment(binary->image, PT_GNU_EH_FRAME);
    if (!segment || !binary->has_code ||
        (range_is_empty(segment->memory) && !segment->memory.start))
        return;
    const uint64_t address = segment->memory.start;
    Bytes bytes = image_get_bytes(binary->image, address);
    if (!image_find_section_by_address(binary->image, address) && bytes.size > segment->bytes.size)
        bytes.size = segment->bytes.size;
    unwind->header_section = unwind_make_section(binary->image, ".eh_frame_hdr", bytes, address);
    frame_header_read(&unwind->header, &unwind->header_section);
}

/* Whether the entry at `offset` fits in `section`, and its CIE pointer leads to a CIE id. */
static bool is_fde(const FrameSection *section, uint64_t offset)
{
    Cursor entry = cursor_create(section->bytes, offset, section->big_endian);
    const uint64_t length = cursor_read_u32(&entry), cie_distance = cursor_read_u32(&entry);
    Cursor cie = cursor_create(section->bytes, offset + 4 - cie_distance, section->big_endian);
    return length > 4 && offset + 4 + length <= section->bytes.size && cie_distance > 4 &&
           cursor_read_u32(&cie) != 0 && cursor_read_u32(&cie) == 0 && !cie.error;
}

/* Without a section header, .eh_frame ends with the FDEs that follow the last reachable one. */
static uint64_t get_reachable_size(const FrameHeader *header, const FrameSection *section)
{
    /* Without any FDE, mold omits .eh_frame and points eh_frame_ptr at the ELF header. */
    if (header->has_table && header->table.count == 0 && section->bytes.size >= SELFMAG &&
        memcmp(section->bytes.data, ELFMAG, SELFMAG) == 0)
        return 0;
    uint64_t size = 0;
    vec_each (entry, &header->table) {
        const uint64_t offset = entry->fde - section->address;
        if (offset < section->bytes.size && offset > size)
            size = offset;
    }
    while (size < section->bytes.size) {
        const uint64_t start = size;
        size = frame_get_entry_end(section, start);
        if (header->has_table ? !is_fde(section, size) : size - start == sizeof(uint32_t))
            break;
    }
    return size < section->bytes.size ? size : section->bytes.size;
}

static uint64_t get_data_base(const Image *image)
{
    const char *name = image->arch->data_base_section;
    const Section *got = name ? image_find_section(image, name) : nullptr;
    return got ? got->memory.start : 0;
}

/* A post-link rewriter may append new tables in a segment, and leave the sections stale. */
static bool is_outside_sections(const Image *image, uint64_t address)
{
    return !image_find_section_by_address(image, address) && image_get_bytes(image, address).size;
}

static bool has_moved_eh_frame(const Unwind *unwind, const Image *image)
{
    const FrameHeader *header = &unwind->header;
    return is_outside_sections(image, header->eh_frame_address) &&
           is_outside_sections(image, header->table.count ? header->table.items->fde
                                                          : unwind->header_section.address);
}

static void read_eh_frames(Unwind *unwind, const Image *image)
{
    const bool has_header = unwind->header_section.name && !unwind->header.error;
    const uint64_t base = get_data_base(image);
    const bool is_moved = has_header && has_moved_eh_frame(unwind, image);
    vec_each (section, &image->sections) {
        if (is_moved || strcmp(section->name, ".eh_frame") != 0 || !is_available(unwind, section))
            continue;
        FrameSection bytes =
            unwind_make_section(image, ".eh_frame", section->bytes, section->memory.start);
        bytes.data_base = base;
        const FrameTable *table = add_table(unwind, &bytes);
        if (!unwind->runtime_table ||
            (has_header && range_contains(section->memory, unwind->header.eh_frame_address)))
            unwind->runtime_table = table;
    }
    if (!unwind->runtime_table && has_header) {
        const uint64_t address = unwind->header.eh_frame_address;
        FrameSection bytes =
            unwind_make_section(image, ".eh_frame", image_get_bytes(image, address), address);
        bytes.bytes.size = (size_t)get_reachable_size(&unwind->header, &bytes);
        unwind->runtime_table = add_table(unwind, &bytes);
    }
}

static void read_debug_frame(Unwind *unwind, const Binary *binary)
{
    const Image *image = binary->dwarf ? binary->dwarf : binary->image;
    const DebugSection *section = image_load_debug_section(image, DEBUG_FRAME, VARIANT_MAIN);
    if (section->state == SECTION_ABSENT)
        section = image_load_debug_section(binary->image, DEBUG_FRAME, VARIANT_MAIN);

    if (section->state == SECTION_READY) {
        FrameSection bytes = unwind_make_section(binary->image, ".debug_frame", section->bytes, 0);
        bytes.kind = FRAME_DEBUG;
        add_table(unwind, &bytes);
    } else if (section->state == SECTION_UNRELOCATED) {
        unwind->unavailable_reason =
            arena_printf(&unwind->errors.text, "%s: %s", section->name, section->error_message);
    } else if (section->state != SECTION_ABSENT) {
        parse_errors_add(&unwind->errors,
                         section->state == SECTION_CORRUPT ? PARSE_ERROR_FRAME : PARSE_ERROR_LIMIT,
                         (SectionOffset){section->name, NO_OFFSET}, "%s cannot be read: %s",
                         section->name, section->error_message);
        unwind->has_unattributed_entries = true;
    }
}

static void add_exidx(Unwind *unwind, const FrameSection *section)
{
    exidx_read(section, &unwind->exidx);
    const uint64_t trailing_size = section->bytes.size % EXIDX_ENTRY_SIZE;
    if (trailing_size)
        parse_errors_add(&unwind->errors, PARSE_ERROR_FRAME,
                         (SectionOffset){section->name, section->bytes.size - trailing_size},
                         "%s ends inside an entry: size %zu is not a multiple of %d", section->name,
                         section->bytes.size, (int)EXIDX_ENTRY_SIZE);
}

static void read_exidx(Unwind *unwind, const Image *image)
{
    const Segment *segment = image_find_segment(image, PT_ARM_EXIDX);
    const bool is_moved = segment && is_outside_sections(image, segment->memory.start);
    bool has_section = false;
    vec_each (section, &image->sections) {
        const bool is_index =
            section->type == SHT_ARM_EXIDX ||
            (section->type == SHT_NOBITS && strcmp(section->name, ".ARM.exidx") == 0);
        has_section |= is_index;
        if (is_index && !is_moved && is_available(unwind, section)) {
            const FrameSection bytes =
                unwind_make_section(image, section->name, section->bytes, section->memory.start);
            add_exidx(unwind, &bytes);
        }
    }
    if (segment && (is_moved || !has_section)) {
        const FrameSection bytes =
            unwind_make_section(image, ".ARM.exidx", segment->bytes, segment->memory.start);
        add_exidx(unwind, &bytes);
    }
    vec_sort_by(&unwind->exidx, start);
}

void unwind_read_tables(Unwind *unwind)
{
    const Binary *binary = unwind->layout->binary;
    read_header(unwind, binary);
    read_eh_frames(unwind, binary->image);
    read_debug_frame(unwind, binary);
    unwind->has_orc = image_find_section(binary->image, ".orc_unwind") != nullptr;
    if (binary->image->arch->has_exidx)
        read_exidx(unwind, binary->image);
}
