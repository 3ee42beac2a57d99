#!/bin/sh
# Inline assembly sets a wrong CFA offset after a call, in compiled code with debug info.
# expect: cfi-wrong-at-call in victim
cat > victim.c <<'EOF'
void check_backtrace(void), do_nothing(void);
void victim(long value)
{
  do_nothing();
  __asm__ volatile(".cfi_adjust_cfa_offset %c0" : : "i"(16 * BAD));
  check_backtrace();
  __asm__ volatile(".cfi_adjust_cfa_offset %c0" : : "i"(-16 * BAD));
  do_nothing();
}
EOF
gcc -g -O2 -DBAD="$BAD" -c victim.c
gcc -g -O1 -rdynamic -Wl,--build-id "$TESTDATA/cases/proof/check_backtrace.c" victim.o -o out
