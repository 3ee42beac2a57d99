#include "renames.h"

#include "base/sort.h"
#include "gate/identity.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

typedef struct {
    uint64_t stem; /* the hash of the name without its version */
    uint64_t key;  /* the hash of the full name */
    const char *name;
    bool is_old;
} VersionedName;

typedef VEC(VersionedName) Candidates;

/* A single number, as in test1 and test2, is not a version. */
static bool has_version(const char *name)
{
    return fnmatch("*[0-9].[0-9]*", name, 0) == 0 || strstr(name, ".cpython-");
}

/* Returns the length of a tag such as -rc at `text`, or 0. */
static size_t get_prerelease_tag_length(const char *text)
{
    static const char *const tags[] = {"alpha", "beta", "dev", "dirty", "pre", "rc", "snapshot"};
    const size_t separator_length = *text && strchr("-_~+.", *text);
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        const size_t length = separator_length + strlen(tags[i]);
        if (strncasecmp(text + separator_length, tags[i], strlen(tags[i])) == 0 &&
            !isalpha((unsigned char)text[length]))
            return length;
    }
    return 0;
}

/* Returns the length of a suffix such as -5-g1a2b3c4 from `git describe` at `text`, or 0. */
static size_t get_commit_suffix_length(const char *text)
{
    constexpr size_t MIN_HASH_LENGTH = 4;
    const size_t digit_count = *text == '-' ? strspn(text + 1, "0123456789") : 0;
    if (digit_count == 0 || strncmp(text + 1 + digit_count, "-g", 2) != 0)
        return 0;
    const size_t hash_offset = 1 + digit_count + strlen("-g");
    const size_t hash_length = strspn(text + hash_offset, "0123456789abcdef");
    return hash_length >= MIN_HASH_LENGTH ? hash_offset + hash_length : 0;
}

static uint64_t hash_without_version(const char *name)
{
    AUTO_FREE char *stem = mem_strdup(name);
    char *end = stem;
    for (const char *cursor = name; *cursor; cursor++) {
        if (isdigit((unsigned char)*cursor)) {
            cursor += get_commit_suffix_length(cursor + 1);
            cursor += get_prerelease_tag_length(cursor + 1);
        } else if (*cursor != '.') {
            *end++ = *cursor;
        }
    }
    *end = '\0';
    return identity_hash_string(0, stem);
}

/* Whether `text` starts with a separator and a version, as -1.2 and _v1.2 do. */
static bool is_version_suffix(const char *text)
{
    if (*text != '-' && *text != '_')
        return false;
    const char *number = text + 1 + (text[1] == 'v');
    const size_t digit_count = strspn(number, "0123456789");
    return digit_count > 0 && number[digit_count] == '.' &&
           isdigit((unsigned char)number[digit_count + 1]);
}

/* The members of a versioned archive keep distinct stems. */
static uint64_t hash_before_version(const char *name)
{
    const size_t outer_length = strcspn(name, "(");
    size_t length = 0;
    while (length < outer_length && !is_version_suffix(name + length))
        length++;
    AUTO_FREE char *stem = mem_printf("%.*s%s", (int)length, name, name + outer_length);
    return identity_hash_string(0, stem);
}

static void add_candidates(Candidates *candidates, StemKind kind, const FileNames *names,
                           bool is_old)
{
    vec_each (name, names) {
        if (kind == STEM_AROUND_VERSION && !has_version(*name))
            continue;
        const uint64_t stem =
            kind == STEM_AROUND_VERSION ? hash_without_version(*name) : hash_before_version(*name);
        vec_push(candidates, {stem, identity_hash_string(0, *name), *name, is_old});
    }
}

/* Removes duplicates, and the names that occur in both builds. */
static void retain_unmatched_names(Candidates *candidates)
{
    vec_sort_by(candidates, key);
    size_t retained_count = 0;
    for (size_t start = 0, end = 0; start < candidates->count; start = end) {
        const VersionedName first = candidates->items[start];
        bool is_in_both = false;
        for (; end < candidates->count && candidates->items[end].key == first.key; end++)
            is_in_both |= candidates->items[end].is_old != first.is_old;
        if (!is_in_both)
            candidates->items[retained_count++] = first;
    }
    candidates->count = retained_count;
}

void renames_detect(FileRenames *renames, StemKind kind, const FileNames *before,
                    const FileNames *current)
{
    Candidates candidates = {};
    add_candidates(&candidates, kind, before, true);
    add_candidates(&candidates, kind, current, false);
    retain_unmatched_names(&candidates);
    vec_sort_by(&candidates, stem);
    for (size_t start = 0, end; start < candidates.count; start = end) {
        const VersionedName *pair = &candidates.items[start];
        end = vec_upper_bound(&candidates, stem, pair->stem);
        if (end != start + 2 || pair[0].is_old == pair[1].is_old)
            continue;
        const size_t old_index = pair[0].is_old ? 0 : 1;
        vec_push(renames, {pair[1 - old_index].key, pair[old_index].name});
    }
    vec_sort_by(renames, key);
    vec_free(&candidates);
}

const char *renames_find_old_name(const FileRenames *renames, const char *name)
{
    const uint64_t key = identity_hash_string(0, name);
    const size_t end_index = vec_upper_bound(renames, key, key);
    const FileRename *found = end_index ? &renames->items[end_index - 1] : nullptr;
    return found && found->key == key ? found->old_name : nullptr;
}
