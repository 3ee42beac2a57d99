/* Maps .ARM.exidx entries to functions. */
#pragma once

#include "model/model.h"
#include "model/probe.h"
#include "model/unwind_tables.h"

/* The entry that describes how to unwind `function`, which may be malformed; or nullptr. */
const ExidxEntry *model_find_exidx_entry(const Model *model, const Function *function);

/* Appends the start of each entry that can unwind and lies in the set `gaps`. */
void exidx_collect_references(const Model *model, const Ranges *gaps, CodeReferences *references);
