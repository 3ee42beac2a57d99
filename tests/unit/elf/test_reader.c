/* The ELF reader, on headers that libelf encodes in each class and byte order. */
#include "../testing.h"
#include "elf/reader.h"

#include <libelf.h>

typedef struct {
    uint8_t data[256];
    size_t size;
} EncodedFile;

static void append_record(EncodedFile *file, const uint8_t *ident, Elf_Type type, void *record,
                          size_t size)
{
    const Elf_Data source = {
        .d_buf = record, .d_type = type, .d_size = size, .d_version = EV_CURRENT};
    Elf_Data destination = source;
    destination.d_buf = file->data + file->size;
    assert_non_null((ident[EI_CLASS] == ELFCLASS64 ? elf64_xlatetof : elf32_xlatetof)(
        &destination, &source, ident[EI_DATA]));
    file->size += size;
}

/* Appends an ELF header, one program header and one section header. */
#define APPEND_HEADERS(file, bits, byte_order)                                                     \
    do {                                                                                           \
        Elf##bits##_Ehdr header = {                                                                \
            .e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS##bits, byte_order, EV_CURRENT},           \
            .e_entry = 0x1234,                                                                     \
            .e_shoff = sizeof header + sizeof(Elf##bits##_Phdr),                                   \
            .e_shstrndx = 7};                                                                      \
        Elf##bits##_Phdr segment = {.p_flags = PF_X, .p_filesz = 0x56, .p_align = 8};              \
        Elf##bits##_Shdr section = {.sh_size = 0x78, .sh_entsize = 9};                             \
        append_record(file, header.e_ident, ELF_T_EHDR, &header, sizeof header);                   \
        append_record(file, header.e_ident, ELF_T_PHDR, &segment, sizeof segment);                 \
        append_record(file, header.e_ident, ELF_T_SHDR, &section, sizeof section);                 \
    } while (0)

/* Bit 0 of `variant` selects ELFCLASS64, and bit 1 big-endian. */
static EncodedFile encode_file(unsigned variant)
{
    EncodedFile file = {};
    const uint8_t byte_order = variant & 2 ? ELFDATA2MSB : ELFDATA2LSB;
    if (variant & 1)
        APPEND_HEADERS(&file, 64, byte_order);
    else
        APPEND_HEADERS(&file, 32, byte_order);
    return file;
}

static void test_decodes_each_class_and_byte_order(void **)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        const EncodedFile file = encode_file(variant);
        const Bytes bytes = {file.data, file.size};
        ElfHeader header;
        assert_true(elf_read_header(bytes, &header));
        assert_int_equal(header.fields.e_entry, 0x1234);
        assert_int_equal(header.fields.e_shstrndx, 7);
        Cursor cursor = cursor_create(bytes, header.file_header_size, header.big_endian);
        const Elf64_Phdr segment = elf_read_program_header(&cursor, header.address_size);
        assert_int_equal(segment.p_flags, PF_X);
        assert_int_equal(segment.p_filesz, 0x56);
        assert_int_equal(segment.p_align, 8);
        assert_int_equal(elf_get_section_header(bytes, &header, 0).sh_entsize, 9);
    }
}

static void test_rejects_out_of_bounds_headers(void **)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        const EncodedFile file = encode_file(variant);
        ElfHeader header;
        for (size_t size = 0; size < file.size; size++) {
            const Bytes prefix = {file.data, size};
            const bool is_complete = elf_read_header(prefix, &header);
            assert_int_equal(is_complete, size >= header.file_header_size);
            assert_int_equal(elf_get_section_header(prefix, &header, 0).sh_size, 0);
        }
        /* The offset of this index would wrap around to that of index 0. */
        const Bytes bytes = {file.data, file.size};
        assert_int_equal(elf_get_section_header(bytes, &header, 1ULL << 63).sh_size, 0);
    }
}

static void test_rejects_invalid_ident(void **)
{
    for (size_t index = EI_MAG0; index <= EI_DATA; index++) {
        EncodedFile file = encode_file(0);
        file.data[index] = 3;
        ElfHeader header;
        assert_true(elf_decode_header((Bytes){file.data, file.size}, &header));
        assert_false(elf_read_header((Bytes){file.data, file.size}, &header));
    }
}

int main(void)
{
    elf_version(EV_CURRENT);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_decodes_each_class_and_byte_order),
        cmocka_unit_test(test_rejects_out_of_bounds_headers),
        cmocka_unit_test(test_rejects_invalid_ident),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
