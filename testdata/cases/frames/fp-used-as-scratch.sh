#!/bin/sh
# In a program built with frame pointers, an assembly loop keeps data in rbp. Its CFI is correct.
# expect: fp-clobbered in victim
cat > main.c <<'EOF'
void victim(long);
volatile long sink;
__attribute__((noinline)) void outer(void) { victim(200000000); sink++; }
int main(void) { outer(); return 0; }
EOF
cat > v.S <<'EOF'
#if BAD
#define ACC %rbp
#else
#define ACC %rax
#endif
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp,-16
	mov %rsp,%rbp
	mov $7,ACC
1:	add %rdi,ACC
	dec %rdi
	jnz 1b
	pop %rbp
	.cfi_restore rbp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O1 -fno-omit-frame-pointer -DBAD="$BAD" main.c v.S -o out
