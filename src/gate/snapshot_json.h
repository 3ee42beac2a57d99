/* Serialises a MetricSnapshot as an element of a baseline's "files". */
#pragma once

#include "gate/snapshot.h"
#include "io/json_writer.h"

#include <jansson.h>

/* `directory` is nullptr unless other files have the same name. */
void snapshot_write(JsonWriter *json, const MetricSnapshot *snapshot, const char *directory);
/* Fills the zeroed `snapshot`. Returns an error message if `item` is invalid, else nullptr. */
[[nodiscard]] const char *snapshot_read(MetricSnapshot *snapshot, json_t *item,
                                        json_error_t *error);
