/* File format detection from magic numbers and file names. */
#pragma once

#include "base/cursor.h"

typedef enum {
    FORMAT_ELF,
    FORMAT_CORE,
    FORMAT_PROFILE, /* perf.data */
    FORMAT_ARCHIVE,
    FORMAT_THIN_ARCHIVE,
    FORMAT_DEB,
    FORMAT_RPM,
    FORMAT_ZIP,
    FORMAT_TAR,
    FORMAT_CPIO,
    FORMAT_COMPRESSED,
    FORMAT_IR,           /* LLVM's, as text or bitcode */
    FORMAT_FOREIGN_CODE, /* a program, but not in ELF */
    FORMAT_OTHER,        /* recognized, but without machine code, such as a script */
    FORMAT_EMPTY,
    FORMAT_UNKNOWN,
} FormatKind;

typedef struct {
    FormatKind kind;
    const char *rejection; /* why it cannot be opened as ELF, and what to do instead */
} FileFormat;

typedef enum {
    COMPRESSION_NONE,
    COMPRESSION_BZIP2,
    COMPRESSION_GZIP,
    COMPRESSION_LZ4,
    COMPRESSION_LZIP,
    COMPRESSION_LZMA,
    COMPRESSION_XZ,
    COMPRESSION_ZSTD,
} Compression;

constexpr int FORMAT_HEAD_SIZE = 1024;

/* Reads at most FORMAT_HEAD_SIZE bytes of `head`. `rejection` is a static string. */
FileFormat format_detect(Bytes head);

/* Like format_detect, but falls back on `name` for textual IR and archives without a magic number.
 */
FileFormat format_detect_with_name(Bytes head, const char *name);

Compression format_detect_compression(Bytes head);

/* Whether it records processes: a core or a profile. */
bool format_is_recording(FormatKind kind);
/* Whether it is a package or a compressed file. */
bool format_needs_unpacking(FormatKind kind);
/* Whether a file of this `kind` can be checked, or may contain files that can. */
bool format_may_contain_code(FormatKind kind);

/* Malloc'ed: foo.ko for foo.ko.xz, and foo.tar for foo.tgz. */
[[nodiscard]] char *strip_compression_suffix(const char *name);
/* Whether `name` is typical of a package or a container image layer. */
bool is_package_name(const char *name);
/* Whether `name` is specific to software packages: a .deb, but not a .zip. */
bool is_software_package_name(const char *name);

/* Whether `name` is that of a library, an object file or a static archive. */
bool is_binary_name(const char *name);
