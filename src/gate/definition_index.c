#include "definition_index.h"

#include "base/sort.h"
#include "gate/identity.h"

/* A function that more files define identifies none, and would make the search quadratic. */
constexpr size_t MAX_FILES_PER_DEFINITION = 64;
/* For a file that has lost most of its symbols, as by stripping. */
constexpr size_t MIN_SUBSET_MATCH_COUNT = 3;

static bool is_distinctive(uint64_t key)
{
    return key != identity_hash_string(0, "main");
}

static void add_definition(DefinitionIndex *index, uint64_t key)
{
    if (is_distinctive(key))
        vec_push(&index->definitions, {key, index->files.count});
}

/* Identifies a program whose only function is main: by its source's name, or else by its size. */
static uint64_t get_main_key(const MetricSnapshot *snapshot)
{
    vec_each (source, &snapshot->sources)
        if (source->anchor_count > 0 && strcmp(source->anchor_symbols[0], "main") == 0)
            return identity_hash_string(0, source->name);
    const FunctionSnapshot *function = snapshot_find_function(snapshot, "main");
    return function ? function->size : 0;
}

static void append_definitions(const DefinitionIndex *index, uint64_t key, FunctionDefinitions *out)
{
    for (size_t i = vec_lower_bound(&index->definitions, key, key);
         i < index->definitions.count && index->definitions.items[i].key == key; i++)
        vec_push(out, index->definitions.items[i]);
}

void definition_index_add(DefinitionIndex *index, const MetricSnapshot *snapshot)
{
    const size_t initial_count = index->definitions.count;
    vec_each (function, &snapshot->functions)
        if (!function_snapshot_is_stub(function))
            add_definition(index, function->key);
    /* A baseline of format 2 names only the anchor symbols. */
    if (snapshot->functions.count == 0)
        vec_each (source, &snapshot->sources)
            for (size_t i = 0; i < source->anchor_count; i++)
                add_definition(index, identity_hash_string(0, source->anchor_symbols[i]));
    if (index->definitions.count == initial_count && get_main_key(snapshot) != 0)
        add_definition(index, get_main_key(snapshot));
    vec_push(&index->files, {.snapshot = snapshot});
}

void definition_index_finalize(DefinitionIndex *index)
{
    vec_sort_by(&index->definitions, key);
    FunctionDefinition *definitions = index->definitions.items;
    size_t retained_count = 0;
    for (size_t start = 0, end = 0; start < index->definitions.count; start = end) {
        while (end < index->definitions.count && definitions[end].key == definitions[start].key)
            end++;
        for (size_t i = start; i < end && end - start <= MAX_FILES_PER_DEFINITION; i++) {
            index->files.items[definitions[i].file_index].definition_count++;
            definitions[retained_count++] = definitions[i];
        }
    }
    index->definitions.count = retained_count;
}

/* LLVM IR has none, and is not comparable with the file that is compiled from it. */
static bool has_machine_code(const MetricSnapshot *snapshot)
{
    return snapshot->coverage[COVERAGE_LINES].total + snapshot->coverage[COVERAGE_UNWIND].total +
               snapshot->coverage[COVERAGE_EXPLAINED].total >
           0;
}

const MetricSnapshot *definition_index_find_match(const DefinitionIndex *index,
                                                  const MetricSnapshot *file)
{
    FunctionDefinitions shared = {};
    size_t function_count = 0;
    vec_each (function, &file->functions) {
        if (function_snapshot_is_stub(function) || !is_distinctive(function->key))
            continue;
        function_count++;
        append_definitions(index, function->key, &shared);
    }
    if (function_count == 0)
        append_definitions(index, get_main_key(file), &shared);
    vec_sort_by(&shared, file_index);

    const MetricSnapshot *best = nullptr;
    double best_similarity = 0;
    for (size_t start = 0, end; start < shared.count; start = end) {
        end = vec_upper_bound(&shared, file_index, shared.items[start].file_index);
        const IndexedFile *candidate = &index->files.items[shared.items[start].file_index];
        const size_t shared_count = end - start;
        const bool is_match =
            shared_count * 2 > candidate->definition_count ||
            (shared_count * 2 > function_count && shared_count >= MIN_SUBSET_MATCH_COUNT);
        const double similarity =
            (double)shared_count / (double)(candidate->definition_count + function_count);
        if (is_match && similarity > best_similarity &&
            has_machine_code(candidate->snapshot) == has_machine_code(file)) {
            best = candidate->snapshot;
            best_similarity = similarity;
        }
    }
    vec_free(&shared);
    return best;
}

void definition_index_deinit(DefinitionIndex *index)
{
    vec_free(&index->files);
    vec_free(&index->definitions);
}
