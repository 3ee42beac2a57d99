"""Exceptions, baselines and older builds."""

import json
from pathlib import Path

from .packages import write_archive
from .shape import assemble_object, emit_framed, emit_symbol, link_binary, register_shape, repeat_lines


def emit_methods(count: int) -> str:
    return repeat_lines(count, lambda i: emit_symbol(f"_ZN3foo3barILi{i}EE3bazERKSt6vectorIiSaIiEE"))


def format_exception(keys: str) -> str:
    return f"[exception]\nrule = fde-*\nreason = r\n{keys}\n"


@register_shape(3000)
def make_exceptions(directory: Path, count: int) -> str:
    (directory / "dwlint.ini").write_text(repeat_lines(count, lambda i: format_exception(f"symbol = foo::bar<{i}>::*")))
    return assemble_object(directory, emit_methods(count))


@register_shape(3000)
def make_globs_of_one_exception(directory: Path, count: int) -> str:
    (directory / "dwlint.ini").write_text(format_exception(repeat_lines(count, lambda i: f"symbol = *bar<{i}>::*")))
    return assemble_object(directory, emit_methods(count))


@register_shape(1000)
def make_exceptions_for_members(directory: Path, count: int) -> str:
    (directory / "dwlint.ini").write_text(
        repeat_lines(count, lambda i: format_exception(f"file = m{i}.o") + format_exception(f"symbol = g{i}"))
    )
    member = (directory / assemble_object(directory, emit_symbol("f"))).read_bytes()
    return write_archive(directory, [(f"m{i}.o", member) for i in range(count)])


@register_shape(100000)
def make_baseline_entries(directory: Path, count: int) -> str:
    entries = (
        json.dumps({"file": "out.o", "rule": "fde-missing", "name": f"_ZN6vendor8function{i}Ev", "count": 1})
        for i in range(count)
    )
    (directory / "baseline").write_text('{"version": 2, "files": [], "findings": [\n' + ",\n".join(entries) + "]}\n")
    return "--baseline=baseline " + assemble_object(directory, emit_symbol("_ZN6vendor8function0Ev"))


@register_shape(10000)
def make_baseline_written(directory: Path, count: int) -> str:
    return "--write-baseline=baseline " + link_binary(directory, emit_methods(count))


@register_shape(10000)
def make_functions_compared(directory: Path, count: int) -> str:
    link_binary(directory, repeat_lines(count, lambda i: emit_framed(f"f{i}", "call *%rax")), output="out.old")
    (directory / "old").mkdir()
    (directory / "out.old").rename(directory / "old/out")
    return "--compare=old/out " + link_binary(directory, repeat_lines(count, lambda i: emit_symbol(f"f{i}")), flags="")


@register_shape(2000)
def make_duplicate_names_compared(directory: Path, count: int) -> str:
    """Each file must be matched among all the old files with the same name."""
    contents = (directory / assemble_object(directory, emit_symbol("f"))).read_bytes()
    for i in range(count):
        (directory / f"tree/{i}").mkdir(parents=True)
        (directory / f"tree/{i}/main.o").write_bytes(contents)
    return "--compare=tree tree"
