"""Inserting the directives from a finding's details at the given lines removes all findings."""

import re

import pytest
from harness import lint, require_tools, run_dwlint, run_shell

RULES = "--select=cfi-*,fde-missing*,frame-*"
FIX_PATTERN = re.compile(r"fix: `(.*)` (before|after) .*f\.s:(\d+)")
ASSEMBLERS = {"x86_64": ["gcc", "clang-22"],
              "aarch64": ["aarch64-linux-gnu-gcc -march=armv8.3-a", "clang-22 --target=aarch64-linux-gnu"],
              "riscv64": ["riscv64-linux-gnu-gcc", "clang-22 --target=riscv64-linux-gnu"],
              "i386": ["i686-linux-gnu-gcc", "clang-22 --target=i686-linux-gnu"],
              "arm": ["arm-linux-gnueabihf-gcc -Wa,-mfpu=vfpv3", "clang-22 --target=armv7a-linux-gnueabihf"],
              "ppc64": ["powerpc64le-linux-gnu-gcc", "clang-22 --target=powerpc64le-linux-gnu"],
              "s390x": ["s390x-linux-gnu-gcc", "clang-22 --target=s390x-linux-gnu"]}

# Functions with correct CFI. Statements are separated by `|`.
FUNCTIONS = {
    ("x86_64", "relative"): """push %rbx | .cfi_adjust_cfa_offset 8 | .cfi_offset rbx, -16 | sub $16, %rsp
        | .cfi_adjust_cfa_offset 16 | mov %rdi, %rbx | call *%rsi | add $16, %rsp | .cfi_adjust_cfa_offset -16
        | pop %rbx | .cfi_adjust_cfa_offset -8 | .cfi_restore rbx | ret""",
    ("x86_64", "two exits"): """push %r12 | .cfi_def_cfa_offset 16 | .cfi_offset r12, -16 | mov %rdi, %r12
        | test %edi, %edi | jz 1f | pop %r12 | .cfi_def_cfa_offset 8 | ret
        | 1: | .cfi_def_cfa_offset 16 | call *%rsi | pop %r12 | .cfi_def_cfa_offset 8 | ret""",
    ("x86_64", "realigned"): """push %rbp | .cfi_def_cfa_offset 16 | .cfi_offset rbp, -16 | mov %rsp, %rbp
        | .cfi_def_cfa_register rbp | and $-32, %rsp | call *%rsi | leave | .cfi_def_cfa rsp, 8 | ret""",
    ("x86_64", "popped return address"): """pop %rdi | .cfi_def_cfa_offset 0 | .cfi_register 16, rdi | push %rax
        | .cfi_def_cfa_offset 8 | pop %rax | .cfi_def_cfa_offset 0 | push %rdi | .cfi_def_cfa_offset 8
        | .cfi_offset 16, -8 | xor %edi, %edi | ret""",
    ("aarch64", "frame"): """stp x29, x30, [sp, #-32]! | .cfi_def_cfa_offset 32 | .cfi_offset x29, -32
        | .cfi_offset x30, -24 | mov x29, sp | .cfi_def_cfa_register x29 | str d8, [sp, #16] | .cfi_offset d8, -16
        | fmov d8, x1 | sub sp, sp, x2 | blr x0 | mov sp, x29 | ldr d8, [sp, #16] | ldp x29, x30, [sp], #32
        | .cfi_def_cfa sp, 0 | ret""",
    ("aarch64", "signed"): """.cfi_b_key_frame | hint #27 | .cfi_negate_ra_state | str x30, [sp, #-16]!
        | .cfi_adjust_cfa_offset 16 | .cfi_offset x30, -16 | blr x0 | ldr x30, [sp], #16
        | .cfi_adjust_cfa_offset -16 | .cfi_restore x30 | hint #31 | .cfi_negate_ra_state | ret""",
    ("riscv64", "frame"): """addi sp, sp, -16 | .cfi_def_cfa_offset 16 | sd ra, 8(sp) | .cfi_offset ra, -8
        | jalr a0 | ld ra, 8(sp) | addi sp, sp, 16 | .cfi_def_cfa_offset 0 | ret""",
    ("i386", "frame"): """push %ebp | .cfi_def_cfa_offset 8 | .cfi_offset ebp, -8 | mov %esp, %ebp
        | .cfi_def_cfa_register ebp | push %esi | .cfi_offset esi, -12 | mov %eax, %esi | and $-16, %esp | call *%eax
        | mov -4(%ebp), %esi | leave | .cfi_def_cfa esp, 4 | ret""",
    ("arm", "frame"): """push {r4, lr} | .cfi_def_cfa_offset 8 | .cfi_offset r4, -8 | .cfi_offset lr, -4 | vpush {d8}
        | .cfi_def_cfa_offset 16 | .cfi_offset d8, -16 | mov r4, r0 | vmov.f64 d8, d0 | blx r0 | vpop {d8}
        | .cfi_def_cfa_offset 8 | pop {r4, pc}""",
    ("ppc64", "frame"): """mflr 0 | std 0, 16(1) | .cfi_offset lr, 16 | std 31, -8(1) | .cfi_offset 31, -8
        | stfd 31, -16(1) | .cfi_offset 63, -16 | stdu 1, -48(1) | .cfi_def_cfa_offset 48 | mr 31, 3 | fmr 31, 1
        | bctrl | addi 1, 1, 48 | .cfi_def_cfa_offset 0 | ld 0, 16(1) | ld 31, -8(1) | lfd 31, -16(1) | mtlr 0 | blr""",
    ("s390x", "frame"): """stmg %r14, %r15, 112(%r15) | .cfi_offset 14, -48 | .cfi_offset 15, -40 | aghi %r15, -160
        | .cfi_def_cfa_offset 320 | basr %r14, %r2 | lmg %r14, %r15, 272(%r15) | .cfi_def_cfa_offset 160 | br %r14""",
}


def make_source(body, has_fde=True):
    start, end = ([".cfi_startproc"], [".cfi_endproc"]) if has_fde else ([], [])
    return [".globl f", ".type f, %function", "f:", *start, *body, *end, ".size f, . - f",
            '.section .note.GNU-stack, "", %progbits']


def generate_faulty_sources(text):
    """Yield variants without an FDE, without rows, without each directive, and with each offset wrong."""
    body = [line.strip() for line in text.split("|")]
    instructions = [line for line in body if not line.startswith(".cfi")]
    yield make_source(instructions, has_fde=False)
    yield make_source(instructions)
    for i, line in enumerate(body):
        if line.startswith(".cfi"):
            yield make_source(body[:i] + body[i + 1:])
        if number := re.fullmatch(r"(\.cfi.* )(-?\d+)", line):
            yield make_source(body[:i] + [f"{number[1]}{int(number[2]) * 2 or 8}"] + body[i + 1:])


def assemble_and_lint(directory, assembler, lines, options="-g"):
    require_tools(assembler.split()[0])
    (directory / "f.s").write_text("\n".join(lines) + "\n")
    run_shell(f"{assembler} {options} -c f.s", directory)
    return lint(RULES, directory / "f.o")


def get_details(report):
    return [line for finding in report.findings for line in finding["details"]]


def apply_fixes(fixes, lines):
    lines = list(lines)
    for fix in reversed(fixes):
        directives, position, number = FIX_PATTERN.fullmatch(fix).groups()
        lines.insert(int(number) - (position == "before"), directives)
    return lines


@pytest.mark.parametrize("architecture, name", FUNCTIONS)
@pytest.mark.parametrize("assembler_index", [0, 1], ids=["gas", "llvm"])
def test_suggested_fix_corrects_the_source(tmp_path, architecture, name, assembler_index):
    assembler, fixed_count = ASSEMBLERS[architecture][assembler_index], 0
    sources = list(generate_faulty_sources(FUNCTIONS[architecture, name]))
    if architecture == "arm":
        del sources[0]  # it unwinds by .ARM.exidx, so an FDE is not the fix for a missing entry
    for lines in sources[:2] if assembler_index else sources:
        report = assemble_and_lint(tmp_path, assembler, lines)
        if all(finding["severity"] == "note" for finding in report.findings):
            continue  # the directive was not needed
        fixed = apply_fixes(get_details(report), lines)
        after = assemble_and_lint(tmp_path, assembler, fixed)
        assert after.findings == [], "\n".join(fixed + get_details(report))
        assert after.file["coverage"]["cfi_verified"] == {"covered": 1, "total": 1}
        fixed_count += 1
    assert fixed_count >= (2 if assembler_index else len(sources) // 2)


def test_fix_location_is_an_address_without_line_info(tmp_path):
    report = assemble_and_lint(tmp_path, "gcc", make_source(["push %rax", "call *%rsi", "pop %rax", "ret"]), options="")
    assert get_details(report) == ["fix: `.cfi_adjust_cfa_offset 8` after the instruction at 0x0",
                                   "fix: `.cfi_adjust_cfa_offset -8` after the instruction at 0x3"]


@pytest.mark.parametrize("body", [
    "mov %rdi, %rsp | call *%rsi | ud2",
    "test %edi, %edi | jz 1f | push %rax | 1: call *%rsi | ud2",
    "push %rax | call *%rsi | ret",
])
@pytest.mark.parametrize("has_fde", [True, False])
def test_no_fix_is_suggested_if_the_cfa_cannot_be_derived(tmp_path, body, has_fde):
    report = assemble_and_lint(tmp_path, "gcc", make_source(body.split("|"), has_fde))
    assert report.findings and get_details(report) == []


def test_compiled_code_needs_an_option_instead(tmp_path):
    require_tools("gcc")
    run_shell("""echo 'int g(void); int f(void) { return g() + 1; }' > f.c
          gcc -g -fno-asynchronous-unwind-tables -c f.c; objcopy -R .debug_frame f.o""", tmp_path)
    report = lint(RULES, tmp_path / "f.o")
    assert report.findings and get_details(report) == []


def test_text_report_truncates_a_long_fix(tmp_path):
    report = assemble_and_lint(tmp_path, "gcc",
                               make_source(["push %rax"] * 5 + ["call *%rsi"] + ["pop %rax"] * 5 + ["ret"]))
    text = run_dwlint(RULES, "f.o", cwd=tmp_path).stdout
    assert len(get_details(report)) == 10 and text.count("fix: `") == 8 and "2 more" in text
    assert "    fix: `.cfi_adjust_cfa_offset 8` after f.s:5\n" in text
