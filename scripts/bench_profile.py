"""Records the benchmark's profile."""

import subprocess
from pathlib import Path

SAMPLE_COUNT = 100_000
FREQUENCY = 10_000
# Runs until it has used the CPU time in its argument. Its stacks are 20 to 60 frames deep.
WORKLOAD = """
import json, re, sys, time
while time.process_time() < float(sys.argv[1]):
    text = json.dumps({str(i): [i] * 9 for i in range(3000)})
    sorted(json.loads(text), key=lambda key: re.sub("1", "2", key))
"""
PERF_SCRIPT = ["perf", "script", "--no-inline", "-F", "tid,ip,sym", "-i"]


def record_profile(path: Path, sample_count: int = SAMPLE_COUNT) -> None:
    """Profile the Python interpreter for about `sample_count` samples of 8 KiB, unless `path` exists."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    options = f"-q -N --no-bpf-event -m 32M -e cpu-clock:u -F {FREQUENCY} --call-graph dwarf".split()
    workload = ["/usr/bin/python3", "-S", "-c", WORKLOAD, str(sample_count / FREQUENCY)]
    subprocess.run(["perf", "record", *options, "-o", partial, *workload], check=True)
    partial.rename(path)
