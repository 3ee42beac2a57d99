/* Lists the instructions around a finding, and selects the table rows to show with them. */
#include "evidence_internal.h"

#include "arch/walker.h"
#include "flow/analysis_cache.h"
#include "flow/calls.h"
#include "flow/derived_plan.h"
#include "model/debug.h"

#include <stdio.h>

constexpr size_t INSTRUCTIONS_BEFORE = 4;
constexpr size_t MAX_SHOWN_INSTRUCTIONS = 8;
constexpr int MAX_INSTRUCTION_WIDTH = 56;
/* An analysis takes tens of KiB. One region can add those of the 64 that jump into it. */
constexpr size_t MAX_CACHED_REGIONS = 256;

/* One line of a listing; its instruction is the DisassemblyRequest with the same index. */
typedef struct {
    RowPair rows;
    const char *target_name; /* of a direct call or jump; or nullptr */
    uint64_t target;
} ListedInstruction;

typedef struct {
    Finding *finding;
    size_t first, count;    /* in EvidenceBuilder.requests */
    const char *table_name; /* nullptr if no unwind rows are shown */
    uint64_t address;       /* of `finding` */
    uintptr_t unit_key;     /* the address of the Unit that has the code, or 0 */
} Listing;

typedef struct {
    const Model *model;
    FrameAnalysisCache *cache; /* nullptr if the code cannot be analyzed */
    Range derived_code;        /* the region that `derived_plan` describes */
    UnwindPlan derived_plan, empty_plan;
    VEC(Listing) listings;
    VEC(DisassemblyRequest) requests;
    VEC(ListedInstruction) instructions;
    LineRowCache line_rows;
} EvidenceBuilder;

/* Collecting instructions */

static void add_instruction(EvidenceBuilder *builder, Range code, bool is_thumb)
{
    const Bytes bytes = image_get_code(builder->model->binary->image, code).bytes;
    vec_push(&builder->requests, {code.start, bytes, is_thumb, {}});
    vec_push(&builder->instructions, {});
}

/* Without a disassembly, the code is shown in words from the finding's address. */
static void add_words(EvidenceBuilder *builder, uint64_t address)
{
    constexpr uint64_t WORD_SIZE = 4;
    const Image *image = builder->model->binary->image;
    const size_t size =
        image_get_code(image, range_from_size(address, MAX_SHOWN_INSTRUCTIONS * WORD_SIZE))
            .bytes.size;
    for (uint64_t offset = 0; offset < size; offset += WORD_SIZE)
        add_instruction(builder, range_from_size(address + offset, WORD_SIZE), false);
}

static void add_decoded_instruction(EvidenceBuilder *builder, const Disassembly *disassembly,
                                    uint32_t offset)
{
    const bool is_thumb = disassembly->byte_flags.items[offset] & CODE_BYTE_THUMB;
    Code code = disassembly->code;
    code.lookback_limit = offset;
    Instruction instruction;
    arch_get_decoder(disassembly->arch, is_thumb)(&code, offset, &instruction);
    add_instruction(builder, range_from_size(code.address + offset, instruction.size), is_thumb);
    if (instruction.target_kind != TARGET_DIRECT && instruction.target_kind != TARGET_SLOT)
        return;
    ListedInstruction *listed = vec_last(&builder->instructions);
    const Call call = disassembly_get_call(disassembly, &instruction);
    const bool is_internal = disassembly_contains(disassembly, instruction.target);
    if (!is_internal || instruction.target == code.address)
        listed->target_name = call_get_target_name(builder->model, &call);
    if (instruction.target_kind == TARGET_DIRECT &&
        (is_internal || builder->model->binary->image->type != ET_REL))
        listed->target = instruction.target;
}

static void add_instructions_around(EvidenceBuilder *builder, const Disassembly *disassembly,
                                    uint64_t address)
{
    const uint8_t *flags = disassembly->byte_flags.items;
    uint32_t offset = disassembly_get_offset(disassembly, address);
    for (size_t found = 0; offset > 0; offset--)
        if (flags[offset] & CODE_BYTE_INSTRUCTION && found++ == INSTRUCTIONS_BEFORE)
            break;
    for (size_t count = 0; offset < disassembly->code.bytes.size && count < MAX_SHOWN_INSTRUCTIONS;
         offset++) {
        if (flags[offset] & CODE_BYTE_INSTRUCTION) {
            add_decoded_instruction(builder, disassembly, offset);
            count++;
        }
    }
}

/* Returns the table that `finding` names, else any that covers the region, else UNWIND_TABLE_COUNT.
 */
static UnwindTable select_table(const RegionCheck *check, const Finding *finding)
{
    UnwindTable selected = UNWIND_TABLE_COUNT;
    for (UnwindTable table = UNWIND_TABLE_COUNT; table-- > 0;) {
        const UnwindPlan *plan = &check->plans[table];
        if (!check->checks[table] || !plan->entries.count)
            continue;
        selected = table;
        const char *section = plan->entries.items[0].position.section;
        if (section && finding->section_offset.section &&
            strcmp(section, finding->section_offset.section) == 0)
            break;
    }
    return selected;
}

/* The row of a call is the one that an unwinder finds for its return address. */
static uint32_t get_row_offset(const Disassembly *disassembly, const DisassemblyRequest *request)
{
    const Calls *calls = &disassembly->calls;
    const size_t index = vec_lower_bound(calls, code.start, request->address);
    const bool is_call = index < calls->count && calls->items[index].code.start == request->address;
    return disassembly_get_offset(disassembly,
                                  is_call ? calls->items[index].code.end - 1 : request->address);
}

static bool contains_finding(const DisassemblyRequest *request, const Finding *finding)
{
    return finding->code.start - request->address < request->bytes.size;
}

static void add_unwind_rows(EvidenceBuilder *builder, const RegionCheck *check, Listing *listing)
{
    if (!range_contains(builder->derived_code, listing->address))
        analysis_derive_plan(check->analysis, &builder->derived_plan);
    builder->derived_code =
        range_from_size(check->disassembly.code.address, check->disassembly.code.bytes.size);
    const UnwindTable table = select_table(check, listing->finding);
    const UnwindPlan *declared = &builder->empty_plan;
    listing->table_name = "table";
    if (table < UNWIND_TABLE_COUNT) {
        declared = &check->plans[table];
        listing->table_name = declared->entries.items[0].position.section;
    } else {
        plan_build_empty(&builder->empty_plan, check->loader.abi, check->loader.convention);
    }
    const DisassemblyRequest *requests = builder->requests.items + listing->first;
    RegisterSet registers = 0;
    for (size_t i = 0; i < listing->count; i++)
        if (contains_finding(&requests[i], listing->finding))
            registers =
                plans_find_different_saves(declared, &builder->derived_plan,
                                           get_row_offset(&check->disassembly, &requests[i]));
    for (size_t i = 0; i < listing->count; i++)
        builder->instructions.items[listing->first + i].rows =
            plans_format_rows(declared, &builder->derived_plan,
                              get_row_offset(&check->disassembly, &requests[i]), registers);
}

static bool has_rule_family(const Finding *finding, const char *prefix)
{
    return strncmp(rule_table[finding->rule].name, prefix, strlen(prefix)) == 0;
}

static bool is_about_unwinding(const Finding *finding)
{
    return rule_has_trait(finding->rule, TRAIT_BREAKS_UNWINDING) ||
           has_rule_family(finding, "cfi-") || has_rule_family(finding, "fde-") ||
           has_rule_family(finding, "sframe-");
}

static void fill_listing(EvidenceBuilder *builder, Listing *listing)
{
    listing->first = builder->requests.count;
    const RegionCheck *check = nullptr;
    if (builder->cache) {
        analysis_cache_trim(builder->cache, MAX_CACHED_REGIONS);
        check = analysis_cache_get_check(builder->cache, listing->address);
    }
    if (check)
        add_instructions_around(builder, &check->disassembly, listing->address);
    else if (builder->model->binary->has_code)
        add_words(builder, listing->address);
    listing->count = builder->requests.count - listing->first;
    if (check && listing->count && is_about_unwinding(listing->finding))
        add_unwind_rows(builder, check, listing);
}

static void format_bytes(DisassemblyRequest *request)
{
    char *end = stpcpy(request->text.text, ".byte");
    Cursor cursor = cursor_create(request->bytes, 0, false);
    for (size_t i = 0; i < request->bytes.size && i < (sizeof request->text.text - 6) / 3; i++)
        end += snprintf(end, sizeof " 00", " %02x", cursor_read_u8(&cursor));
}

static void format_instructions(EvidenceBuilder *builder, const IrLibrary *llvm)
{
    const Image *image = builder->model->binary->image;
    const Arch *arch = image->arch;
    if (llvm && arch->llvm_target && builder->requests.count)
        llvm_disassemble(
            llvm, arch->llvm_target,
            image_get_code(image, range_from_size(builder->requests.items->address, 1)).big_endian,
            builder->requests.items, builder->requests.count);
    vec_each (request, &builder->requests) {
        /* The addresses that the model gives to an object's sections mean nothing to the user. */
        const Section *section = image->type == ET_REL
                                     ? image_find_section_by_address(image, request->address)
                                     : nullptr;
        if (arch->format_instruction)
            request->text = arch->format_instruction(
                request->bytes, request->address - (section ? section->memory.start : 0));
        if (!request->text.text[0])
            format_bytes(request);
    }
}

/* Writing the lines */

static InstructionText annotate_target(const EvidenceBuilder *builder, size_t index)
{
    const ListedInstruction *listed = &builder->instructions.items[index];
    const Image *image = builder->model->binary->image;
    InstructionText text = builder->requests.items[index].text;
    /* An object's displacement is not relocated, or leads to an address that only the model has. */
    char *operand = strrchr(text.text, ' ');
    if (operand && listed->target_name && image->type == ET_REL && image->arch->format_instruction)
        *operand = '\0';
    const size_t length = strlen(text.text);
    if (listed->target_name)
        snprintf(text.text + length, sizeof text.text - length, " <%s>", listed->target_name);
    else if (listed->target && !image->arch->format_instruction)
        snprintf(text.text + length, sizeof text.text - length, " <%.40s>",
                 layout_format_address(&builder->model->layout, listed->target).text);
    text.text[MAX_INSTRUCTION_WIDTH] = '\0';
    return text;
}

typedef struct {
    int address, instruction, row;
} ColumnWidths;

static void widen_column(int *width, const char *text)
{
    *width = (int)strlen(text) > *width ? (int)strlen(text) : *width;
}

static void add_marker(EvidenceText *text, int column, int width)
{
    char underline[MAX_ROW_TEXT_SIZE];
    memset(underline, '~', sizeof underline);
    evidence_add_line(text, "%*s^%.*s", column, "", width - 1, underline);
}

static void write_instruction(EvidenceText *text, const EvidenceBuilder *builder,
                              const Listing *listing, size_t index, ColumnWidths widths)
{
    constexpr int GAP = 2;
    const DisassemblyRequest *request = &builder->requests.items[index];
    const RowPair *rows = &builder->instructions.items[index].rows;
    const AddressText address = layout_format_address(&builder->model->layout, request->address);
    const InstructionText instruction = annotate_target(builder, index);
    const bool is_marked = contains_finding(request, listing->finding);
    if (listing->table_name)
        evidence_add_line(text, "%c %-*s  %-*s  %-*s  %s", is_marked ? '>' : ' ', widths.address,
                          address.text, widths.instruction, instruction.text, widths.row,
                          rows->declared.text, rows->derived.text);
    else
        evidence_add_line(text, "%c %-*s  %s", is_marked ? '>' : ' ', widths.address, address.text,
                          instruction.text);
    const int column = GAP + widths.address + GAP;
    if (is_marked && !range_is_empty(rows->difference))
        add_marker(text, column + widths.instruction + GAP + (int)rows->difference.start,
                   (int)range_get_size(rows->difference));
    else if (is_marked)
        add_marker(text, column, (int)strlen(instruction.text));
}

static void write_instructions(EvidenceText *text, const EvidenceBuilder *builder,
                               const Listing *listing)
{
    const size_t end = listing->first + listing->count;
    ColumnWidths widths = {};
    assert(listing->count == 0 || (builder->requests.items && builder->instructions.items));
    for (size_t i = listing->first; i < end; i++) {
        widen_column(&widths.address, layout_format_address(&builder->model->layout,
                                                            builder->requests.items[i].address)
                                          .text);
        widen_column(&widths.instruction, annotate_target(builder, i).text);
        widen_column(&widths.row, builder->instructions.items[i].rows.declared.text);
    }
    if (listing->table_name) {
        widen_column(&widths.row, listing->table_name);
        evidence_add_line(text, "  %*s  %*s  %-*s  derived from the code", widths.address, "",
                          widths.instruction, "", widths.row, listing->table_name);
    }
    for (size_t i = listing->first; i < end; i++)
        write_instruction(text, builder, listing, i, widths);
}

static void write_listing(EvidenceBuilder *builder, const Listing *listing, Arena *arena)
{
    const Model *model = builder->model;
    Finding *finding = listing->finding;
    EvidenceText text = {.arena = arena};
    const Function *function = model_find_function(model, finding->code.start);
    const char *producer =
        function && function->unit ? unit_get_producer_text(function->unit) : nullptr;
    if (producer || finding->toolchain)
        evidence_add_line(&text, "producer: %.400s", producer ? producer : finding->toolchain);
    write_instructions(&text, builder, listing);
    if (has_rule_family(finding, "location-"))
        evidence_add_locations(&text, model, listing->address, finding->section_offset);
    else if (rule_table[finding->rule].needs & NEEDS_LINES)
        evidence_add_line_rows(&text, &builder->line_rows, model, finding->code);
    if (text.lines.count) {
        vec_push(&text.lines, nullptr);
        finding->evidence = (const char *const *)arena_copy(
            arena, (const void *)text.lines.items, text.lines.count * sizeof *text.lines.items);
    }
    vec_free(&text.lines);
}

void evidence_add(const Model *model, const IrLibrary *llvm, const FindingList *findings,
                  Arena *arena)
{
    if (!findings->count)
        return;
    const bool can_analyze = model->binary->has_code && model->binary->image->arch->abi;
    EvidenceBuilder builder = {model, .cache = can_analyze ? analysis_cache_new(model) : nullptr};
    vec_each (finding, findings) {
        const Range code = (*finding)->code;
        if (range_is_empty(code))
            continue;
        const Function *function = model_find_overlapping_function(model, code);
        vec_push(&builder.listings, {*finding, .address = code.start,
                                     .unit_key = function ? (uintptr_t)function->unit : 0});
    }
    /* In these orders, each region is analyzed once and each unit's line table is read once. */
    vec_sort_by(&builder.listings, address);
    vec_each (listing, &builder.listings)
        fill_listing(&builder, listing);
    format_instructions(&builder, llvm);
    vec_sort_by(&builder.listings, unit_key);
    vec_each (listing, &builder.listings)
        write_listing(&builder, listing, arena);
    analysis_cache_free(builder.cache);
    line_row_cache_deinit(&builder.line_rows);
    plan_deinit(&builder.derived_plan);
    plan_deinit(&builder.empty_plan);
    vec_free(&builder.listings);
    vec_free(&builder.requests);
    vec_free(&builder.instructions);
}
