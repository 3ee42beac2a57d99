/* ld.so.cache is built from these files, and a sysroot or a package often lacks it. */
#include "loader_config.h"

#include "elf/spool.h"
#include "file_search.h"
#include "input/roots.h"

#include <fnmatch.h>
#include <glob.h>

/* These bound the work for files that include each other. */
constexpr unsigned MAX_CONFIG_FILES = 1024;
constexpr size_t MAX_DIRECTORIES = 1024;

typedef struct {
    LoaderConfig *config;
    const char *sysroot;
    const StringList *member_paths;
    StringList *directories; /* the list of `config` to append to */
} ConfigReader;

/* The prefix may contain glob characters. The caller frees the result. */
static char *escape_pattern(const char *text)
{
    char *escaped = mem_alloc(2 * strlen(text) + 1, 1), *end = escaped;
    for (; *text; text++) {
        if (strchr("\\*?[", *text))
            *end++ = '\\';
        *end++ = *text;
    }
    return escaped;
}

static void append_member_path(void *paths, const SpoolEntry *entry)
{
    vec_push((StringList *)paths, entry->path);
}

StringList loader_config_list_members(void)
{
    StringList paths = {};
    spool_visit_entries(append_member_path, &paths);
    return paths;
}

/* The index of the first of the sorted `paths` that is not less than `prefix`. */
static size_t find_first_with_prefix(const StringList *paths, const char *prefix)
{
    size_t low = 0, high = paths->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(paths->items[middle], prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A package has no entries for directories, so a member also matches for its directory. */
static void match_members(const ConfigReader *reader, const char *pattern, StringList *paths)
{
    const StringList *members = reader->member_paths;
    AUTO_FREE char *prefix = mem_printf("%s/", reader->config->prefix);
    const size_t length = strlen(prefix);
    for (size_t i = find_first_with_prefix(members, prefix);
         i < members->count && strncmp(members->items[i], prefix, length) == 0; i++) {
        const char *member = members->items[i] + length - 1;
        if (fnmatch(pattern, member, FNM_PATHNAME | FNM_LEADING_DIR) != 0)
            continue;
        AUTO_FREE char *path = mem_strdup(member);
        while (fnmatch(pattern, path, FNM_PATHNAME) != 0)
            *strrchr(path, '/') = '\0';
        if (!paths->count || strcmp(*vec_last(paths), path) != 0)
            vec_push(paths, arena_strdup(&reader->config->arena, path));
    }
}

/* Appends the paths that match the absolute `pattern`, in sorted order. */
static void expand_pattern(const ConfigReader *reader, const char *pattern, StringList *paths)
{
    LoaderConfig *config = reader->config;
    const SpoolEntry *package = spool_find(config->prefix);
    if (package && package->is_package) {
        match_members(reader, pattern, paths);
        return;
    }
    AUTO_FREE char *prefix = escape_pattern(config->prefix);
    AUTO_FREE char *full_pattern = mem_printf("%s%s", prefix, pattern);
    glob_t matches = {};
    glob(full_pattern, 0, nullptr, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        vec_push(paths, arena_strdup(&config->arena, matches.gl_pathv[i] + strlen(config->prefix)));
    globfree(&matches);
}

static char *read_text(const ConfigReader *reader, const char *path)
{
    constexpr size_t MAX_FILE_SIZE = 1 << 20;
    AUTO_FREE char *full_path = mem_printf("%s%s", reader->config->prefix, path);
    AUTO_FREE char *resolved = root_resolve_path(full_path, reader->sysroot);
    AUTO_FREE char *error = nullptr;
    FileBuffer *buffer = file_buffer_open(resolved, &error);
    char *text = buffer && buffer->bytes.size && buffer->bytes.size <= MAX_FILE_SIZE
                     ? mem_printf("%.*s", (int)buffer->bytes.size, buffer->bytes.data)
                     : mem_strdup("");
    file_buffer_close(buffer);
    return text;
}

static void read_config_file(ConfigReader *reader, const char *path, unsigned *remaining_files);

static void include_files(ConfigReader *reader, const char *pattern, unsigned *remaining_files)
{
    StringList paths = {};
    if (*remaining_files)
        expand_pattern(reader, pattern, &paths);
    for (size_t i = 0; i < paths.count && *remaining_files; i++) {
        --*remaining_files;
        read_config_file(reader, paths.items[i], remaining_files);
    }
    vec_free(&paths);
}

/* ldconfig(8): a line is a directory, or `include` and patterns. musl also separates by colons. */
static void read_config_file(ConfigReader *reader, const char *path, unsigned *remaining_files)
{
    LoaderConfig *config = reader->config;
    AUTO_FREE char *text = read_text(reader, path);
    AUTO_FREE char *directory = path_get_directory(path);
    for (char *lines = text, *line; (line = strsep(&lines, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        bool is_include = false;
        for (char *word; (word = strsep(&line, " \t\r:,"));) {
            if (is_include && *word) {
                AUTO_FREE char *pattern =
                    *word == '/' ? mem_strdup(word) : mem_printf("%s/%s", directory, word);
                include_files(reader, pattern, remaining_files);
            } else if (*word == '/' && reader->directories->count < MAX_DIRECTORIES) {
                vec_push(reader->directories, arena_strdup(&config->arena, word));
            }
            is_include |= strcmp(word, "include") == 0;
        }
    }
}

LoaderConfig *loader_config_read(const char *prefix, const char *sysroot,
                                 const StringList *member_paths)
{
    LoaderConfig *config = mem_alloc(1, sizeof *config);
    config->prefix = mem_strdup(prefix);
    ConfigReader reader = {config, sysroot, member_paths, &config->configured};
    unsigned remaining_files = MAX_CONFIG_FILES;
    include_files(&reader, "/etc/ld.so.conf", &remaining_files);
    reader.directories = &config->musl_directories;
    remaining_files = MAX_CONFIG_FILES;
    include_files(&reader, "/etc/ld-musl-*.path", &remaining_files);
    static const char *const musl_defaults[] = {"/lib", "/usr/local/lib", "/usr/lib"};
    if (!config->musl_directories.count)
        for (size_t i = 0; i < COUNT_OF(musl_defaults); i++)
            vec_push(&config->musl_directories, musl_defaults[i]);

    /* A library for another architecture is skipped, so these cover all distributions. */
    expand_pattern(&reader, "/lib/*-linux-*", &config->defaults);
    expand_pattern(&reader, "/usr/lib/*-linux-*", &config->defaults);
    static const char *const directories[] = {"/lib64",  "/usr/lib64",  "/lib32", "/usr/lib32",
                                              "/libx32", "/usr/libx32", "/lib",   "/usr/lib"};
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        vec_push(&config->defaults, directories[i]);
    return config;
}

void loader_config_free(LoaderConfig *config)
{
    free(config->prefix);
    vec_free(&config->configured);
    vec_free(&config->musl_directories);
    vec_free(&config->defaults);
    arena_deinit(&config->arena);
    free(config);
}
