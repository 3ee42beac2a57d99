#!/bin/sh
# The file that dwz moved the common types into was not shipped.
# expect: debug-info-missing
# needs: dwz
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -o out
cp out other
dwz -m common.debug out other
[ "$BAD" = 0 ] || rm common.debug
