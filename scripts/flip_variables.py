#!/usr/bin/env python3
"""Flips single bits in the DWARF of a program, and counts how many that change a variable dwlint detects.

The program is stb's image writers and rectangle packer, from gcc and clang at -O0 and -O2. gdb runs it, stops at
calls, and prints the parameters and locals of every frame. A flip is harmful if that output changes, and detected if
dwlint then reports a new warning or error. The exit status is 1 if fewer than --require percent are detected.
"""

import argparse
import itertools
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from flip_bits import ROOT, Flip, collect_findings, find_call_addresses, generate_flips, run_command

SOURCE = """
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_RECT_PACK_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>
#include <stb/stb_rect_pack.h>

static void count_bytes(void *total, void *data, int size) { *(long *)total += size + *(char *)data; }

int main(void)
{
    unsigned char pixels[16 * 16 * 3];
    stbrp_rect rectangles[6] = {0};
    stbrp_node nodes[16] = {0};
    stbrp_context packer = {0};
    long total = 0;
    for (unsigned i = 0; i < sizeof pixels; i++)
        pixels[i] = i * i / 7;
    for (int i = 0; i < 6; i++)
        rectangles[i] = (stbrp_rect){.id = i, .w = 3 + 2 * i, .h = 9 - i};
    stbrp_init_target(&packer, 16, 32, nodes, 16);
    stbrp_pack_rects(&packer, rectangles, 6);
    stbi_write_png_to_func(count_bytes, &total, 16, 16, 3, pixels, 0);
    stbi_write_jpg_to_func(count_bytes, &total, 16, 16, 3, pixels, 80);
    stbi_write_bmp_to_func(count_bytes, &total, 16, 16, 3, pixels);
    stbi_write_tga_to_func(count_bytes, &total, 16, 16, 3, pixels);
    return total == 0;
}
"""
# These sections do not affect a variable.
IGNORED_SECTIONS = {".debug_line", ".debug_line_str"}
MAX_STOP_COUNT = 16
GDB_TIMEOUT_SECONDS = 60
GDB_MEMORY_LIMIT = 2 << 30
GDB_SETTINGS = ["auto-solib-add off", "auto-load off", "debuginfod enabled off", "startup-with-shell off", "width 0",
                "breakpoint always-inserted on", "print elements 16", "print frame-arguments none"]
VARIABLE_COMMANDS = ["echo <variables>\\n", "frame apply all -q -c info args", "frame apply all -q -c info locals",
                     "echo </variables>\\n"]


def build_program(compiler: str, level: str, directory: Path) -> Path:
    source, binary = directory / "program.c", directory / f"{compiler}-O{level}"
    source.write_text(SOURCE)
    if not binary.exists():
        run_command(compiler, "-g", f"-O{level}", "-no-pie", "-Wl,-z,now", f"-fdebug-prefix-map={directory}=/stb",
                    source, "-o", binary, "-lm")
    return binary


def run_gdb(binary: Path, stops: list[str], commands: list[str]) -> str:
    """Run `commands` the first time that the program reaches each address in `stops`."""
    script = [*(f"tbreak *{address}" for address in stops), "unset environment", "run"]
    script += [*commands, "continue"] * len(stops)
    arguments = [*(f"-iex=set {setting}" for setting in GDB_SETTINGS), *(f"-ex={command}" for command in script)]
    try:
        return subprocess.run(
            ["gdb", "-nx", "-batch", *arguments, binary], stdin=subprocess.DEVNULL, capture_output=True,
            encoding="latin-1", timeout=GDB_TIMEOUT_SECONDS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (GDB_MEMORY_LIMIT, GDB_MEMORY_LIMIT))).stdout
    except subprocess.TimeoutExpired:
        return ""


def print_variables(binary: Path, stops: list[str]) -> list[str]:
    blocks = re.findall(r"<variables>\n(.*?)</variables>", run_gdb(binary, stops, VARIABLE_COMMANDS), re.S)
    return "".join(blocks).split("\n")


def generate_harmful_flips(binary: Path, seed: int) -> Iterator[tuple[Flip, str]]:
    """Yield each harmful flip, and the first difference in gdb's output."""
    generator, original, corrupted = random.Random(seed), binary.read_bytes(), binary.with_suffix(".flipped")
    corrupted.write_bytes(original)
    corrupted.chmod(0o755)
    output = run_gdb(corrupted, find_call_addresses(binary).split(), ['printf "call %#lx\\n", $pc'])
    executed_calls = re.findall(r"^call (0x\w+)", output, re.M)
    stops = generator.sample(executed_calls, min(MAX_STOP_COUNT, len(executed_calls)))
    expected, *repeats = (print_variables(corrupted, stops) for _ in range(4))
    if not stops or any(len(repeat) != len(expected) for repeat in repeats):
        sys.exit(f"gdb cannot print the variables of {binary} reproducibly")
    # An uninitialized variable may hold random bytes, such as a stack canary.
    stable_indexes = [i for i, line in enumerate(expected) if all(repeat[i] == line for repeat in repeats)]
    for flip in generate_flips(binary, generator, IGNORED_SECTIONS):
        corrupted.write_bytes(flip.apply(original))
        actual = print_variables(corrupted, stops)
        index = next((i for i in stable_indexes if i >= len(actual) or actual[i] != expected[i]), None)
        if index is not None:
            yield flip, f"{expected[index][:60]!r} became {''.join(actual[index:index + 1])[:60]!r}"


def load_harmful_flips(binary: Path, seed: int, count: int) -> list[tuple[Flip, str]]:
    """The flips do not depend on dwlint and take minutes to find, so they are stored next to `binary`."""
    path = binary.with_suffix(f".seed{seed}.{count}.json")
    if not path.exists():
        flips = itertools.islice(generate_harmful_flips(binary, seed), count)
        path.write_text(json.dumps([(vars(flip), change) for flip, change in flips]))
    return [(Flip(**fields), change) for fields, change in json.loads(path.read_text())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dwlint", default=str(ROOT / "build/src/dwlint"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--flips", type=int, default=50, help="harmful flips for each binary")
    parser.add_argument("--compilers", nargs="+", default=["gcc", "clang-22"])
    parser.add_argument("--levels", nargs="+", default=["0", "2"], help="optimization levels")
    parser.add_argument("--require", type=float, default=70, metavar="PERCENT")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="work there, and reuse binaries and flips")
    options = parser.parse_args()

    command = [options.dwlint, "--no-config", "--jobs=1"]
    harmful: Counter[tuple[str, str]] = Counter()
    detected: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = (options.keep or Path(temp_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        for binary in (build_program(c, level, directory) for c in options.compilers for level in options.levels):
            baseline, corrupted = collect_findings(command, binary), binary.with_suffix(".linted")
            for flip, change in load_harmful_flips(binary, options.seed, options.flips):
                corrupted.write_bytes(flip.apply(binary.read_bytes()))
                is_detected = bool(collect_findings(command, corrupted) - baseline)
                harmful[binary.name, flip.section] += 1
                detected[binary.name, flip.section] += is_detected
                if not is_detected:
                    print(f"missed: {binary.name} {flip}: {change}", flush=True)
    for key in sorted(harmful):
        print(f"{' '.join(key)}: {detected[key]} of {harmful[key]}")
    print(f"detected {detected.total()} of {harmful.total()}")
    return int(100 * detected.total() < options.require * harmful.total())


if __name__ == "__main__":
    sys.exit(main())
