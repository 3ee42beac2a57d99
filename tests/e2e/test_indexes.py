""".debug_names, pubnames, .gdb_index and package indexes, both synthetic and written by real tools."""

import struct

import pytest
from dwarf_builder import DW, prefix_length
from harness import TESTDATA, lint, require_tools, run_shell
from corruption import expect_finding, expect_no_findings, get_llvm_categories


def compute_djb_hash(name):
    value = 5381
    for byte in name.lower().encode():
        value = (value * 33 + byte) % 2**32
    return value


def add_name_index(lib, **changes):
    """Add an index of unit b with one bucket. `changes` overrides its parts, or the fields of victim's entry."""
    unit = lib.b
    dies = {"int": unit.int, **unit.functions}
    dies.pop(changes.get("without"), None)
    labels = {name: f".Lentry{len(lib.sections.get('.debug_names', []))}{name}" for name in dies}
    pool_label = labels["int"]
    strings, hashes, pool = [], [], []
    for name, die in dies.items():
        overrides = changes if name == "victim" else {}
        listed = overrides.get("name", name)
        strings.append(overrides.get("string") or lib.append(".debug_str", f'.asciz "{listed}"'))
        hashes.append(overrides.get("hash", compute_djb_hash(listed)))
        entry = (f".byte {overrides.get('code', 1 if name == 'int' else 2)}, {overrides.get('unit', 0)}\n"
                 f".long {overrides.get('die', f'{die.label}-{unit.label}')}")
        pool.append(f"{labels[name]}: {overrides.get('entry', entry)}\n.byte 0")
    columns = changes.get("columns", f"1, {DW['FORM_data1']}, 3, {DW['FORM_ref4']}")
    units = changes.get("units", [unit.label])
    abbreviations = (f".byte 1, {DW['TAG_base_type']}, {columns}, 0, 0, 2, {DW['TAG_subprogram']}, {columns}, 0, 0\n"
                     f".byte 3, {DW['TAG_subprogram']}, 2, {DW['FORM_data1']}, 3, {DW['FORM_ref4']}, 0, 0, 0")
    lib.append(".debug_names", prefix_length(".long", "\n".join([
        f".short {changes.get('version', 5)}, 0",
        f".long {len(units)}, 0, 0, {changes.get('buckets', 1)}, {len(dies)}, "
        f"{pool_label}-{pool_label}_abbreviations, 0",
        *(f".long {offset}" for offset in units),
        f".fill {changes.get('buckets', 1)}, 4, {changes.get('bucket', 1)}",
        *(f".long {value}" for value in hashes + strings + [f"{label}-{pool_label}" for label in labels.values()]),
        f"{pool_label}_abbreviations: {abbreviations}", *pool, ".balign 4"])))


@expect_no_findings()
def test_valid_name_index(lib):
    add_name_index(lib)


@pytest.mark.parametrize("changes, expected_message, llvm", [
    ({"columns": "1, 0x0b, 3, 0x13, 0x21, 0x70"}, "form", "Unknown NameIndex Abbreviation"),
    ({"version": 4}, "version", None),
    ({"buckets": 2}, "bucket", "Name Index point to mismatched hash value"),
    ({"units": []}, "comp_unit_count is 0", "Name Index doesn't index any CU"),
    ({"units": [1]}, "no unit starts at", "Name Index references non-existing CU"),
    ({"units": [".Lunit_b", ".Lunit_b"]}, "more than once", None),
    ({"units": [".Lunit_b", ".Lunit_a"], "columns": "3, 0x13"}, "neither DW_IDX_compile_unit",
     "Abbreviation contains no attribute"),
    ({"units": [".Lunit_a"], "die": ".Lunit_b-.Lunit_a+12"}, "no DIE", "NameIndex relative DIE offset too large"),
    ({"bucket": 9}, "bucket", "Name Index Bucket contains invalid value"),
    ({"bucket": 2}, "not reachable from its hash bucket", "Name table entries uncovered by hash table"),
    ({"hash": 7}, "wrong hash", "String hash doesn't match Name Index hash"),
    ({"columns": "1, 0x0b, 3, 0x06"}, "form", "Unexpected NameIndex Abbreviation"),
    ({"columns": "1, 0x0b, 1, 0x0b, 3, 0x13"}, "duplicate DW_IDX",
     "NameIndex Abbreviateion contains multiple attributes"),
    ({"columns": "1, 0x0b"}, "no DW_IDX_die_offset", "Abbreviate in NameIndex missing attribute"),
    ({"string": "0x10000", "hash": 5381}, "past the end", "Unable to get string associated with name"),
    ({"entry": ""}, "empty entry list", "NameIndex Name is not associated with any entries"),
    ({"code": 9}, "undefined abbreviation code 9", "Uncategorized NameIndex error"),
    ({"unit": 5}, "DW_IDX_compile_unit is 5", "Name Index entry contains invalid CU index"),
    ({"code": 3}, "DW_IDX_type_unit is 0", "Name Index entry contains invalid TU index"),
    ({"die": 1}, "no DIE", "NameIndex references nonexistent DIE"),
    ({"die": 0x10000}, "no DIE", "NameIndex relative DIE offset too large"),
    ({"code": 1}, "DW_TAG_base_type victim", "Name Index contains mismatched Tag of DIE"),
    ({"name": "other"}, "other refers to", "Name Index contains mismatched name of DIE"),
    ({"without": "victim"}, "no entry for the DW_TAG_subprogram victim", "Name Index DIE entry missing name"),
])
def test_invalid_name_index(tmp_path, changes, expected_message, llvm):
    expect_finding("index-mismatch", message=expected_message, llvm=llvm)(
        lambda lib: add_name_index(lib, **changes))(tmp_path)


@expect_finding("index-mismatch", message="more than once")
def test_unit_in_two_name_indexes(lib):
    add_name_index(lib)
    add_name_index(lib)


@expect_finding("index-mismatch", message="extends past the end of the section", llvm="Accelerator Table Error")
def test_truncated_name_index(lib):
    lib.append(".debug_names", ".long 400\n.short 5")


def add_pubnames(lib, name="victim", shift=0, unit_shift=0):
    unit = lib.b
    lib.append(".debug_pubnames", prefix_length(".long", f"""
        .short 2
        .long {unit.label}+{unit_shift}, {unit.label}_end-{unit.label}, {lib.victim.label}-{unit.label}+{shift}
        .asciz "{name}"
        .long 0"""))


@expect_no_findings()
def test_qualified_pubname(lib):
    add_pubnames(lib, "space::victim")


@pytest.mark.parametrize("changes", [{"name": "other"}, {"shift": 1}, {"unit_shift": 1}])
def test_invalid_pubnames(tmp_path, changes):
    expect_finding("index-mismatch")(lambda lib: add_pubnames(lib, **changes))(tmp_path)


def add_gdb_index(lib, shift=0, address_unit_index=1, symbol_unit_index=1):
    lib.append(".gdb_index", f"""
        0: .long 7, 1f-0b, 2f-0b, 2f-0b, 3f-0b, 4f-0b
        1: .quad {lib.a.label}, {lib.a.label}_end-{lib.a.label}, {lib.b.label}+{shift}, {lib.b.label}_end-{lib.b.label}
        2: .quad .Lfirst, .Lsecond_end; .long 0
           .quad .Lvictim, .Llast_end; .long {address_unit_index}
        3: .long 12, 0
        4: .long 2, 0, {symbol_unit_index}; .asciz "victim" """)


@expect_no_findings()
def test_valid_gdb_index(lib):
    add_gdb_index(lib)


@pytest.mark.parametrize("changes", [{"shift": 1}, {"address_unit_index": 0}, {"address_unit_index": 2},
                                     {"symbol_unit_index": 2}, {"symbol_unit_index": 0}])
def test_invalid_gdb_index(tmp_path, changes):
    expect_finding("index-mismatch")(lambda lib: add_gdb_index(lib, **changes))(tmp_path)


SOURCES = " ".join(str(TESTDATA / "healthy" / name) for name in ("xm.cc", "xa.cc", "xb.cc"))


@pytest.mark.parametrize("section, script", [
    (".debug_names", "clang++-22 -g -O2 -gpubnames -fdebug-types-section {} -o out"),
    (".debug_names", "clang++-22 -g1 -O2 -gpubnames {} --ld-path=$(command -v ld.lld-22) -Wl,--debug-names -o out"),
    (".debug_names", "g++ -g {} -o out; gdb-add-index -dwarf-5 out"),
    (".gdb_index", "g++ -gdwarf-4 -gsplit-dwarf -fdebug-types-section {} -fuse-ld=gold -Wl,--gdb-index -o out"),
    (".gdb_index", "g++ -g -O2 {} -o out; gdb-add-index out"),
    (".gdb_index", "g++ -g -ggnu-pubnames {} -fuse-ld=lld -Wl,--gdb-index -o out"),
    (".debug_pubtypes", "g++ -g -gpubnames {} -o out"),
])
def test_indexes_of_real_tools(tmp_path, section, script):
    require_tools("g++", "clang++-22", "ld.lld-22", "gdb-add-index")
    assert section in run_shell(script.format(SOURCES) + "; readelf -SW out", tmp_path)
    assert lint(tmp_path / "out").errors == []


def test_skeleton_with_inlined_calls_is_an_llvm_false_positive(tmp_path):
    require_tools("clang++-22")
    run_shell(f"clang++-22 -g -O2 -gsplit-dwarf -fsplit-dwarf-inlining {SOURCES} -o out", tmp_path)
    assert "Skeleton CU has children" in get_llvm_categories(tmp_path / "out")
    assert lint(tmp_path / "out").errors == []


@pytest.mark.parametrize("version", [4, 5])
def test_package_whose_entries_overlap(tmp_path, version):
    require_tools("clang-22", "llvm-dwp-22")
    (tmp_path / "a.c").write_text("int f(void); int main(void) { return f(); }")
    (tmp_path / "b.c").write_text("int f(void) { return 0; }")
    run_shell(f"""clang-22 -gdwarf-{version} -gsplit-dwarf -c a.c b.c; clang-22 a.o b.o -o out
           llvm-dwp-22 -e out -o out.dwp; rm *.dwo
           llvm-objcopy-22 --dump-section .debug_cu_index=index out.dwp""", tmp_path)
    assert lint(tmp_path / "out").errors == []

    index = bytearray((tmp_path / "index").read_bytes())
    columns, _, slots = struct.unpack_from("<3I", index, 4)
    struct.pack_into("<I", index, 16 + slots * 12 + 2 * columns * 4, 0)
    (tmp_path / "index").write_bytes(index)
    run_shell("llvm-objcopy-22 --update-section .debug_cu_index=index out.dwp", tmp_path)
    assert "Overlapping CU index entries" in get_llvm_categories(tmp_path / "out.dwp")
    assert [f["rule"] for f in lint(tmp_path / "out").errors] == ["index-mismatch"]
