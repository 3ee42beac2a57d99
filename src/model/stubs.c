/* Identifies startup code and linker stubs by section, by name and by the references to them. */
#include "build.h"

#include "toolchain/routines.h"
#include "toolchain/signatures.h"

static bool is_preamble(const Layout *layout, const Function *function)
{
    const char *name = routine_get_preamble_owner(function->symbol->name);
    if (!name)
        return false;
    const SymbolAliases next = layout_find_aliases(layout, function->code.end);
    for (size_t i = 0; i < next.count && i < MAX_ALIAS_CANDIDATES; i++) {
        if (strcmp(next.items[i].name, name) == 0)
            return true;
    }
    return false;
}

static ProbeResult probe_helper(const Model *model, CodeEntry entry, CodeReferences *references)
{
    const Function *function = model_find_function(model, entry.address);
    const Range code = range_intersect(range_from_size(entry.address, MAX_STARTUP_HELPER_SIZE),
                                       function ? function->code : (Range){0, UINT64_MAX});
    return probe_code(&model->layout, (ProbeRequest){entry, code, code, .is_single_function = true},
                      references);
}

/* The start of the nearest callee of `helper` shortly before it, or else `helper.address`. */
static uint64_t find_preceding_callee(const Model *model, CodeEntry helper)
{
    const Image *image = model->binary->image;
    CodeReferences references = {};
    probe_helper(model, helper, &references);
    uint64_t distance = 2 * (uint64_t)MAX_STARTUP_HELPER_SIZE, start = helper.address;
    vec_each (reference, &references) {
        const Function *callee = model_find_function(model, reference->target.address);
        if (reference->kind != CODE_REF_ADDRESS && callee && callee->code.start < helper.address &&
            helper.address - callee->code.start < distance &&
            image_read_stub(image, reference->target.address).kind == TARGET_NONE) {
            start = callee->code.start;
            distance = helper.address - start;
        }
    }
    vec_free(&references);
    return start;
}

/*
 * gcc's crtbegin.o is deregister_tm_clones, register_tm_clones, a destructor that calls the first
 * and a constructor, in this order. Only entries with a priority precede them in the two arrays.
 */
static Range find_crtbegin(const Model *model, const StartupEntries *startup)
{
    for (size_t d = 0; d < startup->destructors.count && d < MAX_ALIAS_CANDIDATES; d++) {
        const CodeEntry destructor = startup->destructors.items[d];
        for (size_t c = 0; c < startup->constructors.count; c++) {
            const uint64_t constructor = startup->constructors.items[c].address;
            if (constructor - destructor.address - 1 >= MAX_STARTUP_HELPER_SIZE)
                continue;
            const uint64_t start = find_preceding_callee(model, destructor);
            if (start < destructor.address || (c == 0 && d == 0))
                return (Range){start, constructor + 1};
        }
    }
    return (Range){0, 0};
}

/* BOLT moves _init and _fini into .text, and leaves their sections where they were. */
static bool is_copy_of(const Model *model, CodeEntry hook, const char *section_name)
{
    const Image *image = model->binary->image;
    const Section *original = image_find_section(image, section_name);
    const Bytes copy = image_get_bytes(image, hook.address);
    const size_t compared_size = 4; /* later bytes contain PC-relative offsets, which differ */
    return original && original->bytes.size >= compared_size && copy.size >= compared_size &&
           memcmp(original->bytes.data, copy.data, compared_size) == 0 &&
           probe_helper(model, hook, nullptr).end - hook.address == original->bytes.size;
}

/* The start addresses of the C library's and the compiler's startup helpers, as a set. */
static Ranges find_helpers(const Model *model, const StartupEntries *startup)
{
    Ranges helpers = {};
    CodeReferences references = {};
    vec_push(&helpers, find_crtbegin(model, startup));
    vec_each (hook, &startup->hooks) {
        const Section *section = image_find_section_by_address(model->binary->image, hook->address);
        if (section && !section_has_only_stubs(section->name) &&
            !is_copy_of(model, *hook, ".init") && !is_copy_of(model, *hook, ".fini"))
            continue; /* user code, from the linker option -init */
        vec_push(&helpers, range_from_size(hook->address, 1));
        probe_helper(model, *hook, &references);
    }
    vec_each (reference, &references) {
        /* With .ctors and .dtors, the hooks call the constructor and destructor of crtbegin.o. */
        if (reference->kind == CODE_REF_CALL) {
            vec_push(&helpers, range_from_size(reference->target.address, 1));
            vec_push(&helpers, range_from_size(find_preceding_callee(model, reference->target), 1));
        }
    }
    vec_free(&references);
    ranges_normalize(&helpers);
    return helpers;
}

static bool contains_entry(const CodeEntries *entries, uint64_t address)
{
    for (size_t i = 0; i < entries->count && i < MAX_ALIAS_CANDIDATES; i++) {
        if (entries->items[i].address == address)
            return true;
    }
    return false;
}

typedef struct {
    const Model *model;
    const StartupEntries *startup;
    bool can_probe;
    Ranges helpers;
} StubContext;

/* Whether `function`, which has the name of a startup helper, really is one. */
static bool is_startup_helper(const StubContext *context, const Function *function)
{
    const Model *model = context->model;
    const Symbol *symbol = function->symbol;
    const uint64_t start = function->code.start;
    if (symbol->binding != STB_LOCAL && ELF64_ST_VISIBILITY(symbol->other) == STV_DEFAULT)
        return model->binary->image->type == ET_REL && strcmp(symbol->name, "_start") == 0;
    if (!context->can_probe || model->binary->image->type == ET_REL ||
        ranges_find(&context->helpers, start) ||
        contains_entry(&context->startup->constructors, start) ||
        contains_entry(&context->startup->destructors, start))
        return true;
    const CodeEntry entry = {start, model_is_thumb(model, function)};
    return range_is_empty(probe_helper(model, entry, nullptr).frame_use);
}

static bool is_stub(const StubContext *context, const Function *function)
{
    const Layout *layout = &context->model->layout;
    const Image *image = layout->binary->image;
    const uint64_t start = function->code.start;
    const bool is_entry = image->type != ET_REL && image->entry != 0 &&
                          start == pointer_resolve_code_entry(image, image->entry).address;
    const Section *section = image_find_section_by_address(image, start);
    if (section && section_has_only_stubs(section->name))
        return true;
    if (!function->symbol)
        return is_entry ||
               (contains_entry(&context->startup->constructors, start) &&
                code_is_split_stack_routine(image_get_code(image, function->code).bytes)) ||
               (range_get_size(function->code) <= MAX_STARTUP_HELPER_SIZE &&
                ranges_find(&context->helpers, start)) ||
               (function->is_discovered && image_read_stub(image, start).kind != TARGET_NONE);
    if (routine_has_role(function->symbol->name, ROLE_STUB | ROLE_STARTUP))
        return routine_has_role(function->symbol->name, ROLE_STUB) || is_entry ||
               is_startup_helper(context, function);
    return is_preamble(layout, function);
}

/* The C library's own build emits debug info for its assembly startup files. */
static bool may_be_stub(const Model *model, const Function *function)
{
    return !function->unit ||
           (function->symbol && unit_has_trait(function->unit, TRAIT_HAND_WRITTEN) &&
            !unwind_find_fde(model->unwind, FRAME_EH, function->code.start) &&
            !unwind_find_fde(model->unwind, FRAME_DEBUG, function->code.start));
}

void functions_mark_stubs(Model *model, const StartupEntries *startup)
{
    StubContext context = {.model = model,
                           .startup = startup,
                           .can_probe =
                               model->binary->has_code && model->binary->image->arch->decode};
    if (context.can_probe)
        context.helpers = find_helpers(model, startup);
    vec_each (function, &model->functions)
        function->is_stub = may_be_stub(model, function) && is_stub(&context, function);
    vec_free(&context.helpers);
}
