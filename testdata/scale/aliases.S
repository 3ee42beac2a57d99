/* One function has COUNT aliases. */
#define EXTRA_ABBREVIATIONS 0
#include "common.inc"
.macro alias
	.type alias\@,@function
	.set alias\@, f
	.size alias\@, .Lend - f
.endm
	.rept COUNT
	alias
	.endr
	unit_with_function
