"""Worst-case inputs. scripts/scaling measures their run times; these tests do not."""

import pytest
from corruption import corrupt_and_lint
from dwarf_builder import DW, get_code_range, make_pc_attributes
from harness import TESTDATA, lint, require_tools, run_shell


def build_shape(shape, count, directory):
    require_tools("gcc")
    source = TESTDATA / f"scale/{shape}.S"
    run_shell(f"gcc -shared -nostdlib -Wl,--build-id,--eh-frame-hdr -DCOUNT={count} '{source}' -o out", directory)
    return directory / "out"


@pytest.mark.parametrize("shape, rules", [
    ("units-on-one-address", set()),
    ("shared-abbreviations", set()),
    ("shared-range-list", {"cu-overlap"}),
    ("aliases", set()),
    ("index-of-a-long-name", set()),
])
def test_heavy_sharing_is_checked_in_full(tmp_path, shape, rules):
    """The work budget would be exceeded if shared data were read once for each reference."""
    report = lint(build_shape(shape, 20000, tmp_path))
    assert report.file["error"] is None
    assert {finding["rule"] for finding in report.errors} == rules
    assert report.file["coverage"]["unwind"]["covered"] > 0


def test_one_long_list_in_every_block_is_rejected(tmp_path):
    report = lint(build_shape("blocks-sharing-a-list", 20000, tmp_path))
    assert report.status == 2 and "limit exceeded" in report.file["error"]
    assert lint(build_shape("blocks-sharing-a-list", 200, tmp_path)).file["error"] is None


@pytest.mark.parametrize("shape, rules", [
    ("index-of-two-long-names", set()),
    ("index-hashing-a-long-name", set()),
    ("pubtypes-of-a-long-name", set()),
    ("enumerators-of-a-long-name", {"index-mismatch"}),
    ("out-of-range-subprograms", set()),
])
def test_repeated_comparison_of_a_long_name_is_rejected(tmp_path, shape, rules):
    report = lint(build_shape(shape, 10000, tmp_path))
    assert report.status == 2 and "limit exceeded" in report.file["error"]
    report = lint(build_shape(shape, 200, tmp_path))
    assert report.file["error"] is None and {finding["rule"] for finding in report.errors} == rules


@pytest.mark.parametrize("form", ["string", "strp"])
@pytest.mark.parametrize("length, is_rejected", [(4000, False), (400000, True)])
def test_one_long_name_for_many_functions(tmp_path, form, length, is_rejected):
    def corrupt(lib):
        name = "n" * length if form == "string" else ("strp", lib.append(".debug_str", f'.asciz "{"n" * length}"'))
        lib.b.root.attributes["language"] = ("data1", DW["LANG_C99"])
        origin = lib.b.root.add("subprogram", name=name, decl_file=("data1", 1), decl_line=("data1", 10))
        for _ in range(3000):
            lib.b.root.add("subprogram", abstract_origin=origin, **make_pc_attributes(*get_code_range("victim")))
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert ("limit exceeded" in (report.file["error"] or "")) == is_rejected


@pytest.mark.parametrize("field", ["name", "comp_dir", "line table"])
@pytest.mark.parametrize("length, is_rejected", [(4096, False), (4097, True)])
def test_path_length_limit(tmp_path, field, length, is_rejected):
    def corrupt(lib):
        if field == "line table":
            lib.b.name = "n" * (length - len(".c"))
        else:
            lib.b.root.attributes[field] = "/" + "n" * (length - 1)
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert report.status == 2 * is_rejected
    assert ("longer than 4096 bytes" in (report.file["error"] or "")) == is_rejected


@pytest.mark.parametrize("definition", ["{}: .byte 0", '.section {},"a"'])
@pytest.mark.parametrize("count, is_rejected", [(500, False), (5000, True)])
def test_unterminated_symbol_and_section_names(tmp_path, definition, count, is_rejected):
    require_tools("gcc")
    lines = [definition.format(f"n{i:030}__") for i in range(count)]
    (tmp_path / "a.s").write_text("\n".join([".data", *lines, ".text", "last: .cfi_startproc; ret; .cfi_endproc\n"]))
    run_shell("gcc -g -c a.s", tmp_path)
    (tmp_path / "a.o").write_bytes((tmp_path / "a.o").read_bytes().replace(b"__\0", b"___"))
    error = lint(tmp_path / "a.o").file["error"]
    assert "size limit exceeded" in error if is_rejected else error is None
