void boom(void);

#ifdef REBUILT
int added[4096] = {1};
#endif

void victim(void)
{
    boom();
    __asm__ volatile("");
}
