/* Crashes two calls deep. Freestanding, for architectures whose C library is not installed. */
volatile int *volatile target;

__attribute__((noinline)) int boom(void)
{
    return *target + 1;
}

__attribute__((noinline)) int outer(void)
{
    return boom() * 3;
}

void _start(void)
{
    for (;;)
        target += outer();
}
