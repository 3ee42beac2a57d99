"""SFrame: the output of gcc, as and ld, and tables of each version that the tests assemble directly."""

import struct

import pytest
from elf_file import PT_NULL, ElfFile
from harness import TESTDATA, lint, require_tools, run_dwlint, run_shell

PT_GNU_SFRAME = 0x6474E554
SFRAME_F_FDE_FUNC_START_PCREL = 4
SP, FP, SIGNED = 1, 0, 0x80
IGNORE_DEBUG_INFO = "--ignore=debug-info-missing"

# Per architecture: compiler, ABI identifier, fixed return address offset, a function with labels 1 to 3 where
# its frame changes, and the rows at its start and at each label.
ARCHITECTURES = {
    "x86_64": ("gcc", 3, -8, "push %rbp; 1: mov %rsp, %rbp; 2: call g@PLT; pop %rbp; 3: ret",
               [(SP, 8), (SP, 16, -16), (FP, 16, -16), (SP, 8)]),
    "aarch64": ("aarch64-linux-gnu-gcc", 2, 0,
                "stp x29, x30, [sp, -16]!; 1: mov x29, sp; 2: bl g; ldp x29, x30, [sp], 16; 3: ret",
                [(SP, 0), (SP, 16, -8, -16), (FP, 16, -8, -16), (SP, 0)]),
    "s390x": ("s390x-linux-gnu-gcc", 4, 0,
              "stmg %r14, %r15, 112(%r15); 1: aghi %r15, -160; 2: brasl %r14, g@PLT;"
              "lmg %r14, %r15, 272(%r15); 3: br %r14",
              [(SP, 0), (SP, 0, -48), (SP, 20, -48), (SP, 0)]),
}
VERSIONS = [(architecture, version) for architecture in ARCHITECTURES
            for version in (1, 2, 3) if (architecture, version) != ("s390x", 1)]


def build_object(directory, architecture, version, rows=None, code=None, info=0, kind=0):
    """Build an object with the function f and a .sframe section that describes it."""
    compiler, abi, fixed_ra_offset, default_code, default_rows = ARCHITECTURES[architecture]
    require_tools(compiler)
    rows = rows or default_rows
    count = len(rows)
    descriptor = {1: f".long f - ., 9b - 0b, 0, {count}; .byte {info}",
                  2: f".long f - ., 9b - 0b, 0, {count}; .byte {info}, 0, 0, 0",
                  3: ".quad f - .; .long 9b - 0b, 0"}[version]
    attributes = f".short {count}; .byte {info}, {kind}, 0" if version == 3 else ""
    entries = "\n".join(f".byte {label}b - 0b, " + ", ".join(map(str, [base | len(words) << 1, *words]))
                        for label, (base, *words) in enumerate(rows))
    (directory / "f.s").write_text(f"""
        .text; .globl f; .type f, @function
        f: 0: {code or default_code}
        9: .size f, . - f
        .section .sframe, "a", @progbits
        .short 0xdee2; .byte {version}, 0, {abi}, 0, {fixed_ra_offset}, 0
        .long 1, {count}, .Lend - .Lrows, 0, .Lrows - .Lfunctions
        .Lfunctions: {descriptor}
        .Lrows: {attributes}
        {entries}
        .Lend:
        .section .note.GNU-stack, "", @progbits
    """)
    run_shell(f"{compiler} -c f.s", directory)
    return directory / "f.o"


def lint_object(path):
    return lint(IGNORE_DEBUG_INFO, "--ignore=fde-missing,fde-missing-nodebug", path)


@pytest.mark.parametrize("architecture, version", VERSIONS)
def test_correct_rows_are_verified_and_each_wrong_offset_is_reported(tmp_path, architecture, version):
    report = lint_object(build_object(tmp_path, architecture, version))
    assert report.findings == []
    if "sframe-wrong" in report.skipped:
        pytest.skip(f"the table is read, but there is no instruction model for {architecture}")
    assert report.file["coverage"]["cfi_verified"]["covered"] == 1
    correct = ARCHITECTURES[architecture][-1]
    for index, row in enumerate(correct):
        for word in range(1, len(row)):
            wrong = (*row[:word], row[word] + 8, *row[word + 1:])
            report = lint_object(build_object(tmp_path, architecture, version,
                                              [*correct[:index], wrong, *correct[index + 1:]]))
            assert report.get_symbols("sframe-wrong") == ["f"], wrong


def test_a_frame_pointer_without_a_rule(tmp_path):
    report = lint_object(build_object(tmp_path, "x86_64", 2, [(SP, 8), (SP, 16), (FP, 16), (SP, 8)]))
    assert "the caller's rbp is at CFA-16" in report.get_findings("sframe-wrong")[0]["message"]


@pytest.mark.parametrize("slot, rules", [(0, set()), (8, {"sframe-wrong"})])
def test_flexible_rows(tmp_path, slot, rules):
    rsp, rbp, in_memory = 7 << 3 | 1, 6 << 3 | 1, 2
    rows = [(0, rsp, 8), (0, rsp, 16, 0, in_memory, -16), (0, rbp, 16, 0, rbp | in_memory, slot), (0, rsp, 8)]
    assert lint_object(build_object(tmp_path, "x86_64", 3, rows, kind=1)).rules == rules


@pytest.mark.parametrize("info, signed_flag, rules", [(0x20, SIGNED, set()), (0, SIGNED, {"sframe-wrong"}),
                                                      (0x20, 0, {"sframe-wrong"})])
def test_signed_return_addresses(tmp_path, info, signed_flag, rules):
    path = build_object(tmp_path, "aarch64", 2, [(SP, 0), (SP | signed_flag, 0), (SP, 0)],
                        "hint 27; 1: add x0, x0, 1; hint 31; 2: ret", info)
    assert lint_object(path).rules == rules


@pytest.mark.parametrize("compiler", ["g++", "aarch64-linux-gnu-g++ -mbranch-protection=standard"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_compiled_code_has_no_errors(tmp_path, compiler, level):
    require_tools(compiler.split()[0])
    run_shell(f"{compiler} {level} -g -Wa,--gsframe -c '{TESTDATA}/code/frames.cc' -o out.o", tmp_path)
    run_shell(f"{compiler} out.o -o out", tmp_path)
    assert ElfFile(tmp_path / "out").get_section(".sframe").size > 200
    report = lint(tmp_path / "out", tmp_path / "out.o")
    assert report.errors == []


@pytest.fixture
def program(tmp_path):
    (tmp_path / "victim.c").write_text('void boom(void); void victim(void) { boom(); __asm__ volatile(""); }')
    run_shell(f"gcc -g -O1 -Wl,--build-id -Wa,--gsframe '{TESTDATA}/frames/main.c' victim.c -o out", tmp_path)
    return tmp_path / "out"


def swap_descriptors(elf):
    """Swap the first and the last FDE, so that each still describes its function."""
    offset = elf.get_section(".sframe").offset
    size = {1: 17, 2: 20, 3: 16}[elf.data[offset + 2]]
    first, last = offset + 28, offset + 28 + (elf.data[offset + 8] - 1) * size
    elf.data[first:first + size], elf.data[last:last + size] = elf.data[last:last + size], elf.data[first:first + size]
    if elf.data[offset + 3] & SFRAME_F_FDE_FUNC_START_PCREL:
        field = "<q" if elf.data[offset + 2] == 3 else "<i"
        for position, delta in (first, last - first), (last, first - last):
            struct.pack_into(field, elf.data, position, struct.unpack_from(field, elf.data, position)[0] + delta)


CORRUPTIONS = {
    "magic number": lambda elf: elf.write_values(".sframe", 0, "H", 0xE2DE),
    "version": lambda elf: elf.write_values(".sframe", 2, "B", 9),
    "FUNC_START_PCREL": lambda elf: elf.write_values(".sframe", 3, "B",
                                                     elf.data[elf.get_section(".sframe").offset + 3] ^ 4),
    "does not match the file's architecture": lambda elf: elf.write_values(".sframe", 4, "B", 2),
    "descriptors extend past": lambda elf: elf.write_values(".sframe", 8, "I", 1000),
    "exceeds sfh_num_fres": lambda elf: elf.write_values(".sframe", 12, "I", 3),
    "rows extend past the end of the section": lambda elf: elf.write_values(".sframe", 16, "I", 1000),
    "not in executable memory": lambda elf: elf.write_values(".sframe", 28, "i", -0x100000),
    "unsorted": swap_descriptors,
    "no PT_GNU_SFRAME": lambda elf: setattr(elf.get_segments(PT_GNU_SFRAME)[0], "type", PT_NULL),
    "PT_GNU_SFRAME covers": lambda elf: setattr(elf.get_segments(PT_GNU_SFRAME)[0], "memsz", 28),
}


@pytest.mark.parametrize("expected_text", CORRUPTIONS)
def test_corrupt_section_is_reported(program, expected_text):
    with ElfFile(program) as elf:
        CORRUPTIONS[expected_text](elf)
    report = lint(program)
    assert report.rules == {"sframe-malformed"}
    assert expected_text in report.findings[0]["message"]


def test_table_is_found_without_section_headers(program):
    with ElfFile(program) as elf:
        elf.write_values(".sframe", 6, "b", -16)
        elf.header.shoff = elf.header.shnum = elf.header.shstrndx = 0
    assert "sframe-wrong" in lint(program).rules


def test_at_shows_the_row(program):
    assert any(".sframe" in line and "CFA = rsp+8" in line
               for line in run_dwlint("--at=victim", program).stdout.splitlines())


def test_a_late_directive_stays_a_warning(tmp_path):
    (tmp_path / "f.s").write_text(""".type f, @function; f: .cfi_startproc; push %rax; xor %eax, %eax
        .cfi_def_cfa_offset 16; call g; pop %rcx; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size f, . - f""")
    run_shell("gcc -c -Wa,--gsframe f.s", tmp_path)
    report = lint_object(tmp_path / "f.o")
    assert report.rules == {"cfi-wrong-between-calls"}
    assert "sframe-wrong" in {excuse["rule"] for excuse in report.file["excused"]}
    for options in (["--select=sframe-wrong"], ["--select=sframe-*,cfi-*", "--note=cfi-*"]):
        report = lint(*options, tmp_path / "f.o")
        assert (report.status, report.get_symbols("sframe-wrong")) == (1, ["f"])
