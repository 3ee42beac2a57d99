/* The checks that check_unwind runs. */
#pragma once

#include "model/unwind_tables.h"
#include "rules/emit.h"

/* frame-malformed for CIEs and FDEs, fde-overlap and lsda-invalid. */
void check_frame_entries(Lint *lint, const Model *model);

/* lsda-invalid for one FDE that has an LSDA. `sites` is scratch space. */
void check_lsda(Lint *lint, const Model *model, const Fde *fde, LsdaCallSites *sites);

/* frame-malformed for personality pointers. */
void check_personalities(Lint *lint, const Model *model);

/* lsda-invalid for the entries of .ARM.extab. */
void check_extab(Lint *lint, const Model *model);

/* sframe-malformed. */
void check_sframes(Lint *lint, const Model *model);

/* Whether the file is firmware, or an object for firmware, without run-time unwind tables. */
bool runs_without_unwinder(const Model *model);

/* Returns the range of Go code without DWARF: empty if there is none, all addresses if unknown. */
Range find_stripped_go_code(const Model *model);

/* fde-misplaced. Returns the code of the reported functions, as a set that the caller frees. */
[[nodiscard]] Ranges check_misplaced_fdes(Lint *lint, const Model *model);

/* The fde-missing rules, fde-debug-only, fde-partial and the unwind coverage metrics. */
void check_frame_coverage(Lint *lint, const Model *model, bool all_entries_known);

/* Check the lookup table, and that a run-time unwinder finds each entry through it. */
void check_fde_lookup(Lint *lint, const Model *model);
void check_exidx_lookup(Lint *lint, const Model *model);
