#!/bin/sh
# The debug file was taken from a binary that had been stripped already.
# expect: debug-info-missing
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -o out
[ "$BAD" = 0 ] || strip --strip-debug out
objcopy --only-keep-debug out out.debug
objcopy --strip-all --add-gnu-debuglink=out.debug out
