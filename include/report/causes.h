/* Groups the reported findings by cause, and ranks causes, files and packages by their impact. */
#pragma once

#include "gate/result.h"

/* Each member counts a byte or a sample once, however many findings cover it. */
typedef struct {
    uint64_t sample_count;       /* of the profiles, whose stacks break there */
    uint64_t broken_unwind_size; /* bytes of code that cannot be unwound */
    uint64_t affected_size;      /* bytes of code */
    size_t finding_count;
    Severity severity; /* the highest */
} Impact;

/* The findings of one cause in one file. */
typedef struct {
    const CheckedFile *file;
    FindingList findings; /* in address order; never empty */
    Impact impact;
} CauseInFile;

/* The findings that agree in rule, severity and toolchain; see finding_has_same_cause. */
typedef struct {
    const Finding *first;   /* of the first file */
    VEC(CauseInFile) files; /* the highest impact first */
    Impact impact;
} Cause;

typedef VEC(Cause) Causes;

typedef struct {
    const CheckedFile *file;
    Impact impact;
} RankedFile;

/* The files of one package, or a single file that is in none. */
typedef struct {
    const char *path;
    size_t path_length;    /* `path` is not null-terminated */
    VEC(RankedFile) files; /* the highest impact first */
    Impact impact;
} RankedPackage;

typedef VEC(RankedPackage) RankedPackages;

/* Selects the files to rank. */
typedef struct {
    bool (*accepts)(const void *context, const CheckedFile *file); /* nullptr accepts all */
    const void *context;
} FileFilter;

/* Errors come first, then warnings, then notes; each with the highest impact first. */
[[nodiscard]] Causes causes_rank(const Report *report, FileFilter filter);
void causes_free(Causes *causes);

/* The highest impact first, and otherwise in the order of the inputs. */
[[nodiscard]] RankedPackages packages_rank(const Report *report, FileFilter filter);
void packages_free(RankedPackages *packages);
