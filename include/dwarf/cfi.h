/* The rows of an FDE, in one pass: time and memory are linear in its instructions. */
#pragma once

#include "dwarf/frame.h"

/* Rules for higher DWARF register numbers are read and dropped. */
constexpr int CFI_COLUMNS = 128;

typedef enum {
    CFI_UNSET, /* no instruction sets a rule, so the ABI's default applies */
    CFI_UNDEFINED,
    CFI_SAME_VALUE,
    CFI_OFFSET,         /* saved at CFA + offset */
    CFI_VAL_OFFSET,     /* its value is CFA + offset */
    CFI_REGISTER,       /* its value is that of `reg`, plus `offset` in the CFA's rule */
    CFI_EXPRESSION,     /* saved at the address that `expression` yields from the CFA */
    CFI_VAL_EXPRESSION, /* its value is what `expression` yields */
} CfiRuleKind;

typedef struct {
    CfiRuleKind kind;
    uint32_t reg;
    int64_t offset; /* in bytes */
    Bytes expression;
} CfiRule;

typedef struct {
    uint64_t words[CFI_COLUMNS / 64];
} CfiColumns;

/* AArch64's RA_SIGN_STATE, with the values that aadwarf64 gives it. */
typedef enum {
    CFI_RA_NOT_SIGNED,
    CFI_RA_SIGNED,
    CFI_RA_SIGNED_WITH_PC,
} CfiRaState;

typedef struct {
    Range code;  /* never empty, inside the FDE, and starting where the row before it ends */
    CfiRule cfa; /* CFI_REGISTER, CFI_VAL_EXPRESSION or CFI_UNSET */
    CfiRule registers[CFI_COLUMNS];
    CfiColumns with_rule; /* the registers whose rule is not CFI_UNSET */
    /* Those whose rule may differ from the previous row; initially `with_rule`. */
    CfiColumns changed;
    uint64_t args_size; /* DW_CFA_GNU_args_size */
    CfiRaState ra_state;
} CfiRow;

/* A zeroed reader is ready for cfi_start_fde. Reuse it across FDEs to avoid allocations. */
typedef struct {
    CfiRow row;
    Cursor cursor; /* its `error` says why the rows ended early */
    /* Selects libgcc's semantics: DW_CFA_restore drops the CIE's rule too, and only the return
     * address can be undefined. */
    bool emulates_libgcc;
    const Fde *fde;
    uint64_t location;
    VEC(struct CfiUndo) undo_log; /* the changes that DW_CFA_restore_state reverts */
} CfiReader;

/* Positions the reader before the first row of `fde`, which must outlive the iteration. */
void cfi_start_fde(CfiReader *reader, const Fde *fde);
/* Advances `reader->row`. Returns false after the last row, at an invalid instruction, and at a row
 * without a usable CFA rule. */
bool cfi_next_row(CfiReader *reader);
void cfi_deinit(CfiReader *reader);

/* The row that contains `address`, or nullptr. Seeking backwards replays the FDE from its start. */
static inline const CfiRow *cfi_seek_row(CfiReader *reader, uint64_t address)
{
    if (address < reader->row.code.start)
        cfi_start_fde(reader, reader->fde);
    while (address >= reader->row.code.end)
        if (!cfi_next_row(reader))
            return nullptr;
    return address >= reader->row.code.start ? &reader->row : nullptr;
}

static inline bool cfi_has_column(const CfiColumns *columns, unsigned column)
{
    return columns->words[column / 64] >> (column % 64) & 1;
}

/* The rule of any DWARF register, such as the CIE's return column. */
static inline CfiRule cfi_get_rule(const CfiRow *row, uint64_t column)
{
    return column < CFI_COLUMNS ? row->registers[column] : (CfiRule){.kind = CFI_UNSET};
}
