/* The layout is that of the Itanium C++ ABI's exception tables, as GCC and LLVM write them. */
#include "dwarf/lsda.h"

#include "dwarf/encoded_pointer.h"

#include <dwarf.h>

constexpr int HEADER_ALIGNMENT = 4;
/* Action chains share suffixes, so following each to its end would take quadratic time. */
constexpr int MAX_ACTIONS = 64;
EXCUSE_STATES_VALUE(MAX_ACTIONS, 64, EXCUSE_LSDA_ACTION_LIMIT);
constexpr int MAX_EXTRA_EMPTY_SITES = 64;
constexpr int MAX_TABLE_PADDING = 7;
/* The meaning of R_ARM_TARGET2 on Linux and the BSDs. */
constexpr uint8_t TARGET2_ENCODING = DW_EH_PE_indirect | DW_EH_PE_pcrel | DW_EH_PE_sdata4;

typedef struct {
    uint64_t pad_base;
    uint8_t base_encoding, type_encoding, site_encoding;
    uint64_t types_end; /* types are indexed backwards from this offset */
    Cursor sites;       /* the actions start at its end */
} LsdaHeader;

static LsdaHeader read_header(const FrameSection *section, uint64_t offset, uint64_t function)
{
    Cursor cursor = frame_open_cursor(section, offset);
    LsdaHeader header = {.pad_base = function};
    header.base_encoding = cursor_read_u8(&cursor);
    if (header.base_encoding != DW_EH_PE_omit)
        header.pad_base = pointer_read(&cursor, section, header.base_encoding, function);

    header.type_encoding = cursor_read_u8(&cursor);
    if (header.type_encoding != DW_EH_PE_omit) {
        if (!pointer_encoding_is_valid(header.type_encoding))
            cursor_fail(&cursor, "unknown DW_EH_PE encoding of the type table");
        const uint64_t distance = cursor_read_uleb(&cursor);
        if (distance > cursor_get_remaining(&cursor))
            cursor_fail(&cursor, "the type table offset is past the end of the section");
        header.types_end = cursor_get_offset(&cursor) + distance;
    }

    header.site_encoding = cursor_read_u8(&cursor);
    if (!pointer_encoding_is_valid(header.site_encoding))
        cursor_fail(&cursor, "unknown DW_EH_PE encoding of the call-site table");
    const uint64_t size = cursor_read_uleb(&cursor);
    if (size > cursor_get_remaining(&cursor))
        cursor_fail(&cursor, "the call-site table extends past the end of the section");
    header.sites = cursor_read_slice(&cursor, size);
    return header;
}

static bool is_sibling_header(const FrameSection *section, const LsdaHeader *header,
                              uint64_t offset)
{
    Cursor cursor = frame_open_cursor(section, offset);
    if (cursor_read_u8(&cursor) != header->base_encoding)
        return false;
    const LsdaHeader other = read_header(section, offset, 0);
    return !other.sites.error && other.sites.end == header->sites.end &&
           other.types_end == header->types_end && other.site_encoding == header->site_encoding;
}

/*
 * For a function in several sections LLVM writes one header each, some of them aligned, and has
 * every call-site table run on through the later ones to the actions that they share.
 */
static bool is_next_header(const FrameSection *section, const LsdaHeader *header, uint64_t offset)
{
    const uint64_t padding = -(section->address + offset) % HEADER_ALIGNMENT;
    Cursor cursor = frame_open_cursor(section, offset);
    return is_sibling_header(section, header, offset) ||
           (padding && cursor_read_uint(&cursor, (unsigned)padding) == 0 &&
            is_sibling_header(section, header, offset + padding));
}

/* The MIPS assembler moves the label that ends the table past the next alignment padding. */
static bool is_padding(Cursor remaining)
{
    const uint64_t size = cursor_get_remaining(&remaining);
    return size <= MAX_TABLE_PADDING && cursor_read_uint(&remaining, (unsigned)size) == 0;
}

static bool has_type(const LsdaInput *input, const LsdaHeader *header, uint64_t index)
{
    const uint64_t actions = cursor_get_end_offset(&header->sites);
    const unsigned size = pointer_get_size(header->type_encoding, input->section->address_size);
    return header->type_encoding != DW_EH_PE_omit && size && header->types_end > actions &&
           index <= (header->types_end - actions) / size;
}

static const char *check_type_entry(const LsdaInput *input, const LsdaHeader *header,
                                    uint64_t offset, ExcuseId *excuse)
{
    const uint8_t encoding = input->is_ehabi ? TARGET2_ENCODING : header->type_encoding;
    const uint8_t base = encoding & POINTER_BASE;
    Cursor cursor = frame_open_cursor(input->section, offset);
    const uint64_t type = pointer_read(&cursor, input->section, encoding, input->function.start);
    if (type == 0) /* catches everything */
        return nullptr;
    if (input->check_type && (base == DW_EH_PE_absptr || base == DW_EH_PE_pcrel))
        return input->check_type(input->context, type, encoding & DW_EH_PE_indirect);
    *excuse = EXCUSE_LSDA_UNVERIFIED_TYPES;
    return nullptr;
}

static const char *check_type(const LsdaInput *input, const LsdaHeader *header, uint64_t index,
                              ExcuseId *excuse)
{
    if (!has_type(input, header, index))
        return "has a type index outside the type table";
    const unsigned size = pointer_get_size(header->type_encoding, input->section->address_size);
    return check_type_entry(input, header, header->types_end - index * size, excuse);
}

/* A negative filter is the offset of a type list after the type table, as for `throw(A, B)`. */
static const char *check_specification(const LsdaInput *input, const LsdaHeader *header,
                                       int64_t filter, ExcuseId *excuse)
{
    if (header->type_encoding == DW_EH_PE_omit) {
        *excuse = EXCUSE_LSDA_NO_TYPE_TABLE;
        return nullptr;
    }
    Cursor cursor = frame_open_cursor(input->section, header->types_end);
    /* ARM's list holds the types themselves, and the filter counts words. */
    for (unsigned i = 0; i < (input->is_ehabi ? sizeof(uint32_t) : 1); i++)
        cursor_skip(&cursor, ~(uint64_t)filter);
    for (unsigned step = 0; step < MAX_ACTIONS; step++) {
        const uint64_t offset = cursor_get_offset(&cursor);
        const uint64_t item =
            input->is_ehabi ? cursor_read_u32(&cursor) : cursor_read_uleb(&cursor);
        if (cursor.error)
            return "has an exception specification outside the section";
        if (item == 0)
            return nullptr;
        const char *error_message = input->is_ehabi
                                        ? check_type_entry(input, header, offset, excuse)
                                        : check_type(input, header, item, excuse);
        if (error_message)
            return error_message;
    }
    *excuse = EXCUSE_LSDA_ACTION_LIMIT;
    return nullptr;
}

static const char *check_actions(const LsdaInput *input, const LsdaHeader *header, uint64_t action,
                                 ExcuseId *excuse)
{
    const uint64_t first = cursor_get_end_offset(&header->sites);
    const uint64_t end =
        header->type_encoding == DW_EH_PE_omit ? input->section->bytes.size : header->types_end;
    uint64_t offset = first + (action - 1);
    uint64_t checkpoint = NO_OFFSET; /* Brent's cycle detection */
    for (unsigned step = 1; step <= MAX_ACTIONS; step++) {
        if (offset == checkpoint)
            return "has a cycle in its action chain";
        if ((step & (step - 1)) == 0)
            checkpoint = offset;
        Cursor cursor = frame_open_cursor(input->section, offset);
        const int64_t filter = cursor_read_sleb(&cursor);
        const uint64_t link_offset = cursor_get_offset(&cursor);
        const int64_t link = cursor_read_sleb(&cursor);
        if (cursor.error || offset < first || offset >= end)
            return "has an action outside the action table";
        const char *error_message = nullptr;
        if (filter > 0)
            error_message = check_type(input, header, (uint64_t)filter, excuse);
        else if (filter < 0)
            error_message = check_specification(input, header, filter, excuse);
        if (error_message || link == 0)
            return error_message;
        offset = link_offset + (uint64_t)link;
    }
    *excuse = EXCUSE_LSDA_ACTION_LIMIT;
    return nullptr;
}

static bool pad_is_in_code(const LsdaInput *input, const LsdaHeader *header, uint64_t pad)
{
    /* A pad that is never reached may be empty, and so lie at the very end. */
    if (header->base_encoding != DW_EH_PE_omit)
        return ranges_find(input->code, pad) || ranges_find(input->code, pad - 1);
    return input->function.start <= pad && pad <= input->function.end;
}

static const char *check_site(const LsdaInput *input, const LsdaHeader *header, LsdaCallSite site,
                              uint64_t previous_end)
{
    if (site.code.start > input->function.end || !range_encloses(input->function, site.code))
        return "is outside the function's address range";
    if (site.code.start < previous_end && !range_is_empty(site.code))
        return "is out of order, and the personality routine's scan stops before it";
    if (site.landing_pad && !pad_is_in_code(input, header, site.landing_pad))
        return "has a landing pad outside the function";
    return nullptr;
}

static LsdaCallSite read_site(const LsdaInput *input, const LsdaHeader *header, Cursor *cursor)
{
    const unsigned address_size = input->section->address_size;
    const uint64_t start = pointer_read_number(cursor, header->site_encoding, address_size);
    const uint64_t size = pointer_read_number(cursor, header->site_encoding, address_size);
    const uint64_t pad = pointer_read_number(cursor, header->site_encoding, address_size);
    return (LsdaCallSite){range_from_size(input->function.start + start, size),
                          pad ? address_wrap(header->pad_base + pad, address_size) : 0};
}

LsdaError lsda_read(const LsdaInput *input, LsdaCallSites *sites)
{
    const LsdaHeader header = read_header(input->section, input->offset, input->function.start);
    Cursor cursor = header.sites;
    uint64_t previous_end = 0, count = 0, validated_action = 0;
    ExcuseId excuse = EXCUSE_NONE;
    while (!cursor_is_done(&cursor) &&
           !is_next_header(input->section, &header, cursor_get_offset(&cursor))) {
        if (count > 0 && is_padding(cursor)) {
            excuse = excuse ? excuse : EXCUSE_LSDA_TRAILING_ZEROS;
            break;
        }
        const uint64_t offset = cursor_get_offset(&cursor);
        const LsdaCallSite site = read_site(input, &header, &cursor);
        const uint64_t action = cursor_read_uleb(&cursor);
        if (count++ / 2 > range_get_size(input->function) + MAX_EXTRA_EMPTY_SITES)
            cursor_fail(&cursor, "too many call sites for the size of the function");
        if (cursor.error)
            break;
        const char *error_message = check_site(input, &header, site, previous_end);
        if (!error_message && site.landing_pad && action && action != validated_action) {
            error_message = check_actions(input, &header, action, &excuse);
            validated_action = action;
        }
        if (error_message)
            return (LsdaError){error_message, offset, .site = site};
        if (!range_is_empty(site.code)) {
            vec_push(sites, site);
            previous_end = site.code.end;
        }
    }
    return (LsdaError){
        .error_message = cursor.error, .offset = cursor.error_offset, .excuse = excuse};
}
