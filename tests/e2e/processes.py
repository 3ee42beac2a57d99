"""Starts the processes that tests attach to."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

# Linting libc's debug info takes most of the time of a run.
FAST = ("--select=core-*", "--self-contained")


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.005)


def read_status_field(tid, key):
    return Path(f"/proc/{tid}/status").read_text().split(f"\n{key}:\t")[1].split("\n")[0]


def list_threads(pid):
    return sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())


def get_thread_states(pid):
    return {read_status_field(tid, "State")[0] for tid in list_threads(pid)}


@contextmanager
def start_process(*command, cwd, is_blocking=True):
    """Run `command` until it prints "ready" and, with `is_blocking`, until all its threads sleep."""
    with subprocess.Popen(command, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            if is_blocking:
                wait_until(lambda: get_thread_states(process.pid) <= {"S", "Z"})
            yield process
        finally:
            process.kill()


def get_frame_names(thread):
    return [frame["function"] for frame in thread["frames"]]
