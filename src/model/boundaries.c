/* Corrects the bounds of discovered functions, which depend on the order of their discovery. */
#include "build.h"

#include "base/sort.h"
#include "toolchain/routines.h"

constexpr uint64_t FUNCTION_ALIGNMENT = 16;
constexpr uint64_t MAX_PADDING_SIZE = 64;

bool code_entries_contain(const CodeEntries *entries, uint64_t address)
{
    const size_t index = vec_lower_bound(entries, address, address);
    return index < entries->count && entries->items[index].address == address;
}

static bool calls_noreturn_import(const Layout *layout, const Instruction *call)
{
    StubTarget target = {.kind = call->target_kind, .address = call->target};
    if (target.kind == TARGET_DIRECT)
        target = image_read_stub(layout->binary->image, target.address);
    return target.kind == TARGET_SLOT &&
           routine_has_role(symbols_find_import(layout->binary, target.address), ROLE_NORETURN);
}

/* Returns the start of the code after `call` if that may be another function, or else 0. */
static uint64_t find_start_after_call(const Layout *layout, const Code *code,
                                      const Instruction *call)
{
    const uint64_t end = code->address + instruction_get_end(call);
    const uint64_t start = probe_skip_padding(
        layout, range_intersect(range_from_size(end, MAX_PADDING_SIZE),
                                range_from_size(code->address, code->bytes.size)));
    /* A single nop after a call is part of the calling sequence on several targets. */
    const bool is_padded = start - end > layout->binary->image->arch->alignment;
    return (is_padded && start % FUNCTION_ALIGNMENT == 0) || calls_noreturn_import(layout, call)
               ? start
               : 0;
}

void function_find_inner_starts(const Layout *layout, Range function, const CodeEntries *pointers,
                                CodeEntries *starts)
{
    const Image *image = layout->binary->image;
    const Code code = image_get_code(image, function);
    VEC(uint64_t) candidates = {};
    Ranges crossed = {}; /* the boundaries that a jump crosses or targets */
    Instruction instruction;
    bool is_entered = true; /* by a fallthrough, other than from a call */
    for (uint32_t offset = 0; offset < code.bytes.size; offset += instruction.size) {
        image->arch->decode(&code, offset, &instruction);
        const uint64_t address = code.address + offset, target = instruction.target;
        if (instruction.flow == FLOW_INVALID) {
            candidates.count = 0;
            break;
        }
        if (!is_entered && code_entries_contain(pointers, address))
            vec_push(starts, {address, false});
        if (instruction.flow != FLOW_PADDING)
            is_entered = instruction_falls_through(&instruction) && instruction.flow != FLOW_CALL;
        if (instruction.flow == FLOW_CALL)
            vec_push(&candidates, find_start_after_call(layout, &code, &instruction));
        else if (instruction.target_kind == TARGET_DIRECT && target > function.start &&
                 target < function.end)
            vec_push(&crossed, target > address ? (Range){address + 1, target + 1}
                                                : (Range){target, address + 1});
    }
    ranges_normalize(&crossed);
    vec_each (candidate, &candidates)
        if (*candidate && !ranges_find(&crossed, *candidate))
            vec_push(starts, {*candidate, false});
    vec_free(&candidates);
    vec_free(&crossed);
}

/* Whether `function` is only a jump target in `previous`, which continues into it. */
static bool is_label_of(const Layout *layout, const CodeEntries *entries, const Function *function,
                        const Function *previous)
{
    const Range between = {previous->code.end, function->code.start};
    if (!function->is_discovered || !previous->is_discovered || function->symbol ||
        code_entries_contain(entries, between.end) || range_get_size(between) >= MAX_PADDING_SIZE ||
        probe_skip_padding(layout, between) != between.end)
        return false;
    CodeReferences references = {};
    const SweepResult sweep = probe_sweep_range(layout, previous->code, false, &references);
    vec_free(&references);
    return sweep.falls_through ||
           (sweep.ends_in_call && range_is_empty(between) && between.end % FUNCTION_ALIGNMENT);
}

void functions_merge_labels(Model *model, const CodeEntries *entries)
{
    Functions *functions = &model->functions;
    Function previous = {};
    size_t count = 0;
    vec_each (item, functions) {
        const Function function = *item;
        if (is_label_of(&model->layout, entries, &function, &previous))
            functions->items[count - 1].code.end = function.code.end;
        else
            functions->items[count++] = function;
        previous = function;
    }
    functions->count = count;
}
