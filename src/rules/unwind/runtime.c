/* Detects the runtime environment: bare metal without an unwinder, or Go with its own tables. */
#include "unwind_checks.h"

#include "toolchain/routines.h"

static bool has_runtime_entry(const Unwind *unwind)
{
    vec_each (entry, &unwind->exidx) {
        if (entry->kind != EXIDX_CANNOT_UNWIND)
            return true;
    }
    return unwind_get_fdes(unwind, FRAME_EH)->count > 0;
}

/* A process finds its tables through its program headers. Firmware is flashed without them. */
static bool is_raw_image(const Image *image)
{
    vec_each (segment, &image->segments) {
        if (segment->type == PT_INTERP || segment->type == PT_GNU_EH_FRAME ||
            (segment->type == PT_LOAD && segment->file_offset == 0))
            return false;
    }
    return image_find_segment(image, PT_LOAD) != nullptr;
}

static bool is_bare_metal_object(const Image *image)
{
    vec_each (section, &image->sections) {
        if (section_implies_freestanding_module(section->name))
            return true;
    }
    return image->arch->marks_hosted_objects && !image_find_section(image, ".note.GNU-stack");
}

bool runs_without_unwinder(const Model *model)
{
    const Image *image = model->binary->image;
    return !has_runtime_entry(model->unwind) &&
           (image->type == ET_REL ? is_bare_metal_object(image) : is_raw_image(image));
}

/* Since Go 1.26 the header omits the start of the code. It remains in moduledata.text, where the
 * first word of moduledata points to `table`, and in the symbol runtime.text. Returns 0 otherwise.
 */
static uint64_t find_go_text_start(const Layout *layout, const Section *table)
{
    constexpr size_t TEXT_WORD = 22;
    const Image *image = layout->binary->image;
    const Section *module = image_find_section(image, ".go.module");
    Cursor cursor = cursor_create(module ? module->bytes : (Bytes){}, 0, image->big_endian);
    if (module && cursor_read_uint(&cursor, image->address_size) == table->memory.start) {
        cursor = cursor_create(module->bytes, TEXT_WORD * image->address_size, image->big_endian);
        return cursor_read_uint(&cursor, image->address_size);
    }
    vec_each (symbol, &layout->functions) {
        if (strcmp(symbol->name, "runtime.text") == 0)
            return symbol->address;
    }
    return 0;
}

/* Parses pcHeader (runtime/symtab.go, Go 1.18 and later). Returns an empty range for other formats.
 */
static Range read_go_text_range(const Layout *layout, const Section *section)
{
    const Image *image = layout->binary->image;
    const Bytes table = section->bytes;
    constexpr size_t TEXT_START_WORD = 2;
    constexpr size_t FUNCTION_TABLE_WORD = 7;
    constexpr size_t HEADER_WORD_COUNT = 8;
    constexpr uint64_t ENTRY_SIZE = 8;
    Cursor cursor = cursor_create(table, 0, image->big_endian);
    const uint32_t magic = cursor_read_u32(&cursor);
    cursor_read_u32(&cursor);
    uint64_t words[HEADER_WORD_COUNT];
    for (size_t i = 0; i < HEADER_WORD_COUNT; i++)
        words[i] = cursor_read_uint(&cursor, image->address_size);
    /* The entry of the last function is followed by the offset of its end. */
    Cursor last =
        cursor_create(table, words[FUNCTION_TABLE_WORD] + ENTRY_SIZE * words[0], image->big_endian);
    const uint32_t size = cursor_read_u32(&last);
    if ((magic | 1) != 0xfffffff1 || cursor.error || last.error)
        return (Range){0, 0};
    const uint64_t start =
        words[TEXT_START_WORD] ? words[TEXT_START_WORD] : find_go_text_start(layout, section);
    return start ? range_from_size(start, size) : (Range){0, 0};
}

Range find_stripped_go_code(const Model *model)
{
    const Image *image = model->binary->image;
    Range code = {0, 0};
    if (unwind_get_fdes(model->unwind, FRAME_DEBUG)->count > 0)
        return code;
    vec_each (section, &image->sections) {
        if (!section_implies_own_unwinder(section->name))
            continue;
        code = read_go_text_range(&model->layout, section);
        if (!range_is_empty(code))
            break;
        code = (Range){0, UINT64_MAX};
    }
    return code;
}
