#include "refusals.h"

#include "elf/file.h"
#include "elf/spool.h"
#include "elf_editor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>
#include <unistd.h>

char *refusal_check_input(const Input *input, const Binary *binary)
{
    if (input->is_appended)
        return mem_strdup("it is an image appended to another file");
    if (input->member_offsets.count > 0)
        return mem_strdup("it is a member of a package or an archive; extract it and repair the "
                          "extracted file");
    if (spool_find(input_get_file_path(input)))
        return mem_strdup("it is a compressed file or a stream; repair an uncompressed file");
    if (binary->image->type == ET_REL)
        return mem_strdup("it is an object file or a kernel module; repair the linked file, or "
                          "patch the source with --fix-diff");
    if (!binary->has_code)
        return mem_strdup("it is a debug file, which has no code; repair its binary");
    if (binary->image->sections.count <= 1)
        return mem_strdup(NO_SECTION_HEADERS_REASON);
    return nullptr;
}

static const char *find_any_section(const Image *image, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (image_find_section(image, names[i]))
            return names[i];
    return nullptr;
}

/* The first byte of these attributes is the kernel's enum evm_ima_xattr_type. */
static bool has_signature_attribute(const char *path, const char *name)
{
    enum {
        DIGITAL_SIGNATURE = 3,
        PORTABLE_SIGNATURE = 5,
        VERITY_SIGNATURE = 6
    };
    uint8_t value[4096];
    return getxattr(path, name, value, sizeof value) > 0 &&
           (value[0] == DIGITAL_SIGNATURE || value[0] == PORTABLE_SIGNATURE ||
            value[0] == VERITY_SIGNATURE);
}

/* FIPS builds verify themselves against .NAME.hmac or, for NSS, NAME.chk. */
static char *find_checksum_file(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    const char *suffix = strstr(name, ".so");
    AUTO_FREE char *hmac_path = mem_printf("%.*s.%s.hmac", (int)(name - path), path, name);
    AUTO_FREE char *nss_path =
        suffix ? mem_printf("%.*s.chk", (int)(suffix - path), path) : nullptr;
    if (access(hmac_path, F_OK) == 0)
        return mem_strdup(hmac_path);
    return nss_path && access(nss_path, F_OK) == 0 ? mem_strdup(nss_path) : nullptr;
}

static char *find_signature(const Image *image, const char *path)
{
    static const char trailer[] = "~Module signature appended~\n";
    static const char *const sections[] = {
        ".signature",  "signature",   ".sig",      ".sign",           ".SUNW_signature",
        ".module_sig", ".sha256_sig", ".codesign", ".note.signature", ".note.fdo.integrity"};
    const Bytes file = image_get_file_bytes(image);
    const size_t trailer_size = sizeof trailer - 1;
    if (file.size >= trailer_size &&
        memcmp(file.data + file.size - trailer_size, trailer, trailer_size) == 0)
        return mem_strdup("an appended signature");
    const char *section = find_any_section(image, sections, COUNT_OF(sections));
    if (section)
        return mem_printf("section %s", section);
    if (has_signature_attribute(path, "security.ima") ||
        has_signature_attribute(path, "security.evm"))
        return mem_strdup("an IMA or EVM attribute");
    struct statx status;
    if (statx(AT_FDCWD, path, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_VERITY))
        return mem_strdup("fs-verity");
    return find_checksum_file(path);
}

static char *find_firmware_evidence(const Image *image)
{
    static const char *const sections[] = {
        "__ksymtab",   ".modinfo",      ".head.text", ".init.text", ".orc_unwind",
        ".isr_vector", ".vector_table", ".vectors",   ".multiboot", ".multiboot_header"};
    const char *section = find_any_section(image, sections, COUNT_OF(sections));
    if (section)
        return mem_printf("it has section %s", section);
    if (image_get_file_bytes(image).data[EI_OSABI] == ELFOSABI_STANDALONE)
        return mem_strdup("EI_OSABI is ELFOSABI_STANDALONE");
    bool maps_header = false;
    vec_each (segment, &image->segments) {
        if (segment->type != PT_LOAD)
            continue;
        if (segment->memory.start > INT64_MAX)
            return mem_printf("it is loaded at 0x%" PRIx64, segment->memory.start);
        maps_header |= segment->file_offset == 0;
    }
    return maps_header || image_find_segment(image, PT_DYNAMIC)
               ? nullptr
               : mem_strdup("no PT_LOAD contains its ELF header");
}

char *refusal_check_contents(const Image *image, const char *path)
{
    AUTO_FREE char *signature = find_signature(image, path);
    if (signature)
        return mem_printf("it is signed (%s), and a rewrite would invalidate the signature; repair "
                          "it before signing",
                          signature);
    AUTO_FREE char *evidence = find_firmware_evidence(image);
    return evidence ? mem_printf("it is a kernel or firmware (%s), whose loader and unwinder would "
                                 "not use a new segment",
                                 evidence)
                    : nullptr;
}

char *refusal_check_symlink(const char *path, const char *const *input_paths,
                            size_t input_path_count)
{
    for (size_t i = 0; i < input_path_count; i++) {
        AUTO_FREE char *input = realpath(input_paths[i], nullptr);
        struct stat status;
        if (!input || lstat(input_paths[i], &status) != 0)
            continue;
        const size_t length = strlen(input);
        if (strncmp(path, input, length) == 0 &&
            (path[length] == '/' || length == 1 || (!path[length] && !S_ISLNK(status.st_mode))))
            return nullptr;
    }
    return mem_printf("it is a symbolic link to %s, which is not among the inputs; name that file",
                      path);
}
