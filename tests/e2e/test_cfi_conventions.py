"""Other calling conventions cause neither false positives nor false negatives."""

import pytest
from harness import lint, require_tools, run_shell

SPILL = "push %rbx; .cfi_def_cfa_offset 16; mov %rdi, %rbx; call *%rdi"
RETURN = "pop %rcx; .cfi_def_cfa_offset 8; ret"
SAVE_WITHOUT_RULE = f"{SPILL}; pop %rbx; .cfi_def_cfa_offset 8; ret"
RELOADED_FOR_CALLEE = f"{SPILL}; mov (%rsp), %rbx; call *%rax; {RETURN}"
TWO_SAVES = """push %r12; .cfi_def_cfa_offset 16; .cfi_offset r12, -16
    push %r13; .cfi_def_cfa_offset 24; .cfi_offset r13, -24; sub $24, %rsp; .cfi_def_cfa_offset 48
    mov %rbx, {0}(%rsp); mov %rdi, %rbx; call *%rdi; mov {0}(%rsp), %rbx
    add $24, %rsp; .cfi_def_cfa_offset 24; pop %r13; .cfi_def_cfa_offset 16; pop %r12; .cfi_def_cfa_offset 8; ret"""
STACK_IN_R8 = "mov %rsp, %r8; push $0; .cfi_def_cfa_offset 16; call g; mov %r8, %rsp; .cfi_def_cfa_offset 8; ret"
READJUST_AFTER_CALL = """sub $24, %rsp; .cfi_def_cfa_offset 32; call {}; sub $16, %rsp; call *%rax
    add ${}, %rsp; .cfi_def_cfa_offset 8; ret"""
POP_DESCRIBED = "push $0; .cfi_def_cfa_offset 16; call g; .cfi_def_cfa_offset 8; ret"


def get_cfi_rules(directory):
    return {finding["rule"] for finding in lint("--select=cfi-*", directory / "out").findings}


def assemble_and_lint(directory, body, callee="ret", name="f", flags=""):
    (directory / "f.s").write_text("".join(
        f".type {symbol},@function; {symbol}: .cfi_startproc\n{code}\n.cfi_endproc; .size {symbol},.-{symbol}\n"
        for symbol, code in [(name, body), ("g", callee)]))
    run_shell(f"gcc {flags} -shared -nostdlib f.s -o out", directory)
    return get_cfi_rules(directory)


def compile_naked(directory, body, sed_script=""):
    """Wrap `body` in a compiler-generated unit. `sed_script` is applied to the annotated assembly."""
    (directory / "f.c").write_text(f'__attribute__((naked)) void f(void) {{ __asm__("{body}"); }}')
    run_shell(f"gcc -g -O2 -dA -S f.c; sed -i '{sed_script}' f.s; gcc -shared -nostdlib f.s -o out", directory)
    return get_cfi_rules(directory)


def make_language_edit(code):
    return rf"s/0x[0-9a-f]*\(.*# DW_AT_language\)/{code}\1/"


@pytest.mark.parametrize("flags", ["", "-g"])
@pytest.mark.parametrize("name, expected", [
    ("camlList__map_236", set()), ("camlList.map_236", set()), ("caml_apply2", set()),
    ("f", {"cfi-wrong-save"}), ("caml_start_program", {"cfi-wrong-save"}), ("camlCase", {"cfi-wrong-save"}),
    ("camlCase.part.0", {"cfi-wrong-save"}), ("camlList.cold_12", set()),
])
def test_ocaml_saves_no_registers(tmp_path, name, expected, flags):
    assert assemble_and_lint(tmp_path, SAVE_WITHOUT_RULE, name=name, flags=flags) == expected


def test_ocaml_cfa_is_still_checked(tmp_path):
    assert assemble_and_lint(tmp_path, "push %rax; call g; pop %rax; ret", name="camlA__f_1") == {"cfi-wrong-at-call"}


@pytest.mark.parametrize("frame_size, is_wrong", [(24, False), (8, True)])
def test_ocaml_exception_handler_is_not_a_switch_case(tmp_path, frame_size, is_wrong):
    body = f"""push %rax; .cfi_def_cfa_offset 16; jmp *(%rdi,%rsi,8)
        .cfi_def_cfa_offset 32; call g; add ${frame_size}, %rsp; .cfi_def_cfa_offset 8; ret"""
    assert ("cfi-wrong-at-call" in assemble_and_lint(tmp_path, body, name="camlA__f_1")) == is_wrong


@pytest.mark.parametrize("body, callee, flags, expected", [
    pytest.param(f"{SPILL}; mov (%rsp), %rax; call *%rbx; mov %rax, %rbx; {RETURN}", "ret", "-g", {"cfi-undecided"},
                 id="a result is not the argument that was in its register"),
    pytest.param(RELOADED_FOR_CALLEE, "ret", "", {"cfi-undecided"}, id="reloaded for a callee"),
    pytest.param(RELOADED_FOR_CALLEE, "ret", "-g", {"cfi-wrong-save"}, id="reloaded early by assembly"),
    pytest.param(TWO_SAVES.format(0), "ret", "", {"cfi-missing-save"}, id="spilled away from the save area"),
    pytest.param(TWO_SAVES.format(0), "ret", "-g", {"cfi-wrong-save"}, id="spilled away by assembly"),
    pytest.param(TWO_SAVES.format(16), "ret", "", {"cfi-wrong-save"}, id="spilled in the save area"),
    pytest.param(STACK_IN_R8, "xor %eax, %eax; ret", "", set(), id="scratch register unmodified"),
    pytest.param(STACK_IN_R8, "xor %r8d, %r8d; ret", "", {"cfi-unknown-base"}, id="scratch register written"),
    pytest.param(STACK_IN_R8, "jmp *%rax", "", {"cfi-unknown-base"}, id="scratch register possibly written"),
    pytest.param(POP_DESCRIBED, "ret $8", "", set(), id="pop described"),
    pytest.param(READJUST_AFTER_CALL.format("g", 24), "ret $16", "", {"cfi-wrong-between-calls"},
                 id="known callee pops"),
    pytest.param(READJUST_AFTER_CALL.format("*%rdi", 24), "ret", "", {"cfi-wrong-between-calls"},
                 id="unknown callee pops"),
    pytest.param(READJUST_AFTER_CALL.format("*%rdi", 40), "ret", "", {"cfi-wrong-at-call"},
                 id="allocation not described"),
])
def test_convention_is_inferred_from_the_code(tmp_path, body, callee, flags, expected):
    assert assemble_and_lint(tmp_path, body, callee, flags=flags) == expected


@pytest.mark.parametrize("register, sed_script, expected", [
    ("rbx", "", {"cfi-missing-save"}),
    ("rbp", "", {"cfi-wrong-save"}),
    ("rbx", make_language_edit("0x27"), set()),
    ("r12", make_language_edit("0x27"), {"cfi-missing-save"}),
    ("rbx", make_language_edit("0x16"), {"cfi-missing-save"}),
    ("rbx", make_language_edit("0x16") + '; s/"GNU C/"Go cmd/', set()),
], ids=["C", "frame pointer", "Zig's argument", "Zig's save", "gccgo", "Go"])
def test_a_compiled_save_without_a_rule(tmp_path, register, sed_script, expected):
    assert compile_naked(tmp_path, SAVE_WITHOUT_RULE.replace("rbx", register), sed_script) == expected


@pytest.mark.parametrize("compiler, register", [("gcc", "r14"), ("aarch64-linux-gnu-gcc", "x27")])
def test_a_global_register_variable(tmp_path, compiler, register):
    require_tools(compiler)
    (tmp_path / "f.c").write_text(f"""register void *frame __asm__("{register}"); void step(void);
        void run(void *first) {{ void *volatile outer = frame; frame = first; step(); frame = outer; }}""")
    run_shell(f"{compiler} -g -O2 -c f.c -o out", tmp_path)
    assert get_cfi_rules(tmp_path) == {"cfi-missing-save"}


def test_preserve_none_forwards_its_argument(tmp_path):
    require_tools("clang-22")
    (tmp_path / "f.c").write_text("""__attribute__((preserve_none)) void g(long);
        __attribute__((preserve_none)) long f(long a) { g(0); g(a); return 1; }""")
    run_shell("clang-22 -g -O2 -c f.c -o out", tmp_path)
    assert get_cfi_rules(tmp_path) == set()
