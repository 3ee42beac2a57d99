/* The fields of CIEs and FDEs: DWARF 5 section 6.4.1, and the Linux Standard Base for .eh_frame. */
#include "base/sort.h"
#include "dwarf/encoded_pointer.h"
#include "framing.h"
#include "initial.h"

#include <dwarf.h>

static Cursor open_entry_body(const FrameSection *section, const FrameEntry *entry)
{
    Cursor cursor = frame_open_cursor(section, entry->body);
    if (entry->end >= entry->body)
        return cursor_read_slice(&cursor, entry->end - entry->body);
    cursor_fail(&cursor, "length is too small for the CIE id or CIE pointer");
    return cursor;
}

static void propagate_error(Cursor *cursor, const Cursor *part)
{
    if (part->error && !cursor->error) {
        cursor_fail(cursor, part->error);
        cursor->error_offset = part->error_offset;
    }
}

static uint8_t read_encoding(Cursor *cursor, bool may_omit)
{
    const uint8_t encoding = cursor_read_u8(cursor);
    if (!pointer_encoding_is_valid(encoding) && !(may_omit && encoding == DW_EH_PE_omit))
        cursor_fail(cursor, "unknown DW_EH_PE pointer encoding");
    return encoding;
}

static void read_personality(Cie *cie, Cursor *data)
{
    const uint8_t encoding = read_encoding(data, true);
    if (encoding == DW_EH_PE_omit)
        return;
    cie->has_personality = true;
    cie->personality = pointer_read(data, cie->section, encoding, 0);
    cie->personality_is_indirect = encoding & DW_EH_PE_indirect;
}

/* Returns false at an unknown character of `augmentation`. */
static bool read_augmentation_fields(Cie *cie, const char *augmentation, Cursor *data)
{
    for (; *augmentation; augmentation++) {
        switch (*augmentation) {
        case 'R':
            cie->fde_encoding = read_encoding(data, false);
            break;
        case 'L':
            cie->lsda_encoding = read_encoding(data, true);
            break;
        case 'P':
            read_personality(cie, data);
            break;
        case 'S':
            cie->is_signal_frame = true;
            break;
        case 'B':
            cie->signs_with_key_b = true;
            break;
        case 'G': /* AArch64: the frame has memory tags */
            break;
        default:
            return false;
        }
    }
    return true;
}

static void read_augmentation(Cie *cie, const char *augmentation, Cursor *cursor)
{
    cie->has_augmentation_data = augmentation[0] == 'z';
    if (cie->has_augmentation_data) {
        /* The length lets a reader skip the data of unknown augmentations. */
        Cursor data = cursor_read_slice(cursor, cursor_read_uleb(cursor));
        cie->has_unknown_augmentation = !read_augmentation_fields(cie, augmentation + 1, &data);
        propagate_error(cursor, &data);
    } else if (strncmp(augmentation, "armcc", 5) != 0 &&
               !read_augmentation_fields(cie, augmentation, cursor)) {
        cursor_fail(cursor, "unknown augmentation string");
    }
}

/* The error messages omit the values found, because the rules group entries with equal messages. */
static Cie read_cie(const FrameSection *section, uint64_t offset, Cursor *cursor)
{
    Cie cie = {.section = section,
               .offset = offset,
               .address_size = section->address_size,
               .fde_encoding = DW_EH_PE_absptr,
               .lsda_encoding = DW_EH_PE_omit};
    const uint8_t version = cursor_read_u8(cursor);
    if (version != 1 && version != 3 && version != 4)
        cursor_fail(cursor, "unsupported version (expected 1, 3 or 4)");
    const char *augmentation = cursor_read_string(cursor);
    if (strncmp(augmentation, "eh", 2) == 0) { /* GCC 2 put a pointer here */
        cursor_skip(cursor, section->address_size);
        augmentation += 2;
    }
    if (version == 4) {
        cie.address_size = cursor_read_u8(cursor);
        cie.segment_size = cursor_read_u8(cursor);
        if (cie.address_size != 2 && cie.address_size != 4 && cie.address_size != 8)
            cursor_fail(cursor, "unsupported address_size (expected 2, 4 or 8)");
    }
    cie.code_alignment = cursor_read_uleb(cursor);
    if (cie.code_alignment == 0)
        cursor_fail(cursor, "code_alignment_factor is 0");
    cie.data_alignment = cursor_read_sleb(cursor);
    cie.return_column = version == 1 ? cursor_read_u8(cursor) : cursor_read_uleb(cursor);
    read_augmentation(&cie, augmentation, cursor);
    cfi_read_initial(&cie, cursor);
    return cie;
}

static Range read_address_range(const Cie *cie, Cursor *cursor)
{
    const uint64_t start = pointer_read_code(cursor, cie);
    const uint64_t size =
        pointer_read_number(cursor, cie->fde_encoding & POINTER_FORMAT, cie->address_size);
    return cursor->error ? (Range){} : range_from_size(start, size);
}

static Fde read_fde(const Cie *cie, uint64_t offset, Cursor *cursor)
{
    Fde fde = {.cie = cie, .offset = offset, .code = read_address_range(cie, cursor)};
    if (cie->has_augmentation_data) {
        Cursor data = cursor_read_slice(cursor, cursor_read_uleb(cursor));
        if (cie->lsda_encoding != DW_EH_PE_omit)
            fde.lsda = pointer_read(&data, cie->section, cie->lsda_encoding, fde.code.start);
        propagate_error(cursor, &data);
    }
    fde.instructions = cursor_read_bytes(cursor, cursor_get_remaining(cursor));
    return fde;
}

static InvalidFrameEntry make_invalid_entry(const FrameEntry *entry, const char *error_message,
                                            uint64_t error_offset)
{
    return (InvalidFrameEntry){.bytes = {entry->offset, entry->end},
                               .error_message =
                                   entry->length_error ? entry->length_error : error_message,
                               .error_offset = entry->length_error ? entry->offset : error_offset,
                               .is_cie = entry->kind == FRAME_ENTRY_CIE};
}

/* Adjacent FDEs mostly share their encoding, so this decodes the range with the last FDE's CIE. */
static Range guess_address_range(const FrameTable *table, Cursor *cursor)
{
    if (table->fdes.count)
        return read_address_range(vec_last(&table->fdes)->cie, cursor);
    return table->cies.count ? read_address_range(table->cies.items, cursor) : (Range){};
}

static void add_cie(FrameTable *table, const FrameEntry *entry)
{
    Cursor cursor = open_entry_body(&table->section, entry);
    if (entry->length_error)
        cursor_fail(&cursor, entry->length_error);
    const Cie cie = read_cie(&table->section, entry->offset, &cursor);
    if (!cursor.error) {
        vec_push(&table->cies, cie);
        return;
    }
    /* It may be an FDE whose CIE pointer was overwritten. */
    InvalidFrameEntry invalid = make_invalid_entry(entry, cursor.error, cursor.error_offset);
    cursor = open_entry_body(&table->section, entry);
    invalid.code = guess_address_range(table, &cursor);
    vec_push(&table->invalid_entries, invalid);
}

static const Cie *find_cie(const FrameTable *table, uint64_t offset)
{
    const size_t after = vec_upper_bound(&table->cies, offset, offset);
    const Cie *cie = after ? &table->cies.items[after - 1] : nullptr;
    return cie && cie->offset == offset ? cie : nullptr;
}

/* Whether `fde` references an invalid CIE, including one so corrupt that it parses as an FDE. */
static bool references_invalid_cie(const FrameTable *table, const FrameEntries *entries,
                                   const FrameEntry *fde)
{
    const size_t after = vec_upper_bound(entries, offset, fde->cie);
    const FrameEntry *referenced = after ? &entries->items[after - 1] : nullptr;
    if (!referenced || referenced->offset != fde->cie || referenced->offset >= fde->offset)
        return false;
    return referenced->kind == FRAME_ENTRY_CIE ||
           (referenced->kind == FRAME_ENTRY_FDE && !find_cie(table, referenced->cie));
}

static void add_fde(FrameTable *table, const FrameEntries *entries, const FrameEntry *entry)
{
    Cursor cursor = open_entry_body(&table->section, entry);
    const Cie *cie = find_cie(table, entry->cie);
    InvalidFrameEntry invalid;
    if (cie) {
        const Fde fde = read_fde(cie, entry->offset, &cursor);
        if (!cursor.error && !entry->length_error) {
            vec_push(&table->fdes, fde);
            return;
        }
        invalid = make_invalid_entry(entry, cursor.error, cursor.error_offset);
        invalid.code = fde.code;
    } else {
        const bool has_invalid_cie = references_invalid_cie(table, entries, entry);
        invalid = make_invalid_entry(
            entry, has_invalid_cie ? nullptr : "the CIE pointer does not point to a CIE",
            entry->offset);
        invalid.code = guess_address_range(table, &cursor);
    }
    vec_push(&table->invalid_entries, invalid);
}

void frame_table_read(FrameTable *table, const FrameSection *section)
{
    *table = (FrameTable){.section = *section};
    FrameEntries entries = {};
    frame_entries_split(&table->section, &entries);
    /* CIEs first: in .debug_frame one may follow its FDEs. */
    vec_each (entry, &entries) {
        if (entry->kind == FRAME_ENTRY_CIE)
            add_cie(table, entry);
        else if (entry->kind == FRAME_ENTRY_TERMINATOR)
            vec_push(&table->terminators, {entry->offset});
    }
    vec_each (entry, &entries)
        if (entry->kind == FRAME_ENTRY_FDE)
            add_fde(table, &entries, entry);
    vec_sort_by(&table->invalid_entries, bytes.start);
    vec_free(&entries);
}

void frame_table_deinit(FrameTable *table)
{
    vec_each (cie, &table->cies)
        free(cie->initial);
    vec_free(&table->cies);
    vec_free(&table->fdes);
    vec_free(&table->invalid_entries);
    vec_free(&table->terminators);
}

const Fde *frame_table_find_fde(const FrameTable *table, uint64_t offset)
{
    const size_t after = vec_upper_bound(&table->fdes, offset, offset);
    const Fde *fde = after ? &table->fdes.items[after - 1] : nullptr;
    return fde && fde->offset == offset ? fde : nullptr;
}

const InvalidFrameEntry *frame_table_find_invalid_entry(const FrameTable *table, uint64_t offset)
{
    const size_t after = vec_upper_bound(&table->invalid_entries, bytes.start, offset);
    const InvalidFrameEntry *entry = after ? &table->invalid_entries.items[after - 1] : nullptr;
    return entry && range_contains(entry->bytes, offset) ? entry : nullptr;
}
