#!/usr/bin/env python3
"""Run dwlint and its peers side by side on large binaries, and print how they compare.

Requires Debian 12 with the packages in scripts/packages/bench.txt, and npm. Each result is the median
over complete processes, interleaved after one round that warms the page cache.
The minimum and maximum follow it.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench_inputs import prepare_input
from bench_profile import PERF_SCRIPT, record_profile
from bench_stop_time import THREAD_COUNT, compare_stop_times

ROOT = Path(__file__).resolve().parents[1]
MIB = 1 << 20
LLVM_VERIFY = ["llvm-dwarfdump-22", "--verify", "--quiet"]
PROCESS = "process"  # the benchmark of --pid, which has no input file
PROFILE = "perf.data"  # recorded on this host, since it refers to the installed programs
GDB_INDEX = ["gdb", "-nx", "-batch"]
DISASSEMBLE_NATIVE_IMAGE = ["objdump", "-d", "native-image"]


@dataclass(frozen=True)
class Benchmark:
    arguments: list[str]  # for dwlint
    peer: list[str] | None
    files: list[str]  # the first is the name of the input


# LLVM's verifier does not finish on gcc's optimised output, so there the peer is gdb's indexer.
BENCHMARKS = {
    "gmock": Benchmark(["gmock"], [*LLVM_VERIFY, "gmock"], ["gmock"]),
    "gocompile": Benchmark(["gocompile"], [*LLVM_VERIFY, "gocompile"], ["gocompile"]),
    "librbd.so": Benchmark(
        ["--debug-file=librbd.so.debug", "librbd.so"], [*GDB_INDEX, "librbd.so.debug"], ["librbd.so", "librbd.so.debug"]
    ),
    "native-image": Benchmark(["native-image"], DISASSEMBLE_NATIVE_IMAGE, ["native-image"]),
    "native-image-fix": Benchmark(
        ["--fix-output=native-image.fixed", "native-image"], DISASSEMBLE_NATIVE_IMAGE, ["native-image"]
    ),
    "vmlinux": Benchmark(["vmlinux"], None, ["vmlinux"]),
    "rustc.so": Benchmark(["rustc.so"], None, ["rustc.so"]),
    "libc6.deb": Benchmark(["libc6.deb", "libc6-dbg.deb"], None, ["libc6.deb", "libc6-dbg.deb"]),
    PROFILE: Benchmark(["--format=folded", PROFILE], [*PERF_SCRIPT, PROFILE], [PROFILE]),
}


@dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float
    memory: float  # the peak resident set, in MiB


def measure_run(command: list[str], directory: Path) -> Measurement:
    # A child of this process would start with the interpreter's peak memory; one of time(1) does not.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-q", "-f", "%U %S %M", "-o", usage.name, *command],
            cwd=directory,
            env={**os.environ, "DEBUGINFOD_URLS": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        )
        wall = time.perf_counter() - start
        # Status 1 means findings, for dwlint and for LLVM. Any status above it means an incomplete run.
        if done.returncode not in (0, 1):
            sys.exit(f"bench: {' '.join(command)} exited with {done.returncode}\n{done.stderr}")
        user, system, kib = map(float, usage.read().split())
    return Measurement(wall, user + system, kib / 1024)


def measure_commands(commands: dict[str, list[str]], directory: Path, runs: int) -> dict[str, list[Measurement]]:
    # The first run after a slow peer is slower, because a virtual machine has to reclaim its free memory.
    # So each round starts with an unmeasured run.
    rounds = []
    for _ in range(1 + runs):
        measure_run(next(iter(commands.values())), directory)
        rounds.append({name: measure_run(command, directory) for name, command in commands.items()})
    return {name: [costs[name] for costs in rounds[1:]] for name in commands}


def format_median_and_range(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_comparison(name: str, dwlint: Path, directory: Path, runs: int) -> None:
    benchmark = BENCHMARKS[name]
    commands = {f"dwlint -j{jobs}": [str(dwlint), "--no-config", f"-j{jobs}", *benchmark.arguments] for jobs in (2, 1)}
    if benchmark.peer:
        commands[benchmark.peer[0]] = benchmark.peer
    costs = measure_commands(commands, directory, runs)

    size = sum((directory / file).stat().st_size for file in benchmark.files) / MIB
    print(f"\n{name}: {size:.1f} MiB")
    print(f"  {'':20}{'wall s':>24}{'CPU s':>8}{'MiB':>8}{'times dwlint -j2':>24}")
    for label, samples in costs.items():
        ratios = [cost.wall / reference.wall for cost, reference in zip(samples, costs["dwlint -j2"])]
        print(
            f"  {label:20}{format_median_and_range([cost.wall for cost in samples], 3):>24}"
            f"{statistics.median(cost.cpu for cost in samples):8.2f}"
            f"{statistics.median(cost.memory for cost in samples):8.0f}{format_median_and_range(ratios, 1):>24}",
            flush=True,
        )


def print_stop_times(dwlint: Path, runs: int) -> None:
    print(f"\n{PROCESS}: {THREAD_COUNT} threads, stopped for")
    print(f"  {'':20}{'all threads ms':>28}{'one thread ms':>28}{'first to last ms':>28}")
    for label, samples in compare_stop_times(dwlint, runs).items():
        columns = zip(*((times.total, times.longest, times.span) for times in samples))
        print(f"  {label:20}" + "".join(f"{format_median_and_range(list(values), 2):>28}" for values in columns))


def get_cpu_model() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the input cache; missing inputs are built or downloaded")
    parser.add_argument("--dwlint", type=Path, default=ROOT / "build/src/dwlint", help="the program to measure")
    parser.add_argument(
        "--only", action="append", choices=[*BENCHMARKS, PROCESS], help="run only this benchmark (repeatable)"
    )
    parser.add_argument("--runs", type=int, default=5, help="measured runs of each command (default 5)")
    parser.add_argument("--fetch-only", action="store_true", help="prepare the inputs without measuring")
    options = parser.parse_args()
    names = [name for name in options.only or BENCHMARKS if name != PROCESS]
    measures_process = not options.only or PROCESS in options.only
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if not options.fetch_only:
        peers = [peer[0] for name in names if (peer := BENCHMARKS[name].peer)]
        peers += ["eu-stack"] if measures_process else []
        for program in (str(options.dwlint.resolve()), "time", *peers):
            if not shutil.which(program):
                sys.exit(f"bench: {program} is missing; run scripts/build, and scripts/install-dependencies bench")

    try:
        for name in names:
            if name == PROFILE:
                record_profile(options.directory / name)
            else:
                prepare_input(BENCHMARKS[name].files[0], options.directory)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: cannot prepare an input (did `scripts/install-dependencies bench` run?): {error}")
    if options.fetch_only:
        return
    print(f"{get_cpu_model()}, {len(os.sched_getaffinity(0))} processors; median of {options.runs} runs")
    for name in names:
        print_comparison(name, options.dwlint.resolve(), options.directory, options.runs)
    if measures_process:
        print_stop_times(options.dwlint.resolve(), options.runs)


if __name__ == "__main__":
    main()
