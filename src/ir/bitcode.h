/* Splits multi-module bitcode, as from -fsplit-lto-unit, since LLVM's C API reads one module. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

typedef VEC(uint8_t) BitcodeBuffer;

/*
 * Fills `copy` with a bitcode file that contains only module `index`. Returns false if `index` is
 * out of range or `file` is not multi-module bitcode.
 */
bool bitcode_extract_module(Bytes file, size_t index, BitcodeBuffer *copy);
