"""Small shared libraries with selected defects, for the tests of the command line and the reports."""

import os
import re
import subprocess

from harness import require_tools, run_shell

# Newlines, a workflow command, %, markup, an escape sequence, C1, and bytes that are not UTF-8.
SPECIAL_NAME = b"a\n::error::b\r%0A,<i>&\"]]>\\ \x1b[31m\xc2\x9b \xff\xc0\xaf ##[error] [x](y) caf\xc3\xa9"
SPECIAL_NAME_ESCAPED = (
    'a\\x0a::error::b\\x0d%0A,<i>&"]]>\\ \\x1b[31m\\xc2\\x9b \\xff\\xc0\\xaf ##[error] [x](y) caf\u00e9'
)


def make_function(name, cfi):
    start, end = (".cfi_startproc", ".cfi_endproc") if cfi else ("", "")
    return f".globl {name}\n.type {name},%function\n{name}:\n{start}\nnop\nret\n{end}\n.size {name},.-{name}\n"


def build_library(path, without_cfi=(), healthy=("valid",)):
    """Each function in `without_cfi` lacks CFI, which causes one fde-missing. Those in `healthy` precede them."""
    require_tools("gcc")
    path.parent.mkdir(parents=True, exist_ok=True)
    functions = [make_function(name, True) for name in healthy] + [make_function(name, False) for name in without_cfi]
    (path.parent / "code.s").write_text(".text\n" + "".join(functions) + '.section .note.GNU-stack,"",%progbits\n')
    run_shell("gcc -g -Wl,--build-id -shared code.s -o linked", path.parent)
    return (path.parent / "linked").rename(path)


def build_library_with_special_name(path):
    build_library(path, ["plain"])
    subprocess.run([b"objcopy", b"--redefine-sym", b"plain=" + SPECIAL_NAME, os.fsencode(path)], check=True)
    return path


def build_library_with_calls(path, line_zero):
    """`caller` calls a, b, c, d and e. The calls to those in `line_zero` have line 0."""
    require_tools("clang-19")
    path.parent.mkdir(parents=True, exist_ok=True)
    calls = "".join(f"  if (n == {i})\n    {name}();\n" for i, name in enumerate("abcde"))
    callees = "".join(f"void {name}(void);\n" for name in "abcde")
    (path.parent / "calls.c").write_text(f"{callees}void caller(int n)\n{{\n{calls}}}\n")
    code = run_shell("clang-19 -g -fPIC -S -emit-llvm calls.c -o -", path.parent)
    (path.parent / "calls.ll").write_text(re.sub(rf"(call void @[{line_zero}_]\(\)), !dbg !\d+", r"\1", code))
    run_shell(f"clang-19 -Wl,--build-id -fPIC -shared calls.ll -o '{path.name}'", path.parent)
    return path
