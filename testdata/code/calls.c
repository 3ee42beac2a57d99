/* Calls of every kind: direct, through the PLT, indirect, after a jump table, and noreturn. */
int puts(const char *);
[[noreturn]] void abort(void);

#ifdef FAR
__attribute__((section(".far")))
#endif
__attribute__((weak, visibility("hidden"))) int local(int (*callback)(int), int number)
{
    return callback(number) + 1;
}

int (*volatile hook)(int);

int choose(int which)
{
    switch (which) {
    case 0: return puts("zero") + 1;
    case 1: return puts("one") * 3;
    case 2: return puts("two") - 7;
    case 3: return puts("three") ^ 9;
    case 4: return puts("four") | 64;
    case 5: return puts("five") << 2;
    case 6: return local(hook, which) + 2;
    case 7: return 77;
    case 8: return hook(8) * 5;
    case 9: return hook(9) - 1;
    default: abort();
    }
}

int main(int count, char **arguments)
{
    hook = choose;
    return choose(count) + !arguments;
}
