#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void mem_exit_out_of_memory(void)
{
    fputs("dwlint: out of memory\n", stderr);
    _exit(2);
}

static void *check_allocation(void *memory)
{
    if (!memory)
        mem_exit_out_of_memory();
    return memory;
}

/* Covers whole pages, so that the mapping is not split and realloc can still mremap it. */
static void advise_pages(void *memory, size_t size, int advice)
{
    const size_t page_offset = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)memory - page_offset, size + page_offset, advice);
}

/* Huge pages save a page fault for every 4 KiB. */
static void *request_huge_pages(void *memory, size_t size)
{
    constexpr size_t HUGE_PAGE_SIZE = 2 << 20;
    if (size >= HUGE_PAGE_SIZE)
        advise_pages(memory, malloc_usable_size(memory), MADV_HUGEPAGE);
    return memory;
}

/*
 * Allocating two blocks grows the heap, and their MADV_HUGEPAGE persists after they are freed. The
 * thresholds prevent mmap and trimming; glibc's dynamic thresholds reach the same values once such
 * blocks are freed.
 */
void mem_enable_huge_pages(void)
{
    constexpr size_t BLOCK_SIZE = 28 << 20;
    static thread_local bool is_enabled;
    if (is_enabled)
        return;
    is_enabled = true;
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    AUTO_FREE void *first = malloc(BLOCK_SIZE);
    AUTO_FREE void *second = malloc(BLOCK_SIZE);
    request_huge_pages(first, first ? BLOCK_SIZE : 0);
    request_huge_pages(second, second ? BLOCK_SIZE : 0);
}

void mem_prefault_pages(void *memory, size_t size)
{
    advise_pages(memory, size, MADV_POPULATE_WRITE);
}

void *mem_alloc(size_t count, size_t size)
{
    return check_allocation(calloc(count ? count : 1, size));
}

void *mem_resize(void *memory, size_t count, size_t size)
{
    return request_huge_pages(check_allocation(reallocarray(memory, count ? count : 1, size)),
                              count * size);
}

void *mem_alloc_prefaulted(size_t count, size_t size)
{
    void *memory = mem_resize(nullptr, count, size);
    if (count * size >= 128 << 10)
        mem_prefault_pages(memory, count * size);
    return memory;
}

char *mem_strdup(const char *text)
{
    return check_allocation(strdup(text));
}

char *mem_vprintf(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        mem_exit_out_of_memory();
    return text;
}

char *mem_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = mem_vprintf(format, args);
    va_end(args);
    return text;
}
