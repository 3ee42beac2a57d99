/* libdw opens no files here: it finds a dwz file through .gnu_debugaltlink, which is not exposed to
 * it, and a split file only when a skeleton's split unit is requested, which never happens. All
 * other file searches are in libdwfl. */
#include "query/libdw.h"

#include "base/child.h"
#include "elf/file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr int CPU_LIMIT_SECONDS = 60;

static const DebugSectionId exposed_sections[] = {
    DEBUG_INFO, DEBUG_ABBREV, DEBUG_STR,      DEBUG_STR_OFFSETS, DEBUG_LINE,  DEBUG_LINE_STR,
    DEBUG_ADDR, DEBUG_RANGES, DEBUG_RNGLISTS, DEBUG_ARANGES,     DEBUG_FRAME,
};

typedef struct {
    size_t completed_count;
    LibdwLookup lookups[];
} SharedLookups;

typedef struct {
    const Binary *binary;
    const Image *debug_image;
    const DebugSection *const *sections;
    SharedLookups *shared;
    size_t count;
} LibdwRequest;

static Elf *open_elf(const Image *image)
{
    const Bytes bytes = image_get_file_bytes(image);
    return elf_memory((char *)bytes.data, bytes.size);
}

static size_t add_section(Elf *elf, uint32_t type, size_t name, Bytes bytes)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        _exit(EXIT_FAILURE);
    data->d_buf = (void *)bytes.data;
    data->d_size = bytes.size;
    gelf_update_shdr(
        section, &(GElf_Shdr){.sh_name = (uint32_t)name, .sh_type = type, .sh_size = bytes.size});
    return elf_ndxscn(section);
}

/* Builds an in-memory ELF descriptor from `sections`, which are already decompressed. */
static Dwarf *open_dwarf(const Image *image, const DebugSection *const *sections)
{
    static char names[COUNT_OF(exposed_sections) * 32];
    Elf *original = open_elf(image);
    Elf *elf = elf_clone(original, ELF_C_EMPTY);
    GElf_Ehdr header;
    if (!gelf_getehdr(original, &header) || !gelf_newehdr(elf, gelf_getclass(original)))
        return nullptr;
    size_t names_size = 1;
    for (size_t i = 0; i < COUNT_OF(exposed_sections); i++) {
        if (sections[i]->state != SECTION_READY)
            continue;
        add_section(elf, SHT_PROGBITS, names_size, sections[i]->bytes);
        names_size += (size_t)snprintf(names + names_size, sizeof names - names_size, "%s",
                                       sections[i]->name) +
                      1;
    }
    header.e_shstrndx =
        (uint16_t)add_section(elf, SHT_STRTAB, 0, (Bytes){(uint8_t *)names, names_size});
    gelf_update_ehdr(elf, &header);
    return dwarf_begin_elf(elf, DWARF_C_READ, nullptr);
}

static void lookup_source(Dwarf *dwarf, LibdwLookup *lookup)
{
    Dwarf_Die unit;
    if (!dwarf || !dwarf_addrdie(dwarf, lookup->address, &unit))
        return;
    lookup->has_unit = true;
    lookup->unit_offset = dwarf_dieoffset(&unit) - dwarf_cuoffset(&unit);
    Dwarf_Line *row = dwarf_getsrc_die(&unit, lookup->address);
    int line;
    if (!row || dwarf_lineno(row, &line) != 0)
        return;
    lookup->has_line = true;
    lookup->line = (uint32_t)line;
    const char *path = dwarf_linesrc(row, nullptr, nullptr);
    const char *slash = path ? strrchr(path, '/') : nullptr;
    snprintf(lookup->file, sizeof lookup->file, "%s", slash ? slash + 1 : path ? path : "??");
}

static void lookup_frame(Dwarf_CFI *table, LibdwLookup *lookup)
{
    Dwarf_Frame *frame;
    if (!table || lookup->has_frame || dwarf_cfi_addrframe(table, lookup->address, &frame) != 0)
        return;
    Dwarf_Op *operations;
    size_t count;
    lookup->has_frame = dwarf_frame_cfa(frame, &operations, &count) == 0;
    if (lookup->has_frame && count == 1 && operations->atom == DW_OP_bregx)
        lookup->cfa = (CfiRule){.kind = CFI_REGISTER,
                                .reg = (uint32_t)operations->number,
                                .offset = (int64_t)operations->number2};
    else if (lookup->has_frame && count > 0)
        lookup->cfa.kind = CFI_VAL_EXPRESSION;
    free(frame);
}

static void run_child_lookups(void *context)
{
    const LibdwRequest *request = context;
    const Binary *binary = request->binary;
    SharedLookups *shared = request->shared;
    Dwarf *dwarf = open_dwarf(request->debug_image, request->sections);
    Dwarf_CFI *eh_frame = binary->has_code ? dwarf_getcfi_elf(open_elf(binary->image)) : nullptr;
    Dwarf_CFI *debug_frame = dwarf ? dwarf_getcfi(dwarf) : nullptr;
    for (size_t i = 0; i < request->count; i++) {
        lookup_source(dwarf, &shared->lookups[i]);
        lookup_frame(eh_frame, &shared->lookups[i]);
        lookup_frame(debug_frame, &shared->lookups[i]);
        __atomic_store_n(&shared->completed_count, i + 1, __ATOMIC_RELEASE);
    }
}

LibdwStatus libdw_lookup_addresses(const Binary *binary, LibdwLookups *lookups)
{
    if (lookups->count == 0)
        return (LibdwStatus){};
    /* Loading a section takes a lock, which another thread may hold at the fork. */
    const Image *debug_image = binary->dwarf ? binary->dwarf : binary->image;
    const DebugSection *sections[COUNT_OF(exposed_sections)];
    for (size_t i = 0; i < COUNT_OF(exposed_sections); i++) {
        sections[i] = image_load_debug_section(debug_image, exposed_sections[i], VARIANT_MAIN);
        if (exposed_sections[i] == DEBUG_FRAME && sections[i]->state == SECTION_ABSENT)
            sections[i] = image_load_debug_section(binary->image, DEBUG_FRAME, VARIANT_MAIN);
    }
    const size_t size = sizeof(SharedLookups) + lookups->count * sizeof(LibdwLookup);
    SharedLookups *shared =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return (LibdwStatus){.error = errno};
    for (size_t i = 0; i < lookups->count; i++)
        shared->lookups[i].address = lookups->items[i].address;

    LibdwRequest request = {binary, debug_image, sections, shared, lookups->count};
    const ChildStatus child_exit =
        child_run(run_child_lookups, &request,
                  (ChildLimits){.cpu_seconds = CPU_LIMIT_SECONDS, .log_descriptor = -1});
    const LibdwStatus status = {.completed_count = shared->completed_count,
                                .error = child_exit.error};
    memcpy(lookups->items, shared->lookups, status.completed_count * sizeof(LibdwLookup));
    munmap(shared, size);
    return status;
}
