/* Resolves call targets through the model. */
#pragma once

#include "flow/program.h"
#include "model/model.h"

/* Returns the callee's symbol name, following PLT entries and GOT slots, or nullptr if unknown.
 * Thread-safe. */
const char *call_get_target_name(const Model *model, const Call *call);

/* Whether the callee is one of several in this file, of which an IFUNC resolver picks one. */
bool call_is_resolved_locally(const Model *model, const Call *call);
