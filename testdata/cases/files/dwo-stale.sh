#!/bin/sh
# A source file was compiled again after the link.
# expect: debug-file-mismatch
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -gsplit-dwarf -c
gcc main.o victim.o -o out
[ "$BAD" = 0 ] || gcc -g -gsplit-dwarf -Dvictim=renamed -c "$TESTDATA/inputs/victim.c"
