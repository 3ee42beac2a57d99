#!/bin/sh
# .cfi_endproc precedes the function's last instructions.
# expect: fde-missing-part in victim
[ "$BAD" = 0 ] && flag=-UENDS_EARLY || flag=-DENDS_EARLY
gcc -g "$flag" "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" -o out
