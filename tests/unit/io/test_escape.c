#include "io/escape.h"

#include "../testing.h"

#include <jansson.h>
#include <string.h>

static void expect_escaped(EscapeMode mode, const char *text, const char *expected)
{
    AUTO_FREE char *actual = escape_string(mode, text);
    assert_string_equal(actual, expected);
}

static void escapes_only_invalid_utf8(void **state)
{
    (void)state;
    const char *valid = "\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80";
    expect_escaped(ESCAPE_TERMINAL, valid, valid);
    expect_escaped(ESCAPE_TERMINAL, "\xc0\x8a", "\\xc0\\x8a");          /* overlong */
    expect_escaped(ESCAPE_TERMINAL, "\xe0\x80\x8a", "\\xe0\\x80\\x8a"); /* overlong */
    expect_escaped(ESCAPE_TERMINAL, "\xed\xa0\x80", "\\xed\\xa0\\x80"); /* a surrogate */
    expect_escaped(ESCAPE_TERMINAL, "\xf4\x90\x80\x80",
                   "\\xf4\\x90\\x80\\x80");                    /* above U+10FFFF */
    expect_escaped(ESCAPE_TERMINAL, "\xe2\x82", "\\xe2\\x82"); /* truncated */
}

static void escapes_special_characters_of_each_format(void **state)
{
    (void)state;
    const char *text = "<\"%:,\\\n\xff";
    expect_escaped(ESCAPE_TERMINAL, text, "<\"%:,\\\\x0a\\xff");
    expect_escaped(ESCAPE_JSON, text, "<\\\"%:,\\\\\\u000a\\ufffd");
    expect_escaped(ESCAPE_XML, text, "&lt;&quot;%:,\\\\x0a\\xff");
    expect_escaped(ESCAPE_GITHUB_MESSAGE, text, "<\"%25:,\\\\x0a\\xff");
    expect_escaped(ESCAPE_GITHUB_PROPERTY, text, "<\"%25%3A%2C\\\\x0a\\xff");
    expect_escaped(ESCAPE_URI, text, "%3C%22%25%3A%2C%5C%0A%FF");
    expect_escaped(ESCAPE_XML, "\xef\xbf\xbf", "\\xef\\xbf\\xbf");
}

static void json_escaping_is_valid_and_round_trips_utf8(void **state)
{
    (void)state;
    static const char alphabet[] = "a\"\\#[\n\x1b\x7f\x80\x9b\xa0\xbf\xc2\xe0\xe2\xed\xf0\xf4\xff";
    uint64_t seed = 1;
    for (int iteration = 0; iteration < 5000; iteration++) {
        char text[8] = "";
        for (size_t i = generate_random_below(&seed, sizeof text); i-- > 0;)
            text[i] = alphabet[generate_random_below(&seed, sizeof alphabet - 1)];
        AUTO_FREE char *escaped_text = escape_string(ESCAPE_JSON, text);
        AUTO_FREE char *quoted = mem_printf("\"%s\"", escaped_text);
        json_auto_t *parsed = json_loads(quoted, JSON_DECODE_ANY, nullptr);
        json_auto_t *expected = json_string(text);
        assert_non_null(parsed);
        assert_int_equal(json_equal(parsed, expected), expected != nullptr);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_only_invalid_utf8),
        cmocka_unit_test(escapes_special_characters_of_each_format),
        cmocka_unit_test(json_escaping_is_valid_and_round_trips_utf8),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
