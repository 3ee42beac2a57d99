/* Usage: compare-with-libdw FILE. For a valid file, our DIEs, ranges and rows must equal libdw's.
 */
#include "../testing.h"

#include "dwarf/debug_info.h"
#include "dwarf/ranges.h"
#include "dwarf/scan.h"

#include <elfutils/libdw.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    const char *path;
    Image *image;
    Budget budget;
    DebugInfo info;
    int descriptor;
    Dwarf *libdw;
} Readers;

static int open_readers(void **state)
{
    Readers *readers = *state;
    AUTO_FREE char *error = nullptr;
    readers->image = image_open(readers->path, &error);
    readers->descriptor = open(readers->path, O_RDONLY);
    readers->libdw = dwarf_begin(readers->descriptor, DWARF_C_READ);
    if (!readers->image || !readers->libdw)
        return -1;
    dwarf_file_init(&readers->info.file, readers->image, VARIANT_MAIN, nullptr, &readers->budget);
    debug_info_read(&readers->info, 1);
    return 0;
}

static int close_readers(void **state)
{
    Readers *readers = *state;
    debug_info_deinit(&readers->info);
    image_close(readers->image);
    dwarf_end(readers->libdw);
    return close(readers->descriptor);
}

static void compare_ranges(DieRef ref, const Die *actual, Dwarf_Die *expected)
{
    Ranges ranges = {};
    ParseErrors errors = {};
    const CodeAttributes code = die_get_code_attributes(actual);
    assert_true(ranges_read(ref.unit, ref.offset, &code, &ranges, &errors));
    Dwarf_Addr base, start, end;
    ptrdiff_t position = 0;
    vec_each (range, &ranges) {
        position = dwarf_ranges(expected, position, &base, &start, &end);
        assert_true(position > 0 && range_equals(*range, (Range){start, end}));
    }
    assert_int_equal(dwarf_ranges(expected, position, &base, &start, &end), 0);
    vec_free(&ranges);
}

/* Walks libdw's tree while `next` steps through the DIEs that our scan found. */
static void compare_tree(const DwarfUnit *unit, const Bitmap *dies, uint64_t *next,
                         Dwarf_Die expected)
{
    do {
        const DieRef ref = {unit, unit->header.offset + *next};
        *next = bitmap_find_next(dies, *next + 1);
        Die actual;
        assert_int_equal(ref.offset, dwarf_dieoffset(&expected));
        assert_true(die_read(ref, &actual));
        assert_int_equal(actual.abbrev->tag, dwarf_tag(&expected));
        if (die_has_slot(&actual, SLOT_NAME))
            assert_string_equal(dwarf_unit_get_string(unit, actual.values[SLOT_NAME]),
                                dwarf_diename(&expected));
        compare_ranges(ref, &actual, &expected);
        Dwarf_Die child;
        if (dwarf_child(&expected, &child) == 0)
            compare_tree(unit, dies, next, child);
    } while (dwarf_siblingof(&expected, &expected) == 0);
}

static void dies_and_ranges_are_equal(void **state)
{
    Readers *readers = *state;
    DieScan scan = {};
    Dwarf_CU *libdw_unit = nullptr;
    Dwarf_Die root;
    assert_true(readers->info.units.count > 0);
    vec_each (unit, &readers->info.units) {
        ParseErrors errors = {};
        assert_true(die_scan_unit(&scan, unit, (ScopeBatchCallback){}, &errors) &&
                    errors.list.count == 0);
        assert_int_equal(dwarf_get_units(readers->libdw, libdw_unit, &libdw_unit, nullptr, nullptr,
                                         &root, nullptr),
                         0);
        uint64_t next = bitmap_find_next(&scan.dies, 0);
        compare_tree(unit, &scan.dies, &next, root);
        assert_true(next >= scan.dies.size);
    }
    assert_int_equal(
        dwarf_get_units(readers->libdw, libdw_unit, &libdw_unit, nullptr, nullptr, &root, nullptr),
        1);
    die_scan_deinit(&scan);
}

/* libdw sorts the rows, so they are compared by a sum that does not depend on their order. */
static uint64_t hash_row(uint64_t address, int line, const char *path, bool is_prologue_end)
{
    uint64_t digest = (address * 1000003 + (uint64_t)line) * 2 + is_prologue_end;
    const char *slash = strrchr(path, '/');
    for (const char *name = slash ? slash + 1 : path; *name; name++)
        digest = digest * 131 + (uint8_t)*name;
    return digest * (digest | 1);
}

static uint64_t hash_actual_rows(const LineHeader *header)
{
    LineProgram program;
    LineSequence sequence = {};
    LineFiles files = {};
    uint64_t digest = 0;
    line_header_read_files(header, &files);
    line_program_init(&program, header);
    while (line_program_next_sequence(&program, &sequence)) {
        vec_each (row, &sequence.rows)
            digest += hash_row(row->address, row->line, files.items[row->file].name,
                               row->is_prologue_end);
    }
    vec_free(&sequence.rows);
    vec_free(&files);
    return digest;
}

static uint64_t hash_libdw_rows(Dwarf_Lines *lines, size_t count)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        int line;
        bool is_prologue_end;
        dwarf_lineaddr(row, &address);
        dwarf_lineno(row, &line);
        dwarf_lineprologueend(row, &is_prologue_end);
        digest += hash_row(address, line, dwarf_linesrc(row, nullptr, nullptr), is_prologue_end);
    }
    return digest;
}

static void rows_are_equal(void **state)
{
    Readers *readers = *state;
    size_t total_row_count = 0;
    vec_each (header, &readers->info.line_headers) {
        Dwarf_Die root;
        Dwarf_Lines *lines;
        size_t count;
        assert_non_null(dwarf_offdie(readers->libdw, header->unit->header.root, &root));
        assert_int_equal(dwarf_getsrclines(&root, &lines, &count), 0);
        assert_int_equal(hash_actual_rows(header), hash_libdw_rows(lines, count));
        total_row_count += count;
    }
    assert_true(total_row_count > 0);
}

static void compare_scopes(const DieScan *fast, const DieScan *generic)
{
    assert_int_equal(fast->scopes.count, generic->scopes.count);
    for (size_t i = 0; i < fast->scopes.count; i++) {
        const Scope *a = &fast->scopes.items[i], *b = &generic->scopes.items[i];
        assert_true(a->die == b->die && a->end == b->end && a->parent == b->parent &&
                    a->range_count == b->range_count && a->is_readable == b->is_readable &&
                    a->has_name == b->has_name && a->is_tail_call == b->is_tail_call &&
                    a->call_file == b->call_file && a->call_line == b->call_line &&
                    a->origin_kind == b->origin_kind && a->origin == b->origin);
    }
    assert_int_equal(fast->ranges.count, generic->ranges.count);
    for (size_t i = 0; i < fast->ranges.count; i++)
        assert_true(range_equals(fast->ranges.items[i], generic->ranges.items[i]));
}

static void compare_variables(const DieScan *fast, const DieScan *generic)
{
    assert_int_equal(fast->variables.count, generic->variables.count);
    for (size_t i = 0; i < fast->variables.count; i++) {
        const Variable *a = &fast->variables.items[i], *b = &generic->variables.items[i];
        assert_true(a->unit_offset == b->unit_offset && a->scope == b->scope &&
                    a->location_count == b->location_count && a->is_parameter == b->is_parameter &&
                    a->is_constant == b->is_constant &&
                    a->has_location_list == b->has_location_list);
    }
    assert_int_equal(fast->locations.count, generic->locations.count);
    for (size_t i = 0; i < fast->locations.count; i++) {
        const VariableLocation *a = &fast->locations.items[i], *b = &generic->locations.items[i];
        assert_true(range_equals(a->code, b->code) && a->expression.data == b->expression.data &&
                    a->expression.size == b->expression.size);
    }
}

/* die_scan_subtree uses only the generic reader. */
static void fast_path_matches_generic_scan(void **state)
{
    const Readers *readers = *state;
    DieScan fast = {}, generic = {};
    vec_each (unit, &readers->info.units) {
        ParseErrors errors = {};
        assert_true(die_scan_unit(&fast, unit, (ScopeBatchCallback){}, &errors));
        die_scan_subtree(&generic, (DieRef){unit, unit->header.root});
        compare_scopes(&fast, &generic);
        compare_variables(&fast, &generic);
        parse_errors_deinit(&errors);
    }
    die_scan_deinit(&fast);
    die_scan_deinit(&generic);
}

int main(int argc, char **argv)
{
    Readers readers = {.path = argc == 2 ? argv[1] : "", .budget.remaining = BUDGET_BASE};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(dies_and_ranges_are_equal, &readers),
        cmocka_unit_test_prestate(fast_path_matches_generic_scan, &readers),
        cmocka_unit_test_prestate(rows_are_equal, &readers),
    };
    void *state = &readers;
    if (open_readers(&state) != 0)
        return 1;
    const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    return close_readers(&state) != 0 || failures != 0;
}
