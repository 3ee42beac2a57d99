"""The structure of units and DIEs. Inputs with `llvm=` are also checked against llvm-dwarfdump --verify."""

import pytest
from dwarf_builder import DW, Die, Unit, make_pc_attributes, prefix_length
from corruption import corrupt_and_lint, expect_finding, expect_no_findings
from harness import lint, require_tools, run_dwlint, run_shell

CALL = make_pc_attributes(".Lvictim_call", ".Lvictim_return")
HEADER = "Unit Header Length: "


def encode_ops(*names):
    return ".byte " + ", ".join(str(DW.get(f"OP_{name}", name)) for name in names)


def add_variable(lib, **attributes):
    return lib.victim.add("variable", name="v", **attributes)


def add_unit_without_code(lib):
    unit = Unit(lib, "c", [])
    unit.aranges = None
    del unit.root.attributes["ranges"], unit.root.attributes["low_pc"]
    lib.units.append(unit)
    return unit


def add_type_unit(lib, signature):
    unit = add_unit_without_code(lib)
    unit.header["type"] = DW["UT_type"]
    unit.root.tag = "type_unit"
    unit.header_tail = f".quad {signature}\n.long {unit.int.label}-{unit.label}"
    return unit


@expect_finding("unit-malformed", message="length", llvm=HEADER + "Unit too large for .debug_info provided")
def test_length_past_the_section(lib):
    lib.a.length = 0x100000


@pytest.mark.parametrize("length_delta", [-9, 1, 30])
def test_wrong_length_is_reported_for_its_unit_and_the_next_is_checked(tmp_path, length_delta):
    def corrupt(lib):
        lib.a.length = f"{lib.a.label}_end-{lib.a.label}-4+({length_delta})"
        lib.b.aranges.pop(0)
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert [(f["rule"], f["symbol"]) for f in report.errors] == [
        ("aranges-mismatch", "victim"), ("unit-malformed", None)]
    assert report.get_findings("unit-malformed")[0]["offset"] == "0x0"
    assert "function-no-debug-info" in report.skipped - report.rules


@expect_finding("unit-malformed", message="version 9", llvm=HEADER + "16 bit unit header version is not valid")
def test_unknown_version(lib):
    lib.a.header["version"] = 9


@expect_finding("unit-malformed", message="type", llvm=HEADER + "Unit type encoding is not valid")
def test_unknown_unit_type(lib):
    lib.a.header["type"] = 0x33


@expect_finding("unit-malformed", message="address_size 3", llvm=HEADER + "Address size is unsupported")
def test_wrong_address_size(lib):
    lib.a.header["address_size"] = 3


@expect_finding("unit-malformed", message="debug_abbrev_offset", llvm=HEADER +
                "Offset into the .debug_abbrev section is not valid")
def test_abbreviations_out_of_bounds(lib):
    lib.a.header["abbrev"] = 0x100000


@expect_finding("unit-malformed", message="3 bytes of padding")
def test_padding_between_units(lib):
    lib.b.before = ".skip 3"


@expect_no_findings()
def test_padding_inside_a_unit(lib):
    lib.a.after = ".skip 3"


@expect_finding("unit-malformed", message="no root", llvm="Compilation unit missing DIE")
def test_unit_without_dies(lib):
    add_unit_without_code(lib).root = None


@expect_finding("unit-malformed", message="DW_TAG_namespace", llvm="Compilation unit root DIE is not a unit DIE")
def test_root_is_not_a_unit_die(lib):
    lib.a.root.tag = "namespace"


@expect_finding("unit-malformed", message="DW_TAG_type_unit", llvm="Mismatched unit type")
def test_root_tag_mismatches_unit_type(lib):
    lib.a.root.tag = "type_unit"


@expect_finding("unit-malformed", message="no DIE starts")
def test_type_offset_is_not_a_die_boundary(lib):
    add_type_unit(lib, 7).header_tail += "+1"


@expect_finding("unit-no-comp-dir", "victim")
def test_relative_paths_without_a_directory(lib):
    del lib.b.root.attributes["comp_dir"]


@expect_no_findings()
def test_absolute_paths_need_no_directory(lib):
    del lib.b.root.attributes["comp_dir"]
    lib.b.name = "/src/b"


@expect_finding("abbrev-malformed", message="duplicate DW_AT_name",
                llvm="Abbreviation declartion contains multiple attributes")
def test_repeated_attribute(lib):
    lib.a.abbreviations_tail = f".uleb128 99, {DW['TAG_variable']}, 0, 3, 8, 3, 8, 0, 0"


@expect_finding("abbrev-malformed", message="duplicate abbreviation code 2")
def test_repeated_code(lib):
    lib.a.abbreviations_tail = f".uleb128 2, {DW['TAG_variable']}, 0, 0, 0"


@expect_finding("abbrev-malformed", message="DW_FORM_0x70")
def test_unknown_form(lib):
    lib.victim.attributes["decl_line"] = ("0x70", "")


@expect_finding("abbrev-malformed", message="DW_CHILDREN value 0", llvm="Abbreviation Declaration error")
def test_abbreviation_without_a_tag(lib):
    lib.a.abbreviations_tail = ".uleb128 99, 0, 0, 0, 0"


@expect_finding("abbrev-malformed", message="DW_CHILDREN value 7")
def test_unreadable_abbreviation(lib):
    lib.b.abbreviations_tail = f".uleb128 99, {DW['TAG_variable']}, 7, 0, 0"


@expect_no_findings()
def test_vendor_tags_attributes_and_operations(lib):
    vendor = lib.victim.add("0x7abc", **{"0x3abc": ("data2", 1), "0x3abd": ("exprloc", ".byte 1, 2")})
    add_variable(lib, type=vendor, location=("exprloc", encode_ops(0xe9, 1, 2)))


@expect_finding("die-malformed", "victim", message="abbreviation code 99")
def test_unknown_abbreviation(lib):
    add_variable(lib).code = 99


@expect_finding("die-malformed", message="DIE tree ends here")
def test_extra_null_entry_terminates_the_tree_early(lib):
    lib.victim.before = ".byte 0"


@expect_finding("die-malformed", message="ends before")
def test_unterminated_die_tree(lib):
    lib.b.root.terminator = ""


@expect_finding("die-malformed", message="inside another")
def test_unit_inside_a_unit(lib):
    lib.b.root.add("compile_unit", name="inner.c")


@expect_finding("die-bad-reference", "victim", message="DW_AT_type", llvm="Invalid DIE reference")
def test_reference_into_a_die(lib):
    add_variable(lib, type=("ref4", f"{lib.b.int.label}-{lib.b.label}+1"))


@expect_finding("die-bad-reference", "victim", llvm="Invalid CU offset")
def test_reference_past_its_unit(lib):
    add_variable(lib, type=("ref4", 0x10000))


@expect_finding("die-bad-reference", "victim", llvm="DW_FORM_ref_addr offset out of bounds")
def test_reference_past_the_section(lib):
    add_variable(lib, type=("ref_addr", 0x10000))


@expect_finding("die-bad-reference", "victim")
def test_reference_into_a_die_of_another_unit(lib):
    add_variable(lib, type=("ref_addr", f"{lib.a.int.label}+1"))


@expect_finding("die-bad-reference", "victim", message="not a valid target",
                llvm="Incompatible DW_AT_type attribute tag")
def test_type_is_a_function(lib):
    add_variable(lib, type=lib.victim)


@expect_finding("die-bad-reference", "victim", message="not a valid target",
                llvm="Incompatible DW_AT_abstract_origin tag reference")
def test_origin_of_an_inlined_call_is_a_type(lib):
    lib.victim.add("inlined_subroutine", abstract_origin=lib.b.int, **CALL)


@expect_finding("die-bad-reference", message="reference cycle")
def test_type_cycle_across_units(lib):
    first, second = lib.a.root.add("typedef", name="t"), lib.b.root.add("const_type")
    first.attributes["type"], second.attributes["type"] = ("ref_addr", second.label), ("ref_addr", first.label)


@expect_finding("die-bad-reference", "victim", message="reference cycle")
def test_function_is_its_own_origin(lib):
    lib.victim.attributes["abstract_origin"] = lib.victim


@expect_no_findings()
def test_pointer_to_itself(lib):
    name = lib.b.root.add("typedef", name="P")
    name.attributes["type"] = lib.b.root.add("pointer_type", type=name)


@expect_finding("die-bad-reference", "victim", message="DW_AT_sibling")
def test_sibling_link_skips_nothing(lib):
    lib.victim.attributes["sibling"] = add_variable(lib)


@expect_no_findings()
def test_valid_references_of_each_form(lib):
    add_type_unit(lib, 7)
    lib.victim.attributes["sibling"] = lib.b.functions["last"]
    for target in lib.b.int, ("ref_addr", lib.a.int.label), ("ref_sig8", 7):
        add_variable(lib, type=target)


@expect_finding("die-bad-reference", "victim", message="signature")
def test_unknown_type_signature(lib):
    add_type_unit(lib, 7)
    add_variable(lib, type=("ref_sig8", 8))


@pytest.mark.parametrize("symbol", ["victim", None], ids=["in a function", "outside"])
@pytest.mark.parametrize("attribute, rule", [("name", "die-bad-offset"), ("decl_file", "line-bad-file"),
                                             ("type", "die-bad-reference"), ("sibling", "die-bad-reference")])
def test_error_among_many_fixed_size_dies(tmp_path, attribute, rule, symbol):
    """Fixed-size DIEs are parsed by the FixedDieLayout fast path."""
    def corrupt(lib):
        name = lib.append(".debug_str", '.asciz "v"')
        dies = [(lib.victim if symbol else lib.b.root).add(
                    "enumeration_type", Die("enumerator"), name=("strp", name), decl_file=("data1", 1), type=lib.b.int)
                for _ in range(100)]
        for die, next_die in zip(dies, dies[1:]):
            die.attributes["sibling"] = next_die
        form = {"name": "strp", "decl_file": "data1"}.get(attribute, "ref4")
        dies[40].attributes[attribute] = (form, 2)
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert [(f["rule"], f["symbol"]) for f in report.findings] == [(rule, symbol)]


@pytest.mark.parametrize("symbol", ["victim", None], ids=["in a function", "outside"])
@pytest.mark.parametrize("length", [0, 7, 8, 127, 128])
def test_error_after_an_inline_string_name(tmp_path, length, symbol):
    def corrupt(lib):
        for file in 1, 1, 99, 1:
            (lib.victim if symbol else lib.b.root).add(
                "typedef", name=("string", "n" * length), decl_file=("data1", file), type=lib.b.int)
        lib.b.after = ".zero 1024"
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert [(f["rule"], f["symbol"]) for f in report.findings] == [("line-bad-file", symbol)]


@pytest.mark.parametrize("tag, attributes, rule", [
    ("variable", {"location": ("exprloc", encode_ops("fbreg"))}, "location-malformed"),
    ("variable", {"location": ("block1", encode_ops("fbreg"))}, "location-malformed"),
    ("variable", {"name": ("string", "v"), "decl_line": ("udata", 300), "location": ("sec_offset", 0x1000)},
     "die-bad-offset"),
    ("variable", {"location": ("sec_offset", 0x1000)}, "die-bad-offset"),
    ("call_site_parameter",
     {"location": ("exprloc", encode_ops("reg5")), "call_value": ("exprloc", encode_ops("breg3"))},
     "location-malformed"),
    ("lexical_block", {"low_pc": ("addrx", 9), "high_pc": ("data4", 1)}, "die-bad-offset"),
    ("lexical_block", {"ranges": ("sec_offset", 0x1000)}, "die-bad-offset"),
    ("lexical_block", make_pc_attributes(".Lvictim_call", ".Llast_end"), "range-escapes-parent"),
    ("call_site", {"call_return_pc": ("addr", ".Lvictim_call")}, "call-site-invalid"),
])
def test_error_in_a_fixed_layout_die(tmp_path, tag, attributes, rule):
    def corrupt(lib):
        lib.victim.add(tag, **attributes)
        lib.b.after = ".zero 1024"  # the fast path is not used near the end of a unit
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert [(f["rule"], f["symbol"]) for f in report.findings] == [(rule, "victim")]


def test_late_parse_error_retains_findings_of_earlier_batches(tmp_path):
    def corrupt(lib):
        lib.victim.add("lexical_block", **make_pc_attributes(".Lvictim_call", ".Llast_end"))
        for _ in range(1100):
            add_variable(lib, location=("exprloc", encode_ops("reg3")))
        lib.b.root.add("variable").code = 0x7777
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert {"range-escapes-parent", "die-malformed"} <= report.rules


@expect_finding("die-bad-offset", "victim", llvm="Invalid DW_FORM attribute")
def test_string_past_its_section(lib):
    lib.append(".debug_str", '.asciz "v"')
    lib.victim.add("variable", name=("strp", 2))


def add_string_offsets(lib, entries, version=5):
    lib.append(".debug_str", '.asciz "name"')
    table = lib.append(".debug_str_offsets", prefix_length(".long", f".short {version}, 0\n.long {entries}"))
    lib.b.root.attributes["str_offsets_base"] = ("sec_offset", f"{table}+8")


@expect_finding("die-bad-offset", "victim")
def test_string_index_past_its_table(lib):
    add_string_offsets(lib, "0")
    lib.victim.add("variable", name=("strx1", 1))


@expect_finding("die-bad-offset", message="unit_length in the header of .debug_str_offsets is too small for string "
                                          "index 1 (expected at least 0xc")
def test_string_offsets_with_a_short_length(lib):
    lib.append(".debug_str", '.asciz "name"')
    table = lib.append(".debug_str_offsets", ".long 8\n.short 5, 0\n.long 0, 0")
    lib.b.root.attributes["str_offsets_base"] = ("sec_offset", f"{table}+8")
    lib.victim.add("variable", name=("strx1", 1))
    lib.victim.add("label", name=("strx1", 1))


def test_short_string_offsets_of_a_skeleton_unit_are_one_error(tmp_path):
    require_tools("clang-22", "objcopy")
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    run_shell("clang-22 -g -gsplit-dwarf -ggnu-pubnames -c a.c; gcc a.o -o valid;"
              "objcopy --dump-section .debug_str_offsets=table valid copy", tmp_path)
    table = (tmp_path / "table").read_bytes()
    (tmp_path / "table").write_bytes(bytes([table[0] - 4]) + table[1:])
    run_shell("objcopy --update-section .debug_str_offsets=table valid short", tmp_path)
    valid, short = lint(tmp_path / "valid"), lint(tmp_path / "short")
    assert valid.errors == [] and [error["rule"] for error in short.errors] == ["die-bad-offset"]
    assert short.file["coverage"]["debug_info"] == valid.file["coverage"]["debug_info"]


@expect_finding("die-bad-offset", "victim", message="DW_AT_name is 0x1")
def test_string_index_inside_the_next_table(lib):
    add_string_offsets(lib, "0")
    lib.append(".debug_str_offsets", prefix_length(".long", ".short 5, 0\n.long 0"))
    lib.victim.add("variable", name=("strx1", 1))


@expect_finding("die-bad-offset", llvm="String offset out of bounds of string section")
def test_string_offset_entry_past_the_strings(lib):
    add_string_offsets(lib, "0, 99")


@expect_no_findings(llvm="Section contribution contains invalid string offset")
def test_string_offset_into_the_tail_of_a_string(lib):
    add_string_offsets(lib, "0, 2")
    lib.victim.add("variable", name=("strx1", 1))


@expect_finding("die-bad-offset", message="valid table header", llvm="Invalid Section version")
def test_string_offsets_with_unsupported_version(lib):
    add_string_offsets(lib, "0", version=4)


@expect_finding("die-bad-offset", message="valid table header",
                llvm="Section contribution length exceeds available space")
def test_string_offsets_longer_than_their_section(lib):
    lib.append(".debug_str", '.asciz "name"')
    table = lib.append(".debug_str_offsets", ".long 400\n.short 5, 0\n.long 0")
    lib.b.root.attributes["str_offsets_base"] = ("sec_offset", f"{table}+8")


def add_frame_base_of_zero(lib, language):
    lib.victim.attributes["frame_base"] = ("sec_offset", 0)
    for unit in lib.a, lib.b:
        unit.root.attributes["language"] = ("data2", language)


@expect_no_findings()
def test_the_frame_base_of_nasm(lib):
    add_frame_base_of_zero(lib, 0x8001)


@expect_finding("die-bad-offset", "victim", message="out of bounds for .debug_loclists")
def test_a_frame_base_without_its_list(lib):
    add_frame_base_of_zero(lib, 0x0c)


def add_shared_address_table(lib, base):
    lib.append(".debug_addr", ".long 4\n.short 5, 8")
    table = lib.append(".debug_addr", ".long 20\n.short 5, 8\n.quad 0, 0")
    lib.b.root.attributes["addr_base"] = ("sec_offset", f"{table}+{base}")


@expect_no_findings()
def test_a_base_inside_a_table_of_addresses_as_go_writes_it(lib):
    add_shared_address_table(lib, 16)


@expect_finding("die-bad-offset", message="valid table header")
def test_a_base_inside_an_address(lib):
    add_shared_address_table(lib, 12)


@expect_finding("die-bad-offset", "victim")
def test_address_index_without_a_table(lib):
    lib.victim.add("label", low_pc=("addrx", 0))


@expect_finding("die-bad-offset", "victim", llvm="DW_AT_ranges offset out of bounds")
def test_range_list_past_its_section(lib):
    lib.victim.add("lexical_block", ranges=("sec_offset", 0x10000))


@expect_finding("die-bad-offset", llvm="DW_AT_stmt_list offset out of bounds")
def test_line_table_past_its_section(lib):
    lib.b.root.attributes["stmt_list"] = ("sec_offset", 0x10000)


@expect_finding("die-bad-offset", "victim", llvm="Invalid DW_AT_location")
def test_location_list_past_its_section(lib):
    add_variable(lib, location=("sec_offset", 0x10000))


@expect_finding("die-bad-offset", "victim", llvm="DW_AT_LLVM_stmt_sequence offset out of bounds")
def test_sequence_past_the_section(lib):
    lib.victim.attributes["LLVM_stmt_sequence"] = ("sec_offset", 0x10000)


@expect_finding("die-bad-offset", "victim", llvm="DW_AT_LLVM_stmt_sequence offset out of line table bounds")
def test_sequence_in_another_table(lib):
    lib.victim.attributes["LLVM_stmt_sequence"] = ("sec_offset", 0)


@expect_finding("die-bad-offset", "victim", llvm="Invalid DW_AT_LLVM_stmt_sequence offset")
def test_sequence_offset_inside_a_sequence(lib):
    lib.b.sequences["last"] = ".Lsequence: " + lib.b.sequences["last"]
    lib.victim.attributes["LLVM_stmt_sequence"] = ("sec_offset", ".Lsequence+1")


@expect_no_findings()
def test_sequence_offset_at_a_sequence(lib):
    lib.b.sequences["last"] = ".Lsequence: " + lib.b.sequences["last"]
    lib.b.functions["last"].attributes["LLVM_stmt_sequence"] = ("sec_offset", ".Lsequence")


@expect_finding("line-bad-file", message="no line table",
                llvm="File index in DW_AT_decl_file reference CU with no line table")
def test_file_number_in_a_unit_without_a_table(lib):
    unit = add_unit_without_code(lib)
    del unit.root.attributes["stmt_list"]
    unit.int.attributes["decl_file"] = ("data1", 1)


@expect_finding("die-bad-offset", llvm="DW_AT_LLVM_stmt_sequence without line table")
def test_sequence_in_a_unit_without_a_table(lib):
    unit = add_unit_without_code(lib)
    del unit.root.attributes["stmt_list"]
    unit.root.add("subprogram", name="f", LLVM_stmt_sequence=("sec_offset", 0))


@expect_finding("die-bad-attribute", "victim", llvm="Invalid DW_AT_ranges encoding")
def test_ranges_as_a_string(lib):
    lib.victim.add("lexical_block", ranges="x")


@expect_finding("die-bad-attribute", llvm="Invalid DW_AT_stmt_list encoding", also=["line-missing"])
def test_line_table_as_a_constant(lib):
    lib.b.root.attributes["stmt_list"] = ("data1", 0)


@expect_finding("die-bad-attribute", "victim", llvm="Invalid encoding in DW_AT_decl_file")
def test_file_as_a_string(lib):
    add_variable(lib, decl_file="b.c")


@expect_finding("die-bad-attribute", "victim", llvm="Invalid file index in DW_AT_call_line")
def test_line_as_a_string(lib):
    """LLVM swaps the category names for DW_AT_decl_line and DW_AT_call_line."""
    add_variable(lib, decl_line="7")


@expect_finding("die-bad-attribute", "victim", llvm="Invalid file index in DW_AT_decl_line")
def test_call_line_as_a_string(lib):
    lib.victim.add("inlined_subroutine", name="inner", call_line="7", **CALL)


@expect_finding("die-bad-attribute", "victim", llvm="Invalid DW_AT_LLVM_stmt_sequence encoding",
                message="DW_AT_LLVM_stmt_sequence of a DW_TAG_subprogram")
def test_sequence_as_a_constant(lib):
    lib.victim.attributes["LLVM_stmt_sequence"] = ("data1", 0)


@expect_no_findings()
def test_object_pointer_as_a_parameter_index(lib):
    lib.b.root.add("subprogram", name="get_count", object_pointer=("data1", 0))


@expect_finding("die-bad-attribute", message="DW_AT_object_pointer")
def test_object_pointer_as_a_string(lib):
    lib.b.root.add("subprogram", name="get_count", object_pointer="this")


@expect_finding("location-malformed", "victim", llvm="Invalid DWARF expressions")
def test_expression_ends_inside_an_operand(lib):
    add_variable(lib, location=("exprloc", encode_ops("const4u", 1)))


@expect_finding("location-malformed", "victim", message="unknown DW_OP opcode")
def test_unknown_operation_in_an_entry_value(lib):
    add_variable(lib, location=("exprloc", encode_ops("entry_value", 1, 0x02)))


@expect_finding("location-malformed", "victim", message="outside the expression")
def test_branch_past_the_end(lib):
    add_variable(lib, location=("exprloc", encode_ops("skip", 2, 0, "lit0")))


@expect_finding("location-malformed", "victim", message="middle")
def test_branch_into_an_operand(lib):
    add_variable(lib, location=("exprloc", encode_ops("skip", 1, 0, "const1u", 7)))


@expect_no_findings()
def test_branch_to_the_end_and_a_valid_list(lib):
    add_variable(lib, location=("exprloc", encode_ops("lit1", "bra", 1, 0, "lit0")))
    add_variable(lib, location=lib.list(".debug_loclists",
                                        f".byte 7\n.quad .Lvictim, .Lvictim_end\n{encode_ops(1, 'reg0', 0)}"))


@expect_finding("location-malformed", "victim", message="list")
def test_location_list_without_an_end(lib):
    add_variable(lib, location=lib.list(".debug_loclists",
                                        f".byte 7\n.quad .Lvictim, .Lvictim_end\n{encode_ops(1, 'reg0')}"))


@expect_no_findings()
def test_location_list_of_a_discarded_function(lib):
    invalid_die = Die("variable", location=lib.list(".debug_loclists", ".byte 0x33"))
    lib.b.root.add("subprogram", invalid_die, name="dropped", low_pc=("addr", 0), high_pc=("data4", 8))


@expect_finding("die-bad-reference", "victim", message="an expression", llvm="Invalid DWARF expressions")
def test_convert_operand_is_not_a_type(lib):
    add_variable(lib, location=("exprloc", encode_ops("lit0", "convert", 1)))


@expect_finding("call-site-invalid", message="not inside any DW_TAG_subprogram")
def test_call_site_outside_any_function(lib):
    """LLVM's verifier does not terminate on this input."""
    lib.b.root.add("call_site", call_return_pc=("addr", ".Lvictim_return"))


@expect_finding("call-site-invalid", "victim", message="does not follow a call")
def test_return_address_not_preceded_by_a_call(lib):
    lib.victim.add("call_site", call_return_pc=("addr", ".Lvictim_call"))


@expect_finding("call-site-invalid", "victim", message="outside its function")
def test_return_address_in_another_unit(lib):
    lib.victim.add("call_site", call_return_pc=("addr", ".Lfirst_return"))


@expect_no_findings(llvm="Subprogram with call site entry has no DW_AT_call attribute")
def test_calls_tail_calls_and_a_function_that_lists_only_some(lib):
    del lib.victim.attributes["call_all_calls"]
    lib.victim.add("call_site", call_return_pc=("addr", ".Lvictim_return"))
    lib.victim.add("call_site", call_return_pc=("addr", ".Lvictim_end"), call_tail_call=("flag_present", ""))


@expect_no_findings(llvm="Call site nested entry within inlined subroutine")
def test_call_site_in_an_inlined_call(lib):
    inlined = lib.victim.add("inlined_subroutine", name="inner", **CALL)
    inlined.add("call_site", call_return_pc=("addr", ".Lvictim_return"))


@expect_no_findings()
def test_call_site_that_gcc_leaves_in_an_abstract_function(lib):
    lib.b.root.add("subprogram", Die("call_site", call_return_pc=("addr", ".Lvictim_return")), name="abstract")


@expect_no_findings()
def test_gnu_call_site_names_its_callee_and_a_parameter_by_origin(lib):
    parameter = lib.victim.add("formal_parameter", name="n")
    site = lib.victim.add("GNU_call_site", low_pc=("addr", ".Lvictim_return"), abstract_origin=lib.victim)
    site.add("GNU_call_site_parameter", abstract_origin=parameter)


@expect_finding("die-bad-reference", "victim", message="not a valid target")
def test_gnu_call_site_whose_parameter_is_a_type(lib):
    site = lib.victim.add("GNU_call_site", low_pc=("addr", ".Lvictim_return"))
    site.add("GNU_call_site_parameter", abstract_origin=lib.b.int)


@pytest.mark.parametrize("options", [[], ["--select=debug-info-missing"], ["--select=line-gap"]], ids=str)
def test_dwarf_6_is_rejected_by_name(tmp_path, options):
    require_tools("clang-22")
    (tmp_path / "f.c").write_text("int f(int x) { return x + 1; }\n")
    run_shell("for v in 5 6; do clang-22 -gdwarf-$v -shared -nostdlib -Wl,--build-id f.c -o v$v.so; done", tmp_path)
    assert run_dwlint(*options, tmp_path / "v5.so").returncode == 0
    result = run_dwlint(*options, tmp_path / "v6.so")
    assert result.returncode == 2
    assert "v6.so: unsupported DWARF 6" in result.stderr and "-gdwarf-5" in result.stderr
    assert "malformed" not in result.stdout + result.stderr
