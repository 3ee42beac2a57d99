/* Reads the inline and .ARM.extab data of the .ARM.exidx entries. */
#include "steps.h"

static const char *read_entry(const Unwind *unwind, ExidxEntry *entry)
{
    const Image *image = unwind->layout->binary->image;
    if (entry->kind == EXIDX_MALFORMED)
        return "a reserved bit of its .ARM.exidx entry is set";
    if (entry->kind != EXIDX_EXTERNAL)
        return nullptr;
    const Bytes bytes = image_get_bytes(image, entry->extab);
    if (bytes.size == 0)
        return "its .ARM.extab address is outside the file's loaded memory";
    entry->content = ehabi_read_entry(bytes, entry->extab, image->big_endian);
    return entry->content.error;
}

static void report_malformed_entry(Unwind *unwind, const ExidxEntry *entry,
                                   const char *error_message)
{
    ParseError *error = parse_errors_add(&unwind->errors, PARSE_ERROR_FRAME, entry->position,
                                         "an entry of %s cannot be read: %s",
                                         entry->position.section, error_message);
    const Range code = range_from_size(entry->start, 1);
    if (layout_is_live(unwind->layout, code)) {
        error->code = code;
        vec_push(&unwind->malformed_code, code);
    }
}

/* An unwinder treats instructions that it cannot execute like EXIDX_CANTUNWIND. */
static void mark_cannot_unwind(ExidxEntry *entry)
{
    const EhabiOutcome outcome = ehabi_execute_program(entry->content.program).outcome;
    if (outcome != EHABI_REFUSE_TO_UNWIND && outcome != EHABI_INVALID_OPCODE)
        return;
    entry->kind = EXIDX_CANNOT_UNWIND;
    entry->unwind_error = outcome == EHABI_REFUSE_TO_UNWIND
                              ? "it has the EHABI instruction 'refuse to unwind'"
                              : "it has a spare or truncated EHABI instruction";
}

/* The rest of the model accesses a personality routine and its LSDA through an FDE. */
static void add_handler(Unwind *unwind, const ExidxEntry *entry)
{
    const Range code = unwind_get_exidx_range(unwind, entry);
    if (range_is_empty(code))
        return;
    ExtabHandler handler = {
        .section = {.name = entry->position.section},
        .cie = {.offset = entry->position.offset, .personality = entry->content.personality},
        .fde = {.code = code, .offset = entry->position.offset, .lsda = entry->content.data},
    };
    vec_push(&unwind->handlers, handler);
}

void unwind_read_extab(Unwind *unwind)
{
    vec_each (entry, &unwind->exidx) {
        const char *error_message = read_entry(unwind, entry);
        if (error_message)
            report_malformed_entry(unwind, entry, error_message);
        else if (entry->kind != EXIDX_CANNOT_UNWIND)
            mark_cannot_unwind(entry);
        if (entry->kind == EXIDX_EXTERNAL && entry->content.personality)
            add_handler(unwind, entry);
    }
    vec_each (handler, &unwind->handlers) {
        handler->cie.section = &handler->section;
        handler->cie.is_ehabi = true;
        handler->fde.cie = &handler->cie;
    }
}
