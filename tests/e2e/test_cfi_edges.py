"""Control flow between functions, and code with two readings. Each defect is paired with correct code."""

import pytest
from harness import lint, require_tools, run_shell

COMPILERS = {"x86_64": "gcc", "aarch64": "aarch64-linux-gnu-gcc", "i386": "i686-linux-gnu-gcc"}
AT_CALL, BETWEEN, UNDECIDED = "cfi-wrong-at-call", "cfi-wrong-between-calls", "cfi-undecided"
ALLOCATE = "sub $16, %rsp; .cfi_adjust_cfa_offset 16"
RELEASE = "add $16, %rsp; .cfi_adjust_cfa_offset -16"
RETURNING_BODY = "push %rax; .cfi_def_cfa_offset 16; call *%rsi; pop %rax; .cfi_def_cfa_offset 8; ret"
TRAPPING_BODY = "push %rax; .cfi_def_cfa_offset 16; call *%rsi; ud2"


def make_function(name, body):
    return f".type {name}, %function; {name}: .cfi_startproc\n{body}\n.cfi_endproc; .size {name}, . - {name}\n"


def lint_functions(directory, flags="-g", arch="x86_64", **bodies):
    require_tools(COMPILERS[arch])
    (directory / "f.s").write_text("".join(make_function(name, body) for name, body in bodies.items()))
    run_shell(f"{COMPILERS[arch]} {flags} -shared -nostdlib f.s -o out", directory)
    return lint("--select=cfi-*", directory / "out")


@pytest.mark.parametrize("setup, target_body, expected", [
    (ALLOCATE, "call 1f; ud2; 1: call *%rdi; ud2", {AT_CALL}),
    (ALLOCATE, "call 1f; 2: pause; jmp 2b; 1: .cfi_def_cfa_offset 16; mov %rax, (%rsp); ret", {UNDECIDED}),
    ("nop", "call 1f; 2: pause; jmp 2b; 1: .cfi_def_cfa_offset 16; mov %rax, (%rsp); ret", set()),
    ("push %rdi; .cfi_def_cfa_offset 16",
     "call 1f; 2: pause; jmp 2b; 1: lea 8(%rsp), %rsp; .cfi_def_cfa_offset 0; ret", {UNDECIDED}),
], ids=["other-local-call", "retpoline-with-frame", "retpoline-tail-call", "stack-retpoline"])
def test_jump_to_function_that_calls_itself(tmp_path, setup, target_body, expected):
    assert lint_functions(tmp_path, f=f"{setup}; jmp g", g=target_body).rules == expected


@pytest.mark.parametrize("push, expected", [("push $0", {AT_CALL}), ("push %rbx", {AT_CALL}),
                                            ("lea 1f(%rip), %rax; push %rax", {UNDECIDED})])
def test_only_pushed_address_makes_jump_a_call(tmp_path, push, expected):
    body = f"{push}; .cfi_def_cfa_offset 16; jmp g" + "; 1: .cfi_def_cfa_offset 8; ret" * ("1f" in push)
    assert lint_functions(tmp_path, f=body, g=RETURNING_BODY).rules == expected


@pytest.mark.parametrize("flags", ["-g", "-s", "-g -c"])
@pytest.mark.parametrize("release, expected", [("", {BETWEEN}), (RELEASE, set())])
def test_jump_to_import(tmp_path, flags, release, expected):
    report = lint_functions(tmp_path, flags, f=f"{ALLOCATE}; {release}; jmp abort@PLT")
    assert report.rules == expected
    assert all("leaves 16 bytes" in finding["message"] for finding in report.findings)


@pytest.mark.parametrize("target", ["*abort@GOTPCREL(%rip)", "__x86_indirect_thunk_rax@PLT"])
@pytest.mark.parametrize("release, expected", [("", {UNDECIDED}), (RELEASE, set())])
def test_jump_through_pointer_or_imported_retpoline(tmp_path, target, release, expected):
    assert lint_functions(tmp_path, f=f"{ALLOCATE}; {release}; jmp {target}").rules == expected


@pytest.mark.parametrize("target_body", [RETURNING_BODY, TRAPPING_BODY], ids=["returns", "traps"])
@pytest.mark.parametrize("ending, expected", [("inc %edi", {AT_CALL}), (f"{RELEASE}; inc %edi", set()),
                                              ("call *%rdi", set()), ("syscall", set())])
def test_fallthrough_into_next_function(tmp_path, ending, expected, target_body):
    assert lint_functions(tmp_path, f=f"{ALLOCATE}; {ending}", g=target_body).rules == expected


@pytest.mark.parametrize("row, is_wrong", [("", False), (".cfi_def_cfa_offset 32", True),
                                           (".cfi_offset rbx, -16", True)])
def test_stripped_fragment_without_frame(tmp_path, row, is_wrong):
    report = lint_functions(tmp_path, "-s", f="test %edi, %edi; jnz cold; ret",
                            cold=f"{row}; push %rax; .cfi_adjust_cfa_offset 8; call *%rsi; ud2")
    assert (bool(report.errors), bool(report.findings)) == (is_wrong, is_wrong)


@pytest.mark.parametrize("call, is_wrong", [("", True), ("call *%rdx", False)], ids=["arguments-only", "after-call"])
def test_merged_calls_with_different_stack_depths(tmp_path, call, is_wrong):
    body = f"""push %rax; .cfi_def_cfa_offset 16; test %edi, %edi; jz 1f
        {ALLOCATE}; {call}; inc %eax; jmp 2f
        1: .cfi_def_cfa_offset 16; xor %eax, %eax
        2: call abort@PLT"""
    assert lint_functions(tmp_path, "-s", f=body).rules == {AT_CALL if is_wrong else UNDECIDED}


@pytest.mark.parametrize("callee, flags, expected", [("fatal@PLT", "-g", {UNDECIDED}), ("fatal@PLT", "-s", {UNDECIDED}),
                                                     ("g", "-g", {BETWEEN})])
def test_dead_code_after_unknown_callee(tmp_path, callee, flags, expected):
    body = f"""test %edi, %edi; jz 1f; sub $8, %rsp; .cfi_def_cfa_offset 16; call {callee}
        .cfi_def_cfa_offset 8; xor %eax, %eax; 1: ret"""
    assert lint_functions(tmp_path, flags, f=body, g="ret").rules == expected


@pytest.mark.parametrize("row, is_wrong", [("", False), (".cfi_def_cfa_offset 48", True)])
def test_subroutine_may_continue_frame_of_its_caller(tmp_path, row, is_wrong):
    """The subroutine's rows have the caller's frame size, so they are compared with the inlined reading."""
    body = f"""stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8
        bl 1f; .cfi_remember_state; ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30
        ret; 1: .cfi_restore_state; {row}; add x0, x0, 1; ret"""
    report = lint_functions(tmp_path, arch="aarch64", f=body)
    assert report.rules == ({BETWEEN} if is_wrong else set())
    assert all("the CFA is sp+16" in finding["message"] for finding in report.findings)


@pytest.mark.parametrize("callee, size_after_call, ending, expected", [
    ("*%eax", 16, "call *%ebx; ud2", set()),
    ("*%eax", 12, "call *%ebx; ud2", {UNDECIDED}),
    ("*%eax", 20, "call *%ebx; ud2", {AT_CALL}),
    ("g", 12, "call *%ebx; ud2", {AT_CALL}),
    ("*%eax", 12, "call *%ebx; add $12, %esp; .cfi_def_cfa_offset 4; ret", {AT_CALL}),
], ids=["unchanged", "may-pop", "cannot-push", "known-callee", "refuted-by-return"])
def test_i386_callee_may_pop_arguments(tmp_path, callee, size_after_call, ending, expected):
    body = f"sub $12, %esp; .cfi_def_cfa_offset 16; call {callee}; .cfi_def_cfa_offset {size_after_call}; {ending}"
    assert lint_functions(tmp_path, arch="i386", f=body, g="ret").rules == expected


@pytest.mark.parametrize("target_offset, expected", [(8, set()), (12, {AT_CALL})])
def test_i386_tail_call_refutes_an_inferred_cleanup(tmp_path, target_offset, expected):
    """The stack is aligned to 4 bytes, so a popped argument would explain the second call's alignment."""
    push = "push $0; .cfi_adjust_cfa_offset 4"
    caller = (f"{push}; {push}; {push}; call external@PLT; {push}; call external@PLT; "
              "add $16, %esp; .cfi_def_cfa_offset 4; jmp g")
    target = f"push %eax; .cfi_def_cfa_offset {target_offset}; call *%esi; pop %eax; .cfi_def_cfa_offset 4; ret"
    assert lint_functions(tmp_path, flags="", arch="i386", f=caller, g=target).rules == expected


@pytest.mark.parametrize("name, is_excused", [("__longjmp", True), ("f", False)])
def test_context_switch_routine_is_excused(tmp_path, name, is_excused):
    report = lint_functions(tmp_path, **{name: "mov (%rdi), %rsp; jmp *8(%rdi)"})
    reasons = " ".join(excuse["reason"] for excuse in report.file["excused"])
    assert ("switch stacks on purpose" in reasons, not report.findings) == (is_excused, is_excused)


def test_context_switch_routine_with_wrong_cfa_is_reported(tmp_path):
    assert lint_functions(tmp_path, **{"__longjmp": "push %rax; call *%rsi; ud2"}).rules == {AT_CALL}
