#include "flow/disassembly.h"

#include "../calls/millicode.h"
#include "../calls/retpoline.h"
#include "arch/walker.h"
#include "base/sort.h"
#include "jump_resolver.h"

#include <assert.h>

/* Bytes that decode as this many valid instructions are classified as code. */
constexpr unsigned MAX_TRIAL_INSTRUCTIONS = 64;

static void decode_instruction(const Disassembly *disassembly, uint32_t offset,
                               Instruction *instruction)
{
    const bool is_thumb = disassembly->byte_flags.items[offset] & CODE_BYTE_THUMB;
    arch_get_decoder(disassembly->arch, is_thumb)(&disassembly->code, offset, instruction);
}

static void add_label(Disassembly *disassembly, uint32_t offset)
{
    uint8_t *flag = &disassembly->byte_flags.items[offset];
    if (!(*flag & (CODE_BYTE_LABEL | CODE_BYTE_INSTRUCTION)))
        vec_push(&disassembly->pending_labels, offset);
    *flag |= CODE_BYTE_LABEL;
}

static void add_entry(Disassembly *disassembly, uint64_t address)
{
    if (disassembly_contains(disassembly, address))
        add_label(disassembly, disassembly_get_offset(disassembly, address));
}

static bool is_instruction_start(const Disassembly *disassembly, uint64_t address)
{
    return disassembly->program->is_instruction_start(disassembly->program->context, address);
}

/* Mapping symbols and data symbols */

/* The letter of a mapping symbol: 'd' for data, 't' for Thumb, 'a' or 'x' for other code. */
static char get_mapping_kind(const Symbol *symbol)
{
    const char *name = symbol->name;
    if (name[0] != '$' || !name[1] || !strchr("adtx", name[1]))
        return 0;
    if (name[2] && name[2] != '.' && name[1] != 'x')
        return 0;
    return name[1];
}

static void mark_bytes(Disassembly *disassembly, uint64_t start, uint64_t end, CodeByteFlag flag)
{
    const Range range =
        range_intersect((Range){start, end},
                        range_from_size(disassembly->code.address, disassembly->code.bytes.size));
    for (uint64_t address = range.start; address < range.end; address++) {
        disassembly->byte_flags.items[disassembly_get_offset(disassembly, address)] |=
            (uint8_t)flag;
        disassembly->is_classified.items[disassembly_get_offset(disassembly, address)] |=
            flag == CODE_BYTE_DATA;
    }
}

static void mark_mapping(Disassembly *disassembly, uint64_t start, uint64_t end, char kind)
{
    disassembly->detects_inline_data &= kind != 'd';
    if (kind == 'd')
        mark_bytes(disassembly, start, end, CODE_BYTE_DATA);
    else if (kind == 't' && disassembly->arch->decode_thumb)
        mark_bytes(disassembly, start, end, CODE_BYTE_THUMB);
}

static void mark_symbols(Disassembly *disassembly)
{
    const Range code = disassembly->region->code;
    const Function *first = disassembly->region->functions;
    const bool is_thumb = first->is_discovered ? first->is_thumb
                          : first->symbol      ? first->symbol->is_thumb
                                               : disassembly->program->starts_in_thumb;
    const Symbols *labels = disassembly->program->labels;
    char kind = is_thumb ? 't' : 'a';
    uint64_t kind_start = code.start, objects_end = 0;

    for (size_t i = vec_lower_bound(labels, address, code.start);
         i < labels->count && labels->items[i].address < code.end; i++) {
        const Symbol *symbol = &labels->items[i];
        const uint64_t end = range_from_size(symbol->address, symbol->size).end;
        if (get_mapping_kind(symbol)) {
            mark_mapping(disassembly, kind_start, symbol->address, kind);
            kind = get_mapping_kind(symbol);
            kind_start = symbol->address;
            if (kind != 'd')
                add_entry(disassembly, symbol->address);
        } else if (symbol->type == STT_OBJECT && symbol->address > code.start &&
                   end > objects_end) {
            mark_bytes(disassembly, symbol->address > objects_end ? symbol->address : objects_end,
                       end, CODE_BYTE_DATA);
            objects_end = end;
        }
    }
    mark_mapping(disassembly, kind_start, code.end, kind);
}

/* Following control flow */

/* A call to the next instruction only obtains the PC. */
static void rewrite_as_get_pc(const Abi *abi, Instruction *instruction)
{
    instruction->flow = FLOW_NEXT;
    instruction->target_kind = TARGET_NONE;
    if (instruction_calls_millicode(instruction)) {
        instruction->operations[0].kind = OP_ADD; /* of a value that is not known */
    } else if (abi && abi->pushed_by_call) {
        const Register sp = abi->stack_pointer;
        instruction->operations[0] = (Operation){OP_ADD, sp, sp, NO_REGISTER, -abi->pushed_by_call};
        instruction->operations[1] = (Operation){OP_STORE, NO_REGISTER, sp, NO_REGISTER, 0};
        instruction->operation_count = 2;
    } else if (abi) {
        instruction->clobbers = REGISTER_BIT(abi->return_address);
    }
}

/* A call to a PC thunk sets exactly one register, which may be callee-saved. */
static bool rewrite_pc_thunk_call(const Disassembly *disassembly, Instruction *call)
{
    constexpr uint64_t MAX_THUNK_SIZE = 8;
    const Abi *abi = disassembly->arch->abi;
    if (!abi || !abi->read_pc_thunk || call->target_kind != TARGET_DIRECT)
        return false;
    const Program *program = disassembly->program;
    const Code code =
        program->get_code(program->context, range_from_size(call->target, MAX_THUNK_SIZE));
    const Register reg = abi->read_pc_thunk(&code);
    if (reg == NO_REGISTER)
        return false;
    call->flow = FLOW_NEXT;
    call->target_kind = TARGET_NONE;
    call->clobbers = REGISTER_BIT(reg);
    return true;
}

static void detect_millicode(const Disassembly *disassembly, Instruction *call)
{
    constexpr uint64_t MAX_MILLICODE_SIZE = 128;
    const Abi *abi = disassembly->arch->abi;
    const Program *program = disassembly->program;
    if (call->target_kind != TARGET_DIRECT)
        return;
    const Code code =
        program->get_code(program->context, range_from_size(call->target, MAX_MILLICODE_SIZE));
    const char *import =
        code.bytes.size ? nullptr : program->find_import(program->context, call->target);
    if (!abi->is_millicode(&code, import))
        return;
    call->operations[0] =
        (Operation){OP_MILLICODE, abi->return_address, NO_REGISTER, NO_REGISTER, 0};
    call->operation_count = 1;
}

/* Returns whether `instruction` enters a retpoline, and if so registers it as an indirect jump. */
static bool follow_retpoline(Disassembly *disassembly, const Instruction *instruction)
{
    const Register reg = retpoline_find_register(disassembly, instruction);
    if (reg == NO_REGISTER)
        return false;
    disassembly->has_indirect_jump = true;
    jump_resolver_add_jump(disassembly->jump_resolver, instruction, reg);
    return true;
}

/* Returns false if the bytes after the call may be data. */
static bool follow_call(Disassembly *disassembly, Instruction *instruction)
{
    const Call call = disassembly_get_call(disassembly, instruction);
    const bool is_local = disassembly_is_local_call(disassembly, instruction);
    if (is_local && call.target == call.code.end) {
        rewrite_as_get_pc(disassembly->arch->abi, instruction);
        return true;
    }
    vec_push(&disassembly->calls, call);
    if (!is_local && rewrite_pc_thunk_call(disassembly, instruction))
        return true;
    if (disassembly->arch->abi && disassembly->arch->abi->is_millicode)
        detect_millicode(disassembly, instruction);
    if (is_local) {
        add_entry(disassembly, call.target);
        follow_retpoline(disassembly, instruction);
    }
    if (instruction_calls_millicode(instruction)) { /* it returns, and keeps the link register */
        instruction->flow = FLOW_NEXT;
        instruction->target_kind = TARGET_NONE;
        return true;
    }
    if (!is_local && !disassembly->is_assembly && !disassembly->detects_inline_data)
        return true;
    if (is_instruction_start(disassembly, call.code.end))
        return true;
    if (disassembly->program->may_return(disassembly->program->context, &call))
        vec_push(&disassembly->pending_returns, instruction_get_end(instruction));
    return false;
}

/* The zero word before a traceback table. It lies inside the function, and traps if it is run. */
static bool is_traceback_marker(const Disassembly *disassembly, uint32_t offset)
{
    Cursor cursor = cursor_create(disassembly->code.bytes, offset, false);
    return disassembly->arch->zero_word_ends_code && cursor_read_u32(&cursor) == 0 && !cursor.error;
}

static void add_jump_target(Disassembly *disassembly, uint64_t address)
{
    add_entry(disassembly, address);
    disassembly->has_exit_jump |= !disassembly_contains(disassembly, address);
}

static void mark_table_data(Disassembly *disassembly, Range table)
{
    mark_bytes(disassembly, table.start, table.end, CODE_BYTE_DATA);
}

/* Returns false if the instruction sequence ends at `instruction`. */
static bool follow_control_flow(Disassembly *disassembly, Instruction *instruction)
{
    if (instruction->flow == FLOW_CALL)
        return follow_call(disassembly, instruction);
    if (instruction->target_kind == TARGET_DIRECT) {
        if (!disassembly_contains(disassembly, instruction->target) &&
            follow_retpoline(disassembly, instruction))
            instruction->target_kind = TARGET_INDIRECT;
        else
            add_jump_target(disassembly, instruction->target);
    } else if (instruction->target_kind >= TARGET_SLOT) {
        disassembly->has_indirect_jump |= instruction->target_kind != TARGET_SLOT;
        jump_resolver_add_jump(disassembly->jump_resolver, instruction, NO_REGISTER);
    } else if (instruction->flow == FLOW_INVALID &&
               is_traceback_marker(disassembly, instruction->offset)) {
        instruction->flow = FLOW_TRAP;
    }
    disassembly->has_return |= instruction->flow == FLOW_RETURN;
    return instruction_falls_through(instruction);
}

static void mark_referenced_data(Disassembly *disassembly, const Instruction *instruction)
{
    const Arch *arch = disassembly->arch;
    const bool is_thumb = disassembly->byte_flags.items[instruction->offset] & CODE_BYTE_THUMB;
    const Range data =
        (is_thumb ? arch->find_thumb_data : arch->find_data)(&disassembly->code, instruction);
    if (disassembly_contains(disassembly, data.start) &&
        !disassembly->is_classified.items[disassembly_get_offset(disassembly, data.start)])
        mark_bytes(disassembly, data.start, data.end, CODE_BYTE_DATA);
}

/* Decodes one or more instructions and returns the last. Only that one may transfer control. */
static Instruction *decode_block(Disassembly *disassembly, uint32_t offset)
{
    vec_reserve(&disassembly->instructions, disassembly->instructions.count + 1);
    Instruction *const instructions = disassembly->instructions.items,
                       *last = instructions + disassembly->instructions.count;
    if (disassembly->arch->decode_block) {
        Instruction *const end = disassembly->arch->decode_block(
            &disassembly->code, disassembly->byte_flags.items, offset, last,
            instructions + disassembly->instructions.capacity);
        last = end - 1;
    } else {
        decode_instruction(disassembly, offset, last);
        disassembly->byte_flags.items[offset] |= CODE_BYTE_INSTRUCTION;
        if (disassembly->detects_inline_data)
            mark_referenced_data(disassembly, last);
    }
    disassembly->instructions.count = (size_t)(last - instructions) + 1;
    return last;
}

static void decode_sequence(Disassembly *disassembly, uint32_t start)
{
    uint8_t *const flags = disassembly->byte_flags.items;
    uint32_t offset = disassembly->code.lookback_limit = start;
    while (!(flags[offset] & (CODE_BYTE_INSTRUCTION | CODE_BYTE_DATA)) &&
           disassembly->instructions.count <= DISASSEMBLY_MAX_INSTRUCTIONS) {
        Instruction *last = decode_block(disassembly, offset);
        offset = instruction_get_end(last);
        if (last->flow >= FLOW_CALL && !follow_control_flow(disassembly, last))
            break;
    }
    if (offset > start && instruction_falls_through(vec_last(&disassembly->instructions)))
        flags[offset] |= flags[offset] & CODE_BYTE_INSTRUCTION ? CODE_BYTE_LABEL : 0;
    memset(disassembly->is_classified.items + start, 1, offset - start);
}

/* Code that no direct jump leads to */

/* Compiled functions are called at their start or, as on ppc64, a few instructions after it. */
static bool is_inside_compiled_function(const Program *program, uint64_t address)
{
    constexpr uint64_t MAX_ENTRY_OFFSET = 16;
    const Function *function = program->find_function(program->context, address);
    return function &&
           program->get_source_kind(program->context, function) == CODE_SOURCE_COMPILER &&
           address - function->code.start > MAX_ENTRY_OFFSET;
}

/* Zero bytes are valid instructions on x86 and ARM, but compilers never emit those. */
static bool is_zeros(const Disassembly *disassembly, const Instruction *instruction)
{
    Cursor cursor = cursor_create(disassembly->code.bytes, instruction->offset, false);
    return instruction->flow == FLOW_NEXT && instruction->size <= 4 &&
           cursor_read_uint(&cursor, instruction->size) == 0;
}

static bool has_plausible_target(const Disassembly *disassembly, const Instruction *instruction)
{
    const Program *program = disassembly->program;
    const uint64_t target = instruction->target;
    if (disassembly_contains(disassembly, target)) {
        const uint32_t offset = disassembly_get_offset(disassembly, target);
        return !disassembly->is_classified.items[offset] ||
               disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION;
    }
    if (instruction->flow == FLOW_CALL && is_inside_compiled_function(program, target))
        return false;
    /* Without PIC, the linker binds an undefined weak function to address 0. */
    return program->is_branch_target(program->context, target) ||
           (target == 0 && !disassembly->arch->find_data);
}

/* Whether the bytes decode cleanly as far as a call, a jump or known code. */
static bool is_plausible_code(const Disassembly *disassembly, uint32_t offset)
{
    for (unsigned count = 0; count < MAX_TRIAL_INSTRUCTIONS; count++) {
        if (disassembly->is_classified.items[offset])
            return disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION;
        Instruction instruction;
        decode_instruction(disassembly, offset, &instruction);
        if (instruction.flow == FLOW_INVALID || is_zeros(disassembly, &instruction) ||
            memchr(disassembly->is_classified.items + offset, 1, instruction.size) ||
            (instruction.target_kind == TARGET_DIRECT &&
             !has_plausible_target(disassembly, &instruction)))
            return false;
        if (instruction.flow == FLOW_CALL || !instruction_falls_through(&instruction))
            return true;
        offset += instruction.size;
    }
    return true;
}

/* Literals follow the code that loads them, so pop the lowest of the most recent return offsets. */
static uint32_t pop_pending_return(Disassembly *disassembly)
{
    constexpr size_t MAX_COMPARED_RETURNS = 64;
    uint32_t *const last = vec_last(&disassembly->pending_returns), *best = last;
    for (size_t i = 1; disassembly->detects_inline_data && i < disassembly->pending_returns.count &&
                       i < MAX_COMPARED_RETURNS;
         i++)
        if (*(last - i) < *best)
            best = last - i;
    const uint32_t offset = *best;
    *best = *last;
    disassembly->pending_returns.count--;
    return offset;
}

static void decode_reachable(Disassembly *disassembly)
{
    for (;;) {
        if (disassembly->pending_labels.count) {
            decode_sequence(disassembly,
                            disassembly->pending_labels.items[--disassembly->pending_labels.count]);
            continue;
        }
        if (jump_resolver_try_next(disassembly->jump_resolver))
            continue;
        if (!disassembly->pending_returns.count)
            return;
        const uint32_t offset = pop_pending_return(disassembly);
        if (is_plausible_code(disassembly, offset))
            add_label(disassembly, offset);
    }
}

/* `jmp 1f; .byte ...; 1:` is how data is put inline. */
static bool is_jumped_over(const Disassembly *disassembly, uint32_t start)
{
    constexpr uint32_t MAX_JUMP_SIZE = 5;
    for (uint32_t size = 1; size <= MAX_JUMP_SIZE && size <= start; size++) {
        if (!(disassembly->byte_flags.items[start - size] & CODE_BYTE_INSTRUCTION))
            continue;
        Instruction jump;
        decode_instruction(disassembly, start - size, &jump);
        if (jump.flow != FLOW_JUMP || jump.target_kind != TARGET_DIRECT ||
            !disassembly_contains(disassembly, jump.target))
            return false;
        const uint32_t end = disassembly_get_offset(disassembly, jump.target);
        return end > start && memchr(disassembly->is_classified.items + start, 1,
                                     end - start + 1) == disassembly->is_classified.items + end;
    }
    return false;
}

/*
 * Whether the bytes at `gap`, which no direct jump reaches, may be code. If there is an indirect
 * jump, they may be switch cases. Otherwise, in assembly, they are classified as data.
 */
static bool may_be_entered(const Disassembly *disassembly, uint32_t gap)
{
    const Function *function = &disassembly->region->functions[0];
    if (disassembly->has_indirect_jump || function->is_stub || function->is_fragment)
        return true;
    const bool has_mapping_symbols = disassembly->arch->decode_thumb != nullptr;
    return !disassembly->is_assembly &&
           (disassembly->has_exit_jump || has_mapping_symbols || !is_jumped_over(disassembly, gap));
}

/* The first offset in the gap at `start` that holds code, or else the end of the gap. */
static uint32_t find_code(const Disassembly *disassembly, uint32_t start)
{
    const uint8_t *is_classified = disassembly->is_classified.items;
    uint32_t offset = start;
    while (!is_classified[offset]) {
        Instruction padding;
        decode_instruction(disassembly, offset, &padding);
        if ((padding.flow != FLOW_PADDING && padding.flow != FLOW_TRAP) ||
            memchr(is_classified + offset, 1, padding.size))
            break;
        offset += padding.size;
    }
    if (is_classified[offset])
        return offset;

    const bool is_proven = is_instruction_start(disassembly, disassembly->code.address + offset);
    const bool is_table =
        is_traceback_marker(disassembly, offset) || is_traceback_marker(disassembly, offset - 4);
    const bool may_be_code = !is_proven && !is_table && may_be_entered(disassembly, start);
    if (is_proven || (may_be_code && is_plausible_code(disassembly, offset)))
        return offset;

    /* With fixed-size instructions, decoding can resume directly after data. */
    const uint32_t step = disassembly->arch->alignment;
    do {
        offset++;
    } while (!is_classified[offset] &&
             !is_instruction_start(disassembly, disassembly->code.address + offset) &&
             !(may_be_code && step == 4 && offset % step == 0 &&
               is_plausible_code(disassembly, offset)));
    return offset;
}

static void decode_gaps(Disassembly *disassembly)
{
    const uint8_t *is_classified = disassembly->is_classified.items;
    const size_t size = disassembly->code.bytes.size;
    for (const uint8_t *gap = is_classified;
         (gap = memchr(gap, 0, size - (size_t)(gap - is_classified))) &&
         disassembly->instructions.count <= DISASSEMBLY_MAX_INSTRUCTIONS;) {
        const uint32_t offset = find_code(disassembly, (uint32_t)(gap - is_classified));
        if (!is_classified[offset]) {
            add_label(disassembly, offset);
            decode_reachable(disassembly);
        }
        gap = is_classified + offset;
    }
}

static int compare_jump_tables(const void *a, const void *b)
{
    const JumpTable *left = a, *right = b;
    return (left->jump_offset > right->jump_offset) - (left->jump_offset < right->jump_offset);
}

static void finish_jump_tables(Disassembly *disassembly)
{
    while (jump_resolver_run_pass(disassembly->jump_resolver))
        decode_reachable(disassembly);
    jump_resolver_publish(disassembly->jump_resolver);
    if (disassembly->jump_tables.count > 1)
        qsort(disassembly->jump_tables.items, disassembly->jump_tables.count, sizeof(JumpTable),
              compare_jump_tables);
}

static void reset_for_region(Disassembly *disassembly, const Region *region)
{
    const size_t size = disassembly->code.bytes.size;
    const Program *program = disassembly->program;
    disassembly->region = region;
    disassembly->instructions.count = disassembly->calls.count = 0;
    const CodeSourceKind source_kind =
        program->get_source_kind(program->context, region->functions);
    disassembly->is_assembly = source_kind == CODE_SOURCE_ASSEMBLY;
    disassembly->is_compiled = source_kind == CODE_SOURCE_COMPILER;
    disassembly->jump_tables.count = disassembly->jump_targets.count = 0;
    disassembly->detects_inline_data = disassembly->arch->find_data != nullptr;
    disassembly->has_return = disassembly->has_indirect_jump = disassembly->has_exit_jump = false;
    vec_reserve(&disassembly->byte_flags, size + 1);
    vec_reserve(&disassembly->is_classified, size + 1);
    memset(disassembly->byte_flags.items, 0, size);
    memset(disassembly->is_classified.items, 0, size);
    /* A sentinel at the end terminates every scan. */
    disassembly->byte_flags.items[size] = CODE_BYTE_DATA;
    disassembly->is_classified.items[size] = 1;
}

bool disassembly_decode(Disassembly *disassembly, const Region *region, Code code,
                        const CodeAddresses *entries)
{
    assert(region->function_count > 0);
    disassembly->code = code;
    if (disassembly->code.bytes.size > DISASSEMBLY_MAX_BYTES)
        return false;
    reset_for_region(disassembly, region);
    if (!disassembly->jump_resolver)
        disassembly->jump_resolver =
            jump_resolver_new((JumpCallbacks){add_jump_target, mark_table_data});
    jump_resolver_reset(disassembly->jump_resolver, disassembly, entries);
    mark_symbols(disassembly);
    vec_each (entry, entries)
        add_entry(disassembly, *entry);
    for (size_t i = region->function_count; i-- > 0;)
        add_entry(disassembly, region->functions[i].code.start);
    decode_reachable(disassembly);
    decode_gaps(disassembly);
    finish_jump_tables(disassembly);
    vec_sort_by(&disassembly->calls, code.start);
    return disassembly->instructions.count <= DISASSEMBLY_MAX_INSTRUCTIONS;
}

const JumpTable *disassembly_find_jump_table(const Disassembly *disassembly,
                                             const Instruction *jump)
{
    if (!disassembly->jump_tables.count)
        return nullptr;
    const JumpTable key = {.jump_offset = jump->offset};
    return bsearch(&key, disassembly->jump_tables.items, disassembly->jump_tables.count, sizeof key,
                   compare_jump_tables);
}

void disassembly_deinit(Disassembly *disassembly)
{
    jump_resolver_free(disassembly->jump_resolver);
    disassembly->jump_resolver = nullptr;
    vec_free(&disassembly->jump_tables);
    vec_free(&disassembly->jump_targets);
    vec_free(&disassembly->instructions);
    vec_free(&disassembly->byte_flags);
    vec_free(&disassembly->calls);
    vec_free(&disassembly->is_classified);
    vec_free(&disassembly->pending_labels);
    vec_free(&disassembly->pending_returns);
}
