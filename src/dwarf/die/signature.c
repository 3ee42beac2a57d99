#include "dwarf/signature.h"

#include <dwarf.h>

constexpr int MAX_FUNCTION_LINKS = 8;
constexpr int MAX_SKIPPED_CHILDREN = 64;

static DieRef get_link(const TypeDie *die)
{
    return die_resolve_reference(die->ref.unit, type_die_get_value(die, TYPE_FIELD_LINK));
}

static ArgumentClass classify_type(DieRef owner, unsigned word_size)
{
    const TypeInfo type = type_resolve(owner, nullptr);
    if (!type_tag_is_scalar(type.tag))
        return ARGUMENT_OTHER;
    switch (type.tag == DW_TAG_base_type ? type.encoding : DW_ATE_unsigned) {
    case DW_ATE_float:
        return type.size == 4 || type.size == 8 ? ARGUMENT_FLOAT : ARGUMENT_OTHER;
    case DW_ATE_boolean:
    case DW_ATE_signed:
    case DW_ATE_signed_char:
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return type.size > 0 && type.size <= word_size ? ARGUMENT_INTEGER : ARGUMENT_OTHER;
    default:
        return ARGUMENT_OTHER;
    }
}

static bool may_return_in_memory(DieRef function, unsigned word_size)
{
    TypeDie die;
    for (int i = 0; i < MAX_FUNCTION_LINKS && type_die_read(function, &die); i++) {
        if (type_die_has(&die, TYPE_FIELD_TYPE))
            return classify_type(function, word_size) == ARGUMENT_OTHER;
        if (!type_die_has(&die, TYPE_FIELD_LINK))
            return false;
        function = get_link(&die);
    }
    return true;
}

static bool is_template_parameter(uint16_t tag)
{
    return tag == DW_TAG_template_type_parameter || tag == DW_TAG_template_value_parameter ||
           tag == DW_TAG_GNU_template_template_param || tag == DW_TAG_GNU_template_parameter_pack;
}

static bool read_first_parameter(const TypeDie *function, TypeDie *child)
{
    bool has_child = type_die_read_first_child(function, child);
    for (int i = 0;
         has_child && i < MAX_SKIPPED_CHILDREN && is_template_parameter(child->abbrev->tag); i++)
        has_child = type_die_read_next_sibling(child);
    return has_child;
}

static bool may_pass_argument(const TypeDie *child)
{
    const uint16_t tag = child->abbrev->tag;
    return tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters ||
           tag == DW_TAG_GNU_formal_parameter_pack;
}

/* The children of an abstract instance, which a concrete one may omit or reorder. */
typedef struct {
    TypeDie next;
    bool has_next;
} AbstractParameters;

/* gcc's variants of a constructor omit the artificial parameters that they do not take. */
static bool consume_abstract_parameter(AbstractParameters *abstract, DieRef origin)
{
    for (int i = 0; abstract->has_next && i < MAX_SKIPPED_CHILDREN; i++) {
        const DieRef next = abstract->next.ref;
        const bool is_match = next.unit == origin.unit && next.offset == origin.offset;
        if (!is_match && !type_die_has(&abstract->next, TYPE_FIELD_ARTIFICIAL))
            return false;
        abstract->has_next = type_die_read_next_sibling(&abstract->next);
        if (is_match)
            return true;
    }
    return false;
}

static bool has_abstract_origin(const TypeDie *die)
{
    for (unsigned i = 0; i < die->abbrev->attribute_count; i++)
        if (die->abbrev->attributes[i].name == DW_AT_abstract_origin)
            return true;
    return false;
}

Signature signature_read(DieRef function, unsigned word_size)
{
    Signature signature = {.may_return_in_memory = may_return_in_memory(function, word_size)};
    TypeDie die, origin, child;
    if (!type_die_read(function, &die))
        return signature;
    const bool is_concrete = has_abstract_origin(&die);
    AbstractParameters abstract;
    abstract.has_next = is_concrete && type_die_read(get_link(&die), &origin) &&
                        read_first_parameter(&origin, &abstract.next);
    for (bool has_child = read_first_parameter(&die, &child);
         has_child && may_pass_argument(&child); has_child = type_die_read_next_sibling(&child)) {
        if (child.abbrev->tag != DW_TAG_formal_parameter ||
            signature.parameter_count == MAX_SIGNATURE_PARAMETERS ||
            (is_concrete && !consume_abstract_parameter(&abstract, get_link(&child))))
            return signature;
        const ArgumentClass argument_class = classify_type(child.ref, word_size);
        if (argument_class == ARGUMENT_OTHER)
            return signature;
        signature.parameters[signature.parameter_count].die = child.ref.offset;
        signature.parameters[signature.parameter_count++].argument_class = argument_class;
    }
    signature.is_complete = !abstract.has_next || !may_pass_argument(&abstract.next);
    return signature;
}

FunctionLinkage function_read_linkage(DieRef function)
{
    FunctionLinkage linkage = {};
    TypeDie die;
    for (int i = 0; i < MAX_FUNCTION_LINKS && type_die_read(function, &die); i++) {
        linkage.is_external |= type_die_get_value(&die, TYPE_FIELD_EXTERNAL).number != 0;
        linkage.has_custom_convention |=
            type_die_get_value(&die, TYPE_FIELD_CALLING_CONVENTION).number > DW_CC_normal;
        function = get_link(&die);
    }
    return linkage;
}
