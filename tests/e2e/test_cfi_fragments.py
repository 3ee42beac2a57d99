"""Functions split into basic block sections, and FDEs that start after their function's entry."""

import re

import pytest
from harness import lint, require_tools, run_shell
from machine_code import CFI_RULES

RULES = f"{CFI_RULES},cfi-undecided,fde-partial"
BRANCHES = """
    int g(int);
    int loop(int n) { int sum = 0; while (g(n--)) if (g(sum)) sum += g(n); else if (g(1)) sum--; return sum; }
    int cases(int n) {
        switch (g(n)) { case 0: n += g(5); break; case 1: n *= g(n); break; case 2: n -= g(7); break;
                        case 3: n ^= g(9); break; case 4: n = g(2) / n; }
        return g(n) + n;
    }"""


def link_and_lint(directory, compiler, assembly):
    (directory / "f.s").write_text(assembly)
    run_shell(f"{compiler} -shared -nostdlib -Wl,--eh-frame-hdr f.s -o out", directory)
    return lint(RULES, directory / "out")


def compile_with_block_sections(directory, level):
    require_tools("clang-22")
    (directory / "f.c").write_text(BRANCHES)
    return run_shell(f"clang-22 {level} -fPIC -fbasic-block-sections=all -S f.c -o -", directory)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_sections_of_basic_blocks_are_verified(tmp_path, level):
    assembly = compile_with_block_sections(tmp_path, level)
    report = link_and_lint(tmp_path, "clang-22", assembly)
    assert report.findings == []
    assert report.file["coverage"]["cfi_verified"]["covered"] >= assembly.count(".cfi_startproc") > 10


def test_a_wrong_row_in_any_section_is_found(tmp_path):
    assembly = compile_with_block_sections(tmp_path, "-O2")
    rows = list(re.finditer(r"^(\w+\.__part\.\d+):.*\n(?:.*\n){,2}?\s*\.cfi_def_cfa %rsp, (\d+)", assembly, re.M))
    assert len(rows) > 10
    for row in rows:
        report = link_and_lint(tmp_path, "clang-22",
                               f"{assembly[:row.start(2)]}{int(row[2]) + 8}{assembly[row.end(2):]}")
        assert row[1] in {f["symbol"] for f in report.findings if f["rule"].startswith("cfi-wrong")}


@pytest.mark.parametrize("prefix, rules, verified_count", [
    ("endbr64", {"fde-partial"}, 1),
    ("push %rax", {"fde-partial", "cfi-wrong-at-call"}, 0),
    (".fill 20, 1, 0xfc", {"fde-partial", "cfi-undecided"}, 0),
])
def test_an_fde_that_starts_late(tmp_path, prefix, rules, verified_count):
    report = link_and_lint(tmp_path, "gcc", f"""
        .type f,@function
        f: {prefix}
        .cfi_startproc
        push %rax; .cfi_adjust_cfa_offset 8; call *%rdi; pop %rax; .cfi_adjust_cfa_offset -8; ret
        .cfi_endproc
        .size f,.-f
        """)
    assert report.rules == rules
    assert report.file["coverage"]["cfi_verified"]["covered"] == verified_count
