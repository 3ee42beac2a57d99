/* Checks the program headers against the sections. Only program headers matter at run time. */
#include "rules/checks.h"

#include "base/sort.h"

#include <inttypes.h>

static FindingSpec make_segment_spec(const Section *section)
{
    return (FindingSpec){.rule = RULE_SEGMENT_MISMATCH, .section_offset = {section->name, 0}};
}

/* A process finds its notes by address; a tool that reads the file finds them by offset. */
typedef struct {
    Ranges memory, file;
} NoteSegments;

/* Returns whether a finding was emitted. */
static bool check_note(Lint *lint, const Image *image, const NoteSegments *covered,
                       const Section *section)
{
    /* Only the build ID requires a PT_NOTE, and not in firmware. */
    const bool requires_segment =
        strcmp(section->name, ".note.gnu.build-id") == 0 &&
        (covered->memory.count > 0 || image_find_section(image, ".dynamic"));
    if (!requires_segment &&
        range_is_empty(ranges_find_first_overlap(&covered->memory, section->memory)))
        return false;
    const Range file_range = range_from_size(section->file_offset, section->bytes.size);
    const FindingSpec spec = make_segment_spec(section);
    if (!range_is_empty(ranges_find_first_gap(&covered->memory, section->memory)))
        lint_emit(lint, &spec, "no PT_NOTE covers %s, at %#" PRIx64 "..%#" PRIx64, section->name,
                  section->memory.start, section->memory.end);
    else if (!range_is_empty(ranges_find_first_gap(&covered->file, file_range)))
        lint_emit(lint, &spec,
                  "PT_NOTE covers the address of %s, but not its file range %#" PRIx64
                  "..%#" PRIx64,
                  section->name, file_range.start, file_range.end);
    else
        return false;
    return true;
}

static void check_stale_notes(Lint *lint, const Image *image)
{
    Ranges notes = {};
    vec_each (section, &image->sections)
        if (section->type == SHT_NOTE || strncmp(section->name, ".note", strlen(".note")) == 0)
            vec_push(&notes, range_from_size(section->file_offset, section->bytes.size));
    ranges_normalize(&notes);
    vec_each (segment, &image->segments) {
        const Range file_range = range_from_size(segment->file_offset, segment->bytes.size);
        if (segment->type == PT_NOTE && !range_is_empty(file_range) &&
            !ranges_find(&notes, file_range.start))
            lint_emit(lint, &(FindingSpec){.rule = RULE_SEGMENT_MISMATCH},
                      "PT_NOTE starts at %#" PRIx64 ", where there is no note section",
                      segment->memory.start);
    }
    vec_free(&notes);
}

static void check_notes(Lint *lint, const Image *image)
{
    NoteSegments covered = {};
    vec_each (segment, &image->segments) {
        if (segment->type == PT_NOTE) {
            vec_push(&covered.memory, range_from_size(segment->memory.start, segment->bytes.size));
            vec_push(&covered.file, range_from_size(segment->file_offset, segment->bytes.size));
        }
    }
    ranges_normalize(&covered.memory);
    ranges_normalize(&covered.file);
    bool has_finding = false;
    vec_each (section, &image->sections)
        if (section->type == SHT_NOTE && !range_is_empty(section->memory))
            has_finding |= check_note(lint, image, &covered, section);
    /* A moved note also leaves a stale PT_NOTE. Report the cause only once. */
    if (!has_finding)
        check_stale_notes(lint, image);
    vec_free(&covered.memory);
    vec_free(&covered.file);
}

static void check_eh_frame_hdr_segment(Lint *lint, const Image *image)
{
    const Segment *segment = image_find_segment(image, PT_GNU_EH_FRAME);
    const Section *section = image_find_section(image, ".eh_frame_hdr");
    if (!segment || !section)
        return;
    const FindingSpec spec = make_segment_spec(section);
    if (segment->memory.start != section->memory.start || segment->memory.end < section->memory.end)
        lint_emit(lint, &spec,
                  "PT_GNU_EH_FRAME covers %#" PRIx64 "..%#" PRIx64
                  ", but .eh_frame_hdr is at %#" PRIx64 "..%#" PRIx64,
                  segment->memory.start, segment->memory.end, section->memory.start,
                  section->memory.end);
    else if (segment->file_offset != section->file_offset)
        lint_emit(lint, &spec,
                  "PT_GNU_EH_FRAME has p_offset %#" PRIx64
                  ", but .eh_frame_hdr is at file offset %#" PRIx64,
                  segment->file_offset, section->file_offset);
}

/* The file-backed address ranges of the PT_LOAD segments. */
typedef struct {
    Ranges all, demangled, executable;
    VEC(Segment) by_offset;
} LoadSegments;

static LoadSegments collect_load_segments(const Image *image)
{
    LoadSegments loads = {};
    vec_each (segment, &image->segments) {
        if (segment->type != PT_LOAD || segment->bytes.size == 0)
            continue;
        const Range file_backed = range_from_size(segment->memory.start, segment->bytes.size);
        vec_push(&loads.by_offset, *segment);
        vec_push(&loads.all, file_backed);
        if (segment->flags & (PF_R | PF_W))
            vec_push(&loads.demangled, file_backed);
        if (segment->flags & PF_X)
            vec_push(&loads.executable, file_backed);
    }
    ranges_normalize(&loads.all);
    ranges_normalize(&loads.demangled);
    ranges_normalize(&loads.executable);
    vec_sort_by(&loads.by_offset, file_offset);
    return loads;
}

static bool covers_section(const Ranges *set, const Section *section)
{
    return range_is_empty(ranges_find_first_gap(set, section->memory));
}

static bool maps_section(const Segment *segment, const Section *section)
{
    return segment && range_contains(segment->memory, section->memory.start) &&
           segment->memory.start - segment->file_offset ==
               section->memory.start - section->file_offset;
}

/* Overlays share addresses, so the segment is also looked up by file offset. */
static bool has_matching_file_offset(const Image *image, const LoadSegments *loads,
                                     const Section *section)
{
    const size_t after = vec_upper_bound(&loads->by_offset, file_offset, section->file_offset);
    return maps_section(image_find_segment_by_address(image, section->memory.start), section) ||
           (after > 0 && maps_section(&loads->by_offset.items[after - 1], section));
}

static bool is_read_by_unwinder(const Section *section)
{
    static const char *const names[] = {".eh_frame", ".eh_frame_hdr", ".gcc_except_table",
                                        ".ARM.exidx", ".ARM.extab"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(section->name, names[i]) == 0)
            return true;
    return false;
}

static void check_section_loaded(Lint *lint, const Image *image, const LoadSegments *loads,
                                 const Section *section)
{
    const bool is_code = section->flags & SHF_EXECINSTR;
    FindingSpec spec = {.rule = RULE_SECTION_NOT_LOADED, .section_offset = {section->name, 0}};
    const char *error_message;
    if (!covers_section(&loads->all, section)) {
        error_message = "no PT_LOAD covers";
    } else if (!has_matching_file_offset(image, loads, section)) {
        error_message = "a PT_LOAD with the wrong file offset covers";
    } else if (!covers_section(is_code ? &loads->executable : &loads->demangled, section)) {
        error_message = is_code ? "no executable PT_LOAD covers" : "no readable PT_LOAD covers";
        /* Only a loader applies p_flags, and firmware has no loader. */
        if (!image_find_segment(image, PT_DYNAMIC) && !image_find_segment(image, PT_GNU_STACK))
            spec.rule = RULE_SEGMENT_MISMATCH;
    } else {
        return;
    }
    lint_emit(lint, &spec, "%s %s, at %#" PRIx64 "..%#" PRIx64, error_message, section->name,
              section->memory.start, section->memory.end);
}

static void check_load_segments(Lint *lint, const Image *image)
{
    /* An image that a JIT compiler registers with a debugger is never loaded. */
    if (image->segments.count == 0 && image->entry == 0 && !image_find_section(image, ".dynamic"))
        return;
    if (!image_find_segment(image, PT_LOAD)) {
        if (image_describes_code(image))
            lint_emit(lint, &(FindingSpec){.rule = RULE_SECTION_NOT_LOADED},
                      "there is no PT_LOAD program header, so none of the code is loaded");
        return;
    }
    LoadSegments loads = collect_load_segments(image);
    vec_each (section, &image->sections)
        if (section->type != SHT_NOBITS && !range_is_empty(section->memory) &&
            (section->flags & SHF_EXECINSTR || is_read_by_unwinder(section)))
            check_section_loaded(lint, image, &loads, section);
    vec_free(&loads.all);
    vec_free(&loads.demangled);
    vec_free(&loads.executable);
    vec_free(&loads.by_offset);
}

void check_segments(Lint *lint)
{
    const Binary *binary = lint_get_model(lint)->binary;
    const Image *image = binary->image;
    if (image->type == ET_REL || !binary->has_code || image->sections.count <= 1)
        return;
    check_load_segments(lint, image);
    check_notes(lint, image);
    check_eh_frame_hdr_segment(lint, image);
}
