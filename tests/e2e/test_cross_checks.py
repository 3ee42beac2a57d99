"""Expressions, and the checks of locations, types and names against each other and against the symbols."""

import pytest
from corruption import corrupt_and_lint
from dwarf_builder import DW, Die
from harness import DWLINT, ROOT, lint, require_tools, run_shell


def encode_ops(*names):
    return ".byte " + ", ".join(str(DW.get(f"OP_{name}", name)) for name in names)


def make_location(*names):
    return ("exprloc", encode_ops(*names))


def set_language(lib, language):
    lib.b.root.attributes["language"] = ("data1", DW[f"LANG_{language}"])


def add_base_type(lib, name, size, encoding="signed"):
    return lib.b.root.add("base_type", name=name, byte_size=("data1", size),
                          encoding=("data1", DW.get(f"ATE_{encoding}", encoding)))


def make_member(name, member_type, offset, tag="member"):
    return Die(tag, name=name, type=member_type, data_member_location=("data1", offset))


def add_record(lib, size, *members, tag="structure_type"):
    return lib.b.root.add(tag, *members, name="record", byte_size=("data1", size))


def assert_outcome(corrupt, tmp_path, rule, message, excuse=None):
    """Expect one finding of `rule` that contains `message`, or no warning or error if `message` is None."""
    _, report = corrupt_and_lint(corrupt, tmp_path)
    findings = [finding for finding in report.findings if finding["severity"] != "note"]
    assert [finding["rule"] for finding in findings] == ([] if message is None else [rule]), findings
    assert message is None or message in findings[0]["message"]
    assert excuse is None or excuse in {entry["id"] for entry in report.file["excused"]}


@pytest.mark.parametrize("operations, message", [
    (["lit1", "plus"], "DW_OP_plus needs depth 2, found 1"),
    (["lit1", "lit2", "plus", "stack_value"], None),
    (["lit1", "pick", 1], "DW_OP_pick needs depth 2"),
    (["lit1", "pick", 0, "stack_value"], None),
    (["lit1", "drop"], "the stack is empty at the end"),
    (["lit1", "drop", "piece", 4], "empty at the end of a piece"),
    (["piece", 4], None),
    (["reg3", "deref"], "DW_OP_deref follows a register location"),
    (["lit1", "stack_value", "lit2"], "follows DW_OP_stack_value"),
    (["reg3", "GNU_uninit"], None),
    (["reg3", "piece", 2, "reg6"], "has no DW_OP_piece"),
    (["breg3", 0, "deref_size", 9], "DW_OP_deref_size is 9"),
    (["breg3", 0, "deref_size", 8], None),
    (["regx", 0x92, 1], "x86_64 has no DWARF register 146"),
    (["regx", 0x91, 1], None),
    ([0xff], "unknown DW_OP opcode 0xff"),
    ([0xe9, 1], None),
    (["lit1", "bra", 1, 0, "nop", "neg"], "DW_OP_neg needs depth 1"),
    (["lit1", "bra", 4, 0, "lit2", "skip", 1, 0, "lit3", "neg", "stack_value"], None),
    (["entry_value", 1, "deref", "stack_value"], "stack underflow"),
])
def test_expression_is_evaluated(tmp_path, operations, message):
    assert_outcome(lambda lib: lib.victim.add("variable", name="v", location=make_location(*operations)),
                   tmp_path, "location-malformed", message)


@pytest.mark.parametrize("tag, attribute, message", [
    ("member", "data_member_location", None),
    ("generic_subrange", "upper_bound", None),
    ("dwarf_procedure", "location", None),
    ("subrange_type", "upper_bound", "stack underflow"),
])
def test_initial_stack_depends_on_the_attribute(tmp_path, tag, attribute, message):
    assert_outcome(lambda lib: lib.b.root.add(tag, **{attribute: make_location("plus_uconst", 8)}),
                   tmp_path, "location-malformed", message)


def test_wrong_size_in_a_call_value_is_a_warning(tmp_path):
    value = make_location("breg3", 0, "deref_size", 16)
    assert_outcome(lambda lib: lib.victim.add("call_site_parameter", call_value=value),
                   tmp_path, "location-wrong-size", "DW_AT_call_value")


@pytest.mark.parametrize("operations, message", [
    (["form_tls_address", "const1u", 8], "DW_OP_form_tls_address needs depth 1"),
    (["const1u", 8, "form_tls_address"], None),
    (["lit5"], "is the address 5"),
    (["lit5", "stack_value"], None),
])
def test_address_of_a_local(tmp_path, operations, message):
    assert_outcome(lambda lib: lib.victim.add("variable", name="v", location=make_location(*operations)),
                   tmp_path, "location-wrong-address", message)


@pytest.mark.parametrize("is_inlined", [False, True])
@pytest.mark.parametrize("operations, message", [
    (["reg3", "piece", 1, "piece", 7, "reg6", "piece", 8], None),
    (["reg3", "piece", 1], None),
    (["reg3", "piece", 1, "reg6", "piece", 8], "ends inside the member at offset 8"),
    (["reg3", "piece", 8, "reg6", "piece", 8, "piece", 1], "total 17 bytes, but its type has 16"),
    (["reg3", "piece", 8, "reg6", "bit_piece", 72, 0], "total 17 bytes"),
    (["implicit_value", 2, 0, 0], "DW_OP_implicit_value of 'v' has 2 bytes"),
    (["implicit_value", 16, *[0] * 16], None),
])
def test_pieces_fit_the_type(tmp_path, operations, message, is_inlined):
    def corrupt(lib):
        record = add_record(lib, 16, make_member("kind", add_base_type(lib, "char", 1, "signed_char"), 0),
                            make_member("size", add_base_type(lib, "long", 8), 8))
        scope = lib.victim
        if is_inlined:
            scope = scope.add("inlined_subroutine", abstract_origin=lib.b.root.add("subprogram", name="helper"),
                              low_pc=("addr", ".Lvictim_return"), high_pc=("data4", 4), call_file=("data1", 1),
                              call_line=("data1", 11))
        scope.add("variable", name="v", type=record, location=make_location(*operations))
    assert_outcome(corrupt, tmp_path, "location-wrong-size", message)


@pytest.mark.parametrize("size, attributes, message", [
    (16, {"location": make_location("reg3")}, "DW_OP_reg3, which has 8 bytes"),
    (8, {"location": make_location("reg3")}, None),
    (16, {"location": make_location("reg17")}, None),
    (1, {"const_value": ("udata", 256)}, "0x100, but its type has 8 bits"),
    (1, {"const_value": ("sdata", -1)}, None),
    (4, {"const_value": ("block1", ".byte 1, 2")}, "has 2 bytes"),
])
def test_register_or_constant_fits_the_type(tmp_path, size, attributes, message):
    assert_outcome(lambda lib: lib.victim.add("variable", name="v", type=add_base_type(lib, "word", size),
                                              **attributes), tmp_path, "location-wrong-size", message)


@pytest.mark.parametrize("ranges, message, excuse", [
    ([(".Lvictim", ".Lvictim_call"), (".Lvictim_call", ".Lvictim_end")], None, None),
    ([(".Lvictim", ".Lvictim_return"), (".Lvictim_call", ".Lvictim_end")], "overlaps the previous entry", None),
    ([(".Lvictim", ".Lvictim_end"), (".Lvictim", ".Lvictim_end")], None, None),
    ([(".Lfirst", ".Lfirst_end")], "not inside the function", None),
    ([(".Lvictim", ".Lvictim_end+16")], None, "range-end-after-function"),
    ([(".Lvictim", ".Lvictim_end+17")], "not inside the function", None),
])
def test_ranges_of_a_list(tmp_path, ranges, message, excuse):
    entries = "".join(f".byte 7\n.quad {start}, {end}\n{encode_ops(2, f'lit{i}', 'stack_value')}\n"
                      for i, (start, end) in enumerate(ranges))
    assert_outcome(lambda lib: lib.victim.add("variable", name="v",
                                              location=lib.list(".debug_loclists", entries + ".byte 0")),
                   tmp_path, "location-bad-range", message, excuse)


@pytest.mark.parametrize("language, slots, rule, message", [
    ("C99", [("a", -16), ("b", -12)], None, None),
    ("C99", [("a", -16), ("b", -16)], "location-slot-conflict", "'a' (DW_OP_fbreg -16, 4 bytes) overlaps 'b'"),
    ("C_plus_plus_14", [("a", -16), ("b", -16)], None, None),
    ("C_plus_plus_14", [("a", -16), ("b", -14)], "location-slot-conflict", "overlaps 'b'"),
    ("C99", [("a", -15)], "location-slot-conflict", "misaligned"),
    ("C99", [("a", -16), ("a", -12)], "die-bad-name", "repeats"),
    ("Rust", [("a", -16), ("a", -12)], None, None),
    ("C99", [("a~b", -16)], "die-bad-name", "byte 1 is 0x7e"),
    ("C99", [(r"a\345b", -16)], "die-bad-name", "byte 1 is 0xe5"),
    ("C99", [(r"gr\303\266\303\237e", -16), (".omp_data_i", -12)], None, None),
])
def test_slots_and_names_of_a_function(tmp_path, language, slots, rule, message):
    def corrupt(lib):
        set_language(lib, language)
        lib.victim.attributes["frame_base"] = make_location("call_frame_cfa")
        for name, offset in slots:
            lib.victim.add("variable", name=name, type=lib.b.int, location=make_location("fbreg", offset & 0x7f))
    assert_outcome(corrupt, tmp_path, rule, message)


@pytest.mark.parametrize("encoding, alignment, offset, message", [
    ("float", None, -12, "misaligned"),
    ("complex_float", None, -12, None),
    ("complex_float", None, -14, "misaligned"),
    (0x80, None, -12, None),
    ("signed", 4, -12, None),
    ("signed", 4, -14, "misaligned"),
])
def test_alignment_of_a_slot_may_be_less_than_its_size(tmp_path, encoding, alignment, offset, message):
    def corrupt(lib):
        set_language(lib, "C99")
        lib.victim.attributes["frame_base"] = make_location("call_frame_cfa")
        typedef = lib.b.root.add("typedef", name="alias", type=add_base_type(lib, "number", 8, encoding))
        if alignment:
            typedef.attributes["alignment"] = ("data1", alignment)
        lib.victim.add("variable", name="a", type=typedef, location=make_location("fbreg", offset & 0x7f))
    _, report = corrupt_and_lint(corrupt, tmp_path)
    messages = [finding["message"] for finding in report.findings if finding["rule"] == "location-slot-conflict"]
    assert len(messages) == (message is not None)
    assert message is None or message in messages[0]


@pytest.mark.parametrize("language, tag, size, offsets, message, excuse", [
    ("C99", "structure_type", 8, [4, 0], None, None),
    ("C99", "structure_type", 8, [0, 3], "'m1' (bytes 3..7) overlaps member 'm0' (bytes 0..4)", None),
    ("C99", "structure_type", 7, [0, 4], "ends past DW_AT_byte_size 7", None),
    ("C99", "union_type", 4, [0, 0], None, None),
    ("C99", "union_type", 3, [0], "ends past", None),
    ("Pascal83", "structure_type", 4, [0, 0], None, "flattened-variants"),
    ("Pascal83", "structure_type", 4, [0, 1], "ends past", None),
    ("Rust", "structure_type", 4, [0, 4], None, "unsized-tail"),
    ("Rust", "structure_type", 4, [0, 4, 8], "ends past", None),
])
def test_members_of_a_record(tmp_path, language, tag, size, offsets, message, excuse):
    def corrupt(lib):
        set_language(lib, language)
        add_record(lib, size, *(make_member(f"m{i}", lib.b.int, offset) for i, offset in enumerate(offsets)), tag=tag)
    assert_outcome(corrupt, tmp_path, "type-member-overlap", message, excuse)


@pytest.mark.parametrize("start, message", [(3, None), (2, "(bits 2..7) overlaps member 'a' (bits 0..3)")])
def test_bit_fields(tmp_path, start, message):
    assert_outcome(lambda lib: add_record(lib, 4, *(
        Die("member", name=name, type=lib.b.int, bit_size=("data1", size), data_bit_offset=("data1", offset))
        for name, offset, size in [("a", 0, 3), ("b", start, 5)])), tmp_path, "type-member-overlap", message)


@pytest.mark.parametrize("offset, message", [(4, None), (3, "overlaps base class 'record' (bytes 0..4)")])
def test_tail_padding_and_empty_bases_are_reused(tmp_path, offset, message):
    def corrupt(lib):
        set_language(lib, "C_plus_plus_14")
        bases = [add_record(lib, 1), add_record(lib, 8, make_member("first", lib.b.int, 0))]
        add_record(lib, 8, *(make_member("", base, 0, "inheritance") for base in bases),
                   make_member("second", lib.b.int, offset))
    assert_outcome(corrupt, tmp_path, "type-member-overlap", message)


def test_invalid_reference_hides_the_cross_checks_of_its_unit(tmp_path):
    assert_outcome(lambda lib: add_record(lib, 3, make_member("a", lib.b.int, 0), make_member("b", ("ref4", 1), 0)),
                   tmp_path, "die-bad-reference", "DW_AT_type", "unreliable-types")


@pytest.mark.parametrize("size, message", [(12, None), (15, None), (11, "give 12"), (16, "give 12")])
def test_array_size_agrees_with_its_bounds(tmp_path, size, message):
    assert_outcome(lambda lib: lib.b.root.add("array_type", Die("subrange_type", upper_bound=("data1", 2)),
                                              type=lib.b.int, byte_size=("data1", size)),
                   tmp_path, "type-wrong-size", message)


@pytest.mark.parametrize("size, message", [(4, None), (1, None), (8, "underlying type has 4")])
def test_enumeration_fits_its_underlying_type(tmp_path, size, message):
    assert_outcome(lambda lib: lib.b.root.add("enumeration_type", type=lib.b.int, byte_size=("data1", size)),
                   tmp_path, "type-wrong-size", message)


@pytest.mark.parametrize("language, name, size, encoding, rule, message", [
    ("C99", "unsigned int", 4, "signed", "type-wrong-encoding", "expected DW_ATE_unsigned"),
    ("C99", "char", 1, "unsigned_char", None, None),
    ("C99", "word", 4, 0x45, "type-wrong-encoding", "undefined"),
    ("C99", "word", 4, 0x80, None, None),
    ("C99", "float", 8, "float", "type-wrong-size", "'float' is 8"),
    ("Ada95", "float", 8, "float", None, None),
])
def test_base_type_agrees_with_its_name(tmp_path, language, name, size, encoding, rule, message):
    def corrupt(lib):
        set_language(lib, language)
        add_base_type(lib, name, size, encoding)
    assert_outcome(corrupt, tmp_path, rule, message)


@pytest.mark.parametrize("code, message", [("0x06", "reserved attribute code 0x06"), ("0x3abc", None)])
def test_reserved_attribute_code(tmp_path, code, message):
    assert_outcome(lambda lib: lib.b.root.add("variable", **{code: ("data1", 0)}),
                   tmp_path, "die-bad-attribute", message)


@pytest.mark.parametrize("offset, message", [(4, None), (3, "'last' (bytes 3..7) overlaps member 'first'")])
@pytest.mark.parametrize("padding_count", [0, 100], ids=["end-of-unit", "fixed-layout"])
def test_members_around_a_nested_record(tmp_path, offset, message, padding_count):
    def corrupt(lib):
        set_language(lib, "C_plus_plus_14")
        nested = Die("structure_type", make_member("inner", lib.b.int, 0), name="nested", byte_size=("data1", 4))
        add_record(lib, 8, make_member("first", nested, 0), nested, make_member("last", lib.b.int, offset))
        for i in range(padding_count):
            lib.b.root.add("typedef", name=f"alias{i}", type=lib.b.int)
    assert_outcome(corrupt, tmp_path, "type-member-overlap", message)


TLS_OFFSET = ".byte 0x0e\n.quad {}\n.byte 0x9b"


@pytest.mark.parametrize("name, expression, size, message", [
    ("total", ".byte 3\n.quad total", 4, None),
    ("total", ".byte 3\n.quad total", 8, "has 8 bytes, but its symbol has st_size 4"),
    ("total", ".byte 3\n.quad total+1", 4, "but its symbol is at"),
    ("total", ".byte 3\n.quad 0", 4, None),
    ("total", TLS_OFFSET.format(8), 4, "has DW_OP_form_tls_address"),
    ("count", ".byte 3\n.quad victim.count", 4, None),
    ("count", ".byte 3\n.quad victim.count+2", 4, "but its symbol is at"),
    ("state", TLS_OFFSET.format(4), 4, None),
    ("state", TLS_OFFSET.format(8), 4, "is TLS offset 0x8"),
    ("state", ".byte 3\n.quad total+1", 4, "its symbol is STT_TLS"),
])
def test_static_variable_agrees_with_its_symbol(tmp_path, name, expression, size, message):
    def corrupt(lib):
        for section, symbol in [(".data", "total"), (".data", "victim.count"), (".tdata", "pad"), (".tdata", "state")]:
            lib.append(section, f".type {symbol},@object\n.size {symbol},4\n{symbol}: .long 1")
        lib.b.root.add("variable", name=name, type=add_base_type(lib, "word", size), location=("exprloc", expression))
    assert_outcome(corrupt, tmp_path, "location-wrong-address", message)


@pytest.mark.parametrize("flags, rules", [("-g", []), ("-g0", ["location-wrong-address"])])
def test_weak_definition_may_be_larger_than_a_described_override(tmp_path, flags, rules):
    (tmp_path / "a.c").write_text("[[gnu::weak]] int table[8];")
    (tmp_path / "b.c").write_text("int table[2] = {1};")
    run_shell(f"gcc {flags} -c b.c && gcc -g -fPIC -shared a.c b.o -o a.so", tmp_path)
    assert [f["rule"] for f in lint(tmp_path / "a.so").findings if f["rule"].startswith("location-")] == rules


LAYOUTS = """
struct Empty {};
struct Padded { Padded() {} long a; char b; };
struct Derived : Empty, Padded { char c; [[no_unique_address]] Empty e; };
struct Left : virtual Padded { char d; };
struct Diamond : Left, virtual Empty { [[no_unique_address]] Padded p; char f; };
struct [[gnu::packed]] Bits { char a; int b : 31; long c : 60; union { int u; float v; }; int tail[]; };
Derived derived; Diamond diamond; Bits bits; thread_local int state;
int sum() { static int count; Padded pair; auto& [a, b] = pair; return a + b + count++ + state; }
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
@pytest.mark.parametrize("version", [2, 5])
def test_compiled_layouts_are_valid(tmp_path, compiler, version):
    require_tools(compiler)
    (tmp_path / "a.cc").write_text(LAYOUTS)
    run_shell(f"{compiler} -std=c++20 -gdwarf-{version} -fPIC -shared a.cc -o a.so", tmp_path)
    assert [f for f in lint(tmp_path / "a.so").findings if f["rule"].startswith(("type-", "location-"))] == []


def test_flips_of_variables_are_detected(tmp_path):
    require_tools("gcc", "gdb", "llvm-objdump-22", "/usr/include/stb/stb_rect_pack.h")
    result = run_shell(f"'{ROOT}/scripts/flip_variables.py' --dwlint '{DWLINT}' --compilers gcc --levels 0 "
                       "--flips 4 --require 50", tmp_path)
    assert " of 4\n" in result


@pytest.mark.parametrize("encoding, offset, message", [
    ("float", 16, None),
    ("float", 8, "overlaps member 'lanes' (bytes 0..16)"),
    ("boolean", 8, None),  # the lanes may be packed
])
def test_vector_member_has_the_size_of_its_elements(tmp_path, encoding, offset, message):
    def corrupt(lib):
        vector = lib.b.root.add("array_type", Die("subrange_type", upper_bound=("data1", 3)),
                                type=add_base_type(lib, "lane", 4, encoding), GNU_vector=("flag", 1))
        add_record(lib, 32, make_member("lanes", vector, 0), make_member("tail", lib.b.int, offset))
    assert_outcome(corrupt, tmp_path, "type-member-overlap", message)


@pytest.mark.parametrize("offset, message", [(4, None), (2**61 - 8, "ends past DW_AT_byte_size 8")])
def test_member_offset_above_32_bits(tmp_path, offset, message):
    assert_outcome(
        lambda lib: add_record(lib, 8, Die("member", name="a", type=lib.b.int, data_member_location=("udata", offset))),
        tmp_path, "type-member-overlap", message)


@pytest.mark.parametrize("tag, offset, message", [
    ("formal_parameter", 2, None),
    ("formal_parameter", 0, "two consecutive pieces of 'z' have the same address"),
    ("variable", 0, None),
])
def test_pieces_of_a_parameter_have_distinct_addresses(tmp_path, tag, offset, message):
    def corrupt(lib):
        lib.victim.attributes["frame_base"] = make_location("call_frame_cfa")
        lib.victim.add(tag, name="z", type=lib.b.int,
                       location=make_location("fbreg", 0x70, "piece", 2, "fbreg", 0x70 + offset, "piece", 2))
    assert_outcome(corrupt, tmp_path, "location-slot-conflict", message)


@pytest.mark.parametrize("entry, message", [
    (("addr", ".Lvictim"), None),
    (("addr", ".Lvictim_end"), None),
    (("data1", 0), None),
    (("addr", ".Lvictim-1"), "DW_AT_entry_pc"),
    (("addr", ".Lvictim_end+1"), "DW_AT_entry_pc"),
])
def test_entry_of_an_inlined_call_is_in_its_function(tmp_path, entry, message):
    assert_outcome(lambda lib: lib.victim.add(
        "inlined_subroutine", abstract_origin=lib.b.root.add("subprogram", name="inner"), entry_pc=entry,
        low_pc=("addr", ".Lvictim_call"), high_pc=("addr", ".Lvictim_return"),
        call_file=("data1", 1), call_line=("data1", 11)), tmp_path, "range-escapes-parent", message)


@pytest.mark.parametrize("symbols, message", [
    ("", "its DW_TAG_subprogram covers 0 bytes"),
    (".type empty,@function; .set empty,.Lvictim; .size empty,0", None),
])
def test_empty_die_needs_an_empty_symbol(tmp_path, symbols, message):
    def corrupt(lib):
        lib.victim.attributes["high_pc"] = ("data4", 0)
        lib.append(".text", symbols)
    assert_outcome(corrupt, tmp_path, "symbol-mismatch", message)


@pytest.mark.parametrize("sections, is_reported", [("-R .eh_frame", True), ("-R .comment", False)])
def test_header_of_a_removed_eh_frame(tmp_path, sections, is_reported):
    require_tools("gcc", "objcopy")
    run_shell(f"echo 'int main(void) {{ return 0; }}' | gcc -g -xc - -o out; objcopy {sections} out", tmp_path)
    assert any(finding["rule"] == "frame-malformed" for finding in lint(tmp_path / "out").findings) == is_reported
