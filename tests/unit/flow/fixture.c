#include "fixture.h"

#include "flow/derived_plan.h"
#include "flow/summaries.h"

static const Function *find_function(const void *context, uint64_t address)
{
    const Fixture *fixture = context;
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        if (range_contains(fixture->functions[i].code, address))
            return &fixture->functions[i];
    return nullptr;
}

static const char *find_no_import(const void *, uint64_t)
{
    return nullptr;
}

static Code get_code(const void *context, Range range)
{
    const Fixture *fixture = context;
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        if (fixture->functions[i].code.start == range.start)
            return (Code){.bytes = fixture->function_code[i], .address = range.start};
    if (range.start == JUMP_TABLE)
        return (Code){.bytes = {(const uint8_t *)fixture->jump_table, sizeof fixture->jump_table},
                      .address = range.start};
    return (Code){.address = range.start};
}

static bool read_data(const void *context, uint64_t address, unsigned size, DataWord *word)
{
    const Fixture *fixture = context;
    const uint64_t offset = address - JUMP_TABLE;
    if (size != sizeof(uint64_t) || offset % size || offset >= sizeof fixture->jump_table)
        return false;
    *word = (DataWord){fixture->jump_table[offset / size], true};
    return true;
}

static bool is_instruction_start(const void *context, uint64_t address)
{
    const Fixture *fixture = context;
    return address == fixture->known_instruction_start;
}

static bool is_branch_target(const void *context, uint64_t address)
{
    return find_function(context, address) != nullptr;
}

static bool may_return(const void *context, const Call *call)
{
    const Fixture *fixture = context;
    return !fixture->other_never_returns || call->target != OTHER_FUNCTION;
}

static bool is_resolved_locally(const void *context, const Call *call)
{
    (void)context, (void)call;
    return false;
}

static CodeSourceKind get_source_kind(const void *context, const Function *function)
{
    (void)function;
    const Fixture *fixture = context;
    return fixture->source_kind;
}

static bool is_fragment_of(const void *context, const Function *fragment, const Function *parent)
{
    const Fixture *fixture = context;
    return fixture->other_is_fragment && fragment->code.start == OTHER_FUNCTION &&
           parent->code.start == CODE_START;
}

int fixture_set_up(void **state)
{
    Fixture *fixture = *state = mem_alloc(1, sizeof *fixture);
    fixture->source_kind = CODE_SOURCE_COMPILER;
    fixture->functions[1].code = range_from_size(OTHER_FUNCTION, 0x40);
    fixture->program = (Program){.context = fixture,
                                 .functions = fixture->functions,
                                 .summaries = summary_cache_new(FUNCTION_COUNT),
                                 .labels = &fixture->labels,
                                 .find_function = find_function,
                                 .get_code = get_code,
                                 .is_instruction_start = is_instruction_start,
                                 .is_branch_target = is_branch_target,
                                 .find_import = find_no_import,
                                 .may_return = may_return,
                                 .is_resolved_locally = is_resolved_locally,
                                 .get_source_kind = get_source_kind,
                                 .is_fragment_of = is_fragment_of,
                                 .read_data = read_data};
    fixture->disassembly.program = &fixture->program;
    fixture->analysis = analysis_new();
    fixture->check = table_check_new();
    return 0;
}

int fixture_tear_down(void **state)
{
    Fixture *fixture = *state;
    vec_free(&fixture->labels);
    vec_free(&fixture->errors);
    disassembly_deinit(&fixture->disassembly);
    plan_deinit(&fixture->plan);
    vec_free(&fixture->exception_edges.call_sites);
    vec_free(&fixture->exception_edges.argument_sizes);
    summary_cache_free(fixture->program.summaries);
    table_check_free(fixture->check);
    analysis_free(fixture->analysis);
    free(fixture);
    return 0;
}

void fixture_set_callee(Fixture *fixture, uint64_t address, Bytes code)
{
    const size_t index = address == OTHER_FUNCTION ? 1 : 2;
    fixture->functions[index].code = range_from_size(address, code.size);
    fixture->function_code[index] = code;
}

void fixture_decode(Fixture *fixture, const Arch *arch, Bytes code)
{
    /* AArch64's instructions are given as words in the host's order. */
    const bool big_endian = arch == AARCH64 && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    fixture->functions[0].code = range_from_size(CODE_START, code.size);
    fixture->region = (Region){fixture->functions[0].code, fixture->functions, 1};
    fixture->disassembly.arch = arch;
    fixture->function_code[0] = code;
    summary_cache_free(fixture->program.summaries);
    fixture->program.summaries = summary_cache_new(FUNCTION_COUNT);
    assert_true(
        disassembly_decode(&fixture->disassembly, &fixture->region,
                           (Code){.bytes = code, .address = CODE_START, .big_endian = big_endian},
                           &(CodeAddresses){}));
}

static void add_slot(UnwindPlan *plan, Row *draft, Register reg, int32_t cfa_offset)
{
    plan_add_save(plan, draft, (RowRule){ROW_RULE_AT_CFA, reg, NO_REGISTER, cfa_offset});
}

void fixture_add_rows(Fixture *fixture, const RowSpec *specs, size_t count)
{
    UnwindPlan *plan = &fixture->plan;
    const Abi *abi = fixture->disassembly.arch->abi;
    plan_begin(plan, abi, fixture->convention);
    plan_add_entry(plan, (UnwindEntry){.code = fixture->functions[0].code});
    for (const RowSpec *spec = specs; spec < specs + count; spec++) {
        Row draft = plan_draft_row(plan, ROW_FRAME);
        draft.ra_is_signed = spec->ra_is_signed;
        if (abi->pushed_by_call)
            add_slot(plan, &draft, abi->return_address, -abi->pushed_by_call);
        for (size_t i = 0; i < COUNT_OF(spec->saves) && spec->saves[i].cfa_offset; i++)
            add_slot(plan, &draft, spec->saves[i].reg, spec->saves[i].cfa_offset);
        plan_add_row(plan, &draft, spec->start,
                     (RowRule){ROW_RULE_REGISTER, NO_REGISTER, spec->base, spec->offset});
    }
    plan_end(plan);
}

static void record_error(void *context, const CheckedInstruction *step)
{
    Fixture *fixture = context;
    vec_push(&fixture->errors, {step->instruction->offset, step->check,
                                row_get_declared_location(step->check, step->point),
                                state_get_actual_location(step->check, step->state, step->point)});
}

static int compare_offsets(const void *a, const void *b)
{
    const RecordedError *first = a, *second = b;
    return (int)first->offset - (int)second->offset;
}

void fixture_analyze(Fixture *fixture, const RegionEdgeSet *edges)
{
    const RegionEdgeSpan span =
        edges ? edges_find_incoming(edges, fixture->region.code) : (RegionEdgeSpan){};
    analysis_run(fixture->analysis, &fixture->disassembly,
                 &(AnalysisInput){fixture->convention, &fixture->exception_edges, span,
                                  .entry = fixture->entry, .is_exhaustive = true});
    table_check_run(fixture->check, fixture->analysis, &fixture->plan);
    fixture->errors.count = 0;
    table_check_visit_errors(fixture->check, record_error, fixture);
    if (fixture->errors.count)
        qsort(fixture->errors.items, fixture->errors.count, sizeof(RecordedError), compare_offsets);
}

UndecidedReason fixture_get_undecided_reason(const Fixture *fixture)
{
    UndecidedPoint undecided = {};
    table_check_find_undecided(fixture->check, &undecided);
    return undecided.reason;
}

bool fixture_derive_plan(Fixture *fixture)
{
    plan_build_empty(&fixture->plan, fixture->disassembly.arch->abi, fixture->convention);
    fixture_analyze(fixture, nullptr);
    return analysis_derive_plan(fixture->analysis, &fixture->plan);
}
