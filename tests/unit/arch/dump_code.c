/*
 * Prints the results of a binary's code analysis, which the end-to-end tests compare with a
 * disassembler and with execution.
 *
 *   dump-code calls FILE    "ADDRESS TARGET NAME" for each call, with - for what is unknown
 *   dump-code states FILE   "ADDRESS REGISTER=VALUE..." for each instruction, where VALUE is an
 *                           offset from the CFA, or "entry" for the value at the function's entry
 *   dump-code plans FILE    "registers REGISTER=COLUMN..."; "preserved REGISTER...", the return
 *                           address first; then for each region "region START END [in]complete"
 *                           and its rows: "ADDRESS gap" or "ADDRESS cfa=RULE REGISTER=RULE..."
 *
 * A RULE is "undefined", "REGISTER+OFFSET", or a load: "[cfa+OFFSET]" or "[REGISTER+OFFSET]". An
 * addend follows the load of the CFA.
 */
#include "base/cursor.h"
#include "flow/calls.h"
#include "flow/derived_plan.h"
#include "flow/driver.h"
#include "rules/lint.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum {
    MODE_CALLS,
    MODE_STATES,
    MODE_PLANS,
    MODE_COUNT,
} DumpMode;

/* The output for one report of a region. */
typedef struct {
    uint64_t start;
    char *text;
} RegionReport;

typedef struct {
    const Model *model;
    const Abi *abi;
    DumpMode mode;
    FILE *stream; /* of the current report */
    VEC(RegionReport) reports;
    UnwindPlan plan;
} DumpContext;

static void print_calls(void *context, const Disassembly *disassembly)
{
    const DumpContext *dump = context;
    for (size_t i = 0; dump->mode == MODE_CALLS && i < disassembly->calls.count; i++) {
        const Call *call = &disassembly->calls.items[i];
        const char *name = call_get_target_name(dump->model, call);
        if (call->kind == CALL_DIRECT)
            printf("%" PRIx64 " %" PRIx64, call->code.start, call->target);
        else
            printf("%" PRIx64 " -", call->code.start);
        printf(" %s\n", name ? name : "-");
    }
}

static void print_instruction_state(void *context, const InstructionState *step)
{
    const DumpContext *dump = context;
    const Abi *abi = dump->abi;
    fprintf(dump->stream, "%" PRIx64, step->address);
    for (Register reg = 0; reg < SCRATCH_REGISTER && abi->registers[reg].name; reg++) {
        const AbstractValue value = state_get_register(step->state, reg);
        if (value.base == VALUE_BASE_CFA)
            fprintf(dump->stream, " %s=%d", abi->registers[reg].name, value.offset);
        else if (value_equals(value, value_make_entry(reg)))
            fprintf(dump->stream, " %s=entry", abi->registers[reg].name);
    }
    fputc('\n', dump->stream);
}

/* A derived expression is DW_OP_bregx; for the CFA, DW_OP_deref, DW_OP_consts and DW_OP_plus
 * follow. */
static void print_expression(const DumpContext *dump, RowRule rule)
{
    Cursor cursor = cursor_create(dump->plan.expressions.items[rule.offset], 0, false);
    cursor_skip(&cursor, 1);
    const Register base = abi_find_register(dump->abi, cursor_read_uleb(&cursor));
    fprintf(dump->stream, "[%s%+" PRId64 "]", dump->abi->registers[base].name,
            cursor_read_sleb(&cursor));
    if (rule.kind == ROW_RULE_EXPRESSION) {
        cursor_skip(&cursor, 2);
        fprintf(dump->stream, "%+" PRId64, cursor_read_sleb(&cursor));
    }
}

static void print_rule(const DumpContext *dump, const char *name, RowRule rule)
{
    fprintf(dump->stream, " %s=", name);
    if (row_rule_is_expression(rule))
        print_expression(dump, rule);
    else if (rule.kind == ROW_RULE_REGISTER)
        fprintf(dump->stream, "%s%+d", dump->abi->registers[rule.base].name, rule.offset);
    else if (rule.kind == ROW_RULE_AT_CFA)
        fprintf(dump->stream, "[cfa%+d]", rule.offset);
    else if (rule.kind == ROW_RULE_CFA_PLUS)
        fprintf(dump->stream, "cfa%+d", rule.offset);
    else
        fputs("undefined", dump->stream);
}

static void print_plan(DumpContext *dump, FrameAnalysis *analysis, Range code)
{
    const bool is_complete = analysis_derive_plan(analysis, &dump->plan);
    fprintf(dump->stream, "region %" PRIx64 " %" PRIx64 " %s\n", code.start, code.end,
            is_complete ? "complete" : "incomplete");
    for (const Row *row = dump->plan.rows.items; row->start != UINT32_MAX; row++) {
        fprintf(dump->stream, "%" PRIx64, code.start + row->start);
        if (row->kind == ROW_OPAQUE)
            fputs(" gap", dump->stream);
        else
            print_rule(dump, "cfa", row->cfa);
        for (unsigned i = 0; i < row->save_count; i++) {
            const RowRule save = dump->plan.saves.items[row->first_save + i];
            print_rule(dump, dump->abi->registers[save.reg].name, save);
        }
        fputc('\n', dump->stream);
    }
}

static void record_report(void *context, RegionCheck *check, unsigned)
{
    DumpContext *dump = context;
    if (dump->mode == MODE_CALLS || !dump->abi)
        return;
    const Range code = check->disassembly.region->code;
    RegionReport report = {code.start, nullptr};
    size_t size;
    dump->stream = open_memstream(&report.text, &size);
    if (!dump->stream)
        mem_exit_out_of_memory();
    if (dump->mode == MODE_STATES)
        analysis_visit_all(check->analysis, print_instruction_state, dump);
    else
        print_plan(dump, check->derived, code);
    fclose(dump->stream);
    vec_push(&dump->reports, report);
}

/* A later round may report a region again. The sort is stable. */
static void print_last_reports(DumpContext *dump)
{
    vec_sort_by(&dump->reports, start);
    vec_each (report, &dump->reports) {
        if (report == vec_last(&dump->reports) || report[1].start != report->start)
            fputs(report->text, stdout);
        free(report->text);
    }
    vec_free(&dump->reports);
}

static void print_registers(const Abi *abi)
{
    fputs("registers", stdout);
    for (Register reg = 0; reg < (Register)SCRATCH_REGISTER; reg++)
        if (abi->registers[reg].name)
            printf(" %s=%u", abi->registers[reg].name, (unsigned)abi->registers[reg].column);
    printf("\npreserved %s", abi->registers[abi->return_address].name);
    for (RegisterSet remaining = abi->callee_saved; remaining; remaining &= remaining - 1)
        printf(" %s", abi->registers[__builtin_ctzll(remaining)].name);
    putchar('\n');
}

/* Returns MODE_COUNT for an unknown `name`. */
static DumpMode parse_mode(const char *name)
{
    static const char *const names[MODE_COUNT] = {"calls", "states", "plans"};
    DumpMode mode = 0;
    while (mode < MODE_COUNT && strcmp(name, names[mode]) != 0)
        mode++;
    return mode;
}

static void print_skip(void *context, const char *reason)
{
    (void)context;
    fprintf(stderr, "%s\n", reason);
}

static void print_size_limit_error(void *context)
{
    print_skip(context, "a function is too large");
}

int main(int argc, char **argv)
{
    AUTO_FREE char *error = nullptr;
    const SearchOptions search = {};
    const DumpMode mode = argc == 3 ? parse_mode(argv[1]) : MODE_COUNT;
    Binary *binary = mode != MODE_COUNT ? binary_open(argv[2], &search, &error) : nullptr;
    if (!binary) {
        fprintf(stderr, "%s\n", error ? error : "usage: dump-code calls|states|plans FILE");
        return 2;
    }
    const LintOptions options = {.jobs = 1};
    FileReport report;
    file_report_init(&report, argv[2]);
    Lint *lint = lint_run(binary, &options, &report);

    DumpContext dump = {
        .model = lint_get_model(lint), .abi = binary->image->arch->abi, .mode = mode};
    if (mode == MODE_PLANS && dump.abi)
        print_registers(dump.abi);
    analyze_code(lint_get_model(lint), 1,
                 &(AnalysisCallbacks){print_calls, record_report, print_skip,
                                      print_size_limit_error, &dump, .is_exhaustive = true});
    print_last_reports(&dump);
    plan_deinit(&dump.plan);
    lint_free(lint);
    file_report_deinit(&report);
    binary_close(binary);
    return 0;
}
