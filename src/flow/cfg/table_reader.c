#include "table_reader.h"

constexpr uint64_t MAX_SCANNED_BYTES = 256 << 10;
constexpr int SCANNED_BYTES_PER_STEP = 16;
/* Assembly may index backward from a displacement of at most this size. */
constexpr uint64_t MAX_TABLE_DISPLACEMENT = 256;

typedef enum {
    ENTRY_TARGET,
    ENTRY_UNREACHABLE, /* the end of the function, where compilers put impossible cases */
    ENTRY_INVALID,     /* the table ends before it */
    ENTRY_AMBIGUOUS,
} TableEntryKind;

/* One pass over a table. */
typedef struct {
    TableReader *reader;
    const Disassembly *disassembly;
    Progression table;
    bool is_bounded;
    uint64_t end; /* no entry is at or above this address */
    const Function *scanned_function;
} TableScan;

static const Function *find_function(const Disassembly *disassembly, uint64_t address)
{
    return disassembly->program->find_function(disassembly->program->context, address);
}

static bool is_self_relative(const Progression *table)
{
    return table->is_relative && table->addend == table->start && table->scale == 1;
}

/* Returns false if entry `index` is unreadable. */
static bool read_target(const TableScan *scan, uint64_t index, uint64_t *target)
{
    const Progression *table = &scan->table;
    const Program *program = scan->disassembly->program;
    *target = table->start + index * table->stride;
    if (table->entry_size) {
        DataWord word;
        if (!program->read_data(program->context, *target, table->entry_size, &word))
            return false;
        if (table->is_signed)
            word.value = (uint64_t)sign_extend(word.value, 8U * table->entry_size);
        *target =
            (table->adds_entry_address ? *target : 0) + table->addend + word.value * table->scale;
    }
    *target =
        truncate_to_word(scan->disassembly, table->is_truncated ? (uint32_t)*target : *target);
    if (scan->disassembly->arch->decode_thumb)
        *target &= ~UINT64_C(1);
    return true;
}

/* The end of a table without a bound */

/*
 * The table of another function may follow. If the entry at `address` were its first, it would
 * lead into that function, whose code then has `address` as a 32-bit operand.
 */
static void limit_to_foreign_table(TableScan *scan, uint64_t address, uint64_t target)
{
    const Disassembly *disassembly = scan->disassembly;
    const bool is_relative = is_self_relative(&scan->table);
    target += is_relative ? address - scan->table.start : 0;
    if (!disassembly->arch->has_unpacked_displacements ||
        disassembly_contains(disassembly, target - 1))
        return;
    const Function *function = find_function(disassembly, target - 1);
    if (!function || function == scan->scanned_function ||
        range_get_size(function->code) > MAX_SCANNED_BYTES)
        return;
    scan->scanned_function = function;
    const Code code = disassembly->program->get_code(disassembly->program->context, function->code);
    scan->reader->slicer->remaining_steps -= (int64_t)code.bytes.size / SCANNED_BYTES_PER_STEP;
    uint64_t operand;
    for (size_t offset = 0; bytes_read_uint(code.bytes, offset, 4, false, &operand); offset++) {
        if (is_relative)
            operand = code.address + offset + 4 + (uint64_t)sign_extend(operand, 32);
        /* A `lea` of a RIP-relative address has a ModRM byte with mod 0 and r/m 5. */
        uint64_t opcode = 0;
        if (operand >= address && operand < scan->end &&
            (operand - address) % scan->table.stride == 0 &&
            (is_relative ? bytes_read_uint(code.bytes, offset - 2, 2, false, &opcode) &&
                               (opcode & 0xc7ff) == 0x058d
                         : operand == address))
            scan->end = operand;
    }
}

/* Code that only a table reaches has a label too, from the search of the gaps. */
static bool is_block_start(const Disassembly *disassembly, uint32_t offset)
{
    return disassembly->byte_flags.items[offset] & CODE_BYTE_LABEL;
}

static bool is_fragment_of_region(const Disassembly *disassembly, const Function *function)
{
    const Program *program = disassembly->program;
    const Function *own = disassembly->region->functions;
    return function && (program->is_fragment_of(program->context, function, own) ||
                        program->is_fragment_of(program->context, own, function));
}

static bool has_direct_jump_into(const TableScan *scan, Range code)
{
    const Disassembly *disassembly = scan->disassembly;
    scan->reader->slicer->remaining_steps -= (int64_t)disassembly->instructions.count / 8;
    vec_each (instruction, &disassembly->instructions)
        if (instruction->target_kind == TARGET_DIRECT && instruction->flow != FLOW_CALL &&
            range_contains(code, instruction->target))
            return true;
    return false;
}

static TableEntryKind classify_external_target(const TableScan *scan, uint64_t target)
{
    const Disassembly *disassembly = scan->disassembly;
    const Program *program = disassembly->program;
    const Function *function = find_function(disassembly, target);
    if (is_fragment_of_region(disassembly, function))
        return ENTRY_TARGET;
    if (scan->table.entry_size && !disassembly->is_assembly &&
        (target == disassembly->region->code.end ||
         is_fragment_of_region(disassembly, find_function(disassembly, target - 1))))
        return ENTRY_UNREACHABLE;
    if (!scan->table.entry_size || !program->is_branch_target(program->context, target))
        return ENTRY_INVALID;
    if (scan->is_bounded)
        return ENTRY_TARGET;
    /* Without a name, a fragment looks like any function. gcc splits functions only on x86. */
    if (!function || (function->symbol && !is_self_relative(&scan->table)) ||
        !disassembly->arch->has_unpacked_displacements)
        return ENTRY_INVALID;
    return has_direct_jump_into(scan, function->code) ? ENTRY_TARGET : ENTRY_AMBIGUOUS;
}

/* An impossible case is empty, or only pops x87 registers. So a literal pool or the end of the
 * function may follow its label. */
static bool is_empty_last_case(const Disassembly *disassembly, uint32_t offset)
{
    constexpr unsigned MAX_CASE_INSTRUCTIONS = 8;
    const uint8_t *flags = disassembly->byte_flags.items;
    if (disassembly->is_assembly || offset == 0 || flags[offset - 1] & CODE_BYTE_DATA)
        return false;
    for (unsigned count = 0; count < MAX_CASE_INSTRUCTIONS && !flags[offset]; count++) {
        Instruction instruction;
        disassembly->arch->decode(&disassembly->code, offset, &instruction);
        if (instruction.flow != FLOW_NEXT)
            return false;
        offset = instruction_get_end(&instruction);
    }
    return flags[offset] & CODE_BYTE_DATA;
}

static TableEntryKind classify_target(const TableScan *scan, uint64_t address, uint64_t target)
{
    const Disassembly *disassembly = scan->disassembly;
    const Progression *table = &scan->table;
    if (target % disassembly->arch->alignment)
        return ENTRY_INVALID;
    if (!disassembly_contains(disassembly, target))
        return classify_external_target(scan, target);
    const uint32_t offset = disassembly_get_offset(disassembly, target);
    const bool is_instruction = disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION;
    if (table->entry_size && target >= table->start && target < address + table->entry_size)
        return ENTRY_INVALID;
    if (!is_instruction && table->entry_size &&
        (scan->reader->is_code_complete || disassembly->is_classified.items[offset]) &&
        is_empty_last_case(disassembly, offset))
        return ENTRY_UNREACHABLE;
    if (!is_instruction && disassembly->is_classified.items[offset])
        return ENTRY_INVALID;
    if (scan->is_bounded || disassembly_contains(disassembly, table->start))
        return ENTRY_TARGET;
    if (!is_instruction) { /* the search for code skips traps and padding */
        Instruction instruction;
        disassembly->arch->decode(&disassembly->code, offset, &instruction);
        return instruction.flow == FLOW_TRAP || instruction.flow == FLOW_PADDING ? ENTRY_TARGET
                                                                                 : ENTRY_AMBIGUOUS;
    }
    /* A case that the previous one falls into, or an entry of another function's table? */
    const bool may_be_foreign =
        table->entry_size < 4 ||
        (is_self_relative(table) && !disassembly->arch->has_unpacked_displacements &&
         !disassembly_contains(disassembly, target + address - table->start));
    return may_be_foreign && table->bound != INDEX_BOUND_MASK &&
                   !is_block_start(disassembly, offset)
               ? ENTRY_AMBIGUOUS
               : ENTRY_TARGET;
}

static TableEntryKind read_entry(TableScan *scan, uint64_t index, uint64_t *target)
{
    const Disassembly *disassembly = scan->disassembly;
    const uint64_t address = scan->table.start + index * scan->table.stride;
    const bool is_inline = scan->table.entry_size && disassembly_contains(disassembly, address);
    if (!slicer_take_step(scan->reader->slicer))
        return ENTRY_AMBIGUOUS;
    if (address >= scan->end || !read_target(scan, index, target))
        return ENTRY_INVALID;
    /* Without a label, the instruction may be table bytes after a call that never returns. */
    const uint32_t offset = disassembly_get_offset(disassembly, address);
    if (is_inline && !scan->is_bounded &&
        disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION)
        return is_block_start(disassembly, offset) ? ENTRY_INVALID : ENTRY_AMBIGUOUS;
    if (index > 0 && scan->table.entry_size && !is_inline &&
        !(scan->is_bounded && disassembly->is_compiled &&
          disassembly_contains(disassembly, *target)))
        limit_to_foreign_table(scan, address, *target);
    if (address >= scan->end)
        return ENTRY_INVALID;
    /* Assembly leaves an entry empty if the index is never 0. */
    if (index == 0 && *target == address && is_self_relative(&scan->table) &&
        scan->table.bound != INDEX_BOUND_NONE)
        return ENTRY_UNREACHABLE;
    const TableEntryKind kind = classify_target(scan, address, *target);
    if (kind == ENTRY_TARGET && is_inline && *target > address && *target < scan->end)
        scan->end = *target;
    return kind;
}

/* Appends the targets of `table`. Returns the number of entries, or 0 if they are incomplete. */
static uint64_t scan_table(TableReader *reader, Progression table, bool is_bounded)
{
    TableScan scan = {reader, reader->slicer->disassembly, table, is_bounded, UINT64_MAX, nullptr};
    const size_t next = vec_upper_bound(&reader->table_starts, address, table.start);
    if (next < reader->table_starts.count && (!is_bounded || is_self_relative(&table)))
        scan.end = reader->table_starts.items[next].address;
    if (!is_bounded) { /* a table does not extend past its section */
        const Program *program = scan.disassembly->program;
        const Code rest = program->get_code(program->context, (Range){table.start, scan.end});
        scan.end = table.start + rest.bytes.size;
    }
    const size_t first = reader->targets.count;
    uint64_t count = 0, target = 0;
    TableEntryKind kind = ENTRY_TARGET;
    for (; count < table.count && (kind = read_entry(&scan, count, &target)) < ENTRY_INVALID;
         count++)
        if (kind == ENTRY_TARGET &&
            (reader->targets.count == first || vec_last(&reader->targets)->address != target))
            vec_push(&reader->targets, {target});
    /* A comparison may be loose, but only the start of another table shows that. */
    const bool requires_all_entries = is_bounded || (table.bound <= INDEX_BOUND_COMPARISON &&
                                                     table.start + count * table.stride < scan.end);
    if (kind == ENTRY_AMBIGUOUS || (requires_all_entries && kind == ENTRY_INVALID)) {
        reader->targets.count = first;
        return 0;
    }
    /* The entry may be a member of a larger record. */
    const uint64_t start = table.start - table.addend < table.stride ? table.addend : table.start;
    if (table.entry_size)
        vec_push(&reader->tables, range_from_size(start, count * table.stride));
    return count;
}

/* A relative table has the same base on every path that can be taken. */
static bool has_reliable_base(const Disassembly *disassembly, const Progression *item)
{
    if (item->coverage == PATHS_COMPLETE)
        return true;
    return item->entry_size && !disassembly->is_assembly &&
           (item->is_relative || item->coverage == PATHS_EXTERNAL);
}

/* Drops the entries before the base of a relative table, unless they lead to the region's
 * instructions. Returns false if that is not known yet. */
static bool skip_entries_before_base(TableReader *reader, Progression *table)
{
    const TableScan scan = {reader, reader->slicer->disassembly, *table, true, UINT64_MAX, nullptr};
    const uint64_t distance = table->addend - table->start;
    if (!table->is_relative || table->scale != 1 || !table->stride ||
        distance > MAX_TABLE_DISPLACEMENT || distance % table->stride ||
        distance / table->stride >= table->count)
        return true;
    bool enters_region = false, splits_instruction = false;
    for (uint64_t index = 0, target; index < distance / table->stride; index++) {
        if (!read_target(&scan, index, &target) || !disassembly_contains(scan.disassembly, target))
            continue;
        const uint32_t offset = disassembly_get_offset(scan.disassembly, target);
        enters_region = true;
        splits_instruction |= scan.disassembly->is_classified.items[offset] &&
                              !(scan.disassembly->byte_flags.items[offset] & CODE_BYTE_INSTRUCTION);
    }
    if (enters_region && !splits_instruction)
        return reader->is_code_complete;
    table->start = table->addend;
    table->count -= distance / table->stride;
    return true;
}

static bool leads_to_label(const TableScan *scan, uint64_t index)
{
    const Disassembly *disassembly = scan->disassembly;
    uint64_t target;
    return read_target(scan, index, &target) && disassembly_contains(disassembly, target) &&
           target != disassembly->code.address &&
           classify_target(scan, scan->table.start + index * scan->table.stride, target) ==
               ENTRY_TARGET;
}

/* The base of an absolute table may include the lowest index, as in `jmp *table-80(,%rax,8)`. Drops
 * at most `max_count` entries before the first label of the region. Returns false if none follows.
 */
static bool skip_biased_entries(TableReader *reader, Progression *table, uint64_t max_count)
{
    const TableScan scan = {reader, reader->slicer->disassembly, *table, true, UINT64_MAX, nullptr};
    uint64_t count = 0;
    while (count < max_count && slicer_take_step(reader->slicer) && !leads_to_label(&scan, count))
        count++;
    table->start += count * table->stride;
    table->count -= count;
    return count < max_count;
}

/* Without a lower bound, an invalid first entry is the only evidence of a bias. A label beyond the
 * start of another table belongs to that table. */
static uint64_t get_max_bias(const TableReader *reader, const Progression *table)
{
    const size_t next = vec_upper_bound(&reader->table_starts, address, table->start);
    uint64_t size = MAX_TABLE_DISPLACEMENT;
    if (next < reader->table_starts.count &&
        reader->table_starts.items[next].address - table->start < size)
        size = reader->table_starts.items[next].address - table->start;
    return size / table->stride < table->count ? size / table->stride : table->count;
}

/*
 * If a reference was missed, the last entries are other data, and may lead into an epilogue.
 * Removes the targets from index `first` on that get their state from the preceding instruction
 * anyway.
 */
static void remove_fallthrough_targets(TableReader *reader, size_t first)
{
    const Disassembly *disassembly = reader->slicer->disassembly;
    size_t count = first;
    for (size_t i = first; i < reader->targets.count; i++) {
        const uint64_t target = reader->targets.items[i].address;
        const uint32_t offset = disassembly_get_offset(disassembly, target);
        Instruction previous = {.flow = FLOW_JUMP};
        if (disassembly_contains(disassembly, target) && !is_block_start(disassembly, offset) &&
            offset >= disassembly->arch->alignment)
            disassembly->arch->decode(&disassembly->code, offset - disassembly->arch->alignment,
                                      &previous);
        if (previous.flow != FLOW_NEXT)
            reader->targets.items[count++].address = target;
    }
    reader->targets.count = count;
}

/* Almost any byte is a plausible entry of a compressed table, so the next object must end it. */
static bool scan_compressed_table(TableReader *reader, Progression table)
{
    const Program *program = reader->slicer->disassembly->program;
    if (!program->find_next_reference)
        return false;
    const uint64_t count =
        (program->find_next_reference(program->references, table.start) - table.start) /
        table.stride;
    if (count > table.count)
        return false;
    table.count = count;
    table.bound = INDEX_BOUND_MASK;
    const size_t target_count = reader->targets.count, table_count = reader->tables.count;
    if (scan_table(reader, table, false) == count) {
        remove_fallthrough_targets(reader, target_count);
        return true;
    }
    reader->targets.count = target_count;
    reader->tables.count = table_count;
    return false;
}

static bool read_progression(TableReader *reader, Progression item)
{
    const Disassembly *disassembly = reader->slicer->disassembly;
    if (!has_reliable_base(disassembly, &item))
        return false;
    if (!item.entry_size)
        return item.bound != INDEX_BOUND_NONE && scan_table(reader, item, true);
    if (!item.is_relative && item.min_index && item.min_index < item.count)
        skip_biased_entries(reader, &item, item.min_index);
    if (!skip_entries_before_base(reader, &item))
        return false;
    const bool is_inline = disassembly_contains(disassembly, item.start);
    if (item.bound <= (is_inline ? INDEX_BOUND_MASK : INDEX_BOUND_COMPARISON) &&
        scan_table(reader, item, true))
        return true;

    reader->is_final = false;
    /* The entries decide, which requires the instruction boundaries unless the table is inline. */
    if (!reader->is_code_complete && !is_inline)
        return false;
    if (item.stride < item.entry_size)
        item.stride = item.entry_size;
    const uint64_t displacement = item.start - item.addend;
    if (item.bound == INDEX_BOUND_NONE && item.is_relative && item.scale == 1 &&
        displacement <= MAX_TABLE_DISPLACEMENT && displacement % item.stride == 0 && !is_inline) {
        item.start = item.addend;
        item.count += displacement / item.stride;
    }
    if ((item.entry_size < 4 && !is_inline && item.bound == INDEX_BOUND_NONE &&
         scan_compressed_table(reader, item)) ||
        scan_table(reader, item, false))
        return true;
    const uint64_t start = item.start;
    return !item.is_relative && !is_inline &&
           skip_biased_entries(reader, &item, get_max_bias(reader, &item)) && item.start != start &&
           scan_table(reader, item, false);
}

/* Whether `item` is a constant from an infeasible path, used as the base of a relative table. */
static bool is_spurious_table(TableReader *reader, Progression item)
{
    const Disassembly *disassembly = reader->slicer->disassembly;
    TableScan scan = {reader, disassembly, item, true, UINT64_MAX, nullptr};
    uint64_t target;
    return is_self_relative(&item) && !disassembly->is_assembly &&
           read_entry(&scan, 0, &target) == ENTRY_INVALID;
}

/* Function pointers lead only to the starts of functions. */
static bool has_label_target(const TableReader *reader)
{
    const Disassembly *disassembly = reader->slicer->disassembly;
    vec_each (target, &reader->targets) {
        const Function *function = disassembly_contains(disassembly, target->address)
                                       ? region_find_function(disassembly->region, target->address)
                                       : find_function(disassembly, target->address);
        if (function && function->code.start != target->address &&
            (disassembly_contains(disassembly, target->address) ||
             is_fragment_of_region(disassembly, function)))
            return true;
    }
    return false;
}

static void remove_duplicates(SortedAddresses *addresses)
{
    size_t count = 0;
    vec_sort_by(addresses, address);
    vec_each (item, addresses)
        if (count == 0 || item->address != addresses->items[count - 1].address)
            addresses->items[count++] = *item;
    addresses->count = count;
}

bool table_reader_read_targets(TableReader *reader, const ValueSet *values)
{
    bool has_relative_table = false;
    reader->targets.count = reader->tables.count = 0;
    reader->is_final = values->count == 1 && values->items[0].entry_size &&
                       !values->items[0].is_relative && !values->items[0].min_index;
    for (const Progression *item = values->items; item < values->items + values->count; item++) {
        if (values->count > 1 && is_spurious_table(reader, *item))
            continue;
        if (!read_progression(reader, *item))
            return false;
        has_relative_table |= item->is_relative || item->adds_entry_address;
    }
    remove_duplicates(&reader->targets);
    return reader->targets.count && reader->slicer->remaining_steps >= 0 &&
           (has_relative_table || has_label_target(reader));
}

bool table_reader_may_be_biased(TableReader *reader, const Progression *item)
{
    const TableScan scan = {reader, reader->slicer->disassembly, *item, true, UINT64_MAX, nullptr};
    return item->entry_size && !item->is_relative && item->bound != INDEX_BOUND_NONE &&
           !leads_to_label(&scan, 0);
}

void table_reader_deinit(TableReader *reader)
{
    vec_free(&reader->table_starts);
    vec_free(&reader->targets);
    vec_free(&reader->tables);
}
