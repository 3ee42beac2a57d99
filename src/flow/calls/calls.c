#include "flow/calls.h"

#include "arch/arch.h"

constexpr unsigned MAX_STUB_CHAIN_LENGTH = 3; /* a veneer may lead to a PLT entry */

/* An import's GOT slot is named by its relocation; any other slot already holds the address. */
static const char *find_slot_name(const Model *model, uint64_t slot)
{
    const char *import = symbols_find_import(model->binary, slot);
    const Image *image = model->binary->image;
    const Section *section = image_find_section_by_address(image, slot);
    if (import || !section || strncmp(section->name, ".got", 4) != 0)
        return import;
    Cursor cursor = cursor_create(image_get_bytes(image, slot), 0, image->big_endian);
    const SymbolAliases callee =
        layout_find_aliases(&model->layout, cursor_read_uint(&cursor, image->address_size));
    return callee.count ? callee.items[0].name : nullptr;
}

static const char *find_symbol_name(const Model *model, uint64_t address)
{
    const char *import = model->binary->image->type == ET_REL
                             ? symbols_find_import(model->binary, address)
                             : nullptr;
    return import ? import : model_find_symbol_name(model, address);
}

const char *call_get_target_name(const Model *model, const Call *call)
{
    if (call->kind != CALL_DIRECT)
        return call->kind == CALL_THROUGH_SLOT ? find_slot_name(model, call->target) : nullptr;

    uint64_t address = call->target;
    for (unsigned hops = 0; hops < MAX_STUB_CHAIN_LENGTH; hops++) {
        /* A function that only tail-calls through the GOT keeps its own name. */
        const Function *function = model_find_function(model, address);
        if (function && !function->is_stub && (function->symbol || function->unit))
            break;
        const StubTarget next = image_read_stub(model->binary->image, address);
        const char *import =
            next.kind == TARGET_SLOT ? find_slot_name(model, next.address) : nullptr;
        if (import)
            return import;
        if (next.kind != TARGET_DIRECT)
            break;
        address = next.address;
    }
    return find_symbol_name(model, address);
}

bool call_is_resolved_locally(const Model *model, const Call *call)
{
    if (call->kind != CALL_DIRECT)
        return false;
    const Function *function = model_find_function(model, call->target);
    if (function && !function->is_stub)
        return false;
    const StubTarget next = image_read_stub(model->binary->image, call->target);
    return next.kind == TARGET_SLOT && !symbols_find_import(model->binary, next.address);
}
