#!/bin/sh
# The two sections are checked against each other on a big-endian architecture too.
# expect: cfi-wrong-at-call in victim
# expect: frame-conflict in victim
# needs: s390x-linux-gnu-gcc
cat > v.S <<'END'
	.globl victim
	.type victim,@function
victim:	.cfi_startproc
	stmg %r14,%r15,112(%r15)
	.cfi_offset %r14,-48
	.cfi_offset %r15,-40
	aghi %r15,-160
	.cfi_def_cfa_offset 320
	basr %r14,%r2
	j .
.Lend:	.cfi_endproc
	.size victim,.-victim
	.section .debug_frame,"",@progbits
.Lcie:	.long 2f-1f
1:	.long -1
	.byte 1, 0, 1, 0x78, 14, 0x0c,15,0xa0,1
	.balign 8, 0
2:	.long 4f-3f
3:	.long .Lcie
	.quad victim, .Lend-victim
	.byte 0x46, 0x8e,6, 0x8f,5, 0x44, 0x0e
	.uleb128 320+8*BAD
	.balign 8, 0
4:
END
s390x-linux-gnu-gcc -g -DBAD="$BAD" -shared -nostdlib v.S -o out
