/* One function `f` whose size grows with COUNT, and macros that emit its DWARF. */
	.section .note.GNU-stack,"",@progbits
	.text
	.type f,@function
f:	.cfi_startproc
	.skip 2 * COUNT, 0x90
	ret
	.cfi_endproc
.Lend:	.size f,.-f

#define PAIR 1    /* a unit with one range, and children */
#define LIST 2    /* a unit with a range list */
#define FUNCTION 3
#define BLOCK 4
	.section .debug_abbrev,"",@progbits
	.byte PAIR, 0x11, 1, 0x11, 1, 0x12, 6, 0x10, 0x17, 0, 0
	.byte LIST, 0x11, 0, 0x55, 0x17, 0x10, 0x17, 0, 0
	.byte FUNCTION, 0x2e, 1, 0x03, 8, 0x11, 1, 0x12, 6, 0, 0
	.byte BLOCK, 0x0b, 0, 0x55, 0x17, 0, 0
	.set code, 5
	.rept EXTRA_ABBREVIATIONS
	.uleb128 code, 0x34, 0, 0x03, 8, 0, 0
	.set code, code + 1
	.endr
	.byte 0

	.section .debug_line,"",@progbits
	.long 3f-1f
1:	.short 4
	.long 2f-1b-6
	.byte 1, 1, 1, -5, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0
	.asciz "/f.c"
	.byte 0, 0, 0, 0
2:	.byte 0, 9, 2
	.quad f
	.byte 1, 0, 9, 2
	.quad .Lend
	.byte 0, 1, 1
3:

/* Every other byte of f, counted from `base`. */
.macro range_list base
	.section .debug_ranges,"",@progbits
	.set offset, 0
	.rept COUNT
	.quad \base + offset, \base + offset + 1
	.set offset, offset + 2
	.endr
	.quad 0, 0
.endm

.macro unit_header size
	.section .debug_info,"",@progbits
	.long 7 + \size
	.short 4
	.long 0
	.byte 8
.endm

.macro unit_with_function blocks=0
	unit_header (34 + 5 * \blocks)
	.byte PAIR
	.quad f
	.long .Lend - f, 0
	.byte FUNCTION, 'f', 0
	.quad f
	.long .Lend - f
	.rept \blocks
	.byte BLOCK, 0, 0, 0, 0
	.endr
	.byte 0, 0
.endm
