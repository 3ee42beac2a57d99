#!/bin/sh
# victim pushes four argument registers, and its entry in .ARM.exidx does not account for them.
# expect: cfi-wrong-at-call in victim
# needs: arm-linux-gnueabihf-gcc
[ "$BAD" = 0 ] && directive='.pad #16' || directive=
cat > victim.s <<EOF
	.syntax unified
	.arm
	.globl victim
	.type victim, %function
victim:	.fnstart
	push {r4, lr}
	.save {r4, lr}
	push {r0-r3}
	$directive
	bl boom
	add sp, #16
	pop {r4, pc}
	.fnend
	.size victim, . - victim
	.section .note.GNU-stack, "", %progbits
EOF
arm-linux-gnueabihf-gcc -g -O1 -funwind-tables "$TESTDATA/frames/main.c" victim.s -o out
