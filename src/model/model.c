#include "build.h"

#include "base/parallel.h"

typedef struct {
    Model *model;
    unsigned jobs;
    uint64_t min_streamed_size;
    ScopeObserver observer;
    UnitStream stream; /* zeroed if the units are not streamed */
    bool is_stream_aborted;
} ModelBuilder;

static void open_units(void *context)
{
    ModelBuilder *builder = context;
    Model *model = builder->model;
    const Image *const images[] = {model->binary->dwarf, model->binary->supplement.image};
    images_load_debug_sections(images, COUNT_OF(images), !builder->stream.inflater, builder->jobs);
    if (builder->stream.inflater)
        builder->is_stream_aborted =
            !debug_open_for_stream(model->debug, model->binary, &builder->stream);
    else if (model->debug)
        debug_open(model->debug, model->binary, builder->jobs);
}

/* Later threads reuse the malloc arenas of the threads that run the first two steps. */
static void prepare_heap(const Binary *binary)
{
    constexpr uint64_t LARGE_FILE_BYTES = 8 << 20;
    if (binary->dwarf && binary->dwarf->file_size >= LARGE_FILE_BYTES)
        mem_enable_huge_pages();
}

static void choose_and_open_units(void *context)
{
    ModelBuilder *builder = context;
    const Binary *binary = builder->model->binary;
    prepare_heap(binary);
    if (binary->dwarf && binary->supplement.state == LOOKUP_NOT_REFERENCED)
        builder->stream = unit_stream_open(binary->dwarf, builder->min_streamed_size);
    open_units(builder);
}

static void read_symbols(void *context)
{
    const ModelBuilder *builder = context;
    prepare_heap(builder->model->binary);
    layout_init(&builder->model->layout, builder->model->binary);
}

static void scan_units(void *context)
{
    ModelBuilder *builder = context;
    Model *model = builder->model;
    if (!model->debug || builder->is_stream_aborted)
        return;
    if (builder->stream.inflater) {
        builder->is_stream_aborted = !units_scan_stream(
            model->debug, &builder->stream, &model->layout, builder->jobs, builder->observer);
        return;
    }
    units_read_ranges(model->debug, &model->layout, builder->jobs);
    units_scan(model->debug, &model->layout, builder->jobs, builder->observer);
}

static void read_unwind_tables(void *context)
{
    const ModelBuilder *builder = context;
    builder->model->unwind = unwind_load(&builder->model->layout);
}

/* Only code stored in the file is decoded, so the file size bounds the bitmap size. */
static void make_row_starts(Model *model)
{
    uint64_t size = 0;
    vec_each (code, &model->layout.code) {
        vec_push(&model->code_offsets, size);
        size += range_get_size(*code);
    }
    const uint64_t file_size = model->binary->image->file_size;
    model->row_starts = bitmap_new(size < file_size ? size : file_size);
}

static void read_lines(void *context)
{
    const ModelBuilder *builder = context;
    if (!builder->model->debug)
        return;
    make_row_starts(builder->model);
    line_tables_read(builder->model, builder->jobs);
}

static void find_gaps(void *context)
{
    Model *model = context;
    if (model->binary->has_code)
        model->gaps = gaps_find(model, &(Ranges){});
}

static void discover_functions_and_stubs(Model *model, unsigned jobs)
{
    StartupEntries startup = startup_entries_read(model->binary->image);
    functions_discover(model, &startup, jobs);
    functions_mark_stubs(model, &startup);
    startup_entries_free(&startup);
}

static void allocate_debug_model(Model *model)
{
    model->debug = model->binary->dwarf ? mem_alloc(1, sizeof *model->debug) : nullptr;
}

static void rescan_units(ModelBuilder *builder)
{
    debug_deinit(builder->model->debug);
    free(builder->model->debug);
    allocate_debug_model(builder->model);
    if (builder->observer.on_restart)
        builder->observer.on_restart(builder->observer.context);
    builder->is_stream_aborted = false;
    open_units(builder);
    scan_units(builder);
}

void model_build(Model *model, const Binary *binary, unsigned jobs, uint64_t min_streamed_size,
                 ScopeObserver observer)
{
    *model = (Model){.binary = binary};
    allocate_debug_model(model);
    ModelBuilder builder = {model, jobs, min_streamed_size, .observer = observer};
    parallel_run_steps(
        jobs, (ParallelStep[]){{read_symbols, &builder}, {choose_and_open_units, &builder}}, 2);
    parallel_run_steps(jobs,
                       (ParallelStep[]){{scan_units, &builder}, {read_unwind_tables, &builder}}, 2);
    free(builder.stream.inflater);
    builder.stream = (UnitStream){};
    if (builder.is_stream_aborted)
        rescan_units(&builder);
    functions_build(model);
    parallel_run_steps(jobs, (ParallelStep[]){{read_lines, &builder}, {find_gaps, model}}, 2);
    discover_functions_and_stubs(model, jobs);
}

void model_build_without_units(Model *model, const Binary *binary)
{
    *model = (Model){.binary = binary};
    layout_init(&model->layout, binary);
    model->unwind = unwind_load(&model->layout);
    functions_build(model);
    find_gaps(model);
    discover_functions_and_stubs(model, 1);
}

void model_deinit(Model *model)
{
    if (model->debug)
        debug_deinit(model->debug);
    free(model->debug);
    bitmap_free(&model->row_starts);
    vec_free(&model->code_offsets);
    vec_free(&model->functions);
    vec_free(&model->gaps);
    unwind_free(model->unwind);
    layout_deinit(&model->layout);
}
