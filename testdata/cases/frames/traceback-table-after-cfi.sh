#!/bin/sh
# The bytes after .cfi_endproc within the symbol size are code, or in the correct variant a traceback table.
# expect: fde-partial in victim
# needs: powerpc64le-linux-gnu-gcc
[ "$BAD" = 0 ] && tail='.long 0, 0xc00, 0' || tail='blr'
cat > victim.s <<EOF
	.abiversion 2
	.globl victim
	.type victim, @function
victim:	.cfi_startproc
	blr
	.cfi_endproc
	$tail
	.size victim, . - victim
	.section .note.GNU-stack, "", @progbits
EOF
powerpc64le-linux-gnu-gcc -g "$TESTDATA/frames/main.c" victim.s -o out
