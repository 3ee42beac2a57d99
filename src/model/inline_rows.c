/* Checks each row of a sequence against the source extent of the inline node that contains it. */
#include "build.h"

#include "base/sort.h"

typedef struct {
    const LineHeader *header;
    const Function *function;
    InlineTree *tree;
    const LineRow *rows; /* the first row in the function */
    const LineRow *last; /* the end_sequence row */
} RowScan;

static PackedSourceLine get_row_position(const RowScan *scan, const LineRow *row)
{
    return source_line_pack(line_header_get_file_key(scan->header, row->file),
                            row->line < 0 ? 0 : (uint32_t)row->line);
}

static void add_out_of_scope_line(const RowScan *scan, uint32_t node, const LineRow *row,
                                  OutOfScopeKind kind, Range code)
{
    InlineTree *tree = scan->tree;
    vec_push(&tree->out_of_scope_lines,
             {tree->nodes.items[node].function, code, get_row_position(scan, row), node, row->file,
              kind, NO_INLINE_INDEX});
}

/* A macro may declare helpers on its own line, and a function whose body starts later. */
static void record_entry_line(SourceExtent *extent, uint32_t line)
{
    for (size_t i = 0; i < COUNT_OF(extent->entry_lines); i++) {
        if (extent->entry_lines[i] == 0 || extent->entry_lines[i] == line) {
            extent->entry_lines[i] = line;
            return;
        }
    }
    extent->is_placeholder = true;
}

/* Several rows can share the entry address: the function's, an inlined call's, and the previous
 * function's. */
[[gnu::noinline]] static void check_entry_rows(const RowScan *scan, uint32_t innermost)
{
    const uint32_t index = scan->tree->nodes.items[innermost].function;
    InlineNode *node = &scan->tree->nodes.items[index];
    node->entry_count = node->entry_count ? 2 : 1;
    if (node->extent == NO_INLINE_INDEX)
        return;
    SourceExtent *extent = &scan->tree->extents.items[node->extent];
    const Range entry = range_from_size(scan->rows->address, 1);
    const LineRow *outside_row = nullptr, *inside_row = nullptr;
    for (const LineRow *row = scan->rows; row < scan->last && row->address == scan->rows->address;
         row++) {
        const PackedSourceLine position = get_row_position(scan, row);
        node->has_row_in_file |=
            files_may_be_same(source_line_get_file(position), source_line_get_file(extent->start));
        /* The previous function may have the same source lines, if the file is included twice. */
        if (source_extent_contains(extent, position) &&
            (!inside_row || row->line < inside_row->line))
            inside_row = row;
        outside_row = position ? row : outside_row;
    }
    node->has_row_in_extent |= inside_row != nullptr;
    if (!outside_row || innermost != index)
        return;
    if (inside_row) {
        record_entry_line(extent, (uint32_t)inside_row->line);
        if (get_row_position(scan, inside_row) > extent->start + 1)
            add_out_of_scope_line(scan, index, inside_row, OUT_OF_SCOPE_LATE_ENTRY, entry);
        return;
    }
    add_out_of_scope_line(scan, index, outside_row, OUT_OF_SCOPE_ENTRY, entry);
    extent->is_placeholder |= !node->has_row_in_file && scan->tree->line_policy == LINES_IN_BODY;
}

static inline void record_inside_row(InlineNode *node, SourceExtent *extent, uint32_t line)
{
    node->has_row_in_extent = node->has_row_in_file = true;
    extent->min_line = line - 1 < extent->min_line - 1 ? line : extent->min_line;
    extent->max_line = line > extent->max_line ? line : extent->max_line;
}

/* `code` is the part of `row` that lies in the node at `index`. */
static void check_row(const RowScan *scan, uint32_t index, const LineRow *row, Range code)
{
    InlineNode *node = &scan->tree->nodes.items[index];
    const PackedSourceLine position = get_row_position(scan, row);
    if (node->extent == NO_INLINE_INDEX || position == 0)
        return;
    SourceExtent *extent = &scan->tree->extents.items[node->extent];
    node->has_row_in_file |=
        files_may_be_same(source_line_get_file(position), source_line_get_file(extent->start));
    if (source_extent_contains(extent, position)) {
        record_inside_row(node, extent, source_line_get_number(position));
    } else if (!range_is_empty(code)) {
        node->has_row_outside = true;
        add_out_of_scope_line(scan, index, row, OUT_OF_SCOPE_ROW, code);
    }
}

static InlineSegments get_function_segments(const InlineTree *tree, const Function *function)
{
    const size_t next = vec_upper_bound(&tree->roots, die, function->die);
    if (next == 0)
        return (InlineSegments){};
    const size_t first = tree->roots.items[next - 1].first_segment;
    const size_t end =
        next < tree->roots.count ? tree->roots.items[next].first_segment : tree->segments.count;
    return (InlineSegments){tree->segments.items + first, end - first, 0};
}

/* A row may extend past the end of the inlined call in which it starts. */
[[gnu::noinline]] static void check_row_segments(const RowScan *scan,
                                                 const InlineSegments *segments, size_t first,
                                                 const LineRow *row)
{
    const Range code = range_intersect((Range){row->address, row[1].address}, scan->function->code);
    for (size_t i = first; i + 1 < segments->count; i++) {
        const InlineSegment *segment = &segments->items[i];
        if (segment->node != NO_INLINE_INDEX)
            check_row(scan, segment->node, row,
                      range_intersect(code, (Range){segment->start, segment[1].start}));
        if (segment[1].start >= code.end)
            break;
    }
}

/* Returns the first row after the function. */
static const LineRow *check_function_rows(const RowScan *scan, InlineSegments segments)
{
    const Function *function = scan->function;
    size_t next = vec_upper_bound(&segments, start, scan->rows->address);
    InlineNode *const nodes = scan->tree->nodes.items;
    SourceExtent *const extents = scan->tree->extents.items;
    const LineRow *row = scan->rows;
    for (; row < scan->last && row->address < function->code.end; row++) {
        while (next < segments.count && segments.items[next].start <= row->address)
            next++;
        const uint32_t node = next ? segments.items[next - 1].node : NO_INLINE_INDEX;
        if (node == NO_INLINE_INDEX)
            continue;
        if (row == scan->rows && row->address == function->code.start && !function->is_fragment)
            check_entry_rows(scan, node);
        const bool is_in_one_segment =
            next < segments.count && row[1].address <= segments.items[next].start;
        InlineNode *innermost = &nodes[node];
        const PackedSourceLine position = get_row_position(scan, row);
        if (is_in_one_segment && innermost->extent != NO_INLINE_INDEX &&
            source_extent_contains(&extents[innermost->extent], position))
            record_inside_row(innermost, &extents[innermost->extent],
                              source_line_get_number(position));
        else if (position != 0 && !(is_in_one_segment && innermost->extent == NO_INLINE_INDEX))
            check_row_segments(scan, &segments, next - 1, row);
    }
    return row;
}

/* The first row at or after `address`, or the last row. */
static const LineRow *find_next_row(const RowScan *scan, uint64_t address)
{
    const VEC(const LineRow) rows = {scan->rows, (size_t)(scan->last - scan->rows), 0};
    return scan->rows + vec_lower_bound(&rows, address, address);
}

void inline_trees_add_rows(Model *model, const LineTable *table, const LineSequence *sequence)
{
    RowScan scan = {table->header, .rows = sequence->rows.items, .last = vec_last(&sequence->rows)};
    while (scan.rows < scan.last) {
        const Function *function = scan.function = model_find_function(model, scan.rows->address);
        InlineSegments segments = {};
        if (function && function->unit && function->unit->lines == table) {
            /* A unit has one line table, so no other thread writes to its inline tree. */
            Unit *units = model->debug->units.items;
            scan.tree = &units[function->unit - units].inline_tree;
            segments = get_function_segments(scan.tree, function);
        }
        scan.rows = segments.count > 0 ? check_function_rows(&scan, segments)
                    : function         ? find_next_row(&scan, function->code.end)
                                       : scan.rows + 1;
    }
}

void inline_tree_finish(InlineTree *tree)
{
    vec_free(&tree->roots);
    vec_free(&tree->segments);
    vec_sort_by(&tree->out_of_scope_lines, function);
}
