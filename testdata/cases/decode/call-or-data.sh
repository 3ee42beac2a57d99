#!/bin/sh
# The same five bytes, on line 0: the faulty variant executes them, and the correct one jumps over them.
# expect: call-no-line in victim
# needs: clang-22
cat > main.c <<'END'
__attribute__((used)) static void callee(void) {}
void victim(void)
{
#if BAD
    __asm__ volatile(".loc 1 0; nop; .byte 0xe8; .long callee - . - 4; .loc 1 9; nop");
#else
    __asm__ volatile(".loc 1 0; jmp 1f; .byte 0xe8; .long callee - . - 4; .loc 1 9; 1: nop");
#endif
}
int main(void) { victim(); }
END
clang-22 -g -gdwarf-4 -DBAD="$BAD" main.c -o out
