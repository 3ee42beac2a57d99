#include "c.h"
volatile int g;
void die(const char *m)
{
    fputs(m, stderr);
    abort();
}
void warn(const char *m)
{
    fputs(m, stderr);
}
__attribute__((noinline)) void sink(int x)
{
    g = x;
}
__attribute__((noinline)) int same_a(int x)
{
    return x * x + 17;
}
/* a dead function longer than the PIE's first text address */
void unused_big(void)
{
    R256(g += 3; g ^= g >> 1; sink(g);)
}
int sw(int x)
{
    switch (x) {
    case 0:
        return puts("a");
    case 1:
        sink(4);
        return 9;
    case 2:
        return atoi("3") + g;
    case 3:
        warn("w");
        return 1;
    case 4:
        return clamp(g);
    case 5:
        die("five");
    default:
        return rand();
    }
}
void never(void)
{
    __builtin_unreachable();
}
