"""The README's commands and recipes work as written, and print what it shows."""

import os
import re
import shlex
import subprocess

import pytest
from cores import dump_core, run_gdb
from harness import DWLINT, ROOT, TESTDATA, require_tools, run_dwlint, run_shell

README = (ROOT / "README.md").read_text()
COMMANDS = re.findall(r"^(?:  script: )?dwlint (--.*|core)$", README, re.M)


def get_code_block(language):
    return re.search(f"```{language}\n(.*?)```", README, re.S)[1]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    require_tools("gcc")
    directory = tmp_path_factory.mktemp("readme")
    run_shell(f"""cp '{TESTDATA}'/demo/* '{TESTDATA}'/cores/main.c '{TESTDATA}'/cores/victim.c .
           gcc -g -O1 -Wl,--build-id -shared -fPIC dispatch.c kernel.S -o libdemo.so
           gcc -g -Wl,--build-id main.c victim.c -o app
           mkdir staging; cp libdemo.so staging""", directory)
    dump_core("./app", directory)
    return directory


def test_console_example_matches_output(project):
    command, expected = get_code_block("console").split("\n", 1)
    actual = run_dwlint(*command.split()[2:], cwd=project).stdout
    assert re.sub("0x[0-9a-f]+", "", actual) == re.sub("0x[0-9a-f]+", "", expected)


def test_backtrace_example_matches_output(tmp_path):
    require_tools("gcc", "gdb", "/usr/include/gmpxx.h")
    run_shell(f"""cp '{TESTDATA}/fix/crash.c' "$(gcc -print-file-name=libgmp.so.10)" .
              gcc -g crash.c -lgmp -Wl,-rpath,. -o app""", tmp_path)
    expected_after = get_code_block("text").split("$ gdb")[2]

    def get_functions(backtrace):
        return re.findall(r"^#\d+ .* in (\S+)", backtrace, re.M)

    assert "main" not in get_functions(run_gdb("-ex", "run", "-ex", "bt", "./app", directory=tmp_path))
    run_dwlint("--fix", "libgmp.so.10", cwd=tmp_path)
    functions = get_functions(run_gdb("-ex", "run", "-ex", "bt", "./app", directory=tmp_path))
    assert functions == get_functions(expected_after)


def test_each_command_runs(project):
    statuses = {command: run_dwlint(*shlex.split(command), cwd=project).returncode for command in COMMANDS}
    assert len(statuses) >= 6 and 2 not in statuses.values(), statuses
    assert statuses["--baseline dwlint-baseline.json staging/"] == 0
    assert "fde-missing" in (project / "code-quality.json").read_text()


@pytest.mark.parametrize("sources, passes", [(["dispatch.c"], True), (["dispatch.c", "kernel.S"], False)])
@pytest.mark.parametrize("system", ["meson", "cmake"])
def test_the_recipes_for_build_systems(tmp_path, system, sources, passes):
    require_tools(system, "ninja")
    run_shell(f"cp '{TESTDATA}'/demo/* .", tmp_path)
    (tmp_path / "meson.build").write_text(
        f"project('p', 'c')\nfoo = library('foo', {sources})\n{get_code_block('meson')}")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(p C ASM)\nenable_testing()\n"
        f"add_library(foo SHARED {' '.join(sources)})\n{get_code_block('cmake')}")
    build, test = {
        "meson": ("meson setup out && ninja -C out", "meson test -C out -v"),
        "cmake": ("cmake -G Ninja -B out -DCMAKE_BUILD_TYPE=Debug && ninja -C out", "ctest --test-dir out -V"),
    }[system]
    done = subprocess.run(f"{build} && {test}", shell=True, cwd=tmp_path, capture_output=True, text=True,
                          env={**os.environ, "PATH": f"{DWLINT.parent}:{os.environ['PATH']}"})
    assert (done.returncode == 0) == passes and ("0 errors" if passes else "[fde-missing]") in done.stdout, done
