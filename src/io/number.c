#include "io/number.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

FormattedNumber format_thousands(uint64_t number)
{
    char digits[21];
    const int digit_count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    FormattedNumber result = {{}};
    for (int i = 0, length = 0; i < digit_count; i++) {
        if (i > 0 && (digit_count - i) % 3 == 0)
            result.text[length++] = ',';
        result.text[length++] = digits[i];
    }
    return result;
}

FormattedNumber format_byte_size(uint64_t size)
{
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    FormattedNumber result;
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && size >> 10 * (unit + 2))
        unit++;
    if (size < 1024)
        snprintf(result.text, sizeof result.text, "%u byte%s", (unsigned)size,
                 size == 1 ? "" : "s");
    else
        snprintf(result.text, sizeof result.text, "%.1f %s",
                 (double)size / (double)(1ULL << 10 * (unit + 1)), units[unit]);
    return result;
}
