#!/bin/sh
# A function in assembly has no CFI directives.
# expect: fde-missing in victim
[ "$BAD" = 0 ] && flag=-UNO_CFI || flag=-DNO_CFI
gcc -g "$flag" "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" -o out
