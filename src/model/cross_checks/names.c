/* Checks that the names of C's variables and members are identifiers, and unique in their scope. */
#include "cross_checks.h"

#include <inttypes.h>

/* Longer names are not checked, as many DIEs may share one. */
constexpr int MAX_NAME_LENGTH = 256;

/* Compilers use punctuation in the names that they make up, as in `.omp_data_i` and `<retval>`. */
static bool is_name_character(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26 || byte == '_' || (uint8_t)(byte - '0') < 10 ||
           byte == '.' || byte == '$' || byte == '<' || byte == '>';
}

/* The length of the multibyte UTF-8 sequence at `text`, or 0. */
static size_t get_sequence_length(const uint8_t *text)
{
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    const size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    for (size_t i = 1; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void cross_check_name(const CrossCheck *check, const TypeDie *die, uint64_t scope,
                      ScopedNames *names)
{
    const char *text = dwarf_unit_get_string(check->unit, type_die_get_value(die, TYPE_FIELD_NAME));
    if (!text || !*text)
        return;
    const uint8_t *name = (const uint8_t *)text;
    uint64_t hash = scope * 0x9e3779b97f4a7c15;
    for (size_t i = 0, length; name[i]; i += length) {
        if (i >= MAX_NAME_LENGTH)
            return;
        length = is_name_character(name[i]) ? 1 : get_sequence_length(name + i);
        if (length == 0) {
            CROSS_CHECK_REPORT(check, PARSE_ERROR_NAME, die->ref,
                               "DW_AT_name '%.*s' is not a C identifier: byte %zu is 0x%02x",
                               MAX_NAME_LENGTH, text, i, name[i]);
            return;
        }
        hash = (hash ^ name[i] ^ (uint64_t)name[i + length - 1] << 8) * 0x100000001b3;
    }
    if (names)
        vec_push(names, {hash, scope, die->ref.offset, text});
}

/* A name that a compiler makes up may repeat. */
static bool is_source_name(const char *name)
{
    return !strpbrk(name, ".<") && strncmp(name, "__", 2) != 0;
}

void cross_check_duplicate_names(const CrossCheck *check, ScopedNames *names)
{
    if (names->count > 1)
        vec_sort_by(names, hash);
    for (size_t i = 1; i < names->count; i++) {
        const ScopedName *first = &names->items[i - 1], *second = &names->items[i];
        if (first->hash == second->hash && first->scope == second->scope &&
            strcmp(first->name, second->name) == 0 && is_source_name(first->name)) {
            const DieRef die = {check->unit, second->die};
            CROSS_CHECK_REPORT(check, PARSE_ERROR_NAME, die,
                               "DW_AT_name '%s' repeats that of the DIE at 0x%" PRIx64
                               " in the same scope",
                               second->name, first->die);
        }
    }
    names->count = 0;
}
