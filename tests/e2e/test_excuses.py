"""The excuse table, and its ids in reports and in --explain."""

import json
import re

import pytest
from harness import ROOT, lint, require_tools, run_dwlint, run_shell


def get_constant_name(excuse_id):
    return "EXCUSE_" + excuse_id.upper().replace("-", "_")


def run_json(*arguments):
    result = run_dwlint("--no-config", "--format=json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def run_explain(ids):
    """Return the output of --explain with normalized whitespace."""
    result = run_dwlint("--explain", ids)
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())


@pytest.fixture(scope="module")
def listing():
    return run_json("--list-rules")


@pytest.fixture(scope="module")
def excuses(listing):
    return {excuse["id"]: excuse for excuse in listing["excuses"]}


@pytest.fixture(scope="module")
def source_text():
    return "\n".join(path.read_text() for name in ("src", "include") for path in (ROOT / name).rglob("*.[ch]"))


@pytest.fixture(scope="module")
def program_directory(tmp_path_factory):
    require_tools("gcc", "objcopy")
    directory = tmp_path_factory.mktemp("excuses")
    (directory / "main.c").write_text("int main(void) { return 0; }\n")
    run_shell(
        """gcc -g -O2 main.c -o dynamic
        gcc -g -O2 -static main.c -o static
        objcopy --add-section .ctf=main.c dynamic with-ctf""",
        directory,
    )
    return directory


def test_ids_are_unique_and_well_formed(listing):
    ids = [excuse["id"] for excuse in listing["excuses"]]
    assert ids and len(ids) == len(set(ids))
    assert [name for name in ids if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", name)] == []
    assert not set(ids) & {rule["rule"] for rule in listing["rules"]}


def test_every_entry_is_complete(excuses):
    assert len({excuse["reason"] for excuse in excuses.values()}) == len(excuses)
    for excuse in excuses.values():
        assert re.fullmatch(r".{10,99}[^.]", excuse["reason"]), excuse
        assert excuse["explanation"].endswith("."), excuse
        rules = excuse["rules"] + excuse["reported_by"]
        assert excuse["rules"] and len(rules) == len(set(rules)), excuse


def test_constant_names_match_the_ids(excuses):
    constants = re.findall(r"^EXCUSE\((\w+),", (ROOT / "include/findings/excuses.def").read_text(), re.M)
    assert [f"EXCUSE_{name}" for name in constants] == [get_constant_name(name) for name in excuses]


def test_every_entry_is_used(excuses, source_text):
    code = re.sub(r"EXCUSE_STATES_VALUE\(.*?\)", "", source_text, flags=re.S)
    used = set(re.findall(r"\bEXCUSE_\w+", code))
    assert [name for name in excuses if get_constant_name(name) not in used] == []


def test_texts_state_the_values_of_their_constants(excuses, source_text):
    by_constant = {get_constant_name(name): excuse for name, excuse in excuses.items()}
    declared_values = {constant: set() for constant in by_constant}
    for value, constants in re.findall(r"^EXCUSE_STATES_VALUE\([^,]+,\s+(\d+),(.*?)\)", source_text, re.M | re.S):
        for constant in re.findall(r"\w+", constants):
            declared_values[constant].add(int(value))
    assert any(declared_values.values())
    for constant, expected in declared_values.items():
        excuse = by_constant[constant]
        text = f"{excuse['reason']} {excuse['explanation']}"
        stated = {int(number.replace(",", "")) for number in re.findall(r"\b[1-9]\d*(?:,\d{3})*\b", text)}
        assert not expected or stated == expected, excuse


def test_each_rule_lists_its_excuses(listing):
    for rule in listing["rules"]:
        assert rule["excuses"] == [excuse["id"] for excuse in listing["excuses"] if rule["rule"] in excuse["rules"]]


@pytest.mark.parametrize(
    "name, expected",
    [("dynamic", "stub-without-fde"), ("static", "stub-without-fde"), ("with-ctf", "unread-ctf")],
)
def test_json_report_has_the_id(program_directory, excuses, name, expected):
    excused = lint(program_directory / name).file["excused"]
    assert expected in [item["id"] for item in excused]
    for item in excused:
        assert set(item) == {"rule", "id", "reason", "count", "symbol"}
        assert item["reason"] == excuses[item["id"]]["reason"]
        assert item["rule"] in excuses[item["id"]]["rules"]


def test_text_report_has_the_id_only_with_all(program_directory):
    path = program_directory / "with-ctf"
    assert "  excused 1 unit-malformed: .ctf is not read [unread-ctf]\n" in run_dwlint("--all", path).stdout
    assert "unread-ctf" not in run_dwlint(path).stdout


def test_every_excuse_is_explained(excuses):
    text = run_explain(",".join(excuses))
    for name, excuse in excuses.items():
        expected = f"{name} (excuse): {excuse['reason']} When it applies {excuse['explanation']}"
        expected += f" Rules {' '.join(excuse['rules'])}"
        if excuse["reported_by"]:
            expected += f" Reported instead by {' '.join(excuse['reported_by'])}"
        assert expected in text


def test_explain_json_has_only_the_selected_entries(excuses):
    output = run_json("--explain=source-not-on-disk")
    assert output["rules"] == [] and output["excuses"] == [excuses["source-not-on-disk"]]
    assert output["excuses"][0]["reported_by"] == ["source-missing"]

    output = run_json("--explain=lsda-*,bare-metal")
    assert [rule["rule"] for rule in output["rules"]] == ["lsda-missing", "lsda-invalid"]
    assert output["excuses"] == [excuses["bare-metal"]]


def test_explain_lists_the_excuses_of_a_rule(excuses):
    expected = f"Excuses prologue-hook {excuses['prologue-hook']['reason']}"
    assert run_explain("call-in-prologue").endswith(expected)
    assert "Excuses" not in run_explain("cu-unsorted")


@pytest.mark.parametrize(
    "argument, expected",
    [
        ("--explain=bare-metl", "did you mean bare-metal?"),
        ("--explain=bare-metal,nothing", "no rule matches 'nothing', and no excuse has that id"),
        ("--explain=,", "the rule list is empty"),
        ("--select=bare-metal", "no rule matches 'bare-metal'"),
    ],
)
def test_unknown_id_is_a_usage_error(argument, expected):
    result = run_dwlint(argument)
    assert result.returncode == 2 and expected in result.stderr
