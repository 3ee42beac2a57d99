/* Crashes two calls deep in a library's callback. */
void victim(void);

static inline __attribute__((always_inline)) void write_pointer(volatile int *pointer)
{
    *pointer = 1;
}

__attribute__((noinline)) void boom(void)
{
    write_pointer((int *)0x18);
}

int main(void)
{
    victim();
    return 0;
}
