// Exercises the kinds of frame that compilers build. The names of its functions start with t_.
#define TEST extern "C" __attribute__((noinline))

volatile long sink;
volatile int sizes[] = {3, 40, 700};

TEST void t_use(void *pointer) { sink += (long)pointer & 1; }
TEST long t_leaf(long a, long b) { return a * b + sink; }
TEST long t_tail(long a) { return a > 2 ? t_leaf(a, a + 1) : a; }
TEST long t_recurse(long n) { return n < 2 ? sink : t_recurse(n - 1) * 3 + t_recurse(n - 2); }

TEST long t_shrink_wrapped(long a)
{
    if (__builtin_expect(a < 3, 1))
        return a;
    long b = t_leaf(a, 2), c = t_leaf(b, a);
    return t_leaf(b, c) + a + b + c;
}

TEST double t_many_registers(long a, double x)
{
    long b = t_leaf(a, 1), c = t_leaf(b, 2), d = t_leaf(c, 3), e = t_leaf(d, 4), f = t_leaf(e, 5);
    return x * t_leaf(f, 6) + a + b + c + d + e + f;
}

TEST void t_alloca(int count)
{
    for (int i = 0; i < count; i++)
        t_use(__builtin_alloca(sizes[i]));
}

TEST void t_variable_array(int count)
{
    for (int i = 0; i < count; i++) {
        char array[sizes[i]];
        t_use(array);
    }
}

TEST void t_realigned(int size)
{
    alignas(128) char aligned[128];
    t_use(aligned);
    if (size)
        t_use(__builtin_alloca(size));
}

TEST void t_large()
{
    char large[400000];
    t_use(large);
}

TEST long t_switch(int which, long a)
{
    switch (which) {
    case 0: return t_leaf(a, 1) + 1;
    case 1: return t_tail(a);
    case 2: a += t_leaf(a, 2); [[fallthrough]];
    case 3: return a * sink;
    case 4: t_large(); return a;
    case 5: return t_recurse(3) - a;
    case 6: t_use(&a); return a;
    case 7: return sink - 7;
    case 8: return t_leaf(8, a) ^ a;
    case 9: return sink << 9;
    case 10: return t_leaf(a, a) * 10;
    case 11: return t_tail(11) + a;
    default: return -1;
    }
}

#if __cpp_exceptions
struct Guard {
    long value;
    ~Guard() { t_use(&value); }
};

TEST long t_throw(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
    if (a)
        throw a + b + c + d + e + f + g + h + i + j;
    return j;
}

TEST long t_clean_up(long a)
{
    Guard guard{a};
    return t_throw(a, sink, sink, sink, sink, sink, sink, sink, sink, sink) + a;
}

TEST long t_catch(long a)
{
    long kept = t_leaf(a, 3);
    try {
        try {
            kept += t_clean_up(a);
        } catch (long) {
            kept += t_throw(0, sink, sink, sink, sink, sink, sink, sink, sink, sink);
            throw;
        }
    } catch (long thrown) {
        kept += thrown;
    }
    return t_leaf(kept, a);
}
#endif

int main()
{
    for (int i = 0; i < 13; i++)
        sink = t_switch(i, sizes[0]) & 7;
    for (int i = 0; i < 2; i++) {
        sink = t_shrink_wrapped(sizes[0] * i) & 7;
#if __cpp_exceptions
        sink = t_catch(sizes[0] * i) & 7;
#endif
        t_realigned(sizes[1] * i);
    }
    sink = (long)t_many_registers(sizes[0], 0.5);
    t_alloca(sizes[0]);
    t_variable_array(sizes[0]);
}
