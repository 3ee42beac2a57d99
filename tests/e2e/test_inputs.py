"""Directories, and inputs that cannot be checked."""

import os
import resource
import random
import subprocess

import pytest
from elf_file import ElfFile
from harness import DWLINT, lint, require_tools, run_dwlint
from samples import build_sample


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("program")
    build_sample("program out", directory)
    return directory / "out"


def get_paths(report):
    return [file["path"] for file in report.json["files"]]


@pytest.mark.parametrize("script, cause", [
    (":", "No such file"),
    (": > in", "empty"),
    ("mkfifo in", "not a regular file"),
    ("ln -s in in", "symbolic links"),
    ("echo text > in", "not an ELF file"),
    ("echo '#!/bin/sh' > in", "script"),
    ("head -c 30 out > in", "truncated"),
    ("head -c 5000 out > in", "truncated"),
    ("head -c -1 out > in", "truncated"),
    ("ar rc in", "no ELF member"),
    (r"printf '\317\372\355\376\7\0\0\1' > in", "Mach-O"),
    (r"printf '\312\376\272\276\0\0\0\2' > in", "Mach-O"),
    (r"printf '\312\376\272\276\0\0\0\75' > in", "not an ELF file"),
    (r"printf 'MZ\220\0' > in", "PE"),
    (r"printf '\0asm\1\0\0\0' > in", "WebAssembly"),
    (r"printf 'BC\300\336' > in", "LLVM bitcode"),
    ("echo 'GROUP ( libc.so.6 )' > in", "linker script"),
    ("echo text | gzip > in", "not an ELF file"),
    (r"printf '\3757zXZ\0' > in", "truncated"),
    (r"printf '\50\265\57\375' > in", "truncated"),
    ('gcc -g -flto -c "$INPUTS/main.c" -o in', "LTO"),
    ('gcc -g -gsplit-dwarf -c "$INPUTS/main.c"; mv main.dwo in', "split DWARF"),
])
def test_rejection_names_the_file_and_the_cause(script, cause, program, tmp_path):
    build_sample(f"ln -s '{program}' out; {script}", tmp_path)
    report = lint("in", "out", cwd=tmp_path)
    rejected, checked = report.json["files"]
    assert report.status == 2 and cause in rejected["error"]
    assert checked["error"] is None and checked["coverage"]["debug_info"]["covered"] == 3
    [line] = run_dwlint("in", cwd=tmp_path).stderr.splitlines()
    assert "in: " in line and cause in line


def test_an_unreadable_file(program, tmp_path):
    build_sample(f"cp '{program}' in; chmod 0 in", tmp_path)
    # Root can read any file unless it drops these capabilities.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    require_tools(*prefix[:1])
    result = subprocess.run([*prefix, DWLINT, "in"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2 and "in: Permission denied" in result.stderr


@pytest.mark.parametrize("script", [
    "program complete", 'gcc -g -c "$INPUTS/main.c" -o complete', "program p; split p complete",
    "program p; llvm-objcopy-22 --strip-sections p complete",
    'gcc -g -c "$INPUTS/main.c" "$INPUTS/victim.c"; ar rc complete main.o victim.o',
], ids=["program", "object", "debug-file", "no-section-headers", "archive"])
def test_file_truncated_at_any_offset_is_rejected(script, tmp_path):
    require_tools("llvm-objcopy-22")
    build_sample(script, tmp_path)
    complete = (tmp_path / "complete").read_bytes()
    names = []
    for size in sorted({*range(1, 80, 3), *range(80, len(complete), 97), len(complete) - 1}):
        (tmp_path / str(size)).write_bytes(complete[:size])
        names.append(str(size))
    files = lint(*names, cwd=tmp_path).json["files"]
    assert [file["path"] for file in files if file["error"]] == names


def build_compressed(directory, method):
    build_sample(f"program out; objcopy --compress-debug-sections={method} out", directory)
    return ElfFile(directory / "out")


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("offset, value", [(0, 77), (8, 5), (8, 1 << 20), (24, 0)],
                         ids=["method", "too-small", "too-large", "stream"])
def test_section_that_cannot_be_decompressed_is_one_finding(method, offset, value, tmp_path):
    with build_compressed(tmp_path, method) as elf:
        elf.write_values(".debug_info", offset, "<I", value)
    report = lint(tmp_path / "out")
    [finding] = report.errors
    assert report.status == 1 and "cannot be decompressed" in finding["message"]


@pytest.mark.parametrize("size, exit_code", [(64 << 20, 1), ((64 << 20) + 1, 2), (1 << 62, 2)])
def test_limit_on_the_declared_uncompressed_size(size, exit_code, tmp_path):
    with build_compressed(tmp_path, "zlib") as elf:
        elf.write_values(".debug_info", 8, "<Q", size)
    report = lint(tmp_path / "out")
    assert report.status == exit_code and ("limit" in (report.file["error"] or "")) == (exit_code == 2)


def build_padded(directory, method, random_count, zero_count):
    """Build a program whose .debug_str ends in `random_count` random bytes and `zero_count` zeros."""
    build_sample("program out; objcopy --dump-section .debug_str=strings out", directory)
    with open(directory / "strings", "ab") as strings:
        strings.write(random.Random(1).randbytes(random_count) + bytes(zero_count))
    build_sample(f"""objcopy --update-section .debug_str=strings out
                     objcopy --compress-debug-sections={method} out""", directory)
    return ElfFile(directory / "out")


def test_compression_ratio_of_1000_is_accepted(tmp_path):
    elf = build_padded(tmp_path, "zstd", random_count=32 << 10, zero_count=65 << 20)
    assert elf.get_section(".debug_str").size * 1000 < 65 << 20
    assert lint(tmp_path / "out").status == 0


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("size", [1 << 30, 4 << 30])
def test_wrong_uncompressed_size_below_the_limit_is_one_finding(method, size, tmp_path):
    with build_padded(tmp_path, method, random_count=1100 << 10, zero_count=1 << 20) as elf:
        elf.write_values(".debug_str", 8, "<Q", size)
    [finding] = lint(tmp_path / "out").errors
    assert "differs from the size in its header" in finding["message"]


def test_overlapping_sections_are_rejected(tmp_path):
    build_sample("program out", tmp_path)
    with ElfFile(tmp_path / "out") as elf:
        for section in elf.sections[1:8]:
            section.offset, section.size = 0, len(elf.data)
    assert "overlap" in lint(tmp_path / "out").file["error"]


def test_out_of_memory_exits_with_2(tmp_path):
    with build_compressed(tmp_path, "zlib") as elf:
        elf.write_values(".debug_info", 8, "<Q", 64 << 20)
    if b"__asan_init" in DWLINT.read_bytes() or b"__tsan_init" in DWLINT.read_bytes():
        # A sanitizer cannot start under a limit on the address space, and has one of its own.
        limit = "allocator_may_return_null=1:max_allocation_size_mb=48:log_path=" + str(tmp_path / "log")
        options = {"env": {**os.environ, "ASAN_OPTIONS": limit, "TSAN_OPTIONS": limit}}
    else:
        options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (48 << 20, 48 << 20))}
    result = run_dwlint("-j1", tmp_path / "out", **options)
    assert (result.returncode, result.stderr) == (2, "dwlint: out of memory\n")


def test_directory_yields_each_binary_once_in_sorted_order(program, tmp_path):
    build_sample(f"""mkdir -p tree/b/deep tree/a; cp '{program}' outside; cd tree
             cp ../outside b/deep/libz.so.1; ln -s ../b/deep/libz.so.1 a/libz.so
             cp ../outside b/one; ln b/one b/same; cp ../outside a/two; ln -s ../outside link
             ln -s .. b/loop; mkfifo fifo; ln -s fifo to-fifo
             echo text > README; : > empty; gzip < README > one.gz; ar rc empty.a; echo 'GROUP(x)' > libc.so
             gcc -g -flto -c "$INPUTS/main.c"; ar rc lto.a main.o; gcc -g -gsplit-dwarf -c "$INPUTS/victim.c"
         """, tmp_path)
    report = lint("tree", "tree/a", "tree/b/one", cwd=tmp_path, timeout=30)
    assert get_paths(report) == ["tree/a/two", "tree/b/deep/libz.so.1", "tree/b/one", "tree/victim.o", "tree/link"]
    assert report.status == 0


def test_debug_files_in_a_directory_are_checked_with_their_binaries(tmp_path):
    require_tools("dwz")
    build_sample("""mkdir -p t/bin t/debug/.dwz; program t/bin/a; program t/bin/b -O1
            program t/bin/c -Wl,--build-id=none
            dwz -m t/debug/.dwz/common -M /none/.dwz/common t/bin/a t/bin/b
            split t/bin/a "t/debug/$(id_path t/bin/a)"; split t/bin/c t/debug/c.debug
            program deleted -O2; split deleted t/debug/unmatched.debug""", tmp_path)
    report = lint("t", cwd=tmp_path)
    assert get_paths(report) == ["t/bin/a", "t/bin/b", "t/bin/c", "t/debug/unmatched.debug"]
    assert report.status == 0


def test_corrupt_binary_in_a_directory_is_not_skipped(program, tmp_path):
    build_sample(f"cp '{program}' good; head -c 999 good > truncated", tmp_path)
    report = lint(".", cwd=tmp_path)
    assert report.status == 2 and get_paths(report) == ["./good", "./truncated"]


def test_directory_without_binaries_fails(tmp_path):
    (tmp_path / "README").write_text("text")
    assert run_dwlint(tmp_path).returncode == 2
