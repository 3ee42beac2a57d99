#include "derived_entry.h"

typedef struct {
    DerivedEntry *entry;
    const PlanProof *proof;
    const Abi *abi;
    OriginalRows original_rows;
    CfiReader reader; /* of the original */
    RowEncoder encoder;
    CfiRow row;
    const Row *last_derived; /* the argument of the last load_derived_row */
    unsigned signing;        /* the union of the Signing flags of all rows */
    bool is_changed;
} EntryBuilder;

const char *proof_find_defect(const PlanProof *proof, Range code)
{
    for (size_t i = plan_proof_find_block(proof, code.start);
         i < proof->blocks.count && proof->blocks.items[i].code.start < code.end; i++)
        if (proof->blocks.items[i].reason)
            return proof->blocks.items[i].reason;
    return nullptr;
}

static CfiRule convert_rule(const UnwindPlan *plan, RowRule rule)
{
    switch (rule.kind) {
    case ROW_RULE_AT_CFA:
        return (CfiRule){.kind = CFI_OFFSET, .offset = rule.offset};
    case ROW_RULE_REGISTER:
        return (CfiRule){.kind = CFI_REGISTER,
                         .reg = plan->abi->registers[rule.base].column,
                         .offset = rule.offset};
    case ROW_RULE_AT_EXPRESSION:
    case ROW_RULE_EXPRESSION:
        return (CfiRule){.kind =
                             rule.kind == ROW_RULE_EXPRESSION ? CFI_VAL_EXPRESSION : CFI_EXPRESSION,
                         .expression = plan->expressions.items[rule.offset]};
    default:
        return (CfiRule){.kind = CFI_UNDEFINED};
    }
}

/* Keeps the rules of the registers that the plan does not describe, such as vector registers. */
static void copy_other_rules(EntryBuilder *builder, const CfiRow *original)
{
    const Abi *abi = builder->abi;
    const RegisterSet replaced = builder->proof->plan.preserved | REGISTER_BIT(abi->stack_pointer) |
                                 builder->original_rows.wrong_registers;
    for (unsigned column = 0; column < CFI_COLUMNS; column++)
        if (cfi_has_column(&original->with_rule, column) &&
            column != builder->entry->original->cie->return_column &&
            (column != abi->signing_column || !column) &&
            !(replaced & ~REGISTER_BIT(NO_REGISTER) & REGISTER_BIT(abi_find_register(abi, column))))
            row_set_rule(&builder->row, column, original->registers[column]);
    builder->row.args_size = original->args_size;
}

static void load_derived_row(EntryBuilder *builder, const Row *derived, const CfiRow *original)
{
    const UnwindPlan *plan = &builder->proof->plan;
    const Abi *abi = builder->abi;
    CfiRow *row = &builder->row;
    builder->last_derived = derived;
    row_init_entry(row, abi);
    if (original)
        copy_other_rules(builder, original);
    row->cfa = convert_rule(plan, derived->cfa);
    for (unsigned i = 0; i < derived->save_count; i++) {
        const RowRule save = plan->saves.items[derived->first_save + i];
        row_set_rule(row, abi->registers[save.reg].column, convert_rule(plan, save));
    }
    row->ra_state = derived->ra_is_signed ? CFI_RA_SIGNED : CFI_RA_NOT_SIGNED;
    builder->signing |= derived->signing;
}

/* The new CIE has the ABI's return column. */
static void load_original_row(EntryBuilder *builder, const CfiRow *original)
{
    const Cie *cie = builder->entry->original->cie;
    const unsigned column = builder->abi->registers[builder->abi->return_address].column;
    builder->row = *original;
    if (cie->return_column != column) {
        const CfiRule rule = cfi_get_rule(original, cie->return_column);
        row_set_rule(&builder->row, column,
                     rule.kind == CFI_UNSET || rule.kind == CFI_SAME_VALUE
                         ? (CfiRule){.kind = CFI_REGISTER, .reg = (uint32_t)cie->return_column}
                         : rule);
    }
    if (original->ra_state == CFI_RA_SIGNED_WITH_PC)
        builder->signing |= SIGNING_WITH_PC;
    else if (original->ra_state == CFI_RA_SIGNED && cie->section->kind == FRAME_EH)
        builder->signing |= cie->signs_with_key_b ? SIGNING_KEY_B : SIGNING_KEY_A;
}

/* Whether `original` states what the code cannot show: a stack root, or another stack. */
static bool overrides_code(const EntryBuilder *builder, const CfiRow *original)
{
    const Abi *abi = builder->abi;
    const OriginalRows *rows = &builder->original_rows;
    const CfiRuleKind stack_rule =
        original->registers[abi->registers[abi->stack_pointer].column].kind;
    if (cfi_get_rule(original, builder->entry->original->cie->return_column).kind == CFI_UNDEFINED)
        return !rows->is_falsely_outermost;
    return stack_rule > CFI_SAME_VALUE && stack_rule != CFI_VAL_OFFSET &&
           abi_get_caller_sp_offset(abi) == 0 &&
           !(rows->wrong_registers & REGISTER_BIT(abi->stack_pointer));
}

static bool differs_from_original(const CfiRow *row, const CfiRow *original)
{
    /* The encoder writes both as DW_CFA_same_value. */
    CfiRow normalized = *original;
    for (unsigned column = 0; column < CFI_COLUMNS; column++)
        if (normalized.registers[column].kind == CFI_SAME_VALUE &&
            row->registers[column].kind == CFI_UNSET)
            row_set_rule(&normalized, column, (CfiRule){});
    return !rows_are_equal(&normalized, row);
}

/* Encodes the row at `code->start`, and truncates `code` to where that row may change. */
static const char *encode_next_row(EntryBuilder *builder, Range *code)
{
    const PlanProof *proof = builder->proof;
    const uint64_t base = proof->plan.entries.items->code.start;
    const Row *derived =
        &proof->plan.rows.items[plan_find_row(&proof->plan, (uint32_t)(code->start - base), 0)];
    *code = range_intersect(*code, range_from_size(base, derived[1].start));
    /* Padding belongs to the block that follows it, as in the plan. */
    const size_t index = plan_proof_find_block(proof, code->start);
    const BlockProof *block = &proof->blocks.items[index - (index == proof->blocks.count)];
    if (block->code.end > code->start && block->code.end < code->end)
        code->end = block->code.end;

    const Fde *fde = builder->entry->original;
    if (!fde && !block->reason && derived == builder->last_derived)
        return nullptr;
    const CfiRow *original = fde ? cfi_seek_row(&builder->reader, code->start) : nullptr;
    if (original)
        *code = range_intersect(*code, original->code);
    const bool is_usable = original && builder->original_rows.has_usable_rows;
    const bool is_proved = !block->reason && derived->kind == ROW_FRAME;
    if (is_proved && !(is_usable && overrides_code(builder, original)))
        load_derived_row(builder, derived, original);
    else if (is_usable)
        load_original_row(builder, original);
    else if (block->code.start < builder->entry->code.end)
        return block->reason ? block->reason : "the code has no derived row";
    else
        return nullptr; /* trailing padding keeps the last row */
    if (builder->signing & SIGNING_WITH_PC)
        return "the return address is signed with the PC, which --fix does not encode";

    builder->is_changed =
        builder->is_changed || !original || differs_from_original(&builder->row, original);
    row_encoder_add(&builder->encoder, code->start, &builder->row);
    return nullptr;
}

const char *derived_entry_encode(DerivedEntry *entry, const Image *image, const PlanProof *proof,
                                 OriginalRows original_rows, bool *is_changed)
{
    const Abi *abi = image->arch->abi;
    const Fde *fde = entry->original;
    if (proof->blocks.count == 0 || !range_encloses(proof->plan.entries.items->code, entry->code))
        return "the FDE covers bytes outside the function";
    EntryBuilder builder = {entry, proof, abi, .original_rows = original_rows};
    row_encoder_start(&builder.encoder, image, entry->code.start, &entry->instructions);
    if (fde)
        cfi_start_fde(&builder.reader, fde);
    const char *reason = nullptr;
    for (Range code = entry->code; !reason && !range_is_empty(code);
         code = (Range){code.end, entry->code.end})
        reason = encode_next_row(&builder, &code);
    cfi_deinit(&builder.reader);

    entry->signs_with_key_b = builder.signing & SIGNING_KEY_B;
    *is_changed = !fde || builder.is_changed || !range_equals(fde->code, entry->code) ||
                  fde->cie->return_column != abi->registers[abi->return_address].column ||
                  (entry->kind == FRAME_EH && builder.signing &&
                   fde->cie->signs_with_key_b != entry->signs_with_key_b);
    if (!reason && entry->signs_with_key_b && builder.signing & SIGNING_KEY_A)
        return "the return address is signed with both keys, and a CIE names only one";
    return reason;
}
