#!/bin/sh
# The CFA rule of the first epilogue stays in effect for the block after its ret.
# expect: cfi-wrong-at-call in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	sub $24,%rsp
	.cfi_def_cfa_offset 32
	movq $0,(%rsp)
	test %rdi,%rdi
	jnz 1f
	add $24,%rsp
	.cfi_def_cfa_offset 8
	ret
1:
#if !BAD
	.cfi_def_cfa_offset 32
#endif
	call boom
	add $24,%rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
echo 'void victim(void); void boom(void) {} int main(void) { victim(); }' > main.c
gcc -g -DBAD="$BAD" main.c v.S -o out
