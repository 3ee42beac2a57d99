/* The README's example of --fix: a null operand crashes in GMP's assembly, which has no CFI. */
#include <gmp.h>

static void multiply(const mp_limb_t *factor)
{
    mp_limb_t other[8] = {1}, product[16];
    mpn_mul_n(product, factor, other, 8);
}

int main(void)
{
    multiply(nullptr);
}
