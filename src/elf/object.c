#include "object.h"

#include "crel.h"

#include <assert.h>
#include <inttypes.h>

/*
 * Code starts at CODE_START, followed by data. Below it each symbol has a slot, which serves as its
 * GOT entry and, if it is undefined, as its address. Slots are close to the code so that branches
 * are in range. A debug file has the same code sections as its object, and so gets the same
 * addresses for them.
 */
constexpr int CODE_START = 0x10000000;
constexpr int GOT_ADDRESS = CODE_START - 0x1000;
constexpr int SLOT_SIZE = 8;
constexpr int SECTION_GAP = 0x100;
constexpr int MAX_ALIGNMENT = 0x1000;
/* A displacement of at most this width cannot reach the slots. */
constexpr int SHORT_BRANCH_BITS = 13;

/* The same layout, scaled down for 16-bit addresses. */
constexpr int SMALL_CODE_START = 0x1000;
constexpr int SMALL_SECTION_GAP = 4;

static uint64_t get_slot_address(uint64_t symbol)
{
    return GOT_ADDRESS - SLOT_SIZE * symbol;
}

uint64_t object_get_got_address(void)
{
    return GOT_ADDRESS;
}

const char *object_find_import(const Image *image, uint64_t address)
{
    SymbolRecord symbol;
    if (address >= GOT_ADDRESS || address % SLOT_SIZE != 0 ||
        !image_read_symbol(image, TABLE_SYMTAB, (size_t)(GOT_ADDRESS - address) / SLOT_SIZE,
                           &symbol))
        return nullptr;
    return *symbol.name ? symbol.name : nullptr;
}

typedef enum {
    GROUP_CODE,
    GROUP_DATA,
    GROUP_BSS, /* last, as it can be of any size */
    GROUP_COUNT,
} SectionGroup;

static SectionGroup get_section_group(const Section *section)
{
    return section->flags & SHF_EXECINSTR ? GROUP_CODE
           : section->type == SHT_NOBITS  ? GROUP_BSS
                                          : GROUP_DATA;
}

static char *assign_section_addresses(Image *image)
{
    const uint64_t max_address = image->address_size == 8 ? INT64_MAX : UINT32_MAX;
    const uint64_t gap = image->arch->has_16_bit_addresses ? SMALL_SECTION_GAP : SECTION_GAP;
    uint64_t next = image->arch->has_16_bit_addresses ? SMALL_CODE_START : CODE_START;
    for (SectionGroup group = 0; group < GROUP_COUNT; group++) {
        for (size_t i = 0; i < image->sections.count; i++) {
            Section *section = &image->sections.items[i];
            SectionDetail *detail = &image->store->details[i];
            if (!(section->flags & SHF_ALLOC) || get_section_group(section) != group)
                continue;
            uint64_t alignment = gap;
            while (alignment < detail->alignment && alignment < MAX_ALIGNMENT)
                alignment *= 2;
            detail->base = (next + alignment - 1) & -alignment;
            section->memory = range_from_size(detail->base, detail->size);
            if (section->memory.end > max_address)
                return mem_printf("malformed ELF file: section %s ends at %#" PRIx64
                                  ", above the maximum address %#" PRIx64,
                                  section->name, section->memory.end, max_address);
            next = section->memory.end + gap;
        }
    }
    return nullptr;
}

static bool is_relocation_table(const Section *section)
{
    return section->type == SHT_REL || section->type == SHT_RELA ||
           section->type == SECTION_TYPE_CREL;
}

static char *chain_relocation_tables(Image *image)
{
    SectionDetail *details = image->store->details;
    for (size_t i = image->sections.count; i-- > 0;) {
        const Section *table = &image->sections.items[i];
        if (!is_relocation_table(table) || table->bytes.size == 0)
            continue;
        if (details[i].info == 0 || details[i].info >= image->sections.count)
            return mem_printf("malformed ELF file: %s has the invalid target section index %" PRIu32
                              " in sh_info",
                              table->name, details[i].info);
        details[i].next_relocations = details[details[i].info].relocations;
        details[details[i].info].relocations = (uint32_t)i;
    }
    return nullptr;
}

/* The result of a relocation of the high bits of a PC-relative address. */
typedef struct {
    uint64_t address, value;
} HighPart;

typedef VEC(HighPart) HighParts;

/* The section that is being relocated. */
typedef struct {
    const Image *image;
    const RelocationSet *set; /* null for an unsupported architecture */
    const Section *section;
    uint64_t address;
    uint8_t *data;
    size_t size;
    HighParts *high_parts; /* in the order of the relocations, which is by address */
} RelocationTarget;

/* RISC-V's %pcrel_lo names the label of its auipc. Replaces that by the auipc's result, or by 0. */
static void pair_relocation(HighParts *high_parts, Relocation *relocation)
{
    const RelocationType *type = relocation->type;
    if (type->field == FIELD_INSTRUCTION_HIGH && type->formula == FORMULA_RELATIVE) {
        vec_push(high_parts,
                 {relocation->address,
                  relocation->symbol + (uint64_t)relocation->addend - relocation->address});
    } else if (type->formula == FORMULA_PAIRED) {
        const size_t end = vec_upper_bound(high_parts, address, relocation->symbol);
        const HighPart *high = end ? &high_parts->items[end - 1] : nullptr;
        relocation->symbol = high && high->address == relocation->symbol ? high->value : 0;
    }
}

static RelocationResult make_relocation_error(const RelocationTarget *target,
                                              const RelocationRecord *record, bool is_malformed,
                                              const char *message)
{
    return (RelocationResult){mem_printf("the relocation of type %" PRIu32 " at %s+%#" PRIx64 " %s",
                                         record->type, target->section->name, record->offset,
                                         message),
                              is_malformed};
}

/*
 * A short branch out of its section relies on the linker to put the target nearby. The rules only
 * need to see that it leaves the section, so it is redirected into the gap before or after it.
 */
static bool redirect_short_branch(const RelocationTarget *target, Relocation relocation)
{
    const Range section = target->section->memory;
    if (relocation.type->bit_count + relocation.type->shift > SHORT_BRANCH_BITS ||
        range_encloses(section, range_from_size(relocation.symbol, 1)))
        return false;
    const bool is_near_start =
        relocation.address - section.start < section.end - relocation.address;
    relocation.symbol =
        is_near_start ? section.start - SECTION_GAP / 8 : section.end + SECTION_GAP / 8;
    return relocation_apply(&relocation);
}

static RelocationResult apply_relocation(const RelocationTarget *target,
                                         const RelocationRecord *record)
{
    const Image *image = target->image;
    const RelocationType *type = relocation_find_type(target->set, record->type);
    if (!type) {
        /* In code, unlisted types patch operands that no rule reads. */
        const bool is_ignorable =
            record->type == 0 || (target->section->flags & SHF_EXECINSTR &&
                                  (!target->set || record->type <= target->set->max_type));
        return is_ignorable ? (RelocationResult){}
                            : make_relocation_error(target, record, false, "is not supported");
    }
    if (type->formula == FORMULA_NONE)
        return (RelocationResult){};

    SymbolRecord symbol = {};
    if (record->symbol && !image_read_symbol(image, TABLE_SYMTAB, record->symbol, &symbol))
        return make_relocation_error(target, record, true, "has an invalid symbol index");
    if (!range_fits(record->offset, type->size, target->size))
        return make_relocation_error(target, record, true, "lies outside the section");
    const bool is_defined = symbol.section || symbol.is_absolute || record->symbol == 0;
    Relocation relocation = {
        .type = type,
        .data = target->data + record->offset,
        .available_size = target->size - (size_t)record->offset,
        .big_endian = image->big_endian,
        .big_endian_code = image_has_big_endian_code(image),
        .address = target->address + record->offset,
        .symbol = is_defined ? symbol.value : get_slot_address(record->symbol),
        .slot = get_slot_address(record->symbol),
        .got = GOT_ADDRESS,
        .addend = record->addend,
        .has_addend = record->has_addend,
    };
    pair_relocation(target->high_parts, &relocation);
    return relocation_apply(&relocation) || redirect_short_branch(target, relocation)
               ? (RelocationResult){}
               : make_relocation_error(target, record, false,
                                       "is out of range until the object is linked");
}

static RelocationResult apply_table(const RelocationTarget *target, size_t table)
{
    RelocationResult result = {};
    RelocationRecord record;
    for (size_t i = 0;
         !result.error_message && image_read_relocation(target->image, table, i, &record); i++)
        result = apply_relocation(target, &record);
    return result;
}

static RelocationResult apply_compact_table(const RelocationTarget *target, const Section *table)
{
    CrelReader reader = crel_create_reader(target->image, table);
    RelocationResult result = {};
    RelocationRecord record;
    while (!result.error_message && crel_read_next(&reader, &record))
        result = apply_relocation(target, &record);
    if (reader.cursor.error)
        return (RelocationResult){
            mem_printf("%s cannot be read: %s", table->name, reader.cursor.error), true};
    return result;
}

RelocationResult object_relocate(const Image *image, size_t section, uint8_t *data, size_t size)
{
    const SectionDetail *details = image->store->details;
    HighParts high_parts = {};
    RelocationResult result = {};
    RelocationTarget target = {.image = image,
                               .set = image->arch->relocations,
                               .section = &image->sections.items[section],
                               .address = details[section].base,
                               .size = size,
                               .high_parts = &high_parts};
    target.data = data;
    for (size_t table = details[section].relocations; table && !result.error_message;
         table = details[table].next_relocations) {
        const Section *stored = &image->sections.items[table];
        result = stored->type == SECTION_TYPE_CREL ? apply_compact_table(&target, stored)
                                                   : apply_table(&target, table);
        image_evict_pages(image, stored->bytes);
    }
    vec_free(&high_parts);
    return result;
}

char *object_link(Image *image)
{
    assert(image->type == ET_REL);
    char *error;
    if ((error = assign_section_addresses(image)) || (error = chain_relocation_tables(image)))
        return error;
    for (size_t i = 0; i < image->sections.count; i++) {
        Section *section = &image->sections.items[i];
        if (!(section->flags & SHF_ALLOC) || !image->store->details[i].relocations ||
            section->bytes.size == 0)
            continue;
        const size_t size = section->bytes.size;
        uint8_t *copy = memcpy(mem_resize(nullptr, size, 1), section->bytes.data, size);
        vec_push(&image->store->owned, copy);
        section->bytes.data = copy;
        const RelocationResult result = object_relocate(image, i, copy, size);
        if (!result.error_message)
            continue;
        vec_push(&image->store->owned, result.error_message);
        if (result.is_malformed)
            return mem_printf("malformed ELF file: %s", result.error_message);
        section->relocation_error = result.error_message;
    }
    return nullptr;
}
