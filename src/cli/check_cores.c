/*
 * How a module is linted depends on whether it has a frame, so the cores are unwound first. Each
 * module is then linted once, and its model lives until the last core with a frame in it.
 */
#include "cli/check_cores.h"

#include "elf/file.h"
#include "gate/identity.h"
#include "process/core_file.h"
#include "process/live.h"

#include <inttypes.h>
#include <search.h>

constexpr size_t MAX_OPEN_CORES = 512; /* below the usual limit of 1,024 descriptors */

typedef struct OpenCore OpenCore;

typedef struct {
    LintedModule linted; /* first, so that a pointer to it is one to the SharedModule */
    char *key;           /* null if it cannot be shared */
    Module *module;      /* in the first core that has it */
    const OpenCore *last_core_with_frame; /* or null */
    CheckedFile *file;                    /* null until it is linted */
    LintOptions options;
} SharedModule;

struct OpenCore {
    Target *target; /* null if it cannot be opened */
    Modules modules;
    VEC(LintedModule *) shared_modules; /* one for each of `modules` */
};

typedef struct {
    const Checker *checker;
    void *modules_by_key;        /* a tsearch tree of SharedModule */
    VEC(SharedModule *) modules; /* owned */
} CoreBatch;

/* Returns a malloc'ed text that is equal for modules with the same report, or null. */
static char *make_module_key(Modules *modules, Module *module)
{
    if (module->kind == MODULE_JIT)
        return nullptr;
    const Binary *binary =
        module->state == LOOKUP_FOUND ? module_open(modules, module) : module->debug_only;
    if (module->kind == MODULE_VDSO && (!binary || binary->image->build_id.size == 0))
        return nullptr;
    const FileId file = binary ? image_get_file_buffer(binary->image)->id : (FileId){};
    AUTO_FREE char *build_id = build_id_format(binary ? binary->image->build_id : module->build_id);
    return mem_printf("%d %d %d %" PRIu64 " %" PRIu64 " %s %zu %s %s", module->kind, module->state,
                      module->is_unverified, (uint64_t)file.device, (uint64_t)file.inode, build_id,
                      strlen(module->path), module->path,
                      module->error_message ? module->error_message : "");
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const SharedModule *)left)->key, ((const SharedModule *)right)->key);
}

static SharedModule *share_module(CoreBatch *batch, Modules *modules, Module *module)
{
    SharedModule *shared = mem_alloc(1, sizeof *shared);
    shared->key = make_module_key(modules, module);
    shared->module = module;
    shared->linted.is_jit_object = module->kind == MODULE_JIT;
    SharedModule *const *node =
        shared->key ? tsearch(shared, &batch->modules_by_key, compare_keys) : &shared;
    if (!node)
        mem_exit_out_of_memory();
    if (*node == shared) {
        vec_push(&batch->modules, shared);
        return shared;
    }
    module_close(module);
    free(shared->key);
    free(shared);
    return *node;
}

static void unwind_core(CoreBatch *batch, const CoreTask *task, OpenCore *core)
{
    FileReport *file = &task->file->lint;
    task->file->is_core = true;
    AUTO_FREE char *error = nullptr;
    core->target = task->input->pid ? live_open(task->input->pid, &error)
                                    : core_open(input_get_file_path(task->input), &error);
    if (core->target)
        modules_discover(&core->modules, core->target, input_get_list(task->input),
                         &batch->checker->options->search);
    file->error = arena_strdup(&file->arena, core->target ? core->modules.limit_error : error);
    if (file->error)
        return;
    CheckedCore *checked = *task->result = mem_alloc(1, sizeof *checked);
    checked->file = task->file;
    core_unwind_threads(&core->modules, &checked->report);
    for (size_t i = 0; i < core->modules.list.count; i++) {
        SharedModule *shared = share_module(batch, &core->modules, &core->modules.list.items[i]);
        if (core_has_frames_in_module(&checked->report, i))
            shared->last_core_with_frame = core;
        vec_push(&core->shared_modules, &shared->linted);
    }
}

static void lint_module(const Checker *checker, Modules *modules, SharedModule *shared)
{
    CheckedFile *file = shared->file = checked_file_new(shared->module->path);
    assign_file_name(file, shared->module->member_offsets);
    shared->options = checker->options->lint;
    Lint *lint = shared->linted.lint =
        core_lint_module(modules, shared->module, shared->last_core_with_frame != nullptr,
                         &shared->options, &file->lint);
    file->has_code = lint && image_describes_code(lint_get_model(lint)->binary->image);
    finish_core_file(checker, modules, shared->module, file, lint);
}

static void release_module(SharedModule *shared)
{
    tail_call_cache_free(shared->linted.tail_call_cache);
    if (shared->linted.lint)
        lint_free(shared->linted.lint);
    shared->linted = (LintedModule){};
    module_close(shared->module);
}

static void lint_core(const Checker *checker, const CoreTask *task, OpenCore *core)
{
    CheckedCore *checked = *task->result;
    CoreReport *report = &checked->report;
    for (size_t i = 0; i < core->shared_modules.count; i++) {
        SharedModule *shared = (SharedModule *)core->shared_modules.items[i];
        if (!shared->file)
            lint_module(checker, &core->modules, shared);
        vec_push(&checked->modules, shared->file);
        core_symbolize_pcs(report, i, shared->linted.lint, &shared->file->lint);
        if (!shared->last_core_with_frame || shared->file->lint.error)
            release_module(shared);
    }
    core_add_tail_calls(report, core->shared_modules.items, core->shared_modules.count);
    vec_each (linted, &core->shared_modules)
        if (((SharedModule *)*linted)->last_core_with_frame == core)
            release_module((SharedModule *)*linted);

    FileReport *file = &task->file->lint;
    core_lint_process(&core->modules, &checker->options->lint, report, file);
    finish_core_file(checker, &core->modules, nullptr, task->file, nullptr);
    core_symbolize_pcs(report, NO_MODULE, nullptr, file);
    file->error = arena_strdup(&file->arena, core->target->read_error);
}

static void check_batch(const Checker *checker, const CoreTask *tasks, size_t count,
                        Progress *progress)
{
    CoreBatch batch = {.checker = checker};
    AUTO_FREE OpenCore *cores = mem_alloc(count, sizeof *cores);
    for (size_t i = 0; i < count; i++)
        unwind_core(&batch, &tasks[i], &cores[i]);
    for (size_t i = 0; i < count; i++) {
        progress_begin_file(progress, tasks[i].input->path);
        if (*tasks[i].result)
            lint_core(checker, &tasks[i], &cores[i]);
        progress_end_file(progress);
    }
    vec_each (shared, &batch.modules) {
        if ((*shared)->key)
            tdelete(*shared, &batch.modules_by_key, compare_keys);
        free((*shared)->key);
        free(*shared);
    }
    vec_free(&batch.modules);
    for (size_t i = 0; i < count; i++) {
        vec_free(&cores[i].shared_modules);
        modules_deinit(&cores[i].modules);
        target_close(cores[i].target);
    }
}

void check_cores(const Checker *checker, const CoreTasks *tasks, Progress *progress)
{
    /* A module's report depends on its load address if --at gives a run-time address. */
    const size_t batch_size = checker->options->at ? 1 : MAX_OPEN_CORES;
    for (size_t first = 0; first < tasks->count; first += batch_size)
        check_batch(checker, tasks->items + first,
                    tasks->count - first < batch_size ? tasks->count - first : batch_size,
                    progress);
}
