"""Symbols whose mangled or demangled names are long."""

import string
from pathlib import Path

from .debug_info import emit_subprogram, emit_with_dwarf
from .shape import (
    LINK,
    assemble_object,
    emit_framed,
    emit_function,
    emit_symbol,
    register_shape,
    repeat_lines,
    run_shell,
)


def format_in_base(digits: str, number: int) -> str:
    return (format_in_base(digits, number // len(digits)) if number >= len(digits) else "") + digits[
        number % len(digits)
    ]


def mangle_cxx_pairs(depth: int) -> str:
    """The arguments of P<P<...>, P<...>>, where each second one refers back to the first."""
    repeats = "".join(f"S{format_in_base(string.digits + string.ascii_uppercase, i)}_E" for i in range(depth - 1))
    return f"1PI{'S_I' * (depth - 1)}iiE{repeats}"


def mangle_rust_pairs(depth: int) -> str:
    """a::f with the type ((...), (...)), where each second element is a back reference to the first."""
    head, digits = "INvC1a1f", string.digits + string.ascii_letters
    repeats = "".join(f"B{format_in_base(digits, len(head) + i - 1)}_E" for i in range(depth - 1, 0, -1))
    return f"_R{head}{'T' * depth}hhE{repeats}E"


@register_shape(24)
def make_doubling_cxx_name(directory: Path, count: int) -> str:
    return assemble_object(directory, emit_symbol(f"_Z1f{mangle_cxx_pairs(count)}"))


@register_shape(40)
def make_doubling_cxx_pack(directory: Path, count: int) -> str:
    """The demangler's search for a parameter pack produces no output, so an output limit does not bound it."""
    return assemble_object(directory, emit_symbol(f"_Z1fDp{mangle_cxx_pairs(count)}"))


@register_shape(24)
def make_doubling_rust_name(directory: Path, count: int) -> str:
    return assemble_object(directory, emit_symbol(mangle_rust_pairs(count)))


@register_shape(60000)
def make_deep_d_name(directory: Path, count: int) -> str:
    return assemble_object(directory, emit_symbol(f"_D1fF{'A' * count}iZv"))


@register_shape(20000, statuses=(2,))
def make_unterminated_names(directory: Path, count: int) -> str:
    """Each symbol's name extends to the end of the string table."""
    path = directory / assemble_object(
        directory, repeat_lines(count, lambda i: emit_symbol(f"f{i:030}__")) + emit_symbol("last"), flags=""
    )
    path.write_bytes(path.read_bytes().replace(b"__\0", b"___"))
    return path.name


def emit_calls_without_line(count: int, caller: str, callee: str) -> str:
    code = emit_function(callee, ".Lcallee: .loc 1 1\nret") + emit_framed(
        caller, f".loc 1 0\n{'call .Lcallee;' * count}"
    )
    return emit_with_dwarf(code, emit_subprogram("caller", caller, ".Lend") + ".byte 0")


def link_with_line_0(directory: Path, source: str) -> str:
    """Assemble with clang, because gas omits rows with line 0."""
    run_shell("clang-22 -c -xassembler - -o out.o; " + f"{LINK} out.o -o out", directory, source)
    return "out"


@register_shape(100000)
def make_long_callee(directory: Path, count: int) -> str:
    return link_with_line_0(directory, emit_calls_without_line(count, "f", "g" * (count // 10)))


@register_shape(100000)
def make_long_caller(directory: Path, count: int) -> str:
    return link_with_line_0(directory, emit_calls_without_line(count, "f" * (count // 10), "g"))


@register_shape(20000)
def make_long_callee_in_json(directory: Path, count: int) -> str:
    return "--format=json " + link_with_line_0(directory, emit_calls_without_line(count, "f", "g" * (count // 2)))


@register_shape(20000)
def make_long_callee_compared(directory: Path, count: int) -> str:
    return "--compare=out " + link_with_line_0(
        directory, emit_calls_without_line(count, mangle_rust_pairs(24), "g" * (count // 2))
    )


@register_shape(10000)
def make_long_callee_in_ir(directory: Path, count: int) -> str:
    run_shell(
        "clang-22 -g -c -emit-llvm -xc - -o out.bc",
        directory,
        f'void g(void) __asm__("{"g" * (count // 2)}"); void f(void) {{ {"g();" * count} }}',
    )
    return "out.bc"
