#include "gate/exceptions.h"

#include "base/demangle.h"
#include "gate/identity.h"
#include "glob_index.h"

struct ExceptionIndex {
    GlobIndex symbols, units, files;
    GlobHits unrestricted; /* the exceptions without any glob */
};

static void add_globs(GlobIndex *index, const Globs *globs, uint64_t owner)
{
    vec_each (glob, globs)
        glob_index_add(index, *glob, owner);
}

void exceptions_build_index(GateExceptions *exceptions)
{
    struct ExceptionIndex *index = exceptions->index = mem_alloc(1, sizeof *index);
    for (uint64_t i = 0; i < exceptions->list.count; i++) {
        const GateException *exception = &exceptions->list.items[i];
        add_globs(&index->symbols, &exception->symbols, i);
        add_globs(&index->units, &exception->units, i);
        add_globs(&index->files, &exception->files, i);
        if (exception->symbols.count + exception->units.count + exception->files.count == 0)
            vec_push(&index->unrestricted, {i});
    }
    glob_index_sort(&index->symbols);
    glob_index_sort(&index->units);
    glob_index_sort(&index->files);
}

static void search_path(const GlobIndex *index, const char *path, GlobHits *hits)
{
    for (const char *tail = path; tail && index->count > 0;) {
        glob_index_search(index, tail, hits);
        tail = strchr(tail, '/');
        tail = tail ? tail + 1 : nullptr;
    }
}

/* An archive member also matches by its own name and by the archive's. */
static void search_file(const GlobIndex *index, const CheckedFile *file, GlobHits *hits)
{
    const char *path = file->lint.path;
    MemberOffsets offsets = file->member_offsets;
    search_path(index, path, hits);
    AUTO_FREE char *archive = mem_strdup(path);
    for (const char *member; (member = path_split_member(archive, &offsets));) {
        search_path(index, archive, hits);
        search_path(index, member, hits);
    }
}

static void search_symbol(const GlobIndex *index, const char *symbol, GlobHits *hits)
{
    if (!symbol || index->count == 0)
        return;
    AUTO_FREE char *normalized = normalize_symbol(symbol);
    AUTO_FREE char *demangled = demangle_symbol(symbol);
    glob_index_search(index, symbol, hits);
    if (strcmp(normalized, symbol) != 0)
        glob_index_search(index, normalized, hits);
    if (strcmp(demangled, symbol) != 0)
        glob_index_search(index, demangled, hits);
}

/* The exceptions whose globs match each name of a finding; cached, since the next finding usually
 * has the same names. */
typedef struct {
    GlobHits symbol, unit, file;
    GlobHits any_symbol; /* the candidates that have no symbol glob */
} Matches;

static void add_any_symbol_hits(const GateExceptions *exceptions, const GlobHits *hits,
                                GlobHits *any_symbol)
{
    vec_each (hit, hits)
        if (exceptions->list.items[hit->index].symbols.count == 0)
            vec_push(any_symbol, *hit);
}

static void update_unit_matches(const GateExceptions *exceptions, const char *unit,
                                Matches *matches)
{
    matches->unit.count = matches->any_symbol.count = 0;
    search_path(&exceptions->index->units, unit, &matches->unit);
    add_any_symbol_hits(exceptions, &exceptions->index->unrestricted, &matches->any_symbol);
    add_any_symbol_hits(exceptions, &matches->file, &matches->any_symbol);
    add_any_symbol_hits(exceptions, &matches->unit, &matches->any_symbol);
}

static bool is_filter_satisfied(const Globs *globs, const GlobHits *hits, uint64_t exception_index)
{
    return globs->count == 0 || glob_hits_contain(hits, exception_index);
}

static void apply_matching_exceptions(const GateExceptions *exceptions, const GlobHits *candidates,
                                      const Matches *matches, ReportEntry *entry)
{
    vec_each (hit, candidates) {
        GateException *exception = &exceptions->list.items[hit->index];
        if (exception->rules[entry->finding->rule] &&
            is_filter_satisfied(&exception->symbols, &matches->symbol, hit->index) &&
            is_filter_satisfied(&exception->units, &matches->unit, hit->index) &&
            is_filter_satisfied(&exception->files, &matches->file, hit->index)) {
            entry->disposition = DISPOSITION_EXCEPTED;
            exception->used = true;
        }
    }
}

void exceptions_apply(const GateExceptions *exceptions, CheckedFile *file)
{
    if (exceptions->list.count == 0 || file->entries.count == 0)
        return;
    Matches matches = {};
    search_file(&exceptions->index->files, file, &matches.file);
    const Finding *last = nullptr;
    vec_each (entry, &file->entries) {
        const Finding *finding = entry->finding;
        if (!last || last->unit != finding->unit)
            update_unit_matches(exceptions, finding->unit, &matches);
        if (!last || last->symbol != finding->symbol) {
            matches.symbol.count = 0;
            search_symbol(&exceptions->index->symbols, finding->symbol, &matches.symbol);
        }
        apply_matching_exceptions(exceptions, &matches.symbol, &matches, entry);
        apply_matching_exceptions(exceptions, &matches.any_symbol, &matches, entry);
        last = finding;
    }
    vec_free(&matches.any_symbol);
    vec_free(&matches.symbol);
    vec_free(&matches.unit);
    vec_free(&matches.file);
}

void exceptions_report_unused(const GateExceptions *exceptions, const char *config_path,
                              Report *report)
{
    vec_each (exception, &exceptions->list) {
        bool could_match = false;
        for (RuleId rule = 0; rule < RULE_COUNT; rule++)
            could_match |= exception->rules[rule] && report->rules[rule].enabled;
        if (could_match && !exception->used)
            report_add_notice(report, NOTICE_UNUSED_EXCEPTION, config_path, exception->line,
                              "this exception matches no finding; its reason was \"%s\"",
                              exception->reason);
    }
}

void exceptions_free(GateExceptions *exceptions)
{
    vec_each (exception, &exceptions->list) {
        vec_free(&exception->symbols);
        vec_free(&exception->units);
        vec_free(&exception->files);
    }
    vec_free(&exceptions->list);
    if (!exceptions->index)
        return;
    vec_free(&exceptions->index->symbols);
    vec_free(&exceptions->index->units);
    vec_free(&exceptions->index->files);
    vec_free(&exceptions->index->unrestricted);
    free(exceptions->index);
}
