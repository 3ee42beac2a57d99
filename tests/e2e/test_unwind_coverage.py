"""A missing unwind entry is reported if it affects a backtrace, and excused otherwise."""

import pytest
from harness import lint, require_tools, run_shell
from test_discovery import FRAME, PROGRAM, make_function_with_cfi, get_errors, make_function, assemble_library

RULES = "--select=fde-*"
FIRMWARE = "-nostdlib -static -Wl,-Ttext=0,-e,kern,--build-id=none"
ARM = "arm-linux-gnueabihf-gcc"


def get_excuse_ids(report):
    return {excuse["id"] for excuse in report.file["excused"]}


def link_and_lint(directory, assembly, flags):
    (directory / "k.s").write_text(assembly)
    run_shell(f"gcc {flags} k.s -o out", directory)
    return lint(RULES, directory / "out")


@pytest.mark.parametrize("flags, body, is_error", [
    (FIRMWARE, FRAME, False),
    (f"{FIRMWARE} -g", "ret", False),
    (f"{FIRMWARE} -g", FRAME, True),
    ("-nostdlib -static -Wl,-e,0", FRAME, True),
])
def test_only_a_debugger_unwinds_firmware(tmp_path, flags, body, is_error):
    report = link_and_lint(tmp_path, "nop\n" + make_function("kern", "nop") + make_function("work", body), flags)
    assert (("fde-missing", "work") in get_errors(report)) == is_error
    assert is_error or (report.findings == [] and "bare-metal" in get_excuse_ids(report))


def test_firmware_with_runtime_tables_needs_an_fde_for_every_function(tmp_path):
    assembly = make_function_with_cfi("ret") + make_function("kern", "nop") + make_function("work", FRAME)
    report = link_and_lint(tmp_path, assembly, FIRMWARE)
    assert get_errors(report) == [("fde-missing", "work")]


@pytest.mark.parametrize("compiler, to_bare_metal", [
    (ARM, "/GNU-stack/d"),
    ("riscv64-linux-gnu-gcc", "/GNU-stack/d"),
    ("gcc", '$a .section .module_license'),
])
def test_an_object_for_bare_metal_needs_no_loaded_table(tmp_path, compiler, to_bare_metal):
    require_tools(compiler)
    (tmp_path / "a.c").write_text("int f(int x) { return x + 1; }")
    run_shell(f"""{compiler} -g -fno-asynchronous-unwind-tables -S a.c; sed '{to_bare_metal}' a.s > bare.s
           {compiler} -c a.s bare.s""", tmp_path)
    assert lint(RULES, tmp_path / "a.o").rules == {"fde-debug-only"}
    assert lint(RULES, tmp_path / "bare.o").findings == []


@pytest.mark.parametrize("body, expected", [("ret", []), (FRAME, [("fde-missing", "call_weak_fn")])])
def test_startup_helper_with_debug_info(tmp_path, body, expected):
    path = assemble_library(tmp_path, ".hidden call_weak_fn\n" + make_function("call_weak_fn", body), "-g")
    assert get_errors(lint(RULES, path)) == expected


@pytest.mark.parametrize("last, tail, rules", [
    ("ret", ".p2align 6", set()),
    ("ret", '.p2align 4; .asciz "a string"', set()),
    ("jz 1f; ret", "1: ret", {"fde-partial"}),
    ("ret", FRAME, {"fde-partial"}),
])
def test_symbol_that_extends_past_its_fde(tmp_path, last, tail, rules):
    path = assemble_library(tmp_path, make_function("api", f".cfi_startproc; {last}; .cfi_endproc; {tail}"))
    assert lint(RULES, path).rules == rules


def test_function_after_a_final_call_is_not_part_of_the_previous_one(tmp_path):
    assembly = make_function_with_cfi("lea kern(%rip),%rdi; call *%rsi") + f"kern: {FRAME}"
    path = assemble_library(tmp_path, assembly, "-s")
    assert lint(RULES, path).rules == {"fde-missing"}


def test_unexplained_bytes_are_listed(tmp_path):
    report = lint(RULES, assemble_library(tmp_path, make_function_with_cfi("ret") + FRAME, "-s"))
    assert "unreferenced-bytes" in get_excuse_ids(report)


@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_a_stripped_arm_library_without_tables_is_one_finding(tmp_path, mode):
    require_tools(ARM)
    (tmp_path / "a.c").write_text("""int g(void *);
        static int hidden(void *p) { return g(p) + 1; }
        int f(void) { return g(hidden) + 2; }
        int h(void) { return g(0) + 3; }""")
    run_shell(f"{ARM} {mode} -O2 -shared -fPIC -nostdlib a.c -o named; {ARM[:-3]}strip named -o stripped", tmp_path)
    assert len(lint(RULES, tmp_path / "named").get_findings("fde-missing-nodebug")) == 3
    (finding,) = lint(RULES, tmp_path / "stripped").findings
    assert "or the next 2" in finding["message"]


def test_callees_are_discovered_through_a_thumb_switch(tmp_path):
    require_tools(ARM)
    callees = "".join(f"static int f{i}(void) {{ return g({i}) + 1; }}\n" for i in range(6))
    cases = "".join(f"case {i}: return f{i}() + 1;" for i in range(6))
    (tmp_path / "a.c").write_text(f"""int g(int); {callees}
                                      static int pick(int x) {{ switch (x) {{ {cases} }} return 0; }}
                                      int api(int x) {{ return pick(x) + 1; }}""")
    run_shell(f"""{ARM} -mthumb -O1 -fno-inline -shared -fPIC -nostdlib -s a.c -o out
           {ARM[:-3]}objdump -d -Mforce-thumb out | grep tbb""", tmp_path)
    assert lint(RULES, tmp_path / "out").file["coverage"]["unwind"]["total"] == 8


def test_c_code_of_a_stripped_go_program_is_checked(tmp_path):
    require_tools("go")
    (tmp_path / "a.c").write_text(PROGRAM.replace("main", "work"))
    (tmp_path / "go.mod").write_text("module m\n")
    (tmp_path / "m.go").write_text('package main\n// int work(int, char **);\nimport "C"\n'
                                   "func main() { C.work(1, nil) }\n")
    run_shell("go build -ldflags='-s -w' -o out", tmp_path)
    assert lint(RULES, tmp_path / "out").findings == []
    (tmp_path / "k.S").write_text(".text\n" + make_function("kern", FRAME) + '.section .note.GNU-stack,"",@progbits\n')
    run_shell("go build -ldflags='-s -w' -o out", tmp_path)
    assert get_errors(lint(RULES, tmp_path / "out")) == [("fde-missing", "kern")]


def test_debug_frame_alone_is_reported_without_debug_info(tmp_path):
    assembly = ".cfi_sections .debug_frame\n" + make_function_with_cfi("ret")
    report = link_and_lint(tmp_path, assembly, "-shared -nostdlib")
    assert report.rules == {"fde-debug-only"}


@pytest.mark.parametrize("name, rule", [("__clone", "fde-partial"), ("get_pid", "fde-missing-part")])
def test_only_clone_may_end_its_fde_before_a_system_call(tmp_path, name, rule):
    code = make_function(name, f".cfi_startproc; mov $56, %eax; .cfi_endproc; syscall; {FRAME}")
    assert link_and_lint(tmp_path, code, "-shared -nostdlib").rules == {rule}


@pytest.mark.parametrize("tail, rule", [(FRAME, "fde-missing-part"), ("nop; ret", "fde-partial")])
def test_a_frameless_gap_does_not_hide_a_later_gap(tmp_path, tail, rule):
    code = make_function("f", f"nop; .cfi_startproc; xor %eax, %eax; .cfi_endproc; {tail}")
    assert link_and_lint(tmp_path, code, "-shared -nostdlib").rules == {rule}
    assert lint("--select=fde-partial", tmp_path / "out").rules == {"fde-partial"}
