/* The values that the parts of the JSON report share. */
#pragma once

#include "base/location.h"
#include "findings/finding.h"
#include "io/json_writer.h"

/* {"file": ..., "line": ...}, or null. */
void jw_write_source(JsonWriter *json, const char *key, SourceLine source);
/* The two keys "section" and "offset". */
void jw_write_section_offset(JsonWriter *json, SectionOffset offset);
/* The arrays "skipped" and "excused". */
void json_write_skipped(JsonWriter *json, const FileReport *lint);
void json_write_excused(JsonWriter *json, const FileReport *lint);
