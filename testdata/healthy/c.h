#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct big {
    long v[40];
};
__attribute__((noreturn)) void die(const char *m);
__attribute__((cold)) void warn(const char *m);
int sw(int), same_a(int), same_b(int), merged(int, int), buf(const char *), regs(int *, int);
long long divide(long long, long long);
struct big copy(struct big *);
void sink(int);
int tls(void);
static inline int clamp(int x)
{
    if (x < 0) {
        warn("neg");
        return 0;
    }
    return x > 99 ? 99 : x;
}
#define R4(x) x x x x
#define R256(x) R4(R4(R4(R4(x))))
