"""Valid output of particular toolchains passes, and a similar defect is still reported."""

import re
import struct

import pytest
from harness import lint, require_tools, run_shell

FRAME = "push %rbx; call *%rdi; pop %rbx; ret"
COVERAGE_RULES = "--select=fde-missing*,symbol-no-size"


def link_with_assembly(directory, assembly, flags=""):
    (directory / "code.s").write_text(f'.text\n{assembly}\n.section .note.GNU-stack,"",@progbits\n')
    (directory / "main.c").write_text("int main(void) { return 0; }\n")
    run_shell(f"gcc -O2 {flags} code.s main.c -o out", directory)
    return directory / "out"


@pytest.mark.parametrize("name, expected", [("go:textfipsstart", set()), ("go:textfipsend", set()),
                                            ("main.trap", {"fde-missing-nodebug"})])
def test_fips_marker_is_not_a_function(tmp_path, name, expected):
    path = link_with_assembly(tmp_path, f'.type "{name}",@function; "{name}": int3; .size "{name}",1')
    assert lint(COVERAGE_RULES, path).rules == expected


@pytest.mark.parametrize("body, expected", [("", set()), (FRAME, {"fde-missing"})], ids=["empty", "with-code"])
def test_empty_cold_fragment_does_not_name_the_next_code(tmp_path, body, expected):
    fragment = f".type f.cold,@function; f.cold: {body}; .size f.cold,.-f.cold"
    path = link_with_assembly(tmp_path, f"{fragment}; .cfi_startproc; ret; .cfi_endproc")
    assert lint(COVERAGE_RULES, path).rules == expected


@pytest.mark.parametrize("section, expected", [(".init", False), (".text", True)])
def test_call_gmon_start_is_startup_code(tmp_path, section, expected):
    path = link_with_assembly(tmp_path, f".type call_gmon_start,@function; call_gmon_start: {FRAME}\n"
                                        f'.section {section},"ax"; call call_gmon_start')
    assert ("call_gmon_start" in lint(COVERAGE_RULES, path).get_symbols("fde-missing")) == expected


@pytest.mark.parametrize("distance, error_count", [(16, 0), (1024, 1)])
def test_callee_of_a_dtors_helper_is_startup_code(tmp_path, distance, error_count):
    path = link_with_assembly(tmp_path, f"""deregister: {FRAME}; .skip {distance},0xcc
        run_destructors: push %rbp; call deregister; pop %rbp; ret
        .section .fini,"ax"; call run_destructors""", "-s")
    assert len(lint(COVERAGE_RULES, path).errors) == error_count


@pytest.mark.parametrize("directives, flags, expected", [
    ("", "-g", "lacks .type and .size"),
    (".type kern,@function", "-g", "lacks .size"),
    ("", "", "has no debug info"),
])
def test_missing_die_message_names_the_cause(tmp_path, directives, flags, expected):
    (tmp_path / "kern.s").write_text(f".text; .globl kern; {directives}\nkern: .cfi_startproc\nret\n.cfi_endproc\n")
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    run_shell(f"gcc {flags} -c kern.s; gcc -g -z noexecstack main.c kern.o -o out", tmp_path)
    [finding] = lint("--select=function-no-debug-info", tmp_path / "out").findings
    assert expected in finding["message"]


@pytest.mark.parametrize("name, expected", [("uw_update_context_1", []), ("update_context", ["update_context"])])
def test_libgcc_may_clobber_the_frame_pointer(tmp_path, name, expected):
    def make_function(symbol, instruction):
        return (f".type {symbol},@function; {symbol}: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16;"
                f".cfi_offset rbp,-16; {instruction}; call *%rdi; pop %rbp; .cfi_def_cfa_offset 8; ret;"
                f".cfi_endproc; .size {symbol},.-{symbol}\n")

    functions = [make_function(f"keeps_{index}", "mov %rsp,%rbp") for index in range(4)]
    path = link_with_assembly(tmp_path, "".join(functions) + make_function(name, "mov %rsi,%rbp"))
    assert lint("--select=fp-clobbered", path).get_symbols("fp-clobbered") == expected


def lint_line_scopes(directory, language, producer, declared_file, functions):
    """Compile one function for each (declaration line, entry line, call line). All rows are in a.src."""
    require_tools("clang-22")
    text = f"""declare void @sink()
        !llvm.dbg.cu = !{{!0}}
        !llvm.module.flags = !{{!3}}
        !0 = distinct !DICompileUnit(language: {language}, file: !2, producer: "{producer}", emissionKind: FullDebug)
        !1 = !DIFile(filename: "{declared_file}", directory: "/src")
        !2 = !DIFile(filename: "a.src", directory: "/src")
        !3 = !{{i32 2, !"Debug Info Version", i32 3}}
        !4 = !DISubroutineType(types: !{{null}})\n"""
    for index, (declared_line, entry_line, call_line) in enumerate(functions, 1):
        text += f"""define void @f{index}() !dbg !{index}0 {{
              call void @sink(), !dbg !{index}2
              ret void, !dbg !{index}2
            }}
            !{index}0 = distinct !DISubprogram(name: "f{index}", file: !1, line: {declared_line},
                scopeLine: {entry_line}, type: !4, spFlags: DISPFlagDefinition, unit: !0)
            !{index}1 = !DILexicalBlockFile(scope: !{index}0, file: !2, discriminator: 0)
            !{index}2 = !DILocation(line: {call_line}, scope: !{index}1)\n"""
    (directory / "a.ll").write_text(text)
    run_shell("clang-22 -w -S a.ll", directory)
    if declared_file != "a.src":
        path = directory / "a.s"  # Go has no row for the declaration
        path.write_text(re.sub(r"\.loc\s+1 1 0", '.file 3 "/src" "c.src"; .loc 3 11 0', path.read_text()))
    run_shell("clang-22 -c a.s", directory)
    return lint("--select=line-outside-scope", directory / "a.o").rules


@pytest.mark.parametrize("declared_file, expected", [("./<autogenerated>", set()), ("b.go", {"line-outside-scope"})])
def test_go_package_initializer_has_the_lines_of_its_variables(tmp_path, declared_file, expected):
    assert lint_line_scopes(tmp_path, "DW_LANG_Go", "Go cmd/compile", declared_file, [(1, 1, 11)]) == expected


@pytest.mark.parametrize("language, expected", [("DW_LANG_Rust", set()), ("DW_LANG_C99", {"line-outside-scope"})])
def test_functions_of_a_rust_macro_start_at_its_arguments(tmp_path, language, expected):
    assert lint_line_scopes(tmp_path, language, "", "a.src", [(5, line, line) for line in (10, 11, 12)]) == expected


@pytest.mark.parametrize("producer, expected", [("zig 0.15.2", set()), ("clang", {"line-outside-scope"})])
def test_zig_function_continues_after_a_nested_function(tmp_path, producer, expected):
    assert lint_line_scopes(tmp_path, "DW_LANG_C99", producer, "a.src", [(1, 9, 9), (3, 3, 4)]) == expected


@pytest.mark.parametrize("producer, symbol, expected", [
    ("zig 0.15.2", "memcpy", set()),
    ("zig 0.15.2", "mem.other", {"symbol-mismatch"}),
    ("clang", "memcpy", {"symbol-mismatch"}),
])
def test_zig_export_renames_only_the_symbol(tmp_path, producer, symbol, expected):
    lint_line_scopes(tmp_path, "DW_LANG_C99", producer, "a.src", [(1, 1, 2)])
    run_shell(f"objcopy --redefine-sym f1={symbol} a.o", tmp_path)
    assert lint("--select=symbol-mismatch", tmp_path / "a.o").rules == expected


@pytest.mark.parametrize("omitted_count, expected", [(0, set()), (1, {"fde-unreachable"})])
def test_unwind_tables_that_only_a_segment_names(tmp_path, omitted_count, expected):
    path = link_with_assembly(tmp_path, "")
    sections = [line.split("]")[-1].split() for line in run_shell("readelf -SW out", tmp_path).splitlines()
                if "] " in line][1:]
    names = [columns[0] for columns in sections]
    image = bytearray(path.read_bytes())
    count_offset = int(sections[names.index(".eh_frame_hdr")][3], 16) + 8
    struct.pack_into("<I", image, count_offset, struct.unpack_from("<I", image, count_offset)[0] - omitted_count)
    # The section headers describe stale copies of 4 bytes at other addresses.
    for index, name in enumerate((".eh_frame_hdr", ".eh_frame")):
        header_offset = struct.unpack_from("<Q", image, 40)[0] + 64 * names.index(name)
        struct.pack_into("<QQQ", image, header_offset + 16, 8 + 4 * index, 8 + 4 * index, 4)
    path.write_bytes(image)
    assert lint("--select=fde-*,frame-*", path).rules == expected


@pytest.mark.parametrize("flags", ["-w", "-s -w"])
def test_go_without_text_start_in_its_function_table(tmp_path, flags):
    """Go 1.26 writes 0 for pcHeader.textStart."""
    require_tools("go")
    (tmp_path / "main.go").write_text("package main\nfunc main() {}\n")
    run_shell(f"CGO_ENABLED=0 go build -ldflags='{flags}' -o out main.go", tmp_path)
    table_offset = int(run_shell("objdump -h out | awk '$2 == \".gopclntab\" { print $6 }'", tmp_path), 16)
    with open(tmp_path / "out", "r+b") as file:
        file.seek(table_offset + 24)
        file.write(bytes(8))
    assert lint("--select=fde-missing*,fp-clobbered", tmp_path / "out").findings == []
