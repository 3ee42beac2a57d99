#include "cli/check.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "cli/check_cores.h"
#include "gate/identity.h"
#include "gate/sample_attribution.h"
#include "input/roots.h"
#include "rules/build_ids.h"

/* Files are checked side by side if together they stay below this size, which bounds the memory. */
constexpr uint64_t MAX_CONCURRENT_SIZE = 128 << 20;
/* Smaller files are always checked side by side. */
constexpr uint64_t LARGE_FILE_SIZE = 4 << 20;

typedef struct {
    const Input *input;
    CheckedFile *file;
    CheckedCore *core;
    CheckedProfile *profile;
    uint64_t input_index;
    uint64_t sort_key;
    /* No other file shares its baseline entries, so they can be applied immediately. */
    bool has_unique_name;
} Task;

typedef VEC(Task) Tasks;

typedef struct {
    const Checker *checker;
    Progress *progress;
    Task *tasks;
    unsigned jobs_per_file;
    size_t task_count;
} Batch;

static bool is_core_task(const Checker *checker, const Task *task)
{
    return task->input->kind == INPUT_CORE && !checker->options->fix;
}

static void run_task(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const Batch *batch = context;
    Task *task = &batch->tasks[index];
    if (is_core_task(batch->checker, task))
        return; /* see run_core_tasks */
    progress_begin_file(batch->progress, task->input->path);
    if (task->input->kind == INPUT_REJECTED)
        task->file->lint.error = arena_strdup(&task->file->lint.arena, task->input->error);
    else if (task->input->kind != INPUT_BINARY && batch->checker->options->fix)
        task->file->lint.error = task->input->kind == INPUT_CORE
                                     ? "not fixed: it is a core file; repair its modules"
                                 : task->input->kind == INPUT_PROFILE
                                     ? "not fixed: it is a profile; repair its modules"
                                     : "not fixed: it is LLVM IR; repair the linked file";
    else if (task->input->kind == INPUT_PROFILE)
        task->profile = check_profile(batch->checker, task->input, task->file);
    else if (task->input->kind == INPUT_IR)
        check_ir(batch->checker, task->input, task->file, task->has_unique_name);
    else
        check_binary(batch->checker, task->input, task->file, batch->jobs_per_file,
                     task->has_unique_name);
    progress_end_file(batch->progress);
}

/* The tasks are still in the order of the inputs. */
static void compare_inputs(const Checker *checker, const InputList *inputs, const Tasks *tasks)
{
    VEC(FileReport *) reports = {};
    vec_each (task, tasks)
        vec_push(&reports, &task->file->lint);
    check_build_ids(inputs, reports.items, &checker->options->lint);
    vec_free(&reports);
}

static void match_file_names(Baseline *baseline, const Tasks *tasks)
{
    FileNames names = {};
    vec_each (task, tasks)
        vec_push(&names, task->file->name);
    baseline_match_names(baseline, &names);
    vec_free(&names);
}

static void mark_unique_names(Tasks *tasks)
{
    vec_each (task, tasks) {
        /* The names of a core's modules are not known yet. */
        if (task->input->kind == INPUT_CORE || task->input->kind == INPUT_PROFILE)
            return;
        task->sort_key = identity_hash_string(0, task->file->name);
    }
    vec_sort_by(tasks, sort_key);
    vec_each (task, tasks)
        task->has_unique_name = (task == tasks->items || task[-1].sort_key != task->sort_key) &&
                                (task == vec_last(tasks) || task[1].sort_key != task->sort_key);
}

/* A small core can have large modules. IR of any size is checked on one thread. */
static uint64_t estimate_cost(const Input *input)
{
    if (input->kind == INPUT_IR && input->size >= LARGE_FILE_SIZE)
        return LARGE_FILE_SIZE - 1;
    return input->kind == INPUT_CORE ? UINT64_MAX : input->size;
}

/* Cores are checked together, since they share modules. */
static void run_core_tasks(void *context, size_t, unsigned)
{
    const Batch *batch = context;
    CoreTasks cores = {};
    for (Task *task = batch->tasks; task < batch->tasks + batch->task_count; task++)
        if (is_core_task(batch->checker, task))
            vec_push(&cores, {task->input, task->file, &task->core});
    check_cores(batch->checker, &cores, batch->progress);
    vec_free(&cores);
}

/* Largest first, so that no thread is left with a long job at the end. */
static void run_tasks(const Checker *checker, Tasks *tasks, Progress *progress)
{
    vec_each (task, tasks)
        task->sort_key = UINT64_MAX - estimate_cost(task->input);
    vec_sort_by(tasks, sort_key);

    const unsigned jobs = checker->options->lint.jobs;
    Batch batch = {checker, progress, tasks->items, jobs, tasks->count};
    parallel_for(jobs, 1, run_core_tasks, &batch);
    const uint64_t exclusive_size =
        MAX_CONCURRENT_SIZE / jobs > LARGE_FILE_SIZE ? MAX_CONCURRENT_SIZE / jobs : LARGE_FILE_SIZE;
    size_t large_count = 0;
    for (; large_count < tasks->count &&
           estimate_cost(tasks->items[large_count].input) >= exclusive_size;
         large_count++) {
        parallel_for(jobs, 1, run_task, &batch);
        batch.tasks++;
    }

    const size_t small_count = tasks->count - large_count;
    if (small_count == 0)
        return;
    /* A thread that runs out of files helps with the last ones. */
    batch.jobs_per_file = small_count < jobs ? (jobs - 1) / (unsigned)small_count + 1
                          : jobs > 1         ? 2
                                             : 1;
    parallel_for(jobs, small_count, run_task, &batch);
}

static void add_core(Report *report, CheckedCore *core)
{
    vec_push(&report->cores, core);
    vec_each (module, &core->modules) {
        if (!(*module)->is_module) /* otherwise an earlier core has added it */
            vec_push(&report->files, *module);
        (*module)->is_module = true;
    }
}

static void move_results_to_report(Tasks *tasks, Report *report)
{
    vec_sort_by(tasks, input_index);
    vec_each (task, tasks) {
        vec_push(&report->files, task->file);
        if (task->core)
            add_core(report, task->core);
        if (task->profile) {
            vec_push(&report->profiles, task->profile);
            vec_append(&report->files, &task->profile->modules);
        }
    }
}

static size_t count_binaries(const InputList *inputs)
{
    size_t count = 0;
    vec_each (input, inputs)
        count += !input->is_appended && !input->is_dependency;
    return count;
}

static void reject_all_inputs(InputList *inputs, const char *error_message)
{
    vec_each (input, inputs) {
        if (input->kind != INPUT_REJECTED) {
            input->kind = INPUT_REJECTED;
            input->error = mem_strdup(error_message);
        }
    }
}

static void sum_comparisons(Report *report)
{
    vec_each (file, &report->files)
        if ((*file)->comparison)
            comparison_add(&report->comparison, (*file)->comparison);
}

/* Files with the same name consume the same baseline counts, so they are applied sequentially. */
static void finish_baseline(const Checker *checker, Report *report)
{
    vec_each (file, &report->files)
        if (!(*file)->baseline_applied)
            baseline_apply(checker->baseline, *file);
    const GatePolicy *gate = &checker->options->gate;
    report->baseline = gate->compare.count > 0 ? gate->compare.items[0] : gate->baseline;
    if (report->lookup_query)
        return;
    report->resolved_count = baseline_count_resolved(checker->baseline, report);
    report->is_comparison = gate->compare.count > 0;
    baseline_report_missing_files(checker->baseline, report);
    sum_comparisons(report);
}

void check_paths(Checker *checker, Report *report)
{
    const Options *options = checker->options;
    *report = (Report){.lookup_query = options->at, .rules = options->lint.rules};
    report->by_unit = options->by_unit && !options->at;
    report->shows_code = options->show_code;
    report->has_dependencies = options->search.follows_dependencies;
    report->by_function = report->by_unit && options->all;
    Progress *progress = progress_start();
    InputList inputs = {};
    vec_each (pid, &options->pids)
        inputs_add_process(&inputs, *pid);
    report->first_path =
        inputs.count ? arena_strdup(&report->arena, inputs.items->path) : options->paths.items[0];
    inputs_collect(&inputs, options->paths.items, options->paths.count, &options->search);
    /* It must be loaded before any thread forks. */
    if ((options->show_code || options->has_html_report) && !inputs.llvm)
        inputs.llvm = ir_library_load(options->search.libllvm);
    checker->llvm = inputs.llvm;
    if (options->search.debug_file && count_binaries(&inputs) > 1)
        reject_all_inputs(&inputs,
                          "--debug-file requires a single binary; use --debug-dir for several");
    if (options->fix_output_path && count_binaries(&inputs) > 1)
        reject_all_inputs(&inputs,
                          "--fix-output requires a single binary; use --fix for several files, and "
                          "extract the members of a package or an archive first");
    report->ignored_file_count = inputs.skipped_count;
    progress_set_total(progress, inputs.count);

    Tasks tasks = {};
    vec_each (input, &inputs)
        vec_push(
            &tasks,
            {.input = input, .file = checked_file_new(input->path), .input_index = tasks.count});
    vec_each (task, &tasks) {
        assign_file_name(task->file, task->input->member_offsets);
        task->file->is_in_package =
            task->input->kind != INPUT_REJECTED &&
            root_get_package_prefix_length(input_get_file_path(task->input)) > 0;
        vec_each (path, &task->input->loaded_by)
            vec_push(&task->file->loaded_by, arena_strdup(&task->file->lint.arena, *path));
    }
    compare_inputs(checker, &inputs, &tasks);
    if (checker->baseline) {
        match_file_names(checker->baseline, &tasks);
        mark_unique_names(&tasks);
    }
    run_tasks(checker, &tasks, progress);
    progress_stop(progress);
    move_results_to_report(&tasks, report);
    vec_free(&tasks);
    inputs_free(&inputs);
    if (checker->baseline)
        finish_baseline(checker, report);
    report_attribute_samples(report);
}
