#include "toolchain/naming.h"

#include <ctype.h>

static bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R' ||
                                (symbol[1] == 'D' && isdigit((unsigned char)symbol[2])));
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character);
}

/* Compilers append suffixes such as .cold, .isra.0, .llvm.123 or $local, and linkers @VERSION. */
static bool equals_ignoring_suffix(const char *symbol, const char *name)
{
    const size_t length = strlen(name);
    return strncmp(symbol, name, length) == 0 && strchr(".@$", symbol[length]);
}

/*
 * gcc describes the variants of a constructor or destructor (C1 to C5, D0 to D5) under the name of
 * any one of them.
 */
static bool is_structor_variant(const char *symbol, const char *name)
{
    size_t common_length = 0;
    while (symbol[common_length] && symbol[common_length] == name[common_length])
        common_length++;
    return common_length > 0 && strchr("CDI", symbol[common_length - 1]) &&
           isdigit((unsigned char)symbol[common_length]) &&
           isdigit((unsigned char)name[common_length]) &&
           equals_ignoring_suffix(symbol + common_length + 1, name + common_length + 1);
}

/* The last identifier of a name such as "ns::f<int>", "pkg.(*T).Method" or "pkg__proc". */
static Bytes get_last_identifier(const char *name)
{
    size_t end = strcspn(name, "<[");
    while (end > 0 && !is_word_character(name[end - 1]))
        end--;
    size_t start = end;
    while (start > 0 && (is_word_character(name[start - 1]) || name[start - 1] == '_'))
        start--;
    while (start < end && name[start] == '_')
        start++;
    return (Bytes){(const uint8_t *)name + start, end - start};
}

/* In an Itanium name, an identifier follows its length. `position` is past its leading underscores.
 */
static bool may_start_identifier(const char *symbol, const char *position)
{
    while (position > symbol && position[-1] == '_')
        position--;
    return symbol[1] != 'Z' || position == symbol || !isalpha((unsigned char)position[-1]);
}

/* Fortran, Ada and Pascal change a name's case and add affixes; mangling prefixes its length. */
static bool contains_identifier(const char *symbol, Bytes identifier)
{
    const bool mangled = is_mangled(symbol);
    for (const char *position = symbol; *position; position++) {
        if (tolower((unsigned char)*position) != tolower(identifier.data[0]) ||
            strncasecmp(position, (const char *)identifier.data, identifier.size) != 0)
            continue;
        if (mangled ? may_start_identifier(symbol, position)
                    : ((position == symbol || !is_word_character(position[-1])) &&
                       !is_word_character(position[identifier.size])))
            return true;
    }
    return false;
}

/* The Itanium ABI has a letter for each of these classes, and so for their constructors. */
static bool is_abbreviated_class(const char *name, const char *symbol)
{
    static const struct {
        const char *prefix, *name;
    } classes[] = {
        {"_ZNSa", "allocator"},     {"_ZNSb", "basic_string"},  {"_ZNSs", "basic_string"},
        {"_ZNSi", "basic_istream"}, {"_ZNSo", "basic_ostream"}, {"_ZNSd", "basic_iostream"},
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        const size_t length = strlen(classes[i].name);
        if (strncmp(symbol, classes[i].prefix, strlen(classes[i].prefix)) == 0)
            return strncmp(name, classes[i].name, length) == 0 && strchr("<", name[length]);
    }
    return false;
}

/* Mangling spells these without their names: operators, lambdas, constructors and destructors. */
static bool has_special_mangling(const char *name, const char *symbol)
{
    return is_mangled(symbol) && (strncmp(name, "operator", strlen("operator")) == 0 ||
                                  strchr("~<{", name[0]) || is_abbreviated_class(name, symbol));
}

/* Thunks, the alias of a thread-local's initialiser, and Fortran's main program. */
static bool is_compiler_generated(const char *symbol)
{
    return (strncmp(symbol, "_ZT", 3) == 0 && strchr("hvcH", symbol[3])) ||
           strcmp(symbol, "MAIN__") == 0 || strcmp(symbol, "MAIN_") == 0;
}

/* gccgo doubles each underscore: "pkg.hash_and_count_lines" has the symbol "pkg.read__all". */
static bool has_doubled_underscores(const char *symbol, const char *name)
{
    name = strrchr(name, '.');
    symbol = strchr(symbol, '.');
    if (!name || !symbol)
        return false;
    for (; *name; name++) {
        const bool is_doubled = *name == '_';
        if (symbol[0] != *name || (is_doubled && symbol[1] != '_'))
            return false;
        symbol += is_doubled ? 2 : 1;
    }
    return *symbol == '\0' || *symbol == '.';
}

bool names_match_symbol(DieNames names, const char *symbol)
{
    const char *linkage = names.linkage_name;
    if (linkage &&
        (equals_ignoring_suffix(symbol, linkage) || is_structor_variant(symbol, linkage)))
        return true;
    const char *name = names.name ? names.name : linkage;
    if (names.state != NAME_FOUND || !name || is_compiler_generated(symbol))
        return true;
    if (linkage && is_mangled(linkage) && is_mangled(symbol))
        return false;
    if (equals_ignoring_suffix(symbol, name) || has_special_mangling(name, symbol) ||
        has_doubled_underscores(symbol, name))
        return true;
    const Bytes identifier = get_last_identifier(name);
    if (identifier.size == 0 || contains_identifier(symbol, identifier))
        return true;
    /* Julia spells out the punctuation of a linkage name in its symbol, and ends both in a number.
     */
    const Bytes number = get_last_identifier(linkage ? linkage : "");
    return number.size > 0 && isdigit(number.data[0]) && contains_identifier(symbol, number);
}

bool names_match_any_symbol(DieNames names, SymbolAliases symbols)
{
    for (size_t i = 0; i < symbols.count; i++) {
        if (names_match_symbol(names, symbols.items[i].name))
            return true;
    }
    return false;
}

/*
 * A function is also listed without its template arguments, by the parts of its selector, and by
 * a linkage name that clang -g1 leaves out of the DIE.
 */
bool name_is_indexed_as(DieNames names, TagSet family, const char *index_name)
{
    if (family == TAGS_FUNCTION && !names.linkage_name &&
        (!names.name || strncmp(index_name, "_Z", 2) == 0))
        return true;
    if (names.state != NAME_FOUND)
        return names.state == NAME_UNREADABLE || index_name[0] == '(';
    if (names.linkage_name && strcmp(index_name, names.linkage_name) == 0)
        return true;
    const size_t length = strlen(index_name);
    return names.name &&
           ((strncmp(index_name, names.name, length) == 0 && strchr("<", names.name[length])) ||
            names.name[0] == '-' || names.name[0] == '+');
}

bool name_is_published_as(const char *name, TagSet family, const char *index_name)
{
    const size_t length = name ? strcspn(name, "<") : 0;
    return length == 0 || memmem(index_name, strlen(index_name), name, length) ||
           strncmp(name, "operator", strlen("operator")) == 0 || family == TAGS_TYPE;
}

/* LLVM synthesises base types for the conversions in its expressions. */
bool name_is_internal_type(const char *name)
{
    return strncmp(name, "DW_ATE_", strlen("DW_ATE_")) == 0;
}

bool name_is_pseudo_file(const char *name)
{
    const char *slash = strrchr(name, '/');
    return (slash ? slash[1] : name[0]) == '<' || strcmp(name, "?") == 0;
}

/* Itanium C++ ABI, 5.1.4.2: non-virtual, virtual and covariant. */
bool name_is_thunk(const char *symbol)
{
    return strncmp(symbol, "_ZT", 3) == 0 && symbol[3] && strchr("hvc", symbol[3]);
}

/* Such as __clone, clone3 and the sanitizers' internal_clone. */
bool name_is_clone_wrapper(const char *symbol)
{
    return strstr(symbol, "clone") != nullptr;
}

bool name_may_be_redirected(const char *callee, const char *symbol)
{
    return strncmp(symbol, "__wrap_", strlen("__wrap_")) == 0 ||
           strncmp(callee, "__real_", strlen("__real_")) == 0 ||
           strncmp(callee, "__builtin_", strlen("__builtin_")) == 0;
}
