"""Measures for how long `dwlint --pid` and `eu-stack -p` stop the threads of a process."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

THREAD_COUNT = 100

PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_barrier_t barrier;
static int recurse(int depth)
{
    volatile char frame[256] = {0};
    return frame[0] + (depth ? recurse(depth - 1) : pthread_barrier_wait(&barrier) + pause());
}
static void *run_thread(void *unused) { recurse(20); return unused; }
int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, THREAD_COUNT);
    for (int i = 1; i < THREAD_COUNT; i++)
        pthread_create(&thread, NULL, run_thread, NULL);
    pthread_barrier_wait(&barrier);
    dprintf(1, "ready\n");
    return getchar() != EOF;
}
"""

# Preloaded into each tool. It buffers the time of each request that stops or resumes a thread.
PTRACE_LOGGER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
enum { ATTACH = 16, DETACH = 17, INTERRUPT = 0x4207 };
static FILE *log_file;
__attribute__((constructor)) static void open_log(void) { log_file = fopen(getenv("PTRACE_LOG"), "a"); }
long ptrace(int request, int tid, void *address, void *data)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (request == ATTACH || request == DETACH || request == INTERRUPT)
        fprintf(log_file, "%d %ld.%09ld\n", tid, (long)now.tv_sec, now.tv_nsec);
    return syscall(SYS_ptrace, request, tid, address, data);
}
"""


@dataclass(frozen=True)
class StopTimes:
    """In milliseconds."""

    total: float  # the sum over the threads
    longest: float  # of one thread
    span: float  # from the first stop to the last resumption


def measure_stops(command: list[str], directory: Path) -> StopTimes:
    log = directory / "ptrace.log"
    log.unlink(missing_ok=True)
    variables = {"LD_PRELOAD": str(directory / "logger.so"), "PTRACE_LOG": str(log), "DEBUGINFOD_URLS": ""}
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    times: dict[str, list[float]] = {}
    for tid, seconds in map(str.split, log.read_text().splitlines()):
        times.setdefault(tid, []).append(float(seconds) * 1000)
    if result.returncode > 1 or len(times) != THREAD_COUNT:
        raise SystemExit(f"bench: {command[0]} stopped {len(times)} of {THREAD_COUNT} threads\n{result.stderr}")
    durations = [end - start for start, end in times.values()]
    span = max(end for _, end in times.values()) - min(start for start, _ in times.values())
    return StopTimes(sum(durations), max(durations), span)


def compare_stop_times(dwlint: Path, runs: int) -> dict[str, list[StopTimes]]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for source, flags in ((PROGRAM, ["-o", "app"]), (PTRACE_LOGGER, ["-shared", "-fPIC", "-o", "logger.so"])):
            compiler = ["cc", "-g", "-pthread", f"-DTHREAD_COUNT={THREAD_COUNT}", "-xc", "-", *flags]
            subprocess.run(compiler, input=source, text=True, cwd=directory, check=True)
        with subprocess.Popen([directory / "app"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout and process.stdout.readline()
            commands = {
                "dwlint --pid": [str(dwlint), "--no-config", "--pid", str(process.pid)],
                "eu-stack -p": ["eu-stack", "-p", str(process.pid)],
            }
            rounds = [
                {label: measure_stops(command, directory) for label, command in commands.items()}
                for _ in range(1 + runs)
            ]
    return {label: [times[label] for times in rounds[1:]] for label in commands}
