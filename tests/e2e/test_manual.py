"""The manual, the completions and the program agree."""

import json
import re
import subprocess
import sys

import pytest
from harness import DWLINT, ROOT, require_tools, run_dwlint, run_shell

COMPLETION = ROOT / "src/cli/completion"


def get_option_names():
    names = set(re.findall(r"^  (?:-., )?(--[a-z-]+)", run_dwlint("--help").stdout, re.M))
    assert {"--select", "--output", "--version"} <= names
    return names


def test_every_rule_is_explained():
    rules = json.loads(run_dwlint("--no-config", "--list-rules", "--format=json").stdout)["rules"]
    listed_rules = [line.split()[0] for line in run_dwlint("--list-rules").stdout.splitlines()]
    assert listed_rules == [rule["rule"] for rule in rules]
    explanations = " ".join(run_dwlint("--explain=*").stdout.split())
    for rule in rules:
        assert rule["help"] and all(rule[key] in explanations for key in ("summary", "meaning", "breaks", "fix"))


def test_the_generated_pages_are_current():
    subprocess.run([sys.executable, ROOT / "scripts/make_manual.py", "--check", "--dwlint", DWLINT], check=True)


def test_the_man_page_is_clean_and_has_every_option():
    require_tools("mandoc")
    assert run_shell("mandoc -Tlint man/dwlint.1", ROOT) == ""
    page = (ROOT / "man/dwlint.1").read_text().replace("\\-", "-")
    section = page[page.index(".SH OPTIONS"):page.index(".SH BASELINES")]
    assert set(re.findall(r"--[a-z-]+", section)) == get_option_names()


def test_the_manual_has_every_excuse():
    excuses = json.loads(run_dwlint("--no-config", "--list-rules", "--format=json").stdout)["excuses"]
    expected = [excuse["id"] for excuse in excuses]
    assert re.findall(r"^### (.*)", (ROOT / "docs/excuses.md").read_text(), re.M) == expected
    page = (ROOT / "man/dwlint.1").read_text().replace("\\-", "-")
    section = page[page.index(".SH EXCUSES"):page.index(".SH ENVIRONMENT")]
    assert re.findall(r"^\.TP\n\.B (.*)", section, re.M) == expected


def test_links_between_pages_resolve():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    "words, expected",
    [
        ("--fo", ["--format"]),
        ("--format g", ["github", "gitlab"]),
        ("--format = s", ["sarif"]),
        ("--select cu-overlap,lsda-i", ["cu-overlap,lsda-invalid"]),
        ("--select lsda-i", ["lsda-invalid"]),
        ("--explain bare", ["bare-metal"]),
        ("--explain libdw", ["libdw-disagrees", "libdw-needs-aranges", "libdw-merged-function"]),
    ],
)
def test_bash_completes(words, expected):
    script = f"""source '{COMPLETION}/dwlint.bash'
        COMP_WORDS=(dwlint {words}) COMP_CWORD={len(words.split())}
        _dwlint '{DWLINT}' && echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == expected


def test_zsh_completes_every_option():
    require_tools("zsh")
    script = f"_arguments() {{ print -l -- $@ }}; source '{COMPLETION}/dwlint.zsh'"
    specifications = subprocess.check_output(["zsh", "-fc", script], text=True)
    assert set(re.findall(r"(--[a-z-]+)=?\[", specifications)) == get_option_names()
