#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>
struct A {
    virtual ~A()
    {
    }
    virtual int f(int) = 0;
    int a = 1;
};
struct B {
    virtual ~B()
    {
    }
    virtual int g(int) = 0;
    int b = 2;
};
struct C : A, B {
    int f(int) override;
    int g(int) override;
    ~C();
};
struct V : virtual A {
    int f(int x) override
    {
        return x + a;
    }
};
struct Guard {
    const char *n;
    Guard(const char *s) : n(s)
    {
        puts(n);
    }
    ~Guard()
    {
        puts(n);
    }
};
template <class T> __attribute__((noinline)) T sum(const std::vector<T> &v)
{
    T s = 0;
    for (auto x : v)
        s += x;
    return s;
}
__attribute__((noinline)) inline int shared(int x)
{
    if (x < 0)
        throw std::runtime_error("neg");
    static Guard g("once");
    return x * 3;
}
int one(int), two(int), same1(int), same2(int);
B *make();
void quiet(int) noexcept;
