"""Unwind tables corrupted after linking, and valid ones that look corrupt."""

import random
import re
import shutil
import struct
from dataclasses import dataclass

import pytest
from elf_file import PT_NULL, ElfFile
from harness import TESTDATA, get_symbol_range, lint, require_tools, run_shell

RULES = "--select=fde-*,frame-malformed,frame-no-*,frame-unterminated,lsda-invalid"
SOURCES = f"'{TESTDATA}/frames/main.c' '{TESTDATA}/frames/victim.S'"
PT_ARM_EXIDX = 0x70000001
TABLE_OFFSET = 12  # the offset of the search table in .eh_frame_hdr


@dataclass
class Fde:
    offset: int
    length: int
    code: range


def read_fdes(path):
    output = run_shell(f"readelf -wNf '{path}'", ".")
    return [Fde(int(offset, 16), int(size, 16), range(int(low, 16), int(high, 16)))
            for offset, size, low, high in re.findall(r"^(\w+) (\w+) \w+ FDE cie=\w+ pc=(\w+)\.\.(\w+)", output, re.M)]


def find_fde(path, symbol):
    return next(fde for fde in read_fdes(path) if fde.code.start == get_symbol_range(path, symbol).start)


def add_to_u32(elf, section, offset, delta):
    value, = struct.unpack_from("<I", elf.data, elf.get_section(section).offset + offset)
    elf.write_values(section, offset, "<I", (value + delta) % 2**32)


def read_search_table(elf):
    header = elf.get_section(".eh_frame_hdr")
    return list(struct.iter_unpack("<ii", elf.data[header.offset + TABLE_OFFSET:header.offset + header.size]))


def find_table_index(elf, symbol):
    start = get_symbol_range(elf.path, symbol).start - elf.get_section(".eh_frame_hdr").addr
    return [entry[0] for entry in read_search_table(elf)].index(start)


def summarize_findings(path):
    return sorted((finding["rule"], finding["symbol"] or "") for finding in lint(RULES, path).findings)


@pytest.fixture
def program(tmp_path):
    require_tools("gcc")
    run_shell(f"gcc -g {SOURCES} -o program", tmp_path)
    assert summarize_findings(tmp_path / "program") == []
    return tmp_path / "program"


# Maps a name to a function that corrupts the FDE, and the rules that may then report it.
CORRUPTIONS = {
    "length too large": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset, 0x14), {"frame-malformed"}),
    "length past the end": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset, 2**30), {"frame-malformed"}),
    "length too small": (lambda elf, fde: elf.write_values(".eh_frame", fde.offset, "<I", 9), {"frame-malformed"}),
    "length zero": (lambda elf, fde: elf.write_values(".eh_frame", fde.offset, "<I", 0), {"frame-malformed"}),
    "CIE pointer": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 4, 3), {"frame-malformed"}),
    "CIE pointer zero": (lambda elf, fde: elf.write_values(".eh_frame", fde.offset + 4, "<I", 0), {"frame-malformed"}),
    "start outside the code": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 8, 2**29), {"fde-misplaced"}),
    "start in other code": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 8, -len(fde.code) - 3),
                            {"fde-misplaced"}),
    "start off by one": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 8, 1),
                         {"fde-misplaced", "fde-unreachable", "fde-overlap", "lsda-invalid"}),
    "size zero": (lambda elf, fde: elf.write_values(".eh_frame", fde.offset + 12, "<I", 0), {"fde-missing"}),
    "size too small": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 12, -2),
                       {"fde-partial", "fde-missing-part"}),
    "size too large": (lambda elf, fde: add_to_u32(elf, ".eh_frame", fde.offset + 12, 0x4000), {"fde-overlap"}),
    "instruction": (lambda elf, fde: elf.write_values(".eh_frame", fde.offset + 17, "B", 0x3f), {"frame-malformed"}),
}


def assert_reported_at_its_function(path, fde, corruption):
    corrupt, rules = CORRUPTIONS[corruption]
    with ElfFile(path) as elf:
        corrupt(elf, fde)
    findings = lint(RULES, path).findings
    assert findings, (corruption, fde)
    for finding in findings:
        assert finding["rule"] in rules and int(finding["address"], 16) in fde.code, (corruption, fde, findings)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_fde_is_reported_at_its_function(program, corruption):
    assert_reported_at_its_function(program, find_fde(program, "main"), corruption)


def test_corrupt_fde_is_found_among_thousands(tmp_path):
    python = "/usr/bin/python3.11d"
    require_tools(python)
    fdes = sorted(read_fdes(python), key=lambda fde: fde.code.start)[100:-100]
    choose = random.Random(1).choice
    for corruption in CORRUPTIONS:
        assert_reported_at_its_function(shutil.copy(python, tmp_path), choose(fdes), corruption)


def test_fde_that_extends_past_the_code(program):
    with ElfFile(program) as elf:
        add_to_u32(elf, ".eh_frame", find_fde(program, "victim").offset + 12, 0x4000)
    assert summarize_findings(program) == [("frame-malformed", "victim")]


def test_malformed_cie_is_one_finding(program):
    with ElfFile(program) as elf:
        fde = find_fde(program, "main")
        pointer, = struct.unpack_from("<I", elf.data, elf.get_section(".eh_frame").offset + fde.offset + 4)
        elf.write_values(".eh_frame", fde.offset + 4 - pointer + 8, "B", 9)
    assert summarize_findings(program) == [("frame-malformed", "")]


def test_entry_with_unknown_range_skips_the_missing_fde_rules(tmp_path):
    run_shell(f"gcc -g -c '{TESTDATA}/frames/main.c' -fno-asynchronous-unwind-tables", tmp_path)
    with ElfFile(tmp_path / "main.o") as elf:
        elf.write_values(".debug_frame", 8, "B", 9)
    report = lint(RULES, tmp_path / "main.o")
    assert [finding["rule"] for finding in report.findings] == ["frame-malformed"]
    assert "fde-missing" in report.skipped


def test_an_unsorted_table(program):
    with ElfFile(program) as elf:
        table, index = read_search_table(elf), find_table_index(elf, "main")
        elf.write_values(".eh_frame_hdr", TABLE_OFFSET + 8 * index, "<4i", *table[index + 1], *table[index])
    findings = lint(RULES, program).findings
    assert {finding["rule"] for finding in findings} == {"fde-unreachable"}
    assert {finding["symbol"] for finding in findings} <= {"main", "victim"}
    assert all("not sorted" in finding["message"] for finding in findings)


@pytest.mark.parametrize("offset, delta, expected_message", [
    (lambda index: 8, -1, "has no entry for it"),
    (lambda index: TABLE_OFFSET + 8 * index, 1, "different initial locations"),
    (lambda index: TABLE_OFFSET + 8 * index + 4, 4, "points to no FDE"),
])
def test_invalid_search_table(program, offset, delta, expected_message):
    with ElfFile(program) as elf:
        add_to_u32(elf, ".eh_frame_hdr", offset(find_table_index(elf, "victim")), delta)
    finding, = lint(RULES, program).findings
    assert (finding["rule"], finding["symbol"]) == ("fde-unreachable", "victim")
    assert expected_message in finding["message"]


@pytest.mark.parametrize("offset, delta", [(0, 1), (4, 0x1000), (8, 1000)], ids=["version", "pointer", "count"])
def test_malformed_header_is_one_finding(program, offset, delta):
    with ElfFile(program) as elf:
        add_to_u32(elf, ".eh_frame_hdr", offset, delta)
    assert summarize_findings(program) == [("frame-malformed", "")]


@pytest.mark.parametrize("has_table", [True, False])
def test_an_early_terminator_hides_fdes_only_from_a_scan(program, has_table):
    stub = read_fdes(program)[0]  # of _start
    with ElfFile(program) as elf:
        elf.write_values(".eh_frame", stub.offset, f"{stub.length + 4}x")
        if not has_table:
            elf.write_values(".eh_frame_hdr", 2, "BB", 0xff, 0xff)
    expected = {("fde-unreachable", name) for name in ("boom", "main", "victim", "")}  # the last is the PLT
    assert set(summarize_findings(program)) == (set() if has_table else expected | {("frame-no-table", "")})


@pytest.mark.parametrize("is_corrupted", [True, False])
def test_without_section_headers_the_tables_are_found_by_their_segment(program, is_corrupted):
    fde = find_fde(program, "victim")
    with ElfFile(program) as elf:
        if is_corrupted:
            CORRUPTIONS["instruction"][0](elf, fde)
        elf.header.shoff = elf.header.shnum = elf.header.shstrndx = 0
    found = [(finding["rule"], int(finding["address"], 16)) for finding in lint(RULES, program).findings]
    assert found == [("frame-malformed", fde.code.start)] * is_corrupted


def test_standalone_debug_file_skips_the_rules(tmp_path):
    run_shell(f"gcc -g -DNO_CFI {SOURCES} -o program; objcopy --only-keep-debug program debug", tmp_path)
    report = lint(tmp_path / "debug")
    assert not report.get_findings("fde-missing") and {"fde-missing", "fde-unreachable"} <= report.skipped


def test_kernel_code_with_orc_tables_needs_no_fdes(tmp_path):
    run_shell(f"""gcc -g -DNO_CFI -c '{TESTDATA}/frames/victim.S'
           echo 0 > table; objcopy --add-section .orc_unwind=table victim.o module.ko""", tmp_path)
    assert summarize_findings(tmp_path / "victim.o") == [("fde-missing", "victim")]
    report = lint(RULES, tmp_path / "module.ko")
    assert report.findings == [] and "fde-missing" in report.skipped


def test_stubs_are_excluded_from_coverage(tmp_path):
    run_shell(f"gcc -g -DNO_CFI {SOURCES} -o program", tmp_path)
    assert lint(tmp_path / "program").file["coverage"]["unwind"] == {"covered": 2, "total": 3}


def test_only_the_bytes_before_their_function_are_a_preamble(tmp_path):
    require_tools("clang-22")
    (tmp_path / "f.c").write_text("int f(int x) { return x; }")
    (tmp_path / "g.s").write_text("".join(f".type {name},@function; {name}: ret; .size {name}, 1\n"
                                          for name in ("__cfi_check", "__pfx_g", "g")))
    run_shell("""clang-22 -g -fsanitize=kcfi -c f.c; gcc -shared -nostdlib f.o g.s -o out
                 nm out | grep __cfi_f""", tmp_path)
    assert [f["symbol"] for f in lint(tmp_path / "out").get_findings("fde-missing-nodebug")] == ["__cfi_check", "g"]


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_fdes_of_discarded_code_overlap_nothing(tmp_path, linker):
    require_tools(f"ld.{linker}")
    (tmp_path / "dead.c").write_text("".join(f"int dead{i}(int x) {{ return x * {i}; }}\n" for i in range(500)))
    run_shell(f"""gcc -g -fno-asynchronous-unwind-tables -fuse-ld={linker} -Wl,--gc-sections \
           '{TESTDATA}/frames/main.c' dead.c -Dvictim=boom -o program""", tmp_path)
    assert lint(RULES, tmp_path / "program").rules == {"fde-debug-only"}


def test_firmware_has_live_and_discarded_code_at_zero(tmp_path):
    (tmp_path / "firmware.c").write_text("void reset(void) { for (;;); }\nint dead(int x) { return x * x + 7; }\n")
    run_shell("""gcc -g -fno-asynchronous-unwind-tables -ffunction-sections -nostdlib -static firmware.c \
          -Wl,--gc-sections,-Ttext=0,-e,reset,--build-id=none -o firmware""", tmp_path)
    assert summarize_findings(tmp_path / "firmware") == []
    assert lint(tmp_path / "firmware").file["coverage"]["unwind"] == {"covered": 1, "total": 1}


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fbasic-block-sections=all", "-O2 -static -s", "-O0 -c"])
def test_exception_tables_of_real_code_are_valid(tmp_path, flags):
    require_tools("clang++-19")
    (tmp_path / "catch.cc").write_text("""
        extern "C" int puts(const char *);
        struct Guard { ~Guard() { puts("left"); } };
        int main(int argc, char **argv) {
            try { Guard guard; while (argc--) if (puts(argv[argc]) < 0) throw argc; }
            catch (int) { return 1; } catch (...) { return 2; }
        }""")
    run_shell(f"clang++-19 -g {flags} catch.cc -o out", tmp_path)
    assert not lint(RULES, tmp_path / "out").rules & {"lsda-invalid", "frame-malformed", "frame-unterminated"}


def test_a_landing_pad_is_checked_in_a_stripped_file(tmp_path):
    run_shell(f"""gcc -s -DPAD=0x1000 -DPERSONALITY=__gcc_personality_v0 -shared-libgcc \
           '{TESTDATA}/frames/main.c' '{TESTDATA}/frames/catcher.S' -o out""", tmp_path)
    assert lint(RULES, tmp_path / "out").rules == {"lsda-invalid"}


@pytest.fixture
def arm_program(tmp_path):
    require_tools("arm-linux-gnueabihf-gcc")
    run_shell(f"arm-linux-gnueabihf-gcc -g -funwind-tables -Dvictim=boom '{TESTDATA}/frames/main.c' -o program",
              tmp_path)
    assert summarize_findings(tmp_path / "program") == []
    return tmp_path / "program"


def test_arm_index_without_its_segment(arm_program):
    with ElfFile(arm_program) as elf:
        elf.get_segments(PT_ARM_EXIDX)[0].type = PT_NULL
    assert summarize_findings(arm_program) == [("frame-no-header", "")]


def test_arm_index_with_a_short_segment(arm_program):
    with ElfFile(arm_program) as elf:
        elf.get_segments(PT_ARM_EXIDX)[0].memsz = 16
    assert summarize_findings(arm_program) == [("fde-unreachable", "main")]


def test_arm_index_out_of_order(arm_program):
    with ElfFile(arm_program) as elf:
        entries = struct.unpack_from("<6I", elf.data, elf.get_section(".ARM.exidx").offset)
        elf.write_values(".ARM.exidx", 8, "<4I",
                         (entries[4] + 8) % 2**31, entries[5], (entries[2] - 8) % 2**31, entries[3])
    report = lint(RULES, arm_program)
    assert report.rules == {"fde-unreachable"} and "not sorted" in report.findings[0]["message"]


def test_arm_index_with_a_malformed_entry(arm_program):
    with ElfFile(arm_program) as elf:
        elf.write_values(".ARM.exidx", 12, "<I", 0xffb0b0b0)
    assert summarize_findings(arm_program) == [("frame-malformed", "boom")]
