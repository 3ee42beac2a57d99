void victim(void);

__attribute__((noinline)) void boom(void)
{
    __asm__ volatile("");
}

int main(void)
{
    victim();
    return 0;
}
