/* Known routines that runtimes, compilers and linkers add to a program. */
#pragma once

#include <stddef.h>

typedef enum {
    /* A linker's or compiler's stub, of which no debug info or unwind entry is expected. */
    ROLE_STUB = 1 << 0,
    ROLE_ENTRY_HOOK = 1 << 1,       /* it is called from a prologue on purpose */
    ROLE_GENERATED_CALLEE = 1 << 2, /* no line of the source calls it */
    ROLE_GENERATED_CALLER = 1 << 3, /* it has no source lines */
    ROLE_NORETURN = 1 << 4,
    ROLE_SPLIT_STACK = 1 << 5,      /* its CFI skips the caller, which has no frame yet */
    ROLE_CONTEXT_START = 1 << 6,    /* a function returns to its start, which no call precedes */
    ROLE_INJECTED_CALL = 1 << 7,    /* its return address is an instruction that was interrupted */
    ROLE_STACK_ROOT = 1 << 8,       /* the outermost frame, though its CFI describes a caller */
    ROLE_NAMED_TRAMPOLINE = 1 << 9, /* on x86, gdb detects signal trampolines by this name */
    ROLE_RAISES_FAULT = 1 << 10,    /* a runtime injects a call to it at a faulting instruction */
    ROLE_FRAME_HELPER = 1 << 11,    /* it is the prologue or the epilogue of its caller */
    ROLE_UNWINDER = 1 << 12,        /* it ends by switching to the frame of an exception handler */
    ROLE_CONTEXT_SWITCH = 1 << 13,  /* it switches to another stack, or starts on one */
    ROLE_LAZY_RESOLVER = 1 << 14,   /* a PLT jumps to it with extra words on the stack */
    ROLE_SIGNAL_RETURN = 1 << 15,   /* a signal handler returns to it */
    ROLE_IMPRECISE_CFI = 1 << 16,   /* as shipped, its CFI is wrong between calls */
    ROLE_GO_RUNTIME = 1 << 17,      /* if Go built it, it is part of Go's runtime */
    ROLE_ARITHMETIC = 1 << 18,      /* a prebuilt helper that a compiler calls for an operator */
    ROLE_STARTUP = 1 << 19,         /* like ROLE_STUB, but user code may reuse the name */
    ROLE_UNSIZED = 1 << 20,         /* the toolchain links it in, and its assembly has no .size */
    ROLE_PRESERVES_SCRATCH = 1 << 21, /* its compiler knows which scratch registers it preserves */
    ROLE_ABORTS = 1 << 22,            /* abort(), or a C or C++ library function that calls it */
    ROLE_CALLS_MAIN = 1 << 23,        /* _start calls it, or jumps to it */
    ROLE_MARKER = 1 << 24,            /* it has the type of a function, but only marks an address */
    ROLE_FIRST_METHOD = 1 << 25,      /* it marks the start of a native image's methods */
    ROLE_COMPILER_RUNTIME = 1 << 26,  /* a part of libgcc that is compiled from C */
    ROLE_LANDING_PAD_CALLEE = 1 << 27, /* only a landing pad, or another such routine, calls it */
} Role;

/* Whether `symbol` has any of `roles`, a set of Role flags. False if `symbol` is null. */
bool routine_has_role(const char *symbol, unsigned roles);

/* The name of the personality routine at `index` among those that read standard LSDAs; nullptr past
 * the end. A symbol may contain the name as a substring, since rustc mangles its own. */
const char *routine_get_personality(size_t index);

/* Whether `path`, the name of a Go unit or symbol, is in Go's standard library. */
bool package_is_go_standard(const char *path);

/* Whether the section contains only startup code or stubs. */
bool section_has_only_stubs(const char *name);

/* Whether the section indicates a runtime that unwinds with its own tables, as Go's does. */
bool section_implies_own_unwinder(const char *name);

/* Whether the section is the heap of a GraalVM native image, whose offsets resemble addresses. */
bool section_is_image_heap(const char *name);

/* Whether an object with this section is a module of GRUB or Linux, which read no .eh_frame. */
bool section_implies_freestanding_module(const char *name);

/* If `symbol` names non-executed bytes before a function, returns that function's name; else
 * nullptr. */
const char *routine_get_preamble_owner(const char *symbol);

/* Whether `symbol` is named as code split off a function, such as `f.cold`. */
bool routine_is_fragment(const char *symbol);

/* Whether `fragment` is named as code split off `parent`, as `f.cold` is off `f`. */
bool routine_is_fragment_of(const char *fragment, const char *parent);
