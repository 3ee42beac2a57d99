/* Resolves the pointers in CIEs and LSDA type tables as the runtime does after loading. */
#include "steps.h"

#include "base/sort.h"
#include "dwarf/cfi.h"
#include "elf/records.h"
#include "toolchain/routines.h"

#include <ctype.h>
#include <limits.h>

constexpr size_t MAX_CHECKED_NAME_LENGTH = 64;
constexpr uint32_t SECTION_TYPE_ANDROID_REL = 0x60000001;
constexpr uint32_t SECTION_TYPE_ANDROID_RELA = 0x60000002;

/* The value of a pointer-sized word at run time. */
typedef struct {
    enum {
        WORD_UNMAPPED, /* there is no such word */
        WORD_UNKNOWN,  /* a linker or the loader fills it in */
        WORD_SYMBOL,
        WORD_ADDRESS,
    } kind;
    const char *symbol;
    uint64_t address; /* for a symbol, of this file's definition; or 0 */
    uint8_t symbol_type;
} RuntimeWord;

static void add_relocation(Unwind *unwind, const Image *image, const RelocationRecord *record)
{
    SymbolRecord symbol = {};
    if (record->symbol && image_read_symbol(image, TABLE_DYNSYM, record->symbol, &symbol) &&
        *symbol.name) {
        /* Only a copy relocation has the address of its own symbol. */
        const bool is_copy = symbol.section && symbol.value == record->offset;
        vec_push(is_copy ? &unwind->copy_relocations : &unwind->relocations,
                 {record->offset, symbol.name, symbol.size,
                  symbol.section ? symbol.value + (uint64_t)record->addend : 0,
                  ELF64_ST_TYPE(symbol.info)});
    } else if (record->has_addend && record->type != 0) {
        vec_push(&unwind->relocations,
                 {record->offset, .value = symbol.value + (uint64_t)record->addend});
    }
}

void unwind_read_relocations(Unwind *unwind)
{
    const Image *image = unwind->layout->binary->image;
    unwind->has_unsupported_relocations =
        image_find_segment(image, PT_DYNAMIC) && !image_find_section(image, ".dynsym");
    for (size_t table = 0; image->type != ET_REL && table < image->sections.count; table++) {
        const uint32_t type = image->sections.items[table].type;
        unwind->has_unsupported_relocations |= type == SECTION_TYPE_ANDROID_REL ||
                                               type == SECTION_TYPE_ANDROID_RELA ||
                                               type == SECTION_TYPE_CREL;
        RelocationRecord record;
        for (size_t i = 0; (type == SHT_REL || type == SHT_RELA) &&
                           image_read_relocation(image, table, i, &record);
             i++)
            add_relocation(unwind, image, &record);
    }
    vec_sort_by(&unwind->relocations, address);
    vec_sort_by(&unwind->copy_relocations, address);
}

static const DynamicRelocation *find_preceding_relocation(const DynamicRelocations *relocations,
                                                          uint64_t address)
{
    const size_t after = vec_upper_bound(relocations, address, address);
    return after ? &relocations->items[after - 1] : nullptr;
}

/* The name of the object that the loader copies over this address, or nullptr. */
static const char *find_copied_symbol(const Unwind *unwind, uint64_t address)
{
    const DynamicRelocation *copy = find_preceding_relocation(&unwind->copy_relocations, address);
    return copy && address - copy->address < copy->value ? copy->symbol : nullptr;
}

static bool is_undefined(const Image *image, uint64_t address)
{
    return image->type == ET_REL && address && !image_find_section_by_address(image, address);
}

static RuntimeWord read_runtime_word(const Unwind *unwind, uint64_t address)
{
    const Image *image = unwind->layout->binary->image;
    const DynamicRelocation *relocation = find_preceding_relocation(&unwind->relocations, address);
    if (relocation && relocation->address == address)
        return relocation->symbol
                   ? (RuntimeWord){WORD_SYMBOL, relocation->symbol, relocation->symbol_address,
                                   relocation->symbol_type}
                   : (RuntimeWord){WORD_ADDRESS, .address = relocation->value};
    const Section *section = image_find_section_by_address(image, address);
    if (is_undefined(image, address) || (section && section->relocation_error))
        return (RuntimeWord){.kind = WORD_UNKNOWN};
    Cursor cursor = cursor_create(image_get_bytes(image, address), 0, image->big_endian);
    const uint64_t value = cursor_read_uint(&cursor, image->address_size);
    if (cursor.error)
        return (RuntimeWord){.kind = WORD_UNMAPPED};
    if (is_undefined(image, value) ||
        (unwind->has_unsupported_relocations && value <= 2U * image->address_size))
        return (RuntimeWord){.kind = WORD_UNKNOWN};
    return (RuntimeWord){.kind = WORD_ADDRESS, .address = value};
}

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_callable(const Unwind *unwind, uint64_t address)
{
    const Image *image = unwind->layout->binary->image;
    const Section *section = image_find_section_by_address(image, address);
    const char *descriptors = image->arch->descriptor_section;
    return ranges_find(&unwind->layout->code, address) || is_undefined(image, address) ||
           (descriptors && section && strcmp(section->name, descriptors) == 0);
}

/* Whether the CFA rule at `address` differs from that at the start of its FDE. */
static bool is_inside_frame(const Unwind *unwind, uint64_t address)
{
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, address);
    const Section *section = image_find_section_by_address(unwind->layout->binary->image, address);
    if (!fde || !section || section_has_only_stubs(section->name))
        return false;
    CfiReader reader = {};
    cfi_start_fde(&reader, fde);
    const bool has_rows = cfi_next_row(&reader);
    const CfiRule first = reader.row.cfa;
    const CfiRow *row = has_rows ? cfi_seek_row(&reader, address) : nullptr;
    const bool differs = row && (row->cfa.reg != first.reg || row->cfa.offset != first.offset);
    cfi_deinit(&reader);
    return differs;
}

static const char *check_routine_entry(const Unwind *unwind, uint64_t routine)
{
    return is_inside_frame(unwind, routine) ? "points into the middle of a function" : nullptr;
}

/* An import often has no symbol type, but vtables and type_infos have the prefix _ZT. */
static bool is_data_symbol(const Unwind *unwind, RuntimeWord word)
{
    if (word.address)
        return !is_callable(unwind, word.address);
    return word.symbol_type == STT_OBJECT || word.symbol_type == STT_TLS ||
           has_prefix(word.symbol, "_ZT");
}

const char *unwind_check_personality(const Unwind *unwind, const Fde *fde)
{
    const Cie *cie = fde->cie;
    if (!cie->personality_is_indirect) {
        if (is_callable(unwind, cie->personality))
            return check_routine_entry(unwind, cie->personality);
        const RuntimeWord word = read_runtime_word(unwind, cie->personality);
        return word.kind == WORD_SYMBOL || word.kind == WORD_UNKNOWN ||
                       (word.kind == WORD_ADDRESS && is_callable(unwind, word.address))
                   ? "points to a pointer, but its encoding lacks DW_EH_PE_indirect"
                   : "does not point to code";
    }
    const RuntimeWord word = read_runtime_word(unwind, cie->personality);
    if (word.kind == WORD_UNKNOWN)
        return nullptr;
    if (word.kind == WORD_SYMBOL)
        return is_data_symbol(unwind, word) ? "points to a slot that is bound to a data symbol"
                                            : nullptr;
    if (word.kind == WORD_ADDRESS && word.address == 0)
        return fde->lsda ? "points to a null pointer, so no handler or cleanup runs" : nullptr;
    if (word.kind == WORD_ADDRESS && is_callable(unwind, word.address))
        return check_routine_entry(unwind, word.address);
    return is_callable(unwind, cie->personality)
               ? "is marked DW_EH_PE_indirect, but points directly to code"
               : "is marked DW_EH_PE_indirect, but does not point to a function pointer";
}

uint64_t unwind_get_personality_address(const Unwind *unwind, const Cie *cie)
{
    if (!cie->personality_is_indirect)
        return cie->personality;
    const RuntimeWord word = read_runtime_word(unwind, cie->personality);
    return word.kind == WORD_ADDRESS ? word.address : 0;
}

/* Non-ASCII bytes can occur only in an identifier, which follows its length. */
static bool is_mangled_type(Bytes text)
{
    bool has_length = false;
    for (size_t i = 0; i < text.size && i < MAX_CHECKED_NAME_LENGTH; i++) {
        const uint8_t byte = text.data[i];
        if (byte == 0)
            return i > 0;
        has_length |= isdigit(byte) != 0;
        if (!isalnum(byte) && !strchr("_*$.", byte) && !(has_length && byte > SCHAR_MAX))
            return false;
    }
    return text.size >= MAX_CHECKED_NAME_LENGTH;
}

/* A std::type_info is a pointer into a vtable, and then one to its name (Itanium ABI, 2.9.5). */
static bool has_type_name(const Unwind *unwind, uint64_t object)
{
    const Image *image = unwind->layout->binary->image;
    const RuntimeWord name = read_runtime_word(unwind, object + image->address_size);
    if (name.kind == WORD_SYMBOL)
        return has_prefix(name.symbol, "_ZTS");
    return name.kind == WORD_ADDRESS && is_mangled_type(image_get_bytes(image, name.address));
}

static bool is_type_info(const Unwind *unwind, uint64_t object)
{
    const char *copy = find_copied_symbol(unwind, object);
    return copy ? has_prefix(copy, "_ZTI") : has_type_name(unwind, object);
}

static bool points_to_type_info(const Unwind *unwind, RuntimeWord word)
{
    return word.kind == WORD_SYMBOL
               ? has_prefix(word.symbol, "_ZTI")
               : word.kind == WORD_ADDRESS && is_type_info(unwind, word.address);
}

static const char *check_direct_type(const Unwind *unwind, uint64_t type)
{
    if (is_undefined(unwind->layout->binary->image, type))
        return nullptr;
    if (points_to_type_info(unwind, read_runtime_word(unwind, type)))
        return "catches a pointer to a type_info: the type table lacks DW_EH_PE_indirect";
    return is_type_info(unwind, type) ? nullptr : "catches an object that is not a type_info";
}

/* Other languages use their own naming schemes for type_info symbols. */
static bool may_be_foreign_type(const Unwind *unwind, RuntimeWord word)
{
    if (word.kind != WORD_SYMBOL || has_prefix(word.symbol, "_Z") || word.symbol_type == STT_FUNC)
        return false;
    return word.address == 0 || is_type_info(unwind, word.address);
}

static const char *check_indirect_type(const Unwind *unwind, uint64_t slot)
{
    const RuntimeWord word = read_runtime_word(unwind, slot);
    const bool is_null =
        word.kind == WORD_ADDRESS && word.address == 0 && !find_copied_symbol(unwind, slot);
    if (is_null || points_to_type_info(unwind, word))
        return nullptr;
    if (is_type_info(unwind, slot))
        return "catches a type whose entry is marked DW_EH_PE_indirect, but is the address of the "
               "type_info itself";
    return word.kind == WORD_UNKNOWN || may_be_foreign_type(unwind, word)
               ? nullptr
               : "catches a type whose entry does not point to a type_info pointer";
}

const char *unwind_check_type(const void *unwind, uint64_t address, bool is_slot)
{
    return is_slot ? check_indirect_type(unwind, address) : check_direct_type(unwind, address);
}

/* On bare metal R_ARM_TARGET2 points directly to the type_info, and no header records the variant.
 */
const char *unwind_check_target2_type(const void *context, uint64_t address, bool is_slot)
{
    const Unwind *unwind = context;
    const bool is_hosted = image_find_segment(unwind->layout->binary->image, PT_DYNAMIC) != nullptr;
    if (!is_type_info(unwind, address))
        return unwind_check_type(unwind, address, is_slot);
    return is_hosted ? "catches a type by its address, but the runtime expects a GOT slot; link "
                       "with --target2=got-rel"
                     : nullptr;
}
