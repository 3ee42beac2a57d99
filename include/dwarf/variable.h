/* Properties of a variable, from its DIE and its type. */
#pragma once

#include "dwarf/type.h"

/* In bytes; 0 also for an array without bounds. Slow, since it reads DIEs. */
uint64_t variable_get_size(DieRef variable);
/* Whether `variable` is a result parameter (DW_AT_variable_parameter). Also slow. */
bool variable_is_result(DieRef variable);
