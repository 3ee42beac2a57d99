/* The files that the processes of a profile map as code, and the search for their modules. */
#pragma once

#include "perf_header.h"
#include "profile/reader.h"

constexpr size_t NOT_A_MODULE = SIZE_MAX;

typedef struct {
    const char *path;
    PerfBuildId build_id;       /* from PERF_RECORD_MMAP2 */
    uint64_t inode, generation; /* each 0 if unknown */
    bool is_deleted;
    bool is_compat_vdso; /* the vDSO that a 64-bit kernel gives to 32-bit processes */
    ModuleKind kind;

    bool is_interpreter; /* judged by its name, since a profile has no AT_BASE */
    bool is_resolved;
    size_t module_index; /* or NOT_A_MODULE */
} MappedFile;

typedef struct {
    const char *profile_path;
    const PerfHeader *header;
    Modules modules;
    void *tree; /* of MappedFile */
} MappedFiles;

void mapped_files_deinit(MappedFiles *files);

/* Returns the entry that equals `file`, which is copied if there is none. */
MappedFile *mapped_files_intern(MappedFiles *files, const MappedFile *file);

/* Searches for the module of `file` on first use, as one of the architecture of `sample`. Returns
 * false if `mapping` holds no part of a module. */
bool mapped_files_resolve(MappedFiles *files, MappedFile *file, const FileMapping *mapping,
                          const ProfileSample *sample, ModuleMapping *result);
