#include "profile.h"

static void write_break(JsonWriter *json, const ProfileSummary *summary,
                        const ProfileBreak *stack_break)
{
    const ProfileFunction *function = &summary->functions.items[stack_break->function_index];
    const MessageEntry cause = profile_get_break_cause(stack_break);
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "module", function->module_path);
    jw_write_string(json, "symbol", function->symbol);
    jw_write_string(json, "function", function->name);
    jw_write_address(json, "address", stack_break->address);
    jw_write_string(json, "cause", cause.id);
    jw_write_string(json, "message", cause.text);
    jw_write_number(json, "sample_count", stack_break->sample_count);
    jw_write_number(json, "repaired_count", stack_break->repaired_count);
    jw_end_object(json);
}

static void write_size(JsonWriter *json, const char *key, uint64_t size)
{
    if (size)
        jw_write_number(json, key, size);
    else
        jw_write_null(json, key);
}

void json_write_profile(JsonWriter *json, const CheckedProfile *profile)
{
    const ProfileSummary *summary = &profile->summary;
    jw_begin_object(json, nullptr);
    jw_write_string(json, "path", profile->file->lint.path);
    jw_write_number(json, "sample_count", summary->sample_count);
    jw_write_number(json, "broken_count", summary->broken_count);
    jw_write_number(json, "repaired_count", summary->repaired_count);
    jw_write_number(json, "truncated_count", summary->truncated_count);
    jw_write_number(json, "stackless_count", summary->stackless_count);
    jw_write_number(json, "lost_count", profile->lost_count);
    write_size(json, "recorded_stack_size", summary->recorded_stack_size);
    write_size(json, "required_stack_size", summary->required_stack_size);
    jw_begin_array(json, "breaks");
    vec_each (stack_break, &summary->breaks)
        write_break(json, summary, stack_break);
    jw_end_array(json);
    jw_end_object(json);
}
