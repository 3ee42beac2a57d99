#include "toolchain/remedies.h"

#include "arch/arch.h"
#include "elf/records.h"

#include <elf.h>

#define NO_CFI_DIRECTIVES "has no CFI directives: run dwlint --fix on the linked file"

enum {
    TOOLCHAIN_NASM
};

/* The first match is used. */
static const Toolchain toolchains[] = {
    [TOOLCHAIN_NASM] = {"NASM", "NASM ", .is_assembler = true,
                        .remedies = {"NASM, like Yasm, " NO_CFI_DIRECTIVES,
                                     "assemble with nasm -g -F dwarf"}},
    {"Yasm", "yasm ", .is_assembler = true,
     .remedies = {"Yasm " NO_CFI_DIRECTIVES, "assemble with yasm -g dwarf2"}},
    {"GNU as", "GNU AS ", .is_assembler = true,
     .remedies = {"add .cfi directives to the assembly, with the patch of --fix-diff"}},
    {"GraalVM", "GraalVM", ".svm_heap", .omits_eh_frame = true,
     .remedies = {"GraalVM writes no .eh_frame for Java methods: run dwlint --fix on the image",
                  "build with native-image -g, and keep the .debug file that it writes",
                  "build with native-image -H:NativeLinkerOption=-Wl,--build-id"}},
    {"Go", "Go cmd/compile", ".go.buildinfo", .omits_eh_frame = true,
     .remedies = {"Go describes its frames in .debug_frame: build without -ldflags=-w and -s",
                  "build without -ldflags=-w and -s", "build with -ldflags=-B=gobuildid"}},
    {"rustc", "rustc version", .runtime_text = "/library/core/src/",
     .remedies = {"build with -C force-unwind-tables=yes; global_asm! needs .cfi directives",
                  "set debug = true and strip = false in the profile of Cargo.toml",
                  "build with -C link-arg=-Wl,--build-id"}},
    {"Zig", "zig ",
     .remedies = {"build with -funwind-tables", "build with -fno-strip", "build with --build-id"}},
    {"GHC", "The Glorious Glasgow Haskell", .runtime_text = "GHCRTS", .omits_eh_frame = true,
     .remedies = {"GHC writes CFI only to .debug_frame: compile with ghc -g", "compile with ghc -g",
                  "link with ghc -optl-Wl,--build-id"}},
    {"Free Pascal", "Free Pascal", ".fpc", .omits_eh_frame = true,
     .remedies = {nullptr, "compile with fpc -gw, and without -Xs", "link with fpc -k--build-id"}},
};

const Toolchain *toolchain_find_for_producer(const char *producer)
{
    /* The rest of a producer may be command-line options, which name any directory. */
    constexpr size_t MAX_NAME_LENGTH = 40;
    for (size_t i = 0; producer && i < COUNT_OF(toolchains); i++) {
        const char *text = toolchains[i].producer_text;
        if (memmem(producer, strnlen(producer, MAX_NAME_LENGTH), text, strlen(text)))
            return &toolchains[i];
    }
    return nullptr;
}

/* One occurrence is not enough: a tool that inspects such programs has the text once. */
static bool repeats_text(Bytes bytes, const char *text)
{
    const size_t length = strlen(text);
    const uint8_t *first = bytes.size ? memmem(bytes.data, bytes.size, text, length) : nullptr;
    return first && memmem(first + 1, bytes.size - (size_t)(first + 1 - bytes.data), text, length);
}

const Toolchain *toolchain_find_for_image(const Image *image)
{
    for (size_t i = 0; i < COUNT_OF(toolchains); i++)
        if (toolchains[i].marker_section && image_find_section(image, toolchains[i].marker_section))
            return &toolchains[i];
    const Section *comment = image_find_section(image, ".comment");
    Cursor cursor = cursor_create(comment ? comment->bytes : (Bytes){}, 0, false);
    while (!cursor_is_done(&cursor)) {
        const Toolchain *toolchain = toolchain_find_for_producer(cursor_read_string(&cursor));
        if (toolchain && !toolchain->is_assembler)
            return toolchain;
    }
    /* Distributions strip .comment. */
    const Section *constants = comment ? nullptr : image_find_section(image, ".rodata");
    for (size_t i = 0; constants && i < COUNT_OF(toolchains); i++)
        if (toolchains[i].runtime_text &&
            repeats_text(constants->bytes, toolchains[i].runtime_text))
            return &toolchains[i];
    return nullptr;
}

static bool is_nop_start(uint8_t byte)
{
    return byte == 0x90 || byte == 0x66 || byte == 0x0f;
}

/*
 * Returns 1 if NASM or Yasm wrote the x86 `padding`, -1 if GNU as or LLVM did, and otherwise 0.
 * Only the last two use the no-op with a CS prefix, which fills 10 bytes. A shorter no-op that
 * no other follows aligns to less than 16 bytes, as any assembler does.
 */
static int classify_padding(Bytes padding)
{
    static const struct {
        uint8_t prefix[9], size;
        int vote;
    } patterns[] = {
        {{0x66, 0x2e, 0x0f, 0x1f, 0x84}, 5, -1},
        {{0x66, 0x66, 0x2e, 0x0f, 0x1f}, 5, -1},
        {{0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90}, 9, 1}, /* NASM's `align` */
        {{0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00}, 8, 1},       /* its smartalign */
        {{0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00}, 6, 1},                   /* Yasm */
        {{0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00}, 7, 1},
        {{0x0f, 0x1f, 0x44, 0x00, 0x00}, 5, 1},
    };
    constexpr size_t MIN_PADDING_SIZE = 10;
    for (size_t i = 0; padding.size >= MIN_PADDING_SIZE && i < COUNT_OF(patterns); i++)
        if (memcmp(padding.data, patterns[i].prefix, patterns[i].size) == 0)
            return patterns[i].vote < 0 || is_nop_start(padding.data[patterns[i].size])
                       ? patterns[i].vote
                       : 0;
    return 0;
}

static bool has_nasm_source_file(const Image *image)
{
    SymbolRecord record;
    for (size_t i = 1; image_read_symbol(image, TABLE_SYMTAB, i, &record); i++) {
        const char *suffix =
            ELF64_ST_TYPE(record.info) == STT_FILE ? strrchr(record.name, '.') : nullptr;
        if (suffix && (strcmp(suffix, ".asm") == 0 || strcmp(suffix, ".nasm") == 0))
            return true;
    }
    return false;
}

const Toolchain *toolchain_find_for_assembly(const Image *image, const Ranges *functions)
{
    constexpr uint64_t FUNCTION_ALIGNMENT = 16;
    if (image->arch->alignment != 1)
        return nullptr;
    int64_t votes = has_nasm_source_file(image);
    vec_each (function, functions) {
        const Range padding = range_from_size(function->end, -function->end % FUNCTION_ALIGNMENT);
        votes += classify_padding(image_get_code(image, padding).bytes);
    }
    return votes > 0 ? &toolchains[TOOLCHAIN_NASM] : nullptr;
}

RemedyTopic rule_get_remedy_topic(RuleId rule)
{
    switch (rule) {
    case RULE_FDE_MISSING:
    case RULE_FDE_MISSING_NODEBUG:
    case RULE_FDE_DEBUG_ONLY:
        return REMEDY_MISSING_CFI;
    case RULE_DEBUG_INFO_MISSING:
        return REMEDY_MISSING_DWARF;
    case RULE_BUILD_ID_MISSING:
        return REMEDY_MISSING_BUILD_ID;
    default:
        return REMEDY_TOPIC_COUNT;
    }
}
