"""LLVM IR and bitcode as inputs, and the documented command that finds a missing !dbg in a binary."""

import json
import random
import re
import shutil
import xml.etree.ElementTree as xml

import pytest
from harness import ROOT, lint, require_tools, run_dwlint, run_shell

SOURCE = """volatile int g;
int id(void);
int victim(void)
{
  g = 1;
  return id();
}
"""
CALL = re.compile(r"^ +(?:%\S+ = )?(?:\w*tail )?call (?!.*(?:@llvm\.| asm )).*, !dbg !\d+")


@pytest.fixture(autouse=True)
def require_llvm_tools():
    require_tools("clang-22", "llvm-as-22")


def compile_ir(directory, source, flags="-g", name="a.c"):
    (directory / name).write_text(source)
    return run_shell(f"clang-22 {flags} -S -emit-llvm {name} -o -", directory)


def strip_dbg(line):
    return re.sub(r", !dbg !\d+", "", line)


def strip_call_dbg(ir, callee):
    return re.sub(rf"^ .*call .*{re.escape(callee)}.*", lambda call: strip_dbg(call[0]), ir, flags=re.M)


def lint_text(directory, ir, *options):
    (directory / "x.ll").write_text(ir)
    return lint(*options, directory / "x.ll")


@pytest.fixture
def variants(tmp_path):
    good = compile_ir(tmp_path, SOURCE)
    (tmp_path / "good.ll").write_text(good)
    (tmp_path / "bad.ll").write_text(strip_call_dbg(good, "@id"))
    run_shell("llvm-as-22 good.ll; llvm-as-22 bad.ll", tmp_path)
    return tmp_path


def test_call_without_dbg_is_reported_with_the_preceding_line(variants):
    report = lint(variants / "bad.ll")
    [finding] = report.findings
    assert (finding["rule"], finding["function"]) == ("call-no-dbg", "victim")
    assert finding["message"] == "the call to id after line 5 has no !dbg"
    assert finding["source"] == {"file": str(variants / "a.c"), "line": 5}
    assert report.status == 0 and run_dwlint("--fail-on=warning", variants / "bad.ll").returncode == 1
    assert lint(variants / "good.ll").findings == []


@pytest.mark.parametrize("script, expected_path", [
    ("cp bad.bc in", "in"),
    ("sed '/^; ModuleID/d' bad.ll > in", "in"),
    ("(seq -f '; comment %g' 200; cat bad.ll) > in.ll", "in.ll"),
    ("sed 's/^target triple.*/target triple = \"x86_64-apple-macosx\"/' bad.ll | llvm-as-22 -o in", "in"),
    ("clang-22 -flto=thin -c bad.ll -o in.o", "in.o"),
    ("clang-22 -flto -ffat-lto-objects -c bad.ll -o in.o", "in.o(.llvm.lto)"),
    ("llvm-cat-22 -b good.bc bad.bc good.bc -o in", "in"),
    ("ar rcS in.a good.bc bad.bc", "in.a(bad.bc)"),
    ("ar rcST in.a good.bc bad.bc", "in.a(bad.bc)"),
    ("mkdir in; cp bad.bc a.c in", "in/bad.bc"),
], ids=["bitcode", "text", "comments", "wrapped", "thin-lto", "fat-lto", "modules", "archive", "thin", "directory"])
def test_each_form_of_ir_is_read(variants, script, expected_path):
    run_shell(script, variants)
    report = lint(re.split("[(/]", expected_path)[0], cwd=variants)
    assert report.status == 0 and report.get_symbols("call-no-dbg") == ["victim"]
    assert [file["path"] for file in report.json["files"] if "call-no-dbg" in str(file["findings"])] == [expected_path]


def test_bitcode_of_an_older_clang_is_read(tmp_path):
    require_tools("clang-14")
    (tmp_path / "a.c").write_text(SOURCE)
    run_shell("clang-14 -g -S -emit-llvm a.c", tmp_path)
    (tmp_path / "a.ll").write_text(strip_call_dbg((tmp_path / "a.ll").read_text(), "@id"))
    run_shell("clang-14 -flto -c a.ll", tmp_path)
    assert lint(tmp_path / "a.o").get_symbols("call-no-dbg") == ["victim"]


def test_other_text_in_a_directory_is_not_detected_as_ir(variants):
    run_shell(r"""mkdir d; cp good.bc d; printf 'define rule\n\t@echo $(x)\nendef\n' > d/rules.mk
           printf '%%{\n#include <x>\n%%}\n' > d/lexer.ll; printf '; note\n[a]\nb = 1\n' > d/a.ini""", variants)
    report = lint(variants / "d")
    assert report.status == 0 and report.json["summary"]["passed_over"] == 3


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_dropped_dbg_in_real_code_is_found(tmp_path, level):
    sources = "".join(f'#include "{ROOT}/src/{name}.c"\n' for name in ("input/scan", "cli/settings", "findings/sink"))
    ir = compile_ir(tmp_path, sources, f"-std=gnu23 -g {level} -D_GNU_SOURCE -I{ROOT}/include")
    assert lint_text(tmp_path, ir).findings == []
    lines = ir.splitlines()
    dropped = set(random.Random(1).sample([i for i, line in enumerate(lines) if CALL.match(line)], 200))
    expected = []
    for i, line in enumerate(lines):
        if line.startswith("define "):
            function = re.search(r"@([\w.]+)\(", line)[1]
        if i in dropped:
            lines[i] = strip_dbg(line)
            callee = re.search(r"([@%])([\w.]+)\(", line)
            expected.append((function, f"the call to {callee[2]}" if callee[1] == "@" else "an indirect call"))
    found = lint_text(tmp_path, "\n".join(lines)).get_findings("call-no-dbg")
    assert sorted((f["symbol"], f["message"].split(" after ")[0]) for f in found) == sorted(expected)


@pytest.mark.parametrize("level", ["0", "2"])
def test_ordinary_cxx_and_rust_have_no_warnings(tmp_path, level):
    require_tools("rustc")
    (tmp_path / "a.cc").write_text("""struct S { S(); ~S(); }; S global; thread_local S local; void use(S &);
        void f(int n) { static S once; try { S s; use(s); use(local); } catch (int) { delete[] new S[n]; } }""")
    (tmp_path / "b.rs").write_text("pub fn f(a: &[String]) -> String { a[1].clone() + &a[0] }")
    run_shell(f"""clang-22 -g -O{level} -c -emit-llvm a.cc
           rustc -g -Copt-level={level} --crate-type=lib --emit=llvm-bc b.rs""", tmp_path)
    report = lint("--fail-on=warning", "--min-coverage=calls=50", "a.bc", "b.bc", cwd=tmp_path)
    assert report.status == 0, report.findings


def test_an_invoke_is_a_call_and_names_are_demangled(tmp_path):
    ir = compile_ir(tmp_path, "void g(int);\nvoid f() { try { g(1); } catch (...) {} }", name="a.cc")
    ir = re.sub(r"(to label .*), !dbg !\d+", r"\1", strip_call_dbg(ir, "@__cxa_end_catch"))
    report = lint_text(tmp_path, ir)
    [finding] = report.get_findings("call-no-dbg")
    assert finding["function"] == "f()" and "g(int) after line 2" in finding["message"]
    [generated] = report.get_findings("call-generated")
    assert "__cxa_end_catch" in generated["message"]


@pytest.mark.parametrize("statement, callee, is_call", [
    ("__builtin_memcpy(a, b, n)", "@llvm.memcpy", True),
    ("__builtin_memset(a, 0, 4096)", "@llvm.memset", True),
    ("*a = __builtin_sin(*b)", "@llvm.sin", True),
    ("*a = __builtin_powi(*b, n)", "@llvm.powi", True),
    ("*a = __builtin_lround(*b)", "@llvm.lround", True),
    ("((void (*)(void))a)()", "void %", True),
    ("__builtin_memcpy(a, b, 8)", "@llvm.memcpy", False),
    ("__builtin_memcpy_inline(a, b, 256)", "@llvm.memcpy", False),
    ("*a = __builtin_fabs(*b)", "@llvm.fabs", False),
    ('__asm__("nop")', "asm", False),
])
def test_only_what_becomes_a_call_is_reported(tmp_path, statement, callee, is_call):
    ir = compile_ir(tmp_path, f"void f(double *a, double *b, long n) {{ {statement}; }}", "-g -fno-math-errno")
    assert strip_call_dbg(ir, callee) != ir
    assert lint_text(tmp_path, strip_call_dbg(ir, callee)).get_symbols("call-no-dbg") == ["f"] * is_call


def test_line_zero_is_excused_and_lowers_coverage(variants):
    ir = (variants / "good.ll").read_text().replace("DILocation(line: 6", "DILocation(line: 0")
    report = lint_text(variants, ir, "--min-coverage=calls=100")
    assert report.findings == [] and report.status == 1
    assert [(e["rule"], e["count"]) for e in report.file["excused"]] == [("call-no-dbg", 1)]


@pytest.mark.parametrize("corrupt, expected_message, symbol", [
    (lambda ir: strip_call_dbg(ir, "@id"), "inlinable function call", "victim"),
    (lambda ir: ir.replace("Debug Info Version", "Other"), "Debug Info Version", None),
    (lambda ir: re.sub(r"(DILocation\(line: 6.*scope: )!\d+", r"\1!0", ir), "scope", None),
], ids=["inlinable", "version", "scope"])
def test_debug_info_that_llvm_would_drop(tmp_path, corrupt, expected_message, symbol):
    ir = compile_ir(tmp_path, SOURCE + "int id(void) { return 1; }")
    assert lint_text(tmp_path, ir).findings == []
    report = lint_text(tmp_path, corrupt(ir))
    [error] = report.errors
    assert (error["rule"], error["symbol"], report.status) == ("ir-debug-info-invalid", symbol, 1)
    assert expected_message in error["message"]
    assert ".debug_info" not in run_shell("clang-22 -c x.ll; readelf -SW x.o", tmp_path)


@pytest.mark.parametrize("source, flags, rules", [
    (SOURCE, "", {"debug-info-missing"}), (SOURCE, "-Rpass=inline", {"debug-info-missing"}), ("int data;", "", set())])
def test_ir_without_debug_info(tmp_path, source, flags, rules):
    assert lint_text(tmp_path, compile_ir(tmp_path, source, flags)).rules == rules


@pytest.mark.parametrize("script, expected_message", [
    ("head -c 900 bad.bc > in", "LLVM bitcode is corrupt"),
    ("sed 's/ret i32/rot i32/' bad.ll > in", "expected instruction opcode"),
    (r"printf 'define i32 @f() {\n %%a = add i32 %%a, 1\n ret i32 %%a\n}' > in", "even without its debug info"),
])
def test_corrupt_ir_is_rejected_and_other_inputs_are_checked(variants, script, expected_message):
    run_shell(script, variants)
    report = lint("in", "bad.bc", cwd=variants)
    assert report.status == 2 and expected_message in report.stderr and report.rules == {"call-no-dbg"}


def test_corrupt_bitcode_does_not_abort_the_run(variants):
    generator, original = random.Random(1), (variants / "bad.bc").read_bytes()
    (variants / "d").mkdir()
    for i in range(100):
        data = bytearray(original)
        data[generator.randrange(4, len(data))] ^= 1 << generator.randrange(8)
        (variants / f"d/{i}.bc").write_bytes(data)
    report = lint("-j4", variants / "d")
    assert report.status == 2 and len(report.json["files"]) == 100
    assert all("libLLVM" in line or "LLVM bitcode" in line for line in report.stderr.splitlines())


@pytest.mark.parametrize("library, expected_message", [
    ("./absent.so", "cannot be loaded"), ("libm.so.6", "is not libLLVM"), ("libLLVM-14.so.1", "too old")])
def test_unusable_libllvm(variants, library, expected_message):
    require_tools("clang-14")
    result = run_dwlint("--libllvm", library, ".", cwd=variants)
    assert result.returncode == 2 and expected_message in result.stderr and library in result.stderr
    run_shell("clang-22 -g -c a.c", variants)
    assert run_dwlint("--libllvm", library, "a.o", cwd=variants).returncode == 0


def test_libllvm_is_accepted_as_an_option_but_not_from_an_implicit_config(variants):
    require_tools("clang-19")
    run_shell("clang-19 -g -c -emit-llvm a.c", variants)
    assert run_dwlint("--libllvm=libLLVM.so.19.1", "--min-coverage=calls=100", "a.bc", cwd=variants).returncode == 0
    (variants / "dwlint.ini").write_text("[dwlint]\nlibllvm = x.so\n")
    result = run_dwlint("a.bc", cwd=variants)
    assert result.returncode == 2 and "dwlint.ini:2" in result.stderr


def test_without_libllvm_explicit_ir_is_rejected_and_other_ir_is_skipped(variants, monkeypatch):
    (variants / "none.c").write_text("void *dlopen(const char *name, int flags) { return 0; }")
    run_shell("gcc -shared -fPIC none.c -o none.so; mkdir d; cp bad.bc bad.ll d; gcc -g -c a.c -o d/a.o", variants)
    monkeypatch.setenv("LD_PRELOAD", str(variants / "none.so"))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    result = run_dwlint(variants / "bad.bc")
    assert result.returncode == 2 and "needs libLLVM, and none was found" in result.stderr
    report = lint(variants / "d")
    assert report.status == 0 and report.json["summary"]["passed_over"] == 2


def test_rules_for_another_input_kind_fail_the_run(variants):
    run_shell("clang-22 -g -c a.c", variants)
    for arguments in ("--select=call-no-dbg a.o", "--select=fde-* good.bc", "--min-coverage=unwind=1 good.bc",
                      "--at=victim good.bc"):
        assert run_dwlint(*arguments.split(), cwd=variants).returncode == 2


def test_baseline_matches_old_calls_but_not_new_ones(variants):
    shutil.copy(variants / "bad.ll", variants / "x.ll")
    assert run_dwlint("--write-baseline=known", "x.ll", cwd=variants).returncode == 0
    gate = ("--fail-on=warning", f"--baseline={variants}/known")
    moved = compile_ir(variants, "void other(void);\n" + SOURCE.replace("g = 1", "other()"))
    assert lint_text(variants, strip_call_dbg(moved, "@id"), *gate).status == 0
    [new] = lint_text(variants, strip_call_dbg(strip_call_dbg(moved, "@id"), "@other"), *gate).findings
    assert "other" in new["message"]


@pytest.mark.parametrize("output_format, parse", [("text", str), ("github", str), ("sarif", json.loads),
                                                  ("gitlab", json.loads), ("junit", xml.fromstring)])
def test_each_format_shows_the_call(variants, output_format, parse):
    report = run_dwlint("--fail-on=warning", "--format", output_format, "bad.bc", cwd=variants).stdout
    parse(report)
    assert all(word in report for word in ("call-no-dbg", "victim", "call to id after line 5"))


def test_documented_command_reveals_a_missing_dbg_in_the_binary(variants):
    [recipe] = re.findall(r"^clang (.*use-unknown-locations.*)", (ROOT / "docs/ir.md").read_text(), re.M)

    def find_calls_without_line(name, command):
        run_shell(f"cp {name} kernel.ll; clang-22 {command}", variants)
        return lint(variants / "kernel.o").get_symbols("call-no-line")

    assert find_calls_without_line("bad.ll", recipe) == ["victim"]
    assert find_calls_without_line("good.ll", recipe) == []
    assert find_calls_without_line("bad.ll", "-g -c kernel.ll") == []
