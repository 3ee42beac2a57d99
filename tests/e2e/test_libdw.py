"""The libdw-disagrees rule, and the libdw results in --at."""

import os
import random

import pytest
from elf_file import ElfFile
from harness import lint, require_tools, run_dwlint, run_shell

RULE = "libdw-disagrees"
ENABLE_RULE = f"--enable={RULE}"


def build_program(directory, compiler="gcc"):
    require_tools(compiler.split()[0])
    (directory / "a.c").write_text("int victim(int x)\n{ return x + 1; }\n")
    (directory / "b.c").write_text("int victim(int);\nint main(void) { return victim(-1); }\n")
    run_shell(f"{compiler} -g -ffunction-sections a.c b.c -o out", directory)
    return directory / "out"


def get_libdw_results(path):
    return [entry["text"] for entry in lint("--at=victim", path, timeout=20).json["at"][0]["libdw"]]


@pytest.mark.parametrize("compiler", ["gcc", "gcc -O2 -gz", "gcc -fno-asynchronous-unwind-tables", "clang-19"])
def test_valid_builds_have_no_findings(compiler, tmp_path):
    assert RULE not in lint(ENABLE_RULE, build_program(tmp_path, compiler)).rules


def test_at_shows_the_libdw_result(tmp_path):
    path = build_program(tmp_path)
    unit, line, frame = get_libdw_results(path)
    assert (unit, line) == ("unit a.c", "a.c:2")
    assert frame == lint("--at=victim", path).json["at"][0]["unwind"][0]["text"]
    assert any(row.split() == ["libdw", "a.c:2"] for row in run_dwlint("--at=victim", path).stdout.splitlines())


def test_a_zero_tuple_in_aranges(tmp_path):
    path = build_program(tmp_path)
    with ElfFile(path) as elf:
        elf.write_values(".debug_aranges", 16, "<QQ", 0, 0)
    assert RULE not in lint(path).rules
    assert "victim" in lint(ENABLE_RULE, path).get_symbols(RULE) and get_libdw_results(path)[0] == "no unit"


def test_truncated_search_table_breaks_libdw_lookup(tmp_path):
    path = build_program(tmp_path)
    with ElfFile(path) as elf:
        elf.write_values(".eh_frame_hdr", 8, "<I", 1)
    assert any("no CFI row" in finding["message"] for finding in lint(ENABLE_RULE, path).get_findings(RULE))


def test_no_split_file_is_opened(tmp_path):
    path = build_program(tmp_path, "gcc -gsplit-dwarf")
    for split in list(tmp_path.glob("*.dwo")):
        split.unlink()
        os.mkfifo(split)
    assert get_libdw_results(path)[1] == "a.c:2"


def test_no_dwz_file_is_opened(tmp_path):
    require_tools("dwz")
    path = build_program(tmp_path)
    run_shell(f"cp out copy; dwz -m '{tmp_path}/common' out copy; rm common; mkfifo common", tmp_path)
    assert get_libdw_results(path)[1] == "a.c:2"


@pytest.mark.parametrize("name", [".debug_info", ".debug_abbrev", ".debug_line", ".debug_aranges", ".eh_frame"])
def test_corruption_does_not_abort_the_run(name, tmp_path):
    path = build_program(tmp_path)
    original, generator = path.read_bytes(), random.Random(name)
    for _ in range(10):
        path.write_bytes(original)
        with ElfFile(path) as elf:
            for _ in range(3):
                elf.write_values(name, generator.randrange(elf.get_section(name).size), "B", generator.randrange(256))
        assert lint(ENABLE_RULE, "--at=victim", path).json["at"][0]["libdw"]
