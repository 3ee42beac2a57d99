/* COUNT units share a long name, which each unit's finding would repeat. */
#include "long-name.inc"
	.rept COUNT
	.long 1f - 0f
0:	.short 4
	.long .Labbreviations
	.byte 8, NAMED_ROOT
	.long 0
	.quad f
	.long 1
1:
	.endr
