#include "core_groups.h"

#include "base/sort.h"
#include "core_messages.h"
#include "gate/identity.h"

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number) * 0x9e3779b97f4a7c15 + 1;
    return hash ^ hash >> 32;
}

static uint64_t hash_module(uint64_t hash, const CheckedFile *module)
{
    return identity_hash_string(hash, module->lint.build_id ? module->lint.build_id : module->name);
}

/* Generated code has another address in each run, so only its name counts. */
static uint64_t hash_frames(const CheckedCore *core, const Stack *stack)
{
    uint64_t hash = stack->cfi_error;
    vec_each (frame, &stack->frames) {
        const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
        const char *name =
            symbolized->functions.count ? symbolized->functions.items->symbol : nullptr;
        hash = symbolized->module == NO_MODULE
                   ? identity_hash_string(hash_number(hash, symbolized->missing), name ? name : "")
                   : hash_number(hash_module(hash, get_file_for_pc(core, symbolized)),
                                 symbolized->address);
    }
    return hash;
}

/* A sum, since the order of the threads is arbitrary. */
static uint64_t hash_all_threads(const CheckedCore *core)
{
    uint64_t sum = 0;
    vec_each (stack, &core->report.stacks)
        sum += hash_frames(core, stack);
    return sum;
}

uint64_t compute_stack_id(const CheckedCore *core)
{
    const CrashInfo *crash = &core->report.crash;
    const bool is_crash =
        crash->signal && crash->sender != SENDER_OTHER && core->report.stacks.count > 0;
    return hash_number(is_crash ? hash_frames(core, core->report.stacks.items)
                                : hash_all_threads(core),
                       (uint64_t)crash->signal);
}

static uint64_t compute_group_key(const CheckedCore *core, bool compares_all_threads)
{
    uint64_t key = hash_number(compute_stack_id(core), core->report.pid != 0);
    if (compares_all_threads)
        key = hash_number(key, hash_all_threads(core));
    vec_each (finding, &core->file->lint.findings)
        key = hash_number(identity_hash_string(key, finding->symbol ? finding->symbol : ""),
                          finding->rule);
    uint64_t module_sum = 0;
    vec_each (module, &core->modules)
        if (compares_all_threads || checked_file_has_errors(*module))
            module_sum += identity_hash_string(hash_module(0, *module), (*module)->lint.path);
    return hash_number(key, module_sum);
}

void group_cores(const Report *report, bool compares_all_threads, GroupedCores *cores)
{
    vec_each (core, &report->cores)
        vec_push(cores, {compute_group_key(*core, compares_all_threads), cores->count, *core});
    vec_sort_by(cores, key);
    for (size_t first = 0, end; first < cores->count; first = end) {
        end = vec_upper_bound(cores, key, cores->items[first].key);
        /* By descending size, then by the input index of the group's first core. */
        const uint64_t order =
            (cores->count - (end - first)) * cores->count + cores->items[first].order;
        for (size_t i = first; i < end; i++)
            cores->items[i].order = order;
    }
    vec_sort_by(cores, order);
}
