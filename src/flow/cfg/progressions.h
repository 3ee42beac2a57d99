/* Arithmetic on strided sets of numbers, the abstract values of a jump's operand. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The evidence for the `count` of a Progression, from the strongest to the weakest. */
typedef enum : uint8_t {
    INDEX_BOUND_CONSTANT,
    INDEX_BOUND_COMPARISON,
    INDEX_BOUND_MASK, /* a table may be shorter, if some indexes cannot occur */
    INDEX_BOUND_NONE, /* at most the width of the index; `start` assumes that it is not negative */
} BoundKind;

/* What is known of the paths on which a base address was not found. */
typedef enum : uint8_t {
    PATHS_COMPLETE,
    PATHS_EXTERNAL,    /* some begin in other code, such as a landing pad */
    PATHS_CONFLICTING, /* some have another value, as after a call that never returns */
} PathCoverage;

/*
 * The numbers `start` + i * `stride` for i < `count`. If `entry_size` is not 0, they are the
 * addresses of table entries, and the values are `addend` + entry * `scale`.
 */
typedef struct {
    uint64_t start, stride, count;
    uint64_t scale, addend;
    uint32_t min_index; /* a comparison excludes each lower i */
    BoundKind bound;
    PathCoverage coverage;
    uint8_t entry_size;
    bool is_address;         /* false for an index or an unknown value */
    bool is_signed;          /* of the entries */
    bool is_relative;        /* `addend` is an address */
    bool is_truncated;       /* the values are reduced to 32 bits */
    bool adds_entry_address; /* each entry is relative to its own address */
} Progression;

constexpr int MAX_PROGRESSIONS = 16;

/* A union. Either all items are addresses, or there is only one. */
typedef struct {
    size_t count;
    Progression items[MAX_PROGRESSIONS];
} ValueSet;

constexpr uint64_t MAX_PROGRESSION_LENGTH = 1 << 20;
constexpr Progression UNKNOWN_PROGRESSION = {
    .stride = 1, .count = MAX_PROGRESSION_LENGTH, .bound = INDEX_BOUND_NONE};

Progression progression_make_constant(uint64_t value, bool is_address);
Progression progression_make_interval(uint64_t start, uint64_t count, BoundKind bound);
Progression progression_make_unknown(uint8_t size, bool is_signed);
bool progression_is_constant(const Progression *item);
uint64_t progression_get_last(const Progression *item);
Progression scale_progression(Progression item, uint64_t factor);
Progression add_progressions(Progression a, Progression b);
Progression extend_progression(Progression item, uint8_t size, bool is_signed);
void value_set_assign(ValueSet *set, Progression item);
/* Adds `item` to `set`, which becomes unknown if it overflows or mixes addresses and integers. */
void value_set_insert(ValueSet *set, Progression item);
bool value_set_has_only_constant_addresses(const ValueSet *set);
bool value_set_has_only_tables(const ValueSet *set);
/* Where paths with different tables share the addition, each table goes with its own base. */
void add_value_sets(const ValueSet *left, const ValueSet *right, ValueSet *result);
void value_set_keep_constants(ValueSet *set);
