#include "framing.h"

#include "dwarf/encoded_pointer.h"

constexpr uint64_t FIELD_BYTES = 4;
constexpr uint64_t MIN_ENTRY_SIZE = 2 * FIELD_BYTES;

typedef struct {
    const FrameSection *section;
    uint64_t size;
    uint64_t validated_end; /* the lengths of the entries before this offset are consistent */
} Splitter;

/* Reads the length and id at `offset`. The result's `end` may exceed the section size. */
static FrameEntry read_entry_header(const FrameSection *section, uint64_t offset)
{
    Cursor cursor = frame_open_cursor(section, offset);
    uint64_t length = cursor_read_u32(&cursor);
    const bool is_dwarf64 = length == UINT32_MAX;
    if (is_dwarf64)
        length = cursor_read_u64(&cursor);
    const uint64_t id_offset = cursor_get_offset(&cursor);
    FrameEntry entry = {.offset = offset, .end = range_from_size(id_offset, length).end};
    const bool is_zero = length == 0 && !is_dwarf64;

    bool is_cie;
    if (section->kind == FRAME_EH) {
        /* The id has four bytes also after an extended length. */
        const uint64_t id = cursor_read_u32(&cursor);
        is_cie = id == 0;
        entry.cie = id_offset - id;
    } else {
        entry.cie = cursor_read_uint(&cursor, is_dwarf64 ? 8 : 4);
        is_cie = entry.cie == (is_dwarf64 ? UINT64_MAX : UINT32_MAX);
    }
    if (cursor.error || is_cie)
        entry.cie = NO_OFFSET;
    entry.body = cursor_get_offset(&cursor);
    entry.kind = is_zero ? FRAME_ENTRY_TERMINATOR : is_cie ? FRAME_ENTRY_CIE : FRAME_ENTRY_FDE;
    return entry;
}

uint64_t frame_get_entry_end(const FrameSection *section, uint64_t offset)
{
    return read_entry_header(section, offset).end;
}

static bool is_plausible_cie(const FrameSection *section, uint64_t offset)
{
    if (offset >= section->bytes.size)
        return false;
    const FrameEntry entry = read_entry_header(section, offset);
    Cursor cursor = frame_open_cursor(section, entry.body);
    const uint8_t version = cursor_read_u8(&cursor);
    return entry.kind == FRAME_ENTRY_CIE && (version == 1 || version == 3 || version == 4);
}

/* Tests only the id, since the entry's length may be the corrupt field. */
static bool is_plausible_entry_start(const Splitter *splitter, uint64_t offset)
{
    if (offset >= splitter->size)
        return offset == splitter->size;
    const FrameEntry entry = read_entry_header(splitter->section, offset);
    if (entry.kind == FRAME_ENTRY_TERMINATOR && entry.end == splitter->size)
        return true;
    return is_plausible_cie(splitter->section, entry.kind == FRAME_ENTRY_CIE ? offset : entry.cie);
}

static bool is_confirmed_entry(const Splitter *splitter, uint64_t offset)
{
    const FrameEntry entry = read_entry_header(splitter->section, offset);
    if (entry.kind == FRAME_ENTRY_TERMINATOR || entry.end > splitter->size ||
        entry.end <= entry.body || !is_plausible_entry_start(splitter, offset))
        return false;
    return is_plausible_entry_start(splitter, entry.end) ||
           read_entry_header(splitter->section, entry.end).kind == FRAME_ENTRY_TERMINATOR;
}

/* The offset of the first confirmed entry at or after `from`, or the section size. */
static uint64_t find_entry(const Splitter *splitter, uint64_t from)
{
    for (uint64_t offset = from; offset + MIN_ENTRY_SIZE <= splitter->size; offset++)
        if (is_confirmed_entry(splitter, offset))
            return offset;
    return splitter->size;
}

/*
 * A length that is too large may still end where a later entry does. Only in .eh_frame is an FDE's
 * id too rare a number to occur by chance inside another.
 */
static bool contains_fde(const Splitter *splitter, const FrameEntry *entry)
{
    if (splitter->section->kind != FRAME_EH)
        return false;
    Cursor cursor = frame_open_cursor(splitter->section, entry->body);
    for (uint64_t offset = entry->body; offset + MIN_ENTRY_SIZE < entry->end;
         offset += FIELD_BYTES) {
        const uint64_t length = cursor_read_u32(&cursor);
        if (length > MIN_ENTRY_SIZE && offset + FIELD_BYTES + length <= entry->end &&
            read_entry_header(splitter->section, offset).kind == FRAME_ENTRY_FDE &&
            is_confirmed_entry(splitter, offset))
            return true;
    }
    return false;
}

static bool is_reachable_by_lengths(const Splitter *splitter, uint64_t offset, uint64_t target)
{
    while (offset < target)
        offset = read_entry_header(splitter->section, offset).end;
    return offset == target;
}

static void check_length(Splitter *splitter, FrameEntry *entry)
{
    if (entry->offset < splitter->validated_end ||
        (is_plausible_entry_start(splitter, entry->end) && !contains_fde(splitter, entry)))
        return;

    /* No plausible entry follows. If the lengths still reach `next`, the error is in a later entry.
     */
    const uint64_t next = find_entry(splitter, entry->offset + FIELD_BYTES);
    if (is_reachable_by_lengths(splitter, entry->end, next)) {
        splitter->validated_end = next;
        return;
    }
    if (next == splitter->size && entry->end < next && next - entry->end < MIN_ENTRY_SIZE)
        return; /* the section is truncated inside the next entry's header */
    if (entry->kind == FRAME_ENTRY_TERMINATOR) {
        entry->length_error = "length is 0";
        const bool has_cie_id = entry->cie == NO_OFFSET;
        entry->kind = has_cie_id ? FRAME_ENTRY_CIE : FRAME_ENTRY_FDE;
    } else if (entry->end > splitter->size) {
        entry->length_error = "length extends past the end of the section";
    } else if (entry->end > next) {
        entry->length_error = "length overlaps the next entry";
    } else {
        entry->length_error = "length does not end at a CIE or FDE";
    }
    entry->end = next;
}

void frame_entries_split(const FrameSection *section, FrameEntries *entries)
{
    Splitter splitter = {.section = section, .size = section->bytes.size};
    for (uint64_t offset = 0; offset < splitter.size;) {
        FrameEntry entry = read_entry_header(section, offset);
        if (splitter.size - offset < FIELD_BYTES) {
            Cursor remaining = frame_open_cursor(section, offset);
            if (cursor_read_uint(&remaining, (unsigned)cursor_get_remaining(&remaining)) == 0)
                break; /* padding */
            entry.kind = FRAME_ENTRY_FDE;
            entry.length_error = "the length field is truncated at the end of the section";
        } else {
            check_length(&splitter, &entry);
        }
        if (entry.kind != FRAME_ENTRY_TERMINATOR || entries->count == 0 ||
            vec_last(entries)->kind != FRAME_ENTRY_TERMINATOR)
            vec_push(entries, entry);
        offset = entry.end;
    }
}
