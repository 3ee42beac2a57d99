"""The text report format."""

import os
import pty
import re
import shutil
import socket
import subprocess

from harness import DWLINT, get_symbol_range, run_dwlint, run_shell
from libraries import SPECIAL_NAME_ESCAPED, build_library, build_library_with_calls, build_library_with_special_name


def spawn_on_terminal(*args, **environment):
    """Start dwlint with stdout and stderr on a pty. Return the process and the pty's master side."""
    master, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    process = subprocess.Popen([DWLINT, *args], stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    return process, open(master, "rb", buffering=0)


def read_until(terminal_output, expected=None):
    output = b""
    try:
        while not (expected and expected in output):
            output += terminal_output.read(4096)
    except OSError:  # the pty's slave side was closed
        pass
    return output


def test_a_finding_has_address_name_source_and_help(tmp_path):
    path = build_library(tmp_path / "lib.so", ["_ZN4math6kernelEi"])
    lines = run_dwlint("lib.so", cwd=tmp_path).stdout.splitlines()
    assert lines[0].startswith(f"lib.so:{get_symbol_range(path, '_ZN4math6kernelEi').start:#x}: error: ")
    assert lines[0].endswith(", in math::kernel(int) [fde-missing]")
    assert re.match(r"    at code\.s:\d+", lines[1])
    assert lines[2].startswith("    fix: `.cfi_startproc` before code.s:")
    assert lines[3].startswith("    help: ")
    assert any(line.startswith("lib.so: 1 error, 0 warnings") for line in lines)
    assert "unwinding    functions 50%" in "".join(lines)


def test_long_name_has_template_arguments_elided(tmp_path):
    argument = "X" * 300
    path = build_library(tmp_path / "lib.so", [f"_ZN3BoxI300{argument}ElsEi", "_ZN3BoxIiE3getEv"])
    text = run_dwlint(path).stdout
    assert ", in Box<...>::operator<<(int) [" in text and ", in Box<int>::get() [" in text
    assert argument in run_dwlint("--format=json", path).stdout


def test_an_object_shows_section_and_offset(tmp_path):
    build_library(tmp_path / "lib.so", ["bare"])
    run_shell("gcc -g -c code.s", tmp_path)
    start = get_symbol_range(tmp_path / "code.o", "bare").start
    assert run_dwlint("code.o", cwd=tmp_path).stdout.startswith(f"code.o:.text+{start:#x}: error: ")


def test_findings_are_sorted_by_severity(tmp_path):
    calls = build_library_with_calls(tmp_path / "a/calls.so", "a")
    text = run_dwlint(calls, build_library(tmp_path / "b/lib.so", ["bare"])).stdout
    severities = re.findall(r": (error|warning|note): ", text)
    assert severities[:2] == ["error", "warning"] and set(severities[2:]) <= {"note"}


def test_ten_thousand_findings_fit_on_a_screen(tmp_path):
    path = build_library(tmp_path / "lib.so", [f"f{i}" for i in range(10000)])
    text = run_dwlint(path).stdout
    assert text.count("[fde-missing]") == 5 and text.count("\n") < 30
    assert "... 9,995 more fde-missing (--all lists them)" in text and "10,000 errors" in text
    assert run_dwlint("--all", path).stdout.count("[fde-missing]") == 10000


def test_many_files_fit_on_a_few_screens(tmp_path):
    path = build_library(tmp_path / "src/lib.so", ["a", "b", "c"])
    (tmp_path / "tree").mkdir()
    for i in range(200):
        shutil.copy(path, tmp_path / f"tree/lib{i}.so")
    text = run_dwlint(tmp_path / "tree").stdout
    assert text.count("\n") <= 60
    assert "... 590 more fde-missing" in text and "200 files: 600 errors" in text


def test_call_findings_are_grouped_by_function(tmp_path):
    path = build_library_with_calls(tmp_path / "lib.so", "abcde")
    text = run_dwlint(path).stdout
    assert text.count("[call-no-line]") == 1 and text.count("    also 0x") == 2
    assert "and 2 more in this function" in text and "more call-no-line" not in text
    assert run_dwlint("--all", path).stdout.count("    also 0x") == 4


def test_skipped_rules_are_named_with_their_reason(tmp_path):
    run_shell(f"strip -g {build_library(tmp_path / 'lib.so')}", tmp_path)
    assert re.search(r"^  skipped cu-overlap, .* and \d+ more: \w", run_dwlint(tmp_path / "lib.so").stdout, re.M)


def test_names_and_paths_are_escaped(tmp_path):
    build_library_with_special_name(tmp_path / "::lib\x1b.so")
    result = run_dwlint("::lib\x1b.so", "missing\n\x07", cwd=tmp_path)
    assert SPECIAL_NAME_ESCAPED.replace("##[", "\\x23#[") in result.stdout
    assert not re.search(r"^\s*::|[\x00-\x09\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr, re.M)
    assert result.stderr.startswith("dwlint: missing\\x0a\\x07: ")


def test_colour_only_on_a_terminal(tmp_path):
    path = build_library(tmp_path / "lib.so", ["bare"])
    plain = run_dwlint(path).stdout
    assert "\x1b" not in plain
    assert re.sub(r"\x1b\[[\d;]*m", "", run_dwlint("--color=always", path).stdout) == plain
    for no_color, colored in (("", True), ("1", False)):
        process, terminal_output = spawn_on_terminal(path, NO_COLOR=no_color)
        with process, terminal_output:
            assert (b"\x1b[1;31merror:" in read_until(terminal_output)) == colored


def test_a_long_run_shows_progress_on_a_terminal(tmp_path):
    build_library(tmp_path / "src/lib.so")
    run_shell("strip -g src/lib.so", tmp_path)
    # A server that never responds blocks dwlint until the test has read the status line.
    with socket.create_server(("127.0.0.1", 0)) as server:
        process, terminal_output = spawn_on_terminal(
            "--debuginfod",
            tmp_path / "src/lib.so",
            DEBUGINFOD_URLS=f"http://127.0.0.1:{server.getsockname()[1]}",
            DEBUGINFOD_CACHE_PATH=str(tmp_path / "cache"),
            no_proxy="127.0.0.1",
        )
        assert b"dwlint: 0 of 1 files done; checking " in read_until(terminal_output, b"lib.so")
    with process, terminal_output:
        after_last_erase = read_until(terminal_output).rpartition(b"\r\x1b[K")[2]
    assert b"files done" not in after_last_erase and b"debuginfod failed" in after_last_erase
