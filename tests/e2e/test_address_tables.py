"""Units, ranges and aranges: a true positive and a near miss for each rule."""

from dwarf_builder import DW, emit_row, end_sequence, get_code_range, make_pc_attributes, make_sequence
from harness import lint
from corruption import corrupt_and_lint, expect_finding, expect_no_findings

CALL = (".Lvictim_call", ".Lvictim_return")


def test_unmodified_library_has_no_findings(tmp_path):
    path, report = corrupt_and_lint(lambda library: None, tmp_path)
    assert (report.status, report.findings, report.skipped) == (0, [], set())
    metrics = {name: (metric["covered"], metric["total"]) for name, metric in report.file["coverage"].items()}
    assert metrics["debug_info"] == metrics["unwind"] == metrics["calls"] == (4, 4)
    assert metrics["lines"] == (4 * 14, 4 * 14)
    assert lint("--fail-on=note", path).status == 0


def merge_victim_into_a(lib, high=".Lvictim_end"):
    """Add a duplicate of victim to unit a, as GNU ld does for a second copy of an inline function."""
    lib.a.set_ranges(get_code_range("first"), get_code_range("second"), (".Lvictim", high))
    lib.a.root.add("subprogram", name="victim", **make_pc_attributes(".Lvictim", high))
    lib.a.aranges.append((".Lvictim", high))
    lib.a.sequences["victim"] = make_sequence("victim")


@expect_finding("cu-overlap", "victim", message="a.c overlaps code of b.c")
def test_unit_spans_a_function_of_another(lib):
    lib.a.set_ranges((".Lfirst", ".Lvictim_end"))


@expect_finding("cu-overlap", "victim")
def test_identical_range_without_a_subprogram(lib):
    lib.a.set_ranges(get_code_range("first"), get_code_range("second"), get_code_range("victim"))


@expect_no_findings()
def test_merged_function(lib):
    merge_victim_into_a(lib)


@expect_no_findings()
def test_merged_function_whose_copy_is_a_byte_shorter(lib):
    merge_victim_into_a(lib, ".Lvictim_end-1")


@expect_finding("cu-overlap", "victim", count=2, also=["aranges-overlap"])
def test_merged_function_whose_copy_reaches_the_next(lib):
    merge_victim_into_a(lib, ".Lvictim_end+1")


@expect_finding("cu-misses-function", "victim", llvm="DIE address ranges are not contained by parent ranges")
def test_function_outside_its_unit(lib):
    lib.b.set_ranges(get_code_range("last"))


@expect_finding("cu-misses-function", "victim", message="part of the function")
def test_unit_ends_inside_a_function(lib):
    lib.b.set_ranges((".Lvictim", ".Lvictim_return"), get_code_range("last"))


def remove_range_attributes(unit):
    for name in "ranges", "high_pc":
        unit.root.attributes.pop(name, None)
    unit.root.attributes["low_pc"] = ("addr", 0)


@expect_no_findings()
def test_unit_without_ranges_that_aranges_covers(lib):
    remove_range_attributes(lib.b)


@expect_finding("cu-misses-function", "victim", also=["aranges-mismatch"])
def test_unit_without_ranges_whose_aranges_set_omits_a_function(lib):
    remove_range_attributes(lib.b)
    lib.b.aranges = [get_code_range("last")]


@expect_finding("cu-unsorted", "first")
def test_units_in_descending_order(lib):
    lib.units.reverse()


@expect_finding("range-invalid", "victim", message="ends before it starts", llvm="Invalid address range")
def test_inverted_function(lib):
    lib.victim.attributes["high_pc"] = ("addr", ".Lvictim-1")


@expect_finding("range-invalid", "victim", message="extends past the end")
def test_unit_extends_past_the_code(lib):
    lib.b.set_ranges((".Lvictim", ".Lvictim+0x100000"))


@expect_finding("range-invalid", message="invalid range list")
def test_range_list_with_an_unknown_entry(lib):
    lib.victim.add("lexical_block", ranges=lib.list(".debug_rnglists", ".byte 0x33, 0"))


@expect_no_findings()
def test_empty_and_discarded_ranges(lib):
    lib.b.set_ranges(get_code_range("victim"), (1, 1), (0, 32), (-1, -1), get_code_range("last"))
    lib.b.root.add("subprogram", name="dropped", low_pc=("addr", 0), high_pc=("data4", 32))
    lib.b.root.add("subprogram", name="tombstone", low_pc=("addr", -1), high_pc=("data4", 32))
    lib.victim.add("lexical_block", **make_pc_attributes(".Lvictim_call", ".Lvictim_call"))
    lib.b.aranges.append((0, 32))
    lib.b.sequences["dropped"] = emit_row(0) + end_sequence(32)


@expect_finding("dead-code-shadows", "first")
def test_discarded_function_reaches_live_code_with_its_children(lib):
    lib.b.set_ranges(get_code_range("victim"), get_code_range("last"), (0, ".Lsecond"))
    dropped = lib.b.root.add("subprogram", name="dropped", low_pc=("addr", 0), high_pc=("addr", ".Lsecond"))
    dropped.add("inlined_subroutine", **make_pc_attributes(".Lfirst+1", ".Lfirst+3"))


@expect_finding("dead-code-shadows", "first")
def test_discarded_function_that_gold_resolves_to_its_offset(lib):
    lib.b.set_ranges(get_code_range("victim"), get_code_range("last"), (0, ".Lsecond"))
    lib.b.root.add("subprogram", name="dropped", **make_pc_attributes(".Lfirst+1", ".Lfirst+9"))


@expect_finding("range-escapes-parent", "victim", llvm="DIE address ranges are not contained by parent ranges")
def test_block_extends_past_its_function(lib):
    lib.victim.add("lexical_block", **make_pc_attributes(".Lvictim_call", ".Llast_call"))


@expect_finding("range-escapes-parent", "victim")
def test_block_lies_outside_all_code(lib):
    lib.victim.add("lexical_block", low_pc=("addr", 16), high_pc=("data4", 4))


@expect_no_findings()
def test_block_spans_two_adjacent_ranges_of_its_parent(lib):
    outer = lib.victim.add("lexical_block", ranges=lib.range_list((".Lvictim", CALL[0]), CALL))
    outer.add("lexical_block", **make_pc_attributes(".Lvictim", CALL[1]))


@expect_no_findings()
def test_nested_function_lies_outside_its_parent(lib):
    lib.victim.children.append(lib.b.root.children.pop())


@expect_finding("range-overlap", "victim", llvm="DIEs have overlapping address ranges")
def test_sibling_blocks_overlap(lib):
    lib.victim.add("lexical_block", **make_pc_attributes(".Lvictim", CALL[1]))
    lib.victim.add("lexical_block", **make_pc_attributes(CALL[0], ".Lvictim_end"))


@expect_no_findings()
def test_sibling_blocks_are_identical(lib):
    lib.victim.add("lexical_block", **make_pc_attributes(*CALL))
    lib.victim.add("lexical_block", **make_pc_attributes(*CALL))


@expect_finding("range-overlap", "victim", message="two ranges of one", llvm="DIE has overlapping DW_AT_ranges")
def test_ranges_of_one_block_overlap(lib):
    lib.victim.add("lexical_block", ranges=lib.range_list((".Lvictim", CALL[1]), (CALL[0], ".Lvictim_end")))


@expect_finding("range-overlap", "victim", message="two DW_AT_ranges entries of b.c")
def test_ranges_of_one_unit_overlap(lib):
    lib.b.set_ranges(get_code_range("victim"), (".Lvictim_call", ".Llast_end"))


@expect_finding("range-overlap", "last", also=["symbol-mismatch"])
def test_function_overlaps_the_next(lib):
    lib.victim.attributes.update(make_pc_attributes(".Lvictim", ".Llast_call"))


def add_second_entry_point(lib):
    lib.b.root.add("subprogram", name="entry", **make_pc_attributes(".Lvictim_call", ".Lvictim_end"))


@expect_finding("range-overlap", "victim")
def test_compiled_function_inside_another(lib):
    add_second_entry_point(lib)


@expect_no_findings()
def test_assembly_with_a_second_entry_point(lib):
    lib.b.root.attributes["language"] = ("data2", DW["LANG_Mips_Assembler"])
    add_second_entry_point(lib)


@expect_finding("aranges-malformed", message="version")
def test_set_with_a_wrong_version(lib):
    lib.a.aranges_header["version"] = 7


@expect_finding("aranges-malformed", "victim", message="no compile unit")
def test_set_references_no_unit(lib):
    lib.b.aranges_header["unit"] = f"{lib.b.label}+1"


@expect_finding("aranges-malformed", "victim", message="missing (0, 0) terminator")
def test_set_without_a_terminator(lib):
    lib.b.aranges_tail = ""


@expect_finding("aranges-malformed", also=["aranges-mismatch"])
def test_set_after_a_malformed_set_is_still_checked(lib):
    lib.a.aranges_header["address_size"] = 3
    lib.b.aranges.pop()


@expect_finding("aranges-mismatch", "victim", message="omits this function")
def test_set_omits_a_function(lib):
    lib.b.aranges.pop(0)


@expect_finding("aranges-mismatch", "victim", message="omits this function")
def test_set_omits_a_function_without_a_die(lib):
    lib.b.root.children.clear()
    lib.b.aranges.pop(0)


@expect_finding("aranges-mismatch", "victim", message="covers a function", also=["aranges-missing-unit"])
def test_set_covers_a_function_of_a_unit_without_a_set(lib):
    lib.a.aranges.append(get_code_range("victim"))
    lib.b.aranges = None


@expect_finding("aranges-overlap", "victim")
def test_two_sets_cover_one_function(lib):
    lib.a.aranges = [(".Lfirst", ".Lvictim_end")]


@expect_no_findings(quiet=["aranges-unsorted"])
def test_set_with_one_tuple_for_all_and_one_for_data(lib):
    data = lib.append(".data", ".quad 1")
    lib.a.aranges = [(data, f"{data}+8"), (".Lfirst", ".Lsecond_end")]


@expect_finding("aranges-missing-unit", "victim")
def test_unit_without_a_set(lib):
    lib.b.aranges = None


@expect_no_findings()
def test_unit_without_code_needs_no_set(lib):
    lib.b.aranges = None
    lib.b.set_ranges((0, 32))
    lib.b.root.children.clear()
    lib.b.sequences.clear()


@expect_finding("aranges-early-terminator", "victim")
def test_terminator_before_the_end(lib):
    lib.b.aranges.insert(0, (0, 0))


@expect_finding("aranges-unsorted", "victim")
def test_tuples_in_descending_order(lib):
    lib.b.aranges.reverse()


@expect_finding("aranges-absent")
def test_no_aranges(lib):
    lib.a.aranges = lib.b.aranges = None
