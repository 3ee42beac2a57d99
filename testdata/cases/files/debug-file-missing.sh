#!/bin/sh
# The binary was shipped without the debug file that it links to.
# expect: debug-info-missing
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -o out
objcopy --only-keep-debug out out.debug
objcopy --strip-all --add-gnu-debuglink=out.debug out
[ "$BAD" = 0 ] || rm out.debug
