/* Call frame instructions: DWARF 5 section 6.4.2, and the vendors' additions. */
#include "dwarf/cfi.h"

#include "dwarf/encoded_pointer.h"
#include "dwarf/operation.h"
#include "initial.h"

#include <dwarf.h>
#include <stdckdint.h>

constexpr int PRIMARY_OPCODE = 0xc0;
constexpr int PRIMARY_OPERAND = 0x3f;
constexpr int CFA_LLVM_DEF_ASPACE_CFA = 0x30;
constexpr int CFA_LLVM_DEF_ASPACE_CFA_SF = 0x31;
constexpr int OP_LLVM_USER = 0xe9;

typedef struct {
    unsigned column;
    CfiRule rule;
} ColumnRule;

struct CfiInitial {
    CfiRule cfa;
    CfiRaState ra_state;
    size_t count;
    ColumnRule rules[];
};

/*
 * DW_CFA_remember_state copies no row. It logs a checkpoint with the CFA's rule, and from then on
 * the old rule of each register that changes.
 */
constexpr unsigned UNDO_CHECKPOINT = CFI_COLUMNS;

struct CfiUndo {
    unsigned column; /* or UNDO_CHECKPOINT */
    CfiRaState ra_state;
    CfiRule rule;
};

static void store_rule(CfiRow *row, unsigned column, CfiRule rule)
{
    const uint64_t bit = (uint64_t)1 << (column % 64);
    row->registers[column] = rule;
    row->changed.words[column / 64] |= bit;
    if (rule.kind == CFI_UNSET)
        row->with_rule.words[column / 64] &= ~bit;
    else
        row->with_rule.words[column / 64] |= bit;
}

static CfiRule apply_libgcc_semantics(const CfiReader *reader, uint64_t column, CfiRule rule)
{
    if (reader->emulates_libgcc && rule.kind == CFI_UNDEFINED &&
        column != reader->fde->cie->return_column)
        rule.kind = CFI_UNSET;
    return rule;
}

static uint64_t get_canonical_column(const CfiReader *reader, uint64_t column)
{
    const FrameSection *section = reader->fde->cie->section;
    return section->arch->get_canonical_column
               ? section->arch->get_canonical_column(column, section->big_endian)
               : column;
}

static void set_rule(CfiReader *reader, uint64_t column, CfiRule rule)
{
    if (column >= CFI_COLUMNS)
        return;
    if (reader->undo_log.count)
        vec_push(&reader->undo_log,
                 {.column = (unsigned)column, .rule = reader->row.registers[column]});
    store_rule(&reader->row, (unsigned)column, apply_libgcc_semantics(reader, column, rule));
}

static void restore_rule(CfiReader *reader, uint64_t column)
{
    const struct CfiInitial *initial =
        reader->emulates_libgcc ? nullptr : reader->fde->cie->initial;
    CfiRule rule = {.kind = CFI_UNSET};
    for (size_t i = 0; initial && i < initial->count; i++)
        if (initial->rules[i].column == column)
            rule = initial->rules[i].rule;
    set_rule(reader, column, rule);
}

static void restore_state(CfiReader *reader)
{
    while (reader->undo_log.count) {
        const struct CfiUndo *undo = &reader->undo_log.items[--reader->undo_log.count];
        if (undo->column == UNDO_CHECKPOINT) {
            reader->row.cfa = undo->rule;
            reader->row.ra_state = undo->ra_state;
            return;
        }
        store_rule(&reader->row, undo->column, undo->rule);
    }
    cursor_fail(&reader->cursor, "DW_CFA_restore_state has no matching DW_CFA_remember_state");
}

static uint32_t read_register(Cursor *cursor)
{
    const uint64_t number = cursor_read_uleb(cursor);
    return number > UINT32_MAX ? UINT32_MAX : (uint32_t)number;
}

static bool is_in_eh_frame(const Cie *cie)
{
    return cie->section->kind == FRAME_EH;
}

/* libgcc aborts at these, which DWARF 5 (6.4.2) forbids or which describe a variable. */
static bool is_forbidden_in_cfi(uint8_t code)
{
    return code >= DW_OP_push_object_address || code == DW_OP_fbreg || code == DW_OP_piece ||
           code == DW_OP_xderef || code == DW_OP_xderef_size;
}

/* Returns why an unwinder cannot evaluate `expression`, or nullptr. */
static const char *validate_expression(Bytes expression, const Cie *cie)
{
    OpReader reader = op_reader_open_cfi(expression, cie->address_size, cie->section->big_endian);
    DwarfOp op;
    OpStatus status;
    while ((status = op_read_next(&reader, &op)) == OP_READ) {
        if (is_in_eh_frame(cie) && is_forbidden_in_cfi(op.code))
            return "a DWARF expression uses a DW_OP that is not allowed in CFI";
        if ((op.code == DW_OP_skip || op.code == DW_OP_bra) &&
            op_get_branch_target(&reader, &op) > expression.size)
            return "DW_OP_skip or DW_OP_bra target is outside the expression";
    }
    if (status == OP_TRUNCATED)
        return "truncated DWARF expression";
    /* The consumers of each section know one more operation, whose operands we do not read. */
    const uint8_t extension = is_in_eh_frame(cie) ? DW_OP_GNU_encoded_addr : OP_LLVM_USER;
    return status == OP_UNKNOWN && op.code != extension ? "unknown DW_OP opcode in an expression"
                                                        : nullptr;
}

static Bytes read_expression(CfiReader *reader)
{
    Cursor *cursor = &reader->cursor;
    const Bytes expression = cursor_read_bytes(cursor, cursor_read_uleb(cursor));
    const char *error_message = validate_expression(expression, reader->fde->cie);
    if (error_message)
        cursor_fail(cursor, error_message);
    return expression;
}

static int64_t apply_data_alignment(const CfiReader *reader, uint64_t factored)
{
    return (int64_t)(factored * (uint64_t)reader->fde->cie->data_alignment);
}

CURSOR_INLINE int64_t read_factored(CfiReader *reader, bool is_signed)
{
    return apply_data_alignment(reader, cursor_read_leb(&reader->cursor, is_signed));
}

/* Reads what follows the register in an instruction that gives it a rule. */
static CfiRule read_rule(CfiReader *reader, uint8_t opcode)
{
    Cursor *cursor = &reader->cursor;
    switch (opcode) {
    case DW_CFA_undefined:
        return (CfiRule){.kind = CFI_UNDEFINED};
    case DW_CFA_same_value:
        return (CfiRule){.kind = CFI_SAME_VALUE};
    case DW_CFA_register:
        return (CfiRule){.kind = CFI_REGISTER, .reg = read_register(cursor)};
    case DW_CFA_expression:
        return (CfiRule){.kind = CFI_EXPRESSION, .expression = read_expression(reader)};
    case DW_CFA_val_expression:
        return (CfiRule){.kind = CFI_VAL_EXPRESSION, .expression = read_expression(reader)};
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return (CfiRule){.kind = CFI_VAL_OFFSET,
                         .offset = read_factored(reader, opcode == DW_CFA_val_offset_sf)};
    case DW_CFA_GNU_negative_offset_extended:
        return (CfiRule){.kind = CFI_OFFSET,
                         .offset = apply_data_alignment(reader, -cursor_read_uleb(cursor))};
    default:
        return (CfiRule){.kind = CFI_OFFSET,
                         .offset = read_factored(reader, opcode == DW_CFA_offset_extended_sf)};
    }
}

/* As in libgcc and gdb, DW_CFA_def_cfa_expression preserves the CFA's register and offset. */
CURSOR_INLINE bool define_cfa(CfiReader *reader, uint8_t opcode)
{
    Cursor *cursor = &reader->cursor;
    CfiRule *cfa = &reader->row.cfa;
    switch (opcode) {
    case DW_CFA_def_cfa_offset:
        cfa->offset = (int64_t)cursor_read_uleb(cursor);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = read_factored(reader, true);
        return true;
    case DW_CFA_def_cfa_expression:
        cfa->kind = CFI_VAL_EXPRESSION;
        cfa->expression = read_expression(reader);
        return true;
    case DW_CFA_def_cfa_register:
        cfa->reg = read_register(cursor);
        break;
    case DW_CFA_def_cfa:
    case CFA_LLVM_DEF_ASPACE_CFA:
        cfa->reg = read_register(cursor);
        cfa->offset = (int64_t)cursor_read_uleb(cursor);
        break;
    case DW_CFA_def_cfa_sf:
    case CFA_LLVM_DEF_ASPACE_CFA_SF:
        cfa->reg = read_register(cursor);
        cfa->offset = read_factored(reader, true);
        break;
    default:
        return false;
    }
    if (opcode >= CFA_LLVM_DEF_ASPACE_CFA)
        cursor_read_uleb(cursor); /* the address space */
    cfa->kind = CFI_REGISTER;
    cfa->expression = (Bytes){};
    return true;
}

static void advance_location(CfiReader *reader, uint64_t delta)
{
    uint64_t distance;
    if (ckd_mul(&distance, delta, reader->fde->cie->code_alignment))
        distance = UINT64_MAX;
    reader->location = range_from_size(reader->location, distance).end;
}

static void set_location(CfiReader *reader)
{
    const uint64_t location = pointer_read_code(&reader->cursor, reader->fde->cie);
    if (location < reader->location)
        cursor_fail(&reader->cursor, "DW_CFA_set_loc address is below the current location");
    else
        reader->location = location;
}

static void toggle_signing(CfiRow *row, CfiRaState when_signed)
{
    row->ra_state = row->ra_state == CFI_RA_NOT_SIGNED ? when_signed : CFI_RA_NOT_SIGNED;
}

static void set_signing(CfiReader *reader)
{
    const uint64_t state = cursor_read_uleb(&reader->cursor);
    cursor_read_sleb(&reader->cursor); /* the distance to the signing instruction */
    if (state > CFI_RA_SIGNED_WITH_PC)
        cursor_fail(&reader->cursor,
                    "DW_CFA_AARCH64_set_ra_state has an unknown state (expected 0 to 2)");
    else
        reader->row.ra_state = (CfiRaState)state;
}

/* The opcodes whose meaning depends on the architecture. */
static bool execute_vendor_opcode(CfiReader *reader, uint8_t opcode)
{
    const VendorCfaEffect effect =
        arch_get_vendor_cfa_effect(reader->fde->cie->section->arch, opcode);
    if (effect == VENDOR_CFA_TOGGLE_SIGNING)
        toggle_signing(&reader->row, CFI_RA_SIGNED);
    else if (effect == VENDOR_CFA_TOGGLE_PC_SIGNING)
        toggle_signing(&reader->row, CFI_RA_SIGNED_WITH_PC);
    else if (effect == VENDOR_CFA_SET_SIGNING)
        set_signing(reader);
    else if (effect == VENDOR_CFA_ADVANCE_8)
        advance_location(reader, cursor_read_u64(&reader->cursor));
    return effect != VENDOR_CFA_UNKNOWN;
}

/* False if the opcode is unknown. */
CURSOR_INLINE bool execute_extended_opcode(CfiReader *reader, uint8_t opcode)
{
    Cursor *cursor = &reader->cursor;
    switch (opcode) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_set_loc:
        set_location(reader);
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance_location(reader, cursor_read_uint(cursor, 1U << (opcode - DW_CFA_advance_loc1)));
        return true;
    case DW_CFA_remember_state:
        vec_push(&reader->undo_log, {UNDO_CHECKPOINT, reader->row.ra_state, reader->row.cfa});
        return true;
    case DW_CFA_restore_state:
        restore_state(reader);
        return true;
    case DW_CFA_restore_extended:
        restore_rule(reader, get_canonical_column(reader, cursor_read_uleb(cursor)));
        return true;
    case DW_CFA_GNU_args_size:
        reader->row.args_size = cursor_read_uleb(cursor);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
    case DW_CFA_register:
    case DW_CFA_expression:
    case DW_CFA_val_expression:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_GNU_negative_offset_extended: {
        const uint64_t column = cursor_read_uleb(cursor);
        set_rule(reader, get_canonical_column(reader, column), read_rule(reader, opcode));
        return true;
    }
    default:
        return define_cfa(reader, opcode) || execute_vendor_opcode(reader, opcode);
    }
}

CURSOR_INLINE void execute_instruction(CfiReader *reader)
{
    const uint64_t offset = cursor_get_offset(&reader->cursor);
    const uint8_t opcode = cursor_read_u8(&reader->cursor);
    switch (opcode & PRIMARY_OPCODE) {
    case DW_CFA_advance_loc:
        advance_location(reader, opcode & PRIMARY_OPERAND);
        break;
    case DW_CFA_offset:
        set_rule(reader, opcode & PRIMARY_OPERAND,
                 (CfiRule){.kind = CFI_OFFSET, .offset = read_factored(reader, false)});
        break;
    case DW_CFA_restore:
        restore_rule(reader, opcode & PRIMARY_OPERAND);
        break;
    default:
        if (!execute_extended_opcode(reader, opcode))
            cursor_fail(&reader->cursor, "unknown DW_CFA opcode");
    }
    if (reader->cursor.error)
        reader->cursor.error_offset = offset;
}

void cfi_read_initial(Cie *cie, Cursor *instructions)
{
    const Fde dummy_fde = {.cie = cie};
    CfiReader reader = {.fde = &dummy_fde, .cursor = *instructions};
    while (!cursor_is_done(&reader.cursor))
        execute_instruction(&reader);
    if (reader.location != 0)
        cursor_fail(&reader.cursor, "initial_instructions advance the location");
    *instructions = reader.cursor;
    cfi_deinit(&reader);
    if (instructions->error)
        return;

    size_t count = 0;
    for (size_t word = 0; word < COUNT_OF(reader.row.with_rule.words); word++)
        count += (size_t)__builtin_popcountll(reader.row.with_rule.words[word]);
    struct CfiInitial *initial = mem_alloc(1, sizeof *initial + count * sizeof(ColumnRule));
    initial->cfa = reader.row.cfa;
    initial->ra_state = reader.row.ra_state;
    for (unsigned column = 0; initial->count < count; column++)
        if (cfi_has_column(&reader.row.with_rule, column))
            initial->rules[initial->count++] = (ColumnRule){column, reader.row.registers[column]};
    cie->initial = initial;
}

void cfi_start_fde(CfiReader *reader, const Fde *fde)
{
    CfiRow *row = &reader->row;
    for (unsigned word = 0; word < COUNT_OF(row->with_rule.words); word++)
        while (row->with_rule.words[word])
            store_rule(row, word * 64 + (unsigned)__builtin_ctzll(row->with_rule.words[word]),
                       (CfiRule){.kind = CFI_UNSET});

    reader->fde = fde;
    const struct CfiInitial *initial = fde->cie->initial;
    for (size_t i = 0; i < initial->count; i++)
        store_rule(
            row, initial->rules[i].column,
            apply_libgcc_semantics(reader, initial->rules[i].column, initial->rules[i].rule));
    row->cfa = initial->cfa;
    row->ra_state = initial->ra_state;
    row->args_size = 0;
    row->code = (Range){fde->code.start, fde->code.start};

    const FrameSection *section = fde->cie->section;
    Cursor cursor =
        frame_open_cursor(section, (uint64_t)(fde->instructions.data - section->bytes.data));
    reader->cursor = cursor_read_slice(&cursor, fde->instructions.size);
    reader->location = fde->code.start;
    reader->undo_log.count = 0;
}

/* Why no unwinder can get a CFA from the row, or nullptr. */
static const char *validate_cfa_rule(const CfiRow *row, const Cie *cie)
{
    const Arch *arch = cie->section->arch;
    const char *error_message = nullptr;
    /* Architectures without a decoder include some without a stack, such as BPF. */
    if (row->cfa.kind == CFI_UNSET && !cie->is_signal_frame &&
        (is_in_eh_frame(cie) || arch->decode))
        error_message = "a row has no rule for the CFA";
    else if (row->cfa.kind == CFI_REGISTER && arch->abi &&
             !arch->abi->is_address_column(row->cfa.reg))
        error_message = "the CFA register is not an address register";
    return error_message && cfi_get_rule(row, cie->return_column).kind != CFI_UNDEFINED
               ? error_message
               : nullptr;
}

bool cfi_next_row(CfiReader *reader)
{
    CfiRow *row = &reader->row;
    const Range code = reader->fde->code;
    const uint64_t start = row->code.end;
    const bool is_past_end = start >= code.end;

    row->changed = (CfiColumns){};
    /* Instructions after the last row are still executed, to detect errors in them. */
    while (!cursor_is_done(&reader->cursor) && (is_past_end || reader->location == start))
        execute_instruction(reader);
    const char *error_message = is_past_end ? nullptr : validate_cfa_rule(row, reader->fde->cie);
    if (error_message)
        cursor_fail(&reader->cursor, error_message);
    if (is_past_end || reader->cursor.error) {
        row->code.start = start; /* so that cfi_seek_row does not return it as the last row */
        return false;
    }
    if (start == code.start)
        row->changed = row->with_rule;
    const bool is_last = reader->location == start || reader->location > code.end;
    row->code = (Range){start, is_last ? code.end : reader->location};
    return true;
}

void cfi_deinit(CfiReader *reader)
{
    vec_free(&reader->undo_log);
}
