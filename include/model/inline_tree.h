/* A unit's functions and inlined calls, with the source extent of each and the lines outside it. */
#pragma once

#include "dwarf/scan.h"
#include "toolchain/languages.h"

constexpr uint32_t NO_INLINE_INDEX = UINT32_MAX;

/* A FileKey and a line number. Sorts by file, then by line. The value 0 means no location. */
typedef uint64_t PackedSourceLine;

static inline PackedSourceLine source_line_pack(FileKey file, uint32_t line)
{
    return file == UNKNOWN_FILE || line == 0 ? 0 : (PackedSourceLine)file << 32 | line;
}

static inline FileKey source_line_get_file(PackedSourceLine position)
{
    return (FileKey)(position >> 32);
}

static inline uint32_t source_line_get_number(PackedSourceLine position)
{
    return (uint32_t)position;
}

constexpr int MAX_FUNCTION_LINES = 100'000;

/* The source lines of the functions that are declared on one line. */
typedef struct {
    PackedSourceLine start;
    /* The next top-level function, at most MAX_FUNCTION_LINES after `start`. */
    PackedSourceLine end;
    uint32_t min_line, max_line; /* over its own rows within the extent; 0 if it has none */
    const char *name;            /* of one of those functions; or nullptr */
    bool is_top_level;
    uint32_t entry_lines[2]; /* the distinct lines at which those functions start */
    /* They start at more lines or in another file, so `start` is not their location. */
    bool is_placeholder;
} SourceExtent;

typedef struct {
    uint32_t unit_offset; /* of its DIE */
    uint32_t function;    /* index of the outermost node, which may be this one */
    uint32_t extent;     /* an index; NO_INLINE_INDEX if artificial or without a declaration line */
    uint32_t name;       /* index in InlineTree.names, if it has an extent */
    uint8_t entry_count; /* number of sequences with a row at its entry; saturates at 2 */
    bool has_row_in_extent; /* inside its extent */
    bool has_row_in_file;
    bool has_row_outside;
} InlineNode;

static inline DieRef inline_node_get_die(const DwarfUnit *unit, const InlineNode *node)
{
    return (DieRef){unit, unit->header.offset + node->unit_offset};
}

/* `node` is the innermost node from `start` up to the start of the next segment. */
typedef struct [[gnu::packed, gnu::aligned(4)]] {
    uint64_t start;
    uint32_t node; /* or NO_INLINE_INDEX */
} InlineSegment;

typedef VEC(InlineSegment) InlineSegments;

/* An outermost function, with its nested functions. Its segments end at `first_segment` of the next
 * root. It has no segments if none of its nodes has an extent. */
typedef struct {
    uint64_t die;
    size_t first_segment;
} InlineRoot;

typedef enum {
    OUT_OF_SCOPE_ENTRY,      /* no row at the function's first address is inside */
    OUT_OF_SCOPE_LATE_ENTRY, /* that row is inside, but not next to the declaration */
    OUT_OF_SCOPE_CALL_LINE,
    OUT_OF_SCOPE_ROW,
} OutOfScopeKind;

/* A line attributed to a node but outside the node's extent. Many are benign. */
typedef struct {
    uint64_t function; /* InlineNode.function of `node` */
    Range code;
    PackedSourceLine position;
    uint32_t node;
    uint32_t file; /* file index in the line table */
    OutOfScopeKind kind;
    uint32_t callee; /* for OUT_OF_SCOPE_CALL_LINE: the node of the inlined call */
} OutOfScopeLine;

typedef struct {
    LineScopePolicy line_policy;
    VEC(SourceExtent) extents; /* by start */
    VEC(InlineNode) nodes;     /* in DIE order */
    VEC(const char *) names;   /* may be null; cached so that findings need not reload the unit */
    VEC(InlineRoot) roots;     /* by DIE; freed once the rows are read */
    InlineSegments segments;   /* per root, by start; freed with `roots` */
    VEC(OutOfScopeLine) out_of_scope_lines; /* by function, once the rows are read */
} InlineTree;

/* The node of the DIE at section offset `die`, or nullptr. */
const InlineNode *inline_tree_find_node(const InlineTree *tree, const DwarfUnit *unit,
                                        uint64_t die);

static inline bool source_extent_contains(const SourceExtent *extent, PackedSourceLine position)
{
    return extent->start <= position && position < extent->end;
}
