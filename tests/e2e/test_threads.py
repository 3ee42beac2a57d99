"""A report does not depend on the number of threads. CI also runs this file under ThreadSanitizer."""

import shutil

import pytest
from harness import require_tools, run_dwlint, run_shell
from libraries import build_library, build_library_with_calls

PYTHON = "/usr/bin/python3.11d"


def run_with_each_job_count(*args, **options):
    first, *others = (run_dwlint(f"-j{jobs}", *args, **options) for jobs in (1, 2, 7))
    for other in others:
        assert (other.returncode, other.stdout, other.stderr) == (first.returncode, first.stdout, first.stderr)
    return first


def test_a_large_file():
    require_tools(PYTHON)
    assert '"findings"' in run_with_each_job_count("--format=json", PYTHON).stdout


def test_a_library_with_a_compressed_debug_file(tmp_path):
    require_tools("gcc", "/usr/share/doc/libc6-dbg")
    libc = run_shell("gcc -print-file-name=libc.so.6", tmp_path).strip()
    assert '.debug"' in run_with_each_job_count("--format=json", libc).stdout


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_many_files_with_a_baseline_and_exceptions(tmp_path, output_format):
    originals = [build_library(tmp_path / "src/lib.so", ["a", "b", "c"]),
                 build_library_with_calls(tmp_path / "src/calls.so", "ab")]
    run_shell("gcc -g -c code.s && ar rc libcode.a code.o", tmp_path / "src")
    for i in range(20):
        (tmp_path / f"tree/{i}").mkdir(parents=True)
        for original in [*originals, tmp_path / "src/libcode.a"]:
            shutil.copy(original, tmp_path / f"tree/{i}")
            shutil.copy(original, tmp_path / f"tree/{i}/copy{i}-{original.name}")
    (tmp_path / "dwlint.ini").write_text("[exception]\nrule = fde-missing\nsymbol = b\nreason = r\n")
    assert run_dwlint("--write-baseline=known.json", "tree/1", "tree/7", cwd=tmp_path).returncode == 0
    result = run_with_each_job_count(f"--format={output_format}", "--all", "--baseline=known.json", "tree",
                                     cwd=tmp_path)
    assert result.returncode == 1
