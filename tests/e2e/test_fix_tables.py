"""Which unwind entries --fix carries over, replaces, adds or lists as unfixed, and what it encodes."""

import re

import pytest

from harness import get_symbol_range, lint, require_tools, run_shell

OPTIONS = ["--no-config", "--ignore=debug-info-missing"]
WRONG_FRAME = """.cfi_startproc; {directives}
    push %rbx; sub $16, %rsp; .cfi_adjust_cfa_offset 16; .cfi_offset rbx, -16
    {call}; add $16, %rsp; .cfi_adjust_cfa_offset -16; pop %rbx; .cfi_restore rbx; ret; .cfi_endproc"""
CORRECT_FRAME = """.cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16
    call *%rdi; pop %rbx; .cfi_adjust_cfa_offset -8; .cfi_restore rbx; ret; .cfi_endproc"""
MISSING_FRAME = "push %rbx; call *%rdi; pop %rbx; ret"


def make_wrong_frame(directives="", call="call *%rdi"):
    return WRONG_FRAME.format(directives=directives, call=call)


def build_library(directory, functions, flags="", compiler="gcc", preamble=""):
    require_tools(compiler)
    source = "".join(f".text; .globl {name}; .type {name}, %function\n{name}: {body}\n.size {name}, . - {name}\n"
                     for name, body in functions.items())
    (directory / "code.s").write_text(f'{preamble}\n{source}.section .note.GNU-stack, "", %progbits\n')
    run_shell(f"{compiler} -shared -nostdlib -Wl,--build-id {flags} code.s -o library.so", directory)
    return directory / "library.so"


def fix_file(path):
    """Fix `path` in place, check that a second run changes nothing, and return the reason by unfixed symbol."""
    report = lint(*OPTIONS, "--fix", path)
    assert report.status != 2, report.stderr
    contents = path.read_bytes()
    assert lint(*OPTIONS, "--fix", path).status == report.status
    assert path.read_bytes() == contents
    return {each["symbol"]: each["reason"] for each in report.file["fixed"]["unfixed"]}


def get_rules(path):
    return {finding["rule"] for finding in lint(*OPTIONS, path).file["findings"]}


def read_fde(path, symbol, option="-wf"):
    """Return readelf's text for the FDE that starts at `symbol`, or None."""
    pattern = rf" FDE cie=\w+ pc=0*{get_symbol_range(path, symbol).start:x}\.\."
    return next((text for text in run_shell(f"readelf {option} '{path}'", ".").split("\n\n")
                 if re.search(pattern, text)), None)


def read_cfa_rules(path, symbol):
    return [line.split()[1] for line in read_fde(path, symbol, "-wF").strip().splitlines()[2:]]


def test_correct_entries_are_carried_over_and_the_others_are_derived(tmp_path):
    path = build_library(tmp_path, {"correct": CORRECT_FRAME, "wrong": make_wrong_frame(), "missing": MISSING_FRAME})
    original_rows = read_fde(path, "correct", "-wF").splitlines()[1:]
    assert fix_file(path) == {}
    assert read_fde(path, "correct", "-wF").splitlines()[1:] == original_rows
    assert read_cfa_rules(path, "wrong") == ["rsp+8", "rsp+16", "rsp+32", "rsp+16", "rsp+8"]
    assert read_cfa_rules(path, "missing") == ["rsp+8", "rsp+16", "rsp+8"]
    assert get_rules(path) == set()


def test_a_realigned_frame_gets_a_cfa_expression(tmp_path):
    body = "mov %rsp, %rax; sub $72, %rsp; and $-32, %rsp; mov %rax, 8(%rsp); call *%rdi; mov 8(%rsp), %rsp; ret"
    path = build_library(tmp_path, {"realigned": body})
    assert fix_file(path) == {}
    assert read_cfa_rules(path, "realigned") == ["rsp+8", "rsp+80", "rax+8", "exp", "rsp+8"]
    assert get_rules(path) == set()


def test_a_replaced_entry_keeps_the_signal_flag_and_the_argument_size(tmp_path):
    path = build_library(tmp_path, {"wrong": make_wrong_frame(".cfi_signal_frame", ".cfi_escape 0x2e, 16; call *%rdi")})
    assert fix_file(path) == {}
    assert "DW_CFA_GNU_args_size: 16" in read_fde(path, "wrong")
    assert "rsp+32" in read_cfa_rules(path, "wrong")
    assert '"zRS"' in run_shell(f"readelf -wf {path}", tmp_path)


def test_a_replaced_entry_keeps_its_lsda_and_personality(tmp_path):
    require_tools("g++")
    (tmp_path / "main.cc").write_text("""#include <cstdio>
        [[gnu::noipa]] void throw_value() { throw 7; }
        int main() { try { throw_value(); } catch (int value) { std::printf("%d", value); } }""")
    run_shell("g++ -O1 -fno-omit-frame-pointer -S main.cc", tmp_path)
    source = (tmp_path / "main.s").read_text()
    (tmp_path / "main.s").write_text(source.replace(".cfi_def_cfa_offset 16", ".cfi_def_cfa_offset 48"))
    run_shell("g++ main.s -o program", tmp_path)
    assert run_shell("ulimit -c 0; ./program || true", tmp_path) != "7"
    assert fix_file(tmp_path / "program") == {}
    assert run_shell("./program", tmp_path) == "7"


@pytest.mark.parametrize("body, expected_reason", [
    ("test %edi, %edi; jz 1f; push %rbx; 1: call *%rsi; ret", "different stack depths"),
    ("push %rbx; call *%rdi; ret", "contradicts"),
    ("mov %rdi, %rsp; pop %rbx; ret", "no location"),
    ("mov $15, %eax; syscall", "signal trampoline"),
    ("mov $56, %eax; syscall; test %eax, %eax; jz 1f; ret; 1: call *%rdx; hlt", "clone"),
])
def test_an_unproved_frame_is_listed_and_gets_no_entry(tmp_path, body, expected_reason):
    path = build_library(tmp_path, {"unproved": body, "missing": MISSING_FRAME})
    unfixed = fix_file(path)
    assert list(unfixed) == ["unproved"] and expected_reason in unfixed["unproved"]
    assert read_fde(path, "unproved") is None and read_fde(path, "missing")


@pytest.mark.parametrize("directive, expected_rules", [("", {"cfi-wrong-save"}), (".cfi_undefined rbp;", set())])
def test_a_discarded_frame_pointer_is_excused_only_if_it_is_undefined(tmp_path, directive, expected_rules):
    body = f""".cfi_startproc; push %rax; .cfi_adjust_cfa_offset 8; mov %rsi, %rbp; {directive}
        call *%rdi; pop %rax; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc"""
    assert get_rules(build_library(tmp_path, {"helper": body})) - {"cfi-undecided"} == expected_rules


def test_the_signing_state_and_key_are_derived(tmp_path):
    body = "pacibsp; stp x29, x30, [sp, -16]!; blr x0; ldp x29, x30, [sp], 16; autibsp; ret"
    path = build_library(tmp_path, {"signed_return": body}, compiler="aarch64-linux-gnu-gcc")
    assert fix_file(path) == {}
    assert read_fde(path, "signed_return").count("negate_ra_state") == 2
    assert '"zRB"' in run_shell(f"readelf -wf {path}", tmp_path)
    assert get_rules(path) == set()


def test_a_wrong_debug_frame_entry_is_replaced(tmp_path):
    path = build_library(tmp_path, {"wrong": make_wrong_frame()}, "-g",
                         preamble=".cfi_sections .eh_frame, .debug_frame")
    assert fix_file(path) == {}
    assert run_shell(f"readelf -wF {path}", tmp_path).count("rsp+32") == 2
    assert get_rules(path) == set()


def test_aranges_are_sorted(tmp_path):
    (tmp_path / "main.c").write_text("int helper(int value) { return value + 1; }\nint main(void) { return 0; }\n")
    run_shell("gcc -g -O2 main.c -o program", tmp_path)
    assert "aranges-unsorted" in get_rules(tmp_path / "program")
    assert fix_file(tmp_path / "program") == {}
    assert not [rule for rule in get_rules(tmp_path / "program") if rule.startswith("aranges")]


@pytest.mark.parametrize("body, is_fixed", [
    (CORRECT_FRAME.replace("offset 8", "offset 24").replace("offset -8", "offset -24"), True),
    (make_wrong_frame(), False),  # it lacks two rows
])
def test_sframe_rows_are_replaced_if_they_fit(tmp_path, body, is_fixed):
    path = build_library(tmp_path, {"wrong": body, "correct": CORRECT_FRAME}, "-Wa,--gsframe")
    assert "sframe-wrong" in get_rules(path)
    assert list(fix_file(path)) == ([] if is_fixed else ["wrong"])
    assert get_rules(path) == (set() if is_fixed else {"sframe-wrong"})


def fix_stripped_library(directory, code, entries):
    """Fix nameless `code`, whose `entries` a leaf function takes the address of.

    Return the CFA rule, or None, by label, and the reasons by unfixed address.
    """
    leaf = "".join(f"lea {entry}(%rip), %rax; " for entry in entries)
    path = build_library(directory, {"initialize": f".cfi_startproc; {leaf} ret; .cfi_endproc"},
                         "-Wl,-z,now", preamble=f".text; .p2align 4\n{code}\n.p2align 4")
    labels = {name: int(address, 16) for address, name in re.findall(r"(\w+) t (\w+)", run_shell(f"nm {path}", "."))}
    run_shell(f"strip {path}", ".")
    report = lint(*OPTIONS, "--fix", path)
    assert report.status != 2, report.stderr
    rules = dict.fromkeys(labels)
    table = run_shell(f"readelf -wF {path}", ".") + "\n"
    for start, end, rows in re.findall(r"pc=(\w+)\.\.(\w+)\n((?:.+\n?)*)", table):
        for address, rule in [(start, "rsp+8"), *re.findall(r"^([0-9a-f]+) (\S+)", rows, re.M)]:
            rules |= {name: rule for name in labels if int(address, 16) <= labels[name] < int(end, 16)}
    return rules, [each["reason"] for each in report.file["fixed"]["unfixed"]]


def test_a_nameless_entry_that_falls_through_is_fixed(tmp_path):
    code = "first: sub $-128, %rdx; .p2align 4; second: push %rbx; framed: pop %rbx; ret"
    assert fix_stripped_library(tmp_path, code, ["first", "second"]) == (
        {"first": "rsp+8", "second": "rsp+8", "framed": "rsp+16"}, [])


def test_a_label_gets_the_frame_of_the_indirect_jump_that_its_return_confirms(tmp_path):
    code = """small: lea small_end(%rip), %r8; jmp small_body; .p2align 4
        large: lea large_end(%rip), %r8; jmp large_body; .p2align 4
        small_body: sub $24, %rsp; xchg %r8, %r9; jmp *%r9; .p2align 4
        large_body: sub $120, %rsp; xchg %r8, %r9; jmp *%r9
        small_end: add $24, %rsp; ret
        large_end: add $120, %rsp; ret"""
    rules, reasons = fix_stripped_library(tmp_path, code, ["small", "large"])
    assert (rules["small"], rules["small_end"], rules["large_end"], reasons) == ("rsp+8", "rsp+32", "rsp+128", [])


def test_a_label_that_fits_no_indirect_jump_stays_unfixed(tmp_path):
    code = """entry: lea label(%rip), %r8; sub $24, %rsp; xchg %r8, %r9; jmp *%r9
        label: add $56, %rsp; ret; .p2align 4; other: ret"""
    rules, reasons = fix_stripped_library(tmp_path, code, ["entry", "other"])
    assert (rules["label"], rules["other"]) == (None, "rsp+8") and reasons


@pytest.mark.parametrize("second_size, expected_rule", [(24, "rsp+32"), (120, None)])
def test_shared_code_is_fixed_only_if_it_has_one_stack_depth(tmp_path, second_size, expected_rule):
    code = f"""first: sub $24, %rsp; test %edi, %edi; jz shared; add $24, %rsp; ret
        shared: inc %eax; jmp *%rsi; .p2align 4
        second: sub ${second_size}, %rsp; test %edi, %edi; jz shared; add ${second_size}, %rsp; ret; .p2align 4
        other: ret"""
    assert fix_stripped_library(tmp_path, code, ["first", "second", "other"])[0]["shared"] == expected_rule


def test_a_nameless_function_ends_at_a_noreturn_call(tmp_path):
    code = """failing: sub $24, %rsp; last_call: call abort@PLT
        following: push %rbx; framed: pop %rbx; jmp other; .p2align 4; other: ret"""
    rules, _ = fix_stripped_library(tmp_path, code, ["failing", "following", "other"])
    assert (rules["last_call"], rules["following"], rules["framed"]) == ("rsp+32", "rsp+8", "rsp+16")


def test_the_proved_part_of_a_nameless_function_is_fixed(tmp_path):
    code = """entry: sub $24, %rsp; framed: test %edi, %edi; jz varying; add $24, %rsp; ret
        varying: push %rax; dec %edi; jnz varying; add %rsi, %rsp; ret"""
    rules, reasons = fix_stripped_library(tmp_path, code, ["entry"])
    assert (rules["framed"], rules["varying"]) == ("rsp+32", None) and reasons


@pytest.mark.parametrize("filler, is_listed", [(MISSING_FRAME, True), (".fill 5, 1, 0x90", False)])
def test_unreferenced_executable_bytes_are_listed_unless_they_are_padding(tmp_path, filler, is_listed):
    path = build_library(tmp_path, {"missing": MISSING_FRAME}, preamble=f".text; {filler}")
    assert ["code or data" in reason for reason in fix_file(path).values()] == [True] * is_listed
