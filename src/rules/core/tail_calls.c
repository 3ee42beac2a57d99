/*
 * A tail call leaves no return address. If a call site names another function than the one in the
 * next frame, the tail calls between the two are searched in the call-site DIEs. If several paths
 * exist, only the calls that all of them start or end with are certain. gdb does the same.
 */
#include "tail_calls.h"

#include "base/sort.h"
#include "model/call_targets.h"

#include <elf.h>
#include <search.h>

constexpr size_t MAX_CHAIN_LENGTH = 32;
constexpr size_t MAX_STEPS_PER_FRAME = 4096;
constexpr size_t MAX_STEPS_PER_CORE = 1 << 20;

typedef struct {
    uint64_t name_hash;
    const Symbol *symbol;
} NamedSymbol;

typedef struct {
    const Function *function;
    CallTargets calls;
} FunctionTailCalls;

/* Filled on demand. */
struct TailCallCache {
    VEC(NamedSymbol) symbols; /* by `name_hash` */
    void *functions;          /* a tsearch tree of FunctionTailCalls */
};

typedef struct {
    size_t module;
    const Function *function; /* null if unknown */
} FunctionRef;

typedef struct {
    size_t module;
    uint64_t address;
} JumpSite;

typedef struct {
    JumpSite sites[MAX_CHAIN_LENGTH]; /* outermost first */
    size_t length;
} JumpPath;

typedef struct {
    LintedModule *const *modules;
    VEC(size_t) available_modules; /* the indexes of those that have a model */
    size_t step_count, max_step_count;
    FunctionRef callee;
    JumpPath path, first_path;
    size_t prefix_length, suffix_length; /* of `first_path`, which all paths share */
} ChainSearch;

static const Model *get_model(const ChainSearch *search, size_t module)
{
    const Lint *lint = module == NO_MODULE ? nullptr : search->modules[module]->lint;
    return lint ? lint_get_model(lint) : nullptr;
}

static TailCallCache *get_cache(const ChainSearch *search, size_t module)
{
    TailCallCache **cache = &search->modules[module]->tail_call_cache;
    if (!*cache)
        *cache = mem_alloc(1, sizeof **cache);
    return *cache;
}

static void free_tail_calls(void *node)
{
    FunctionTailCalls *tail_calls = node;
    vec_free(&tail_calls->calls);
    free(tail_calls);
}

void tail_call_cache_free(TailCallCache *cache)
{
    if (!cache)
        return;
    tdestroy(cache->functions, free_tail_calls);
    vec_free(&cache->symbols);
    free(cache);
}

/* Functions by name */

/* FNV-1a, without a symbol version. */
static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name && *name != '@'; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return hash;
}

/* Whether `symbol` is `name`, alone or followed by `separator`. */
static bool has_base_name(const Symbol *symbol, const char *name, const char *separator)
{
    const size_t length = strlen(name);
    return strncmp(symbol->name, name, length) == 0 &&
           (!symbol->name[length] ||
            strncmp(symbol->name + length, separator, strlen(separator)) == 0);
}

/* `unit` has the reference, or is null if that is in another module. A hidden symbol is local after
 * linking, so a local symbol of another unit counts if it is the only one with its name. */
static const Function *find_named_function(const ChainSearch *search, size_t module,
                                           const char *name, const Unit *unit)
{
    const Model *model = get_model(search, module);
    TailCallCache *cache = get_cache(search, module);
    if (cache->symbols.count == 0) {
        vec_each (symbol, &model->layout.functions)
            vec_push(&cache->symbols, {hash_name(symbol->name), symbol});
        vec_sort_by(&cache->symbols, name_hash);
    }
    const uint64_t hash = hash_name(name);
    const size_t first = vec_lower_bound(&cache->symbols, name_hash, hash);
    const size_t end = vec_upper_bound(&cache->symbols, name_hash, hash);
    const Function *found = nullptr;
    for (size_t i = first; i < end && i - first < MAX_ALIAS_CANDIDATES; i++) {
        const Symbol *symbol = cache->symbols.items[i].symbol;
        const Function *function = model_find_function(model, symbol->address);
        if (!function || !has_base_name(symbol, name, "@@"))
            continue;
        if (unit && function->unit == unit)
            return function;
        if (symbol->binding != STB_LOCAL || (unit && end - first == 1))
            found = function;
    }
    return found;
}

/* Whether `target` names the callee, or a function of which the callee may be a clone. */
static bool names_callee(const ChainSearch *search, const CallTarget *target)
{
    const SymbolAliases aliases = layout_find_aliases(
        &get_model(search, search->callee.module)->layout, search->callee.function->code.start);
    for (size_t i = 0; i < aliases.count && i < MAX_ALIAS_CANDIDATES; i++)
        if (has_base_name(&aliases.items[i], target->name, target->is_declaration ? "@" : "."))
            return true;
    return false;
}

/* `target` is a direct call in `module`. */
static FunctionRef resolve_target(const ChainSearch *search, size_t module,
                                  const CallTarget *target)
{
    if (target->function)
        return (FunctionRef){module, target->function};
    if (names_callee(search, target))
        return search->callee;
    const Function *caller = model_find_function(get_model(search, module), target->address);
    FunctionRef found = {
        module, find_named_function(search, module, target->name, caller ? caller->unit : nullptr)};
    vec_each (other, &search->available_modules)
        if (!found.function && target->is_declaration)
            found =
                (FunctionRef){*other, find_named_function(search, *other, target->name, nullptr)};
    return found;
}

/* Paths */

static int compare_functions(const void *left, const void *right)
{
    const Function *a = ((const FunctionTailCalls *)left)->function;
    const Function *b = ((const FunctionTailCalls *)right)->function;
    return (a > b) - (a < b);
}

static const CallTargets *get_tail_calls(const ChainSearch *search, FunctionRef ref)
{
    TailCallCache *cache = get_cache(search, ref.module);
    FunctionTailCalls *const *cached =
        tfind(&(FunctionTailCalls){.function = ref.function}, &cache->functions, compare_functions);
    if (cached)
        return &(*cached)->calls;
    FunctionTailCalls *tail_calls = mem_alloc(1, sizeof *tail_calls);
    tail_calls->function = ref.function;
    model_list_tail_calls(get_model(search, ref.module), ref.function, &tail_calls->calls);
    if (!tsearch(tail_calls, &cache->functions, compare_functions))
        mem_exit_out_of_memory();
    return &tail_calls->calls;
}

/* The fragments of a function share its DIE. */
static bool is_same_function(FunctionRef a, FunctionRef b)
{
    return a.module == b.module &&
           (a.function == b.function || (a.function->unit && a.function->unit == b.function->unit &&
                                         a.function->die == b.function->die));
}

static bool is_same_site(JumpSite a, JumpSite b)
{
    return a.module == b.module && a.address == b.address;
}

static void record_path(ChainSearch *search)
{
    const JumpPath *path = &search->path, *first = &search->first_path;
    if (first->length == 0) {
        search->first_path = *path;
        search->prefix_length = search->suffix_length = path->length;
    }
    size_t prefix = 0, suffix = 0;
    while (prefix < search->prefix_length && prefix < path->length &&
           is_same_site(path->sites[prefix], first->sites[prefix]))
        prefix++;
    while (suffix < search->suffix_length && suffix < path->length &&
           is_same_site(path->sites[path->length - 1 - suffix],
                        first->sites[first->length - 1 - suffix]))
        suffix++;
    search->prefix_length = prefix;
    search->suffix_length = suffix;
}

static bool is_on_path(const JumpPath *path, JumpSite site)
{
    for (size_t i = 0; i < path->length; i++)
        if (is_same_site(path->sites[i], site))
            return true;
    return false;
}

/* Records each path from `target`, a call in `module`. Returns false if not all can be listed. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_CHAIN_LENGTH bounds the depth */
static bool follow_call(ChainSearch *search, size_t module, const CallTarget *target)
{
    if (!target->function && !target->name)
        return false;
    const FunctionRef function = resolve_target(search, module, target);
    if (!function.function)
        return true;
    if (is_same_function(function, search->callee)) {
        record_path(search);
        return true;
    }
    const CallTargets *calls = get_tail_calls(search, function);
    vec_each (call, calls) {
        const JumpSite site = {function.module, call->address};
        if (is_on_path(&search->path, site))
            continue;
        if (search->path.length == MAX_CHAIN_LENGTH ||
            ++search->step_count > search->max_step_count)
            return false;
        search->path.sites[search->path.length++] = site;
        if (!follow_call(search, function.module, call))
            return false;
        search->path.length--;
    }
    return true;
}

static void find_chain(ChainSearch *search, CoreReport *report, TailCallChain *chain)
{
    const SymbolizedPc *caller = &report->pcs.items[chain->pc_pair / report->pcs.count];
    const SymbolizedPc *callee = &report->pcs.items[chain->pc_pair % report->pcs.count];
    const Model *caller_model = get_model(search, caller->module);
    const Model *callee_model = get_model(search, callee->module);
    CallTarget target;
    if (!caller_model || !callee_model ||
        !model_find_call_target(caller_model, caller->model_address + 1, &target))
        return;
    search->callee =
        (FunctionRef){callee->module, model_find_function(callee_model, callee->model_address)};
    search->path.length = search->first_path.length = 0;
    search->max_step_count =
        search->step_count < MAX_STEPS_PER_CORE ? search->step_count + MAX_STEPS_PER_FRAME : 0;
    if (!search->callee.function || !follow_call(search, caller->module, &target))
        return;
    const JumpPath *path = &search->first_path;
    chain->first = report->tail_call_pcs.count;
    for (size_t i = path->length; i-- > 0;)
        if (i < search->prefix_length || path->length - i <= search->suffix_length)
            vec_push(&report->tail_call_pcs, {.module = path->sites[i].module,
                                              .model_address = path->sites[i].address,
                                              .address = path->sites[i].address});
    chain->count = report->tail_call_pcs.count - chain->first;
}

/* Returns false unless the frame before `frame` is known to be what it called. */
static bool get_pc_pair(const CoreReport *report, const StackFrame *frame, uint64_t *pc_pair)
{
    if (frame->number == 0 || frame[-1].number + 1 != frame->number || !frame->is_return_address ||
        stack_frame_is_guessed(frame))
        return false;
    *pc_pair = (uint64_t)(core_get_pc_info(report, frame) - report->pcs.items) * report->pcs.count +
               (uint64_t)(core_get_pc_info(report, frame - 1) - report->pcs.items);
    return true;
}

void find_tail_calls(CoreReport *report, LintedModule *const *modules, size_t module_count)
{
    ChainSearch search = {.modules = modules};
    for (size_t i = 0; i < module_count; i++)
        if (core_has_frames_in_module(report, i) && modules[i]->lint && !modules[i]->is_jit_object)
            vec_push(&search.available_modules, i);
    VEC(TailCallChain) chains = {};
    vec_each (stack, &report->stacks) {
        vec_each (frame, &stack->frames) {
            TailCallChain chain = {};
            if (get_pc_pair(report, frame, &chain.pc_pair))
                vec_push(&chains, chain);
        }
    }
    vec_sort_by(&chains, pc_pair);
    vec_each (chain, &chains) {
        if (chain == chains.items || chain[-1].pc_pair != chain->pc_pair)
            find_chain(&search, report, chain);
        if (chain->count > 0)
            vec_push(&report->tail_call_chains, *chain);
    }
    vec_free(&chains);
    vec_free(&search.available_modules);
}

TailCalls core_get_tail_calls(const CoreReport *report, const StackFrame *frame)
{
    uint64_t pc_pair = 0;
    const size_t after = get_pc_pair(report, frame, &pc_pair)
                             ? vec_upper_bound(&report->tail_call_chains, pc_pair, pc_pair)
                             : 0;
    const TailCallChain *chain = after ? &report->tail_call_chains.items[after - 1] : nullptr;
    return chain && chain->pc_pair == pc_pair
               ? (TailCalls){report->tail_call_pcs.items + chain->first, chain->count}
               : (TailCalls){};
}
