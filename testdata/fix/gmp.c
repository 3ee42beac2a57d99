/* Multiplication, division, modular exponentiation, GCD, square root and radix conversion. */
#include "workload.h"
#include <gmp.h>
#include <string.h>

uint64_t run_workload(const char *)
{
    mpz_t a, b, c, d;
    mpz_inits(a, b, c, d, nullptr);
    mpz_ui_pow_ui(a, 3, 2000);
    mpz_fac_ui(b, 300);
    mpz_add_ui(b, b, 1);
    mpz_mul(c, a, b);
    mpz_sqrt(c, c);
    mpz_tdiv_qr(c, d, c, b);
    mpz_powm_ui(d, d, 65537, b);
    mpz_gcd(a, a, d);
    mpz_addmul_ui(d, a, mpz_popcount(c) + mpz_fdiv_ui(c, 1000003));
    const char *digits = mpz_get_str(nullptr, 10, d);
    return update_checksum(0, digits, strlen(digits));
}
