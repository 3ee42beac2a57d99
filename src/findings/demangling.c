#include "findings/demangling.h"

#include "base/demangle.h"
#include "base/parallel.h"
#include "base/sort.h"

constexpr size_t PARALLEL_THRESHOLD = 256;
/* Reports repeat these names for each finding. */
constexpr size_t MAX_FUNCTION_NAME_LENGTH = 4096;
constexpr size_t MAX_RELATED_NAME_LENGTH = 512;

/* One reference to a symbol from a finding. */
typedef struct {
    uint64_t key; /* sort key that groups the uses of one symbol */
    const char *symbol;
    Finding *finding;
} SymbolUse;

typedef VEC(SymbolUse) SymbolUses;

/* Receives all `uses` of one symbol and its demangled name, which it may modify. */
typedef void DemangledNameSetter(const SymbolUses *uses, char *demangled, Arena *arena);

typedef struct {
    VEC(SymbolUses) groups;
    DemangledNameSetter *set_name;
    Arena *arenas; /* one for each worker */
} DemanglingJob;

static void set_function_names(const SymbolUses *uses, char *demangled, Arena *arena)
{
    truncate_name(demangled, MAX_FUNCTION_NAME_LENGTH);
    const char *function = arena_strdup(arena, demangled);
    vec_each (use, uses)
        use->finding->function = function;
}

static void expand_messages(const SymbolUses *uses, char *demangled, Arena *arena)
{
    truncate_name(demangled, MAX_RELATED_NAME_LENGTH);
    const char *pattern = nullptr, *message = nullptr;
    vec_each (use, uses) {
        if (!pattern || strcmp(pattern, use->finding->message) != 0) {
            pattern = use->finding->message;
            const char *placeholder = strstr(pattern, RELATED_SYMBOL_PLACEHOLDER);
            message = placeholder ? arena_printf(arena, "%.*s%s%s", (int)(placeholder - pattern),
                                                 pattern, demangled,
                                                 placeholder + strlen(RELATED_SYMBOL_PLACEHOLDER))
                                  : pattern;
        }
        use->finding->message = message;
    }
}

static void demangle_group(void *context, size_t index, unsigned worker)
{
    const DemanglingJob *job = context;
    const SymbolUses *uses = &job->groups.items[index];
    AUTO_FREE char *demangled = demangle_symbol(uses->items[0].symbol);
    job->set_name(uses, demangled, &job->arenas[worker]);
}

/* Demangles once for each run of uses of one symbol. */
static void demangle_uses(const SymbolUses *uses, DemangledNameSetter *set_name, unsigned jobs,
                          Arena *arena)
{
    AUTO_FREE Arena *arenas = mem_alloc(jobs, sizeof *arenas);
    DemanglingJob job = {.set_name = set_name, .arenas = arenas};
    vec_each (use, uses) {
        if (use == uses->items ||
            (use->symbol != use[-1].symbol && strcmp(use->symbol, use[-1].symbol) != 0))
            vec_push(&job.groups, {.items = use});
        vec_last(&job.groups)->count++;
    }
    parallel_for(job.groups.count > PARALLEL_THRESHOLD ? jobs : 1, job.groups.count, demangle_group,
                 &job);
    for (unsigned worker = 0; worker < jobs; worker++)
        arena_merge(arena, &arenas[worker]);
    vec_free(&job.groups);
}

void findings_demangle(Finding *const *findings, size_t count, unsigned jobs, Arena *arena)
{
    SymbolUses functions = {}, related = {};
    for (size_t i = 0; i < count; i++) {
        Finding *finding = findings[i];
        if (finding->symbol)
            vec_push(&functions, {.symbol = finding->symbol, .finding = finding});
        if (finding->related_symbol)
            vec_push(&related,
                     {(uintptr_t)finding->related_symbol, finding->related_symbol, finding});
    }
    /* A function's findings are already adjacent, and the sink interns `related_symbol`. */
    vec_sort_by(&related, key);
    demangle_uses(&functions, set_function_names, jobs, arena);
    demangle_uses(&related, expand_messages, jobs, arena);
    vec_free(&functions);
    vec_free(&related);
}
