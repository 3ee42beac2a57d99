"""line-outside-scope and source-mismatch: line numbers checked against the function and the source file."""

import os
import re

import pytest
from harness import DWLINT, ROOT, lint, require_tools, run_shell

RULE = "line-outside-scope"
BUILDS = pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "clang-22 -O0", "clang-22 -O2"])

C_VALID_EDGE_CASES = """
void sink(int);
#define TWICE(n) do { sink(n); sink(n + 1); } while (0)
#define ENTRY(name, a, b) void name##_impl(a, b); void name(void) { name##_impl(1, 2); } void name##_impl(a, b)
static inline __attribute__((always_inline)) void helper(int n)
{
    sink(n);
}
void with_macro(int n)
{
    TWICE(n);
}
ENTRY(wrapped,
      int a,
      int b)
{
    sink(a + b);
}
#ifndef __clang__
void with_nested(int n)
{
    __attribute__((noinline)) void inner(void)
    {
        sink(n);
    }
    inner();
    sink(3);
}
#endif
void with_include(int n)
{
#include "body.inc"
    sink(4);
}
void with_line(int n)
{
    sink(5);
#line 7 "grammar.y"
    helper(n);
    sink(6);
#line 9000 "a.c"
    sink(7);
    helper(n);
}
"""

CXX_VALID_EDGE_CASES = """
int source();
void sink(int);
void defaults(int a = source(),
              int b = source());
struct Members {
    Members() { sink(0); }
    int a = source();
    Members(int);
    int b = source();
};
template <class F> void apply(F f)
{
    f(source());
}
Members::Members(int n)
{
    sink(n);
}
void user()
{
    apply([](int n) {
        sink(n);
    });
    struct Local {
        static void run() { sink(1); }
    };
    Local::run();
    defaults();
    Members members;
    sink(members.a);
}
int global = source();
"""

TWO_FUNCTIONS = """void sink(int);
static inline __attribute__((always_inline)) void helper(int n)
{
    sink(n);
}
void before(void)
{
    sink(1);
    sink(2);
}
void victim(void)
{
    sink(3);
    sink(4);
    helper(5);
    sink(6);
}
"""


def build_library(directory, compiler, source, name="a.c"):
    require_tools(compiler.split()[0])
    (directory / name).write_text(source)
    run_shell(f"{compiler} -g -fPIC -shared {name} -o out", directory)
    return directory / "out"


@BUILDS
@pytest.mark.parametrize("name, source", [("a.c", C_VALID_EDGE_CASES), ("a.cc", CXX_VALID_EDGE_CASES)],
                         ids=["c", "c++"])
def test_valid_edge_cases_have_no_findings(tmp_path, compiler, name, source):
    (tmp_path / "body.inc").write_text("helper(n);\nsink(n);\n")
    report = lint(build_library(tmp_path, compiler, source, name))
    assert report.get_findings(RULE) == [] and RULE not in report.skipped


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_icf_folded_functions_have_no_findings(tmp_path, linker):
    require_tools(f"ld.{linker}" if linker == "gold" else "ld.lld-22")
    source = "void sink(int);\n" + "".join(f"void {name}(void)\n{{\n sink(1);\n sink(2);\n}}\n" for name in "fg")
    flags = f"-O1 -ffunction-sections -fuse-ld={linker} -Wl,--icf=all,-Bsymbolic"
    path = build_library(tmp_path, f"clang-22 {flags}", source)
    assert len(set(re.findall(r"(\w+) T [fg]\n", run_shell("nm out", tmp_path)))) == 1
    assert lint(path).get_findings(RULE) == []


@pytest.mark.parametrize("pattern, replacement, expected_text", [
    (r"\.loc 1 1[34] ", ".loc 1 8 ", "a call in victim is attributed to a.c:8, in the source of before"),
    (r"\.loc 1 17 ", ".loc 1 9 ", "a return from victim is attributed to a.c:9"),
    (r"\.loc 1 14 ", ".loc 1 1000401 ", "a.c:1000401"),
    (r"\.loc 1 4 ", ".loc 1 8 ", "a call in inlined helper is attributed to a.c:8"),
    (r"0xf(?=\t# DW_AT_call_line)", "0x8", "an inlined call in victim is attributed to a.c:8"),
])
def test_a_function_gets_one_finding(tmp_path, pattern, replacement, expected_text):
    (tmp_path / "a.c").write_text(TWO_FUNCTIONS)
    (tmp_path / "a.s").write_text(re.sub(pattern, replacement, run_shell("gcc -g -fPIC -dA -S a.c -o -", tmp_path)))
    run_shell("gcc -shared a.s -o out", tmp_path)
    [finding] = lint(tmp_path / "out").get_findings(RULE)
    assert finding["symbol"] == "victim" and expected_text in finding["message"]


def get_mismatch_messages(path):
    return [finding["message"] for finding in lint("--enable=source-mismatch", path).get_findings("source-mismatch")]


def test_correct_call_line_does_not_mask_rows_in_another_file(tmp_path):
    (tmp_path / "a.c").write_text(TWO_FUNCTIONS)
    text = run_shell("gcc -g -fPIC -S a.c -o -", tmp_path).replace("victim:", 'victim: .file 2 "other.c"')
    (tmp_path / "a.s").write_text(re.sub(r"\.loc 1 (1[2-7]) ", r".loc 2 \1 ", text))
    run_shell("gcc -shared a.s -o out", tmp_path)
    [finding] = lint(tmp_path / "out").get_findings(RULE)
    assert "the entry of victim is attributed to other.c:12" in finding["message"]


def test_partially_inlined_included_body_has_no_findings(tmp_path):
    (tmp_path / "body.inc").write_text("sink(n + 1);\nif (n) return helper(n);\n")
    source = """void sink(int);
        static inline int helper(int n) { sink(n); sink(n * 2); return n; }
        int first(int n) { return helper(n); }
        int second(int n) { return helper(n) + 1; }
        int joined(int n) {
        #include "body.inc"
            return 0;
        }
    """
    path = build_library(tmp_path, "gcc -O2 -flto", source)
    assert "joined, inlined" in run_shell(f"'{DWLINT}' --at joined+0x18 out", tmp_path)
    assert lint(path).get_findings(RULE) == []


@pytest.mark.parametrize("declared_in, finding_count", [("a.h", 0), ("other.c", 1)])
def test_a_function_may_be_declared_at_its_prototype(tmp_path, declared_in, finding_count):
    source = f'void sink(int);\n#line 80 "{declared_in}"\nvoid f(void)\n#line 3 "a.c"\n{{\n sink(1);\n}}\n'
    report = lint(build_library(tmp_path, "gcc", source))
    assert len(report.get_findings(RULE)) == finding_count
    assert [excuse["rule"] for excuse in report.file["excused"]].count(RULE) == 1 - finding_count


def test_function_declared_in_a_header_may_start_with_its_inline_helper(tmp_path):
    source = ('void sink(int);\n#line 7 "a.h"\nstatic inline void helper(void) { sink(1); }\n'
              '#line 80 "a.h"\nvoid f(void)\n#line 3 "a.c"\n{\n helper();\n}\n')
    report = lint(build_library(tmp_path, "gcc -O2", source))
    assert report.get_findings(RULE) == [] and RULE in [excuse["rule"] for excuse in report.file["excused"]]


def test_source_md5_mismatch(tmp_path):
    path = build_library(tmp_path, "clang-22", TWO_FUNCTIONS)
    assert get_mismatch_messages(path) == []
    (tmp_path / "a.c").write_text(TWO_FUNCTIONS.replace("sink(1)", "sink(7)"))
    [message] = get_mismatch_messages(path)
    assert "differs from DW_LNCT_MD5" in message
    assert "source-mismatch" not in lint(path).rules


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_truncated_source(tmp_path, newline):
    path = build_library(tmp_path, "gcc", TWO_FUNCTIONS)
    lines = TWO_FUNCTIONS.splitlines()
    (tmp_path / "a.c").write_bytes(newline.join(lines).encode())
    assert get_mismatch_messages(path) == []
    (tmp_path / "a.c").write_bytes((newline.join(lines[:-1]) + newline).encode())
    [message] = get_mismatch_messages(path)
    assert "line 17 of" in message and "has 16 lines" in message


@pytest.mark.parametrize("kind, reason", [("fifo", "not on disk"), ("huge", "64 MiB")])
def test_source_that_is_not_read_is_excused(tmp_path, kind, reason):
    path = build_library(tmp_path, "clang-22", TWO_FUNCTIONS)
    if kind == "fifo":
        (tmp_path / "a.c").unlink()
        os.mkfifo(tmp_path / "a.c")
    else:
        os.truncate(tmp_path / "a.c", (64 << 20) + 1)
    report = lint("--enable=source-mismatch", path)
    assert report.get_findings("source-mismatch") == []
    assert any(e["rule"] == "source-mismatch" and reason in e["reason"] for e in report.file["excused"])


def test_files_with_the_same_basename_are_distinguished(tmp_path):
    for directory, blank_lines in (("one", ""), ("two", "\n\n")):
        (tmp_path / directory / "impl").mkdir(parents=True)
        (tmp_path / directory / "impl/error.h").write_text(f"{blank_lines}void {directory}(void)\n{{\n" +
                                                           "sink(1);\n" * 5 + "}\n")
    source = 'void sink(int);\n#include "one/impl/error.h"\n#include "two/impl/error.h"\n'
    assert lint(build_library(tmp_path, "gcc", source)).get_findings(RULE) == []


def test_bit_flips_are_detected(tmp_path):
    require_tools("clang-22", "llvm-symbolizer-22", "/usr/include/stb/stb_truetype.h")
    result = run_shell(
        f"'{ROOT}/scripts/flip_bits.py' --dwlint '{DWLINT}' --libraries truetype --flips 10 --require 75",
        tmp_path)
    assert re.search(r"noticed \d+ of 20\n", result)


def test_row_is_checked_against_the_inline_scope_of_its_call(tmp_path):
    """The row of the inlined helper extends over the next call, which belongs to victim."""
    (tmp_path / "a.c").write_text(TWO_FUNCTIONS)
    (tmp_path / "a.s").write_text(re.sub(r"\t\.loc 1 (5|16) .*", "", run_shell("gcc -g -fPIC -S a.c -o -", tmp_path)))
    run_shell("gcc -shared a.s -o out", tmp_path)
    [finding] = lint(tmp_path / "out").get_findings(RULE)
    assert "a call in victim is attributed to a.c:4, in the source of helper" in finding["message"]


def test_a_unit_that_is_scanned_in_many_batches(tmp_path):
    count, faulty = 1500, {1, 700, 1499}
    source = "void sink(int);\nstatic inline __attribute__((always_inline)) void helper(int n) { sink(n); }\n"
    for i in range(count):
        body = 10 * (i - 1 if i in faulty else i) + 11
        source += f"#line {10 * i + 10}\nvoid f{i}(int n) {{\n#line {body}\n helper(n + {i}); }}\n"
    report = lint(build_library(tmp_path, "gcc -O0", source))
    assert {finding["symbol"] for finding in report.get_findings(RULE)} == {f"f{i}" for i in faulty}
    assert report.file["coverage"]["debug_info"]["covered"] == count
