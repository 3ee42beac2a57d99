#pragma once

#include "process/target.h"

/* Parses the `notes` of one PT_NOTE segment into `target`. */
void core_read_notes(Target *target, Bytes notes);

/* These parse the contents of one note, which /proc and ptrace give for a running process. */
bool notes_read_registers(const Target *target, Bytes note, const SavedRegisters *saved,
                          Registers *registers);
void notes_read_auxv(Target *target, Bytes vector);
void notes_read_code_mask(Target *target, Bytes masks);
