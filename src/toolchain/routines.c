#include "toolchain/routines.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <pthread.h>
#include <string.h>

typedef struct {
    const char *glob;
    unsigned roles;
} Routine;

static const Routine routines[] = {
    /* crt1.o, crti.o and crtbegin.o */
    {"_start", ROLE_STARTUP},
    {"_init", ROLE_STARTUP},
    {"_fini", ROLE_STARTUP},
    {"frame_dummy", ROLE_STARTUP},
    {"register_tm_clones", ROLE_STARTUP},
    {"deregister_tm_clones", ROLE_STARTUP},
    {"__do_global_[cd]tors_aux", ROLE_STARTUP},
    {"__do_init", ROLE_STARTUP},
    {"__do_fini", ROLE_STARTUP},
    {"call_weak_fn", ROLE_STARTUP},
    {"call_gmon_start", ROLE_STARTUP},
    {"call___do_global_[cd]tors_aux", ROLE_STARTUP},
    {"call_frame_dummy", ROLE_STARTUP},
    {"load_gp", ROLE_STARTUP},
    {"_dl_relocate_static_pie", ROLE_STARTUP},
    {"__wrap_main", ROLE_STARTUP},
    {"_dl_start_user", ROLE_STUB},              /* the rest of the loader's _start */
    {"__stack_split_initialize", ROLE_STARTUP}, /* a constructor in libgcc */

    /* Markers of Go's linker and of GraalVM */
    {"go:textfipsstart", ROLE_MARKER},
    {"go:textfipsend", ROLE_MARKER},
    {"__svm_code_section", ROLE_MARKER | ROLE_FIRST_METHOD},

    /* abort() and its callers */
    {"abort", ROLE_ABORTS},
    {"__GI_abort", ROLE_ABORTS},
    {"__assert_fail*", ROLE_ABORTS},
    {"__GI___assert_fail", ROLE_ABORTS},
    {"__libc_message*", ROLE_ABORTS},
    {"malloc_printerr", ROLE_ABORTS},
    {"__fortify_fail", ROLE_ABORTS},
    {"__chk_fail", ROLE_ABORTS},
    {"__stack_chk_fail", ROLE_ABORTS},
    {"_ZSt9terminatev", ROLE_ABORTS},
    {"__cxa_throw", ROLE_ABORTS},

    /* Go's runtime; its linker appends .abi0 to assembly symbols */
    {"runtime.*", ROLE_GO_RUNTIME},
    {"gogo", ROLE_GO_RUNTIME},
    {"debugCall[0-9]*", ROLE_GO_RUNTIME},
    {"callRet", ROLE_GO_RUNTIME},
    {"_rt0_*", ROLE_GO_RUNTIME},
    {"crosscall2", ROLE_GO_RUNTIME},
    {"setg_gcc", ROLE_GO_RUNTIME},
    {"time.now", ROLE_GO_RUNTIME},
    {"crosscall_amd64", ROLE_STUB}, /* from C to a thread's Go code, where backtraces end */
    {"crosscall1", ROLE_STUB},
    {"runtime.morestack*", ROLE_ENTRY_HOOK},
    {"runtime.gcWriteBarrier*", ROLE_PRESERVES_SCRATCH},
    {"gcWriteBarrier", ROLE_PRESERVES_SCRATCH},
    {"runtime.sigpanic", ROLE_INJECTED_CALL | ROLE_RAISES_FAULT},
    {"runtime.sigpanic.abi0", ROLE_INJECTED_CALL | ROLE_RAISES_FAULT},
    {"runtime.asyncPreempt", ROLE_INJECTED_CALL},
    {"runtime.asyncPreempt.abi0", ROLE_INJECTED_CALL},
    {"__libc_start_main*", ROLE_CALLS_MAIN},
    {"runtime.goexit", ROLE_STACK_ROOT},
    {"runtime.goexit.abi0", ROLE_STACK_ROOT},
    {"runtime.mstart", ROLE_STACK_ROOT},
    {"runtime.mstart.abi0", ROLE_STACK_ROOT},
    {"runtime.mcall", ROLE_STACK_ROOT},
    {"runtime.mcall.abi0", ROLE_STACK_ROOT},
    {"runtime.rt0_go", ROLE_STACK_ROOT},
    {"runtime.rt0_go.abi0", ROLE_STACK_ROOT},

    /* Stubs of GNU ld, lld and mold */
    {"__*_veneer", ROLE_STUB},
    {"__*_from_thumb", ROLE_STUB},
    {"__*_from_arm", ROLE_STUB},
    {"__*Thunk_*", ROLE_STUB},
    {"__CortexA*", ROLE_STUB},
    {"e843419@*", ROLE_STUB},
    {"*.plt_call.*", ROLE_STUB},
    {"*.plt_branch.*", ROLE_STUB},
    {"*.long_branch.*", ROLE_STUB},
    {"__plt_*", ROLE_STUB},
    {"__long_branch_*", ROLE_STUB},
    {"__toc_save_*", ROLE_STUB},
    {"__gep_setup_*", ROLE_STUB},
    {"__glink*", ROLE_STUB},
    {"*$plt", ROLE_STUB},
    {"*$pltgot", ROLE_STUB},
    {"*$thunk*", ROLE_STUB},

    /* The C library */
    {"__tls_get_addr*", ROLE_ENTRY_HOOK | ROLE_GENERATED_CALLEE},
    {"__stack_chk_fail*", ROLE_GENERATED_CALLEE},
    {"___tls_get_addr*", ROLE_GENERATED_CALLEE},
    {"abort", ROLE_NORETURN},
    {"exit", ROLE_NORETURN},
    {"_exit", ROLE_NORETURN},
    {"_Exit", ROLE_NORETURN},
    {"quick_exit", ROLE_NORETURN},
    {"longjmp", ROLE_NORETURN},
    {"_longjmp", ROLE_NORETURN},
    {"siglongjmp", ROLE_NORETURN},
    {"__longjmp_chk", ROLE_NORETURN},
    {"pthread_exit", ROLE_NORETURN},
    {"thrd_exit", ROLE_NORETURN},
    {"errx", ROLE_NORETURN},
    {"verr", ROLE_NORETURN},
    {"verrx", ROLE_NORETURN},
    {"__assert", ROLE_NORETURN},
    {"__assert_fail", ROLE_NORETURN},
    {"__assert_perror_fail", ROLE_NORETURN},
    {"__stack_chk_fail", ROLE_NORETURN},
    {"__stack_chk_fail_local", ROLE_NORETURN},
    {"__chk_fail", ROLE_NORETURN},
    {"__fortify_fail", ROLE_NORETURN},
    {"__pthread_unwind_next", ROLE_NORETURN},
    {"__start_context", ROLE_CONTEXT_START | ROLE_CONTEXT_SWITCH},
    {"__startcontext", ROLE_CONTEXT_START | ROLE_CONTEXT_SWITCH},
    {"__longjmp", ROLE_CONTEXT_SWITCH},
    {"__longjmp_cancel", ROLE_CONTEXT_SWITCH},
    {"____longjmp_chk", ROLE_CONTEXT_SWITCH},
    {"setcontext", ROLE_CONTEXT_SWITCH},
    {"__setcontext", ROLE_CONTEXT_SWITCH},
    {"swapcontext", ROLE_CONTEXT_SWITCH},
    {"__swapcontext", ROLE_CONTEXT_SWITCH},
    {"__push___start_context", ROLE_CONTEXT_SWITCH},
    {"_dl_runtime_resolve*", ROLE_LAZY_RESOLVER},
    {"_dl_runtime_profile*", ROLE_LAZY_RESOLVER},
    {"__restore_rt", ROLE_SIGNAL_RETURN | ROLE_NAMED_TRAMPOLINE},
    {"__restore", ROLE_SIGNAL_RETURN | ROLE_NAMED_TRAMPOLINE},
    {"*sigaction*", ROLE_NAMED_TRAMPOLINE},
    {"__default_sa_restorer", ROLE_SIGNAL_RETURN},
    {"__default_rt_sa_restorer", ROLE_SIGNAL_RETURN},
    {"__mpn_addmul_1", ROLE_IMPRECISE_CFI},
    {"__mpn_submul_1", ROLE_IMPRECISE_CFI},
    {"_dl_runtime_profile", ROLE_IMPRECISE_CFI},

    /* Exceptions */
    {"_Unwind_RaiseException", ROLE_UNWINDER},
    {"_Unwind_ForcedUnwind", ROLE_UNWINDER},
    {"_Unwind_Resume", ROLE_UNWINDER},
    {"_Unwind_Resume_or_Rethrow", ROLE_UNWINDER},
    {"_Unwind_Resume*", ROLE_GENERATED_CALLEE},
    {"__clang_call_terminate*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"_ZSt9terminatev*", ROLE_GENERATED_CALLEE},
    {"__cxa_end_cleanup*", ROLE_GENERATED_CALLEE},
    {"__cxa_call_unexpected*", ROLE_GENERATED_CALLEE},
    {"__cxa_guard_abort*", ROLE_GENERATED_CALLEE},
    {"__cxa_end_catch*", ROLE_GENERATED_CALLEE},
    {"__cxa_begin_catch*", ROLE_GENERATED_CALLEE},
    {"_Unwind_Resume", ROLE_LANDING_PAD_CALLEE},
    {"__clang_call_terminate", ROLE_LANDING_PAD_CALLEE},
    {"__cxa_begin_catch", ROLE_LANDING_PAD_CALLEE},
    {"__cxa_call_terminate", ROLE_LANDING_PAD_CALLEE},
    {"__cxa_call_unexpected", ROLE_LANDING_PAD_CALLEE},
    {"__cxa_throw", ROLE_NORETURN},
    {"__cxa_rethrow", ROLE_NORETURN},
    {"_Unwind_Resume", ROLE_NORETURN},
    {"_ZSt9terminatev", ROLE_NORETURN},
    {"__cxa_bad_cast", ROLE_NORETURN},
    {"__cxa_bad_typeid", ROLE_NORETURN},
    {"__cxa_call_terminate", ROLE_NORETURN},
    {"__cxa_call_unexpected", ROLE_NORETURN},
    {"__cxa_end_cleanup", ROLE_NORETURN},
    {"__cxa_throw_bad_array_new_length", ROLE_NORETURN},
    {"_ZSt[0-9][0-9]__throw_*", ROLE_NORETURN},
    {"_ZSt17rethrow_exception*", ROLE_NORETURN},
    {"_ZSt21__glibcxx_assert_fail*", ROLE_NORETURN},
    {"_gfortran_runtime_error", ROLE_NORETURN},
    {"_gfortran_runtime_error_at", ROLE_NORETURN},
    {"_gfortran_os_error_at", ROLE_NORETURN},
    {"__gnat_rcheck_*", ROLE_NORETURN},

    /* C++ initialisers, destructors and thunks */
    {"__cxa_atexit*", ROLE_GENERATED_CALLEE},
    {"__cxa_thread_atexit*", ROLE_GENERATED_CALLEE},
    {"__cxx_global_var_init*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"__tls_init*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"_ZTH*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"_ZTW*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"_GLOBAL__sub_I_*", ROLE_GENERATED_CALLER},
    {"_GLOBAL__sub_D_*", ROLE_GENERATED_CALLER},
    {"_GLOBAL__I_*", ROLE_GENERATED_CALLER},
    {"_GLOBAL__D_*", ROLE_GENERATED_CALLER},
    {"__cxx_global_array_dtor*", ROLE_GENERATED_CALLER},
    {"_ZTh*", ROLE_GENERATED_CALLER},
    {"_ZTv*", ROLE_GENERATED_CALLER},
    {"_ZTc*", ROLE_GENERATED_CALLER},

    /* Sanitizers, coverage and profiling */
    {"mcount*", ROLE_ENTRY_HOOK},
    {"_mcount*", ROLE_ENTRY_HOOK},
    {"__gnu_mcount_nc*", ROLE_ENTRY_HOOK},
    {"__fentry__*", ROLE_ENTRY_HOOK},
    {"__cyg_profile_func_enter*", ROLE_ENTRY_HOOK},
    {"__xray_*", ROLE_ENTRY_HOOK},
    {"__sanitizer_cov_*", ROLE_ENTRY_HOOK},
    {"__tsan_func_entry*", ROLE_ENTRY_HOOK},
    {"__asan_stack_malloc*", ROLE_ENTRY_HOOK},
    {"__hwasan_*", ROLE_ENTRY_HOOK},
    {"__safestack_*", ROLE_ENTRY_HOOK},
    {"__asan_*", ROLE_GENERATED_CALLEE},
    {"__ubsan_*", ROLE_GENERATED_CALLEE},
    {"__tsan_*", ROLE_GENERATED_CALLEE},
    {"__msan_*", ROLE_GENERATED_CALLEE},
    {"__llvm_gcov_*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"llvm_gcda_*", ROLE_GENERATED_CALLEE},
    {"llvm_gcov_*", ROLE_GENERATED_CALLEE},
    {"__llvm_profile_*", ROLE_GENERATED_CALLEE},
    {"__cyg_profile_func_exit*", ROLE_GENERATED_CALLEE},
    {"asan.module_*", ROLE_GENERATED_CALLER},

    /* Assembly of compilers and their runtimes */
    {"__restore_rt", ROLE_UNSIZED},
    {"__restore", ROLE_UNSIZED},
    {"__start", ROLE_UNSIZED},
    {"_dl_start_user", ROLE_UNSIZED},
    {"__tls_get_offset", ROLE_UNSIZED},
    {"__x86.get_pc_thunk.*", ROLE_UNSIZED},
    {"__aeabi_*", ROLE_UNSIZED},
    {"__gnu_Unwind_*", ROLE_UNSIZED},
    {"__cxa_end_cleanup", ROLE_UNSIZED},
    {"__x86_return_thunk", ROLE_UNSIZED},
    {"__x86_indirect_thunk*", ROLE_UNSIZED},
    {"__asan_check_*", ROLE_UNSIZED},

    /* Stack probes and split stacks */
    {"__chkstk*", ROLE_ENTRY_HOOK},
    {"___chkstk*", ROLE_ENTRY_HOOK},
    {"__probestack*", ROLE_ENTRY_HOOK},
    {"__rust_probestack*", ROLE_ENTRY_HOOK},
    {"__morestack*", ROLE_ENTRY_HOOK},
    {"__morestack", ROLE_SPLIT_STACK},
    {"__morestack_non_split", ROLE_SPLIT_STACK},
    {"__morestack_large_model", ROLE_SPLIT_STACK},

    /* Helpers that compilers provide */
    {"__x86.get_pc_thunk.*", ROLE_STUB},
    {"__i686.get_pc_thunk.*", ROLE_STUB},
    {"_save[gfv]*r[0-9_]*", ROLE_STUB},
    {"_rest[gfv]*r[0-9_]*", ROLE_STUB},
    {"__morestack_*_guard", ROLE_STUB},
    {"__llvm_retpoline_*", ROLE_STUB},
    {"__llvm_lvi_thunk_*", ROLE_STUB},
    {"__x86.get_pc_thunk*", ROLE_ENTRY_HOOK},
    {"__i686.get_pc_thunk*", ROLE_ENTRY_HOOK},
    {"__riscv_save_*", ROLE_ENTRY_HOOK | ROLE_FRAME_HELPER},
    {"_savegpr*", ROLE_ENTRY_HOOK},
    {"_savefpr*", ROLE_ENTRY_HOOK},
    {"_savevr*", ROLE_ENTRY_HOOK},
    {"__arm_sme_*", ROLE_ENTRY_HOOK},
    {"__arm_get_current_vg*", ROLE_ENTRY_HOOK},
    {"OUTLINED_FUNCTION_PROLOG*", ROLE_ENTRY_HOOK},
    {"OUTLINED_FUNCTION_*", ROLE_GENERATED_CALLEE | ROLE_GENERATED_CALLER},
    {"__riscv_restore_*", ROLE_GENERATED_CALLEE | ROLE_FRAME_HELPER},
    {"_restgpr*", ROLE_GENERATED_CALLEE},

    /* The arithmetic of libgcc and compiler-rt, named after machine modes, as in __divdi3 */
    {"__[a-z]*[sdtxhbk][ifc][234]", ROLE_ARITHMETIC},
    {"__fix*[sdtxhk]f[sdt]i", ROLE_ARITHMETIC},
    {"__float*[sdt]i[sdtxhbk]f", ROLE_ARITHMETIC},
    {"__aeabi_*", ROLE_ARITHMETIC},
    {"__bid*", ROLE_ARITHMETIC},
    {"__[a-z]*bitint*", ROLE_ARITHMETIC},

    /* The rest of libgcc: its unwinder, processor detection and emulated TLS */
    {"_Unwind_*", ROLE_COMPILER_RUNTIME},
    {"uw_*", ROLE_COMPILER_RUNTIME},
    {"execute_cfa_program*", ROLE_COMPILER_RUNTIME},
    {"execute_stack_op*", ROLE_COMPILER_RUNTIME},
    {"add_fdes*", ROLE_COMPILER_RUNTIME},
    {"classify_object_over_fdes*", ROLE_COMPILER_RUNTIME},
    {"linear_search_fdes*", ROLE_COMPILER_RUNTIME},
    {"search_object", ROLE_COMPILER_RUNTIME},
    {"fde_*_encoding_*", ROLE_COMPILER_RUNTIME},
    {"fde_radixsort", ROLE_COMPILER_RUNTIME},
    {"frame_downheap", ROLE_COMPILER_RUNTIME},
    {"get_cie_encoding", ROLE_COMPILER_RUNTIME},
    {"version_lock_*", ROLE_COMPILER_RUNTIME},
    {"__register_frame*", ROLE_COMPILER_RUNTIME},
    {"__deregister_frame*", ROLE_COMPILER_RUNTIME},
    {"__frame_state_for", ROLE_COMPILER_RUNTIME},
    {"__gcc_personality_v0", ROLE_COMPILER_RUNTIME},
    {"__cpu_indicator_init*", ROLE_COMPILER_RUNTIME},
    {"__libc_csu_init", ROLE_COMPILER_RUNTIME}, /* of glibc before 2.34, linked in like libgcc */
    {"__emutls_*", ROLE_COMPILER_RUNTIME},
    {"__gcov_*", ROLE_COMPILER_RUNTIME},
};

static const char *const personalities[] = {
    "__gxx_personality_v0",  "__gcc_personality_v0", "rust_eh_personality",
    "__gnat_personality_v0", "__gdc_personality_v0", "_d_eh_personality",
};

/* The top-level directories of Go's source tree that contain assembly. */
static const char *const go_standard_roots[] = {
    "cmd",     "crypto",  "hash", "internal", "math", "os",
    "reflect", "runtime", "sync", "syscall",  "time", "vendor",
};

static const char *const stub_sections[] = {
    ".init", ".fini", ".plt", ".plt.got", ".plt.sec", ".iplt", ".glink", ".MIPS.stubs",
};

/* KCFI and Linux put a type's hash and patchable padding before a function. */
static const char *const preamble_prefixes[] = {"__cfi_", "__pfx_"};

/* From gcc's and clang's hot and cold splitting, and from basic-block sections. */
static const char *const fragment_suffixes[] = {".cold", ".__part."};

/* fnmatch is slow, and a glob's literal prefix or its first '$' or '.' rejects nearly all names. */
static bool matches_glob(const char *glob, const char *symbol)
{
    if (glob[0] == '*')
        return strchr(symbol, glob[1]) && fnmatch(glob, symbol, 0) == 0;
    while (*glob && *glob == *symbol && *glob != '*' && *glob != '[')
        glob++, symbol++;
    return *glob == '*' || *glob == '[' ? fnmatch(glob, symbol, 0) == 0 : *glob == *symbol;
}

constexpr size_t PREFIX_BYTES = 4;
constexpr size_t PREFIX_BUCKETS = 1024;

/* Indexed by a hash of a name's prefix: the roles of the routines that may match the name. */
static unsigned roles_by_prefix[PREFIX_BUCKETS], roles_of_any_prefix;

static size_t get_prefix_bucket(const char *name)
{
    size_t hash = 0;
    for (size_t i = 0; i < PREFIX_BYTES && name[i]; i++)
        hash = hash * 37 + (unsigned char)name[i];
    return hash % PREFIX_BUCKETS;
}

static void index_routines(void)
{
    for (const Routine *routine = routines; routine < routines + COUNT_OF(routines); routine++) {
        const size_t literal_length = strcspn(routine->glob, "*[");
        if (literal_length < PREFIX_BYTES && routine->glob[literal_length])
            roles_of_any_prefix |= routine->roles;
        else
            roles_by_prefix[get_prefix_bucket(routine->glob)] |= routine->roles;
    }
}

bool routine_has_role(const char *symbol, unsigned roles)
{
    static pthread_once_t is_indexed = PTHREAD_ONCE_INIT;
    if (!symbol)
        return false;
    pthread_once(&is_indexed, index_routines);
    roles &= roles_by_prefix[get_prefix_bucket(symbol)] | roles_of_any_prefix;
    for (size_t i = 0; roles && i < COUNT_OF(routines); i++) {
        if (routines[i].roles & roles && matches_glob(routines[i].glob, symbol))
            return true;
    }
    return false;
}

const char *routine_get_personality(size_t index)
{
    return index < COUNT_OF(personalities) ? personalities[index] : nullptr;
}

bool package_is_go_standard(const char *path)
{
    for (size_t i = 0; path && i < COUNT_OF(go_standard_roots); i++) {
        const size_t length = strlen(go_standard_roots[i]);
        if (strncmp(path, go_standard_roots[i], length) == 0 &&
            (!path[length] || path[length] == '/' || (path[length] == '.' && !strchr(path, '/'))))
            return true;
    }
    return false;
}

bool section_has_only_stubs(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(stub_sections); i++) {
        if (strcmp(name, stub_sections[i]) == 0)
            return true;
    }
    return false;
}

bool section_implies_own_unwinder(const char *name)
{
    return strcmp(name, ".gopclntab") == 0 || strcmp(name, ".data.rel.ro.gopclntab") == 0 ||
           strcmp(name, ".go.buildinfo") == 0;
}

bool section_is_image_heap(const char *name)
{
    return strcmp(name, ".svm_heap") == 0;
}

bool section_implies_freestanding_module(const char *name)
{
    return strcmp(name, ".module_license") == 0 || strcmp(name, ".gnu.linkonce.this_module") == 0;
}

const char *routine_get_preamble_owner(const char *symbol)
{
    for (size_t i = 0; i < COUNT_OF(preamble_prefixes); i++) {
        const size_t length = strlen(preamble_prefixes[i]);
        if (strncmp(symbol, preamble_prefixes[i], length) == 0)
            return symbol + length;
    }
    return nullptr;
}

bool routine_is_fragment(const char *symbol)
{
    for (size_t i = 0; i < COUNT_OF(fragment_suffixes); i++) {
        if (strstr(symbol, fragment_suffixes[i]))
            return true;
    }
    return false;
}

bool routine_is_fragment_of(const char *fragment, const char *parent)
{
    /* `f.isra.0.cold` is a fragment of `f.isra.0`, and `f.__part.2` may be entered from
     * `f.__part.1`. */
    const size_t stem_length = strcspn(parent, ".");
    return strncmp(parent, fragment, stem_length) == 0 && fragment[stem_length] == '.' &&
           routine_is_fragment(fragment + stem_length);
}
