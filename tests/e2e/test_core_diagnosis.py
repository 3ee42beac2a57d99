"""The diagnosis in the report on a core, and the report's length."""

import re

import pytest
from cores import build_program, dump_core, kernel_writes_cores
from harness import lint, require_tools, run_dwlint, run_shell

SELECT_CORE_RULES = "--select=core-*"
DEBUG_INFO_OK = "the debug info is sufficient"
NO_STACK_NOTE = '.section .note.GNU-stack,"",@progbits\n'


@pytest.fixture(autouse=True)
def require_libc_debug_info():
    require_tools("/usr/share/doc/libc6-dbg")


@pytest.fixture(scope="module")
def signals_program(tmp_path_factory):
    if not kernel_writes_cores():
        pytest.skip("gdb would stop the program at the first of several signals")
    directory = tmp_path_factory.mktemp("signals")
    build_program('gcc -g "$S/signals.c" -o program', directory)
    return directory / "program"


def get_diagnosis(*arguments):
    """Run dwlint and return the first paragraph of its report, with wrapped lines joined."""
    return run_dwlint(*arguments).stdout.split("\n\n")[0].replace("\n      ", " ")


def build_and_dump_core(directory, files, flags="-g"):
    for name, text in files.items():
        (directory / name).write_text(text)
    build_program(f"gcc {flags} {' '.join(files)} -o program", directory)
    return dump_core("./program", directory)


@pytest.mark.parametrize("mode, sent_by, handled, expected_text", [
    ("null", None, None, "SIGSEGV at address 0x8 (a null pointer), in write_pointer"),
    ("assert", "abort", None, "SIGABRT from abort(), called in main"),
    ("quit", "itself", None, "SIGQUIT, raised by the process itself"),
    ("killed", "another-process", None, "SIGABRT, sent by another process (pid"),
    ("handled-null", "abort", "SIGSEGV", "handling SIGSEGV at address 0x8"),
    ("handled-masked-null", "abort", "SIGSEGV", "handling SIGSEGV at address 0x8"),
    ("handled-masked-stale-null", "abort", "SIGSEGV", "handling SIGSEGV at address 0x8"),
    ("handled-masked-stale-user", "abort", None, "handling a signal"),
    ("handled-info-null", "abort", "SIGSEGV", "handling SIGSEGV at address 0x8"),
    ("handled-user", "abort", "SIGUSR1", "handling SIGUSR1"),
    ("handled-masked-info-user", "abort", "SIGUSR1", "handling SIGUSR1"),
    ("handled-masked-user", "abort", None, "handling a signal"),
])
def test_signal_sender(signals_program, tmp_path, mode, sent_by, handled, expected_text):
    core = dump_core(f"{signals_program} {mode}", tmp_path)
    core_report, = lint(SELECT_CORE_RULES, core).json["cores"]
    assert (core_report["sent_by"], core_report["handled_signal"]) == (sent_by, handled)
    assert expected_text in get_diagnosis(SELECT_CORE_RULES, core)


@pytest.mark.parametrize("mode, has_hint", [("null", False), ("constant", False), ("protected", True)])
def test_only_a_protected_page_suggests_a_garbage_collector(signals_program, tmp_path, mode, has_hint):
    text = get_diagnosis(SELECT_CORE_RULES, dump_core(f"{signals_program} {mode}", tmp_path))
    assert DEBUG_INFO_OK in text and ("Boehm" in text) == has_hint


def test_line_past_the_end_of_the_source_is_in_the_diagnosis(tmp_path):
    core = build_and_dump_core(tmp_path, {"m.c": "int main(void)\n{\n    __builtin_trap();\n}\n"})
    assert DEBUG_INFO_OK in get_diagnosis(SELECT_CORE_RULES, core)
    (tmp_path / "m.c").write_text("int main(void);\n")
    assert "past the end of the source" in get_diagnosis(SELECT_CORE_RULES, core)


def test_line_of_another_function_is_in_the_diagnosis(tmp_path):
    (tmp_path / "m.c").write_text("int other(int n)\n{\n    return n + 1;\n}\n\n"
                                  "int main(void)\n{\n    other(1);\n    __builtin_trap();\n}\n")
    build_program(r"gcc -g -S m.c; sed -i 's/\.loc 1 [89] /.loc 1 3 /' m.s; gcc m.s -o program", tmp_path)
    core = dump_core("./program", tmp_path)
    assert "line numbers outside its source range" in get_diagnosis("--select=line-outside-scope", core)


LEAF = """.globl leaf; .type leaf,@function
leaf: .cfi_startproc
{before}
mov (%rdi), %rax
{after}
ret
.cfi_endproc; .size leaf,.-leaf
""" + NO_STACK_NOTE
CALLERS = "long leaf(long *);\nlong mid(long *p) { return leaf(p) * 2; }\nint main(void) { return mid(0); }\n"


def test_finding_elsewhere_in_the_function_is_not_attached_to_the_frame(tmp_path):
    leaf = LEAF.format(before="push %rax\npop %rax", after="")
    core = build_and_dump_core(tmp_path, {"m.c": CALLERS, "leaf.s": leaf})
    report = lint("--select=core-*,cfi-*", core)
    assert "leaf" in [finding["symbol"] for finding in report.get_findings("cfi-wrong-between-calls")]
    assert report.json["cores"][0]["threads"][0]["frames"][0]["findings"] == [] and report.status == 0


def test_skipped_caller_is_reported_with_the_frame_a_debugger_shows(tmp_path):
    wrong = ".cfi_def_cfa %rbp, 16\nnop"
    core = build_and_dump_core(tmp_path, {"m.c": CALLERS, "leaf.s": LEAF.format(before=wrong, after="")})
    report = lint("--select=core-*,cfi-*", core)
    thread = report.json["cores"][0]["threads"][0]
    assert report.status == 1 and [(error["rule"], error["symbol"]) for error in report.errors] == [
        ("core-stack-broken", "leaf")]
    assert thread["repaired"] and not thread["complete"] and thread["lost"] is None
    assert thread["frames"][0]["findings"] == ["cfi-wrong-between-calls"]
    assert (thread["frames"][1]["symbol"], thread["frames"][1]["found_by"]) == ("mid", "code")
    diagnosis = get_diagnosis(SELECT_CORE_RULES, core)
    assert re.search(r"breaks at frame #0.*shows main .* as the caller, instead of mid", diagnosis, re.S)


def test_threads_that_break_at_the_same_pc_share_a_finding(tmp_path):
    source = """#include <pthread.h>
        static pthread_mutex_t lock;
        static pthread_cond_t arrived, never;
        static void *work(void *unused) {
            pthread_mutex_lock(&lock);
            pthread_cond_signal(&arrived);
            for (;;) pthread_cond_wait(&never, &lock);
        }
        int main(void) {
            pthread_t thread;
            pthread_mutex_lock(&lock);
            for (int i = 0; i < 8; i++) {
                pthread_create(&thread, 0, work, 0);
                pthread_cond_wait(&arrived, &lock);
            }
            __builtin_trap();
        }"""
    core = build_and_dump_core(tmp_path, {"m.c": source}, "-pthread -fno-asynchronous-unwind-tables")
    findings = lint(SELECT_CORE_RULES, core).get_findings("core-stack-broken")
    first, others = sorted(findings, key=lambda finding: finding["symbol"])
    assert (first["symbol"], others["symbol"]) == ("main", "work") and "(and 7 more)" in others["message"]
    assert "breaks in 8 other threads" in get_diagnosis(SELECT_CORE_RULES, core)


def test_stack_overflow_is_reported_with_its_outermost_frames(tmp_path):
    source = "int down(int n) { return down(n + 1) + 1; }\nint start(void) { return down(0); }\n" \
             "int main(void) { return start(); }\n"
    core = build_and_dump_core(tmp_path, {"m.c": source}, "-g -w")
    assert re.search(r"stack overflow: down at m.c:1 recurses [\d,]{6,} times", get_diagnosis(SELECT_CORE_RULES, core))
    assert re.search(r"repeat the frame above\n  #\d{5,} +0x\w+ start at", run_dwlint(SELECT_CORE_RULES, core).stdout)


def test_missing_executable_suppresses_the_jit_finding(tmp_path):
    build_program('gcc -g -w "$S/crash_modes.c" -o program', tmp_path)
    core = dump_core("./program generate", tmp_path)
    assert lint(SELECT_CORE_RULES, core).get_findings("core-jit-no-unwind")
    run_shell("rm program", tmp_path)
    assert [error["rule"] for error in lint(SELECT_CORE_RULES, core).errors] == ["core-module-missing"]


def test_a_deep_stack_with_long_names_fits_on_a_screen(tmp_path):
    require_tools("g++")
    (tmp_path / "m.cc").write_text("""#include <map>
        #include <string>
        using Table = std::map<std::string, std::map<std::string, std::string>>;
        template <int N, class T> void descend(T &table) {
            if constexpr (N == 0) __builtin_trap(); else descend<N - 1>(table);
        }
        int main() { Table table; descend<60>(table); }""")
    build_program("g++ -std=c++17 m.cc -o program", tmp_path)
    core = dump_core("./program", tmp_path)
    lines = run_dwlint(SELECT_CORE_RULES, core).stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 120
    assert sum("has no debug info" in line for line in lines[lines.index(""):]) == 1
    assert run_dwlint(SELECT_CORE_RULES, "--all", core).stdout.count("void descend<") >= 61
