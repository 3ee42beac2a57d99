/* Human-readable number formatting. */
#pragma once

#include <stdint.h>

/* A number with thousands separators, such as "2,113". */
typedef struct {
    char text[28];
} FormattedNumber;
FormattedNumber format_thousands(uint64_t number);
/* Such as "18 bytes" or "1.2 MiB". */
FormattedNumber format_byte_size(uint64_t size);
