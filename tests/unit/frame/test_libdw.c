/*
 * Compares FDEs and rows with libdw's, for this program, its shared libraries, and the C libraries
 * of the cross compilers. Paths on the command line replace these.
 */
#include "../testing.h"
#include "dwarf/cfi.h"
#include "elf/image.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <unistd.h>

/* So that this program has both sections. */
__asm__(".cfi_sections .eh_frame, .debug_frame");

typedef struct {
    VEC(char *) paths;
    size_t fdes[FRAME_KIND_COUNT], rows;
} Sample;

static void compare_rule(Dwarf_Frame *frame, int column, CfiRule actual)
{
    Dwarf_Op memory[3], *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, column, memory, &ops, &count), 0);
    if (actual.kind == CFI_UNDEFINED || actual.kind == CFI_SAME_VALUE) {
        assert_int_equal(count, 0);
        assert_int_equal(ops == nullptr, actual.kind == CFI_SAME_VALUE);
        return;
    }
    assert_true(count > 0);
    const bool is_value = actual.kind == CFI_VAL_OFFSET || actual.kind == CFI_VAL_EXPRESSION;
    assert_int_equal(ops[count - 1].atom == DW_OP_stack_value, is_value);
    if (actual.kind == CFI_REGISTER)
        assert_int_equal(ops[0].number, actual.reg);
    else if (actual.kind == CFI_OFFSET || actual.kind == CFI_VAL_OFFSET)
        assert_int_equal(count - is_value > 1 ? ops[1].number : 0, actual.offset);
    else
        assert_int_equal(ops[ops[0].atom == DW_OP_call_frame_cfa].atom, actual.expression.data[0]);
}

static void compare_row(Dwarf_CFI *cfi, const Fde *fde, const CfiRow *row, uint64_t address)
{
    Dwarf_Frame *frame;
    assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
    bool is_signal_frame;
    Dwarf_Addr start, end;
    assert_int_equal(dwarf_frame_info(frame, &start, &end, &is_signal_frame),
                     fde->cie->return_column);
    assert_int_equal(is_signal_frame, fde->cie->is_signal_frame);

    Dwarf_Op *ops;
    size_t count;
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    if (row->cfa.kind == CFI_REGISTER) {
        assert_int_equal(ops[0].number, row->cfa.reg);
        assert_int_equal(ops[0].number2, row->cfa.offset);
    } else if (row->cfa.kind == CFI_VAL_EXPRESSION) {
        assert_int_equal(ops[0].atom, row->cfa.expression.data[0]);
    }
    /* libdw fills the other columns with the ABI's defaults. */
    for (int column = 0; column < CFI_COLUMNS; column++)
        if (row->registers[column].kind != CFI_UNSET)
            compare_rule(frame, column, row->registers[column]);
    free(frame);
}

static void compare_offsets(Elf *elf, const FrameTable *table)
{
    Elf_Data data = {.d_buf = (void *)table->section.bytes.data,
                     .d_size = table->section.bytes.size};
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, nullptr);
    size_t count = 0;
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next;
         dwarf_next_cfi(ident, &data, table->section.kind == FRAME_EH, offset, &next, &entry) == 0;
         offset = next) {
        if (dwarf_cfi_cie_p(&entry))
            continue;
        const Fde *fde = frame_table_find_fde(table, offset);
        assert_non_null(fde);
        assert_int_equal(fde->cie->offset, entry.fde.CIE_pointer);
        count++;
    }
    assert_int_equal(table->fdes.count, count);
    assert_int_equal(table->invalid_entries.count, 0);
}

static void compare_section(Sample *sample, Elf *elf, Dwarf_CFI *cfi, const FrameSection *section)
{
    FrameTable table;
    frame_table_read(&table, section);
    compare_offsets(elf, &table);
    CfiReader reader = {};
    vec_each (fde, &table.fdes) {
        if (fde->code.start == 0)
            continue;
        for (cfi_start_fde(&reader, fde); cfi_next_row(&reader); sample->rows++) {
            compare_row(cfi, fde, &reader.row, reader.row.code.start);
            compare_row(cfi, fde, &reader.row, reader.row.code.end - 1);
        }
        assert_null(reader.cursor.error);
        sample->fdes[section->kind]++;
    }
    cfi_deinit(&reader);
    frame_table_deinit(&table);
}

static void compare_file(Sample *sample, const char *path)
{
    AUTO_FREE char *error = nullptr;
    Image *image = image_open(path, &error);
    assert_non_null(image);
    const int descriptor = open(path, O_RDONLY);
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, nullptr);
    FrameSection section = {
        .arch = image->arch, .address_size = image->address_size, .big_endian = image->big_endian};

    const Section *loaded = image_find_section(image, ".eh_frame");
    if (loaded) {
        Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
        section.bytes = loaded->bytes;
        section.address = loaded->memory.start;
        compare_section(sample, elf, cfi, &section);
        dwarf_cfi_end(cfi);
    }
    section.kind = FRAME_DEBUG;
    section.bytes = image_load_debug_section(image, DEBUG_FRAME, VARIANT_MAIN)->bytes;
    Dwarf *dwarf = section.bytes.size ? dwarf_begin_elf(elf, DWARF_C_READ, nullptr) : nullptr;
    if (dwarf)
        compare_section(sample, elf, dwarf_getcfi(dwarf), &section);
    dwarf_end(dwarf);
    elf_end(elf);
    close(descriptor);
    image_close(image);
}

static void rows_match_libdw(void **state)
{
    Sample *sample = *state;
    vec_each (path, &sample->paths) {
        print_message("%s\n", *path);
        compare_file(sample, *path);
    }
    print_message("%zu FDEs in .eh_frame, %zu in .debug_frame, %zu rows\n", sample->fdes[FRAME_EH],
                  sample->fdes[FRAME_DEBUG], sample->rows);
    assert_true(sample->rows > 0);
}

static int add_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    if (info->dlpi_name[0] == '/')
        vec_push(&((Sample *)context)->paths, mem_strdup(info->dlpi_name));
    return 0;
}

static void add_default_paths(Sample *sample)
{
    vec_push(&sample->paths, mem_strdup("/proc/self/exe"));
    dl_iterate_phdr(add_library, sample);
    glob_t found = {};
    glob("/usr/{aarch64,i686,riscv64,s390x}-linux-gnu/lib/libc.so.6", GLOB_BRACE, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        vec_push(&sample->paths, mem_strdup(found.gl_pathv[i]));
    globfree(&found);
}

int main(int argc, char **argv)
{
    Sample sample = {};
    for (int i = 1; i < argc; i++)
        vec_push(&sample.paths, mem_strdup(argv[i]));
    if (argc == 1)
        add_default_paths(&sample);
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(rows_match_libdw, &sample)};
    const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    vec_each (path, &sample.paths)
        free(*path);
    vec_free(&sample.paths);
    return failures;
}
