#!/bin/sh
# The entry of a function in .ARM.exidx says that it cannot be unwound.
# expect: fde-missing in victim
# needs: arm-linux-gnueabihf-gcc
[ "$BAD" = 0 ] && directive='.save {r4, lr}' || directive=.cantunwind
cat > victim.s <<EOF
	.arm
	.globl victim
	.type victim, %function
victim:	.fnstart
	$directive
	push {r4, lr}
	bl boom
	pop {r4, pc}
	.fnend
	.size victim, . - victim
	.section .note.GNU-stack, "", %progbits
EOF
arm-linux-gnueabihf-gcc -g -funwind-tables "$TESTDATA/frames/main.c" victim.s -o out
