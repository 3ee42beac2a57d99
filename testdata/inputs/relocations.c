/* Needs no library, and makes a compiler emit the relocations that a healthy object has. */
extern long outside(long);
extern void give_up(void) __attribute__((noreturn));
extern long shared_total;
static long counter;
__thread long per_thread;

static inline long twice(long n)
{
    return outside(n) + outside(n + counter);
}

__attribute__((noinline)) long choose(long n)
{
    switch (n) {
    case 0:
        return outside(11) + 1;
    case 1:
        return twice(n) * 3;
    case 2:
        counter += outside(13);
        break;
    case 3:
        shared_total = outside(17);
        break;
    case 4:
        give_up();
    case 5:
        return outside(per_thread++) - 5;
    case 6:
        return outside(19) ^ 7;
    }
    return counter;
}

long loop(long n, long (*step)(long))
{
    long total = 0;
    for (long i = 0; i < n; i++)
        total += step(i) + choose(total);
    return outside(total);
}

#ifdef LOSE_LINE
long lost(long n)
{
#line 0
    return outside(n) + 1;
#line 54
}
#endif
