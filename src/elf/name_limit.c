/* Limits the total length of names: many symbols and sections can share one long string, and each
 * use reads all of it. */
#include "elf/records.h"
#include "store.h"

constexpr size_t MAX_UNCOUNTED_NAME_LENGTH = 4096;
constexpr int BASE_BYTES = 64 << 20;
constexpr int BYTES_PER_FILE_BYTE = 4;

/* Avoids reading every name of most tables: a long name covers a whole chunk without a NUL. */
static bool may_have_long_name(Bytes names)
{
    const size_t chunk_size = MAX_UNCOUNTED_NAME_LENGTH / 2;
    for (size_t start = 0; start + chunk_size <= names.size; start += chunk_size)
        if (!memchr(names.data + start, 0, chunk_size))
            return true;
    return false;
}

static bool consume_name_quota(uint64_t *remaining, const char *name)
{
    const size_t length = strlen(name);
    if (length > *remaining)
        return false;
    *remaining -= length > MAX_UNCOUNTED_NAME_LENGTH ? length : 0;
    return true;
}

static bool consume_symbol_quota(uint64_t *remaining, const Image *image, SymbolTableKind kind,
                                 Bytes names)
{
    if (!may_have_long_name(names))
        return true;
    SymbolRecord symbol;
    for (size_t i = 0; image_read_symbol(image, kind, i, &symbol); i++)
        if (!consume_name_quota(remaining, symbol.name))
            return false;
    return true;
}

const char *image_check_name_limit(const Image *image)
{
    uint64_t remaining = BASE_BYTES + BYTES_PER_FILE_BYTE * image->file_size;
    bool is_within_limit =
        consume_symbol_quota(&remaining, image, TABLE_SYMTAB, image->store->symtab.names) &&
        consume_symbol_quota(&remaining, image, TABLE_DYNSYM, image->store->dynsym.names);
    vec_each (section, &image->sections)
        is_within_limit = is_within_limit && consume_name_quota(&remaining, section->name);
    return is_within_limit ? nullptr
                           : "size limit exceeded: symbol and section names longer than 4 KiB "
                             "total more than 64 MiB plus 4 times the file size";
}
