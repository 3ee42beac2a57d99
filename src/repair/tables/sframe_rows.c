/* The format is that of "The SFrame Format", which comes with GNU binutils. */
#include "sframe_rows.h"

/* Offsets of the fields of the header. */
constexpr unsigned VERSION_OFFSET = 2;
constexpr unsigned FIXED_FP_OFFSET = 5;
constexpr unsigned ROW_COUNT_OFFSET = 12;
constexpr unsigned ROWS_POINTER_OFFSET = 24;
constexpr unsigned HEADER_SIZE = 28;

constexpr unsigned START_WIDTH_MASK = 0xf;
constexpr unsigned TYPE_MASK = 0x1f;
constexpr unsigned ROW_CFA_ON_SP = 1;
constexpr unsigned ROW_SIGNED = 0x80;
constexpr unsigned ROW_COUNT_SHIFT = 1;
constexpr unsigned ROW_WIDTH_SHIFT = 5;

/* Where and how the rows of one function are stored. */
typedef struct {
    Range rows; /* offsets in the section */
    uint64_t count_offset;
    unsigned count_size, start_size;
    int64_t fixed_fp, fixed_ra; /* offsets from the CFA that rows omit; or 0 */
    bool is_flexible;
} RowStorage;

static Cursor open_section(const SframeEntry *entry, uint64_t offset)
{
    const FrameSection *section = &entry->sframe->section;
    return cursor_create(section->bytes, offset, section->big_endian);
}

static uint64_t read_field(const SframeEntry *entry, uint64_t offset, unsigned size)
{
    Cursor cursor = open_section(entry, offset);
    return cursor_read_uint(&cursor, size);
}

/* sframe_read has validated all of these fields. */
static RowStorage locate_rows(const SframeEntry *entry)
{
    const bool is_version_3 = read_field(entry, VERSION_OFFSET, 1) == 3;
    Cursor cursor = open_section(entry, FIXED_FP_OFFSET);
    RowStorage storage = {.count_size = is_version_3 ? 2 : 4};
    storage.fixed_fp = cursor_read_int(&cursor, 1);
    storage.fixed_ra = cursor_read_int(&cursor, 1);
    const uint64_t pointer_offset = entry->function->offset + (is_version_3 ? 12 : 8),
                   first = HEADER_SIZE + cursor_read_u8(&cursor) +
                           read_field(entry, ROWS_POINTER_OFFSET, 4) +
                           read_field(entry, pointer_offset, 4);
    /* Version 3 moves the rest of the descriptor to the front of the rows. */
    storage.count_offset = is_version_3 ? first : pointer_offset + 4;
    cursor = open_section(entry, storage.count_offset + storage.count_size);
    storage.start_size = 1U << (cursor_read_u8(&cursor) & START_WIDTH_MASK);
    storage.is_flexible = is_version_3 && cursor_read_u8(&cursor) & TYPE_MASK;
    storage.rows.start = is_version_3 ? cursor_get_offset(&cursor) + 1 : first;

    cursor = open_section(entry, storage.rows.start);
    for (uint32_t i = 0; i < entry->function->row_count; i++) {
        cursor_skip(&cursor, storage.start_size);
        const unsigned info = cursor_read_u8(&cursor);
        cursor_skip(&cursor, (info >> ROW_COUNT_SHIFT & 0xf) << (info >> ROW_WIDTH_SHIFT & 3));
    }
    storage.rows.end = cursor_get_offset(&cursor);
    return storage;
}

static RowRule find_save(const UnwindPlan *plan, const Row *row, Register reg)
{
    for (unsigned i = 0; i < row->save_count; i++)
        if (plan->saves.items[row->first_save + i].reg == reg)
            return plan->saves.items[row->first_save + i];
    return (RowRule){};
}

/* Appends all of a row but its start. Returns false if the format cannot state it. */
static bool encode_rules(const SframeEntry *entry, const RowStorage *storage,
                         const UnwindPlan *plan, const Row *row, ByteBuffer *output)
{
    const Abi *abi = plan->abi;
    const RowRule ra = find_save(plan, row, abi->return_address),
                  fp = find_save(plan, row, abi->frame_pointer);
    const bool is_ra_saved = ra.kind == ROW_RULE_AT_CFA, is_fp_saved = fp.kind == ROW_RULE_AT_CFA;
    const unsigned key = entry->function->signs_with_b_key ? SIGNING_KEY_B : SIGNING_KEY_A;
    if (row->kind != ROW_FRAME || row->cfa.kind != ROW_RULE_REGISTER ||
        (row->cfa.base != abi->stack_pointer && row->cfa.base != abi->frame_pointer) ||
        (!is_ra_saved && (ra.kind != ROW_RULE_NONE || is_fp_saved || storage->fixed_ra)) ||
        (!is_fp_saved && fp.kind != ROW_RULE_NONE) ||
        (storage->fixed_ra && ra.offset != storage->fixed_ra) ||
        (row->ra_is_signed && row->signing != key))
        return false;
    int32_t words[3] = {row->cfa.offset};
    unsigned count = 1, width_log2 = 0;
    if (is_ra_saved && !storage->fixed_ra)
        words[count++] = ra.offset;
    if (is_fp_saved)
        words[count++] = fp.offset;
    for (unsigned i = 0; i < count; i++)
        if (words[i] < INT16_MIN || words[i] > INT16_MAX)
            width_log2 = 2;
        else if (width_log2 == 0 && (words[i] < INT8_MIN || words[i] > INT8_MAX))
            width_log2 = 1;
    buffer_append_u8(output, (row->cfa.base == abi->stack_pointer ? ROW_CFA_ON_SP : 0) |
                                 count << ROW_COUNT_SHIFT | width_log2 << ROW_WIDTH_SHIFT |
                                 (row->ra_is_signed ? ROW_SIGNED : 0));
    for (unsigned i = 0; i < count; i++)
        buffer_append_uint(output, (uint32_t)words[i], 1U << width_log2,
                           entry->sframe->section.big_endian);
    return true;
}

/* Rows that differ only in registers that the format omits become one. */
static bool encode_rows(SframePatch *patch, const RowStorage *storage, const UnwindPlan *plan)
{
    const Range code = patch->entry->code;
    const uint64_t base = plan->entries.items->code.start;
    ByteBuffer *output = &patch->rows;
    Range previous = {}; /* the offsets of the last row's rules in `output` */
    for (const Row *row = &plan->rows.items[plan_find_row(plan, (uint32_t)(code.start - base), 0)];
         row->start != UINT32_MAX && base + row->start < code.end; row++) {
        const uint64_t start = base + row->start > code.start ? base + row->start - code.start : 0;
        buffer_append_uint(output, start, storage->start_size,
                           patch->entry->sframe->section.big_endian);
        const size_t first = output->count;
        if (start >> 8 * storage->start_size ||
            !encode_rules(patch->entry, storage, plan, row, output))
            return false;
        if (output->count - first == range_get_size(previous) &&
            memcmp(output->items + previous.start, output->items + first, output->count - first) ==
                0) {
            output->count = previous.end;
        } else {
            previous = (Range){first, output->count};
            patch->row_count++;
        }
    }
    return true;
}

const char *sframe_patch_encode(SframePatch *patch, const PlanProof *proof)
{
    const SframeEntry *entry = patch->entry;
    const char *reason = proof_find_defect(proof, entry->code);
    if (reason)
        return reason;
    const RowStorage storage = locate_rows(entry);
    /* s390x scales the CFA offset. */
    if (storage.is_flexible || storage.fixed_fp || entry->function->block_size ||
        entry->function->is_signal_frame || entry->sframe->has_wrong_base ||
        abi_get_caller_sp_offset(proof->plan.abi) != 0 ||
        !range_encloses(proof->plan.entries.items->code, entry->code))
        return "its .sframe rows are wrong, and --fix does not write this kind of descriptor";
    if (!encode_rows(patch, &storage, &proof->plan))
        return "its .sframe rows are wrong, and the format cannot state the right ones";
    if (patch->rows.count > range_get_size(storage.rows) ||
        (storage.count_size == 2 && patch->row_count > UINT16_MAX))
        return "its .sframe rows are wrong, and the right ones need more bytes than they occupy";
    return nullptr;
}

void sframe_patch_apply(const SframePatch *patch, ByteBuffer *section)
{
    const SframeEntry *entry = patch->entry;
    const bool big_endian = entry->sframe->section.big_endian;
    if (section->count == 0)
        buffer_append_bytes(section, entry->sframe->section.bytes);
    const RowStorage storage = locate_rows(entry);
    memset(section->items + storage.rows.start, 0, range_get_size(storage.rows));
    memcpy(section->items + storage.rows.start, patch->rows.items, patch->rows.count);
    buffer_store_uint(section, storage.count_offset, patch->row_count, storage.count_size,
                      big_endian);
    Cursor total = cursor_create(buffer_get_bytes(section), ROW_COUNT_OFFSET, big_endian);
    buffer_store_uint(section, ROW_COUNT_OFFSET,
                      cursor_read_u32(&total) + patch->row_count - entry->function->row_count, 4,
                      big_endian);
}
