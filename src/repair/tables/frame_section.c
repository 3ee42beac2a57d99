/* The formats are those of DWARF 5 section 6.4.1, and of the Linux Standard Base for .eh_frame. */
#include "frame_section.h"

#include "original_entry.h"
#include "region_repair.h"

#include <dwarf.h>

constexpr uint8_t POINTER_ENCODING = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
constexpr unsigned WORD_SIZE = 4; /* of a length, a CIE pointer, and a POINTER_ENCODING field */
constexpr uint64_t HEADER_SIZE = 12;

/* An original CIE is written once for its carried-over FDEs, and once per key for derived ones. */
typedef enum {
    CIE_CARRIED_OVER,
    CIE_DERIVED,
    CIE_DERIVED_KEY_B,
    CIE_VARIANT_COUNT,
} CieVariant;

typedef struct {
    uint64_t cie;                        /* the original Cie pointer as a sort key; 0 for none */
    uint64_t offsets[CIE_VARIANT_COUNT]; /* in the output, plus 1; 0 until it is written */
} CieSlot;

typedef struct {
    EncodedFrames *frames;
    ByteBuffer *output;
    const Image *image;
    bool is_eh_frame;
    VEC(CieSlot) cies; /* by `cie` */
} SectionWriter;

static void append_uint(const SectionWriter *writer, uint64_t value, unsigned size)
{
    buffer_append_uint(writer->output, value, size, writer->image->big_endian);
}

/* As in libgcc, a written 0 is the null pointer. */
static void append_pointer(const SectionWriter *writer, uint64_t target)
{
    if (writer->is_eh_frame && target)
        vec_push(&writer->frames->fixups, {writer->output->count, target});
    append_uint(writer, writer->is_eh_frame ? 0 : target,
                writer->is_eh_frame ? WORD_SIZE : writer->image->address_size);
}

static size_t begin_entry(const SectionWriter *writer)
{
    append_uint(writer, 0, WORD_SIZE);
    return writer->output->count - WORD_SIZE;
}

static void end_entry(const SectionWriter *writer, size_t offset)
{
    while (writer->output->count % (writer->is_eh_frame ? WORD_SIZE : writer->image->address_size))
        buffer_append_u8(writer->output, DW_CFA_nop);
    buffer_store_uint(writer->output, offset, writer->output->count - offset - WORD_SIZE, WORD_SIZE,
                      writer->image->big_endian);
}

static void copy_instructions(const SectionWriter *writer, const Cie *cie, Bytes instructions)
{
    while (instructions.size) {
        const InstructionRun run = cfi_read_instruction_run(cie, &instructions);
        buffer_append_bytes(writer->output, run.prefix);
        if (run.has_encoded_address)
            writer->frames->error_message =
                "a CFI expression has DW_OP_GNU_encoded_addr, which cannot be moved";
        if (run.has_location) {
            buffer_append_u8(writer->output, DW_CFA_set_loc);
            append_pointer(writer, run.location);
        }
    }
}

static bool has_lsda_field(const SectionWriter *writer, const Cie *cie)
{
    return writer->is_eh_frame && cie && cie->has_augmentation_data &&
           cie->lsda_encoding != DW_EH_PE_omit;
}

static void append_augmentation_string(const SectionWriter *writer, const Cie *cie,
                                       const CieDetails *details)
{
    const bool is_eh_frame = writer->is_eh_frame;
    const struct {
        char letter;
        bool is_present;
    } fields[] = {{'z', is_eh_frame},
                  {'P', is_eh_frame && cie->has_personality},
                  {'L', has_lsda_field(writer, cie)},
                  {'R', is_eh_frame},
                  {'S', cie->is_signal_frame},
                  {'B', is_eh_frame && cie->signs_with_key_b},
                  {'G', is_eh_frame && details->has_memory_tags},
                  {'\0', true}};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].is_present)
            buffer_append_u8(writer->output, (uint8_t)fields[i].letter);
}

static void append_augmentation_data(const SectionWriter *writer, const Cie *cie)
{
    buffer_append_uleb(writer->output, (cie->has_personality ? 1 + WORD_SIZE : 0) +
                                           has_lsda_field(writer, cie) + 1);
    if (cie->has_personality) {
        buffer_append_u8(writer->output,
                         POINTER_ENCODING | (cie->personality_is_indirect ? DW_EH_PE_indirect : 0));
        append_pointer(writer, cie->personality);
    }
    if (has_lsda_field(writer, cie))
        buffer_append_u8(writer->output,
                         POINTER_ENCODING | (cie->lsda_encoding & DW_EH_PE_indirect));
    buffer_append_u8(writer->output, POINTER_ENCODING);
}

static void append_cie(const SectionWriter *writer, const Cie *original, CieVariant variant)
{
    const CieDetails details =
        original ? cie_read_details(original, writer->image->type == ET_DYN) : (CieDetails){};
    if (details.error_message)
        writer->frames->error_message = details.error_message;
    Cie cie = original ? *original : (Cie){};
    if (variant != CIE_CARRIED_OVER) {
        const Abi *abi = writer->image->arch->abi;
        cie.code_alignment = ENCODER_CODE_ALIGNMENT;
        cie.data_alignment = ENCODER_DATA_ALIGNMENT;
        cie.return_column = abi->registers[abi->return_address].column;
        cie.signs_with_key_b = variant == CIE_DERIVED_KEY_B;
    }
    const size_t offset = begin_entry(writer);
    append_uint(writer, writer->is_eh_frame ? 0 : UINT32_MAX, WORD_SIZE);
    /* The return column is a byte in version 1 and LEB128 in version 3, which agree up to 127. */
    buffer_append_u8(writer->output, cie.return_column > INT8_MAX ? 3 : 1);
    append_augmentation_string(writer, &cie, &details);
    buffer_append_uleb(writer->output, cie.code_alignment);
    buffer_append_sleb(writer->output, cie.data_alignment);
    buffer_append_uleb(writer->output, cie.return_column);
    if (writer->is_eh_frame)
        append_augmentation_data(writer, &cie);
    if (variant == CIE_CARRIED_OVER)
        copy_instructions(writer, &cie, details.initial_instructions);
    else
        encode_initial_instructions(writer->image, writer->output);
    end_entry(writer, offset);
}

/* Returns the offset of the CIE, which is appended on first use. */
static uint64_t intern_cie(const SectionWriter *writer, const Cie *original, CieVariant variant)
{
    CieSlot *slot =
        &writer->cies.items[vec_upper_bound(&writer->cies, cie, (uintptr_t)original) - 1];
    if (!slot->offsets[variant]) {
        slot->offsets[variant] = writer->output->count + 1;
        append_cie(writer, original, variant);
    }
    return slot->offsets[variant] - 1;
}

/* Appends the fields before the instructions, and returns the offset of the FDE. */
static size_t begin_fde(const SectionWriter *writer, Range code, const Fde *original,
                        CieVariant variant)
{
    const Cie *cie = original ? original->cie : nullptr;
    const uint64_t cie_offset = intern_cie(writer, cie, variant);
    const size_t offset = begin_entry(writer);
    vec_push(&writer->frames->fdes, {offset, code.start});
    append_uint(writer, writer->is_eh_frame ? writer->output->count - cie_offset : cie_offset,
                WORD_SIZE);
    append_pointer(writer, code.start);
    append_uint(writer, range_get_size(code),
                writer->is_eh_frame ? WORD_SIZE : writer->image->address_size);
    if (writer->is_eh_frame && range_get_size(code) > INT32_MAX)
        writer->frames->error_message = "the address range of an FDE exceeds 2 GiB";
    if (writer->is_eh_frame)
        buffer_append_uleb(writer->output, has_lsda_field(writer, cie) ? WORD_SIZE : 0);
    if (original && has_lsda_field(writer, cie))
        append_pointer(writer, original->lsda);
    return offset;
}

static void append_derived_fde(const SectionWriter *writer, const DerivedEntry *entry)
{
    if (entry->is_removal)
        return;
    const size_t offset = begin_fde(writer, entry->code, entry->original,
                                    entry->signs_with_key_b ? CIE_DERIVED_KEY_B : CIE_DERIVED);
    buffer_append_bytes(writer->output, buffer_get_bytes(&entry->instructions));
    end_entry(writer, offset);
}

static void append_original_fde(const SectionWriter *writer, const Fde *fde)
{
    const size_t offset = begin_fde(writer, fde->code, fde, CIE_CARRIED_OVER);
    copy_instructions(writer, fde->cie, fde->instructions);
    end_entry(writer, offset);
}

void frames_encode(EncodedFrames *frames, const Model *model, FrameKind kind,
                   const DerivedEntries *entries)
{
    const Fdes *fdes = unwind_get_fdes(model->unwind, kind);
    SectionWriter writer = {frames, &frames->bytes, model->binary->image,
                            .is_eh_frame = kind == FRAME_EH};
    vec_push(&writer.cies, {});
    vec_each (fde, fdes)
        if ((uintptr_t)fde->cie != vec_last(&writer.cies)->cie)
            vec_push(&writer.cies, {.cie = (uintptr_t)fde->cie});
    vec_sort_by(&writer.cies, cie);

    size_t next = 0;
    vec_each (fde, fdes) {
        for (; next < entries->count && entries->items[next].code.start <= fde->code.start; next++)
            append_derived_fde(&writer, &entries->items[next]);
        const bool is_replaced = next > 0 && entries->items[next - 1].code.start == fde->code.start;
        if (!is_replaced)
            append_original_fde(&writer, fde);
    }
    for (; next < entries->count; next++)
        append_derived_fde(&writer, &entries->items[next]);
    if (writer.is_eh_frame)
        append_uint(&writer, 0, WORD_SIZE);
    if (frames->bytes.count > INT32_MAX)
        frames->error_message = "the unwind table exceeds 2 GiB";
    vec_free(&writer.cies);
}

void frames_deinit(EncodedFrames *frames)
{
    vec_free(&frames->bytes);
    vec_free(&frames->fixups);
    vec_free(&frames->fdes);
}

/* Addresses of 32 bits wrap around, so every distance between them fits. */
static bool fits_pointer(const Image *image, uint64_t distance)
{
    return image->address_size <= WORD_SIZE || (int64_t)distance == (int32_t)distance;
}

const char *frames_relocate(const EncodedFrames *frames, const Image *image, uint64_t address,
                            ByteBuffer *output)
{
    if (frames->error_message)
        return frames->error_message;
    vec_append(output, &frames->bytes);
    vec_each (fixup, &frames->fixups) {
        const uint64_t distance = fixup->target - (address + fixup->offset);
        if (!fits_pointer(image, distance))
            return "the new .eh_frame is more than 2 GiB from the code or an LSDA";
        buffer_store_uint(output, fixup->offset, distance, WORD_SIZE, image->big_endian);
    }
    return nullptr;
}

uint64_t frames_get_header_size(const EncodedFrames *frames)
{
    return HEADER_SIZE + frames->fdes.count * 2 * WORD_SIZE;
}

static bool append_distance(ByteBuffer *output, const Image *image, uint64_t distance)
{
    buffer_append_uint(output, distance, WORD_SIZE, image->big_endian);
    return fits_pointer(image, distance);
}

/* libgcc searches only a table of DW_EH_PE_datarel | DW_EH_PE_sdata4. */
const char *frames_encode_header(const EncodedFrames *frames, const Image *image,
                                 TableAddresses addresses, ByteBuffer *output)
{
    static const uint8_t prefix[] = {1, POINTER_ENCODING, DW_EH_PE_udata4,
                                     DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const uint64_t base = addresses.eh_frame_hdr;
    buffer_append_bytes(output, (Bytes){prefix, sizeof prefix});
    bool fits = append_distance(output, image, addresses.eh_frame - (base + sizeof prefix));
    buffer_append_uint(output, frames->fdes.count, WORD_SIZE, image->big_endian);
    vec_each (fde, &frames->fdes) {
        fits &= append_distance(output, image, fde->target - base);
        fits &= append_distance(output, image, addresses.eh_frame + fde->offset - base);
    }
    return fits ? frames->error_message
                : "the new .eh_frame_hdr is more than 2 GiB from the code or from .eh_frame";
}
