/* The format is that of "The SFrame Format", which comes with GNU binutils. */
#include "dwarf/sframe.h"

#include "base/sort.h"
#include "dwarf/encoded_pointer.h"

#include <inttypes.h>

constexpr int MAGIC = 0xdee2;
constexpr int LATEST_VERSION = 3;
constexpr int MIN_ROW_SIZE = 2;
/* Widths are powers of two, up to 4 bytes. */
constexpr int MAX_WIDTH_LOG2 = 2;
/* Version 1 has no block size field, and implies the size of a PLT entry. */
constexpr int VERSION_1_BLOCK_SIZE = 16;

enum {
    FLAG_SORTED = 1,
    FLAG_FRAME_POINTER = 2,
    FLAG_FUNC_START_PCREL = 4,

    /* In a function descriptor's first info byte. */
    INFO_START_WIDTH = 0xf,
    INFO_REPEATS = 0x10,
    INFO_B_KEY = 0x20,
    INFO_SIGNAL_FRAME = 0x80,
    /* In its second. */
    INFO_TYPE = 0x1f,
    TYPE_FLEXIBLE = 1,

    ROW_CFA_ON_SP = 1,
    ROW_SIGNED = 0x80,

    CONTROL_HAS_REGISTER = 1,
    CONTROL_IN_MEMORY = 2,
    CONTROL_REGISTER_SHIFT = 3,
};

/* The parameters of an SFrame ABI identifier. */
typedef struct {
    uint8_t stack_column, frame_column;
    uint8_t cfa_scale, cfa_bias; /* the CFA's offset is a row's word * scale + bias */
    bool has_special_words;      /* 0 is no rule, and until version 3 an odd one names a register */
} Target;

static const Target targets[] = {
    [1] = {31, 29, 1, 0, false},  /* AArch64, big-endian */
    [2] = {31, 29, 1, 0, false},  /* AArch64 */
    [3] = {7, 6, 1, 0, false},    /* x86-64 */
    [4] = {15, 11, 8, 160, true}, /* s390x */
};

typedef struct {
    const Target *target;
    uint8_t version, flags;
    int32_t fixed_fp, fixed_ra; /* offsets from the CFA that rows leave out; or 0 */
    uint32_t function_count, row_count;
    Cursor functions, rows;
} SframeHeader;

/* How one function's rows are written. */
typedef struct {
    Cursor cursor;
    uint32_t count;
    uint8_t info, type;
} RowList;

static const Target *find_target(uint8_t id, const FrameSection *section)
{
    const bool is_known = id > 0 && id < COUNT_OF(targets);
    return is_known && id == section->arch->sframe_abi[section->big_endian] ? &targets[id]
                                                                            : nullptr;
}

static Cursor slice_subsection(Cursor body, uint64_t offset, uint64_t size)
{
    cursor_skip(&body, offset);
    return cursor_read_slice(&body, size);
}

/* Returns an error message, which may be in `message`, or nullptr. */
static const char *read_header(const FrameSection *section, SframeHeader *header,
                               MessageBuffer *message)
{
    static const uint8_t descriptor_sizes[LATEST_VERSION + 1] = {[1] = 17, [2] = 20, [3] = 16};
    Cursor cursor = frame_open_cursor(section, 0);
    const uint16_t magic = cursor_read_u16(&cursor);
    header->version = cursor_read_u8(&cursor);
    header->flags = cursor_read_u8(&cursor);
    const uint8_t abi = cursor_read_u8(&cursor);
    header->target = find_target(abi, section);
    header->fixed_fp = (int32_t)cursor_read_int(&cursor, 1);
    header->fixed_ra = (int32_t)cursor_read_int(&cursor, 1);
    const uint8_t auxiliary_size = cursor_read_u8(&cursor);
    header->function_count = cursor_read_u32(&cursor);
    header->row_count = cursor_read_u32(&cursor);
    const uint32_t rows_size = cursor_read_u32(&cursor);
    const uint32_t functions_offset = cursor_read_u32(&cursor);
    const uint32_t rows_offset = cursor_read_u32(&cursor);
    cursor_skip(&cursor, auxiliary_size);
    if (cursor.error)
        return "truncated header";
    if (magic != MAGIC)
        return message_buffer_format(message, "invalid magic number 0x%04x (expected 0x%04x)",
                                     magic, MAGIC);
    if (header->version == 0 || header->version > LATEST_VERSION)
        return message_buffer_format(message, "unsupported version %u (expected 1 to %d)",
                                     header->version, LATEST_VERSION);
    if (header->flags & ~(FLAG_SORTED | FLAG_FRAME_POINTER | FLAG_FUNC_START_PCREL))
        return message_buffer_format(message, "unknown flag in sfp_flags 0x%02x", header->flags);
    if (!header->target)
        return message_buffer_format(message,
                                     "sfh_abi_arch %u does not match the file's architecture", abi);

    header->functions =
        slice_subsection(cursor, functions_offset,
                         (uint64_t)header->function_count * descriptor_sizes[header->version]);
    header->rows = slice_subsection(cursor, rows_offset, rows_size);
    if (header->functions.error)
        return message_buffer_format(
            message,
            "the function descriptors extend past the end of the section (sfh_fdeoff 0x%" PRIx32
            ", sfh_num_fdes %" PRIu32 ")",
            functions_offset, header->function_count);
    if (header->rows.error)
        return message_buffer_format(
            message,
            "the rows extend past the end of the section (sfh_freoff 0x%" PRIx32
            ", sfh_fre_len 0x%" PRIx32 ")",
            rows_offset, rows_size);
    if (range_overlaps(
            (Range){cursor_get_offset(&header->functions),
                    cursor_get_end_offset(&header->functions)},
            (Range){cursor_get_offset(&header->rows), cursor_get_end_offset(&header->rows)}))
        return message_buffer_format(
            message,
            "the function descriptors and the rows overlap (sfh_fdeoff 0x%" PRIx32
            ", sfh_freoff 0x%" PRIx32 ")",
            functions_offset, rows_offset);
    return header->row_count > rows_size / MIN_ROW_SIZE
               ? message_buffer_format(
                     message, "sfh_num_fres %" PRIu32 " is too large for sfh_fre_len 0x%" PRIx32,
                     header->row_count, rows_size)
               : nullptr;
}

static SframeRule make_saved_rule(int32_t offset)
{
    return (SframeRule){offset ? SFRAME_FROM_CFA : SFRAME_UNCHANGED, true, 0, offset};
}

static int32_t decode_cfa_offset(const SframeHeader *header, Cursor *words, int32_t word)
{
    const int64_t offset = (int64_t)word * header->target->cfa_scale + header->target->cfa_bias;
    if (offset != (int32_t)offset)
        cursor_fail(words, "a row's CFA offset is out of range");
    return (int32_t)offset;
}

static SframeRule read_default_rule(const SframeHeader *header, Cursor *words, unsigned width)
{
    if (cursor_is_done(words))
        return (SframeRule){.base = SFRAME_UNCHANGED};
    const int32_t word = (int32_t)cursor_read_int(words, width);
    if (!header->target->has_special_words)
        return (SframeRule){SFRAME_FROM_CFA, true, 0, word};
    if (header->version < 3 && word & 1)
        return (SframeRule){SFRAME_FROM_REGISTER, false, (uint32_t)word >> 1, 0};
    return make_saved_rule(word);
}

static void read_default_rules(const SframeHeader *header, Cursor *words, unsigned width,
                               bool is_on_sp, SframeRow *row)
{
    row->cfa = (SframeRule){SFRAME_FROM_REGISTER, false,
                            is_on_sp ? header->target->stack_column : header->target->frame_column,
                            (int32_t)cursor_read_int(words, width)};
    if (!header->fixed_ra)
        row->return_address = read_default_rule(header, words, width);
    if (!header->fixed_fp)
        row->frame_pointer = read_default_rule(header, words, width);
}

/* A control word and an offset. A control word of 0 stands alone, and leaves the rule as it is. */
static void read_flexible_rule(Cursor *words, unsigned width, SframeRule *rule)
{
    const uint32_t control = cursor_is_done(words) ? 0 : (uint32_t)cursor_read_uint(words, width);
    if (control)
        *rule =
            (SframeRule){control & CONTROL_HAS_REGISTER ? SFRAME_FROM_REGISTER : SFRAME_FROM_CFA,
                         control & CONTROL_IN_MEMORY, control >> CONTROL_REGISTER_SHIFT,
                         (int32_t)cursor_read_int(words, width)};
}

/* Returns an error message, or nullptr. */
static const char *read_row(const SframeHeader *header, RowList *list, SframeRow *row)
{
    *row = (SframeRow){.return_address = make_saved_rule(header->fixed_ra),
                       .frame_pointer = make_saved_rule(header->fixed_fp)};
    row->start = cursor_read_uint(&list->cursor, 1U << (list->info & INFO_START_WIDTH));
    const uint8_t info = cursor_read_u8(&list->cursor);
    const unsigned count = info >> 1 & 0xf, width = 1U << (info >> 5 & 3);
    if (width > 1U << MAX_WIDTH_LOG2)
        return "a row has an invalid offset size (expected 1, 2 or 4 bytes)";
    Cursor words = cursor_read_slice(&list->cursor, (uint64_t)count * width);
    if (words.error)
        return "the rows extend past the end of the FRE sub-section";
    row->ra_is_signed = info & ROW_SIGNED;
    row->is_outermost = count == 0;
    if (row->is_outermost)
        return header->version == 1 ? "a row has no offset for the CFA" : nullptr;

    if (list->type == TYPE_FLEXIBLE) {
        read_flexible_rule(&words, width, &row->cfa);
        read_flexible_rule(&words, width, &row->return_address);
        read_flexible_rule(&words, width, &row->frame_pointer);
    } else {
        read_default_rules(header, &words, width, info & ROW_CFA_ON_SP, row);
    }
    if (words.error || !cursor_is_done(&words))
        return "a row's offset count is invalid for this architecture";
    if (row->cfa.base != SFRAME_FROM_REGISTER)
        return "a row's CFA has no base register";
    row->cfa.offset = decode_cfa_offset(header, &words, row->cfa.offset);
    return words.error;
}

/* Returns an error message, or nullptr. */
static const char *read_rows(SframeTable *table, const SframeHeader *header, RowList *list,
                             const SframeFunction *function)
{
    if (list->cursor.error)
        return "sfde_func_start_fre_off is outside the FRE sub-section";
    if ((list->info & INFO_START_WIDTH) > MAX_WIDTH_LOG2 || list->type > TYPE_FLEXIBLE)
        return "the function descriptor has an unknown FRE or FDE type";
    if (list->info & INFO_REPEATS && function->block_size == 0)
        return "sfde_func_rep_size is 0 in a PCMASK function descriptor";
    if (list->count > header->row_count - table->rows.count)
        return "the total row count exceeds sfh_num_fres";
    const uint64_t size =
        function->block_size ? function->block_size : range_get_size(function->code);
    for (uint32_t i = 0; i < list->count; i++) {
        SframeRow row;
        const char *error_message = read_row(header, list, &row);
        if (error_message)
            return error_message;
        if (i > 0 && row.start < vec_last(&table->rows)->start)
            return "the rows are not sorted by start address, so a lookup returns the wrong row";
        /* A CFI directive after the last instruction produces an empty row at `size`. */
        if (row.start > size)
            return "a row starts past the end of the function";
        vec_push(&table->rows, row);
    }
    return nullptr;
}

/* Version 3 moves the rest of the descriptor to the front of the rows. */
static RowList read_attributes(SframeHeader *header, SframeFunction *function)
{
    RowList list = {.cursor = header->rows};
    cursor_skip(&list.cursor, cursor_read_u32(&header->functions));
    uint8_t block_size = VERSION_1_BLOCK_SIZE;
    if (header->version == 3) {
        list.count = cursor_read_u16(&list.cursor);
        list.info = cursor_read_u8(&list.cursor);
        list.type = cursor_read_u8(&list.cursor) & INFO_TYPE;
        block_size = cursor_read_u8(&list.cursor);
        function->is_signal_frame = list.info & INFO_SIGNAL_FRAME;
    } else {
        list.count = cursor_read_u32(&header->functions);
        list.info = cursor_read_u8(&header->functions);
    }
    if (header->version == 2) {
        block_size = cursor_read_u8(&header->functions);
        cursor_skip(&header->functions, sizeof(uint16_t));
    }
    function->block_size = list.info & INFO_REPEATS ? block_size : 0;
    function->signs_with_b_key = list.info & INFO_B_KEY;
    return list;
}

static void read_function(SframeTable *table, SframeHeader *header, uint64_t section_address)
{
    SframeFunction function = {.offset = cursor_get_offset(&header->functions),
                               .first_row = (uint32_t)table->rows.count};
    const uint64_t base = section_address + (table->is_pc_relative ? function.offset : 0);
    const int64_t distance = cursor_read_int(&header->functions, header->version == 3 ? 8 : 4);
    function.code = range_from_size(base + (uint64_t)distance, cursor_read_u32(&header->functions));
    RowList list = read_attributes(header, &function);
    function.error = read_rows(table, header, &list, &function);
    function.row_count = function.error ? 0 : list.count;
    vec_push(&table->functions, function);
}

static bool has_next_header(const FrameSection *section, uint64_t offset)
{
    Cursor cursor = frame_open_cursor(section, offset);
    for (Cursor lookahead = cursor; !cursor_is_done(&lookahead) && cursor_read_u8(&lookahead) == 0;)
        cursor = lookahead;
    return cursor_read_u16(&cursor) == MAGIC;
}

void sframe_read(SframeTable *table, const FrameSection *section, bool is_object)
{
    SframeHeader header = {};
    MessageBuffer message;
    *table = (SframeTable){};
    const char *error = read_header(section, &header, &message);
    if (error) {
        table->error = arena_strdup(&table->messages, error);
        return;
    }
    table->is_sorted = header.flags & FLAG_SORTED;
    table->is_pc_relative = is_object || header.flags & FLAG_FUNC_START_PCREL;
    table->size = cursor_get_end_offset(header.rows.end > header.functions.end ? &header.rows
                                                                               : &header.functions);
    table->has_next_table = has_next_header(section, table->size);
    for (uint32_t i = 0; i < header.function_count; i++)
        read_function(table, &header, section->address);
}

void sframe_deinit(SframeTable *table)
{
    vec_free(&table->functions);
    vec_free(&table->rows);
    arena_deinit(&table->messages);
}

const SframeFunction *sframe_search(const SframeTable *table, uint64_t address)
{
    for (size_t low = 0, high = table->functions.count; low < high;) {
        const size_t middle = (low + high - 1) / 2;
        const SframeFunction *probe = &table->functions.items[middle];
        if (range_contains(probe->code, address))
            return probe;
        if (probe->code.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return nullptr;
}

const SframeRow *sframe_find_row(const SframeTable *table, const SframeFunction *function,
                                 uint64_t address)
{
    if (function->row_count == 0)
        return nullptr;
    const SframeRow *rows = table->rows.items + function->first_row;
    const uint64_t offset = address - function->code.start;
    const size_t after =
        find_upper_bound(rows, function->row_count, sizeof *rows, offsetof(SframeRow, start),
                         function->block_size ? offset % function->block_size : offset);
    return after ? &rows[after - 1] : nullptr;
}
