"""Writes x86-64 assembly for a small library with DWARF, from objects that a test can corrupt first.

A function `f` has the labels .Lf, .Lf_call, .Lf_return and .Lf_end. Values are assembler expressions.
"""

import re
from pathlib import Path

from harness import run_shell

DW = {name: int(value, 0) for name, value in re.findall(
    r"\bDW_(\w+) = (0x[0-9a-f]+|\d+)", Path("/usr/include/dwarf.h").read_text())}
DW["AT_LLVM_stmt_sequence"] = 0x3E0C

DIRECTIVES = {
    "addr": ".quad", "data1": ".byte", "data2": ".short", "data4": ".long", "data8": ".quad", "udata": ".uleb128",
    "sdata": ".sleb128", "flag": ".byte", "sec_offset": ".long", "ref4": ".long", "ref_addr": ".long",
    "ref_sig8": ".quad", "strp": ".long", "line_strp": ".long", "strx1": ".byte", "addrx": ".uleb128",
    "rnglistx": ".uleb128", "loclistx": ".uleb128",
}


def prefix_length(directive, body):
    """Return `body` prefixed with its byte length, which `directive` encodes."""
    prefix_length.count += 1
    start, end = f".Lstart{prefix_length.count}", f".Lend{prefix_length.count}"
    return f"{directive} {end}-{start}\n{start}:\n{body}\n{end}:"


prefix_length.count = 0


def get_code_range(name):
    return (f".L{name}", f".L{name}_end")


def make_pc_attributes(low, high):
    return {"low_pc": ("addr", low), "high_pc": ("data4", f"{high}-({low})")}


class Die:
    """Attributes are (form, value) pairs. A plain string is an inline name, and a Die a reference."""

    def __init__(self, tag, *children, **attributes):
        self.tag, self.children, self.attributes = tag, list(children), attributes
        self.label = f".Ldie{id(self)}"
        self.before = self.abbreviation_tail = ""
        self.terminator = ".byte 0"
        self.code = None

    def add(self, tag, *children, **attributes):
        self.children.append(Die(tag, *children, **attributes))
        return self.children[-1]

    def values(self, unit):
        for name, value in self.attributes.items():
            if isinstance(value, str):
                value = ("string", value)
            elif isinstance(value, Die):
                value = ("ref4", f"{value.label}-{unit.label}")
            yield name, *value

    def write(self, unit, abbreviations):
        abbreviation_code = len(abbreviations) + 1
        specs = "".join(f"{DW.get('AT_' + n) or n}, {DW.get('FORM_' + f) or f}, " for n, f, _ in self.values(unit))
        tag = DW.get("TAG_" + self.tag) or self.tag
        abbreviations.append(
            f".uleb128 {abbreviation_code}, {tag}, {int(bool(self.children))}, {specs}{self.abbreviation_tail}0, 0")
        lines = [self.before, f"{self.label}: .uleb128 {self.code or abbreviation_code}"]
        for _, form, value in self.values(unit):
            if form == "string":
                lines.append(f'.asciz "{value}"')
            elif form in ("exprloc", "block"):
                lines.append(prefix_length(".uleb128", value))
            elif form == "block1":
                lines.append(prefix_length(".byte", value))
            elif form in DIRECTIVES:
                lines.append(f"{DIRECTIVES[form]} {value}")
        lines += [child.write(unit, abbreviations) for child in self.children]
        return "\n".join(lines + [self.terminator] * bool(self.children))


class Unit:
    def __init__(self, library, name, functions):
        self.library, self.name, self.label = library, name, f".Lunit_{name}"
        self.header = {"version": 5, "type": DW["UT_compile"], "address_size": 8, "abbrev": f"{self.label}_abbrev"}
        self.length = None
        self.before = self.header_tail = self.after = self.abbreviations_tail = ""
        self.root = Die("compile_unit", name=f"{name}.c", comp_dir="/src", language=("data1", DW["LANG_C99"]),
                        stmt_list=("sec_offset", f"{self.label}_lines"))
        self.set_ranges(*map(get_code_range, functions))
        self.int = self.root.add("base_type", name="int", byte_size=("data1", 4), encoding=("data1", 5))
        self.functions = {f: self.root.add("subprogram", name=f, call_all_calls=("flag_present", ""),
                                           **make_pc_attributes(*get_code_range(f))) for f in functions}
        self.aranges = [get_code_range(f) for f in functions]
        self.aranges_header = {"version": 2, "unit": self.label, "address_size": 8}
        self.aranges_tail = ".quad 0, 0"
        self.line_version, self.line_range, self.file_directory = 4, 14, 0
        self.sequences = {f: make_sequence(f) for f in functions}

    def set_ranges(self, *ranges):
        self.root.attributes.update(low_pc=("addr", 0), ranges=self.library.range_list(*ranges))

    def write(self):
        abbreviations = []
        header = self.header
        body = (f".short {header['version']}\n.byte {header['type']}, {header['address_size']}\n"
                f".long {header['abbrev']}\n{self.header_tail}\n"
                f"{self.root.write(self, abbreviations) if self.root else ''}\n{self.after}")
        info = f".long {self.length}\n{body}" if self.length else prefix_length(".long", body)
        line_header = prefix_length(".long", f".byte 1, 1, 1, -5, {self.line_range}, 13, 0,1,1,1,1,0,0,0,1,0,0,1, 0\n"
                                    f'.asciz "{self.name}.c"\n.byte {self.file_directory}, 0, 0, 0')
        lines = prefix_length(".long",
                              "\n".join([f".short {self.line_version}", line_header, *self.sequences.values()]))
        sections = {
            "info": f"{self.before}\n{self.label}: {info}\n{self.label}_end:",
            "abbrev": "\n".join([f"{self.label}_abbrev:", *abbreviations, self.abbreviations_tail, ".byte 0"]),
            "line": f"{self.label}_lines: {lines}",
        }
        if self.aranges is not None:
            header = self.aranges_header
            sections["aranges"] = prefix_length(".long", "\n".join([
                f".short {header['version']}\n.long {header['unit']}\n.byte {header['address_size']}, 0\n.long 0",
                *(f".quad {low}, {high}-({low})" for low, high in self.aranges), self.aranges_tail]))
        return "\n".join(f'.section .debug_{name},"",@progbits\n{text}' for name, text in sections.items())


def set_address(address):
    return f".byte 0, 9, 2\n.quad {address}\n"


def emit_row(address, line_delta=1):
    return f"{set_address(address)}.byte 3\n.sleb128 {line_delta}\n.byte 1\n"


def end_sequence(address):
    return f"{set_address(address)}.byte 0, 1, 1\n"


def make_sequence(name):
    """The function is on line 10, and its call on line 11."""
    return emit_row(f".L{name}",
                    9) + emit_row(f".L{name}_call") + emit_row(f".L{name}_return") + end_sequence(f".L{name}_end")


class Library:
    """Functions first, second, victim and last, in that order. Unit a has the first two, unit b the last two."""

    def __init__(self):
        self.sections = {}
        self.callees = {}
        self.symbols = {}
        self.order = ["first", "second", "victim", "last"]
        self.a, self.b = Unit(self, "a", self.order[:2]), Unit(self, "b", self.order[2:])
        self.units = [self.a, self.b]
        self.victim = self.b.functions["victim"]

    def append(self, section, text):
        """Append `text` to `section` and return the label of its start."""
        parts = self.sections.setdefault(section, [])
        label = f".L{section.strip('.')}{len(parts)}"
        parts.append(f"{label}: {text}")
        return label

    def list(self, section, entries):
        label = f".Llist{prefix_length.count}"
        self.append(section, prefix_length(".long", f".short 5\n.byte 8, 0\n.long 0\n{label}: {entries}"))
        return ("sec_offset", label)

    def range_list(self, *ranges):
        return self.list(".debug_rnglists", "".join(f".byte 6\n.quad {a}, {b}\n" for a, b in ranges) + ".byte 0")

    def function(self, name):
        symbol = self.symbols.get(name, name)
        return f"""
            .text
            {f'.type {symbol},@function; {symbol}:' if symbol else ''}
            .L{name}: .cfi_startproc
            sub $8,%rsp
            .cfi_def_cfa_offset 16
            .L{name}_call: call {self.callees.get(name, 'boom')}@PLT
            .L{name}_return: add $8,%rsp
            .cfi_def_cfa_offset 8
            ret
            .cfi_endproc
            .L{name}_end:
            {f'.size {symbol},.-{symbol}' if symbol else ''}"""

    def build(self, directory):
        parts = [*map(self.function, self.order), *(unit.write() for unit in self.units)]
        parts += [f".section {name}\n" + "\n".join(texts) for name, texts in self.sections.items()]
        (directory / "library.s").write_text("\n".join(parts) + '\n.section .note.GNU-stack,"",@progbits\n')
        run_shell("gcc -shared -nostdlib library.s -Wl,--build-id,--eh-frame-hdr -o library.so", directory)
        return directory / "library.so"
