"""--report, --quiet, Markdown, and the summary on standard error with -o."""

import json
import os
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from harness import DWLINT, require_tools, run_dwlint, run_shell
from libraries import SPECIAL_NAME_ESCAPED, build_library, build_library_with_special_name

FORMATS = ["text", "markdown", "html", "json", "sarif", "github", "gitlab", "junit"]


@pytest.fixture(scope="module")
def faulty_library(tmp_path_factory):
    """A library with more findings than the text format lists by default."""
    return build_library(tmp_path_factory.mktemp("faulty") / "lib.so", [f"bare{i}" for i in range(12)])


@pytest.fixture(scope="module")
def library_with_12000_errors(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("crowded") / "lib.so", [f"f{i}" for i in range(12000)])


def parse_markdown(markdown):
    """Parse `markdown` with cmark-gfm and return (tag, element) pairs."""
    require_tools("cmark-gfm")
    tree = subprocess.check_output("cmark-gfm -t xml -e table -e autolink -e strikethrough".split(),
                                   input=markdown.encode())
    return [(element.tag.split("}")[1], element) for element in ElementTree.fromstring(tree).iter()]


def test_each_report_matches_the_output_of_its_format(faulty_library, tmp_path):
    result = run_dwlint(*(f"--report={output_format}:{tmp_path}/a:{output_format}" for output_format in FORMATS),
                        faulty_library)
    assert (result.returncode, result.stdout, result.stderr) == (1, run_dwlint(faulty_library).stdout, "")
    for output_format in FORMATS:
        assert (tmp_path / f"a:{output_format}").read_text() == run_dwlint(f"--format={output_format}",
                                                                           faulty_library).stdout


@pytest.mark.parametrize("options, expected_text", [
    ("--report=json", "not FORMAT:FILE"),
    ("--report=json:", "not FORMAT:FILE"),
    ("--report=pdf:a", "not one of"),
    ("--report=json:a --report=sarif:./a", "same file"),
    ("--report=json:a -o a", "same file"),
    ("--report=json:a --write-baseline=a", "the baseline"),
    ("--report=json:a --report=json:none/b", "cannot write"),
    ("--report=sarif:a --at=bare1", "--at needs"),
])
def test_invalid_report_option_is_rejected_before_linting(faulty_library, tmp_path, options, expected_text):
    result = run_dwlint(*options.split(), faulty_library, cwd=tmp_path)
    assert (result.returncode, result.stdout, os.listdir(tmp_path)) == (2, "", []) and expected_text in result.stderr


def test_write_error_in_one_report_does_not_affect_the_others(faulty_library, tmp_path):
    result = run_dwlint("--report=json:/dev/full", "--report=json:a", faulty_library, cwd=tmp_path)
    assert result.returncode == 2 and "/dev/full" in result.stderr and json.loads((tmp_path / "a").read_text())


def test_report_key_requires_an_explicit_config_option(faulty_library, tmp_path):
    (tmp_path / "dwlint.ini").write_text("[dwlint]\nreport = json:a\nreport = sarif:b\n")
    assert run_dwlint(faulty_library, cwd=tmp_path).returncode == 2 and not (tmp_path / "a").exists()
    assert run_dwlint("--config=dwlint.ini", faulty_library, cwd=tmp_path).returncode == 1
    assert (tmp_path / "a").exists() and (tmp_path / "b").exists()


def test_with_an_output_file_the_log_has_a_summary(faulty_library, tmp_path):
    result = run_dwlint("--format=sarif", "-o", tmp_path / "log", faulty_library)
    assert result.stdout == ""
    assert "12 errors" in result.stderr and run_dwlint(faulty_library).stdout.endswith(result.stderr)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_no_temporary_file(library_with_12000_errors, tmp_path, signal_number):
    reports = [f"--report=sarif:{i}" for i in range(50)]
    with subprocess.Popen([DWLINT, "--format=sarif", "-o", "log", *reports, library_with_12000_errors], cwd=tmp_path,
                          stderr=subprocess.DEVNULL,
                          preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL)) as child:
        while child.poll() is None and not os.listdir(tmp_path):
            pass
        child.send_signal(signal_number)
    assert child.returncode == -signal_number
    assert all(path.name[0] != "." and json.loads(path.read_text()) for path in tmp_path.iterdir())


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_quiet(faulty_library, tmp_path, output_format):
    options = ["-q", f"--format={output_format}", faulty_library]
    output = run_dwlint(*options).stdout
    assert "[fde-missing]" in output and "12 errors" in output and "%" not in output
    result = run_dwlint("--note=*", f"--report={output_format}:{tmp_path}/full", *options)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert "[fde-missing]" in (tmp_path / "full").read_text()
    assert run_dwlint("--note=*", "-o", tmp_path / "log", *options).stderr == ""
    assert "[fde-missing]" in run_dwlint("--note=*", "--fail-on=note", *options).stdout
    assert "[low-coverage]" in run_dwlint("--note=*", "--min-coverage=unwind=99", *options).stdout


def test_notes_are_annotations_only_if_they_fail_the_gate(faulty_library):
    assert run_dwlint("--format=github", "--note=*", faulty_library).stdout == ""
    assert run_dwlint("--format=github", "--note=*", "--fail-on=note",
                      faulty_library).stdout.startswith("::notice file=")


def test_names_are_escaped_in_markdown(tmp_path):
    names = ["@team #1 :smile: www.example.org", "a|b", "a\\|b", "`<b>`", "```", "![a](b) *c* &amp;", "\n# d"]
    for name in names:
        build_library_with_special_name(tmp_path / name)
    elements = parse_markdown(run_dwlint("--format=markdown", "--all", "--by-unit", *names, "@gone <i>",
                                         cwd=tmp_path).stdout)
    assert {kind for kind, _ in elements} == {"document", "heading", "paragraph", "text", "code", "code_block",
                                              "table", "table_header", "table_row", "table_cell"}
    assert not any(set(element.text) & set("@<`!") for kind, element in elements if kind == "text")
    assert any(SPECIAL_NAME_ESCAPED.replace("##[", "\\x23#[") in element.text
               for kind, element in elements if kind == "code_block")
    rows = [(row[0][0].text, row[1][0].text) for kind, row in elements if kind == "table_row" and len(row) == 6]
    escaped_names = [name.replace("\\", "\\x5c").replace("`", "\\x60").replace("\n", "\\x0a") for name in names]
    assert rows == [(name, "1") for name in escaped_names] + [("@gone <i>", "0")]


def test_markdown_shows_a_comparison(tmp_path):
    require_tools("gcc")
    run_shell("""echo 'void g(int); void f(int n) { int a = n * 3; g(a); g(0); }' >f.c
          gcc -g -O0 -shared f.c -o old.so; gcc -g -O2 -fno-var-tracking -shared f.c -o new.so""", tmp_path)
    elements = parse_markdown(run_dwlint("--format=markdown", "--compare=old.so", "new.so", cwd=tmp_path).stdout)
    rows = [["".join(cell.itertext()).strip() for cell in row] for kind, row in elements if kind == "table_row"]
    assert ["frame_pointer", "100.0%", "0.0%", "-100.0"] in rows
    assert ["f", "new.so", "100.0%"] in [row[:3] for row in rows]
    assert run_dwlint("-q", "--compare=new.so", "new.so", cwd=tmp_path).stdout == ""


def test_markdown_fits_a_job_summary(library_with_12000_errors):
    markdown = run_dwlint("--format=markdown", "--all", library_with_12000_errors).stdout
    assert 1000000 < len(markdown.encode()) <= 1 << 20 and "12,000 errors" in markdown
    assert [element[0].text
            for kind, element in parse_markdown(markdown) if kind == "strong"] == ["The report was truncated"]


def test_markdown_fits_a_comment(tmp_path):
    markdown = run_dwlint("--format=markdown", *(f"{'x' * 200}{i}" for i in range(400)), cwd=tmp_path).stdout
    assert len(markdown.encode()) <= 65536 and "The report was truncated" in markdown


def test_sarif_doubles_braces_and_gives_an_offset_its_section(tmp_path):
    build_library(tmp_path / "lib.so", ["bare"])
    run_shell("gcc -g -c code.s; objcopy --redefine-sym 'bare=f{0}' code.o", tmp_path)
    (log,) = json.loads(run_dwlint("--format=sarif", "--select=fde-missing", tmp_path / "code.o").stdout)["runs"]
    (result,) = log["results"]
    address = result["locations"][0]["physicalLocation"]["address"]
    assert result["message"]["text"].endswith("in f{{0}}") and address["offsetFromParent"] > 0
    assert log["addresses"][address["parentIndex"]] == {"name": ".text", "kind": "section"}


def test_by_unit_reports_that_ir_is_unsupported(tmp_path):
    require_tools("clang-19")
    run_shell("echo 'void f(void) {}' | clang-19 -g -S -emit-llvm -xc - -o f.ll", tmp_path)
    assert "f.ll: no metrics by unit: LLVM IR" in run_dwlint("--by-unit", "f.ll", cwd=tmp_path).stdout
