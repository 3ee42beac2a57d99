#!/bin/sh
# The bytes after .cfi_endproc within the symbol size are code, or in the correct variant only its literal pool.
# expect: fde-partial in victim
# needs: aarch64-linux-gnu-gcc
[ "$BAD" = 0 ] && tail='.word 7' || tail='ret'
cat > victim.s <<EOF
	.globl victim
	.type victim, %function
victim:	.cfi_startproc
	ret
	.cfi_endproc
	$tail
	.size victim, . - victim
EOF
aarch64-linux-gnu-gcc -g "$TESTDATA/frames/main.c" victim.s -o out
