#!/usr/bin/env python3
"""Lints real packages, and checks the errors against the list of true positives.

The part `debian` has Debian packages of many architectures. The part `current` has packages from conda-forge,
programs that its toolchains build, and a GraalVM native image; it needs micromamba and npm.

Everything is downloaded or built once, into DIRECTORY, and nothing is installed outside it. The exit status is 1
if an error is not in the list, if an entry of the list matches nothing, or if an input could not be checked.

With --fix, it instead repairs each linked file to a temporary copy. The exit status is then 1 if a copy would have a
new finding, if eu-elflint has a new complaint about it, if a second repair changes it, or if dwlint crashes.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from sweep_corpus import LISTS, PARTS, ROOT, Bundle, prepare_bundle


@dataclass(frozen=True)
class Finding:
    path: str
    severity: str
    rule: str
    symbol: str
    address: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.address}: {self.message}, in {self.symbol or '?'} [{self.rule}]"


@dataclass(frozen=True)
class TrueError:
    where: tuple[str, ...]
    rules: tuple[str, ...]
    symbols: tuple[str, ...]
    evidence: str

    def covers(self, finding: Finding) -> bool:
        return (matches_any_glob(finding.rule, self.rules) and matches_any_glob(finding.path, self.where)
                and matches_any_glob(finding.symbol, self.symbols))


def matches_any_glob(text: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


def read_true_errors(part: str) -> list[TrueError]:
    entries = [entry for path in sorted(LISTS.glob(f"true-errors/{part}/*.toml"))
               for entry in tomllib.loads(path.read_text())["error"]]
    return [TrueError(tuple(entry["where"]), tuple(entry["rules"]), tuple(entry.get("symbols", ["*"])),
                      entry["evidence"]) for entry in entries]


def lint_bundle(dwlint: Path, bundle: Bundle, directory: Path, totals: Counter[str]) -> Iterator[Finding]:
    """Most packages are stripped, so debug-info-missing is ignored."""
    command = [str(dwlint), "--no-config", "--format=json", "--ignore=debug-info-missing", "--sysroot", bundle.name]
    report = json.loads(subprocess.run([*command, bundle.name], cwd=directory, capture_output=True).stdout)
    for notice in report["notices"]:
        yield Finding(notice["path"], "error", notice["kind"], "", "", notice["message"])
    for file in report["files"]:
        totals["files"] += 1
        totals["functions"] += file["coverage"]["unwind"]["total"]
        for each in file["findings"]:
            yield Finding(file["path"], each["severity"], each["rule"], each["symbol"] or "", each["address"] or "",
                          each["message"])


def is_linked_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(18)
    return header.startswith(b"\x7fELF") and header[16:] in (b"\2\0", b"\3\0", b"\0\2", b"\0\3")  # ET_EXEC, ET_DYN


def read_elflint_complaints(path: Path) -> set[str]:
    """Omit the indexes and the section name prefix that a repair changes."""
    result = subprocess.run(["eu-elflint", "--gnu-ld", "--quiet", path], capture_output=True, text=True,
                            errors="replace")
    return set(re.sub(r"\[ *\d+\]|entry \d+|segment \d+|\.old(?=\.eh_frame)", "", result.stdout).splitlines())


def fix_file(dwlint: Path, sysroot: Path, path: Path, output_directory: Path) -> tuple[str, str]:
    """Return the outcome for `path`, and a message that is empty unless the outcome is a failure."""
    command = [str(dwlint), "--no-config", "--format=json", f"--sysroot={sysroot}"]
    output = output_directory / path.name
    result = subprocess.run([*command, f"--fix-output={output}", path], capture_output=True)
    if result.returncode not in (0, 1, 2) or not result.stdout:
        return "crashed", f"exit status {result.returncode}"
    file = json.loads(result.stdout)["files"][0]
    if error := file["error"]:
        return ("kept", error) if re.search("the repaired file|converge|internal error", error) else ("refused", "")
    if not file["fixed"]["sections"]:
        return "unchanged", ""
    if complaints := read_elflint_complaints(output) - read_elflint_complaints(path):
        return "rejected by eu-elflint", min(complaints)
    contents = output.read_bytes()
    subprocess.run([*command, "--fix", output], capture_output=True)
    return ("repaired", "") if output.read_bytes() == contents else ("unstable", "a second repair changes it")


def fix_bundles(arguments: argparse.Namespace) -> int:
    directory = arguments.directory.resolve()
    inputs: list[tuple[Path, Path]] = []
    for part in [arguments.part] if arguments.part else PARTS:
        for bundle in PARTS[part]():
            if matches_any_glob(bundle.name, arguments.only):
                prepare_bundle(bundle, directory)
                root = directory / bundle.name
                inputs += [(root, path) for path in sorted(root.rglob("*")) if is_linked_elf(path)]
    if not inputs:
        sys.exit(f"no bundle with a linked file matches {' '.join(arguments.only)}")
    if arguments.sample:
        inputs = random.Random(arguments.seed).sample(inputs, min(arguments.sample, len(inputs)))
    outcomes: Counter[str] = Counter()
    has_failure = False
    for root, path in inputs:
        with tempfile.TemporaryDirectory() as output_directory:
            outcome, message = fix_file(arguments.dwlint.resolve(), root, path, Path(output_directory))
        outcomes[outcome] += 1
        if message:
            has_failure = True
            print(f"{path.relative_to(directory)}: {outcome}: {message}", flush=True)
    print(*(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()), sep=", ")
    return int(has_failure)


def print_unlisted(errors: list[Finding], max_shown: int) -> None:
    groups = defaultdict(list)
    for error in errors:
        groups["/".join(error.path.split("/")[:2]), error.rule].append(error)
    for (bundle, rule), group in sorted(groups.items()):
        print(f"not listed: {len(group)} {rule} in {bundle}", *group[:max_shown], sep="\n    ")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("only", nargs="*", default=["*"], metavar="GLOB", help="such as 'arm64/*' or '*/libc6'")
    parser.add_argument("--part", choices=PARTS, help="run only this part (default: both)")
    parser.add_argument("--dwlint", type=Path, default=ROOT / "build/src/dwlint")
    parser.add_argument("--show", type=int, default=2, help="how many unlisted errors of one kind to print")
    parser.add_argument("--fix", action="store_true", help="check the repair of each linked file")
    parser.add_argument("--sample", type=int, default=0,
                        help="print this many warnings, or with --fix repair this many files, drawn at random")
    parser.add_argument("--dump", type=Path, help="write each error and warning to this file")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_intermixed_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.fix:
        return fix_bundles(arguments)
    directory = arguments.directory.resolve()
    totals: Counter[str] = Counter()
    findings: list[Finding] = []
    unlisted: list[Finding] = []
    stale_entries: list[TrueError] = []
    for part in [arguments.part] if arguments.part else PARTS:
        part_findings: list[Finding] = []
        for bundle in PARTS[part]():
            if matches_any_glob(bundle.name, arguments.only):
                prepare_bundle(bundle, directory)
                totals["packages"] += bundle.package_count
                part_findings += lint_bundle(arguments.dwlint.resolve(), bundle, directory, totals)
        findings += part_findings
        errors = [finding for finding in part_findings if finding.severity == "error"]
        listed = read_true_errors(part)
        unlisted += [error for error in errors if not any(entry.covers(error) for entry in listed)]
        if arguments.only == ["*"]:
            stale_entries += [entry for entry in listed if not any(entry.covers(error) for error in errors)]
    if not totals:
        sys.exit(f"no bundle matches {' '.join(arguments.only)}")

    print_unlisted(unlisted, arguments.show)
    for entry in stale_entries:
        print("no longer found:", *entry.rules, "in", *entry.where)

    if arguments.dump:
        arguments.dump.write_text("".join(f"{each.severity} {each}\n" for each in findings if each.severity != "note"))
    warnings = [finding for finding in findings if finding.severity == "warning"]
    for warning in random.Random(arguments.seed).sample(warnings, min(arguments.sample, len(warnings))):
        print("sample:", warning)
    for (severity, rule), count in sorted(Counter((each.severity, each.rule) for each in findings).items()):
        print(f"{count:9,} {severity} {rule}")
    print(*(f"{count:,} {what}" for what, count in totals.items()), f"{len(unlisted):,} errors not listed", sep=", ")
    return int(bool(unlisted or stale_entries))


if __name__ == "__main__":
    sys.exit(main())
