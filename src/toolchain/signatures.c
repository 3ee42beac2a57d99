#include "toolchain/signatures.h"

#include <string.h>

constexpr size_t MAX_ROUTINE_SIZE = 512;

/* The limit of a split stack is at %fs:0x70. Compiled code only compares it with rsp or r11. */
bool code_is_split_stack_routine(Bytes function)
{
    static const uint8_t patterns[][9] = {
        {0x64, 0x48, 0x89, 0x04, 0x25, 0x70, 0, 0, 0}, /* mov %rax,%fs:0x70 */
        {0x64, 0x48, 0x3b, 0x04, 0x25, 0x70, 0, 0, 0}, /* cmp %fs:0x70,%rax */
    };
    if (function.size == 0 || function.size > MAX_ROUTINE_SIZE)
        return false;
    return memmem(function.data, function.size, patterns[0], sizeof patterns[0]) ||
           memmem(function.data, function.size, patterns[1], sizeof patterns[1]);
}
