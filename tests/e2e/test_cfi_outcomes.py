"""Each function is verified, wrong, undecided or excused. Also tests CFI that breaks libgcc's unwinder."""

import subprocess

import pytest
from harness import TESTDATA, lint, require_tools, run_shell

RULES = "--select=cfi-*,frame-malformed"
PUSH = "push %rax; .cfi_adjust_cfa_offset 8"
POP = "pop %rcx; .cfi_def_cfa rsp, 8; ret"
CFA_IN_R11 = "lea 8(%rsp), %r11; .cfi_def_cfa r11, 0; push %rax"
MOVE_RETURN = "pop %rax; .cfi_def_cfa_offset 0; .cfi_register rip, rax; push %rax; .cfi_def_cfa_offset 8"
SPILL = "push %rbx; .cfi_def_cfa_offset 16; mov %rdi, %rbx; call *%rdi"
DISCARD = ".cfi_def_cfa_offset 16; 1: pop %rcx; .cfi_def_cfa_offset 8; ret"


def make_source(body, callee="ret"):
    return (f".globl f; .type f,@function; f: .cfi_startproc\n{body}\n.cfi_endproc; .size f,.-f\n"
            f'g: {callee}\n.section .note.GNU-stack,"",@progbits\n')


def assemble_and_lint(directory, body, callee="ret", flags=""):
    (directory / "f.s").write_text(make_source(body, callee))
    run_shell(f"gcc {flags} -shared -nostdlib f.s -o out", directory)
    return lint(RULES, directory / "out")


def get_function_findings(report):
    return [(f["rule"], f["message"]) for f in report.findings if f["symbol"] == "f"]


def assert_single_finding(report, rule, expected_text):
    [(actual_rule, message)] = get_function_findings(report)
    assert actual_rule == rule and expected_text in message
    assert report.file["coverage"]["cfi_verified"]["covered"] == 0


# (body that calls its argument, expected rule, message substring). The last two are None if the CFI is correct.
CALLERS = {
    "correct": (f"{PUSH}; call *%rdi; {POP}", None, None),
    "correct-expression": (f"{PUSH}; .cfi_escape 0x0f,2,0x77,16; call *%rdi; {POP}", None, None),
    "correct-return-rule": (f"{MOVE_RETURN}; .cfi_offset rip, -8; {PUSH}; call *%rdi; {POP}", None, None),
    "restored-return": (f"{MOVE_RETURN}; .cfi_restore rip; {PUSH}; call *%rdi; {POP}", "cfi-wrong-at-call", "libgcc"),
    "undefined-return": (f"{PUSH}; .cfi_undefined rip; call *%rdi; {POP}", "cfi-wrong-at-call", "undefined"),
    "undefined-throughout": (f".cfi_undefined rip; {PUSH}; call *%rdi; {POP}", "cfi-wrong-at-call", "undefined"),
    "correct-stack-slot": (f"lea 8(%rsp), %rax; {PUSH}; .cfi_offset rsp, -16; call *%rdi; .cfi_restore rsp; {POP}",
                           None, None),
    "scratch-cfa": (f"{CFA_IN_R11}; call *%rdi; {POP}", "cfi-wrong-at-call", "CFA from caller-saved r11"),
    "scratch-expression": (f"{CFA_IN_R11}; .cfi_escape 0x0f,2,0x7b,0; call *%rdi; {POP}", "cfi-wrong-at-call", "r11"),
    "scratch-return": (f"mov (%rsp), %r11; {PUSH}; .cfi_register rip, r11; call *%rdi; .cfi_offset rip, -8; {POP}",
                       "cfi-wrong-at-call", "return address from caller-saved r11"),
    "vector-cfa": (f"{PUSH}; .cfi_def_cfa xmm0, 16; call *%rdi; {POP}", "frame-malformed", "not an address register"),
    "unknown-operation": (f"{PUSH}; .cfi_escape 0x0f,1,7; call *%rdi; {POP}", "frame-malformed", "unknown"),
    "disallowed-operation": (f"{PUSH}; .cfi_escape 0x0f,1,0x9c; call *%rdi; {POP}", "frame-malformed",
                             "not allowed in CFI"),
    "truncated": (f"{PUSH}; .cfi_escape 0x0f,2,0x0c,0; call *%rdi; {POP}", "frame-malformed", "truncated"),
    "constant-cfa": (f"{PUSH}; .cfi_escape 0x0f,1,0x40; call *%rdi; {POP}", "cfi-wrong-at-call", "expression"),
    "callers-rbx": (f"{PUSH}; .cfi_escape 0x0f,2,0x73,16; call *%rdi; {POP}", "cfi-wrong-at-call", "expression"),
}


@pytest.fixture(scope="module")
def catching_main(tmp_path_factory):
    require_tools("g++")
    directory = tmp_path_factory.mktemp("catcher")
    (directory / "main.cc").write_text("""extern "C" void f(void (*)()); extern "C" unsigned alarm(unsigned);
        int main() { alarm(1); try { f([] { throw 1; }); } catch (int) { return 0; } return 1; }""")
    run_shell("g++ -c main.cc", directory)
    return directory / "main.o"


@pytest.mark.parametrize("name", CALLERS)
def test_error_is_reported_if_and_only_if_libgcc_fails(tmp_path, catching_main, name):
    body, rule, expected_text = CALLERS[name]
    report = assemble_and_lint(tmp_path, body)
    if rule:
        assert any(actual_rule == rule and expected_text in message
                   for actual_rule, message in get_function_findings(report))
    else:
        assert get_function_findings(report) == []
    assert report.file["coverage"]["cfi_verified"]["covered"] == int(not rule)
    run_shell(f"g++ '{catching_main}' f.s -o run", tmp_path)
    run = subprocess.run("ulimit -c 0; exec ./run", shell=True, cwd=tmp_path, capture_output=True)
    assert (run.returncode != 0) == bool(rule)


@pytest.mark.parametrize("body", [
    f".cfi_undefined rip; {PUSH}; call *%rdi; hlt",
    f".cfi_undefined rip; {PUSH}; call *%rdi; mov $60, %eax; syscall; {POP}",
    "mov %rsp, (%rsi); mov %rdx, %rsp; .cfi_undefined rip; call *%rdi; mov (%rax), %rsp; ret",
], ids=["trap", "exit", "other-stack"])
def test_genuine_outermost_frame(tmp_path, body):
    assert assemble_and_lint(tmp_path, body).errors == []


@pytest.mark.parametrize("rule, expected_text", [("offset", "is at CFA-16"), ("val_offset", "is CFA-16")])
def test_a_wrong_rule_for_the_stack_pointer(tmp_path, rule, expected_text):
    body = f"push %rbx; .cfi_def_cfa_offset 16; .cfi_{rule} rsp, -16; call *%rdi; .cfi_restore rsp; {POP}"
    assert_single_finding(assemble_and_lint(tmp_path, body), "cfi-wrong-save", expected_text)


@pytest.mark.parametrize("callee, rule", [
    ("xor %eax, %eax; ret", None),
    ("jz 1f; ret; 1: xor %r11d, %r11d; ret", "cfi-wrong-at-call"),
    ("jmp *%rax", "cfi-wrong-at-call"),
    ("push %r11; xor %r11d, %r11d; pop %r11; ret", "cfi-undecided"),
])
def test_local_callee_is_analyzed_for_scratch_register_writes(tmp_path, callee, rule):
    report = assemble_and_lint(tmp_path, f"{CFA_IN_R11}; call g; {POP}", callee)
    assert [actual_rule for actual_rule, _ in get_function_findings(report)] == [rule] * bool(rule)


@pytest.mark.parametrize("target, rule", [("g", "cfi-undecided"), ("import", "cfi-wrong-at-call")])
def test_ifunc_may_preserve_a_scratch_register_but_an_import_need_not(tmp_path, target, rule):
    report = assemble_and_lint(tmp_path, f"{CFA_IN_R11}; call {target}@PLT; {POP}",
                               ".type g,@gnu_indirect_function; ret")
    assert [actual_rule for actual_rule, _ in get_function_findings(report)] == [rule]


@pytest.mark.parametrize("body, rule, expected_text", [
    (".byte 6; ret", "cfi-undecided", "cannot decode this instruction"),
    ("xor %ebx, %ebx; ret", "cfi-undecided", "rbx was overwritten"),
    (f"js 1f; {PUSH}; 1: call *%rax; ud2", "cfi-undecided", "different stack depths"),
    (f"mov %rsp, %rdx; js 1f; {PUSH}; 1: mov %rdx, %rsp; .cfi_def_cfa_offset 8; ret",
     "cfi-wrong-between-calls", "rsp+8"),
    (f"{SPILL}; jz 1f; pop %rbx; .cfi_def_cfa_offset 8; ret; {DISCARD}", "cfi-wrong-save", "rbx"),
    (f"{SPILL}; jz 1f; pop %rbx; .cfi_def_cfa_offset 8; mov (%rbx), %rax; ret; {DISCARD}", "cfi-undecided", "rbx"),
    (f".cfi_undefined rbx; {SPILL}; pop %rbx; .cfi_def_cfa_offset 8; ret", "cfi-wrong-save", "rbx"),
])
def test_without_debug_info(tmp_path, body, rule, expected_text):
    assert_single_finding(assemble_and_lint(tmp_path, body), rule, expected_text)


def test_stack_depth_mismatch_in_assembly_is_an_error(tmp_path):
    assert_single_finding(assemble_and_lint(tmp_path, f"js 1f; {PUSH}; 1: call *%rax; ud2", flags="-g"),
                          "cfi-wrong-at-call", "rsp+8")


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc",
                                      "clang-22 --target=mips64el-linux-gnuabi64 -fuse-ld=lld"])
@pytest.mark.parametrize("start, expected_text",
                         [(" simple", "no rule for the CFA"), ("; .cfi_escape 0x0f,1,7", "unknown")])
def test_unusable_rows_on_any_architecture(tmp_path, compiler, start, expected_text):
    require_tools(compiler.split()[0])
    (tmp_path / "f.s").write_text(f".type f,%function; f: .cfi_startproc{start}\n.long 0; .cfi_endproc; .size f,4\n")
    run_shell(f"{compiler} -shared -nostdlib f.s -o out", tmp_path)
    [finding] = lint("--select=frame-malformed", tmp_path / "out").findings
    assert expected_text in finding["message"]


def test_another_convention_is_excused(tmp_path):
    require_tools("clang-22")
    (tmp_path / "f.c").write_text("""long g(long);
        __attribute__((preserve_none)) long f(long a, long b) { return a ? g(a) + g(b) + a : b; }""")
    run_shell("clang-22 -g -O2 -c f.c -o out", tmp_path)
    report = lint(RULES, tmp_path / "out")
    assert report.findings == []
    assert any("calling convention" in excuse["reason"] for excuse in report.file["excused"])


@pytest.mark.parametrize("command", [
    f"gcc -DBAD=1 -g -shared -nostdlib '{TESTDATA}/code/x86_64.S'",
    f"g++ -g -O2 -static '{TESTDATA}/code/frames.cc'",
], ids=["assembly", "static"])
def test_outcome_counts_sum_to_the_total(tmp_path, command):
    require_tools(command.split()[0])
    run_shell(f"{command} -o out", tmp_path)
    report = lint("--select=cfi-*", tmp_path / "out")
    undecided = [f["symbol"] for f in report.findings if f["rule"] == "cfi-undecided"]
    wrong = {f["symbol"] for f in report.findings if f["rule"] != "cfi-undecided"}
    excused = sum(excuse["count"] for excuse in report.file["excused"] if excuse["rule"].startswith("cfi-"))
    verified = report.file["coverage"]["cfi_verified"]
    assert undecided and (wrong or excused) and bool(wrong) == ("-DBAD" in command)
    assert verified["covered"] + len(wrong) + len(undecided) + excused == verified["total"]
