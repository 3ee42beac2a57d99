"""Program headers, build ids, and debug files whose sections have size 0."""

import pytest
from elf_file import ElfFile
from harness import lint, run_dwlint, run_shell

PT_LOAD, PF_X, SHT_NOBITS = 1, 1, 8


def build_program(directory, name, value=0, flags=""):
    (directory / "main.c").write_text(f"int main(void) {{ return {value}; }}")
    run_shell(f"gcc -g -Wl,--build-id=0x1122334455667788 {flags} main.c -o {name}", directory)
    return directory / name


@pytest.mark.parametrize("flags", ["", "-static"])
def test_zeroed_program_headers(flags, tmp_path):
    with ElfFile(build_program(tmp_path, "out", flags=flags)) as elf:
        for segment in elf.segments:
            segment.type = 0
    report = lint(tmp_path / "out")
    assert report.status == 1 and {"section-not-loaded", "frame-no-header"} <= report.rules


def test_code_in_a_segment_that_is_not_executable(tmp_path):
    with ElfFile(build_program(tmp_path, "out")) as elf:
        for segment in elf.get_segments(PT_LOAD):
            segment.flags &= ~PF_X
    findings = lint(tmp_path / "out").get_findings("section-not-loaded")
    assert any("covers .text" in finding["message"] for finding in findings)


@pytest.mark.parametrize("section, field, expected_message", [
    (".eh_frame", "type", "no PT_LOAD"), (".eh_frame", "filesz", "no PT_LOAD"), (".eh_frame", "flags", "no readable"),
    (".eh_frame", "offset", "file offset"), (".text", "offset", "file offset"),
])
def test_a_segment_that_does_not_load_its_section(section, field, expected_message, tmp_path):
    assert lint(build_program(tmp_path, "out", flags="-Wl,-z,separate-code")).status == 0
    with ElfFile(tmp_path / "out") as elf:
        address = elf.get_section(section).addr
        (segment,) = (load for load in elf.get_segments(PT_LOAD) if 0 <= address - load.vaddr < load.memsz)
        setattr(segment, field, 0)
    report = lint(tmp_path / "out")
    assert report.status == 1
    messages = [finding["message"] for finding in report.get_findings("section-not-loaded")]
    assert any(expected_message in message and f"{section}," in message for message in messages)


def test_a_library_without_program_headers(tmp_path):
    with ElfFile(build_program(tmp_path, "out", flags="-shared")) as elf:
        elf.header.phnum = 0
    assert "section-not-loaded" in {finding["rule"] for finding in lint(tmp_path / "out").errors}


def test_overlays_are_loaded(tmp_path):
    (tmp_path / "a.s").write_text('.section .one,"ax"\nnop\n.section .two,"ax"\nnop\n')
    (tmp_path / "a.ld").write_text("SECTIONS { OVERLAY 0x1000 : AT(0x4000) { .one { *(.one) } .two { *(.two) } } }")
    run_shell("as a.s -o a.o; ld -T a.ld -e 0x1000 a.o -o out", tmp_path)
    assert "section-not-loaded" not in lint(tmp_path / "out").rules


@pytest.mark.parametrize("qualifier", ["const", ""])
def test_one_build_id_on_different_data(qualifier, tmp_path):
    (tmp_path / "data.c").write_text(f"{qualifier} int k = K;")
    paths = [build_program(tmp_path, f"out{k}", flags=f"-DK={k} data.c") for k in (1, 2)]
    assert len(lint(*paths).get_findings("build-id-duplicate")) == 2


def remove_section_headers(path):
    with ElfFile(path) as elf:
        elf.header.shoff = elf.header.shnum = elf.header.shstrndx = 0


@pytest.mark.parametrize("without_sections", ["", "a", "ab"])
def test_one_build_id_on_different_code(without_sections, tmp_path):
    paths = [build_program(tmp_path, "a", 1), build_program(tmp_path, "b", 2)]
    for name in without_sections:
        remove_section_headers(tmp_path / name)
    report = lint("-j1", *paths)
    first, second = report.get_findings("build-id-duplicate")
    assert report.status == 1 and str(paths[1]) in first["message"] and str(paths[0]) in second["message"]
    assert lint("-j4", *paths).json == report.json


def test_copies_share_a_build_id(tmp_path):
    build_program(tmp_path, "a", flags="-Wl,-z,noseparate-code")
    run_shell("cp a copy; strip a -o stripped; cp stripped headerless; objcopy --only-keep-debug a debug", tmp_path)
    remove_section_headers(tmp_path / "headerless")
    assert "build-id-duplicate" not in lint("headerless", "a", "copy", "stripped", "debug", cwd=tmp_path).rules


def test_baseline_matches_a_duplicate_build_id(tmp_path):
    paths = [build_program(tmp_path, "a", 1), build_program(tmp_path, "b", 2)]
    run_dwlint("--write-baseline", tmp_path / "known.json", *paths)
    assert (lint(*paths).status, lint("--baseline", tmp_path / "known.json", *paths).status) == (1, 0)


def test_a_debug_file_whose_sections_have_size_0(tmp_path):
    run_shell("""echo 'int f(int x) { return x + 1; }' > a.c; echo 'int g(int x) { return x + 2; }' > b.c
          gcc -g -fPIC -c a.c; gcc -fPIC -c b.c; gcc -shared -nostdlib -Wl,--build-id a.o b.o -o lib.so
          objcopy --only-keep-debug lib.so debug""", tmp_path)
    original_report = lint(tmp_path / "debug")
    with ElfFile(tmp_path / "debug") as elf:
        for section in elf.sections:
            if section.type == SHT_NOBITS:
                section.size = 0
    zero_size_report = lint(tmp_path / "debug")
    assert zero_size_report.get_symbols("function-no-debug-info") == ["g"]
    assert zero_size_report.file["coverage"] == original_report.file["coverage"]
