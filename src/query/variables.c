#include "query/variables.h"

#include "dwarf/pieces.h"

#include <inttypes.h>

constexpr unsigned MAX_DESCRIBED_PIECES = 16;

static char *get_base_name(const Abi *abi, uint32_t column, uint8_t frame_base)
{
    if (column == COLUMN_FRAME_BASE) {
        if (frame_base < DW_OP_reg0 || frame_base > DW_OP_reg31)
            return mem_strdup(frame_base == DW_OP_call_frame_cfa ? "CFA" : "frame base");
        column = frame_base - DW_OP_reg0;
    }
    for (size_t i = 0; abi && i < COUNT_OF(abi->registers); i++)
        if (abi->registers[i].name && abi->registers[i].column == column)
            return mem_strdup(abi->registers[i].name);
    return mem_printf("DWARF register %" PRIu32, column);
}

static char *describe_piece(const Abi *abi, LocationPiece piece, uint8_t frame_base)
{
    AUTO_FREE char *base = get_base_name(abi, piece.column, frame_base);
    switch (piece.kind) {
    case PIECE_ABSENT:
        return mem_strdup("optimised out");
    case PIECE_REGISTER:
        return mem_printf("in %s", base);
    case PIECE_MEMORY:
        return mem_printf("at %s%+" PRId64, base, piece.offset);
    case PIECE_INDIRECT:
        return mem_printf("indirect through %s%+" PRId64, base, piece.offset);
    case PIECE_COMPUTED:
        return mem_printf("computed from %s", base);
    case PIECE_CFA:
        return mem_strdup("at CFA+0");
    case PIECE_ENTRY_VALUE:
        return mem_strdup("computed from a value at the function's entry");
    case PIECE_CONSTANT:
        return mem_strdup("a constant");
    case PIECE_STATIC:
        return mem_strdup("at a fixed address");
    case PIECE_OTHER:
        break;
    }
    return mem_strdup("given by an expression");
}

static char *describe_location(OpReader reader, const Abi *abi, uint8_t frame_base)
{
    char *text = nullptr;
    LocationPiece piece;
    for (unsigned i = 0; i <= MAX_DESCRIBED_PIECES && location_next_piece(&reader, &piece); i++) {
        AUTO_FREE char *prefix = text;
        AUTO_FREE char *piece_text =
            i < MAX_DESCRIBED_PIECES ? describe_piece(abi, piece, frame_base) : mem_strdup("more");
        text = prefix ? mem_printf("%s, then %s", prefix, piece_text) : mem_strdup(piece_text);
    }
    return text ? text : mem_strdup("its DW_AT_location cannot be read");
}

static uint8_t get_frame_base(const DieScan *scan, const Variable *variable)
{
    const Scope *scope = &scan->scopes.items[variable->scope];
    while (scope->tag != DW_TAG_subprogram && scope->parent != NO_SCOPE)
        scope = &scan->scopes.items[scope->parent];
    return scope->frame_base;
}

char *variable_describe_location(const DwarfUnit *unit, const Abi *abi, const DieScan *scan,
                                 const Variable *variable, const VariableLocation *location)
{
    return describe_location(location_open_reader(unit, location->expression), abi,
                             get_frame_base(scan, variable));
}

/* The entry for `address`, or nullptr. Narrows `code` to the entry, or to the gap between entries.
 */
static const VariableLocation *find_location(const DieScan *scan, const Variable *variable,
                                             uint64_t address, Range *code)
{
    const VariableLocation *fallback = nullptr;
    Range gap = *code;
    for (uint32_t i = 0; i < variable->location_count; i++) {
        const VariableLocation *location = &scan->locations.items[variable->first_location + i];
        if (location->is_default) {
            fallback = location;
        } else if (range_contains(location->code, address)) {
            *code = range_intersect(*code, location->code);
            return location;
        } else {
            gap = range_intersect(gap, location->code.end <= address
                                           ? (Range){location->code.end, UINT64_MAX}
                                           : (Range){0, location->code.start});
        }
    }
    *code = gap;
    return fallback;
}

VariableDescription variable_describe(const DwarfUnit *unit, const Abi *abi, const DieScan *scan,
                                      const Variable *variable, Range scope, uint64_t address)
{
    const VariableLocation *location = find_location(scan, variable, address, &scope);
    const char *name =
        die_get_names((DieRef){unit, unit->header.offset + variable->unit_offset}).name;
    AUTO_FREE char *location_text =
        location ? variable_describe_location(unit, abi, scan, variable, location)
                 : mem_strdup(variable->is_constant ? "a constant" : "optimised out");
    return (VariableDescription){mem_printf("%s %s: %s",
                                            variable->is_parameter ? "parameter" : "local",
                                            name ? name : "(unnamed)", location_text),
                                 scope};
}
