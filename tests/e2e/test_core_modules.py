"""Modules that are mapped in unusual ways, the loader's list of them, and their sharing between cores."""

import shutil
import struct

import pytest
from cores import build_program, dump_core
from harness import lint, run_dwlint
from processes import FAST, get_frame_names

LIBRARY = """
char bss_buffer[65536];
__attribute__((noipa)) static long load_value(long *pointer) { return *pointer; }
long call_load_value(long *pointer) { return load_value(pointer) + 1; }
"""

MAIN = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    long (*function)(long *) = dlsym(dlopen(argv[1], RTLD_NOW), "call_load_value");
    Dl_info library;
    dladdr(function, &library);
    const size_t offset = (char *)function - (char *)library.dli_fbase;
    char *base = library.dli_fbase, *page = base + (offset & -4096);
    const int file = open(argv[1], O_RDONLY), code = PROT_READ | PROT_EXEC;
    if (strcmp(argv[2], "data") == 0) {
        mmap(base - atoi(argv[3]), atoi(argv[3]), PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0);
    } else if (strcmp(argv[2], "remapped") == 0) {
        function = (void *)((char *)mmap(0, 4096, code, MAP_PRIVATE, file, offset & -4096) + offset % 4096);
    } else if (strcmp(argv[2], "copied") == 0) {
        char *copy = mmap(0, 4096, code | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mremap(memcpy(copy, page, 4096), 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, page);
    } else if (strcmp(argv[2], "memfd") == 0) {
        const int copy = memfd_create("text", 0);
        write(copy, page, 4096);
        mmap(page, 4096, code, MAP_PRIVATE | MAP_FIXED, copy, 0);
    } else if (strcmp(argv[2], "omit-link-map") == 0) {
        madvise((void *)((size_t)_r_debug.r_map & -4096), 4096, MADV_DONTDUMP);
    } else if (strcmp(argv[2], "corrupt-link-map") == 0) {
        _r_debug.r_map->l_next->l_prev = 0;
    } else if (strcmp(argv[2], "abort") == 0) {
        abort();
    }
    return function((long *)8) + 1;
}
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("modules")
    (directory / "library.c").write_text(LIBRARY)
    (directory / "main.c").write_text(MAIN)
    build_program("""build_library() { gcc -g -O1 -fPIC -shared -Wl,-Ttext-segment=0x20000000 library.c "$@"; }
                     build_library -Wl,-z,separate-code -o separate.so
                     build_library -Wl,-z,noseparate-code -o joined.so
                     build_library -Wl,--build-id=none -o unverified.so
                     gcc -g -fPIC main.c -o app""", directory)
    return directory


def crash_program(programs, directory, library, mode, **options):
    directory.mkdir(exist_ok=True)
    return dump_core(f"{programs}/app {programs}/{library} {mode}", directory, **options)


@pytest.mark.parametrize("library, mode", [
    ("separate.so", "data 4096"), ("separate.so", "data 16384"), ("separate.so", "data 81920"),
    ("separate.so", "remapped"), ("separate.so", "copied"), ("joined.so", "copied"),
    ("separate.so", "memfd"), ("joined.so", "memfd"),
])
def test_module_is_found(programs, tmp_path, library, mode):
    report = lint(*FAST, crash_program(programs, tmp_path, library, mode))
    (thread,) = report.json["cores"][0]["threads"]
    assert report.rules == set()
    assert get_frame_names(thread)[:3] == ["load_value", "call_load_value", "main"]
    assert thread["frames"][0]["module"] == str(programs / library)


@pytest.mark.parametrize("mode, message", [("omit-link-map", "memory that the core omits"),
                                           ("corrupt-link-map", "l_prev")])
def test_link_map_is_unusable(programs, tmp_path, mode, message):
    core = crash_program(programs, tmp_path, "separate.so", mode)
    report = lint(*FAST, core)
    assert report.status == 1 and message in report.get_findings("core-link-map-missing")[0]["message"]
    assert "gdb cannot find the libraries" in run_dwlint(*FAST, core).stdout


@pytest.fixture(scope="module")
def cores(programs):
    """One core of an abort, then three of one fault at different load addresses."""
    return [crash_program(programs, programs / f"run{index}", "separate.so", mode)
            for index, mode in enumerate(["abort", "fault", "fault", "fault"])]


def test_cores_are_grouped_by_stack(cores):
    text = run_dwlint(*FAST, *cores).stdout
    assert text.startswith("3 cores have the same stack: ")
    assert (text.count("SIGSEGV"), text.count("SIGABRT"), text.count("have the same stack")) == (1, 1, 1)


def test_shared_module_is_listed_once(cores):
    report = lint(*FAST, *cores)
    abort_id, *fault_ids = (core["stack_id"] for core in report.json["cores"])
    assert len(set(fault_ids)) == 1 and abort_id not in fault_ids
    modules = report.json["cores"][0]["modules"]
    assert sorted(file["path"] for file in report.json["files"]) == sorted([*map(str, cores), *modules])
    for core in report.json["cores"][1:]:
        assert get_frame_names(core["threads"][0])[:3] == ["load_value", "call_load_value", "main"]


def test_core_with_a_finding_of_its_own_is_not_grouped(cores, tmp_path):
    damaged = bytearray(cores[1].read_bytes())
    struct.pack_into("<Q", damaged, 40, len(damaged))  # e_shoff
    struct.pack_into("<H", damaged, 60, 1)  # e_shnum
    (tmp_path / "core").write_bytes(damaged)
    text = run_dwlint(*FAST, cores[1], tmp_path / "core").stdout
    assert "core-truncated" in text and "have the same stack" not in text


def test_two_builds_at_one_path_are_not_shared(programs, tmp_path):
    paths = []
    for library in ("joined.so", "separate.so"):
        shutil.copy(programs / library, programs / "replaced.so")
        paths.append(crash_program(programs, tmp_path / library[:-3], "replaced.so", "fault"))
    report = lint(*FAST, *paths)
    assert len(report.get_findings("core-module-mismatch")) == 1
    assert [get_frame_names(core["threads"][0])[0] for core in report.json["cores"]] == [None, "load_value"]


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_unverified_module_is_tagged_once(programs, tmp_path, options):
    text = run_dwlint(*FAST, *options, crash_program(programs, tmp_path, "unverified.so", "fault")).stdout
    frames = [line for line in text.splitlines() if line.startswith("  #") and "unverified.so" in line]
    assert ["[core-module-unverified]" in line for line in frames] == [True, False]
