#!/bin/sh
# A preserve_most function saves the caller-saved registers rdi and rsi, and its .cfi_offset rules swap their slots.
# In the caller's frame gdb prints minuend and subtrahend, which stay in those registers across the call, swapped.
# needs: clang-22
# expect: cfi-wrong-save in victim
cat > main.c <<'EOF'
__attribute__((preserve_most)) void victim(void);
__attribute__((noinline)) void raise_trap(void) { __builtin_debugtrap(); }
__attribute__((noinline)) long subtract_values(long minuend, long subtrahend)
{
  victim();
  return minuend - subtrahend;
}
int main(void) { return subtract_values(111, 222) != -111; }
EOF
cat > victim.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	push %rdi
	.cfi_adjust_cfa_offset 8
	push %rsi
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rdi,-16-8*BAD
	.cfi_offset %rsi,-24+8*BAD
	push %rax
	.cfi_adjust_cfa_offset 8
	xor %edi,%edi
	xor %esi,%esi
	call raise_trap
	pop %rax
	.cfi_adjust_cfa_offset -8
	pop %rsi
	.cfi_adjust_cfa_offset -8
	.cfi_restore %rsi
	pop %rdi
	.cfi_adjust_cfa_offset -8
	.cfi_restore %rdi
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
clang-22 -g -gdwarf-aranges -O1 -c main.c
gcc -g -Wl,--build-id -DBAD="$BAD" main.o victim.S -o out
