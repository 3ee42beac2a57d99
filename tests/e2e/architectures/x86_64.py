import re
import struct

from . import Architecture


def read_states(log):
    for state in re.split(r"^(?=RAX=)", log, flags=re.M)[1:]:
        yield {name.lower(): int(value, 16) for name, value in re.findall(r"\b(R\w\w?) ?=([0-9a-f]{16})", state)}


def wrap_in_elf64(program):
    """qemu cannot load x32 files, so prepend a page with ELF64 headers for the same segments."""
    data, page, load = program.read_bytes(), 4096, 1
    entry, table, _, _, _, size, count = struct.unpack_from("<4I3H", data, 24)
    segments = [struct.pack("<2I6Q", kind, flags, page + offset, *addresses_and_sizes, page)
                for kind, offset, *addresses_and_sizes, flags, _ in struct.iter_unpack("<8I",
                                                                                       data[table:table + size * count])
                if kind == load]
    header = struct.pack("<16s2HI3QI6H", b"\x7fELF\2\1\1", 2, 62, 1, entry, 64, 0, 0, 64, 56, len(segments), 0, 0, 0)
    wrapped = program.with_suffix(".64")
    wrapped.write_bytes(b"".join([header, *segments]).ljust(page, b"\0") + data)
    wrapped.chmod(0o755)
    return wrapped


ARCHITECTURES = {
    "x86_64": Architecture({"gcc": "g++", "clang": "clang++-22"}, "qemu-x86_64", read_states, "rip", "rsp",
                           r"ra|rbx|rbp|r1[2-5]", entry_cfa_offset=8, hardening_flags="-fcf-protection"),
    "x32": Architecture({"gcc": "g++ -mx32", "clang": "clang++-22 -mx32"}, "qemu-x86_64", read_states, "rip", "rsp",
                        r"ra|rbx|rbp|r1[2-5]", entry_cfa_offset=8, hardening_flags="-fcf-protection",
                        make_runnable=wrap_in_elf64,
                        startup_code=".comm stack, 1 << 20, 16; mov $stack + (1 << 20), %esp; call main;"
                                     "mov %eax, %edi; mov $60, %eax; syscall"),
}
