#!/usr/bin/env python3
"""Flips single bits in the DWARF of optimised code, and counts how many harmful flips dwlint detects.

The code is stb's, from gcc and clang at -O2. A flip is harmful if it changes a function, file or line that
llvm-symbolizer reports for a call, and detected if dwlint then reports a new warning or error.
The exit status is 1 if fewer than --require percent are detected.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = {"image": "STB_IMAGE_IMPLEMENTATION", "truetype": "STB_TRUETYPE_IMPLEMENTATION"}
# These sections do not affect a backtrace.
IGNORED_SECTIONS = {".debug_loc", ".debug_loclists"}


@dataclass(frozen=True)
class Flip:
    section: str
    offset: int  # in the section
    file_offset: int
    bit: int

    def __str__(self) -> str:
        return f"{self.section}+{self.offset:#x} bit {self.bit}"

    def apply(self, original: bytes) -> bytearray:
        data = bytearray(original)
        data[self.file_offset] ^= 1 << self.bit
        return data


def run_command(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build_library(compiler: str, library: str, directory: Path) -> Path:
    source, binary = directory / f"{library}.c", directory / f"{library}-{compiler}.so"
    source.write_text(f"#define {LIBRARIES[library]}\n#include <stb/stb_{library}.h>\n")
    if not binary.exists():
        prefix_map = f"-fdebug-prefix-map={directory}=/stb"
        run_command(compiler, "-g", "-O2", "-fPIC", "-shared", prefix_map, source, "-o", binary)
    return binary


def find_call_addresses(binary: Path) -> str:
    disassembly = run_command("llvm-objdump-22", "-d", "--no-show-raw-insn", "-j", ".text", binary)
    return "".join(f"0x{address}\n" for address in re.findall(r"^ *(\w+):\s+(?:callq?|blr?)\s", disassembly, re.M))


def generate_flips(binary: Path, generator: random.Random, ignored_sections: set[str]) -> Iterator[Flip]:
    """Yield flips that are uniformly distributed over the bits of the debug sections."""
    headers = re.findall(r"(\.debug_\w+) +PROGBITS +\w+ (\w+) (\w+)", run_command("readelf", "-SW", binary))
    sections = [(name, int(start, 16), int(size, 16)) for name, start, size in headers if name not in ignored_sections]
    while True:
        name, start, size = generator.choices(sections, [size for _, _, size in sections])[0]
        offset = generator.randrange(size)
        yield Flip(name, offset, start + offset, generator.randrange(8))


def symbolize_addresses(binary: Path, addresses: str) -> list[bytes]:
    """Return the symbolizer's output without columns and discriminators, which a backtrace does not show."""
    result = subprocess.run(["llvm-symbolizer-22", "--output-style=GNU", "--no-debuginfod", f"--obj={binary}"],
                            input=addresses.encode(), capture_output=True, timeout=60)
    return re.sub(rb" \(discriminator \d+\)", b"", result.stdout).splitlines()


def collect_findings(command: list[str], binary: Path) -> set[tuple[str, str]]:
    result = subprocess.run([*command, "--format=json", binary], capture_output=True, timeout=60)
    if result.returncode not in (0, 1, 2):
        sys.exit(f"dwlint exited with status {result.returncode} on {binary}")
    report = json.loads(result.stdout)["files"][0]
    found = {(f["rule"], str(f.get("address"))) for f in report["findings"] if f["severity"] != "note"}
    return found | {("rejected", "")} if result.returncode == 2 else found


def generate_harmful_flips(binary: Path, command: list[str], seed: int) -> Iterator[tuple[Flip, bool, str]]:
    """Yield each harmful flip, whether dwlint detected it, and the first difference in the symbolizer's output."""
    addresses, original = find_call_addresses(binary), binary.read_bytes()
    expected, baseline = symbolize_addresses(binary, addresses), collect_findings(command, binary)
    corrupted = binary.with_suffix(".flipped")
    for flip in generate_flips(binary, random.Random(seed), IGNORED_SECTIONS):
        corrupted.write_bytes(flip.apply(original))
        actual = symbolize_addresses(corrupted, addresses)
        if actual != expected:
            change = next((f"{a!r} became {b!r}" for a, b in zip(expected, actual) if a != b), "frames were lost")
            yield flip, bool(collect_findings(command, corrupted) - baseline), change


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dwlint", default=str(ROOT / "build/src/dwlint"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--flips", type=int, default=100, help="harmful flips for each binary")
    parser.add_argument("--compilers", nargs="+", default=["gcc", "clang-22"])
    parser.add_argument("--libraries", nargs="+", default=list(LIBRARIES), choices=LIBRARIES)
    parser.add_argument("--require", type=float, default=90, metavar="PERCENT")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="build there, and reuse existing binaries")
    options = parser.parse_args()

    harmful: Counter[str] = Counter()
    detected: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = (options.keep or Path(temp_directory)).resolve()
        for binary in (build_library(c, name, directory) for c in options.compilers for name in options.libraries):
            flips = generate_harmful_flips(binary, [options.dwlint, "--jobs=1"], options.seed)
            for _, (flip, is_detected, change) in zip(range(options.flips), flips):
                harmful[flip.section] += 1
                detected[flip.section] += is_detected
                if not is_detected:
                    print(f"missed: {binary.name} {flip}: {change}", flush=True)
    for section in sorted(harmful):
        print(f"{section}: {detected[section]} of {harmful[section]}")
    print(f"noticed {detected.total()} of {harmful.total()}")
    return int(100 * detected.total() < options.require * harmful.total())


if __name__ == "__main__":
    sys.exit(main())
