"""Parameters, call site parameters and callees against the calling convention and the code."""

import pytest
from dwarf_builder import DW, Library
from harness import lint, require_tools, run_shell

RAX, RDX, RCX, RBX, RSI, RDI, R8, R9, R10, XMM0, XMM1 = 0, 1, 2, 3, 4, 5, 8, 9, 10, 17, 18


def make_register_expression(column):
    return f".byte {DW['OP_reg0'] + column}"


def make_types(unit):
    return {
        "int": unit.int,
        "double": unit.root.add("base_type", name="double", byte_size=("data1", 8), encoding=("data1", 4)),
        "struct": unit.root.add("structure_type", name="pair", byte_size=("data1", 8)),
    }


def build_with_parameters(types, columns, uses_lists=True, result=None):
    lib = Library()
    lib.b.root.attributes["producer"] = "GNU C17"
    type_dies = make_types(lib.b)
    if result:
        lib.victim.attributes["type"] = type_dies[result]
    for index, (name, column) in enumerate(zip(types.split(), columns, strict=True)):
        expression = make_register_expression(column)
        location = lib.list(".debug_loclists", f".byte 7\n.quad .Lvictim, .Lvictim_call\n.byte 1\n{expression}\n.byte 0"
                            ) if uses_lists else ("exprloc", expression)
        lib.victim.add("formal_parameter", name=f"p{index}", type=type_dies[name], location=location)
    return lib


def get_outcome(path, rule):
    """Return the messages of the findings, and the ids of the excuses."""
    report = lint(f"--select={rule}", path)
    assert report.get_symbols(rule) == ["victim"] * len(report.findings)
    return " ".join([f["message"] for f in report.findings] + [e["id"] for e in report.file.get("excused", [])])


def assert_outcome(path, rule, expected):
    outcome = get_outcome(path, rule)
    assert expected in outcome if expected else outcome == ""


@pytest.mark.parametrize("types, columns, options, expected", [
    ("int int", [RDI, RSI], {}, ""),
    ("int int", [RSI, RDI], {}, "1, 'p0', is rsi at the entry, but the calling convention passes it in rdi"),
    ("int int", [RSI, RDI], {"uses_lists": False}, "'p0', is rsi"),
    ("int int", [RDI, RBX], {}, "'p1', is rbx"),
    ("int int", [RDI, RBX], {"uses_lists": False}, "parameter-may-be-reassigned"),
    ("int int", [RSI, RSI], {}, "parameter-may-be-reassigned"),
    ("int int", [RSI, RDX], {}, "'p0', is rsi"),
    ("int int", [RSI, RDX], {"result": "int"}, "'p0', is rsi"),
    ("int int", [RSI, RDX], {"result": "struct"}, ""),
    ("int int", [RCX, RDX], {}, ""),
    ("double int double", [XMM0, RDI, XMM1], {}, ""),
    ("double int double", [XMM0, RSI, XMM1], {}, "'p1', is rsi"),
    ("double double", [XMM1, XMM0], {}, "'p0', is DWARF register 18"),
    ("int struct int", [RDI, RSI, RCX], {}, ""),
    ("int struct", [RSI, RSI], {}, "parameter-may-be-reassigned"),
    ("int " * 7, [RDI, RSI, RDX, RCX, R8, R9, R10], {}, "passes it on the stack"),
])
def test_parameter_registers(tmp_path, types, columns, options, expected):
    path = build_with_parameters(types, columns, **options).build(tmp_path)
    assert_outcome(path, "location-wrong-register", expected)


@pytest.mark.parametrize("producer, symbol, convention, expected", [
    ("GNU C17", "victim", "normal", "is rsi"),
    ("GNU C17", "victim", "nocall", "private-calling-convention"),
    ("GNU C17", "victim.isra.0", "normal", "private-calling-convention"),
    ("clang", "victim", "normal", "private-calling-convention"),
])
def test_local_function_with_private_convention(tmp_path, producer, symbol, convention, expected):
    lib = build_with_parameters("int int", [RSI, RDI])
    lib.b.root.attributes["producer"] = producer
    lib.symbols["victim"] = symbol
    lib.victim.attributes["calling_convention"] = ("data1", DW[f"CC_{convention}"])
    assert_outcome(lib.build(tmp_path), "location-wrong-register", expected)


@pytest.mark.parametrize("target, first, second", [
    ("x86_64", 5, 4), ("aarch64", 0, 1), ("armv7", 0, 1), ("riscv64", 10, 11), ("powerpc64le", 3, 4), ("s390x", 2, 3)])
def test_swapped_registers_on_each_architecture(tmp_path, target, first, second):
    require_tools("clang-22")
    (tmp_path / "victim.c").write_text("extern volatile long a, b;\nvoid victim(long x, long y) { a = x; b = y; }\n")
    run_shell(f"clang-22 --target={target}-linux-gnu -g -O1 -c victim.c", tmp_path)
    path = tmp_path / "victim.o"
    assert_outcome(path, "location-wrong-register", "")
    contents = bytearray(path.read_bytes())
    expressions = [bytes([1, DW["OP_reg0"] + column]) for column in (first, second)]
    offsets = [contents.index(expression) for expression in expressions]
    for offset, expression in zip(offsets, reversed(expressions)):
        contents[offset:offset + 2] = expression
    path.write_bytes(contents)
    assert_outcome(path, "location-wrong-register", "parameter 1, 'x'")


def add_call_site(lib, callee, columns=(), **attributes):
    origin = lib.b.root.add("subprogram", name=callee, declaration=("flag_present", ""), **attributes)
    site = lib.victim.add("call_site", call_return_pc=("addr", ".Lvictim_return"), call_origin=origin)
    for column in columns:
        site.add("call_site_parameter", location=("exprloc", make_register_expression(column)),
                 call_value=("exprloc", f".byte {DW['OP_lit1']}"))


@pytest.mark.parametrize("columns, is_external, expected", [
    ([RDI, RSI, RAX, R10, XMM0], True, ""),
    ([RDI, RBX], True, "is rbx, which passes no argument"),
    ([RDI, RBX], False, "private-calling-convention"),
    ([RDI, RSI, RDI], False, "is rdi, which another parameter"),
])
def test_call_site_parameters(tmp_path, columns, is_external, expected):
    lib = Library()
    add_call_site(lib, "boom", columns, external=("flag", int(is_external)))
    assert_outcome(lib.build(tmp_path), "call-site-mismatch", expected)


@pytest.mark.parametrize("origin, target, expected", [
    ("boom", "boom", ""),
    ("first", "first", ""),
    ("first", "boom", "DW_AT_call_origin 'first', but the instruction calls boom"),
    ("first", "second", "DW_AT_call_origin 'first', but the instruction calls second"),
    ("folded", "second", "callee-may-be-aliased"),
    ("first", "__wrap_other", "callee-may-be-aliased"),
    ("__builtin_memcmp", "bcmp", "callee-may-be-aliased"),
])
def test_call_origin(tmp_path, origin, target, expected):
    lib = Library()
    lib.callees["victim"] = target
    add_call_site(lib, origin)
    assert_outcome(lib.build(tmp_path), "call-site-mismatch", expected)
