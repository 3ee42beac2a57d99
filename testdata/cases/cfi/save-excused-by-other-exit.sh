#!/bin/sh
# rbx is pushed without a rule and restored. Another exit that discards it does not excuse the missing rule.
# expect: cfi-wrong-save in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
#if !BAD
	.cfi_offset rbx,-16
#endif
	mov %rdi,%rbx
	call *%rdi
	test %eax,%eax
	jz 1f
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_def_cfa_offset 16
	1: add $8,%rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",%progbits
EOF
gcc -g -shared -DBAD="$BAD" v.S -o out
