#include "fix_messages.h"

#include <inttypes.h>

uint64_t get_fix_step_address(const Finding *finding, const FixStep *step)
{
    return finding->address + (step->address - finding->code.start);
}

char *format_fix_step(const Finding *finding, size_t index, const char *file)
{
    const FixStep *step = &finding->fix.steps[index];
    const char *position = step->is_after ? "after" : "before";
    if (file && step->column)
        return mem_printf("`%s` at %s:%" PRIu32 ":%" PRIu32, step->directives, file,
                          step->source.line, step->column);
    if (file && step->source.line)
        return mem_printf("`%s` %s %s:%" PRIu32, step->directives, position, file,
                          step->source.line);
    return mem_printf("`%s` %s the instruction at 0x%" PRIx64, step->directives, position,
                      get_fix_step_address(finding, step));
}
