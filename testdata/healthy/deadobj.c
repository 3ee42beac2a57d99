#include "c.h"
extern volatile int g;
/* no -ffunction-sections: this whole .text is collected, the constructor stays */
void dead_1(void)
{
    R4(R4(R4(g += 3; sink(g); g ^= 9; sink(g);)))
}
void dead_2(void)
{
    R256(g += 5; sink(g);)
}
__attribute__((constructor)) static void keep(void)
{
    g = 1;
}
