"""Line tables, calls, inlined calls and symbols: each rule on invalid input and on similar valid input."""

import pytest
from dwarf_builder import emit_row, end_sequence, make_pc_attributes, make_sequence
from harness import TESTDATA, lint, run_shell
from corruption import corrupt_and_lint, expect_finding, expect_no_findings

CALL = make_pc_attributes(".Lvictim_call", ".Lvictim_return")
CALL_SITE = {"call_file": ("data1", 1), "call_line": ("data1", 11)}
PROLOGUE_END = ".byte 10\n"


def set_rows(lib, *parts):
    lib.b.sequences["victim"] = "".join(parts)


@expect_finding("line-malformed", llvm="Unparsable .debug_line entry")
def test_table_of_an_unknown_version(lib):
    lib.b.line_version = 9


@expect_finding("line-malformed")
def test_line_range_of_zero(lib):
    lib.b.line_range = 0


@expect_finding("line-malformed", "last", message="no DW_LNE_end_sequence")
def test_sequence_without_an_end(lib):
    lib.b.sequences["last"] = emit_row(".Llast")


@expect_finding("line-malformed", "victim", message="address decreases",
                llvm="decreasing address between debug_line rows")
def test_sequence_with_decreasing_addresses(lib):
    set_rows(lib, emit_row(".Lvictim"), emit_row(".Lvictim_return"), emit_row(".Lvictim_call"),
             end_sequence(".Lvictim_end"))


@expect_finding("line-negative", "victim", message="negative")
def test_negative_line(lib):
    set_rows(lib, emit_row(".Lvictim", -5), end_sequence(".Lvictim_end"))


@expect_no_findings()
def test_sequences_in_any_order_with_a_vendor_opcode(lib):
    lib.b.sequences = {"last": make_sequence("last"), "victim": ".byte 0, 3, 0x90, 1, 2\n" + make_sequence("victim")}


@expect_finding("line-bad-file", "victim", llvm="Invalid file index in debug_line")
def test_row_file_index_out_of_range(lib):
    set_rows(lib, ".byte 4, 2\n", make_sequence("victim"))


@expect_finding("line-bad-file", message="directory", llvm="Invalid index in .debug_line->prologue.file_names->dir_idx")
def test_directory_index_out_of_range(lib):
    lib.b.file_directory = 3


@expect_finding("line-bad-file", "victim", llvm="Invalid file index in DW_AT_decl_file")
def test_decl_file_past_the_table(lib):
    lib.victim.attributes["decl_file"] = ("data1", 2)


@expect_no_findings()
def test_file_added_by_define_file(lib):
    set_rows(lib, '.byte 0, 8, 3\n.asciz "x.c"\n.byte 0, 0, 0\n.byte 4, 2\n', make_sequence("victim"))
    lib.victim.attributes["decl_file"] = ("data1", 1)


@expect_finding("line-missing", "victim")
def test_unit_without_a_table(lib):
    del lib.b.root.attributes["stmt_list"]


@expect_finding("line-missing", "victim", llvm="Identical DW_AT_stmt_list section offset")
def test_table_offset_that_was_not_relocated(lib):
    lib.b.root.attributes["stmt_list"] = ("sec_offset", 0)


@expect_no_findings(llvm="Identical DW_AT_stmt_list section offset")
def test_units_share_one_table(lib):
    lib.b.root.attributes["stmt_list"] = lib.a.root.attributes["stmt_list"]
    lib.a.sequences.update(lib.b.sequences)


@expect_finding("line-overlap", "victim")
def test_sequence_overlaps_another_unit(lib):
    lib.a.sequences["second"] = emit_row(".Lsecond") + end_sequence(".Lvictim_call")


@expect_no_findings()
def test_sequence_of_a_function_that_the_linker_folded(lib):
    lib.a.sequences["victim"] = make_sequence("victim")


@expect_finding("line-gap", "victim")
def test_function_starts_without_a_row(lib):
    set_rows(lib, emit_row(".Lvictim_call"), end_sequence(".Lvictim_end"))


@pytest.mark.parametrize("first_instruction, gap_count",
                         [("mov %rax, %rbx", 0), ("call abort", 1), ("ud2", 1), (".fill 40, 1, 0x90", 1)])
def test_cold_fragment_starts_without_a_row(tmp_path, first_instruction, gap_count):
    run_shell(f"""g++ -g -O2 -S '{TESTDATA}/healthy/xm.cc'
           sed -i 's/^.LFSB.*:/& {first_instruction}/' xm.s
           g++ -c xm.s""", tmp_path)
    assert [f["symbol"] for f in lint(tmp_path / "xm.o").get_findings("line-gap")] == ["main.cold"] * gap_count


@expect_finding("line-outside-cu", "victim", also=["line-gap"])
def test_row_starts_in_a_function_of_another_unit(lib):
    lib.a.sequences["second"] = emit_row(".Lsecond") + emit_row(".Lvictim") + end_sequence(".Lvictim_call")
    set_rows(lib, emit_row(".Lvictim_call"), end_sequence(".Lvictim_end"))


@expect_finding("line-outside-cu", message="outside executable memory")
def test_row_starts_outside_the_code(lib):
    lib.b.sequences["last"] = emit_row(".Llast") + emit_row(".Llast+0x10000") + end_sequence(".Llast+0x10001")


@expect_no_findings()
def test_empty_row_at_the_start_of_the_next_unit(lib):
    lib.a.sequences["second"] = emit_row(".Lsecond") + emit_row(".Lvictim") + end_sequence(".Lvictim")


def set_call_line_to_0(lib):
    set_rows(lib, emit_row(".Lvictim", 9), emit_row(".Lvictim_call", -10), emit_row(".Lvictim_return", 12),
             end_sequence(".Lvictim_end"))


@expect_finding("call-no-line", "victim", message="the call to boom has line 0")
def test_call_on_line_0(lib):
    set_call_line_to_0(lib)


def test_call_on_line_0_points_at_the_line_before_it(tmp_path):
    _, report = corrupt_and_lint(set_call_line_to_0, tmp_path)
    assert report.findings[0]["source"] == {"file": "/src/b.c", "line": 10}
    assert report.file["coverage"]["calls"] == {"covered": 3, "total": 4}


@expect_finding("call-no-line", "victim", message="no row", also=["line-gap"])
def test_call_without_a_row(lib):
    set_rows(lib, emit_row(".Lvictim"), end_sequence(".Lvictim_call"))


@expect_no_findings()
def test_line_0_begins_at_the_return_address(lib):
    set_rows(lib, emit_row(".Lvictim", 9), emit_row(".Lvictim_return", -10), end_sequence(".Lvictim_end"))


@expect_finding("call-generated", "victim")
def test_generated_call_on_line_0(lib):
    lib.callees["victim"] = "_Unwind_Resume"
    set_call_line_to_0(lib)


def set_prologue_end(lib, label):
    set_rows(lib, emit_row(".Lvictim"), PROLOGUE_END, emit_row(label), end_sequence(".Lvictim_end"))


@expect_finding("call-in-prologue", "victim")
def test_call_before_prologue_end(lib):
    set_prologue_end(lib, ".Lvictim_return")


@expect_no_findings()
def test_call_at_prologue_end(lib):
    set_prologue_end(lib, ".Lvictim_call")


@expect_no_findings(quiet=["call-generated"])
def test_entry_hook_before_prologue_end(lib):
    lib.callees["victim"] = "mcount"
    set_prologue_end(lib, ".Lvictim_return")


@expect_finding("inline-no-origin", "victim")
def test_inlined_call_without_an_origin(lib):
    lib.victim.add("inlined_subroutine", **CALL, **CALL_SITE)


@expect_finding("inline-no-name", "victim")
def test_origin_without_a_name(lib):
    origin = lib.b.root.add("subprogram", inline=("data1", 1))
    lib.victim.add("inlined_subroutine", abstract_origin=origin, **CALL, **CALL_SITE)


@expect_no_findings(quiet=["inline-no-call-site"])
def test_origin_is_named_by_its_declaration_in_another_unit(lib):
    declaration = lib.a.root.add("subprogram", name="inner", declaration=("flag_present", ""))
    origin = lib.b.root.add("subprogram", specification=("ref_addr", declaration.label))
    lib.victim.add("inlined_subroutine", abstract_origin=origin, **CALL, **CALL_SITE)


@expect_finding("inline-no-call-site", "victim")
def test_inlined_call_without_a_line(lib):
    lib.victim.add("inlined_subroutine", name="inner", call_file=("data1", 1), **CALL)


@pytest.mark.parametrize("end, line, rules", [
    (".Lvictim_return", 11, []),
    (".Lvictim_return", 0, ["inline-no-call-site"]),
    (".Llast_end", 11, ["range-escapes-parent"]),
])
def test_inlined_call_in_the_forms_that_go_writes(tmp_path, end, line, rules):
    def corrupt(lib):
        origin = lib.b.root.add("subprogram", name="inner")
        lib.victim.add("inlined_subroutine", abstract_origin=origin, low_pc=("addr", ".Lvictim_call"),
                       high_pc=("addr", end), call_file=("data4", 1), call_line=("udata", line))
        lib.b.after = ".zero 1024"  # trailing bytes enable the fixed-layout fast path
    _, report = corrupt_and_lint(corrupt, tmp_path)
    assert [f["rule"] for f in report.findings] == rules


@expect_finding("symbol-missing", "victim")
def test_function_without_a_symbol(lib):
    lib.symbols["victim"] = None


@expect_finding("symbol-mismatch", "victimized", message="different name, victim")
def test_symbol_name_mismatch(lib):
    lib.symbols["victim"] = "victimized"


@expect_finding("symbol-mismatch", "_Z6victimi", message="different name, victim()")
def test_symbol_overload_mismatch(lib):
    lib.symbols["victim"] = "_Z6victimi"
    lib.victim.attributes["linkage_name"] = "_Z6victimv"


def set_gccgo_names(lib, symbol):
    lib.symbols["victim"] = symbol
    lib.victim.attributes["name"] = "math/big.add_g"


@expect_no_findings()
def test_gccgo_doubles_underscores(lib):
    set_gccgo_names(lib, "math_1big.add__g.isra.0")


@expect_finding("symbol-mismatch", "math_1big.add__go")
def test_gccgo_name_mismatch(lib):
    set_gccgo_names(lib, "math_1big.add__go")


def set_julia_names(lib, symbol):
    lib.symbols["victim"] = symbol
    lib.victim.attributes.update(name="push!", linkage_name="julia_push!_47")


@expect_no_findings()
def test_julia_mangles_punctuation(lib):
    set_julia_names(lib, "julia_pushNOT._47")


@expect_finding("symbol-mismatch", "julia_pushNOT._48")
def test_julia_method_mismatch(lib):
    set_julia_names(lib, "julia_pushNOT._48")


@expect_no_findings()
def test_symbols_with_compiler_prefixes_and_suffixes(lib):
    lib.symbols.update(first="first.isra.0", second="_ZL6secondv", victim="_ZThn8_N1C1fEv", last="__mod_MOD_last")


@expect_no_findings()
def test_constructor_described_under_another_variant(lib):
    lib.symbols["victim"] = "_ZN1CC2Ev"
    lib.victim.attributes["linkage_name"] = "_ZN1CC4Ev"


@expect_finding("symbol-mismatch", "victim", message="st_size 14, but its DW_TAG_subprogram covers 13")
def test_symbol_size_mismatch(lib):
    lib.victim.attributes.update(make_pc_attributes(".Lvictim", ".Lvictim_end-1"))


def add_function_without_size(lib, name):
    lib.append(".text", f".type {name},@function\n{name}: .cfi_startproc\nret\n.cfi_endproc")


@expect_finding("symbol-no-size", "bare")
def test_symbol_without_a_size(lib):
    add_function_without_size(lib, "bare")


@expect_no_findings()
def test_run_time_routine_without_a_size(lib):
    add_function_without_size(lib, "__aeabi_ldivmod")


@expect_no_findings(quiet=["function-no-debug-info"])
def test_start_up_stub_without_a_size(lib):
    add_function_without_size(lib, "frame_dummy")


@expect_no_findings(quiet=["function-no-debug-info"])
def test_function_without_instructions(lib):
    lib.append(".text", ".type never,@function\nnever: .size never,0\nnop\nnop")


@expect_finding("function-no-debug-info", "victim")
def test_function_without_a_die(lib):
    lib.b.root.children.remove(lib.victim)


def test_missing_sources_are_found_through_the_source_map(tmp_path):
    path, report = corrupt_and_lint(lambda lib: None, tmp_path)
    assert "source-missing" not in report.rules
    assert lint("--enable=source-missing", path).get_symbols("source-missing") == ["first", "victim"]
    (tmp_path / "a.c").touch()
    mapped = lint("--enable=source-missing", f"--source-map=/src={tmp_path}", path).get_findings("source-missing")
    assert [(f["symbol"], f["source"]) for f in mapped] == [("victim", {"file": "/src/b.c", "line": 10})]
