/* The rule table. */
#pragma once

typedef enum {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
    SEVERITY_COUNT,
} Severity;

/* The inputs of a rule. If one is unavailable, the rule is listed as skipped. */
typedef enum {
    NEEDS_UNITS = 1 << 0,    /* .debug_info, with what it refers to */
    NEEDS_ALL_DIES = 1 << 1, /* every unit read to its end */
    NEEDS_LINES = 1 << 2,
    NEEDS_ARANGES = 1 << 3,
    NEEDS_SYMTAB = 1 << 4,
    NEEDS_FRAMES = 1 << 5,   /* the unwind tables, which a debug file alone lacks */
    NEEDS_ALL_FDES = 1 << 6, /* every unwind table read to its end */
    NEEDS_CALLS = 1 << 7,    /* machine code, and a decoder that finds its calls */
    NEEDS_FLOW = 1 << 8,     /* machine code, and a model of its stack effects */
    NEEDS_LINKED = 1 << 9,   /* program headers, which an object file lacks */
    NEEDS_MACROS = 1 << 10,
    NEEDS_FRAME_RECORDS = 1 << 16, /* an architecture on which frame pointers form a chain */
} RuleRequirement;

/* Flags that change how a rule's findings are treated. */
typedef enum {
    TRAIT_PER_UNIT =
        1 << 0, /* baselines identify its findings by unit, since the symbol is incidental */
    TRAIT_PER_CALL =
        1 << 1, /* `related_symbol` is a callee, and findings are grouped by function */
    TRAIT_CORE_ONLY = 1 << 2, /* the rule runs on core dumps or profiles only */
    /* These two make a finding apply to frames of a core outside its own address range. */
    TRAIT_AFFECTS_FILE = 1 << 3,
    TRAIT_AFFECTS_REST_OF_FUNCTION = 1 << 4, /* it names only the first wrong instruction */
    TRAIT_BREAKS_UNWINDING = 1 << 9,         /* the code that it affects cannot be unwound */
    TRAIT_HARMLESS =
        1 << 10,            /* ordinary builds have it, so text only counts it while it is a note */
    TRAIT_IR_ONLY = 1 << 8, /* the rule runs on LLVM IR only */
} RuleTrait;

typedef enum {
#define RULE(id, ...) RULE_##id,
#include "findings/table.def"
#undef RULE
    RULE_COUNT,
} RuleId;

typedef struct {
    const char *name;
    Severity severity;
    bool off_by_default;
    unsigned needs;  /* a set of RuleRequirement */
    unsigned traits; /* a set of RuleTrait */
    /* Version 1 baselines may record its findings under this other rule name; or nullptr. */
    const char *formerly;
    const char *summary; /* one line: when it fires */
    const char *help;    /* one line under a finding: what to do */
    const char *meaning; /* these three are the paragraphs of --explain */
    const char *breaks;
    const char *fix;
} Rule;

extern const Rule rule_table[RULE_COUNT];

extern const char *const severity_names[SEVERITY_COUNT];

static inline bool rule_has_trait(RuleId rule, RuleTrait trait)
{
    return rule_table[rule].traits & trait;
}
