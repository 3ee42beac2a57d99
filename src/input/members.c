#include "members.h"

#include "elf/format.h"
#include "file_search.h"
#include "input/stream.h"
#include "loader_config.h"
#include "manifests.h"

#include <inttypes.h>
#include <limits.h>

constexpr uint64_t MAX_MEMBERS = 1'000'000;

PackageQuota package_quota_create(uint64_t size)
{
    return (PackageQuota){MAX_MEMBERS + 1, stream_compute_quota(size), stream_compute_quota(size)};
}

char *package_quota_charge_members(PackageQuota *quota, size_t member_count)
{
    quota->member_count -= member_count < quota->member_count ? member_count : quota->member_count;
    return quota->member_count
               ? nullptr
               : mem_strdup("the member count exceeds the limit of 1,000,000 members");
}

bool package_quota_is_exhausted(const PackageQuota *quota)
{
    return !quota->member_count || !quota->member_bytes || !quota->stream_bytes;
}

bool is_malformed_package_error(const char *error_message)
{
    static const char *const categories[] = {"corrupt", "truncated", "unsupported", "oversized"};
    for (size_t i = 0; i < COUNT_OF(categories); i++)
        if (strncmp(error_message, categories[i], strlen(categories[i])) == 0)
            return true;
    return false;
}

char *path_normalize(const char *name)
{
    char *normalized = mem_alloc(strlen(name) + sizeof "/?", 1);
    char *end = normalized;
    for (size_t length; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if (length == 2 && name[0] == '.' && name[1] == '.') {
            char *slash = memrchr(normalized, '/', (size_t)(end - normalized));
            end = slash ? slash : normalized;
        } else if (length > 1 || (length == 1 && name[0] != '.')) {
            *end++ = '/';
            end = mempcpy(end, name, length);
        }
    }
    if (end == normalized)
        end = stpcpy(end, "/?");
    *end = '\0';
    return normalized;
}

static bool is_check_candidate(FormatKind kind, const char *name, bool is_executable)
{
    if (kind == FORMAT_EMPTY || kind == FORMAT_UNKNOWN)
        return is_binary_name(name) || is_software_package_name(name) ||
               (kind == FORMAT_EMPTY && is_executable);
    return format_may_contain_code(kind);
}

static char *charge_bytes(PackageQuota *quota, size_t size)
{
    quota->member_bytes -= size < quota->member_bytes ? size : quota->member_bytes;
    return quota->member_bytes ? nullptr : mem_strdup(DECOMPRESSION_LIMIT_ERROR);
}

/* Skipped members are read too, since corruption may be why they are not recognized as binaries. */
static char *read_contents(MemberList *members, const MemberHeader *header,
                           MemberReadCallback *read_chunk, void *context)
{
    Member *member = vec_last(members);
    Bytes chunk = {};
    char *error = read_chunk(context, &chunk);
    member->is_candidate =
        is_check_candidate(format_detect_with_name(chunk, member->name).kind,
                           path_get_basename(member->name), header->is_executable);
    SpoolEntry *file = &member->contents;
    if (member->is_candidate || manifests_may_need_member(member->name, chunk.size == 0) ||
        loader_config_may_need_member(member->name)) {
        spool_begin_file(file);
        file->is_executable = header->is_executable;
    }
    /* Another name of the inode may supply the bytes. */
    members->skipped_count += !member->is_candidate && (header->size > 0 || !header->inode.inode);
    while (!error && chunk.size > 0) {
        error = charge_bytes(members->quota, chunk.size);
        if (!error && file->has_contents)
            error = spool_append(file, chunk);
        if (!error)
            error = read_chunk(context, &chunk);
    }
    if (!file->has_contents)
        file->size = header->size;
    return error;
}

char *members_add(MemberList *members, const MemberHeader *header, MemberReadCallback *read_chunk,
                  void *context)
{
    if (strlen(header->name) >= PATH_MAX || (header->target && strlen(header->target) >= PATH_MAX))
        return mem_strdup(
            "oversized member: its name or link target exceeds the limit of 4,095 bytes");
    char *error = package_quota_charge_members(members->quota, 1);
    if (error)
        return error;
    if (header->size >= members->quota->member_bytes)
        return mem_printf("oversized member of %" PRIu64 " bytes: " DECOMPRESSION_LIMIT_ERROR,
                          header->size);
    AUTO_FREE char *delimited_name = mem_printf("/%s/", header->name);
    Member member = {
        .kind = header->kind, .name = path_normalize(header->name), .inode = header->inode};
    member.is_ambiguous =
        header->is_ambiguous || strstr(delimited_name, "/../") || strcmp(member.name, "/?") == 0;
    if (header->target)
        member.target = header->kind == MEMBER_HARD_LINK ? path_normalize(header->target)
                                                         : mem_strdup(header->target);
    vec_push(members, member);
    return header->kind == MEMBER_FILE ? read_contents(members, header, read_chunk, context)
                                       : nullptr;
}

/* Within an inode, the names with bytes sort first. */
static int compare_inodes(const void *first, const void *second)
{
    const Member *a = *(Member *const *)first;
    const Member *b = *(Member *const *)second;
    const int order = file_id_compare(&a->inode, &b->inode);
    if (order)
        return order;
    const int size_order = (b->contents.size > 0) - (a->contents.size > 0);
    return size_order ? size_order : (a < b) - (a > b);
}

void members_resolve_inodes(MemberList *members, size_t first_index)
{
    VEC(Member *) links = {};
    for (size_t i = first_index; i < members->count; i++)
        if (members->items[i].inode.inode)
            vec_push(&links, &members->items[i]);
    if (links.count > 0)
        qsort((void *)links.items, links.count, sizeof(Member *), compare_inodes);
    const Member *source = nullptr;
    vec_each (link, &links) {
        Member *member = *link;
        if (!source || file_id_compare(&source->inode, &member->inode) != 0) {
            source = member;
        } else if (member->contents.size == 0 && source->contents.size > 0) {
            member->contents = source->contents;
            member->is_candidate = source->is_candidate;
            member->is_alias = true;
        }
    }
    vec_free(&links);
}

void members_free(MemberList *members)
{
    vec_each (member, members) {
        free(member->name);
        free(member->target);
    }
    vec_free(members);
}
