/* Checks what a unit's DIEs state twice. These run during its scan, while the DIEs are in memory.
 */
#pragma once

#include "dwarf/type.h"
#include "model/debug.h"

typedef struct {
    const DwarfUnit *unit;
    const DieScan *scan;
    TypeCache *types;
    ParseErrors *errors;
} CrossCheck;

void cross_check_location_sizes(const CrossCheck *check, const Variable *variable);
/* `variable` has a location list. `function` has the live ranges of its function, sorted. */
void cross_check_location_ranges(const CrossCheck *check, const Variable *variable,
                                 const Ranges *function);
/* `expression` is the location of `parameter` at the entry of its function. */
void cross_check_entry_pieces(const CrossCheck *check, const Variable *parameter, Bytes expression);
/* For each batch of scopes. */
void cross_check_slots(const CrossCheck *check, const LiveScopes *live);
/* After the last batch. */
void cross_check_types(const CrossCheck *check);
void unit_collect_static_variables(Unit *unit, const CrossCheck *check);

typedef struct {
    uint64_t hash; /* of `scope` and `name` */
    uint64_t scope, die;
    const char *name;
} ScopedName;

typedef VEC(ScopedName) ScopedNames;

/* For a unit in C. Adds a valid name to `names`, which may be nullptr. */
void cross_check_name(const CrossCheck *check, const TypeDie *die, uint64_t scope,
                      ScopedNames *names);
/* Leaves `names` empty. */
void cross_check_duplicate_names(const CrossCheck *check, ScopedNames *names);

static inline DieRef cross_check_get_die(const CrossCheck *check, uint64_t unit_offset)
{
    return (DieRef){check->unit, check->unit->header.offset + unit_offset};
}

static inline TypeInfo cross_check_get_type(const CrossCheck *check, const Variable *variable)
{
    const FormValue reference =
        variable->reference_kind == VALUE_NONE
            ? (FormValue){VALUE_UNIT_REFERENCE, .number = variable->unit_offset}
            : (FormValue){variable->reference_kind, .number = variable->reference};
    return type_resolve_reference(check->unit, reference, check->types);
}

/* For messages. */
static inline const char *cross_check_get_name(DieRef die)
{
    const char *name = die_get_names(die).name;
    return name ? name : "<unnamed>";
}

/* Evaluates the arguments of the message only if the error is within the quota of its kind. */
#define CROSS_CHECK_REPORT(check, kind, die, ...)                                                  \
    do {                                                                                           \
        if (parse_errors_try_reserve((check)->errors, kind))                                       \
            parse_errors_add((check)->errors, kind,                                                \
                             dwarf_unit_get_position((die).unit, (die).offset), __VA_ARGS__);      \
    } while (0)
