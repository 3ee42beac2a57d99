#include "core_messages.h"

#include "columns.h"
#include "io/escape.h"
#include "report/paths.h"

#include <inttypes.h>

const MessageEntry missing_info_messages[MISSING_INFO_COUNT] = {
    [MISSING_SOURCE_FILE] = {"source-file", "the source file is not on disk"},
    [MISSING_LINE] = {"line", "the function has debug info, but no line for this address"},
    [MISSING_FUNCTION_DEBUG_INFO] = {"function-debug-info",
                                     "this function has no debug info, though its module has some"},
    [MISSING_MODULE_DEBUG_INFO] = {"module-debug-info", "the module has no debug info"},
    [MISSING_MODULE_FILE] = {"module-file", "the module's file was not found"},
    [MISSING_ELF] = {"elf", "the code is mapped from a file, but is in no ELF image"},
    [MISSING_MODULE] = {"module", "no module contains this code, so it may be generated"},
    [MISSING_CODE] = {"code", "there is no code at this address"},
};

const MessageEntry unwind_method_messages[FRAME_ORIGIN_COUNT] = {
    [FOUND_IN_REGISTERS] = {"registers", nullptr},
    [FOUND_BY_CFI] = {"cfi", nullptr},
    [FOUND_IN_CODE] = {"code", "found from the machine code"},
    [FOUND_IN_SIGNAL_CONTEXT] = {"signal-context", nullptr},
    [FOUND_AFTER_INVALID_CALL] = {"wild-call", nullptr},
    [GUESSED_FROM_FRAME_POINTER] = {"frame-pointer", "guessed from the frame pointer"},
    [GUESSED_FROM_RETURN_SLOT] = {"return-slot", "guessed from the return address slot"},
};

const CheckedFile *get_file_for_pc(const CheckedCore *core, const SymbolizedPc *symbolized)
{
    return symbolized->module == NO_MODULE ? core->file : core->modules.items[symbolized->module];
}

uint64_t get_module_address(const StackFrame *frame, const SymbolizedPc *symbolized)
{
    return symbolized->address + frame->is_return_address;
}

const char *get_module_name(const CheckedCore *core, const SymbolizedPc *symbolized)
{
    const char *path = symbolized->module == NO_MODULE
                           ? symbolized->non_elf_path
                           : get_file_for_pc(core, symbolized)->lint.path;
    return path ? get_path_suffix(path, 0) : nullptr;
}

SignalName format_signal_name(int signal)
{
    SignalName name;
    const char *abbreviation = sigabbrev_np(signal);
    if (abbreviation)
        snprintf(name.text, sizeof name.text, "SIG%s", abbreviation);
    else
        snprintf(name.text, sizeof name.text, "SIG%d", signal);
    return name;
}

/* Whether a debugger's name, line or caller for a frame under this finding may be wrong. */
static bool can_corrupt_backtrace(RuleId rule)
{
    switch (rule) {
    case RULE_DEAD_CODE_SHADOWS:
    case RULE_LINE_OUTSIDE_SCOPE:
    case RULE_LINE_OUTSIDE_CU:
    case RULE_SOURCE_MISMATCH:
    case RULE_SYMBOL_MISMATCH:
    case RULE_CFI_WRONG_BETWEEN_CALLS:
    case RULE_CFI_UNKNOWN_BASE:
        return true;
    default:
        return rule_has_trait(rule, TRAIT_CORE_ONLY) || rule_table[rule].severity == SEVERITY_ERROR;
    }
}

static const char *get_source_warning(const SymbolizedPc *symbolized)
{
    if (symbolized->missing > MISSING_SOURCE_FILE)
        return missing_info_messages[symbolized->missing].text;
    vec_each (function, &symbolized->functions) {
        if (!function->demangled_name)
            return "a function has no name";
        if (!function->source.file || !function->source.line)
            return "an inlined call has no line";
    }
    if (symbolized->has_line_past_eof)
        return "the line is past the end of the source file on disk";
    return symbolized->has_out_of_scope_lines
               ? "the function has line numbers outside its source range"
               : nullptr;
}

FrameWarning get_frame_warning(const CheckedCore *core, const StackFrame *frame)
{
    const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
    const char *text = symbolized->is_stub ? nullptr : get_source_warning(symbolized);
    if (text)
        return (FrameWarning){.text = text};
    const FileReport *file = &get_file_for_pc(core, symbolized)->lint;
    vec_each (index, &symbolized->findings) {
        const Finding *finding = &file->findings.items[*index];
        if (can_corrupt_backtrace(finding->rule) &&
            (!symbolized->is_stub || rule_has_trait(finding->rule, TRAIT_CORE_ONLY)))
            return (FrameWarning){finding->message, finding};
    }
    if (frame->row_verification == ROW_VERIFICATION_FAILED)
        return (FrameWarning){.text = unwind_error_messages[UNWIND_ERROR_WRONG_CFI].text};
    return (FrameWarning){};
}

static void put_name(FILE *out, const char *name, bool color)
{
    fputs(color ? COLOR_BOLD : "", out);
    print_escaped(out, "%s", name);
    fputs(color ? COLOR_RESET : "", out);
}

static size_t get_remaining_width(size_t width, size_t used_width, size_t min_width)
{
    return used_width + min_width < width ? width - used_width : min_width;
}

void put_core_function(FILE *out, const CoreFunction *function, size_t width, TextStyle style)
{
    enum {
        MIN_NAME_WIDTH = 24
    };
    const SourceLine source = function->source;
    const char *name = function->demangled_name ? function->demangled_name : "??";
    width = style.all ? SIZE_MAX : width;
    if (!source.file || !source.line) {
        AUTO_FREE char *shortened = truncate_function_name(name, width);
        put_name(out, shortened, style.color);
        return;
    }
    AUTO_FREE char *path = style.all ? mem_strdup(source.file) : path_shorten(source.file);
    AUTO_FREE char *location = mem_printf("%s:%" PRIu32, path, source.line);
    width -= strlen(" at ");
    AUTO_FREE char *shortened = truncate_function_name(
        name, get_remaining_width(width, strlen(get_path_suffix(location, 0)), MIN_NAME_WIDTH));
    put_name(out, shortened, style.color);
    print_escaped(out, " at %s",
                  get_path_suffix(location, get_remaining_width(width, strlen(shortened), 0)));
}

void put_disposition(FILE *out, const ReportEntry *entry)
{
    if (entry->disposition != DISPOSITION_REPORTED)
        fprintf(out, "    this does not fail the run: %s\n",
                entry->disposition == DISPOSITION_BASELINED ? "the baseline has it"
                                                            : "an exception covers it");
}
