#include "ar_archive.h"

#include <ar.h>
#include <limits.h>

#define TRUNCATED_ERROR                                                                            \
    "truncated archive: unexpected end of file before the end of the last member"
#define MEMBER_HEADER_ERROR "corrupt archive: invalid member header"

Archive ar_begin_iteration(Bytes bytes, bool is_thin)
{
    return (Archive){.cursor = cursor_create(bytes, SARMAG, true), .is_thin = is_thin};
}

/* Returns UINT64_MAX if `field` does not start with a digit. */
static uint64_t parse_decimal(const char *field, size_t size)
{
    uint64_t value = 0;
    size_t digit_count = 0;
    for (; digit_count < size && field[digit_count] >= '0' && field[digit_count] <= '9';
         digit_count++)
        value = value * 10 + (uint64_t)(field[digit_count] - '0');
    return digit_count ? value : UINT64_MAX;
}

static bool starts_with(const void *text, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool has_name_prefix(const struct ar_hdr *header, const char *prefix)
{
    return starts_with(header->ar_name, sizeof header->ar_name, prefix);
}

static Bytes trim_trailing(Bytes name, uint8_t byte)
{
    while (name.size > 0 && name.data[name.size - 1] == byte)
        name.size--;
    return name;
}

/* Only the symbol index reveals that an archive was truncated at a member boundary. */
static void read_symbol_index(Archive *archive, Bytes index, unsigned word_size)
{
    Cursor cursor = cursor_create(index, 0, true);
    for (uint64_t remaining = cursor_read_uint(&cursor, word_size); remaining > 0 && !cursor.error;
         remaining--) {
        const uint64_t offset = cursor_read_uint(&cursor, word_size);
        if (offset > archive->last_indexed_offset)
            archive->last_indexed_offset = offset;
    }
}

static bool read_member_name(const Archive *archive, const struct ar_hdr *header,
                             ArchiveMember *member)
{
    const char *field = header->ar_name;
    if (field[0] == '/') {
        const uint64_t offset = parse_decimal(field + 1, sizeof header->ar_name - 1);
        if (offset >= archive->long_names.size)
            return false;
        const uint8_t *name = archive->long_names.data + offset;
        const size_t remaining = archive->long_names.size - (size_t)offset;
        const uint8_t *end = memchr(name, '\n', remaining < PATH_MAX ? remaining : PATH_MAX);
        member->name = trim_trailing((Bytes){name, end ? (size_t)(end - name) : 0}, '/');
    } else if (has_name_prefix(header, "#1/") && field[3] != ' ') {
        /* BSD puts a long name in front of the member's bytes. */
        Cursor cursor = cursor_create(member->bytes, 0, true);
        const Bytes name =
            cursor_read_bytes(&cursor, parse_decimal(field + 3, sizeof header->ar_name - 3));
        member->name = trim_trailing(name, 0);
        member->bytes = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    } else {
        const Bytes padded = {(const uint8_t *)field, sizeof header->ar_name};
        member->name = trim_trailing(trim_trailing(padded, ' '), '/');
    }
    return member->name.size > 0 && member->name.size < PATH_MAX;
}

static bool set_error(Archive *archive, const char *error)
{
    archive->error = error;
    return false;
}

bool ar_read_next_member(Archive *archive, ArchiveMember *member)
{
    Cursor *cursor = &archive->cursor;
    while (!cursor_is_done(cursor)) {
        const struct ar_hdr *header = (const void *)cursor_read_bytes(cursor, sizeof *header).data;
        if (cursor->error)
            return set_error(archive, TRUNCATED_ERROR);
        const uint64_t size = parse_decimal(header->ar_size, sizeof header->ar_size);
        if (size == UINT64_MAX || !starts_with(header->ar_fmag, sizeof header->ar_fmag, ARFMAG))
            return set_error(archive, MEMBER_HEADER_ERROR);
        const bool is_table = has_name_prefix(header, "/ ") || has_name_prefix(header, "//") ||
                              has_name_prefix(header, "/SYM64/");
        const uint64_t stored_size = archive->is_thin && !is_table ? 0 : size;
        member->bytes = cursor_read_bytes(cursor, stored_size);
        cursor_skip(cursor, stored_size % 2);
        if (cursor->error)
            return set_error(archive, TRUNCATED_ERROR);

        if (has_name_prefix(header, "//"))
            archive->long_names = member->bytes;
        else if (is_table)
            read_symbol_index(archive, member->bytes, has_name_prefix(header, "/ ") ? 4 : 8);
        else if (!read_member_name(archive, header, member))
            return set_error(archive, MEMBER_HEADER_ERROR);
        else if (!starts_with(member->name.data, member->name.size, "__.SYMDEF"))
            return true;
    }
    return archive->last_indexed_offset >= cursor_get_offset(cursor) &&
           set_error(archive, TRUNCATED_ERROR);
}
