/* Three kinds of frame, to be built without unwind tables. */
volatile int *volatile target;
volatile int size = 40;

__attribute__((noipa)) int leaf(volatile char *buffer)
{
    volatile int locals[50];
    locals[size] = *buffer;
    return *target + locals[size];
}

__attribute__((noipa)) int with_alloca(int count)
{
    return leaf(__builtin_alloca(count)) + 1;
}

__attribute__((noipa)) int with_saves(int a, int b, int c)
{
    return with_alloca(size) * a + b * c;
}

int main(void)
{
    return with_saves(size, size, size) + 1;
}
