/* The exceptions in dwlint.ini: findings that a project accepts, with a reason. */
#pragma once

#include "gate/result.h"

#include <stdatomic.h>

typedef VEC(const char *) Globs;

/* Matches a finding of one of `rules` if each non-empty glob list has a match. */
typedef struct {
    bool rules[RULE_COUNT];
    Globs symbols; /* against the symbol, mangled or not, with or without a clone suffix */
    Globs units;   /* `units` and `files` match the path, or any suffix after a slash */
    Globs files;
    const char *reason;
    uint32_t line; /* in the configuration file */
    atomic_bool used;
} GateException;

typedef struct {
    VEC(GateException) list;
    struct ExceptionIndex *index;
} GateExceptions;

/* Call once `list` is complete, before exceptions_apply. */
void exceptions_build_index(GateExceptions *exceptions);
/* Thread-safe for different files. */
void exceptions_apply(const GateExceptions *exceptions, CheckedFile *file);
/* Adds a notice for each exception that matched no finding though one of its rules was enabled. */
void exceptions_report_unused(const GateExceptions *exceptions, const char *config_path,
                              Report *report);
void exceptions_free(GateExceptions *exceptions);
