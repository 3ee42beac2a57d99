#!/bin/sh
# The CFA is correct, but the save slots of rbx and r12 are swapped.
# expect: cfi-wrong-save in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx,-16-8*BAD
	push %r12
	.cfi_def_cfa_offset 24
	.cfi_offset %r12,-24+8*BAD
	sub $8,%rsp
	.cfi_def_cfa_offset 32
	xor %ebx,%ebx
	xor %r12d,%r12d
	call boom
	add $8,%rsp
	.cfi_def_cfa_offset 24
	pop %r12
	.cfi_def_cfa_offset 16
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
echo 'void victim(void); void boom(void) {} int main(void) { victim(); }' > main.c
gcc -g -DBAD="$BAD" main.c v.S -o out
