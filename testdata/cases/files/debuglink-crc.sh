#!/bin/sh
# The debug file was compressed after its CRC went into .gnu_debuglink, so gdb rejects it.
# expect: debug-file-mismatch
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -o out
objcopy --only-keep-debug out out.debug
objcopy --strip-debug --add-gnu-debuglink=out.debug out
[ "$BAD" = 0 ] || objcopy --compress-debug-sections out.debug
