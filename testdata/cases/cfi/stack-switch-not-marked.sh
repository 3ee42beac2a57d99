#!/bin/sh
# victim calls on another stack at a higher address. Its CFI is correct, but is not marked as a signal frame, so gdb stops.
# expect: cfi-stack-switch in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
#if !BAD
	.cfi_signal_frame
#endif
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx,-16
	mov %rsp,%rbx
	.cfi_def_cfa_register rbx
	lea 4096(%rdi),%rsp
	call boom
	mov %rbx,%rsp
	.cfi_def_cfa_register rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
cat > main.c <<'EOF'
void victim(char *);
__attribute__((noinline)) void boom(void) { __builtin_trap(); }
__attribute__((noinline)) void outer(char *stack) { victim(stack); __asm__ volatile(""); }
int main(void) { _Alignas(16) char stack[4096]; outer(stack); return 0; }
EOF
gcc -g -O1 -DBAD="$BAD" main.c v.S -o out
