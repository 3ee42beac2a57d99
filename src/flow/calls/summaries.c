#include "flow/summaries.h"

#include "base/sort.h"

#include <stdatomic.h>

/* A query follows calls or tail calls through at most this many functions. */
constexpr unsigned MAX_CLOSURE_SIZE = 64;
/* A function is called at its start or, as on ppc64, a few instructions after it. */
constexpr uint64_t MAX_ENTRY_OFFSET = 16;

typedef struct {
    uint64_t address;
    bool is_call; /* else a jump */
} Successor;

/* Describes one function without its callees. */
typedef struct {
    CalleeEffects effects;
    CalleeReturn own_return;
    size_t successor_count;
    Successor successors[]; /* distinct, and at most MAX_CLOSURE_SIZE */
} LocalSummary;

/* Threads may compute a member at the same time. They get equal results, and the first is kept. */
typedef struct {
    void *_Atomic local, *_Atomic callee_return, *_Atomic effects;
    atomic_bool may_return; /* Program.may_return is known to hold for a call to the start */
} CacheEntry;

struct SummaryCache {
    size_t function_count;
    atomic_bool is_used;
    CacheEntry entries[];
};

SummaryCache *summary_cache_new(size_t function_count)
{
    SummaryCache *cache = mem_alloc(1, sizeof *cache + function_count * sizeof(CacheEntry));
    cache->function_count = function_count;
    return cache;
}

void summary_cache_free(SummaryCache *cache)
{
    for (size_t i = 0; cache->is_used && i < cache->function_count; i++) {
        free(cache->entries[i].local);
        free(cache->entries[i].callee_return);
        free(cache->entries[i].effects);
    }
    free(cache);
}

/* Stores a copy of `value` in `member`, unless another thread was first. Returns what is stored. */
static const void *publish_copy(void *_Atomic *member, const void *value, size_t size)
{
    void *copy = memcpy(mem_alloc(1, size), value, size), *existing = nullptr;
    if (atomic_compare_exchange_strong(member, &existing, copy))
        return copy;
    free(copy);
    return existing;
}

static CacheEntry *get_entry(const Program *program, const Function *function)
{
    if (!program->summaries->is_used) /* a store would take the cache line from other threads */
        program->summaries->is_used = true;
    return &program->summaries->entries[function - program->functions];
}

/* One function */

static void add_successor(LocalSummary *summary, uint64_t address, bool is_call)
{
    for (size_t i = 0; i < summary->successor_count; i++) {
        if (summary->successors[i].address == address) {
            summary->successors[i].is_call &= is_call;
            return;
        }
    }
    if (summary->successor_count < MAX_CLOSURE_SIZE) {
        summary->successors[summary->successor_count++] = (Successor){address, is_call};
        return;
    }
    summary->effects.is_incomplete = true;
    if (!is_call && summary->own_return.kind == RETURN_NEVER)
        summary->own_return.kind = RETURN_UNKNOWN;
}

/* The first return counts, since later ones may be data that was decoded as code. */
static void merge_return(CalleeReturn *result, CalleeReturn other)
{
    if (other.kind > result->kind)
        *result = other;
}

static void add_register_effects(CalleeEffects *effects, const Disassembly *disassembly)
{
    const Abi *abi = disassembly->arch->abi;
    RegisterSet saved = 0, loaded = 0, link_copies = 0;
    vec_each (instruction, &disassembly->instructions) {
        effects->written |= instruction->clobbers;
        for (unsigned i = 0; i < instruction->operation_count; i++) {
            const Operation *operation = &instruction->operations[i];
            const bool is_set = operation->kind == OP_STORE_SET || operation->kind == OP_LOAD_SET;
            const RegisterSet registers =
                is_set ? (uint32_t)operation->offset : REGISTER_BIT(operation->reg);
            const bool is_in_frame =
                operation->base == abi->stack_pointer || operation->base == abi->frame_pointer;
            if (operation->kind == OP_ADD && operation->base == abi->return_address)
                link_copies |= registers; /* storing these is no save */
            if (is_in_frame && (operation->kind == OP_LOAD || operation->kind == OP_LOAD_SET))
                loaded |= registers;
            if (operation->kind == OP_STORE || operation->kind == OP_STORE_SET) {
                saved |= is_in_frame ? registers & ~effects->written : 0;
                effects->stored |= registers & ~link_copies;
            } else if (operation->kind != OP_COMPARE) {
                effects->written |= registers;
            }
        }
    }
    effects->restored = saved & loaded;
}

/* A scheduler, such as Go's morestack, leaves on another stack and resumes its caller later. */
static bool switches_stack(const Instruction *instruction, const Abi *abi)
{
    const Operation *first = &instruction->operations[0];
    return instruction->operation_count && first->reg == abi->stack_pointer &&
           first->base != abi->stack_pointer && (first->kind == OP_LOAD || first->kind == OP_ADD);
}

static void add_jump_target(LocalSummary *summary, const Disassembly *disassembly, uint64_t target)
{
    /* A jump to the end of a compiled function is never taken. */
    if (!disassembly_contains(disassembly, target) &&
        (target != disassembly->region->code.end || !disassembly->is_compiled))
        add_successor(summary, target, false);
}

static void add_control_effects(LocalSummary *summary, const Disassembly *disassembly,
                                const Instruction *instruction)
{
    const CalleeReturn unknown = {RETURN_UNKNOWN, 0};
    if (instruction->flow == FLOW_RETURN) {
        merge_return(&summary->own_return,
                     (CalleeReturn){RETURN_KNOWN, (int32_t)instruction->target});
    } else if (instruction->flow == FLOW_INVALID) {
        summary->effects.is_incomplete = true;
        merge_return(&summary->own_return, unknown);
    } else if (instruction->flow == FLOW_CALL) {
        summary->effects.escapes |= instruction->target_kind != TARGET_DIRECT;
        if (instruction->target_kind == TARGET_DIRECT &&
            !disassembly_contains(disassembly, instruction->target))
            add_successor(summary, instruction->target, true);
    } else if (instruction->target_kind == TARGET_DIRECT) {
        add_jump_target(summary, disassembly, instruction->target);
    } else if (instruction->target_kind != TARGET_NONE &&
               !disassembly_find_jump_table(disassembly, instruction)) {
        summary->effects.escapes = true;
        merge_return(&summary->own_return, unknown);
    } else if (switches_stack(instruction, disassembly->arch->abi)) {
        merge_return(&summary->own_return, unknown);
    }
    /* Assembly may fall through into the next function. */
    if (!disassembly->is_compiled && instruction_falls_through(instruction) &&
        instruction->flow != FLOW_CALL && instruction->flow != FLOW_PADDING &&
        instruction_get_end(instruction) == disassembly->code.bytes.size)
        merge_return(&summary->own_return, unknown);
}

static const LocalSummary *get_local_summary(const Disassembly *caller, const Function *function)
{
    const Program *program = caller->program;
    CacheEntry *entry = get_entry(program, function);
    const LocalSummary *cached = entry->local;
    if (cached)
        return cached;

    AUTO_FREE LocalSummary *summary =
        mem_alloc(1, sizeof *summary + MAX_CLOSURE_SIZE * sizeof(Successor));
    const Region region = {function->code, function, 1};
    Disassembly callee = {.program = program, .arch = caller->arch};
    if (disassembly_decode(&callee, &region, program->get_code(program->context, region.code),
                           &(CodeAddresses){}) &&
        callee.instructions.count) {
        add_register_effects(&summary->effects, &callee);
        vec_each (instruction, &callee.instructions)
            add_control_effects(summary, &callee, instruction);
        vec_each (target, &callee.jump_targets)
            add_jump_target(summary, &callee, *target);
        /* Without a known end, or with a final no-op, the code may continue elsewhere. */
        if (!callee.is_compiled && !summary->successor_count)
            merge_return(&summary->own_return,
                         (CalleeReturn){vec_last(&callee.instructions)->flow == FLOW_PADDING, 0});
    } else {
        summary->effects.is_incomplete = true;
        summary->own_return.kind = RETURN_UNKNOWN;
    }
    disassembly_deinit(&callee);
    return publish_copy(&entry->local, summary,
                        sizeof *summary + summary->successor_count * sizeof(Successor));
}

/* Transitive closures */

typedef struct {
    const Function *functions[MAX_CLOSURE_SIZE];
    unsigned count;
} Closure;

/* Returns false if `closure` is full. */
static bool closure_add(Closure *closure, const Function *function)
{
    for (unsigned i = 0; i < closure->count; i++)
        if (closure->functions[i] == function)
            return true;
    if (closure->count == MAX_CLOSURE_SIZE)
        return false;
    closure->functions[closure->count++] = function;
    return true;
}

/* Returns nullptr if `address` is in no function, or in a PLT. */
static const Function *find_definition(const Program *program, uint64_t address)
{
    const Function *function = program->find_function(program->context, address);
    return function && !(function->is_stub && !function->symbol) ? function : nullptr;
}

static bool is_declared_noreturn(const Program *program, uint64_t target)
{
    return !program->may_return(program->context, &(Call){.kind = CALL_DIRECT, .target = target});
}

static CalleeReturn compute_return(const Disassembly *caller, const Function *function)
{
    CalleeReturn result = {RETURN_NEVER, 0};
    Closure closure = {{function}, 1};
    for (unsigned i = 0; i < closure.count && result.kind != RETURN_KNOWN; i++) {
        const LocalSummary *summary = get_local_summary(caller, closure.functions[i]);
        merge_return(&result, summary->own_return);
        for (size_t j = 0; j < summary->successor_count; j++) {
            const Successor *successor = &summary->successors[j];
            if (successor->is_call || is_declared_noreturn(caller->program, successor->address))
                continue;
            const Function *next = find_definition(caller->program, successor->address);
            if (!next || !closure_add(&closure, next))
                merge_return(&result, (CalleeReturn){RETURN_UNKNOWN, 0});
        }
    }
    return result;
}

static CalleeEffects compute_effects(const Disassembly *caller, const Function *function)
{
    CalleeEffects result = get_local_summary(caller, function)->effects;
    Closure closure = {{function}, 1};
    for (unsigned i = 0; i < closure.count && !result.escapes; i++) {
        const LocalSummary *summary = get_local_summary(caller, closure.functions[i]);
        result.written |= summary->effects.written;
        result.stored |= summary->effects.stored;
        result.escapes |= summary->effects.escapes;
        result.is_incomplete |= summary->effects.is_incomplete;
        for (size_t j = 0; j < summary->successor_count; j++) {
            const Function *next = find_definition(caller->program, summary->successors[j].address);
            result.escapes |= !next;
            result.is_incomplete |= next && !closure_add(&closure, next);
        }
    }
    return result;
}

static const Function *find_callee(const Disassembly *caller, const Instruction *call)
{
    return call->target_kind == TARGET_DIRECT ? find_definition(caller->program, call->target)
                                              : nullptr;
}

/* A function's summary does not describe a subroutine inside it. */
static bool calls_subroutine(const Disassembly *caller, const Instruction *call,
                             const Function *callee)
{
    return call->target - callee->code.start > MAX_ENTRY_OFFSET ||
           disassembly_is_local_call(caller, call);
}

CalleeReturn callee_get_return(const Disassembly *caller, const Instruction *call)
{
    const Program *program = caller->program;
    const Call call_site = disassembly_get_call(caller, call);
    const Function *callee = find_callee(caller, call);
    /* The lookup of the callee's name is slow. */
    atomic_bool *may_return = callee && callee->code.start == call->target
                                  ? &get_entry(program, callee)->may_return
                                  : nullptr;
    if (!may_return || !*may_return) {
        if (!program->may_return(program->context, &call_site))
            return (CalleeReturn){RETURN_NEVER, 0};
        if (may_return)
            *may_return = true;
    }
    if (!callee || calls_subroutine(caller, call, callee))
        return (CalleeReturn){RETURN_UNKNOWN, 0};
    CacheEntry *entry = get_entry(program, callee);
    const CalleeReturn *cached = entry->callee_return;
    if (cached)
        return *cached;
    const CalleeReturn result = compute_return(caller, callee);
    publish_copy(&entry->callee_return, &result, sizeof result);
    return result;
}

CalleeEffects callee_get_effects(const Disassembly *caller, const Instruction *call)
{
    const Program *program = caller->program;
    const Call call_site = disassembly_get_call(caller, call);
    const Function *callee = find_callee(caller, call);
    if (program->is_resolved_locally(program->context, &call_site))
        return (CalleeEffects){.is_incomplete = true};
    if (!callee)
        return (CalleeEffects){.escapes = true};
    CacheEntry *entry = get_entry(program, callee);
    const CalleeEffects *cached = entry->effects;
    CalleeEffects result = cached ? *cached : compute_effects(caller, callee);
    if (!cached)
        publish_copy(&entry->effects, &result, sizeof result);
    result.is_subroutine = calls_subroutine(caller, call, callee);
    return result;
}
