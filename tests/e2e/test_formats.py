"""Each format is parsed by an independent parser and meets the requirements of the service that consumes it."""

import gzip
import json
import random
import re
from urllib.parse import unquote_to_bytes

import attr
import junitparser
import pytest
import sarif_om
from harness import get_symbol_range, lint, run_dwlint
from libraries import (SPECIAL_NAME, SPECIAL_NAME_ESCAPED, build_library, build_library_with_calls,
                       build_library_with_special_name)

SPECIAL_NAME_IN_JSON = SPECIAL_NAME.decode(errors="replace")
SPECIAL_DIRECTORY = "a dir, with: 100%"

# The class of each SARIF property that holds objects. The classes are generated from the schema.
SARIF_CLASSES = {
    "runs": "Run", "tool": "Tool", "driver": "ToolComponent", "rules": "ReportingDescriptor",
    "shortDescription": "MultiformatMessageString", "fullDescription": "MultiformatMessageString",
    "help": "MultiformatMessageString", "defaultConfiguration": "ReportingConfiguration",
    "invocations": "Invocation", "toolExecutionNotifications": "Notification", "results": "Result",
    "message": "Message", "locations": "Location", "physicalLocation": "PhysicalLocation", "region": "Region",
    "artifactLocation": "ArtifactLocation", "analysisTarget": "ArtifactLocation", "address": "Address",
    "logicalLocations": "LogicalLocation", "addresses": "Address",
}


def make_sarif_object(name, value):
    """Convert `value` to the SARIF class `name`. Fails on an unknown property or a missing required one."""
    if isinstance(value, list):
        return [make_sarif_object(name, item) for item in value]
    sarif_class = getattr(sarif_om, name)
    fields = {field.metadata["schema_property_name"]: field.name for field in attr.fields(sarif_class)}
    return sarif_class(**{fields[k]: make_sarif_object(SARIF_CLASSES[k], v) if k in SARIF_CLASSES else v
                          for k, v in value.items()})


def parse_sarif_run(text):
    (run,) = make_sarif_object("SarifLog", json.loads(text)).runs
    return run


def parse_workflow_commands(text):
    """Parse `text` as GitHub's runner does, into (command, properties, message) tuples."""

    def unescape(value, *codes):
        for code in (*codes, "0D", "0A", "25"):
            value = value.replace(f"%{code}", chr(int(code, 16)))
        return value

    commands = []
    for line in text.splitlines():
        command, properties, message = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        pairs = (pair.split("=", 1) for pair in properties.split(","))
        commands.append((command, {key: unescape(value, "3A", "2C") for key, value in pairs}, unescape(message)))
    return commands


def parse_junit_cases(text):
    (suite,) = junitparser.JUnitXml.fromstring(text.encode())
    cases = list(suite)
    assert suite.tests == len(cases) == len({case.name for case in cases})
    assert suite.failures == sum(isinstance(result, junitparser.Failure) for case in cases for result in case.result)
    return cases


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two libraries with the same name and defect, a library with line-0 calls, and a non-ELF input."""
    root = tmp_path_factory.mktemp("project")
    build_library_with_special_name(root / SPECIAL_DIRECTORY / "lib.so")
    build_library_with_special_name(root / "other/lib.so")
    build_library_with_calls(root / "calls/calls.so", "ab")
    (root / "broken.so").write_text("not ELF")
    return root


def get_report(project, output_format, *options):
    inputs = [f"{SPECIAL_DIRECTORY}/lib.so", "other/lib.so", "calls/calls.so", "broken.so"]
    result = run_dwlint(f"--format={output_format}", "--select=fde-missing,call-no-line", *options, *inputs,
                        cwd=project)
    assert result.returncode == 2
    assert "\x1b" not in result.stdout and "##[" not in result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def many_findings_arguments(tmp_path_factory):
    """Arguments that produce two warnings, followed by more errors than any service accepts."""
    root = tmp_path_factory.mktemp("crowded")
    many = build_library(root / "many.so", [f"f{i}" for i in range(25010)])
    return ["--select=fde-missing,call-no-line", build_library_with_calls(root / "calls.so", "ab"), many]


def test_json(project):
    files = json.loads(get_report(project, "json"))["files"]
    (finding,) = files[0]["findings"]
    assert finding["symbol"] == finding["function"] == SPECIAL_NAME_IN_JSON
    assert finding["source"]["file"] == f"{project}/{SPECIAL_DIRECTORY}/code.s"
    assert [file["error"] is None for file in files] == [True, True, True, False]


def test_json_has_every_fixed_key(tmp_path):
    path = build_library(tmp_path / "lib.so", ["no_cfi"])
    report = lint(path)
    assert report.json["version"] == 1 and report.json["cores"] == []
    assert set(report.file) >= {"path", "arch", "build_id", "debug_file", "error", "findings", "skipped", "coverage"}
    assert set(report.file["coverage"]) == {"debug_info", "unwind", "lines", "calls", "cfi_verified",
                                            "explained", "runtime_unwind", "frame_pointer",
                                            "variables", "parameters", "inlined"}
    (finding,) = report.errors
    assert set(finding) >= {"rule", "message", "symbol", "function", "section", "offset", "unit", "source"}
    code_range = get_symbol_range(path, "no_cfi")
    assert (finding["address"], finding["size"]) == (hex(code_range.start), len(code_range))


def test_sarif(project):
    log = parse_sarif_run(get_report(project, "sarif"))
    rules = log.tool.driver.rules
    assert all(r.short_description.text and r.help.text and 0 < len(r.full_description.text) <= 1024 for r in rules)
    assert all(rules[result.rule_index].id == result.rule_id for result in log.results)
    assert [(result.rule_id, result.level) for result in log.results] == (
        [("not-checked", "error")] + [("fde-missing", "error")] * 2 + [("call-no-line", "warning")] * 2
    )
    assert len({result.partial_fingerprints["dwlintFingerprint/v1"] for result in log.results}) == 5
    assert not any("primaryLocationLineHash" in result.partial_fingerprints for result in log.results)
    assert log.invocations[0].execution_successful is False

    (location,) = log.results[1].locations
    uri = location.physical_location.artifact_location.uri
    assert re.fullmatch(r"[\w./%]+", uri) and unquote_to_bytes(uri).decode() == f"{SPECIAL_DIRECTORY}/code.s"
    assert location.physical_location.region.start_line > 1 and location.physical_location.address.absolute_address > 0
    assert location.logical_locations[0].decorated_name == SPECIAL_NAME_IN_JSON
    assert "\\[x\\](y)" in log.results[1].message.text


def test_sarif_retains_the_25000_most_severe_results(many_findings_arguments):
    log = parse_sarif_run(run_dwlint("--format=sarif", *many_findings_arguments).stdout)
    assert [result.level for result in log.results] == ["error"] * 25000
    assert log.invocations[0].tool_execution_notifications[0].message.text.startswith("12 more findings were omitted")


def test_sarif_stays_under_10_mb_gzipped(tmp_path):
    generator = random.Random(1)
    path = build_library(tmp_path / "lib.so", ["f" + generator.randbytes(20000).hex() for _ in range(500)])
    text = run_dwlint("--format=sarif", "--select=fde-missing", path).stdout
    log = parse_sarif_run(text)
    assert len(gzip.compress(text.encode(), 1)) < 10e6 and 50 < len(log.results) < 500
    assert log.invocations[0].tool_execution_notifications[0].message.text.startswith(f"{500 - len(log.results)} more")


def test_github(project):
    commands = parse_workflow_commands(get_report(project, "github"))
    assert [(command, properties["title"], properties["file"]) for command, properties, _ in commands] == [
        ("error", "not-checked", "broken.so"),
        ("error", "fde-missing", f"{SPECIAL_DIRECTORY}/code.s"),
        ("error", "fde-missing", "other/code.s"),
        ("warning", "call-no-line", "calls/calls.c"),
        ("warning", "call-no-line", "calls/calls.c"),
    ]
    assert SPECIAL_NAME_ESCAPED.replace("##[", "\\x23#[") + "\nhelp: " in commands[1][2]


def test_github_shows_ten_of_each_severity(many_findings_arguments):
    commands = parse_workflow_commands(run_dwlint("--format=github", *many_findings_arguments).stdout)
    assert [command for command, _, _ in commands] == ["error"] * 10 + ["warning"] * 2 + ["notice"]
    assert commands[-1][2].startswith("25000 more findings were omitted")


def test_gitlab(project):
    issues = json.loads(get_report(project, "gitlab"))
    assert [issue["severity"] for issue in issues] == ["blocker", "major", "major", "minor", "minor"]
    assert [issue["check_name"] for issue in issues[:2]] == ["not-checked", "fde-missing"]
    assert len({issue["fingerprint"] for issue in issues}) == 5
    assert all(issue["location"]["lines"]["begin"] >= 1 for issue in issues)
    assert issues[1]["location"]["path"] == f"{SPECIAL_DIRECTORY}/code.s"
    assert SPECIAL_NAME_IN_JSON in issues[1]["description"]


def test_source_outside_the_current_directory(project):
    arguments = ["--select=fde-missing", project / "other/lib.so"]
    (issue,) = json.loads(run_dwlint("--format=gitlab", *arguments, cwd=project / "calls").stdout)
    assert issue["location"]["path"] == "../other/code.s"
    (result,) = parse_sarif_run(run_dwlint("--format=sarif", *arguments, cwd=project / "calls").stdout).results
    assert result.locations[0].physical_location.artifact_location.uri == (project / "other/code.s").as_uri()


@pytest.mark.parametrize("fail_on, warning", [("error", []), ("warning", [junitparser.Failure])])
def test_junit(project, fail_on, warning):
    cases = parse_junit_cases(get_report(project, "junit", f"--fail-on={fail_on}"))
    outcomes = [[type(result) for result in case.result] for case in cases]
    assert outcomes == [[junitparser.Error], [junitparser.Failure], [junitparser.Failure], warning, warning]
    assert cases[0].classname == "broken.so"
    assert SPECIAL_NAME_ESCAPED in cases[1].name and SPECIAL_NAME_ESCAPED in cases[1].result[0].message


def test_junit_of_a_clean_file_has_a_passing_case(tmp_path):
    path = build_library(tmp_path / "lib.so")
    (case,) = parse_junit_cases(run_dwlint("--format=junit", "--select=fde-*", path).stdout)
    assert case.result == []


def test_junit_reports_the_omitted_count(many_findings_arguments):
    cases = parse_junit_cases(run_dwlint("--format=junit", *many_findings_arguments).stdout)
    assert len(cases) == 25001 and cases[-1].result[0].message.startswith("12 more findings were omitted")


@pytest.mark.parametrize("output_format", ["text", "markdown", "json", "sarif", "github", "gitlab", "junit"])
def test_gate_failure_reason_is_in_every_format(project, tmp_path, output_format):
    options = [f"--format={output_format}", "-o", tmp_path / "report", "--min-coverage=calls=99"]
    assert run_dwlint(*options, project / "calls/calls.so", project / "broken.so").returncode == 2
    text = (tmp_path / "report").read_text()
    assert re.search(r"coverage of calls is 60.0%(25)? \(3 of 5\)", text) and "broken.so" in text
