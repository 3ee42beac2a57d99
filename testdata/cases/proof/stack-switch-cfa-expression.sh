#!/bin/sh
# victim switches stacks and is marked .cfi_signal_frame, but its CFA expression adds 8 to the saved stack pointer where
# 16 is correct. The saved rbx is read as the return address: eu-stack stops after victim, and gdb shows a ?? frame.
# expect: cfi-wrong-at-call in victim
cat > victim.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	.cfi_signal_frame
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx,-16
	mov %rsp,%rbx
	.cfi_def_cfa_register rbx
	lea -16(%rdi),%rsp
	mov %rbx,(%rsp)
	/* DW_CFA_def_cfa_expression: DW_OP_breg7 (rsp) 0, DW_OP_deref, DW_OP_plus_uconst CFA_OFFSET */
	.cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, CFA_OFFSET
	xor %ebx,%ebx
	call raise_trap
	mov (%rsp),%rsp
	.cfi_def_cfa rsp,16
	pop %rbx
	.cfi_def_cfa_offset 8
	.cfi_restore rbx
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
cat > main.c <<'EOF'
void victim(char *stack_top);
static _Alignas(16) char alternate_stack[16384];
void raise_trap(void) { __builtin_trap(); }
__attribute__((noinline)) void call_victim(void) { victim(alternate_stack + sizeof alternate_stack); __asm__ volatile(""); }
int main(void) { call_victim(); return 0; }
EOF
gcc -g -O1 -c main.c
gcc -g -DCFA_OFFSET=$((16 - 8 * BAD)) -Wl,--build-id main.o victim.S -o out
