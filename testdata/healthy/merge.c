#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void fail(int x)
{
    if (x)
        abort();
}
__attribute__((noinline)) int two(int a)
{
    if (a == 1) {
        puts("one");
        fail(7);
    } else {
        putchar(a);
        fail(7);
    }
    return rand();
}
int main(int c, char **v)
{
    return two(c) + 1;
}
