/* What a core records about one loaded ELF file, and the search for that file. */
#pragma once

#include "process/modules.h"

constexpr size_t MAX_BUILD_ID_SIZE = 64;

typedef struct {
    ModuleKind kind;
    const char *path; /* the path in the process, or null */
    bool is_deleted;
    bool has_inode_at_path;     /* the file that ran is still at `path` */
    const char *cache_entry;    /* in perf's build-id cache, or null */
    const FileMapping *mapping; /* one of the file's, or null */

    /* These are addresses in the process, and 0 or empty while unknown. */
    uint64_t header_address; /* its ELF header */
    uint64_t dynamic;
    uint64_t entry;
    uint64_t text_address; /* its first executable segment */
    Range extent;

    bool has_bias;
    uint64_t bias;
    bool has_headers;         /* the core holds its program headers */
    bool has_distant_headers; /* they are outside its first page, as after --fix */
    bool has_data;            /* it has a writable segment */
    /* The mapping of the last writable segment, if it is at that segment's file offset; or null. */
    const FileMapping *data_mapping;
    bool is_mapped_as_data; /* the file is mapped there, but not as its program headers say */
    uint64_t loaded_size;   /* of the file, up to the end of its last segment */
    uint64_t file_size;     /* up to the end of its section headers */
    uint8_t build_id[MAX_BUILD_ID_SIZE];
    size_t build_id_size;
} LoadedModuleInfo;

static inline Bytes module_info_get_build_id(const LoadedModuleInfo *info)
{
    return (Bytes){info->build_id, info->build_id_size};
}

/* Fills in `info` from the ELF headers at `info->header_address`, if the core contains them. */
void module_info_read_headers(LoadedModuleInfo *info, Target *target);

/* Fills in the remaining fields of `info` from `image`. */
void module_info_fill_from_image(LoadedModuleInfo *info, const Target *target, const Image *image);

/* Searches for the loaded file, and opens it. */
Module module_find_file(Modules *modules, const LoadedModuleInfo *info);

/* Appends the libraries in the link map, found through DT_DEBUG in the executable's dynamic
 * section. Returns where the list cannot be followed. */
typedef VEC(LoadedModuleInfo) LoadedModuleInfos;
LinkMapError link_map_read(Target *target, uint64_t dynamic, size_t max_count,
                           LoadedModuleInfos *libraries);

/* Whether `path` names anonymous or shared memory, which JIT compilers use for code. */
bool is_memory_file(const char *path);
