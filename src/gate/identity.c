#include "gate/identity.h"

#include "base/demangle.h"
#include "base/sort.h"
#include "elf/format.h"
#include "io/escape.h"

#include <assert.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

constexpr size_t RUST_HASH_LENGTH = 16;
constexpr size_t MAX_CALLEE_LENGTH = 512;

static void erase_chars(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

char *escape_unprintable(char *name)
{
    const char *cursor = name;
    while (*cursor >= ' ' && *cursor <= '~')
        cursor++;
    if (!*cursor)
        return name;
    AUTO_FREE char *raw = name;
    return escape_string(ESCAPE_TERMINAL, raw);
}

static const char *get_last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Normalises libfoo.so.1.2 and libfoo-1.2.so to libfoo.so. */
static void erase_library_version(char *name)
{
    for (char *so = name; (so = strstr(so, ".so")); so++) {
        char *version = so + strlen(".so");
        if (*version && !(version[0] == '.' && strspn(version + 1, DIGITS) > 0))
            continue;
        *version = '\0';
        char *dash = strrchr(name, '-');
        if (dash && dash + 1 + strspn(dash + 1, DIGITS ".") == so + 1)
            erase_chars(dash, (size_t)(so - dash));
        return;
    }
}

/* Normalises Cargo's libfoo-0123456789abcdef.rlib to libfoo.rlib, and its codegen units to one
 * name. */
static void erase_cargo_hash(char *name)
{
    char *dash = strchr(name, '-');
    while (dash && strspn(dash + 1, HEX_DIGITS) != RUST_HASH_LENGTH)
        dash = strchr(dash + 1, '-');
    if (dash)
        erase_chars(dash, 1 + RUST_HASH_LENGTH);
    char *codegen_unit = strstr(name, ".rcgu.o");
    if (codegen_unit) {
        char *dot = strchr(name, '.');
        erase_chars(dot, (size_t)(codegen_unit - dot));
    }
}

static char *normalize_base_name(const char *path)
{
    char *name = strip_compression_suffix(get_last_component(path));
    erase_library_version(name);
    erase_cargo_hash(name);
    return escape_unprintable(name);
}

char *path_split_member(char *path, MemberOffsets *offsets)
{
    if (offsets->count == 0)
        return nullptr;
    const size_t offset = offsets->items[--offsets->count];
    const size_t length = strlen(path);
    assert(offset + 2 <= length);
    path[offset] = path[length - 1] = '\0';
    return path + offset + 1;
}

/* An appended image, app(@0x10000), moves whenever the program before it grows. */
static bool is_image_offset(const char *member)
{
    return strncmp(member, "@0x", 3) == 0 && !member[3 + strspn(member + 3, HEX_DIGITS)];
}

/* auditwheel copies libfoo.so.1 into a wheel as libfoo-0123abcd.so.1. */
static void erase_wheel_hash(char *member)
{
    constexpr size_t HASH_LENGTH = 8;
    char *dash = strrchr(get_last_component(member), '-');
    if (dash && strspn(dash + 1, HEX_DIGITS) == HASH_LENGTH && dash[1 + HASH_LENGTH] == '.')
        erase_chars(dash, 1 + HASH_LENGTH);
}

/* A package name is stripped like a directory, since it contains a version or a hash. */
static bool is_package(const char *path, MemberOffsets offsets)
{
    AUTO_FREE char *copy = mem_strdup(path);
    const char *member = path_split_member(copy, &offsets);
    return strcmp(path, "-") == 0 || is_package_name(get_last_component(member ? member : copy));
}

char *normalize_file_name(const char *path, MemberOffsets offsets)
{
    AUTO_FREE char *outer = mem_strdup(path);
    AUTO_FREE char *members = mem_strdup("");
    char *file = outer;
    for (char *member; (member = path_split_member(outer, &offsets));) {
        if (!is_image_offset(member) && is_package(outer, offsets)) {
            if (strstr(outer, ".whl"))
                erase_wheel_hash(member);
            file = member;
            break;
        }
        AUTO_FREE char *name =
            is_image_offset(member) ? mem_strdup("@") : normalize_base_name(member);
        AUTO_FREE char *inner = members;
        members = mem_printf("(%s)%s", name, inner);
    }
    AUTO_FREE char *name = normalize_base_name(file);
    return mem_printf("%s%s", name, members);
}

void assign_file_name(CheckedFile *file, MemberOffsets offsets)
{
    file->member_offsets = offsets;
    AUTO_FREE char *name = normalize_file_name(file->lint.path, offsets);
    file->name = file->baseline_name = arena_strdup(&file->lint.arena, name);
}

/* The suffixes that gcc, LLVM and BOLT append, after a dot, to a function's clone or fragment. */
static bool is_clone_suffix(const char *suffix)
{
    static const char *const suffixes[] = {
        "__part", "__uniq", "argelim", "argprom",    "clone",    "cold", "constprop",   "isra",
        "llvm",   "lto",    "warm",    "localalias", "lto_priv", "part", "specialized", "retelim",
    };
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (strcmp(suffix, suffixes[i]) == 0)
            return true;
    return *suffix && !suffix[strspn(suffix, DIGITS "ABCDEF")] && strpbrk(suffix, DIGITS);
}

/* Rust's legacy mangling ends in 17h<hash>E. */
static void erase_rust_hash(char *name)
{
    const size_t length = strlen(name);
    const size_t tail = strlen("17h") + RUST_HASH_LENGTH + strlen("E");
    if (strncmp(name, "_ZN", 3) != 0 || length < tail)
        return;
    char *hash = name + length - tail;
    if (strncmp(hash, "17h", 3) == 0 && strspn(hash + 3, HEX_DIGITS) == RUST_HASH_LENGTH)
        erase_chars(hash, tail - 1);
}

/* A demangled Rust name may carry each crate's hash in brackets: std[1a2b]::rt. */
static void erase_crate_hashes(char *name)
{
    char *out = name;
    for (const char *in = name; *in;) {
        const size_t digits = *in == '[' ? strspn(in + 1, HEX_DIGITS) : 0;
        if (digits > 0 && strncmp(in + 1 + digits, "]::", 3) == 0)
            in += digits + 2;
        else
            *out++ = *in++;
    }
    *out = '\0';
}

char *normalize_symbol(const char *symbol)
{
    char *name = mem_strdup(symbol);
    char *version = strchr(name, '@');
    if (version && version != name && !strchr(version, '/'))
        *version = '\0';
    for (char *end = name + strlen(name), *dot; (dot = memrchr(name, '.', (size_t)(end - name)));) {
        if (dot == name || !is_clone_suffix(dot + 1))
            break;
        *(end = dot) = '\0';
    }
    erase_rust_hash(name);
    if (strncmp(name, "_R", 2) != 0)
        return name;

    /* Rust's v0 mangling has hashes throughout, and back references that move with them. */
    char *demangled = demangle_symbol(name);
    free(name);
    erase_crate_hashes(demangled);
    return demangled;
}

char *normalize_unit_name(const char *unit)
{
    AUTO_FREE char *path = mem_strdup(unit);
    /* rustc names a unit SOURCE/@/CRATE.HASH-cgu.N. */
    char *codegen_unit = strstr(path, "/@/");
    if (codegen_unit)
        *codegen_unit = '\0';
    return mem_strdup(get_last_component(path));
}

/* The symbol or the unit, whichever the finding is about; empty if it has neither. */
static char *get_normalized_subject(const Finding *finding)
{
    if (finding->is_summary)
        return mem_strdup("");
    if (finding->unit && (!finding->symbol || rule_has_trait(finding->rule, TRAIT_PER_UNIT)))
        return escape_unprintable(normalize_unit_name(finding->unit));
    return escape_unprintable(normalize_symbol(finding->symbol ? finding->symbol : ""));
}

void truncate_callee_name(char *name)
{
    truncate_name(name, MAX_CALLEE_LENGTH);
}

/* FNV-1a over the text and its terminator. */
uint64_t identity_hash_string(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

uint64_t identity_compute(const char *rule, const char *file_name, const char *subject)
{
    const uint64_t rule_hash = identity_hash_string(UINT64_C(0xcbf29ce484222325), rule);
    return identity_hash_string(identity_hash_string(rule_hash, file_name), subject);
}

uint64_t identity_to_fingerprint(uint64_t identity, uint64_t occurrence)
{
    return identity + occurrence * UINT64_C(0x9e3779b97f4a7c15);
}

void assign_entry_identities(CheckedFile *file)
{
    const ReportEntry *last_of_rule[RULE_COUNT] = {};
    vec_each (entry, &file->entries) {
        const Finding *finding = entry->finding;
        const ReportEntry *last = last_of_rule[finding->rule];
        last_of_rule[finding->rule] = entry;
        if (last && last->finding->symbol == finding->symbol &&
            last->finding->unit == finding->unit &&
            last->finding->is_summary == finding->is_summary) {
            entry->subject = last->subject;
            entry->identity = last->identity;
            continue;
        }
        AUTO_FREE char *subject = get_normalized_subject(finding);
        entry->subject = arena_strdup(&file->lint.arena, subject);
        entry->identity = identity_compute(rule_table[finding->rule].name, file->name, subject);
    }
}

typedef struct {
    uint64_t key;
    ReportEntry *entry;
} KeyedEntry;

void assign_entry_callees(CheckedFile *file)
{
    VEC(KeyedEntry) calls = {};
    vec_each (entry, &file->entries)
        if (rule_has_trait(entry->finding->rule, TRAIT_PER_CALL))
            vec_push(&calls, {(uintptr_t)entry->finding->related_symbol, entry});
    /* Callee names are interned, so sorting by pointer groups the calls to one function. */
    vec_sort_by(&calls, key);
    const char *callee = nullptr;
    vec_each (call, &calls) {
        if (call == calls.items || call[-1].key != call->key) {
            const char *symbol = call->entry->finding->related_symbol;
            AUTO_FREE char *name = escape_unprintable(normalize_symbol(symbol ? symbol : ""));
            truncate_callee_name(name);
            callee = arena_strdup(&file->lint.arena, name);
        }
        call->entry->callee = callee;
    }
    vec_free(&calls);
}

void report_assign_fingerprints(Report *report)
{
    VEC(KeyedEntry) keyed = {};
    vec_each (file, &report->files)
        vec_each (entry, &(*file)->entries)
            vec_push(&keyed, {entry->identity, entry});
    vec_sort_by(&keyed, key);

    uint64_t occurrence = 0;
    for (size_t i = 0; i < keyed.count; i++) {
        const KeyedEntry *item = &keyed.items[i];
        occurrence = i > 0 && item[-1].key == item->key ? occurrence + 1 : 0;
        item->entry->fingerprint = identity_to_fingerprint(item->key, occurrence);
    }
    vec_free(&keyed);
}
