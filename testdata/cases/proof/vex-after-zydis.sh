#!/bin/sh
# The CFI omits a 24-byte stack adjustment, and the call follows an AVX-VNNI-INT8 instruction that Zydis 4.0 cannot decode.
# gdb reads the return address from a local variable's slot, and the backtrace loses victim's callers.
# expect: cfi-wrong-at-call in victim
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void raise_trap(void) { __builtin_trap(); }
__attribute__((noinline)) void call_victim(void) { victim(1); __asm__ volatile(""); }
int main(void) { call_victim(); return 0; }
EOF
cat > victim.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	xor %eax,%eax
	.byte 0xc4,0xe2,0x73,0x50,0xc2  /* vpdpbssd %xmm2,%xmm1,%xmm0 */
	sub $24,%rsp
#if !BAD
	.cfi_def_cfa_offset 32
#endif
	mov %rax,(%rsp)
	call raise_trap
	add $24,%rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O1 -c main.c
gcc -g -Wl,--build-id -DBAD="$BAD" main.o victim.S -o out
