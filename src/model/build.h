/* The steps of model_build. */
#pragma once

#include "cross_checks/cross_checks.h"
#include "dwarf/unit_stream.h"
#include "model/debug.h"
#include "pointers.h"

/* Reads the unit headers and root DIEs of the binary, its dwz file and its split files. */
void debug_open(DebugModel *debug, const Binary *binary, unsigned jobs);
/* Opens all sections but .debug_info, for units_scan_stream. False if streaming is not possible. */
bool debug_open_for_stream(DebugModel *debug, const Binary *binary, const UnitStream *stream);
/* Returns a Unit for `unit` that is ready to be scanned. */
Unit debug_make_unit(const DebugModel *debug, DwarfUnit *unit);
void debug_deinit(DebugModel *debug);

/* Reads each unit's own ranges. */
void units_read_ranges(DebugModel *debug, const Layout *layout, unsigned jobs);
/* Reads the ranges of one unit, which must have no `range_owner`. */
void unit_read_ranges(Unit *unit, const Layout *layout);
bool units_share_range_list(const DebugModel *debug);
/* If so, as in firmware, a range at 0 need not be dead. */
bool layout_has_code_at_zero(const Layout *layout);
/* Decides which of the unit's ranges at address 0 is live, from its subprograms at that address. */
void unit_resolve_zero_range(Unit *unit, const Layout *layout, const DieScan *scan);
/* Whether the range of one of the unit's functions is live. */
bool unit_function_is_live(const Unit *unit, const Layout *layout, Range range);
/* Whether `address` is neither in executable memory nor a linker tombstone for discarded code. */
bool unit_is_out_of_range_address(const Unit *unit, const Layout *layout, uint64_t address);

typedef enum {
    RANGE_EMPTY,
    RANGE_DEAD,
    RANGE_INVALID, /* an error was recorded */
    RANGE_LIVE,
} RangeLiveness;

RangeLiveness unit_classify_range(Unit *unit, const Layout *layout, LocatedRange range,
                                  bool is_live);

/* Scans all DIEs and checks the references between units. */
void units_scan(DebugModel *debug, const Layout *layout, unsigned jobs, ScopeObserver observer);
/* Opens and scans the units, and reads their ranges. False if streaming was aborted. */
bool units_scan_stream(DebugModel *debug, const UnitStream *stream, const Layout *layout,
                       unsigned jobs, ScopeObserver observer);

/* The capacity to reserve for a large unit; 0 for a small one. Unused capacity costs less than
 * reallocating a large vector. */
static inline size_t unit_estimate_scope_count(const Unit *unit)
{
    const uint64_t count = (unit->die_unit->header.end - unit->die_unit->header.offset) / 40;
    return count < 1 << 14 ? 0 : count < 1 << 20 ? (size_t)count : 1 << 20;
}

/* Collects the unit's functions and call sites from one batch of `scan`, and refills `live`. */
void unit_collect_scopes(Unit *unit, const Layout *layout, const DieScan *scan, LiveScopes *live);
/* After unit_collect_scopes: appends to `unit->locations` and computes the subprograms' metrics,
 * and cross-checks the locations. */
void unit_collect_variables(Unit *unit, const Layout *layout, const CrossCheck *check,
                            const LiveScopes *live);
/* Call before a stream evicts `unit`. Its locations and call sites must be sorted. */
void unit_cache_variable_info(Unit *unit);
/* Sorts the data collected from all batches. */
void unit_finish_scopes(Unit *unit);
/* Frees the collected data and the inline tree, but not `unit->subprograms`. */
void unit_free_scopes(Unit *unit);

/* Builds a unit's inline tree from its live scopes, and sets LiveScope.has_named_origin. */
typedef struct InlineTreeBuilder InlineTreeBuilder;
[[nodiscard]] InlineTreeBuilder *inline_builder_new(Unit *unit);
void inline_builder_add_scopes(InlineTreeBuilder *builder, LiveScopes *live);
/* Completes the unit's inline tree, and frees `builder`. */
void inline_builder_finish(InlineTreeBuilder *builder);
/* Checks the rows of a live, sorted `sequence` against the inline trees of the units of `table`. */
void inline_trees_add_rows(Model *model, const LineTable *table, const LineSequence *sequence);
/* Call once after all rows are added. */
void inline_tree_finish(InlineTree *tree);
void inline_tree_deinit(InlineTree *tree);

void functions_build(Model *model);
/* Moves `found`, by start, into the gaps of `functions`. Each ends where the next one starts. */
void functions_fill_gaps(Functions *functions, Functions *found);

/* The executable bytes that are not in a function, a stub, padding or `data`. The caller frees the
 * set. */
[[nodiscard]] Ranges gaps_find(const Model *model, const Ranges *data);
/* The methods in `gaps`, by start, if the file is a GraalVM native image. Appends the bytes between
 * them to `fillers`. */
[[nodiscard]] Functions native_image_find_methods(const Layout *layout, const Ranges *gaps,
                                                  Ranges *fillers, unsigned jobs);
/* Finds functions in `model->gaps` and removes them from it. Requires the line tables. */
void functions_discover(Model *model, const StartupEntries *startup, unsigned jobs);
/* Returns the indexes of the functions whose linear sweep references one of `gaps`, which must not
 * be empty. The caller frees the set. */
[[nodiscard]] Bitmap gaps_find_referrers(const Model *model, const Ranges *gaps, unsigned jobs);
/* `entries` is sorted by address. */
bool code_entries_contain(const CodeEntries *entries, uint64_t address);
/* Appends the starts of other functions in `function`: after a noreturn call, or in the sorted
 * `pointers` and after a terminator. */
void function_find_inner_starts(const Layout *layout, Range function, const CodeEntries *pointers,
                                CodeEntries *starts);
/* Merges each discovered function that is not in the sorted `entries` with one that runs into it.
 */
void functions_merge_labels(Model *model, const CodeEntries *entries);
/* Sets Function.continues_group. `callees` are the called or address-taken entries, by address. */
void functions_mark_groups(Model *model, const CodeEntries *callees);

constexpr int MAX_STARTUP_HELPER_SIZE = 256; /* bytes, of one helper from crti.o or crtbegin.o */

void functions_mark_stubs(Model *model, const StartupEntries *startup);

void line_tables_read(Model *model, unsigned jobs);
/* Call it after the rows of `table` were read. */
LineShift line_table_find_shift(const Model *model, const LineTable *table);
void line_table_deinit(LineTable *table);
