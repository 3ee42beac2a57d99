/* Builds a unit's inline tree from its live scopes, and computes the source extent of each node. */
#include "build.h"

#include "base/sort.h"

#include <dwarf.h>

constexpr unsigned MAX_CACHE_BITS = 13;
constexpr size_t MAX_INSERTION_DISTANCE = 64;
constexpr int PREFETCH_DISTANCE = 8; /* names are scattered in memory, so they are prefetched */

typedef struct {
    PackedSourceLine start;
    uint64_t index;  /* in insertion order */
    Range die_range; /* offsets of the defining DIE and its children, if known */
    const char *nesting_name;
    bool is_nested;
} FunctionDeclaration;

typedef struct {
    Range code;
    uint32_t node;
} NodeRange;

typedef VEC(NodeRange) NodeRanges;

/* The DW_AT_call_line of an inlined call. Its check is deferred until the extents are known. */
typedef struct {
    Range code;
    uint32_t caller, callee;
    uint32_t file, line;
} CallLine;

typedef struct {
    uint32_t declaration; /* an index, or NO_INLINE_INDEX */
    bool is_named;
} ResolvedOrigin;

struct InlineTreeBuilder {
    const DwarfUnit *unit;
    InlineTree *tree;
    VEC(FunctionDeclaration) declarations;
    bool has_sibling_attribute;
    NodeRanges ranges;      /* of the current root */
    NodeRanges open_ranges; /* scratch */
    VEC(CallLine) call_lines;
    unsigned cache_bits;
    struct {
        uint64_t key;
        ResolvedOrigin origin;
    } origin_cache[];
};

static ResolvedOrigin add_declaration(InlineTreeBuilder *builder, DieRef die)
{
    const DieDeclaration found = die_get_declaration(die);
    const bool is_named = found.name || found.linkage_name;
    const PackedSourceLine start = source_line_pack(found.file, found.line);
    if (start == 0 || found.is_artificial)
        return (ResolvedOrigin){NO_INLINE_INDEX, is_named};
    vec_push(&builder->tree->names,
             dwarf_unit_retain_string(builder->unit, found.name ? found.name : found.linkage_name));
    builder->has_sibling_attribute |= found.has_sibling;
    vec_push(&builder->declarations,
             {start, builder->declarations.count,
              found.last.unit == builder->unit
                  ? (Range){found.last.offset, found.origin_subtree_end}
                  : (Range){},
              source_get_nesting_name(builder->tree->line_policy, &found), .is_nested = false});
    return (ResolvedOrigin){(uint32_t)builder->declarations.count - 1, is_named};
}

static ResolvedOrigin resolve_scope_origin(InlineTreeBuilder *builder, const Scope *scope)
{
    if (scope->tag == DW_TAG_subprogram || scope->origin_kind == VALUE_NONE)
        return add_declaration(builder, (DieRef){builder->unit, scope->die});
    const uint64_t key = scope->origin << 8 | scope->origin_kind;
    typeof(&builder->origin_cache[0]) cached =
        &builder->origin_cache[key * 0x9e3779b97f4a7c15 >> (64 - builder->cache_bits)];
    if (cached->key != key) {
        cached->key = key;
        cached->origin =
            add_declaration(builder, die_resolve_reference(builder->unit, scope_get_origin(scope)));
    }
    return cached->origin;
}

/* GNU C nested functions are visible only in the DIE tree, where gcc emits DW_AT_sibling. */
static void mark_nested_functions(InlineTreeBuilder *builder)
{
    if (builder->tree->line_policy != LINES_IN_BODY || !builder->has_sibling_attribute)
        return;
    vec_sort_by(&builder->declarations, die_range.start);
    Range outer = {};
    vec_each (declaration, &builder->declarations) {
        if (declaration->die_range.start > outer.start && declaration->die_range.start < outer.end)
            declaration->is_nested = true;
        else
            outer = declaration->die_range;
    }
}

static void build_source_extents(InlineTreeBuilder *builder)
{
    InlineTree *tree = builder->tree;
    mark_nested_functions(builder);
    vec_sort_by(&builder->declarations, start);
    AUTO_FREE uint32_t *extent_indexes =
        mem_alloc(builder->declarations.count + 1, sizeof *extent_indexes);
    vec_each (declaration, &builder->declarations) {
        if (tree->extents.count == 0 || vec_last(&tree->extents)->start != declaration->start)
            vec_push(&tree->extents,
                     {declaration->start, .name = tree->names.items[declaration->index],
                      .is_top_level = true});
        if (vec_last(&builder->declarations) - declaration >= PREFETCH_DISTANCE)
            __builtin_prefetch(declaration[PREFETCH_DISTANCE].nesting_name);
        SourceExtent *extent = vec_last(&tree->extents);
        extent->is_top_level =
            extent->is_top_level && !declaration->is_nested &&
            budget_try_charge_name(builder->unit->file->budget, declaration->nesting_name) &&
            source_is_top_level(tree->line_policy, declaration->nesting_name);
        extent_indexes[declaration->index] = (uint32_t)tree->extents.count - 1;
    }
    vec_each (node, &tree->nodes) {
        if (node->extent != NO_INLINE_INDEX)
            node->extent = extent_indexes[node->extent];
    }
    PackedSourceLine next = UINT64_MAX;
    for (size_t i = tree->extents.count; i-- > 0;) {
        SourceExtent *extent = &tree->extents.items[i];
        const PackedSourceLine max_end = extent->start + MAX_FUNCTION_LINES;
        extent->end = next < max_end ? next : max_end;
        if (extent->is_top_level)
            next = extent->start;
    }
}

/* The segments of one root so far, and the stack of ranges that have started but not ended. */
typedef struct {
    InlineSegment *first, *end;
    NodeRange *open_ranges;
    size_t open_count;
} SegmentBuilder;

static inline void start_segment(SegmentBuilder *segments, uint64_t start)
{
    segments->end -= segments->end > segments->first && segments->end[-1].start == start;
    *segments->end++ = (InlineSegment){
        start, segments->open_count ? segments->open_ranges[segments->open_count - 1].node
                                    : NO_INLINE_INDEX};
}

static inline void close_ranges(SegmentBuilder *segments, uint64_t address)
{
    while (segments->open_count > 0 &&
           segments->open_ranges[segments->open_count - 1].code.end <= address) {
        const uint64_t end = segments->open_ranges[--segments->open_count].code.end;
        while (segments->open_count > 0 &&
               segments->open_ranges[segments->open_count - 1].code.end <= end)
            segments->open_count--;
        start_segment(segments, end);
    }
}

static inline void open_range(SegmentBuilder *segments, const NodeRange *range)
{
    size_t index = segments->open_count++;
    for (; index > 0 && segments->open_ranges[index - 1].node > range->node &&
           segments->open_count - index < MAX_INSERTION_DISTANCE;
         index--)
        segments->open_ranges[index] = segments->open_ranges[index - 1];
    segments->open_ranges[index] = *range;
    start_segment(segments, range->code.start);
}

static bool has_node_with_extent(const InlineTree *tree, uint32_t first)
{
    for (size_t i = first; i < tree->nodes.count; i++)
        if (tree->nodes.items[i].extent != NO_INLINE_INDEX)
            return true;
    return false;
}

/* Of the nodes that contain an address, the innermost is the last in DIE order. */
static void finish_root(InlineTreeBuilder *builder)
{
    InlineTree *tree = builder->tree;
    NodeRanges *ranges = &builder->ranges;
    if (ranges->count == 0)
        return;
    vec_push(&tree->roots,
             {inline_node_get_die(builder->unit, &tree->nodes.items[ranges->items->node]).offset,
              tree->segments.count});
    if (!has_node_with_extent(tree, ranges->items->node)) {
        ranges->count = 0;
        return;
    }
    vec_sort_by(ranges, code.start);
    vec_reserve(&builder->open_ranges, ranges->count);
    vec_reserve(&tree->segments, tree->segments.count + 2 * ranges->count);
    InlineSegment *const first = tree->segments.items + tree->segments.count;
    SegmentBuilder segments = {first, first, builder->open_ranges.items, 0};
    for (const NodeRange *range = ranges->items, *end = range + ranges->count; range < end;
         range++) {
        close_ranges(&segments, range->code.start);
        open_range(&segments, range);
    }
    close_ranges(&segments, UINT64_MAX);
    tree->segments.count += (size_t)(segments.end - first);
    ranges->count = 0;
}

static uint32_t add_node(InlineTreeBuilder *builder, LiveScope *scope, Ranges code, uint32_t caller)
{
    InlineTree *tree = builder->tree;
    const Scope *raw = scope->raw;
    const uint32_t index = (uint32_t)tree->nodes.count;
    const uint32_t function =
        caller == NO_INLINE_INDEX ? index : tree->nodes.items[caller].function;
    const ResolvedOrigin origin = resolve_scope_origin(builder, raw);
    scope->has_named_origin = origin.is_named;
    /* build_source_extents converts `extent` from a declaration index to an extent index. */
    vec_push(&tree->nodes, {(uint32_t)(raw->die - builder->unit->header.offset), function,
                            .extent = origin.declaration, .name = origin.declaration});
    for (size_t i = 0; i < code.count; i++)
        *vec_add(&builder->ranges) = (NodeRange){code.items[i], index};
    if (caller != NO_INLINE_INDEX && raw->has_call_file &&
        tree->nodes.items[caller].extent != NO_INLINE_INDEX)
        vec_push(&builder->call_lines,
                 {code.items[0], caller, index, raw->call_file, raw->call_line});
    return index;
}

static void check_call_line(const InlineTreeBuilder *builder, const CallLine *call)
{
    InlineTree *tree = builder->tree;
    InlineNode *node = &tree->nodes.items[call->caller];
    const PackedSourceLine position =
        source_line_pack(line_header_get_file_key(builder->unit->lines, call->file), call->line);
    if (position == 0)
        return;
    const SourceExtent *extent = &tree->extents.items[node->extent];
    /* A C function always has a row of its own, so a call line cannot substitute for one. */
    node->has_row_in_file |=
        tree->line_policy != LINES_IN_BODY &&
        files_may_be_same(source_line_get_file(position), source_line_get_file(extent->start));
    if (source_extent_contains(extent, position))
        node->has_row_in_extent = true;
    else
        vec_push(&tree->out_of_scope_lines, {node->function, call->code, position, call->caller,
                                             call->file, OUT_OF_SCOPE_CALL_LINE, call->callee});
}

InlineTreeBuilder *inline_builder_new(Unit *unit)
{
    const uint64_t size = unit->die_unit->header.end - unit->die_unit->header.offset;
    unsigned bits = 4;
    while (bits < MAX_CACHE_BITS && size >> bits > 256)
        bits++;
    InlineTreeBuilder *builder =
        mem_alloc(1, sizeof *builder + (sizeof *builder->origin_cache << bits));
    builder->cache_bits = bits;
    const size_t estimated_count = unit_estimate_scope_count(unit);
    builder->unit = unit->die_unit;
    builder->tree = &unit->inline_tree;
    unit->inline_tree.line_policy = source_get_line_policy(unit->die_unit);
    vec_reserve(&unit->inline_tree.nodes, estimated_count);
    vec_reserve(&unit->inline_tree.segments, 2 * estimated_count);
    vec_reserve(&builder->call_lines, estimated_count);
    return builder;
}

void inline_builder_add_scopes(InlineTreeBuilder *builder, LiveScopes *live)
{
    AUTO_FREE uint32_t *scope_nodes = mem_resize(nullptr, live->list.count, sizeof *scope_nodes);
    for (size_t i = 0; i < live->list.count; i++) {
        LiveScope *scope = &live->list.items[i];
        const uint16_t tag = scope->raw->tag;
        const bool has_no_caller = tag == DW_TAG_subprogram || scope->parent == NO_SCOPE;
        if (scope->parent == NO_SCOPE)
            finish_root(builder);
        scope_nodes[i] = has_no_caller ? NO_INLINE_INDEX : scope_nodes[scope->parent];
        if (scope->range_count > 0 &&
            (tag == DW_TAG_subprogram ||
             (tag == DW_TAG_inlined_subroutine && scope_nodes[i] != NO_INLINE_INDEX)))
            scope_nodes[i] =
                add_node(builder, scope, live_scope_get_ranges(live, scope), scope_nodes[i]);
    }
    finish_root(builder);
}

void inline_builder_finish(InlineTreeBuilder *builder)
{
    build_source_extents(builder);
    vec_each (call, &builder->call_lines)
        check_call_line(builder, call);
    vec_trim(&builder->tree->nodes);
    vec_trim(&builder->tree->segments);
    vec_free(&builder->call_lines);
    vec_free(&builder->declarations);
    vec_free(&builder->ranges);
    vec_free(&builder->open_ranges);
    free(builder);
}

static int compare_node_offset(const void *unit_offset, const void *node)
{
    const uint32_t a = *(const uint32_t *)unit_offset, b = ((const InlineNode *)node)->unit_offset;
    return (a > b) - (a < b);
}

const InlineNode *inline_tree_find_node(const InlineTree *tree, const DwarfUnit *unit, uint64_t die)
{
    const uint32_t unit_offset = (uint32_t)(die - unit->header.offset);
    return tree->nodes.count ? bsearch(&unit_offset, tree->nodes.items, tree->nodes.count,
                                       sizeof(InlineNode), compare_node_offset)
                             : nullptr;
}

void inline_tree_deinit(InlineTree *tree)
{
    vec_free(&tree->extents);
    vec_free(&tree->nodes);
    vec_free(&tree->names);
    vec_free(&tree->roots);
    vec_free(&tree->segments);
    vec_free(&tree->out_of_scope_lines);
}
