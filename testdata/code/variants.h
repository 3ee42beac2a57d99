/*
 * Each function of an including file is built with BAD=0, where its CFI is correct, and with BAD=1. FAULT
 * marks the first instruction at which a rule must then be reported.
 */
#define FUNCTION(name) .globl name; .hidden name; FRAGMENT(name)
#define FRAGMENT(name) .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define FAULT(rule, name) fault.rule.name:

#if BAD
#define GOOD(...)
#define EITHER(good, bad) bad
#else
#define GOOD(...) __VA_ARGS__
#define EITHER(good, bad) good
#endif

/* A C++ cleanup for the calls from `start` to `end`. */
#define CLEANUP(name, start, end, pad)                                                             \
    .cfi_personality 0x1b, __gxx_personality_v0; .cfi_lsda 0x1b, .Llsda_##name;                    \
    .pushsection .gcc_except_table, "a"; .Llsda_##name: .byte 0xff, 0xff, 1, 4;                    \
    .uleb128 start - name, end - start, pad - name, 0; .popsection

    .section .note.GNU-stack, "", @progbits
    .text
