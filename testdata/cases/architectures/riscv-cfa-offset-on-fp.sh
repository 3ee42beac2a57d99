#!/bin/sh
# RISC-V: a second stack adjustment changes the CFA offset although the CFA is already relative to s0.
# expect: cfi-wrong-at-call in victim
# needs: riscv64-linux-gnu-gcc
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void boom(void) { __builtin_trap(); }
__attribute__((noinline)) void outer(void) { victim(1); __asm__ volatile(""); }
int main(void) { outer(); return 0; }
EOF
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	addi sp,sp,-32
	.cfi_def_cfa_offset 32
	sd ra,24(sp)
	sd s0,16(sp)
	.cfi_offset ra,-8
	.cfi_offset s0,-16
	addi s0,sp,32
	.cfi_def_cfa s0,0
	addi sp,sp,-256
#if BAD
	.cfi_def_cfa_offset 288
#endif
	call boom
	addi sp,s0,-32
	.cfi_def_cfa sp,32
	ld ra,24(sp)
	ld s0,16(sp)
	.cfi_restore ra
	.cfi_restore s0
	addi sp,sp,32
	.cfi_def_cfa_offset 0
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
riscv64-linux-gnu-gcc -g -O1 -fasynchronous-unwind-tables -mno-relax -DBAD="$BAD" main.c v.S -o out
