#include "c.h"
__thread int t;
int tls(void)
{
    return ++t;
}
__attribute__((noinline)) int same_b(int x)
{
    return x * x + 17;
}
int unused_b(int x)
{
    return clamp(x) + sw(x);
}
int merged(int a, int b)
{
    if (a > 3) {
        sink(b + 1);
    } else {
        sink(b * 3);
    }
    if (a == 77)
        die("x");
    if (b == 78)
        die("y");
    return clamp(a) + clamp(b);
}
int buf(const char *s)
{
    char b[64];
    snprintf(b, sizeof b, "%s", s);
    if (b[0] == 1)
        return puts(b);
    return strlen(b);
}
long long divide(long long a, long long b)
{
    return a / b;
}
struct big copy(struct big *p)
{
    return *p;
}
int regs(int *p, int n)
{
    int a = p[0], b = p[1], c = p[2], d = p[3], e = p[4], f = p[5], g = p[6], h = p[7];
    __atomic_fetch_add(p, 1, __ATOMIC_SEQ_CST);
    while (n--) {
        sink(a);
        a += b;
        b += c;
        c += d;
        d += e;
        e += f;
        f += g;
        g += h;
        h += a;
    }
    return a + b + c + d + e + f + g + h;
}
