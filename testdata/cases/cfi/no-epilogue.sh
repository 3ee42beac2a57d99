#!/bin/sh
# The CFA is still rbp+16 at the ret, after pop %rbp.
# expect: cfi-wrong-between-calls in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp,-16
	mov %rsp,%rbp
	.cfi_def_cfa_register %rbp
	pop %rbp
#if !BAD
	.cfi_def_cfa %rsp,8
#endif
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
echo 'void victim(void); void boom(void) {} int main(void) { victim(); }' > main.c
gcc -g -DBAD="$BAD" main.c v.S -o out
