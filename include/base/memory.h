/* Allocation that never returns null: on failure the program prints a message and exits with
 * status 2. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define PRINTF(format_index, first_argument) [[gnu::format(printf, format_index, first_argument)]]
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Frees a pointer when it goes out of scope. */
#define AUTO_FREE [[gnu::cleanup(mem_free_indirect)]]

[[noreturn]] void mem_exit_out_of_memory(void);

/* The memory is zeroed. */
[[nodiscard, gnu::returns_nonnull]] void *mem_alloc(size_t count, size_t size);
[[nodiscard, gnu::returns_nonnull]] void *mem_resize(void *memory, size_t count, size_t size);
/* Not zeroed. For memory that is about to be overwritten: one system call prefaults its pages. */
[[nodiscard, gnu::returns_nonnull]] void *mem_alloc_prefaulted(size_t count, size_t size);
[[nodiscard, gnu::returns_nonnull]] char *mem_strdup(const char *text);
[[nodiscard, gnu::returns_nonnull]] PRINTF(1, 2) char *mem_printf(const char *format, ...);
[[nodiscard, gnu::returns_nonnull]] PRINTF(1, 0) char *mem_vprintf(const char *format,
                                                                   va_list args);

/* Prefaults the pages of `memory`. Another thread may write to them concurrently. */
void mem_prefault_pages(void *memory, size_t size);
/* Enables transparent huge pages for the calling thread's heap, which is faster from a few
 * megabytes on. Also raises malloc's trim and mmap thresholds for all threads. */
void mem_enable_huge_pages(void);

static inline void mem_free_indirect(void *pointer)
{
    free(*(void **)pointer);
}
