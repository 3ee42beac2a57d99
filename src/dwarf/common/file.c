#include "dwarf/file.h"

#include <dwarf.h>

static uint64_t get_terminated_size(Bytes strings)
{
    const uint8_t *last = strings.size ? memrchr(strings.data, 0, strings.size) : nullptr;
    return last ? (uint64_t)(last - strings.data) + 1 : 0;
}

void dwarf_file_init(DwarfFile *file, const Image *image, DebugSectionVariant variant,
                     const InflateStream *info_stream, Budget *budget)
{
    *file = (DwarfFile){
        .image = image,
        .big_endian = image->big_endian,
        .is_split = variant == VARIANT_DWO,
        .budget = budget,
    };
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++) {
        if (id == DEBUG_FRAME)
            continue;
        file->sections[id] =
            id == DEBUG_INFO && info_stream
                ? (DebugSection){.name = ".debug_info",
                                 .state = SECTION_READY,
                                 .bytes.size = (size_t)inflate_stream_get_remaining(info_stream)}
                : *image_load_debug_section(image, id, variant);
        budget->remaining += (int64_t)dwarf_get_section_size(file, id) * BUDGET_PER_BYTE;
    }
    file->string_limit = get_terminated_size(file->sections[DEBUG_STR].bytes);
    file->line_string_limit = get_terminated_size(file->sections[DEBUG_LINE_STR].bytes);
}

const char *dwarf_get_string(const DwarfFile *file, DebugSectionId id, uint64_t offset)
{
    const uint64_t limit = id == DEBUG_STR ? file->string_limit : file->line_string_limit;
    return offset < limit ? (const char *)file->sections[id].bytes.data + offset : nullptr;
}

bool dwarf_check_path_length(const char *path, SectionOffset position, ParseErrors *errors)
{
    constexpr int MAX_PATH_BYTES = 4096;
    if (!path || strnlen(path, MAX_PATH_BYTES + 1) <= MAX_PATH_BYTES)
        return true;
    parse_errors_add(errors, PARSE_ERROR_LIMIT, position,
                     "a unit name or path in the DWARF is longer than %d bytes", MAX_PATH_BYTES);
    return false;
}

Contribution contribution_read(Cursor *section)
{
    uint8_t offset_size = 4;
    uint64_t length = cursor_read_u32(section);
    if (length == DWARF3_LENGTH_64_BIT) {
        offset_size = 8;
        length = cursor_read_u64(section);
    } else if (length >= DWARF3_LENGTH_MIN_ESCAPE_CODE) {
        cursor_fail(section, "unit_length has a reserved value (0xfffffff0 to 0xfffffffe)");
    }
    if (length > cursor_get_remaining(section))
        cursor_fail(section, "unit_length extends past the end of the section");
    return (Contribution){cursor_read_slice(section, length), offset_size};
}
