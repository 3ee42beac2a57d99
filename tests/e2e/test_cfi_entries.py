"""Unusual entry points, new stacks and runtime excuses, each paired with the defect that it resembles."""

import pytest
from harness import lint, require_tools, run_shell

COMPILERS = {"x86_64": "gcc", "aarch64": "aarch64-linux-gnu-gcc"}
AT_CALL, BETWEEN, UNKNOWN = "cfi-wrong-at-call", "cfi-wrong-between-calls", "cfi-unknown-base"


def make_function(body, name="f"):
    return (f".globl {name}; .type {name},%function; {name}: .cfi_startproc\n"
            f"{body}\n.cfi_endproc; .size {name},.-{name}\n")


def assemble_and_lint(directory, source, arch="x86_64", flags="-shared -nostdlib"):
    require_tools(COMPILERS[arch])
    (directory / "f.s").write_text(source)
    run_shell(f"{COMPILERS[arch]} {flags} f.s -o out", directory)
    return lint("--select=cfi-*", directory / "out")


def get_excuse_reasons(report):
    return " ".join(excuse["reason"] for excuse in report.file["excused"])


@pytest.mark.parametrize("following_code, rule", [
    ("push %rax; call *%rdi; jmp *(%rax)", "cfi-undecided"),
    ("push %rax; call *%rdi; pop %rax; ret", "cfi-undecided"),
    ("push %rax; call *%rdi; pop %rax; jmp 1b", AT_CALL),
    ("push %rax; call *%rdi; pop %rax; pop %rax; ret", AT_CALL),
    ("push %rax; call *%rdi; ud2", AT_CALL),
], ids=["entry-dispatches", "entry-returns", "case-loops", "case-returns", "case-traps"])
def test_entry_point_is_not_a_switch_case(tmp_path, following_code, rule):
    body = f"push %rax; .cfi_def_cfa_offset 16; 1: jmp *(%rdx,%rax,8); {following_code}"
    report = assemble_and_lint(tmp_path, make_function(body))
    assert report.rules == {rule}


CLONES = {
    "x86_64": "mov ${}, %eax; syscall; test %rax, %rax; jnz 1f; {} pop %rax; call *%rax; "
              "mov $60, %eax; syscall; 1: {} ret",
    "aarch64": "mov x8, {}; svc 0; cbnz x0, 1f; {} ldp x1, x0, [sp], 16; blr x1; mov x8, 93; svc 0; 1: {} ret",
}
CLONE_NUMBERS = [("x86_64", 56), ("x86_64", 435), ("aarch64", 220), ("aarch64", 435)]


@pytest.mark.parametrize("arch, number", CLONE_NUMBERS)
def test_the_child_of_clone_is_on_a_new_stack(tmp_path, arch, number):
    assert assemble_and_lint(tmp_path, make_function(CLONES[arch].format(number, "", "")), arch).rules == {UNKNOWN}
    return_register = {"x86_64": "rip", "aarch64": "x30"}[arch]
    fixed = CLONES[arch].format(number, f".cfi_remember_state; .cfi_undefined {return_register};",
                                ".cfi_restore_state;")
    assert assemble_and_lint(tmp_path, make_function(fixed), arch).rules == set()


@pytest.mark.parametrize("arch", COMPILERS)
def test_another_system_call_keeps_the_stack(tmp_path, arch):
    assert AT_CALL in assemble_and_lint(tmp_path, make_function(CLONES[arch].format(57, "", "")), arch).rules


def test_the_parent_of_clone_is_still_checked(tmp_path):
    body = CLONES["x86_64"].format(56, "", "push %rax; call *%rdi; pop %rax;")
    assert assemble_and_lint(tmp_path, make_function(body)).rules == {UNKNOWN, AT_CALL}


def test_a_child_that_returns_has_a_copy_of_the_frame(tmp_path):
    body = "mov $56, %eax; xor %esi, %esi; syscall; test %eax, %eax; jnz 1f; call *%rbx; 1: ret"
    assert assemble_and_lint(tmp_path, make_function(body)).rules == set()


@pytest.mark.parametrize("table, section, rules", [
    (".debug_frame", ".orc_unwind", set()), (".debug_frame", ".other", {AT_CALL}),
    (".eh_frame", ".orc_unwind", {AT_CALL})])
def test_only_debug_frame_is_excused_by_orc(tmp_path, table, section, rules):
    code = make_function("push %rax; call g; pop %rax; ret")
    report = assemble_and_lint(tmp_path, f'.cfi_sections {table}\n{code}.section {section},"a"; .long 0\n', flags="-c")
    assert report.rules == rules and ("ORC" in get_excuse_reasons(report)) == (not rules)


@pytest.mark.parametrize("arch", COMPILERS)
@pytest.mark.parametrize("name, flags, rules", [
    ("_Unwind_Resume", "", set()), ("_Unwind_Mine", "", {UNKNOWN}), ("mine", "-s -fvisibility=hidden", set())])
def test_only_the_unwinder_may_jump_to_a_handler(tmp_path, arch, name, flags, rules):
    require_tools(COMPILERS[arch])
    (tmp_path / "f.c").write_text(f"long g(void); void {name}(void *to) {{ __builtin_eh_return(g(), to); }}")
    run_shell(f"{COMPILERS[arch]} -O2 -shared -fPIC -nostdlib {flags} f.c -o out", tmp_path)
    assert lint("--select=cfi-*", tmp_path / "out").rules == rules


@pytest.mark.parametrize("name, tail, rules", [
    ("setcontext", "ret", set()), ("my_setcontext", "ret", {UNKNOWN}), ("_Unwind_Resume", "ret", {UNKNOWN}),
    ("setcontext", "call *%rsi; ud2", {UNKNOWN})])
def test_only_the_c_library_may_switch_stacks(tmp_path, name, tail, rules):
    assert assemble_and_lint(tmp_path, make_function(f"mov (%rdi), %rsp; {tail}", name)).rules == rules


@pytest.mark.parametrize("flags, rules", [("", set()), ("-g", {BETWEEN})])
def test_c_library_defect_is_reported_only_with_debug_info(tmp_path, flags, rules):
    source = make_function("push %rax; pop %rax; ret", "__mpn_addmul_1")
    assert assemble_and_lint(tmp_path, source, flags=f"{flags} -shared -nostdlib").rules == rules


@pytest.mark.parametrize("name, rules", [("__restore_rt", set()), ("__restore_rt2", {"symbol-no-size"})])
def test_signal_trampoline_needs_no_size(tmp_path, name, rules):
    assemble_and_lint(tmp_path, f".type {name},@function; {name}: mov $15, %eax; syscall\n",
                      flags="-g -shared -nostdlib")
    assert lint("--select=symbol-no-size", tmp_path / "out").rules == rules


def test_a_stack_switch_in_the_users_go_assembly_is_reported(tmp_path):
    require_tools("go")
    (tmp_path / "go.mod").write_text("module m\n")
    (tmp_path / "m.go").write_text("package main\n\nfunc hop()\nfunc main() { hop() }\n")
    (tmp_path / "m_amd64.s").write_text("TEXT ·hop(SB),4,$0\n\tMOVQ (AX), SP\n\tRET\n")
    run_shell("GOCACHE=$PWD/cache GOFLAGS= GOPROXY=off GOARCH=amd64 go build -o out", tmp_path)
    found = [(f["rule"], f["symbol"]) for f in lint("--select=cfi-*", tmp_path / "out").findings]
    assert found == [(UNKNOWN, "main.hop.abi0")]


@pytest.mark.parametrize("copy, is_error", [("push 8(%rsp)", False), ("push %rax", True)])
def test_copied_frame_record_is_valid_for_callers_with_frame_pointers(tmp_path, copy, is_error):
    source = f""".cfi_startproc; .cfi_def_cfa rbp, 16; .cfi_offset rbp, -16
        .type f,@function; f: push %rbp; mov %rsp, %rbp; call g; leave; ret; .size f,.-f
        .type g,@function; g: push %rax; {copy}; push %rbp; mov %rsp, %rbp; call *%rdi; ud2; .size g,.-g
        .cfi_endproc\n"""
    assert (AT_CALL in assemble_and_lint(tmp_path, source, flags="-g -shared -nostdlib").rules) == is_error


@pytest.mark.parametrize("epilogue, is_error", [("ret x15", False), ("ldr x30, [x19]; ret", True)])
def test_object_may_return_through_a_register_that_its_callee_preserves(tmp_path, epilogue, is_error):
    source = make_function(f"mov x15, x30; .cfi_register x30, x15; bl strlen; {epilogue}")
    assert (AT_CALL in assemble_and_lint(tmp_path, source, "aarch64", "-c").rules) == is_error


@pytest.mark.parametrize("callee, rules", [("abort", set()), ("puts", {UNKNOWN})])
def test_a_noreturn_call_has_no_edge_to_the_next_label(tmp_path, callee, rules):
    body = f"js 1f; mov %rsp, %r8; jmp 2f; 1: call {callee}; 2: mov %r8, %rsp; ret"
    assert assemble_and_lint(tmp_path, make_function(body)).rules == rules


@pytest.mark.parametrize("row, rules", [("", set()), (".cfi_def_cfa_offset 16", {"cfi-undecided"})])
def test_code_after_a_trap_is_verified_only_with_the_same_frame(tmp_path, row, rules):
    assert assemble_and_lint(tmp_path, make_function(f"1: hlt; {row}; jmp 1b")).rules == rules


@pytest.mark.parametrize("personality, rules", [
    ("__gnat_personality_v0", {BETWEEN}), ("__gdc_personality_v0", {BETWEEN}), ("unknown", {"cfi-undecided"})])
def test_landing_pads_of_other_languages_are_entries(tmp_path, personality, rules):
    run_shell(f"""echo 'void g(); void h(void *); void f() {{ int x __attribute__((cleanup(h))); g(); }}' |
        gcc -xc -fexceptions -fPIC -S - -o - | sed s/__gcc_personality_v0/{personality}/g > p.s""", tmp_path)
    source = (tmp_path / "p.s").read_text()
    assert assemble_and_lint(tmp_path, source).rules == set()
    pad_instruction = "movl\t$0, %r12d"
    faulty = source.replace(pad_instruction, f".cfi_adjust_cfa_offset 8; {pad_instruction}; .cfi_adjust_cfa_offset -8")
    assert assemble_and_lint(tmp_path, faulty).rules == rules


@pytest.mark.parametrize("flags", ["-g", "-s"])
@pytest.mark.parametrize("setup, size, target, is_error", [
    ("sub $16, %rsp", 16, "add $8, %rsp; .cfi_def_cfa_offset 8; ret", True),
    ("sub $16, %rsp", 16, "ud2", True),
    ("nop", 0, "ud2", False),
    ("lea 9f(%rip), %rax; push %rax", 8, "add $8, %rsp; .cfi_def_cfa_offset 8; 9: ret", False),
], ids=["target-returns", "target-traps", "tail-call", "explicit-return-address"])
def test_jump_with_a_frame_from_an_uncalled_function(tmp_path, setup, size, target, is_error, flags):
    source = (make_function(f"{setup}; .cfi_adjust_cfa_offset {size}; jmp .Lg") + ".Lg:"
              + make_function(f"sub $8, %rsp; .cfi_def_cfa_offset 16; call *%rdi; {target}", "g"))
    assert (AT_CALL in assemble_and_lint(tmp_path, source, flags=f"{flags} -shared -nostdlib").rules) == is_error


def test_stripped_retpoline_is_not_a_fragment(tmp_path):
    (tmp_path / "f.c").write_text("""void g(void);
        void f(int *code) {
            static void *labels[] = {&&call, &&end};
            goto *labels[*code++];
        call: g(); goto *labels[*code++];
        end: g(); g(); }""")
    run_shell("gcc -O2 -s -fPIC -shared -fcf-protection=none -mindirect-branch=thunk f.c -o out", tmp_path)
    assert lint("--select=cfi-*", tmp_path / "out").errors == []
