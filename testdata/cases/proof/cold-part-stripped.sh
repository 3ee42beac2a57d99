#!/bin/sh
# In a stripped executable, the FDE of victim.cold states CFA rsp+16 at its call of abort; the jump from victim arrives with rsp+32.
# gdb reads the return address from a local variable's slot, and the backtrace loses victim's callers.
# options: --ignore=debug-info-missing
# expect: cfi-wrong-at-call
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void call_victim(void) { victim(1); __asm__ volatile(""); }
int main(void) { call_victim(); return 0; }
EOF
cat > victim.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	sub $24,%rsp
	.cfi_def_cfa_offset 32
	movq $0,8(%rsp)
	test %rdi,%rdi
	jnz victim.cold
	add $24,%rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .text.unlikely,"ax",@progbits
	.type victim.cold,@function
victim.cold:
	.cfi_startproc
	.cfi_def_cfa_offset 32-16*BAD
	call abort@PLT
	.cfi_endproc
	.size victim.cold,.-victim.cold
	.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O1 -c main.c
gcc -g -Wl,--build-id -DBAD="$BAD" main.o victim.S -o out
strip out
