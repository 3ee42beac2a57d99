/*
 * A finding's identity across rebuilds: its rule, its file name, and its symbol or unit, each
 * normalised to remove the parts that a rebuild changes. Baselines store these names, so a change
 * to the normalisation needs a new baseline version.
 */
#pragma once

#include "gate/result.h"

/* The caller frees the results. */
[[nodiscard]] char *normalize_file_name(const char *path, MemberOffsets offsets);
[[nodiscard]] char *normalize_symbol(const char *symbol);
[[nodiscard]] char *normalize_unit_name(const char *unit);
/* Takes ownership of `name`, and returns a string that round-trips through JSON. */
[[nodiscard]] char *escape_unprintable(char *name);

uint64_t identity_compute(const char *rule, const char *file_name, const char *subject);
uint64_t identity_hash_string(uint64_t hash, const char *text);
/* Distinguishes findings with the same identity. For `occurrence` 0 it returns `identity`. */
uint64_t identity_to_fingerprint(uint64_t identity, uint64_t occurrence);

/* Sets `name` and `baseline_name` from the path of `file`, whose members are at `offsets`. */
void assign_file_name(CheckedFile *file, MemberOffsets offsets);
/* Sets the subject and the identity of each entry. */
void assign_entry_identities(CheckedFile *file);
/* Sets the callees, which only baselines need. */
void assign_entry_callees(CheckedFile *file);
/* A baseline stores a callee once per call, so a long `name` is truncated in place. */
void truncate_callee_name(char *name);

/* Sets the fingerprint of each entry, once all have their identities. */
void report_assign_fingerprints(Report *report);

/* Truncates "lib.a(x.o)" to "lib.a" and returns "x.o", which it also removes from `offsets`.
 * Returns nullptr if `path` has no member. */
char *path_split_member(char *path, MemberOffsets *offsets);
