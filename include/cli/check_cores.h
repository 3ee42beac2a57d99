/* The pipeline for cores and running processes, which share the modules that they have in common.
 */
#pragma once

#include "cli/check_file.h"
#include "cli/progress.h"

typedef struct {
    const Input *input;
    CheckedFile *file; /* newly created, for the core itself */
    /* Receives null if the core cannot be read, and then `file` has the error. The caller owns the
     * result and its modules, of which several cores may list the same. */
    CheckedCore **result;
} CoreTask;

typedef VEC(CoreTask) CoreTasks;

/* Applies no baseline. */
void check_cores(const Checker *checker, const CoreTasks *tasks, Progress *progress);
