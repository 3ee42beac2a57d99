/* Code that a process generated, and described in ELF files in its memory. */
#pragma once

#include "process/modules.h"

/* Adds the objects that were registered through GDB's JIT interface. */
void jit_find_objects(Modules *modules);

/* Converts an ET_REL object that has run-time addresses and no relocations to ET_EXEC, in place. */
void jit_prepare_object(uint8_t *data, size_t size);
