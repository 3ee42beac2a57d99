#!/bin/sh
# As Free Pascal writes it: a 32-bit FDE in .debug_frame whose CIE pointer has 8 bytes.
# expect: frame-malformed in victim
[ "$BAD" = 0 ] && pointer=.long || pointer=.quad
cat > victim.s <<EOF
	.globl victim
	.type victim, @function
victim:	ret
	.size victim, . - victim
	.section .debug_frame, "", @progbits
0:	.long 2f - 1f
1:	.long -1
	.byte 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0
2:	.long 4f - 3f
3:	$pointer 0b
	.quad victim, 1
4:	.section .note.GNU-stack, "", @progbits
EOF
gcc -g "$TESTDATA/frames/main.c" victim.s -o out
