""".debug_macro and .debug_macinfo, from assembly fixtures and from compilers."""

import pytest
from harness import lint, require_tools, run_shell
from corruption import expect_finding, expect_no_findings

HEADER = ".short 5\n.byte 0\n"
DEFINE = '.byte 1, 1\n.asciz "N 3"\n'


def add_macros(lib, text, section=".debug_macro", attribute="macros"):
    lib.b.root.attributes[attribute] = ("sec_offset", lib.append(section, text))


@expect_no_findings()
def test_import_cycle_and_opcode_operands_table(lib):
    add_macros(lib, f".short 5\n.byte 4, 1, 0xe0, 1, 0x05\n{DEFINE}.byte 0xe0, 9, 9, 7\n.long 0\n.byte 0")


@pytest.mark.parametrize("text, expected_text", [
    (".short 9\n.byte 0, 0", "version"),
    (HEADER + ".byte 3, 0, 1, 4, 4, 0", "no matching DW_MACRO_start_file"),
    (HEADER + DEFINE, "unexpected end of data"),
    (HEADER + ".byte 0xe0, 0", "unknown opcode"),
    (HEADER + ".byte 5, 1\n.long 0x1000\n.byte 0", ".debug_str"),
    (HEADER + ".byte 8, 1\n.long 0\n.byte 0", ".debug_str"),
    (HEADER + ".byte 11, 1, 0, 0", ".debug_str_offsets"),
    (HEADER + ".byte 7\n.long 0x1000\n.byte 0", "import"),
    (HEADER + ".byte 7\n.long 9\n.byte 0\n" + HEADER + ".byte 0x50, 0", "unknown opcode"),
    (".short 5\n.byte 2\n.long 0x1000\n.byte 0", ".debug_line"),
    (".short 5\n.byte 2\n.long 3\n.byte 0", "the unit's DW_AT_stmt_list"),
    (HEADER + ".byte 3, 0, 99, 4, 0", "not in the line table"),
])
def test_malformed_list(tmp_path, text, expected_text):
    expect_finding("macro-malformed", message=expected_text)(lambda lib: add_macros(lib, text))(tmp_path)


@expect_finding("macro-malformed", message="unknown opcode")
def test_macinfo_has_no_string_offsets(lib):
    add_macros(lib, DEFINE + ".byte 5, 1, 0, 0, 0, 0, 0", ".debug_macinfo", "macro_info")


@pytest.mark.parametrize("attribute", ["macros", "GNU_macros", "macro_info"])
def test_list_past_its_section(tmp_path, attribute):
    expect_finding("die-bad-offset", message=".debug_mac")(
        lambda lib: lib.b.root.attributes.update({attribute: ("sec_offset", 64)}))(tmp_path)


BUILD_DWP = "; llvm-dwp-22 -e out -o out.dwp; rm *.dwo"


@pytest.mark.parametrize("compiler, post_link_command, file_name, section", [
    ("gcc -g3", "", "out", ".debug_macro"),
    ("gcc -g3 -flto", "", "out", ".debug_macro"),
    ("gcc -g3 -gdwarf-2 -gstrict-dwarf", "", "out", ".debug_macinfo"),
    ("gcc -g3 -gdwarf-4", "; cp out copy; dwz -m common out copy", "common", ".debug_macro"),
    ("gcc -g3 -gsplit-dwarf", "", "a.dwo", ".debug_macro.dwo"),
    ("gcc -g3 -gdwarf-4 -gsplit-dwarf", "", "a.dwo", ".debug_macro.dwo"),
    ("clang-22 -g -fdebug-macro", "", "out", ".debug_macro"),
    ("clang-22 -g -fdebug-macro -gsplit-dwarf", BUILD_DWP, "out.dwp", ".debug_macro.dwo"),
    ("clang-22 -gdwarf-4 -fdebug-macro -gsplit-dwarf", "", "a.dwo", ".debug_macinfo.dwo"),
])
def test_lists_of_real_tools_are_read(tmp_path, compiler, post_link_command, file_name, section):
    require_tools("clang-22", "llvm-dwp-22", "llvm-objcopy-22", "dwz")
    (tmp_path / "a.c").write_text("#include <stdio.h>\nint f(void); int main(void) { return f(); }")
    (tmp_path / "b.c").write_text("#include <stdio.h>\nint f(void) { return EOF; }")
    run_shell(f"{compiler} -c a.c b.c; gcc a.o b.o -o out{post_link_command}", tmp_path)
    assert lint(tmp_path / "out").errors == []

    run_shell(f"llvm-objcopy-22 --dump-section {section}=bytes {file_name} copy", tmp_path)
    section_bytes = (tmp_path / "bytes").read_bytes()
    (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes().replace(section_bytes,
                                                                                   b"\x50" * len(section_bytes)))
    assert {f["rule"] for f in lint(tmp_path / "out").errors} == {"macro-malformed"}
