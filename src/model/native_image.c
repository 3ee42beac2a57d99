/*
 * Finds the methods of a GraalVM native image by a linear sweep. Its linker aligns each method and
 * fills the space between two with 0xcc. References do not suffice: virtual methods and exception
 * handlers are listed only in the image heap, whose words are mostly not addresses.
 */
#include "build.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "toolchain/routines.h"

constexpr uint64_t METHOD_ALIGNMENT = 16;
constexpr uint64_t MIN_SECTION_ALIGNMENT = 4096; /* of the first method */
constexpr uint8_t FILLER_BYTE = 0xcc;
constexpr uint64_t MAX_INNER_PADDING = 64; /* bytes of no-ops before a loop */
constexpr uint64_t TABLE_ENTRY_SIZE = 4;
constexpr size_t MAX_PENDING_TABLES = 1024;
/* About one method in 4 needs no filler on AArch64, so a longer final run is other code. */
constexpr size_t MAX_METHODS_WITHOUT_FILLER = 16;
constexpr uint64_t CHUNK_SIZE = 256 << 10; /* bytes per parallel task */

typedef struct {
    uint64_t start;
    uint64_t end;       /* `start` if the bytes are not a method */
    uint64_t sweep_end; /* the offset at which decoding stopped */
} MethodExtent;

typedef VEC(MethodExtent) MethodExtents;

/* All offsets are relative to `code`, which is one gap. */
typedef struct {
    const Image *image;
    Code code;
    uint64_t limit; /* searches stop here, which bounds the bytes that several chunks decode */
    VEC(uint64_t) tables;  /* the jump tables that the current method has yet to reach */
    MethodExtents *chunks; /* for each CHUNK_SIZE bytes, the extents that are known, by start */
    Functions *methods;
    Ranges *fillers;
} MethodSweep;

static bool is_native_image(const Layout *layout)
{
    vec_each (section, &layout->binary->image->sections) {
        if (section_is_image_heap(section->name))
            return true;
    }
    vec_each (symbol, &layout->other_symbols) {
        if (routine_has_role(symbol->name, ROLE_FIRST_METHOD))
            return true;
    }
    return false;
}

static bool is_aligned(const MethodSweep *sweep, uint64_t offset, uint64_t alignment)
{
    return (sweep->code.address + offset) % alignment == 0;
}

static bool is_filler(const MethodSweep *sweep, uint64_t offset)
{
    Cursor cursor = cursor_create(sweep->code.bytes, offset, false);
    return cursor_read_u8(&cursor) == FILLER_BYTE;
}

/* The aligned end of the filler at `offset`, or `offset` if there is none. */
static uint64_t skip_filler(const MethodSweep *sweep, uint64_t offset)
{
    uint64_t end = offset;
    while (is_filler(sweep, end)) {
        end++;
        if (is_aligned(sweep, end, METHOD_ALIGNMENT))
            break;
    }
    return is_aligned(sweep, end, METHOD_ALIGNMENT) ? end : offset;
}

/* A method allocates its frame first, or after a landing pad and the signing of its return address.
 */
static bool has_prologue(const MethodSweep *sweep, uint64_t offset)
{
    if (!is_aligned(sweep, offset, METHOD_ALIGNMENT))
        return false;
    const Arch *arch = sweep->image->arch;
    Instruction instruction;
    for (int i = 0; i < 3 && offset < sweep->code.bytes.size; i++, offset += instruction.size) {
        arch->decode(&sweep->code, (uint32_t)offset, &instruction);
        if (instruction.flow != FLOW_NEXT)
            return false;
        if (instruction_get_stack_delta(&instruction, arch->abi->stack_pointer) < 0)
            return true;
        if (instruction.clobbers ||
            (instruction.operation_count > 0 && instruction.operations[0].kind != OP_SIGN))
            return false;
    }
    return false;
}

/* The next offset after `offset` at which a method starts, without decoding the bytes between. */
static uint64_t find_next_method(const MethodSweep *sweep, uint64_t offset)
{
    offset += METHOD_ALIGNMENT - (sweep->code.address + offset) % METHOD_ALIGNMENT;
    for (; offset < sweep->code.bytes.size && offset < sweep->limit; offset += METHOD_ALIGNMENT) {
        if ((is_filler(sweep, offset - 1) || is_aligned(sweep, offset, MIN_SECTION_ALIGNMENT)) &&
            has_prologue(sweep, offset))
            break;
    }
    return offset;
}

/* Removes `offset` from the pending tables. Returns whether it was one. */
static bool take_table(MethodSweep *sweep, uint64_t offset)
{
    const size_t old_count = sweep->tables.count;
    for (size_t i = old_count; i-- > 0;) {
        if (sweep->tables.items[i] == offset)
            sweep->tables.items[i] = sweep->tables.items[--sweep->tables.count];
    }
    return sweep->tables.count < old_count;
}

/* An entry is the offset of a case from `cases.end`, the table. In a hash table a key precedes it.
 */
static bool has_table_entry(const MethodSweep *sweep, Range cases, uint64_t offset)
{
    Cursor cursor = cursor_create(sweep->code.bytes, offset, sweep->image->big_endian);
    const uint64_t first = cases.end + (uint64_t)(int32_t)cursor_read_u32(&cursor);
    const uint64_t second = cases.end + (uint64_t)(int32_t)cursor_read_u32(&cursor);
    return range_contains(cases, first) || range_contains(cases, second);
}

/* Returns the end of the consecutive tables at `table`. */
static uint64_t skip_tables(MethodSweep *sweep, uint64_t method, uint64_t table)
{
    for (uint64_t offset = table;; offset += TABLE_ENTRY_SIZE) {
        if (take_table(sweep, offset))
            table = offset;
        if (offset >= sweep->limit || !has_table_entry(sweep, (Range){method, table}, offset))
            return offset;
    }
}

/* Returns the end of the method at `start`, or `start` if the bytes are not a method.
 * `*sweep_end` receives the offset at which decoding stopped. */
static uint64_t find_method_end(MethodSweep *sweep, uint64_t start, uint64_t *sweep_end)
{
    const Arch *arch = sweep->image->arch;
    const uint64_t size = sweep->code.bytes.size;
    uint64_t offset = start, last_target = start, padding_size = 0;
    const bool has_frame = has_prologue(sweep, start); /* else it is a stub, without handlers */
    bool may_end = false;
    sweep->tables.count = 0;
    while (offset < size && offset < sweep->limit && padding_size <= MAX_INNER_PADDING) {
        if (take_table(sweep, offset)) {
            offset = skip_tables(sweep, start, offset);
            may_end = true;
            continue;
        }
        if (offset > last_target &&
            (skip_filler(sweep, offset) > offset ||
             (may_end && (has_frame ? has_prologue(sweep, offset)
                                    : is_aligned(sweep, offset, METHOD_ALIGNMENT)))))
            return *sweep_end = offset;
        Instruction instruction;
        arch->decode(&sweep->code, (uint32_t)offset, &instruction);
        if (instruction.flow == FLOW_INVALID) {
            if (offset >= last_target)
                break;
            offset = last_target; /* the decoder may lack an extension */
            continue;
        }
        const uint64_t target = instruction.target - sweep->code.address;
        if (instruction.target_kind == TARGET_DIRECT && instruction.flow != FLOW_CALL &&
            target > last_target && target < size && target - start < MAX_PROBE_SIZE &&
            (instruction.flow != FLOW_JUMP || !has_prologue(sweep, target)))
            last_target = target;
        const uint64_t table =
            arch->read_hints(&sweep->code, &instruction).address - sweep->code.address;
        if (table > offset && table < size && table - start < MAX_PROBE_SIZE &&
            sweep->tables.count < MAX_PENDING_TABLES &&
            has_table_entry(sweep, (Range){start, table}, table))
            vec_push(&sweep->tables, table);
        /* A trap before the table has the encoding of the filler. */
        if (instruction.flow == FLOW_JUMP && instruction.target_kind != TARGET_DIRECT &&
            sweep->tables.count > 0 && *vec_last(&sweep->tables) > last_target)
            last_target = *vec_last(&sweep->tables);
        if (instruction.flow == FLOW_PADDING) {
            padding_size += instruction.size;
        } else {
            padding_size = 0;
            may_end = instruction.flow == FLOW_CALL || !instruction_falls_through(&instruction);
        }
        offset += instruction.size;
    }
    *sweep_end = offset;
    return offset == size && may_end ? size : start;
}

static MethodExtent measure_method(MethodSweep *sweep, uint64_t start)
{
    MethodExtent extent = {.start = start};
    extent.end = find_method_end(sweep, start, &extent.sweep_end);
    return extent;
}

/* Returns the offset at which the sweep continues after `extent`. */
static uint64_t skip_extent(const MethodSweep *sweep, MethodExtent extent)
{
    if (extent.end > extent.start)
        return extent.end;
    return find_next_method(sweep,
                            extent.sweep_end > extent.start ? extent.sweep_end - 1 : extent.start);
}

/* An extent depends only on its start, so each chunk is measured from a likely one. */
static void measure_chunk(void *context, size_t index, unsigned)
{
    const MethodSweep *gap = context;
    const uint64_t start = index * CHUNK_SIZE;
    MethodSweep sweep = {.image = gap->image, .code = gap->code, .limit = start + 2 * CHUNK_SIZE};
    for (uint64_t offset = find_next_method(&sweep, start);
         offset < start + CHUNK_SIZE && offset < sweep.code.bytes.size;) {
        const MethodExtent extent = measure_method(&sweep, offset);
        if (extent.sweep_end >= sweep.limit)
            break;
        vec_push(&gap->chunks[index], extent);
        offset = skip_filler(&sweep, skip_extent(&sweep, extent));
    }
    vec_free(&sweep.tables);
}

static MethodExtent get_method_extent(MethodSweep *sweep, uint64_t start)
{
    const MethodExtents *known = &sweep->chunks[start / CHUNK_SIZE];
    const size_t index = vec_lower_bound(known, start, start);
    return index < known->count && known->items[index].start == start
               ? known->items[index]
               : measure_method(sweep, start);
}

/* C code is linked next to the methods, so a run of methods counts only if it touches a filler. */
static void sweep_gap(MethodSweep *sweep)
{
    Functions *methods = sweep->methods;
    const uint64_t base = sweep->code.address;
    size_t confirmed_count = methods->count;
    bool follows_filler = false;
    for (uint64_t offset = 0; offset < sweep->code.bytes.size;) {
        const uint64_t filler_end = skip_filler(sweep, offset);
        if (filler_end > offset) {
            vec_push(sweep->fillers, {base + offset, base + filler_end});
            confirmed_count = methods->count;
            follows_filler = true;
            offset = filler_end;
            continue;
        }
        const MethodExtent extent = follows_filler || has_prologue(sweep, offset)
                                        ? get_method_extent(sweep, offset)
                                        : (MethodExtent){offset, offset, offset};
        if (extent.end > offset) {
            vec_push(methods, {.code = {base + offset, base + extent.end},
                               .is_discovered = true,
                               .has_inferred_end = true});
        } else {
            methods->count = confirmed_count;
            follows_filler = false;
        }
        offset = skip_extent(sweep, extent);
    }
    if (!follows_filler || methods->count - confirmed_count > MAX_METHODS_WITHOUT_FILLER)
        methods->count = confirmed_count;
}

Functions native_image_find_methods(const Layout *layout, const Ranges *gaps, Ranges *fillers,
                                    unsigned jobs)
{
    Functions methods = {};
    const Image *image = layout->binary->image;
    if (!image->arch->abi || !is_native_image(layout))
        return methods;
    MethodSweep sweep = {
        .image = image, .limit = UINT64_MAX, .methods = &methods, .fillers = fillers};
    vec_each (gap, gaps) {
        sweep.code = image_get_code(image, *gap);
        const size_t chunk_count = (size_t)(sweep.code.bytes.size / CHUNK_SIZE) + 1;
        sweep.chunks = mem_alloc(chunk_count, sizeof *sweep.chunks);
        if (jobs > 1 && chunk_count > 1)
            parallel_for(jobs, chunk_count, measure_chunk, &sweep);
        sweep_gap(&sweep);
        for (size_t i = 0; i < chunk_count; i++)
            vec_free(&sweep.chunks[i]);
        free(sweep.chunks);
    }
    vec_free(&sweep.tables);
    vec_each (method, &methods)
        method->symbol = layout_find_symbol(layout, method->code.start);
    return methods;
}
