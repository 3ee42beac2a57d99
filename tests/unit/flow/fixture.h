/* Test fixture: one function, built from the bytes and rows that a test gives, in a stub Program.
 */
#pragma once

#include "../testing.h"

#include "flow/undecided.h"

#include <elf.h>

/* Rows leave out the members that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

constexpr int CODE_START = 0x1000; /* address of the function under test */
constexpr int OTHER_FUNCTION = 0x1080;
constexpr int THIRD_FUNCTION = 0x1100;
constexpr int FUNCTION_COUNT = 3;
constexpr int JUMP_TABLE = 0x20000; /* address of Fixture.jump_table */

enum {
    RAX = 0,
    RBX = 3,
    RBP = 6,
    RSP = 7,
    RIP = 16
};
enum {
    X3 = 3,
    X19 = 19,
    X29 = 29,
    X30 = 30,
    XSP = 31
};

#define X86_64 arch_find(EM_X86_64, 8)
#define AARCH64 arch_find(EM_AARCH64, 8)

/* From offset `start` on, the CFA is `base` + `offset`. If calls push the return address, its rule
 * is added automatically. */
typedef struct {
    uint32_t start;
    Register base;
    int32_t offset;
    struct {
        Register reg;
        int32_t cfa_offset; /* 0 ends the list */
    } saves[2];
    bool ra_is_signed;
} RowSpec;

typedef struct {
    uint32_t offset;
    RowCheckResult check;
    ValueLocation declared, actual;
} RecordedError;

typedef struct {
    /* Inputs that a test may set before fixture_decode. */
    CodeSourceKind source_kind;
    bool other_is_fragment;   /* of the function under test, by its name */
    bool other_never_returns; /* by its declaration */
    uint64_t jump_table[4];
    uint64_t known_instruction_start; /* as from a line table */
    Symbols labels;
    CallingConvention convention;
    /* Inputs of fixture_analyze. */
    EntryKind entry;
    ExceptionEdges exception_edges;

    Function functions[FUNCTION_COUNT];
    Bytes function_code[FUNCTION_COUNT]; /* see fixture_set_callee */
    Region region;
    Program program;
    Disassembly disassembly;
    UnwindPlan plan;
    FrameAnalysis *analysis;
    TableCheck *check;
    VEC(RecordedError) errors; /* of the last run, sorted by offset */
} Fixture;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define FLOW_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Sets the code of OTHER_FUNCTION or THIRD_FUNCTION. It must precede fixture_decode. */
void fixture_set_callee(Fixture *fixture, uint64_t address, Bytes code);
/* Decodes the function under test, and discards the cached summaries. */
void fixture_decode(Fixture *fixture, const Arch *arch, Bytes code);
/* Builds a plan with one entry that covers the decoded code. */
void fixture_add_rows(Fixture *fixture, const RowSpec *specs, size_t count);
/* Runs an exhaustive analysis and checks the plan. `edges` may be null. */
void fixture_analyze(Fixture *fixture, const RegionEdgeSet *edges);
/* Returns why the last run could not decide a row, or UNDECIDED_NONE. */
UndecidedReason fixture_get_undecided_reason(const Fixture *fixture);
/* Analyzes the code without rows, and replaces the plan. Returns whether that is complete. */
bool fixture_derive_plan(Fixture *fixture);

#define SET_CALLEE(fixture, address, text)                                                         \
    fixture_set_callee(fixture, address, (Bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define DECODE_X86(fixture, text)                                                                  \
    fixture_decode(fixture, X86_64, (Bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define DECODE_AARCH64(fixture, words)                                                             \
    fixture_decode(fixture, AARCH64, (Bytes){(const uint8_t *)(words), sizeof(words)})
#define ADD_ROWS(fixture, ...)                                                                     \
    fixture_add_rows(fixture, (RowSpec[]){__VA_ARGS__},                                            \
                     sizeof((RowSpec[]){__VA_ARGS__}) / sizeof(RowSpec))
#define ANALYZE(fixture, ...) (ADD_ROWS(fixture, __VA_ARGS__), fixture_analyze(fixture, nullptr))

#define assert_first_error(fixture, expected_offset, expected_kind)                                \
    do {                                                                                           \
        assert_true((fixture)->errors.count > 0);                                                  \
        assert_int_equal((fixture)->errors.items[0].offset, expected_offset);                      \
        assert_int_equal((fixture)->errors.items[0].check.kind, expected_kind);                    \
    } while (0)
#define assert_verified(fixture) assert_true(table_check_is_verified((fixture)->check))
