"""Generates core dumps, and reads their backtraces with gdb."""

import json
import shlex
import subprocess
from pathlib import Path

from harness import TESTDATA, require_tools, run_shell

SOURCES = TESTDATA / "cores"
AARCH64_ROOT = "/usr/aarch64-linux-gnu"

GDB_FRAMES = """
import gdb, json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames = gdb.newest_frame(), []
    while frame and len(frames) < 200:
        if frame.type() != gdb.TAILCALL_FRAME:
            line = 0 if frame.type() == gdb.SIGTRAMP_FRAME else frame.find_sal().line
            frames.append([hex(frame.pc()), line])
        frame = frame.older()
    stacks[thread.ptid[1]] = frames
print("STACKS", json.dumps(stacks))
"""

# GCC writes a build id by default only if configured to. A later --build-id option overrides this one.
GCC_WITH_BUILD_ID = 'gcc() { command gcc -Wl,--build-id "$@"; }'


def build_program(script, directory):
    """Run `script` in `directory`, with $S set to testdata/cores and $T to testdata."""
    require_tools("gcc")
    return run_shell(f"S='{SOURCES}'; T='{TESTDATA}'\n{GCC_WITH_BUILD_ID}\n{script}", directory)


def run_gdb(*arguments, directory, program="gdb"):
    require_tools(program)
    command = [program, "-nx", "-batch", "-iex", "set debuginfod enabled off", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", timeout=120).stdout


def kernel_writes_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    return pattern == "core" and run_shell("ulimit -Hc", ".").strip() == "unlimited"


def dump_core(command, directory, by="kernel", passed_signal="SIGPIPE"):
    """Run `command` until it crashes and return the core's path. Uses gdb's gcore if the kernel writes no cores."""
    core = directory / "core"
    if by == "kernel" and kernel_writes_cores():
        run_shell(f"ulimit -c unlimited; {command} 2>/dev/null || true", directory)
        next(directory.glob("core*")).rename(core)
    else:
        run_gdb("-ex", f"handle {passed_signal} nostop pass", "-ex", "run", "-ex", "gcore core",
                "--args", *shlex.split(command), directory=directory)
    assert core.exists()
    return core


def dump_aarch64_core(command, directory):
    require_tools("qemu-aarch64")
    # The filter keeps qemu's own core small.
    run_shell(f"""ulimit -c unlimited; echo 0 > /proc/self/coredump_filter
           qemu-aarch64 -L {AARCH64_ROOT} {command} 2>/dev/null || true""", directory)
    return next(directory.glob("qemu_*.core")).rename(directory / "guest.core")


def get_gdb_stacks(executable, core, *settings, program="gdb"):
    """Map each thread id to the [pc, line] of its frames according to gdb, including inlined frames."""
    (core.parent / "frames.py").write_text(GDB_FRAMES)
    options = [argument for setting in ("backtrace past-main", "backtrace past-entry", *settings)
               for argument in ("-iex", f"set {setting}")]
    output = run_gdb(*options, "-x", "frames.py", executable, str(core), directory=core.parent, program=program)
    return {int(tid): frames for tid, frames in json.loads(output.split("STACKS")[1]).items()}


def get_stacks(report):
    """Extract the stacks from `report`, in the format of get_gdb_stacks."""
    def get_lines(frame):
        sources = [frame["source"], *(call["called_at"] for call in frame["inlined"])]
        return [source["line"] or 0 if source and not frame["signal_frame"] else 0 for source in sources]

    return {thread["tid"]: [[frame["pc"], line] for frame in thread["frames"] for line in get_lines(frame)]
            for thread in report.json["cores"][0]["threads"]}
