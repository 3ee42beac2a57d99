/*
 * libiberty's demanglers have no resource limits, and back references let a short name cause
 * exponential work, some of it without output. So they run with a bounded output buffer, a watchdog
 * timer, and a stack sized for the name.
 */
#include "base/demangle.h"

#include "base/memory.h"
#include "watchdog.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#define ELLIPSIS "..."

constexpr size_t MAX_NAME_LENGTH = 64 * 1024; /* mangled or demangled */
/* Above it, libiberty may reject a valid name for its recursion depth. */
constexpr size_t MAX_RELIABLE_LENGTH = 1024;
constexpr int MAX_TICKS = 3; /* the longest real symbol needs less than one */
constexpr size_t STACK_PER_BYTE = 1024;
constexpr size_t AVAILABLE_STACK_SIZE = 512 * 1024;
constexpr size_t MAX_STACK_SIZE = 256 * 1024 * 1024;

typedef enum {
    SCHEME_ITANIUM, /* C++, and Rust's older scheme */
    SCHEME_RUST,
    SCHEME_D,
} ManglingScheme;

typedef struct {
    ManglingScheme scheme;
    char *mangled; /* a copy, which abort_demangling may zero */
    size_t mangled_length;
    char *text; /* capacity MAX_NAME_LENGTH */
    size_t length;
    bool is_valid;
    atomic_bool is_truncated;
    sigjmp_buf jump_buffer;
} DemangleJob;

/*
 * The Rust and D demanglers allocate, so siglongjmp could leak or leave malloc's lock held. Zeroing
 * the mangled name makes them return instead.
 */
static void abort_demangling(DemangleJob *job)
{
    job->is_truncated = true;
    if (job->scheme == SCHEME_ITANIUM)
        siglongjmp(job->jump_buffer, 1);
    memset(job->mangled, 0, job->mangled_length);
}

static void on_tick(void *context, unsigned ticks)
{
    DemangleJob *job = context;
    /* The Rust demangler loops over a binder's lifetimes without reading the name again. */
    if (ticks > MAX_TICKS && job->scheme == SCHEME_RUST)
        siglongjmp(job->jump_buffer, 1);
    if (ticks >= MAX_TICKS)
        abort_demangling(job);
}

static void append_text(DemangleJob *job, const char *chunk, size_t size)
{
    const size_t capacity = MAX_NAME_LENGTH - job->length,
                 copy_size = size < capacity ? size : capacity;
    memcpy(job->text + job->length, chunk, copy_size);
    job->length += copy_size;
    if (copy_size < size)
        job->is_truncated = true;
}

static void on_output(const char *chunk, size_t size, void *context)
{
    DemangleJob *job = context;
    if (job->is_truncated)
        return;
    append_text(job, chunk, size);
    if (job->is_truncated)
        abort_demangling(job);
}

static bool call_libiberty(DemangleJob *job)
{
    if (job->scheme == SCHEME_D) {
        AUTO_FREE char *demangled = dlang_demangle(job->mangled, 0);
        if (demangled && !job->is_truncated)
            append_text(job, demangled, strlen(demangled));
        return demangled != nullptr;
    }
    /* Rust's older scheme is valid C++ mangling too, so it is tried first. */
    if (rust_demangle_callback(job->mangled, 0, on_output, job))
        return true;
    if (job->scheme == SCHEME_RUST)
        return false;
    job->length = 0;
    return cplus_demangle_v3_callback(job->mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      on_output, job);
}

static void *run_with_watchdog(void *context)
{
    DemangleJob *job = context;
    if (sigsetjmp(job->jump_buffer, false) == 0) {
        watchdog_start(on_tick, job);
        job->is_valid = call_libiberty(job);
    }
    watchdog_stop();
    return nullptr;
}

/*
 * Each byte may add a level of recursion. The C++ demangler also allocates 16 bytes of stack for
 * each pair of a template (I) and a reference (R, O), both of which may be counted twice.
 */
static uint64_t estimate_stack_size(const DemangleJob *job)
{
    uint64_t template_count = 0, reference_count = 0;
    for (const char *c = job->mangled; *c; c++) {
        template_count += *c == 'I';
        reference_count += *c == 'R' || *c == 'O';
    }
    return (uint64_t)job->mangled_length * STACK_PER_BYTE +
           template_count * reference_count * 4 * 16;
}

/* Returns false if a stack of `size` bytes is not available. */
static bool run_with_stack(DemangleJob *job, uint64_t size)
{
    if (size <= AVAILABLE_STACK_SIZE) {
        run_with_watchdog(job);
        return true;
    }
    if (size > MAX_STACK_SIZE)
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)size + AVAILABLE_STACK_SIZE);
    pthread_t thread;
    const bool has_started = pthread_create(&thread, &attributes, run_with_watchdog, job) == 0;
    pthread_attr_destroy(&attributes);
    if (has_started)
        pthread_join(thread, nullptr);
    return has_started;
}

/* Fallback when libiberty fails: appends the length-prefixed identifiers at the start of `symbol`.
 */
static void append_leading_names(DemangleJob *job, const char *symbol)
{
    const char *separator = job->scheme == SCHEME_D ? "." : "::";
    const char *position = symbol + strlen("_Z");
    if (job->scheme == SCHEME_RUST) {
        for (position += strspn(position, "I"); position[0] == 'N' && position[1];)
            position += 2 + strspn(position + 2, "I");
        if (*position++ != 'C')
            return;
        if (*position == 's' && strchr(position, '_'))
            position = strchr(position, '_') + 1;
    } else if (job->scheme == SCHEME_ITANIUM) {
        position += strspn(position, "ZNrVKROL");
        if (strncmp(position, "St", 2) == 0) {
            append_text(job, "std", strlen("std"));
            position += 2;
        }
    }
    while (isdigit((unsigned char)*position)) {
        char *name;
        const size_t length = strtoul(position, &name, 10);
        if (length == 0 || strnlen(name, length) < length)
            return;
        if (job->length > 0)
            append_text(job, separator, strlen(separator));
        append_text(job, name, length);
        position = name + length;
    }
    /* What follows may be a constructor or an operator of the last name. */
    if (job->length > 0 && job->scheme == SCHEME_ITANIUM && *position &&
        !strchr("IEB", *position) && symbol[2] == 'N')
        append_text(job, separator, strlen(separator));
}

char *demangle_symbol(const char *symbol)
{
    if (symbol[0] != '_' || !symbol[1] || !strchr("ZRDG", symbol[1])) /* G as in _GLOBAL__I_ */
        return mem_strdup(symbol);
    const size_t length = strcspn(symbol, "@");
    AUTO_FREE char *mangled = mem_printf("%.*s", (int)length, symbol);
    AUTO_FREE char *text = mem_resize(nullptr, MAX_NAME_LENGTH, 1);
    DemangleJob job = {.scheme = symbol[1] == 'R'   ? SCHEME_RUST
                                 : symbol[1] == 'D' ? SCHEME_D
                                                    : SCHEME_ITANIUM,
                       .mangled = mangled,
                       .mangled_length = length,
                       .text = text};
    const bool has_run =
        length <= MAX_NAME_LENGTH && run_with_stack(&job, estimate_stack_size(&job));
    if (!job.is_truncated && job.is_valid)
        return mem_printf("%.*s%s", (int)job.length, text, symbol + length);
    if (!job.is_truncated && has_run && length <= MAX_RELIABLE_LENGTH)
        return mem_strdup(symbol);

    /* The output at a timeout is nondeterministic, so it is used only if it filled the buffer. */
    if (job.length < MAX_NAME_LENGTH) {
        job.length = 0;
        append_leading_names(&job, symbol);
    }
    return job.length ? mem_printf("%.*s" ELLIPSIS, (int)job.length, text) : mem_strdup(symbol);
}

void truncate_name(char *name, size_t max_length)
{
    if (strnlen(name, max_length + 1) <= max_length)
        return;
    size_t end = max_length - strlen(ELLIPSIS);
    while (end > 0 && (name[end] & 0xc0) == 0x80) /* a UTF-8 continuation byte */
        end--;
    memcpy(name + end, ELLIPSIS, sizeof ELLIPSIS);
}
