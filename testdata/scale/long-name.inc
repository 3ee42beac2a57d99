/* Three copies of a name of 50 * COUNT bytes: for two base types, and for an index of them. */
#define EXTRA_ABBREVIATIONS 0
#include "common.inc"

#define ROOT 1
#define TYPE 2
#define TYPE_UNIT 3
#define ENUMERATOR 4
#define SUBPROGRAM 5
#define NAMED_ROOT 6
#define NAME_SIZE (50 * COUNT + 1)
	.section .debug_abbrev,"",@progbits
.Labbreviations:
	.byte ROOT, 0x11, 1, 0, 0
	.byte TYPE, 0x24, 0, 0x03, 0x0e, 0, 0
	.byte TYPE_UNIT, 0x41, 1, 0, 0
	.byte ENUMERATOR, 0x28, 0, 0x03, 0x0e, 0, 0
	.byte SUBPROGRAM, 0x2e, 0, 0x03, 0x0e, 0x11, 1, 0x12, 6, 0, 0
	.byte NAMED_ROOT, 0x11, 0, 0x03, 0x0e, 0x11, 1, 0x12, 6, 0, 0
	.byte 0

	.section .debug_str,"",@progbits
	.rept 3
	.fill NAME_SIZE - 1, 1, 'n'
	.byte 0
	.endr

	.section .debug_info,"",@progbits
.Lunit:	.long 1f - 0f
0:	.short 4
	.long .Labbreviations
	.byte 8, ROOT
.Ltype:	.byte TYPE
	.long NAME_SIZE
.Lcopy:	.byte TYPE
	.long 2 * NAME_SIZE
	.byte 0
1:	unit_with_function

/*
 * Lists the name `names` times, all with the same entries: one for .Lcopy, and `pairs` pairs for
 * .Ltype and `other`. A bucket needs `hash`.
 */
.macro name_index names, pairs, other, buckets=0
	.section .debug_names,"",@progbits
	.long 3f - 0f
0:	.short 5, 0
	.long 1, 0, 0, \buckets, \names, 2f - 1f, 0
	.long .Lunit
	.if \buckets
	.long 1
	.fill \names, 4, hash
	.endif
	.fill 2 * \names, 4, 0
1:	.byte 1, 0x24, 3, 0x13, 0, 0, 0
2:	.byte 1
	.long .Lcopy - .Lunit
	.rept \pairs
	.byte 1
	.long .Ltype - .Lunit
	.byte 1
	.long \other - .Lunit
	.endr
	.byte 0
3:
.endm

.macro pubtypes entries, die
	.section .debug_pubtypes,"",@progbits
	.long 1f - 0f
0:	.short 2
	.long .Lunit, 0
	.rept \entries
	.long \die
	.asciz "n"
	.endr
	.long 0
1:
.endm
