"""The registry of input shapes, and helpers that generate them."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# Writes the input into the directory, and returns dwlint's arguments, with paths relative to it.
InputBuilder = Callable[[Path, int], str]

DEFAULT_BODY = "push %rbp; call *%rax; pop %rbp; ret"
LINK = "ld.lld-22 --build-id --eh-frame-hdr -e0"


@dataclass
class Shape:
    name: str
    make: InputBuilder
    count: int
    statuses: tuple[int, ...]  # the expected exit statuses


SHAPES: dict[str, Shape] = {}


def register_shape(
    count: int, name: str = "", statuses: tuple[int, ...] = (0, 1)
) -> Callable[[InputBuilder], InputBuilder]:
    def register_builder(make: InputBuilder) -> InputBuilder:
        key = name or make.__name__.removeprefix("make_").replace("_", "-")
        SHAPES[key] = Shape(key, make, count, statuses)
        return make

    return register_builder


def run_shell(script: str, directory: Path, text: str = "") -> None:
    subprocess.run(["sh", "-euc", script], cwd=directory, input=text + "\n", text=True, check=True)


def repeat_lines(count: int, piece: Callable[[int], str]) -> str:
    return "".join(f"{piece(i)}\n" for i in range(count))


def emit_symbol(name: str, body: str = DEFAULT_BODY) -> str:
    """A function without CFI."""
    return f".type {name},%function\n{name}: {body}\n.size {name},.-{name}\n"


def emit_function(name: str, body: str) -> str:
    return emit_symbol(name, f".cfi_startproc\n{body}\n.cfi_endproc")


def emit_framed(name: str, body: str) -> str:
    """A function with an aligned frame, so `body` may make calls. `body` falls through to the epilogue."""
    return emit_function(name, f"push %rax; .cfi_def_cfa_offset 16\n{body}\npop %rcx; .cfi_def_cfa_offset 8; ret")


def assemble_object(directory: Path, source: str, flags: str = "-g", output: str = "out.o") -> str:
    run_shell(f"as {flags} -o {output}", directory, source)
    return output


def link_binary(directory: Path, source: str, flags: str = "-g", link_flags: str = "", output: str = "out") -> str:
    run_shell(f"{LINK} {link_flags} {assemble_object(directory, source, flags)} -o {output}; rm out.o", directory)
    return output
