"""Frame pointers, signal trampolines and stack switches."""

import pytest
from harness import lint, require_tools, run_dwlint, run_shell

ARM64 = "aarch64-linux-gnu-gcc"
KEEP_FP = "-g -O2 -fno-omit-frame-pointer"
OMIT_FP = "-g -O2 -fomit-frame-pointer"
PROGRAM = """
void victim(void);
volatile int sink;
__attribute__((noinline)) void inner(void) { victim(); sink++; }
__attribute__((noinline)) void outer(void) { inner(); sink++; }
int main(void) { outer(); return sink; }
"""
CLOBBER_RBP = "push %rbp; mov %rdi, %rbp; pop %rbp; ret"


def build_program(directory, body, flags=KEEP_FP, compiler="gcc", program=PROGRAM, preamble=""):
    require_tools(compiler)
    (directory / "main.c").write_text(program)
    (directory / "v.s").write_text(f"{preamble}\n.globl victim; .type victim,%function\nvictim: {body}\n"
                                   '.size victim,.-victim\n.section .note.GNU-stack,"",%progbits\n')
    run_shell(f"{compiler} {flags} main.c v.s -o out", directory)
    return directory / "out"


def lint_and_get_symbols(path, rule):
    return [finding["symbol"] for finding in lint(path).get_findings(rule)]


@pytest.mark.parametrize("compiler, flags, covered", [
    ("gcc", KEEP_FP, 3), ("gcc", OMIT_FP, 0), ("gcc", f"{KEEP_FP} -pg -mfentry", 3), ("clang-19", KEEP_FP, 3),
    ("gcc", "-O2 -fno-omit-frame-pointer -fno-asynchronous-unwind-tables", 3),
    (ARM64, f"{KEEP_FP} -mbranch-protection=standard", 3), (ARM64, OMIT_FP, 0),
])
def test_metric_counts_non_leaf_functions(tmp_path, compiler, flags, covered):
    report = lint(build_program(tmp_path, "ret", flags, compiler))
    metric = report.file["coverage"]["frame_pointer"]
    assert metric["covered"] == covered
    assert metric["total"] == 3 or "-pg" in flags  # -pg links in an extra function
    assert "fp-clobbered" not in report.rules


@pytest.mark.parametrize("compiler", ["arm-linux-gnueabihf-gcc -marm", "riscv64-linux-gnu-gcc",
                                      "clang-19 --target=armv7-linux-gnueabihf -mthumb"])
@pytest.mark.parametrize("flags, covered", [(KEEP_FP, 3), (OMIT_FP, 0)])
def test_other_frame_record_layouts(tmp_path, compiler, flags, covered):
    require_tools(compiler.split()[0])
    (tmp_path / "main.c").write_text(PROGRAM)
    run_shell(f"{compiler} {flags} -c main.c -o out", tmp_path)
    report = lint(tmp_path / "out")
    assert report.file["coverage"]["frame_pointer"] == {"covered": covered, "total": 3}
    assert "fp-clobbered" not in report.rules


def test_only_fentry_may_be_called_before_the_frame_record(tmp_path):
    def make_function(name, first_callee):
        return f""".type {name},@function; {name}: .cfi_startproc; call {first_callee}
                   push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp; call plain
                   pop %rbp; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size {name}, .-{name}\n"""
    require_tools("gcc")
    leaves = ".irp f, __fentry__, plain; .type \\f,@function; \\f: ret; .size \\f, 1; .endr\n"
    (tmp_path / "a.s").write_text(make_function("a", "__fentry__") + make_function("b", "__fentry__") +
                                  make_function("c", "plain") +
                                  leaves + '.section .note.GNU-stack,""\n')
    run_shell("gcc -shared -nostdlib a.s -o out", tmp_path)
    assert lint(tmp_path / "out").file["coverage"]["frame_pointer"] == {"covered": 2, "total": 3}


def test_a_file_without_calls_has_nothing_to_count(tmp_path):
    run_shell("echo 'int f(void) { return 1; }' | gcc -O2 -c -xc - -o out", tmp_path)
    assert run_dwlint("--select=fp-clobbered", "--min-coverage=frame_pointer=100", tmp_path / "out").returncode == 0


def test_architecture_without_frame_records_is_not_measured(tmp_path):
    require_tools("clang-19")
    run_shell(
        "echo 'void g(void); int f(void) { g(); return 1; }' | clang-19 --target=s390x-linux-gnu -g -c -xc - -o out",
        tmp_path)
    assert run_dwlint("--min-coverage=frame_pointer=1", tmp_path / "out").returncode == 2


@pytest.mark.parametrize("compiler, body, is_clobbered", [
    ("gcc", CLOBBER_RBP, True),
    ("gcc", "push %rbp; lea -64(%rsp), %rbp; pop %rbp; ret", True),
    ("gcc", "push %rbp; mov %rsp, %rbp; add $8, %rsp; ret", True),
    ("gcc", "push %rbp; push %rbx; pop %rbp; pop %rbx; ret", True),
    ("gcc", "push %rbp; mov %rsp, %rbp; and $-32, %rsp; leave; ret", False),
    (ARM64, "stp x29, x30, [sp, -16]!; mov x29, x0; ldp x29, x30, [sp], 16; ret", True),
    (ARM64, "stp x29, x30, [sp, -16]!; mov x29, sp; ldp x29, x30, [sp], 16; ret", False),
])
def test_a_leaf_without_cfi(tmp_path, compiler, body, is_clobbered):
    assert lint_and_get_symbols(build_program(tmp_path, body, compiler=compiler),
                                "fp-clobbered") == ["victim"] * is_clobbered


@pytest.mark.parametrize("flags, expected",
                         [(OMIT_FP, []), (f"{OMIT_FP} -static", []), (f"{KEEP_FP} -static", ["victim"])])
def test_frame_pointer_policy_ignores_static_libc(tmp_path, flags, expected):
    assert lint_and_get_symbols(build_program(tmp_path, CLOBBER_RBP, flags), "fp-clobbered") == expected


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_go_keeps_frame_pointers(tmp_path, arch):
    require_tools("go")
    (tmp_path / "main.go").write_text("package main\n\nfunc main() { println(1) }\n")
    run_shell(f"GOCACHE=$PWD/cache GOFLAGS= GOPROXY=off GOARCH={arch} go build -o out main.go", tmp_path)
    report = lint(tmp_path / "out")
    metric = report.file["coverage"]["frame_pointer"]
    assert metric["covered"] > 0.97 * metric["total"]
    assert not report.rules & {"fp-clobbered", "cfi-signal-frame", "cfi-stack-switch"}


SIGNAL_FRAME = ".cfi_startproc; .cfi_signal_frame"
CFA_RULE = ".cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 6"  # the CFA is the word at rsp+160
PC_RULE = ".cfi_escape 0x10, 16, 3, 0x77, 0xa8, 1"  # rip is at rsp+168


@pytest.mark.parametrize("preamble, expected_text", [
    (f"{SIGNAL_FRAME}; {CFA_RULE}; {PC_RULE}; nop", None),
    (f"{SIGNAL_FRAME}; .cfi_def_cfa rsp, 40; .cfi_offset rsp, 120; .cfi_offset rip, 128; nop", None),
    (f"{SIGNAL_FRAME}; nop", "interrupted PC at rsp+168"),
    (f"{SIGNAL_FRAME}; {CFA_RULE}; nop", "interrupted PC at rsp+168"),
    (f"{SIGNAL_FRAME}; {PC_RULE}; nop", "interrupted rsp at rsp+160"),
    (f"{SIGNAL_FRAME}; {CFA_RULE}; {PC_RULE}; .cfi_escape 0x10, 6, 2, 0x77, 8; nop", "interrupted rbp at rsp+120"),
    (f".cfi_startproc; ret; .cfi_endproc; {SIGNAL_FRAME}; {CFA_RULE}; {PC_RULE}", "another function's FDE"),
])
def test_a_signal_frame_reads_the_kernels_context(tmp_path, preamble, expected_text):
    findings = lint(build_program(tmp_path, "mov $15, %rax; syscall; .cfi_endproc",
                                  preamble=preamble)).get_findings("cfi-signal-frame")
    assert [expected_text in finding["message"] for finding in findings] == [True] * bool(expected_text)


@pytest.mark.parametrize("compiler, body, expected", [
    ("gcc", "mov $15, %eax; syscall", ["victim"]),
    (ARM64, "mov x8, 139; svc 0", []),
    (ARM64, "mov w8, 139; svc 0", ["victim"]),
])
def test_trampoline_without_cfi_must_use_the_canonical_encoding(tmp_path, compiler, body, expected):
    assert lint_and_get_symbols(build_program(tmp_path, body, compiler=compiler, preamble="nop"),
                                "cfi-signal-frame") == expected


PPC64, S390X = "powerpc64le-linux-gnu-gcc", "s390x-linux-gnu-gcc"
PPC64_RETURN = "addi 1, 1, 128; li 0, 172; sc"
X32_RETURN = "mov $0x40000201, %rax; syscall"


def get_trampoline_messages(directory, compiler, body, preamble, name="victim"):
    require_tools(compiler.split()[0])
    after = ".cfi_endproc" * ("startproc" in preamble)
    (directory / "t.s").write_text(
        f"{preamble}\n.type {name},%function; {name}: {body}; {after}; .size {name},.-{name}\n")
    run_shell(f"{compiler} -shared -nostdlib t.s -o out", directory)
    return [finding["message"] for finding in lint(directory / "out").get_findings("cfi-signal-frame")]


@pytest.mark.parametrize("compiler, body, preamble, expected_text", [
    ("gcc -mx32", X32_RETURN, ".cfi_startproc", "lacks the 'S' augmentation"),
    ("gcc -mx32", X32_RETURN, f"{SIGNAL_FRAME}; {CFA_RULE}; {PC_RULE}; nop", "interrupted PC at rsp+152"),
    ("gcc -mx32", X32_RETURN, f"{SIGNAL_FRAME}; .cfi_def_cfa rsp, 24; .cfi_offset rsp, 120; .cfi_offset rip, 128; nop",
     None),
    ("gcc -mx32", "mov $15, %rax; syscall", ".cfi_startproc", None),
    (PPC64, PPC64_RETURN, ".cfi_startproc", "lacks the 'S' augmentation"),
    (PPC64, PPC64_RETURN, f"{SIGNAL_FRAME}; nop", None),
    (PPC64, PPC64_RETURN, "nop", None),
    (PPC64, "li 0, 173; sc", ".cfi_startproc", None),
    (S390X, "svc 119", ".cfi_startproc", "lacks the 'S' augmentation"),
    (S390X, "svc 173", ".cfi_startproc", "lacks the 'S' augmentation"),
    (S390X, "svc 173", f"{SIGNAL_FRAME}; nopr", None),
    (S390X, "svc 173", "nopr", None),
    (S390X, "lghi %r1, 173; svc 0", "nopr", "no signal frame FDE covers"),
    (S390X, "svc 172", ".cfi_startproc", None),
    (S390X, "lgr %r15, %r2; svc 173", ".cfi_startproc", None),
])
def test_trampoline_of_each_architecture(tmp_path, compiler, body, preamble, expected_text):
    findings = get_trampoline_messages(tmp_path, compiler, body, preamble)
    assert [expected_text in message for message in findings] == [True] * bool(expected_text)


@pytest.mark.parametrize("compiler, body, count", [
    (PPC64, "li 0, 172; sc", 0), ("riscv64-linux-gnu-gcc", "li a7, 139; ecall", 0), (S390X, "svc 173", 1)])
def test_a_restorer_counts_only_where_linux_uses_it(tmp_path, compiler, body, count):
    assert len(get_trampoline_messages(tmp_path, compiler, body, ".cfi_startproc", "__restore_rt")) == count


@pytest.mark.parametrize("move, is_switch", [
    ("mov %rdi, %rsp", True),
    ("mov 8(%rdi), %rsp; and $-16, %rsp", True),
    ("and $-16, %rdi; mov %rdi, %rsp", True),
    ("and $-64, %rsp", False),
    ("mov %rsp, %rax; sub %rdi, %rax; and $-16, %rax; mov %rax, %rsp", False),
])
def test_only_an_unrelated_stack_pointer_is_a_stack_switch(tmp_path, move, is_switch):
    body = f""".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov %rsp, %rbp; .cfi_def_cfa_register rbp; {move}; call *%rsi
        leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc"""
    assert lint_and_get_symbols(build_program(tmp_path, body), "cfi-stack-switch") == ["victim"] * is_switch


I386 = "i686-linux-gnu-gcc"


@pytest.mark.parametrize("move, is_switch", [
    ("mov 8(%ebp), %esp", True),
    ("mov 8(%esp), %eax; mov 4(%eax), %esp; and $-16, %esp", True),
    ("push %esp; mov -4(%ebp), %esp", False),
    ("sub 8(%ebp), %esp", False),
])
def test_an_argument_on_the_stack_may_be_the_new_stack(tmp_path, move, is_switch):
    body = f""".cfi_startproc; push %ebp; .cfi_def_cfa_offset 8; .cfi_offset ebp, -8
        mov %esp, %ebp; .cfi_def_cfa_register ebp; {move}; call *%ecx
        leave; .cfi_def_cfa esp, 4; ret; .cfi_endproc"""
    assert lint_and_get_symbols(build_program(tmp_path, body, compiler=I386),
                                "cfi-stack-switch") == ["victim"] * is_switch


@pytest.mark.parametrize("pair, expected", [("x29, x30", []), ("x30, x29", ["victim"])])
def test_frame_record_field_order(tmp_path, pair, expected):
    body = f"stp {pair}, [sp, -16]!; mov x29, sp; blr x0; ldp {pair}, [sp], 16; ret"
    assert lint_and_get_symbols(build_program(tmp_path, body, compiler=ARM64), "fp-clobbered") == expected


def test_libgccs_division_is_excused(tmp_path):
    program = PROGRAM + "long long divide(long long a, long long b) { return a / b + a % (b + 1); }"
    path = build_program(tmp_path, "inc %ebp; ret", compiler=I386, program=program)
    assert lint_and_get_symbols(path, "fp-clobbered") == ["victim"]
    assert "arithmetic helpers" in str(lint(path).file["excused"])


def test_a_signal_frame_of_unknown_layout_is_excused(tmp_path):
    report = lint(build_program(tmp_path, "mov $173, %eax; int $0x80; .cfi_endproc", compiler=I386,
                                preamble=f"{SIGNAL_FRAME}; nop"))
    assert "kernel's layout" in str(report.file["excused"])


def test_a_second_link_of_the_back_chain_is_followed(tmp_path):
    body = """.cfi_startproc; stdu 1, -64(1); .cfi_def_cfa_offset 64; stdu 1, -32(1); .cfi_def_cfa_offset 96
        ld 1, 0(1); .cfi_def_cfa_offset 64; addi 1, 1, 64; .cfi_def_cfa_offset 0; blr; .cfi_endproc"""
    for offset, expected in ((64, []), (32, ["cfi-wrong-between-calls"])):
        text = body.replace("0(1); .cfi_def_cfa_offset 64", f"0(1); .cfi_def_cfa_offset {offset}")
        report = lint(build_program(tmp_path, text, compiler="powerpc64le-linux-gnu-gcc", preamble=".abiversion 2"))
        assert [f["rule"] for f in report.findings if f.get("symbol") == "victim"] == expected


@pytest.mark.parametrize("slot, mask, expected", [(8, -64, []), (16, -64, ["cfi-wrong-save"]),
                                                  (8, -32, ["cfi-undecided"])])
def test_a_save_below_an_aligned_address(tmp_path, slot, mask, expected):
    rule = ".cfi_escape 0x10, 3, 8, 0x38, 0x1c, 0x09, 0xc0, 0x1a, 0x08, 56, 0x1c"  # rbx is at ((CFA-8) & -64) - 56
    body = f""".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov %rsp, %rbp; .cfi_def_cfa_register rbp; and ${mask}, %rsp; sub $64, %rsp; mov %rbx, {slot}(%rsp); {rule}
        call *%rsi; mov {slot}(%rsp), %rbx; .cfi_restore rbx; leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc"""
    rules = [f["rule"] for f in lint(build_program(tmp_path, body)).findings if f.get("symbol") == "victim"]
    assert [rule for rule in rules if rule != "cfi-wrong-between-calls"] == expected
