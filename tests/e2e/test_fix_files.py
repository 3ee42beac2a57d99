"""--fix and --fix-output as file operations: the ELF layout, refusals, metadata and atomic replacement."""

import os
import re
import resource
import shutil
import struct
import subprocess

import pytest

from harness import DWLINT, lint, require_tools, run_dwlint, run_shell

# `middle` has no unwind entry, so backtrace() stops there until the file is repaired.
MIDDLE = "int middle(int (*callback)(void)) { return callback() + 1; }\n"
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>
int middle(int (*callback)(void));
static void *return_address;
static int reaches_main;
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *unused) {
    reaches_main |= (void *)_Unwind_GetIP(context) == return_address;
    return _URC_NO_REASON;
}
static int walk_stack(void) { _Unwind_Backtrace(visit_frame, 0); return 0; }
__attribute__((noinline)) static int call_middle(void) {
    return_address = __builtin_return_address(0);
    return middle(walk_stack) + 1;
}
int main(void) { free(malloc(100)); call_middle(); puts(reaches_main ? "complete" : "truncated"); }
"""
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
WRONG_MIDDLE = """
.globl middle; .type middle, @function
middle: .cfi_startproc; push %rbx; push $0; push $0; .cfi_adjust_cfa_offset 8; call *%rdi
    add $16, %rsp; pop %rbx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc
.size middle, . - middle
.section .note.GNU-stack, "", @progbits
"""
OPTIONS = ["--no-config", "--ignore=debug-info-missing"]


def build_program(directory, flags="", compiler="gcc", is_shared=False):
    """Build `program`, and return the path of the file that contains `middle`."""
    require_tools(compiler)
    (directory / "middle.c").write_text(MIDDLE)
    (directory / "main.c").write_text(MAIN)
    command = f"{compiler} -O1 -Wl,--build-id"
    run_shell(f"{command} -fPIC {NO_TABLES} -c middle.c", directory)
    if is_shared:
        run_shell(f"{command} {flags} -shared middle.o -o libmiddle.so\n"
                  f"{command} -funwind-tables main.c -L. -lmiddle -Wl,-rpath,{directory} -o program", directory)
    else:
        run_shell(f"{command} {flags} -funwind-tables main.c middle.o -o program", directory)
    return directory / ("libmiddle.so" if is_shared else "program")


def run_program(directory, emulator=""):
    return run_shell(f"{emulator} ./program", directory).strip()


def fix_file(path, *options, **run_options):
    return lint(*OPTIONS, "--fix", *options, path, **run_options)


def read_loaded_sections(path):
    """Return the index, address, offset and bytes of each allocated section except the unwind tables."""
    contents = path.read_bytes()
    headers = run_shell(f"readelf -SW {path}", ".")
    rows = re.findall(r"\[ *(\d+)\] (\S+) +(\S+) +(\w+) (\w+) (\w+) \w+ +[A-Z]*A", headers)
    return {(index, address, offset, contents[int(offset, 16):][:int(size, 16)] if kind != "NOBITS" else size)
            for index, name, kind, address, offset, size in rows if not re.search("eh_frame|phdr_end|phdr$", name)}


def read_elflint_complaints(path):
    require_tools("eu-elflint")
    output = subprocess.run(["eu-elflint", "--gnu-ld", "--quiet", path], capture_output=True, text=True).stdout
    return set(re.sub(r"\[ *\d+\]|entry \d+|segment \d+|\.old(?=\.eh_frame)", "", output).splitlines())


def assert_repair_works(directory, path, emulator="", strip="strip", is_truncated=True):
    """Repair `path`, and check the program before and after eu-strip or `strip`. Return the `fixed` object."""
    assert not is_truncated or run_program(directory, emulator) == "truncated"
    sections, complaints = read_loaded_sections(path), read_elflint_complaints(path)
    report = fix_file(path)
    assert report.file["error"] is None
    assert report.file["fixed"]["count"] > 0
    assert run_program(directory, emulator) == "complete"
    assert sections and sections <= read_loaded_sections(path)
    assert read_elflint_complaints(path) <= complaints
    assert_untouched(path, lambda: fix_file(path), has_error=False)

    contents = path.read_bytes()
    for command in "eu-strip", strip:
        path.write_bytes(contents)
        assert run_shell(f"{command} {path} 2>&1", directory) == ""
        assert run_program(directory, emulator) == "complete"
    return report.file["fixed"]


def assert_untouched(path, action, has_error=True):
    """Check that `action` neither modifies nor replaces `path`, and leaves no file behind. Return its report."""
    def take_snapshot():
        return path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns, sorted(path.parent.iterdir())
    snapshot = take_snapshot()
    report = action()
    assert take_snapshot() == snapshot
    assert (report.status == 2) == has_error, report.stderr
    return report


@pytest.fixture(scope="module")
def original_library(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("library"), is_shared=True)


@pytest.fixture
def library(original_library, tmp_path):
    shutil.copy(original_library, tmp_path)
    return tmp_path / original_library.name


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize("kind", ["shared", "pie", "no-pie"])
def test_output_of_each_linker_is_repaired_and_survives_strip(tmp_path, linker, kind):
    require_tools(f"ld.{linker}")
    flags = f"-fuse-ld={linker} " + {"shared": "", "pie": "-fPIE -pie", "no-pie": "-no-pie"}[kind]
    assert_repair_works(tmp_path, build_program(tmp_path, flags, is_shared=kind == "shared"))


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("is_shared", [True, False])
def test_repaired_file_survives_other_elf_editors(tmp_path, linker, is_shared):
    require_tools(f"ld.{linker}", "eu-strip", "llvm-strip-22", "patchelf")
    path = build_program(tmp_path, f"-g -fuse-ld={linker}", is_shared=is_shared)
    fix_file(path)
    contents = path.read_bytes()
    for script in ["eu-strip -f debug $f; objcopy --add-section .gnu_debugdata=debug $f",
                   "eu-strip -o copy $f; cp copy $f", "objcopy $f", "llvm-strip-22 $f",
                   f"patchelf --set-rpath {tmp_path}:/{'x' * 100} $f"]:
        path.write_bytes(contents)
        assert run_shell(f"f={path}; exec 2>&1; {script}; ./program", tmp_path) == "complete\n", script


@pytest.mark.parametrize("flags", ["-shared", "-pie", "-static"])
@pytest.mark.parametrize("triple, emulator", [("aarch64", "aarch64"), ("i686", "i386"), ("powerpc64le", "ppc64le"),
                                              ("riscv64", "riscv64"), ("s390x", "s390x")])
def test_each_class_and_byte_order_runs_under_qemu(tmp_path, triple, emulator, flags):
    require_tools(f"qemu-{emulator}")
    path = build_program(tmp_path, flags, f"{triple}-linux-gnu-gcc", is_shared=flags == "-shared")
    assert_repair_works(tmp_path, path, f"qemu-{emulator} -L /usr/{triple}-linux-gnu", f"{triple}-linux-gnu-strip")


def test_static_executable_finds_its_program_headers_under_qemu(tmp_path):
    require_tools("qemu-x86_64")
    assert_repair_works(tmp_path, build_program(tmp_path, "-static"), "qemu-x86_64")


@pytest.mark.parametrize("flags", ["-fPIE -pie", "-no-pie", "-static"])
def test_executable_without_padding_runs_under_qemu_after_strip(tmp_path, flags):
    require_tools("ld.lld", "qemu-x86_64")
    path = build_program(tmp_path, f"-fuse-ld=lld {flags}")
    [note] = assert_repair_works(tmp_path, path, "qemu-x86_64")["notes"]
    assert "eu-strip" in note


def test_executable_without_padding_and_with_a_large_bss(tmp_path):
    require_tools("ld.lld", "qemu-x86_64")
    (tmp_path / "buffer.c").write_text("char buffer[SIZE];")
    notes = fix_file(build_program(tmp_path, "-s -fuse-ld=lld -DSIZE=3000000 buffer.c")).file["fixed"]["notes"]
    assert len(notes) == 1 and "strip it before the repair" in notes[0]
    assert run_program(tmp_path, "qemu-x86_64") == "complete"

    path = build_program(tmp_path, "-fuse-ld=lld -DSIZE=300000000 buffer.c")
    assert "no room for another program header" in assert_untouched(path, lambda: fix_file(path)).file["error"]


@pytest.mark.parametrize("is_shared", [True, False])
def test_cores_from_before_and_after_the_repair_match(tmp_path, is_shared):
    require_tools("ld.lld", "gdb")
    path = build_program(tmp_path, "-fuse-ld=lld", is_shared=is_shared)
    dump_core = "gdb -nx -batch -ex 'break walk_stack' -ex run -ex 'gcore {}' program"
    run_shell(dump_core.format("before.core"), tmp_path)
    fix_file(path)
    run_shell(dump_core.format("after.core"), tmp_path)
    for name in "before.core", "after.core":
        report = lint("--select=core-*", tmp_path / name)
        assert report.findings == []
        assert str(path) in [file["path"] for file in report.json["files"]]


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_repaired_file_can_be_repaired_again(tmp_path, linker):
    require_tools(f"ld.{linker}", "qemu-x86_64")
    path = build_program(tmp_path, f"-fuse-ld={linker} -fPIE -pie")
    fix_file(path)
    # Swap the last two entries of the search table.
    offset, size = re.search(r"GNU_EH_FRAME +(\w+) \w+ \w+ (\w+)", run_shell(f"readelf -lW {path}", ".")).groups()
    end = int(offset, 16) + int(size, 16)
    contents = bytearray(path.read_bytes())
    contents[end - 16:end] = contents[end - 8:end] + contents[end - 16:end - 8]
    path.write_bytes(contents)
    assert_repair_works(tmp_path, path, "qemu-x86_64", is_truncated=False)


def test_section_that_overlaps_the_elf_header_is_refused(library):
    contents = bytearray(library.read_bytes())
    [section_table_offset] = struct.unpack_from("<Q", contents, 40)
    [index] = re.findall(r"\[ *(\d+)\] \.data ", run_shell(f"readelf -SW {library}", "."))
    struct.pack_into("<Q", contents, section_table_offset + 64 * int(index) + 24, 40)  # sh_offset, to e_shoff
    library.write_bytes(contents)
    assert "overlaps the headers" in assert_untouched(library, lambda: fix_file(library)).file["error"]


def test_registered_table_does_not_hide_a_replaced_entry(tmp_path):
    (tmp_path / "middle.s").write_text(WRONG_MIDDLE)
    (tmp_path / "main.c").write_text(MAIN)
    run_shell("gcc -O1 -static -Wl,--build-id main.c middle.s -o program", tmp_path)
    assert_repair_works(tmp_path, tmp_path / "program")


def test_arm_gets_debug_frame_and_a_note(tmp_path):
    path = build_program(tmp_path, compiler="arm-linux-gnueabihf-gcc", is_shared=True)
    segments = run_shell(f"readelf -lW {path}", tmp_path)
    fixed = fix_file(path).file["fixed"]
    assert fixed["sections"] == [".debug_frame"]
    assert "run-time unwinding is not repaired" in fixed["notes"][0]
    assert run_shell(f"readelf -lW {path}", tmp_path) == segments


def test_big_endian_elf32_gets_a_search_table(tmp_path):
    require_tools("clang-22", "ld.lld-22", "qemu-ppc")
    (tmp_path / "start.s").write_text("""
        .globl _start; .type _start, @function
        _start: .cfi_startproc; .cfi_undefined 65; li 0, 1; li 3, 42; sc; .cfi_endproc; .size _start, . - _start""")
    run_shell("clang-22 --target=powerpc-linux-gnu -c start.s\n"
              "ld.lld-22 -pie --no-dynamic-linker --build-id start.o -o program", tmp_path)
    path = tmp_path / "program"
    assert "frame-no-header" in lint(*OPTIONS, path).rules
    sections, complaints = read_loaded_sections(path), read_elflint_complaints(path)
    assert fix_file(path).rules == set()
    assert sections <= read_loaded_sections(path) and read_elflint_complaints(path) <= complaints
    entry = int(re.search(r"Entry point address: +(\w+)", run_shell("readelf -h program", tmp_path))[1], 16)
    assert f"initial_location: {entry:#x}" in run_shell("llvm-readelf-22 --unwind program", tmp_path).split("Table")[-1]
    assert subprocess.run(["qemu-ppc", path]).returncode == 42


@pytest.mark.parametrize("compression", ["zlib-gnu", "zlib-gabi"])
def test_compressed_debug_frame_is_replaced(tmp_path, compression):
    require_tools("eu-elfcompress")
    (tmp_path / "middle.s").write_text(".cfi_sections .debug_frame" + WRONG_MIDDLE)
    run_shell("gcc -g -shared -nostdlib -Wl,--build-id middle.s -o lib.so\n"
              f"eu-elfcompress --force --quiet --type={compression} lib.so", tmp_path)
    assert (".zdebug_frame" in run_shell("readelf -SW lib.so", tmp_path)) == (compression == "zlib-gnu")
    assert "cfi-wrong-at-call" in lint(*OPTIONS, tmp_path / "lib.so").rules
    report = fix_file(tmp_path / "lib.so")
    assert report.status == 0 and ".debug_frame" in report.file["fixed"]["sections"]
    assert ".zdebug_frame" not in run_shell("readelf -SW lib.so", tmp_path)
    assert "rsp+32" in run_shell("readelf -wF lib.so", tmp_path).split("Contents of the .debug_frame")[1]
    assert "middle.s" in run_shell("readelf -wi lib.so", tmp_path)


def test_separate_debug_file_still_matches(tmp_path):
    (tmp_path / "middle.c").write_text(MIDDLE)
    run_shell(f"gcc -g -O1 -shared -fPIC {NO_TABLES} -Wl,--build-id middle.c -o lib.so\n"
              "objcopy --only-keep-debug lib.so lib.debug; objcopy -g --add-gnu-debuglink=lib.debug lib.so\n"
              "mkdir output", tmp_path)
    before = lint("lib.so", cwd=tmp_path)
    after = lint("--fix-output=output/lib.so", "lib.so", cwd=tmp_path)
    assert after.file["fixed"]["count"] > 0
    assert (after.file["build_id"], after.file["debug_file"]) == (before.file["build_id"], before.file["debug_file"])
    assert "debug-file-mismatch" not in lint("--debug-file=lib.debug", "output/lib.so", cwd=tmp_path).rules


@pytest.mark.parametrize("options", [[], ["--ignore=frame-conflict"]])
def test_result_with_a_new_finding_is_discarded(tmp_path, options):
    """The separate .debug_frame stays wrong, so it would contradict the repaired .eh_frame."""
    (tmp_path / "middle.s").write_text(".cfi_sections .eh_frame, .debug_frame" + WRONG_MIDDLE)
    run_shell("gcc -g -shared -nostdlib -Wl,--build-id middle.s -o whole.so\n"
              "objcopy --only-keep-debug whole.so lib.debug\n"
              "objcopy -g --add-gnu-debuglink=lib.debug whole.so lib.so", tmp_path)
    report = assert_untouched(tmp_path / "lib.so", lambda: fix_file(tmp_path / "lib.so", *options))
    assert "would have a new finding, frame-conflict" in report.file["error"]
    assert fix_file(tmp_path / "whole.so", *options).status == 0


@pytest.mark.parametrize("options", [[], ["--select=fde-*"]])
def test_report_is_that_of_the_repaired_file(library, options):
    report = lint(*options, "--fix", library).file
    assert report.pop("fixed")["count"] == 1
    assert report.items() <= lint(*options, library).file.items()


def test_fix_output_equals_fix_and_keeps_the_input(library, tmp_path_factory):
    output = tmp_path_factory.mktemp("output") / "fixed.so"
    report = assert_untouched(library, lambda: lint(*OPTIONS, "--fix-output", output, library), has_error=False)
    assert report.findings == fix_file(library).findings
    assert output.read_bytes() == library.read_bytes()


def test_fix_output_copies_a_file_with_nothing_to_fix(library, tmp_path):
    assert "fixed 1 finding; rewrote .eh_frame, .eh_frame_hdr" in run_dwlint(*OPTIONS, "--fix", library).stdout
    assert "nothing to fix" in run_dwlint(*OPTIONS, "--fix-output", tmp_path / "copy", library).stdout
    assert (tmp_path / "copy").read_bytes() == library.read_bytes()


def test_mode_owner_and_extended_attributes_are_kept(library):
    if os.geteuid() == 0:
        os.chown(library, 1234, 5678)
    try:
        os.setxattr(library, "user.origin", b"vendor\0x")
    except OSError:
        pass  # The file system has no user attributes; the other properties are still checked.
    library.chmod(0o4551)

    def read_metadata():
        status = library.stat()
        attributes = {name: os.getxattr(library, name) for name in os.listxattr(library)}
        return status.st_mode, status.st_uid, status.st_gid, attributes
    metadata = read_metadata()
    assert fix_file(library).file["fixed"]["count"] == 1
    assert read_metadata() == metadata


@pytest.mark.parametrize("size_limit", [0, 4096, 16384])
def test_write_error_keeps_the_original(library, size_limit):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    report = assert_untouched(library, lambda: fix_file(library, preexec_fn=limit_file_size))
    assert "cannot write" in report.file["error"]


@pytest.mark.parametrize("system_call", ["write:when=1", "fsync", "/^link", "/^rename"])
def test_full_disk_keeps_the_original(library, system_call, tmp_path_factory):
    require_tools("strace")
    contents, log = library.read_bytes(), tmp_path_factory.mktemp("strace") / "log"
    result = subprocess.run(["strace", "--env=LSAN_OPTIONS=detect_leaks=0", "-f", "-o", log,
                             f"--inject={system_call}:error=ENOSPC", DWLINT, *OPTIONS, "--fix", library],
                            capture_output=True, text=True)
    assert result.returncode == 2 and "No space left on device" in result.stderr
    assert library.read_bytes() == contents and list(library.parent.iterdir()) == [library]


@pytest.mark.parametrize("system_call", ["write", "fchown", "fchmod", "fsync", "/^rename"])
def test_kill_keeps_the_original(library, system_call):
    require_tools("strace")
    contents = library.read_bytes()
    result = subprocess.run(["strace", "-f", f"--inject={system_call}:signal=KILL", DWLINT, *OPTIONS, "--fix", library],
                            capture_output=True)
    assert result.returncode == -9
    assert library.read_bytes() == contents


@pytest.mark.parametrize("script, reason", [
    ("printf payload >>$f", "data is appended"),
    ("printf 'signature~Module signature appended~\\n' >>$f", "it is signed (an appended signature)"),
    ("echo key >key; objcopy --add-section .signature=key $f", "it is signed (section .signature)"),
    ("echo digest >.$f.hmac", ".libmiddle.so.hmac"),
    ("echo name >name; objcopy --add-section __ksymtab=name $f", "kernel or firmware"),
    ("cp $object $f", "object file"),
    ("ar rc archive $f; mv archive $f", "member of a package or an archive"),
    ("tar cf package $f; mv package $f", "member of a package or an archive"),
    ("gzip $f; mv $f.gz $f", "compressed file"),
    ("objcopy --only-keep-debug $f", "debug file"),
])
def test_refusal_names_its_reason(library, original_library, script, reason):
    run_shell(f"f={library.name}; object={original_library.parent}/middle.o; {script}", library.parent)
    assert reason in assert_untouched(library, lambda: fix_file(library)).file["error"]


def test_file_without_section_headers_is_refused(library):
    contents = bytearray(library.read_bytes())
    struct.pack_into("<Q", contents, 40, 0)  # e_shoff
    struct.pack_into("<HH", contents, 60, 0, 0)  # e_shnum, e_shstrndx
    library.write_bytes(contents)
    assert "no section headers" in assert_untouched(library, lambda: fix_file(library)).file["error"]


def test_symlink_is_followed_only_to_an_input(library, tmp_path):
    (tmp_path / "links").mkdir()
    link = tmp_path / "links/libmiddle.so.1"
    link.symlink_to(library)
    assert "not among the inputs" in assert_untouched(library, lambda: fix_file(link)).file["error"]
    assert_untouched(library, lambda: fix_file(link.parent))
    assert fix_file(library, link).file["fixed"]["count"] == 1
    assert link.is_symlink()


def test_fix_output_does_not_follow_a_symlink(library, tmp_path):
    other = tmp_path / "other"
    other.write_text("unrelated")
    (tmp_path / "link").symlink_to(other)
    report = assert_untouched(other, lambda: lint("--fix-output", tmp_path / "link", library))
    assert "symbolic link" in report.file["error"]


def test_compare_does_not_repair_the_old_build(library, tmp_path_factory):
    old = tmp_path_factory.mktemp("old") / library.name
    shutil.copy(library, old)
    report = assert_untouched(old, lambda: fix_file(library, "--compare", old), has_error=False)
    assert report.file["fixed"]["count"] == 1


@pytest.mark.parametrize("setting", ["fix = true", "fix-output = copy", "fix-diff = true"])
def test_configuration_cannot_enable_a_fix(library, tmp_path, setting):
    (tmp_path / "dwlint.ini").write_text(f"[dwlint]\n{setting}\n")
    contents = library.read_bytes()
    for options in [], ["--config=dwlint.ini"]:
        result = run_dwlint(*options, library, cwd=tmp_path)
        assert result.returncode == 2 and "command line" in result.stderr
    assert library.read_bytes() == contents


@pytest.mark.parametrize("options, message", [
    ("--fix --fix-diff", "cannot be combined"),
    ("--fix-output=libmiddle.so", "also an input"),
    ("--fix-output=copy --output=copy", "also a report"),
    ("--fix-output=copy other.so", "single binary"),
])
def test_inconsistent_options_are_rejected(library, options, message):
    result = run_dwlint(*options.split(), library.name, cwd=library.parent)
    assert result.returncode == 2 and message in result.stderr
