/* Code shared by the fuzz targets. */
#pragma once

#include "gate/result.h"

/* libFuzzer's entry points. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Checks the bytes as `dwlint --format=json` would check a file, which is also its own .dwp. */
void check_bytes(Bytes bytes, Report *report);
