/* The members of an archive, as a list. The bytes of those that may need checking are spooled. */
#pragma once

#include "base/vec.h"
#include "elf/spool.h"

/* The remaining resource limits. A package shares them with its nested packages. */
typedef struct {
    uint64_t member_count;
    uint64_t member_bytes;
    uint64_t stream_bytes;
} PackageQuota;

typedef enum {
    MEMBER_FILE,
    MEMBER_DIRECTORY,
    MEMBER_SYMLINK,
    MEMBER_HARD_LINK,
    MEMBER_SPECIAL, /* a device, FIFO or socket */
} MemberKind;

typedef struct {
    MemberKind kind;
    char *name;          /* starts with a slash, and has no "." or ".." */
    char *target;        /* of a link; that of a hard link is normalized like `name` */
    SpoolEntry contents; /* of a MEMBER_FILE; it has no path */
    FileId inode;        /* nonzero if cpio may store the bytes under another name of this file */
    bool is_candidate;   /* it may need checking */
    bool is_alias;       /* `contents` came from another name of `inode` */
    bool is_ambiguous;   /* extractors disagree on whether it replaces a member of the same name */
} Member;

/* In the order of the archive. A name may recur. */
typedef struct {
    Member *items;
    size_t count, capacity;
    size_t skipped_count;
    PackageQuota *quota;
} MemberList;

/* A member as its archive describes it. */
typedef struct {
    MemberKind kind;
    const char *name, *target;
    uint64_t size;
    FileId inode;
    bool is_executable;
    bool is_ambiguous;
} MemberHeader;

constexpr size_t MEMBER_CHUNK_SIZE = 128 << 10;

/* Returns the next bytes of a member in *chunk: MEMBER_CHUNK_SIZE of them, or fewer at its end. */
typedef char *MemberReadCallback(void *context, Bytes *chunk);

/* The functions that return a string return a malloc'ed error message, or null on success. */

/* Appends a member. Calls `read_chunk` for the bytes of a MEMBER_FILE. */
[[nodiscard]] char *members_add(MemberList *members, const MemberHeader *header,
                                MemberReadCallback *read_chunk, void *context);
/* Gives all names of an inode its bytes. The last archive starts at `first_index`. */
void members_resolve_inodes(MemberList *members, size_t first_index);
void members_free(MemberList *members);

/* Returns `name` as a malloc'ed absolute path without "." or "..", confined to the package root. */
[[nodiscard]] char *path_normalize(const char *name);

PackageQuota package_quota_create(uint64_t size);
[[nodiscard]] char *package_quota_charge_members(PackageQuota *quota, size_t member_count);
bool package_quota_is_exhausted(const PackageQuota *quota);

/*
 * Whether `error_message` says that the bytes of a package are invalid or cannot be decoded, as
 * opposed to a failure of the host or an exhausted quota. A message starts with its category.
 */
bool is_malformed_package_error(const char *error_message);
