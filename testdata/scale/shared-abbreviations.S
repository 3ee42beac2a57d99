/* COUNT units share a table of COUNT abbreviations. */
#define EXTRA_ABBREVIATIONS COUNT
#include "common.inc"
	.rept COUNT
	unit_with_function
	.endr
