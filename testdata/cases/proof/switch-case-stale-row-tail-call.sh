#!/bin/sh
# Case 1 of a jump table calls abort under the row (CFA rsp+8) of case 0's indirect tail call; the CFA is rsp+16.
# gdb takes the saved rbx for the return address, and prints a false frame as victim's caller.
# expect: cfi-wrong-at-call in victim
cat > main.c <<'EOF'
void victim(unsigned case_index, void (*callback)(void));
static void do_nothing(void) {}
__attribute__((noinline)) void call_victim(void) { victim(1, do_nothing); __asm__ volatile(""); }
int main(void) { call_victim(); return 0; }
EOF
cat > victim.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx,-16
	cmp $1,%edi
	ja .Ldefault
	mov %edi,%edi
	lea .Ljump_table(%rip),%rdx
	movslq (%rdx,%rdi,4),%rax
	add %rdx,%rax
	jmp *%rax
.Ldefault:
	.cfi_remember_state
	pop %rbx
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	ret
	.cfi_restore_state
.Lcase_0:
	pop %rbx
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	jmp *%rsi
.Lcase_1:
#if !BAD
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx,-16
#endif
	call abort@PLT
	.cfi_endproc
	.size victim,.-victim
	.section .rodata
	.p2align 2
.Ljump_table:
	.long .Lcase_0-.Ljump_table, .Lcase_1-.Ljump_table
	.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O1 -c main.c
gcc -g -Wl,--build-id -DBAD="$BAD" main.o victim.S -o out
