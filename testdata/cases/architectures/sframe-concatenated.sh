#!/bin/sh
# A linker that does not know SFrame concatenates the input sections; the first header hides all later functions.
# expect: sframe-malformed
# needs: mold
[ "$BAD" = 0 ] && linker=bfd || linker=mold
echo 'void boom(void); void victim(void) { boom(); __asm__ volatile(""); }' > victim.c
gcc -g -O1 -Wa,--gsframe -fuse-ld=$linker "$TESTDATA/frames/main.c" victim.c -o out
