/* Selects the unwind entries of a linked file to carry over, replace or add, and encodes the
 * repaired sections. It writes no file. */
#pragma once

#include "base/byte_writer.h"
#include "rules/lint.h"

typedef struct TableRepair TableRepair;

typedef enum {
    REPAIRED_EH_FRAME,
    REPAIRED_EH_FRAME_HDR, /* changes whenever .eh_frame does, and also alone */
    REPAIRED_DEBUG_FRAME,
    REPAIRED_DEBUG_ARANGES,
    REPAIRED_SFRAME, /* keeps its size and address, so it is overwritten in place */
    REPAIRED_SECTION_COUNT,
} RepairedSection;

/* A function whose unwind entry stays wrong or missing. */
typedef struct {
    uint64_t address;
    const char *symbol; /* not demangled; nullptr if it has no name */
    const char *reason;
} UnfixedFunction;

typedef VEC(UnfixedFunction) UnfixedFunctions;

/* The load addresses in the repaired file. A section that does not change has its old address. */
typedef struct {
    uint64_t eh_frame;     /* aligned to the address size */
    uint64_t eh_frame_hdr; /* aligned to 4 */
} TableAddresses;

/*
 * A repair shares the analysis of the rules: pass its observer to lint_run_observed, with at most
 * `jobs` threads, for an executable or a shared library. Then call table_repair_finish with the
 * model of that run, which must outlive `repair`, before any other function.
 */
[[nodiscard]] TableRepair *table_repair_new(unsigned jobs);
CodeObserver table_repair_get_observer(TableRepair *repair);
void table_repair_finish(TableRepair *repair, const Model *model);
void table_repair_free(TableRepair *repair); /* `repair` may be null */

/*
 * New FDEs can reveal further code in a stripped file. `later` is the repair of the file that
 * `repair` gives. Moves its changes into `repair`, and returns whether there are any.
 */
bool table_repair_extend(TableRepair *repair, TableRepair *later);

/* Call before table_repair_finish, so that `later` withdraws the added FDEs that it refutes. */
void table_repair_set_first_pass(TableRepair *later, TableRepair *first);
/* Whether a later pass has withdrawn an FDE of `first`. */
bool table_repair_has_withdrawals(const TableRepair *first);

/* Whether `section` must be replaced, or added if the file lacks it. A debug section changes only
 * if it is in the file itself or is new, never in a separate debug file. */
bool table_repair_changes_section(const TableRepair *repair, RepairedSection section);

/* By address. Valid until table_repair_free. */
const UnfixedFunctions *table_repair_get_unfixed(const TableRepair *repair);

/* The size of a section that changes. It does not depend on the load addresses. */
uint64_t table_repair_get_size(const TableRepair *repair, RepairedSection section);

/*
 * Replaces the contents of `output` with the uncompressed bytes of a section that changes. Only
 * .eh_frame and .eh_frame_hdr depend on `addresses`. Returns nullptr, or a static error message,
 * for example if a pointer does not fit its encoding. The caller frees `output` with vec_free.
 */
[[nodiscard]] const char *table_repair_encode(const TableRepair *repair, RepairedSection section,
                                              TableAddresses addresses, ByteBuffer *output);
