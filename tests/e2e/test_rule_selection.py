"""A rule defers to another rule only while that one is enabled."""

import pytest
from dwarf_builder import Library, get_code_range, make_pc_attributes
from harness import lint, run_shell
from libraries import build_library
from test_variables import FBREG, assemble_library


def overlap_aranges(lib):
    lib.a.aranges = [(".Lfirst", ".Lvictim_end")]


def overlap_functions(lib):
    lib.a.set_ranges(get_code_range("first"), get_code_range("second"), (".Lvictim+1", ".Lvictim_end"))
    lib.a.root.add("subprogram", name="extra", **make_pc_attributes(".Lvictim+1", ".Lvictim_end"))


def invalidate_line_offset(lib):
    lib.b.root.attributes["stmt_list"] = ("sec_offset", 0x10000)


def invalidate_unit_range(lib):
    lib.b.set_ranges((".Lvictim", ".Lvictim+0x100000"))


def invalidate_aranges_tuple(lib):
    lib.b.aranges = [(".Lvictim", ".Lvictim+0x100000")]


def remove_aranges_set(lib):
    lib.b.aranges = None


@pytest.mark.parametrize("corrupt, rule, other_rule", [
    (overlap_aranges, "aranges-mismatch", "aranges-overlap"),
    (overlap_functions, "range-overlap", "cu-overlap"),
    (invalidate_line_offset, "line-missing", "die-bad-offset"),
    (invalidate_unit_range, "cu-misses-function", "range-invalid"),
    (invalidate_aranges_tuple, "aranges-mismatch", "range-invalid"),
    (remove_aranges_set, "libdw-disagrees", "aranges-missing-unit"),
])
def test_rule_reports_the_defect_if_the_other_is_disabled(tmp_path, corrupt, rule, other_rule):
    library = Library()
    corrupt(library)
    path = library.build(tmp_path)
    assert lint(f"--select={rule},{other_rule}", path).rules == {other_rule}
    assert lint(f"--select={rule}", path).rules == {rule}


def test_valid_library_passes_each_rule_alone(tmp_path):
    path = Library().build(tmp_path)
    for rule in ("aranges-mismatch", "range-overlap", "line-missing", "cu-misses-function", "libdw-disagrees"):
        assert lint(f"--select={rule}", path).rules == set()


def test_slot_in_a_function_with_wrong_cfi(tmp_path):
    path = assemble_library(tmp_path, [FBREG, 0x78], body="call import@PLT; push %rax; call import@PLT; pop %rax")
    assert lint("--select=location-wrong-slot,cfi-wrong-at-call", path).rules == {"cfi-wrong-at-call"}
    assert lint("--select=location-wrong-slot", path).rules == {"location-wrong-slot"}


def test_missing_source_does_not_pass_source_mismatch(tmp_path):
    path = build_library(tmp_path / "lib.so")
    assert lint("--select=source-mismatch", path).status == 0
    (tmp_path / "code.s").unlink()
    report = lint("--select=source-mismatch", path)
    assert (report.status, report.skipped) == (2, {"source-mismatch"})
    report = lint("--select=source-mismatch,source-missing", path)
    assert (report.rules, report.skipped) == ({"source-missing"}, set())


def test_malformed_fde_leaves_its_function_without_one(tmp_path):
    path = build_library(tmp_path / "lib.so")
    run_shell("objcopy --dump-section .eh_frame=frames lib.so", tmp_path)
    frames = bytearray((tmp_path / "frames").read_bytes())
    cie_version_offset = 8
    frames[cie_version_offset] = 9
    (tmp_path / "frames").write_bytes(frames)
    run_shell("objcopy --update-section .eh_frame=frames lib.so", tmp_path)
    assert lint("--select=fde-missing,frame-malformed", path).rules == {"frame-malformed"}
    assert lint("--select=fde-missing", path).status != 0
