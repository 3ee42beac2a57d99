/*
 * Property test: a scan with the two fast paths gives the same results as the generic reader alone.
 * This file compiles its own copy of scan.c, whose calls of the fast paths go to the wrappers
 * below. They either skip the call or count the bytes that it consumes.
 */
#include "../testing.h"

#include "../../../src/dwarf/scan/scanner.h"
#include "unit_generator.h"

#include <inttypes.h>
#include <stdlib.h>

typedef void FastPath(DieScanner *scanner, Cursor *position);

static bool are_fast_paths_enabled;
static uint64_t fixed_path_byte_count, code_path_byte_count;
static uint64_t current_seed;

/* Returns the number of bytes consumed. */
static uint64_t run_if_enabled(FastPath *fast_path, DieScanner *scanner, Cursor *position)
{
    const uint64_t start = cursor_get_offset(position);
    if (are_fast_paths_enabled)
        fast_path(scanner, position);
    return cursor_get_offset(position) - start;
}

static void intercept_fixed_dies(DieScanner *scanner, Cursor *position)
{
    fixed_path_byte_count += run_if_enabled(scanner_scan_fixed_dies, scanner, position);
}

static void intercept_code_dies(DieScanner *scanner, Cursor *position)
{
    code_path_byte_count += run_if_enabled(scanner_scan_code_dies, scanner, position);
}

/* The linker's --wrap option would have no effect with link-time optimization. */
#define scanner_scan_fixed_dies intercept_fixed_dies
#define scanner_scan_code_dies intercept_code_dies
#include "../../../src/dwarf/scan/scan.c" // NOLINT(bugprone-suspicious-include)

typedef struct {
    DieScan scan;
    ParseErrors errors;
    bool is_complete;
    uint64_t remaining_budget;
    VEC(DieScan) batches; /* each has only scopes, ranges, variables and locations */
} ScanResult;

static void copy_batch(void *context)
{
    ScanResult *result = context;
    DieScan batch = {};
    vec_each (scope, &result->scan.scopes)
        vec_push(&batch.scopes, *scope);
    vec_each (range, &result->scan.ranges)
        vec_push(&batch.ranges, *range);
    vec_each (variable, &result->scan.variables)
        vec_push(&batch.variables, *variable);
    vec_each (location, &result->scan.locations)
        vec_push(&batch.locations, *location);
    vec_push(&result->batches, batch);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_errors(const void *left, const void *right)
{
    const ParseError *a = left, *b = right;
    return COMPARE(a->position.offset, b->position.offset)
               ?: strcmp(a->message, b->message)
               ?: COMPARE(a->code.start, b->code.start);
}

static int compare_references(const void *left, const void *right)
{
    const Reference *a = left, *b = right;
    return COMPARE(a->source, b->source)
               ?: COMPARE(a->target, b->target)
               ?: COMPARE(a->class.kind, b->class.kind)
               ?: COMPARE(a->class.targets, b->class.targets);
}

/*
 * Sorts the errors and references, whose order is unspecified: the fast paths delay the check of a
 * batch of references, and queue a DIE's own reference before those of its location list.
 */
static void scan_unit(ScanResult *result, const DwarfUnit *unit, bool use_fast_paths)
{
    are_fast_paths_enabled = use_fast_paths;
    unit->file->budget->remaining = BUDGET_BASE;
    result->is_complete = die_scan_unit(&result->scan, unit,
                                        (ScopeBatchCallback){copy_batch, result}, &result->errors);
    result->remaining_budget = (uint64_t)unit->file->budget->remaining;
    copy_batch(result);
    if (result->errors.list.count > 0)
        qsort(result->errors.list.items, result->errors.list.count, sizeof(ParseError),
              compare_errors);
    if (result->scan.references.count > 0)
        qsort(result->scan.references.items, result->scan.references.count, sizeof(Reference),
              compare_references);
}

static void scan_result_deinit(ScanResult *result)
{
    vec_each (batch, &result->batches)
        die_scan_deinit(batch);
    vec_free(&result->batches);
    die_scan_deinit(&result->scan);
    parse_errors_deinit(&result->errors);
}

static void assert_field_equal(const char *field, uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        fail_msg("seed %" PRIu64 ": %s is 0x%" PRIx64 " with the fast paths, but 0x%" PRIx64
                 " without them",
                 current_seed, field, actual, expected);
}

/* Compares a member of the local variables `actual` and `expected`. */
#define ASSERT_SAME(member)                                                                        \
    assert_field_equal(#member, (uint64_t)actual->member, (uint64_t)expected->member)

static void assert_scopes_equal(const DieScan *actual, const DieScan *expected)
{
    ASSERT_SAME(scopes.count);
    for (size_t i = 0; i < expected->scopes.count; i++) {
        ASSERT_SAME(scopes.items[i].die);
        ASSERT_SAME(scopes.items[i].end);
        ASSERT_SAME(scopes.items[i].parent);
        ASSERT_SAME(scopes.items[i].first_range);
        ASSERT_SAME(scopes.items[i].range_count);
        ASSERT_SAME(scopes.items[i].tag);
        ASSERT_SAME(scopes.items[i].is_readable);
        ASSERT_SAME(scopes.items[i].has_name);
        ASSERT_SAME(scopes.items[i].has_call_file);
        ASSERT_SAME(scopes.items[i].is_tail_call);
        ASSERT_SAME(scopes.items[i].is_in_function);
        ASSERT_SAME(scopes.items[i].origin_kind);
        ASSERT_SAME(scopes.items[i].frame_base);
        ASSERT_SAME(scopes.items[i].call_file);
        ASSERT_SAME(scopes.items[i].call_line);
        ASSERT_SAME(scopes.items[i].origin);
    }
    ASSERT_SAME(ranges.count);
    for (size_t i = 0; i < expected->ranges.count; i++) {
        ASSERT_SAME(ranges.items[i].start);
        ASSERT_SAME(ranges.items[i].end);
    }
}

static void assert_variables_equal(const DieScan *actual, const DieScan *expected)
{
    ASSERT_SAME(variables.count);
    for (size_t i = 0; i < expected->variables.count; i++) {
        ASSERT_SAME(variables.items[i].unit_offset);
        ASSERT_SAME(variables.items[i].scope);
        ASSERT_SAME(variables.items[i].first_location);
        ASSERT_SAME(variables.items[i].location_count);
        ASSERT_SAME(variables.items[i].is_parameter);
        ASSERT_SAME(variables.items[i].is_constant);
        ASSERT_SAME(variables.items[i].has_location_list);
    }
    ASSERT_SAME(locations.count);
    for (size_t i = 0; i < expected->locations.count; i++) {
        ASSERT_SAME(locations.items[i].code.start);
        ASSERT_SAME(locations.items[i].code.end);
        ASSERT_SAME(locations.items[i].expression.data);
        ASSERT_SAME(locations.items[i].expression.size);
        ASSERT_SAME(locations.items[i].is_default);
    }
}

static void assert_references_equal(const DieScan *actual, const DieScan *expected)
{
    ASSERT_SAME(references.count);
    for (size_t i = 0; i < expected->references.count; i++) {
        ASSERT_SAME(references.items[i].target);
        ASSERT_SAME(references.items[i].source);
        ASSERT_SAME(references.items[i].class.kind);
        ASSERT_SAME(references.items[i].class.targets);
        ASSERT_SAME(references.items[i].class.is_link);
    }
}

static void assert_errors_equal(const ParseErrors *actual, const ParseErrors *expected)
{
    ASSERT_SAME(list.count);
    for (size_t i = 0; i < expected->list.count; i++) {
        const ParseError *a = &actual->list.items[i], *b = &expected->list.items[i];
        if (strcmp(a->message, b->message) != 0)
            fail_msg("seed %" PRIu64
                     ": the error is \"%s\" with the fast paths, but \"%s\" without them",
                     current_seed, a->message, b->message);
        ASSERT_SAME(list.items[i].kind);
        ASSERT_SAME(list.items[i].position.section);
        ASSERT_SAME(list.items[i].position.offset);
        ASSERT_SAME(list.items[i].code.start);
        ASSERT_SAME(list.items[i].code.end);
    }
    ASSERT_SAME(excused.count);
    for (size_t i = 0; i < expected->excused.count; i++) {
        ASSERT_SAME(excused.items[i].kind);
        ASSERT_SAME(excused.items[i].first.start);
        ASSERT_SAME(excused.items[i].count);
    }
    for (ParseErrorKind kind = 0; kind < PARSE_ERROR_KIND_COUNT; kind++)
        ASSERT_SAME(reserved_counts[kind]);
}

static void assert_results_equal(const ScanResult *actual, const ScanResult *expected,
                                 size_t unit_size)
{
    ASSERT_SAME(is_complete);
    assert_errors_equal(&actual->errors, &expected->errors);
    assert_references_equal(&actual->scan, &expected->scan);
    ASSERT_SAME(batches.count);
    for (size_t i = 0; i < expected->batches.count; i++) {
        assert_scopes_equal(&actual->batches.items[i], &expected->batches.items[i]);
        assert_variables_equal(&actual->batches.items[i], &expected->batches.items[i]);
    }
    for (size_t i = 0; i < unit_size; i++)
        ASSERT_SAME(scan.die_flags.items[i]);
    ASSERT_SAME(scan.dies.size);
    for (size_t i = 0; i * 64 < expected->scan.dies.size; i++)
        ASSERT_SAME(scan.dies.words[i]);
    /* An aborted scan has charged for as many reference batches as it has checked. */
    if (expected->is_complete)
        ASSERT_SAME(remaining_budget);
}

typedef struct {
    uint64_t first_seed;
    unsigned unit_count;
    size_t unit_size;
    unsigned invalid_per_mille;
    unsigned info_mutation_count, abbrev_mutation_count; /* in bytes for each unit */
} TestParameters;

typedef struct {
    unsigned scanned_count, complete_count; /* of units */
    size_t batch_count;
    size_t error_counts[PARSE_ERROR_KIND_COUNT];
    size_t error_count;
} TestTotals;

/* Changes `count` random bytes of `section`, at or after the offset `start`. */
static void mutate_bytes(UnitGenerator *generator, DebugSectionId section, size_t start,
                         unsigned count)
{
    auto bytes = &generator->builder.sections[section];
    for (unsigned i = 0; i < count; i++) {
        uint8_t *byte = &bytes->items[start + generate_below(generator, bytes->count - start)];
        *byte ^= (uint8_t)(generate_below(generator, 2) ? 1U << generate_below(generator, 8)
                                                        : generate_below(generator, 256));
    }
}

static void compare_scans(const DwarfUnit *unit, TestTotals *totals)
{
    ScanResult actual = {}, expected = {};
    scan_unit(&actual, unit, true);
    scan_unit(&expected, unit, false);
    assert_results_equal(&actual, &expected, (size_t)(unit->header.end - unit->header.offset));
    totals->scanned_count++;
    totals->complete_count += expected.is_complete;
    totals->batch_count += expected.batches.count;
    totals->error_count += expected.errors.list.count;
    vec_each (error, &expected.errors.list)
        totals->error_counts[error->kind]++;
    scan_result_deinit(&actual);
    scan_result_deinit(&expected);
}

/* Also asserts that each fast path consumes at least 2% of the bytes, aborted scans included. */
static TestTotals compare_random_units(uint16_t version, TestParameters parameters)
{
    TestTotals totals = {};
    fixed_path_byte_count = code_path_byte_count = 0;
    for (unsigned i = 0; i < parameters.unit_count; i++) {
        current_seed = parameters.first_seed + 2 * i + (version == 5);
        UnitGenerator generator = {.random_state = current_seed,
                                   .invalid_per_mille = parameters.invalid_per_mille};
        generate_sections(&generator, version, parameters.unit_size);
        mutate_bytes(&generator, DEBUG_INFO, generator.unit_start, parameters.info_mutation_count);
        mutate_bytes(&generator, DEBUG_ABBREV, 0, parameters.abbrev_mutation_count);
        const DebugInfo *info = builder_read(&generator.builder);
        generator.builder.info.file.string_limit = STRING_SECTION_SIZE;
        if (info->units.count >= 2 && info->units.items[1].has_root)
            compare_scans(&info->units.items[1], &totals);
        unit_generator_deinit(&generator);
    }
    const uint64_t min_byte_count = totals.scanned_count * parameters.unit_size / 50;
    assert_true(totals.scanned_count >= parameters.unit_count / 4);
    assert_true(fixed_path_byte_count >= min_byte_count);
    assert_true(code_path_byte_count >= min_byte_count);
    return totals;
}

static void valid_units_give_equal_results(void **state)
{
    (void)state;
    for (uint16_t version = 4; version <= 5; version++) {
        const TestTotals totals = compare_random_units(
            version, (TestParameters){.first_seed = 0, .unit_count = 50, .unit_size = 4096});
        assert_int_equal(totals.complete_count, 50);
        assert_int_equal(totals.error_count, 0);
    }
}

static void invalid_values_give_equal_results(void **state)
{
    (void)state;
    for (uint16_t version = 4; version <= 5; version++) {
        const TestTotals totals =
            compare_random_units(version, (TestParameters){.first_seed = 1'000'000,
                                                           .unit_count = 200,
                                                           .unit_size = 4096,
                                                           .invalid_per_mille = 30});
        assert_int_equal(totals.complete_count, 200);
        assert_true(totals.error_counts[PARSE_ERROR_REFERENCE] > 0);
        assert_true(totals.error_counts[PARSE_ERROR_OFFSET] > 0);
        assert_true(totals.error_counts[PARSE_ERROR_FILE_INDEX] > 0);
        assert_true(totals.error_counts[PARSE_ERROR_LOCATION] > 0);
    }
}

static void corrupt_dies_give_equal_results(void **state)
{
    (void)state;
    for (uint16_t version = 4; version <= 5; version++) {
        const TestTotals totals =
            compare_random_units(version, (TestParameters){.first_seed = 2'000'000,
                                                           .unit_count = 200,
                                                           .unit_size = 4096,
                                                           .info_mutation_count = 2});
        assert_true(totals.complete_count > 0 && totals.complete_count < totals.scanned_count);
    }
}

static void corrupt_abbreviations_give_equal_results(void **state)
{
    (void)state;
    for (uint16_t version = 4; version <= 5; version++) {
        const TestTotals totals =
            compare_random_units(version, (TestParameters){.first_seed = 3'000'000,
                                                           .unit_count = 200,
                                                           .unit_size = 4096,
                                                           .abbrev_mutation_count = 1});
        assert_true(totals.error_counts[PARSE_ERROR_ATTRIBUTE] > 0);
    }
}

/* These units have several batches of scopes and of references. */
static void large_units_give_equal_results(void **state)
{
    (void)state;
    for (uint16_t version = 4; version <= 5; version++) {
        const TestTotals totals =
            compare_random_units(version, (TestParameters){.first_seed = 4'000'000,
                                                           .unit_count = 1,
                                                           .unit_size = 1 << 20,
                                                           .invalid_per_mille = 2});
        assert_true(totals.complete_count == 1 && totals.batch_count > 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_units_give_equal_results),
        cmocka_unit_test(invalid_values_give_equal_results),
        cmocka_unit_test(corrupt_dies_give_equal_results),
        cmocka_unit_test(corrupt_abbreviations_give_equal_results),
        cmocka_unit_test(large_units_give_equal_results),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
