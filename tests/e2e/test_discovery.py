"""Code without a symbol or FDE is discovered and checked; data and startup helpers are not."""

import json

import pytest
from harness import get_symbol_range, lint, require_tools, run_shell

RULES = "--select=fde-missing*,fde-partial"
FRAME = "push %rbx; call *%rdi; pop %rbx; ret"
PROGRAM = """#include <stdio.h>
__attribute__((noinline)) static int f(int x) { return printf("%d", x) + 1; }
int main(int c, char **v) { return f(c) * 2; }
"""


def assemble_library(directory, assembly, flags=""):
    (directory / "k.s").write_text(f'.text\n{assembly}\n.section .note.GNU-stack,"",@progbits\n')
    run_shell(f"gcc -shared {flags} k.s -o out", directory)
    return directory / "out"


def make_function(name, body):
    return f".globl {name}; .type {name},@function; {name}: {body}; .size {name},.-{name}\n"


def make_function_with_cfi(body):
    return make_function("api", f".cfi_startproc; {body}; .cfi_endproc")


def get_errors(report):
    return [(finding["rule"], finding["symbol"]) for finding in report.errors]


@pytest.mark.parametrize("reference", [
    make_function_with_cfi("jmp kern"),
    make_function_with_cfi("call kern; ret"),
    make_function_with_cfi("lea kern(%rip),%rax; ret"),
    ".data; .quad kern; .text",
    '.section .init_array,"aw"; .quad kern; .text',
])
def test_stripped_code_is_discovered_through_references(tmp_path, reference):
    path = assemble_library(tmp_path, f"{reference}\n.p2align 4; kern: {FRAME}")
    start = get_symbol_range(path, "kern").start
    run_shell("strip out", tmp_path)
    report = lint(RULES, path)
    assert [(f["rule"], int(f["address"], 16)) for f in report.findings] == [("fde-missing", start)]
    explained = report.file["coverage"]["explained"]
    assert explained["covered"] == explained["total"]


def test_unreferenced_bytes_are_unexplained(tmp_path):
    report = lint(RULES, assemble_library(tmp_path, make_function_with_cfi("ret") + FRAME, "-s"))
    explained = report.file["coverage"]["explained"]
    assert (report.findings, explained["total"] - explained["covered"]) == ([], 5)


def test_table_in_text_is_not_code(tmp_path):
    table = "table: .byte 0x53, 0x55, 0xc3, 0x06, 0x71, 0x37"  # push; push; ret
    path = assemble_library(tmp_path, make_function_with_cfi("lea table(%rip),%rax; ret") + table)
    assert lint(RULES, path).findings == []


@pytest.mark.parametrize("flags", ["", "-g", "-c"])
def test_a_label_without_a_type_is_a_function(tmp_path, flags):
    path = assemble_library(tmp_path, f".globl kern; kern: {FRAME}", flags)
    assert get_errors(lint(RULES, path)) == [("fde-missing", "kern")]


def test_code_without_a_frame_is_a_warning(tmp_path):
    assert lint(RULES, assemble_library(tmp_path, make_function("leaf", "ret"))).rules == {"fde-missing-nodebug"}


@pytest.mark.parametrize("name", ["__wrap_main", "frame_dummy", "call_weak_fn"])
def test_name_alone_does_not_identify_a_stub(tmp_path, name):
    assert get_errors(lint(RULES, assemble_library(tmp_path, make_function(name, FRAME)))) == [("fde-missing", name)]


@pytest.mark.parametrize("tail, rule", [(FRAME, "fde-missing-part"), ("ret", "fde-partial"),
                                        (f"syscall; {FRAME}", "fde-missing-part")])
def test_code_that_falls_through_past_its_symbol_and_fde(tmp_path, tail, rule):
    assert lint(RULES, assemble_library(tmp_path, make_function_with_cfi("xor %eax,%eax") + tail)).rules == {rule}


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "i686", "powerpc64le", "s390x"])
def test_startup_helpers_of_a_stripped_program_are_excused(tmp_path, target):
    compiler = f"{target}-linux-gnu-gcc"
    require_tools(compiler)
    (tmp_path / "a.c").write_text(PROGRAM)
    run_shell(f"{compiler} -O2 -s a.c -o good", tmp_path)
    run_shell(f"{compiler} -O2 -s -fno-asynchronous-unwind-tables -fno-unwind-tables a.c -o bad", tmp_path)
    good, bad = lint(RULES, tmp_path / "good"), lint(RULES, tmp_path / "bad")
    assert good.findings == []
    assert "fde-missing" in {excuse["rule"] for excuse in good.file["excused"]}
    assert [finding["rule"] for finding in bad.errors] == ["fde-missing"] * 2


def test_debug_frame_does_not_count_as_runtime_unwind(tmp_path):
    (tmp_path / "a.c").write_text(PROGRAM)
    run_shell("gcc -g a.c -o good; gcc -g -fno-asynchronous-unwind-tables a.c -o bad", tmp_path)
    assert lint(tmp_path / "good").file["coverage"]["runtime_unwind"] == {"covered": 2, "total": 2}
    assert lint(tmp_path / "bad").file["coverage"]["runtime_unwind"] == {"covered": 0, "total": 2}


@pytest.mark.parametrize("old_rule, body", [("fde-missing-nodebug", FRAME),
                                            ("fde-partial", f".cfi_startproc; nop; .cfi_endproc; {FRAME}")])
def test_format_1_baseline_matches_a_finding_that_became_an_error(tmp_path, old_rule, body):
    path = assemble_library(tmp_path, make_function("kern", body))
    entry = {"file": "out", "rule": old_rule, "name": "kern", "count": 1}
    (tmp_path / "known.json").write_text(json.dumps({"version": 1, "findings": [entry]}))
    assert lint(RULES, path).status == 1
    assert lint(RULES, "--baseline", tmp_path / "known.json", path).status == 0


CALLER = "push %rbx; call ext@PLT; pop %rbx; ret"


@pytest.mark.parametrize("assembly", [
    make_function_with_cfi("jmp 1f") + f"int3; 1: jmp 2f; int3; 2: {CALLER}",
    make_function_with_cfi("lea 2f(%rip),%rax; movslq (%rax,%rdi,4),%rdx; add %rdx,%rax; jmp *%rax")
    + f"1: {CALLER}; .section .rodata; 2: .long 1b-2b",
    make_function_with_cfi("push %rbx; .cfi_def_cfa_offset 16; call ext@PLT") + "call ext@PLT; pop %rbx; ret",
    make_function_with_cfi("jmp kern@PLT") + make_function("kern", CALLER).replace("@function", "@object"),
], ids=["chain-of-jumps", "switch", "after-a-call", "typed-as-data"])
def test_indirectly_reached_code(tmp_path, assembly):
    assert len(lint(RULES, assemble_library(tmp_path, assembly, "-s")).errors) == 1


@pytest.mark.parametrize("assembly", [
    make_function_with_cfi("mov $60,%eax; syscall") + '.asciz "SPQR"',
    make_function_with_cfi("push %rax; .cfi_def_cfa_offset 16; call die@PLT") + '.asciz "Unexpected state"',
    make_function_with_cfi("push %rax; .cfi_def_cfa_offset 16; call die@PLT") + "jmp ext@PLT",
    make_function_with_cfi("jmp *%rax") + "jmp ext@PLT",
    make_function_with_cfi("ret") + make_function("table", ".byte 0x53, 0x5b, 0xc3").replace("@function", "@object"),
], ids=["after-exit", "after-a-call", "jump-after-a-call", "jump-after-a-switch", "typed-as-data"])
def test_data_after_a_function_is_not_code(tmp_path, assembly):
    assert lint(RULES, assemble_library(tmp_path, assembly, "-s")).findings == []


@pytest.mark.parametrize("instructions, error_count", [
    (".word 0x97fffffe, 0x17ffffff", 0),  # bl; b
    ("stp x29, x30, [sp, -16]!; bl ext; brk 0", 1),
])
def test_call_alone_is_not_an_aarch64_function(tmp_path, instructions, error_count):
    require_tools("aarch64-linux-gnu-gcc")
    (tmp_path / "k.s").write_text(make_function_with_cfi("adr x0, 1f; ret") + f"1: {instructions}\n")
    run_shell("aarch64-linux-gnu-gcc -shared -nostdlib -s k.s -o out", tmp_path)
    assert len(lint(RULES, tmp_path / "out").errors) == error_count


def test_split_stack_runtime_is_recognized_without_symbols(tmp_path):
    (tmp_path / "a.c").write_text(PROGRAM)
    run_shell("""gcc -O2 -s -fsplit-stack a.c -o good
                 gcc -O2 -s -fsplit-stack -fno-asynchronous-unwind-tables a.c -o bad""", tmp_path)
    assert lint("--ignore=debug-info-missing", tmp_path / "good").errors == []
    assert lint(RULES, tmp_path / "bad").errors != []


@pytest.mark.parametrize("body, error_count", [("sub $8,%rsp; add $8,%rsp; ret", 0), (FRAME, 1)],
                         ids=["crt-copy", "custom"])
def test_fini_function_outside_its_section(tmp_path, body, error_count):
    path = assemble_library(tmp_path, f".globl last; .hidden last; last: {body}", "-s -Wl,-fini,last")
    assert len(lint(RULES, path).errors) == error_count
