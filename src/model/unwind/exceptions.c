/* An LSDA's format is private to its personality routine, so that is identified first. */
#include "steps.h"

#include "base/sort.h"
#include "toolchain/routines.h"

constexpr size_t SAMPLE_SIZE = 16;

static LsdaCheckResult read_standard_lsda(const Unwind *unwind, const Fde *fde,
                                          LsdaTypeCheck *check_type, LsdaCallSites *sites)
{
    const Section *containing_section =
        image_find_section_by_address(unwind->layout->binary->image, fde->lsda);
    if (containing_section && containing_section->relocation_error)
        return (LsdaCheckResult){.error.excuse = EXCUSE_LSDA_UNKNOWN_RELOCATION};
    const FrameSection section = unwind_find_section(unwind, fde->lsda, ".gcc_except_table");
    if (section.bytes.size == 0)
        return (LsdaCheckResult){
            true,
            fde->cie->section->name,
            {.error_message = "the LSDA address is outside the file's loaded memory",
             .offset = fde->offset}};
    const LsdaInput request = {
        .section = &section,
        .offset = fde->lsda - section.address,
        .function = fde->code,
        .code = &unwind->layout->code,
        .check_type = check_type,
        .context = unwind,
        .is_ehabi = fde->cie->is_ehabi,
    };
    return (LsdaCheckResult){true, section.name, lsda_read(&request, sites)};
}

static const char *get_personality_name(const Unwind *unwind, const Cie *cie)
{
    const Binary *binary = unwind->layout->binary;
    const char *import = symbols_find_import(binary, cie->personality);
    const uint64_t address = unwind_get_personality_address(unwind, cie);
    if (import || address == 0)
        return import;
    const SymbolAliases aliases = layout_find_aliases(unwind->layout, address);
    if (aliases.count)
        return aliases.items[0].name;
    const StubTarget stub = image_read_stub(binary->image, address);
    return symbols_find_import(binary, stub.kind == TARGET_SLOT ? stub.address : address);
}

static bool is_standard_name(const char *name)
{
    for (size_t i = 0; routine_get_personality(i); i++)
        if (strstr(name, routine_get_personality(i)))
            return true;
    return false;
}

bool unwind_is_linked_with(const Unwind *unwind, const char *name)
{
    const Section *strings = image_find_section(unwind->layout->binary->image, ".dynstr");
    if (strings && strings->bytes.size &&
        memmem(strings->bytes.data, strings->bytes.size, name, strlen(name) + 1))
        return true;
    vec_each (symbol, &unwind->layout->functions)
        if (strcmp(symbol->name, name) == 0)
            return true;
    return false;
}

static bool is_linked_with_standard(const Unwind *unwind)
{
    for (size_t i = 0; routine_get_personality(i); i++)
        if (unwind_is_linked_with(unwind, routine_get_personality(i)))
            return true;
    return false;
}

typedef struct {
    uint64_t key;
    const Fde *fde;
} PersonalityUse;

static uint64_t get_personality_key(const Cie *cie)
{
    return cie->personality << 1 | cie->personality_is_indirect;
}

/* For an unnamed routine, as in a stripped file: whether most sampled LSDAs parse as standard. */
static bool sample_is_standard(const Unwind *unwind, const PersonalityUse *uses, size_t count)
{
    size_t sample_count = 0, valid_count = 0;
    LsdaCallSites sites = {};
    for (size_t i = 0; i < count && sample_count < SAMPLE_SIZE; i++) {
        if (!uses[i].fde->lsda)
            continue;
        sample_count++;
        valid_count +=
            !read_standard_lsda(unwind, uses[i].fde, nullptr, &sites).error.error_message;
    }
    vec_free(&sites);
    return valid_count * 2 >= sample_count;
}

static Personality identify_personality(const Unwind *unwind, const PersonalityUse *uses,
                                        size_t count, bool is_only_personality)
{
    Personality personality = {.key = uses->key, .first_fde = uses->fde};
    const char *name = get_personality_name(unwind, uses->fde->cie);
    if (name && !is_standard_name(name))
        personality.excuse = EXCUSE_LSDA_UNKNOWN_PERSONALITY;
    else if (!name && !sample_is_standard(unwind, uses, count) &&
             !(is_only_personality && is_linked_with_standard(unwind)))
        personality.excuse = EXCUSE_LSDA_UNNAMED_PERSONALITY;
    personality.is_cxx = name && strstr(name, "__gxx_personality_v0");
    return personality;
}

void unwind_find_personalities(Unwind *unwind)
{
    VEC(PersonalityUse) uses = {};
    vec_each (fde, &unwind->index[FRAME_EH].fdes)
        if (fde->cie->personality)
            vec_push(&uses, {get_personality_key(fde->cie), fde});
    vec_each (handler, &unwind->handlers)
        vec_push(&uses, {get_personality_key(&handler->cie), &handler->fde});
    vec_sort_by(&uses, key);
    unwind_read_relocations(unwind); /* jump tables need them too */

    for (size_t first = 0, end; first < uses.count; first = end) {
        end = vec_upper_bound(&uses, key, uses.items[first].key);
        vec_push(&unwind->personalities,
                 identify_personality(unwind, &uses.items[first], end - first,
                                      end - first == uses.count));
    }
    vec_free(&uses);
}

const Personality *unwind_find_personality(const Unwind *unwind, const Cie *cie)
{
    const uint64_t key = get_personality_key(cie);
    const size_t after = vec_upper_bound(&unwind->personalities, key, key);
    const Personality *found = after ? &unwind->personalities.items[after - 1] : nullptr;
    return found && found->key == key ? found : nullptr;
}

static LsdaCheckResult read_lsda(const Unwind *unwind, const Fde *fde, bool with_types,
                                 LsdaCallSites *sites)
{
    const Personality *found = unwind_find_personality(unwind, fde->cie);
    if (!found)
        return (LsdaCheckResult){.error.excuse = EXCUSE_LSDA_NO_PERSONALITY};
    if (found->excuse)
        return (LsdaCheckResult){.error.excuse = found->excuse};
    const bool can_check_types =
        with_types && found->is_cxx && !unwind->has_unsupported_relocations;
    LsdaTypeCheck *check_type = fde->cie->is_ehabi ? unwind_check_target2_type : unwind_check_type;
    return read_standard_lsda(unwind, fde, can_check_types ? check_type : nullptr, sites);
}

LsdaCheckResult unwind_check_lsda(const Unwind *unwind, const Fde *fde, LsdaCallSites *sites)
{
    return read_lsda(unwind, fde, true, sites);
}

bool unwind_read_call_sites(const Unwind *unwind, const Fde *fde, LsdaCallSites *sites)
{
    sites->count = 0;
    if (!fde->lsda)
        return true;
    const LsdaCheckResult result = read_lsda(unwind, fde, false, sites);
    if (result.error.error_message)
        sites->count = 0;
    return result.is_standard && !result.error.error_message;
}
