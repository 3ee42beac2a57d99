#include "exidx_text.h"

#include <inttypes.h>

static char *append_saved_register(const char *text, const EhabiFrame *frame,
                                   unsigned register_number)
{
    const EhabiAddress slot = frame->slots[register_number];
    const bool is_cfa_relative = !frame->loads_cfa && slot.base == frame->cfa.base;
    return mem_printf("%s, %s at %s%+" PRId64, text, ehabi_get_register_name(register_number),
                      is_cfa_relative ? "CFA" : ehabi_get_register_name(slot.base),
                      (int64_t)slot.offset - (is_cfa_relative ? frame->cfa.offset : 0));
}

char *exidx_format_entry(const ExidxEntry *entry)
{
    if (entry->kind == EXIDX_CANNOT_UNWIND)
        return mem_strdup(entry->unwind_error ? entry->unwind_error : "EXIDX_CANTUNWIND");
    if (!exidx_has_instructions(entry))
        return mem_strdup("its EHABI instructions cannot be read");
    const EhabiFrame frame = ehabi_execute_program(entry->content.program);
    if (frame.outcome != EHABI_UNWINDS)
        return mem_strdup("its EHABI instructions use a loaded or out-of-range stack pointer");

    const char *base = ehabi_get_register_name(frame.cfa.base);
    char *text = frame.loads_cfa ? mem_printf("CFA = [%s%+" PRId32 "]%+" PRId32, base,
                                              frame.cfa.offset, frame.cfa_addend)
                                 : mem_printf("CFA = %s%+" PRId32, base, frame.cfa.offset);
    for (uint32_t remaining = frame.saved; remaining; remaining &= remaining - 1) {
        AUTO_FREE char *prefix = text;
        text = append_saved_register(prefix, &frame, (unsigned)__builtin_ctz(remaining));
    }
    return text;
}
