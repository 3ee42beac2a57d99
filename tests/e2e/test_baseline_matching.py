"""Which recorded file an input is compared with, and the status when there is none."""

import json
import re
import shutil

import pytest
from harness import TESTDATA, lint, require_tools, run_dwlint, run_shell
from libraries import build_library, build_library_with_calls, build_library_with_special_name

LONG_NAME = "function_with_a_name_that_is_too_long_to_be_stored_as_text"
SOURCE = "int use(int);\n" + "".join(
    f"int {name}(int n) {{ int sum = 0; while (n--) sum += use(n + {len(name)}); return sum; }}\n"
    for name in ("parse", "format", LONG_NAME))


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """`old` and its `baseline`, `regressed` without debug info, and `unrelated` with other functions."""
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("builds")
    (directory / "a.c").write_text(SOURCE)
    run_shell("gcc -O1 -g -fPIC -shared a.c -o old; gcc -O1 -fPIC -shared a.c -o regressed", directory)
    build_library(directory / "unrelated")
    assert run_dwlint("--write-baseline=baseline", "old", cwd=directory).returncode == 0
    return directory


@pytest.mark.parametrize("build, expected_status", [("old", 0), ("regressed", 1), ("unrelated", 2)])
def test_renamed_input_is_matched_by_its_functions(tmp_path, builds, build, expected_status):
    shutil.copy(builds / build, tmp_path / "new-name")
    for option in f"--baseline={builds}/baseline", f"--compare={builds}/old":
        result = run_dwlint("--select=coverage-dropped,fde-*", option, tmp_path)
        assert result.returncode == expected_status
        assert ("nothing was compared" in result.stderr) == (expected_status == 2)
    with open(builds / build) as standard_input:
        assert lint(f"--baseline={builds}/baseline", "-", stdin=standard_input).status == expected_status


def test_renamed_file_keeps_its_known_findings_once(tmp_path):
    run_dwlint("--write-baseline=known", build_library(tmp_path / "old/app", ["bare"]), cwd=tmp_path)
    copies = [build_library(tmp_path / "new" / name, ["bare"]) for name in ("first", "second")]
    report = lint("--baseline=known", copies[0], cwd=tmp_path)
    assert (report.status, report.json["notices"], report.json["baseline"]["gone"]) == (0, [], 0)
    report = lint("--baseline=known", *copies, cwd=tmp_path)
    assert [len(file["findings"]) for file in report.json["files"]] == [0, 1]


@pytest.mark.parametrize("member", ["out (x86)/app", "a)b/app", "a(b/app", "@scope/app"])
def test_member_name_does_not_depend_on_its_directory(tmp_path, member):
    build_library(tmp_path / "tree" / member, ["bare"])
    run_shell("tar -cf 'p (1).tar' -C tree .", tmp_path)
    assert run_dwlint("--write-baseline=known", "p (1).tar", cwd=tmp_path).returncode == 0
    baseline = json.loads((tmp_path / "known").read_text())
    assert {entry["file"] for entry in baseline["files"] + baseline["findings"]} == {"app"}


@pytest.mark.parametrize("option", ["--baseline=baseline", "--compare=old"])
def test_baseline_is_rewritten_only_if_the_gate_passes(tmp_path, builds, option):
    output = tmp_path / "output"
    result = run_dwlint(option, "--write-baseline", output, "regressed", cwd=builds)
    assert result.returncode == 1 and "was not written" in result.stderr and not output.exists()
    assert run_dwlint(option, "--write-baseline", output, "old", cwd=builds).returncode == 0
    assert output.read_text() == (builds / "baseline").read_text()


@pytest.mark.parametrize("percent, expected_status", [(50, 0), (51, 1)])
def test_min_coverage_applies_when_a_baseline_is_written(tmp_path, percent, expected_status):
    library = build_library(tmp_path / "lib.so", ["bare"])
    result = run_dwlint(f"--min-coverage=unwind={percent}", "--write-baseline=known", library, cwd=tmp_path)
    assert (result.returncode, (tmp_path / "known").exists()) == (expected_status, expected_status == 0)


@pytest.mark.parametrize("flags", ["-g", "-s"])
def test_library_of_data_meets_any_min_coverage(tmp_path, flags):
    (tmp_path / "data.c").write_text("const int table[] = {1, 2};")
    (tmp_path / "code.c").write_text("int use(void); int main(void) { return use() + 1; } int use(void) { return 1; }")
    run_shell(f"gcc {flags} -shared data.c -o data.so;"
              f"gcc {flags} -fno-asynchronous-unwind-tables -fomit-frame-pointer code.c -o code", tmp_path)
    options = "--fail-on=never", "--min-coverage=frame_pointer=100", "--min-coverage=lines=100"
    assert run_dwlint(*options, tmp_path / "data.so").returncode == 0
    assert run_dwlint(*options, tmp_path / "code").returncode != 0


def test_data_library_without_eh_frame_from_mold(tmp_path):
    require_tools("gcc", "mold")
    run_shell("echo 'const int table[] = {1, 2};' >a.c; gcc -fuse-ld=mold -g -O2 -shared -fPIC a.c -o a.so", tmp_path)
    assert lint(tmp_path / "a.so").errors == []


@pytest.mark.parametrize("build, is_written", [("old", True), ("regressed", False)])
def test_fail_on_never_does_not_record_a_regression(tmp_path, builds, build, is_written):
    result = run_dwlint("--fail-on=never", "--baseline", builds / "baseline", "--write-baseline", tmp_path / "updated",
                        builds / build)
    assert (result.returncode, (tmp_path / "updated").exists()) == (0, is_written)
    assert ("there are new errors" in result.stderr) != is_written


def test_llvm_ir_is_compared(tmp_path):
    require_tools("clang-19")
    (tmp_path / "a.c").write_text(SOURCE)
    text = run_shell("clang-19 -g -S -emit-llvm a.c -o -", tmp_path)
    (tmp_path / "old.ll").write_text(text)
    (tmp_path / "lossy.ll").write_text(re.sub(r"(call i32 @use.*), !dbg !\d+", r"\1", text))
    (tmp_path / "b.c").write_text(SOURCE.replace("return sum", "return use(sum)"))
    run_shell("clang-19 -g -S -emit-llvm b.c -o edited.ll; clang-19 -S -emit-llvm a.c -o bare.ll", tmp_path)
    run_dwlint("--write-baseline=known", "old.ll", cwd=tmp_path)
    for option in "--compare=old.ll", "--baseline=known":
        statuses = [lint("--select=coverage-dropped", option, f"{name}.ll", cwd=tmp_path).status
                    for name in ("edited", "lossy", "bare")]
        assert statuses == [0, 1, 1]


def build_recorded_libraries(directory):
    """The inputs of testdata/baselines, besides `old`. Earlier versions of dwlint wrote those files."""
    return [build_library(directory / "x/lib.so", ["a", "b"]), build_library(directory / "y/lib.so", ["a"]),
            build_library(directory / "long/liblong.so.1.2", [LONG_NAME * 8, "_ZN2ns3BoxIiE3getEv", "f.constprop.0"]),
            build_library_with_special_name(directory / "special/special.so"),
            build_library_with_calls(directory / "calls/calls.so", "bd")]


@pytest.mark.parametrize("version", [1, 2])
def test_every_finding_of_an_older_format_stays_known(tmp_path, version):
    option = f"--baseline={TESTDATA}/baselines/format-{version}.json"
    paths = build_recorded_libraries(tmp_path)
    assert len(lint(*paths).get_findings("fde-missing")) == 7
    report = lint(option, *paths)
    assert (report.status, report.findings, report.json["baseline"]["gone"]) == (0, [], 0)
    build_library(paths[1], ["a", "c"])
    assert lint(option, *paths).get_symbols("fde-missing") == ["c"]


def test_metrics_of_format_2_are_compared(tmp_path, builds):
    option = f"--baseline={TESTDATA}/baselines/format-2.json"
    assert [lint(option, builds / name).status for name in ("old", "regressed", "unrelated")] == [0, 1, 2]


@pytest.mark.parametrize("valid_text, invalid_text", [
    ('"counts": [', '"counts": [1, '), ('"counts": [1', '"counts": [2'), ('"counts": [1', '"counts": ["1"'),
    ('"hash": "', '"hash": "0'), ('"name": "parse", ', ""), ('"parse", "size": ', '"parse", "size": -'),
])
def test_invalid_function_entry_is_rejected(tmp_path, builds, valid_text, invalid_text):
    (tmp_path / "invalid").write_text((builds / "baseline").read_text().replace(valid_text, invalid_text))
    result = run_dwlint("--baseline", tmp_path / "invalid", builds / "old")
    assert result.returncode == 2 and "invalid baseline: files[0]: functions[]" in result.stderr


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Programs whose only function is main."""
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("programs")
    (directory / "app.c").write_text("int puts(const char *); int main(int c, char **v) { return puts(*v) + c; }")
    (directory / "other.c").write_text("int main(void) { return 0; }")
    run_shell("gcc -O2 -g app.c -o old; gcc -O2 app.c -o regressed; gcc -O2 -g other.c -o unrelated", directory)
    return directory


@pytest.mark.parametrize("old_name, new_name, expected_status", [
    ("app-v1.2", "app-v1.3-SNAPSHOT", 1), ("app-1.2.0", "app-1.2.0-5-gabc123", 1), ("app", "app-1.3", 1),
    ("app_1.2+nightly", "app", 1), ("app", "app-server-1.3", 0), ("app", "app-2", 0),
])
def test_program_is_matched_by_the_name_before_its_version(tmp_path, builds, programs, old_name, new_name,
                                                           expected_status):
    for build, name in ("old", old_name), ("regressed", new_name):
        (tmp_path / build).mkdir()
        shutil.copy(programs / build, tmp_path / build / name)
        shutil.copy(builds / "old", tmp_path / build / "lib.so")
    report = lint("--select=coverage-dropped", "--compare=old", "regressed", cwd=tmp_path)
    assert (report.status, len(report.json["notices"])) == (expected_status, 1 - expected_status)


@pytest.mark.parametrize("recorded, given, expected_status", [
    ("old", "old", 0), ("regressed", "regressed", 0), ("old", "unrelated", 2), ("regressed", "unrelated", 2),
])
def test_program_with_only_main_is_matched_on_standard_input(tmp_path, programs, recorded, given, expected_status):
    run_dwlint("--write-baseline=known", programs / recorded, cwd=tmp_path)
    with open(programs / given) as standard_input:
        assert lint(f"--baseline={tmp_path}/known", "-", stdin=standard_input).status == expected_status


@pytest.mark.parametrize("option, disabled_rule", [
    ("--select=coverage-dropped", "fde-missing"), ("--ignore=coverage-dropped", "coverage-dropped"),
    ("--ignore=call-no-line", None),
])
def test_update_requires_every_rule_that_the_baseline_records(tmp_path, option, disabled_rule):
    library = build_library(tmp_path / "lib.so", ["bare"])
    run_dwlint("--write-baseline=known", library, cwd=tmp_path)
    original = (tmp_path / "known").read_text()
    result = run_dwlint("--baseline=known", "--write-baseline=known", option, library, cwd=tmp_path)
    assert result.returncode == (2 if disabled_rule else 0)
    assert (f"while {disabled_rule} is disabled" in result.stderr) == bool(disabled_rule)
    assert (tmp_path / "known").read_text() == original
