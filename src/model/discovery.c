/* Finds functions that are in no table. Bytes count as code only if something references them. The
 * more expensive sources of references are searched only while a gap remains. */
#include "build.h"

#include "base/sort.h"
#include "model/exidx.h"

constexpr uint64_t STEPS_PER_BYTE = 8; /* bounds the total cost of failed probes */
/* Bytes from a ppc64 function's start to its local entry. */
constexpr uint64_t MAX_LOCAL_ENTRY_OFFSET = 16;
constexpr uint64_t MAX_ALIGNMENT = 64;
constexpr uint64_t CHUNK_SIZE = 512; /* bytes */

typedef struct {
    Model *model;
    const Layout *layout;
    const Image *image;
    Ranges gaps;                /* as of the start of the pass */
    uint64_t *gap_offsets;      /* for each gap, the index of its first byte in `claimed` */
    Bitmap claimed;             /* the bytes of the functions found in this pass */
    Bitmap chunks;              /* the chunks of `claimed` that have a bit set */
    CodeReferences definite;    /* pending references that are known to target code */
    CodeReferences speculative; /* references that may target data */
    CodeReferences scratch;
    CodeEntries callees;
    Functions found;
    Ranges data; /* fillers, and address-taken ranges that do not decode */
    uint64_t remaining_steps;
    unsigned jobs;
} FunctionSearch;

/* Whether most data decodes as instructions. With a variable length, it soon has an invalid one. */
static bool has_dense_encoding(const FunctionSearch *search)
{
    return search->image->arch->alignment > 1;
}

static uint64_t find_next_bit(Bitmap bitmap, uint64_t first, uint64_t end)
{
    bitmap.size = end < bitmap.size ? end : bitmap.size;
    const uint64_t next = bitmap_find_next(&bitmap, first);
    return next < bitmap.size ? next : end;
}

/* The index of the first claimed byte in [first, end), or `end`. */
static uint64_t find_next_claimed(const FunctionSearch *search, uint64_t first, uint64_t end)
{
    const uint64_t next_chunk = first / CHUNK_SIZE + 1;
    uint64_t next = find_next_bit(search->claimed, first, next_chunk * CHUNK_SIZE);
    if (next == next_chunk * CHUNK_SIZE)
        next = find_next_bit(
            search->claimed,
            find_next_bit(search->chunks, next_chunk, end / CHUNK_SIZE + 1) * CHUNK_SIZE, end);
    return next < end ? next : end;
}

/* The range from `address` to the next known code. Empty if `address` is claimed or in no gap. */
static Range get_unclaimed_range(const FunctionSearch *search, uint64_t address)
{
    const Range *gap = ranges_find(&search->gaps, address);
    if (!gap)
        return (Range){0, 0};
    const uint64_t first = search->gap_offsets[gap - search->gaps.items] + (address - gap->start);
    const uint64_t max_size =
        gap->end - address < MAX_PROBE_SIZE ? gap->end - address : MAX_PROBE_SIZE;
    if (first >= search->claimed.size)
        return (Range){0, 0};
    const uint64_t end =
        first + max_size < search->claimed.size ? first + max_size : search->claimed.size;
    return unwind_clip_to_exidx_entry(
        search->model->unwind,
        range_from_size(address, find_next_claimed(search, first, end) - first));
}

static void add_function(FunctionSearch *search, Range code, bool is_thumb)
{
    const Range *gap = ranges_find(&search->gaps, code.start);
    const uint64_t first =
        search->gap_offsets[gap - search->gaps.items] + (code.start - gap->start);
    for (uint64_t i = 0; i < range_get_size(code); i++) {
        bitmap_add(&search->claimed, first + i);
        bitmap_add(&search->chunks, (first + i) / CHUNK_SIZE);
    }
    vec_push(&search->found, {.code = code, .is_thumb = is_thumb});
}

/* Moves the references in `scratch` to the queues. A sweep may decode data, so its jumps are
 * speculative. */
static void queue_references(FunctionSearch *search, bool are_jumps_definite)
{
    vec_each (reference, &search->scratch) {
        if (!ranges_find(&search->gaps, reference->target.address))
            continue;
        if (reference->kind == CODE_REF_CALL)
            vec_push(&search->callees, reference->target);
        if (reference->kind == CODE_REF_CALL ||
            (reference->kind == CODE_REF_JUMP && are_jumps_definite))
            vec_push(&search->definite, *reference);
        else
            vec_push(&search->speculative, *reference);
    }
    search->scratch.count = 0;
}

/* Constant tables often decode, but rarely into the control flow of a complete function. */
static bool is_plausible_function(const FunctionSearch *search, const ProbeResult *probe,
                                  Range bounds, CodeReferenceKind reference_kind)
{
    if (probe->is_invalid || probe->overruns_bounds)
        return false;
    /* Where one word in 64 decodes as a call, a function must also have saved its link register. */
    const Abi *abi = search->image->arch->abi;
    const bool needs_frame = abi && abi->pushed_by_call == 0 && reference_kind != CODE_REF_JUMP;
    if (probe->has_direct_call && (probe->adjusts_stack || !needs_frame))
        return true;
    const Range continuation = range_intersect(bounds, range_from_size(probe->end, MAX_ALIGNMENT));
    const uint64_t next = probe_skip_padding(search->layout, continuation);
    const bool ends_at_boundary = probe->end == bounds.end || next == bounds.end ||
                                  (next > probe->end && next % 16 == 0) ||
                                  layout_find_symbol(search->layout, next);
    return probe->has_exit && !probe->is_unbalanced && ends_at_boundary;
}

/* Stores the references of the probed code in `scratch`. */
static ProbeResult probe_range(FunctionSearch *search, Range bounds, bool is_thumb)
{
    search->scratch.count = 0;
    const ProbeRequest request = {.entry = {bounds.start, is_thumb}, .bounds = bounds};
    const ProbeResult probe = probe_code(search->layout, request, &search->scratch);
    search->remaining_steps -=
        probe.step_count < search->remaining_steps ? probe.step_count : search->remaining_steps;
    return probe;
}

static bool has_jump_into(const CodeReferences *references, Range range)
{
    vec_each (reference, references) {
        if (reference->kind == CODE_REF_JUMP && range_contains(range, reference->target.address))
            return true;
    }
    return false;
}

/* Switch cases follow `function` and jump back into it. Returns the end of the last case. */
static uint64_t follow_switch_cases(FunctionSearch *search, Range function, uint64_t limit,
                                    bool is_thumb)
{
    while (search->remaining_steps > 0) {
        const Range after = range_intersect((Range){function.end, limit},
                                            range_from_size(function.end, MAX_ALIGNMENT));
        const Range bounds = {probe_skip_padding(search->layout, after), limit};
        const ProbeResult probe = probe_range(search, bounds, is_thumb);
        if (probe.is_invalid || probe.overruns_bounds || probe.end <= bounds.start ||
            !has_jump_into(&search->scratch, (Range){function.start + 1, function.end}))
            break;
        queue_references(search, true);
        function.end = probe.end;
    }
    return function.end;
}

/* Whether an indirect jump ends `probe`, and valid blocks fill `bounds` after it, as the cases of
 * an assembly function do. Data rarely decodes that far. */
static bool is_followed_by_cases(FunctionSearch *search, const ProbeResult *probe, Range bounds)
{
    constexpr uint64_t FUNCTION_ALIGNMENT = 16;
    if (!probe->has_indirect_jump || probe->is_invalid || probe->overruns_bounds ||
        bounds.start % FUNCTION_ALIGNMENT || has_dense_encoding(search))
        return false;
    for (Range rest = {probe->end, bounds.end}; search->remaining_steps > 0;) {
        rest.start = probe_skip_padding(search->layout, rest);
        if (range_is_empty(rest))
            return true;
        const ProbeResult next = probe_code(
            search->layout, (ProbeRequest){.entry = {rest.start, false}, .bounds = rest}, nullptr);
        search->remaining_steps -=
            next.step_count < search->remaining_steps ? next.step_count : search->remaining_steps;
        if (next.is_invalid || next.overruns_bounds || next.end <= rest.start)
            break;
        rest.start = next.end;
    }
    return false;
}

/* A lone jump is too short to be plausible, but its target may be. Only forward jumps are queued,
 * which prevents cycles. */
static void queue_forward_jumps(FunctionSearch *search, uint64_t end)
{
    vec_each (reference, &search->scratch) {
        if (reference->kind == CODE_REF_JUMP && reference->target.address >= end &&
            ranges_find(&search->gaps, reference->target.address))
            vec_push(&search->speculative, *reference);
    }
}

static void follow_reference(FunctionSearch *search, CodeReference reference, bool is_definite)
{
    const Range bounds = get_unclaimed_range(search, reference.target.address);
    if (range_is_empty(bounds) || search->remaining_steps == 0 ||
        bounds.start % search->image->arch->alignment)
        return;
    const ProbeResult probe = probe_range(search, bounds, reference.target.is_thumb);
    if (probe.end > bounds.start &&
        (is_definite || is_plausible_function(search, &probe, bounds, reference.kind))) {
        Range code = {bounds.start, probe.end};
        if (reference.kind == CODE_REF_ADDRESS || reference.kind == CODE_REF_POINTER)
            vec_push(&search->callees,
                     reference.target); /* prevents a merge into the preceding function */
        queue_references(search, !probe.is_invalid);
        if (probe.has_indirect_jump)
            code.end = follow_switch_cases(search, code, bounds.end, reference.target.is_thumb);
        add_function(search, code, reference.target.is_thumb);
    } else if (reference.kind != CODE_REF_JUMP && is_followed_by_cases(search, &probe, bounds)) {
        vec_push(&search->callees, reference.target);
        search->scratch.count = 0;
        probe_sweep_range(search->layout, bounds, false, &search->scratch);
        queue_references(search, false);
        add_function(search, bounds, false);
    } else if (reference.kind == CODE_REF_JUMP && !probe.is_invalid && !probe.overruns_bounds) {
        queue_forward_jumps(search, probe.end);
    }
    search->scratch.count = 0;
}

static void follow_definite_references(FunctionSearch *search)
{
    /* Calls come first: a jump may target the middle of an undiscovered function. */
    CodeReferences jumps = {};
    for (size_t next = 0; search->definite.count > 0 || next < jumps.count;) {
        if (search->definite.count == 0)
            follow_reference(search, jumps.items[next++], true);
        else if (vec_last(&search->definite)->kind == CODE_REF_JUMP)
            vec_push(&jumps, search->definite.items[--search->definite.count]);
        else
            follow_reference(search, search->definite.items[--search->definite.count], true);
    }
    vec_free(&jumps);
}

/* In descending address order, so that a function ends at the start of the next one found. */
static void follow_speculative_references(FunctionSearch *search)
{
    CodeReferences visited = {};
    while (search->speculative.count > 0) {
        CodeReferences references = search->speculative;
        search->speculative = (CodeReferences){};
        vec_sort_by(&references, target.address);
        for (size_t i = references.count; i-- > 0;) {
            const CodeReference reference = references.items[i];
            if (i > 0 && references.items[i - 1].target.address == reference.target.address &&
                references.items[i - 1].kind == reference.kind)
                continue;
            follow_reference(search, reference, false);
            follow_definite_references(search);
            vec_push(&visited, reference);
        }
        vec_free(&references);
    }
    vec_free(&search->speculative);
    search->speculative = visited;
}

static void follow_entries(FunctionSearch *search, const CodeEntries *entries)
{
    vec_each (entry, entries) {
        vec_push(&search->callees, *entry);
        vec_push(&search->definite, {*entry, CODE_REF_CALL});
    }
}

/* Sources of references */

static void follow_startup_entries(FunctionSearch *search, const StartupEntries *startup)
{
    if (search->image->type != ET_REL && search->image->entry != 0)
        vec_push(&search->definite,
                 {pointer_resolve_code_entry(search->image, search->image->entry), CODE_REF_CALL});
    follow_entries(search, &startup->hooks);
    follow_entries(search, &startup->constructors);
    follow_entries(search, &startup->destructors);
    vec_each (hook, &startup->hooks) {
        probe_code(
            search->layout,
            (ProbeRequest){.entry = *hook,
                           .bounds = range_from_size(hook->address, MAX_STARTUP_HELPER_SIZE)},
            &search->scratch);
        queue_references(search, true);
    }
    follow_definite_references(search);
}

/* Assemblers emit line rows only for instructions, and FDEs cover only code. */
static void follow_line_rows(FunctionSearch *search)
{
    const Model *model = search->model;
    vec_each (gap, &search->gaps) {
        const Code code = image_get_code(search->image, *gap);
        for (uint64_t address = gap->start; address < gap->start + code.bytes.size; address++) {
            const bool is_in_fde =
                address == gap->start && unwind_find_fde(model->unwind, FRAME_EH, address);
            if (!is_in_fde && !model->debug)
                break;
            if (is_in_fde || model_is_row_start(model, address)) {
                const uint64_t start = probe_skip_padding(
                    search->layout, range_intersect(*gap, range_from_size(address, MAX_ALIGNMENT)));
                follow_reference(
                    search,
                    (CodeReference){{start, layout_is_thumb(search->layout, start)}, CODE_REF_JUMP},
                    true);
                follow_definite_references(search);
            }
        }
    }
}

/* Runs before the sweep, whose references from literal pools may point into these functions. */
static void follow_exidx(FunctionSearch *search)
{
    exidx_collect_references(search->model, &search->gaps, &search->definite);
    follow_definite_references(search);
}

static void add_labels(FunctionSearch *search)
{
    vec_each (symbol, &search->layout->other_symbols) {
        if (ranges_find(&search->gaps, symbol->address) &&
            (symbol->type == STT_OBJECT
                 ? symbol->size > 0
                 : symbol->type == STT_NOTYPE &&
                       layout_find_symbol(search->layout, symbol->address) == symbol))
            vec_push(&search->speculative,
                     {{symbol->address, layout_is_thumb(search->layout, symbol->address)},
                      CODE_REF_POINTER});
    }
}

/* Excludes a linker's jump over its stubs, which may follow a function without being part of it. */
static bool uses_frame(const FunctionSearch *search, uint64_t address)
{
    const ProbeRequest request = {.entry = {address, false},
                                  .bounds = get_unclaimed_range(search, address)};
    const ProbeResult probe = probe_code(search->layout, request, nullptr);
    return probe.has_direct_call || probe.adjusts_stack;
}

/* The bytes after `code` are code if it falls through, and may be if it ends in a call or has an
 * indirect jump. */
static void queue_following_code(FunctionSearch *search, Range code, bool falls_through)
{
    const ProbeRequest request = {
        .entry = {code.start, false}, .bounds = code, .is_single_function = true};
    const ProbeResult probe = probe_code(search->layout, request, nullptr);
    const uint64_t next =
        probe_skip_padding(search->layout, range_from_size(code.end, MAX_ALIGNMENT));
    const CodeReference reference = {{next, false}, CODE_REF_JUMP};
    if (falls_through && probe.overruns_bounds)
        vec_push(&search->definite, reference);
    else if ((probe.has_indirect_jump || (probe.ends_in_call && next == code.end)) &&
             (falls_through || uses_frame(search, next)))
        vec_push(&search->speculative, reference);
}

static void sweep_functions(FunctionSearch *search)
{
    const Functions *functions = &search->model->functions;
    Bitmap referrers = gaps_find_referrers(search->model, &search->gaps, search->jobs);
    vec_each (function, functions) {
        const Range code = function->code;
        const bool borders_gap = !range_is_empty(
            ranges_find_first_overlap(&search->gaps, range_from_size(code.end, MAX_ALIGNMENT)));
        if (!borders_gap && !bitmap_has(&referrers, (uint64_t)(function - functions->items)))
            continue;
        const bool is_thumb = model_is_thumb(search->model, function);
        const bool falls_through =
            probe_sweep_range(search->layout, code, is_thumb, &search->scratch).falls_through;
        /* Thumb functions end in literal pools, which a sweep decodes as code that falls through.
         */
        if (borders_gap && !search->image->arch->decode_thumb)
            queue_following_code(search, code, falls_through);
        queue_references(search, false);
    }
    bitmap_free(&referrers);
}

/* Updating the model */

/* Extends a function bounded only by its symbol or FDE, if its control flow reaches `continuation`.
 */
static bool try_extend_function(FunctionSearch *search, const Function *continuation)
{
    Model *model = search->model;
    const Function *previous = model_find_function(model, continuation->code.start - 1);
    if (!previous || previous->unit || previous->is_discovered || previous->is_extended ||
        code_entries_contain(&search->callees, continuation->code.start) ||
        layout_find_symbol(search->layout, continuation->code.start))
        return false;
    const ProbeRequest request = {.entry = {previous->code.start, model_is_thumb(model, previous)},
                                  .bounds = {previous->code.start, continuation->code.end},
                                  .is_single_function = true};
    if (probe_code(search->layout, request, nullptr).end <= continuation->code.start)
        return false;
    Function *function = &model->functions.items[previous - model->functions.items];
    function->code.end = continuation->code.end;
    function->is_extended = true;
    return true;
}

/* A probe continues past a noreturn call, so `function` is split at each call target in it. */
static void split_at_callees(const FunctionSearch *search, Function function, Functions *functions)
{
    const uint64_t end = function.code.end;
    const uint64_t max_entry_offset = has_dense_encoding(search) ? MAX_LOCAL_ENTRY_OFFSET : 0;
    function.is_discovered = function.has_inferred_end = true;
    size_t next = vec_upper_bound(&search->callees, address, function.code.start);
    while (function.code.start < end) {
        while (next < search->callees.count &&
               search->callees.items[next].address - function.code.start <= max_entry_offset)
            next++;
        const uint64_t callee =
            next < search->callees.count ? search->callees.items[next].address : end;
        function.code.end = callee < end ? callee : end;
        function.symbol = layout_find_symbol(search->layout, function.code.start);
        vec_push(functions, function);
        function.code.start = function.code.end;
    }
}

/* A function may have absorbed the next one before a reference to that was followed. */
static void add_inner_starts(FunctionSearch *search)
{
    if (search->image->arch->decode_thumb) /* literal pools defeat a linear sweep */
        return;
    CodeEntries pointers = {};
    vec_each (reference, &search->speculative)
        if (reference->kind != CODE_REF_JUMP && !has_dense_encoding(search))
            vec_push(&pointers, reference->target);
    vec_sort_by(&pointers, address);
    vec_each (function, &search->found) {
        function_find_inner_starts(search->layout, function->code, &pointers, &search->callees);
        /* A function that ends in a noreturn call must not be extended. */
        const Function *previous = model_find_function(search->model, function->code.start - 1);
        if (previous && !previous->is_discovered)
            function_find_inner_starts(search->layout, previous->code, &(CodeEntries){},
                                       &search->callees);
    }
    vec_free(&pointers);
}

static void set_gaps(FunctionSearch *search, Ranges gaps)
{
    vec_free(&search->gaps);
    search->gaps = gaps;
    free(search->gap_offsets);
    search->gap_offsets = mem_alloc(search->gaps.count, sizeof *search->gap_offsets);
    uint64_t size = 0;
    for (size_t i = 0; i < search->gaps.count; i++) {
        search->gap_offsets[i] = size;
        size += image_get_code(search->image, search->gaps.items[i]).bytes.size;
    }
    bitmap_free(&search->claimed);
    search->claimed = bitmap_new(size < search->image->file_size ? size : search->image->file_size);
    bitmap_free(&search->chunks);
    search->chunks = bitmap_new(search->claimed.size / CHUNK_SIZE + 1);
}

/* Returns whether a gap remains. */
static bool finish_pass(FunctionSearch *search)
{
    if (search->found.count > 0) {
        Functions functions = {};
        vec_sort_by(&search->found, code.start);
        add_inner_starts(search);
        vec_sort_by(&search->callees, address);
        vec_each (function, &search->found) {
            if (!try_extend_function(search, function))
                split_at_callees(search, *function, &functions);
        }
        search->found.count = 0;
        functions_fill_gaps(&search->model->functions, &functions);
        set_gaps(search, gaps_find(search->model, &search->data));
    }
    return search->gaps.count > 0;
}

static bool borders_discovered_function(const FunctionSearch *search, Range gap)
{
    const Functions *functions = &search->model->functions;
    const size_t next = vec_lower_bound(functions, code.start, gap.end);
    const Function *previous = next ? &functions->items[next - 1] : nullptr;
    return (previous && previous->is_discovered &&
            gap.start - previous->code.end < MAX_ALIGNMENT) ||
           (next < functions->count && functions->items[next].is_discovered &&
            functions->items[next].code.start == gap.end);
}

/*
 * Assembly falls through into other functions and jumps through tables of offsets, so its parts
 * are no complete functions. Next to discovered code, a gap is code if all of it decodes.
 */
static void add_decodable_gaps(FunctionSearch *search)
{
    vec_each (gap, &search->gaps) {
        if (!borders_discovered_function(search, *gap) ||
            !range_equals(get_unclaimed_range(search, gap->start), *gap))
            continue;
        search->scratch.count = 0;
        const SweepResult sweep = probe_sweep_range(search->layout, *gap, false, &search->scratch);
        const Function *next = model_find_function(search->model, gap->end);
        if (sweep.is_invalid || (sweep.falls_through && !(next && next->is_discovered)) ||
            !probe_branches_hit_instructions(search->layout, *gap, &search->scratch))
            continue;
        add_function(search, *gap, false);
        queue_references(search, false);
    }
    search->scratch.count = 0;
    follow_definite_references(search);
}

static void mark_data_ranges(FunctionSearch *search)
{
    vec_each (reference, &search->speculative) {
        const Range bounds = get_unclaimed_range(search, reference->target.address);
        const Range head = range_intersect(bounds, range_from_size(bounds.start, 4096));
        if (reference->kind == CODE_REF_ADDRESS && !range_is_empty(bounds) &&
            probe_code(search->layout, (ProbeRequest){.entry = reference->target, .bounds = head},
                       nullptr)
                .is_invalid)
            vec_push(&search->data, bounds);
    }
    if (search->data.count > 0)
        set_gaps(search, gaps_find(search->model, &search->data));
}

/* Returns whether there are any. */
static bool add_native_image_methods(FunctionSearch *search)
{
    Functions methods =
        native_image_find_methods(search->layout, &search->gaps, &search->data, search->jobs);
    const bool has_methods = methods.count > 0;
    if (has_methods) {
        functions_fill_gaps(&search->model->functions, &methods);
        set_gaps(search, gaps_find(search->model, &search->data));
    }
    vec_free(&methods);
    return has_methods;
}

static void search_gaps(FunctionSearch *search, const StartupEntries *startup)
{
    search->remaining_steps = STEPS_PER_BYTE * search->claimed.size;
    follow_startup_entries(search, startup);
    follow_line_rows(search);
    follow_exidx(search);
    if (!finish_pass(search))
        return;
    sweep_functions(search);
    follow_definite_references(search);
    add_labels(search);
    pointers_collect_references(search->image, &search->gaps, &search->speculative);
    follow_speculative_references(search);
    /* A function from the first iteration may supply the end boundary of a rejected candidate. */
    follow_speculative_references(search);
    if (finish_pass(search) && !has_dense_encoding(search))
        add_decodable_gaps(search);
    if (finish_pass(search))
        mark_data_ranges(search);
}

void functions_discover(Model *model, const StartupEntries *startup, unsigned jobs)
{
    if (model->gaps.count == 0 || !model->binary->image->arch->decode)
        return;
    FunctionSearch search = {
        .model = model, .layout = &model->layout, .image = model->binary->image, .jobs = jobs};
    set_gaps(&search, model->gaps);
    const bool is_native_image = add_native_image_methods(&search);
    search_gaps(&search, startup);
    if (!is_native_image && !has_dense_encoding(&search)) {
        vec_sort_by(&search.callees, address);
        functions_merge_labels(model, &search.callees);
        functions_mark_groups(model, &search.callees);
    }
    model->gaps = search.gaps;
    free(search.gap_offsets);
    bitmap_free(&search.claimed);
    bitmap_free(&search.chunks);
    vec_free(&search.definite);
    vec_free(&search.speculative);
    vec_free(&search.scratch);
    vec_free(&search.callees);
    vec_free(&search.found);
    vec_free(&search.data);
}
