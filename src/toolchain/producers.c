#include "toolchain/producer.h"

#include <ctype.h>
#include <dwarf.h>
#include <string.h>

/* DW_LANG_* codes added after DWARF 5. */
constexpr uint16_t LANG_ZIG = 0x27;
constexpr uint16_t LANG_ASSEMBLY = 0x31;

/* The first match is used. */
static const Producer producers[] = {
    {
        .name = "Go",
        .language = DW_LANG_Go,
        .producer_prefix = "Go ", /* gccgo and gollvm follow the C convention */
        .marker_section = ".go.buildinfo",
        .traits = TRAIT_NO_CALLEE_SAVES | TRAIT_OWN_UNWINDER | TRAIT_GROWS_STACK |
                  TRAIT_SAVES_FP_BELOW_SP | TRAIT_GUARDS_LITERAL_POOLS | TRAIT_LATE_RANGE_ENDS,
        .link_copy_column = 3, /* x3, to runtime.morestack on AArch64 */
        /* The linker derives the CFI from the declared frame size. */
        .no_cfi_source_suffix = ".s",
    },
    {
        .name = "Zig",
        .language = LANG_ZIG, /* only from its own back end; with LLVM the language is C99 */
        .argument_register = "rbx",
    },
    {
        .name = "an assembler",
        .language = DW_LANG_Mips_Assembler,
        /* The dummy frame base is NASM's. */
        .traits = TRAIT_HAND_WRITTEN | TRAIT_DIES_FROM_SYMBOLS | TRAIT_DUMMY_FRAME_BASE,
    },
    {
        .name = "an assembler",
        .language = LANG_ASSEMBLY,
        .traits = TRAIT_HAND_WRITTEN | TRAIT_DIES_FROM_SYMBOLS,
    },
};

static const Producer default_producer = {.name = "a compiler"};

/* OCaml emits assembly, so its units are the assembler's, and only its symbols identify it. */
static const Producer ocaml = {.name = "OCaml", .traits = TRAIT_NO_CALLEE_SAVES};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool matches_producer_prefix(const DwarfUnit *unit, const Producer *producer)
{
    return !producer->producer_prefix || !unit->producer ||
           has_prefix(unit->producer, producer->producer_prefix);
}

/* Such as f.part.0, f.isra.0 and f.cold. No name in OCaml's source starts with a digit. */
static bool has_c_clone_suffix(const char *symbol)
{
    const char *suffix = strrchr(symbol, '.');
    return suffix &&
           (strcmp(suffix, ".cold") == 0 || !suffix[1 + strspn(suffix + 1, "0123456789")]);
}

/* camlModule__name, where later versions use "." or "$" as the separator; or a link-time helper. */
static bool is_ocaml_symbol(const char *symbol)
{
    static const char *const generated_prefixes[] = {"caml_apply", "caml_curry", "caml_send",
                                                     "caml_tuplify"};
    if (!has_prefix(symbol, "caml") || has_c_clone_suffix(symbol))
        return false;
    if (isupper((unsigned char)symbol[strlen("caml")]))
        return strstr(symbol, "__") || strpbrk(symbol, ".$");
    for (size_t i = 0; i < COUNT_OF(generated_prefixes); i++)
        if (has_prefix(symbol, generated_prefixes[i]) &&
            isdigit((unsigned char)symbol[strlen(generated_prefixes[i])]))
            return true;
    return strcmp(symbol, "caml_program") == 0;
}

const Producer *producer_find_for_symbol(const char *symbol)
{
    return is_ocaml_symbol(symbol) ? &ocaml : nullptr;
}

const Producer *producer_get_for_unit(const DwarfUnit *unit)
{
    for (size_t i = 0; unit->language && i < COUNT_OF(producers); i++) {
        const Producer *producer = &producers[i];
        if (unit->language == producer->language && matches_producer_prefix(unit, producer))
            return producer;
    }
    return &default_producer;
}

const Producer *producer_get_without_unit(const Image *image, bool is_in_debug_frame)
{
    for (size_t i = 0; is_in_debug_frame && i < COUNT_OF(producers); i++) {
        if (producers[i].marker_section && image_find_section(image, producers[i].marker_section))
            return &producers[i];
    }
    return &default_producer;
}

bool unit_is_compiler_runtime(const DwarfUnit *unit)
{
    return unit->producer && strstr(unit->producer, " -fbuilding-libgcc");
}

bool unit_renames_changed_functions(const DwarfUnit *unit)
{
    return unit->producer && has_prefix(unit->producer, "GNU ");
}
