#!/bin/sh
# A pass has dropped the !dbg of a call in LLVM IR. In the binary the call would take the line before it.
# expect: call-no-dbg
# needs: clang-22
printf 'volatile int g;\nint id(void);\nint victim(void)\n{\n  g = 1;\n  return id();\n}\n' > a.c
clang-22 -g -S -emit-llvm a.c -o out
[ "$BAD" = 0 ] || sed -i -E '/call i32 @id/s/, !dbg ![0-9]+//' out
