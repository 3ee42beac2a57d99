/* The ELF files that a dumped process ran: executable, libraries, vDSO and JIT objects. */
#pragma once

#include "input/inputs.h"
#include "process/target.h"

/* The path prefix of a JIT object. */
#define JIT_PREFIX "[jit:"

typedef enum {
    MODULE_EXECUTABLE,
    MODULE_LIBRARY,
    MODULE_VDSO,
    MODULE_JIT,
} ModuleKind;

typedef struct {
    ModuleKind kind;
    const char *path;             /* as reports show it */
    MemberOffsets member_offsets; /* in `path` */
    const char *mapped_path;      /* the path in the process, or null */
    Bytes build_id;               /* of the loaded file; empty if the core lacks it */
    FileLookupState state;
    /* Why the lookup failed; with LOOKUP_FOUND, why the file cannot be checked. */
    const char *error_message;
    /* The core has no build ID for it, so its file was matched by layout only. */
    bool is_unverified;
    bool is_appended;   /* it is an image inside another module's file */
    Binary *binary;     /* for an in-memory module, null until module_open */
    Binary *debug_only; /* its debug file, if only that was found; provides names and lines */
    Range image_range;  /* the address range of an in-memory module (vDSO or JIT object) */
} Module;

/* An address range of the process that belongs to a module. */
typedef struct {
    Range memory;
    uint64_t bias; /* run-time address minus address in the module's Image */
    size_t module_index;
    bool is_code_only; /* it is not the loader's mapping, so the module's data is elsewhere */
} ModuleMapping;

/* Where the dynamic loader's list of libraries cannot be followed. */
typedef struct {
    const char *structure; /* such as "r_debug"; null if the list is complete */
    uint64_t address;
    bool is_corrupt; /* otherwise `address` is not in the core */
} LinkMapError;

typedef struct {
    Target *target;
    const InputList *inputs;
    SearchOptions search;
    VEC(Module) list;            /* the executable, the libraries by address, then JIT objects */
    VEC(ModuleMapping) mappings; /* by address */
    const char *limit_error;     /* set if the core exceeds a limit */
    LinkMapError link_map_error;
    Arena arena;
} Modules;

/* Finds each module and searches for its file. `target` must outlive `modules`. Check
 * `modules->limit_error` afterwards. */
void modules_discover(Modules *modules, Target *target, const InputList *inputs,
                      const SearchOptions *search);
void modules_deinit(Modules *modules);

/*
 * Searches for the file of `mapping` when no memory of the process is known, as in a profile.
 * `build_id` may be empty. `cache_entry` is its directory in perf's build-id cache, or null.
 * Returns false if the mapping is not one of an ELF file.
 */
bool module_find_mapped_file(Modules *modules, const FileMapping *mapping, ModuleKind kind,
                             Bytes build_id, const char *cache_entry, Module *module);

/* Returns null if no module contains `address`. */
const ModuleMapping *modules_find_mapping(const Modules *modules, uint64_t address);

/* Returns the mapping at `address` if it may be code of a file that is not a module, such as a PE
 * file; or null. */
const FileMapping *modules_find_foreign_code(const Modules *modules, uint64_t address);

/* Returns the module's binary, or null with a message in `module->error_message`. */
const Binary *module_open(Modules *modules, Module *module);
/* Frees the binary. Only an in-memory module can be reopened. */
void module_close(Module *module);
