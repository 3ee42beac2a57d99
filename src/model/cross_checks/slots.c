/* Checks the stack slots of a function's variables against each other and against their types. */
#include "cross_checks.h"

#include "dwarf/pieces.h"
#include "toolchain/languages.h"

#include <inttypes.h>

/* Each slot is compared with this many that follow it. */
constexpr int MAX_COMPARED_SLOTS = 16;
constexpr int MAX_TYPEDEF_DEPTH = 32;
/* Added to an offset, so that it sorts as an unsigned number. */
constexpr int64_t OFFSET_BIAS = INT64_C(1) << 32;

/* A variable that is at one offset from the frame base in all of its scope. */
typedef struct {
    Range bytes; /* biased */
    const Variable *variable;
    bool is_scalar;
} FrameSlot;

typedef struct {
    VEC(FrameSlot) slots;
    ScopedNames names;
    /* Optimized code may share a slot, or describe a copy by the slot of its source. */
    bool may_alias;
    bool has_parameter;
    bool is_c;
} FunctionSlots;

static int64_t get_offset(const FrameSlot *slot)
{
    return (int64_t)slot->bytes.start - OFFSET_BIAS;
}

static void add_variable(const CrossCheck *check, const Variable *variable, FunctionSlots *function)
{
    if (variable->has_location_list || variable->location_count == 0) {
        function->may_alias |= variable->has_location_list || variable->is_constant;
        return;
    }
    Bytes expression = check->scan->locations.items[variable->first_location].expression;
    LocationPiece piece;
    if (!location_read_simple_piece(&expression, &piece) || piece.kind != PIECE_MEMORY ||
        piece.column != COLUMN_FRAME_BASE || piece.is_partial ||
        piece.offset != (int32_t)piece.offset)
        return;
    const TypeInfo type = cross_check_get_type(check, variable);
    TypeDie die;
    if (function->is_c && type_die_read(cross_check_get_die(check, variable->unit_offset), &die))
        cross_check_name(check, &die, variable->scope, &function->names);
    function->has_parameter |= variable->is_parameter;
    if (type.size > 0 && type.size <= INT32_MAX)
        vec_push(&function->slots,
                 {range_from_size((uint64_t)(piece.offset + OFFSET_BIAS), type.size), variable,
                  type_tag_is_scalar(type.tag)});
}

static bool is_conflicting(const CrossCheck *check, const FunctionSlots *function,
                           const FrameSlot *a, const FrameSlot *b)
{
    const Scope *a_scope = &check->scan->scopes.items[a->variable->scope];
    const Scope *b_scope = &check->scan->scopes.items[b->variable->scope];
    if (!range_overlaps((Range){a_scope->die, a_scope->end}, (Range){b_scope->die, b_scope->end}))
        return false;
    if (!range_encloses(a->bytes, b->bytes) && !range_encloses(b->bytes, a->bytes))
        return a_scope == b_scope || !function->may_alias;
    /* gcc shares the slots of aggregates even at -O0. A parameter in a slot shows that level. */
    return !function->may_alias && (a->is_scalar || b->is_scalar) &&
           (a_scope == b_scope || function->has_parameter);
}

/* The value of DW_AT_alignment, or 0. */
static uint64_t read_alignment(const TypeDie *owner)
{
    Die die = {.abbrev = owner->abbrev};
    Cursor cursor = die_open_attributes(owner->ref);
    for (uint32_t i = 0; i < die.abbrev->attribute_count; i++) {
        Attribute actual;
        const Attribute *attribute = die_next_attribute(owner->ref, &die, &cursor, i, &actual);
        if (attribute->name == DW_AT_alignment && attribute->form.kind == VALUE_CONSTANT)
            return die.values[attribute->slot].number;
    }
    return 0;
}

/* The alignment of a scalar `variable` of `size` bytes. DW_AT_alignment may lower it, on the
 * variable or on a typedef, and a complex number has that of its parts. */
[[gnu::cold]] static uint64_t find_alignment(const CrossCheck *check, const Variable *variable,
                                             uint64_t size)
{
    DieRef ref = cross_check_get_die(check, variable->unit_offset);
    TypeDie die;
    for (int depth = 0; depth < MAX_TYPEDEF_DEPTH && type_die_read(ref, &die); depth++) {
        const uint64_t alignment = read_alignment(&die);
        if (alignment > 0)
            return alignment;
        if (type_tag_is_scalar(die.abbrev->tag))
            break;
        const TypeField field =
            type_die_has(&die, TYPE_FIELD_TYPE) ? TYPE_FIELD_TYPE : TYPE_FIELD_LINK;
        ref = die_resolve_reference(ref.unit, type_die_get_value(&die, field));
    }
    /* gcc and clang encode a complex integer as DW_ATE_lo_user. */
    const uint8_t encoding = cross_check_get_type(check, variable).encoding;
    return encoding == DW_ATE_complex_float || encoding == DW_ATE_lo_user ? size / 2 : size;
}

static bool is_misaligned(const CrossCheck *check, const FunctionSlots *function,
                          const FrameSlot *slot)
{
    const Abi *abi = check->unit->file->image->arch->abi;
    const uint64_t size = range_get_size(slot->bytes);
    if (!abi || function->may_alias || !slot->is_scalar || size & (size - 1))
        return false;
    const uint64_t low_bits = slot->bytes.start & (size - 1) & (abi->word_size - 1U);
    return low_bits != 0 && low_bits & (find_alignment(check, slot->variable, size) - 1);
}

static void check_function(const CrossCheck *check, FunctionSlots *function)
{
    if (!function->may_alias)
        cross_check_duplicate_names(check, &function->names);
    vec_sort_by(&function->slots, bytes.start);
    vec_each (slot, &function->slots) {
        const DieRef die = cross_check_get_die(check, slot->variable->unit_offset);
        for (const FrameSlot *next = slot + 1;
             next <= vec_last(&function->slots) && next - slot <= MAX_COMPARED_SLOTS &&
             next->bytes.start < slot->bytes.end;
             next++) {
            if (!is_conflicting(check, function, slot, next))
                continue;
            CROSS_CHECK_REPORT(
                check, PARSE_ERROR_LOCATION_SLOT, die,
                "'%s' (DW_OP_fbreg %" PRId64 ", %" PRIu64
                " bytes) overlaps '%s' (DW_OP_fbreg %" PRId64 ")",
                cross_check_get_name(die), get_offset(slot), range_get_size(slot->bytes),
                cross_check_get_name(cross_check_get_die(check, next->variable->unit_offset)),
                get_offset(next));
            return;
        }
        if (is_misaligned(check, function, slot)) {
            CROSS_CHECK_REPORT(check, PARSE_ERROR_LOCATION_SLOT, die,
                               "'%s' is at DW_OP_fbreg %" PRId64
                               ", which is misaligned for a scalar of %" PRIu64 " bytes",
                               cross_check_get_name(die), get_offset(slot),
                               range_get_size(slot->bytes));
            return;
        }
    }
}

/* The index of the first variable from `first` on whose scope has an index of at least `scope`,
 * which must be that of an outermost scope. */
static size_t find_first_variable(const DieScan *scan, size_t first, size_t scope)
{
    for (size_t end = scan->variables.count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (scan->variables.items[middle].scope < scope)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Resets `function` for the scopes from `first` to `end`. False if its slots are not checked: a
 * nested function has its own frame base, and few optimized functions outside C allow a proof. */
static bool begin_function(const DieScan *scan, size_t first, size_t end, FunctionSlots *function)
{
    function->slots.count = function->names.count = 0;
    /* Other languages have aliases even at -O0, such as structured bindings. */
    function->may_alias = !function->is_c;
    function->has_parameter = false;
    for (size_t i = first + 1; i < end; i++) {
        const uint16_t tag = scan->scopes.items[i].tag;
        if (tag == DW_TAG_lexical_block)
            continue;
        if (tag == DW_TAG_subprogram || !function->is_c)
            return false;
        function->may_alias = true;
    }
    return true;
}

void cross_check_slots(const CrossCheck *check, const LiveScopes *live)
{
    const DieScan *scan = check->scan;
    FunctionSlots function = {.is_c = source_is_c(check->unit)};
    size_t variable = 0;
    for (size_t first = 0, end; first < scan->scopes.count; first = end) {
        end = vec_lower_bound(&scan->scopes, die, scan->scopes.items[first].end);
        if (live->list.items[first].range_count == 0 ||
            !begin_function(scan, first, end, &function))
            continue;
        for (variable = find_first_variable(scan, variable, first);
             variable < scan->variables.count && scan->variables.items[variable].scope < end;
             variable++)
            add_variable(check, &scan->variables.items[variable], &function);
        if (function.slots.count > 0)
            check_function(check, &function);
    }
    vec_free(&function.slots);
    vec_free(&function.names);
}

/* Later in the function, members that have equal values may share a slot. */
void cross_check_entry_pieces(const CrossCheck *check, const Variable *parameter, Bytes expression)
{
    LocationPiece previous = {}, piece;
    for (; expression.size > 0 && location_read_simple_piece(&expression, &piece);
         previous = piece) {
        if (piece.kind != PIECE_MEMORY || previous.kind != PIECE_MEMORY || !piece.is_partial ||
            piece.column != previous.column || piece.offset != previous.offset)
            continue;
        const DieRef die = cross_check_get_die(check, parameter->unit_offset);
        CROSS_CHECK_REPORT(check, PARSE_ERROR_LOCATION_SLOT, die,
                           "at the function's entry, two consecutive pieces of '%s' have the same "
                           "address (offset %" PRId64 " from their base)",
                           cross_check_get_name(die), piece.offset);
        return;
    }
}
