"""--pid: the stacks of a running process, which must continue as if nothing had happened."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from cores import build_program
from harness import DWLINT, lint, require_tools, run_dwlint
from processes import (FAST, get_frame_names, get_thread_states, list_threads, read_status_field, start_process,
                       wait_until)

RESTARTED_CALLS = ["pause", "nanosleep", "poll", "read"]
INTERRUPTIBLE_CALLS = ["epoll_wait", "sigtimedwait", "recv", "write"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("live")
    build_program("""gcc -g -O0 -pthread $S/live.c -o O0
                     gcc -g -O2 -pthread -Wl,--build-id=none $S/live.c -o O2
                     gcc -g -O1 $S/signal_counter.c -o signal_counter
                     gcc -g -O0 -shared -fPIC -Dmain=run_library $S/live.c -o liblive.so
                     objcopy --only-keep-debug liblive.so liblive.debug
                     objcopy --strip-all --add-gnu-debuglink=liblive.debug liblive.so
                     echo 'int run_library(int, char **); int main(int c, char **v) { return run_library(c, v); }' > m.c
                     gcc -g m.c -L. -llive -Wl,-rpath,'$ORIGIN' -o with_library""", directory)
    return directory


def check_process(process, *options):
    return lint(*FAST, *options, "--pid", process.pid)


def get_threads(report):
    return report.json["cores"][0]["threads"]


def finish_process(process):
    """Close stdin, and return the status and the remaining output."""
    output = process.communicate("", timeout=30)[0]
    return process.returncode, output


def get_child_pid(process):
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        return int(children.read())


def require_namespaces():
    require_tools("unshare")
    if os.geteuid() != 0 or subprocess.run(["unshare", "-mpf", "true"], capture_output=True).returncode != 0:
        pytest.skip("creating namespaces is not permitted")


@pytest.mark.parametrize("program", ["O0", "O2"])
def test_blocked_calls_are_unwound_and_not_interrupted(programs, program):
    with start_process(f"./{program}", *RESTARTED_CALLS, *INTERRUPTIBLE_CALLS, cwd=programs) as process:
        report = check_process(process)
        assert (report.status, report.rules, report.json["cores"][0]["pid"]) == (0, set(), process.pid)
        main, *others = threads = get_threads(report)
        assert sorted(thread["tid"] for thread in threads) == list_threads(process.pid)
        assert all(thread["complete"] for thread in threads)
        assert "main" in get_frame_names(main)
        assert all("block_in_call,run_thread" in ",".join(map(str, get_frame_names(thread))) for thread in others)
        wait_until(lambda: get_thread_states(process.pid) == {"S"})
        assert finish_process(process) == (0, "")


def test_dynamic_frame_of_an_unstopped_thread_is_no_finding(programs):
    with start_process("./O2", "dynamic", cwd=programs) as process:
        report = check_process(process)
        thread = get_threads(report)[1]
        assert (report.status, thread["lost"]["cause"]) == (0, "not-stopped")
        assert get_frame_names(thread)[-1] == "block_with_dynamic_frame"
        assert finish_process(process) == (0, "")


def test_running_thread(programs):
    with start_process("./O0", "spin", cwd=programs, is_blocking=False) as process:
        wait_until(lambda: "block_in_call" in get_frame_names(get_threads(check_process(process))[1]))
        assert finish_process(process) == (0, "")


def test_stopped_process_stays_stopped_with_its_pending_signal(programs):
    with start_process("./O0", "pause", "nanosleep", cwd=programs) as process:
        process.send_signal(signal.SIGUSR1)
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: get_thread_states(process.pid) == {"T"})
        assert all(thread["complete"] for thread in get_threads(check_process(process)))
        wait_until(lambda: get_thread_states(process.pid) == {"T"})
        assert int(read_status_field(process.pid, "ShdPnd"), 16) == 1 << signal.SIGUSR1 - 1
        process.send_signal(signal.SIGCONT)
        assert finish_process(process) == (0, "")


def kill_at_ptrace_call(pid, call_number):
    """Run dwlint, and kill it on entry to its ptrace call with this number. Return the traced calls."""
    require_tools("strace")
    command = ["strace", "--env=LSAN_OPTIONS=detect_leaks=0", "-f", "-e", "trace=ptrace,process_vm_writev,kill,tgkill",
               "-e", f"inject=ptrace:signal=KILL:when={call_number}", DWLINT, *FAST, "--pid", str(pid)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


@pytest.mark.parametrize("call_number", range(1, 7))
def test_process_continues_when_dwlint_is_killed(programs, call_number):
    with start_process("./O0", "nanosleep", "epoll_wait", cwd=programs) as process:
        assert "killed by SIGKILL" in kill_at_ptrace_call(process.pid, call_number)
        wait_until(lambda: get_thread_states(process.pid) == {"S"})
        assert finish_process(process) == (0, "")


def test_no_signal_is_lost_and_nothing_is_written(programs):
    """Under strace dwlint is slow, so the thread stops for a signal before it is interrupted."""
    with start_process("./signal_counter", cwd=programs, is_blocking=False) as process:
        assert "killed by SIGKILL" in kill_at_ptrace_call(process.pid, 3)
        calls = kill_at_ptrace_call(process.pid, 1000)
        assert set(re.findall(r"\b(PTRACE_\w+|process_vm_writev|kill|tgkill)[,(]", calls)) == {
            "PTRACE_SEIZE", "PTRACE_INTERRUPT", "PTRACE_GETREGSET", "PTRACE_GETSIGMASK", "PTRACE_DETACH"}
        assert finish_process(process) == (0, "0 lost\n")


def test_main_thread_has_exited(programs):
    with start_process("./O0", "pause", "exit-main", cwd=programs) as process:
        wait_until(lambda: get_thread_states(process.pid) == {"S", "Z"})
        (thread,) = get_threads(check_process(process))
        assert thread["complete"] and "run_thread" in get_frame_names(thread)


def test_replaced_executable(programs, tmp_path):
    shutil.copy(programs / "O2", tmp_path / "app")
    with start_process("./app", cwd=tmp_path) as process:
        (tmp_path / "app").unlink()
        shutil.copy(programs / "O0", tmp_path / "app")
        report = check_process(process)
        assert (report.rules, report.json["cores"][0]["modules"][0]) == (set(), str(tmp_path / "app"))
        assert "main" in get_frame_names(get_threads(report)[0])


def test_deleted_library_with_its_debug_file(programs, tmp_path):
    for name in ("with_library", "liblive.so", "liblive.debug"):
        shutil.copy(programs / name, tmp_path)
    with start_process("./with_library", "pause", cwd=tmp_path) as process:
        (tmp_path / "liblive.so").unlink()
        report = lint(FAST[0], "--pid", process.pid)
        if not os.access(next(os.scandir(f"/proc/{process.pid}/map_files")).path, os.R_OK):
            assert "CAP_CHECKPOINT_RESTORE" in report.get_findings("core-module-missing")[0]["message"]
        else:
            assert report.rules == set() and "block_in_call" in get_frame_names(get_threads(report)[1])


def test_other_mount_namespace(programs, tmp_path):
    require_namespaces()
    script = f"""mount -t tmpfs none {tmp_path}; cp with_library liblive.so liblive.debug {tmp_path}
                 exec {tmp_path}/with_library pause"""
    with start_process("unshare", "-m", "sh", "-ec", script, cwd=programs) as process:
        shutil.copy(programs / "O2", tmp_path / "with_library")
        report = lint(FAST[0], "--pid", process.pid)
        assert report.rules == set() and "block_in_call" in get_frame_names(get_threads(report)[1])


def test_perf_map_in_another_pid_namespace(tmp_path):
    require_namespaces()
    build_program("gcc -g $S/generated_code.c -o app", tmp_path)
    script = "mount -t tmpfs none /tmp; echo 70000000 8 generated > /tmp/perf-1.map; exec ./app"
    with start_process("unshare", "-mp", "--kill-child", "sh", "-ec", script, cwd=tmp_path) as parent:
        report = lint(*FAST, "--pid", get_child_pid(parent))
        assert "generated" in get_frame_names(get_threads(report)[0])


def test_traced_process_names_the_tracer(programs):
    require_tools("strace")
    with start_process("strace", "-o", "/dev/null", "./O0", cwd=programs) as tracer:
        result = run_dwlint(*FAST, "--pid", get_child_pid(tracer))
        assert result.returncode == 2
        assert f"process {tracer.pid} is already tracing it" in result.stdout + result.stderr
        assert finish_process(tracer) == (0, "")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run dwlint as another user")
def test_process_of_another_user(programs):
    with start_process("./O0", cwd=programs) as process, open(DWLINT) as program:
        result = subprocess.run([f"/proc/self/fd/{program.fileno()}", "--no-config", "--pid", str(process.pid)],
                                cwd="/", user=65534, pass_fds=[program.fileno()], capture_output=True, text=True)
        assert result.returncode == 2
        assert "permission denied: the process belongs to user 0" in result.stdout + result.stderr


def test_exited_process():
    with subprocess.Popen(["true"]) as process:
        wait_until(lambda: get_thread_states(process.pid) == {"Z"})
        report = check_process(process)
        assert report.status == 2 and "zombie" in report.file["error"]
    report = lint("--pid", 2**31 - 1)  # above PID_MAX_LIMIT
    assert (report.status, report.file["error"]) == (2, "no such process")


@pytest.mark.parametrize("arguments", [["--pid=0"], ["--pid=-1"], ["--pid=x"], ["--pid=4294967297"],
                                       ["--pid=2147483647", "--fix"]])
def test_invalid_arguments(arguments):
    result = run_dwlint(*arguments)
    assert result.returncode == 2 and result.stderr.startswith("dwlint: --pid")
