#!/bin/sh
# Code is attributed to line 46 of a source that is on disk and has two lines, as with Nim 2.
# options: --enable source-mismatch
# expect: source-mismatch in main
printf 'one\ntwo\n' > prog.nim
printf '#line %d "prog.nim"\nint main(void){return *(volatile int*)8;}\n' $((2 + BAD * 44)) > a.c
gcc -g a.c -o out
