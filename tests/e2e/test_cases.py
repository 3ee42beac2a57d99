"""Each script under testdata/cases builds a faulty and a correct variant of one binary.

A script is run in an empty directory once with BAD=1 and once with BAD=0, and writes its binary to `out`.
$TESTDATA is the testdata directory. The script's header has these fields:

    # expect: RULE [in SYMBOL]    reported for the faulty variant only
    # needs: TOOL...              programs other than gcc and binutils
    # options: OPTION...          for dwlint
"""

import re

import pytest
from harness import TESTDATA, get_symbol_range, lint, require_tools, run_shell

CASES = sorted((TESTDATA / "cases").rglob("*.sh"))


def read_header_field(case, key):
    return [line.split() for line in re.findall(rf"^# {key}: (.*)", case.read_text(), re.M)]


def build_and_lint(case, directory, bad):
    directory.mkdir()
    run_shell(f"BAD={bad} TESTDATA='{TESTDATA}' sh -eu '{case}'", directory)
    return lint(*sum(read_header_field(case, "options"), []), directory / "out")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_case(case, tmp_path):
    require_tools("gcc", *sum(read_header_field(case, "needs"), []))
    expected = read_header_field(case, "expect")
    assert expected

    bad = build_and_lint(case, tmp_path / "bad", 1)
    assert bad.status == int(bool(bad.errors))
    for rule, *location in expected:
        assert rule in bad.rules
        if location:
            code = get_symbol_range(tmp_path / "bad/out", location[1])
            findings = bad.get_findings(rule)
            assert any(f["symbol"] == location[1] and int(f["address"], 16) in code for f in findings), findings
    assert {f["rule"] for f in bad.errors} <= {rule for rule, *_ in expected}, "one cause gives one finding"

    good = build_and_lint(case, tmp_path / "good", 0)
    assert good.errors == [] and good.status == 0
    assert not good.rules & {rule for rule, *_ in expected}
