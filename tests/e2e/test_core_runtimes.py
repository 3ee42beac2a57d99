"""Cores of runtimes with custom stack, signal or thread handling."""

import pytest
from cores import build_program, dump_core, get_gdb_stacks, kernel_writes_cores
from harness import lint, require_tools, run_dwlint, run_shell

SELECT_CORE_RULES = "--select=core-*"


@pytest.fixture(autouse=True)
def require_kernel_cores():
    if not kernel_writes_cores():
        pytest.skip("gdb would stop the program at the first of several signals")


def get_threads(core):
    return lint(SELECT_CORE_RULES, core).json["cores"][0]["threads"]


def get_symbols(thread):
    return [frame["symbol"] for frame in thread["frames"]]


def dump_go_core(source, directory):
    require_tools("go")
    (directory / "m.go").write_text(f"package main\n{source}\n")
    run_shell("go build -o program m.go", directory)
    return dump_core("env GOTRACEBACK=crash ./program", directory)


def test_go_injects_a_call_at_the_faulting_instruction(tmp_path):
    core = dump_go_core("//go:noinline\nfunc f(p *int) { *p = 1 }\nfunc main() { f(nil) }", tmp_path)
    thread = get_threads(core)[0]
    assert thread["lost"] is None and get_symbols(thread)[-4:-2] == ["main.f", "main.main"]
    assert "handling a fault, which occurred in main.f at m.go:3" in run_dwlint(SELECT_CORE_RULES, core).stdout


def test_go_unwinds_from_the_system_stack_to_the_goroutine(tmp_path):
    core = dump_go_core('import "sync"\nfunc main() { var lock sync.Mutex; lock.Unlock() }', tmp_path)
    thread = get_threads(core)[0]
    assert get_symbols(thread)[-3:-1] == ["main.main", "runtime.main"]
    assert thread["repaired"] or thread["lost"]["cause"] == "moved-stack"


CUSTOM_TRAMPOLINE = r"""#include <sys/syscall.h>
    #include <unistd.h>
    void NAME(void);
    __asm__(".text; .zero 16; .type NAME,@function; NAME: movq $15, %rax; syscall; .size NAME,.-NAME");
    static void handler(int signal) { __builtin_trap(); }
    int main(void) {
        struct { void *handler; long flags; void *restorer; long mask; } action = {handler, 0x4000000, NAME};
        syscall(SYS_rt_sigaction, 11, &action, 0, 8);
        return *(volatile int *)8;
    }"""


@pytest.mark.parametrize("name, cause", [("my_return", "unmarked-trampoline"), ("my_return__sigaction", None)])
def test_trampoline_breaks_the_stack_unless_gdb_recognizes_it(name, cause, tmp_path):
    (tmp_path / "m.c").write_text(CUSTOM_TRAMPOLINE.replace("NAME", name))
    build_program("gcc -g m.c -o program", tmp_path)
    core = dump_core("./program", tmp_path)
    thread, = get_threads(core)
    assert get_symbols(thread)[2] == "main" and (thread["broken"] and thread["broken"]["cause"]) == cause
    gdb_pcs = [pc for pc, _ in get_gdb_stacks("program", core)[thread["tid"]]]
    assert (gdb_pcs == [frame["pc"] for frame in thread["frames"]]) == thread["complete"]


def test_io_uring_worker_has_no_user_stack(tmp_path):
    (tmp_path / "m.c").write_text("""#include <linux/io_uring.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){.flags = IORING_SETUP_SQPOLL});
            __builtin_trap();
        }""")
    build_program("gcc -g m.c -o program", tmp_path)
    core = dump_core("./program", tmp_path)
    if len(get_threads(core)) == 1:
        pytest.skip("this kernel does not allow io_uring")
    assert [thread["kernel_worker"] for thread in get_threads(core)] == [False, True]
    result = run_dwlint(SELECT_CORE_RULES, core)
    assert result.returncode == 0 and "of the kernel, with no stack in the process" in result.stdout
