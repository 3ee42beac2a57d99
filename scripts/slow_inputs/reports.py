"""--show-code, the HTML report and --dependencies."""

from pathlib import Path

from .debug_info import make_variables_in_one_entry
from .packages import write_tar
from .shape import assemble_object, emit_framed, emit_symbol, link_binary, register_shape, repeat_lines, run_shell

SHOW_CODE = "--show-code --all "


def link_functions_without_cfi(directory: Path, count: int) -> str:
    return link_binary(directory, repeat_lines(count, lambda i: emit_symbol(f"f{i}")))


@register_shape(10000)
def make_listings_of_functions(directory: Path, count: int) -> str:
    return SHOW_CODE + link_functions_without_cfi(directory, count)


@register_shape(10000)
def make_listings_of_variables(directory: Path, count: int) -> str:
    return SHOW_CODE + make_variables_in_one_entry(directory, count)


@register_shape(10000)
def make_listings_of_line_rows(directory: Path, count: int) -> str:
    """Each finding lists rows of the same sequence."""
    (directory / "a.c").write_text("void g(void); void f(void) {\n" + repeat_lines(count, lambda _: "g();") + "}")
    erase_lines = r"sed -E 's/(\.loc\s+[01]) [0-9]*[05] /\1 0 /'"
    run_shell(f"clang-22 -g -S a.c -o - | {erase_lines} | clang-22 -c -x assembler - -o out.o", directory)
    return SHOW_CODE + "out.o"


@register_shape(10000)
def make_html_of_functions(directory: Path, count: int) -> str:
    return "--format=html " + link_functions_without_cfi(directory, count)


def link_library_template(directory: Path) -> bytes:
    """Returns a library that needs lib11111111.so beside it, and has the DT_SONAME lib00000000.so."""
    assemble_object(directory, emit_framed("f", "nop"))
    run_shell(
        """
        ld.lld-22 -shared -soname lib11111111.so out.o -o needed.so
        ld.lld-22 -shared -soname lib00000000.so -rpath '$ORIGIN' out.o needed.so -o template.so
        """,
        directory,
    )
    return (directory / "template.so").read_bytes()


def rename_library(template: bytes, index: int, needed_index: int) -> bytes:
    return template.replace(b"lib00000000", b"lib_%07d" % index).replace(b"lib11111111", b"lib_%07d" % needed_index)


@register_shape(1000)
def make_cycle_of_dependencies(directory: Path, count: int) -> str:
    template = link_library_template(directory)
    for i in range(count):
        (directory / f"lib_{i:07}.so").write_bytes(rename_library(template, i, (i + 1) % count))
    return "--dependencies lib_0000000.so"


@register_shape(1000, statuses=(2,))
def make_missing_dependencies(directory: Path, count: int) -> str:
    template = link_library_template(directory)
    members = [(f"lib_{i:07}.so", rename_library(template, i, count + i)) for i in range(count)]
    return "--dependencies " + write_tar(directory, members)


@register_shape(200)
def make_dependencies_of_packages(directory: Path, count: int) -> str:
    """Each package has a loader configuration of its own."""
    template = link_library_template(directory)
    (directory / "packages").mkdir()
    for i in range(count):
        package = write_tar(directory, [("library.so", rename_library(template, i, i))])
        (directory / package).rename(directory / f"packages/{i}.tar")
    return "--dependencies packages"
