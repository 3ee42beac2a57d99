#include "c.h"
extern volatile int g;
static inline void step(int x)
{
    int y = g;
    if (y > x)
        sink(y);
    g = y + x;
}
/* dead, long, and full of inlined calls and blocks */
void dead_inl(int n)
{
    R256(step(n); {
        int k = g;
        if (k == n)
            warn("k");
        else
            sink(k);
    })
}
