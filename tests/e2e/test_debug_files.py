"""Lookup of a binary's debug and dwz files, and rejection of those from another build."""

import socket

import pytest
from debuginfod_server import make_client_environment, serve_debuginfod
from elf_file import PT_GNU_EH_FRAME, PT_NOTE, PT_NULL, ElfFile
from harness import lint, require_tools
from samples import build_sample

FIXED_BUILD_ID = "-Wl,--build-id=0x0123456789abcdef"


def expect_single_error(report, rule):
    [finding] = report.errors
    assert (finding["rule"], report.status) == (rule, 1)
    return finding["message"]


def test_the_report_names_the_debug_file(tmp_path):
    build_sample("program out; split out out.debug", tmp_path)
    report = lint(tmp_path / "out")
    assert report.status == 0
    assert report.file["debug_file"] == str(tmp_path / "out.debug")
    assert report.file["build_id"] == build_sample("build_id out", tmp_path).strip()


@pytest.mark.parametrize("script, arguments, cause", [
    ("program out; split out d; program d -O2", "out", "build id"),
    ('program out; strip out; mkdir -p "$(dirname "$(id_path out)")"; program "$(id_path out)" -O2',
     "--debug-dir=. out", "build id"),
    ("program out; strip out; program d -O2", "--debug-file=d out", "build id"),
    ("program out -Wl,--build-id=none; split out d; echo >> d", "--debug-file=d out", "CRC"),
    (f"program out {FIXED_BUILD_ID}; strip out; program d -O2 {FIXED_BUILD_ID}", "--debug-file=d out", "layout"),
    (f"program out {FIXED_BUILD_ID}; strip out; program d -Wl,-Tdata=0x90000 {FIXED_BUILD_ID}",
     "--debug-file=d out", "layout"),
    ("program out; split out d; truncate -s -9 d", "out", "truncated"),
], ids=["link", "build-id-directory", "named", "named-crc", "code-layout", "data-layout", "truncated"])
def test_mismatched_debug_file_is_one_finding(script, arguments, cause, tmp_path):
    build_sample(script, tmp_path)
    report = lint(*arguments.split(), cwd=tmp_path)
    assert cause in expect_single_error(report, "debug-file-mismatch")
    assert report.file["debug_file"] is None and "cu-overlap" in report.skipped


def test_search_continues_after_a_mismatched_file(tmp_path):
    build_sample("program out; split out .debug/d; program d -O2", tmp_path)
    report = lint(tmp_path / "out")
    assert report.status == 0 and report.file["debug_file"].endswith(".debug/d")


def test_a_binary_is_not_its_own_debug_file(tmp_path):
    build_sample("program out; split out .debug/out; rm .debug/out", tmp_path)
    expect_single_error(lint(tmp_path / "out"), "debug-info-missing")


def test_a_file_found_by_build_id_needs_no_crc(tmp_path):
    build_sample('program out; d=$(id_path out); split out "$d"; objcopy --compress-debug-sections "$d"', tmp_path)
    assert lint("--debug-dir", tmp_path, tmp_path / "out").status == 0


def test_explicit_debug_file_must_exist(tmp_path):
    build_sample("program out", tmp_path)
    report = lint("--debug-file=absent", tmp_path / "out")
    assert report.status == 2 and "absent" in report.file["error"]


@pytest.mark.parametrize("script, rule", [
    ("program out; split out x; rm x; mkfifo x", "debug-info-missing"),
    ("program out; cp out copy; dwz -m x out copy; rm x; mkfifo x", "debug-info-missing"),
    ("program out -gsplit-dwarf; for f in *victim.dwo; do rm $f; mkfifo $f; done; mkfifo out.dwp", "dwo-missing"),
], ids=["debuglink", "dwz", "dwo"])
def test_a_path_from_the_binary_is_opened_only_if_regular(script, rule, tmp_path):
    require_tools("dwz")
    build_sample(script, tmp_path)
    expect_single_error(lint(tmp_path / "out", timeout=20), rule)


@pytest.mark.parametrize("form", ["", "-5"], ids=["gnu", "standard"])
def test_mismatched_dwz_file_is_one_finding(form, tmp_path):
    require_tools("dwz")
    build_sample(f"""program out; cp out copy; dwz {form} -m common out copy
             program a -Dlabel=title; cp a b; rm common; dwz {form} -m common a b""", tmp_path)
    assert "common" in expect_single_error(lint(tmp_path / "out"), "debug-file-mismatch")


def test_relative_dwz_link_is_resolved_from_the_real_path(tmp_path):
    require_tools("dwz")
    build_sample("""mkdir -p real/bin; program real/bin/a; cp real/bin/a copy; dwz -r -m real/common real/bin/a copy
            strip real/bin/a -o out; d=$(id_path out); mkdir -p "$(dirname "$d")"; ln -s "$PWD/real/bin/a" "$d"
         """, tmp_path)
    assert lint("--debug-dir", tmp_path, tmp_path / "out").status == 0


@pytest.mark.parametrize("command", ["split out d", "eu-strip -f d out"])
def test_standalone_debug_file_skips_rules_that_need_code(command, tmp_path):
    require_tools("eu-strip")
    build_sample(f"program out; {command}", tmp_path)
    report = lint(tmp_path / "d")
    assert report.status == 0 and {f["severity"] for f in report.findings} <= {"note"}
    assert {"call-no-line", "fde-missing"} <= report.skipped and "cu-overlap" not in report.skipped
    assert report.file["coverage"]["debug_info"]["covered"] == 3


NO_CFI = """gcc -fPIC -fno-asynchronous-unwind-tables -c "$INPUTS/victim.c"; gcc -fPIC -c "$INPUTS/main.c"
"""


def test_stripped_library_is_symbolized_from_dynsym(tmp_path):
    build_sample(NO_CFI + "gcc -shared -s main.o victim.o -o out", tmp_path)
    report = lint(tmp_path / "out")
    assert report.get_symbols("fde-missing") == ["victim"]
    assert "symbol-missing" not in report.rules


def test_stripped_program_is_symbolized_from_gnu_debugdata(tmp_path):
    require_tools("xz")
    build_sample(NO_CFI + """gcc main.o victim.o -o full; strip full -o stripped
                     objcopy --only-keep-debug full mini; xz mini
                     objcopy --add-section .gnu_debugdata=mini.xz stripped out""", tmp_path)
    assert lint(tmp_path / "out").get_symbols("fde-missing") == ["victim"]
    assert lint(tmp_path / "stripped").get_symbols("fde-missing") == [None]


def remove_note_segments(elf):
    for segment in elf.get_segments(PT_NOTE):
        segment.type = PT_NULL


def truncate_note_segment(elf):
    note = elf.get_section(".note.gnu.build-id")
    [segment] = [s for s in elf.get_segments(PT_NOTE) if s.offset <= note.offset < s.offset + s.filesz]
    segment.filesz = segment.memsz = note.offset + 8 - segment.offset


def move_first_note_segment(elf):
    segment, data = elf.get_segments(PT_NOTE)[0], elf.get_section(".rodata")
    segment.offset, segment.vaddr = data.offset, data.addr


def truncate_eh_frame_segment(elf):
    [segment] = elf.get_segments(PT_GNU_EH_FRAME)
    segment.filesz = segment.memsz = 8


@pytest.mark.parametrize("corrupt", [remove_note_segments, truncate_note_segment, move_first_note_segment,
                                     truncate_eh_frame_segment])
def test_segments_cover_their_sections(corrupt, tmp_path):
    build_sample("program out", tmp_path)
    assert "segment-mismatch" not in lint(tmp_path / "out").rules
    with ElfFile(tmp_path / "out") as elf:
        corrupt(elf)
    assert len(lint(tmp_path / "out").get_findings("segment-mismatch")) == 1


def test_firmware_needs_no_note_segment(tmp_path):
    build_sample("program out -nostdlib -static -Wl,-e,main", tmp_path)
    with ElfFile(tmp_path / "out") as elf:
        remove_note_segments(elf)
    assert "segment-mismatch" not in lint(tmp_path / "out").rules


def test_debuginfod_provides_the_debug_file_and_its_dwz_file(tmp_path):
    require_tools("debuginfod", "dwz")
    build_ids = build_sample("""mkdir served; program out; cp out copy; dwz -m served/common -M /none/common out copy
                        split out served/d; program unknown -O2 -s; build_id out; build_id served/common
                     """, tmp_path).split()
    with serve_debuginfod(tmp_path, build_ids) as environment:
        found = lint("--debuginfod", tmp_path / "out", env=environment)
        unknown = lint("--debuginfod", tmp_path / "unknown", env=environment)
    assert found.status == 0 and found.file["debug_file"].startswith(str(tmp_path / "cache"))
    assert "debuginfod" in expect_single_error(unknown, "debug-info-missing")
    # The debuginfod cache is not used without --debuginfod.
    expect_single_error(lint(tmp_path / "out", env=environment), "debug-info-missing")


def test_no_server_is_queried_without_the_option(tmp_path):
    build_sample("program out -s", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        environment = make_client_environment(listener.getsockname()[1], tmp_path / "cache")
        expect_single_error(lint(tmp_path / "out", env=environment), "debug-info-missing")
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (tmp_path / "cache").exists()
