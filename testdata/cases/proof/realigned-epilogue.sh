#!/bin/sh
# gcc realigns the stack through r10 and describes the saves by expressions over rbp, which stay in force after
# `pop %rbp`. At the last two instructions gdb omits call_outer from the backtrace.
# expect: cfi-wrong-between-calls in use_realigned
cat > main.c <<'EOF'
__attribute__((noipa)) void consume_value(void *pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }
__attribute__((noipa)) int use_realigned(int size) {
  _Alignas(64) char data[64];
  consume_value(data);
  consume_value(__builtin_alloca(size));
  return data[0] + size;
}
__attribute__((noipa)) int call_middle(int size) { consume_value(__builtin_alloca(size)); return use_realigned(size) + 1; }
__attribute__((noipa)) int call_outer(int size) { consume_value(__builtin_alloca(size)); return call_middle(size) + 1; }
int main(int count, char **arguments) { return call_outer(count) == 1000; }
EOF
gcc -g -O2 -mforce-drap -S main.c
if [ "$BAD" = 0 ]; then
  sed -i -E '/^use_realigned:/,/cfi_endproc/ s/^\tpopq\t(%(rbx|rbp|r1[2-5]))$/&; .cfi_restore \1/' main.s
fi
gcc main.s -o out
