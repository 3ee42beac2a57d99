/*
 * line-outside-scope: checks that the lines of a function or inlined call belong to its source.
 * Optimisers leave out-of-scope rows on single instructions, so only lines that a backtrace shows
 * are checked: those of entry points, calls, returns and inlined calls.
 */
#include "debug_checks.h"

#include "base/parallel.h"
#include "base/sort.h"

typedef struct {
    uint64_t key;
    uint32_t file_index;
} KeyedFile;

typedef struct {
    Lint *lint;
    const Unit *unit;
    const InlineTree *tree;
    LineFiles files;       /* read lazily */
    VEC(KeyedFile) by_key; /* built lazily */
} CheckContext;

static const InlineNode *get_node(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    return &tree->nodes.items[suspect->node];
}

static const SourceExtent *get_source_extent(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    return &tree->extents.items[get_node(tree, suspect)->extent];
}

/* Returns the last source extent in the same file that starts at or before `position`, or null. */
static const SourceExtent *find_preceding_extent(const InlineTree *tree, PackedSourceLine position)
{
    const size_t next = vec_upper_bound(&tree->extents, start, position);
    const SourceExtent *found = next ? &tree->extents.items[next - 1] : nullptr;
    return found && source_line_get_file(found->start) == source_line_get_file(position) ? found
                                                                                         : nullptr;
}

/* Returns the function whose rows prove that `position` is in its source, or null. */
static const SourceExtent *find_owning_extent(const InlineTree *tree, PackedSourceLine position)
{
    const SourceExtent *found = find_preceding_extent(tree, position);
    const uint32_t line = source_line_get_number(position);
    if (!found || !found->is_top_level || line > found->max_line)
        return nullptr;
    return tree->line_policy == LINES_IN_BODY || line > found->min_line ? found : nullptr;
}

static bool is_in_own_file(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    return source_line_get_file(suspect->position) ==
           source_line_get_file(get_source_extent(tree, suspect)->start);
}

/* gcc may split a function and inline the remainder back; that node has only some of the rows. */
static const InlineNode *get_unsplit_node(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    const InlineNode *node = get_node(tree, suspect), *root = &tree->nodes.items[suspect->function];
    return root->extent == node->extent && !node->has_row_in_extent && !node->has_row_outside
               ? root
               : node;
}

/* In C only #line and #include change the position, and they also affect the rows near a call. */
static bool is_isolated_call_line(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    if (tree->line_policy != LINES_IN_BODY || suspect->kind != OUT_OF_SCOPE_CALL_LINE)
        return false;
    if (get_unsplit_node(tree, suspect)->has_row_outside)
        return false;
    if (is_in_own_file(tree, suspect))
        return true;
    const SourceExtent *own_extent = get_source_extent(tree, suspect);
    const uint32_t line = source_line_get_number(suspect->position);
    return own_extent->min_line < line && line < own_extent->max_line;
}

static bool is_outside_own_source(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    const InlineNode *node = get_unsplit_node(tree, suspect);
    const bool is_own_file = is_in_own_file(tree, suspect);
    if (suspect->kind == OUT_OF_SCOPE_LATE_ENTRY)
        return get_source_extent(tree, suspect)->is_placeholder;
    if (suspect->kind == OUT_OF_SCOPE_ENTRY)
        return is_own_file ? tree->line_policy == LINES_IN_BODY || !node->has_row_in_extent
                           : !node->has_row_in_file;
    if (is_own_file &&
        suspect->position >= get_source_extent(tree, suspect)->start + MAX_FUNCTION_LINES)
        return true;
    const FileKey own_file = source_line_get_file(get_source_extent(tree, suspect)->start);
    if (tree->line_policy == LINES_ANYWHERE ||
        (!is_own_file && files_may_be_same(source_line_get_file(suspect->position), own_file)))
        return false;
    if (tree->line_policy == LINES_IN_BODY && !node->has_row_in_extent)
        return true;
    return find_owning_extent(tree, suspect->position) || is_isolated_call_line(tree, suspect);
}

/* Where an out-of-scope line appears in a backtrace. */
typedef struct {
    Range code; /* empty if it never appears */
    const char *label;
    const Function *callee; /* the target of a direct call, or null */
} BacktraceSite;

static BacktraceSite find_first_call_or_return(const Model *model, const Function *function,
                                               Range row)
{
    const Image *image = model->binary->image;
    Decoder *decode =
        model_is_thumb(model, function) ? image->arch->decode_thumb : image->arch->decode;
    const Code code = image_get_code(image, row);
    Instruction instruction;
    for (uint32_t offset = 0; decode && offset < code.bytes.size; offset += instruction.size) {
        decode(&code, offset, &instruction);
        const Range instruction_range = range_from_size(row.start + offset, instruction.size);
        if (instruction.flow == FLOW_INVALID)
            break;
        if (instruction.flow == FLOW_RETURN)
            return (BacktraceSite){instruction_range, .label = "a return from"};
        if (instruction.flow == FLOW_CALL)
            return (BacktraceSite){instruction_range, "a call in",
                                   instruction.target_kind == TARGET_DIRECT
                                       ? model_find_function(model, instruction.target)
                                       : nullptr};
    }
    return (BacktraceSite){};
}

static BacktraceSite find_backtrace_site(const Model *model, const Function *function,
                                         const OutOfScopeLine *suspect)
{
    if (suspect->kind == OUT_OF_SCOPE_ROW)
        return find_first_call_or_return(model, function, suspect->code);
    return (BacktraceSite){suspect->code, .label = suspect->kind == OUT_OF_SCOPE_CALL_LINE
                                                       ? "an inlined call in"
                                                       : "the entry of"};
}

/* The inline tree usually has the answer, which avoids reading DIEs. */
static PackedSourceLine get_declaration_position(const Function *function)
{
    const InlineTree *tree = &function->unit->inline_tree;
    const InlineNode *node = inline_tree_find_node(tree, function->unit->die_unit, function->die);
    if (node && node->extent != NO_INLINE_INDEX)
        return tree->extents.items[node->extent].start;
    const DieDeclaration declared =
        die_get_declaration((DieRef){function->unit->die_unit, function->die});
    return source_line_pack(declared.file, declared.line);
}

/* In partial inlining, gcc gives the call to the outlined remainder the line of the original call.
 */
static bool calls_outlined_remainder(const InlineTree *tree, const OutOfScopeLine *suspect,
                                     const Function *callee)
{
    if (suspect->node == suspect->function || !callee || !callee->unit)
        return false;
    return get_declaration_position(callee) == get_source_extent(tree, suspect)->start;
}

/* Like calls_outlined_remainder, for a remainder that was inlined again later. */
static bool inlines_outlined_remainder(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    return suspect->kind == OUT_OF_SCOPE_CALL_LINE && suspect->node != suspect->function &&
           tree->nodes.items[suspect->callee].extent == get_node(tree, suspect)->extent;
}

static void load_files(CheckContext *check)
{
    if (check->files.count == 0)
        line_header_read_files(check->unit->lines->header, &check->files);
}

static const char *get_file_name(CheckContext *check, uint32_t file_index)
{
    load_files(check);
    const char *name =
        file_index < check->files.count ? check->files.items[file_index].name : nullptr;
    return name ? name : "?";
}

static const char *get_file_name_by_key(CheckContext *check, FileKey key)
{
    load_files(check);
    if (check->by_key.count == 0) {
        for (uint32_t i = 0; i < check->files.count; i++)
            vec_push(&check->by_key, {line_header_get_file_key(check->unit->lines->header, i), i});
        vec_sort_by(&check->by_key, key);
    }
    const size_t first = vec_lower_bound(&check->by_key, key, key);
    return first < check->by_key.count && check->by_key.items[first].key == key
               ? get_file_name(check, check->by_key.items[first].file_index)
               : "?";
}

static bool has_extension(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, extension) == 0;
}

/* DW_AT_decl_file may name any declaration, and in newlib gcc names the prototype in the header. */
static bool is_declared_by_prototype(CheckContext *check, const OutOfScopeLine *suspect)
{
    const SourceExtent *own_extent = get_source_extent(check->tree, suspect);
    const bool has_no_own_rows =
        suspect->node == suspect->function && !get_node(check->tree, suspect)->has_row_in_extent;
    return (own_extent->is_placeholder || has_no_own_rows) &&
           has_extension(get_file_name(check, suspect->file), ".c") &&
           has_extension(get_file_name_by_key(check, source_line_get_file(own_extent->start)),
                         ".h");
}

static bool is_generated_function(CheckContext *check, const OutOfScopeLine *suspect)
{
    if (suspect->kind == OUT_OF_SCOPE_LATE_ENTRY &&
        source_keeps_macro_argument_lines(check->unit->die_unit))
        return true;
    const FileKey own_file = source_line_get_file(get_source_extent(check->tree, suspect)->start);
    return source_is_generated_file(get_file_name_by_key(check, own_file));
}

static const char *get_function_label(const char *name)
{
    return name ? name : "a function without a name";
}

static const char *get_declaration_suffix(const InlineTree *tree, const OutOfScopeLine *suspect)
{
    if (suspect->kind == OUT_OF_SCOPE_LATE_ENTRY)
        return ", like other functions that start elsewhere";
    return is_in_own_file(tree, suspect) ? "" : " of another file";
}

static void report_out_of_scope_line(CheckContext *check, const OutOfScopeLine *suspect, Range code,
                                     const char *label)
{
    const InlineTree *tree = check->tree;
    const DieRef die = inline_node_get_die(check->unit->die_unit, get_node(tree, suspect));
    const SourceExtent *owner = find_owning_extent(tree, suspect->position);
    const FindingSpec spec = {.rule = RULE_LINE_OUTSIDE_SCOPE,
                              .code = code,
                              .section_offset = dwarf_unit_get_position(die.unit, die.offset),
                              .unit = check->unit};
    lint_emit(check->lint, &spec,
              "%s %s%s is attributed to %s:%u%s%s, but the function is declared on line %u%s",
              label, suspect->node == suspect->function ? "" : "inlined ",
              get_function_label(tree->names.items[get_node(tree, suspect)->name]),
              get_file_name(check, suspect->file), source_line_get_number(suspect->position),
              owner ? ", in the source of " : "", owner ? get_function_label(owner->name) : "",
              source_line_get_number(get_source_extent(tree, suspect)->start),
              get_declaration_suffix(tree, suspect));
}

/* Returns true if the function was reported or excused, so its other lines can be skipped. */
static bool check_suspect_line(CheckContext *check, const OutOfScopeLine *suspect)
{
    if (!is_outside_own_source(check->tree, suspect))
        return false;
    const Model *model = lint_get_model(check->lint);
    const Function *function = model_find_function(model, suspect->code.start);
    const InlineNode *root = &check->tree->nodes.items[suspect->function];
    if (!function || function->unit != check->unit)
        return false; /* another unit's copy of the function is checked instead */
    const BacktraceSite site = find_backtrace_site(model, function, suspect);
    const Range code = site.code;
    if (range_is_empty(code))
        return false;
    if (calls_outlined_remainder(check->tree, suspect, site.callee) ||
        inlines_outlined_remainder(check->tree, suspect)) {
        lint_excuse(check->lint, RULE_LINE_OUTSIDE_SCOPE, code, EXCUSE_PARTIAL_INLINING_CALL);
        return false;
    }
    if (is_generated_function(check, suspect)) {
        lint_excuse(check->lint, RULE_LINE_OUTSIDE_SCOPE, code, EXCUSE_GENERATED_FUNCTION_LINES);
        return false;
    }
    if (is_declared_by_prototype(check, suspect))
        lint_excuse(check->lint, RULE_LINE_OUTSIDE_SCOPE, code, EXCUSE_DECLARED_IN_HEADER);
    else if (root->entry_count > 1 ||
             inline_node_get_die(check->unit->die_unit, root).offset != function->die)
        lint_excuse(check->lint, RULE_LINE_OUTSIDE_SCOPE, code, EXCUSE_MERGED_FUNCTION_ROWS);
    else
        report_out_of_scope_line(check, suspect, code, site.label);
    return true;
}

static void check_unit(void *lint, size_t index, unsigned worker)
{
    (void)worker;
    const Unit *unit = &lint_get_model(lint)->debug->units.items[index];
    if (!unit->lines || !unit->lines->is_complete ||
        can_defer_to_line_shift(lint, RULE_LINE_OUTSIDE_SCOPE, unit->lines))
        return;
    CheckContext check = {lint, unit, .tree = &unit->inline_tree};
    uint64_t finished_function = NO_INLINE_INDEX;
    vec_each (suspect, &unit->inline_tree.out_of_scope_lines) {
        if (suspect->function != finished_function && check_suspect_line(&check, suspect))
            finished_function = suspect->function;
    }
    vec_free(&check.files);
    vec_free(&check.by_key);
}

void check_line_scopes(Lint *lint)
{
    if (lint_is_rule_enabled(lint, RULE_LINE_OUTSIDE_SCOPE))
        parallel_for(lint_get_options(lint)->jobs, lint_get_model(lint)->debug->units.count,
                     check_unit, lint);
}
