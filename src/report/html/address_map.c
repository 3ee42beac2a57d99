/* Encodes the address map of one binary. page/address_map.js declares the format. */
#include "report/html.h"

#include "base/demangle.h"
#include "io/json_writer.h"
#include "model/debug.h"
#include "model/unwind_tables.h"
#include "payload.h"

/* Any number of entries may share a name, so only a bounded prefix of each is read. */
constexpr size_t MAX_LABEL_LENGTH = 240;
constexpr size_t MAX_MANGLED_LENGTH = 4096;

typedef struct {
    uint64_t start, end; /* offsets in the concatenated ranges of `layout.code` */
    const char *label;   /* or nullptr */
    SectionOffset position;
} LaneEntry;

typedef struct {
    const Model *model;
    JsonWriter *json;
    VEC(uint64_t) region_offsets; /* for each range of `layout.code` */
    VEC(LaneEntry) entries;       /* of the current lane */
} MapWriter;

typedef enum {
    LABEL_VERBATIM,
    LABEL_DEMANGLED,
} LabelKind;

/* The number of executable bytes below `address`. */
static uint64_t get_code_offset(const MapWriter *writer, uint64_t address)
{
    const Ranges *code = &writer->model->layout.code;
    const size_t found = ranges_find_index(code, address);
    const size_t index = found < code->count ? found : code->count - 1;
    return writer->region_offsets.items[index] +
           range_get_size(range_intersect(code->items[index], (Range){0, address}));
}

/* Ignores `code` outside executable memory. A symbol of size 0 is retained. */
static void add_entry(MapWriter *writer, Range code, const char *label, SectionOffset position)
{
    const uint64_t start = get_code_offset(writer, code.start);
    const uint64_t end = range_is_empty(code) ? start : get_code_offset(writer, code.end);
    if (end > start || ranges_find(&writer->model->layout.code, code.start))
        vec_push(&writer->entries, {start, end, label, position});
}

static void write_label(JsonWriter *json, const char *key, const char *label, LabelKind kind)
{
    if (!label) {
        jw_write_null(json, key);
        return;
    }
    const bool is_demangled =
        kind == LABEL_DEMANGLED && strnlen(label, MAX_MANGLED_LENGTH) < MAX_MANGLED_LENGTH;
    AUTO_FREE char *text = is_demangled ? demangle_symbol(label)
                                        : mem_printf("%.*s", (int)MAX_LABEL_LENGTH + 1, label);
    truncate_name(text, MAX_LABEL_LENGTH);
    jw_write_string(json, key, text);
}

/* Writes the entries as columns, which compress better than rows, and clears them. */
static void write_lane(MapWriter *writer, const char *key, LabelKind kind)
{
    JsonWriter *json = writer->json;
    vec_sort_by(&writer->entries, start);
    jw_begin_object(json, key);
    jw_begin_array(json, "start_deltas");
    vec_each (entry, &writer->entries)
        jw_write_number(json, nullptr,
                        entry->start - (entry == writer->entries.items ? 0 : entry[-1].start));
    jw_end_array(json);
    jw_begin_array(json, "sizes");
    vec_each (entry, &writer->entries)
        jw_write_number(json, nullptr, entry->end - entry->start);
    jw_end_array(json);
    jw_begin_array(json, "labels");
    vec_each (entry, &writer->entries)
        write_label(json, nullptr, entry->label, kind);
    jw_end_array(json);
    jw_begin_array(json, "sections");
    vec_each (entry, &writer->entries)
        write_label(json, nullptr, entry->position.section, LABEL_VERBATIM);
    jw_end_array(json);
    jw_begin_array(json, "offsets");
    vec_each (entry, &writer->entries)
        jw_write_number(json, nullptr, entry->position.offset);
    jw_end_array(json);
    jw_end_object(json);
    writer->entries.count = 0;
}

static void write_regions(const MapWriter *writer)
{
    const Image *image = writer->model->binary->image;
    jw_begin_array(writer->json, "regions");
    vec_each (code, &writer->model->layout.code) {
        const Section *base =
            image->type == ET_REL ? image_find_section_by_address(image, code->start) : nullptr;
        jw_begin_object(writer->json, nullptr);
        jw_write_address(writer->json, "model_address", code->start);
        jw_write_address(writer->json, "address", code->start - (base ? base->memory.start : 0));
        jw_write_number(writer->json, "size", range_get_size(*code));
        write_label(writer->json, "address_section", base ? base->name : nullptr, LABEL_VERBATIM);
        jw_end_object(writer->json);
    }
    jw_end_array(writer->json);
}

static void add_sections(MapWriter *writer)
{
    vec_each (section, &writer->model->binary->image->sections)
        if (section->flags & SHF_EXECINSTR && !range_is_empty(section->memory))
            add_entry(writer, section->memory, section->name, (SectionOffset){});
}

/* The code that every table is expected to cover. */
static void add_functions(MapWriter *writer)
{
    vec_each (function, &writer->model->functions)
        if (!function->is_stub)
            add_entry(writer, function->code, nullptr, (SectionOffset){});
}

/* Omits an alias that is no longer than the preferred symbol at its address. */
static void add_symbols(MapWriter *writer)
{
    const Symbol *previous = nullptr;
    vec_each (symbol, &writer->model->layout.functions) {
        if (previous && previous->address == symbol->address && symbol->size <= previous->size)
            continue;
        add_entry(writer, range_from_size(symbol->address, symbol->size), symbol->name,
                  (SectionOffset){});
        previous = symbol;
    }
}

static void add_units(MapWriter *writer, const DebugModel *debug)
{
    vec_each (unit, &debug->units) {
        vec_each (code, &unit->code) {
            add_entry(writer, *code, unit_get_label(unit), unit_get_offset(unit));
            /* Repeating a shared range list would be quadratic; one range shows the overlap. */
            if (unit->range_owner)
                break;
        }
    }
}

static void add_aranges(MapWriter *writer, const DebugModel *debug)
{
    vec_each (set, &debug->aranges.sets) {
        const Unit *unit = debug_find_unit(debug, set->unit_offset);
        for (size_t i = 0; i < set->tuple_count; i++) {
            const ArangeTuple *tuple = &debug->aranges.tuples.items[set->first_tuple + i];
            if (!unit || unit_span_is_live(unit, &writer->model->layout, tuple->code))
                add_entry(writer, tuple->code, unit ? unit_get_label(unit) : "(no unit)",
                          dwarf_get_position(&debug->main.file, DEBUG_ARANGES, tuple->offset));
        }
    }
}

static void add_line_sequences(MapWriter *writer, const DebugModel *debug)
{
    vec_each (table, &debug->line_tables) {
        const char *label = table->units.count ? unit_get_label(table->units.items[0]) : nullptr;
        vec_each (sequence, &table->sequences)
            add_entry(writer, sequence->code, label, sequence->at);
    }
}

static void add_unwind_entries(MapWriter *writer)
{
    const Unwind *unwind = writer->model->unwind;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        vec_each (fde, unwind_get_fdes(unwind, kind))
            add_entry(writer, fde->code, nullptr, fde_get_position(fde));
    vec_each (entry, &unwind->sframe_entries)
        add_entry(writer, entry->code, nullptr,
                  (SectionOffset){entry->sframe->section.name, entry->function->offset});
    vec_each (entry, &unwind->exidx)
        if (entry->kind != EXIDX_CANNOT_UNWIND)
            add_entry(writer, unwind_get_exidx_range(unwind, entry), nullptr, entry->position);
}

ByteBuffer html_encode_address_map(const Model *model)
{
    if (model->layout.code.count == 0)
        return (ByteBuffer){};
    MemoryStream buffer;
    JsonWriter json = {.out = memory_stream_open(&buffer)};
    MapWriter writer = {.model = model, .json = &json};
    uint64_t code_size = 0;
    vec_each (code, &model->layout.code) {
        vec_push(&writer.region_offsets, code_size);
        code_size += range_get_size(*code);
    }
    static const DebugModel no_debug_info;
    const DebugModel *debug = model->debug ? model->debug : &no_debug_info;
    jw_begin_inline_object(&json, nullptr);
    write_regions(&writer);
    jw_write_bool(&json, "has_symtab", model->layout.symbol_source == SYMBOLS_FULL);
    add_sections(&writer);
    write_lane(&writer, "sections", LABEL_VERBATIM);
    add_functions(&writer);
    write_lane(&writer, "functions", LABEL_VERBATIM);
    add_symbols(&writer);
    write_lane(&writer, "symbols", LABEL_DEMANGLED);
    add_units(&writer, debug);
    write_lane(&writer, "units", LABEL_VERBATIM);
    add_aranges(&writer, debug);
    write_lane(&writer, "aranges", LABEL_VERBATIM);
    add_line_sequences(&writer, debug);
    write_lane(&writer, "lines", LABEL_VERBATIM);
    add_unwind_entries(&writer);
    write_lane(&writer, "fdes", LABEL_VERBATIM);
    jw_end_object(&json);
    vec_free(&writer.region_offsets);
    vec_free(&writer.entries);
    return payload_compress(&buffer);
}
