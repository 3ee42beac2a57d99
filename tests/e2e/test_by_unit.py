"""Per-unit and per-function metrics, and code on line 0."""

import re

import pytest
from harness import get_symbol_range, lint, require_tools, run_dwlint, run_shell

SOURCE = """
extern int sink(int);
static __attribute__((noinline)) int local_NAME(int x) { return sink(x) + 1; }
static int small(int x) { return sink(x) * 3; }
__attribute__((visibility("hidden"))) int hidden_NAME(int x) { return sink(x) + 2; }
int global_NAME(int x) { int y = local_NAME(x); return y + small(y) + hidden_NAME(y); }
"""

# Bytes 1 to 3 and byte 5 of `f` are on line 0.
LINE_ZERO_IR = """
target triple = "x86_64-linux-gnu"
define void @_Z1fv() naked uwtable !dbg !3 {
  call void asm sideeffect "nop", ""(), !dbg !DILocation(line: 7, scope: !3)
  call void asm sideeffect "nop; nop; nop", ""(), !dbg !DILocation(line: 0, scope: !3)
  call void asm sideeffect "nop", ""(), !dbg !DILocation(line: 9, scope: !3)
  call void asm sideeffect "nop", ""(), !dbg !DILocation(line: 0, scope: !3)
  call void asm sideeffect "ret", ""(), !dbg !DILocation(line: 11, scope: !3)
  unreachable
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "zero.c", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "f", file: !1, line: 6, unit: !0, spFlags: DISPFlagDefinition,
                            type: !DISubroutineType(types: !{}))
"""

LONG_PATH = "directory_with_a_long_name/" * 5 + "good.c"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("units")
    (directory / LONG_PATH).parent.mkdir(parents=True)
    for name, path in [("good", LONG_PATH), ("bare", "bare.c"), ("nocfi", "nocfi.c")]:
        (directory / path).write_text(SOURCE.replace("NAME", name))
    run_shell(f"""gcc -O2 -fPIC -c -g {LONG_PATH}
           gcc -O2 -fPIC -c bare.c
           gcc -O2 -fPIC -c -g -fno-asynchronous-unwind-tables nocfi.c
           gcc -shared good.o bare.o nocfi.o -o lib.so""", directory)
    return directory


@pytest.fixture(scope="module")
def line_zero_object(tmp_path_factory):
    require_tools("clang-19")
    directory = tmp_path_factory.mktemp("zero")
    (directory / "zero.ll").write_text(LINE_ZERO_IR)
    run_shell("clang-19 -w --target=x86_64-linux-gnu -c zero.ll", directory)
    return directory / "zero.o"


def get_units(*args):
    return {unit["name"]: unit for unit in lint("--by-unit", "--all", *args).file["units"]}


def get_symbols(unit):
    return {function["symbol"] for function in unit["functions"]}


def test_function_metrics_sum_to_unit_and_file_metrics(project):
    file = lint("--by-unit", "--all", project / "lib.so").file
    assert file["coverage"] == lint(project / "lib.so").file["coverage"]
    for parent, children in [(file, file["units"])] + [(unit, unit["functions"]) for unit in file["units"]]:
        for metric in file["coverage"].keys() - {"explained"}:
            for count in "covered", "total":
                assert parent["coverage"][metric][count] == sum(child["coverage"][metric][count] for child in children)


def test_missing_coverage_is_attributed_to_its_unit(project):
    units = get_units(project / "lib.so")
    assert units[LONG_PATH]["coverage"]["runtime_unwind"] == {"covered": 3, "total": 3}
    assert units["nocfi.c"]["coverage"]["runtime_unwind"] == {"covered": 0, "total": 3}
    assert units["bare.c"]["coverage"]["debug_info"] == {"covered": 0, "total": 1}
    assert units["nocfi.c"]["has_debug_info"] and not units["bare.c"]["has_debug_info"]
    function, = units["bare.c"]["functions"]
    code = get_symbol_range(project / "lib.so", "local_bare")
    assert (int(function["address"], 16), function["size"]) == (code.start, len(code))


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_no_function_is_attributed_to_another_source_file(project, linker):
    require_tools(f"ld.{linker}")
    run_shell(f"""gcc -O2 -fPIC -c nocfi.c -o last.o
           gcc -shared -nostartfiles -fuse-ld={linker} bare.o last.o -o {linker}.so""", project)
    units = get_units(project / f"{linker}.so")
    assert {"local_bare"} <= get_symbols(units["bare.c"]) <= {"local_bare", "hidden_bare"}
    assert "global_bare" in get_symbols(units[None])
    assert get_symbols(units.get("nocfi.c", {"functions": []})) <= {"local_nocfi", "hidden_nocfi"}


def test_json_has_units_and_functions_only_on_request(project):
    assert "units" not in lint("--all", project / "lib.so").file
    assert not any("functions" in unit for unit in lint("--by-unit", project / "lib.so").file["units"])


def test_table_is_sorted_worst_first_and_fits_100_columns(project):
    text = run_dwlint("--by-unit", "lib.so", cwd=project).stdout
    lines = text[text.index("lib.so: metrics by unit"):].splitlines()
    rows = lines[3:lines.index("")]
    assert {row.rsplit("  ", 1)[1] for row in rows[:-1]} == {"nocfi.c", "bare.c (no unit)", "(no unit)"}
    assert re.search(r"  \.\.\..*/good\.c$", rows[-1])
    assert max(len(line) for line in lines if not line.startswith("  skipped")) <= 100
    assert LONG_PATH in run_dwlint("--by-unit", "--all", "lib.so", cwd=project).stdout.split("metrics by unit")[1]


def test_config_file_enables_by_unit(project, tmp_path):
    (tmp_path / "dwlint.ini").write_text("[dwlint]\nby-unit = true\n")
    assert "metrics by unit" in run_dwlint(project / "lib.so", cwd=tmp_path).stdout


def test_control_characters_in_unit_names_are_escaped(tmp_path):
    require_tools("gcc")
    (tmp_path / "a\x1b[2Jb.c").write_text("int f(void) { return 1; }")
    run_shell("gcc -g -c a*.c -o a.o", tmp_path)
    text = run_dwlint("--by-unit", tmp_path / "a.o").stdout
    assert "a\\x1b[2Jb.c" in text and "\x1b" not in text


@pytest.mark.parametrize("option, heading", [("--by-unit", "  4 of 7 bytes in f()\n"),
                                             ("--at=f", "has 7 bytes, 4 of them on line 0\n")])
def test_code_on_line_0_is_shown_with_the_line_before(line_zero_object, option, heading):
    assert (heading + "    at .text+0x1..0x4, after /src/zero.c:7\n"
                      "    at .text+0x5..0x6, after /src/zero.c:9\n") in run_dwlint(option, line_zero_object).stdout


def test_at_reports_function_metrics(line_zero_object, project):
    function = lint("--at=f+2", line_zero_object).json["at"][0]["function"]
    assert function == get_units(line_zero_object)["zero.c"]["functions"][0]
    assert function["coverage"]["lines"] == {"covered": 3, "total": 7}
    assert function["line_zero"][0] == {"address": "0x1", "size": 3, "after": {"file": "/src/zero.c", "line": 7}}
    assert "at run time 0%" in run_dwlint("--at=global_nocfi", project / "lib.so").stdout
    assert "at run time 100%" in run_dwlint("--at=global_good", project / "lib.so").stdout
    assert lint("--at=.dynsym+0", project / "lib.so").json["at"][0]["function"] is None
