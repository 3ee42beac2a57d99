/* COUNT blocks share a list of COUNT ranges. */
#define EXTRA_ABBREVIATIONS 0
#include "common.inc"
	range_list 0
	unit_with_function COUNT
