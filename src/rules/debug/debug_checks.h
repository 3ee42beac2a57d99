/* The rule groups for the debug model. Each requires a Lint whose model has DWARF. */
#pragma once

#include "model/debug.h"
#include "rules/checks.h"

#include <pthread.h>
#include <stdatomic.h>

/* Checks lexical blocks, inlined calls and call sites. A ScopeObserver whose context is the Lint.
 */
void check_scopes(void *lint, const Unit *unit, const LiveScopes *live);
/* Checks the parameters of the functions and call sites in one batch of scopes. */
void check_parameters(Lint *lint, const Unit *unit, const LiveScopes *live);
void check_out_of_range_call_sites(Lint *lint);

/* Emits the parse errors, and marks the rules that they prevent from running as skipped. */
void check_structure(Lint *lint);
void check_units(Lint *lint);
void check_out_of_range_subprograms(Lint *lint);
void check_static_variables(Lint *lint);
void check_aranges(Lint *lint);
void check_lines(Lint *lint);
void check_line_scopes(Lint *lint);
void check_sources(Lint *lint);
void check_indexes(Lint *lint);
void count_variable_metrics(Lint *lint);
void check_symbols(Lint *lint); /* also runs without DWARF */
/* Returns the code of the reported function symbols, as a set that the caller frees. */
[[nodiscard]] Ranges check_symbol_sections(Lint *lint);

/* Whether line-rows-shifted reports `table`, which may be null, so that `rule` need not. */
bool can_defer_to_line_shift(const Lint *lint, RuleId rule, const LineTable *table);

/* A direct call whose DW_AT_call_origin names another function than the symbol at its target. */
typedef struct {
    const Unit *unit;
    const CallSite *site;
    Range code;
    const char *origin, *target;
} CalleeMismatch;

constexpr int CALLEE_MATCH_CACHE_BITS = 13;

/* Shared by the threads that check calls. */
typedef struct {
    Lint *lint;
    pthread_mutex_t lock;
    VEC(CalleeMismatch) local_mismatches; /* their targets are in this file */
    /* 64-bit hashes of the pairs of a callee's name and a target that are known to match. */
    atomic_uint_least64_t matches[1 << CALLEE_MATCH_CACHE_BITS];
} CallCheck;

void check_calls(CallCheck *check, const Function *function, const Calls *calls);
/* Checks the DW_AT_call_origin of `site` against `call`. */
void check_callee(CallCheck *check, const Unit *unit, const CallSite *site, const Call *call);
/* Reports or excuses `local_mismatches` after the last call, and frees them. */
void report_callee_mismatches(CallCheck *check);

/* An address range that a table attributes to a unit. */
typedef struct {
    LocatedRange extent;
    const Unit *unit; /* may be null */
} AttributedRange;

typedef VEC(AttributedRange) AttributedRanges;

typedef struct {
    RuleId rule;
    const char
        *message_prefix; /* precedes the unit name in the message, such as "the line table of " */
    bool within_unit;    /* also report overlapping ranges of the same unit */
} OverlapRule;

/* Sorts `ranges` and emits a finding for each range that overlaps an earlier one. */
void check_overlaps(Lint *lint, OverlapRule rule, AttributedRanges *ranges);

/* Whether `unit` has a subprogram or a line row at `address`. True if `unit` is null or unread. */
bool unit_describes_address(const Unit *unit, uint64_t address);

/* Excuses `rule` and returns true if an assembler's unit legitimately omits the subprogram. */
bool excuse_unlisted_function(Lint *lint, RuleId rule, const SubprogramRange *subprogram);
