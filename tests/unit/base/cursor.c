#include "../testing.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "base/unchecked_cursor.h"

static size_t encode_leb(uint8_t *out, uint64_t value, bool is_signed)
{
    for (size_t size = 0;; size++) {
        const uint8_t byte = value & 0x7f;
        value = is_signed ? (uint64_t)((int64_t)value >> 7) : value >> 7;
        const bool is_last = value == (is_signed && byte & 0x40 ? UINT64_MAX : 0);
        out[size] = is_last ? byte : byte | 0x80;
        if (is_last)
            return size + 1;
    }
}

static void leb_round_trips_and_fails_when_truncated(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int iteration = 0; iteration < 5000; iteration++) {
        const bool is_signed = iteration % 2;
        const uint64_t bits = generate_random_below(&seed, 1ULL << 32) << 32 |
                              generate_random_below(&seed, 1ULL << 32);
        const uint64_t value = (uint64_t)((int64_t)bits >> generate_random_below(&seed, 64));
        uint8_t bytes[10] = {0xff, 0x80, 0x7f, 0xff};
        const size_t size = encode_leb(bytes, value, is_signed);

        Cursor complete = cursor_create((Bytes){bytes, size}, 0, false);
        assert_int_equal(cursor_read_leb(&complete, is_signed), value);
        assert_true(cursor_is_done(&complete) && !complete.error);

        Cursor padded = cursor_create((Bytes){bytes, sizeof bytes}, 0, false);
        assert_int_equal(
            is_signed ? (uint64_t)cursor_read_sleb(&padded) : cursor_read_uleb(&padded), value);
        assert_int_equal(cursor_get_offset(&padded), size);

        Cursor truncated = cursor_create((Bytes){bytes, size - 1}, 0, false);
        assert_int_equal(cursor_read_leb(&truncated, is_signed), 0);
        assert_non_null(truncated.error);
    }
}

static void integers_use_the_byte_order(void **state)
{
    (void)state;
    const Bytes bytes = {(const uint8_t *)"\x81\x02\x03\x04\x05\x06\x07\x08", 8};
    for (unsigned size = 1; size <= 8; size++) {
        Cursor little = cursor_create(bytes, 0, false), big = cursor_create(bytes, 0, true),
               sign = big;
        assert_int_equal(cursor_read_uint(&little, size),
                         0x0807060504030281U << (64 - size * 8) >> (64 - size * 8));
        assert_int_equal(cursor_read_uint(&big, size), 0x8102030405060708U >> (64 - size * 8));
        assert_true(cursor_read_int(&sign, size) < 0);
    }
}

static void read_random_value(Cursor *cursor, uint64_t *seed)
{
    const uint64_t size =
        generate_random_below(seed, 8) ? generate_random_below(seed, 12) : UINT64_MAX - 3;
    switch (generate_random_below(seed, 5)) {
    case 0:
        cursor_read_uint(cursor, (unsigned)size);
        break;
    case 1:
        cursor_read_sleb(cursor);
        break;
    case 2:
        assert_true(strlen(cursor_read_string(cursor)) < cursor_get_end_offset(cursor) + 1);
        break;
    case 3:
        cursor_peek_uint(cursor, (uint8_t)size, 4);
        break;
    default:
        assert_true(cursor_read_slice(cursor, size).end <= cursor->end);
    }
}

/* The bytes are on the heap, so that AddressSanitizer detects an out-of-bounds read. */
static void reads_stay_in_bounds_and_errors_are_sticky(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int iteration = 0; iteration < 2000; iteration++) {
        const size_t size = generate_random_below(&seed, 40);
        AUTO_FREE uint8_t *bytes = mem_alloc(size, 1);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)generate_random_below(&seed, 256);
        Cursor cursor =
            cursor_create((Bytes){bytes, size}, generate_random_below(&seed, 8), iteration % 2);
        while (!cursor.error) {
            const uint64_t before = cursor_get_offset(&cursor);
            read_random_value(&cursor, &seed);
            assert_in_range(cursor_get_offset(&cursor), before, size);
        }
        const Cursor failed = cursor;
        read_random_value(&cursor, &seed);
        assert_int_equal(cursor_read_u8(&cursor), 0);
        assert_ptr_equal(cursor.error, failed.error);
        assert_int_equal(cursor.error_offset, failed.error_offset);
    }
}

static void unchecked_reads_stay_in_bounds(void **state)
{
    (void)state;
    for (size_t size = UNCHECKED_READABLE_BYTES - 2; size < UNCHECKED_READABLE_BYTES + 9; size++) {
        AUTO_FREE uint8_t *bytes = mem_alloc(size, 1);
        const Cursor cursor = cursor_create((Bytes){bytes, size}, 0, false);
        RecordIterator iterator = record_iterator_create(&cursor, UINT64_MAX);
        for (UncheckedCursor record; record_iterator_next(&iterator, &record);) {
            memset(bytes, 0x80, size);
            assert_int_equal(unchecked_read_short_uleb(&record), UINT64_MAX);
            const UncheckedCursor after_code = record;
            bytes[record_iterator_get_record_offset(&iterator, record) + UNCHECKED_MAX_STRING_SIZE -
                  1] = 0;
            assert_true(unchecked_skip_string(&record));
            const Bytes furthest = unchecked_peek_bytes(record, UINT8_MAX, UINT8_MAX);
            assert_true(furthest.data + furthest.size <= bytes + size);
            record_iterator_advance(&iterator, after_code, 0);
        }
        assert_true(record_iterator_get_offset(&iterator) + UNCHECKED_READABLE_BYTES >= size);
    }
}

static void unchecked_cursor_skips_strings_up_to_the_limit(void **state)
{
    (void)state;
    static const uint8_t fillers[] = {0x01, 'a', 0x80, 0x81, 0xff};
    uint8_t bytes[UNCHECKED_READABLE_BYTES];
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        for (size_t length = 0; length <= UNCHECKED_MAX_STRING_SIZE; length++) {
            memset(bytes, fillers[i], sizeof bytes);
            bytes[length] = bytes[length + 2] = 0;
            UncheckedCursor record = {bytes};
            const bool fits = length < UNCHECKED_MAX_STRING_SIZE;
            assert_int_equal(unchecked_skip_string(&record), fits);
            assert_ptr_equal(record.position, fits ? bytes + length + 1 : bytes);
        }
    }
}

static void bytes_read_uint_matches_cursor(void **state)
{
    (void)state;
    static const uint8_t data[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    const Bytes bytes = {data, sizeof data};
    for (unsigned order = 0; order < 2; order++) {
        for (unsigned size = 1; size <= 8; size++) {
            for (uint64_t offset = UINT64_MAX - 8; offset != sizeof data + 2; offset++) {
                Cursor cursor = cursor_create(bytes, offset, order);
                const uint64_t expected = cursor_read_uint(&cursor, size);
                uint64_t value;
                assert_int_equal(bytes_read_uint(bytes, offset, size, order, &value),
                                 !cursor.error);
                assert_int_equal(value, expected);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leb_round_trips_and_fails_when_truncated),
        cmocka_unit_test(unchecked_reads_stay_in_bounds),
        cmocka_unit_test(unchecked_cursor_skips_strings_up_to_the_limit),
        cmocka_unit_test(bytes_read_uint_matches_cursor),
        cmocka_unit_test(integers_use_the_byte_order),
        cmocka_unit_test(reads_stay_in_bounds_and_errors_are_sticky),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
