/* The directories that the dynamic loader of one system searches last. */
#pragma once

#include "loadable_file.h"

/* The system under `prefix`: the host, --sysroot, or a package. Paths here lack the prefix. */
typedef struct {
    char *prefix;                /* "" for the host */
    StringList configured;       /* by ld.so.conf */
    StringList musl_directories; /* from ld-musl-ARCH.path, or else musl's default ones */
    StringList defaults;         /* built into the loaders */
    Arena arena;
} LoaderConfig;

/* Whether the package member `name` may be a configuration file. */
static inline bool loader_config_may_need_member(const char *name)
{
    return strncmp(name, "/etc/ld", strlen("/etc/ld")) == 0;
}

/* Returns the paths of the members of all packages, sorted. The spool owns the strings. */
[[nodiscard]] StringList loader_config_list_members(void);

/* `sysroot` may be null. `member_paths` is the result of loader_config_list_members. */
[[nodiscard]] LoaderConfig *loader_config_read(const char *prefix, const char *sysroot,
                                               const StringList *member_paths);
void loader_config_free(LoaderConfig *config);
