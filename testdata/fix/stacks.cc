// Prints the stack at each access to `sink` in frames.cc, and in callbacks of stb_sprintf and of the C library.
// An address is printed as an offset in its module, so that the output does not depend on the load addresses.
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

#define STB_SPRINTF_IMPLEMENTATION
#define STB_SPRINTF_NOFLOAT
#include "stb_sprintf.h"

// This turns the definition of `sink` into the declaration of print_stack.
#define sink (*print_stack())
#define main run_frames
#pragma GCC diagnostic ignored "-Wreturn-type"
#include "../code/frames.cc"
#undef main

static _Unwind_Reason_Code print_frame(_Unwind_Context *context, void *remaining_count)
{
    size_t address = _Unwind_GetIP(context);
    // libgcc visits a frame at 0 after an FDE that marks the outermost frame, but not if _start has no FDE.
    if (address == 0)
        return _URC_END_OF_STACK;
    dl_find_object object;
    printf("%zx ", _dl_find_object((void *)address, &object) == 0 ? address - object.dlfo_link_map->l_addr : address);
    return --*(int *)remaining_count ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// On ppc64, backtrace() follows the back chain and does not read the tables.
[[gnu::noinline]] volatile long *print_stack()
{
    static long value;
    int remaining_count = 64;
    _Unwind_Backtrace(print_frame, &remaining_count);
    printf("= %ld\n", value);
    return &value;
}

static char *flush_text(const char *text, void *, int)
{
    sink += *text;
    return (char *)text;
}

static void format_text(const char *format, ...)
{
    char buffer[STB_SPRINTF_MIN];
    va_list arguments;
    va_start(arguments, format);
    stbsp_vsprintfcb(flush_text, nullptr, buffer, format, arguments);
    va_end(arguments);
}

static int compare_numbers(const void *a, const void *b)
{
    sink += 1;
    return *(const int *)a - *(const int *)b;
}

// With an argument, the program also throws and catches exceptions.
int main(int argument_count, char **)
{
    int numbers[] = {5, 3, 9, 1};
    qsort(numbers, 4, sizeof *numbers, compare_numbers);
    format_text("%600d %s", numbers[0], "text");
    for (int i = 0; i < 13; i++)
        sink = t_switch(i, sizes[0]) & 7;
    sink = t_shrink_wrapped(sizes[0]) & 7;
    sink = (long)t_many_registers(sizes[0], 0.5) & 7;
    t_realigned(sizes[1]);
    t_alloca(sizes[0]);
    t_variable_array(sizes[0]);
    if (argument_count > 1)
        sink = t_catch(0) + t_catch(1);
    print_stack();
    return 0;
}
