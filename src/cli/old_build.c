#include "cli/old_build.h"

#include "cli/check.h"
#include "gate/identity.h"
#include "io/escape.h"

#include <sys/stat.h>

/* Files in a directory or a package are identified by their own names, without `path`. */
static bool is_part_of_stable_name(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return false;
    AUTO_FREE char *member = mem_printf("%s(member)", path);
    AUTO_FREE char *name =
        normalize_file_name(member, member_offsets_append((MemberOffsets){}, path));
    return strcmp(name, "member") != 0;
}

/* Two single files are compared with each other even if their names differ. */
static void rename_files(Report *report, const char *from, const char *to)
{
    vec_each (file, &report->files) {
        FileReport *lint = &(*file)->lint;
        const MemberOffsets *members = &(*file)->member_offsets;
        const size_t outer_length = members->count ? members->items[0] : strlen(lint->path);
        if (outer_length != strlen(from) || strncmp(lint->path, from, outer_length) != 0)
            continue;
        lint->path = arena_printf(&lint->arena, "%s%s", to, lint->path + strlen(from));
        MemberOffsets offsets = (*file)->member_offsets;
        for (size_t i = 0; i < offsets.count; i++)
            offsets.items[i] += (uint32_t)(strlen(to) - strlen(from));
        assign_file_name(*file, offsets);
        if ((*file)->snapshot)
            snapshot_set_path((*file)->snapshot, lint->path, (*file)->name);
    }
}

static bool is_all_checked(const Report *report)
{
    bool checked = true;
    vec_each (file, &report->files) {
        const FileReport *lint = &(*file)->lint;
        if (lint->error)
            print_error("--compare: %s: %s", lint->path, lint->error);
        checked &= !lint->error;
    }
    return checked;
}

Baseline *baseline_create_from_old_build(const Options *options)
{
    Options old_options = *options;
    old_options.paths.items = options->gate.compare.items;
    old_options.paths.count = options->gate.compare.count;
    old_options.pids.count = 0;
    old_options.at = nullptr;
    old_options.fix = old_options.fix_diff = false;
    old_options.fix_output_path = nullptr;
    old_options.search.debug_file = nullptr;
    old_options.gate.write_baseline = nullptr;
    old_options.show_code = false;
    old_options.all = old_options.by_unit = old_options.lint.collects_metric_details = false;
    old_options.has_structured_report = old_options.has_html_report = false;

    Report report;
    check_paths(&(Checker){.options = &old_options}, &report);
    Baseline *baseline = nullptr;
    if (is_all_checked(&report)) {
        const char *old_path = old_options.paths.items[0];
        const char *new_path = options->paths.count ? options->paths.items[0] : nullptr;
        if (old_options.paths.count == 1 && options->paths.count == 1 &&
            is_part_of_stable_name(old_path) && is_part_of_stable_name(new_path))
            rename_files(&report, old_path, new_path);
        baseline = baseline_from_report(&report);
    }
    report_deinit(&report);
    return baseline;
}

static void name_lost_variables(const Options *options, const SearchOptions *search,
                                const Input *old_input, CheckedFile *file)
{
    AUTO_FREE char *error = nullptr;
    Binary *binary = input_open(old_input, search, &error);
    if (!binary)
        return;
    Model model;
    model_build(&model, binary, options->lint.jobs, UINT64_MAX, (ScopeObserver){});
    comparison_name_lost_variables(file->comparison, &model, &file->lint.arena);
    model_deinit(&model);
    binary_close(binary);
}

/* A pipe has been read to its end, and opening a FIFO again would wait for a writer. */
static bool can_read_again(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && !S_ISFIFO(status.st_mode);
}

typedef struct {
    uint64_t path_hash;
    CheckedFile *file;
} RegressedFile;

void old_build_name_lost_variables(const Options *options, const Report *report)
{
    vec_each (path, &options->gate.compare)
        if (!can_read_again(*path))
            return;
    VEC(RegressedFile) files = {};
    vec_each (file, &report->files)
        if ((*file)->comparison && !(*file)->is_ir &&
            comparison_has_lost_variables((*file)->comparison))
            vec_push(&files, {identity_hash_string(0, (*file)->comparison->old_path), *file});
    if (!files.count)
        return;
    vec_sort_by(&files, path_hash);
    SearchOptions search = options->search;
    search.debug_file = nullptr;
    InputList inputs = {};
    inputs_collect(&inputs, options->gate.compare.items, options->gate.compare.count, &search);
    vec_each (input, &inputs) {
        const uint64_t hash = identity_hash_string(0, input->path);
        const size_t index = vec_lower_bound(&files, path_hash, hash);
        if (input->kind == INPUT_BINARY && index < files.count &&
            files.items[index].path_hash == hash)
            name_lost_variables(options, &search, input, files.items[index].file);
    }
    inputs_free(&inputs);
    vec_free(&files);
}
