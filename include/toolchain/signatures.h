/* Identifies runtime routines by their code bytes, for stripped files. */
#pragma once

#include "base/cursor.h"

/* Whether the function is libgcc's __morestack for x86-64, its other entry or its constructor. */
bool code_is_split_stack_routine(Bytes function);
