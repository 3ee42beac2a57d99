#!/bin/sh
# A function with a symbol but no DIE has no CFI directives.
# expect: fde-missing in victim
[ "$BAD" = 0 ] && flag=-UNO_CFI || flag=-DNO_CFI
gcc -c "$flag" "$TESTDATA/frames/victim.S"
gcc -g "$TESTDATA/frames/main.c" victim.o -o out
