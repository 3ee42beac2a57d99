#!/bin/sh
# lld lists an empty FDE in place of the real one at its address. GNU ld lists both, in the correct order.
# expect: fde-unreachable in victim
# needs: clang-19 ld.lld-19
gcc -g -c -DEMPTY_FDE "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S"
[ "$BAD" = 0 ] && linker=ld.bfd || linker=ld.lld-19
clang-19 --ld-path="$(command -v "$linker")" main.o victim.o -o out
