#include "elf/format.h"

#include "base/memory.h"

#include <ar.h>
#include <ctype.h>
#include <elf.h>
#include <fnmatch.h>

#define MAGIC(text) {(const uint8_t *)(text), sizeof(text) - 1}
#define MACH_O                                                                                     \
    {FORMAT_FOREIGN_CODE, "a Mach-O file, and dwlint reads only ELF: check its dSYM with "         \
                          "`dwarfdump --verify`"}
#define COFF                                                                                       \
    {FORMAT_FOREIGN_CODE, "a PE/COFF object, and dwlint reads only ELF: check its DWARF with "     \
                          "`llvm-dwarfdump --verify`"}
#define BITCODE {FORMAT_IR, "LLVM bitcode, where an ELF file is needed"}
#define IR_TEXT {FORMAT_IR, "LLVM IR, where an ELF file is needed"}
#define PROFILE {FORMAT_PROFILE, "a perf.data profile, where a binary is needed"}
#define PACKAGE(kind, name) {kind, name ", where a single ELF file is needed: unpack it first"}
#define ZIP PACKAGE(FORMAT_ZIP, "a zip archive")
#define TAR PACKAGE(FORMAT_TAR, "a tar archive")
#define CPIO PACKAGE(FORMAT_CPIO, "a cpio archive")

/* The first match wins. */
static const struct {
    Bytes magic;
    FileFormat format;
} signatures[] = {
    {MAGIC(ARMAG "debian-binary"), PACKAGE(FORMAT_DEB, "a Debian package")},
    {MAGIC("\xed\xab\xee\xdb"), PACKAGE(FORMAT_RPM, "an RPM package")},
    {MAGIC("PK\3\4"), ZIP},
    {MAGIC("PK\5\6"), {FORMAT_OTHER, "nothing to check: an empty zip archive"}},
    {MAGIC(ARMAG), {FORMAT_ARCHIVE, "an archive, where a single ELF file is needed"}},
    {MAGIC("!<thin>\n"), {FORMAT_THIN_ARCHIVE, "an archive, where a single ELF file is needed"}},
    {MAGIC("\xfe\xed\xfa\xce"), MACH_O},
    {MAGIC("\xfe\xed\xfa\xcf"), MACH_O},
    {MAGIC("\xce\xfa\xed\xfe"), MACH_O},
    {MAGIC("\xcf\xfa\xed\xfe"), MACH_O},
    {MAGIC("\xca\xfe\xba\xbe"), MACH_O},
    {MAGIC("\xca\xfe\xba\xbf"), MACH_O},
    {MAGIC("MZ"),
     {FORMAT_FOREIGN_CODE,
      "a PE (Windows or EFI) file, and dwlint reads only ELF: check its DWARF "
      "with `llvm-dwarfdump --verify`, or check the ELF file it was made from"}},
    {MAGIC("\x64\x86"), COFF},
    {MAGIC("\x4c\x01"), COFF},
    {MAGIC("\x64\xaa"), COFF},
    {MAGIC("go object "),
     {FORMAT_FOREIGN_CODE, "an object in Go's own format: check the linked program"}},
    {MAGIC("\0asm"),
     {FORMAT_FOREIGN_CODE, "a WebAssembly module, and dwlint reads only ELF: check its DWARF with "
                           "`llvm-dwarfdump --verify`"}},
    {MAGIC("BC\xc0\xde"), BITCODE},
    {MAGIC("\xde\xc0\x17\x0b"), BITCODE},
    {MAGIC("; ModuleID = "), IR_TEXT},
    {MAGIC("PERFILE2"), PROFILE},
    {MAGIC("2ELIFREP"), PROFILE},
    {MAGIC("#!"), {FORMAT_OTHER, "a script, not an ELF file: check the program that it runs"}},
};

static bool has_magic_at_offset(Bytes head, size_t offset, Bytes magic)
{
    return head.size >= offset + magic.size &&
           memcmp(head.data + offset, magic.data, magic.size) == 0;
}

static bool starts_with(Bytes head, Bytes magic)
{
    return has_magic_at_offset(head, 0, magic);
}

Compression format_detect_compression(Bytes head)
{
    static const struct {
        Bytes magic;
        Compression compression;
    } magics[] = {
        {MAGIC("\x1f\x8b\x08"), COMPRESSION_GZIP},     {MAGIC("\xfd\x37zXZ"), COMPRESSION_XZ},
        {MAGIC("\x28\xb5\x2f\xfd"), COMPRESSION_ZSTD}, {MAGIC("\x04\x22\x4d\x18"), COMPRESSION_LZ4},
        {MAGIC("\x02\x21\x4c\x18"), COMPRESSION_LZ4},  {MAGIC("LZIP\1"), COMPRESSION_LZIP},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (starts_with(head, magics[i].magic))
            return magics[i].compression;
    /* A skippable frame: RFC 8878, section 3.1.2. lz4 has the same ones. */
    if (has_magic_at_offset(head, 1, (Bytes)MAGIC("\x2a\x4d\x18")) && head.data[0] >> 4 == 5)
        return COMPRESSION_ZSTD;
    /* The header is followed by a block or, in an empty stream, by the footer. */
    if (starts_with(head, (Bytes)MAGIC("BZh")) &&
        (has_magic_at_offset(head, 4, (Bytes)MAGIC("1AY&SY")) ||
         has_magic_at_offset(head, 4, (Bytes)MAGIC("\x17rE8P\x90"))))
        return COMPRESSION_BZIP2;
    /* The format has no magic. These are the usual properties, and an unknown size. */
    if (starts_with(head, (Bytes)MAGIC("\x5d\0\0")) &&
        has_magic_at_offset(head, 5, (Bytes)MAGIC("\xff\xff\xff\xff\xff\xff\xff\xff")))
        return COMPRESSION_LZMA;
    return COMPRESSION_NONE;
}

static bool is_tar(Bytes head)
{
    constexpr size_t MAGIC_OFFSET = 257;
    return has_magic_at_offset(head, MAGIC_OFFSET, (Bytes)MAGIC("ustar\0")) ||
           has_magic_at_offset(head, MAGIC_OFFSET, (Bytes)MAGIC("ustar  \0"));
}

/* The ASCII formats, whose header consists of digits up to the first file name. */
static bool is_cpio(Bytes head)
{
    constexpr size_t MIN_HEADER_SIZE = 76;
    if (head.size < MIN_HEADER_SIZE || !starts_with(head, (Bytes)MAGIC("07070")))
        return false;
    for (size_t i = 0; i < MIN_HEADER_SIZE; i++)
        if (!isxdigit(head.data[i]))
            return false;
    return true;
}

static bool is_core(Bytes head)
{
    const bool big_endian = head.size > EI_DATA && head.data[EI_DATA] == ELFDATA2MSB;
    Cursor cursor = cursor_create(head, EI_NIDENT, big_endian);
    return cursor_read_u16(&cursor) == ET_CORE;
}

/* A class file shares its magic with universal Mach-O, and has its version at the offset of
 * nfat_arch, which is small. */
static bool is_java_class(Bytes head)
{
    constexpr int FIRST_JAVA_VERSION = 45;
    Cursor cursor = cursor_create(head, 0, true);
    const uint32_t magic = cursor_read_u32(&cursor);
    return magic == 0xcafebabe && cursor_read_u32(&cursor) >= FIRST_JAVA_VERSION;
}

static bool is_linker_script(Bytes head)
{
    static const char *const keywords[] = {
        "GNU ld script", "GROUP(",      "GROUP (",    "INPUT(",   "INPUT (",
        "OUTPUT_FORMAT", "OUTPUT_ARCH", "SEARCH_DIR", "SECTIONS", "EXTERN(",
        "EXTERN (",      "PROVIDE(",    "PROVIDE (",  "INCLUDE "};
    if (memchr(head.data, 0, head.size))
        return false;
    /* A licence comment can fill all of `head`. */
    if (starts_with(head, (Bytes)MAGIC("/*")) && !memmem(head.data, head.size, "*/", 2))
        return true;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (memmem(head.data, head.size, keywords[i], strlen(keywords[i])))
            return true;
    return false;
}

/* Tests the first line that is not a comment. */
static bool is_ir_text(Bytes head)
{
    static const char *const patterns[] = {
        "source_filename = \"*", "target datalayout = \"*", "target triple = \"*", "define * @*(*",
        "declare * @*(*",        "module asm \"*",          "%* = type [{<o]*",    "$* = comdat *",
        "@* = *global *",        "@* = *constant *"};
    if (memchr(head.data, 0, head.size))
        return false;
    char text[FORMAT_HEAD_SIZE + 1] = "";
    memcpy(text, head.data, head.size);
    char *line = text + strspn(text, " \t\r\n");
    while (*line == ';') {
        line += strcspn(line, "\n");
        line += strspn(line, " \t\r\n");
    }
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], line, 0) == 0)
            return true;
    return false;
}

FileFormat format_detect(Bytes head)
{
    if (head.size == 0)
        return (FileFormat){FORMAT_EMPTY, "the file is empty"};
    if (head.size > FORMAT_HEAD_SIZE)
        head.size = FORMAT_HEAD_SIZE;
    if (starts_with(head, (Bytes)MAGIC(ELFMAG)))
        return is_core(head) ? (FileFormat){FORMAT_CORE, "a core dump, where a binary is needed"}
                             : (FileFormat){FORMAT_ELF, nullptr};
    if (format_detect_compression(head) != COMPRESSION_NONE)
        return (FileFormat)PACKAGE(FORMAT_COMPRESSED, "a compressed file");
    /* A tar starts with a file name, which may look like a magic number. An ar or zip archive may
     * contain a tar near its start. */
    if (is_tar(head) && !starts_with(head, (Bytes)MAGIC(ARMAG)) &&
        !starts_with(head, (Bytes)MAGIC("PK\3\4")))
        return (FileFormat)TAR;
    if (is_cpio(head))
        return (FileFormat)CPIO;
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (starts_with(head, signatures[i].magic) && !is_java_class(head))
            return signatures[i].format;
    if (is_ir_text(head))
        return (FileFormat)IR_TEXT;
    if (is_linker_script(head))
        return (FileFormat){FORMAT_OTHER,
                            "a linker script, not an ELF file: check the libraries that it names"};
    return (FileFormat){FORMAT_UNKNOWN, "not an ELF file"};
}

static bool has_extension(const char *name, const char *const *extensions, size_t count)
{
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < count; i++)
        if (strcmp(dot + 1, extensions[i]) == 0)
            return true;
    return false;
}

FileFormat format_detect_with_name(Bytes head, const char *name)
{
    const FileFormat format = format_detect(head);
    /* V7 tar has no magic number, and an empty tar is all zeros. */
    if (format.kind == FORMAT_UNKNOWN && fnmatch("*.tar", name, 0) == 0)
        return (FileFormat)TAR;
    /* The magic number of binary cpio, the default of GNU cpio, has only two bytes. */
    if (format.kind == FORMAT_UNKNOWN && fnmatch("*.cpio", name, 0) == 0)
        return (FileFormat)CPIO;
    /* An executable zip has a script before the archive. */
    static const char *const executable_zip_extensions[] = {"jar", "war", "pex", "pyz", "zip"};
    if (starts_with(head, (Bytes)MAGIC("#!")) &&
        has_extension(name, executable_zip_extensions, COUNT_OF(executable_zip_extensions)))
        return (FileFormat)ZIP;
    /* Lexers for flex are named *.ll too, but start with none of these. */
    const bool may_be_ir = format.kind == FORMAT_UNKNOWN && head.data[0] &&
                           strchr(";!@", head.data[0]) && fnmatch("*.ll", name, 0) == 0;
    return may_be_ir ? (FileFormat)IR_TEXT : format;
}

bool format_is_recording(FormatKind kind)
{
    return kind == FORMAT_CORE || kind == FORMAT_PROFILE;
}

bool format_needs_unpacking(FormatKind kind)
{
    return kind == FORMAT_DEB || kind == FORMAT_RPM || kind == FORMAT_ZIP || kind == FORMAT_TAR ||
           kind == FORMAT_CPIO || kind == FORMAT_COMPRESSED;
}

bool format_may_contain_code(FormatKind kind)
{
    return kind == FORMAT_ELF || kind == FORMAT_IR || kind == FORMAT_ARCHIVE ||
           kind == FORMAT_THIN_ARCHIVE || format_needs_unpacking(kind);
}

char *strip_compression_suffix(const char *name)
{
    static const char *const plain_extensions[] = {"gz", "xz", "zst", "bz2", "lz4", "lz", "lzma"};
    static const char *const tar_extensions[] = {"tgz", "txz", "tzst", "tbz", "tbz2"};
    const bool is_tar_extension = has_extension(name, tar_extensions, COUNT_OF(tar_extensions));
    if (!is_tar_extension && !has_extension(name, plain_extensions, COUNT_OF(plain_extensions)))
        return mem_strdup(name);
    return mem_printf("%.*s%s", (int)(strrchr(name, '.') - name), name,
                      is_tar_extension ? ".tar" : "");
}

bool is_software_package_name(const char *name)
{
    static const char *const extensions[] = {"deb", "ddeb", "udeb", "rpm", "whl", "conda", "apk"};
    AUTO_FREE char *inner = strip_compression_suffix(name);
    const bool is_compressed = strcmp(inner, name) != 0;
    /* macOS leaves a ._NAME beside each file. */
    return name[0] != '.' &&
           (has_extension(name, extensions, COUNT_OF(extensions)) ||
            (is_compressed && (is_binary_name(inner) || fnmatch("*.tar", inner, 0) == 0)));
}

bool is_package_name(const char *name)
{
    constexpr size_t SHA256_DIGITS = 64;
    static const char *const extensions[] = {
        "deb", "ddeb", "udeb", "rpm", "whl", "conda", "apk", "tar",  "cpio", "zip", "jar", "war",
        "ear", "aar",  "aab",  "egg", "ipk", "nupkg", "gem", "vsix", "pex",  "pyz", "oci"};
    AUTO_FREE char *inner = strip_compression_suffix(name);
    return has_extension(inner, extensions, COUNT_OF(extensions)) ||
           (strlen(inner) == SHA256_DIGITS && strspn(inner, "0123456789abcdef") == SHA256_DIGITS);
}

bool is_binary_name(const char *name)
{
    static const char *const patterns[] = {"*.so", "*.o", "*.ko", "*.a", "*.rlib"};
    /* A version is digits and dots, so libfoo.so.1.sha256 has none. */
    for (const char *so = name; name[0] != '.' && (so = strstr(so, ".so.")); so++) {
        const char *version = so + strlen(".so.");
        if (isdigit((unsigned char)*version) && !version[strspn(version, "0123456789.")])
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_PERIOD) == 0)
            return true;
    return false;
}
