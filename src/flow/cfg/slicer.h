/* Finds the definition of a register or stack slot by walking a partial disassembly backward. */
#pragma once

#include "arch/value_effects.h"
#include "flow/disassembly.h"
#include "index_map.h"

/*
 * A node of the graph: the index of an instruction, or FIRST_TABLE_NODE plus the index of a target
 * set. Jumps that share a table share its node, so the edge count is not quadratic.
 */
typedef uint32_t SliceNode;
constexpr SliceNode FIRST_TABLE_NODE = 1U << 28;
constexpr SliceNode NODE_EXTERNAL = (1U << 29) - 2; /* a fragment, a local call or the unwinder */
constexpr SliceNode NODE_CALLER = (1U << 29) - 1;

typedef struct {
    SliceNode source;
    bool is_taken; /* else `source` falls through */
    uint32_t next; /* 1 + the index of the next edge with this destination, or 0 */
} SliceEdge;

/* A register, or if `size` is not 0, the memory at `offset` from it. */
typedef struct {
    Register reg;
    uint8_t size;
    int32_t offset;
} Storage;

typedef enum : uint8_t {
    DEFINITION_EXPRESSION, /* `expression` of the instruction `node` */
    DEFINITION_OPAQUE,     /* `node` writes an unknown value to `storage` */
    DEFINITION_MERGE,      /* `storage` before `node`, which has no unique predecessor */
    DEFINITION_DEAD,       /* the path follows a call that never returns */
} DefinitionKind;

typedef struct {
    DefinitionKind kind;
    /* The value passed through memory or a call, which may have changed it unless it is an address
     * that the compiler keeps there. */
    bool is_volatile;
    uint8_t size; /* the size of the narrowest stack slot that it passed through, or 8 */
    ExpressionId id;
    SliceNode node;
    Storage storage;
    Expression expression; /* EXPRESSION_UNKNOWN for other kinds */
} Definition;

typedef struct {
    const Disassembly *disassembly;
    const CodeAddresses *entries;
    int64_t remaining_steps; /* every search fails once this is negative */

    size_t indexed_count; /* the instructions whose edges are in `edges` */
    VEC(SliceEdge) edges;
    IndexMap first_edges; /* by code offset or table node: 1 + an index into `edges` */
    VEC(ValueEffects) effects;
    IndexMap effect_indexes; /* by instruction: 1 + an index into `effects` */
} Slicer;

/* Forgets the previous region. `disassembly` may gain instructions between later calls. */
void slicer_reset(Slicer *slicer, const Disassembly *disassembly, const CodeAddresses *entries);
void slicer_deinit(Slicer *slicer);

/* `destination` is a code offset or a table node. */
void slicer_add_edge(Slicer *slicer, SliceNode source, uint32_t destination);

/* Iteration over the edges into `node`. These return false if there is no further edge. */
bool slicer_get_first_edge(Slicer *slicer, SliceNode node, SliceEdge *edge);
bool slicer_get_next_edge(const Slicer *slicer, SliceNode node, SliceEdge *edge);
/* Returns false unless `node` has exactly one predecessor, and that is in the region. */
bool slicer_get_unique_edge(Slicer *slicer, SliceNode node, SliceEdge *edge);

/* The result is valid until the next call of a slicer function. */
const ValueEffects *slicer_get_effects(Slicer *slicer, SliceNode node);

/* These follow copies, spills and reloads to the instruction that computes the value. */
Definition slicer_resolve_expression(Slicer *slicer, SliceNode instruction, ExpressionId id);
Definition slicer_resolve_register_before(Slicer *slicer, SliceNode instruction, Register reg);
Definition slicer_resolve_storage_after(Slicer *slicer, SliceNode node, Storage storage);

static inline bool slicer_take_step(Slicer *slicer)
{
    return --slicer->remaining_steps >= 0;
}
