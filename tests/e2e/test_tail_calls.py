"""Tail calls between the frames of a core, from DW_TAG_call_site DIEs."""

import pytest
from cores import build_program, dump_core
from harness import lint, require_tools, run_dwlint

LIBRARY = """
#define FUNCTION(name, result) __attribute__((noinline)) long name(long *p) { return result; }
volatile int is_left = 1;
FUNCTION(load_value, *(volatile long *)p + 1)
FUNCTION(inner, load_value(p + 1))
FUNCTION(outer, inner(p + 2))
FUNCTION(left, inner(p + 3))
FUNCTION(right, inner(p + 4))
FUNCTION(branch, is_left ? left(p) : right(p))
FUNCTION(ambiguous, branch(p + 5))
long (*volatile callback)(long *) = inner;
FUNCTION(indirect, is_left ? callback(p) : load_value(p))
long ping(long *p);
FUNCTION(pong, is_left ? load_value(p) : ping(p + 1))
FUNCTION(ping, pong(p + 6))
"""


def crash_in_call(directory, callee, build):
    (directory / "library.c").write_text(LIBRARY)
    (directory / "main.c").write_text(f"long {callee}(long *); int main(void) {{ return {callee}(0) + 1; }}")
    build_program(build, directory)
    return dump_core("./app", directory)


def get_tail_calls(core):
    callee, caller, *_ = lint("--select=core-*", core).json["cores"][0]["threads"][0]["frames"]
    assert (callee["function"], callee["tail_calls"], caller["function"]) == ("load_value", [], "main")
    return [(call["function"], call["source"]["line"]) for call in caller["tail_calls"]]


@pytest.mark.parametrize("callee, expected", [
    ("load_value", []),
    ("outer", [("inner", 5), ("outer", 6)]),
    ("ambiguous", [("inner", 5), ("ambiguous", 10)]),
    ("indirect", []),
    ("ping", [("pong", 14), ("ping", 15)]),
])
def test_only_certain_tail_calls_are_shown(tmp_path, callee, expected):
    assert get_tail_calls(crash_in_call(tmp_path, callee, "gcc -g -O2 main.c library.c -o app")) == expected


@pytest.mark.parametrize("build", [
    "gcc -g -O2 -gdwarf-4 main.c library.c -o app",
    "gcc -g -O2 -gsplit-dwarf main.c library.c -o app",
    "clang-22 -g -O2 -Wl,--build-id main.c library.c -o app",
    "gcc -g -O2 -shared -fPIC library.c -o library.so; gcc -g -O2 main.c ./library.so -o app",
], ids=["dwarf-4", "split", "clang", "shared-library"])
def test_forms_of_call_sites(tmp_path, build):
    require_tools(build.split()[0])
    core = crash_in_call(tmp_path, "outer", build)
    assert get_tail_calls(core) == [("inner", 5), ("outer", 6)]
    lines = [line.split(" at ")[0].split() for line in run_dwlint("--select=core-*", core).stdout.splitlines()]
    index = lines.index(["<tail", "call>", "inner"])
    assert [line[-1] for line in lines[index - 1:index + 3]] == ["load_value", "inner", "outer", "main"]
