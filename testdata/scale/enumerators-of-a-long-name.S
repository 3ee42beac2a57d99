/* An entry with an invalid DIE offset is looked up among COUNT enumerators that share a long name. */
#include "long-name.inc"
	pubtypes 1, 1

	.section .debug_types,"",@progbits
2:	.long 1f - 0f
0:	.short 4
	.long .Labbreviations
	.byte 8
	.quad 1
	.long 3f - 2b
	.byte TYPE_UNIT
3:	.byte TYPE
	.long 0
	.rept COUNT
	.byte ENUMERATOR
	.long 0
	.endr
	.byte 0
1:
