#!/bin/sh
# Every function's DW_AT_decl_file and DW_AT_decl_line are 1, whatever its rows say.
# expect: line-outside-scope in victim
# expect: line-outside-scope in first
echo 'void first(void) {}' > first.h
cat > v.c <<'X'
#include "first.h"
void boom(void);


void victim(long n)
{
  if (n)
    boom();
}
X
gcc -g -gdwarf-4 -O0 -fPIC -dA -S v.c
[ "$BAD" = 0 ] || sed -i -E 's/0x[0-9a-f]+(\t# DW_AT_decl_(file|line))/0x1\1/' v.s
gcc -shared v.s -o out
