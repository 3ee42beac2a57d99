#include "file_tree.h"

#include "file_set.h"

typedef struct FileNode {
    const char *name;
    const Member *source; /* the file or symlink that `name` refers to, or null */
    const char *archive_path;
    MemberOffsets member_offsets;
    size_t layer_index;
    bool is_alias;
    bool is_ambiguous;
    bool is_displaced; /* a later member took `name` */
} FileNode;

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const FileNode *)a)->name, ((const FileNode *)b)->name);
}

static FileNode *find_node(const FileTree *tree, const char *name)
{
    FileNode *const *node = tfind(&(FileNode){.name = name}, &tree->nodes_by_name, compare_nodes);
    return node ? *node : nullptr;
}

static FileNode *append_node(FileTree *tree, FileNode node)
{
    FileNode *copy = mem_alloc(1, sizeof *copy);
    *copy = node;
    vec_push(&tree->nodes, copy);
    return copy;
}

/* Within a layer, only a file replaces a file with certainty: some extractors skip links. */
static bool may_survive(const FileNode *old_node, const FileNode *new_node)
{
    return old_node->source && old_node->source->is_candidate &&
           old_node->layer_index == new_node->layer_index &&
           (old_node->is_ambiguous || new_node->is_ambiguous || !new_node->source ||
            new_node->source->kind != MEMBER_FILE);
}

static void set_node(FileTree *tree, FileNode node)
{
    FileNode *existing = find_node(tree, node.name);
    if (existing && may_survive(existing, &node))
        append_node(tree, *existing)->is_displaced = true;
    if (existing)
        *existing = node;
    else if (node.source && (node.source->contents.has_contents || node.source->target) &&
             !tsearch(append_node(tree, node), &tree->nodes_by_name, compare_nodes))
        mem_exit_out_of_memory();
}

/* A hard link refers to what its target is at that moment, whatever happens to that name later. */
static const Member *find_source(const FileTree *tree, const Member *member)
{
    if (member->kind != MEMBER_HARD_LINK)
        return member->kind == MEMBER_FILE || member->kind == MEMBER_SYMLINK ? member : nullptr;
    const FileNode *target = find_node(tree, member->target);
    return target ? target->source : nullptr;
}

void file_tree_add_archive(FileTree *tree, const MemberList *members, const char *archive_path,
                           MemberOffsets member_offsets)
{
    Overlay *overlay = tree->overlay;
    vec_each (member, members) {
        if (overlay && !overlay_add_member(overlay, member->name, member->kind == MEMBER_DIRECTORY))
            continue;
        set_node(tree, (FileNode){.name = member->name,
                                  .source = find_source(tree, member),
                                  .archive_path = archive_path,
                                  .member_offsets = member_offsets,
                                  .layer_index = overlay ? overlay->layer_index : 0,
                                  .is_alias = member->is_alias || member->kind == MEMBER_HARD_LINK,
                                  .is_ambiguous = member->is_ambiguous});
    }
    if (overlay)
        overlay->layer_index++;
}

static bool is_visible(const FileTree *tree, const FileNode *node)
{
    return node->source && (node->source->contents.has_contents || node->source->target) &&
           !(tree->overlay && overlay_is_hidden(tree->overlay, node->name, node->layer_index));
}

/* No member name has a "." component, so the path of a displaced file is unique. */
static const SpoolEntry *add_spool_entry(const FileNode *node, const char *root_path, size_t index)
{
    AUTO_FREE char *path = node->is_displaced
                               ? mem_printf("%s/./%zu%s", root_path, index, node->name)
                               : mem_printf("%s%s", root_path, node->name);
    AUTO_FREE char *display_path = mem_printf("%s(%s)", node->archive_path, node->name + 1);
    SpoolEntry *entry = spool_get_or_add_entry(path, display_path);
    entry->member_offsets = member_offsets_append(node->member_offsets, node->archive_path);
    if (node->source->kind == MEMBER_FILE)
        spool_share_contents(entry, &node->source->contents);
    else if (!entry->link_target)
        entry->link_target = mem_strdup(node->source->target);
    return entry;
}

static void ignore_node(void *node)
{
    (void)node;
}

void file_tree_finish(FileTree *tree, const char *root_path, Package *package, void **listed_files)
{
    spool_get_or_add_entry(root_path, package->display_path)->is_package = true;
    /* Aliases come last, so that a file is reported under the name that its bytes are stored with.
     */
    for (int is_alias_pass = 0; is_alias_pass < 2; is_alias_pass++) {
        for (size_t i = 0; i < tree->nodes.count; i++) {
            const FileNode *node = tree->nodes.items[i];
            if (node->is_alias != is_alias_pass || !is_visible(tree, node))
                continue;
            const SpoolEntry *entry = add_spool_entry(node, root_path, i);
            if (node->source->is_candidate && file_set_add(listed_files, entry->id))
                vec_push(&package->members, entry);
        }
    }
    tdestroy(tree->nodes_by_name, ignore_node);
    vec_each (node, &tree->nodes)
        free(*node);
    vec_free(&tree->nodes);
}
