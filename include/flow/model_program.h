/* Adapts a Model to the Program interface. The results are valid as long as the model. */
#pragma once

#include "flow/program.h"
#include "flow/region.h"
#include "model/model.h"

[[nodiscard]] Program program_from_model(const Model *model);
void program_deinit(Program *program);

/* Returns regions, sorted by address, that cover every function of `model`. The caller frees the
 * vector. */
[[nodiscard]] Regions regions_from_model(const Model *model);
/* Returns the index of the region that contains `address`, or regions->count. */
size_t regions_find(const Regions *regions, uint64_t address);

/* Whether its DIE or its name shows that `region` was split off a function. */
bool region_is_named_fragment(const Region *region);
