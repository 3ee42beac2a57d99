#!/bin/sh
# RISC-V: clang 19 describes no epilogue, so the CFA stays on s0 after s0 is reloaded; clang 22 is correct.
# expect: cfi-wrong-between-calls in victim
# needs: riscv64-linux-gnu-gcc clang-19 clang-22 ld.lld-22
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void boom(void) { __builtin_trap(); }
__attribute__((noinline)) void outer(void) { victim(1); __asm__ volatile(""); }
int main(void) { outer(); return 0; }
EOF
cat > v.c <<'EOF'
volatile long sink;
__attribute__((noinline)) void step(long n) { sink = n; }
void victim(long n)
{
  step(n);
  sink++;
}
EOF
F="-g -gdwarf-aranges -O1 -fasynchronous-unwind-tables -fno-omit-frame-pointer -mno-relax --target=riscv64-linux-gnu -march=rv64gc"
if [ "$BAD" = 1 ]; then CC=clang-19; else CC=clang-22; fi
$CC $F -c v.c
riscv64-linux-gnu-gcc -g -O1 -fasynchronous-unwind-tables -c main.c
clang-22 --target=riscv64-linux-gnu -fuse-ld=lld -Wl,--build-id main.o v.o -o out
