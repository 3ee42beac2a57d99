/* The page holds its data as zlib-compressed JSON in base64, so no name can be parsed as markup. */
#pragma once

#include "../markdown_common.h"
#include "base/byte_writer.h"

/* Closes and frees `json`, and returns its contents as a zlib stream. */
[[nodiscard]] ByteBuffer payload_compress(MemoryStream *json);

void payload_write_base64(FILE *out, Bytes bytes);
