/* Checks that debug info exists, matches the binary, and can be found by build ID. */
#include "rules/checks.h"

#include <inttypes.h>

constexpr uint64_t MIN_PAGE_SIZE = 4096;

static void check_debug_file(Lint *lint, const Binary *binary)
{
    const FileLookup *lookup = &binary->debug_file;
    const FindingSpec missing = {.rule = RULE_DEBUG_INFO_MISSING};
    if (lookup->state == LOOKUP_MISMATCH) {
        lint_emit(lint, &(FindingSpec){.rule = RULE_DEBUG_FILE_MISMATCH}, "the debug file %s",
                  lookup->error_message);
        return;
    }
    /* Compilers emit no DWARF for an empty source file, and data never appears in a backtrace. */
    if (binary->dwarf || !image_describes_code(binary->image))
        return;
    if (lookup->state == LOOKUP_FOUND)
        lint_emit(lint, &missing, "neither the file nor its debug file %s has DWARF",
                  lookup->image->path);
    else if (lookup->state == LOOKUP_MISSING && binary->image->type != ET_REL)
        lint_emit(lint, &missing, "the file has no DWARF, and %s", lookup->error_message);
    else
        lint_emit(lint, &missing, "the file has no DWARF");
}

static void check_load_base(Lint *lint, const Binary *binary)
{
    const Image *debug_file = binary->debug_file.image;
    const Segment *expected = image_find_segment(binary->image, PT_LOAD);
    const Segment *found = debug_file ? image_find_segment(debug_file, PT_LOAD) : nullptr;
    if (expected && found &&
        expected->memory.start / MIN_PAGE_SIZE != found->memory.start / MIN_PAGE_SIZE)
        lint_emit(lint, &(FindingSpec){.rule = RULE_DEBUG_FILE_BASE_DIFFERS},
                  "the first PT_LOAD has p_vaddr 0x%" PRIx64 " in the binary, but 0x%" PRIx64
                  " in the debug file %s",
                  expected->memory.start, found->memory.start, debug_file->path);
}

static void check_supplement(Lint *lint, const FileLookup *lookup)
{
    if (lookup->state == LOOKUP_MISSING)
        lint_emit(lint, &(FindingSpec){.rule = RULE_DEBUG_INFO_MISSING},
                  "the DWARF is incomplete: %s", lookup->error_message);
    else if (lookup->state == LOOKUP_MISMATCH)
        lint_emit(lint, &(FindingSpec){.rule = RULE_DEBUG_FILE_MISMATCH}, "%s",
                  lookup->error_message);
}

/* An object cannot be checked if its DWARF (or, without DWARF, .eh_frame) cannot be relocated. */
static void reject_unrelocated_object(Lint *lint, const Binary *binary)
{
    static const DebugSectionId needed[] = {DEBUG_INFO,    DEBUG_STR_OFFSETS, DEBUG_ADDR,
                                            DEBUG_RANGES,  DEBUG_RNGLISTS,    DEBUG_LOC,
                                            DEBUG_LOCLISTS};
    const Section *eh_frame = image_find_section(binary->image, ".eh_frame");
    const char *error_message = !binary->dwarf && eh_frame ? eh_frame->relocation_error : nullptr;
    for (size_t i = 0; binary->dwarf && !error_message && i < COUNT_OF(needed); i++) {
        const DebugSection *section =
            image_load_debug_section(binary->dwarf, needed[i], VARIANT_MAIN);
        if (section->state == SECTION_UNRELOCATED)
            error_message = section->error_message;
    }
    if (error_message)
        lint_reject_file(
            lint, "%s; the object cannot be checked without that section: check the linked file",
            error_message);
}

void check_debug_files(Lint *lint)
{
    const Binary *binary = lint_get_model(lint)->binary;
    const Image *image = binary->image;
    check_debug_file(lint, binary);
    check_supplement(lint, &binary->supplement);
    if (image->type == ET_REL) {
        reject_unrelocated_object(lint, binary);
        return;
    }
    check_load_base(lint, binary);
    if (image->build_id.size == 0)
        lint_emit(lint, &(FindingSpec){.rule = RULE_BUILD_ID_MISSING},
                  "the file has no GNU build id (NT_GNU_BUILD_ID note)");
}
