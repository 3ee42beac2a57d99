#!/bin/sh
# A global register variable overwrites rbp, which is the CFA register of the caller.
# expect: cfi-wrong-save in victim
cat > victim.c <<'EOF'
#if BAD
register long state __asm__("rbp");
#else
long state;
#endif
void check_backtrace(void);
void victim(long value) { long saved = state; state = value; check_backtrace(); state = saved; }
EOF
gcc -g -O2 -DBAD="$BAD" -c victim.c
gcc -g -O1 -rdynamic -Wl,--build-id "$TESTDATA/cases/proof/check_backtrace.c" victim.o -o out
