/* The result of a complete run: the input of every report format. */
#pragma once

#include "base/byte_writer.h"
#include "base/member_offsets.h"
#include "gate/comparison.h"
#include "query/lookup.h"
#include "repair/fix.h"
#include "rules/core_report.h"
#include "rules/profile_report.h"

typedef enum {
    DISPOSITION_REPORTED,
    DISPOSITION_EXCEPTED,  /* an exception in the configuration covers it */
    DISPOSITION_BASELINED, /* the baseline has it */
    DISPOSITION_FILTERED,  /* it does not cover the address that --at names */
} Disposition;

typedef struct {
    Finding *finding;
    Disposition disposition;
    const char *subject;  /* the normalised name of its function or unit */
    const char *callee;   /* normalised; nullptr unless the rule has TRAIT_PER_CALL */
    uint64_t identity;    /* shared by the findings of one rule in one function or unit */
    uint64_t fingerprint; /* unique in the report */
} ReportEntry;

typedef struct {
    FileReport lint;
    MemberOffsets member_offsets; /* in `lint.path` */
    const char *name;             /* from normalize_file_name */
    const char *baseline_name;    /* `name`, unless the file was renamed since the baseline */
    VEC(ReportEntry) entries;     /* one for each finding, in their order */
    LookupResults lookup_results;
    ByteBuffer address_map; /* for the HTML report, already encoded; else empty */
    VEC(const char *)
    external_debug_files;        /* its debug and dwz files, unless they are among the inputs */
    VEC(const char *) loaded_by; /* with --dependencies, the inputs that load it */
    MetricSnapshot *snapshot;    /* if a baseline is to be created; else nullptr */
    BuildComparison *comparison; /* with --compare, if the older build has the file; else nullptr */
    FixResult *fix_result;       /* with --fix, unless the file was refused; else nullptr */
    bool has_baseline_snapshot;  /* the baseline or the older build has a snapshot of this file */
    bool is_repairable_estimated; /* Finding.is_repairable is only an upper bound */
    bool has_code;
    bool is_core;    /* or a profile */
    bool is_profile; /* or one of its modules, which are not linted */
    bool is_ir;
    bool is_in_package; /* as opposed to a file or a member of a static library */
    bool is_module;     /* of a core or a profile */
    bool baseline_applied;
} CheckedFile;

/* A core dump. Its files belong to the Report. */
typedef struct {
    CoreReport report;
    const CheckedFile *file;
    VEC(CheckedFile *) modules; /* one per module of `report` */
} CheckedCore;

/* A perf.data file. Its files belong to the Report. */
typedef struct {
    ProfileSummary summary;
    uint64_t lost_count; /* samples that the kernel dropped */
    const CheckedFile *file;
    VEC(CheckedFile *) modules; /* only those with frames whose file is missing or unverified */
} CheckedProfile;

/* A diagnostic about the run, as opposed to a finding. */
typedef enum {
    NOTICE_NOT_CHECKED,
    NOTICE_LOW_COVERAGE,
    NOTICE_UNUSED_EXCEPTION,
    NOTICE_MISSING_FILE, /* in the baseline or the older build, but not among the inputs */
} NoticeKind;

typedef struct {
    NoticeKind kind;
    const char *path; /* an input, or the configuration file */
    uint32_t line;    /* 0 for an input */
    const char *message;
} Notice;

typedef struct {
    size_t reported[SEVERITY_COUNT];
    size_t excepted, baselined;
    uint64_t undecided; /* functions */
} FindingCounts;

typedef struct {
    VEC(CheckedFile *) files;       /* owned */
    VEC(CheckedCore *) cores;       /* owned */
    VEC(CheckedProfile *) profiles; /* owned */
    VEC(Notice) notices;
    const char *first_path;          /* the input that a notice about the whole run names */
    const char *const *lookup_query; /* the null-terminated queries of --at, or nullptr */
    bool by_unit;                    /* show the metrics per unit */
    bool by_function;                /* also show them per function */
    const RuleSetting *rules;        /* RULE_COUNT of them */
    const char *baseline;            /* its path, or that of the older build; or nullptr */
    BuildComparison comparison;      /* with --compare, the sum of the files' */
    bool shows_code;                 /* with --show-code */
    bool has_dependencies;           /* with --dependencies */
    bool is_comparison;
    bool has_source_patch;     /* with --fix-diff */
    size_t resolved_count;     /* baseline findings that this run no longer has */
    size_t ignored_file_count; /* files in directories and archives that have no supported format */
    Arena arena;
} Report;

/* Copies `path`. A Report owns the files that are added to it. */
[[nodiscard]] CheckedFile *checked_file_new(const char *path);
/* Call once the last finding has been added to `file->lint`. */
void checked_file_create_entries(CheckedFile *file);
/* Marks the entries that cover none of `file->lookup_results` as DISPOSITION_FILTERED. */
void checked_file_filter_by_lookup(CheckedFile *file);
void checked_file_free(CheckedFile *file);

void finding_counts_add(FindingCounts *counts, const CheckedFile *file);
/* Whether `file` could not be checked, or has a reported error. */
bool checked_file_has_errors(const CheckedFile *file);
FindingCounts report_count_findings(const Report *report);

/* Strings are copied. */
PRINTF(5, 6)
void report_add_notice(Report *report, NoticeKind kind, const char *path, uint32_t line,
                       const char *format, ...);
void report_deinit(Report *report);

/* The name that users see and script against. */
const char *notice_get_name(NoticeKind kind);
Severity notice_get_severity(NoticeKind kind);
