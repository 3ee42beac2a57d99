"""Defects that dead code, a finding limit or a lenient match could hide, and what is excused instead."""

import pytest
from dwarf_builder import emit_row, end_sequence, get_code_range, make_pc_attributes, make_sequence, set_address
from corruption import corrupt_and_lint, expect_finding, expect_no_findings

UNKNOWN_OPERATION = ("exprloc", ".byte 0x01")


def count_excused(report, rule):
    return sum(excuse["count"] for excuse in report.file["excused"] if excuse["rule"] == rule)


def prepend_function(lib, start, name="discarded"):
    function = lib.b.root.add("subprogram", name=name, low_pc=("addr", start), high_pc=("data4", 14))
    lib.b.root.children.insert(0, lib.b.root.children.pop())
    return function


def test_defects_in_dead_code_do_not_count_toward_the_limit(tmp_path):
    def corrupt(lib):
        dead = prepend_function(lib, 0)
        for _ in range(1100):
            dead.add("variable", location=UNKNOWN_OPERATION)
        lib.victim.add("variable", location=UNKNOWN_OPERATION)
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert report.get_symbols("location-malformed") == ["victim"]
    assert count_excused(report, "location-malformed") == 1100


def test_defects_beyond_the_limit_of_20_are_counted(tmp_path):
    def corrupt(lib):
        for _ in range(25):
            lib.b.root.add("variable", location=UNKNOWN_OPERATION)
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert (len(report.get_findings("location-malformed")), count_excused(report, "location-malformed")) == (20, 5)


@pytest.mark.parametrize("symbol", ["victim", "victim.isra.0", "_ZL6victimv"])
def test_function_at_an_unmapped_address(tmp_path, symbol):
    def corrupt(lib):
        lib.symbols["victim"] = symbol
        lib.victim.attributes.update(make_pc_attributes(".Lvictim+0x700000", ".Lvictim_end+0x700000"))
    expect_finding("range-invalid", symbol, message="outside executable memory")(corrupt)(tmp_path)


@pytest.mark.parametrize("tombstone", [0, 1, -1, -2])
def test_discarded_copy_of_a_function_without_debug_info(tmp_path, tombstone):
    def corrupt(lib):
        lib.victim.attributes.update(low_pc=("addr", tombstone), high_pc=("data4", 14))
    expect_no_findings()(corrupt)(tmp_path)


def test_unmapped_function_without_a_symbol_is_excused(tmp_path):
    _, report = corrupt_and_lint(lambda lib: prepend_function(lib, 0x700000), tmp_path)
    assert report.errors == [] and count_excused(report, "range-invalid") == 1


@expect_finding("range-invalid", message="ends before it starts")
def test_inverted_block_range_outside_the_code(lib):
    lib.victim.add("lexical_block", low_pc=("addr", 0x700000), high_pc=("addr", 0x600000))


def merge_into_victim(lib, names):
    lib.victim.attributes["name"] = "other"
    for name in names:
        lib.b.root.add("subprogram", name=name, **make_pc_attributes(*get_code_range("victim")))


@expect_finding("symbol-mismatch", "victim")
def test_no_merged_function_has_the_symbols_name(lib):
    merge_into_victim(lib, [f"other{i}" for i in range(12)])


@expect_no_findings()
def test_last_merged_function_has_the_symbols_name(lib):
    merge_into_victim(lib, [f"other{i}" for i in range(12)] + ["victim"])


def add_variable_with_location(lib, function, start, stop):
    function.add("variable", name="v",
                 location=lib.list(".debug_loclists", f".byte 7\n.quad {start}, {stop}\n.byte 1, 0x50, 0"))


@expect_finding("location-backwards", "victim")
def test_inverted_location_range(lib):
    add_variable_with_location(lib, lib.victim, ".Lvictim_return", ".Lvictim_call")


@expect_no_findings()
def test_inverted_location_range_in_dead_code(lib):
    add_variable_with_location(lib, prepend_function(lib, 0), ".Lvictim_return", ".Lvictim_call")
    add_variable_with_location(lib, lib.victim, 9, 4)


@expect_finding("line-negative", "victim", also=["call-no-line"])
def test_negative_line_hides_no_other_row(lib):
    lib.b.sequences["victim"] = emit_row(".Lvictim", -2) + emit_row(".Lvictim_call", 1) + end_sequence(".Lvictim_end")


@pytest.mark.parametrize("opcode", [0, 0x21, 0x7f])
def test_unknown_line_opcode(tmp_path, opcode):
    def corrupt(lib):
        lib.b.sequences["victim"] = set_address(".Lvictim") + f".byte 0, 2, {opcode}, 0\n" + make_sequence("victim")
    expect_finding("line-unknown-opcode", "victim")(corrupt)(tmp_path)


def test_unsupported_section_is_listed(tmp_path):
    _, report = corrupt_and_lint(lambda lib: lib.append(".apple_names", ".long 0"), tmp_path)
    assert ".apple_names is not read" in [excuse["reason"] for excuse in report.file["excused"]]
