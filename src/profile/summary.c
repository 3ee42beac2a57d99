/* Unwinds and classifies each sample, and counts the distinct stacks and breaks. */
#include "profile/summary.h"

#include "base/demangle.h"
#include "base/hash.h"
#include "jit_names.h"
#include "process/sample_unwinder.h"
#include "stack_extents.h"

#include <search.h>

constexpr int ADDRESS_INDEX_BITS = 15;

typedef struct {
    size_t module_index; /* SIZE_MAX outside any module */
    SampleSymbol symbol; /* the name is compared by address */
    uint32_t function_index;
} FunctionKey;

typedef struct {
    size_t module_index;
    BreakAddress counts;
} BreakAddressNode;

/* What is known about a run-time address. */
typedef struct {
    uint64_t address, address_space_version;
    size_t module_index; /* SIZE_MAX outside any module */
    uint32_t pid, function_index;
    bool is_used, has_frame_pointer_use;
    FramePointerUse frame_pointer_use;
} CachedAddress;

typedef struct {
    ProfileSummary *summary;
    Modules *modules;
    SampleUnwinder *unwinder;
    const ProfileSample *sample;
    Target target;
    Stack stack;
    StackExtents extents;
    size_t last_module_index; /* of the last item of `summary->module_breaks` */
    JitNames jit_names;
    CachedAddress *addresses;          /* a direct-mapped cache */
    VEC(ProfileFrame) frames;          /* of `sample` */
    VEC(uint64_t) module_last_samples; /* the number of the last sample counted for each module */
    void *functions, *stacks, *breaks, *break_addresses; /* tsearch trees of malloc'ed nodes */
} Summarizer;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_functions(const void *left, const void *right)
{
    const FunctionKey *a = left, *b = right;
    if (a->symbol.is_plt_entry != b->symbol.is_plt_entry)
        return COMPARE(a->symbol.is_plt_entry, b->symbol.is_plt_entry);
    return a->module_index != b->module_index
               ? COMPARE(a->module_index, b->module_index)
               : COMPARE((uintptr_t)a->symbol.name, (uintptr_t)b->symbol.name);
}

static int compare_break_addresses(const void *left, const void *right)
{
    const BreakAddressNode *a = left, *b = right;
    return a->module_index != b->module_index ? COMPARE(a->module_index, b->module_index)
                                              : COMPARE(a->counts.address, b->counts.address);
}

static int compare_stacks(const void *left, const void *right)
{
    const ProfileStack *a = left, *b = right;
    for (size_t i = 0; i < a->frame_count && i < b->frame_count; i++) {
        if (a->frames[i].function_index != b->frames[i].function_index)
            return COMPARE(a->frames[i].function_index, b->frames[i].function_index);
        if (a->frames[i].is_repaired != b->frames[i].is_repaired)
            return COMPARE(a->frames[i].is_repaired, b->frames[i].is_repaired);
    }
    return COMPARE(a->frame_count, b->frame_count);
}

static int compare_breaks(const void *left, const void *right)
{
    const ProfileBreak *a = left, *b = right;
    if (a->function_index != b->function_index)
        return COMPARE(a->function_index, b->function_index);
    if (a->unnamed_function_start != b->unnamed_function_start)
        return COMPARE(a->unnamed_function_start, b->unnamed_function_start);
    if (a->is_runtime_stub != b->is_runtime_stub)
        return COMPARE(a->is_runtime_stub, b->is_runtime_stub);
    return a->unwind_error != b->unwind_error ? COMPARE(a->unwind_error, b->unwind_error)
                                              : COMPARE(a->callchain_error, b->callchain_error);
}

static int compare_break_counts(const void *left, const void *right)
{
    const ProfileBreak *a = left, *b = right;
    return a->sample_count != b->sample_count ? COMPARE(b->sample_count, a->sample_count)
                                              : compare_breaks(a, b);
}

/* Returns the node that equals `key`, which is copied if there is none. */
static void *intern_node(void **tree, const void *key, size_t size, comparison_fn_t compare)
{
    const void **slot = (const void **)tsearch(key, tree, compare);
    if (!slot)
        mem_exit_out_of_memory();
    if (*slot == key)
        *slot = memcpy(mem_alloc(1, size), key, size);
    return (void *)*slot;
}

static uint64_t get_stack_pointer(const ProfileSample *sample)
{
    return sample->registers.values[sample->arch->core->stack_pointer];
}

static size_t read_stack_memory(Target *target, uint64_t address, void *buffer, size_t size)
{
    const ProfileSample *sample = ((const Summarizer *)target->source)->sample;
    Cursor cursor = cursor_create(sample->stack, address - get_stack_pointer(sample), false);
    const size_t count =
        size < cursor_get_remaining(&cursor) ? size : (size_t)cursor_get_remaining(&cursor);
    if (count > 0)
        cursor_copy_bytes(&cursor, buffer, count);
    return count;
}

static bool is_beyond_recorded_stack(const Target *target, uint64_t address)
{
    constexpr uint64_t MAX_STACK_SIZE = 64 << 20;
    const ProfileSample *sample = ((const Summarizer *)target->source)->sample;
    const uint64_t offset = address - get_stack_pointer(sample);
    return offset < MAX_STACK_SIZE && offset + target->address_size > sample->stack.size;
}

static void select_sample(Summarizer *summarizer, const ProfileSample *sample)
{
    static const TargetCallbacks callbacks = {.read_memory = read_stack_memory,
                                              .is_address_truncated = is_beyond_recorded_stack};
    summarizer->sample = sample;
    summarizer->target = (Target){.callbacks = &callbacks,
                                  .source = summarizer,
                                  .pid = sample->pid,
                                  .machine = sample->machine,
                                  .arch = sample->arch,
                                  .address_size = sample->address_size,
                                  .big_endian = sample->big_endian,
                                  .segments = sample->address_space->segments,
                                  .mappings = sample->address_space->file_mappings,
                                  .auxv.interpreter = sample->address_space->interpreter_address,
                                  .code_address_mask = sample->arch->core->code_address_mask};
    summarizer->modules->target = &summarizer->target;
    summarizer->modules->mappings = sample->address_space->module_mappings;
    summarizer->frames.count = 0;
    while (summarizer->module_last_samples.count < summarizer->modules->list.count) {
        vec_push(&summarizer->module_last_samples, 0);
        vec_push(&summarizer->summary->module_sample_counts, 0);
    }
}

static const FunctionKey *intern_function(Summarizer *summarizer, uint64_t address)
{
    ProfileSummary *summary = summarizer->summary;
    const ModuleMapping *mapping = modules_find_mapping(summarizer->modules, address);
    const FunctionKey key = {
        mapping ? mapping->module_index : SIZE_MAX,
        mapping ? sample_unwinder_find_symbol(summarizer->unwinder, address)
                : (SampleSymbol){.name = jit_names_find(&summarizer->jit_names,
                                                        &summarizer->modules->search,
                                                        &summarizer->target, address)},
        (uint32_t)summary->functions.count};
    const FunctionKey *node =
        intern_node(&summarizer->functions, &key, sizeof key, compare_functions);
    if (node->function_index == summary->functions.count) {
        AUTO_FREE char *symbol = key.symbol.name ? mem_printf("%s%s", key.symbol.name,
                                                              key.symbol.is_plt_entry ? "@plt" : "")
                                                 : nullptr;
        AUTO_FREE char *name = symbol ? demangle_symbol(symbol) : nullptr;
        const char *path =
            mapping ? summarizer->modules->list.items[key.module_index].path : nullptr;
        vec_push(&summary->functions,
                 {arena_strdup(&summary->arena, path), arena_strdup(&summary->arena, symbol),
                  arena_strdup(&summary->arena, name)});
    }
    return node;
}

/* Finds the function at `address`, and counts the sample for its module. The result is valid until
 * the next call. */
static CachedAddress *visit_address(Summarizer *summarizer, uint64_t address)
{
    ProfileSummary *summary = summarizer->summary;
    const uint64_t version = summarizer->sample->address_space->version;
    const uint32_t pid = summarizer->sample->pid;
    CachedAddress *entry =
        &summarizer->addresses[hash_to_index(address ^ (uint64_t)pid << 32, ADDRESS_INDEX_BITS)];
    if (!entry->is_used || entry->address != address || entry->address_space_version != version ||
        entry->pid != pid) {
        const FunctionKey *function = intern_function(summarizer, address);
        *entry = (CachedAddress){
            address,        version, function->module_index, pid, function->function_index,
            .is_used = true};
    }
    assert(entry->module_index == SIZE_MAX ||
           entry->module_index < summarizer->module_last_samples.count);
    if (entry->module_index != SIZE_MAX &&
        summarizer->module_last_samples.items[entry->module_index] != summary->sample_count) {
        summarizer->module_last_samples.items[entry->module_index] = summary->sample_count;
        summary->module_sample_counts.items[entry->module_index]++;
    }
    return entry;
}

/* `key` has the cause, and the run-time address of the frame. */
static void count_break(Summarizer *summarizer, ProfileBreak key, bool is_repaired)
{
    const ModuleMapping *mapping = modules_find_mapping(summarizer->modules, key.address);
    key.function_index = visit_address(summarizer, key.address)->function_index;
    if (!summarizer->summary->functions.items[key.function_index].symbol)
        key.unnamed_function_start =
            sample_unwinder_find_function_start(summarizer->unwinder, key.address);
    key.address -= mapping ? mapping->bias : 0;
    if (mapping && key.unwind_error) {
        BreakAddressNode *address =
            intern_node(&summarizer->break_addresses,
                        &(BreakAddressNode){mapping->module_index, {key.address, 0}},
                        sizeof *address, compare_break_addresses);
        address->counts.sample_count++;
    }
    ProfileBreak *node = intern_node(&summarizer->breaks, &key, sizeof key, compare_breaks);
    node->sample_count++;
    node->repaired_count += is_repaired;
    summarizer->summary->broken_count++;
    summarizer->summary->repaired_count += is_repaired;
}

static void count_stack(Summarizer *summarizer)
{
    const ProfileStack key = {summarizer->frames.items, summarizer->frames.count, 0};
    ProfileStack *node = intern_node(&summarizer->stacks, &key, sizeof key, compare_stacks);
    if (node->sample_count++ == 0)
        node->frames = arena_copy(&summarizer->summary->arena, key.frames,
                                  key.frame_count * sizeof *key.frames);
}

/* Returns how many frames are reliable. Heuristic steps count if they led to the thread's start,
 * and in generated code, which keeps frame pointers for profilers. */
static size_t count_reliable_frames(const Stack *stack)
{
    return stack->reaches_start || stack->unrecovered_error == UNWIND_ERROR_GENERATED_CODE
               ? stack->frames.count
               : stack->unrecovered_frame + 1;
}

static void record_stack_extent(Summarizer *summarizer)
{
    const ProfileSample *sample = summarizer->sample;
    const Stack *stack = &summarizer->stack;
    if (stack_is_complete(stack))
        stack_extents_add_complete(&summarizer->extents, sample->tid,
                                   vec_last(&stack->frames)->stack_pointer);
    /* If the kernel copied less than was requested, a larger request would not have helped. */
    else if (stack->unrecovered_error == UNWIND_ERROR_TRUNCATED &&
             sample->stack.size >= sample->requested_stack_size)
        stack_extents_add_truncated(&summarizer->extents, sample->tid, get_stack_pointer(sample));
}

static void unwind_sample(Summarizer *summarizer)
{
    const ProfileSample *sample = summarizer->sample;
    ProfileSummary *summary = summarizer->summary;
    Stack *stack = &summarizer->stack;
    sample_unwinder_unwind(summarizer->unwinder,
                           &(TargetThread){.tid = sample->tid, .registers = sample->registers},
                           stack);
    if (sample->requested_stack_size > summary->recorded_stack_size)
        summary->recorded_stack_size = sample->requested_stack_size;
    const size_t switch_index = sample_unwinder_find_stack_switch(
        summarizer->unwinder, stack,
        range_from_size(get_stack_pointer(sample), sample->stack.size));
    /* Without stack bytes, as during an exec, nothing can be said about the tables. */
    const bool is_broken = stack->cfi_error && stack->cfi_error != UNWIND_ERROR_TRUNCATED &&
                           sample->stack.size > 0 && switch_index == SIZE_MAX;
    summary->truncated_count +=
        stack->unrecovered_error == UNWIND_ERROR_TRUNCATED || (stack->cfi_error && !is_broken);
    record_stack_extent(summarizer);
    for (size_t i = 0, count = count_reliable_frames(stack); i < count && i <= switch_index; i++) {
        const uint64_t address = stack_frame_get_address(&stack->frames.items[i]);
        vec_push(&summarizer->frames, {visit_address(summarizer, address)->function_index,
                                       is_broken && i > stack->cfi_error_frame});
    }
    if (!is_broken)
        return;
    const StackFrame *frame = &stack->frames.items[stack->cfi_error_frame];
    count_break(summarizer,
                (ProfileBreak){.address = stack_frame_get_address(frame),
                               .unwind_error = stack->cfi_error,
                               .is_runtime_stub =
                                   stack->cfi_error == UNWIND_ERROR_NO_FDE &&
                                   sample_unwinder_is_runtime_stub(summarizer->unwinder, frame)},
                stack_is_complete(stack));
}

static void check_callchain(Summarizer *summarizer)
{
    const ProfileSample *sample = summarizer->sample;
    bool is_broken = false;
    summarizer->summary->truncated_count += sample->is_callchain_truncated;
    for (size_t i = 0; i < sample->callchain_length; i++) {
        const uint64_t address =
            (sample->callchain[i] & summarizer->target.code_address_mask) - (i > 0);
        CachedAddress *entry = visit_address(summarizer, address);
        vec_push(&summarizer->frames, {entry->function_index, false});
        if (!entry->has_frame_pointer_use)
            entry->frame_pointer_use =
                sample_unwinder_check_frame_pointer(summarizer->unwinder, address);
        entry->has_frame_pointer_use = true;
        const FramePointerUse use = entry->frame_pointer_use;
        if (use == FRAME_POINTER_VALID)
            continue;
        if (!is_broken && use != FRAME_POINTER_UNNEEDED)
            count_break(summarizer,
                        (ProfileBreak){.address = address,
                                       .callchain_error = use == FRAME_POINTER_INHERITED
                                                              ? CALLCHAIN_ERROR_SKIPS_CALLER
                                                              : CALLCHAIN_ERROR_LOSES_CALLERS},
                        false);
        is_broken = true;
        if (use != FRAME_POINTER_INHERITED) /* the remaining entries are arbitrary */
            return;
    }
}

static void collect_stack(const void *node, VISIT visit, void *summary)
{
    if (visit == postorder || visit == leaf)
        vec_push(&((ProfileSummary *)summary)->stacks, **(ProfileStack *const *)node);
}

static void collect_break(const void *node, VISIT visit, void *summary)
{
    if (visit == postorder || visit == leaf)
        vec_push(&((ProfileSummary *)summary)->breaks, **(ProfileBreak *const *)node);
}

static void collect_break_address(const void *node, VISIT visit, void *context)
{
    if (visit != postorder && visit != leaf)
        return;
    Summarizer *summarizer = context;
    ProfileSummary *summary = summarizer->summary;
    const BreakAddressNode *address = *(BreakAddressNode *const *)node;
    if (summary->module_breaks.count == 0 ||
        summarizer->last_module_index != address->module_index) {
        const Module *module = &summarizer->modules->list.items[address->module_index];
        AUTO_FREE char *id =
            build_id_format(module->binary ? module->binary->image->build_id : module->build_id);
        vec_push(&summary->module_breaks,
                 {.path = arena_strdup(&summary->arena, module->path),
                  .build_id = *id ? arena_strdup(&summary->arena, id) : nullptr});
        summarizer->last_module_index = address->module_index;
    }
    vec_push(&vec_last(&summary->module_breaks)->addresses, address->counts);
}

void profile_summarize(ProfileReader *reader, ProfileSummary *summary)
{
    *summary = (ProfileSummary){};
    Summarizer summarizer = {.summary = summary, .modules = profile_get_modules(reader)};
    summarizer.addresses = mem_alloc((size_t)1 << ADDRESS_INDEX_BITS, sizeof(CachedAddress));
    summarizer.unwinder = sample_unwinder_new(summarizer.modules);
    for (const ProfileSample *sample; (sample = profile_read_sample(reader));) {
        const bool has_stack = sample->has_registers && sample->requested_stack_size > 0;
        if (!has_stack && sample->callchain_length == 0) {
            summary->stackless_count++;
            continue;
        }
        summary->sample_count++;
        select_sample(&summarizer, sample);
        if (has_stack)
            unwind_sample(&summarizer);
        else
            check_callchain(&summarizer);
        count_stack(&summarizer);
    }
    summary->required_stack_size = stack_extents_finish(&summarizer.extents);
    twalk_r(summarizer.stacks, collect_stack, summary);
    twalk_r(summarizer.breaks, collect_break, summary);
    twalk_r(summarizer.break_addresses, collect_break_address, &summarizer);
    if (summary->breaks.count > 1)
        qsort(summary->breaks.items, summary->breaks.count, sizeof(ProfileBreak),
              compare_break_counts);

    summarizer.modules->target = nullptr;
    sample_unwinder_free(summarizer.unwinder);
    tdestroy(summarizer.functions, free);
    tdestroy(summarizer.stacks, free);
    tdestroy(summarizer.breaks, free);
    tdestroy(summarizer.break_addresses, free);
    vec_free(&summarizer.stack.frames);
    free(summarizer.addresses);
    jit_names_deinit(&summarizer.jit_names);
    vec_free(&summarizer.frames);
    vec_free(&summarizer.module_last_samples);
}

void profile_summary_deinit(ProfileSummary *summary)
{
    vec_free(&summary->functions);
    vec_free(&summary->stacks);
    vec_free(&summary->breaks);
    vec_each (module, &summary->module_breaks)
        vec_free(&module->addresses);
    vec_free(&summary->module_breaks);
    vec_free(&summary->module_sample_counts);
    arena_deinit(&summary->arena);
}
