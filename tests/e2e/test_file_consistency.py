"""Rules that compare two tables of one binary, or a binary with its debug file and its shipped sources."""

import struct

import pytest
from corruption import expect_finding, expect_no_findings
from dwarf_builder import Library, emit_row, end_sequence, get_code_range
from elf_file import ElfFile
from harness import lint, require_tools, run_shell

SHT_SYMTAB_ENTRY_SIZE, ST_SHNDX_OFFSET, PT_LOAD = 24, 6, 1


def get_messages(report, rule):
    return [finding["message"] for finding in report.get_findings(rule)]


def link_assembly(directory, text):
    (directory / "code.s").write_text(f'{text}\n.section .note.GNU-stack,"",@progbits\n')
    run_shell("gcc -shared -nostdlib code.s -Wl,--build-id,--eh-frame-hdr -o code.so", directory)
    return directory / "code.so"


@pytest.mark.parametrize("lsda, callee, expected", [
    ("", "_Unwind_Resume", "has no LSDA pointer"),
    (".cfi_lsda 3, 0", "__cxa_begin_catch", "has a null LSDA pointer"),
    (".cfi_lsda 0x1b, .Llsda", "_Unwind_Resume", None),
    (".cfi_lsda 3, 0", "abort", None),
])
def test_landing_pad_needs_lsda(tmp_path, lsda, callee, expected):
    report = lint("--select=lsda-*", link_assembly(tmp_path, f"""
        .type victim,@function
        victim: .cfi_startproc
        .cfi_personality 0x9b, .Lpersonality
        {lsda}
        push %rax
        .cfi_def_cfa_offset 16
        call {callee}@PLT
        ud2
        .cfi_endproc
        .size victim,.-victim
        .data
        .Lpersonality: .quad __gxx_personality_v0
        .section .gcc_except_table,"a"
        .Llsda: .byte 0xff, 0xff, 1, 0"""))
    assert report.get_symbols("lsda-missing") == ["victim"] * bool(expected)
    assert all(expected in message for message in get_messages(report, "lsda-missing"))


def build_with_explicit_fde(directory, start, size):
    return link_assembly(directory, f"""
        .type victim,@function
        victim: push %rax
        call *%rdi
        pop %rax
        ret
        .size victim,.-victim
        .Lunnamed: .fill 4, 1, 0x90
        ret
        .section .eh_frame,"a",@unwind
        .Lcie: .long 20, 0
        .byte 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
        .long 20, .-.Lcie, {start}-., {size}
        .byte 0, 0x41, 0x0e, 16, 0x43, 0x0e, 8, 0""")


@pytest.mark.parametrize("start, expected", [
    ("victim+0x800", "0x800 bytes too high"), ("victim+2", "0x2 bytes too high")])
def test_displaced_fde_replaces_missing_fde(tmp_path, start, expected):
    path = build_with_explicit_fde(tmp_path, start, 5)
    report = lint("--select=fde-*", path)
    assert (report.rules, report.get_symbols("fde-misplaced")) == ({"fde-misplaced"}, ["victim"])
    assert expected in get_messages(report, "fde-misplaced")[0]
    assert lint("--select=fde-missing*,fde-partial", path).rules


@pytest.mark.parametrize("start, size, expected", [
    ("victim", 5, set()), ("victim+0x800", 6, {"fde-missing"}), (".Lunnamed", 5, {"fde-missing"})])
def test_fde_of_other_code_is_not_misplaced(tmp_path, start, size, expected):
    assert lint("--select=fde-*", build_with_explicit_fde(tmp_path, start, size)).rules == expected


def set_rows(lib, entry_offsets, end_offset, line_delta):
    """Give unit b one sequence, in which victim starts on line 10 and last on line 20."""
    for name, line in ("victim", 10), ("last", 20):
        lib.b.functions[name].attributes.update(decl_file=("data1", 1), decl_line=("data1", line))
    lib.b.sequences = {"all": "".join([
        emit_row(f".Lvictim+{entry_offsets[0]}", 9), emit_row(".Lvictim_return", line_delta),
        emit_row(f".Llast+{entry_offsets[1]}", 10 - line_delta), emit_row(".Llast_return", line_delta),
        end_sequence(f".Llast_end+{end_offset}")])}


@pytest.mark.parametrize("entry_offsets, end_offset, line_delta, expected", [
    ((2, 2), 2, 1, "off by +2 bytes"), ((4, 4), 0, 1, "late in 2 functions"),
    ((4, 4), 0, 0, None), ((4, 0), 0, 1, None), ((0, 0), 0, 1, None)])
def test_shifted_rows(tmp_path, entry_offsets, end_offset, line_delta, expected):
    lib = Library()
    set_rows(lib, entry_offsets, end_offset, line_delta)
    report = lint(lib.build(tmp_path))
    assert report.get_symbols("line-rows-shifted") == ["victim"] * bool(expected)
    assert all(expected in message for message in get_messages(report, "line-rows-shifted"))
    assert ("line-gap" in report.rules) == (not expected and entry_offsets[0] > 0)


@expect_finding("line-malformed", message="DW_LNE_set_discriminator")
def test_discriminator_is_shorter_than_its_length(lib):
    lib.b.sequences["last"] = ".byte 0, 3, 4, 1, 0\n" + lib.b.sequences["last"]


@expect_finding("line-malformed", message="DW_LNE_end_sequence has a length")
def test_end_sequence_has_operand(lib):
    lib.b.sequences["last"] = lib.b.sequences["last"].replace(".byte 0, 1, 1", ".byte 0, 2, 1, 0")


@expect_finding("line-malformed", message="DW_LNE_define_file")
def test_defined_file_is_longer_than_its_length(lib):
    lib.b.sequences["last"] = ".byte 0, 5, 3, 'x', 0, 0, 0\n" + lib.b.sequences["last"]


@expect_no_findings()
def test_discriminator_with_padded_operand(lib):
    lib.b.sequences["last"] = ".byte 0, 3, 4, 0x81, 0\n" + lib.b.sequences["last"]


@pytest.mark.parametrize("separator, expected", [
    ("0, 0", "(0, 0) pair at .debug_ranges+0x10"), ("0, 0, 0, 0", "(0, 0) pair at .debug_ranges+0x10"),
    ("0, 0, .Lfirst, .Lfirst_end", "outside the ranges of its unit"), ("1, 1", None)])
def test_tombstone_ends_range_list(tmp_path, separator, expected):
    lib = Library()
    entries = ", ".join([*get_code_range("victim"), separator, *get_code_range("last"), "0, 0"])
    lib.b.root.attributes["ranges"] = ("sec_offset", lib.append(".debug_ranges", f".quad {entries}"))
    lib.b.header = {"version": 4, "type": 0, "address_size": 0, "abbrev": 0}
    write_version_5 = lib.b.write
    lib.b.write = lambda: write_version_5().replace(".short 4\n.byte 0, 0\n.long 0",
                                                    f".short 4\n.long {lib.b.label}_abbrev\n.byte 8")
    report = lint(lib.build(tmp_path))
    assert report.get_symbols("cu-misses-function") == ["last"] * bool(expected)
    assert all(expected in message for message in get_messages(report, "cu-misses-function"))


@pytest.mark.parametrize("increment, expected", [(0, None), (1, "is in .text, not in"), (200, "the file has")])
def test_symbol_section_index(tmp_path, increment, expected):
    path = Library().build(tmp_path)
    with ElfFile(path) as elf:
        table = elf.get_section(".symtab")
        for offset in range(table.offset, table.offset + table.size, SHT_SYMTAB_ENTRY_SIZE):
            info, _, index = struct.unpack_from("<BBH", elf.data, offset + 4)
            if info & 0xf == 2:
                struct.pack_into("<H", elf.data, offset + ST_SHNDX_OFFSET, index + increment)
    report = lint("--select=symbol-*", path)
    assert report.rules == ({"symbol-bad-section"} if expected else set())
    assert all(expected in m and "4 symbols in .symtab" in m for m in get_messages(report, "symbol-bad-section"))


@pytest.mark.parametrize("second_id, has_code, is_reported", [(7, True, True), (8, True, False), (7, False, False)])
def test_duplicate_dwo_id(tmp_path, second_id, has_code, is_reported):
    lib = Library()
    for unit, dwo_id in (lib.a, 7), (lib.b, second_id):
        unit.header["type"], unit.header_tail = 4, f".quad {dwo_id}"
        unit.root.tag, unit.root.children = "skeleton_unit", []
        unit.root.attributes["dwo_name"] = f"{unit.name}.dwo"
    if not has_code:
        lib.b.set_ranges()
    assert get_messages(lint(lib.build(tmp_path)), "dwo-duplicate-id") == [
        "the skeleton units of a.dwo and b.dwo both have dwo_id 0x0000000000000007"] * is_reported


@pytest.mark.parametrize("distance", [0, 0x1000])
def test_load_base_of_debug_file(tmp_path, distance):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    run_shell("gcc -g -no-pie -Wl,--build-id main.c -o app && objcopy --only-keep-debug app app.debug &&"
              "objcopy --strip-debug --add-gnu-debuglink=app.debug app", tmp_path)
    with ElfFile(tmp_path / "app") as elf:
        elf.get_segments(PT_LOAD)[0].vaddr -= distance
    messages = get_messages(lint(tmp_path / "app"), "debug-file-base-differs")
    assert ["0x3ff000 in the binary, but 0x400000" in message for message in messages] == [True] * bool(distance)


@pytest.mark.parametrize("is_package", [False, True])
@pytest.mark.parametrize("comp_dir, shipped, expected", [
    ("/usr/src/debug/app-1/src/..", "app-1/a.c app-1/b.c", []),
    ("/usr/src/debug/app-1", "app-1/a.c", ["/usr/src/debug/app-1/b.c is not among the shipped sources"]),
    ("/build", "app-1/b.c", ["/build/b.c, but it is shipped as /usr/src/debug/app-1/b.c"]),
    ("/usr/src/debug/other-1", "app-1/a.c", []),
    ("/build", "app-1/c.c", []),
])
def test_shipped_sources(tmp_path, is_package, comp_dir, shipped, expected):
    require_tools("tar")
    lib = Library()
    for unit in lib.units:
        unit.root.attributes["comp_dir"] = comp_dir
    lib.build(tmp_path)
    run_shell(f"mkdir -p root/usr/src/debug/app-1 && cp library.so root && (cd root/usr/src/debug && touch {shipped})"
              "&& tar -C root -cf app.tar .", tmp_path)
    path = tmp_path / ("app.tar" if is_package else "root")
    messages = get_messages(lint(path), "source-missing")
    assert len(messages) == len(expected) and all(map(str.endswith, messages, expected))
    for option in "--ignore=source-missing", "--select=fde-*":
        assert "source-missing" not in lint(option, path).rules
