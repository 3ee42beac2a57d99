/* COUNT units share a list of COUNT ranges, which lie inside another unit. */
#define EXTRA_ABBREVIATIONS 0
#include "common.inc"
	range_list f
	unit_with_function
	.rept COUNT
	unit_header 9
	.byte LIST
	.long 0, 0
	.endr
