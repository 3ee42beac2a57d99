#include "dwarf/names.h"

#include <dwarf.h>
#include <elfutils/known-dwarf.h>
#include <inttypes.h>
#include <stdio.h>

#define NAME_CASE(short_name, constant)                                                            \
    case constant:                                                                                 \
        return (ConstantName){#constant};

#define DWARF_ONE_KNOWN_DW_TAG NAME_CASE
#define DWARF_ONE_KNOWN_DW_AT NAME_CASE
#define DWARF_ONE_KNOWN_DW_FORM NAME_CASE
#define DWARF_ONE_KNOWN_DW_OP NAME_CASE
#define DWARF_ONE_KNOWN_DW_ATE NAME_CASE

typedef struct {
    uint16_t value;
    const char *name;
} Extension;

/* What GCC, LLVM, Go and Zig write for ELF, and elfutils 0.188 lacks. Each list ends with {}. */
static const Extension tag_extensions[] = {
    {0x4300, "DW_TAG_LLVM_ptrauth_type"},  {0x6000, "DW_TAG_LLVM_annotation"},
    {0x6001, "DW_TAG_GNU_annotation"},     {0xfdb1, "DW_TAG_ZIG_padding"},
    {0xfdb2, "DW_TAG_ZIG_comptime_value"}, {},
};

static const Extension attribute_extensions[] = {
    {0x90, "DW_AT_language_name"},
    {0x91, "DW_AT_language_version"},
    {0x2136, "DW_AT_GNU_discriminator"},
    {0x2139, "DW_AT_GNU_annotation"},
    {0x2301, "DW_AT_use_GNAT_descriptive_type"},
    {0x2302, "DW_AT_GNAT_descriptive_type"},
    {0x2900, "DW_AT_go_kind"},
    {0x2901, "DW_AT_go_key"},
    {0x2902, "DW_AT_go_elem"},
    {0x2903, "DW_AT_go_embedded_field"},
    {0x2904, "DW_AT_go_runtime_type"},
    {0x2905, "DW_AT_go_package_name"},
    {0x2906, "DW_AT_go_dict_index"},
    {0x2907, "DW_AT_go_closure_offset"},
    {0x2ccd, "DW_AT_ZIG_parent"},
    {0x2cce, "DW_AT_ZIG_padding"},
    {0x2cd0, "DW_AT_ZIG_relative_decl"},
    {0x2cd1, "DW_AT_ZIG_decl_line_relative"},
    {0x2cd2, "DW_AT_ZIG_comptime_value"},
    {0x2ce2, "DW_AT_ZIG_sentinel"},
    {0x3e00, "DW_AT_LLVM_include_path"},
    {0x3e01, "DW_AT_LLVM_config_macros"},
    {0x3e02, "DW_AT_LLVM_sysroot"},
    {0x3e03, "DW_AT_LLVM_tag_offset"},
    {0x3e04, "DW_AT_LLVM_ptrauth_key"},
    {0x3e05, "DW_AT_LLVM_ptrauth_address_discriminated"},
    {0x3e06, "DW_AT_LLVM_ptrauth_extra_discriminator"},
    {0x3e07, "DW_AT_LLVM_apinotes"},
    {0x3e08, "DW_AT_LLVM_ptrauth_isa_pointer"},
    {0x3e09, "DW_AT_LLVM_ptrauth_authenticates_null_values"},
    {0x3e0a, "DW_AT_LLVM_ptrauth_authentication_mode"},
    {0x3e0b, "DW_AT_LLVM_num_extra_inhabitants"},
    {0x3e0c, "DW_AT_LLVM_stmt_sequence"},
    {0x3e0d, "DW_AT_LLVM_coro_suspend_idx"},
    {0x3e0e, "DW_AT_LLVM_alloc_type"},
    {0x3e0f, "DW_AT_LLVM_memory_space"},
    {0x3e10, "DW_AT_LLVM_address_space"},
    {0x3e11, "DW_AT_LLVM_lanes"},
    {0x3e12, "DW_AT_LLVM_lane_pc"},
    {0x3e13, "DW_AT_LLVM_vector_size"},
    {0x3fe1, "DW_AT_APPLE_optimized"},
    {0x3fe2, "DW_AT_APPLE_flags"},
    {0x3fe7, "DW_AT_APPLE_omit_frame_ptr"},
    {0x3fef, "DW_AT_APPLE_sdk"},
    {0x3ff1, "DW_AT_APPLE_enum_kind"},
    {},
};

static const Extension form_extensions[] = {{0x2001, "DW_FORM_LLVM_addrx_offset"}, {}};

static ConstantName format_extension(const Extension *extension, const char *prefix, uint64_t value)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): each table ends with a null name. */
    while (extension->name && extension->value != value)
        extension++;
    ConstantName name;
    if (extension->name)
        snprintf(name.text, sizeof name.text, "%s", extension->name);
    else
        snprintf(name.text, sizeof name.text, "%s_0x%" PRIx64, prefix, value);
    return name;
}

ConstantName dwarf_format_tag(uint64_t tag)
{
    switch (tag) {
        DWARF_ALL_KNOWN_DW_TAG
    }
    return format_extension(tag_extensions, "DW_TAG", tag);
}

ConstantName dwarf_format_attribute(uint64_t attribute)
{
    switch (attribute) {
        DWARF_ALL_KNOWN_DW_AT
    }
    return format_extension(attribute_extensions, "DW_AT", attribute);
}

ConstantName dwarf_format_form(uint64_t form)
{
    switch (form) {
        DWARF_ALL_KNOWN_DW_FORM
    }
    return format_extension(form_extensions, "DW_FORM", form);
}

ConstantName dwarf_format_operation(uint64_t opcode)
{
    switch (opcode) {
        DWARF_ALL_KNOWN_DW_OP
    }
    return format_extension(&(Extension){}, "DW_OP", opcode);
}

ConstantName dwarf_format_encoding(uint64_t encoding)
{
    switch (encoding) {
        DWARF_ALL_KNOWN_DW_ATE
    }
    return format_extension(&(Extension){}, "DW_ATE", encoding);
}
