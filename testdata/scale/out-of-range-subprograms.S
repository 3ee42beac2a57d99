/* COUNT subprograms outside the code sections share a long name. */
#include "long-name.inc"
	.long 1f - 0f
0:	.short 4
	.long .Labbreviations
	.byte 8, ROOT
	.rept COUNT
	.byte SUBPROGRAM
	.long 0
	.quad 0x40000000
	.long 1
	.endr
	.byte 0
1:
