/* Reads a binary's data as it is after loading. */
#pragma once

#include "flow/program.h"
#include "model/model.h"

/* Implements Program.read_data. `model` is a Model. */
bool read_model_data(const void *context, uint64_t address, unsigned size, DataWord *word);

/* The value of r2 on ppc64, assuming that `image` has only one TOC. */
uint64_t get_toc_pointer(const Image *image);
