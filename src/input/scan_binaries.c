/* Creates inputs for ELF files and LLVM IR. */
#include "elf/appended.h"
#include "elf/format.h"
#include "scan.h"

#include <fnmatch.h>
#include <inttypes.h>

bool scan_reject_input(InputScanner *scanner, const char *path, const char *error_message)
{
    vec_push(scanner->inputs, (Input){.kind = INPUT_REJECTED,
                                      .path = mem_strdup(path),
                                      .error = mem_strdup(error_message)});
    return true;
}

bool is_test_data_path(const char *relative_path)
{
    AUTO_FREE char *path = mem_printf("/%s", relative_path);
    return strstr(path, "/test/") || strstr(path, "/tests/") || strstr(path, "/testdata/");
}

bool scan_reject_damaged(InputScanner *scanner, const ScanItem *item, const char *error_message)
{
    return !item->is_test_data && scan_reject_input(scanner, item->path, error_message);
}

bool scan_skip_file(InputScanner *scanner)
{
    scanner->inputs->skipped_count++;
    return false;
}

Input *scan_add_input(InputScanner *scanner, InputKind kind, const ScanItem *item, uint64_t size)
{
    struct InputOrigin *origin = mem_alloc(1, sizeof *origin);
    *origin = (struct InputOrigin){.file_path = mem_strdup(item->file_path),
                                   .id = item->id,
                                   .is_explicit = item->is_explicit,
                                   .inputs = scanner->inputs};
    vec_push(scanner->inputs, (Input){.kind = kind,
                                      .path = mem_strdup(item->path),
                                      .member_offsets = item->member_offsets,
                                      .size = size,
                                      .origin = origin});
    return vec_last(scanner->inputs);
}

static Input *add_slice(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                        Bytes bytes)
{
    Input *input = scan_add_input(scanner, INPUT_BINARY, item, bytes.size);
    input->origin->is_slice = bytes.size < buffer->bytes.size;
    input->origin->offset = (uint64_t)(bytes.data - buffer->bytes.data);
    return input;
}

static void add_appended_images(InputScanner *scanner, ScanItem outer, const FileBuffer *buffer,
                                Bytes bytes)
{
    Ranges images = {};
    appended_find_images(buffer, bytes, &images);
    vec_each (image, &images) {
        AUTO_FREE char *path = mem_printf("%s(@%#" PRIx64 ")", outer.path, image->start);
        ScanItem item = outer;
        item.path = path;
        item.member_offsets = member_offsets_append(outer.member_offsets, outer.path);
        Input *input =
            add_slice(scanner, &item, buffer,
                      (Bytes){bytes.data + image->start, (size_t)range_get_size(*image)});
        input->is_appended = input->origin->may_have_debug_files = true;
    }
    vec_free(&images);
}

/* Loads libLLVM on first use. Returns the load error, or null on success. */
static const char *ensure_llvm_loaded(InputScanner *scanner)
{
    if (!scanner->inputs->llvm)
        scanner->inputs->llvm = ir_library_load(scanner->search->libllvm);
    return ir_library_get_error(scanner->inputs->llvm);
}

/* After a limit or a host failure the file may be valid, so it is reported even as test data. */
static bool is_damage_error(const char *error_message)
{
    return error_message && !strstr(error_message, "limit exceeded") &&
           !strstr(error_message, "cannot start");
}

static bool is_damaged_ir(const IrLibrary *llvm, Bytes bytes)
{
    IrModule module = {};
    AUTO_FREE char *error = ir_module_read(&module, llvm, bytes);
    ir_module_deinit(&module);
    return is_damage_error(error);
}

bool scan_add_ir(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer, Bytes bytes)
{
    const char *error_message = ensure_llvm_loaded(scanner);
    if (error_message)
        return (item->is_explicit || scanner->search->libllvm) &&
               scan_reject_input(scanner, item->path, error_message);
    if (item->is_test_data && is_damaged_ir(scanner->inputs->llvm, bytes))
        return false;
    add_slice(scanner, item, buffer, bytes)->kind = INPUT_IR;
    return true;
}

/* The machine code of a fat LTO object is checked even without libLLVM. */
static void add_fat_lto(InputScanner *scanner, ScanItem item, const FileBuffer *buffer,
                        Bytes object)
{
    const Bytes bitcode = appended_find_bitcode(object);
    if (bitcode.size == 0)
        return;
    AUTO_FREE char *path = mem_printf("%s(.llvm.lto)", item.path);
    item.member_offsets = member_offsets_append(item.member_offsets, item.path);
    item.path = path;
    item.is_explicit = false;
    if (scan_add_ir(scanner, &item, buffer, bitcode))
        vec_last(scanner->inputs)->is_appended = !ensure_llvm_loaded(scanner);
    else
        scan_skip_file(scanner);
}

/* In Dart's debug files the code sections have size 0, so they appear to describe no code. */
static bool may_be_debug_file(const Image *image)
{
    const Section *text = image_find_section(image, ".text");
    return image_is_debug_only(image) || (text && text->type == SHT_NOBITS);
}

/* Records whether `input` is or may have a debug file. Returns false if it cannot be checked alone.
 */
static bool classify_input(const Input *input, bool is_test_data)
{
    AUTO_FREE char *error = nullptr;
    Bytes bytes;
    FileBuffer *buffer = origin_open_buffer(input, &bytes, &error);
    if (!buffer)
        return true;
    Image *image = image_open_part(input->path, buffer, bytes, &error);
    if (!image)
        return !is_test_data || !is_damage_error(error);
    struct InputOrigin *origin = input->origin;
    const bool is_checkable = !binary_get_rejection(image);
    origin->is_debug_file = is_checkable && !origin->is_slice && may_be_debug_file(image);
    origin->may_have_debug_files =
        !origin->is_slice && (!image_has_dwarf(image, VARIANT_MAIN) || supplement_is_needed(image));
    if (origin->is_debug_file) {
        AUTO_FREE char *id = build_id_format(supplement_get_id(image));
        if (*id)
            file_index_add(origin->inputs->file_index, id, origin->file_path);
    }
    image_close(image);
    return is_checkable;
}

/* A .dwo or .dwp file is not checked alone, but other inputs use it in a package or under
 * --self-contained. */
static bool register_split_file(InputScanner *scanner, const ScanItem *item)
{
    const bool is_spooled = spool_find_file(item->file_path) != nullptr;
    if (fnmatch("*.dw[op]", item->name, 0) != 0 ||
        !(scanner->search->self_contained || (is_spooled && !item->is_explicit)))
        return false;
    if (is_spooled)
        file_index_add(scanner->inputs->file_index, item->name, item->file_path);
    scanner->split_file_count++;
    return true;
}

bool scan_add_elf(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                  Bytes bytes)
{
    Input *input = add_slice(scanner, item, buffer, bytes);
    const bool needs_classification =
        input->origin->is_slice
            ? !item->is_explicit &&
                  memmem(bytes.data, bytes.size, SLIM_LTO_SYMBOL, strlen(SLIM_LTO_SYMBOL))
            : !scanner->is_single_file;
    if ((needs_classification || item->is_test_data) &&
        !classify_input(input, item->is_test_data) &&
        (register_split_file(scanner, item) || !item->is_explicit)) {
        input_deinit(input);
        scanner->inputs->count--;
        return false;
    }
    add_appended_images(scanner, *item, buffer, bytes);
    add_fat_lto(scanner, *item, buffer, bytes);
    return true;
}
