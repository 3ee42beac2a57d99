/* The scan's inner loop for types and declarations, which are most of a C++ program's DIEs. */
#include "base/unchecked_cursor.h"
#include "scanner.h"

CURSOR_INLINE uint32_t read_field(UncheckedCursor die, const FixedDieLayout *layout,
                                  FixedDieField field)
{
    return unchecked_peek_le32(die, layout->offsets[field]) & layout->masks[field];
}

CURSOR_INLINE bool is_in_bounds(UncheckedCursor die, const FixedDieLayout *layout,
                                const uint64_t *bounds)
{
    const uint64_t strings = bounds[layout->string_bound];
    return read_field(die, layout, FIELD_STRING) < strings &&
           read_field(die, layout, FIELD_SECOND_STRING) < strings &&
           read_field(die, layout, FIELD_FILE) + (uint64_t)layout->implicit_file <
               bounds[BOUND_FILE];
}

void scanner_scan_fixed_dies(DieScanner *scanner, Cursor *position)
{
    DieScan *scan = scanner->scan;
    const size_t max_run_size = scanner_get_max_run_size(scanner);
    vec_reserve(&scan->open_dies, scan->open_dies.count + max_run_size + 1);
    vec_reserve(&scan->references, scan->references.count + max_run_size + 2);
    OpenDie *open = scan->open_dies.items + scan->open_dies.count;
    const OpenDie *const below_root = scan->open_dies.items + 1;
    Reference *references = scan->references.items + scan->references.count;
    const FixedDieLayout *const layouts = scanner->unit->abbrevs->fixed_layouts.items;
    const FixedDieSize *const sizes = scanner->unit->abbrevs->fixed_sizes.items;
    const size_t layout_count = scanner->unit->abbrevs->fixed_layouts.count;
    const uint64_t start = scanner->unit->header.offset;
    uint8_t *const die_flags = scanner->die_flags;

    RecordIterator run = record_iterator_create(position, max_run_size);
    run.base += start; /* so that its offsets are unit offsets */
    for (UncheckedCursor die; record_iterator_next(&run, &die);) {
        const uint32_t unit_offset = (uint32_t)record_iterator_get_offset(&run);
        const uint64_t code = unchecked_read_short_uleb(&die);
        if (code == 0) {
            const uint32_t end = (uint32_t)record_iterator_get_record_offset(&run, die);
            if (open == below_root || has_sibling_mismatch(open[-1], end))
                break;
            open--;
            record_iterator_advance(&run, die, 0);
            continue;
        }
        const size_t index = code - 1;
        if (index >= layout_count)
            break;
        const FixedDieLayout *layout = &layouts[index];
        const FixedDieSize fixed_size = sizes[index];
        if (fixed_size.kind == LAYOUT_REFERENCE_ONLY) {
            *references++ = (Reference){read_field(die, layout, FIELD_REFERENCE), unit_offset,
                                        layout->classes[0]};
            die_flags[unit_offset] = layout->die_flags;
            record_iterator_advance(&run, die, fixed_size.size);
            continue;
        }
        if (fixed_size.kind == LAYOUT_FULL) {
            if (!is_in_bounds(die, layout, scanner->values.bounds))
                break;
        } else if (fixed_size.kind == LAYOUT_NONE ||
                   (fixed_size.kind == LAYOUT_INLINE_NAME && !unchecked_skip_string(&die)) ||
                   !is_in_bounds(die, layout, scanner->values.bounds)) {
            break;
        } else if (layout->is_recorded) {
            vec_push(&scan->recorded_dies, {open[-1].unit_offset, unit_offset});
        }
        /* These are written unconditionally, which avoids unpredictable branches. */
        references[0] =
            (Reference){read_field(die, layout, FIELD_REFERENCE), unit_offset, layout->classes[0]};
        references[1] = (Reference){read_field(die, layout, FIELD_SECOND_REFERENCE), unit_offset,
                                    layout->classes[1]};
        references += layout->reference_count;
        die_flags[unit_offset] = layout->die_flags;
        *open = (OpenDie){(uint64_t)read_field(die, layout, FIELD_SIBLING) + layout->has_sibling,
                          unit_offset, NO_SCOPE};
        open += layout->has_children;
        record_iterator_advance(&run, die, fixed_size.size);
    }
    cursor_skip(position, start + record_iterator_get_offset(&run) - cursor_get_offset(position));
    scan->open_dies.count = (size_t)(open - scan->open_dies.items);
    scan->references.count = (size_t)(references - scan->references.items);
}
