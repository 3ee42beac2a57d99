#include "atomic_write.h"

#include "base/memory.h"
#include "io/temporary_file.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

static char *format_errno(const char *action, const char *object)
{
    return mem_printf("cannot %s %s: %s", action, object, strerror(errno));
}

static bool write_all(int descriptor, Bytes contents)
{
    for (size_t offset = 0; offset < contents.size;) {
        const ssize_t count = write(descriptor, contents.data + offset, contents.size - offset);
        if (count < 0 && errno != EINTR)
            return false;
        offset += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static char *copy_attributes(int descriptor, const char *source_path, bool is_required)
{
    AUTO_FREE char *names = mem_alloc(XATTR_LIST_MAX, 1);
    AUTO_FREE char *value = mem_alloc(XATTR_SIZE_MAX, 1);
    const ssize_t names_size = listxattr(source_path, names, XATTR_LIST_MAX);
    if (names_size < 0 && errno != ENOTSUP && is_required)
        return format_errno("list the extended attributes of", source_path);
    /* The new file may have inherited the default ACL of its directory. */
    (void)fremovexattr(descriptor, "system.posix_acl_access");
    for (ssize_t offset = 0; offset < names_size; offset += (ssize_t)strlen(names + offset) + 1) {
        const char *name = names + offset;
        /* These are hashes of the old contents, which the kernel computes again. */
        if (strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0)
            continue;
        const ssize_t size = getxattr(source_path, name, value, XATTR_SIZE_MAX);
        if ((size < 0 || fsetxattr(descriptor, name, value, (size_t)size, 0) != 0) && is_required)
            return format_errno("keep the extended attribute", name);
    }
    return nullptr;
}

/* The order matters: write and chown clear file capabilities and the set-user-ID bit. */
static char *copy_metadata(int descriptor, const char *source_path, bool is_required)
{
    struct stat status;
    if (stat(source_path, &status) != 0)
        return format_errno("read the mode of", source_path);
    const bool keeps_owner = fchown(descriptor, status.st_uid, status.st_gid) == 0;
    if (!keeps_owner && is_required)
        return format_errno("keep the owner of", source_path);
    char *error = copy_attributes(descriptor, source_path, is_required);
    if (!error &&
        fchmod(descriptor, status.st_mode & (keeps_owner ? ALLPERMS : ACCESSPERMS)) != 0 &&
        is_required)
        return format_errno("keep the mode of", source_path);
    return error;
}

static bool is_source_unchanged(const FileBuffer *source)
{
    struct stat status;
    return stat(source->path, &status) == 0 && status.st_dev == source->id.device &&
           status.st_ino == source->id.inode && status.st_mtim.tv_sec == source->mtime.tv_sec &&
           status.st_mtim.tv_nsec == source->mtime.tv_nsec;
}

static char *commit_temporary(TemporaryFile *file, const char *target_path, Bytes contents,
                              const FileBuffer *source, bool is_in_place)
{
    if (!write_all(file->descriptor, contents))
        return format_errno("write", target_path);
    char *error = copy_metadata(file->descriptor, source->path, is_in_place);
    if (error)
        return error;
    if (fsync(file->descriptor) != 0)
        return format_errno("write", target_path);
    if (!is_source_unchanged(source))
        return mem_strdup("the file changed while it was repaired");
    if (!temporary_file_commit(file, target_path))
        return format_errno("replace", target_path);
    return nullptr;
}

char *atomic_write_file(const char *target_path, Bytes contents, const FileBuffer *source,
                        bool is_in_place)
{
    struct stat status;
    if (lstat(target_path, &status) == 0 && !S_ISREG(status.st_mode))
        return mem_printf("%s is %s", target_path,
                          S_ISLNK(status.st_mode) ? "a symbolic link" : "not a regular file");
    TemporaryFile file;
    if (!temporary_file_open(&file, target_path))
        return format_errno("create a file in the directory of", target_path);
    char *error = commit_temporary(&file, target_path, contents, source, is_in_place);
    temporary_file_close(&file);
    return error;
}
