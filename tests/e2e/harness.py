"""Shared helpers of the end-to-end tests: build an input, run dwlint, parse its report."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = ROOT / "testdata"
DWLINT = Path(os.environ.get("DWLINT", ROOT / "build/src/dwlint")).resolve()


def require_tools(*tools):
    """Skip the test if one of `tools` (program names or absolute paths) is missing. In CI, fail instead."""
    for tool in map(str, tools):
        if not (Path(tool).exists() if tool.startswith("/") else shutil.which(tool)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def run_shell(script, cwd):
    """Run shell commands, stop at the first that fails, and return their output."""
    result = subprocess.run(["sh", "-euc", script], cwd=cwd, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_dwlint(*args, **options):
    """Run dwlint. A crash or a sanitizer's report fails the test regardless of the expected status."""
    options.setdefault("timeout", 120)
    result = subprocess.run([DWLINT, *map(str, args)], capture_output=True, text=True, **options)
    assert result.returncode in (0, 1, 2), result.stderr
    assert "Sanitizer" not in result.stderr and "runtime error:" not in result.stderr, result.stderr
    return result


@dataclass
class Report:
    status: int
    json: dict
    stderr: str

    @property
    def file(self):
        return self.json["files"][0]

    @property
    def findings(self):
        return [finding for file in self.json["files"] for finding in file["findings"]]

    @property
    def rules(self):
        return {finding["rule"] for finding in self.findings}

    @property
    def errors(self):
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def skipped(self):
        return {skip["rule"] for file in self.json["files"] for skip in file["skipped"]}

    def get_findings(self, rule):
        return [finding for finding in self.findings if finding["rule"] == rule]

    def get_symbols(self, rule):
        return [finding["symbol"] for finding in self.get_findings(rule)]


def lint(*args, **options):
    result = run_dwlint("--format=json", *args, **options)
    return Report(result.returncode, json.loads(result.stdout), result.stderr)


def get_symbol_range(path, symbol):
    """Return the address range of `symbol` in `path`, according to readelf."""
    for columns in map(str.split, run_shell(f"readelf -sW '{path}'", ".").splitlines()):
        if columns[-1:] == [symbol] and columns[6] != "UND":
            start = int(columns[1], 16)
            return range(start, start + max(int(columns[2], 0), 1))
    raise LookupError(f"no symbol {symbol} in {path}")
