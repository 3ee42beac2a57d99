"""dwlint.ini: options, and exceptions with their reasons."""

import os

import pytest
from harness import lint, run_dwlint, run_shell
from libraries import build_library

NAMES = ["_ZN2io4readEi", "switch_stack", "switch_back.cold", "x" * 400]


@pytest.fixture(scope="module")
def faulty_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("config") / "out/libfoo.so.1", NAMES)


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: (tmp_path / "dwlint.ini").write_bytes(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "ignore = fde-*",
        "[dwlint]\nfail-on: never\n",
        "\ufeff[dwlint]\r\n; why\r\nwarning = fde-missing  ; until May\r\n",
        "\ufeffwarning = fde-missing # until May\rall = yes\r",
        '[dwlint]\n\tall = true\n\tignore = "fde-*"\n',
        "ignore =\n    cu-*,\n\n    # a comment\n    fde-*\njobs = 1\n",
        "ignore = " + "cu-overlap, " * 40 + "fde-missing ; a long line\n",
        "[DWLint]\nIgnore\u00a0= cu-overlap,\u00a0fde-missing\n",
        "debug-dir=debug\n  fail-on=never\n",
        "min-coverage =\n  unwind=1\nignore = fde-missing\n",
        "debuginfod = false\nignore = fde-missing\nignore = cu-overlap\n",
    ],
)
def test_syntax_variants(faulty_library, write_config, text):
    write_config(text)
    result = run_dwlint(faulty_library)
    assert (result.returncode, result.stderr) == (0, "")
    assert run_dwlint("--no-config", faulty_library).returncode == 1


@pytest.mark.parametrize(
    "text, option",
    [
        ("fail-on = never", "--fail-on=error"),
        ("ignore = fde-missing", "--select=fde-*"),
        ("ignore = fde-missing", "--enable=fde-missing"),
        ("select = cu-*", "--select=fde-*"),
        ("note = fde-*", "--error=fde-missing"),
        ("baseline = missing.json", "--no-baseline"),
    ],
)
def test_command_line_overrides_config(faulty_library, write_config, text, option):
    write_config(text)
    assert run_dwlint(faulty_library).returncode != 1
    assert run_dwlint(option, faulty_library).returncode == 1


@pytest.mark.parametrize(
    "text, message",
    [
        ("all = true\n\nignor = fde-*\n", "3: unknown key 'ignor'; did you mean ignore?"),
        ("all = true\n  ignor = fde-*\n", "2: "),
        ("\r\nselect = nothing\r\n", "2: select: no rule matches"),
        ("[dwlnt]\n", "1: unknown section"),
        ("all = true\njust words\n", "2: expected KEY = VALUE"),
        ("[dwlint\n", "1: expected KEY = VALUE"),
        ("all = maybe\n", "1: all: 'maybe' is neither"),
        ("format = json\nformat = text\n", "2: duplicate key 'format'"),
        ("select =\n", "1: 'select' has no value"),
        ("config = other.ini\n", "1: 'config' works only on the command line"),
        ("[exception]\nrule = fde-*\n[exception]\nrule = cu-*\nreason = r\n",
         "1: [exception] lacks the required key 'reason'"),
        ("\n[exception]\nreason = r\n", "2: [exception] lacks the required key 'rule'"),
        ("[exception]\nrule = fde-*\nreason = r\n  symbl = f\n", "4: unknown key 'symbl'"),
        ("[exception]\nrule=fde-*\nreason=r\n  symbols=f\n", "4: unknown key 'symbols'"),
        ("[exception]\nrule = fde-*\nreason = r\nsymbol =\n", "4: 'symbol' has no value"),
        ("debuginfod = true\n", "1: a configuration file found in the working directory may not set 'debuginfod'"),
        ("output = victim\n", "1: a configuration file found in the working directory"),
        ("write-baseline = victim\n", "1: a configuration file found in the working directory"),
    ],
)
def test_config_error_has_line_number(faulty_library, write_config, text, message):
    write_config(text)
    result = run_dwlint(faulty_library)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"dwlint: dwlint.ini:{message}")
    assert os.listdir() == ["dwlint.ini"]


def test_explicit_config_may_set_outputs_relative_to_its_directory(faulty_library, tmp_path):
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/gate.ini").write_text("output = report.txt\nbaseline = known.json\n")
    result = run_dwlint("--config=ci/gate.ini", "--write-baseline=ci/known.json", faulty_library, cwd=tmp_path)
    assert result.returncode == 0
    assert run_dwlint("--config=ci/gate.ini", faulty_library, cwd=tmp_path).returncode == 0
    assert "in the baseline" in (tmp_path / "ci/report.txt").read_text()


def test_unreadable_config_fails(faulty_library, tmp_path):
    assert "No such file" in run_dwlint("--config=missing.ini", faulty_library, cwd=tmp_path).stderr
    os.mkfifo(tmp_path / "dwlint.ini")
    result = run_dwlint(faulty_library, cwd=tmp_path)
    assert result.returncode == 2 and "not a regular file" in result.stderr


@pytest.mark.parametrize(
    "keys, matched_symbols",
    [
        ("", NAMES),
        ("symbol = switch_*", NAMES[1:3]),
        ("symbol = switch_back", NAMES[2:3]),
        ("symbol = io::read(*)\nsymbol = switch_stack", NAMES[:2]),
        ("symbol =\n  io::read(int)\n  " + "x" * 400, [NAMES[0], NAMES[3]]),
        ("symbol = " + "x" * 399, []),
        ("unit = code.s", NAMES),
        ("unit = ode.s", []),
        ("file = libfoo.so*", NAMES),
        ("file = out/*", NAMES),
        ("file = libbar.so*\nsymbol = switch_*", []),
    ],
)
def test_exception_matches_by_symbol_unit_and_file(faulty_library, write_config, keys, matched_symbols):
    write_config(f"# Accepted findings\n[exception]\nrule = fde-missing\n{keys}\nreason = See bug #12,\n  please.\n")
    report = lint(faulty_library)
    assert report.get_symbols("fde-missing") == [name for name in NAMES if name not in matched_symbols]
    assert report.json["summary"]["excepted"] == len(matched_symbols)
    assert report.status == int(matched_symbols != NAMES)
    warning = 'dwlint: dwlint.ini:2: warning: this exception matches no finding; its reason was "See bug #12, please."'
    assert report.stderr == ("" if matched_symbols else warning + "\n")


def test_exceptions_with_the_same_section_name_are_not_merged(faulty_library, write_config):
    write_config("[exception]\nrule = fde-*\nsymbol = switch_stack\nreason = r\n[exception]\nrule = cu-*\nreason = r\n")
    report = lint(faulty_library)
    assert len(report.get_findings("fde-missing")) == len(NAMES) - 1
    assert [(notice["kind"], notice["line"]) for notice in report.json["notices"]] == [("unused-exception", 5)]
    assert lint("--select=fde-*", faulty_library).json["notices"] == []


@pytest.mark.parametrize("glob", ["libcode.a", "code.o", "libcode.a(code.o)"])
def test_exception_matches_an_archive_or_its_member(faulty_library, write_config, tmp_path, glob):
    run_shell(f"gcc -g -c '{faulty_library.parent}/code.s' && ar rc libcode.a code.o", tmp_path)
    assert run_dwlint("libcode.a").returncode == 1
    write_config(f"[exception vendored]\nrule = fde-missing\nfile = {glob}\nreason = r\n")
    assert run_dwlint("libcode.a").returncode == 0


@pytest.mark.parametrize("line, excepted_count", [
    ("symbol=switch_stack", 1), ("Symbol = switch_stack", 1), ("symbol:\tswitch_stack", 1),
    ("symbol\t=switch_stack", 1), ("symbol=switch_stack\n  [exception]\n  rule=cu-*\n  reason=r", 1),
    ("note: see https://example.org", 4), ("CFLAGS=-O2 causes it", 4), ("file::open does it too", 4),
])
def test_indented_key_is_not_part_of_the_reason(faulty_library, write_config, line, excepted_count):
    write_config(f"[exception]\nrule=fde-*\nreason=Switches stacks.\n  {line}\n")
    assert lint(faulty_library).json["summary"]["excepted"] == excepted_count


def test_indented_section_header_is_not_part_of_the_reason(faulty_library, write_config):
    write_config("[exception]\nrule = cu-*\nreason = r\n  [exception]\n  rule = fde-*\n")
    assert "4: [exception] lacks the required key 'reason'" in run_dwlint(faulty_library).stderr


def test_compare_may_be_repeated(faulty_library, write_config, tmp_path):
    other = build_library(tmp_path / "other/libother.so")
    write_config(f"compare = {faulty_library}\ncompare = {other}\n")
    assert run_dwlint(faulty_library, other).returncode == 0
