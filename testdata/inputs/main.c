#include "shapes.h"

__attribute__((noinline)) long measure(struct box *box)
{
    return box->highest.depth - box->lowest.depth;
}

int main(void)
{
    struct box box = {.label = "main"};
    return (int)victim(&box);
}
