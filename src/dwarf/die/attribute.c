#include "dwarf/attribute.h"

#include <dwarf.h>

/* The classes of DWARF 5, 7.5.5, as a set. */
typedef enum {
    ADDRESS = 1 << 0,
    CONSTANT = 1 << 1,
    FLAG = 1 << 2,
    STRING = 1 << 3,
    REFERENCE = 1 << 4,
    BLOCK = 1 << 5,
    EXPRESSION = 1 << 6,
    LOCATION_LIST = 1 << 7,
    RANGE_LIST = 1 << 8,
    POINTER = 1 << 9, /* into any other section */
    UNCHECKED = 0,
} Classes;

constexpr int AT_LANGUAGE_NAME = 0x90;
constexpr int AT_LANGUAGE_VERSION = 0x91;
constexpr int AT_LLVM_STMT_SEQUENCE = 0x3e0c;

TagSet tag_get_category(uint64_t tag)
{
    switch (tag) {
    case DW_TAG_compile_unit:
    case DW_TAG_partial_unit:
    case DW_TAG_type_unit:
    case DW_TAG_skeleton_unit:
        return TAGS_UNIT;
    case DW_TAG_subprogram:
    case DW_TAG_entry_point:
    case DW_TAG_inlined_subroutine:
        return TAGS_FUNCTION;
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_with_stmt:
        return TAGS_BLOCK;
    case DW_TAG_variable:
    case DW_TAG_member:
    case DW_TAG_formal_parameter:
    case DW_TAG_constant:
    case DW_TAG_enumerator:
    case DW_TAG_template_value_parameter:
        return TAGS_DATA;
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_label:
    case DW_TAG_inheritance:
    case DW_TAG_unspecified_parameters:
    case DW_TAG_imported_module:
    case DW_TAG_imported_unit:
    case DW_TAG_call_site:
    case DW_TAG_call_site_parameter:
    case DW_TAG_GNU_call_site:
    case DW_TAG_GNU_call_site_parameter:
    case DW_TAG_dwarf_procedure:
    case DW_TAG_common_block:
    case DW_TAG_variant:
    case DW_TAG_variant_part:
        return TAGS_OTHER;
    case DW_TAG_imported_declaration:
        return TAGS_ANY;
    default:
        return tag <= DW_TAG_immutable_type ? TAGS_TYPE : TAGS_ANY;
    }
}

/* DWARF 5, table 7.5, with what earlier versions allowed besides. */
static Classes get_allowed_classes(uint16_t name)
{
    switch (name) {
    case DW_AT_low_pc:
    case DW_AT_call_return_pc:
    case DW_AT_call_pc:
        return ADDRESS;
    case DW_AT_high_pc:
    case DW_AT_entry_pc:
        return ADDRESS | CONSTANT;
    case DW_AT_ranges:
        return RANGE_LIST;
    case DW_AT_start_scope:
        return CONSTANT | RANGE_LIST;

    case DW_AT_name:
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
    case DW_AT_comp_dir:
    case DW_AT_producer:
    case DW_AT_description:
    case DW_AT_picture_string:
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return STRING;

    case DW_AT_sibling:
    case DW_AT_type:
    case DW_AT_abstract_origin:
    case DW_AT_specification:
    case DW_AT_import:
    case DW_AT_containing_type:
    case DW_AT_signature:
    case DW_AT_extension:
    case DW_AT_friend:
    case DW_AT_discr:
    case DW_AT_base_types:
    case DW_AT_common_reference:
    case DW_AT_namelist_item:
    case DW_AT_priority:
    case DW_AT_small:
    case DW_AT_call_parameter:
        return REFERENCE;
    case DW_AT_object_pointer: /* LLVM writes the parameter's index on a declaration, for LLDB */
        return REFERENCE | CONSTANT;
    case DW_AT_call_origin:
        return REFERENCE | EXPRESSION;

    case DW_AT_decl_file:
    case DW_AT_decl_line:
    case DW_AT_decl_column:
    case DW_AT_call_file:
    case DW_AT_call_line:
    case DW_AT_call_column:
    case DW_AT_language:
    case AT_LANGUAGE_NAME:
    case AT_LANGUAGE_VERSION:
    case DW_AT_encoding:
    case DW_AT_inline:
    case DW_AT_accessibility:
    case DW_AT_visibility:
    case DW_AT_virtuality:
    case DW_AT_calling_convention:
    case DW_AT_identifier_case:
    case DW_AT_address_class:
    case DW_AT_ordering:
    case DW_AT_alignment:
    case DW_AT_defaulted:
    case DW_AT_endianity:
    case DW_AT_GNU_dwo_id:
        return CONSTANT;
    case DW_AT_discr_value: /* LLVM writes any integer wider than 64 bits as a block */
        return CONSTANT | BLOCK;

    case DW_AT_external:
    case DW_AT_declaration:
    case DW_AT_artificial:
    case DW_AT_prototyped:
    case DW_AT_explicit:
    case DW_AT_noreturn:
    case DW_AT_deleted:
    case DW_AT_enum_class:
    case DW_AT_main_subprogram:
    case DW_AT_export_symbols:
    case DW_AT_call_tail_call:
    case DW_AT_call_all_calls:
    case DW_AT_call_all_tail_calls:
    case DW_AT_GNU_tail_call:
        return FLAG;

    case DW_AT_location:
    case DW_AT_frame_base:
    case DW_AT_return_addr:
    case DW_AT_static_link:
    case DW_AT_use_location:
    case DW_AT_vtable_elem_location:
    case DW_AT_segment:
        return EXPRESSION | LOCATION_LIST;
    case DW_AT_string_length:
        return EXPRESSION | LOCATION_LIST | REFERENCE;
    case DW_AT_data_member_location:
        return EXPRESSION | LOCATION_LIST | CONSTANT;
    case DW_AT_call_value:
    case DW_AT_call_target:
    case DW_AT_call_target_clobbered:
    case DW_AT_call_data_location:
    case DW_AT_call_data_value:
    case DW_AT_GNU_call_site_value:
    case DW_AT_GNU_call_site_target:
        return EXPRESSION;
    case DW_AT_byte_size:
    case DW_AT_bit_size:
    case DW_AT_bit_offset:
    case DW_AT_data_bit_offset: /* LLVM's, for a member whose offset is known only at run time */
    case DW_AT_lower_bound:
    case DW_AT_upper_bound:
    case DW_AT_count:
    case DW_AT_byte_stride:
    case DW_AT_bit_stride:
    case DW_AT_allocated:
    case DW_AT_associated:
    case DW_AT_data_location:
    case DW_AT_rank:
        return CONSTANT | EXPRESSION | REFERENCE;
    case DW_AT_const_value:
        return CONSTANT | BLOCK | STRING;

    case DW_AT_stmt_list:
    case DW_AT_macro_info:
    case DW_AT_macros:
    case DW_AT_str_offsets_base:
    case DW_AT_addr_base:
    case DW_AT_rnglists_base:
    case DW_AT_loclists_base:
    case DW_AT_GNU_addr_base:
    case DW_AT_GNU_ranges_base:
    case AT_LLVM_STMT_SEQUENCE:
        return POINTER;
    default:
        return UNCHECKED;
    }
}

static Classes get_value_classes(FormValueKind kind)
{
    switch (kind) {
    case VALUE_ADDRESS ... VALUE_ADDRESS_INDEX:
        return ADDRESS;
    case VALUE_CONSTANT:
        return CONSTANT;
    case VALUE_FLAG:
        return FLAG;
    case VALUE_BLOCK:
        return BLOCK | EXPRESSION;
    case VALUE_STRING ... VALUE_STRING_INDEX:
        return STRING;
    case VALUE_UNIT_REFERENCE ... VALUE_SIGNATURE:
        return REFERENCE;
    case VALUE_SECTION_OFFSET:
        return LOCATION_LIST | RANGE_LIST | POINTER;
    case VALUE_LOCATION_LIST_INDEX:
        return LOCATION_LIST;
    case VALUE_RANGE_LIST_INDEX:
        return RANGE_LIST;
    case VALUE_NONE:
        break;
    }
    return UNCHECKED;
}

/* The DW_AT_type of these tags may not form a cycle. A pointer's may, as in Go's `type P *P`. */
static bool is_derived_type(uint16_t tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type || tag == DW_TAG_array_type;
}

static DieSlot get_slot(uint16_t tag, uint16_t name)
{
    switch (name) {
    case DW_AT_name:
        return SLOT_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return SLOT_LINKAGE_NAME;
    case DW_AT_low_pc:
        return tag == DW_TAG_GNU_call_site ? SLOT_RETURN_PC : SLOT_LOW_PC;
    case DW_AT_high_pc:
        return SLOT_HIGH_PC;
    case DW_AT_ranges:
        return SLOT_RANGES;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return SLOT_LINK;
    case DW_AT_type:
        return is_derived_type(tag) ? SLOT_LINK : SLOT_OTHER;
    case DW_AT_sibling:
        return SLOT_SIBLING;
    case DW_AT_call_file:
        return SLOT_CALL_FILE;
    case DW_AT_call_line:
        return SLOT_CALL_LINE;
    case DW_AT_call_return_pc:
        return SLOT_RETURN_PC;
    case DW_AT_call_tail_call:
    case DW_AT_GNU_tail_call:
        return SLOT_TAIL_CALL;
    case DW_AT_declaration:
        return SLOT_DECLARATION;
    case DW_AT_external:
        return SLOT_EXTERNAL;
    case DW_AT_location:
        return SLOT_LOCATION;
    case DW_AT_const_value:
        return SLOT_CONST_VALUE;
    case DW_AT_frame_base:
        return SLOT_FRAME_BASE;
    case DW_AT_stmt_list:
        return SLOT_LINES;
    case DW_AT_macros:
    case DW_AT_GNU_macros:
        return SLOT_MACROS;
    case DW_AT_macro_info:
        return SLOT_MACINFO;
    case DW_AT_comp_dir:
        return SLOT_COMP_DIR;
    case DW_AT_producer:
        return SLOT_PRODUCER;
    case DW_AT_language:
        return SLOT_LANGUAGE;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return SLOT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return SLOT_DWO_ID;
    case DW_AT_str_offsets_base:
        return SLOT_STRINGS_BASE;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return SLOT_ADDRESSES_BASE;
    case DW_AT_rnglists_base:
    case DW_AT_GNU_ranges_base:
        return SLOT_RANGES_BASE;
    case DW_AT_loclists_base:
        return SLOT_LOCATIONS_BASE;
    default:
        return SLOT_OTHER;
    }
}

static TagSet get_target_tags(uint16_t tag, uint16_t name)
{
    switch (name) {
    case DW_AT_type:
    case DW_AT_containing_type:
    case DW_AT_signature:
        return TAGS_TYPE;
    case DW_AT_import:
        return tag == DW_TAG_imported_unit ? TAGS_UNIT : TAGS_ANY;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        /* Before DWARF 5 gave them attributes of their own, these name the callee and its
         * parameter. */
        if (tag == DW_TAG_GNU_call_site || tag == DW_TAG_GNU_call_site_parameter)
            return TAGS_FUNCTION | TAGS_DATA;
        /* gcc turns the body of an inlined call into a plain block. */
        if (tag_get_category(tag) == TAGS_BLOCK)
            return TAGS_BLOCK | TAGS_FUNCTION;
        return tag_get_category(tag);
    default:
        return TAGS_ANY;
    }
}

static AttributeCheck select_check(const Attribute *attribute, Classes allowed)
{
    const Classes classes = get_value_classes(attribute->form.kind);
    if (allowed != UNCHECKED && classes != UNCHECKED && !(allowed & classes))
        return CHECK_INVALID_FORM;
    if (classes == STRING)
        return attribute->form.kind == VALUE_STRING ? CHECK_NOTHING : CHECK_STRING;
    if (attribute->form.kind == VALUE_ADDRESS_INDEX)
        return CHECK_ADDRESS_INDEX;
    if (classes == REFERENCE)
        return attribute->name == DW_AT_sibling ? CHECK_NOTHING : CHECK_REFERENCE;
    if (attribute->name == DW_AT_decl_file || attribute->name == DW_AT_call_file)
        return CHECK_FILE;
    if (attribute->name == AT_LLVM_STMT_SEQUENCE)
        return CHECK_LINE_OFFSET;
    if (allowed & classes & EXPRESSION)
        return CHECK_EXPRESSION;
    if (allowed & classes & LOCATION_LIST)
        return CHECK_LOCATION_LIST;
    return allowed & classes & RANGE_LIST ? CHECK_RANGE_LIST : CHECK_NOTHING;
}

Attribute attribute_describe(uint16_t tag, uint16_t name, uint64_t form, UnitFormat format)
{
    Attribute attribute = {
        .implicit = form == DW_FORM_flag_present,
        .name = name,
        .form_code = (uint16_t)form,
        .form = form_describe(form, format),
    };
    /* Before version 4, section offsets had no form of their own. */
    const Classes allowed = get_allowed_classes(name);
    if (format.version < 4 && (form == DW_FORM_data4 || form == DW_FORM_data8) &&
        allowed & get_value_classes(VALUE_SECTION_OFFSET) && !(allowed & CONSTANT))
        attribute.form.kind = VALUE_SECTION_OFFSET;

    attribute.check = select_check(&attribute, allowed);
    if (attribute.check == CHECK_REFERENCE)
        attribute.targets = get_target_tags(tag, name);
    attribute.slot = attribute.check == CHECK_INVALID_FORM ? SLOT_OTHER : get_slot(tag, name);
    return attribute;
}
