/* The parameters and the result of a function, classified as calling conventions do. */
#pragma once

#include "dwarf/type.h"

constexpr int MAX_SIGNATURE_PARAMETERS = 24;

typedef enum : uint8_t {
    ARGUMENT_INTEGER, /* a pointer too; of at most one word */
    ARGUMENT_FLOAT,   /* float or double */
    ARGUMENT_OTHER,   /* an aggregate or a wider scalar, or the type is unknown */
} ArgumentClass;

typedef struct {
    /* The leading scalar parameters. None is ARGUMENT_OTHER. */
    struct {
        uint64_t die;
        ArgumentClass argument_class;
    } parameters[MAX_SIGNATURE_PARAMETERS];
    unsigned parameter_count;
    bool is_complete; /* there is no further parameter, and no "..." */
    bool may_return_in_memory;
} Signature;

/* `function` is a DW_TAG_subprogram. `word_size` is that of an integer register, in bytes. */
Signature signature_read(DieRef function, unsigned word_size);

typedef struct {
    bool is_external;
    bool has_custom_convention; /* DW_AT_calling_convention is not DW_CC_normal */
} FunctionLinkage;

/* From `function`, its origin and its declaration. */
FunctionLinkage function_read_linkage(DieRef function);
