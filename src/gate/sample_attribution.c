#include "gate/sample_attribution.h"

#include "base/sort.h"

#include <sys/stat.h>

static bool is_same_file(const FileReport *file, const ModuleBreaks *module)
{
    if (file->build_id || module->build_id)
        return file->build_id && module->build_id && strcmp(file->build_id, module->build_id) == 0;
    struct stat a, b;
    return stat(file->path, &a) == 0 && stat(module->path, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_better_explanation(const Finding *a, const Finding *b)
{
    return a->severity != b->severity
               ? a->severity > b->severity
               : range_get_size(a->affected_code) < range_get_size(b->affected_code);
}

static void attribute_module_samples(CheckedFile *file, const ModuleBreaks *module)
{
    auto addresses = &module->addresses;
    Finding **best = (Finding **)mem_alloc(addresses->count, sizeof *best);
    vec_each (entry, &file->entries) {
        Finding *finding = entry->finding;
        if (entry->disposition != DISPOSITION_REPORTED ||
            !rule_has_trait(finding->rule, TRAIT_BREAKS_UNWINDING))
            continue;
        const Range code = finding->affected_code;
        for (size_t i = vec_lower_bound(addresses, address, code.start);
             i < addresses->count && addresses->items[i].address < code.end; i++)
            if (!best[i] || is_better_explanation(finding, best[i]))
                best[i] = finding;
    }
    for (size_t i = 0; i < addresses->count; i++)
        if (best[i])
            best[i]->sample_count += addresses->items[i].sample_count;
    free((void *)best);
}

void report_attribute_samples(Report *report)
{
    vec_each (profile, &report->profiles)
        vec_each (module, &(*profile)->summary.module_breaks)
            vec_each (file, &report->files)
                if (!(*file)->is_profile && is_same_file(&(*file)->lint, module))
                    attribute_module_samples(*file, module);
}
