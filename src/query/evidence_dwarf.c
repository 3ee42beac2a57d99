/* Lists line table rows and location lists. */
#include "evidence_internal.h"

#include "model/debug.h"
#include "query/variables.h"

#include <inttypes.h>

constexpr size_t ROWS_BEFORE = 2;
constexpr size_t MAX_SHOWN_ROWS = 8;
constexpr uint32_t MAX_SHOWN_LOCATIONS = 16;

void line_row_cache_deinit(LineRowCache *cache)
{
    vec_free(&cache->files);
    vec_free(&cache->sequences);
    vec_free(&cache->decoded_sequence.rows);
}

static void load_line_table(LineRowCache *cache, const LineTable *table)
{
    if (cache->table == table)
        return;
    cache->table = table;
    cache->decoded_range = nullptr;
    cache->files.count = cache->sequences.count = 0;
    line_header_read_files(table->header, &cache->files);
    vec_append(&cache->sequences, &table->sequences);
    vec_sort_by(&cache->sequences, code.start);
}

static void decode_sequence(LineRowCache *cache, const LocatedRange *located)
{
    if (cache->decoded_range == located)
        return;
    cache->decoded_range = located;
    LineProgram program;
    line_program_init(&program, cache->table->header);
    line_program_seek(&program, located->at.offset);
    line_program_next_sequence(&program, &cache->decoded_sequence);
}

static void add_sequence_rows(EvidenceText *text, const LineRowCache *cache, const Model *model,
                              Range code)
{
    const LocatedRange *located = cache->decoded_range;
    const LineSequence *sequence = &cache->decoded_sequence;
    const LineFiles *files = &cache->files;
    evidence_add_line(text, "rows of the sequence at %s+0x%" PRIx64 ":", located->at.section,
                      located->at.offset);
    const size_t next = vec_upper_bound(&sequence->rows, address, code.start);
    const size_t first = next > ROWS_BEFORE + 1 ? next - ROWS_BEFORE - 1 : 0;
    for (size_t i = first; i < sequence->rows.count && i < first + MAX_SHOWN_ROWS; i++) {
        const LineRow *row = &sequence->rows.items[i];
        const AddressText address = layout_format_address(&model->layout, row->address);
        const char *name = row->file < files->count ? files->items[row->file].name : nullptr;
        if (i + 1 == sequence->rows.count)
            evidence_add_line(text, "  %s  end of sequence", address.text);
        else
            evidence_add_line(text, "%c %s  %.200s:%" PRId32 "%s", i + 1 == next ? '>' : ' ',
                              address.text, name ? name : "(invalid file index)", row->line,
                              row->is_prologue_end ? " prologue_end" : "");
    }
}

static uint64_t measure_distance(Range range, uint64_t address)
{
    return address < range.start ? range.start - address
           : address < range.end ? 0
                                 : address - range.end + 1;
}

void evidence_add_line_rows(EvidenceText *text, LineRowCache *cache, const Model *model, Range code)
{
    const Function *function = model_find_overlapping_function(model, code);
    const LineTable *table = function && function->unit ? function->unit->lines : nullptr;
    if (!table || !table->sequences.count)
        return;
    load_line_table(cache, table);
    const size_t next = vec_upper_bound(&cache->sequences, code.start, code.start);
    const LocatedRange *nearest = &cache->sequences.items[next ? next - 1 : 0];
    if (nearest != vec_last(&cache->sequences) &&
        measure_distance(nearest[1].code, code.start) < measure_distance(nearest->code, code.start))
        nearest++;
    decode_sequence(cache, nearest);
    add_sequence_rows(text, cache, model, code);
}

static void add_location_list(EvidenceText *text, const Model *model, const DwarfUnit *unit,
                              const DieScan *scan, const Variable *variable, uint64_t address)
{
    const VariableLocation *locations = scan->locations.items + variable->first_location;
    uint32_t first = 0;
    while (first + MAX_SHOWN_LOCATIONS < variable->location_count &&
           locations[first + MAX_SHOWN_LOCATIONS / 2].code.end <= address)
        first++;
    evidence_add_line(text, "DW_AT_location, with %" PRIu32 " %s:", variable->location_count,
                      variable->location_count == 1 ? "entry" : "entries");
    for (uint32_t i = first; i < variable->location_count && i < first + MAX_SHOWN_LOCATIONS; i++) {
        const Range code = locations[i].code;
        AUTO_FREE char *description = variable_describe_location(
            unit, model->binary->image->arch->abi, scan, variable, &locations[i]);
        evidence_add_line(text, "%c %s  %s", range_contains(code, address) ? '>' : ' ',
                          code.end == UINT64_MAX ? "its entire scope"
                                                 : layout_format_range(&model->layout, code).text,
                          description);
    }
}

void evidence_add_locations(EvidenceText *text, const Model *model, uint64_t address,
                            SectionOffset position)
{
    const Function *function = model_find_function(model, address);
    const DwarfUnit *unit = function && function->unit ? function->unit->die_unit : nullptr;
    if (!unit)
        return;
    DieScan scan = {};
    die_scan_subtree(&scan, (DieRef){unit, function->die});
    vec_each (variable, &scan.variables)
        if (variable->location_count &&
            dwarf_unit_get_position(unit, unit->header.offset + variable->unit_offset).offset ==
                position.offset)
            add_location_list(text, model, unit, &scan, variable, address);
    die_scan_deinit(&scan);
}
