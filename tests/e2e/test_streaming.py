"""A large, compressed .debug_info is parsed while it is inflated. The report must match the uncompressed file's."""

import json
import subprocess

import pytest
from elf_file import ElfFile
from harness import DWLINT, TESTDATA, lint, require_tools, run_shell

MIB = 1 << 20
SOURCES = " ".join(f"'{TESTDATA}/inputs/{name}'" for name in ("main.c", "victim.c"))
NO_EXECUTABLE_STACK = '\n.section .note.GNU-stack, ""\n'


def make_unit(dies, abbreviations, root="", root_abbreviation=""):
    """A DWARF 4 unit with its own abbreviation table, in which code 1 is the root DIE."""
    return f"""
        .section .debug_abbrev
     1: .byte 1, 0x11, 1, 0x03, 0x08; {root_abbreviation}; .byte 0, 0
        {abbreviations}
        .byte 0
        .section .debug_info
        .long 3f - 2f
     2: .short 4; .long 1b; .byte 8
        .byte 1; .asciz "generated.c"; {root}
        {dies}
        .byte 0
     3:
    """


def make_filler_units(count):
    """Units of 1 MiB, each a variable with a long DW_AT_const_value."""
    return count * make_unit(f".byte 2; .long {MIB}; .fill {MIB // 4}, 4, 0x01020304",
                             ".byte 2, 0x34, 0, 0x1c, 0x04, 0, 0")


# The function's name is an inline string in .debug_info, and its inlined call has neither a name nor an origin.
FAULTY_FUNCTION = ".text; f: nop; nop; ret; .type f, @function; .size f, 3\n" + make_unit(
    '.byte 2; .asciz "only_in_the_die"; .quad f; .byte 3;  .byte 3; .quad f; .byte 1;  .byte 0',
    ".byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0,  3, 0x1d, 0, 0x11, 0x01, 0x12, 0x0b, 0, 0",
    ".quad f; .byte 3", ".byte 0x11, 0x01, 0x12, 0x0b")

TYPED_VARIABLE_ABBREVIATION = ".byte 2, 0x34, 0, 0x49, {form}, 0, 0"
LAST_UNITS = {
    "no extra unit": "",
    "a reference to no DIE": make_unit(".byte 2; .long 3", TYPED_VARIABLE_ABBREVIATION.format(form=0x13)),
    "a reference past its unit": make_unit(".byte 2; .long 0x1000", TYPED_VARIABLE_ABBREVIATION.format(form=0x13)),
    "a reference into another unit": make_unit(".byte 2; .long 12", TYPED_VARIABLE_ABBREVIATION.format(form=0x10)),
    "an expression that references another unit": make_unit(".byte 2, 5, 0x9a; .long 12",
                                                            ".byte 2, 0x34, 0, 2, 0x18, 0, 0"),
    "an unknown abbreviation": make_unit(".byte 9", ""),
    "a repeated attribute": make_unit("", ".byte 2, 0x34, 0, 0x3b, 0x0b, 0x3b, 0x0b, 0, 0"),
    "a shared line table": make_unit("", "", ".long 0", ".byte 0x10, 0x17"),
    "a line table out of bounds": make_unit("", "", ".long 0xffffff", ".byte 0x10, 0x17"),
    "shared abbreviations": ".section .debug_info; .long 8; .short 4; .long 0; .byte 8, 0",
    "an unknown version": ".section .debug_info; .long 8; .short 9; .long 0; .byte 8, 0",
    "a length past the end": ".section .debug_info; .long 0x7000000; .short 4; .long 0; .byte 8, 0",
    "a long inline name with many references": make_unit(
        '4: .byte 2; .fill 300000, 1, 0x61; .byte 0; .rept 9; .byte 3; .long 4b - 2b + 4; .quad f; .byte 3; .endr',
        ".byte 2, 0x2e, 0, 0x03, 0x08, 0, 0,  3, 0x2e, 0, 0x31, 0x13, 0x11, 0x01, 0x12, 0x0b, 0, 0"),
    "a shared range list": 2 * make_unit("", "", ".long 0", ".byte 0x55, 0x17")
    + ".section .debug_ranges; .quad f, f + 3, 0, 0",
    "padding": ".section .debug_info; .zero 3",
}


def build_variants(directory, last_unit="", size=33):
    """`plain/a` and `compressed/a`, which differ only in their compression."""
    require_tools("gcc", "objcopy")
    (directory / "generated.s").write_text(FAULTY_FUNCTION + make_filler_units(size) + last_unit + NO_EXECUTABLE_STACK)
    run_shell(f"""mkdir plain compressed; gcc -g -O2 {SOURCES} generated.s -o plain/a
           strip --keep-section='.debug*' plain/a
           objcopy --compress-debug-sections=zlib plain/a compressed/a""", directory)
    return directory / "plain", directory / "compressed"


@pytest.mark.parametrize("case", LAST_UNITS)
def test_report_matches_the_uncompressed_file(tmp_path, case):
    plain, compressed = build_variants(tmp_path, LAST_UNITS[case])
    expected = lint("a", cwd=plain)
    assert expected.get_symbols("inline-no-origin") == ["only_in_the_die"]
    for jobs in (1, 3):
        actual = lint(f"-j{jobs}", "a", cwd=compressed)
        assert (actual.status, actual.json) == (expected.status, expected.json)


def test_evicted_unit_gives_the_source_line(tmp_path):
    plain, compressed = build_variants(tmp_path)
    for directory in (plain, compressed):
        run_shell("objcopy -R .eh_frame -R .eh_frame_hdr a", directory)
    expected = lint("a", cwd=plain)
    assert "victim.c" in json.dumps(expected.get_findings("fde-missing"))
    assert lint("a", cwd=compressed).json == expected.json


def test_inline_name_in_an_evicted_unit(tmp_path):
    """gcc emits a short name as DW_FORM_string. The stream's buffer is reused before the line rules run."""
    require_tools("gcc", "objcopy")
    (tmp_path / "a.c").write_text("int f(int n)\n{\n return n;\n}\nint g(int n)\n{\n#line 3\n return n + 1; }\n")
    (tmp_path / "generated.s").write_text(make_filler_units(33) + NO_EXECUTABLE_STACK)
    run_shell("gcc -g -shared -fPIC a.c generated.s -Wl,--compress-debug-sections=zlib -o a", tmp_path)
    [finding] = lint("-j1", "a", cwd=tmp_path).get_findings("line-outside-scope")
    assert "a return from g is attributed to a.c:3, in the source of f," in finding["message"]


def test_unit_is_reloaded_with_the_budget_nearly_exhausted(tmp_path):
    """The unit's abbreviations were already charged to the budget, and cost more than the remaining budget."""
    require_tools("gcc", "objcopy")
    wide_abbreviations = "".join(
        f".uleb128 {code}, 0x34, 0, {', '.join(f'{0x3000 + i}, 0x19' for i in range(200))}, 0, 0\n"
        for code in range(10, 110))
    wide_cost, list_cost, die_size = 100 * 201, 1004, 5

    code = """.text; f: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call *%rbx; inc %eax; pop %rax
              .cfi_def_cfa_offset 8; ret; .cfi_endproc; .Lend: .type f, @function; .size f, . - f"""
    # Its variable is in rsi across the call, and the rule reads its DIE.
    function = code + make_unit(
        '.byte 2; .asciz "f"; .quad f; .byte .Lend - f;  .byte 3; .asciz "v"; .byte 1, 0x54;  .byte 0',
        ".byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0\n"
        ".byte 3, 0x34, 0, 0x03, 0x08, 0x02, 0x18, 0, 0\n" + wide_abbreviations,
        ".quad f; .byte .Lend - f", ".byte 0x11, 0x01, 0x12, 0x0b")
    shared_list = ".section .debug_ranges; .rept 250; .quad 1, 2; .endr; .quad 0, 0\n"

    def build_and_lint(reference_count):
        referencing_unit = make_unit(f".rept {reference_count}; .byte 2; .long 0; .endr",
                                     ".byte 2, 0x34, 0, 0x2c, 0x17, 0, 0")
        (tmp_path / "generated.s").write_text(function + make_filler_units(33) + referencing_unit + shared_list +
                                              NO_EXECUTABLE_STACK)
        run_shell("gcc -shared -nostdlib generated.s -o plain && objcopy --compress-debug-sections=zlib plain a",
                  tmp_path)
        return lint("-j1", "a", cwd=tmp_path)

    build_and_lint(0)
    with ElfFile(tmp_path / "plain") as file:
        budget = MIB + 2 * sum(file.get_section(f".debug_{name}").size for name in ("info", "abbrev", "ranges"))
    reference_count = (budget - wide_cost) // (list_cost - 2 * die_size)
    assert build_and_lint(reference_count + 5).status == 2
    assert build_and_lint(reference_count - 5).get_symbols("location-clobbered") == ["f"]


@pytest.mark.parametrize("corrupt_field", ["window", "middle", "checksum"])
def test_corrupt_stream_reports_only_the_decompression_error(tmp_path, corrupt_field):
    _, compressed = build_variants(tmp_path)
    with ElfFile(compressed / "a") as file:
        size = file.get_section(".debug_info").size
        file.write_values(".debug_info", *{"window": (24, "BB", 0x88, 0x1c), "middle": (size // 2, "I", 0xdeadbeef),
                                           "checksum": (size - 4, "I", 0xdeadbeef)}[corrupt_field])
    report = lint("a", cwd=compressed)
    assert report.status != 0
    assert "cannot be decompressed" in json.dumps(report.json)
    assert "inline-no-origin" not in report.rules


def test_peak_memory_is_below_half_the_section_size(tmp_path):
    if b"san.so" in DWLINT.read_bytes():
        pytest.skip("sanitizer overhead dominates the peak memory")
    require_tools("/usr/bin/time")
    _, compressed = build_variants(tmp_path, size=96)
    result = subprocess.run(["/usr/bin/time", "-qf%M", DWLINT, "-j2", "a"], cwd=compressed, stdout=subprocess.DEVNULL,
                            stderr=subprocess.PIPE, text=True)
    assert int(result.stderr.split()[-1]) * 1024 < 48 * MIB
