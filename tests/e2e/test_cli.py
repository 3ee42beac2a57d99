"""Options, exit codes, invalid input, and the report's output path."""

import json
import os
import resource
import shutil
import subprocess

import pytest
from harness import DWLINT, lint, run_dwlint, run_shell
from libraries import build_library


@pytest.fixture(scope="module")
def faulty_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("faulty") / "libfaulty.so", ["no_cfi"])


@pytest.fixture(scope="module")
def valid_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("healthy") / "libhealthy.so")


@pytest.fixture
def stripped_library(valid_library, tmp_path):
    run_shell(f"strip -g '{valid_library}' -o stripped.so", tmp_path)
    return tmp_path / "stripped.so"


def get_enabled_rules(*options):
    rules = json.loads(run_dwlint("--list-rules", "--format=json", *options).stdout)["rules"]
    return {rule["rule"]: rule["severity"] for rule in rules if rule["enabled"]}


@pytest.mark.parametrize(
    "options, exit_code",
    [
        ("", 1),
        ("--fail-on never", 0),
        ("--ignore fde-*", 0),
        ("--select cu-*,line-*", 0),
        ("--select cu-* --select fde-missing", 1),
        ("--warning fde-missing", 0),
        ("--warning fde-missing --fail-on=warning", 1),
        ("--select fde-missing --note fde-missing --fail-on=warning", 0),
        ("--select fde-missing --note fde-missing --fail-on=note", 1),
        ("--note * --error fde-missing", 1),
        ("-j 3 --", 1),
    ],
)
def test_gate(faulty_library, options, exit_code):
    result = run_dwlint(*options.split(), faulty_library)
    assert (result.returncode, result.stderr) == (exit_code, "")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--select fde-mising", "no rule matches 'fde-mising'; did you mean fde-missing?"),
        ("--ignore cu-overlap,nothing-*", "no rule matches 'nothing-*'"),
        ("--select=,", "the rule list is empty"),
        ("--baseline=", "the value is empty"),
        ("--select fde-missing --ignore fde-*", "no rule is enabled"),
        ("--explain nothing", "no rule matches"),
        ("--formt json", "did you mean format?"),
        ("--format xml", "'xml' is not one of text, json"),
        ("--all=1", "--all takes no value"),
        ("--jobs", "--jobs needs a value"),
        ("-x", "unknown option -x"),
        ("-j0", "not a number from 1"),
        ("-j2x", "not a number from 1"),
        ("--min-coverage calls", "is not NAME=PERCENT"),
        ("--min-coverage call=5", "'call' is not one of"),
        ("--min-coverage calls=100.1", "not a percentage"),
        ("--min-coverage calls=nan", "not a percentage"),
        ("--min-coverage calls=99,5", "is not NAME=PERCENT"),
        ("--source-map /build", "is not FROM=TO"),
        ("--at main --format sarif", "--at needs"),
    ],
)
def test_usage_error(valid_library, options, message):
    result = run_dwlint(valid_library, *options.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_missing_path_is_a_usage_error():
    result = run_dwlint()
    assert result.returncode == 2 and "usage" in result.stderr


@pytest.mark.parametrize(
    "options, is_enabled",
    [("", False), ("--select *", False), ("--error *", False), ("--select fde-* --error source-missing", False)]
    + [(f"--{option} source-missing", True) for option in ("enable", "select", "error")],
)
def test_disabled_rule_is_enabled_only_by_exact_name(options, is_enabled):
    assert ("source-missing" in get_enabled_rules(*options.split())) == is_enabled


@pytest.mark.parametrize("content", [None, b"", b"\x7fELF\x02\x01\x01", b"hello, world\n" * 20])
def test_invalid_input_prints_one_error_and_other_inputs_are_checked(faulty_library, tmp_path, content):
    bad = tmp_path / "bad"
    if content is not None:
        bad.write_bytes(content)
    report = lint(bad, faulty_library)
    assert report.status == 2
    assert report.stderr == f"dwlint: {bad}: {report.file['error']}\n"
    assert report.get_symbols("fde-missing") == ["no_cfi"]
    assert "1 could not be checked" in run_dwlint(bad, faulty_library).stdout
    assert run_dwlint("--fail-on=never", bad, faulty_library).returncode == 2


def test_directory_without_binaries_fails(tmp_path):
    result = run_dwlint(tmp_path)
    assert result.returncode == 2 and "nothing to check" in result.stderr


def test_run_fails_if_all_rules_are_skipped(stripped_library, valid_library):
    result = run_dwlint("--select=line-*", stripped_library)
    assert result.returncode == 2 and "no selected rule could run" in result.stderr
    assert run_dwlint("--select=core-*", valid_library).returncode == 2
    assert run_dwlint("--select=line-*,fde-overlap", stripped_library).returncode == 0


def test_debug_file_option_rejects_two_binaries(valid_library, faulty_library):
    result = run_dwlint("--debug-file", valid_library, valid_library, faulty_library)
    assert result.returncode == 2 and "--debug-file requires a single binary" in result.stderr


def test_min_coverage_is_exact(tmp_path):
    path = build_library(tmp_path / "lib.so", ["no_cfi"], healthy=[f"f{i}" for i in range(7)])
    assert lint(path).file["coverage"]["unwind"] == {"covered": 7, "total": 8}
    assert run_dwlint("--ignore=fde-*", "--min-coverage=unwind=87.5%", path).returncode == 0
    result = run_dwlint("--fail-on=never", "--select=cu-*", "--min-coverage=lines=1",
                        "--min-coverage=unwind=87.501", path)
    assert result.returncode == 1
    assert "coverage of unwind is 87.5% (7 of 8), below the required 87.501%" in result.stdout


def test_min_coverage_distinguishes_zero_total_from_unmeasured(valid_library, stripped_library):
    assert lint(valid_library).file["coverage"]["calls"]["total"] == 0
    assert run_dwlint("--min-coverage=calls=100", valid_library).returncode == 0
    result = run_dwlint("--select=fde-overlap", "--min-coverage=calls=50", stripped_library)
    assert result.returncode == 2 and "calls could not be measured" in result.stderr


def test_output_follows_symlink_and_preserves_mode(faulty_library, tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    result = run_dwlint("-o", tmp_path / "link", faulty_library)
    assert (result.returncode, result.stdout) == (1, "")
    assert (tmp_path / "real").read_text() == run_dwlint(faulty_library).stdout
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_failed_write_preserves_the_old_report(valid_library, tmp_path):
    (tmp_path / "report").write_text("old")
    result = run_dwlint("--format=sarif", "-o", tmp_path / "report", valid_library,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert result.returncode == 2 and "File too large" in result.stderr
    assert os.listdir(tmp_path) == ["report"] and (tmp_path / "report").read_text() == "old"


def test_dev_stdout_is_written_in_place(valid_library, tmp_path):
    run_shell(f"{{ echo before; '{DWLINT}' -o /dev/stdout '{valid_library}'; echo after; }} >log", tmp_path)
    assert (tmp_path / "log").read_text() == f"before\n{run_dwlint(valid_library).stdout}after\n"


@pytest.mark.parametrize("target", ["/dev/full", "no/such/directory", "."])
def test_unwritable_output_fails(valid_library, tmp_path, target):
    result = run_dwlint("-o", target, valid_library, cwd=tmp_path)
    assert result.returncode == 2 and f"cannot write {target}" in result.stderr


def test_closed_pipe_fails(valid_library):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([DWLINT, valid_library], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (2, b"")


@pytest.mark.parametrize("option", ["--output", "--write-baseline"])
@pytest.mark.parametrize("input_path", ["lib.so", "."])
def test_input_is_never_overwritten(valid_library, tmp_path, option, input_path):
    shutil.copy(valid_library, tmp_path / "lib.so")
    assert run_dwlint(option, "lib.so", input_path, cwd=tmp_path).returncode == 2
    assert (tmp_path / "lib.so").read_bytes() == valid_library.read_bytes()


@pytest.mark.parametrize("option", ["--output=", "--write-baseline=", "--report=json:"])
@pytest.mark.parametrize("name, command", [
    ("a.tar.gz", "tar czf a.tar.gz lib.so"),
    ("a.tar", "tar cf a.tar --format=v7 lib.so"),
    ("link", "gzip <lib.so >compressed; ln -s compressed link"),
    ("module", "echo '; ModuleID = 1' >module"),
    ("damaged.deb", "echo text >damaged.deb"),
    ("index.json", "echo {} | tee oci-layout >index.json"),
    ("blobs/sha256/0a", "mkdir -p blobs/sha256; echo {} >blobs/sha256/0a"),
])
def test_possible_input_is_never_overwritten(valid_library, tmp_path, option, name, command):
    shutil.copy(valid_library, tmp_path / "lib.so")
    run_shell(command, tmp_path)
    contents = (tmp_path / name).read_bytes()
    result = run_dwlint(option + name, "lib.so", cwd=tmp_path)
    assert result.returncode == 2 and f"refusing to overwrite {name}" in result.stderr
    assert (tmp_path / name).read_bytes() == contents


@pytest.mark.parametrize("option", ["--output=", "--write-baseline=", "--report=json:"])
def test_earlier_output_is_replaced(valid_library, tmp_path, option):
    for _ in range(2):
        assert run_dwlint(f"{option}result", valid_library, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("arguments, expected_status, expected_text", [
    ("a.tar - <&-", 2, "Bad file descriptor"),
    ("a.tar /dev/fd/3 3<&-", 2, "/dev/fd/3: No such file"),
    ("a.tar >&-", 2, "cannot write standard output: Bad file descriptor"),
    ("--report=json:/dev/stderr a.tar 2>&-", 2, "lib.so"),
    ("-o out a.tar <&- >&- 2>&-", 0, ""),
])
def test_closed_standard_descriptor_is_not_reused(valid_library, tmp_path, arguments, expected_status, expected_text):
    shutil.copy(valid_library, tmp_path / "lib.so")
    result = subprocess.run(f"tar cf a.tar lib.so; ulimit -f 4096; '{DWLINT}' {arguments}", shell=True, cwd=tmp_path,
                            capture_output=True, text=True)
    assert result.returncode == expected_status and expected_text in result.stdout + result.stderr


@pytest.mark.parametrize("option",
                         ["baseline", "write-baseline", "output", "debug-file", "sysroot", "libllvm", "config"])
def test_second_path_is_a_usage_error(valid_library, tmp_path, option):
    result = run_dwlint(f"--{option}=a", f"--{option}=b", valid_library, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (2, f"dwlint: --{option} takes one path, but was given both a and b\n")
    assert "one path" not in run_dwlint(f"--{option}=a", f"--{option}=a", valid_library, cwd=tmp_path).stderr
