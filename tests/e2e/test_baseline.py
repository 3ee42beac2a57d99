"""With a baseline, the gate fails on new findings only."""

import json

import pytest
from harness import get_symbol_range, lint, run_dwlint
from libraries import build_library, build_library_with_calls, build_library_with_special_name


@pytest.fixture
def baseline(tmp_path):
    return tmp_path / "baseline.json"


def write_baseline(baseline, *inputs):
    result = run_dwlint("--write-baseline", baseline, *inputs)
    assert result.returncode == 0, result.stderr


def test_baseline_matches_after_a_rebuild_moves_every_address(tmp_path, baseline):
    old = build_library(tmp_path / "build-1/libfoo.so.1.2", ["a", "b"])
    new = build_library(tmp_path / "elsewhere/libfoo.so.1.3", ["b", "a"], healthy=[f"f{i}" for i in range(500)])
    assert all(get_symbol_range(old, name) != get_symbol_range(new, name) for name in "ab")
    write_baseline(baseline, old)
    report = lint("--baseline", baseline, "--fail-on=note", new)
    assert (report.status, report.findings, report.json["baseline"]["gone"]) == (0, [], 0)
    assert {f["fingerprint"] for f in lint(old).findings} == {f["fingerprint"] for f in lint(new).findings}

    first = json.loads(baseline.read_text())["findings"]
    write_baseline(baseline, new)
    assert json.loads(baseline.read_text())["findings"] == first


def test_gate_fails_when_one_finding_is_fixed_and_another_appears(tmp_path, baseline):
    write_baseline(baseline, build_library(tmp_path / "lib.so", ["a", "b"]))
    report = lint("--baseline", baseline, build_library(tmp_path / "lib.so", ["a", "c"], healthy=["b"]))
    assert report.status == 1 and report.get_symbols("fde-missing") == ["c"]
    assert report.json["baseline"]["gone"] == 1
    assert "baseline.json: 1 finding resolved" in run_dwlint("--baseline", baseline, tmp_path / "lib.so").stdout


def test_baseline_ignores_hashes_and_clone_suffixes(tmp_path, baseline):
    old = ["_ZN3foo3bar17h0123456789abcdefE", "_RNvCs1234_3foo3baz", "f.constprop.0", "g.llvm.123", "h"]
    new = ["_ZN3foo3bar17hfedcba9876543210E", "_RNvCsabcXY_3foo3baz", "f.isra.2", "g.llvm.98765", "h.lto_priv.0"]
    write_baseline(baseline, build_library(tmp_path / "lib.so", old))
    assert run_dwlint("--baseline", baseline, build_library(tmp_path / "lib.so", new)).returncode == 0


def test_only_the_added_call_in_a_known_function_is_reported(tmp_path, baseline):
    write_baseline(baseline, build_library_with_calls(tmp_path / "lib.so", "bd"))
    path = build_library_with_calls(tmp_path / "lib.so", "bcd")
    report = lint("--baseline", baseline, "--error=call-no-line", "--ignore=coverage-dropped", path)
    assert report.status == 1
    assert [f["address"] for f in report.findings] == [lint(path).get_findings("call-no-line")[1]["address"]]


def test_finding_in_another_file_is_new(tmp_path, baseline):
    known = build_library(tmp_path / "libfoo.so", ["a"])
    write_baseline(baseline, known)
    assert run_dwlint("--baseline", baseline, known, build_library(tmp_path / "libbar.so", ["a"])).returncode == 1


def test_files_with_one_name_share_their_count(tmp_path, baseline):
    paths = [build_library(tmp_path / "x/lib.so", ["a"]), build_library(tmp_path / "y/lib.so")]
    write_baseline(baseline, *paths)
    assert run_dwlint("--baseline", baseline, *reversed(paths)).returncode == 0
    build_library(paths[1], ["a"], healthy=["other"])
    result = run_dwlint("--baseline", baseline, *paths)
    assert result.returncode == 1 and result.stdout.startswith(f"{paths[1]}:0x") and ", in a [" in result.stdout


def test_unchecked_entries_are_not_counted_as_gone(tmp_path, baseline):
    paths = [build_library(tmp_path / "libfoo.so", ["a"]), build_library(tmp_path / "libbar.so", ["b"])]
    write_baseline(baseline, *paths)
    assert lint("--baseline", baseline, paths[0]).json["baseline"]["gone"] == 0
    assert lint("--baseline", baseline, "--ignore=fde-*", *paths).json["baseline"]["gone"] == 0


def test_special_characters_in_names_round_trip(tmp_path, baseline):
    path = build_library_with_special_name(tmp_path / "lib\udcff.so")
    write_baseline(baseline, path)
    assert json.loads(baseline.read_text())["version"] == 3
    assert lint("--baseline", baseline, path).findings == []


def test_baseline_is_not_overwritten_after_an_input_error(tmp_path, baseline):
    baseline.write_text("old")
    result = run_dwlint("--write-baseline", baseline, build_library(tmp_path / "lib.so"), tmp_path / "missing")
    assert result.returncode == 2 and "was not written" in result.stderr
    assert baseline.read_text() == "old"


ENTRY = '{"file": "lib.so", "rule": "fde-missing", "name": "a", "count": 1}'


@pytest.mark.parametrize(
    "text",
    [
        f'{{"version": 1, "findings": [{ENTRY}]}}',
        f'\ufeff{{\r\n"findings": [\r\n{ENTRY}\r\n], "version": 1}}\r\n',
        f'{{"version": 1, "findings": [{ENTRY}, {ENTRY}, {ENTRY.replace("fde-missing", "of-a-later-version")}]}}',
    ],
)
def test_format_1_is_read(tmp_path, baseline, text):
    baseline.write_bytes(text.encode())
    report = lint("--baseline", baseline, build_library(tmp_path / "lib.so", ["a", "a.part.0"]))
    assert report.get_symbols("fde-missing") == ["a.part.0"]


@pytest.mark.parametrize(
    "content, message",
    [
        (None, "No such file"),
        (b"", "not valid JSON"),
        (b'{"version": 1, "findings": [\n<<<<<<< HEAD\n', "baseline.json:2: the baseline is not valid JSON"),
        (b'{"version": 4, "entries": {}}', "format version 4"),
        (b'{"findings": [7], "version": 4}', "format version 4"),
        (b'{"version": 1, "findings": [], "findings": []}', "duplicate"),
        (b'{"version": 1, "findings": []}\n{}', "baseline.json:2: the baseline is not valid JSON"),
        (b'{"version": 1, "findings": [],}', "not valid JSON"),
        (b'{"version": 1, "files": []}', 'missing array "findings"'),
        (b"[]", 'missing integer "version"'),
        (b'{"version": 1, "findings": [{"file": "lib.so"}]}', "invalid baseline: findings[0]"),
        (f'{{"version": 1, "findings": [{ENTRY.replace("1", "-1")}]}}'.encode(), '"count" must be between'),
        ('{"version": 1, "findings": []}'.encode("utf-16"), "UTF-16"),
    ],
)
def test_invalid_baseline_is_an_error(tmp_path, baseline, content, message):
    if content is not None:
        baseline.write_bytes(content)
    result = run_dwlint("--baseline", baseline, build_library(tmp_path / "lib.so"))
    assert result.returncode == 2 and message in result.stderr
