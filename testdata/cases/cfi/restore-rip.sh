#!/bin/sh
# For libgcc, .cfi_restore drops the CIE's rule for the return address too.
# expect: cfi-wrong-at-call in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
	.cfi_startproc
	pop %rax
	.cfi_def_cfa_offset 0
	.cfi_register rip,rax
	push %rax
	.cfi_def_cfa_offset 8
#if BAD
	.cfi_restore rip
#else
	.cfi_offset rip,-8
#endif
	sub $8,%rsp
	.cfi_def_cfa_offset 16
	call *%rdi
	add $8,%rsp
	.cfi_def_cfa rsp,8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",%progbits
EOF
gcc -g -shared -DBAD="$BAD" v.S -o out
