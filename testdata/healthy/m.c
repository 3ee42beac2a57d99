#include "c.h"
static int ready;
__attribute__((constructor)) static void init(void)
{
    ready = getenv("X") != 0;
}
int unused_m(int x)
{
    return clamp(x) * 7;
}
int main(int c, char **v)
{
    struct big b = {{0}};
    int r = 0, a[16] = {c};
    if (c > 9)
        die("args");
    for (int i = 0; i < c; i++)
        r += sw(clamp(i + ready));
    r += same_a(c) + same_b(c + 1);
    r += merged(c, r) + buf(v[0]) + regs(a, c) + tls();
    r += divide(r, c) + copy(&b).v[1];
    printf("%d\n", r);
    return 0;
}
