#include "flow/frame_pointer_usage.h"

#include "../solver/frame_pointer.h"
#include "flow/calls.h"
#include "toolchain/routines.h"

typedef struct {
    const Model *model;
    const FrameAnalysis *analysis;
    FramePointerUsage *usage;
    uint64_t *cached_entry_hook;
} MissingRecordSearch;

static FramePointerUsage *find_usage(const FrameAnalysis *analysis, uint32_t block,
                                     FramePointerUsage *usages)
{
    const Region *region = analysis->disassembly->region;
    if (region->function_count == 1)
        return usages;
    const uint64_t address =
        analysis->disassembly->code.address + analysis->cfg.blocks.items[block].offset;
    return &usages[region_find_function(region, address) - region->functions];
}

static void merge_record_status(FramePointerUsage *usage, FrameRecordStatus kind)
{
    usage->record_status = usage->record_status < kind ? kind : usage->record_status;
}

/* Direct calls to `ignored_callee` do not count, unless it is 0. */
static bool block_has_call(const FrameAnalysis *analysis, uint32_t index, uint64_t ignored_callee)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const Instruction *first = &analysis->disassembly->instructions.items[block->first_instruction];
    for (const Instruction *current = first; current < first + block->instruction_count; current++)
        if (current->flow == FLOW_CALL &&
            !(ignored_callee && current->target_kind == TARGET_DIRECT &&
              current->target == ignored_callee))
            return true;
    return false;
}

static void record_clobber(const Disassembly *disassembly, const UnwindPlan *plan, uint32_t index,
                           FramePointerUsage *usage)
{
    const Instruction *instruction = &disassembly->instructions.items[index];
    const uint64_t address = disassembly->code.address + instruction->offset;
    /* The outermost frame ends the chain on purpose. */
    if ((usage->clobber_size && usage->clobber_address < address) ||
        plan->rows.items[plan_find_row(plan, instruction->offset, 0)].kind == ROW_OUTERMOST)
        return;
    usage->clobber_address = address;
    usage->clobber_size = instruction->size;
    usage->clobber_is_return = instruction->flow == FLOW_RETURN;
}

static void merge_block_info(const FrameAnalysis *analysis, const UnwindPlan *plan, uint32_t block,
                             FramePointerUsage *usage)
{
    const BlockInfo *info = &analysis->block_info.items[block];
    merge_record_status(usage, info->call_flags & CALLS_WITH_RECORD ? FRAME_RECORD_PRESENT
                                                                    : FRAME_RECORD_NOT_NEEDED);
    usage->uses_alternate_register |= info->call_flags & CALLS_WITH_ALTERNATE_REGISTER;
    usage->has_dynamic_stack |=
        info->call_flags & CALLS_ON_DYNAMIC_STACK && block_is_proven(analysis, info);
    if (!block_is_proven(analysis, info)) {
        if (block_has_call(analysis, block, 0))
            merge_record_status(usage, FRAME_RECORD_UNKNOWN);
    } else if (info->frame_pointer_clobber != NO_INSTRUCTION) {
        record_clobber(analysis->disassembly, plan, info->frame_pointer_clobber, usage);
    }
}

/* An unnamed callee is taken for an entry hook if it is called before the frame is set up, while
 * other calls have a frame record. */
static void check_call(void *context, const InstructionState *step)
{
    const MissingRecordSearch *search = context;
    if (step->instruction->flow != FLOW_CALL ||
        search->usage->record_status == FRAME_RECORD_MISSING)
        return;
    const unsigned flags = get_call_flags(step->state, &search->analysis->context);
    if (flags & CALLS_WITH_RECORD ||
        disassembly_is_local_call(search->analysis->disassembly, step->instruction))
        return;
    const Call call = disassembly_get_call(search->analysis->disassembly, step->instruction);
    const char *callee = call_get_target_name(search->model, &call);
    const bool is_hook = callee ? routine_has_role(callee, ROLE_ENTRY_HOOK)
                                : !(flags & CALLS_WITH_FRAME) &&
                                      search->usage->record_status == FRAME_RECORD_PRESENT;
    if (!is_hook)
        search->usage->record_status = FRAME_RECORD_MISSING;
    else if (callee && call.kind == CALL_DIRECT)
        *search->cached_entry_hook = call.target;
}

void analysis_find_frame_pointer_usage(FrameAnalysis *analysis, const UnwindPlan *plan,
                                       const Model *model, FramePointerUsage *usages)
{
    const size_t count = analysis->disassembly->region->function_count;
    memset(usages, 0, count * sizeof *usages);
    unsigned call_flags = 0;
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        /* Most blocks have neither a call nor a write to the frame pointer. */
        if (!info->call_flags && info->frame_pointer_clobber == NO_INSTRUCTION &&
            info->state != NO_STATE && analysis->budget >= 0)
            continue;
        merge_block_info(analysis, plan, block, find_usage(analysis, block, usages));
        call_flags |= info->call_flags;
    }
    for (uint32_t block = 0;
         call_flags & CALLS_WITHOUT_RECORD && block < analysis->block_info.count; block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        FramePointerUsage *usage = find_usage(analysis, block, usages);
        if (!(info->call_flags & CALLS_WITHOUT_RECORD) ||
            usage->record_status == FRAME_RECORD_MISSING || !block_is_proven(analysis, info))
            continue;
        /* Symbol lookup is slow. The first condition decides most code that omits frame pointers;
         * the second decides all Go functions and all code with profiling hooks. */
        if (usage->record_status != FRAME_RECORD_PRESENT && info->call_flags & CALLS_WITH_FRAME)
            usage->record_status = FRAME_RECORD_MISSING;
        else if (block_has_call(analysis, block, analysis->cached_entry_hook))
            analysis_replay_block(
                analysis, block, check_call,
                &(MissingRecordSearch){model, analysis, usage, &analysis->cached_entry_hook});
    }
}
