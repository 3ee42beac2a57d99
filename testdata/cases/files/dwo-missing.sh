#!/bin/sh
# One of two .dwo files is missing.
# expect: dwo-missing
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -gsplit-dwarf -c
gcc main.o victim.o -o out
[ "$BAD" = 0 ] || rm victim.dwo
