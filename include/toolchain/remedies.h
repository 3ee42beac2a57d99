/* Toolchains that do not take gcc's options, and what their users do about a finding instead. */
#pragma once

#include "findings/rule.h"
#include "input/binary.h"

/* One remedy serves all the rules of a topic. */
typedef enum {
    REMEDY_MISSING_CFI,
    REMEDY_MISSING_DWARF,
    REMEDY_MISSING_BUILD_ID,
    REMEDY_TOPIC_COUNT,
} RemedyTopic;

typedef struct {
    const char *name;
    const char *producer_text;  /* occurs in its DW_AT_producer, and in .comment; or nullptr */
    const char *marker_section; /* a file with this section was linked by it; or nullptr */
    const char *runtime_text;   /* its run-time library repeats this in .rodata; or nullptr */
    bool omits_eh_frame;        /* so code without an FDE in a file that it linked is its own */
    bool is_assembler;          /* it makes single objects, so it identifies no linked file */
    const char *remedies[REMEDY_TOPIC_COUNT]; /* nullptr where the rule's own help applies */
} Toolchain;

/* These return nullptr for gcc, clang and unknown toolchains. */
const Toolchain *toolchain_find_for_producer(const char *producer); /* which may be null */
const Toolchain *toolchain_find_for_image(const Image *image);
/* Identifies the assembler of the stripped `functions` by their padding and source file names. */
const Toolchain *toolchain_find_for_assembly(const Image *image, const Ranges *functions);

/* Returns REMEDY_TOPIC_COUNT if the remedy for `rule` does not depend on the toolchain. */
RemedyTopic rule_get_remedy_topic(RuleId rule);
