"""Reads and modifies the headers of an ELF file, to inject defects that no tool can generate."""

import struct
from pathlib import Path

PT_NULL, PT_NOTE, PT_GNU_EH_FRAME = 0, 4, 0x6474E550

SECTION = "name type flags addr offset size link info addralign entsize".split()
LAYOUTS = {
    1: {"file": (16, "HHIIIIIHHHHHH"), "section": "10I", "segment": "8I",
        "segment_fields": "type offset vaddr paddr filesz memsz flags align".split()},
    2: {"file": (16, "HHIQQQIHHHHHH"), "section": "IIQQQQIIQQ", "segment": "IIQQQQQQ",
        "segment_fields": "type flags offset vaddr paddr filesz memsz align".split()},
}
FILE = "type machine version entry phoff shoff flags ehsize phentsize phnum shentsize shnum shstrndx".split()


class Header:
    """A structure in the file. Assigning to a field modifies `data` in place."""

    def __init__(self, data, at, layout, fields):
        vars(self).update(data=data, at=at, layout=layout, fields=fields)

    def __getattr__(self, field):
        return struct.unpack_from(self.layout, self.data, self.at)[self.fields.index(field)]

    def __setattr__(self, field, value):
        values = list(struct.unpack_from(self.layout, self.data, self.at))
        values[self.fields.index(field)] = value
        struct.pack_into(self.layout, self.data, self.at, *values)


class ElfFile:
    """As a context manager, writes its changes back to `path` on exit."""

    def __init__(self, path):
        self.path = Path(path)
        self.data = data = bytearray(self.path.read_bytes())
        order = "<" if data[5] == 1 else ">"
        layouts = LAYOUTS[data[4]]
        self.header = header = Header(data, layouts["file"][0], order + layouts["file"][1], FILE)
        self.sections = [Header(data, header.shoff + i * header.shentsize, order + layouts["section"], SECTION)
                         for i in range(header.shnum)]
        self.segments = [Header(data, header.phoff + i * header.phentsize, order + layouts["segment"],
                                layouts["segment_fields"]) for i in range(header.phnum)]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.path.write_bytes(self.data)

    def get_name(self, section):
        start = self.sections[self.header.shstrndx].offset + section.name
        return self.data[start:self.data.index(0, start)].decode()

    def get_section(self, name):
        return next(section for section in self.sections if self.get_name(section) == name)

    def get_segments(self, kind):
        return [segment for segment in self.segments if segment.type == kind]

    def write_values(self, name, offset, layout, *values):
        struct.pack_into(layout, self.data, self.get_section(name).offset + offset, *values)
