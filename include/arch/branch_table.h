/*
 * Reads the table that follows a Thumb tbb or tbh instruction. Each entry is the offset of a target
 * from the start of the table, in halfwords. Entries are data, so they are big-endian in both BE8
 * and BE32. The entry count is not encoded: the table ends at its lowest target, or at the first
 * entry whose target is outside the code or not after that entry.
 */
#pragma once

#include "arch/arch.h"

/* All offsets are relative to the start of the Code. */
typedef struct {
    uint32_t offset, target_offset;
} BranchTableEntry;

typedef struct {
    Cursor cursor;
    uint64_t start_offset, next_offset;
    uint64_t end_offset; /* the lowest target so far, or `code_size` */
    uint64_t code_size;
    uint8_t entry_size;
} BranchTableReader;

/* `entry_size` is 1 for tbb and 2 for tbh. */
BranchTableReader branch_table_open(const Code *code, uint32_t start_offset, uint8_t entry_size);

/* Returns false at the end of the table, leaving `entry` unchanged. */
[[nodiscard]] bool branch_table_read_entry(BranchTableReader *reader, BranchTableEntry *entry);
