#include "builder.h"
#include "dwarf/lsda.h"

constexpr int START = 0x1000;
constexpr int SIZE = 0x40;
constexpr uint8_t OMIT = DW_EH_PE_omit;
constexpr uint8_t LEB = DW_EH_PE_uleb128;
constexpr uint8_t UDATA2 = DW_EH_PE_udata2;

static LsdaError read_lsda(Bytes bytes, LsdaCallSites *sites)
{
    const FrameSection section = {.bytes = bytes, .address_size = 8};
    const Ranges code = {&(Range){START, 0x3000}, 1, 1};
    const LsdaInput input = {&section, 0, range_from_size(START, SIZE), .code = &code};
    sites->count = 0;
    return lsda_read(&input, sites);
}

static void reads_sites_and_pads(void **state)
{
    (void)state;
    LsdaCallSites sites = {};
    const Bytes table =
        BYTES(OMIT, UDATA2, 18, LEB, 12, 1, 4, 0x20, 1, 5, 0, 0, 0, 8, 0x38, 0, 0, 1, 0, 0, 0);
    assert_null(read_lsda(table, &sites).error_message);
    assert_int_equal(sites.count, 2);
    assert_range(sites.items[0].code, START + 1, START + 5);
    assert_int_equal(sites.items[0].landing_pad, START + 0x20);
    assert_int_equal(sites.items[1].landing_pad, 0);

    assert_null(read_lsda(BYTES(UDATA2, 0, 0x20, OMIT, LEB, 4, 1, 4, 9, 0), &sites).error_message);
    assert_int_equal(sites.items[0].landing_pad, 0x2009);
    vec_free(&sites);
}

static void stops_at_the_header_of_the_next_section(void **state)
{
    (void)state;
    LsdaCallSites sites = {};
    Bytes table = BYTES(OMIT, OMIT, LEB, 12, 1, 4, 9, 0, OMIT, OMIT, LEB, 4, 1, 4, 9, 0);
    assert_null(read_lsda(table, &sites).error_message);
    assert_int_equal(sites.count, 1);
    table = BYTES(OMIT, OMIT, LEB, 12, 1, 4, 0x89, 0, 0, 0, 0, 0, OMIT, OMIT, LEB, 0);
    assert_null(read_lsda(table, &sites).error_message);
    assert_int_equal(sites.count, 1);
    /* A length that merely extends into an unrelated table is an error. */
    table = BYTES(OMIT, OMIT, LEB, 12, 1, 4, 9, 0, OMIT, OMIT, LEB, 0, 1, 4, 9, 0);
    assert_non_null(read_lsda(table, &sites).error_message);
    vec_free(&sites);
}

static void reports_each_error(void **state)
{
    (void)state;
    const struct {
        Bytes table;
        const char *expected_message;
    } cases[] = {
        {BYTES(OMIT, OMIT, 0x0e, 0), "encoding of the call-site table"},
        {BYTES(OMIT, 0x0e, 0, LEB, 0), "encoding of the type table"},
        {BYTES(OMIT, UDATA2, 9, LEB, 0), "type table offset is past"},
        {BYTES(OMIT, OMIT, LEB, 5, 1, 4, 9, 0), "extends past the end"},
        {BYTES(OMIT, OMIT, LEB, 3, 1, 4, 9, 0), " data"},
        {BYTES(OMIT, OMIT, LEB, 4, 1, SIZE, 9, 0), "is outside"},
        {BYTES(OMIT, OMIT, LEB, 4, 1, 4, SIZE + 1, 0), "landing pad outside"},
        {BYTES(UDATA2, 0, 0x40, OMIT, LEB, 4, 1, 4, 9, 0), "landing pad outside"},
        {BYTES(OMIT, OMIT, LEB, 8, 8, 4, 0, 0, 1, 4, 9, 0), "out of order"},
        {BYTES(OMIT, OMIT, LEB, 4, 1, 4, 9, 3, 0, 0), "action outside"},
        {BYTES(OMIT, OMIT, LEB, 4, 1, 4, 9, 1, 0, 1, 0, 0x7d), "cycle"},
        {BYTES(OMIT, OMIT, LEB, 4, 1, 4, 9, 1, 1, 0), "outside the type table"},
        {BYTES(OMIT, UDATA2, 10, LEB, 4, 1, 4, 9, 1, 3, 0, 0, 0), "outside the type table"},
    };
    LsdaCallSites sites = {};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *error_message = read_lsda(cases[i].table, &sites).error_message;
        if (!error_message || !strstr(error_message, cases[i].expected_message))
            fail_msg("case %zu: %s", i, error_message ? error_message : "no error");
    }
    vec_free(&sites);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sites_and_pads),
        cmocka_unit_test(stops_at_the_header_of_the_next_section),
        cmocka_unit_test(reports_each_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
