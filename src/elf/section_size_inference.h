#pragma once

#include "elf/image.h"

/*
 * Dart's debug files set sh_size to 0 for the sections that they omit. If all code sections are
 * empty, extends each to the next section or to the end of its segment.
 */
void image_infer_section_sizes(Image *image);
