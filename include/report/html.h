/* --format html: one page that works offline. */
#pragma once

#include "gate/gate.h"
#include "report/text.h"

/* Returns the value of CheckedFile.address_map, which is empty if `model` has no code. Thread-safe.
 */
[[nodiscard]] ByteBuffer html_encode_address_map(const Model *model);

/* Removes the findings of one file whose evidence would make the page too large. */
void html_limit_listings(FindingList *findings);

/* The findings must be described, with SELECT_REPORTED. */
void write_html(FILE *out, const Report *report, TextStyle style, ExitStatus status);
