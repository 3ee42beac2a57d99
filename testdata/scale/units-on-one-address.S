/* COUNT units describe one function, as after a link that merged it. */
#define EXTRA_ABBREVIATIONS 0
#include "common.inc"
	.rept COUNT
	unit_with_function
	.endr
