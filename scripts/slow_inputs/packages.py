"""Many files, in directories, archives and packages."""

import io
import tarfile
import zipfile
from pathlib import Path

from .shape import LINK, assemble_object, emit_framed, emit_symbol, register_shape, run_shell

Members = list[tuple[str, bytes]]

PLACEHOLDER = b"0123456789abcdef"


def write_archive(directory: Path, members: Members) -> str:
    with open(directory / "out.a", "wb") as archive:
        archive.write(b"!<arch>\n")
        for name, data in members:
            archive.write(f"{name + '/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode())
            archive.write(data + b"\n" * (len(data) % 2))
    return "out.a"


def write_tar(directory: Path, members: Members) -> str:
    with tarfile.open(directory / "out.tar", "w") as package:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            package.addfile(member, io.BytesIO(data))
    return "out.tar"


def build_object(directory: Path) -> bytes:
    return (directory / assemble_object(directory, emit_symbol("f"))).read_bytes()


def build_program_and_debug_file(directory: Path) -> tuple[bytes, bytes]:
    """The build id of both is PLACEHOLDER."""
    run_shell(
        f"""{LINK} --build-id=0x{PLACEHOLDER.hex()} {assemble_object(directory, emit_framed("f", "call *%rax"))} -o out
           objcopy --only-keep-debug out out.debug; strip out""",
        directory,
    )
    return (directory / "out").read_bytes(), (directory / "out.debug").read_bytes()


def set_build_id(data: bytes, number: int) -> bytes:
    return data.replace(PLACEHOLDER, b"%016d" % number)


@register_shape(3000)
def make_archive_members(directory: Path, count: int) -> str:
    return "--format=sarif " + write_archive(directory, [("same.o", build_object(directory))] * count)


@register_shape(3000)
def make_tar_members(directory: Path, count: int) -> str:
    data = build_object(directory)
    return "--format=markdown " + write_tar(directory, [(f"lib/{i}/same.o", data) for i in range(count)])


@register_shape(3000)
def make_zip_members(directory: Path, count: int) -> str:
    data = build_object(directory)
    with zipfile.ZipFile(directory / "out.zip", "w") as package:
        for i in range(count):
            package.writestr(f"lib/{i}.o", data)
            package.writestr(f"doc/{i}.txt", "text")
    return "--format=junit out.zip"


@register_shape(2000)
def make_debug_files_in_a_package(directory: Path, count: int) -> str:
    program, debug_file = build_program_and_debug_file(directory)
    return write_tar(
        directory,
        [
            (f"{prefix}/{i}/app", set_build_id(data, i))
            for prefix, data in (("bin", program), ("debug", debug_file))
            for i in range(count)
        ],
    )


@register_shape(2000)
def make_copies_of_one_build(directory: Path, count: int) -> str:
    program, debug_file = build_program_and_debug_file(directory)
    return write_tar(
        directory,
        [
            (f"{prefix}/{i}/app", data)
            for prefix, data in (("bin", program), ("debug", debug_file))
            for i in range(count)
        ],
    )


@register_shape(2000)
def make_links_in_a_package(directory: Path, count: int) -> str:
    data = build_object(directory)
    with tarfile.open(directory / write_tar(directory, [(f"{i}.o", data) for i in range(count)]), "a") as package:
        for i in range(count):
            member = tarfile.TarInfo(f"link{i}.o")
            member.type, member.linkname = (tarfile.LNKTYPE if i % 2 else tarfile.SYMTYPE), f"{i}.o"
            package.addfile(member)
    return "out.tar"


@register_shape(1000)
def make_packages_in_a_package(directory: Path, count: int) -> str:
    with zipfile.ZipFile(directory / "inner.zip", "w") as package:
        package.writestr("a.o", build_object(directory))
    data = (directory / "inner.zip").read_bytes()
    return write_tar(directory, [(f"{i}.zip", data) for i in range(count)])
