#include "model/probe.h"

#include "arch/branch_table.h"
#include "arch/walker.h"
#include "base/bitmap.h"

constexpr uint32_t MAX_SYSCALL_SETUP_INSTRUCTIONS = 12;
constexpr int64_t UNKNOWN_DEPTH = INT64_MIN;

typedef struct {
    Instruction instruction;
    InstructionHints hints;
} DecodedInstruction;

typedef struct {
    uint64_t address;
    int64_t stack_depth; /* the stack pointer relative to its value at the entry */
    bool is_after_call;
} ProbePath;

typedef struct {
    const Layout *layout;
    ProbeRequest request;
    Walker walker;
    CodeReferences *references;
    ProbeResult result;
} ProbeState;

static void read_hints(const Arch *arch, const Code *code, bool is_thumb,
                       DecodedInstruction *decoded)
{
    decoded->hints = (is_thumb && arch->decode_thumb ? arch->read_thumb_hints : arch->read_hints)(
        code, &decoded->instruction);
    if (decoded->hints.is_get_pc_call)
        decoded->instruction.flow = FLOW_JUMP;
}

static DecodedInstruction decode_instruction(const Arch *arch, const Code *code, uint32_t offset,
                                             bool is_thumb)
{
    DecodedInstruction decoded;
    arch_get_decoder(arch, is_thumb)(code, offset, &decoded.instruction);
    read_hints(arch, code, is_thumb, &decoded);
    return decoded;
}

/* Zero bytes are valid instructions on x86 and ARM, but do not occur in real code. */
static bool is_zero_encoding(const Code *code, const Instruction *instruction)
{
    Cursor cursor = cursor_create(code->bytes, instruction->offset, false);
    return instruction->size <= 4 && cursor_read_uint(&cursor, instruction->size) == 0;
}

static bool is_padding(const DecodedInstruction *decoded)
{
    return decoded->instruction.flow == FLOW_PADDING || decoded->hints.is_padding;
}

/* A call to the next instruction only reads the program counter. */
static bool is_real_call(const Code *code, const Instruction *instruction)
{
    return instruction->flow == FLOW_CALL &&
           (instruction->target_kind != TARGET_DIRECT ||
            instruction->target != code->address + instruction_get_end(instruction) ||
            instruction_get_end(instruction) == code->bytes.size);
}

static void add_references(CodeReferences *references, const Arch *arch, const Code *code,
                           const DecodedInstruction *decoded, bool is_thumb)
{
    const Instruction *instruction = &decoded->instruction;
    const bool is_thumb_address = arch->decode_thumb && decoded->hints.address & 1;
    if (decoded->hints.address)
        vec_push(references,
                 {{decoded->hints.address - is_thumb_address, is_thumb_address}, CODE_REF_ADDRESS});
    if (instruction->target_kind == TARGET_DIRECT)
        vec_push(references, {{instruction->target, is_thumb != decoded->hints.switches_mode},
                              is_real_call(code, instruction) ? CODE_REF_CALL : CODE_REF_JUMP});
}

/* Whether the instruction writes the stack pointer. */
static bool update_stack_depth(const Abi *abi, const DecodedInstruction *decoded,
                               int64_t *stack_depth)
{
    const Instruction *instruction = &decoded->instruction;
    bool is_depth_unknown = abi ? instruction->clobbers & REGISTER_BIT(abi->stack_pointer)
                                : decoded->hints.adjusts_stack;
    bool writes_stack_pointer = false;
    for (unsigned i = 0; abi && i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->reg != abi->stack_pointer || operation->kind == OP_STORE ||
            operation->kind == OP_COMPARE)
            continue;
        writes_stack_pointer = true;
        is_depth_unknown |= operation->kind != OP_ADD || operation->base != abi->stack_pointer;
        if (*stack_depth != UNKNOWN_DEPTH)
            *stack_depth += operation->offset;
    }
    if (is_depth_unknown)
        *stack_depth = UNKNOWN_DEPTH;
    return writes_stack_pointer || is_depth_unknown;
}

static void record_exit(ProbeState *state, int64_t stack_depth)
{
    state->result.has_exit = true;
    state->result.is_unbalanced |= stack_depth != 0 && stack_depth != UNKNOWN_DEPTH;
}

static bool is_valid_target(const Layout *layout, uint64_t address)
{
    /* An undefined weak function resolves to 0. */
    return address == 0 || ranges_find(&layout->code, address) ||
           (layout->binary->image->type == ET_REL && symbols_find_import(layout->binary, address));
}

static void follow_target(ProbeState *state, const Instruction *instruction, int64_t stack_depth)
{
    const uint64_t target = instruction->target, offset = target - state->walker.code.address;
    const bool may_be_tail_call = instruction->flow == FLOW_JUMP && stack_depth == 0 &&
                                  !state->request.is_single_function && target > state->result.end;
    if (!is_valid_target(state->layout, target))
        state->result.is_invalid = true;
    else if (is_real_call(&state->walker.code, instruction))
        state->result.has_direct_call = true;
    else if (offset < state->walker.code.bytes.size && !may_be_tail_call)
        walker_add_path(&state->walker, target, &(ProbePath){.stack_depth = stack_depth});
    else if (instruction->flow == FLOW_JUMP)
        record_exit(state, stack_depth);
}

/* The jump table follows its jump, and ends at the lowest case target. */
static void follow_inline_table(ProbeState *state, const DecodedInstruction *decoded,
                                int64_t stack_depth)
{
    BranchTableReader reader =
        branch_table_open(&state->walker.code, instruction_get_end(&decoded->instruction),
                          decoded->hints.table_entry_size);
    BranchTableEntry entry;
    while (branch_table_read_entry(&reader, &entry) &&
           walker_mark_visited(&state->walker, entry.offset))
        walker_add_path(&state->walker, state->walker.code.address + entry.target_offset,
                        &(ProbePath){.stack_depth = stack_depth});
}

/* Returns whether `path` continues at the next instruction. */
static bool visit_instruction(ProbeState *state, const DecodedInstruction *decoded, ProbePath *path)
{
    const Instruction *instruction = &decoded->instruction;
    ProbeResult *result = &state->result;
    if (instruction->flow == FLOW_INVALID || is_zero_encoding(&state->walker.code, instruction)) {
        result->is_invalid |= !path->is_after_call; /* anything may follow a noreturn call */
        return false;
    }
    const Range range =
        range_from_size(state->walker.code.address + instruction->offset, instruction->size);
    const bool is_call = is_real_call(&state->walker.code, instruction);
    const bool writes_stack_pointer =
        instruction->flow < FLOW_CALL &&
        update_stack_depth(state->walker.arch->abi, decoded, &path->stack_depth);
    if ((is_call || writes_stack_pointer) &&
        range_contains(state->request.frame_use_range, range.start) &&
        (range_is_empty(result->frame_use) || range.start < result->frame_use.start))
        result->frame_use = range;
    result->adjusts_stack |= writes_stack_pointer;
    if (range.end > result->end && !is_padding(decoded))
        result->end = range.end;
    if (state->references)
        add_references(state->references, state->walker.arch, &state->walker.code, decoded,
                       state->request.entry.is_thumb);

    if (instruction->target_kind == TARGET_DIRECT)
        follow_target(state, instruction, path->stack_depth);
    else if (instruction->target_kind == TARGET_SLOT && is_call)
        result->has_direct_call |= image_find_segment_by_address(state->layout->binary->image,
                                                                 instruction->target) != nullptr;
    else if (instruction->flow == FLOW_RETURN || instruction->target_kind == TARGET_SLOT)
        record_exit(state, path->stack_depth);
    else if (decoded->hints.table_entry_size)
        follow_inline_table(state, decoded, path->stack_depth);
    else if (instruction->flow == FLOW_JUMP)
        result->has_indirect_jump = true;
    const bool enters_kernel =
        instruction->flow == FLOW_SYSTEM_CALL || decoded->hints.is_system_call;
    path->is_after_call = is_call || enters_kernel || (path->is_after_call && is_padding(decoded));
    if (instruction_falls_through(instruction) &&
        instruction_get_end(instruction) == state->walker.code.bytes.size) {
        result->overruns_bounds |= !path->is_after_call;
        result->ends_in_call |= path->is_after_call;
    }
    return instruction_falls_through(instruction);
}

ProbeResult probe_code(const Layout *layout, ProbeRequest request, CodeReferences *references)
{
    const Image *image = layout->binary->image;
    const Range bounds =
        range_intersect(request.bounds, range_from_size(request.bounds.start, MAX_PROBE_SIZE));
    ProbePath path = {.address = request.entry.address};
    ProbeState state = {.layout = layout,
                        .request = request,
                        .walker = walker_create(image->arch, &path, sizeof path, UINT64_MAX),
                        .references = references,
                        .result.end = request.entry.address};
    state.walker.code = image_get_code(image, bounds);
    state.walker.is_thumb = request.entry.is_thumb;
    for (DecodedInstruction decoded; walker_decode_next(&state.walker, &decoded.instruction);) {
        read_hints(image->arch, &state.walker.code, request.entry.is_thumb, &decoded);
        state.walker.falls_through = visit_instruction(&state, &decoded, &path);
        if (request.stops_at_frame_use && !range_is_empty(state.result.frame_use))
            state.walker.max_step_count = 0;
    }
    state.result.step_count = state.walker.step_count;
    return state.result; // NOLINT(clang-analyzer-core.StackAddressEscape): it has no pointer
}

SweepResult probe_sweep_range(const Layout *layout, Range range, bool is_thumb,
                              CodeReferences *references)
{
    const Image *image = layout->binary->image;
    const Code code = image_get_code(image, range);
    SweepResult result = {};
    for (uint32_t offset = 0; offset < code.bytes.size;) {
        const DecodedInstruction decoded = decode_instruction(image->arch, &code, offset, is_thumb);
        const Instruction *instruction = &decoded.instruction;
        if (instruction->flow == FLOW_INVALID && image->arch->alignment == 1)
            return (SweepResult){.is_invalid = true}; /* the next instruction boundary is unknown */
        add_references(references, image->arch, &code, &decoded, is_thumb);
        const bool is_zero = is_zero_encoding(&code, instruction);
        if (!is_padding(&decoded)) {
            result.ends_in_call = instruction->flow == FLOW_CALL;
            result.falls_through =
                instruction_falls_through(instruction) && !result.ends_in_call && !is_zero;
        }
        result.is_invalid |= is_zero || instruction->flow == FLOW_INVALID ||
                             (instruction->target_kind == TARGET_DIRECT &&
                              !is_valid_target(layout, instruction->target));
        result.has_return |= instruction->flow == FLOW_RETURN;
        result.has_indirect_jump |=
            instruction->flow == FLOW_JUMP && instruction->target_kind == TARGET_INDIRECT;
        offset += instruction->size;
    }
    return result;
}

bool probe_branches_hit_instructions(const Layout *layout, Range range,
                                     const CodeReferences *references)
{
    const Image *image = layout->binary->image;
    const Code code = image_get_code(image, range);
    Bitmap starts = bitmap_new(code.bytes.size);
    for (uint32_t offset = 0; offset < code.bytes.size;
         offset += decode_instruction(image->arch, &code, offset, false).instruction.size)
        bitmap_add(&starts, offset);
    bool are_valid = true;
    vec_each (reference, references)
        are_valid &= reference->kind > CODE_REF_JUMP ||
                     !range_contains(range, reference->target.address) ||
                     bitmap_has(&starts, reference->target.address - range.start);
    bitmap_free(&starts);
    return are_valid;
}

uint64_t probe_skip_padding(const Layout *layout, Range range)
{
    const Image *image = layout->binary->image;
    const Arch *arch = image->arch;
    const Code code = image_get_code(image, range);
    if (code.bytes.size == range_get_size(range) &&
        (arch->padding_bytes.size || code.bytes.size % 4 == 0) && arch_is_padding(arch, code.bytes))
        return range.end;
    uint32_t offset = 0;
    while (arch->decode && offset < code.bytes.size) {
        Cursor cursor = cursor_create(code.bytes, offset, false);
        const bool is_half_word = (range.start + offset) % 4 != 0 || code.bytes.size - offset < 4;
        const DecodedInstruction decoded = decode_instruction(arch, &code, offset, is_half_word);
        if (is_padding(&decoded) || decoded.instruction.flow == FLOW_TRAP)
            offset += decoded.instruction.size;
        else if (cursor_read_uint(&cursor, arch->alignment) == 0 && !cursor.error)
            offset += arch->alignment;
        else
            break;
    }
    return range.start + offset;
}

bool probe_starts_with_system_call(const Layout *layout, Range range)
{
    const Image *image = layout->binary->image;
    const Code code = image_get_code(image, range);
    for (uint32_t count = 0, offset = 0;
         count < MAX_SYSCALL_SETUP_INSTRUCTIONS && offset < code.bytes.size; count++) {
        const DecodedInstruction decoded = decode_instruction(image->arch, &code, offset, false);
        if (decoded.instruction.flow == FLOW_SYSTEM_CALL || decoded.hints.is_system_call)
            return true;
        int64_t stack_depth = 0;
        if (decoded.instruction.flow == FLOW_CALL ||
            update_stack_depth(image->arch->abi, &decoded, &stack_depth))
            break;
        offset += decoded.instruction.size;
    }
    return false;
}
