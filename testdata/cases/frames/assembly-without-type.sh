#!/bin/sh
# Assembly without .type and .size pushes and calls, with or without CFI.
# expect: fde-missing in kern
[ "$BAD" = 0 ] && cfi= || cfi='#'
cat > k.s <<E
	.globl kern
kern:
$cfi	.cfi_startproc
	push %rbx
$cfi	.cfi_def_cfa_offset 16
$cfi	.cfi_offset %rbx, -16
	call *%rdi
	pop %rbx
$cfi	.cfi_def_cfa_offset 8
	ret
$cfi	.cfi_endproc
	.section .note.GNU-stack, "", @progbits
E
echo 'void kern(void (*)(void)); void api(void (*f)(void)) { kern(f); f(); }' > a.c
gcc -O2 -g -fPIC -shared a.c k.s -o out
