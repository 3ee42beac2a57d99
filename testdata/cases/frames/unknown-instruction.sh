#!/bin/sh
# An FDE contains an unknown opcode.
# expect: frame-malformed in victim
[ "$BAD" = 0 ] && flag=-UUNKNOWN_INSTRUCTION || flag=-DUNKNOWN_INSTRUCTION
gcc -g "$flag" "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" -o out
