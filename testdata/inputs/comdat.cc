// Templates and inline functions go into COMDAT groups, and their types into type units.
struct Guard {
    Guard();
    ~Guard();
};

void risky(int);

template <typename T> struct Holder {
    T value;
    __attribute__((noinline)) T get()
    {
        Guard guard;
        risky(static_cast<int>(value));
        return value;
    }
};

long use(Holder<int> &a, Holder<long> &b)
{
    try {
        return a.get() + b.get();
    } catch (int code) {
        return code;
    }
}
