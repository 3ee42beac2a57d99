"""Decorators for tests that corrupt one field of a dwarf_builder.Library and assert dwlint's findings."""

import json
import subprocess

from dwarf_builder import Library
from harness import lint, require_tools


def corrupt_and_lint(corrupt, directory):
    require_tools("gcc")
    library = Library()
    corrupt(library)
    path = library.build(directory)
    return path, lint(path)


def get_llvm_categories(path):
    """Return the error categories and subcategories that llvm-dwarfdump --verify reports for `path`."""
    require_tools("llvm-dwarfdump-22")
    summary = path.with_name("llvm.json")
    subprocess.run(["llvm-dwarfdump-22", "--verify", "--quiet", f"--verify-json={summary}", path], timeout=60)
    categories = json.loads(summary.read_text())["error-categories"]
    return {*categories, *(detail for category in categories.values() for detail in category["details"])}


def expect_finding(rule, symbol=None, count=1, also=(), llvm=None, message=""):
    """Expect `count` findings of `rule`, the first in `symbol`, and no other warning or error except those in `also`.

    `llvm` is the category under which llvm-dwarfdump --verify reports the same input.
    """
    def decorate(corrupt):
        def test(tmp_path):
            path, report = corrupt_and_lint(corrupt, tmp_path)
            reported_rules = {f["rule"] for f in report.findings if f["severity"] != "note"}
            assert reported_rules | {rule} == {rule, *also}, report.findings
            assert len(report.get_findings(rule)) == count, report.findings
            first = report.get_findings(rule)[0]
            assert symbol is None or first["symbol"] == symbol, first
            assert message in first["message"], first["message"]
            assert report.status == int(bool(report.errors))
            if llvm:
                assert llvm in get_llvm_categories(path)
        return test
    return decorate


def expect_no_findings(quiet=(), llvm=None):
    """Expect no warning, no error and no note of a rule in `quiet`. `llvm` is LLVM's false-positive category."""
    def decorate(corrupt):
        def test(tmp_path):
            path, report = corrupt_and_lint(corrupt, tmp_path)
            assert [f for f in report.findings if f["severity"] != "note" or f["rule"] in quiet] == []
            assert report.status == 0 and report.skipped == set()
            if llvm:
                assert llvm in get_llvm_categories(path)
        return test
    return decorate
