/* The result of checking one file: plain data that remains valid after the file is closed. */
#pragma once

#include "base/arena.h"
#include "base/location.h"
#include "base/range.h"
#include "findings/excuse.h"
#include "findings/metric_details.h"

/* Assembler directives to add next to one instruction. */
typedef struct {
    const char *directives; /* separated by "; " */
    uint64_t address;       /* the instruction, in the model's addresses */
    bool is_after; /* else they go directly before the instruction, after existing directives */
    /* lint_symbolize_findings sets these two if the location of every step is certain. */
    SourceLine source;
    uint32_t column; /* the byte to insert before, from 1; or 0 to add lines next to `source` */
} FixStep;

/* The steps are in address order, and all of them are needed to fix the function. */
typedef struct {
    FixStep *steps;
    size_t count;
    Range code;              /* the function, or the functions that share an FDE */
    bool adds_fde;           /* the steps begin with .cfi_startproc */
    const char *patch_error; /* why the steps cannot be applied to a source file; or nullptr */
} Fix;

static inline bool fix_is_patch(const Fix *fix)
{
    return fix->count > 0 && fix->steps[0].source.file && !fix->patch_error;
}

/* From what --fix repairs the findings of a rule. */
typedef enum {
    REPAIR_NONE,
    REPAIR_FROM_TABLES,
    REPAIR_FROM_CODE, /* only where the code determines the frame */
} RepairKind;

RepairKind rule_get_repair_kind(RuleId rule);

/* Copies the steps and their directives into `arena`. */
Fix fix_copy(Fix fix, Arena *arena);

typedef struct {
    RuleId rule;
    Severity severity;
    Range code;       /* in the model's addresses; empty if the finding has no code address */
    uint64_t address; /* of `code`, as nm prints it */
    const char *address_section;  /* in an object file, the section that `address` is relative to */
    SectionOffset section_offset; /* of the invalid bytes */
    const char *symbol;           /* or nullptr */
    const char *unit;             /* or nullptr */
    const char *related_symbol;   /* such as a callee; or nullptr */
    const char *message;          /* may contain RELATED_SYMBOL_PLACEHOLDER until it is described */
    const char *related_locations[2]; /* the two conflicting entries, one line each; or nullptr */
    Fix fix;
    /* Represents all findings of its rule in the file; has the first one's location. */
    bool is_summary;
    bool is_repairable; /* by --fix; set only for the text report */

    Range affected_code;   /* in the model's addresses; all of them for the entire file */
    uint64_t sample_count; /* of the profiles among the inputs, whose stacks break here */
    const char *toolchain; /* a static name; nullptr for gcc, clang and unknown ones */
    const char *remedy;    /* static; replaces the rule's help for that toolchain; or nullptr */
    /* With --show-code, the null-terminated lines of the listing, not escaped; else nullptr. */
    const char *const *evidence;

    /* Set by lint_symbolize_findings. */
    const char *function; /* `symbol`, demangled */
    SourceLine source;
} Finding;

typedef VEC(Finding *) FindingList;

static inline bool finding_has_same_cause(const Finding *a, const Finding *b)
{
    return a->rule == b->rule && a->severity == b->severity && a->toolchain == b->toolchain;
}

static inline const char *finding_get_help(const Finding *finding)
{
    return finding->remedy ? finding->remedy : rule_table[finding->rule].help;
}

/* In a message, is replaced by the demangled `related_symbol`. */
#define RELATED_SYMBOL_PLACEHOLDER "{other}"

typedef struct {
    RuleId rule;
    const char *reason;
} SkippedRule;

/* Locations where a rule would fire but is suppressed for a known reason. */
typedef struct {
    RuleId rule;
    ExcuseId id;
    uint64_t count;
    Range first_range;  /* the lowest location, in the model's addresses; may be empty */
    const char *symbol; /* at `first_range`; or nullptr */
} Excuse;

typedef struct {
    const char *path;
    const char *arch; /* this and the next three may be nullptr */
    const char *build_id;
    const char *debug_file;
    const char *error;           /* why the file could not be checked */
    VEC(Finding) findings;       /* by rule, then by address; the same for any number of threads */
    VEC(SkippedRule) skipped;    /* by rule */
    VEC(Excuse) excused;         /* by rule, then by ExcuseId */
    VEC(const char *) producers; /* the distinct values of DW_AT_producer, sorted */
    uint64_t code_size;
    uint64_t undecided_count; /* functions whose unwinding was neither proved nor refuted */
    Coverage coverage[COVERAGE_COUNT];
    MetricDetails metric_details; /* empty unless LintOptions.collects_metric_details is set */
    Arena arena;                  /* owns every string above */
} FileReport;

/* Copies the path. */
void file_report_init(FileReport *report, const char *path);
void file_report_deinit(FileReport *report);

bool file_report_is_rule_skipped(const FileReport *file, RuleId rule);
