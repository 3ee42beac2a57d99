#!/usr/bin/env python3
"""Generate docs/rules.md, docs/excuses.md and the RULES and EXCUSES sections of man/dwlint.1 from the tables."""

import argparse
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parents[1]
BEGIN = '.\\" From here to the next comment, scripts/make_manual.py writes this page.\n'
END = '.\\" End of the generated part.\n'

RULES_INTRODUCTION = """\
<!-- scripts/make_manual.py writes this page from include/findings/table.def. -->
# Rules

`dwlint --list-rules` prints these tables, and `dwlint --explain RULE` the text of a rule. Ids start with their family,
so `--select 'fde-*'` picks one.

| Severity | Meaning |
| --- | --- |
| error | A backtrace, an exception or an address lookup goes wrong. The default gate fails |
| warning | Some tools fail, or all do at some instructions, and ordinary toolchains are known to emit it |
| note | Legal, and harmless to most users. A pipeline that promises more raises it with `--error` |

Rules see live code only, not what the linker discarded. A function *with debug info* has a live `DW_TAG_subprogram`
with a range. One cause gives one finding: a unit that cannot be read is reported once, and the rules that needed it are
listed as skipped. An [excuse](excuses.md) is a known reason why a rule does not fire.
"""

EXCUSES_INTRODUCTION = """\
<!-- scripts/make_manual.py writes this page from include/findings/excuses.def. -->
# Excuses

An *excuse* records that a [rule](rules.md) would fire but does not, and why: the defect is harmless, the user cannot
fix it, another rule reports it, or dwlint does not read the data. Excuses do not affect the exit status.

A rule defers to another ("reported instead by") only while that one is enabled, and the options have not lowered its
severity relative to the first. Otherwise the rule reports the defect itself, or is listed as skipped if it
cannot decide.

| Command | Output |
| --- | --- |
| `dwlint --all FILE` | For each rule and excuse, the count, the first symbol, the reason and the id |
| `dwlint --format=json FILE` | The same in each file's `excused`, as `rule`, `id`, `reason`, `count` and `symbol` |
| `dwlint --explain ID` | When an excuse applies, and what stays unchecked |
| `dwlint --explain RULE` | The text of a rule, and its excuses |
| `dwlint --list-rules --format=json` | This table in the `excuses` array, as `id`, `reason`, `rules`, \
`reported_by` and `explanation` |

Ids are stable, and reasons may be reworded, so match on the id in scripts.
"""

EXCUSES_ROFF_INTRODUCTION = """\
.SH EXCUSES
An excuse records that a rule would fire but does not, and why.
.B \\-\\-all
and the JSON report show each with its id.
Excuses do not affect the exit status.
Each entry below gives the reason, when it applies, and what stays unchecked.\
"""


class Rule(TypedDict):
    rule: str
    severity: str
    enabled: bool
    summary: str
    meaning: str
    breaks: str
    fix: str
    excuses: list[str]


class Excuse(TypedDict):
    id: str
    reason: str
    rules: list[str]
    reported_by: list[str]
    explanation: str


RuleGroups = dict[str, list[Rule]]
ExcuseGroups = dict[str, list[Excuse]]


def read_headings(table_name: str) -> dict[str, list[str]]:
    """Map each one-line comment in include/findings/`table_name` to the ids of the entries after it."""
    _, *parts = re.split(r"^/\* (.*) \*/$", (ROOT / "include/findings" / table_name).read_text(), flags=re.M)
    return {heading: re.findall(r'\.name = "(.*?)"', body) for heading, body in zip(parts[::2], parts[1::2])}


def read_tables(dwlint: Path) -> tuple[RuleGroups, ExcuseGroups]:
    """The texts come from the program, and the headings from the comments in its tables."""
    listing = json.loads(subprocess.check_output([dwlint, "--no-config", "--list-rules", "--format=json"]))
    rules = {rule["rule"]: rule for rule in listing["rules"]}
    excuses = {excuse["id"]: excuse for excuse in listing["excuses"]}
    return (
        {heading: [rules[name] for name in names] for heading, names in read_headings("table.def").items()},
        {heading: [excuses[name] for name in names] for heading, names in read_headings("excuses.def").items()},
    )


def get_default_severity(rule: Rule) -> str:
    return rule["severity"] if rule["enabled"] else "off"


def wrap_text(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)


def mark_code_spans(text: str) -> str:
    """Put options, section names and identifiers in backticks."""
    code = r"(?<![^\s(\"])(?:\.-NAME|[-.%]-?[A-Za-z]|\w+_|<optimized )(?:\S*[\w*'>]|)(?:\(\))?"
    return re.sub(code, r"`\g<0>`", text)


def format_links(names: list[str], page: str = "") -> str:
    return ", ".join(f"[`{name}`]({page}#{name})" for name in names)


def format_rules_page(groups: RuleGroups) -> str:
    lines = [RULES_INTRODUCTION]
    for heading, rules in groups.items():
        lines += [f"## {heading}", "", "| Rule | Default | Fires when |", "| --- | --- | --- |"]
        for rule in rules:
            link, summary = format_links([rule["rule"]]), mark_code_spans(rule["summary"])
            lines.append(f"| {link} | {get_default_severity(rule)} | {summary} |")
        for rule in rules:
            lines += ["", f"### {rule['rule']}"]
            for text in (rule["meaning"], f"**What breaks.** {rule['breaks']}", f"**Fix.** {rule['fix']}"):
                lines += ["", *wrap_text(mark_code_spans(text), 120)]
            if rule["excuses"]:
                lines += ["", *wrap_text(f"**Excuses.** {format_links(rule['excuses'], 'excuses.md')}", 120)]
        lines.append("")
    return "\n".join(lines)


def format_excuses_page(groups: ExcuseGroups) -> str:
    lines = [EXCUSES_INTRODUCTION]
    for heading, excuses in groups.items():
        lines += [f"## {heading}", "", "| Excuse | Reason |", "| --- | --- |"]
        lines += [f"| {format_links([excuse['id']])} | {mark_code_spans(excuse['reason'])} |" for excuse in excuses]
        for excuse in excuses:
            paragraphs = [
                mark_code_spans(excuse["explanation"]),
                f"**Rules.** {format_links(excuse['rules'], 'rules.md')}",
            ]
            if excuse["reported_by"]:
                paragraphs.append(f"**Reported instead by.** {format_links(excuse['reported_by'], 'rules.md')}")
            lines += ["", f"### {excuse['id']}"]
            for text in paragraphs:
                lines += ["", *wrap_text(text, 120)]
        lines.append("")
    return "\n".join(lines)


def format_roff_lines(text: str) -> list[str]:
    lines = wrap_text(text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq"), 76)
    return ["\\&" + line if line.startswith(".") else line for line in lines]


def format_roff_entry(tag: str, paragraphs: list[str]) -> list[str]:
    lines = [".TP", tag, *format_roff_lines(paragraphs[0])]
    for text in paragraphs[1:]:
        lines += [".IP", *format_roff_lines(text)]
    return lines


def format_roff_sections(rule_groups: RuleGroups, excuse_groups: ExcuseGroups) -> str:
    """Return the body of the RULES section, and the whole EXCUSES section."""
    lines = []
    for heading, rules in rule_groups.items():
        lines.append(f".SS {heading}")
        for rule in rules:
            tag = f'.BR {format_roff_lines(rule["rule"])[0]} " ({get_default_severity(rule)})"'
            lines += format_roff_entry(tag, [rule["meaning"], rule["breaks"], rule["fix"]])
    lines.append(EXCUSES_ROFF_INTRODUCTION)
    for heading, excuses in excuse_groups.items():
        lines.append(f".SS {heading}")
        for excuse in excuses:
            rule_text = f"Rules: {', '.join(excuse['rules'])}."
            if excuse["reported_by"]:
                rule_text += f" Reported instead by: {', '.join(excuse['reported_by'])}."
            tag = f".B {format_roff_lines(excuse['id'])[0]}"
            lines += format_roff_entry(tag, [f"Reason: {excuse['reason']}.", excuse["explanation"], rule_text])
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dwlint", type=Path, default=ROOT / "build/src/dwlint", help="a current build")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if a page is out of date")
    options = parser.parse_args()

    rule_groups, excuse_groups = read_tables(options.dwlint.resolve())
    manual = ROOT / "man/dwlint.1"
    before, rest = manual.read_text().split(BEGIN)
    pages = {
        ROOT / "docs/rules.md": format_rules_page(rule_groups),
        ROOT / "docs/excuses.md": format_excuses_page(excuse_groups),
        manual: before + BEGIN + format_roff_sections(rule_groups, excuse_groups) + END + rest.split(END)[1],
    }
    for path, text in pages.items():
        if not options.check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{path} is out of date; run scripts/make_manual.py")


if __name__ == "__main__":
    main()
